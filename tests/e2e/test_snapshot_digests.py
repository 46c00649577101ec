"""A snapshot whose bytes have changed under an unchanged time is found by its digest."""
import json
import os
import re
import shutil

import pytest
from harness import output_of, tool, wait_until

SMALL = ["--memory", "64M"]


@pytest.fixture
def own(mvbox, tmp_path):
    return mvbox.having(MVBOX_CACHE=tmp_path / "cache")


@pytest.fixture
def snapshot(own, tmp_path):
    assert own.shell("true", *SMALL)["start"] == "snapshot"
    [path] = (tmp_path / "cache").glob("*.snapshot")
    return path


def replace_in(snapshot, old, new, last_use=None):
    before, content = snapshot.stat(), snapshot.read_bytes()
    snapshot.chmod(0o600)
    with open(snapshot, "r+b") as file:
        for found in re.finditer(re.escape(old), content):
            os.pwrite(file.fileno(), new, found.start())
    assert old in content
    os.utime(snapshot, (last_use or before.st_atime, before.st_mtime))


def test_crash_on_a_damaged_snapshot_is_not_the_tasks_fault_and_the_next_task_is_spared(
        own, snapshot):
    crash = ["kill -SEGV $$", *SMALL]
    assert own.shell(*crash)["status"] == "signaled" and snapshot.exists()
    replace_in(snapshot, b"Linux version", b"Minix")
    result = own.shell(*crash)
    assert (result["status"], result["verdict"]) == ("error", "incomplete")
    assert "snapshot whose file was damaged" in result["error"]["message"]
    assert output_of(own.shell("cut -c1-5 /proc/version", *SMALL)) == "Linux\n"


def test_guest_that_dies_of_a_damaged_snapshot_is_not_suspicious(own, snapshot):
    task = own.idle(*SMALL, "--result", "result", "--timeout", "20s")
    snapshot.chmod(0o600)
    # The running guest still shares most of these pages with the file.
    with open(snapshot, "r+b") as file:
        os.pwrite(file.fileno(), bytes(snapshot.stat().st_size - (2 << 20) - 4096), 2 << 20)
    task.communicate(b"\n")
    result = json.loads((own.folder / "result").read_text())
    assert (result["status"], result["verdict"]) == ("error", "incomplete")
    assert not snapshot.exists()


def test_first_use_in_an_hour_has_the_snapshot_checked(own, snapshot):
    replace_in(snapshot, b"Linux version", b"Minix", last_use=1)
    assert output_of(own.shell("echo ran", *SMALL)) == "ran\n"
    wait_until(lambda: not snapshot.exists())


def test_doctor_removes_a_damaged_snapshot(own, snapshot):
    replace_in(snapshot, b"Linux version", b"Minix")
    checks = json.loads(own("doctor", "--json").stdout)["checks"]
    assert [check["status"] for check in checks if check["name"] == "cache"] == ["warning"]
    assert not snapshot.exists() or b"Minix version" not in snapshot.read_bytes()


def test_snapshot_whose_trial_run_crashes_is_not_kept(own, tmp_path):
    programs = tmp_path / "root/bin"
    programs.mkdir(parents=True)
    for name in "sh", "echo":
        shutil.copy(shutil.which("busybox"), programs / name)
    (programs / "true").write_text("#!/bin/sh\nkill -SEGV $$\n")
    (programs / "true").chmod(0o755)
    tool("mkfs.erofs", "-E", "noinline_data", "root.erofs", "root", cwd=tmp_path)
    done = own.run(*SMALL, "--image", "./root.erofs", "echo", "ran")
    assert (done.stdout, done.returncode) == (b"ran\n", 0)
    assert b"the trial run of a new snapshot ended as 'signaled'" in done.stderr
    assert not list((tmp_path / "cache").glob("*.snapshot"))
