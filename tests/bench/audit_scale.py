"""Usage: audit_scale.py BUILD

Times reading recent records and starting a server, in a home of 100,000 records against a home of
100. It needs no VM: a fake broker stands in for the server's sandboxes.
"""
from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from e2b_client import Client, Server, install_fake_broker
from timing import Contender, judge, note, race

FEW, MANY, RECENT = 100, 100_000, 20
COMMANDS = ["show last", "list --since 1h --verdict violation"]


def record(build: Path, home: Path, task: str, **variables: str) -> None:
    subprocess.run([build / "e2e/recorder", task, "acme"], check=True,
                   input=b'{"type": "close", "verdict": "violation"}',
                   env={"MVBOX_HOME": str(home), **variables})


def make_home(build: Path, home: Path, count: int) -> None:
    """The old records are copies of one, since signing each would take minutes. They would fail
    "audit verify", but nothing that is timed checks any record other than the last."""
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


def compare(what: str, few: Contender, many: Contender) -> None:
    judge(f"{what}: {MANY:,} against {FEW}", many.median / few.median, 2)


def audit(build: Path, command: str) -> list[str]:
    return [str(build / "bin/mvbox"), "audit", *command.split()]


def race_commands(build: Path, homes: list[Path], state: str) -> None:
    for command in COMMANDS:
        contenders = [Contender(f"{command.split()[0]}{state}, of {int(home.name):,}",
                                audit(build, command), variables={"MVBOX_HOME": str(home)})
                      for home in homes]
        race(contenders, 31)
        compare(command.split()[0] + state, *contenders)


def start_server(prefix: Path, home: Path) -> tuple[float, float]:
    """The milliseconds until it listens, and until it has made a tenant's first sandbox."""
    began = time.perf_counter()
    server = Server(prefix / "bin/mvbox", {"MVBOX_HOME": str(home)},
                    ["--config", prefix / "serve.yaml"])
    try:
        listening = time.perf_counter()
        Client(server.port, "acme").create()
        return (listening - began) * 1000, (time.perf_counter() - began) * 1000
    finally:
        server.close()


def race_servers(build: Path, homes: list[Path], prefix: Path) -> None:
    keys = ["sha256:" + hashlib.sha256(b"acme").hexdigest()]
    (install_fake_broker(build, prefix) / "serve.yaml").write_text(
        json.dumps({"version": 1, "tenants": {"acme": {"keys": keys, "images": ["base"]}}}))
    # Only the first server of a home has no cached size of each tenant's records.
    for home in homes:
        note(f"a home's first serve, until a sandbox, of {int(home.name):,}",
             start_server(prefix, home)[1], " ms")
    rounds = [[start_server(prefix, home) for home in homes] for _ in range(15)]
    for stage, what in enumerate(["serve, until it listens", "serve, until a sandbox"]):
        contenders = []
        for index, home in enumerate(homes):
            times = [each[index][stage] for each in rounds]
            contenders.append(Contender(f"{what}, of {int(home.name):,}", [], results=times,
                                        gone=times))
            print(contenders[-1].describe(), flush=True)
        compare(what, *contenders)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    print("\nrecords", flush=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        homes = [Path(work, str(count)) for count in (FEW, MANY)]
        for home in homes:
            make_home(build, home, int(home.name))
        race_commands(build, homes, "")
        race_servers(build, homes, Path(work, "fake"))
        for home in homes:
            subprocess.run(audit(build, "prune --older-than 1d"), check=True,
                           env={"MVBOX_HOME": str(home)}, stdout=subprocess.DEVNULL)
        race_commands(build, homes, " after pruning")


if __name__ == "__main__":
    main()
