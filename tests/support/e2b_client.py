"""Starts mvbox serve, and speaks E2B's protocol to it with the standard library alone. The
benchmark and the tests of tests/serve share it."""
from __future__ import annotations

import base64
import http.client
import json
import os
import queue
import shutil
import socket
import ssl
import struct
import subprocess
import threading
import urllib.parse
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Sequence

PATIENCE = 600  # only against a hang
LIFETIME = 7200  # of a sandbox, which may serve many tests
ENVD_PORT, CODE_PORT = "49983", "49999"


class Server:
    """Listens on a port of loopback that the kernel chooses."""

    def __init__(self, mvbox: Path, environment: dict[str, str], flags: Sequence[object] = (),
                 wrapper: Sequence[str] = ()):
        command = [*wrapper, str(mvbox), "serve", "--listen", "127.0.0.1:0", *map(str, flags)]
        self.process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        self.lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self.read_log, daemon=True).start()
        self.url = self.expect("listening on ").split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as log:
            for line in log:
                self.lines.put(line)
        self.lines.put("")

    def expect(self, text: str) -> str:
        """Waits for a line of its log."""
        passed = []
        while text not in (line := self.lines.get(timeout=PATIENCE)):
            passed.append(line)
            assert line, f"the server ended before it said {text!r}: {passed}"
        return line

    def descriptors(self) -> int:
        """The server is not dumpable, so only root can count them."""
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def memory(self) -> int:
        """Its resident memory that no file backs, in KiB."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0])

    def is_asleep(self) -> bool:
        return "State:\tS" in Path(f"/proc/{self.process.pid}/status").read_text()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    def having(self, status: int) -> Reply:
        assert self.status == status, (self.status, self.body)
        return self


class Client:
    """One connection, which it keeps open from one request to the next."""

    def __init__(self, port: int, key: str | None, tls: ssl.SSLContext | None = None) -> None:
        self.port, self.key = port, key
        self.connection = (
            http.client.HTTPSConnection("127.0.0.1", port, timeout=PATIENCE, context=tls) if tls
            else http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE))

    def open(self, method: str, path: str, body: Any = None,
             headers: dict[str, str] | None = None) -> http.client.HTTPResponse:
        if headers is None:
            headers = {"X-API-Key": self.key} if self.key else {}
        if not isinstance(body, (bytes, type(None))):
            body = json.dumps(body).encode()
        self.connection.request(method, path, body, {"Content-Type": "application/json", **headers})
        return self.connection.getresponse()

    def __call__(self, method: str, path: str, body: Any = None,
                 headers: dict[str, str] | None = None) -> Reply:
        response = self.open(method, path, body, headers)
        return Reply(response.status, response.headers, response.read())

    def try_create(self, template: str = "base", **fields: object) -> Reply:
        return self("POST", "/sandboxes", {"templateID": template, "timeout": LIFETIME, **fields})

    def create(self, template: str = "base", **fields: object) -> Sandbox:
        made = self.try_create(template, **fields).having(201).json
        return Sandbox(self, made["sandboxID"], made["envdAccessToken"])

    def vanish(self) -> None:
        """Resets the connection, whatever is under way on it."""
        self.connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                        struct.pack("ii", 1, 0))
        self.connection.close()


def read_envelopes(response: http.client.HTTPResponse) -> Iterator[Any]:
    """Without the keepalives, which come whenever a stream is quiet for long."""
    assert response.status == 200, response.read()
    while header := response.read(5):
        message = json.loads(response.read(struct.unpack(">BI", header)[1]))
        if "keepalive" not in message.get("event", {}):
            yield message


@dataclass
class Outcome:
    stdout: bytes
    stderr: bytes
    end: dict[str, Any]      # the command's last event,
    trailer: dict[str, Any]  # and the stream's last message


@dataclass
class Sandbox:
    client: Client
    id: str
    token: str

    def again(self) -> Sandbox:
        """The same, on a connection of its own."""
        return Sandbox(Client(self.client.port, self.client.key), self.id, self.token)

    def headers(self, port: str = ENVD_PORT) -> dict[str, str]:
        return {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": port, "X-Access-Token": self.token}

    def __call__(self, method: str, path: str, body: Any = None, port: str = ENVD_PORT) -> Reply:
        return self.client(method, path, body, self.headers(port))

    def start(self, script: str, stdin: bool = False, **headers: str) -> Iterator[Any]:
        """The messages of a command's stream."""
        process = {"cmd": "/bin/bash", "args": ["-l", "-c", script]}
        message = json.dumps({"process": process, "stdin": stdin}).encode()
        return read_envelopes(self.client.open(
            "POST", "/process.Process/Start", struct.pack(">BI", 0, len(message)) + message,
            {**self.headers(), "Content-Type": "application/connect+json", **headers}))

    def run(self, script: str, **headers: str) -> Outcome:
        *messages, trailer = self.start(script, False, **headers)
        events = [message["event"] for message in messages]
        stdout, stderr = (
            b"".join(base64.b64decode(event.get("data", {}).get(name, "")) for event in events)
            for name in ("stdout", "stderr"))
        return Outcome(stdout, stderr, events[-1].get("end", {}) if events else {}, trailer)

    def cell(self, code: str) -> list[dict[str, Any]]:
        reply = self("POST", "/execute", {"code": code}, CODE_PORT).having(200)
        lines = map(json.loads, reply.body.splitlines())
        return [line for line in lines if line["type"] != "keepalive"]

    def write(self, path: str, data: bytes) -> Reply:
        return self.client("POST", "/files?" + urllib.parse.urlencode({"path": path}), data,
                           {**self.headers(), "Content-Type": "application/octet-stream"})

    def read(self, path: str) -> Reply:
        return self("GET", "/files?" + urllib.parse.urlencode({"path": path}))

    def verdict(self) -> Any:
        return self.client("GET", f"/sandboxes/{self.id}/verdict").having(200).json

    def kill(self) -> None:
        self.client("DELETE", f"/sandboxes/{self.id}").having(204)


def install_fake_broker(build: Path, prefix: Path) -> Path:
    """Makes an installation at `prefix` that has the real server and tests/serve/fake_broker.py."""
    fake = Path(__file__).resolve().parents[1] / "serve/fake_broker.py"
    server = "libexec/mvbox/mvbox-serve"
    for source, name in (build / server, server), (fake, "bin/mvbox"):
        (prefix / name).parent.mkdir(parents=True)
        shutil.copy(source, prefix / name)
    return prefix
