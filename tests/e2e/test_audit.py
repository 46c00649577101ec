"""The record of a task, and mvbox audit. A few real runs serve most tests, which get a copy of
their home. Events that need a witness, a proxy or a verdict come from recorder.c."""
import hashlib
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from harness import BUILD, PATIENCE, output_of, wait_until
from records import Home, encode

pytestmark = pytest.mark.emulated

ORDERS = b"customer,total\nprivate-customer,12\n" * 5000
JOB = b"cat orders.csv >copy.csv; cat >/dev/null; echo printed-$((6 * 7)); echo oops >&2\n"
STDIN = b"0123456789abcdef" * 70000
HOSTILE = "<script>alert(1)</script><img src=x>\"'&\x1b[2J\u202e\n\x00end"
VIOLATION = {"type": "finding", "rule": "egress.denied", "severity": "high", "detail": "no",
             "events": [1]}


def digest(data):
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def edit(file, change):
    file.write_bytes(b"".join(change(file.read_bytes().splitlines(keepends=True))))


def rechain(lines):
    """What someone without the key can do to hide a change."""
    previous = None
    for number, line in enumerate(lines, 1):
        event = {**json.loads(line), "seq": number, "prev": previous}
        text = json.dumps(event, separators=(",", ":")).encode()
        previous = digest(text)["sha256"]
        yield text + b"\n"


@pytest.fixture(scope="module")
def real(module_mvbox):
    folder = module_mvbox.folder
    home = Home(module_mvbox, folder / "home")
    (folder / "orders.csv").write_bytes(ORDERS)
    (folder / "job").write_bytes(JOB)
    (folder / "cell.py").write_text("6 * 7\n")
    job = home.mvbox.run("--in", "orders.csv", "--in", "job", "--out", "out", "--session", "chat-1",
                         "--label", "team=billing", "--label", "tier=a=b", "--env",
                         "TOKEN=private-value", "--", "sh", "-e", "./job", "orders.csv",
                         input=STDIN)
    assert job.stdout == b"printed-42\n", job.stderr
    # The base image has no Python, so the cell fails; it is recorded all the same.
    home.mvbox.result("--in", "orders.csv", "--keep-inputs", "always", "--code", "cell.py")
    home.mvbox.result("--in", "orders.csv", "--keep-inputs", "on-finding", "--", "true")
    return SimpleNamespace(path=home.path, **dict(zip(["job", "cell", "plain"], home.listed())))


@pytest.fixture
def home(mvbox, real, tmp_path):
    return Home(mvbox, shutil.copytree(real.path, tmp_path / "home"))


@pytest.fixture
def empty(mvbox, tmp_path):
    return Home(mvbox, tmp_path / "empty")


def test_record_holds_the_command_the_policy_and_the_digests(home, real):
    [opening], [start] = home.events(real.job, "record.open"), home.events(real.job, "task.start")
    assert (opening["format"], opening["session"]) == (1, "chat-1")
    assert opening["labels"] == {"team": "billing", "tier": "a=b"}
    assert start["command"] == ["sh", "-e", "./job", "orders.csv"]
    assert (start["policy"]["env"], start["policy"]["timeout_ms"]) == (["TOKEN"], 60000)
    assert start["image"] == digest((BUILD / "share/mvbox/images/base/root.erofs").read_bytes())
    assert start["kernel"] == home.events(real.plain, "task.start")[0]["kernel"]


def test_record_holds_hashes_of_files_and_of_streams_that_were_passed_on(home, real):
    def files(kind):
        return {event["path"]: {"size": event["size"], "sha256": event["sha256"]}
                for event in home.events(real.job, kind)}

    assert files("task.input") == {"orders.csv": digest(ORDERS), "job": digest(JOB)}
    assert files("task.output") == {"copy.csv": digest(ORDERS)}
    result = home.events(real.job, "task.end")[0]["result"]
    assert [result[name] for name in ("stdin", "stdout", "stderr")] == [
        digest(STDIN), digest(b"printed-42\n"), digest(b"oops\n")]


def test_record_holds_no_variable_value_input_or_output(home, real):
    for private in b"private-value", b"private-customer", b"printed-42":
        assert private not in home.kept(real.job)


