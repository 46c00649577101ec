"""What a pause and a fork do to a sandbox's terminal, connections, secrets and user."""
import os
import signal
import socketserver
import subprocess
import threading

import pytest
from harness import TOP, output_of, rules_of, tool, wait_until
from keyed_api import CALLER, keyed_api
from sandboxes import Box, started
from screens import Screen
from servers import Authority
from test_jail import as_user  # noqa: F401

pytestmark = pytest.mark.extended


def pause_and_resume(box):
    for command in "pause", "resume":
        done = box.mvbox(command, box.id)
        assert done.returncode == 0, done.stderr


class Sink(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read(7000)
        self.wfile.write(b"taken")
        self.rfile.read()


@pytest.fixture
def sink():
    """The port of a server on loopback."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Sink) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_shell_on_a_terminal_is_taken_up_again_at_the_new_terminals_size(mvbox):
    with started(mvbox, "--pausable") as box:
        with Screen(mvbox, "exec", box.id, "-t", "--env", "PS1=ready>", "--", "sh") as screen:
            screen.expect(b"ready>")
            screen.type(b"kept=41\n", b"ready>")
            pause_and_resume(box)
            screen.expect(b"--attach ")
            number = screen.expect(b"'").split()[0].decode()
            assert screen.end() == 125
        with Screen(mvbox, "exec", box.id, "-t", "--attach", number) as screen:
            screen.resize(40, 90)
            screen.type(b"until [ \"$(stty size)\" = '40 90' ]; do :; done; echo $((kept + 1))\n",
                        b"42\r\n")
            screen.type(b"exit 3\n", b"exit 3")
            assert screen.end() == 3


def test_a_connection_is_reset_and_the_bytes_that_it_sent_still_count(mvbox, sink):
    grants = ["--allow", f"sink.test:{sink}", "--resolve", "sink.test=127.0.0.1",
              "--max-sent", "10K"]
    send = f"(head -c 7000 /dev/zero; sleep 1000) | (nc sink.test {sink}; echo reset >ended)"
    with started(mvbox, "--pausable", *grants) as box:
        box.shell(f"{send} >answer 2>&1 & until [ -s answer ]; do sleep 0.1; done")
        pause_and_resume(box)
        again = box.result("--", "sh", "-c", "until [ -s ended ]; do sleep 0.1; done; "
                           f"head -c 7000 /dev/zero | nc sink.test {sink}; true")
        assert (output_of(again), rules_of(again)) == ("", ["egress.limit"])
        assert [event["bytes_sent"] for event in box.events("egress.allowed")] == [7000]
        assert box.events("egress.denied")[0]["reason"] == "limit"


def test_a_fork_has_placeholders_of_its_own_and_its_parents_value(mvbox, tmp_path):
    mvbox = mvbox.having(KEY="sk-the-real-value")
    with keyed_api(tmp_path) as api:
        grants = ["--secret", f"KEY@{api.host}", "--resolve", *api.settings["resolve"],
                  "--ca-file", *api.settings["ca-file"]]
        with started(mvbox, "--pausable", *CALLER, *grants) as box:
            box.shell("echo $KEY >inherited")
            child = Box(mvbox, mvbox("fork", box.id).stdout.decode().strip())
            try:
                assert len({each.shell("echo $KEY").stdout for each in (box, child)}) == 2
                output_of(child.result("--", "sh", "-c",
                                       f"{api.call} && KEY=$(cat inherited) && {api.call}"))
            finally:
                mvbox("kill", child.id)
        assert api.keys == 2 * ["sk-the-real-value"]


def test_a_program_that_has_loaded_the_tasks_ca_trusts_a_resumed_gateway(mvbox, tmp_path):
    (mvbox.folder / "key").write_text("sk-the-real-value")
    with keyed_api(tmp_path) as api:
        grants = ["--secret", f"KEY@{api.host}", "--secret-file", "KEY=key",
                  "--resolve", *api.settings["resolve"], "--ca-file", *api.settings["ca-file"]]
        with started(mvbox, "--pausable", *CALLER, *grants) as box:
            box.shell("cp $SSL_CERT_FILE loaded")
            pause_and_resume(box)
            os.kill(box.row()["pid"], signal.SIGHUP)  # which a --secret-file has it ignore
            output_of(box.result("--", "sh", "-c", f"{api.call} --cacert loaded"))
        assert api.keys == ["sk-the-real-value"]


def test_a_pause_waits_for_a_tool_and_a_resume_drops_one_that_the_policy_has_lost(mvbox):
    policy, program = mvbox.folder / "policy", mvbox.folder / "slow"
    program.write_text("#!/bin/sh\ntouch began; sleep 2; touch ended\n")
    program.chmod(0o755)
    policy.write_text("version: 1\npausable: true\ntool: {one: ./slow, other: ./slow}\n")
    with started(mvbox, "--policy", "policy", "--tool", "one=./slow") as box:
        box.shell("mvbox-call one </dev/null >/dev/null 2>&1 &")
        wait_until((mvbox.folder / "began").exists)
        policy.write_text(policy.read_text().replace("one: ./slow, ", ""))
        pause_and_resume(box)
        assert (mvbox.folder / "ended").exists()
        assert [box.exec("mvbox-call", name).returncode for name in ("one", "other")] == [127, 127]


def test_a_resume_is_refused_while_the_folder_of_its_relative_paths_is_gone(mvbox):
    within = mvbox.having()
    within.folder = mvbox.folder / "project"
    within.folder.mkdir()
    name = within("start", "--image", "base", "--pausable", "--out", "out").stdout.decode().strip()
    assert mvbox("pause", name).returncode == 0
    moved = within.folder.rename(mvbox.folder / "moved")
    assert b"project' back, for the sandbox's --out" in mvbox("resume", name).stderr
    moved.rename(within.folder)
    assert mvbox("stop", name).returncode == 0


def test_decoys_that_a_policy_gains_during_a_pause_follow_no_link_of_the_tasks(mvbox):
    policy = mvbox.folder / "policy"
    policy.write_text(text := "version: 1\npausable: true\nroot: true\n")
    with started(mvbox, "--policy", "policy") as box:
        box.shell("mv /run /run.old; ln -s /sys/fs/cgroup /run")
        assert mvbox("pause", box.id).returncode == 0
        policy.write_text(text + "decoys: true\n")
        assert b"cannot mount /run for the decoys" in mvbox("resume", box.id).stderr
        policy.write_text(text)
        assert mvbox("resume", box.id).returncode == 0
        box.shell("rm /run; mv /run.old /run")
        policy.write_text(text + "decoys: true\n")
        pause_and_resume(box)
        assert rules_of(box.result("--", "cat", "/run/secrets/api_key")) == [
            "decoy.exposed", "decoy.read"]


def test_certificates_that_a_policy_gains_during_a_pause_follow_no_link_of_roots(mvbox, tmp_path):
    policy = mvbox.folder / "policy"
    policy.write_text(text := "version: 1\npausable: true\nroot: true\n")
    (mvbox.folder / "ca.pem").write_text(Authority(tmp_path).pem)
    with started(mvbox, "--policy", "policy") as box:
        box.shell("mkdir -p /etc/ssl; ln -s /proc/cmdline /etc/ssl/cert.pem")
        policy.write_text(text + "allow: [api.test]\nca-file: [ca.pem]\n")
        pause_and_resume(box)
        bundle, arguments = (box.shell(f"cat {path}").stdout
                             for path in ("$SSL_CERT_FILE", "/proc/cmdline"))
        assert b"CERTIFICATE" in bundle and arguments not in bundle


def test_an_ordinary_user_pauses_and_forks(as_user):  # noqa: F811
    with started(as_user, "--pausable") as box:
        box.shell("echo mine >file")
        pause_and_resume(box)
        child = Box(as_user, as_user("fork", box.id).stdout.decode().strip())
        assert child.shell("cat file").stdout == b"mine\n"
        assert as_user("kill", child.id).returncode == 0


@pytest.mark.native
def test_a_save_outlasts_its_host_unless_the_processor_has_lost_a_feature(mvbox, tmp_path):
    """Each step has a newly booted host, and the home is carried from one to the next."""
    def on_new_host(script, features=""):
        return tool(TOP / "scripts/with-kvm", "--emulate", "sh", "-ec", f"""
            cd /dev/shm; [ ! -e {tmp_path}/home.tar ] || tar -xf {tmp_path}/home.tar
            export MVBOX_HOME=$PWD/home MVBOX_CACHE=$PWD/cache MVBOX_ACCEL=kvm
            {script}
            tar -cSf {tmp_path}/home.tar home""", stdin=subprocess.DEVNULL, env={
                "PATH": f"{mvbox.prefix}/bin:/usr/bin:/bin", "WITH_KVM_FEATURES": features})

    on_new_host("""mvbox start --image base --pausable --cpus 2 --name nap
        mvbox exec nap -- sh -c 'echo mine >file; sleep 1000 >&- 2>&- &'
        mvbox pause nap""")
    assert "kept: it is from another processor" in on_new_host("! mvbox resume nap 2>&1", "-umip")
    assert on_new_host("""mvbox resume nap >/dev/null
        mvbox exec nap -- sh -c 'sleep 0.1; pidof sleep >/dev/null && cat file'
        mvbox stop nap; mvbox audit verify""").split() == ["mine", "clean", "1", "intact"]
