"""The benchmark's section "pause": pausing, resuming and forking, against a write and a run."""
from __future__ import annotations

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

from density import private_memory
from timing import Contender, judge, note

ROUNDS, FORKS = 5, 8
CHANGED_MIB = 100
FILL = f"yes | head -c {CHANGED_MIB}m >data"


def ask(*command: str) -> str:
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()


def timed(contender: Contender, *operands: str) -> str:
    assert isinstance(contender.command, list)
    began = time.perf_counter()
    answer = ask(*contender.command, *operands)
    contender.results.append((time.perf_counter() - began) * 1000)
    time.sleep(0.5)  # for what it has left to finish
    return answer


def measure_pausing(run: list[str]) -> None:
    """`run` is "mvbox run" with its image. Each round has a new sandbox."""
    mvbox, home = run[0], Path(os.environ["MVBOX_HOME"])
    Path("data").write_bytes(b"y\n" * (CHANGED_MIB << 19))
    everyone = true, write, pause, resume, one, more = [
        Contender("A run of true", [*run, "true"]),
        Contender(f"Writing {CHANGED_MIB} MiB, with dd",
                  ["dd", "if=data", f"of={home}/data", "bs=1M", "conv=fsync", "status=none"]),
        Contender(f"A pause, with {CHANGED_MIB} MiB changed", [mvbox, "pause"]),
        Contender("A resume", [mvbox, "resume"]),
        Contender("One fork", [mvbox, "fork"]),
        Contender(f"{FORKS + 1} forks", [mvbox, "fork", "--count", str(FORKS + 1)])]
    for _ in range(ROUNDS + 1):
        timed(true)
        timed(write)
        (home / "data").unlink()
        parent = ask(mvbox, "start", "--pausable", *run[2:])
        ask(mvbox, "exec", parent, "--", "sh", "-c", FILL)
        timed(pause, parent)
        timed(resume, parent)
        forks = [timed(one, parent), *timed(more, parent).split()]
        sizes = [sum(private_memory(row["pid"]).values())
                 for row in json.loads(ask(mvbox, "ps", "--json")) if row["id"] in forks[1:]]
        for sandbox in parent, *forks:
            ask(mvbox, "kill", sandbox)
    Path("data").unlink()
    for contender in everyone:
        del contender.results[0]  # that round has filled the caches
        note(contender.name, contender.median, " ms")
    judge("A pause / writing as much", pause.median / write.median, 2)
    judge("A resume / a run of true", resume.median / true.median, 2)
    further = (more.median - one.median) / FORKS
    judge("Each further fork / a run of true", further / true.median, 1.5)
    judge("Private memory of an idle fork", statistics.mean(sizes), 4, " MiB")
