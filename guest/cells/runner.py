"""Runs Python code as a notebook runs its cells. It is a part of the task, and has no privilege.

It reads requests (vmm/proto/request.h) from descriptor 3, and writes parts
(vmm/proto/results.h) to descriptor 4. It works with any Python from 3.8 on. The requests are:

  preload MODULE...      Only ahead of a snapshot: import these, and send READY.
  open FOLDER OPTION...  Work in this folder, with the request's variables.
  cell NAME              Run the request's body. Its variables hold while the cell runs.
  forked                 The sandbox is now a fork: take the request's variables for good, and
                         reseed the generators of random numbers.

Cells share one namespace, and each ends with a DONE part. SIGINT interrupts a cell, and is ignored
between cells. With "once", the one cell behaves as a script instead: it prints its traceback, and
the interpreter then exits with its status. The other options are "html" (active forms are wanted),
"served" (results are as E2B's SDKs expect them) and "dropped" (list the files that were written).
"""
from __future__ import annotations

import sys

AT_START = frozenset(sys.modules)

import builtins  # noqa: E402
import os  # noqa: E402
import site  # noqa: E402
import types  # noqa: E402
from importlib import machinery  # noqa: E402

sys.path.insert(0, os.path.dirname(__file__))
from mvbox_cells import channel, dropped, errors, libraries, randomness  # noqa: E402
from mvbox_cells.channel import REQUESTS, RESULTS, Request, send_part  # noqa: E402
from mvbox_cells.display import Display, has_figures  # noqa: E402
from mvbox_cells.source import compile_cell  # noqa: E402

sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from mvbox_cells.warm import Preloaded

TASK = "/task"
FIRST_REQUEST = 5  # where a warm interpreter leaves its request for the fresh one that replaces it
CO_COROUTINE = 0x80


def evaluate(code: types.CodeType, namespace: dict[str, Any]) -> object:
    value = eval(code, namespace)
    if not code.co_flags & CO_COROUTINE:
        return value
    import asyncio

    # One loop serves all cells, which may share tasks.
    loop = namespace.get("__loop__")
    if loop is None or loop.is_closed():
        loop = namespace["__loop__"] = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(value)
    try:
        return loop.run_until_complete(task)
    finally:
        # An interrupted cell would otherwise go on whenever a later one awaits.
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task]))


class Notebook:
    """Runs cells in one namespace."""

    def __init__(self, options: list[str]) -> None:
        self.once = "once" in options
        self.display = Display(options)
        self.parts, self.interrupts = self.display.parts, self.display.interrupts
        sys.modules["__main__"] = types.ModuleType("__main__")
        setattr(sys.modules["__main__"], "__builtins__", builtins)
        self.namespace = vars(sys.modules["__main__"])
        setattr(builtins, "display", self.display.show)
        libraries.adapt(self.display)
        if not self.once:
            self.interrupts.install()

    def evaluate(self, request: Request) -> None:
        statements, last = compile_cell(request.body, request.arguments[1])
        if statements:
            evaluate(statements, self.namespace)
        value = evaluate(last, self.namespace) if last else None
        if value is not None:
            self.parts.add(channel.LAST)
            self.display.add_value(value)
            if not self.once:
                setattr(builtins, "_", value)

    def attempt(self, step: Callable[..., None], *arguments: object) -> int:
        """Returns the status that a script would exit with."""
        try:
            self.interrupts.allow(True)
            step(*arguments)
            self.interrupts.allowed = False
            return 0
        except BaseException as error:
            self.interrupts.allowed = False
            return self.report(error)

    def report(self, error: BaseException) -> int:
        """E2B's SDKs expect an error from sys.exit(0) too."""
        if self.display.is_forked():
            return errors.print_exception(error)
        if isinstance(error, SystemExit) and not error.code and not self.display.served:
            return errors.print_exception(error) if self.once else 0
        channel.flush_output()
        self.parts.add(channel.ERROR, errors.describe_exception(error))
        return errors.print_exception(error) if self.once else 1

    def run(self, request: Request) -> int:
        self.interrupts.pending = False
        before = {name: os.environ.get(name) for name in request.variables}
        os.environ.update(request.variables)
        status = self.attempt(self.evaluate, request)
        if has_figures():
            status = self.attempt(self.display.show_figures, False) or status
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        return status

    def end_cell(self, status: int) -> None:
        if self.display.is_forked():
            os._exit(status)  # a child of the cell's has run off its end
        if self.parts.overflows():
            os.write(2, b"mvbox: some of the cell's results were dropped: they are too large\n")
        channel.flush_output()
        self.parts.add(channel.DONE, channel.DONE_PART.pack(status, 0, 0))
        self.parts.size = self.parts.count = 0
        self.parts.flush()


