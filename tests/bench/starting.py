"""Usage: starting.py BUILD [SECTION...]

The benchmark of starting a sandbox, with the sections "counts", "pool", "rate", "serve" and
"python". It needs a real /dev/kvm, so run it under scripts/with-kvm. MVBOX_BENCH_ROUNDS is the
number of samples from which "pool" takes its percentiles.
"""
from __future__ import annotations

import collections
import contextlib
import math
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

from bench import EXAMPLE, SAVE_CHART, Bench, family, read_proc
from e2b_client import Client, Sandbox
from serving import KEY, clock, serve
from timing import Contender, adopt_orphans, finish, judge, reap_all, sample, spawn

ROUNDS = int(os.environ.get("MVBOX_BENCH_ROUNDS", 100))
FEW_ROUNDS = min(ROUNDS, 11)
BURST = 16
SETTLE_SECONDS = 0.2
# The kind of each call that is counted apart, and how strace shows it.
KINDS = {"map the snapshot's pages": r"MADV_POPULATE|PRE_FAULT|0xae, 0xd5",
         "start a program": r"execve\(", "interrupt the guest": r"KVM_SIGNAL_MSI"}


def descendants(pid: int) -> Iterator[int]:
    for child in family(pid)[1:]:
        yield child
        yield from descendants(child)


def await_rest(root: int, size: int) -> None:
    """Until every monitor beneath `root` is one of a full pool's, which are stopped."""
    while True:
        time.sleep(SETTLE_SECONDS)
        monitors = re.findall(r"\(mvbox-vmm\) (.)",
                              "".join(read_proc(pid, "stat") for pid in descendants(root)))
        if monitors == ["T"] * size:
            return


@contextlib.contextmanager
def pool_of(bench: Bench, size: int, image: str = "base") -> Iterator[Callable[[], None]]:
    """Gives a function that waits until the pool is full again."""
    words = [bench.mvbox(image=image)[0], "pool", "--image", image, "--size", str(size)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and process.stdout.readline() == "ready\n"
            yield lambda: await_rest(process.pid, size)
        finally:
            process.terminate()


def without_pool(command: list[str]) -> list[str]:
    """A pool's key holds the --kernel file's identity, so this misses every pool."""
    if not Path("same-kernel").exists():
        shutil.copyfile("share/mvbox/vmlinux", "same-kernel")
    return [*command[:2], "--kernel", "same-kernel", *command[2:]]


def run(command: list[str]) -> None:
    program = shutil.which(command[0]) or command[0]
    finish(spawn([program, *command[1:]]), command)


def take_turns(contenders: list[Contender], rounds: int, rest: Callable[[], None]) -> None:
    """A pool is our child too, so only each command itself is waited for."""
    for _ in range(rounds + 1):
        for contender in contenders:
            clock(contender, lambda: run(contender.command))
            rest()
    show(contenders)


def show(contenders: list[Contender]) -> None:
    """The first round has filled the caches, and is not counted."""
    for contender in contenders:
        del contender.results[0]
        times = sorted(contender.results)
        tail = f"99th percentile {times[math.ceil(len(times) * 0.99) - 1]:.1f}, "
        print(f"  {contender.name:<44} {contender.median:9.1f} ms  ({times[0]:.1f} to "
              f"{times[-1]:.1f}, {tail if len(times) >= 100 else ''}n={len(times)})", flush=True)


def counts(bench: Bench) -> None:
    """These hold on any processor. They cover every process of a run, until the last has ended."""
    command = bench.mvbox("true")
    adopt_orphans()
    for _ in range(2):  # the first builds the snapshot
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        sample(Contender("", command))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"  {after.ru_minflt - before.ru_minflt} page faults of the host, "
          f"{after.ru_nvcsw - before.ru_nvcsw} waits")
    bench.count("in the guest", command)
    run(["strace", "-f", "-o", "trace", *command])
    reap_all()
    adopt_orphans(False)
    calls = re.findall(r"^\d+ +(\w+\(.*)", Path("trace").read_text(), re.M)
    kinds = collections.Counter(
        kind for call in calls for kind, shown in KINDS.items() if re.search(shown, call))
    print(f"  {len(calls)} system calls:", ", ".join(f"{kinds[kind]} to {kind}" for kind in KINDS))
    judge("system calls of a run with no pool", len(calls), 500)


