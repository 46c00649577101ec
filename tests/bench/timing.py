"""Times contenders against each other: interleaved, in one run, as medians. What it prints are the
rows of the tables in docs/performance.md."""
from __future__ import annotations

import contextlib
import ctypes
import math
import os
import shutil
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Mapping, Union

PR_SET_CHILD_SUBREAPER = 36
# The words of a command, which must exit with 0, or a function.
Action = Union[list[str], Callable[[], object]]


@dataclass
class Contender:
    name: str
    command: Action
    cleanup: Action | None = None  # runs after each sample, and counts only towards `gone`
    every: int = 1  # a slow one takes part in only every so many rounds
    variables: dict[str, str] = field(default_factory=dict)  # added to the command's environment
    results: list[float] = field(default_factory=list)  # ms until the command has ended
    gone: list[float] = field(default_factory=list)  # ms until its last process has

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    def describe(self) -> str:
        """The 99th percentile is given only where there are 100 samples or more."""
        times = sorted(self.results)
        tail = figure(times[math.ceil(len(times) * 0.99) - 1]) if len(times) >= 100 else ""
        return (f"| {self.name} | {figure(self.median)} | {figure(times[0])}–{figure(times[-1])} "
                f"| {tail} | {figure(statistics.median(self.gone))} | {len(times)} |")


def figure(value: float) -> str:
    """Three significant digits, or all that stand before the point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def adopt_orphans() -> None:
    """So that what a command leaves running can be waited for."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


def read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""  # it has ended


def children(pid: int) -> set[int]:
    return set(map(int, read_proc(pid, f"task/{pid}/children").split()))


def family(pid: int) -> list[int]:
    return [pid, *(member for child in children(pid) for member in family(child))]


def reap_all(spared: frozenset[int] = frozenset()) -> None:
    while left := children(os.getpid()) - spared:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(left.pop(), 0)


def spawn(command: list[str], environment: Mapping[str, str] = os.environ) -> int:
    silent = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    return os.posix_spawn(command[0], command, environment, file_actions=silent)


def finish(pid: int, command: list[str]) -> None:
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status != 0:
        raise RuntimeError(f"{' '.join(command)} ended with status {status}")


def perform(action: Action, variables: dict[str, str] | None = None) -> float:
    """Returns the time at which it began, which is after a command has been prepared."""
    if callable(action):
        began = time.perf_counter()
        action()
        return began
    command = [shutil.which(action[0]) or action[0], *action[1:]]
    environment = {**os.environ, **(variables or {})}
    began = time.perf_counter()
    finish(spawn(command, environment), command)
    return began


def sample(contender: Contender) -> tuple[float, float]:
    """Children that were there before, such as a pool or a server, are not waited for."""
    spared = frozenset(children(os.getpid()))
    began = perform(contender.command, contender.variables)
    ended = time.perf_counter()
    if contender.cleanup:
        perform(contender.cleanup)
    reap_all(spared)
    return (ended - began) * 1000, (time.perf_counter() - began) * 1000


def race(contenders: list[Contender], rounds: int, scratch: Path | None = None,
         warm_up: list[Contender] | None = None) -> None:
    """A first round fills the caches, and is not counted. Where a sample takes long, `warm_up` is
    a shorter first round that fills the same. `scratch` is removed after each sample."""
    for number in range(-1, rounds):
        for contender in warm_up if warm_up and number < 0 else contenders:
            if number > 0 and number % contender.every:
                continue
            result, gone = sample(contender)
            if scratch:
                shutil.rmtree(scratch, ignore_errors=True)
            if number >= 0:
                contender.results.append(result)
                contender.gone.append(gone)
    for contender in contenders:
        print(contender.describe(), flush=True)


def note(what: str, value: float, unit: str = "") -> None:
    print(f"| {what} | {figure(value)}{unit} |", flush=True)


def judge(what: str, value: float, target: float, unit: str = "") -> None:
    verdict = "met" if value <= target else "**missed**"
    print(f"| {what} | {figure(value)}{unit} | {target:g}{unit} | {verdict} |", flush=True)
