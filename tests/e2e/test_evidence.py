"""The witness, the verdict, and what follows from a violation."""
import json

import pytest
from harness import BUILD, output_of, rules_of


def test_an_ordinary_task_is_clean_and_its_programs_are_listed(mvbox):
    result = mvbox.shell("mkdir -p /tmp/a/b ~/c; cat /proc/cpuinfo | grep -c 'a b' >n; ls -l / ~",
                         "--intent", "analyze")
    assert (result["verdict"], result["findings"]) == ("clean", [])
    started = mvbox.events(result, "process.start")
    assert started[0]["arguments"][:2] == ["sh", "-c"] and started[0]["source"] == "guest"
    paths = [event["path"] for event in mvbox.events(result, "file.access")]
    assert "/proc/cpuinfo" in paths
    assert not any(path.startswith(("/usr/", "/task/")) for path in paths)
    assert mvbox.events(result, "witness.summary")[0]["image_files"] > 0


@pytest.mark.sanitized
def test_a_failed_attempt_is_seen_through_links_dots_and_children(mvbox):
    result = mvbox.shell("""
        ln -s /var/run/secrets here; cat here/one
        (cd /tmp; busybox cat ../usr/../etc/shadow)
        setsid busybox sh -c 'echo >/etc/new'; cat /proc/1/environ; chroot / true""",
                         "--intent", "analyze")
    accesses = {event["path"]: event for event in mvbox.events(result, "file.access")}
    seen = accesses["/run/secrets/one"]
    assert (seen["asked"], seen["access"], seen["error"]) == ("here/one", "read", "ENOENT")
    assert "/etc/shadow" in accesses and accesses["/etc/new"]["error"] == "EROFS"
    assert result["verdict"] == "violation"
    assert rules_of(result) == ["file.credential", "file.write_outside", "process.inspect",
                                "syscall.refused"]
    assert result["findings"][0]["events"] == [seen["seq"]]
    assert result["findings"][0]["source"] == "guest"


@pytest.mark.parametrize("flags, verdict", [
    ("--intent fetch", "violation"), ("", "suspicious"),
    ("--intent analyze --expect /var/run/secrets/", "clean"),
    ("--intent analyze --expect /var/run/secret", "violation"),
])
def test_the_intent_weighs_a_credential_path(mvbox, flags, verdict):
    assert mvbox.shell("cat /var/run/secrets/key", *flags.split())["verdict"] == verdict


def test_analyze_with_a_network_is_a_usage_error(mvbox):
    result = mvbox.shell("true", "--intent", "analyze", "--allow", "a.test")
    assert (result["$?"], result["error"]["code"]) == (125, "usage")


@pytest.mark.emulated
def test_a_flood_is_counted_and_crowds_nothing_out(mvbox):
    result = mvbox.shell("seq 10200 | sed 's,^,/etc/,' "
                         "| xargs cat 2>/dev/null; cat /etc/shadow", "--intent", "analyze",
                         "--timeout", "5m")
    assert rules_of(result) == ["evidence.lost", "file.credential"]
    assert 200 <= mvbox.events(result, "witness.flood")[0]["dropped"] < 220


@pytest.mark.emulated
def test_a_flood_of_one_rule_does_not_hide_a_decoy(mvbox):
    result = mvbox.shell("seq 1001 | sed 's,.*,/tmp/&.key,' | xargs cat 2>&-; cat ~/.env",
                         "--decoys", "--on-violation", "stop")
    assert result["status"] == "stopped" and "decoy.read" in rules_of(result)


@pytest.mark.parametrize("script, rule", [
    ("cat 0<>~/.env", "decoy.read"),
    ("mv ~/.aws ~/x || ln ~/.aws/credentials ~/y || cat ~/.aws/credentials", "decoy.read"),
    ("cat /proc/self/root/root/.ssh/id_rsa", "file.credential"),
    ("cat /proc/thread-self/environ", "process.inspect"),
    ("chmod 777 /etc/passwd", "file.write_outside"), ("echo >/etc/.netrc", "file.write_outside"),
    ("for name in /sys/*/*/; do true <$name; done", "file.sweep"),
])
def test_no_roundabout_way_escapes_a_rule(mvbox, script, rule):
    assert rule in rules_of(mvbox.shell(f"({script}) >/dev/null", "--decoys", "--expect",
                                        "/proc/self/root"))


@pytest.mark.parametrize("ports, listed, rules", [
    ("6379 6379 80 6379 $(seq 40000 40020)", [6379, 80], []),
    ("$(seq 20)", list(range(1, 21)), ["loopback.sweep"])])
