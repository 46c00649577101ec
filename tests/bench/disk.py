"""The benchmark's section "disk": writable space in a host file, against the same in memory.

The file lies in the benchmark's tmpfs, unless MVBOX_BENCH_DISK names a folder on a real disk.
"""
from __future__ import annotations

import os
from typing import Callable

from timing import Contender, judge, race

WRITE_AND_READ = ("dd if=/dev/zero of=data bs=1M count=1024 status=none && "
                  "dd if=data of=/dev/null bs=1M status=none")


def compare_backings(mvbox: Callable[..., list[str]]) -> None:
    """Both guests boot afresh, as one with a host-backed disk always does."""
    task = "--cold", "--disk", "1100M", "--timeout", "30m", "sh", "-c", WRITE_AND_READ
    cache = os.environ.get("MVBOX_BENCH_DISK", os.environ["MVBOX_CACHE"])
    memory = Contender("1 GiB written and read, in memory", mvbox("--memory", "1280M", *task))
    host = Contender("the same on the host, in 256 MiB", [
        "env", f"MVBOX_CACHE={cache}", *mvbox("--memory", "256M", "--disk-backing", "host", *task)])
    race([memory, host], 3)
    judge("1 GiB written and read, on the host / in memory", host.median / memory.median, 2)
