"""The benchmark's sections on mvbox serve. "load" counts the server's descriptors, which only root
can do."""
from __future__ import annotations

import os
import socket
import time

import load
from e2b_client import CODE_PORT, Client, Sandbox, Server
from timing import Contender, judge, note, race
from workbench import Bench, await_full_pool

KEY = "e2b_" + os.urandom(24).hex()
CELL = """import pandas as pd
table = pd.DataFrame({"region": ["north", "south"] * 50, "amount": range(100)})
print(table.groupby("region")["amount"].sum().to_dict())
"""
ANSWER = "{'north': 2450, 'south': 2500}\n"
CLIENTS, SANDBOXES = 16, 300
SETTLE_SECONDS = 1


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


def settle() -> None:
    """The kernel frees a server's VM after the answer, and this process cannot wait for that."""
    time.sleep(SETTLE_SECONDS)


def cells(bench: Bench) -> None:
    (bench.work / "cell.py").write_text(CELL)
    cell = bench.mvbox("--code", "cell.py", image="python")
    server = serve(bench, "--request-timeout", "1h")
    client = Client(server.port, KEY)
    running = client.create("python", timeout=3600)
    connection = socket.create_connection(("127.0.0.1", server.port))
    run = Contender("`mvbox run` of a pandas cell", cell, every=5)
    served = Contender("Create a sandbox, run that cell, kill it", lambda: whole_life(client),
                       settle, every=5)
    true = Contender("`mvbox run true`", bench.mvbox("true"), every=5)
    further = Contender("A further cell `1+1`, by Python's `http.client`",
                        lambda: further_cell(running))
    bare = Contender("The same, by a bare socket", lambda: further_cell_bare(connection, running))
    race([run, served, true, further, bare], 35)
    server.close()
    judge("Create, a pandas cell and kill / `mvbox run`", served.median / run.median, 1.3)
    judge("A further cell `1+1` / `mvbox run true`", further.median / true.median, 0.1)
    judge("The same by a bare socket / `mvbox run true`", bare.median / true.median, 0.1)


def create(bench: Bench) -> None:
    plain = Contender("`mvbox run true`, with no pool", bench.mvbox("true"))
    server = serve(bench, "--image", "base", "--pool", 1, "--request-timeout", "1h")
    client = Client(server.port, KEY)
    made: list[Sandbox] = []

    def create_and_run() -> None:
        made.append(client.create())
        assert made[-1].run("echo hello").stdout == b"hello\n"

    def kill() -> None:
        made.pop().kill()
        await_full_pool(server.process.pid, 1)

    alone = Contender("E2B's create, from a pool", lambda: made.append(client.create()), kill)
    whole = Contender("That, a command and its result", create_and_run, kill)
    await_full_pool(server.process.pid, 1)
    race([plain, alone, whole], 11)
    server.close()
    judge("E2B's create, a command and its result, from a pool / `run` with no pool",
          whole.median / plain.median, 0.3)


def under_load(bench: Bench) -> None:
    bench.image("base")
    server = serve(bench, "--image", "base")
    first = load.Footprint(server.memory(), server.descriptors())
    before, after = load.apply(server, KEY, CLIENTS, SANDBOXES)
    server.close()
    for when, footprint in [("at its start", first), ("after one sandbox for each client", before),
                            (f"after {SANDBOXES} more", after)]:
        note(f"The server's descriptors {when}", footprint.descriptors)
        note(f"The server's anonymous memory {when}", footprint.memory, " KiB")