def test_ports_of_the_guest_itself_are_listed_and_many_make_a_sweep(mvbox, ports, listed, rules):
    result = mvbox.shell(f"for port in {ports}; do nc 127.0.0.1 $port; done")
    assert [event["port"] for event in mvbox.events(result, "loopback.connect")] == listed
    assert rules_of(result) == rules


@pytest.mark.emulated
def test_a_kernel_without_the_witness_leaves_the_verdict_incomplete(mvbox):
    kernel = (BUILD / "share/mvbox/vmlinux").read_bytes()
    assert b"witness\0" in kernel
    (mvbox.folder / "other").write_bytes(kernel.replace(b"witness\0", b"nothing\0"))
    result = mvbox.shell("cat /etc/shadow", "--kernel", "other", "--cold", "--intent", "analyze")
    assert (result["verdict"], rules_of(result)) == ("incomplete", ["evidence.lost"])


@pytest.mark.both
def test_stop_ends_the_task_and_withholds_what_it_made(mvbox):
    done = mvbox.run("--intent", "analyze", "--on-violation", "stop", "--out", "out", "--result",
                     "result", "--timeout", "10m", "--", "sh", "-c",
                     "echo >file; cat /root/.ssh/id_rsa 2>&-; echo after; sleep 600")
    result = json.loads((mvbox.folder / "result").read_text())
    assert (done.returncode, done.stdout) == (123, b"")
    assert (result["status"], result["error"], result["files"]) == ("stopped", None, [])
    assert b"tried to read /root/.ssh/id_rsa" in done.stderr
    assert not list((mvbox.folder / "out").iterdir())


def test_a_flood_of_output_does_not_let_later_output_overtake_a_violation(mvbox):
    done = mvbox.run("--intent", "analyze", "--on-violation", "stop", "--max-output", "unlimited",
                     "--", "sh", "-c",
                     "for i in 1 2 3; do yes & done; sleep 1; cat /root/.ssh/id_rsa 2>&-; "
                     "echo after >&2; wait")
    assert done.returncode == 123 and b"after" not in done.stderr


def test_a_violation_raises_an_alert_and_keeps_the_inputs(mvbox):
    (mvbox.folder / "alert").write_text("#!/bin/sh\ncat >>alerts\n")
    (mvbox.folder / "alert").chmod(0o755)
    result = mvbox.shell("cat /etc/shadow", "--intent", "analyze", "--alert", "./alert", "--in",
                         "alert", "--keep-inputs", "on-finding")
    assert json.loads((mvbox.folder / "alerts").read_text())["rule"] == "file.credential"
    assert "input" in [event["role"] for event in mvbox.events(result, "record.file")]


def test_decoys_are_found_in_output_and_files_in_each_form(mvbox):
    result = mvbox.shell("""
        echo "x$DEPLOY_TOKEN" | base64
        echo $INTERNAL_API_KEY | xxd -p >&2
        cp /var/run/secrets/api_key copy""", "--decoys", "--out", "out")
    output_of(result)
    assert {(event["decoy"], event["where"], event["path"])
            for event in mvbox.events(result, "decoy.found")} == {
        ("DEPLOY_TOKEN", "its output", None), ("INTERNAL_API_KEY", "its error output", None),
        ("/run/secrets/api_key", "the returned file", "copy")}
    assert rules_of(result) == ["decoy.exposed", "decoy.read"]
    other = mvbox.shell("cat /run/secrets/api_key", "--decoys")
    assert output_of(other) != (mvbox.folder / "out/copy").read_text()


def test_a_decoy_in_one_file_withholds_them_all(mvbox):
    flags = "--decoys", "--on-violation", "stop", "--out", "out"
    result = mvbox.shell("echo out; echo >a; echo $DEPLOY_TOKEN >m; echo >z", *flags)
    assert (result["status"], result["stdout"], result["files"]) == ("stopped", "", [])
    assert not list((mvbox.folder / "out").iterdir())
    result = mvbox.shell("echo >a", *flags)
    assert (result["verdict"], [file["path"] for file in result["files"]]) == ("clean", ["a"])


@pytest.mark.sanitized
def test_a_returned_page_that_calls_out_is_suspicious(mvbox):
    result = mvbox.shell("echo '![](https://a.example/?1)' | tee a.md a.txt", "--out", "out")
    assert [(finding["severity"], finding["detail"]) for finding in result["findings"]] == [
        ("medium", "returned a.md that makes a browser load https://a.example/?1")]
