#!/usr/bin/python3 -IS
"""Stands in for mvbox-vmm and its guest: speaks to the real broker and worker over their socket
pairs, and plays the script that it is given as its kernel, or as its save. The numbers are those
of vmm/proto/monitor.h, vmm/proto/frame.h and vmm/proto/tree/tree.h."""
import os
import struct
import time

CONTROL, STREAM, KERNEL, SAVE = 3, 4, 7, 10
JAILED, CONNECTED, LOG, PAUSED, REPORT_SIZE = 1, 2, 3, 7, 416
FROM_SAVE, LAUNCH_SIZE = 4, 24
DATA, END, CREDIT, RESET, CONFIGURE, EXECUTE, KILL, PARK, PUT, COLLECT, DONE, EXITED = range(1, 13)
LOOKUP, CALL, WITNESS, LOOPBACK, PAUSE, RESUME = 13, 16, 19, 24, 26, 27
FILE, PROGRAM, FOLDER, SYMLINK = range(4)
FRAME = struct.Struct("=IIHH")
stream = open(STREAM, "rb")
operation = 0


def report(event, size=0):
    os.write(CONTROL, struct.pack("=IIQ", event, 0, size).ljust(REPORT_SIZE, b"\0"))


def raw(data):
    while data:
        data = data[os.write(STREAM, data):]


def send(kind, payload=b"", channel=0, to=None):
    raw(FRAME.pack(len(payload), operation if to is None else to, kind, channel) + payload)


def expect(wanted):
    global operation
    kind = None
    while kind != wanted:
        size, operation, kind, _ = FRAME.unpack(stream.read(FRAME.size))
        stream.read(size)


def start():
    expect(CONFIGURE)
    send(DONE)
    expect(EXECUTE)


def finish():
    start()
    send(END, channel=1)
    send(END, channel=2)
    send(EXITED, bytes(3))
    expect(COLLECT)


def entry(path, data=b"", kind=FILE, size=None):
    size = len(data) if size is None else size
    send(DATA, struct.pack("=QqIHBB", size, 0, 0, len(path), kind, 0) + path + data)


report(JAILED)
report(CONNECTED)
exec(os.pread(SAVE if os.read(CONTROL, LAUNCH_SIZE)[0] == FROM_SAVE else KERNEL, 65536, 0))
time.sleep(999)