def test_record_keeps_code_script_and_the_start_of_standard_input(home, real):
    assert (home.folder(real.cell) / "code.py").read_text() == "6 * 7\n"
    assert (home.folder(real.job) / "script-1-job").read_bytes() == JOB
    assert (home.folder(real.job) / "stdin").read_bytes() == STDIN[:1 << 20]


def test_inputs_are_kept_always_or_only_on_a_finding(home, real):
    assert (home.folder(real.cell) / "input-1-orders.csv").read_bytes() == ORDERS
    assert b"private-customer" not in home.kept(real.plain)


def test_only_the_owner_can_read_a_home(real):
    assert not [path for path in [real.path, *real.path.rglob("*")] if path.stat().st_mode & 0o077]


def test_image_is_hashed_once_and_again_when_it_changes(empty, tmp_path):
    def recorded_hash():
        result = empty.mvbox.result("--image", image, "--cold", "--start-timeout", "1ms", "true")
        return empty.events(result["id"], "task.start")[0]["image"]["sha256"]

    image = shutil.copy(BUILD / "share/mvbox/images/base/root.erofs", tmp_path)
    first, status = recorded_hash(), os.stat(image)
    for cached in (empty.path / "digests").iterdir():
        cached.write_text(cached.read_text().replace(first, "0" * 64))
    assert recorded_hash() == "0" * 64
    os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert recorded_hash() == first


@pytest.mark.parametrize("obstacle", ["audit", "ledger.jsonl", "keys/secret"])
def test_task_does_not_run_without_a_record(empty, obstacle):
    (empty.path / obstacle).parent.mkdir(parents=True)
    (empty.path / obstacle).write_text("in the way\n")
    result = empty.mvbox.shell("echo ran")
    assert (result["$?"], result["start"], result["stdout"]) == (125, None, "")
    assert str(empty.path) in result["error"]["message"]
    assert not list(empty.path.glob("audit/*"))


def test_task_is_stopped_when_its_record_can_no_longer_be_written(empty):
    empty.record("first")
    process = empty.mvbox.idle()
    subprocess.run(["prlimit", f"--pid={process.pid}", "--fsize=20000"], check=True)
    stderr = process.communicate(b"x" * 60000, PATIENCE)[1]
    assert process.returncode == 125 and b"nothing runs without a record" in stderr
    assert "cut short" in empty.audit("verify", "last", status=2)


def test_running_task_is_told_from_a_crashed_one(empty):
    process = empty.mvbox.idle()
    assert "running" in empty.audit("verify", "last") and "running" in empty.audit("list")
    assert "Removed 0 records" in empty.audit("prune", "--max-size", "0")
    process.kill()
    process.wait()
    with empty.file(empty.listed()[0]).open("a") as file:
        file.write('{"seq":3,"ti')
    assert "cut short" in empty.audit("verify", status=2)
    assert "cut short" in empty.audit("show", "last") and "echo up" in empty.audit("show", "last")
    assert len(empty.listed("--verdict", "incomplete")) == 1
    assert empty.lines("follow", "--once")[-1]["type"] == "record.cut_short"


def test_untouched_records_are_intact(home, real):
    assert home.audit("verify") == "3 intact\n"
    assert home.lines("verify", real.job[:10], "--json")[0]["integrity"] == "intact"


@pytest.mark.parametrize("change", [
    pytest.param(lambda lines: [line.replace(b"chat-1", b"chat-2") for line in lines], id="change"),
    pytest.param(lambda lines: lines[:2] + lines[3:], id="remove"),
    pytest.param(lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]], id="reorder"),
    pytest.param(lambda lines: lines[:-1], id="unseal"),
    pytest.param(lambda lines: [*lines[:3], lines[3][:20]], id="truncate"),
    pytest.param(lambda lines: [], id="empty"),
    pytest.param(lambda lines: lines + [lines[2]], id="append"),
    pytest.param(lambda lines: lines + [b"{"], id="append part"),
    pytest.param(lambda lines: [*lines[:-1], lines[-1].replace(b"exited", b"error")], id="seal"),
    pytest.param(lambda lines: rechain(lines[:2] + lines[3:]), id="rechain"),
    pytest.param(lambda lines: [lines[0], b"\xff[\n", *lines[2:]], id="garble"),
])
def test_verify_catches_an_edit_of_the_events(home, real, change):
    edit(home.file(real.job), change)
    assert f"{real.job}: altered" in home.audit("verify", status=1)
    home.audit("verify", real.cell)
    assert "altered" in home.audit("show", real.job)
    assert "Altered record" in home.audit("report", real.job, "--html", "-")


