"""Times contenders against each other: interleaved, in one run, as medians."""
from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Contender:
    name: str
    command: list[str]
    copies: int = 1  # how many times one sample runs it,
    together: bool = False  # all at once, or one after another
    first: list[str] | None = None  # runs before the command, and is timed with it
    cleanup: list[str] | None = None  # runs after it, and counts only towards `gone`
    most_rounds: int | None = None  # for one that is too slow to take part in all
    results: list[float] = field(default_factory=list)  # ms until the command has ended
    gone: list[float] = field(default_factory=list)  # ms until its last process has

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    def describe(self) -> str:
        return (
            f"  {self.name:<44} {self.median:9.1f} ms  ({min(self.results):.1f} to "
            f"{max(self.results):.1f}, n={len(self.results)}; all gone "
            f"{statistics.median(self.gone):.1f})"
        )


def adopt_orphans(adopts: bool = True) -> None:
    """So that what a command leaves running can be waited for."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, int(adopts))


def spawn(command: list[str], stdin: int | None = None, stdout: int | None = None) -> int:
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) if given is None
        else (os.POSIX_SPAWN_DUP2, given, fd)
        for fd, given in enumerate([stdin, stdout])
    ]
    return os.posix_spawn(command[0], command, os.environ, file_actions=actions)


def finish(pid: int, command: list[str]) -> None:
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status != 0:
        raise RuntimeError(f"{' '.join(command)} ended with status {status}")


def reap_all() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def run(command: list[str] | None) -> None:
    if command:
        finish(spawn(command), command)


def sample(contender: Contender) -> tuple[float, float]:
    command = [shutil.which(contender.command[0]) or contender.command[0], *contender.command[1:]]
    batch = contender.copies if contender.together else 1
    start = time.perf_counter()
    run(contender.first)
    for _ in range(contender.copies // batch):
        for pid in [spawn(command) for _ in range(batch)]:
            finish(pid, command)
    ended = time.perf_counter()
    run(contender.cleanup)
    reap_all()
    scale = 1000 / contender.copies
    return (ended - start) * scale, (time.perf_counter() - start) * scale


def race(contenders: list[Contender], rounds: int, scratch: Path | None = None) -> None:
    """A first round, which is not counted, fills the caches. `scratch` is removed after each."""
    for number in range(rounds + 1):
        for contender in contenders:
            if len(contender.results) == contender.most_rounds:
                continue
            result, gone = sample(contender)
            if scratch:
                shutil.rmtree(scratch, ignore_errors=True)
            if number > 0:
                contender.results.append(result)
                contender.gone.append(gone)
    for contender in contenders:
        print(contender.describe(), flush=True)


def judge(what: str, value: float, target: float, unit: str = "") -> None:
    verdict = "met" if value <= target else "MISSED"
    print(f"= {what:<58} {value:8.3f}{unit}  at most {target:g}{unit}: {verdict}", flush=True)
