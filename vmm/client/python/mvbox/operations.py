"""Each operation, as the words of mvbox commands and the reading of their replies."""
from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Union

from .process import Call, Reply, Steps
from .result import Error, Result

Path = Union[str, "os.PathLike[str]"]
Command = Union[str, Sequence[Path]]
Input = Union[str, bytes]
Value = Union[Path, int, float]
Option = Union[None, bool, Value, Sequence[Value], Mapping[str, Value]]

RENAMED = {"inputs": "in"}  # "in" is a keyword of Python


def text_of(value: Value) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def flags_of(options: Mapping[str, Option]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + RENAMED.get(name, name).replace("_", "-")
        if value is None or isinstance(value, bool):
            flags += [flag] if value else []
        elif isinstance(value, Mapping):
            flags += [f"{flag}={key}={text_of(each)}" for key, each in value.items()]
        elif isinstance(value, (str, int, float, os.PathLike)):
            flags += [f"{flag}={text_of(value)}"]
        else:
            flags += [f"{flag}={text_of(each)}" for each in value]
    return flags


def complaint_of(reply: Reply) -> Error:
    lines = reply.stderr.decode(errors="replace").splitlines() or ["mvbox gave no answer"]
    return Error(lines[-1].removeprefix("mvbox: "))


def ask_for_result(verb: str, words: list[str], stdin: bytes = b"") -> Steps[Result]:
    reply = yield Call([verb, "--json", *words], stdin)
    if not reply.stdout.endswith(b"\n"):
        raise complaint_of(reply)
    result = Result.from_json(json.loads(reply.stdout))
    if result.status == "error":
        raise Error(result.raw["error"]["message"], result.raw["error"]["code"], result)
    return result


def run_job(sandbox: str | None, command: Command | None, code: str | None, stdin: Input,
            options: Mapping[str, Option]) -> Steps[Result]:
    """Runs it in the sandbox, or with None in one of its own."""
    words = [*([sandbox] if sandbox else []), *flags_of(options)]
    if code is not None:
        if stdin:
            raise Error("a cell cannot have stdin: pass the data as a file", "usage")
        words, stdin = [*words, "--code=-"], code
    if command is not None:
        program = ["sh", "-c", command] if isinstance(command, str) else command
        words += ["--", *map(text_of, program)]
    return ask_for_result("exec" if sandbox else "run", words,
                          stdin.encode() if isinstance(stdin, str) else stdin)


def ask_for_id(*words: str) -> Steps[str]:
    reply = yield Call([*words])
    if not reply.stdout:
        raise complaint_of(reply)
    return reply.stdout.decode().strip()


def start(options: Mapping[str, Option]) -> Steps[str]:
    return ask_for_id("start", *flags_of(options))


def fork(sandbox: str, count: int) -> Steps[list[str]]:
    """All of them or none, since nobody would stop those that were made before a failure."""
    reply = yield Call(["fork", sandbox, f"--count={count}"])
    ids = reply.stdout.decode().split()
    if ids and len(ids) == count:
        return ids
    if ids:
        yield Call(["kill", *ids])
    raise complaint_of(reply)


def host_path(path: Path) -> str:
    """With a slash before any colon, mvbox cannot take it for SANDBOX:PATH."""
    return os.path.join(".", path)


def copy_in(sandbox: str, source: Path, destination: str) -> Steps[Result]:
    return ask_for_result("cp", [host_path(source), f"{sandbox}:{destination}"])


def copy_out(sandbox: str, source: str, destination: Path, overwrite: bool) -> Steps[Result]:
    return ask_for_result("cp", [*flags_of({"overwrite": overwrite}), f"{sandbox}:{source}",
                                 host_path(destination)])


def read_ending(sandbox: str) -> Steps[Result]:
    """The result of a sandbox that has ended, from its record."""
    reply = yield Call(["audit", "show", "--json", sandbox])
    for line in reversed(reply.stdout.splitlines()):
        event = json.loads(line)
        if event["type"] == "task.end":
            # A record has only the digests of these.
            return Result.from_json({**event["result"], "stdout": "", "stderr": "", "results": []})
    return Result(sandbox, "error", None, "incomplete", [], "", "", {})


def stop(sandbox: str) -> Steps[Result]:
    try:
        return (yield from ask_for_result("stop", [sandbox]))
    except Error as error:
        if not error.result or error.result.id:
            raise
    # It has ended already: at its lifetime, at a violation, or by another's command.
    return (yield from read_ending(sandbox))


def read_verdict(sandbox: str) -> Steps[str]:
    reply = yield Call(["ps", "--json"])
    if not reply.stdout:
        raise complaint_of(reply)
    for row in json.loads(reply.stdout):
        if row["id"] == sandbox:
            return str(row["verdict"])
    return (yield from read_ending(sandbox)).verdict
