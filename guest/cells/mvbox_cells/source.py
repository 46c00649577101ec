"""Turns a cell's text into code."""
from __future__ import annotations

import ast
import importlib.util
import linecache
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# A line such as "!ls", "files = !ls", "%%time" or "len?".
NOTEBOOK_SYNTAX = r"(?m)^\s*([\w., ]+=\s*)?[!%]|^\s*[\w.]+\?+$"


def decode_cell(body: bytes, name: str) -> str:
    try:
        return importlib.util.decode_source(body)
    except (SyntaxError, UnicodeError):
        pass
    compile(body, name, "exec")  # whose error names the line
    return body.decode()


def dedent(source: str) -> str:
    """Takes the indentation of the first line of code from each line that has it."""
    lines = source.split("\n")
    first = next((line for line in lines if line.lstrip()[:1] not in ("", "#")), "")
    margin = first[:len(first) - len(first.lstrip(" \t"))]
    if not margin:
        return source
    return "\n".join(line[len(margin):] if line.startswith(margin) else line for line in lines)


def remember(source: str, name: str) -> None:
    """Tracebacks find the cell's lines here."""
    linecache.cache[name] = (len(source), None, [line + "\n" for line in source.split("\n")], name)


def parse(source: str, name: str) -> Any:
    return compile(source, name, "exec", FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True)


def translate(source: str, name: str, error: SyntaxError) -> str | None:
    """The source of a cell that is not Python, with calls in place of some or all of its magics.
    IPython takes long to import, so only such a cell pays for it."""
    import re

    if not re.search(NOTEBOOK_SYNTAX, source):
        return None
    if importlib.util.find_spec("IPython") is None:
        from . import magics
        return magics.translate(source, error)
    from . import shell
    translated = shell.translate(source)
    remember(translated, name)
    return translated


def parse_cell(source: str, name: str) -> tuple[Any, str]:
    """Returns the syntax tree, and the source that it has its positions in."""
    while True:
        try:
            return parse(source, name), source
        except SyntaxError as error:
            translated = translate(source, name, error)
            if translated is None or translated.strip() == source.strip():
                raise
            source = translated


def compile_cell(body: bytes, name: str) -> tuple[types.CodeType | None, types.CodeType | None]:
    """Returns the code of the statements, and that of the last expression if it is shown."""
    source = dedent(decode_cell(body, name))
    remember(source, name)
    # Most follow-ups are one short expression, which needs no syntax tree.
    if "\n" not in source.rstrip():
        try:
            return None, compile(source, name, "eval", FLAGS, dont_inherit=True)
        except SyntaxError:
            pass

    tree, source = parse_cell(source, name)
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        statement: Any = tree.body[-1]
        rest = source.split("\n")[statement.end_lineno - 1].encode()[statement.end_col_offset:]
        if not rest.lstrip().startswith(b";"):
            expression = ast.Expression(tree.body.pop().value)
            last = compile(expression, name, "eval", FLAGS, dont_inherit=True)
    return compile(tree, name, "exec", FLAGS, dont_inherit=True), last