@pytest.mark.parametrize("change", [
    pytest.param(lambda code: code.write_text("6 * 8\n"), id="change"),
    pytest.param(lambda code: code.unlink(), id="remove"),
    pytest.param(lambda code: code.with_name("more.py").touch(), id="add"),
    pytest.param(lambda code: (code.unlink(), os.mkfifo(code)), id="pipe"),
])
def test_verify_catches_an_edit_of_the_code(home, real, change):
    change(home.folder(real.cell) / "code.py")
    assert ".py'" in home.audit("verify", real.cell, status=1)


def test_verify_catches_a_missing_or_exchanged_record(home, real):
    shutil.rmtree(home.folder(real.cell))
    assert f"{real.cell}: missing" in home.audit("verify", status=1)
    shutil.copytree(home.folder(real.job), home.folder(real.cell))
    assert f"the record of '{real.job}'" in home.audit("verify", real.cell, status=1)


@pytest.mark.parametrize("disguise", [list, rechain])
def test_verify_catches_a_record_that_was_also_cut_from_the_ledger(home, real, disguise):
    shutil.rmtree(home.folder(real.cell))
    edit(home.ledger, lambda lines: disguise(x for x in lines if real.cell.encode() not in x))
    home.record("later")
    assert "ledger.jsonl: altered: line 3" in home.audit("verify", status=1)


def test_verify_catches_a_missing_ledger(home):
    home.ledger.unlink()
    assert "the ledger does not list it" in home.audit("verify", status=1)


def test_ledger_goes_on_after_a_torn_line(home):
    home.ledger.write_bytes(home.ledger.read_bytes() + b'{"seq":7,"ti')
    home.record("later")
    assert home.audit("verify") == "4 intact\n"


def test_many_records_at_once_form_one_sequence(empty):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(empty.record, [f"task{number}" for number in range(48)]))
    assert empty.audit("verify") == "48 intact\n"
    assert empty.audit("key", "export").count("BEGIN") == 1


def test_exported_key_checks_records_on_another_machine(home, empty, real, tmp_path):
    (tmp_path / "host.pem").write_text(home.audit("key", "export"))
    shutil.copytree(home.path / "audit", empty.path / "audit")
    assert empty.audit("verify", "--key", "host.pem") == "3 intact\n"
    assert "intact" in empty.audit("verify", home.folder(real.job), "--key", "host.pem")
    (tmp_path / "other.pem").write_text(empty.audit("key", "export"))
    assert "unknown key" in empty.audit("verify", real.job, "--key", "other.pem", status=1)
    edit(empty.file(real.job), lambda lines: lines[:-1])
    assert "cut short" in empty.audit("verify", "--key", "host.pem", status=2)


def test_rotation_keeps_old_and_open_records_checkable(home, real, tmp_path):
    (tmp_path / "old.pem").write_text(home.audit("key", "export"))
    process = home.recorder("open")
    wait_until(lambda: "open" in home.listed())
    home.audit("key", "rotate")
    process.communicate(b"", PATIENCE)
    assert home.audit("verify") == "4 intact\n"
    home.audit("verify", real.job, "--key", "old.pem")
    assert "unknown key" in home.audit("verify", "open", "--key", "old.pem", status=1)


def test_list_filters(home, real):
    home.record("served", tenant="globex", verdict="violation")
    assert home.listed() == [real.job, real.cell, real.plain, "served"]
    assert home.listed("--session", "chat-1") == [real.job]
    assert home.listed("--label", "team=billing", "--label", "tier=a=b") == [real.job]
    assert home.listed("--label", "team=billing", "--label", "tier=a") == []
    assert home.listed("--tenant", "globex") == home.listed("--verdict=violation") == ["served"]
    began = home.events(real.cell, "record.open")[0]["time"]
    assert home.listed("--until", began) == [real.job]
    assert home.listed("--since", began, "--until", "0s") == [real.cell, real.plain, "served"]
    assert home.listed("--until", "1d") == home.listed("--since", "2999-01-01") == []


