"""The cache of snapshots: shared, rebuilt when it is unfit, bounded, and free of task data."""
import os
import shutil

import pytest
from harness import BUILD, output_of

SMALL = ["--memory", "64M"]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def own(mvbox, cache):
    return mvbox.having(MVBOX_CACHE=cache)


def restores(mvbox, *arguments):
    result = mvbox.shell("echo ok", *SMALL, *arguments)
    return (output_of(result), result["start"]) == ("ok\n", "snapshot")


def snapshots(cache):
    return sorted(cache.glob("*.snapshot"))


def test_no_task_data_enters_a_snapshot_and_no_task_changes_one(own, cache, tmp_path):
    (tmp_path / "input").write_text("canary-file")
    first = own.shell("echo canary-word | tee /tmp/left /dev/shm/left ~/left", *SMALL,
                      "--in", "input", "--env", "KEY=canary-variable")
    [snapshot] = snapshots(cache)
    content = snapshot.read_bytes()
    assert first["start"] == "snapshot" and b"Linux version" in content
    assert b"canary-" not in content and first["id"].encode() not in content
    assert output_of(own.shell("find /task /tmp /dev/shm ~ -type f", *SMALL)) == ""
    assert snapshot.read_bytes() == content


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


DAMAGE = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "header": lambda path: overwrite(path, 0, b"garbage!"),
    "processor": lambda path: overwrite(path, 256, bytes(2048)),
}


@pytest.mark.parametrize("damage, keeps_time", [
    pytest.param("truncated", True, marks=pytest.mark.both), ("emptied", True), ("header", True),
    ("processor", True), ("header", False)])
def test_damaged_snapshot_is_rebuilt(own, cache, damage, keeps_time):
    assert restores(own)
    [snapshot] = snapshots(cache)
    before = snapshot.stat()
    with open(snapshot, "rb"):  # so that its inode's number is not used again
        snapshot.chmod(0o600)
        DAMAGE[damage](snapshot)
        if keeps_time:
            os.utime(snapshot, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert restores(own)
        assert snapshot.stat().st_ino != before.st_ino


def test_changed_image_gets_a_snapshot_of_its_own(own, cache, tmp_path):
    image = shutil.copy(BUILD / "share/mvbox/images/base/root.erofs", tmp_path)
    assert restores(own, "--image", image) and restores(own, "--image", image)
    assert len(snapshots(cache)) == 1
    overwrite(image, 0, b"x")
    assert restores(own, "--image", image) and len(snapshots(cache)) == 2


def test_twenty_first_runs_at_once_share_one_snapshot(own, cache):
    tasks = [own.start(*SMALL, "--start-timeout", "5m", "echo", number) for number in range(20)]
    assert [task.communicate() for task in tasks] == [(b"%d\n" % n, b"") for n in range(20)]
    assert len(snapshots(cache)) == 1 and len(os.listdir(cache)) == 2  # and the lock


def test_cache_keeps_to_its_limit_and_touches_no_other_file(own, cache):
    assert restores(own)
    [first] = snapshots(cache)
    (cache / "notes.txt").write_text("mine")
    assert restores(own.having(MVBOX_CACHE_LIMIT=first.stat().st_blocks * 768), "--memory", "66M")
    assert len(snapshots(cache)) == 1 and not first.exists() and (cache / "notes.txt").exists()


def test_cache_that_cannot_be_used_is_said_and_the_task_boots(mvbox):
    done = mvbox.having(MVBOX_CACHE="/dev/null/cache").run(*SMALL, "echo", "ok")
    assert (done.returncode, done.stdout) == (0, b"ok\n")
    assert b"started without a snapshot" in done.stderr and b"MVBOX_CACHE" in done.stderr


@pytest.mark.root
def test_full_cache_disk_is_said_and_the_task_boots(own, cache):
    cache.mkdir()
    small = 'mount -t tmpfs -o size=1m none cache; "$@"; ls -A cache'
    done = own.having(wrapper=["unshare", "-m", "sh", "-c", small, "sh"]).run(*SMALL, "echo", "ok")
    assert done.stdout == b"ok\nlock\n" and b"No space left on device" in done.stderr
