"""What sandboxes cost while they are idle, and what one gives back of the memory that it frees."""
from __future__ import annotations

import contextlib
import ctypes
import re
import subprocess
import time
from pathlib import Path
from typing import Iterator

from timing import family, judge, note, read_proc, reap_all
from workbench import Bench

CROWD = 128
PARTS = "broker, helper and worker", "monitor", "guest RAM"
# Linux reseeds its random numbers often while it is young, and later once a minute.
SETTLE_SECONDS, WATCH_SECONDS = 60, 60
# Each task prints a line when it has done a step, and reads one before it goes on.
IDLE = "echo; read line; true"
FILL_AND_FREE = """echo; read line
dd if=/dev/zero bs=512M count=1 status=none | (head -c 1 >/dev/null; echo; read line <&3)
echo; read line; true"""


def private_memory(broker: int) -> dict[str, float]:
    """In MiB. The monitor maps guest memory, and nothing else, with MAP_NORESERVE."""
    sizes = dict.fromkeys(PARTS, 0.0)
    for pid in family(broker):
        is_monitor = read_proc(pid, "comm") == "mvbox-vmm\n"
        mappings = re.findall(r"Private_Clean: +(\d+).*?Private_Dirty: +(\d+).*?VmFlags:(.*?)\n",
                              Path(f"/proc/{pid}/smaps").read_text(), re.S)
        for clean, dirty, flags in mappings:
            part = PARTS[0 if not is_monitor else 2 if " nr " in flags else 1]
            sizes[part] += (int(clean) + int(dirty)) / 1024
    return sizes


def processor_seconds(pid: int) -> float:
    """Of all threads, with the time that they spent in a guest."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def wake_ups(pid: int) -> int:
    return sum(int(count) for status in Path(f"/proc/{pid}/task").glob("*/status")
               for count in re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", status.read_text(),
                                       re.M))


def await_step(task: subprocess.Popen[bytes]) -> None:
    if not task.stdout or not task.stdout.readline():
        raise RuntimeError(f"{task.args!r} ended early")


def take_step(task: subprocess.Popen[bytes]) -> None:
    assert task.stdin
    task.stdin.write(b"\n")
    await_step(task)


@contextlib.contextmanager
def running(run: list[str], script: str, count: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Starts tasks one after another. They end when their input is closed."""
    command = [*run, "--timeout", "1h", "sh", "-c", f"exec 3<&0; {script}"]
    subprocess.run([*run, "true"], check=True)  # The first start makes the snapshot.
    with contextlib.ExitStack() as stack:
        tasks = []
        for _ in range(count):
            tasks.append(stack.enter_context(subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)))
            await_step(tasks[-1])
        yield tasks
    reap_all()


def idle(bench: Bench) -> None:
    with running(bench.mvbox(), IDLE, CROWD) as tasks:
        time.sleep(SETTLE_SECONDS)
        pids = [pid for task in tasks for pid in family(task.pid)]
        woken = -sum(map(wake_ups, pids))
        began, used = time.monotonic(), -sum(map(processor_seconds, pids))
        time.sleep(WATCH_SECONDS)
        seconds, used = time.monotonic() - began, used + sum(map(processor_seconds, pids))
        woken += sum(map(wake_ups, pids))
        sizes = [private_memory(task.pid) for task in tasks]
    mean = {part: sum(size[part] for size in sizes) / CROWD for part in sizes[0]}
    for part, size in mean.items():
        note(f"Private memory of an idle sandbox: {part}", size, " MiB")
    note("Wake-ups of an idle sandbox in a minute", 60 * woken / CROWD / seconds)
    judge(f"Private memory of an idle `base` sandbox, with {CROWD} running", sum(mean.values()),
          1.2, " MiB")
    judge(f"Processor time of {CROWD} idle sandboxes, of one core", 100 * used / seconds, 1, "%")


def freed(bench: Bench) -> None:
    with running(bench.mvbox(), FILL_AND_FREE, 1) as (task,):
        def size() -> float:
            return sum(private_memory(task.pid).values())

        before = size()
        take_step(task)
        full = size()
        take_step(task)
        time.sleep(10)
        after = size()
    note("Growth of a sandbox's memory while it uses 512 MiB", full - before, " MiB")
    judge("Growth of a sandbox's memory, 10 s after it has freed 512 MiB", after - before, 32,
          " MiB")
