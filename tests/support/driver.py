"""Plays the broker and the worker to mvbox-gateway, as vmm/proto/gateway.h describes."""

import contextlib
import enum
import http.client
import itertools
import json
import os
import socket
import ssl
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

PROGRAM = Path(os.environ.get("MVBOX_BUILD", "build"), "libexec/mvbox/mvbox-gateway").resolve()
TIMEOUT = 15

Request = enum.IntEnum("Request", "LOOKUP CONNECT DATAGRAM")
Outcome = enum.IntEnum("Outcome", "GRANTED CONNECTED DENIED REFUSED UNREACHABLE")
Kind = enum.IntEnum("Kind", "READY FAILED LOOKUP ALLOWED DENIED FINISHED OPENED FLUSHED "
                    "SECRET_USED SECRET_ROTATED SECRET_STALE")
Reason = enum.IntEnum(
    "Reason", "NONE NO_RULE BAD_NAME PRIVATE_ADDRESS NAME_MISMATCH NOT_TCP LIMIT REQUEST_RULE "
    "PLACEHOLDER FOREIGN_CREDENTIAL CLEAR_TEXT UNINSPECTABLE UNVERIFIED_SERVER DECOY "
    "UNINSPECTABLE_REPLY", start=0)


class Event(NamedTuple):
    kind: int
    reason: int
    port: int
    missing_layers: int
    bytes_sent: int
    bytes_received: int
    host: str
    rule: str
    text: str


class Gateway:
    def __init__(self, network, config):
        self.broker, broker = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.worker, worker = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.broker.settimeout(TIMEOUT)
        self.worker.settimeout(TIMEOUT)
        self._numbers, self._sockets = itertools.count(1), []
        self.opened, self.of_secrets, self._unread = [], [], []
        self._values = [secret["value"].encode() for secret in config.get("secrets", [])]
        with broker, worker, tempfile.TemporaryFile() as file:
            file.write(json.dumps(config).encode())
            file.flush()
            move = 'exec env -i "$0" 3<&0 4>&1 5<&2 </dev/null >/dev/null 2>&1'
            self.process = subprocess.Popen(network.command("sh", "-c", move, PROGRAM),
                                            stdin=broker, stdout=worker, stderr=file)
        self.first = self.event()

    def event(self):
        """The next event, or None after the last. attempt() moves OPENED events to `opened`, and
        those about secrets go to `of_secrets`."""
        return self._unread.pop(0) if self._unread else self._receive()

    def _receive(self):
        while (event := self._receive_any()) and event.kind >= Kind.SECRET_USED:
            self.of_secrets.append(event)
        return event

    def _receive_any(self):
        data = self.broker.recv(4096)
        assert not any(value in data for value in self._values)
        if not data:
            return None
        *numbers, host, rule, text = struct.unpack("4I2Q256s272s2048s", data)
        return Event(*numbers, *(it[:it.index(0)].decode() for it in (host, rule, text)))

    def denial(self):
        event = self.event()
        assert event.kind == Kind.DENIED, event
        return Reason(event.reason)

    def command(self, **fields):
        return self.flush(json.dumps(fields).encode())

    def flush(self, command=b"\0"):
        """Returns the events up to the answer to a flush."""
        self.broker.send(command)
        return list(itertools.takewhile(lambda it: it.kind != Kind.FLUSHED, iter(self.event, None)))

    def stop(self):
        """Returns the events that had not been read."""
        self.broker.shutdown(socket.SHUT_WR)
        events = list(iter(self.event, None))
        self.process.wait(TIMEOUT)
        assert events.pop().kind == Kind.FINISHED
        return events

    def close(self):
        for it in (self.broker, self.worker, *self._sockets):
            it.close()
        assert self.process.wait(TIMEOUT) >= 0, "a signal ended the gateway"

    def ask(self, kind, host, port=0, fds=()):
        name = host if isinstance(host, bytes) else host.encode()
        request = struct.pack("3I256s", kind, next(self._numbers), port, name)
        socket.send_fds(self.worker, [request], fds)

    def attempt(self, host, port):
        """Returns the last answer, and the guest's end of the connection."""
        ours, theirs = socket.socketpair()
        ours.settimeout(TIMEOUT)
        self._sockets.append(ours)
        with theirs:
            self.ask(Request.CONNECT, host, port, [theirs.fileno()])
        while (outcome := struct.unpack("2I", self.worker.recv(8))[1]) == Outcome.GRANTED:
            pass
        if outcome == Outcome.CONNECTED:
            while (event := self._receive()).kind != Kind.OPENED:
                self._unread.append(event)
            self.opened.append(event)
        return Outcome(outcome), ours

    def outcome(self, host, port):
        return self.attempt(host, port)[0]

    def connect(self, host, port):
        outcome, guest = self.attempt(host, port)
        assert outcome == Outcome.CONNECTED, self.event()
        return guest

    def connect_tls(self, host, port=443, trust=None, name=None):
        """Trusts only the task's CA, or only `trust`."""
        context = ssl.create_default_context(cadata=trust or self.first.text)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(["h2", "http/1.1"])
        guest = context.wrap_socket(self.connect(host, port), server_hostname=name or host)
        self._sockets.append(guest)
        return guest


def read_reply(guest, method="GET"):
    reply = http.client.HTTPResponse(guest, method=method)
    reply.begin()
    return reply


def send_request(guest, target="/", method="GET", host="api.test", headers=None, body=b""):
    """Sends the target as it is given, and returns the reply with its body unread."""
    fields = {"Host": host, **({"Content-Length": len(body)} if body else {}), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    guest.sendall(f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + body)
    return read_reply(guest, method)


def read_all(guest):
    pieces = []
    with contextlib.suppress(ConnectionResetError):
        while piece := guest.recv(1 << 20):
            pieces.append(piece)
    return b"".join(pieces)
