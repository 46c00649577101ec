"""--setup runs first, with hosts of its own, and the task then has its inputs and no way out."""
import json
import socket
import threading
from types import SimpleNamespace

import pytest
from harness import output_of, rules_of, status_of, tool
from sandboxes import Box, started

SMALL = ("--memory", "64M")


@pytest.fixture(scope="module")
def registry():
    """On loopback. It sends each client a script, and then waits for the client to hang up."""
    def serve(peer):
        with peer:
            peer.sendall(b"echo installed\n")
            while peer.recv(100):
                pass

    def accept():
        while True:
            try:
                peer = listener.accept()[0]
            except OSError:
                return
            mock.visits += 1
            threading.Thread(target=serve, args=[peer], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        mock = SimpleNamespace(
            visits=0, connect=f"nc packages.test {port}",
            flags=("--setup-allow", f"packages.test:{port}",
                   "--resolve", "packages.test=127.0.0.1"))
        # The download is left running, with its connection open.
        mock.install = (f"sleep 1000 | {mock.connect} >~/package & "
                        "until [ -s ~/package ]; do sleep 0.1; done")
        threading.Thread(target=accept, daemon=True).start()
        yield mock
        listener.shutdown(socket.SHUT_RDWR)


def test_task_uses_what_the_setup_fetched_and_is_clean_under_analyze(mvbox, registry, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/orders.csv").write_text("private\n")
    (tmp_path / "data/link").symlink_to("orders.csv")
    (tmp_path / "note").write_text("note\n")
    setup = registry.install + '; echo "files: $(ls /task), stdin: $(cat), variable: $REGION"'
    result = mvbox.shell("sh ~/package; cat data/link note -; echo $REGION; pidof nc sleep; true",
                         *SMALL, *registry.flags, "--setup", setup, "--intent", "analyze",
                         "--in", "data", "--in", "note", "--env", "REGION=north", input=b"typed\n")
    assert output_of(result) == "installed\nprivate\nnote\ntyped\nnorth\n"
    assert (result["verdict"], result["findings"]) == ("clean", [])

    record = mvbox.environment["MVBOX_HOME"] + "/audit/" + result["id"]
    assert open(record + "/setup-stdout").read() == "files: , stdin: , variable: \n"
    kinds = [json.loads(line)["type"] for line in open(record + "/events.jsonl")]
    steps = ["setup.start", "egress.opened", "egress.allowed", "setup.end", "task.input"]
    assert sorted(steps, key=kinds.index) == steps
    assert mvbox("audit", "verify", result["id"]).returncode == 0


def test_setup_and_task_are_each_blamed_for_their_own_attempts(mvbox, registry):
    (mvbox.folder / "tool").write_text("#!/bin/sh\necho called\n")
    (mvbox.folder / "tool").chmod(0o755)
    setup = f"""{registry.install}; cat /proc/kallsyms; nc api.test 443
                echo "key: $KEY, tool: $(mvbox-call orders)" >~/seen"""
    with started(mvbox.having(KEY="sk-0123456789"), *SMALL, *registry.flags, "--setup", setup,
                 "--secret", "KEY@api.test", "--resolve", "api.test=127.0.0.1",
                 "--tool", "orders=./tool") as box:
        first = box.result("--", "sh", "-c", "cat ~/seen; mvbox-call orders")
        assert (output_of(first), first["verdict"]) == ("key: , tool: \ncalled\n", "clean")
        assert box.events("job.start")[0]["job"] == 1

        visits = registry.visits
        second = box.result("--", "sh", "-c", f"cat /proc/kallsyms; {registry.connect}")
        assert rules_of(second) == ["egress.denied", "file.system"] and registry.visits == visits
        assert not any("setup" in finding for finding in second["findings"])

        whole = json.loads(mvbox("stop", "--json", box.id).stdout)
    of_setup = [finding for finding in whole["findings"] if finding.get("setup")]
    assert rules_of({"findings": of_setup}) == ["egress.denied", "file.system", "tool.denied"]
    assert all(finding["detail"].startswith("in its setup, ") for finding in of_setup)


@pytest.mark.parametrize("setup, flags, message", [
    (r"echo out; printf 'first\nno such \033package\n\n' >&2; exit 3", [],
     r"the setup failed with status 3: no such \x1bpackage"),
    pytest.param("sleep 1000", ["--setup-timeout", "0.1"],
                 "the setup timed out after 0.1 s: raise --setup-timeout",
                 marks=pytest.mark.extended),
])
def test_task_does_not_run_and_gets_no_input_after_a_setup_that_fails(mvbox, setup, flags, message):
    (mvbox.folder / "orders.csv").write_text("private\n")
    result = mvbox.shell("echo ran", *SMALL, "--in", "orders.csv", "--setup", setup, *flags)
    assert (result["$?"], result["stdout"]) == (125, "")
    assert (result["error"]["code"], result["error"]["message"]) == ("setup", message)
    assert mvbox.events(result, "task.input") == []


def test_broker_is_confined_during_the_setup_and_still_sends_a_workspace(mvbox, tmp_path):
    project = tmp_path / "project"
    tool("git", "init", "-q", project)
    tool("git", "-C", project, "remote", "add", "origin", "https://me:password@git.test/project")
    (project / "file").write_text("old\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        task = mvbox.start(*SMALL, "--json", "--workspace", project, "--keep-inputs", "always",
                           "--setup", f"nc packages.test {port} </dev/null",
                           "--setup-allow", f"packages.test:{port}",
                           "--resolve", "packages.test=127.0.0.1",
                           "sh", "-c", "cat file; grep -c git.test .git/config; echo new >file")
        listener.settimeout(600)
        with listener.accept()[0]:
            assert status_of(task.pid)["Seccomp"] == "2"
    result = json.loads(task.communicate()[0])
    assert output_of(result) == "old\n1\n"
    assert [change["path"] for change in result["changes"]] == ["file"]


@pytest.mark.both
@pytest.mark.extended
def test_resumed_and_forked_sandboxes_run_no_setup_and_lack_its_hosts(mvbox, registry):
    flags = *SMALL, *registry.flags, "--pausable", "--setup", registry.install
    with started(mvbox, *flags) as box:
        visits = registry.visits
        assert [mvbox(step, box.id).returncode for step in ("pause", "resume")] == [0, 0]
        fork = Box(mvbox, mvbox("fork", box.id).stdout.decode().strip())
        try:
            for each in box, fork:
                result = each.result("--", "sh", "-c", f"sh ~/package; {registry.connect}")
                assert (result["stdout"], rules_of(result)) == ("installed\n", ["egress.denied"])
        finally:
            mvbox("kill", fork.id)
    assert registry.visits == visits


@pytest.mark.both
@pytest.mark.extended
def test_roots_setup_changes_the_image_and_leaves_no_process(mvbox):
    setup = "echo $USER >/etc/made; setsid sleep 1000 </dev/null >/dev/null 2>&1 &"
    result = mvbox.shell("cat /etc/made; pidof sleep; true", *SMALL, "--root", "--setup", setup)
    assert (output_of(result), result["verdict"]) == ("root\n", "clean")


@pytest.mark.extended
def test_cell_imports_the_setups_version_of_a_preloaded_module(mvbox):
    setup = 'd=$(python3 -m site --user-site); mkdir -p $d; echo "mark = 42" >$d/numpy.py'
    result = mvbox.cell("import numpy; print(numpy.mark)", "--setup", setup)
    assert (output_of(result), result["interpreter"]) == ("42\n", "fresh")


@pytest.mark.native
@pytest.mark.parametrize("policy, flags, message", [
    (None, ["--setup-allow", "a.test"], "add --setup COMMAND"),
    ("", ["--setup", "true", "--setup-allow", "a.test"], "has no 'setup-allow'"),
    ("allow: [a.test]", ["--setup", "true", "--setup-allow", "a.test"], "has no 'setup-allow'"),
    ("setup-allow: [a.test]", ["--setup", "true", "--setup-allow", "b.test"], "would go beyond"),
    ("setup-allow: [a.test]", ["--allow", "a.test"], "has no 'allow'"),
    ("setup: make", ["--setup", "true"], "would go beyond"),
    ("setup-allow: ['*.test']", ["--setup", "true", "--setup-allow", "b.test", "--in", "absent"],
     "cannot read 'absent'"),
])
def test_policy_is_the_ceiling_of_a_setup(mvbox, policy, flags, message):
    (mvbox.folder / "policy.yaml").write_text(f"version: 1\n{policy}\n")
    done = mvbox.run(*([] if policy is None else ["--policy", "policy.yaml"]), *flags, "true")
    assert done.returncode == 125 and message in done.stderr.decode()
