"""A secret's file is read for each request, so its value changes in sandboxes that are running."""
import os
import signal

import pytest
from harness import children, memory_holds
from keyed_api import CALLER, keyed_api
from operating import tenant
from sandboxes import started
from test_mcp_protocol import connected

OLD, NEW = "sk-old-" + os.urandom(8).hex(), "sk-newer-" + os.urandom(8).hex()


def masks(*values):
    return " ".join("*" * len(value) for value in values)


@pytest.fixture
def api(tmp_path):
    with keyed_api(tmp_path) as server:
        yield server


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_text(OLD + "\n")
    return tmp_path / "key"


@pytest.fixture
def policy(operator, api, key):
    return operator.write("policy.yaml", {
        **api.settings, "memory": "128M", "cold": True, "start-timeout": "10m",
        "secret-file": {"KEY": key.name},
        "secret": [{"name": "KEY", "host": api.host, "headers": ["Authorization"]}]})


def test_server_rotates_a_secret_and_records_each_use(operator, api, key, policy):
    operator.serve(tenant("ann", policy=policy, images=["python"]))
    sandbox = operator.client("ann").create("python")
    assert sandbox.run(api.call).stdout.decode() == masks(OLD)

    key.with_name("next").write_text(f"\ufeff{NEW} \r\n\r\n")
    key.with_name("next").replace(key)
    operator.reload(tenant("ann", policy=policy, images=["python"]))
    assert sandbox.run(api.call).stdout.decode() == masks(OLD, NEW)

    key.write_text("")
    sandbox.run(f"{api.call}; {api.call}")
    assert api.keys == [OLD, NEW, NEW, NEW] and sandbox.verdict()["verdict"] == "clean"
    used = operator.events(sandbox.id, "secret.used")
    assert [(it["name"], it["host"], it["method"], it["path"]) for it in used] == [
        ("KEY", "api.test", "GET", "/rows")] * 4
    assert len(operator.events(sandbox.id, "secret.rotated")) == 1
    stale, = operator.events(sandbox.id, "secret.stale")
    assert "must hold only the value" in stale["detail"]

    sandbox.run(api.call + ' -A "$KEY"')
    assert len(api.keys) == 4
    assert [it["rule"] for it in sandbox.verdict()["findings"]] == ["secret.misuse"]
    record = (operator.records / sandbox.id / "events.jsonl").read_text()
    assert OLD not in record and NEW not in record


@pytest.mark.extended
def test_run_outlives_sighup_and_uses_the_new_value(operator, api, key, policy):
    operator.callback(operator.mvbox.end_all)
    task = operator.mvbox.start(*CALLER, "--policy", policy, "--timeout", "10m", "sh", "-c",
                                f"{api.call}; echo; read line; {api.call}")
    assert task.stdout.readline().decode() == masks(OLD) + "\n"
    key.write_text(NEW)
    task.send_signal(signal.SIGHUP)
    assert task.communicate(b"\n")[0].decode() == masks(OLD, NEW)
    assert (task.returncode, api.keys) == (0, [OLD, NEW])


@pytest.mark.extended
def test_mcp_outlives_sighup_and_uses_the_new_value(operator, api, key, policy):
    with connected(operator, "2025-03-26", *CALLER, "--policy", policy) as peer:
        peer.call("run_command", command=api.call)
        key.write_text(NEW)
        peer.process.send_signal(signal.SIGHUP)
        peer.call("run_command", command=api.call)
    assert api.keys == [OLD, NEW]


@pytest.mark.root
@pytest.mark.unsanitized
def test_only_the_gateway_of_a_started_sandbox_holds_a_files_values(operator, api, key, policy):
    with started(operator.mvbox, *CALLER, "--policy", policy) as box:
        broker = box.row()["pid"]
        box.shell(api.call)
        key.write_text(NEW)
        os.kill(broker, signal.SIGHUP)
        assert box.shell(api.call).stdout.decode() == masks(OLD, NEW)
        processes = {"broker": broker, **children(broker)}
        for value in OLD, NEW:
            assert [name for name, pid in processes.items()
                    if memory_holds(pid, value.encode())] == ["mvbox-gateway"]


@pytest.mark.native
@pytest.mark.parametrize("content, flag, message", [
    (b"a\nb\n", "KEY=key", "must hold only the value"),
    (b"KEY=sk-1\n", "KEY=key", "remove the name and the ="),
    (b'"sk-1" \r\n', "KEY=key", "remove the quotes"),
    ("sk-1\u00a0".encode(), "KEY=key", "remove the no-break space"),
    (b"a" * 16384 + b" " * 99 + b"a", "KEY=key", "1 to 16384 bytes"),
    ("sk-1".encode("utf-16"), "KEY=key", "in UTF-8"),
    (b"a" * 16385, "KEY=key", "1 to 16384 bytes"),
    (b"", "KEY=sk-typed-here", "cannot read the --secret-file of KEY: No such file"),
    (b"", "KEY=.", "not a plain file"),
    (b"", "sk-typed-here", "needs NAME=FILE"),
    (b"sk-1", "KYE=key", "names KYE, which is no secret"),
], ids=range(11))
def test_unusable_file_is_refused_without_being_quoted(operator, key, content, flag, message):
    key.write_bytes(content)
    done = operator.mvbox.run("--secret", "KEY@api.test", "--secret-file", flag, "true")
    assert done.returncode == 125 and message in done.stderr.decode() and b"sk-" not in done.stderr
