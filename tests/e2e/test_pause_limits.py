"""A pause gives a guest nothing, and costs the host no more than the save's quota. The guests that
break the rules are played by fake_monitor.py."""
import contextlib
import json
import os
import signal
from pathlib import Path

import pytest
from harness import tool, wait_until
from sandboxes import started

MIB = 1 << 20
READY = "expect(CONFIGURE); send(DONE)\n"
STOPPED = READY + "expect(PAUSE); send(DONE); os.read(CONTROL, 1)\n"
CALL = "operation = 2**31 + 1; send(CALL); send(DATA, b'mark\\n', 1); send(END, channel=1)\n"


@pytest.fixture
def mvbox(mvbox, tmp_path):
    return mvbox.having(MVBOX_HOME=tmp_path / "home")


@pytest.fixture
def played(mvbox, fake_prefix, tmp_path):
    """Its one tool leaves the file "called"."""
    def played(script, *arguments):
        (tmp_path / "script").write_text(script)
        (tmp_path / "mark").write_text(f"#!/bin/sh\necho >'{tmp_path}/called'\n")
        (tmp_path / "mark").chmod(0o755)
        return started(mvbox.having(fake_prefix), "--pausable", "--cold", "--kernel", "script",
                       "--tool", "mark=./mark", "--start-timeout", "10s", *arguments)

    return played


def refusal(box, command):
    done = box.mvbox(command, box.id)
    assert done.returncode == 125, done
    return done.stderr.decode()


def ending_of(box):
    wait_until(lambda: box.events("task.end"))
    return box.events("task.end")[0]["result"]


def test_guest_that_runs_can_call_its_tool(played, tmp_path):
    with played(READY + "time.sleep(1)\n" + CALL):
        wait_until((tmp_path / "called").exists)


def test_guest_that_acts_after_it_has_paused_is_at_fault(played, tmp_path):
    with played(STOPPED + CALL) as box:
        assert "while it was paused" in refusal(box, "pause")
        assert ending_of(box)["status"] == "guest_fault"
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize("command", ["resume", "fork"])
def test_guest_gets_nothing_before_its_record_goes_on(played, tmp_path, command):
    save = CALL.encode()
    with played(STOPPED + f"report(PAUSED, {len(save)}); os.write(CONTROL, {save})") as box:
        assert box.mvbox("pause", box.id).returncode == 0
        assert "while it was paused" in refusal(box, command)
        assert box.row()["state"] == "paused"
    assert not (tmp_path / "called").exists()


@pytest.mark.extended
def test_monitor_cannot_send_its_save_for_ever(played):
    drip = "report(PAUSED, 1 << 20)\nwhile True: os.write(CONTROL, b'x'); time.sleep(0.5)"
    with played(STOPPED + drip) as box:
        assert "did not send a save" in refusal(box, "pause")
        assert ending_of(box)["status"] == "guest_fault"


def test_kill_while_the_guest_is_pausing_is_not_its_fault(played, tmp_path):
    script = READY + "expect(PAUSE); time.sleep(4); send(DONE)"
    with played(script) as box:
        broker = box.row()["pid"]
        pausing = box.mvbox.begin("pause", box.id)
        wait_until(lambda: box.events("sandbox.saving"))
        os.kill(broker, signal.SIGTERM)
        assert pausing.wait() == 125
        assert (ending_of(box)["status"], box.events("guest.fault")) == ("cancelled", [])


@pytest.mark.extended
def test_output_that_nobody_reads_is_bounded_during_a_pause(played):
    flood = READY + """expect(EXECUTE); job = operation; expect(PAUSE)
for _ in range(6000): send(DATA, bytes(60000), 1, job); time.sleep(0.005)
send(DONE)"""
    with played(flood, "--max-output", "unlimited", "--start-timeout", "9m") as box:
        (box.mvbox.folder / "cell.py").write_text("pass")
        box.mvbox.begin("exec", box.id, "--code", "cell.py")
        wait_until(lambda: box.events("job.start"))
        assert "on a credit of" in refusal(box, "pause")
        assert ending_of(box)["status"] == "guest_fault"


@pytest.mark.root
@pytest.mark.extended
def test_disk_is_copied_no_further_than_the_quota(mvbox):
    home = Path(mvbox.environment["MVBOX_HOME"])
    home.mkdir()
    tool("mount", "-t", "tmpfs", "-o", "size=80m", "none", home)
    try:
        with started(mvbox, "--pausable", "--save-quota", "68M", "--memory", "64M",
                     "--disk-backing", "host", "--disk", "100M", "--timeout", "5m") as box:
            assert box.shell("yes | head -c 1m >a; for n in $(seq 90); do cp a $n; done"
                             ).returncode == 0
            assert "--save-quota of 68" in refusal(box, "pause")
            assert box.shell("cmp a 90").returncode == 0
    finally:
        tool("umount", "--lazy", home)


@pytest.mark.extended
def test_memory_that_is_freed_after_a_resume_leaves_the_next_save(mvbox):
    def size_of_save():
        assert mvbox("pause", box.id).returncode == 0
        size = (mvbox.folder / "home/saves" / box.id / "memory").stat().st_size
        assert mvbox("resume", box.id).returncode == 0
        return size

    with started(mvbox, "--pausable") as box:
        box.shell("seq 20000 >kept; yes | head -c 64m >large")
        assert size_of_save() > 64 * MIB
        box.shell("rm large")
        wait_until(lambda: box.shell("sleep 3") and size_of_save() < 32 * MIB)
        assert box.shell("seq 20000 | cmp - kept").returncode == 0


@pytest.mark.extended
def test_name_of_a_paused_sandbox_never_means_a_running_one(mvbox):
    with started(mvbox) as running:
        name = running.id[:4]
        with started(mvbox, "--pausable", "--name", name) as paused:
            assert mvbox("pause", name).stdout.decode() == f"{paused.id}\n"
            assert b"is paused" in mvbox("exec", name, "true").stderr
            assert mvbox("kill", name).returncode == 0
            assert (paused.row(), running.row()["state"]) == (None, "running")


@pytest.mark.extended
def test_name_of_a_running_sandbox_never_means_a_paused_one(mvbox):
    with started(mvbox, "--pausable") as paused:
        assert mvbox("pause", paused.id).returncode == 0
        name = paused.id[:4]
        with started(mvbox, "--name", name) as running:
            assert b"start it with --pausable" in mvbox("pause", name).stderr
            assert json.loads(mvbox("stop", name, "--json").stdout)["id"] == running.id
        assert paused.row()["state"] == "paused"


@pytest.mark.extended
def test_start_of_an_id_must_mean_one_sandbox_of_those_that_run_and_are_paused(mvbox):
    with contextlib.ExitStack() as stack:
        boxes = {}
        # The seventeenth at the latest has the first digit of an earlier one.
        while (box := stack.enter_context(started(mvbox, "--pausable"))).id[0] not in boxes:
            boxes[box.id[0]] = box
        digit, other = box.id[0], boxes[box.id[0]]
        for each in box, other:
            assert b"several ids begin with" in mvbox("kill", digit).stderr
            assert mvbox("pause", each.id[:-1]).stdout.decode() == f"{each.id}\n"
        assert b"several ids begin with" in mvbox("resume", digit).stderr
        assert mvbox("kill", other.id[:-1]).returncode == 0
        assert mvbox("resume", box.id[:-1]).stdout.decode() == f"{box.id}\n"
        assert b"no sandbox of yours" in mvbox("resume", other.id).stderr
