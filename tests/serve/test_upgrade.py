"""The procedure for an upgrade in docs/deploy.md. The next server is another installation."""
import json
import shutil
import signal
import socket
from datetime import datetime

import pytest
from harness import install, wait_until
from operating import tenant
from saving import act, metric, start_reader, state_of, wakes_reader


def configure(operator, drain, policy=(), **limits):
    path = operator.write("policy.yaml", {"pausable": True, "memory": "256M", **dict(policy)})
    return operator.configure({**tenant("ann", policy=path, **limits), **tenant("cy")},
                              **{"drain-timeout": drain})


def stop(operator):
    operator.server.process.send_signal(signal.SIGTERM)
    assert operator.server.process.wait() == 0


def test_an_upgrade_keeps_the_sandboxes_that_may_be_paused(operator, tmp_path):
    config = configure(operator, "1s")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(tmp_path / "notify"))
        operator.start("--config", config, NOTIFY_SOCKET=str(tmp_path / "notify"))
        assert notices.recv(100, socket.MSG_DONTWAIT) == b"READY=1"
    ann = operator.client("ann")
    busy, napping, doomed = ann.create(), ann.create(), operator.client("cy").create()
    pid = start_reader(busy)
    snapshot = act(napping, "snapshots").having(201).json
    act(napping, "pause").having(204)
    before = ann("GET", f"/sandboxes/{busy.id}").json
    stop(operator)
    assert {row["id"]: row["state"] for row in operator.json("ps")} == {
        busy.id: "paused", napping.id: "paused"}

    operator.prefix = install(tmp_path / "next")
    operator.start("--config", config)
    ann = busy.client = napping.client = operator.client("ann")
    assert wakes_reader(busy, pid)
    after = ann("GET", f"/sandboxes/{busy.id}").json
    moved = datetime.fromisoformat(after["startedAt"]) - datetime.fromisoformat(before["startedAt"])
    assert abs(moved.total_seconds()) < 1 and after["endAt"] > before["endAt"]
    assert state_of(napping) == "paused"
    assert ann("GET", "/snapshots").json == [snapshot]
    act(napping, "connect").having(201)
    assert "shut down" in json.dumps(operator.events(doomed.id, "sandbox.end"))
    busy.kill()
    assert b"intact" in operator.mvbox("audit", "verify", busy.id).stdout


@pytest.mark.extended
def test_a_drain_waits_for_a_request_and_its_command_goes_on_with_the_old_image(operator, tmp_path):
    config = configure(operator, "1h")
    operator.prefix = install(tmp_path / "installed")
    operator.start("--config", config)
    ann = operator.client("ann")
    idle, busy = ann.create(), ann.create()
    stream = busy.again().start("read line; echo $line >heard", stdin=True)
    pid = next(stream)["event"]["start"]["pid"]
    operator.server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: metric(ann, "sandboxes_paused") == 1)
    assert idle("GET", "/health").having(503).headers["Retry-After"]
    assert idle.verdict()["state"] == "paused"
    act(busy, "fork").having(503)
    assert busy.run("echo still").stdout == b"still\n"
    stop(operator)
    assert "was paused" in next(stream)["error"]["message"]

    shutil.rmtree(operator.prefix)
    install(operator.prefix)
    with open(operator.prefix / "share/mvbox/images/base/root.erofs", "ab") as image:
        image.write(bytes(2 << 20))
    operator.environment["MVBOX_CACHE"] = str(tmp_path / "empty")
    operator.start("--config", config)
    busy.client = operator.client("ann")
    wait_until(lambda: metric(busy.client, "sandboxes_paused") == 0)
    assert wakes_reader(busy, pid)


@pytest.mark.extended
@pytest.mark.parametrize("saved_last", [0, 1])
def test_newer_sandbox_for_which_the_next_server_has_no_room_stays_paused(operator, saved_last):
    operator.start("--config", configure(operator, "1h"))
    ann = operator.client("ann")
    first, waiting = both = ann.create(), ann.create()
    both[saved_last].run("dd if=/dev/urandom of=large bs=1M count=32")
    stop(operator)
    operator.start("--config", configure(operator, "1h", **{"max-sandboxes": 1}))
    assert waiting.id in operator.server.expect("was not resumed")
    ann = waiting.client = first.client = operator.client("ann")
    assert [state_of(first), state_of(waiting)] == ["running", "paused"]
    waiting("GET", "/health").having(429)
    first.kill()
    waiting("GET", "/health").having(204)


@pytest.mark.extended
def test_a_sandbox_that_cannot_be_saved_is_served_until_the_drain_is_over(operator):
    operator.start("--config", configure(operator, "1h", {"save-quota": "1M"}))
    sandbox = operator.client("ann").create()
    sandbox.run("head -c 2000000 /dev/urandom >large")
    operator.server.process.send_signal(signal.SIGTERM)
    assert "save-quota" in operator.server.expect("was not paused")
    assert sandbox.run("echo still").stdout == b"still\n"
    stop(operator)
    assert "could not be saved" in operator.events(sandbox.id, "sandbox.end")[0]["reason"]
