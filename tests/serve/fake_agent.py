"""The beginning of a script for tests/e2e/fake_monitor.py, whose names it uses: the agent of a
server's sandbox. The numbers are those of vmm/proto/frame.h, results.h and builtin.h."""
# flake8: noqa: F821
SIGNAL, DRAIN, MARK = 21, 22, 23
STDOUT, STDERR, RESULTS = 1, 2, 4
VALUE, FIGURE, HTML, PNG, FRESH, READY, SHOWN, LAST, ERROR, STARTED, ENTRIES, FINISHED = range(12)


def mark(stdout=0):
    send(MARK, struct.pack("=2Q", stdout, 0))


def part(kind, data=b"", size=None):
    send(DATA, struct.pack("=2I", kind, len(data) if size is None else size) + data, RESULTS)
    mark()


def started():
    part(STARTED, struct.pack("=i", 7))


def finished(failure=0):
    part(FINISHED, struct.pack("=3i", 0, 0, failure))


def exited():
    for channel in STDOUT, STDERR, RESULTS:
        send(END, channel=channel)
    send(EXITED, bytes(3))


def described(path, target=b"", seconds=0):
    entry = struct.pack("=2q6I", -1, seconds, 2**32 - 1, 0, 0, 0, len(path), len(target))
    return entry + path + target


def file_operation(entries, failure=0):
    expect(EXECUTE)
    if entries is not None:
        part(ENTRIES, entries)
    finished(failure)
    exited()


expect(CONFIGURE)
send(DONE)
