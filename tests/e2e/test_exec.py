"""mvbox start, exec and stop."""
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import AS_USER, PATIENCE, children, peak_memory, status_of, wait_until
from sandboxes import started


@pytest.fixture(scope="module")
def box(module_mvbox):
    name = f"shared-{os.getpid()}"
    with started(module_mvbox, "--name", name, "--env", "A=start") as box:
        box.name = name
        yield box


def test_jobs_share_files_and_what_is_left_running(box):
    assert re.fullmatch("[0-9a-f]{16}", box.id)
    assert box.shell("echo kept > file; sleep 999 & echo $! > pid").returncode == 0
    assert box.shell("kill $(cat pid) && cat file").stdout == b"kept\n"


def test_name_and_beginning_of_the_id_select_it(box):
    for selector in box.name, box.id[:9]:
        assert box.mvbox("exec", selector, "hostname").stdout.decode() == f"{box.id}\n"
    assert (box.row()["name"], box.row()["verdict"]) == (box.name, "clean")
    assert box.name.encode() in box.mvbox("ps").stdout
    taken = box.mvbox("start", "--image", "base", "--name", box.name)
    assert (taken.returncode, taken.stdout) == (125, b"") and b"is taken" in taken.stderr


def test_streams_and_variables(box):
    done = box.shell("cat; echo $A $B >&2; exit 3", "--env", "B=exec", input=b"\0\xff")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"\0\xff", b"start exec\n")


@pytest.mark.parametrize("words", [
    ["sh", "-c", r"printf 'a\377'; echo b >&2; exit 4"], ["no-such-program"],
    ["sh", "-c", "kill -9 $$"], ["--timeout", "1", "sleep", "999"], ["--workdir", "/etc", "pwd"]])
def test_result_object_is_that_of_run(box, words):
    of_run, of_exec = box.mvbox.result(*words), box.result(*words)
    assert of_exec.keys() == of_run.keys() and of_exec["id"] == box.id
    for key in of_run.keys() - {"id", "timings_ms", "usage", "start"}:
        assert of_exec[key] == of_run[key], key


def test_input_is_live(box):
    job = box.begin("while read line; do echo got $line; done")
    for line in b"one\n", b"two\n":
        job.stdin.write(line)
        assert job.stdout.readline() == b"got " + line
    assert box.exec("true").returncode == 0
    job.stdin.close()
    assert job.wait(PATIENCE) == 0


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_signal_ends_the_job_and_not_the_sandbox(box, number, status):
    job = box.begin("echo $$; exec sleep 999", "--timeout", "10m")
    pid = int(job.stdout.readline())
    job.send_signal(number)
    assert job.wait(PATIENCE) == status
    wait_until(lambda: box.shell(f"test -e /proc/{pid}").returncode == 1)


@pytest.mark.unsanitized
def test_reader_that_stalls_takes_no_memory_and_one_that_leaves_ends_the_writer(box):
    broker = box.row()["pid"]
    job = box.begin("exec cat /dev/zero", "--timeout", "10m")
    for _ in range(24 << 4):
        left = 1 << 16
        while left:
            left -= len(job.stdout.read(left))
    assert box.exec("echo", "free").stdout == b"free\n"
    assert peak_memory(broker) < 20 << 20
    job.stdout.close()
    assert job.wait(PATIENCE) == 128 + signal.SIGPIPE


def test_stop_collects_and_seals(mvbox, tmp_path):
    (tmp_path / "input").write_text("in\n")
    with started(mvbox, "--in", "input", "--out", "out", "--timeout", "10m") as box:
        box.shell("cat input > made")
        refused = box.result("--timeout", "11m", "true")
        assert (refused["$?"], refused["error"]["code"]) == (125, "usage")
        job = box.begin("echo up; sleep 999")
        job.stdout.readline()
        done = mvbox("stop", box.id)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"clean\n", b"")
        assert job.wait(PATIENCE) == 143 and b"mvbox stop" in job.stderr.read()
        assert box.row() is None
    assert {file.name: file.read_text() for file in (tmp_path / "out").iterdir()} == {
        "made": "in\n"}
    assert box.events("job.start")[0]["command"] == ["sh", "-c", "cat input > made"]
    assert mvbox("audit", "verify", box.id).returncode == 0


