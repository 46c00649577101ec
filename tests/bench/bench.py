"""Usage: bench.py BUILD [SECTION...]

The benchmark of docs/performance.md. It needs a real /dev/kvm, so run it under scripts/with-kvm,
with tests/support on the PYTHONPATH. The section "emulated" runs outside, and the section
"arm64" with --host arm64.
"""
from __future__ import annotations

import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Callable

import copying
import density
import pausing
import serving
import starting
import working
from timing import adopt_orphans
from workbench import Bench

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "start": starting.start,
    "counts": starting.counts,
    "rate": starting.rate,
    "exec": starting.execute,
    "create": serving.create,
    "cells": serving.cells,
    "load": serving.under_load,
    "python": working.python,
    "processor": working.processor,
    "witness": working.witness,
    "copying": copying.copying,
    "download": copying.download,
    "tls": copying.tls,
    "disk": copying.disk,
    "scaling": copying.scaling,
    "workspace": copying.workspace,
    "pause": lambda bench: pausing.measure_pausing(bench.mvbox()),
    "idle": density.idle,
    "freed": density.freed,
}
OUTSIDE = {"emulated": starting.emulated, "arm64": starting.arm64}


def run_section(name: str, section: Callable[[Bench], None], bench: Bench) -> bool:
    """A section that fails does not cost the figures of those after it."""
    print(f"\n{name}", flush=True)
    began = time.monotonic()
    try:
        section(bench)
    except Exception:
        traceback.print_exc()
        return False
    print(f"{name} took {time.monotonic() - began:.0f} s", flush=True)
    return True


def main() -> None:
    known = {**SECTIONS, **OUTSIDE}
    if len(sys.argv) < 2 or not known.keys() >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}\nThe sections are: {' '.join(known)}")
    build = Path(sys.argv[1]).resolve()
    adopt_orphans()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        bench = Bench(build, Path(work))
        failed = [name for name in sys.argv[2:] or SECTIONS
                  if not run_section(name, known[name], bench)]
    if failed:
        sys.exit(f"These sections failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
