"""The benchmark's sections on the work of a task: Python, and the witness."""
from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from timing import Contender, judge, note, race
from workbench import Bench

EXAMPLE = Path(__file__).resolve().parents[2] / "docs/example"
SAVE_CHART = """
import matplotlib.pyplot as plt
print(orders["amount"].describe())
plt.savefig("figure-1.png", bbox_inches="tight")
"""
LOOP = "total = 0\nfor number in range(4_000_000):\n    total += number * number % 7\n"
OPENS = """import os
for _ in range(20_000):
    os.close(os.open("{}", os.O_RDONLY))
"""
# The filter has the agent look at each sendmsg() first, and lets send() pass.
NOTIFIED = """import os, socket, time
one, other = socket.socketpair()
def cost(action):
    began = time.perf_counter()
    for _ in range(2000):
        action()
    return (time.perf_counter() - began) / 2000 * 1e6
passed = cost(lambda: (one.send(b"."), other.recv(1)))
notified = cost(lambda: (one.sendmsg([b"."]), other.recv(1)))
print(notified - passed)
"""


def plain_python(bench: Bench, script: str) -> list[str]:
    root = bench.root("python")
    return [
        "env", "-i", "HOME=/home/task", "LANG=C.UTF-8", "MPLBACKEND=agg", "OMP_NUM_THREADS=1",
        "/usr/bin/unshare", "--map-root-user", f"--root={root}", "--wd=/task",
        "/usr/bin/python3", script,
    ]


def python(bench: Bench) -> None:
    task = bench.root("python") / "task"
    for folder in task, bench.work:
        shutil.copy(EXAMPLE / "orders.csv", folder)
    code = (EXAMPLE / "honest.py").read_text()
    (bench.work / "honest.py").write_text(code)
    # Its last line has a value only in a cell; a script prints it.
    (task / "honest.py").write_text("".join(code.splitlines(True)[:-1]) + SAVE_CHART)
    command = bench.mvbox("--in", "orders.csv", "--out", bench.out, "--code", "honest.py",
                          image="python")
    plain = Contender("`honest.py` in plain Python", plain_python(bench, "honest.py"))
    ours = Contender("`honest.py` with no pool", command)
    with bench.pooled("`honest.py` from a pool", command) as pooled:
        race([plain, ours, pooled], 5, bench.out)
    bench.count_exits("`honest.py`", command)
    judge("`honest.py` with no pool / plain Python", ours.median / plain.median, 0.2)
    judge("`honest.py` from a pool / plain Python", pooled.median / plain.median, 0.15)


def processor(bench: Bench) -> None:
    for folder in bench.root("python") / "task", bench.work:
        (folder / "loop.py").write_text(LOOP)
    plain = Contender("A CPU-bound loop in plain Python", plain_python(bench, "loop.py"))
    ours = Contender("The same in mvbox", bench.mvbox("--code", "loop.py", image="python"))
    race([plain, ours], 3, warm_up=bench.warm_up("python"))
    judge("A CPU-bound loop / plain Python", ours.median / plain.median, 1.1)


def witness(bench: Bench) -> None:
    """The other kernel differs in the name of /proc/witness, so the agent never starts it."""
    kernel = (bench.work / "share/mvbox/vmlinux").read_bytes()
    (bench.work / "unwatched").write_bytes(kernel.replace(b"witness\0", b"nothing\0"))
    for name in "orders.csv", "honest.py":
        shutil.copy(EXAMPLE / name, bench.work)
    (bench.work / "counted.py").write_text(OPENS.format("/usr/bin/env"))
    (bench.work / "listed.py").write_text(OPENS.format("/etc/passwd"))
    for script, name in [("honest.py", "`honest.py`"), ("counted.py", "20,000 counted opens"),
                         ("listed.py", "20,000 listed opens")]:
        task = ["--json", "--in", "orders.csv", "--out", bench.out, "--code", script]
        without = Contender(f"{name} without the witness",
                            bench.mvbox("--kernel", "unwatched", *task, image="python"))
        ours = Contender(f"{name} with it", bench.mvbox(*task, image="python"))
        race([without, ours], 5 if script == "honest.py" else 3, bench.out)
        if script == "honest.py":
            judge(f"{name} with the witness / without", ours.median / without.median, 1.1)
        else:
            note(f"The witness's time for each of {name}", (ours.median - without.median) / 20,
                 " µs")
    added = subprocess.check_output(bench.mvbox("--code", "-", image="python"), input=NOTIFIED,
                                    text=True)
    note("A seccomp notification's time for each call", float(added), " µs")
