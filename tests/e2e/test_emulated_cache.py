"""The emulated host sees a snapshot as a disk, which fails in other ways than a file."""
import pytest


@pytest.mark.emulated
def test_full_cache_disk_is_said_and_the_emulated_task_boots(mvbox, tmp_path):
    (tmp_path / "cache").mkdir()
    small = 'mount -t tmpfs -o size=1m none cache; "$@"; ls -A cache'
    confined = mvbox.having(wrapper=["unshare", "--map-current-user", "--keep-caps", "--mount",
                                     "sh", "-c", small, "sh"], MVBOX_CACHE=tmp_path / "cache")
    done = confined.run("--memory", "64M", "echo", "ok")
    assert done.stdout == b"ok\nlock\n", done.stderr
    assert b"started without a snapshot" in done.stderr
    assert b"No space left on device" in done.stderr
