#!/usr/bin/python3 -IS
"""Stands in for bin/mvbox. As a keeper (vmm/proto/broker.h) it has no guest, and answers each
read of a file with as many MiB as the file's name says, in one parcel, as large results come."""
import contextlib
import json
import os
import socket
import struct
import sys

CONTROL, TERMS = 3, 4
SIZES = struct.Struct("=2Q")

if sys.argv[1] == "serve":
    server = os.path.join(os.path.dirname(sys.argv[0]), "../libexec/mvbox/mvbox-serve")
    os.execv(server, [server, *sys.argv[2:]])

control = socket.socket(fileno=CONTROL)
control.setblocking(True)
rehearses = json.load(open(TERMS)).get("rehearse")
notice = {"type": "checked" if rehearses else "ready", "id": os.urandom(8).hex(), "memory": 1}
control.send(b" " * 1024 + json.dumps(notice).encode())  # the first blanks serve as its header
while not rehearses and (fds := socket.recv_fds(control, 4096, 1)[1]):
    with socket.socket(fileno=fds[0]) as call, contextlib.suppress(ConnectionError):
        call.setblocking(True)
        request = json.loads(call.recv(4096)[SIZES.size:])
        for kind, size in ("opened", 0), ("stdout", int(request["path"]) << 20), ("end", 0):
            head = json.dumps({"type": kind}).encode()
            call.sendall(SIZES.pack(len(head), size) + head)
            call.sendall(bytes(size))
