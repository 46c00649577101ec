"""However a task ends, nothing of it is left."""
import json
import os
import random
import signal
import time
from pathlib import Path

import pytest
from harness import ACCEL, children, status_of, wait_until

SOAK_TASKS = int(os.environ.get("MVBOX_TEST_SOAK", 500))


@pytest.mark.both
@pytest.mark.parametrize("ending, code", [
    ("success", 0), ("timeout", 124), (signal.SIGINT, 130), (signal.SIGTERM, 143),
    (signal.SIGKILL, -9), ("mvbox kill", 143)])
def test_no_process_socket_or_file_is_left(mvbox, tmp_path, ending, code):
    own = mvbox.having(TMPDIR=tmp_path)
    task = own.idle(*(["--timeout", "4s"] if ending == "timeout" else []))
    family = children(task.pid)
    [name] = [row["id"] for row in json.loads(own("ps", "--json").stdout) if row["pid"] == task.pid]
    assert len(family) >= 2 and name in Path("/proc/net/unix").read_text()
    if ending == "success":
        task.stdin.write(b"\n")
    elif ending == "mvbox kill":
        assert own("kill", name).returncode == 0
    elif ending != "timeout":
        task.send_signal(ending)
    assert task.wait(60) == code
    wait_until(lambda: not any(map(status_of, family.values())))
    assert name not in Path("/proc/net/unix").read_text() and os.listdir(tmp_path) == []


def test_ps_shows_a_sandbox_and_a_killed_one_is_cancelled(mvbox):
    task = mvbox.start("--json", "--memory", "64M", "sleep", "999", "\033[2J")
    wait_until(lambda: b"sleep 999" in mvbox("ps").stdout)
    [row] = [line for line in mvbox("ps").stdout.splitlines() if b"sleep 999" in line]
    assert b" 64 MiB  base " in row and row.endswith(rb"\x1b[2J")
    assert mvbox("kill", row.split()[0].decode()).returncode == 0
    result = json.loads(task.communicate()[0])
    assert (result["status"], result["id"]) == ("cancelled", row.split()[0].decode())


def host_state(cache):
    return {
        "processes": sorted(name for name in os.listdir("/proc") if name.isdigit()
                            and status_of(name).get("Name", "").startswith("mvbox")),
        "open files": Path("/proc/sys/fs/file-nr").read_text().split()[0],
        "sockets": Path("/proc/net/unix").read_text().count("\n"),
        "cgroups": sorted(Path("/sys/fs/cgroup").glob("mvbox-*")),
        "cache": sorted(os.listdir(cache)),
        "temporary": sorted(os.listdir("/run") + os.listdir("/dev/shm")),
    }


@pytest.mark.root
def test_soak_with_random_kills_leaves_nothing(mvbox, tmp_path):
    """In the emulated host nothing else runs, so the whole host can be compared."""
    assert ACCEL == "kvm"
    (tmp_path / "out").mkdir()
    os.chown(tmp_path / "out", 65534, 65534)  # overwriting in root's own folder gives a warning
    command = ["--memory", "64M", "--out", "out", "--overwrite", "sh", "-c", "echo $0 | tee made"]
    assert mvbox.run(*command, "first").returncode == 0
    began = time.monotonic()
    assert mvbox.run(*command, "second").returncode == 0
    duration = time.monotonic() - began
    cache = mvbox.environment["MVBOX_CACHE"]
    wait_until(lambda: not host_state(cache)["processes"])
    before = host_state(cache)

    chance, killed = random.Random(1), 0
    for number in range(SOAK_TASKS):
        with mvbox.start(*command, number) as task:
            if number % 2:
                time.sleep(chance.uniform(0, duration))
                task.send_signal(chance.choice([signal.SIGKILL, signal.SIGINT, signal.SIGTERM]))
            output, errors = task.communicate()
        killed += task.returncode != 0
        if number % 2 == 0:
            assert (task.returncode, output, errors) == (0, b"%d\n" % number, b"")
        assert task.returncode in (0, 130, 143, -2, -9, -15), errors
    assert killed > SOAK_TASKS // 10
    assert mvbox.run(*command, "last").returncode == 0
    wait_until(lambda: not host_state(cache)["processes"])
    after = host_state(cache)
    assert int(after.pop("open files")) <= int(before.pop("open files"))
    assert after == before and os.listdir(tmp_path / "out") == ["made"]
