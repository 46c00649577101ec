"""For an image without IPython: the commonest of the lines that notebooks take and Python does not,
such as "!ls" and "%pip".

Only a line at which Python's parser has failed is translated, so strings and operators are safe.
"""
from __future__ import annotations

import builtins
import os
import re
import shlex
import shutil
import subprocess
import sys
from typing import Any, Callable

LINE = re.compile(r"(?P<before>\s*(?P<target>[\w.]+\s*=\s*)?)(?P<name>!|%%?\w+)(?P<rest>.*)", re.S)
VARIABLE = re.compile(r"\{(\w+)\}|\$(\w+)")


def shell(command: str, **options: Any) -> subprocess.CompletedProcess[str]:
    sys.stdout.flush()
    return subprocess.run([shutil.which("bash") or "sh", "-c", command], errors="replace",
                          **options)


def system(command: str) -> None:
    shell(command)


def output_lines(command: str) -> list[str]:
    return shell(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.splitlines()


def script(text: str) -> None:
    shell(text, check=True)


def pip(arguments: str) -> None:
    shell(f"{shlex.quote(sys.executable)} -m pip {arguments}")


def change_folder(folder: str) -> None:
    os.chdir(os.path.expanduser(" ".join(shlex.split(folder)) or "~"))


def environment(setting: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", setting, maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    return None


MAGICS: dict[str, Callable[[str], object]] = {
    "!": system,
    "%pip": pip,
    "%cd": change_folder,
    "%env": environment,
    "%matplotlib": lambda _backend: None,  # figures are results in any case
    "%%bash": script,
    "%%sh": script,
}


def perform(name: str, text: str, assigns: bool) -> object:
    """In a line, {x} and $x stand for the cell's variable x, if it has one."""
    caller = sys._getframe(1)
    variables = {**caller.f_globals, **caller.f_locals}
    if not name.startswith("%%"):
        text = VARIABLE.sub(lambda found: str(variables.get(found[1] or found[2], found[0])), text)
    return output_lines(text) if assigns and name == "!" else MAGICS[name](text)


def translate(source: str, error: SyntaxError) -> str | None:
    """The source with a call in place of the line that failed, if that is a magic. Every other
    line keeps its number."""
    lines = source.split("\n")
    first = last = min(error.lineno or 1, len(lines)) - 1
    while lines[last].endswith("\\") and last + 1 < len(lines):
        last += 1
    found = LINE.fullmatch("\n".join(lines[first:last + 1]))
    if not found:
        return None
    name, text = found["name"], found["rest"].replace("\\\n", "").strip()
    if name not in MAGICS:
        error.msg = f"there is no {name} here, only " + " ".join(MAGICS)
        return None
    if name.startswith("%%"):
        text, last = "\n".join(lines[last + 1:]), len(lines) - 1
    setattr(builtins, "__magic__", perform)
    call = f"{found['before']}__magic__({name!r}, {text!r}, {bool(found['target'])})"
    lines[first:last + 1] = [call] + [""] * (last - first)
    return "\n".join(lines)
