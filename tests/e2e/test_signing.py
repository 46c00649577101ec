"""The signing key, and the seal that it puts on a record. No test here needs a VM."""
import re
import subprocess

import pytest
from harness import BUILD, PATIENCE
from records import Home, encode

pytestmark = pytest.mark.emulated


@pytest.fixture
def home(mvbox, tmp_path):
    home = Home(mvbox, tmp_path / "home")
    home.record("first")
    return home


def record(home, task, *events, wrapper=()):
    return subprocess.run([*wrapper, BUILD / "e2e/recorder", task, "acme"], input=encode(*events),
                          env=home.mvbox.environment, capture_output=True, timeout=PATIENCE)


def flip_bit(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("offset", [0, 31, 32, 63])
def test_damaged_key_signs_nothing_until_it_is_replaced(home, offset):
    flip_bit(home.path / "keys/secret", offset)
    done = record(home, "second")
    assert done.returncode == 1 and b"mvbox audit key rotate" in done.stderr
    assert "is damaged" in home.audit("prune", "--max-size", "0", status=125)
    assert home.audit("verify") == "1 intact\n"
    home.audit("key", "rotate")
    home.record("second")
    assert home.audit("verify") == "2 intact\n"


def test_key_that_is_damaged_during_a_task_leaves_its_record_unsealed(home):
    process = home.recorder("second")
    process.stdin.write(encode({"type": "one"}))
    follower = home.follower()
    next(line for line in follower.stdout if b'"type":"one"' in line)
    flip_bit(home.path / "keys/secret", 0)
    process.communicate(b"", PATIENCE)
    assert process.returncode == 1
    assert home.audit("verify", status=2).endswith("1 intact, 1 cut short\n")


def test_shortage_of_descriptors_is_named_and_is_not_taken_for_damage(home):
    for limit in range(4, 32):
        done = record(home, f"task{limit}", wrapper=["prlimit", f"--nofile={limit}"])
        if done.returncode == 0:
            break
        assert b"ulimit -n" in done.stderr and b"rotate" not in done.stderr
    assert limit > 4 and done.returncode == 0


def synced_paths(home, task, sync):
    """What sealing a record waits for, in order, by its path within the home."""
    trace = home.mvbox.folder / "trace"
    done = record(home, task, {"type": "attach", "name": "code.py", "text": "1"},
                  {"type": "close", "sync": sync},
                  wrapper=["strace", "-y", "-o", trace, "-e", "trace=fsync,fdatasync"])
    assert done.returncode == 0, done.stderr
    return re.findall(rf"<{re.escape(str(home.path))}/?(.*)>\) += 0", trace.read_text())


def test_synced_record_reaches_the_disk_before_its_line_in_the_ledger(home):
    paths = synced_paths(home, "strict", True)
    assert sorted(paths[:2]) == ["audit/strict/code.py", "audit/strict/events.jsonl"]
    assert paths[2:] == ["audit/strict", "audit", "ledger.jsonl", ""]
    assert synced_paths(home, "plain", False) == []
    assert home.audit("verify") == "3 intact\n"


def test_seal_holds_the_summary(home):
    summary = {"verdict": "suspicious", "status": "exited", "exit_code": 0}
    record(home, "exited", {"type": "close", **summary})
    record(home, "stopped", {"type": "close", **summary, "exit_code": None})
    assert home.events("exited", "record.seal")[0].items() >= summary.items()
    assert home.events("stopped", "record.seal")[0]["exit_code"] is None


def test_seal_is_not_written_through_a_link(home, tmp_path):
    (tmp_path / "other").touch()
    process = home.recorder("second")
    next(line for line in home.follower().stdout if b'"number":3' in line)
    home.file("second").unlink()
    home.file("second").symlink_to(tmp_path / "other")
    process.communicate(b"", PATIENCE)
    assert (process.returncode, (tmp_path / "other").read_bytes()) == (1, b"")
