"""Runs Python code as a notebook runs its cells. It is a part of the task, and has no privilege.

It reads requests (vmm/proto/request.h) from descriptor 3, and writes parts
(vmm/proto/results.h) to descriptor 4. It works with any Python from 3.8 on. The requests are:

  preload MODULE...          Only ahead of a snapshot: import these, and send READY.
  open FOLDER [html] [once]  Work in this folder, with the request's variables.
  cell NAME                  Run the request's body. Its variables hold while the cell runs.

Cells share one namespace, and each ends with a DONE part. SIGINT interrupts a cell, and is ignored
between cells. With "once", the one cell behaves as a script instead: it prints its traceback, and
the interpreter then exits with its status.
"""
from __future__ import annotations

import sys

AT_START = frozenset(sys.modules)

import _signal  # type: ignore[import]  # noqa: E402
import _thread  # noqa: E402
import ast  # noqa: E402
import builtins  # noqa: E402
import importlib.util  # noqa: E402
import io  # noqa: E402
import linecache  # noqa: E402
import os  # noqa: E402
import struct  # noqa: E402
import traceback  # noqa: E402
import types  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

    from warm import Preloaded

TASK = "/task"
REQUESTS, RESULTS = 3, 4
FIRST_REQUEST = 5  # where a warm interpreter leaves its request for the fresh one that replaces it
VALUE, FIGURE, HTML, PNG, FRESH, READY, SHOWN, LAST, ERROR, STARTED, ENTRIES, DONE = range(12)
REQUEST_HEADER = struct.Struct("=4I")
PART_HEADER = struct.Struct("=2I")
DONE_PART = struct.Struct("=3i")
# Within the limits of vmm/proto/results.h, with room for an error and the end.
MAX_BYTES, MAX_PARTS, MAX_FORM = 60 << 20, 4000, 16 << 20
MAX_ERROR_TEXT = 100_000
CO_COROUTINE = 0x80


class Request:
    def __init__(self, source: int = REQUESTS) -> None:
        header = read_exactly(source, REQUEST_HEADER.size)
        count, _, strings_size, body_size = REQUEST_HEADER.unpack(header)
        strings = read_exactly(source, strings_size)
        self.body = read_exactly(source, body_size)
        self.head = header + strings
        words = os.fsdecode(strings).split("\0")[:-1]
        self.arguments = words[:count]
        self.variables = dict(word.split("=", 1) for word in words[count:])


