"""IPython's magics and formatters, for the cells of an image that has it. The runner still runs the
cells itself, and the shell starts only once something has imported IPython."""
from __future__ import annotations

import atexit
import importlib
import shutil
import subprocess
import sys
from typing import TYPE_CHECKING, Any

from . import channel, forms

if TYPE_CHECKING:
    from .display import Display


def translate(source: str) -> str:
    """IPython drops the empty lines at the start, which would change the others' numbers."""
    code = source.lstrip("\n")
    shell = importlib.import_module("IPython").get_ipython()
    return source[:len(source) - len(code)] + str(shell.transform_cell(code))


def create_shell() -> Any:
    """The shell shares the cells' namespace, and adds only get_ipython to it."""
    module = sys.modules["__main__"]
    before = dict(vars(module))
    config = importlib.import_module("traitlets.config").Config({
        "HistoryManager": {"enabled": False}, "PlainTextFormatter": {"pprint": False},
        "InteractiveShell": {"colors": "NoColor"}})
    shell = sys.modules["IPython"].InteractiveShell.instance(config=config, user_module=module)
    atexit.unregister(shell.atexit_operations)  # which would empty the namespace too soon
    for name in vars(module).keys() - before.keys():
        delattr(module, name)
    vars(module).update(before, get_ipython=shell.get_ipython, _dh=[])
    return shell


def start(display: Display) -> None:
    shell = create_shell()
    formatter = display.formatter = shell.display_formatter
    ask_for_forms = formatter.format
    for mime, (kind, _) in forms.FORMS.items():
        if mime in formatter.formatters:
            formatter.formatters[mime].enabled = display.html or kind not in forms.ACTIVE

    def format_value(value: object, *arguments: Any, **options: Any) -> Any:
        bundle, metadata = ask_for_forms(value, *arguments, **options)
        return bundle and {**bundle, **forms.own_forms(value, display.served)}, metadata

    def publish(data: dict[str, Any], *_arguments: object, **_options: object) -> None:
        display.add_bundle(data)
        display.publish()

    def system(command: str) -> None:
        """IPython's own would give the command a terminal, and so mix up its two outputs."""
        channel.flush_output()
        shell.user_ns["_exit_code"] = subprocess.call(
            shell.var_expand(command, depth=1), shell=True, executable=shutil.which("bash"))

    formatter.format = format_value
    shell.display_pub.publish = publish
    shell.display_pub.clear_output = lambda wait=False: None  # what is sent cannot be taken back
    shell.system = system
    shell.db = {}  # where %cd keeps its history
    # IPython's own advises a restart, which is not needed.
    shell.register_magic_function(lambda line: system(f"{sys.executable} -m pip {line}"),
                                  magic_name="pip")
    shell.enable_gui = lambda gui=None: None
    shell.enable_matplotlib = lambda gui=None: (gui, "agg")  # figures are results in any case
