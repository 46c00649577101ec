"""A fake agent on a socket pair breaks the protocol, against the real worker and broker."""
import os

import pytest


@pytest.fixture
def play(mvbox, fake_prefix, tmp_path):
    def play(script, *arguments):
        (tmp_path / "script").write_text(script)
        return mvbox.having(fake_prefix).result("--cold", "--kernel", "script", "--out", "box/out",
                                                "--disk", "1M", *arguments, "true")

    return play


def test_fake_agent_that_keeps_the_rules_succeeds(play, tmp_path):
    result = play("finish(); entry(b'a/b', b'bytes'); send(END); send(DONE)")
    assert (result["status"], result["error"]) == ("exited", None)
    assert (tmp_path / "box/out/a/b").read_bytes() == b"bytes"


@pytest.mark.parametrize("script, cause", [
    ("start(); raw(FRAME.pack(1 << 20, operation, DATA, 1))", "frame of 1048576 bytes"),
    ("start(); send(99)", "frame of type 99"),
    ("start(); send(EXECUTE, bytes(4))", "frame of type 6"),
    ("start(); send(EXITED, bytes(2))", "exit status has 2 bytes"),
    ("start(); send(EXITED, bytes([0, 200, 0]))", "out of turn"),
    ("start(); send(EXITED, bytes(3)); send(EXITED, bytes(3))", "out of turn"),
    ("start(); send(WITNESS, bytes(23))", "witness is malformed"),
    ("start(); send(WITNESS, bytes(16) + b'\\xff' * 8)", "witness is malformed"),
    ("start(); send(LOOKUP, bytes(260))", "began an operation"),
    ("start(); send(LOOKUP, bytes(9), to=2**31 + 1)", "address has 9 bytes"),
    ("start(); send(LOOPBACK, bytes(4))", "port has 4 bytes"),
    ("start(); send(DONE)", "out of turn"),
    ("send(EXITED, bytes(3), to=7)", "out of turn"),
    ("start(); send(DATA, b'x', 1, to=99)", "not open"),
    ("start(); send(END, channel=1); send(DATA, b'x', 1)", "not open"),
    ("start(); send(CREDIT, bytes(4), 1)", "channel of its own"),
    ("finish(); entry(b'../escape')", "path"),
    ("finish(); entry(b'/dev/shm/escape')", "path"),
    ("finish(); entry(b'a/../../escape')", "path"),
    ("finish(); entry(b'a\\0b')", "path"),
    ("finish(); entry(b'd/' * 70 + b'f')", "path"),
    ("finish(); entry(b'huge', size=1 << 40)", "more"),
    ("finish(); entry(b'torn', b'half', size=8); send(END)", "middle"),
    ("finish(); entry(b'torn', b'half', size=8); send(DONE)", "before their end"),
    ("start()\nwhile True: report(LOG)", "flooded its log"),
    ("start(); report(77)", "no known kind"),
])
def test_broken_rule_is_a_guest_fault_with_its_cause(play, tmp_path, script, cause):
    result = play(script)
    assert (result["status"], result["$?"]) == ("guest_fault", 121)
    assert result["verdict"] == "violation"
    assert cause in result["error"]["message"]
    assert [path.name for path in (tmp_path / "box").rglob("*")] in ([], ["out"])


def test_evidence_that_is_on_its_way_when_the_vm_dies_is_recorded(play, mvbox):
    result = play("""start()
raw(b"".join(FRAME.pack(2, 0, LOOPBACK, 0) + struct.pack("=H", port) for port in range(1, 41)))
os._exit(1)""")
    assert [event["port"] for event in mvbox.events(result, "loopback.connect")] == [*range(1, 41)]


def test_path_that_is_sent_twice_is_a_guest_fault(play):
    result = play("finish(); entry(b'f', b'1'); entry(b'f', b'2'); send(END); send(DONE)",
                  "--overwrite")
    assert result["status"] == "guest_fault" and "'f' twice" in result["error"]["message"]


def test_link_is_not_made_and_nothing_is_written_through_it(play, tmp_path):
    result = play("finish(); entry(b'l', b'..', SYMLINK); entry(b'l/f'); send(END); send(DONE)")
    assert result["refused_files"] == [{"path": "l", "reason": "symlink"}]
    assert os.listdir(tmp_path / "box") == ["out"] and not (tmp_path / "box/out/l").is_symlink()


@pytest.mark.parametrize("script", [
    "start()",
    "start(); raw(FRAME.pack(100, operation, DATA, 1) + b'truncated')",
    "start()\nwhile True: send(RESET, to=99)",
    "start()\nwhile True: report(CONNECTED)",
])
def test_timeout_fires_whatever_the_guest_does(play, script):
    result = play(script, "--timeout", "1s")
    assert (result["status"], result["$?"]) == ("timeout", 124)
    assert "did not end the task" in result["error"]["message"]


@pytest.mark.parametrize("script, cause", [
    ("start(); send(EXITED, bytes(3))", "did not end the task's output"),
    ("finish(); entry(b'stalled', b'half', size=8)", "did not return its files"),
    ("finish()\nfor n in range(9000): entry(b'%d' % n, kind=SYMLINK)", "did not return its files"),
])
def test_guest_that_stalls_after_the_task_is_ended(play, tmp_path, script, cause):
    result = play(script, "--start-timeout", "8s")
    assert result["status"] == "guest_fault" and cause in result["error"]["message"]
    assert os.listdir(tmp_path / "box/out") == []


def test_burst_of_calls_is_answered_as_the_guest_reads(play):
    result = play("""start()
calls = range(2**31 + 1, 2**31 + 400)
raw(b"".join(FRAME.pack(0, n, CALL, 0) + FRAME.pack(0, n, END, 1) for n in calls))
for _ in calls: expect(END)
send(END, channel=1, to=2); send(END, channel=2, to=2); send(EXITED, bytes(3), to=2)
expect(COLLECT); send(END); send(DONE)""")
    assert (result["status"], result["error"]) == ("exited", None)


def test_violation_among_the_files_takes_back_those_before_it_and_their_folders(play, tmp_path):
    (tmp_path / "box/out/mine").mkdir(parents=True)
    result = play("""finish(); entry(b'a', b'secret'); entry(b'mine/b/c/d'); entry(b'e/f')
send(CALL, to=2**31 + 1); send(END, channel=1, to=2**31 + 1); expect(DATA); operation = 3
entry(b'g'); send(END); send(DONE)""", "--on-violation", "stop", "--overwrite")
    assert (result["status"], result["files"]) == ("stopped", [])
    assert [path.name for path in (tmp_path / "box/out").rglob("*")] == ["mine"]