def read_exactly(source: int, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        piece = os.read(source, size - len(data))
        if not piece:
            sys.exit("mvbox: the request for the cell was cut short")
        data += piece
    return bytes(data)


class Parts:
    """Writes parts so that no interrupt or thread can tear one, and few writes wake the host."""

    def __init__(self, bounded: bool = False) -> None:
        """Beyond its limits the host drops everything, also the DONE of a cell. So where a DONE
        must follow, the results are `bounded` here."""
        self.bounded = bounded
        self.waiting: list[bytes] = []
        self.size = self.count = 0
        self.writing = _thread.allocate_lock()

    def add(self, kind: int, data: str | bytes = b"") -> None:
        if isinstance(data, str):
            data = data.encode("utf-8", "backslashreplace")
        self.size += len(data) if len(data) <= MAX_FORM else MAX_BYTES + 1
        self.count += 1
        if kind in (ERROR, DONE) or not self.overflows():
            self.waiting.append(PART_HEADER.pack(kind, len(data)) + data)

    def overflows(self) -> bool:
        return self.bounded and (self.size > MAX_BYTES or self.count > MAX_PARTS)

    def flush(self) -> None:
        with self.writing:
            waiting = self.waiting[:]
            del self.waiting[:len(waiting)]  # another thread may have added to it
            left = memoryview(b"".join(waiting))
            while left:
                left = left[os.write(RESULTS, left):]


def send_part(kind: int, data: str = "") -> None:
    parts = Parts()
    parts.add(kind, data)
    parts.flush()


class ShowHook:
    """An import finder that points pyplot.show() at the results, once pyplot is imported."""

    def __init__(self, show_figures: Callable[[], None]) -> None:
        def show(*_arguments: object, **_options: object) -> None:
            show_figures()

        self.show = show  # a plain function, because pyplot sets its attributes

    def install(self) -> None:
        if "matplotlib.pyplot" in sys.modules:
            setattr(sys.modules["matplotlib.pyplot"], "show", self.show)
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name != "matplotlib.pyplot":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_install(module: types.ModuleType) -> None:
                execute(module)
                self.install()

            spec.loader.exec_module = execute_and_install
        return spec


def has_figures() -> bool:
    registry = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
    return "matplotlib.pyplot" in sys.modules and bool(getattr(registry, "figs", True))


def evaluate(code: types.CodeType, namespace: dict[str, Any]) -> object:
    value = eval(code, namespace)
    if not code.co_flags & CO_COROUTINE:
        return value
    import asyncio

    # One loop serves the statements and the last expression, which may share tasks.
    if "__loop__" not in namespace:
        namespace["__loop__"] = asyncio.new_event_loop()
    return namespace["__loop__"].run_until_complete(value)


def decode_cell(body: bytes, name: str) -> str:
    try:
        return importlib.util.decode_source(body)
    except (SyntaxError, UnicodeError):
        pass
    compile(body, name, "exec")  # whose error names the line
    return body.decode()


def translate_magic(source: str, error: SyntaxError) -> str | None:
    """Few cells have one, so magics.py is loaded late, and under no name that a task may use."""
    spec: Any = importlib.util.spec_from_file_location("", f"{os.path.dirname(__file__)}/magics.py")
    magics: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(magics)
    translated: str | None = magics.translate(source, error)
    return translated


def parse_cell(source: str, name: str, flags: int) -> Any:
    while True:
        try:
            return compile(source, name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        except SyntaxError as error:
            translated = translate_magic(source, error) if "!" in source or "%" in source else None
            if translated is None:
                raise
            source = translated


def compile_cell(body: bytes, name: str) -> tuple[types.CodeType | None, types.CodeType | None]:
    """Returns the code of the statements, and that of the last expression if it is shown."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    source = decode_cell(body, name)
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[name] = (len(body), None, lines, name)
    # Most follow-ups are one short expression, which needs no syntax tree.
    if "\n" not in source.rstrip():
        try:
            return None, compile(source, name, "eval", flags, dont_inherit=True)
        except SyntaxError:
            pass

    tree = parse_cell(source, name, flags)
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        statement: Any = tree.body[-1]
        rest = lines[statement.end_lineno - 1].encode()[statement.end_col_offset:]
        if not rest.lstrip().startswith(b";"):
            expression = ast.Expression(tree.body.pop().value)
            last = compile(expression, name, "eval", flags, dont_inherit=True)
    return compile(tree, name, "exec", flags, dont_inherit=True), last


def describe_exception(error: BaseException) -> str:
    """The contents of an ERROR part, without the runner's frames."""
    summary = traceback.TracebackException(type(error), error, None)
    summary.stack = traceback.StackSummary.extract(
        (frame, line) for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals is not globals())
    texts = [type(error).__name__, str(summary), "".join(summary.format())]
    return "\0".join(text[-MAX_ERROR_TEXT:].replace("\0", "") for text in texts)


def print_exception(error: BaseException) -> int:
    """Does for an uncaught exception what Python does, without the runner's frames. Returns the
    exit status."""
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return (error.code or 0) & 0xFF
        print(error.code, file=sys.stderr)
        return 1
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    show: Any = sys.excepthook
    if show is sys.__excepthook__:
        show = traceback.print_exception  # which finds the cell's lines in linecache
    show(type(error), error.with_traceback(frames), frames)
    return 130 if isinstance(error, KeyboardInterrupt) else 1


class Notebook:
    """The namespace of the cells, and the way of their values and figures to the host."""

    def __init__(self, html: bool, once: bool) -> None:
        self.once = once
        self.forms = {PNG: "_repr_png_", HTML: "_repr_html_"} if html else {PNG: "_repr_png_"}
        self.parts = Parts(bounded=not once)
        self.pid, self.thread = os.getpid(), _thread.get_ident()
        self.interruptible = self.interrupted = False
        sys.modules["__main__"] = types.ModuleType("__main__")
        setattr(sys.modules["__main__"], "__builtins__", builtins)
        self.namespace = vars(sys.modules["__main__"])
        setattr(builtins, "display", self.display)
        ShowHook(self.show_figures).install()
        if not once:
            _signal.signal(_signal.SIGINT, self.interrupt)

    def is_forked(self) -> bool:
        """A process that a cell has forked sends no results."""
        return os.getpid() != self.pid

    def interrupt(self, _number: int = 0, _frame: object = None) -> None:
        self.interrupted = not self.interruptible
        if self.interruptible:
            raise KeyboardInterrupt

    def publish(self) -> None:
        """Sends the results so far, while the cell goes on."""
        if not self.parts.waiting or self.is_forked():
            return
        self.parts.add(SHOWN)
        if _thread.get_ident() != self.thread:  # which alone is ever interrupted
            self.parts.flush()
            return
        interruptible, self.interruptible = self.interruptible, False
        self.parts.flush()
        self.interruptible = interruptible
        if self.interrupted:
            self.interrupt()

    def add_value(self, value: object) -> None:
        if self.is_forked():
            return
        self.parts.add(VALUE, repr(value))
        for kind, method in self.forms.items():
            if callable(getattr(type(value), method, None)):
                form = getattr(value, method)()
                if isinstance(form, (str, bytes)):
                    self.parts.add(kind, form)

    def display(self, *values: object) -> None:
        """Adds each value to the cell's results."""
        for value in values:
            self.add_value(value)
        self.publish()

    def show_figures(self) -> None:
        """Adds each open figure to the cell's results, and closes it."""
        if self.is_forked():
            return
        pyplot = sys.modules["matplotlib.pyplot"]
        try:
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if len(figure.get_children()) > 1:  # more than its background
                    self.publish()
                    png = io.BytesIO()
                    figure.savefig(png, format="png", bbox_inches="tight")
                    self.parts.add(FIGURE, repr(figure))
                    self.parts.add(PNG, png.getvalue())
        finally:
            pyplot.close("all")
        self.publish()

    def evaluate(self, request: Request) -> None:
        statements, last = compile_cell(request.body, request.arguments[1])
        if statements:
            evaluate(statements, self.namespace)
        value = evaluate(last, self.namespace) if last else None
        if value is not None:
            self.parts.add(LAST)
            self.add_value(value)
            if not self.once:
                setattr(builtins, "_", value)

    def attempt(self, step: Callable[..., None], *arguments: object) -> int:
        """Returns the status that a script would exit with."""
        try:
            self.interruptible = True
            if self.interrupted:
                self.interrupt()
            step(*arguments)
            self.interruptible = False
            return 0
        except BaseException as error:
            self.interruptible = False
            if self.once or self.is_forked():
                return print_exception(error)
            self.parts.add(ERROR, describe_exception(error))
            return 1

    def run(self, request: Request) -> int:
        self.interrupted = False
        before = {name: os.environ.get(name) for name in request.variables}
        os.environ.update(request.variables)
        status = self.attempt(self.evaluate, request)
        if has_figures():
            status = self.attempt(self.show_figures) or status
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        return status

    def end_cell(self, status: int) -> None:
        if self.is_forked():
            os._exit(status)  # a child of the cell's has run off its end
        if self.parts.overflows():
            os.write(2, b"mvbox: some of the cell's results were dropped: they are too large\n")
        for stream in sys.stdout, sys.stderr:
            try:
                stream.flush()
            except (AttributeError, OSError, ValueError):
                pass  # the cell has closed or replaced it
        self.parts.add(DONE, DONE_PART.pack(status, 0, 0))
        self.parts.size = self.parts.count = 0
        self.parts.flush()


def run_cells(opening: Request) -> int:
    _, folder, *options = opening.arguments
    if folder != TASK:
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
    sys.path.insert(0, folder)
    sys.argv = [""]
    notebook = Notebook("html" in options, "once" in options)
    if notebook.once:
        request = Request()
        os.close(REQUESTS)
        sys.argv = request.arguments[1:]
        status = notebook.run(request)
        notebook.publish()
        del notebook.namespace  # so that its values are finalised at the exit, as in a script
        return status

    os.set_inheritable(REQUESTS, False)
    streams: list[Any] = [sys.stdout, sys.stderr]
    for stream in streams:
        stream.reconfigure(line_buffering=True, write_through=False)  # a line arrives whole
    while True:
        notebook.end_cell(notebook.run(Request()))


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
    send_part(FRESH, reason)
    saved = os.memfd_create("request")
    with open(saved, "wb", closefd=False) as file:
        file.write(opening.head)
        file.seek(0)
    os.dup2(saved, FIRST_REQUEST)
    for descriptor in RESULTS, FIRST_REQUEST:
        os.set_inheritable(descriptor, True)
    os.execve(sys.executable, [sys.executable, __file__, "afresh"], opening.variables)


def preload(modules: list[str]) -> Preloaded:
    import warm

    # No name of ours may hide a module of the task's.
    del sys.modules["warm"], sys.path[0]
    preloaded = warm.Preloaded(modules, AT_START)
    send_part(READY)
    return preloaded


def main() -> int:
    os.set_inheritable(RESULTS, False)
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

    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    # What only the runner has imported must not hide the task's own module of that name.
    shadowed = task_modules() - AT_START
    for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
        del sys.modules[name]
    return run_cells(opening)


if __name__ == "__main__":
    sys.exit(main())
