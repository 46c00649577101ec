"""What an earlier release stored still opens. See tests/fixtures. No test here boots a guest."""
import html
import json
import shutil

import pytest
from harness import TOP
from operating import Operator
from records import Home

pytestmark = pytest.mark.emulated

RELEASE = TOP / "tests/fixtures/0.1.0"
ROWS = json.loads((RELEASE / "list.json").read_text())
SCRIPT, VIOLATION, CELL, SERVED = TASKS = [row["id"] for row in ROWS]
NAMES = ["script", "violation", "cell", "served"]
[IMAGE] = (RELEASE / "home/images/content").iterdir()
IMAGE_ID = f"sha256:{IMAGE.name}"


@pytest.fixture
def home(mvbox, tmp_path):
    shutil.copytree(RELEASE, tmp_path, symlinks=True, dirs_exist_ok=True)
    return Home(mvbox, tmp_path / "home")


def events_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_records_and_ledger_verify(home):
    assert home.audit("verify") == "4 intact, 1 pruned\n"
    assert home.audit("verify", "--key", "home/keys/public.pem") == "4 intact, 1 pruned\n"


def test_list_has_every_field_that_it_had(home):
    [rows] = home.lines("list", "--json")
    assert [{key: row[key] for key in old} for row, old in zip(rows, ROWS, strict=True)] == ROWS
    assert home.listed("--verdict", "violation") == [VIOLATION]
    assert home.listed("--tenant", "billing") == [SERVED]
    assert home.listed("--since", ROWS[2]["time"]) == [CELL, SERVED]
    assert SERVED in home.audit("show", "last")


@pytest.mark.parametrize("task", TASKS, ids=NAMES)
def test_show_and_report_have_every_event_and_finding(home, task):
    events = events_in(home.file(task))
    assert home.lines("show", task, "--json") == events
    timeline, page = home.audit("show", task), home.audit("report", task, "--html", "-")
    assert f"intact: {len(events)} events" in timeline
    for event in events:
        assert f'id="e{event["seq"]}"' in page
        if event["type"] == "finding":
            assert event["detail"] in timeline and event["detail"] in html.unescape(page)


@pytest.mark.parametrize("task, words", [
    (SCRIPT, "cut -d, -f2 orders.csv >totals.csv"), (VIOLATION, "<h1>Violation</h1>"),
    (CELL, "6 * 7"), (SERVED, "echo served")], ids=NAMES)
def test_report_shows_what_the_record_kept(home, task, words):
    assert words in html.unescape(home.audit("report", task, "--html", "-"))


def test_new_record_with_a_new_key_continues_the_ledger(home):
    old_times = [line["time"] for line in events_in(home.ledger)]
    home.record("new")
    assert home.audit("verify") == "5 intact, 1 pruned\n"
    assert home.audit("key", "export").count("BEGIN") == 3
    assert home.listed() == [*TASKS, "new"]
    assert events_in(home.ledger)[len(old_times)]["latest"] == max(old_times)
    followed = home.lines("follow", "--once", "--cursor=cursor.json")
    assert {line["id"] for line in followed} == {"new"}


def test_records_can_be_pruned(home):
    home.audit("prune", "--max-size", "0")
    assert home.audit("verify") == "0 intact, 5 pruned\n"


def image(home, *arguments):
    done = home.mvbox("image", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def test_image_store_lists_and_exports(home, tmp_path):
    listed = {row["name"]: row["id"] for row in json.loads(image(home, "list", "--json"))}
    assert listed["tiny"] == IMAGE_ID
    assert image(home, "export", "tiny", "again.bundle") == IMAGE_ID
    other = Home(home.mvbox, tmp_path / "other")
    assert image(other, "import", "again.bundle", "tiny") == IMAGE_ID


def test_bundle_imports(home, tmp_path):
    other = Home(home.mvbox, tmp_path / "other")
    assert image(other, "import", "tiny.bundle", "tiny", "--id", IMAGE_ID) == IMAGE_ID
    imported = other.path / "images/names/tiny/root.erofs"
    assert imported.read_bytes() == (IMAGE / "root.erofs").read_bytes()


def test_policy_means_what_it_meant(home):
    """The task is given no time to start, and still records the policy as it was understood."""
    result = home.mvbox.having(API_KEY="value").result("--policy", "policy.yaml",
                                                       "--start-timeout", "1ms", "true")
    now, then = (home.events(task, "task.start")[0]["policy"] for task in (result["id"], CELL))
    assert now["tool"]["orders"].endswith("/orders-tool")
    same = then.keys() - {"start_timeout_ms", "tool"}
    assert {key: now[key] for key in same} == {key: then[key] for key in same}


def test_server_takes_its_configuration_and_serves_the_old_record(home, tmp_path):
    with Operator(tmp_path, home.mvbox.environment["MVBOX_CACHE"]) as operator:
        operator.start("--config", tmp_path / "serve.yaml", API_KEY="value", REGION="north")
        billing = operator.client("billing")
        assert billing("GET", f"/sandboxes/{SERVED}/verdict").having(200).json["verdict"] == "clean"
        assert billing("GET", f"/sandboxes/{SERVED}/events").body == home.file(SERVED).read_bytes()
        assert b'tenant="billing"' in operator.client("monitoring")("GET", "/metrics").body
        operator.client("stranger")("GET", "/metrics").having(401)
