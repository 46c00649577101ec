"""Runs Python code as a notebook runs a cell. It is a part of the task, and has no privilege.

It reads requests (vmm/proto/request.h) from descriptor 3, and writes parts
(vmm/proto/results.h) to descriptor 4. It works with any Python from 3.8 on.
"""
from __future__ import annotations

import sys

AT_START = frozenset(sys.modules)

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
    from typing import Any, Callable, NoReturn, Sequence

    from warm import Preloaded

TASK = "/task"
REQUESTS, RESULTS = 3, 4
LATER_REQUESTS = 5  # where a fresh interpreter finds those after the first
VALUE, FIGURE, HTML, PNG, FRESH, READY = range(6)
REQUEST_HEADER = struct.Struct("=4I")
PART_HEADER = struct.Struct("=2I")
CO_COROUTINE = 0x80
serve_cells: Callable[[Request], NoReturn]


class Request:
    def __init__(self) -> None:
        header = read_exactly(REQUEST_HEADER.size)
        count, _, strings_size, body_size = REQUEST_HEADER.unpack(header)
        strings = read_exactly(strings_size)
        self.body = read_exactly(body_size)
        self.raw = header + strings + self.body
        words = os.fsdecode(strings).split("\0")[:-1]
        self.arguments = words[:count]
        self.variables = dict(word.split("=", 1) for word in words[count:])


def read_exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        piece = os.read(REQUESTS, size - len(data))
        if not piece:
            sys.exit("mvbox: the request for the cell was cut short")
        data += piece
    return bytes(data)


def emit(kind: int, data: str | bytes) -> None:
    if isinstance(data, str):
        data = data.encode("utf-8", "backslashreplace")
    left = memoryview(PART_HEADER.pack(kind, len(data)) + data)
    while left:
        left = left[os.write(RESULTS, left):]


class Display:
    """Turns values and figures into results."""

    def __init__(self, html: bool) -> None:
        self.forms = {PNG: "_repr_png_", HTML: "_repr_html_"} if html else {PNG: "_repr_png_"}
        self.pid = os.getpid()

    def values(self, *values: object) -> None:
        """Adds each value to the cell's results."""
        if os.getpid() != self.pid:
            return
        for value in values:
            emit(VALUE, repr(value))
            for kind, method in self.forms.items():
                if callable(getattr(type(value), method, None)):
                    form = getattr(value, method)()
                    if isinstance(form, (str, bytes)):
                        emit(kind, form)

    def figures(self, *_arguments: object, **_options: object) -> None:
        """Adds each open figure to the cell's results, and closes it."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None or os.getpid() != self.pid:
            return
        try:
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if len(figure.get_children()) > 1:  # more than its background
                    png = io.BytesIO()
                    figure.savefig(png, format="png", bbox_inches="tight")
                    emit(FIGURE, repr(figure))
                    emit(PNG, png.getvalue())
        finally:
            pyplot.close("all")


class ShowHook:
    """An import finder that points pyplot.show() at the results, once pyplot is imported."""

    def __init__(self, display: Display) -> None:
        def show(*_arguments: object, **_options: object) -> None:
            display.figures()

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


def compile_cell(body: bytes, name: str) -> tuple[types.CodeType, types.CodeType | None]:
    """Returns the code of the statements, and that of the last expression if it is shown."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    source = decode_cell(body, name)
    tree = parse_cell(source, name, flags)
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[name] = (len(body), None, lines, name)

    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        statement: Any = tree.body[-1]
        rest = lines[statement.end_lineno - 1].encode()[statement.end_col_offset:]
        if not rest.lstrip().startswith(b";"):
            expression = ast.Expression(tree.body.pop().value)
            last = compile(expression, name, "eval", flags, dont_inherit=True)
    return compile(tree, name, "exec", flags, dont_inherit=True), last


def report(error: BaseException) -> int:
    """Does for an uncaught exception what Python does, without the runner's frames."""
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


def run_cell(request: Request) -> int:
    _, name, *options = request.arguments
    display = Display("html" in options)
    ShowHook(display).install()
    setattr(builtins, "display", display.values)
    sys.argv = [name]
    sys.path.insert(0, TASK)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    setattr(main, "__builtins__", builtins)

    status = 0
    try:
        statements, last = compile_cell(request.body, name)
        evaluate(statements, vars(main))
        value = evaluate(last, vars(main)) if last else None
        if value is not None:
            display.values(value)
    except BaseException as error:
        status = report(error)
    try:
        display.figures()
    except Exception as error:
        status = report(error)
    return status


def task_modules() -> set[str]:
    """The names that an import would find in /task ahead of the installed modules."""
    names = set()
    for entry in os.listdir(TASK):
        if entry.endswith((".py", ".pyc", ".so")):
            names.add(entry.partition(".")[0])
        elif entry.isidentifier() and os.path.exists(f"{TASK}/{entry}/__init__.py"):
            names.add(entry)
    return names


def start_afresh(request: Request, reason: str) -> None:
    emit(FRESH, reason)
    saved = os.memfd_create("request")
    with open(saved, "wb", closefd=False) as file:
        file.write(request.raw)
        file.seek(0)
    os.dup2(saved, REQUESTS)
    os.set_inheritable(RESULTS, True)
    os.execve(sys.executable, [sys.executable, __file__], request.variables)


def load_cells() -> None:
    """For a sandbox that lasts. No name of ours may hide a module of the task's."""
    global serve_cells
    sys.modules["runner"] = sys.modules[__name__]
    import cells

    serve_cells = cells.serve
    del sys.modules["runner"], sys.modules["cells"]


def preload(modules: list[str]) -> Preloaded:
    import warm

    load_cells()
    del sys.modules["warm"], sys.path[0]
    preloaded = warm.Preloaded(modules, AT_START)
    emit(READY, b"")
    return preloaded


def main() -> int:
    os.set_inheritable(RESULTS, False)
    request = Request()
    if request.arguments[0] == "preload":
        preloaded = preload(request.arguments[1:])
        # The snapshot is taken while this waits.
        request = Request()
        reason = preloaded.objection(request.variables, task_modules())
        if reason and request.arguments[0] == "cells":
            os.dup2(REQUESTS, LATER_REQUESTS)
        if reason:
            start_afresh(request, reason)
        preloaded.resume(request.variables)
        if request.arguments[0] == "cells":
            serve_cells(request)
        os.close(REQUESTS)
        return preloaded.finish(run_cell(request))

    if request.arguments[0] == "cells":
        load_cells()
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    # What only the runner has imported must not hide the task's own module of that name.
    shadowed = task_modules() - AT_START
    for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
        del sys.modules[name]
    if request.arguments[0] == "cells":
        serve_cells(request)
    os.close(REQUESTS)
    return run_cell(request)


if __name__ == "__main__":
    sys.exit(main())
