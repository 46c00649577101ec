"""Pausing, forking and snapshots through the server, and an upgrade of the server itself."""
import json
import os
import signal
import socket

import pytest
from e2b_client import Sandbox
from harness import install, wait_until
from operating import tenant


def tenants(operator, **settings):
    policy = operator.write("policy.yaml", {"pausable": True})
    return {**tenant("ann", policy=policy, **settings), **tenant("bob", policy=policy),
            **tenant("cy")}


@pytest.fixture(scope="module")
def server(module_operator):
    module_operator.serve(tenants(module_operator, **{"max-sandboxes": 3}))
    return module_operator


@pytest.fixture
def ann(server):
    client = server.client("ann")
    yield client
    for row in client("GET", "/sandboxes").json:
        client("DELETE", f"/sandboxes/{row['sandboxID']}").having(204)


def act(sandbox, action, **body):
    return sandbox.client("POST", f"/sandboxes/{sandbox.id}/{action}", body)


def state_of(sandbox):
    return sandbox.client("GET", f"/sandboxes/{sandbox.id}").having(200).json["state"]


def start_reader(sandbox):
    """Leaves a command running that waits for a line, and returns its pid."""
    other = sandbox.again()
    pid = next(other.start("read line; echo $line >heard", stdin=True))["event"]["start"]["pid"]
    other.client.vanish()
    return pid


def wakes_reader(sandbox, pid):
    body = {"process": {"pid": pid}, "input": {"stdin": "aGkK"}}
    sandbox("POST", "/process.Process/SendInput", body).having(200)
    return sandbox.run("until [ -s heard ]; do sleep 0.1; done; cat heard").stdout == b"hi\n"


def test_a_paused_sandbox_takes_no_place_and_comes_back_to_its_tenant_alone(server, ann):
    sandbox = ann.create(envVars={"A": "kept"}, metadata={"job": "7"})
    pid = start_reader(sandbox)
    act(sandbox, "pause").having(204)
    act(sandbox, "pause").having(409)
    assert "is paused" in sandbox("GET", "/health").having(502).json["message"]
    assert [(row["state"], row["metadata"]) for row in ann("GET", "/sandboxes?state=paused").json
            ] == [("paused", {"job": "7"})]
    assert ann("GET", "/sandboxes?state=running").json == []
    assert sandbox.verdict()["verdict"] == "clean"
    server.client("bob")("POST", f"/sandboxes/{sandbox.id}/connect", {}).having(404)
    assert b"belongs to a server" in server.mvbox("resume", sandbox.id).stderr

    others = [ann.create() for _ in range(3)]
    act(sandbox, "connect").having(429)
    others[0].kill()
    act(sandbox, "connect").having(201)
    assert sandbox.run("echo $A").stdout == b"kept\n" and wakes_reader(sandbox, pid)

    act(sandbox, "pause").having(204)
    sandbox.kill()
    assert not (server.folder / "home/saves" / sandbox.id).exists()
    assert b"intact" in server.mvbox("audit", "verify", sandbox.id).stdout


def test_a_tenant_whose_policy_does_not_grant_it_cannot_save(server):
    cy = server.client("cy")
    assert "'pausable'" in cy.try_create(autoPause=True).having(501).json["message"]
    sandbox = cy.create()
    for action in "pause", "fork", "snapshots":
        assert "'pausable'" in act(sandbox, action).having(501).json["message"]
    sandbox("GET", "/health").having(204)
    sandbox.kill()


def test_a_sandbox_pauses_when_its_time_is_up_and_a_request_resumes_it(ann):
    sandbox = ann.create(autoPause=True, autoResume={"enabled": True})
    sandbox.write("file", b"mine").having(200)
    act(sandbox, "timeout", timeout=0).having(204)
    wait_until(lambda: state_of(sandbox) == "paused")
    assert sandbox.read("file").having(200).body == b"mine"
    assert state_of(sandbox) == "running"


def test_forks_count_against_the_quota_and_each_has_its_own_outcome(server, ann):
    parent = ann.create()
    pid = start_reader(parent)
    *made, refused = act(parent, "fork", count=3).having(201).json
    assert refused["error"]["code"] == 429
    forks = [Sandbox(ann, each["sandbox"]["sandboxID"], each["sandbox"]["envdAccessToken"])
             for each in made]
    assert all(wakes_reader(each, pid) for each in [*forks, parent])
    wait_until(lambda: os.listdir(server.folder / "home/saves") == [".bases"])


def test_a_snapshot_is_a_template_of_its_tenant(server, ann):
    first = ann.create(envVars={"A": "1", "B": "1"})
    first.write("file", b"prepared").having(200)
    snapshot = act(first, "snapshots", name="ready").having(201).json
    first.kill()
    assert ann("GET", "/snapshots?name=ready").json == [snapshot]
    for template in "ready", snapshot["snapshotID"]:
        server.client("bob").try_create(template).having(404)
        built = ann.create(template, envVars={"B": "2"})
        assert built.run("echo $A $B $(cat file)").stdout == b"1 2 prepared\n"
    ann("DELETE", "/templates/ready").having(204)
    ann.try_create("ready").having(404)
    assert built.read("file").body == b"prepared"


def test_an_upgrade_keeps_the_sandboxes_that_may_be_paused(operator, tmp_path):
    """The procedure of docs/deploy.md. The second server is another installation."""
    notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notices.bind(str(tmp_path / "notify"))
    config = operator.configure(tenants(operator), **{"drain-timeout": "1s"})
    operator.start("--config", config, NOTIFY_SOCKET=str(tmp_path / "notify"))
    assert notices.recv(100) == b"READY=1"
    ann = operator.client("ann")
    busy, napping, doomed = ann.create(), ann.create(), operator.client("cy").create()
    pid = start_reader(busy)
    snapshot = act(napping, "snapshots").having(201).json
    act(napping, "pause").having(204)
    before = ann("GET", f"/sandboxes/{busy.id}").json
    operator.server.process.send_signal(signal.SIGTERM)
    assert operator.server.process.wait() == 0
    assert {row["id"]: row["state"] for row in operator.json("ps")} == {
        busy.id: "paused", napping.id: "paused"}

    operator.prefix = install(tmp_path / "next")
    operator.start("--config", config)
    busy.client = napping.client = operator.client("ann")
    assert wakes_reader(busy, pid)
    after = busy.client("GET", f"/sandboxes/{busy.id}").json
    assert after["startedAt"][:18] == before["startedAt"][:18] and after["endAt"] > before["endAt"]
    assert state_of(napping) == "paused"
    assert busy.client("GET", "/snapshots").json == [snapshot]
    act(napping, "connect").having(201)
    assert "shut down" in json.dumps(operator.events(doomed.id, "sandbox.end"))