def test_pruning_is_recorded_and_goes_by_age_or_size(home, real):
    home.record("small")
    assert "Removed 0 records" in home.audit("prune", "--older-than", "1d")
    assert "Would remove 4 records" in home.audit("prune", "--older-than", "0s", "--dry-run")
    home.audit("prune", "--max-size", "1M")
    assert home.listed() == [real.cell, real.plain, "small"]
    home.audit("prune", "--older-than", home.events(real.plain, "record.seal")[0]["time"])
    assert home.listed() == ["small"]
    assert "pruned" in home.audit("verify") and "pruned" in home.audit("show", real.job, status=125)


def test_missing_record_is_given_up_only_by_age_and_under_that_name(home, real):
    shutil.rmtree(home.folder(real.job))
    home.audit("prune", "--max-size", "0")
    home.audit("verify", status=1)
    home.audit("prune", "--older-than", "0s")
    assert home.lines("follow", "--once")[-1]["reason"] == "missing"
    assert home.audit("verify") == "0 intact, 3 pruned\n"


def test_follow_resumes_from_its_cursor_within_a_record(home, real):
    def news():
        return [(line["id"], line["type"]) for line in home.lines("follow", "--once", "--cursor=c")]

    assert {(real.job, "task.input"), (real.plain, "ledger.close")} <= set(news())
    assert news() == []
    process = home.recorder("live")
    process.stdin.write(encode({"type": "one"}))
    wait_until(lambda: "live" in home.listed() and home.events("live", "one"))
    assert news() == [("live", kind) for kind in ("ledger.open", "record.open", "one")]
    process.communicate(encode({"type": "two"}), PATIENCE)
    assert news() == [("live", kind) for kind in ("two", "record.seal", "ledger.close")]
    home.ledger.unlink()
    assert "does not fit" in home.audit("follow", "--cursor=c", status=125)


def test_follow_streams_as_things_happen_and_ends_with_its_reader(empty):
    follower = empty.follower()
    empty.recorder("live").stdin.write(encode({"type": "one"}))
    assert [json.loads(follower.stdout.readline())["type"] for _ in range(3)][-1] == "one"
    follower.stdout.close()
    assert follower.wait(PATIENCE) == 0


@pytest.mark.parametrize("event, words", [
    ({"type": "egress.lookup", "host": "a.example", "rule": None}, "looked up a.example\n"),
    ({"type": "egress.allowed", "host": "a.example", "port": 443, "rule": "*.example",
      "bytes_sent": 0, "bytes_received": 2048, "detail": "GET /"},
     "reached a.example:443, allowed by *.example; sent 0 bytes, received 2 KiB (GET /)"),
    ({"type": "egress.denied", "host": "b.example", "port": 80, "reason": "not_allowed"},
     "was kept from b.example:80: not allowed\n"),
    ({"type": "tool.call", "name": "search", "outcome": "ok"}, "called search: ok"),
    ({"type": "process.start", "pid": 7, "path": "/bin/sh", "arguments": ["sh", "-c", "a 'b'"]},
     "sh -c 'a '\\''b'\\''' (/bin/sh, pid 7)"),
    ({"type": "file.access", "path": "/x", "access": "write", "error": "EROFS", "asked": "../x"},
     "tried to write to /x (as ../x): EROFS"),
    ({"type": "file.access", "path": "/x", "access": "list", "error": None, "count": 1},
     "  listed /x\n"),
    ({"type": "syscall.refused", "name": "bpf", "pid": 2}, "bpf was refused (pid 2)"),
    ({"type": "witness.flood", "dropped": 9}, "9 events were dropped"),
    ({"type": "intent", "name": "analyze", "expects": ["a", "b"]}, "analyze: a, b"),
    (VIOLATION, "no (egress.denied; see 1)"),
    ({"type": "later.kind", "list": [1], "text": "x"}, "later.kind   list=[1], text=x"),
])
def test_show_puts_an_event_in_words(empty, event, words):
    assert words in empty.audit("show", empty.record("task", event))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, data):
        self.text += data