def test_violation_is_in_the_verdict_of_its_job_and_of_the_sandbox(mvbox):
    with started(mvbox, "--decoys") as box:
        done = box.shell("cat ~/.aws/credentials")
        assert done.returncode == 0 and b"mvbox: violation" in done.stderr
        assert box.result("true")["verdict"] == "clean"
        assert box.row()["verdict"] == "violation"
        assert json.loads(mvbox("stop", "--json", box.id).stdout)["verdict"] == "violation"


def test_violation_that_stops_withholds_the_output(mvbox):
    with started(mvbox, "--decoys", "--on-violation", "stop") as box:
        result = box.result("sh", "-c", "cat ~/.aws/credentials")
        assert (result["$?"], result["status"], result["stdout"]) == (123, "stopped", "")
        assert box.row() is None


def test_lifetime_ends_it(mvbox):
    with started(mvbox, "--lifetime", "1s") as box:
        wait_until(lambda: box.events("task.end"))
        assert box.events("task.end")[0]["result"]["status"] == "timeout"
        assert box.exec("true").returncode == 125


def test_killed_broker_leaves_nothing(mvbox):
    name = f"killed-{os.getpid()}"
    with started(mvbox, "--name", name) as box:
        broker = box.row()["pid"]
        family = children(broker)
        job = box.begin("echo up; sleep 999")
        job.stdout.readline()
        os.kill(broker, signal.SIGKILL)
        assert job.wait(PATIENCE) == 125 and len(family) >= 3
        wait_until(lambda: not any(map(status_of, [broker, *family.values()])))
        assert not re.search(f"{box.id}|{name}", Path("/proc/net/unix").read_text())


def test_task_of_run_takes_no_jobs(mvbox):
    task = mvbox.idle()
    [name] = [row["id"] for row in json.loads(mvbox("ps", "--json").stdout)
              if row["pid"] == task.pid]
    done = mvbox("exec", name, "true")
    assert done.returncode == 125 and b"not one of 'mvbox start'" in done.stderr


# Sends a call as mvbox does, but without asking who listens, and prints the answer.
CALLER = r"""
import json, socket, struct, sys
ours, theirs = socket.socketpair()
head = json.dumps({"do": "verdict"}).encode()
ours.sendall(struct.pack("=QQ", len(head), 0) + head)
registry = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
registry.connect("\0mvbox/call/" + sys.argv[1])
try:
    socket.send_fds(registry, [bytes(1024)], [theirs.fileno()])
    theirs.close()
    sys.stdout.buffer.write(ours.recv(4096))
except ConnectionError:
    pass
"""


@pytest.mark.root
def test_only_its_owner_reaches_it(mvbox, public_prefix):
    user = mvbox.having(public_prefix, AS_USER)
    with started(mvbox) as box:
        call = ["/usr/bin/python3", "-I", "-c", CALLER, box.id]
        assert b'"clean"' in subprocess.check_output(call, timeout=PATIENCE)
        assert subprocess.check_output([*AS_USER, *call], cwd="/", timeout=PATIENCE) == b""
        assert b"no sandbox of yours" in user("exec", box.id, "true").stderr


@pytest.mark.native
@pytest.mark.parametrize("words, complaint", [
    (["start", "--name", "a/b"], "letters, digits"), (["start", "--json"], "mvbox exec"),
    (["start", "--in", "missing"], "missing"), (["start", "--image", "none"], "no image"),
    (["exec", "nobody", "true"], "no sandbox of yours"), (["exec", "", "true"], "no sandbox"),
    (["exec", "nobody"], "nothing to run"), (["stop", "nobody"], "no sandbox of yours"),
    (["cp", "a", "b"], "SANDBOX:PATH"), (["cp", "a:x", "b:x"], "SANDBOX:PATH")])
def test_bad_usage(mvbox, words, complaint):
    done = mvbox(*words)
    assert (done.returncode, done.stdout) == (125, b"") and complaint in done.stderr.decode()


def test_stop_keeps_the_changes_to_a_workspace(mvbox, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/file").write_text("old\n")
    with started(mvbox, "--workspace", "project") as box:
        assert box.result("sh", "-c", "echo new > file")["$?"] == 0
        assert b"1 file changed" in mvbox("stop", box.id).stderr
    assert b"-old\n+new\n" in mvbox("diff", box.id).stdout
