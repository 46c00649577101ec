"""Many clients at once, some of which vanish in the middle of a stream. Each sandbox gets a secret
of its own, and must give back exactly that."""
from __future__ import annotations

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from e2b_client import PATIENCE, Client, Sandbox, Server

VANISH_EVERY = 5
LINES = 2000


class Footprint(NamedTuple):
    memory: int  # KiB
    descriptors: int


def create(client: Client, secret: str) -> Sandbox:
    while (reply := client.try_create(envVars={"SECRET": secret})).status == 429:
        time.sleep(int(reply.headers["Retry-After"]))
    made = reply.having(201).json
    return Sandbox(client, made["sandboxID"], made["envdAccessToken"])


def vanish_mid_stream(sandbox: Sandbox, secret: str) -> None:
    other = sandbox.again()
    stream = other.start('while :; do echo "$SECRET"; sleep 0.2; done')
    assert "start" in next(stream)["event"] and "data" in next(stream)["event"], secret
    other.client.vanish()


def visit(port: int, key: str, number: int) -> str:
    secret = f"{number}-{os.urandom(8).hex()}"
    data = secret.encode() * 1000
    sandbox = create(Client(port, key), secret)
    sandbox.write("data", data).having(200)
    if number % VANISH_EVERY == 0:
        vanish_mid_stream(sandbox, secret)
    outcome = sandbox.run(f'hostname; sha256sum <data; yes "$SECRET" | head -n {LINES}')
    expected = f"{sandbox.id}\n{hashlib.sha256(data).hexdigest()}  -\n" + f"{secret}\n" * LINES
    assert (outcome.stdout.decode(), outcome.end["exitCode"]) == (expected, 0), outcome
    assert sandbox.read("data").having(200).body == data
    if number % (2 * VANISH_EVERY) == 0:
        # Nobody kills this one.
        sandbox.client("POST", f"/sandboxes/{sandbox.id}/timeout", {"timeout": 1}).having(204)
        sandbox.client.vanish()
    else:
        sandbox.kill()
        sandbox.client.connection.close()
    return sandbox.id


def footprint_at_rest(server: Server, descriptors: int) -> Footprint:
    """Waits for the last sandboxes and connections to go, unless they never do. The server gives
    their memory back before it next sleeps."""
    deadline = time.monotonic() + PATIENCE / 10
    while time.monotonic() < deadline:
        if server.descriptors() <= descriptors and server.is_asleep():
            break
        time.sleep(0.1)
    return Footprint(server.memory(), server.descriptors())


def crowd(server: Server, key: str, clients: int, sandboxes: int) -> None:
    """Raises at the first wrong result."""
    with ThreadPoolExecutor(clients) as pool:
        ids = set(pool.map(lambda number: visit(server.port, key, number), range(sandboxes)))
    assert len(ids) == sandboxes


def apply(server: Server, key: str, clients: int, sandboxes: int) -> tuple[Footprint, Footprint]:
    """Returns the server's footprint before and after. Before that, each client has one sandbox,
    which builds the snapshot, and fills the allocator's caches as far as so many clients do."""
    idle = server.descriptors()
    crowd(server, key, clients, clients)
    before = footprint_at_rest(server, idle)
    crowd(server, key, clients, sandboxes)
    return before, footprint_at_rest(server, idle)
