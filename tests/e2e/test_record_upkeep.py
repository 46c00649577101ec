"""Listing, following and pruning records when the host misbehaves. No test here needs a VM."""
import contextlib
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, wait_until
from records import Home, encode

pytestmark = pytest.mark.emulated

BLOCK = 4096
CODE = {"type": "attach", "name": "code.py", "text": "x" * 20000}


def finding(severity):
    return {"type": "finding", "rule": "egress.denied", "severity": severity, "detail": "no"}


@pytest.fixture
def home(mvbox, tmp_path):
    return Home(mvbox, tmp_path / "home")


def record_at(home, task, time, *events):
    """Makes a record while the clock is set to another time."""
    line = encode(*events, {"type": "close"})
    process = Home(home.mvbox.having(RECORDER_TIME=time), home.path).recorder(task)
    process.communicate(line, PATIENCE)
    assert process.returncode == 0


def test_order_is_the_ledgers_when_the_clock_goes_back(home):
    for task, year in ("one", 2003), ("two", 2002), ("three", 2001):
        record_at(home, task, f"{year}-01-01", CODE)
    assert home.listed() == ["one", "two", "three"]
    assert home.events("last", "record.open")[0]["id"] == "three"
    home.audit("prune", "--max-size", "30K")
    assert home.listed() == ["three"]


def test_recent_record_is_listed_although_the_clock_went_back_after_it(home):
    record_at(home, "old", "2001-01-01")
    home.record("recent")
    for number in range(3):
        record_at(home, f"misdated{number}", "2001-01-01")
    home.record("newest")
    assert home.listed("--since", "1h") == ["recent", "newest"]


def test_search_jumps_over_the_lines_of_a_pruning_and_over_no_other(home):
    for name in "kept", "also":
        old = [f"{name}-old{number}" for number in range(3)]
        for task in old:
            record_at(home, task, "2001-01-01")
        home.record(name)
        home.audit("prune", "--older-than", "1d")
        assert "intact" in home.audit("show", "last") and "is pruned" in home.audit(
            "show", old[0], status=125)
    lines = home.ledger.read_bytes().splitlines(keepends=True)
    assert json.loads(lines[-1])["pruned_before"] == len(lines[-2] + lines[-3])
    assert home.listed() == home.listed("--since", "1h") == ["kept", "also"]
    assert "intact" in home.audit("show", "kept") and "2 intact" in home.audit("verify")


def test_records_of_a_ledger_that_was_moved_aside_come_first(home):
    record_at(home, "one", "2002-01-01")
    record_at(home, "two", "2003-01-01")
    home.ledger.rename(home.path / "aside")
    assert home.events("last", "record.open")[0]["id"] == "two"
    record_at(home, "three", "2001-01-01")
    assert home.listed() == ["one", "two", "three"]


def test_last_passes_over_removed_records_and_damaged_lines(home):
    tasks = [home.record(f"task{number}") for number in range(40)]
    for task in tasks[1:]:
        shutil.rmtree(home.folder(task))
    with home.ledger.open("ab") as ledger:
        ledger.write(b"x" * 100000 + b"\n\n" + b'{"type":"ledger.open","id":"torn"}')
    assert "task0" in (shown := home.audit("show", "last")) and "intact" in shown


def ids_until_close_of(follower, task):
    lines = map(json.loads, follower.stdout)
    wanted = itertools.takewhile(
        lambda line: (line["type"], line.get("id")) != ("ledger.close", task), lines)
    return [line.get("id", line["type"]) for line in wanted
            if line["type"] in ("record.seal", "ledger.replaced")]


@pytest.mark.parametrize("replace", [lambda ledger: ledger.rename(ledger.with_name("aside")),
                                     lambda ledger: ledger.write_text("")], ids=["move", "empty"])
def test_follow_goes_on_in_a_new_ledger(home, replace):
    home.record("task1")
    follower = home.follower()
    assert ids_until_close_of(follower, "task1") == ["task1"]
    replace(home.ledger)
    home.record("task2")
    home.record("task3")
    assert ids_until_close_of(follower, "task3") == ["ledger.replaced", "task2", "task3"]


