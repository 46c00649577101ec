"""No command drops a repeated option in silence. The help prints the table of options, and so
these tests cover each new row by themselves."""
import json
import re
import subprocess

import pytest
from harness import BUILD, output_of
from records import Home

pytestmark = pytest.mark.emulated
OPTION = re.compile(r"^  (--[\w-]+)(?:, -\w)? (\S+)  +(.*)", re.M)


def help_of(*command):
    return subprocess.check_output([BUILD / "bin/mvbox", *command, "--help"], text=True)


def commands():
    for name in re.findall(r"^  ([a-z]+) ", help_of(), re.M):
        actions = re.findall(rf"^mvbox {name} ([a-z]+)", help_of(name), re.M)
        yield from ([name, action] for action in actions) if actions else [[name]]


def warnings(mvbox, command, *flags):
    """With --help, the whole command line is read, and nothing is done."""
    usage = help_of(*command).splitlines()[0].split(" [RUN-OPTIONS]")[0]
    operands = re.findall(r"(?<= )[A-Z]+(?=[ .]|$)", usage.split(" (--")[0])
    return mvbox(*command, *operands, *flags, "--help").stderr.decode().splitlines()


def test_every_option_keeps_both_values_or_says_which_it_overrides(mvbox):
    seen = set()
    for command in commands():
        for flag, value, text in OPTION.findall(help_of(*command)):
            if command == ["run"] and flag == "--policy":
                continue  # It is refused, as the next test shows.
            name = "--image" if flag == "--from" else flag
            expected = [] if "; repeatable" in text else [
                f"mvbox: warning: {name} 'one' is overridden by the later 'two'"]
            assert warnings(mvbox, command, flag, "one", f"{flag}=two") == expected, command
            assert warnings(mvbox, command, flag, "one", flag, "one") == [], command
            seen.add((*command, flag))
    assert {("run", "--memory"), ("serve", "--listen"), ("audit", "list", "--since"),
            ("image", "build", "--from"), ("kill", "--tenant"), ("mcp", "--lifetime"),
            ("doctor", "--kernel")} < seen


@pytest.mark.parametrize("command", ["run", "mcp", "image build mine"])
def test_a_second_policy_is_refused(mvbox, command):
    done = mvbox(*command.split(), "--policy", "a.yaml", "--policy", "b.yaml")
    assert done.returncode == 125 and b"--policy is given twice" in done.stderr


@pytest.mark.parametrize("command, flag", [
    ("run", "--env"), ("run", "--label"), ("run", "--tool"), ("serve", "--image")])
def test_a_name_that_is_set_again_is_named_without_its_values(mvbox, command, flag):
    assert warnings(mvbox, [command], flag, "A=secret", flag, "AB=2", flag, "A=other") == [
        f"mvbox: warning: {flag} A is overridden by a later value for that name"]


def test_a_policy_s_list_warns_too(mvbox):
    (mvbox.folder / "p.yaml").write_text("version: 1\nenv: [A=1, A=2]\nin: absent\n")
    assert b"warning: env A is overridden" in mvbox.run("--policy", "p.yaml", "true").stderr


def test_the_later_value_holds_and_a_list_keeps_all(mvbox):
    for name in "ab":
        (mvbox.folder / name).write_text(f"{name.upper()}={name}\n")
    result = mvbox.shell("ls; echo $A $B $C", "--pids", "7", "--pids", "9", "--env", "C=1",
                         "--env", "C=2", "--in", "a", "--in", "b", "--env-file", "a",
                         "--env-file", "b")
    assert output_of(result) == "a\nb\na b 2\n"
    assert mvbox.events(result, "task.start")[0]["policy"]["pids"] == 9


def test_audit_list_selects_any_value_of_a_filter_and_needs_all_filters(mvbox, tmp_path):
    home = Home(mvbox, tmp_path / "home")
    for task, tenant, verdict in [("a1", "ann", "violation"), ("b2", "bob", "suspicious"),
                                  ("c3", "cat", "clean")]:
        home.record(task, tenant=tenant, verdict=verdict)
    grave = "--verdict", "violation", "--verdict", "suspicious"
    assert home.listed(*grave) == ["a1", "b2"]
    assert home.listed("--tenant", "ann", "--tenant", "cat") == ["a1", "c3"]
    assert home.listed("--tenant", "ann", "--tenant", "cat", *grave) == ["a1"]


def test_audit_list_selects_any_session_and_any_value_of_a_label(mvbox, tmp_path):
    home = Home(mvbox, tmp_path / "home")
    red, blue, green = (
        home.mvbox.result("--session", team, "--label", f"team={team}", "--label", f"tier={tier}",
                          "true")["id"] for team, tier in [("red", 1), ("blue", 2), ("green", 1)])
    assert home.listed("--session", "red", "--session", "green") == [red, green]
    teams = "--label", "team=red", "--label", "team=blue"
    assert home.listed(*teams) == [red, blue]
    assert home.listed(*teams, "--label", "tier=1") == [red]


def test_bad_usage_is_reported_as_json_wherever_the_flag_stands(mvbox):
    done = mvbox("run", "-x", "value", "--json", "--", "true")
    assert "no option '-x'" in json.loads(done.stdout)["error"]["message"]
