"""Usage: fairness.py BUILD [SECONDS]

How long one tenant of mvbox serve waits while another does its worst within the limits. It measures
the server alone: fake brokers stand in for the sandboxes, so it needs no KVM. The busy tenant's
clients run at the lowest priority, as if they were on other processors.

"most work" is the most processor time that the server used during one wait. Unlike the wait itself,
it hardly depends on what else the machine is doing.
"""
from __future__ import annotations

import base64
import hashlib
import json
import multiprocessing
import os
import statistics
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, NamedTuple

from e2b_client import CODE_PORT, Client, Sandbox, Server, install_fake_broker
from timing import judge

MIB = 1 << 20
RECORDS = 11_000
TARGET_MS = 100


class Load(NamedTuple):
    name: str
    clients: int
    prepare: Callable[[Sandbox], Callable[[Sandbox], object]]


def post(path: str, body: object, port: str = "49983",
         kind: str = "application/json") -> Callable[[Sandbox], object]:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    if kind.startswith("application/connect"):
        data = struct.pack(">BI", 0, len(data)) + data
    return lambda sandbox: sandbox.client(
        "POST", path, data, {**sandbox.headers(port), "Content-Type": kind}).having(200)


def list_sandboxes(first: Sandbox) -> Callable[[Sandbox], object]:
    for _ in range(15):
        first.client.create(metadata={str(number): "\1" * 1000 for number in range(64)})
    return lambda sandbox: sandbox.client("GET", "/sandboxes").having(200)


ESCAPES = ["\1" * 100_000] * 10
LOADS = [
    Load("bodies of 15 MiB", 12, lambda _: post("/process.Process/SendInput", {
        "input": {"stdin": base64.b64encode(bytes(45 * MIB // 4)).decode()}})),
    Load("bodies of 99,000 values", 64, lambda _: post("/process.Process/Start", {
        "process": {"cmd": "x", "envs": {f"V{number}": "" for number in range(99_000)}}},
        kind="application/connect+json")),
    Load("commands with 2 MB to escape", 12, lambda _: post("/process.Process/Start", {
        "process": {"cmd": "x", "args": ESCAPES, "envs": dict(zip("abcdefghij", ESCAPES))}},
        kind="application/connect+json")),
    Load("uploads of 60 MiB", 3, lambda _: post("/files?path=a", bytes(60 * MIB),
                                                kind="application/octet-stream")),
    Load("results of 16 MiB", 3, lambda _: post("/execute", {"code": f"{16 * MIB} a"}, CODE_PORT)),
    Load("results of 16 MiB to escape", 2, lambda _: post("/execute", {"code": f"{8 * MIB} é"},
                                                          CODE_PORT)),
    Load("listings of 40,000 files", 4, lambda _: post("/filesystem.Filesystem/ListDir",
                                                       {"path": "40000"})),
    Load("lists of sandboxes with full metadata", 12, list_sandboxes),
    Load(f"recounts of {RECORDS:,} records", 1,
         lambda _: lambda sandbox: Client(sandbox.client.port, "full").try_create().having(507)),
]


def apply(load: Load, port: int, seconds: float) -> None:
    """Runs in a process of its own, so that it cannot hold up the client that measures."""
    os.nice(19)
    client = Client(port, "busy")
    first = client.create()
    action = load.prepare(first)
    deadline = time.monotonic() + seconds

    def repeat(sandbox: Sandbox) -> None:
        while time.monotonic() < deadline:
            action(sandbox)

    with ThreadPoolExecutor(load.clients) as pool:
        list(pool.map(repeat, [first.again() for _ in range(load.clients)]))
    for row in client("GET", "/sandboxes").json:
        client("DELETE", f"/sandboxes/{row['sandboxID']}")


def processor_ms(server: Server) -> float:
    return int(Path(f"/proc/{server.process.pid}/schedstat").read_text().split()[0]) / 1e6


def measure(load: Load, server: Server, victim: Sandbox, seconds: float) -> float:
    """Returns the longest time that a cell of the other tenant took, in milliseconds."""
    process = multiprocessing.get_context("fork").Process(
        target=apply, args=[load, server.port, seconds])
    process.start()
    waits, work = [], []
    while process.is_alive():
        start, used = time.perf_counter(), processor_ms(server)
        assert victim.cell("1 a")[0]["text"] == "a"
        waits.append((time.perf_counter() - start) * 1000)
        work.append(processor_ms(server) - used)
        time.sleep(0.005)
    assert process.exitcode == 0, load.name
    print(f"  {load.name:<40} {statistics.median(waits):7.1f} {max(waits):8.1f} {max(work):10.1f} "
          f"{len(waits):6}", flush=True)
    return max(waits)


def start_server(build: Path, work: Path) -> Server:
    for number in range(RECORDS):
        folder = work / f"home/audit/{number:016x}"
        folder.mkdir(parents=True)
        (folder / "events.jsonl").write_text('{"tenant": "full"}\n')
    tenants = {name: {"keys": ["sha256:" + hashlib.sha256(name.encode()).hexdigest()],
                      "images": ["base"], "max-records": "1M"}
               for name in ("busy", "full", "other")}
    (work / "serve.yaml").write_text(json.dumps({"version": 1, "tenants": tenants}))
    prefix = install_fake_broker(build, work / "fake")
    return Server(prefix / "bin/mvbox", {"MVBOX_HOME": f"{work}/home"},
                  ["--config", work / "serve.yaml"])


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    seconds = float(sys.argv[2]) if sys.argv[2:] else 2
    print(f"  {'Wait for a cell in ms, beside':<40} {'median':>7} {'longest':>8} {'most work':>10} "
          f"{'n':>6}")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        server = start_server(Path(sys.argv[1]).resolve(), Path(work))
        try:
            victim = Client(server.port, "other").create()
            longest = max(measure(load, server, victim, seconds) for load in LOADS)
        finally:
            server.close()
    judge("the longest wait, in ms", longest, TARGET_MS)


if __name__ == "__main__":
    main()
