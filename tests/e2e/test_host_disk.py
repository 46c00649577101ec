"""--disk-backing host: writable space beyond memory, in a nameless file of the host."""
import os
from pathlib import Path

import pytest
from harness import children, output_of, tool, wait_until

HOST = "--disk-backing", "host"
MIB = 1 << 20


def disk_of(broker):
    """The broker's descriptor of the disk, as a path."""
    return next(fd for fd in Path(f"/proc/{broker}/fd").iterdir()
                if os.readlink(fd).endswith("(deleted)") and fd.stat().st_size >= 2 * MIB)


def data_size(path):
    with open(path, "rb") as file:
        size, at, end = 0, 0, os.fstat(file.fileno()).st_size
        while at < end:
            try:
                start = os.lseek(file.fileno(), at, os.SEEK_DATA)
            except OSError:
                break
            at = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            size += at - start
    return size


@pytest.fixture
def small_cache(mvbox, tmp_path):
    """An mvbox whose cache is a file system of 32 MiB."""
    cache = tmp_path / "small"
    cache.mkdir()
    tool("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", cache)
    yield mvbox.having(MVBOX_CACHE=cache), cache
    tool("umount", "--lazy", cache)


def test_task_writes_more_than_its_memory_until_the_disk_is_full(mvbox):
    (mvbox.folder / "given").write_text("in\n")
    result = mvbox.shell("""set -e
        big=/tmp/big
        echo first >$big; dd if=/dev/zero bs=1M count=71 status=none >>$big; echo last >>$big
        head -n1 $big; tail -c5 $big
        cp /bin/busybox ~/echo; ~/echo mapped; sed s/in/out/ given >made
        stat -fc %T /task /tmp ~ /dev/shm
        dd if=/dev/zero of=/tmp/more bs=1M count=16""", *HOST, "--memory", "64M", "--disk", "74M",
                         "--in", "given", "--out", "out", "--timeout", "5m")
    assert result["stdout"].split() == ["first", "last", "mapped", *["ext2/ext3"] * 3, "tmpfs"]
    assert (result["exit_code"], result["limits_reached"], result["start"]) == (1, ["disk"], "cold")
    assert "No space left" in result["stderr"] and result["verdict"] == "clean"
    assert [path.read_text() for path in (mvbox.folder / "out").iterdir()] == ["out\n"]


@pytest.mark.root
def test_disk_is_nameless_reserved_and_gone_with_the_sandbox(small_cache):
    mvbox, cache = small_cache
    task = mvbox.start(*HOST, "--memory", "64M", "--disk", "16M", "--timeout", "10m", "sh", "-c",
                       "echo up; read line; yes | head -c 15m >file && wc -c <file")
    assert task.stdout.readline() == b"up\n", task.stderr.read()
    disk = disk_of(task.pid)
    assert list(cache.iterdir()) == [] and disk.stat().st_blocks * 512 >= disk.stat().st_size
    assert data_size(disk) < 2 * MIB
    monitor = children(task.pid)["mvbox-vmm"]
    assert not any(os.readlink(fd) == os.readlink(disk)
                   for fd in Path(f"/proc/{monitor}/fd").iterdir())

    with pytest.raises(OSError, match="No space left"):
        (cache / "filler").write_bytes(bytes(32 * MIB))
    assert task.communicate(b"\n")[0] == b"%d\n" % (15 * MIB) and task.returncode == 0
    (cache / "filler").unlink()
    wait_until(lambda: os.statvfs(cache).f_bfree == os.statvfs(cache).f_blocks)


@pytest.mark.root
def test_disk_that_the_host_has_no_room_for_is_refused_at_once(small_cache):
    mvbox, cache = small_cache
    result = mvbox.result(*HOST, "--disk", "1G", "true")
    assert (result["$?"], result["error"]["code"]) == (125, "busy")
    for words in str(cache), "No space left", "lower --disk":
        assert words in result["error"]["message"]


@pytest.mark.native
def test_only_a_policy_that_names_the_host_grants_it(mvbox):
    (mvbox.folder / "silent.yaml").write_text("version: 1\nmemory: 128M\n")
    (mvbox.folder / "granting.yaml").write_text("version: 1\ndisk-backing: host\ndisk: 8G\n")
    for flags, words in [
        (["--policy", "silent.yaml", *HOST], "has no 'disk-backing'"),
        (["--policy", "granting.yaml", "--disk", "9G"], "would go beyond"),
        (["--disk", "2G"], "add --disk-backing host"),
        ([*HOST, "--disk", "65G"], "to 64 GiB"),
    ]:
        assert words in mvbox.result(*flags, "true")["error"]["message"]


@pytest.mark.extended
@pytest.mark.both
def test_large_disk_takes_none_of_the_tasks_memory(mvbox):
    script = "df -m /task | awk 'NR == 2 {print $4}'; cat /sys/fs/cgroup/task/memory.max"
    flags = "--memory", "128M", "--start-timeout", "5m"
    space, memory = map(int, output_of(mvbox.shell(script, *flags, *HOST, "--disk", "1G")).split())
    assert 1024 <= space < 1034
    assert abs(memory - int(output_of(mvbox.shell(script, *flags)).split()[1])) < 6 * MIB
