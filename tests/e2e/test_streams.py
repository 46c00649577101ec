"""The standard streams are binary-exact, live, and held in constant memory."""
import hashlib
import os
import random
import threading
import time

import pytest
from harness import children, peak_memory

MIB = 1 << 20
STREAM_MIB = int(os.environ.get("MVBOX_TEST_STREAM_MIB", 32))


@pytest.mark.both
@pytest.mark.unsanitized
def test_bytes_pass_in_and_out_exactly_and_in_constant_memory(mvbox):
    task = mvbox.start("--max-output", "unlimited", "--timeout", "1h", "cat")
    block = random.randbytes(MIB - 8)
    sent, received = hashlib.sha256(), hashlib.sha256()

    def send():
        for number in range(STREAM_MIB):
            data = memoryview(block + number.to_bytes(8, "little"))
            sent.update(data)
            while data:
                data = data[task.stdin.write(data):]

    sender = threading.Thread(target=send)
    sender.start()
    size = 0
    while size < STREAM_MIB * MIB:
        data = task.stdout.read(MIB)
        assert data, task.stderr.read()
        received.update(data)
        size += len(data)
    sender.join()
    assert peak_memory(task.pid) + peak_memory(children(task.pid)["mvbox-worker"]) < 8 * MIB
    assert task.communicate() == (b"", b"") and task.returncode == 0
    assert received.digest() == sent.digest()


@pytest.mark.both
def test_streams_are_live(mvbox):
    task = mvbox.start("sh", "-c", 'while read line; do echo "got $line"; done')
    for word in b"one", b"two":
        task.stdin.write(word + b"\n")
        assert task.stdout.readline() == b"got " + word + b"\n"
    assert task.communicate() == (b"", b"") and task.returncode == 0


@pytest.mark.extended
def test_a_million_tiny_writes_all_arrive(mvbox):
    done = mvbox.run("--timeout", "9m", "dd", "if=/dev/zero", "bs=1", "count=1000000",
                     "status=none")
    assert (done.returncode, done.stdout) == (0, bytes(1000000))


@pytest.mark.unsanitized
def test_slow_reader_loses_nothing_and_does_not_hold_up_the_other_stream(mvbox):
    task = mvbox.start("sh", "-c", "head -c 8m /dev/zero & read line; echo $line >&2; wait")
    time.sleep(2)
    task.stdin.write(b"free\n")
    assert task.stderr.readline() == b"free\n"
    assert peak_memory(task.pid) < 4 * MIB
    assert task.communicate()[0] == bytes(8 * MIB) and task.returncode == 0


@pytest.mark.both
def test_reader_that_leaves_gives_the_program_sigpipe(mvbox):
    task = mvbox.start("--max-output", "unlimited", "yes")
    assert task.stdout.readline() == b"y\n"
    task.stdout.close()
    assert (task.wait(60), task.stderr.read()) == (141, b"")


def test_timeout_fires_while_nobody_reads(mvbox):
    assert mvbox.start("--timeout", "1s", "yes").wait(60) == 124


def test_program_may_close_stdin_early(mvbox):
    done = mvbox.run("sh", "-c", "head -c 3; exec <&-; sleep 1; echo end", input=b"abc" * MIB)
    assert (done.returncode, done.stdout) == (0, b"abcend\n")


def test_stdin_that_never_closes_does_not_delay_the_end(mvbox):
    assert mvbox.start("true").wait(60) == 0


def test_closed_standard_streams_are_no_error(mvbox):
    done = mvbox.having(wrapper=["sh", "-c", '"$@" <&- >&-', "sh"]).run("sh", "-c", "cat; echo hi")
    assert (done.returncode, done.stderr) == (0, b"")


def test_streams_can_be_opened_by_name(mvbox):
    done = mvbox.run("sh", "-c", "cat /dev/stdin >/dev/stdout; echo e >/dev/stderr", input=b"i")
    assert (done.stdout, done.stderr) == (b"i", b"e\n")


def test_output_that_cannot_be_written_is_an_error(mvbox):
    with open("/dev/full", "wb") as full:
        done = mvbox.run("echo", "hi", stdout=full)
    assert done.returncode == 125
    assert b"cannot write the task's standard output: No space left" in done.stderr