def watch_user_site() -> None:
    """Python leaves out the folder that pip installs into if that does not exist at its start."""
    folder = site.getusersitepackages()
    if not site.ENABLE_USER_SITE or folder in sys.path:
        return
    others = [place for place, path in enumerate(sys.path) if path.endswith("-packages")]
    sys.path.insert(min(others, default=len(sys.path)), folder)
    sys.path_importer_cache[folder] = machinery.FileFinder(
        folder, (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES))


def run_once(notebook: Notebook, lists_files: bool) -> int:
    request = Request()
    os.close(REQUESTS)
    sys.argv = request.arguments[1:]
    start = dropped.now()
    status = notebook.run(request)
    for path in dropped.written_since(start, TASK) if lists_files else []:
        notebook.parts.add(channel.DROPPED, os.fsencode(path))
    notebook.display.publish(may_print=False)
    del notebook.namespace  # so that its values are finalised at the exit, as in a script
    return status


def run_cells(opening: Request) -> int:
    _, folder, *options = opening.arguments
    if folder != TASK:
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
    sys.path[:0] = folder, ""  # the second follows %cd, as in a notebook
    sys.argv = [""]
    notebook = Notebook(options)
    if notebook.once:
        return run_once(notebook, "dropped" in options)

    os.set_inheritable(REQUESTS, False)
    streams: list[Any] = [sys.stdout, sys.stderr]
    for stream in streams:
        stream.reconfigure(line_buffering=True, write_through=False)  # a line arrives whole
    while True:
        request = Request()
        if request.arguments[0] == "forked":
            os.environ.update(request.variables)
            randomness.reseed()
        else:
            notebook.end_cell(notebook.run(request))


def task_modules() -> set[str]:
    """The names that an import would find in /task ahead of the installed modules."""
    names = set()
    for entry in os.listdir(TASK):
        if entry.endswith((".py", ".pyc", ".so")):
            names.add(entry.partition(".")[0])
        elif entry.isidentifier() and os.path.exists(f"{TASK}/{entry}/__init__.py"):
            names.add(entry)
    return names


def start_afresh(opening: Request, reason: str) -> None:
    send_part(channel.FRESH, reason)
    saved = os.memfd_create("request")
    with open(saved, "wb", closefd=False) as file:
        file.write(opening.head)
        file.seek(0)
    os.dup2(saved, FIRST_REQUEST)
    for descriptor in RESULTS, FIRST_REQUEST:
        os.set_inheritable(descriptor, True)
    os.execve(sys.executable, [sys.executable, __file__, "afresh"], opening.variables)


def preload(modules: list[str]) -> Preloaded:
    from mvbox_cells import charts, forms, warm  # noqa: F401

    preloaded = warm.Preloaded(["fcntl", *modules], AT_START)
    send_part(channel.READY)
    return preloaded


def main() -> int:
    os.set_inheritable(RESULTS, False)
    watch_user_site()
    if sys.argv[1:] == ["afresh"]:
        opening = Request(FIRST_REQUEST)
        os.close(FIRST_REQUEST)
    else:
        opening = Request()
    if opening.arguments[0] == "preload":
        preloaded = preload(opening.arguments[1:])
        # The snapshot is taken while this waits.
        opening = Request()
        reason = preloaded.objection(opening.variables, task_modules())
        if reason:
            start_afresh(opening, reason)
        preloaded.resume(opening.variables)
        return preloaded.finish(run_cells(opening))

    # What only the runner has imported must not hide the task's own module of that name.
    shadowed = task_modules() - AT_START
    for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
        del sys.modules[name]
    return run_cells(opening)


if __name__ == "__main__":
    sys.exit(main())
