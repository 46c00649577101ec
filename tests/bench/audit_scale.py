"""Usage: audit_scale.py BUILD

Times reading recent records in a home of 100,000 against a home of 100. It needs no VM.
"""
from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import Contender, judge, race

FEW, MANY, RECENT = 100, 100_000, 20
COMMANDS = ["show last", "list --since 1h --verdict violation"]


def record(build: Path, home: Path, task: str, **variables: str) -> None:
    subprocess.run([build / "e2e/recorder", task, "acme"], check=True,
                   input=b'{"type": "close", "verdict": "violation"}',
                   env={"MVBOX_HOME": str(home), **variables})


def make_home(build: Path, home: Path, count: int) -> None:
    """The old records are copies of one, since signing each would take minutes. They would fail
    "audit verify", but neither command checks any record other than the last."""
    record(build, home, "old", RECORDER_TIME="2001-01-01")
    ledger = home / "ledger.jsonl"
    closing = json.loads(ledger.read_text().splitlines()[1])
    with ledger.open("a") as lines:
        for number in range(1, count - RECENT):
            task = f"{number:016x}"
            (home / "audit" / task).mkdir()
            os.link(home / "audit/old/events.jsonl", home / "audit" / task / "events.jsonl")
            for seq, kind in enumerate(["ledger.open", "ledger.close"], 2 * number + 1):
                line = {**closing, "seq": seq, "type": kind, "id": task}
                print(json.dumps(line, separators=(",", ":")), file=lines)
    for number in range(RECENT):
        record(build, home, f"recent{number}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    print("\nrecords", flush=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        for count in FEW, MANY:
            make_home(build, Path(work, str(count)), count)
        for command in COMMANDS:
            few, many = (
                Contender(f"{command}, of {count:,}",
                          ["env", f"MVBOX_HOME={work}/{count}", str(build / "bin/mvbox"), "audit",
                           *command.split()])
                for count in (FEW, MANY))
            race([few, many], 31)
            judge(f"{command}: {MANY:,} against {FEW}", many.median / few.median, 2)


if __name__ == "__main__":
    main()
