"""The runner's two pipes: requests (vmm/proto/request.h) and parts (vmm/proto/results.h)."""
from __future__ import annotations

import _thread
import os
import struct
import sys
import time

REQUESTS, RESULTS = 3, 4
(VALUE, FIGURE, HTML, PNG, FRESH, READY, SHOWN, LAST, ERROR, STARTED, ENTRIES, DONE, MARKDOWN, SVG,
 JPEG, PDF, LATEX, JAVASCRIPT, JSON, DATA, CHART, EXTRA, DROPPED) = range(23)
REQUEST_HEADER = struct.Struct("=4I")
PART_HEADER = struct.Struct("=2I")
DONE_PART = struct.Struct("=3i")
# Within the limits of vmm/proto/results.h, with room for an error and the end.
MAX_BYTES, MAX_PARTS, MAX_FORM = 60 << 20, 4000, 16 << 20
FIONREAD = 0x541B


class Request:
    def __init__(self, source: int = REQUESTS) -> None:
        header = read_exactly(source, REQUEST_HEADER.size)
        count, _, strings_size, body_size = REQUEST_HEADER.unpack(header)
        strings = read_exactly(source, strings_size)
        self.body = read_exactly(source, body_size)
        self.head = header + strings
        words = os.fsdecode(strings).split("\0")[:-1]
        self.arguments = words[:count]
        self.variables = dict(word.split("=", 1) for word in words[count:])


def read_exactly(source: int, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        piece = os.read(source, size - len(data))
        if not piece:
            sys.exit("mvbox: the request for the cell was cut short")
        data += piece
    return bytes(data)


class Parts:
    """Writes parts so that no interrupt or thread can tear one, and few writes wake the host."""

    def __init__(self, bounded: bool = False) -> None:
        """Beyond its limits the host drops everything, also the DONE of a cell. So where a DONE
        must follow, the results are `bounded` here."""
        self.bounded = bounded
        self.waiting: list[bytes] = []
        self.size = self.count = 0
        self.writing = _thread.allocate_lock()

    def add(self, kind: int, data: str | bytes = b"") -> None:
        if isinstance(data, str):
            data = data.encode("utf-8", "backslashreplace")
        self.size += len(data) if len(data) <= MAX_FORM else MAX_BYTES + 1
        self.count += 1
        if kind in (ERROR, DONE) or not self.overflows():
            self.waiting.append(PART_HEADER.pack(kind, len(data)) + data)

    def overflows(self) -> bool:
        return self.bounded and (self.size > MAX_BYTES or self.count > MAX_PARTS)

    def flush(self) -> None:
        with self.writing:
            waiting = self.waiting[:]
            del self.waiting[:len(waiting)]  # another thread may have added to it
            left = memoryview(b"".join(waiting))
            while left:
                left = left[os.write(RESULTS, left):]


def send_part(kind: int, data: str = "") -> None:
    parts = Parts()
    parts.add(kind, data)
    parts.flush()


def await_reader() -> None:
    """Returns once the agent has read all the parts that were written."""
    import fcntl

    os.sched_yield()
    while any(fcntl.ioctl(RESULTS, FIONREAD, bytes(4))):
        time.sleep(0.0002)


def flush_output() -> None:
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass  # the cell has closed or replaced it
