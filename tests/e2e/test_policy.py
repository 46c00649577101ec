"""Policy files. A missing input ends each run after its options have been accepted, and so no VM
is needed."""
import pytest
from harness import output_of

pytestmark = pytest.mark.emulated
POLICY = """\
version: 1
memory: 256M
timeout: 2m
clip: 1M
html: false
cold: false
intent: fetch
on-violation: stop
env: {MODE: test}
allow: ["*.example.com", 0.0.0.0/0, "db.example.org:5432"]
"""


def complaint(mvbox, text, *flags):
    """What is wrong with the policy and the flags; None if nothing is."""
    (mvbox.folder / "p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = mvbox.result("--policy", "p.yaml", "--in", "absent", *flags, "--", "true")
    assert result["$?"] == 125
    return None if "absent" in result["error"]["message"] else result["error"]["message"]


@pytest.mark.parametrize("flags", [
    "", "--memory 128M", "--timeout 120", "--cold", "--intent fetch", "--env OTHER=1", "--cpus 2",
    "--allow a.b.EXAMPLE.com.:443", "--allow db.example.org:5432", "--allow 203.0.113.0/24",
    "--clip 1K",
])
def test_flags_may_narrow(mvbox, flags):
    assert complaint(mvbox, POLICY, *flags.split()) is None


@pytest.mark.parametrize("flags", [
    "--memory 257M", "--timeout 3m", "--html", "--intent any", "--on-violation report",
    "--env MODE=real", "--allow example.com", "--allow a.example.com:22", "--allow db.example.org",
    "--allow 10.0.0.1", "--resolve a.example.com=10.0.0.1", "--proxy 10.0.0.1:3128",
    "--secret PATH@a.example.com", "--tool t=/bin/true", "--expect credentials", "--clip 2M",
])
def test_flags_may_not_widen(mvbox, flags):
    assert "only narrow" in complaint(mvbox, POLICY, *flags.split())


def test_neither_may_a_variable_or_another_way_to_name_an_input(mvbox):
    assert "only narrow" in complaint(mvbox, "version: 1\naccel: kvm\n")
    assert "only narrow" in complaint(mvbox, "version: 1\nin: [absent]\n", "--in-as", "a=p.yaml")


@pytest.mark.parametrize("text, line, words", [
    ("memory: 1G\n", 1, "no version"),
    ("version: 2\n", 1, "version 1 only"),
    ("version: 1\n\nalow: [a.test]\n", 3, "no key 'alow'"),
    ("version: 1\ncpus: 1\ncpus: 2\n", 3, "repeated"),
    ("version: 1\nallow:\n  - host: a.test\n    path: [/a]\n", 4, "no key 'path'"),
    ("version: 1\nallow:\n  - *.a.test\n", 3, "quotes"),
    ("version: 1\nallow:\n\t- a.test\n", 3, "not tabs"),
    ("version: 1\nmemory: lots\n", 2, "a size"),
    ("version: 1\nmemory:\n", 2, "one value"),
    ("version: 1\nstrict: yes please\n", 2, "true or false"),
    ("version: 1\n---\nstrict: true\n", 3, "second document"),
])
def test_a_mistake_is_named_with_its_line(mvbox, text, line, words):
    message = complaint(mvbox, text)
    assert f"line {line}:" in message and words in message


@pytest.mark.parametrize("data", [
    POLICY.replace("\n", "\r\n").encode("utf-8-sig"), POLICY.encode("utf-16"),
    b'{"version": 1,\n\t"memory": "256M"}',
])
def test_files_load_as_people_save_them(mvbox, data):
    assert complaint(mvbox, data) is None
    assert "only narrow" in complaint(mvbox, data, "--memory", "1G")


def test_a_policy_sets_what_flags_do_with_paths_from_its_own_folder(mvbox):
    (mvbox.folder / "job").mkdir()
    (mvbox.folder / "job/data").write_text("rows\n")
    (mvbox.folder / "job/p.yaml").write_text("version: 1\nin: [data]\nenv: {A: b}\npids: 9\n")
    result = mvbox.shell("cat data; echo $A", "--policy", "job/p.yaml", "--pids", "8")
    assert output_of(result) == "rows\nb\n"
    assert mvbox.events(result, "task.start")[0]["policy"]["pids"] == 8
