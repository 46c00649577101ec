#!/usr/bin/python3 -IS
"""Stands in for bin/mvbox, so that the server can be tested with no VM. As a broker
(vmm/proto/broker.h) it has no guest, and does what a request spells out:

  reading the file "N"       gives N MiB in one message
  reading the file "{...}"   sends that object as a control message
  a cell "N TEXT"            gives a result of TEXT, repeated N times
  listing the folder "N"     gives N entries
  a save                     is refused as invalid
  any other request          succeeds, and gives nothing
"""
import contextlib
import json
import os
import socket
import struct
import sys

CONTROL, CONFIG = 3, 4
SIZES = struct.Struct("=2Q")
CUT_SHORT = ConnectionError, struct.error, json.JSONDecodeError

if sys.argv[1] == "serve":
    server = os.path.join(os.path.dirname(sys.argv[0]), "../libexec/mvbox/mvbox-serve")
    os.execv(server, [server, *sys.argv[2:]])


def send_control(message):
    control.send(b" " * 1024 + json.dumps(message).encode())  # the first blanks serve as its header


def receive(stream):
    head, data = map(stream.read, SIZES.unpack(stream.read(SIZES.size)))
    return json.loads(head), data


def receive_request(call):
    """The further pieces of an upload are read, and dropped."""
    with call.makefile("rb") as stream:
        request, data = receive(stream)
        head = request
        while head.get("more"):
            head, _ = receive(stream)
    return request, data


def answer(request, data):
    """Yields the head and the bytes of each message."""
    end = {"type": "end", "job": 1, "status": "exited", "verdict": "clean", "findings": []}
    if request.get("action") == "read":
        is_message = request["path"].startswith("{")
        if is_message:
            send_control(json.loads(request["path"]))
        yield {"type": "opened"}, b""
        yield {"type": "stdout"}, bytes(0 if is_message else int(request["path"]) << 20)
    elif request.get("action") == "list":
        entry = {"name": "a", "path": "/a", "type": "file", "size": 1, "mode": 0o644, "seconds": 1}
        end["answer"] = [entry] * int(request["path"])
    elif request["do"] == "cell":
        count, text = data.decode().split(" ", 1)
        yield {"type": "result", "text": text * int(count)}, b""
    elif request["do"] == "pause":
        end = {"type": "refused", "problem": 1, "message": "there is no guest"}
    yield end, b""


control = socket.socket(fileno=CONTROL)
control.setblocking(True)
is_dry_run = json.load(open(CONFIG)).get("validate")
send_control({"type": "checked" if is_dry_run else "ready", "id": os.urandom(8).hex(), "memory": 1})
while not is_dry_run and (fds := socket.recv_fds(control, 4096, 1)[1]):
    os.set_blocking(fds[0], True)
    with contextlib.suppress(*CUT_SHORT), socket.socket(fileno=fds[0]) as call:
        for head, data in answer(*receive_request(call)):
            text = json.dumps(head, ensure_ascii=False).encode()
            call.sendall(SIZES.pack(len(text), len(data)) + text)
            call.sendall(data)
