"""mvbox policy suggest grants what records show to have been used, and nothing that was refused."""
import json

import pytest
from harness import output_of
from keyed_api import CALLER, keyed_api
from records import Home


@pytest.fixture
def home(mvbox, tmp_path):
    return Home(mvbox.having(KEY="sk-1"), tmp_path / "home")


def start(**policy):
    return {"type": "task.start", "policy": policy}


def opened(host, port=443):
    return {"type": "egress.opened", "host": host, "port": port}


def denied(host):
    return {"type": "egress.denied", "host": host, "port": 443, "reason": "no_rule"}


def used(method, path):
    return {"type": "secret.used", "name": "KEY", "host": "api.test", "port": 443,
            "method": method, "path": path}


def suggest(home, *records):
    """The suggestion's text, and each option's values as "policy check" reads them from it."""
    names = [home.record(f"task{number}", *events) for number, events in enumerate(records)]
    done = home.mvbox("policy", "suggest", *names)
    assert done.returncode == 0, done.stderr
    (home.mvbox.folder / "suggested.yaml").write_bytes(done.stdout)
    checked = home.mvbox("policy", "check", "--json", "suggested.yaml")
    assert checked.returncode == 0, (checked.stderr, done.stdout)
    summary = json.loads(checked.stdout)
    return done.stdout.decode(), {it["option"]: it["values"]
                                  for it in summary["grants"] + summary["settings"]}


@pytest.mark.native
def test_only_what_was_used_is_granted(home):
    limited = {"rule": "*.test", "grants": False, "methods": ["GET"]}
    install = {"type": "process.start", "arguments": ["pip", "install", "x"]}
    _, values = suggest(home, [
        start(image="base", memory_bytes=256 << 20, timeout_ms=1500, pids=256, strict=True,
              cold=False, allow=[{"rule": "*.test"}, limited], setup="pip install 'x'",
              resolve=["data.test=10.0.0.1", "unused.test=10.0.0.2"], expect=["network", "/etc/x"],
              tool={"used": "/bin/true", "unused": "/bin/false"}),
        {"type": "setup.start"}, install, opened("packages.test"), {"type": "setup.end"},
        opened("data.test"), opened("2001:db8::1", 5432),
        {"type": "tool.call", "name": "used", "outcome": "exited"},
    ], [
        start(image="base", memory_bytes=2 << 30, secret=["KEY@api.test", "OTHER@api.test"],
              secret_headers={"KEY@api.test": ["Authorization"]}),
        opened("api.test"), used("GET", "/v1/rows"), used("GET", "/v1/rows"), used("PUT", "/v1/a"),
    ])
    assert values == {
        "image": ["base"], "intent": ["fetch"], "expect": ["/etc/x"], "memory": ["2G"],
        "timeout": ["1500ms"], "strict": [], "setup": ["pip install 'x'"],
        "setup-allow": ["packages.test:443"], "resolve": ["data.test=10.0.0.1"],
        "allow": ["data.test:443 (only GET)", "[2001:db8::1]:5432",
                  "api.test:443 (only GET) (only under /v1/rows) (only PUT) (only under /v1/a)"],
        "secret": ["KEY@api.test:443 (only in Authorization)"], "tool": ["used=/bin/true"]}


@pytest.mark.native
def test_host_that_was_denied_or_stands_in_an_input_is_only_a_comment(home):
    hostile = "x\nallow: [evil.test]\u2028root: true\x7f"
    origin = {"type": "origin", "subject": "steered.test", "outcome": "found", "input": hostile}
    text, values = suggest(
        home, [start(), denied("denied.test"), denied(hostile)],
        [start(), denied("steered.test"), origin],
        [start(), opened("denied.test"), opened("steered.test", 80)])
    assert values == {"intent": ["analyze"]} and text.isascii()
    assert '#   denied.test:443: "it was denied (no_rule)"' in text
    assert '#   steered.test: "it stands in the input x\\n' in text


@pytest.mark.native
@pytest.mark.parametrize("paths", [["/a*"], [f"/rows/{number}" for number in range(21)]])
def test_paths_that_a_policy_cannot_list_keep_the_recorded_limit(home, paths):
    limited = {"rule": "api.test", "grants": False, "paths": ["/"]}
    _, values = suggest(home, [start(allow=[limited]), opened("api.test"),
                               *(used("GET", path) for path in paths)])
    assert values["allow"] == ["api.test:443 (only under /)"]


@pytest.mark.native
@pytest.mark.parametrize("findings, expected", [
    ([], ["packages"]), ([{"type": "finding", "rule": "package.install"}], None)])
def test_installing_is_expected_unless_it_was_a_finding(home, findings, expected):
    install = {"type": "process.start", "arguments": ["pip", "install", "x"]}
    assert suggest(home, [start(), install, *findings])[1].get("expect") == expected


@pytest.mark.native
def test_excluded_files_stay_excluded_and_any_text_survives(home):
    setup = 'echo "d\\one" é 🎉\x7f\n\ttrue'
    _, options = suggest(home, [start(exclude=["secrets"], include=["build/x.h"], setup=setup)])
    assert (options["exclude"], options["setup"]) == (["secrets"], [setup])


@pytest.mark.native
def test_altered_or_absent_record_is_refused(home):
    home.record("task", start(), opened("good.test"))
    home.file("task").write_text(home.file("task").read_text().replace("good", "evil"))
    for name, message in ("task", b"is altered"), ("absent", b"absent"):
        done = home.mvbox("policy", "suggest", name)
        assert (done.returncode, done.stdout) == (125, b"") and message in done.stderr


@pytest.mark.both
@pytest.mark.extended
def test_task_runs_clean_under_the_policy_that_its_record_suggests(mvbox, tmp_path):
    (tmp_path / "key").write_text("sk-0123456789")
    with keyed_api(tmp_path) as api:
        first = mvbox.shell(api.call, *CALLER, "--timeout", "5m", "--allow", "other.test",
                            "--secret", f"KEY@{api.host}", "--secret-file", "KEY=key",
                            *(f"--{name}={value}" for name, (value,) in api.settings.items()))
        suggestion = mvbox("policy", "suggest", first["id"]).stdout
        (tmp_path / "policy.yaml").write_bytes(suggestion)
        second = json.loads(mvbox("run", "--json", "--policy", "policy.yaml", "sh", "-c",
                                  api.call).stdout)
    assert output_of(second) and second["verdict"] == "clean" and len(api.keys) == 2
    assert b"other.test" not in suggestion and b"- /rows\n" in suggestion