def pool(bench: Bench) -> None:
    pooled = Contender("mvbox true, from a pool", bench.mvbox("true"))
    plain = Contender("mvbox true, with no pool", without_pool(pooled.command))
    others = bench.containers()
    with pool_of(bench, 1) as rest:
        take_turns([pooled, plain, *others], ROUNDS, rest)
    for other in others:
        if other.command[0] == "bwrap":
            judge("true from a pool / bubblewrap", pooled.median / other.median, 1)


def rate(bench: Bench) -> None:
    """A pool does the same work earlier, so it speeds up only a burst that it has VMs for."""
    command = bench.mvbox("true")

    def measure(name: str, command: list[str], count: int) -> None:
        began = time.perf_counter()
        for _ in range(count // BURST):
            for pid in [spawn(command) for _ in range(BURST)]:
                finish(pid, command)
        print(f"  {name:<60} {count / (time.perf_counter() - began):7.1f} starts a second")

    run(command)
    measure(f"no pool, {BURST} at a time", command, 4 * BURST)
    with pool_of(bench, BURST) as rest:
        measure(f"a burst of {BURST} on a pool of {BURST}", command, BURST)
        rest()
        measure("four such bursts with no pause", command, 4 * BURST)


def served(bench: Bench) -> None:
    plain = Contender("mvbox run true, with no pool", bench.mvbox("true"))
    create = Contender("serve: create, from a pool", [])
    whole = Contender("serve: that, a command and its result", [])
    server = serve(bench, "--image", "base", "--pool", 1, "--request-timeout", "1h")
    client = Client(server.port, KEY)
    made: list[Sandbox] = []

    def create_and_run() -> None:
        clock(create, lambda: made.append(client.create()))
        assert made[-1].run("echo hello").stdout == b"hello\n"

    for _ in range(FEW_ROUNDS + 1):
        await_rest(server.process.pid, 1)
        clock(whole, create_and_run)
        made.pop().kill()
        await_rest(server.process.pid, 1)
        clock(plain, lambda: run(plain.command))
    server.close()
    show([plain, create, whole])
    judge("create, a command and its result, from a pool / run", whole.median / plain.median, 0.3)


def python(bench: Bench) -> None:
    task = bench.root("python") / "task"
    for name in "orders.csv", "honest.py":
        shutil.copy(EXAMPLE / name, bench.work)
    shutil.copy("orders.csv", task)
    script = Path("honest.py").read_text().splitlines(True)[:-1]
    (task / "honest.py").write_text("".join(script) + SAVE_CHART)
    plain = Contender("honest.py, plain python3", bench.plain_python("honest.py"))
    pooled = Contender("honest.py, from a pool", bench.mvbox(
        "--in", "orders.csv", "--out", bench.out, "--code", "honest.py", image="python"))
    with pool_of(bench, 1, "python") as rest:
        def clear_and_rest() -> None:
            shutil.rmtree(bench.out, ignore_errors=True)
            rest()

        take_turns([plain, pooled], min(ROUNDS, 5), clear_and_rest)
    judge("honest.py, from a pool / plain", pooled.median / plain.median, 0.15)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sections = {"counts": counts, "pool": pool, "rate": rate, "serve": served, "python": python}
    build = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        bench = Bench(build, Path(work))
        for name in sys.argv[2:] or sections:
            print(f"\n{name}", flush=True)
            sections[name](bench)


if __name__ == "__main__":
    main()
