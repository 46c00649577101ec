"""Runs runner.py as the main program, or says that this Python is too old to parse it."""
import sys

if sys.hexversion < 0x03080000:
    sys.stderr.write("mvbox: --code needs Python 3.8 or later, and this image has "
                     + sys.version.split()[0] + "\n")
    sys.exit(126)

__file__ = __file__.replace("start.py", "runner.py")
with open(__file__, "rb") as runner:
    program = compile(runner.read(), __file__, "exec")
exec(program)