def test_report_shows_the_code_the_files_and_the_policy(home, real, tmp_path):
    home.audit("report", real.job, "--html", "page.html")
    page = Page((tmp_path / "page.html").read_text())
    for words in real.job, JOB.decode(), "copy.csv", digest(ORDERS)["sha256"], "TOKEN", "intact":
        assert words in page.text


@pytest.mark.parametrize("value", [HOSTILE, [HOSTILE], {HOSTILE[:-4]: HOSTILE}, -1],
                         ids=["text", "list", "object", "number"])
def test_whatever_a_field_holds_stays_text(empty, value):
    fields = dict.fromkeys("host path arguments command cell name expects detail rule events "
                           "policy result sha256 size link reason error".split(), value)
    kinds = ("task.start task.input task.output task.end intent egress.denied process.start "
             "file.access tool.call finding witness.summary").split()
    empty.record("task", *({**fields, "type": kind} for kind in [*kinds, HOSTILE]),
                 {"type": "attach", "name": "code.py", "text": HOSTILE},
                 tenant=HOSTILE[:-4], verdict=HOSTILE)
    html = empty.audit("report", "task", "--html", "-")
    page = Page(html)
    assert "<script>alert(1)</script>" in page.text and "default-src 'none'" in html
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert all(link.startswith("#e") for name, link in page.attributes if name == "href")
    for text in html, *(empty.audit(*words) for words in (
            ["show", "task"], ["show", "task", "--json"], ["list"], ["follow", "--once"])):
        assert not set(text) & set("\x1b\u202e\x00")


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_alert_runs_at_once_and_only_for_a_violation(empty, tmp_path):
    heard = tmp_path / "heard"
    process = empty.recorder("task", program(tmp_path / "an alert", f"cat >>{heard}"))
    process.stdin.write(encode({**VIOLATION, "severity": "medium"}, VIOLATION))
    wait_until(lambda: heard.exists() and heard.read_text())
    process.communicate(b"", PATIENCE)
    assert json.loads(heard.read_text()).items() >= {**VIOLATION, "id": "task", "seq": 3}.items()
    assert [event["error"] for event in empty.events("task", "alert.run")] == [None]


def test_alerts_are_bounded_in_number_and_in_time(empty, tmp_path):
    empty.record("task", *[VIOLATION] * 20, alert=[program(tmp_path / "alert", "sleep 600")])
    errors = [event["error"] for event in empty.events("task", "alert.run")]
    assert errors == ["it was ended after 10 s"] * 16
    assert empty.events("task", "alert.skipped")[0]["count"] == 4


def test_task_without_a_violation_raises_no_alert(empty, tmp_path):
    alert = program(tmp_path / "alert", "touch heard")
    assert output_of(empty.mvbox.shell("echo fine", "--alert", alert)) == "fine\n"
    assert not (tmp_path / "heard").exists()


@pytest.mark.parametrize("words, remedy", [
    ("run --label team true", "NAME=VALUE"),
    ("run --keep-inputs yes true", "never, on-finding or always"),
    ("run --image base --alert ./absent true", "executable file"),
    (f"run --image base --session {'s' * 2000} true", "at most 1024 bytes"),
    ("audit", "list, show"),
    ("audit show", "give ID"),
    ("audit show absent", "mvbox audit list"),
    ("audit verify ..", "not an id"),
    ("audit verify --key /dev/null", "key export"),
    ("audit list --verdict good", "clean, suspicious"),
    ("audit list --since 2026-02-31", "such as"),
    ("audit list --html page", "--help"),
    ("audit report last", "--html FILE"),
    ("audit prune", "--older-than 30d"),
    ("audit prune --older-than 30", "7d"),
    ("audit follow --cursor home/ledger.jsonl", "not a cursor"),
    ("audit key burn", "export or rotate"),
], ids=lambda value: value[:40])
def test_bad_usage_names_the_remedy(home, words, remedy):
    done = home.mvbox(*words.split())
    assert (done.returncode, done.stdout) == (125, b"") and remedy in done.stderr.decode()
    assert len(home.listed()) == 3
