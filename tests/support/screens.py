"""A person's terminal, for the tests of --tty."""
import contextlib
import os
import pty
import select
import subprocess
import termios

from harness import PATIENCE


class Screen(contextlib.ExitStack):
    """mvbox, in the foreground of a terminal of 30 rows and 100 columns."""

    def __init__(self, mvbox, *arguments):
        super().__init__()
        self.keyboard, self.terminal = pty.openpty()
        self.callback(os.close, self.keyboard)
        self.callback(os.close, self.terminal)
        self.resize(30, 100)
        self.original, self.unread = self.modes(), b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *mvbox.words(*arguments)], env=mvbox.environment,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.terminal))
        self.callback(self.process.wait)
        self.callback(self.process.kill)

    def modes(self):
        return termios.tcgetattr(self.terminal)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.keyboard, (rows, columns))

    def expect(self, text):
        """Returns what was shown before it."""
        while text not in self.unread:
            assert select.select([self.keyboard], [], [], PATIENCE / 5)[0], self.unread[-2000:]
            self.unread += os.read(self.keyboard, 65536)
        before, _, self.unread = self.unread.partition(text)
        return before

    def type(self, keys, answer):
        os.write(self.keyboard, keys)
        return self.expect(answer)

    def end(self):
        """The exit status. The terminal must then be as it was."""
        status = self.process.wait(PATIENCE)
        assert self.modes() == self.original
        return status
