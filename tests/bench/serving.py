"""Usage: serving.py BUILD [SECTION...]

The benchmark of mvbox serve, with the sections "latency" and "load". It needs a real /dev/kvm, so
run it under scripts/with-kvm. "load" counts the server's descriptors, which only root can do.
"""
from __future__ import annotations

import os
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

import load
from bench import Bench
from e2b_client import CODE_PORT, Client, Sandbox, Server
from timing import Contender, finish, judge, spawn

KEY = "e2b_" + os.urandom(24).hex()
CELL = """import pandas as pd
table = pd.DataFrame({"region": ["north", "south"] * 50, "amount": range(100)})
print(table.groupby("region")["amount"].sum().to_dict())
"""
ANSWER = "{'north': 2450, 'south': 2500}\n"
ROUNDS, CELLS_A_ROUND = 11, 10
CLIENTS, SANDBOXES = 16, 300
SETTLE_SECONDS = 1.5


def serve(bench: Bench, *flags: object) -> Server:
    return Server(bench.work / "bin/mvbox", {**os.environ, "MVBOX_API_KEY": KEY},
                  ["--max-memory", "unlimited", *flags])


def whole_life(client: Client) -> None:
    sandbox = client.create("python")
    lines = sandbox.cell(CELL)
    sandbox.kill()
    assert "".join(line["text"] for line in lines if line["type"] == "stdout") == ANSWER, lines


def further_cell(sandbox: Sandbox) -> None:
    lines = sandbox.cell("1+1")
    assert [line["text"] for line in lines if line["type"] == "result"] == ["2"], lines


def further_cell_bare(connection: socket.socket, sandbox: Sandbox) -> None:
    """The same with no HTTP library, whose own time is a large part of so short a one."""
    headers = "".join(f"{name}: {value}\r\n" for name, value in sandbox.headers(CODE_PORT).items())
    connection.sendall(f"POST /execute HTTP/1.1\r\nHost: mvbox\r\n{headers}"
                       'Content-Length: 15\r\n\r\n{"code": "1+1"}'.encode())
    reply = b""
    while not (b"end_of_execution" in reply and reply.endswith((b"}\n", b"0\r\n\r\n"))):
        reply += (piece := connection.recv(4096))
        assert piece, reply
    assert b'"text":"2"' in reply, reply


def clock(contender: Contender, action: Callable[[], None]) -> None:
    start = time.perf_counter()
    action()
    contender.results.append((time.perf_counter() - start) * 1000)


def run_once(contender: Contender) -> None:
    """The server is our child too, so only the command itself is waited for."""
    clock(contender, lambda: finish(spawn(contender.command), contender.command))


def latency(bench: Bench) -> None:
    (bench.work / "cell.py").write_text(CELL)
    run = Contender("mvbox run, a pandas cell", bench.mvbox("--code", "cell.py", image="python"))
    true = Contender("mvbox run true", bench.mvbox("true"))
    served = Contender("serve: create, that cell, kill", [])
    further = Contender("serve: a further cell 1+1, by http.client", [])
    bare = Contender("serve: the same, by a bare socket", [])
    contenders = [run, served, true, further, bare]
    server = serve(bench, "--request-timeout", "1h")
    client = Client(server.port, KEY)
    running = client.create("python", timeout=3600)
    connection = socket.create_connection(("127.0.0.1", server.port))
    for number in range(ROUNDS + 1):
        for contender in run, served, true:
            if contender.command:
                run_once(contender)
            else:
                clock(contender, lambda: whole_life(client))
            time.sleep(SETTLE_SECONDS)  # the kernel frees a VM after its result is out
        for _ in range(CELLS_A_ROUND):
            clock(further, lambda: further_cell(running))
            clock(bare, lambda: further_cell_bare(connection, running))
        for contender in contenders if number == 0 else []:
            contender.results.clear()  # the first round has filled the caches
    server.close()
    for contender in contenders:
        times = contender.results
        print(f"  {contender.name:<44} {contender.median:9.1f} ms  ({min(times):.1f} to "
              f"{max(times):.1f}, n={len(times)})")
    judge("create, a pandas cell and kill / mvbox run", served.median / run.median, 1.3)
    judge("a further cell 1+1 / mvbox run true", further.median / true.median, 0.1)
    judge("the same, by a bare socket", bare.median / true.median, 0.1)


def under_load(bench: Bench) -> None:
    bench.image("base")
    server = serve(bench, "--image", "base")
    start = time.monotonic()
    print(f"  at its start: {load.Footprint(server.memory(), server.descriptors())}")
    before, after = load.apply(server, KEY, CLIENTS, SANDBOXES)
    server.close()
    print(f"  {CLIENTS} clients, {SANDBOXES} sandboxes, every result right, in "
          f"{time.monotonic() - start:.0f} s\n  before: {before}\n  after:  {after}")
    judge("the server's descriptors, after / before", after.descriptors / before.descriptors, 1)
    judge("the server's memory, after / before", after.memory / before.memory, 1)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    sections = {"latency": latency, "load": under_load}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        os.environ["MVBOX_HOME"] = f"{work}/home"
        bench = Bench(build, Path(work))
        for name in sys.argv[2:] or sections:
            print(f"\n{name}", flush=True)
            sections[name](bench)


if __name__ == "__main__":
    main()