def test_cursor_does_not_fit_a_new_ledger_of_the_same_size(home):
    home.record("task1")
    home.audit("follow", "--once", "--cursor=cursor")
    home.ledger.unlink()
    home.record("task2")
    assert "does not fit" in home.audit("follow", "--once", "--cursor=cursor", status=125)


@pytest.mark.parametrize("severities, verdict", [(["medium", "high", "medium"], "violation"),
                                                 (["hint", "medium"], "suspicious")])
def test_unsealed_record_is_listed_under_the_verdict_of_its_findings(home, severities, verdict):
    def rows():
        return [(row["id"], row["state"]) for row in home.lines("list", "--json", "--verdict",
                                                                verdict)[0]]

    home.record("other")
    process = home.recorder("task")
    process.stdin.write(encode(*[{"type": "filler"}] * 20, *map(finding, severities),
                               {"type": "written"}))
    wait_until(lambda: "task" in home.listed() and home.events("task", "written"))
    assert rows() == [("task", "running")]
    process.kill()
    process.wait()
    assert rows() == [("task", "cut_short")]
    assert f"Verdict  {verdict}" in home.audit("show", "task")


@pytest.mark.parametrize("command", ["verify", "list", "show last", "follow --once",
                                     "prune --older-than 1d --dry-run"])
def test_shortage_of_descriptors_gives_an_error_and_never_a_wrong_answer(home, command):
    record_at(home, "task", "2001-01-01", CODE)
    expected = home.audit(*command.split())
    for limit in itertools.count(4):
        limited = home.mvbox.having(wrapper=["prlimit", f"--nofile={limit}"])
        done = limited("audit", *command.split())
        if done.returncode != 125:
            break
        assert b"Too many open files" in done.stderr
    assert (done.returncode, done.stdout.decode()) == (0, expected)


@pytest.fixture
def disk(tmp_path):
    """A small file system, which lives in the mount namespace of one process."""
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo && read line'
    (tmp_path / "disk").mkdir()
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, tmp_path / "disk"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def fill(disk):
    with open(disk / "filler", "ab", buffering=0) as filler, contextlib.suppress(OSError):
        while True:
            filler.write(bytes(BLOCK))


@pytest.fixture
def full_home(mvbox, disk):
    """Two records on a full disk, and too little room in the ledger's last block for a line."""
    home = Home(mvbox, disk / "home")
    for task in "one", "two":
        home.record(task, CODE)
    while -home.ledger.stat().st_size % BLOCK > 350:
        home.audit("key", "rotate")
    fill(disk)
    return home


def test_prune_frees_a_full_disk(full_home):
    assert "Removed 1 record," in full_home.audit("prune", "--max-size", "30K")
    assert full_home.audit("verify") == "1 intact, 1 pruned\n"
    assert full_home.lines("follow", "--once")[-1]["reason"] == "size"
    full_home.record("three")
    assert os.listdir(full_home.path / "audit") in (["two", "three"], ["three", "two"])


def prune_until_killed(home, call, count):
    """Returns whether pruning made so many of these system calls, and was killed at the last."""
    wrapper = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={count}"]
    done = home.mvbox.having(wrapper=wrapper)("audit", "prune", "--max-size", "0")
    assert done.returncode in (0, -9), done.stderr
    return done.returncode != 0


@pytest.mark.parametrize("call", ["write", "renameat", "ftruncate", "unlinkat"])
def test_prune_that_is_killed_on_a_full_disk_still_verifies(full_home, disk, tmp_path, call):
    original = shutil.copytree(full_home.path, tmp_path / "original")
    for count in itertools.count(1):
        if not prune_until_killed(full_home, call, count):
            break
        full_home.audit("verify")
        full_home.audit("prune", "--max-size", "0")
        assert full_home.audit("verify") == "0 intact, 2 pruned\n"
        assert not os.listdir(full_home.path / "audit")
        shutil.rmtree(full_home.path)
        shutil.copytree(original, full_home.path)
        fill(disk)
    assert count > 1


def test_tombstone_holds_only_for_its_own_record(full_home):
    assert prune_until_killed(full_home, "unlinkat", 1)
    [tombstone] = full_home.folder("one").glob("pruned-*")
    assert full_home.audit("verify") == "1 intact, 1 pruned\n"
    full_home.file("two").rename(full_home.folder("two") / tombstone.name)
    assert "two: missing" in full_home.audit("verify", status=1)
