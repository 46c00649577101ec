"""Runs the mvbox command. An operation is a generator that yields the commands it needs, so that
one implementation serves callers that block and callers that await."""
from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import subprocess
from collections.abc import Generator
from typing import NamedTuple, TypeVar, cast

from .result import Error

T = TypeVar("T")


class Call(NamedTuple):
    words: list[str]
    stdin: bytes = b""


class Reply(NamedTuple):
    stdout: bytes
    stderr: bytes


Steps = Generator[Call, Reply, T]
PIPE = subprocess.PIPE


def find_program() -> str:
    name = os.environ.get("MVBOX_PROGRAM") or "mvbox"
    path = shutil.which(name)
    if not path:
        raise Error(f"cannot find the program '{name}': put mvbox on PATH, or set MVBOX_PROGRAM")
    return path


def call_blocking(call: Call) -> Reply:
    with subprocess.Popen([find_program(), *call.words], stdin=PIPE, stdout=PIPE,
                          stderr=PIPE) as process:
        try:
            return Reply(*process.communicate(call.stdin))
        finally:
            process.terminate()  # unlike a kill, this lets mvbox seal the record


async def call_async(call: Call) -> Reply:
    process = await asyncio.create_subprocess_exec(find_program(), *call.words, stdin=PIPE,
                                                   stdout=PIPE, stderr=PIPE)
    exchange = asyncio.ensure_future(process.communicate(call.stdin))
    try:
        return Reply(*await asyncio.shield(exchange))
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await exchange
        raise


def perform(steps: Steps[T]) -> T:
    try:
        call = next(steps)
        while True:
            call = steps.send(call_blocking(call))
    except StopIteration as end:
        return cast(T, end.value)


async def perform_async(steps: Steps[T]) -> T:
    try:
        call = next(steps)
        while True:
            call = steps.send(await call_async(call))
    except StopIteration as end:
        return cast(T, end.value)
