"""A save as a user's data: who may make one, and what happens when something goes wrong."""
import json
import os
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, output_of, wait_until
from sandboxes import started


@pytest.fixture
def mvbox(mvbox, tmp_path):
    return mvbox.having(MVBOX_HOME=tmp_path / "home")


def saves_of(mvbox):
    return Path(mvbox.environment["MVBOX_HOME"]) / "saves"


def refusal(done):
    assert done.returncode == 125, done
    return done.stderr.decode()


def holds_its_file(box):
    return output_of(box.result("--", "cat", "file")) == "mine\n"


def state_of_record(box):
    rows = box.mvbox("audit", "list", "--json").stdout
    return next(row for row in json.loads(rows) if row["id"] == box.id)["state"]


def test_pausing_is_a_grant(mvbox):
    with started(mvbox) as box:
        for command in "pause", "fork":
            assert "start it with --pausable" in refusal(mvbox(command, box.id))
    assert not saves_of(mvbox).exists()
    (mvbox.folder / "policy").write_text("version: 1\nimage: base\n")
    assert "has no 'pausable'" in refusal(mvbox("start", "--policy", "policy", "--pausable"))


def test_a_save_is_private_and_is_kept_while_it_is_damaged_or_against_the_policy(mvbox):
    policy = mvbox.folder / "policy"
    policy.write_text("version: 1\npausable: true\nmemory: 1G\nsecret: [KEY@api.test]\n")
    mvbox = mvbox.having(KEY="sk-the-real-value")
    with started(mvbox, "--policy", "policy") as box:
        placeholder = box.shell("echo mine >file; echo $KEY").stdout
        assert mvbox("pause", box.id).returncode == 0
        folder = saves_of(mvbox) / box.id
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        for path in folder / "memory", folder / "state.json", folder / "save.json":
            whole = path.read_bytes()
            assert b"sk-the-real-value" not in whole
            middle = len(whole) // 2
            for damaged in whole[:middle], whole[:middle] + b"\x01\x02" + whole[middle + 2:]:
                path.write_bytes(damaged)
                assert f"damaged in its {path.name}" in refusal(mvbox("resume", box.id))
            path.write_bytes(whole)
        assert (folder / "memory").stat().st_size < 16 << 20

        text = policy.read_text()
        policy.write_text(text.replace("1G", "512M"))
        assert "policy no longer allows" in refusal(mvbox("resume", box.id))
        policy.write_text(text)
        assert "variable KEY" in refusal(mvbox.having(KEY="")("resume", box.id))
        assert mvbox("audit", "prune", "--older-than", "0s").returncode == 0

        both = [mvbox.begin("resume", box.id) for _ in range(2)]
        assert [each.communicate()[0].decode() for each in both] == 2 * [box.id + "\n"]
        assert holds_its_file(box) and not folder.exists()
        assert box.shell("echo $KEY").stdout == placeholder
        assert len(box.events("sandbox.resumed")) == 1


def test_a_save_past_its_quota_is_refused_and_one_past_its_expiry_is_ended(mvbox):
    with started(mvbox, "--pausable", "--save-quota", "24M", "--save-expiry", "1s") as box:
        box.shell("echo mine >file; yes | head -c 30000000 >large")
        assert "--save-quota of 24" in refusal(mvbox("pause", box.id))
        assert holds_its_file(box)
    with started(mvbox, "--pausable", "--save-expiry", "1s") as box:
        assert mvbox("pause", box.id).returncode == 0
        wait_until(lambda: box.row() is None)
        assert "--save-expiry" in box.events("sandbox.end")[0]["reason"]
        assert b"intact" in mvbox("audit", "verify", box.id).stdout
    assert [path.name for path in saves_of(mvbox).iterdir()] == [".bases"]


@pytest.mark.root
def test_a_full_disk_leaves_the_sandbox_running(mvbox):
    home = Path(mvbox.environment["MVBOX_HOME"])
    home.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200M", "none", home], check=True)
    try:
        with started(mvbox, "--pausable") as box:
            box.shell("echo mine >file; yes | head -c 30000000 >large")
            assert mvbox("pause", box.id).returncode == mvbox("resume", box.id).returncode == 0
            for free in 10 << 20, 0:
                (home / "filler").write_bytes(b"")
                with open(home / "filler", "wb") as filler:
                    os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(home).free - free)
                assert "No space left" in refusal(mvbox("pause", box.id))
            (home / "filler").unlink()
            assert holds_its_file(box)
            assert mvbox("stop", box.id).returncode == 0
            assert b"intact" in mvbox("audit", "verify", box.id).stdout
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


@pytest.mark.extended
@pytest.mark.parametrize("delay", [0, 0.1, 0.2, 0.4, 0.7, 1.1, 1.6, 2.5])
def test_a_kill_during_a_pause_leaves_a_whole_save_or_a_record_that_is_cut_short(mvbox, delay):
    with started(mvbox, "--pausable") as box:
        box.shell("echo mine >file; yes | head -c 30000000 >large")
        broker = os.pidfd_open(box.row()["pid"])
        pausing = mvbox.begin("pause", box.id)
        time.sleep(delay)
        try:
            signal.pidfd_send_signal(broker, signal.SIGKILL)
        except ProcessLookupError:
            pass
        pausing.wait()
        wait_until(lambda: not list(saves_of(mvbox).glob(".draft-*")))
        if box.row():
            assert mvbox("resume", box.id).returncode == 0 and holds_its_file(box)
        else:
            assert state_of_record(box) == "cut_short"


@pytest.mark.extended
def test_a_save_needs_neither_the_cache_nor_the_image_that_it_began_with(mvbox, tmp_path):
    shutil.copytree(BUILD / "share/mvbox/images/base", tmp_path / "image")
    mvbox = mvbox.having(MVBOX_CACHE=tmp_path / "cache")
    with started(mvbox, "--pausable", "--image", "./image") as box:
        box.shell("echo mine >file")
        assert mvbox("pause", box.id).returncode == 0
        shutil.rmtree(tmp_path / "cache")
        shutil.rmtree(tmp_path / "image")
        # A copy has other inodes, as if it had been restored from a backup on a new host.
        shutil.copytree(saves_of(mvbox), tmp_path / "copy", symlinks=True)
        shutil.rmtree(saves_of(mvbox))
        (tmp_path / "copy").rename(saves_of(mvbox))
        assert mvbox("resume", box.id).returncode == 0 and holds_its_file(box)
        child = mvbox("fork", box.id).stdout.decode().strip()
        assert mvbox("exec", child, "--", "cat", "file").stdout == b"mine\n"
        assert mvbox("kill", child).returncode == 0
