"""E2B's user "root", and sudo, where a tenant's policy grants root."""
import pytest
from operating import tenant

AS_ROOT = {"Authorization": "Basic cm9vdDo="}


@pytest.fixture(scope="module")
def ann(module_operator):
    policy = module_operator.write("ann.yaml", {"root": True, "intent": "build"})
    module_operator.serve(tenant("ann", policy=policy))
    return module_operator.client("ann")


def test_only_a_job_that_names_root_is_root(module_operator, ann):
    sandbox = ann.create()
    script = "id -un; echo $USER ~; touch /etc/new && echo wrote; rm /task || mv /home /moved"
    assert sandbox.run(script).stdout.split() == [b"user", b"user", b"/home/user"]
    outcome = sandbox.run(script, **AS_ROOT)
    assert outcome.stdout.split() == [b"root", b"root", b"/root", b"wrote"]
    assert outcome.stderr.count(b"busy") == 2
    sandbox.write("/etc/motd", b"hello").having(403)
    ann("POST", "/files?path=/etc/motd&username=root", b"hello",
        {**sandbox.headers(), "Content-Type": "application/octet-stream"}).having(200)
    assert sandbox.run("stat -c %U /etc/motd; grep CapEff /proc/self/status").stdout.split() == [
        b"root", b"CapEff:", b"0" * 16]
    assert [event.get("user") for event in module_operator.events(sandbox.id, "job.start")] == [
        None, "root", None, "root", None]
    written = ann("POST", "/files?path=own&username=root", b"", sandbox.headers())
    assert written.having(200).json[0]["path"] == "/root/own"
    assert sandbox.run("pwd", **AS_ROOT).stdout == b"/root\n"


@pytest.mark.extended
def test_sudo_gives_roots_few_capabilities_and_only_where_root_is_granted(operator):
    policy = operator.write("bob.yaml", {"root": True, "intent": "build"})
    operator.serve({**tenant("bob", policy=policy, images=["dev"]),
                    **tenant("eve", images=["dev"])})
    sandbox = operator.client("bob").create("dev")
    outcome = sandbox.run("id -un; sudo sh -c 'id -un; touch /usr/a; grep CapEff /proc/$$/status'")
    assert (outcome.stdout.split(), outcome.stderr) == (
        [b"user", b"root", b"CapEff:", b"00000000000004fb"], b"")
    assert sandbox.verdict()["findings"] == []
    refused = operator.client("eve").create("dev").run("sudo id -un")
    assert (refused.stdout, refused.end["exitCode"]) == (b"", 1)
