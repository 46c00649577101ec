"""The runner of a sandbox that lasts: many cells in one namespace, each ended by a DONE part.

A cell's request has the arguments "cell" and its name, and the variables that hold while it runs.
SIGINT interrupts the cell, and is ignored between cells.
"""
from __future__ import annotations

import _thread
import builtins
import fcntl
import linecache
import os
import signal
import stat
import struct
import sys
import traceback
import types

import runner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

SHOWN, LAST, ERROR, STARTED, ENTRIES, DONE = range(runner.READY + 1, runner.READY + 7)
DONE_PART = struct.Struct("=3i")
# Within the limits of vmm/proto/results.h, with room for an error and the end.
MAX_BYTES, MAX_PARTS, MAX_FORM = 60 << 20, 4000, 16 << 20
MAX_ERROR_TEXT = 100_000


class Parts:
    """Writes parts so that no interrupt or thread can tear one, and few writes wake the host."""

    def __init__(self) -> None:
        self.waiting: list[bytes] = []
        self.size = self.count = 0
        self.writing = _thread.allocate_lock()

    def add(self, kind: int, data: str | bytes) -> None:
        if isinstance(data, str):
            data = data.encode("utf-8", "backslashreplace")
        self.size += len(data) if len(data) <= MAX_FORM else MAX_BYTES + 1
        self.count += 1
        if kind in (ERROR, DONE) or not self.overflows():
            self.waiting.append(runner.PART_HEADER.pack(kind, len(data)) + data)

    def overflows(self) -> bool:
        return self.size > MAX_BYTES or self.count > MAX_PARTS

    def flush(self) -> None:
        with self.writing:
            waiting = self.waiting[:]
            del self.waiting[:len(waiting)]  # another thread may have added to it
            left = memoryview(b"".join(waiting))
            while left:
                left = left[os.write(runner.RESULTS, left):]


class Notebook(runner.Display):
    def __init__(self, html: bool) -> None:
        super().__init__(html)
        self.parts = Parts()
        self.interruptible = self.interrupted = False
        self.thread = _thread.get_ident()
        self.main = sys.modules["__main__"] = types.ModuleType("__main__")
        setattr(self.main, "__builtins__", builtins)
        setattr(runner, "emit", self.parts.add)
        setattr(builtins, "display", self.show)
        runner.ShowHook(self).install()
        signal.signal(signal.SIGINT, self.interrupt)

    def interrupt(self, _number: int = 0, _frame: object = None) -> None:
        self.interrupted = not self.interruptible
        if self.interruptible:
            raise KeyboardInterrupt

    def publish(self) -> None:
        """Sends the results so far, while the cell goes on."""
        if not self.parts.waiting or os.getpid() != self.pid:
            return
        self.parts.add(SHOWN, b"")
        if _thread.get_ident() != self.thread:  # which alone is ever interrupted
            self.parts.flush()
            return
        interruptible, self.interruptible = self.interruptible, False
        self.parts.flush()
        self.interruptible = interruptible
        if self.interrupted:
            self.interrupt()

    def show(self, *values: object) -> None:
        self.values(*values)
        self.publish()

    def figures(self, *_arguments: object, **_options: object) -> None:
        super().figures()
        self.publish()

    def report(self, error: BaseException) -> None:
        frames = []
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals is not globals() and frame.f_globals is not vars(runner):
                frames.append((frame, line))
        summary = traceback.TracebackException(type(error), error, None)
        summary.stack = traceback.StackSummary.extract(iter(frames))
        texts = [type(error).__name__, str(summary), "".join(summary.format())]
        self.parts.add(ERROR, "\0".join(text[-MAX_ERROR_TEXT:].replace("\0", "") for text in texts))

    def evaluate(self, request: runner.Request) -> None:
        body, name = request.body, request.arguments[1]
        last = compile_lone_expression(body, name)
        if not last:
            statements, last = runner.compile_cell(body, name)
            runner.evaluate(statements, vars(self.main))
        value = runner.evaluate(last, vars(self.main)) if last else None
        if value is not None:
            self.parts.add(LAST, b"")
            self.values(value)
            setattr(builtins, "_", value)

    def attempt(self, step: Any, *arguments: object) -> bool:
        try:
            self.interruptible = True
            if self.interrupted:
                self.interrupt()
            step(*arguments)
            self.interruptible = False
            return True
        except BaseException as error:
            self.interruptible = False
            if os.getpid() != self.pid:
                os._exit(runner.report(error))
            self.report(error)
            return False

    def run(self, request: runner.Request) -> None:
        self.interrupted = False
        before = {name: os.environ.get(name) for name in request.variables}
        os.environ.update(request.variables)
        succeeded = self.attempt(self.evaluate, request)
        if os.getpid() != self.pid:
            os._exit(0)  # a child of the cell's has run off its end
        if has_figures():
            succeeded &= self.attempt(super().figures)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if self.parts.overflows():
            os.write(2, b"mvbox: some of the cell's results were dropped: they are too large\n")
        flush_streams()
        self.parts.add(DONE, DONE_PART.pack(not succeeded, 0, 0))
        self.parts.size = self.parts.count = 0
        self.parts.flush()


def compile_lone_expression(body: bytes, name: str) -> types.CodeType | None:
    """Most follow-ups are one short expression, which needs no syntax tree."""
    if b"\n" in body.rstrip():
        return None
    try:
        code: types.CodeType = compile(body, name, "eval", dont_inherit=True)
    except SyntaxError:
        return None
    linecache.cache[name] = (len(body), None, [body.decode().rstrip() + "\n"], name)
    return code


def has_figures() -> bool:
    registry = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
    return registry is not None and bool(getattr(registry, "figs", True))


def flush_streams() -> None:
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass  # the cell has closed or replaced it


def take_requests() -> None:
    """After a fresh start the first request came from a file, and the pipe was set aside."""
    if stat.S_ISREG(os.fstat(runner.REQUESTS).st_mode):
        os.dup2(runner.LATER_REQUESTS, runner.REQUESTS)
        os.close(runner.LATER_REQUESTS)
    fcntl.fcntl(runner.REQUESTS, fcntl.F_SETFD, fcntl.FD_CLOEXEC)


def serve(opening: runner.Request) -> NoReturn:
    _, folder, *options = opening.arguments
    take_requests()
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    sys.argv = [""]
    sys.path.insert(0, folder)
    streams: list[Any] = [sys.stdout, sys.stderr]
    for stream in streams:
        stream.reconfigure(line_buffering=True, write_through=False)  # a line arrives whole
    notebook = Notebook("html" in options)
    while True:
        notebook.run(runner.Request())
