"""From an alarm to its cause: sessions, findings, rules, and events for other systems."""
import json
import re

import pytest
from records import Home

pytestmark = pytest.mark.native


def finding(rule, severity, source="host", **fields):
    return {"type": "finding", "rule": rule, "severity": severity, "source": source,
            "detail": f"broke {rule}", "events": [1], **fields}


def access(path, error=None):
    return {"type": "file.access", "source": "guest", "access": "read", "path": path,
            "error": error, "pid": 2}


@pytest.fixture
def home(mvbox, tmp_path):
    home = Home(mvbox, tmp_path / "home")
    chat = Home(mvbox.having(RECORDER_SESSION="chat"), home.path)
    Home(chat.mvbox.having(RECORDER_TIME="2001-01-01"), home.path).record(
        "first", {"type": "task.input", "path": "orders.csv", "size": 9},
        {"type": "attach", "name": "cell-1.py", "text": "print('<one>')\n"},
        finding("file.system", "medium", "guest", cell="cell-1.py"), verdict="suspicious")
    home.record("other", finding("code.environment", "hint"), tenant="globex")
    chat.record(
        "second", {"type": "task.start", "lasting": True}, finding("egress.limit", "medium"),
        finding("file.credential", "high", "guest", jobs=[2], subject="/run/secrets"),
        {"type": "origin", "subject": "/run/secrets", "outcome": "found", "input": "a", "line": 4},
        {"type": "task.end", "result": {"host_verdict": "suspicious"}}, verdict="violation")
    return home


def test_list_shows_the_tenant_and_the_gravest_rule_and_filters_by_any_rule(home):
    assert [row.split()[3:7] for row in home.audit("list").splitlines()[2:]] == [
        ["clean", "code.environment", "globex", "-"],
        ["violation", "file.credential", "acme", "chat"]]
    assert home.listed("--rule=egress.limit") == ["second"]
    assert home.listed("--rule=file.system", "--rule=code.environment") == ["first", "other"]
    assert "no rule 'egress.deny'" in home.audit("list", "--rule=egress.deny", status=125)


def test_session_has_its_findings_gravest_first_and_then_its_tasks_in_order(home):
    shown = home.audit("show", "--session=chat")
    assert re.findall(r"^(?:[!?] \w+ +broke|Task    ) (\S+)", shown, re.M) == [
        "file.credential", "file.system", "egress.limit", "first", "second"]
    for words in ("in task first, in cell-1.py", "in task second, in job 2", "| print('<one>')\n",
                  "orders.csv", "/run/secrets stands in a, line 4"):
        assert words in shown
    assert [(each["id"], each["rule"])
            for each in home.lines("show", "--session=chat", "--findings", "--json")][0] == (
        "second", "file.credential")
    recent = home.lines("show", "--session=chat", "--since=1h", "--json")
    assert {each["id"] for each in recent} == {"second"}
    assert "EVENT" not in home.audit("show", "second", "--findings")
    assert "no record of the session" in home.audit("show", "--session=none", status=125)
    assert "ID alone" in home.audit("show", "first", "--session=chat", status=125)


def test_report_of_a_session_links_to_each_tasks_events_and_shows_the_sources_apart(home):
    page = home.audit("report", "--session=chat", "--html=-")
    anchors = re.findall(r' id="(.*?)"', page)
    assert len(set(anchors)) == len(anchors) and "&#60;one&#62;" in page
    assert {"e1-1", "e1-2"} <= set(re.findall(r'href="#(.*?)"', page)) <= set(anchors)
    assert re.findall(r"<h3>(Seen|Reported)|<p>broke ([^<]+)<", page) == [
        ("Reported", ""), ("", "file.credential"), ("", "file.system"), ("Seen", ""),
        ("", "egress.limit")]
    assert re.search("evidence alone</dt><dd[^>]*>Suspicious", page)


def test_hosts_findings_come_first_among_equals_and_an_excerpt_is_quoted_once(home):
    origin = {"type": "origin", "outcome": "found", "input": "a", "line": 1, "excerpt_file": "e"}
    home.record("task", finding("file.credential", "high", "guest", subject="/a"),
                finding("egress.denied", "high", subject="a.test"),
                {"type": "attach", "name": "e", "text": "<b>\x1bobey"},
                {**origin, "subject": "/a"}, {**origin, "subject": "a.test"})
    findings = home.audit("report", "task", "--html=-").partition("Intent and behaviour")[0]
    assert re.findall("<h3>(Seen|Reported)", findings) == ["Seen", "Reported"]
    shown = home.audit("show", "task", "--findings")
    assert findings.count("obey") == shown.count("obey") == 1
    assert "<b>" not in findings and "\x1b" not in findings + shown


def test_timeline_folds_routine_lookups_and_nothing_else(home):
    home.record("task", access("/proc/meminfo"), access("/etc/a.conf", "ENOENT"),
                {**access("/"), "access": "probe"}, access("/etc/passwd"),
                access("/home/task/.ssh/id", "ENOENT"), access("/data/a", "ENOENT"))
    shown = home.audit("show", "task")
    assert "3 routine lookups" in shown and re.findall(r"read (/[^\s:]+)", shown) == [
        "/etc/passwd", "/home/task/.ssh/id", "/data/a"]
    assert "/proc/meminfo" in home.audit("show", "task", "--all")


def test_follow_begins_at_a_time_and_tags_its_findings(home):
    lines = home.lines("follow", "--once", "--since=1h")
    assert (lines[0]["type"], lines[0]["id"]) == ("ledger.open", "other")
    assert {(each["tenant"], each["session"], json.dumps(each["labels"])) for each in lines
            if each["type"] == "finding"} == {("globex", None, "{}"), ("acme", "chat", "{}")}


def test_follow_gives_an_event_of_ocsf_for_each_line(home):
    home.record("task", access("/a/b", "ENOENT"), {"type": "egress.lookup", "host": "a.example"},
                {"type": "egress.denied", "host": "a.example", "port": 443},
                {"type": "process.start", "pid": 3, "path": "/bin/sh", "arguments": ["sh"]})
    events = home.lines("follow", "--once", "--format=ocsf")
    assert len(events) == len(home.lines("follow", "--once"))
    assert [each["type_uid"] for each in events[-7:]] == [
        99, 100102, 400301, 400105, 100701, 99, 99]
    grave, = (each for each in events if each["severity_id"] == 4)
    assert (grave["class_uid"], grave["finding_info"]["analytic"]["name"]) == (
        2004, "file.credential")
    assert (grave["metadata"]["tenant_uid"], grave["metadata"]["correlation_uid"]) == (
        "acme", "chat")
    assert events[0]["time"] == 978307200000
