"""Pausing, forking and snapshots through the server."""
import json
import os

import pytest
from e2b_client import Sandbox
from harness import wait_until
from keyed_api import keyed_api
from operating import tenant
from saving import act, forks_of, metric, start_reader, state_of, wakes_reader


def tenants(operator, **settings):
    policy = operator.write("policy.yaml", {"pausable": True, "publish": [8000], "memory": "256M"})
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
    assert metric(ann, "sandboxes") == 0 and metric(ann, "sandboxes_paused") == 1
    for action in "timeout", "fork", "snapshots":
        act(sandbox, action).having(409)
    ann("PUT", f"/sandboxes/{sandbox.id}/network", {}).having(409)
    assert "is paused" in sandbox("GET", "/", port="8000").having(502).json["message"]

    bob = server.client("bob")
    for action in "connect", "pause", "fork", "snapshots":
        bob("POST", f"/sandboxes/{sandbox.id}/{action}", {}).having(404)
    for path in "sandboxes", "templates":
        bob("DELETE", f"/{path}/{sandbox.id}").having(404)
    for client in ann, bob:
        client.try_create(sandbox.id).having(404)
    assert b"belongs to a server" in server.mvbox("resume", sandbox.id).stderr

    others = [ann.create() for _ in range(3)]
    act(sandbox, "connect").having(429)
    others[0].kill()
    act(sandbox, "connect").having(201)
    assert sandbox.run("echo $A").stdout == b"kept\n" and wakes_reader(sandbox, pid)

    act(sandbox, "pause").having(204)
    counted = metric(ann, "record_bytes")
    sandbox.kill()
    assert metric(ann, "record_bytes") >= counted > 0
    assert not (server.folder / "home/saves" / sandbox.id).exists()
    assert b"intact" in server.mvbox("audit", "verify", sandbox.id).stdout


@pytest.mark.extended
def test_a_tenant_whose_policy_does_not_grant_it_cannot_save(server):
    cy = server.client("cy")
    assert "'pausable'" in cy.try_create(autoPause=True).having(501).json["message"]
    sandbox = cy.create()
    for action in "pause", "fork", "snapshots":
        assert "'pausable'" in act(sandbox, action).having(501).json["message"]
    sandbox("GET", "/health").having(204)
    sandbox.kill()


@pytest.mark.extended
def test_a_sandbox_pauses_when_its_time_is_up_and_a_request_resumes_it(ann):
    sandbox = ann.create(timeout=0, autoPause=True, autoResume={"enabled": True})
    wait_until(lambda: state_of(sandbox) == "paused")
    sandbox.run("echo mine >file; httpd -p 8000")
    for port, path in ("49983", "/files?path=file"), ("8000", "/file"):
        act(sandbox, "timeout", timeout=0).having(204)
        wait_until(lambda: state_of(sandbox) == "paused")
        Sandbox(ann, sandbox.id, "0" * 64)("GET", path, port=port).having(
            403 if port == "8000" else 401)
        assert state_of(sandbox) == "paused"
        assert sandbox("GET", path, port=port).having(200).body == b"mine\n"
        assert state_of(sandbox) == "running"


@pytest.mark.extended
def test_a_stalled_download_does_not_cost_a_sandbox_its_automatic_pause(ann):
    sandbox = ann.create(autoPause=True)
    sandbox.run("head -c 50000000 /dev/zero >large")
    reader = sandbox.again()
    with reader.client.open("GET", "/files?path=large", None, reader.headers()) as download:
        assert download.read(1) == b"\0"
        act(sandbox, "timeout", timeout=0).having(204)
        wait_until(lambda: state_of(sandbox) != "running")
    act(sandbox, "connect").having(201)
    assert sandbox.run("wc -c <large").stdout == b"50000000\n"


@pytest.mark.extended
def test_requests_at_once_resume_it_once_and_its_idempotency_key_still_holds(server, ann):
    def create():
        headers = {"X-API-Key": ann.key, "Idempotency-Key": "once"}
        return ann("POST", "/sandboxes", {"templateID": "base"}, headers).having(201).json

    made = create()
    sandbox = Sandbox(ann, made["sandboxID"], made["envdAccessToken"])
    act(sandbox, "pause").having(204)
    assert create()["sandboxID"] == sandbox.id
    clients = [server.client("ann") for _ in range(3)]
    for client in clients:
        client.connection.request("POST", f"/sandboxes/{sandbox.id}/connect",
                                  headers={"X-API-Key": ann.key})
    assert sorted(client.connection.getresponse().status for client in clients) == [200, 200, 201]


def test_forks_count_against_the_quota_and_each_has_its_own_outcome(server, ann):
    parent = ann.create()
    pid = start_reader(parent)
    *made, refused = act(parent, "fork", count=3).having(201).json
    assert refused["error"]["code"] == 429
    forks = forks_of(parent, made)
    assert all(wakes_reader(each, pid) for each in [*forks, parent])
    wait_until(lambda: os.listdir(server.folder / "home/saves") == [".bases"])


@pytest.mark.extended
def test_a_snapshot_is_a_template_of_its_tenant(server, ann):
    first = ann.create(envVars={"A": "1", "B": "1"})
    first.write("file", b"prepared").having(200)
    snapshot = act(first, "snapshots", name="ready").having(201).json
    first.kill()
    assert ann("GET", "/snapshots?name=ready").json == [snapshot]
    bob = server.client("bob")
    assert bob("GET", "/snapshots").json == []
    for template in "ready", snapshot["snapshotID"]:
        bob.try_create(template).having(404)
        bob("DELETE", f"/templates/{template}").having(404)
        built = ann.create(template, envVars={"B": "2"})
        assert built.run("echo $A $B $(cat file)").stdout == b"1 2 prepared\n"
    later = act(built, "snapshots", name="ready").having(201).json
    assert ann("GET", "/snapshots").json == [later] != [snapshot]
    ann("DELETE", "/templates/ready:default").having(204)
    ann.try_create("ready").having(404)
    assert built.read("file").body == b"prepared"


@pytest.mark.extended
def test_a_snapshot_whose_client_has_left_is_listed(server, ann):
    sandbox, leaver = ann.create(), server.client("ann")
    leaver.connection.request("POST", f"/sandboxes/{sandbox.id}/snapshots",
                              json.dumps({"name": "left"}), {"X-API-Key": ann.key})
    wait_until(lambda: server.events(sandbox.id, "sandbox.saving"))
    leaver.vanish()
    wait_until(lambda: ann("GET", "/snapshots?name=left").json)
    ann("DELETE", "/templates/left").having(204)


@pytest.mark.extended
def test_saves_have_a_quota_and_an_expiry_for_each_tenant(operator):
    def limited(name, **limits):
        policy = operator.write(f"{name}.yaml", {"pausable": True, "memory": "256M", **limits})
        return tenant(name, policy=policy)

    operator.serve({**limited("ann", **{"save-quota": "8M"}),
                    **limited("bob", **{"save-expiry": "2s"})})
    large, bob = operator.client("ann").create(), operator.client("bob")
    large.run("head -c 10000000 /dev/urandom >large")
    for action in "pause", "fork", "snapshots":
        assert "save-quota" in act(large, action).having(429).json["message"]
    assert large.run("wc -c <large").stdout == b"10000000\n"

    brief = bob.create()
    act(brief, "snapshots").having(201)
    act(brief, "pause").having(204)
    wait_until(lambda: os.listdir(operator.folder / "home/saves") == [".bases"])
    assert "save-expiry" in act(brief, "connect").having(404).json["message"]
    assert bob("GET", "/snapshots").json == []


@pytest.mark.extended
def test_closed_hosts_stay_closed_and_a_resume_needs_the_policy_of_its_day(operator, mocks):
    hosts = [f"mock.test:{mock.server_port}" for mock in mocks]
    settings = {"pausable": True, "memory": "256M", "resolve": ["mock.test=127.0.0.1"]}
    ann = tenant("ann", policy=operator.write("ann.yaml", {**settings, "allow": hosts}), pool=1)
    operator.serve(ann)
    operator.server.expect("is ready")
    client = operator.client("ann")
    sandbox = client.create()
    client("PUT", f"/sandboxes/{sandbox.id}/network", {"allowOut": hosts[:2]}).having(204)
    copies = [*forks_of(sandbox, act(sandbox, "fork").having(201).json),
              client.create(act(sandbox, "snapshots").having(201).json["snapshotID"])]
    act(sandbox, "pause").having(204)
    for copy in copies:
        copy.run(f"for it in {' '.join(hosts)}; do wget -qO- http://$it/; done")
    assert [mock.visits for mock in mocks] == [2, 2, 0]

    operator.write("ann.yaml", {**settings, "memory": "128M", "allow": hosts})
    assert "no longer allows" in act(sandbox, "connect").having(403).json["message"]
    assert state_of(sandbox) == "paused"
    operator.write("ann.yaml", {**settings, "allow": hosts[1:]})
    act(sandbox, "connect").having(201)
    sandbox.run(f"for it in {' '.join(hosts)}; do wget -qO- http://$it/; done")
    assert [mock.visits for mock in mocks] == [2, 3, 0]


@pytest.mark.extended
def test_hosts_of_a_request_are_narrowed_by_a_later_request_and_by_the_policy(operator, mocks):
    hosts = [f"mock.test:{mock.server_port}" for mock in mocks]
    settings = {"pausable": True, "memory": "256M", "resolve": ["mock.test=127.0.0.1"]}
    wide = [host.replace("mock", "*") for host in hosts]
    operator.serve(tenant("ann", policy=operator.write("ann.yaml", {**settings, "allow": wide})))
    client = operator.client("ann")
    sandbox = client.create(network={"allowOut": wide[:2]})
    copy = client.create(act(sandbox, "snapshots").having(201).json["snapshotID"],
                         network={"allowOut": hosts[:1]})
    act(sandbox, "pause").having(204)
    operator.write("ann.yaml", {**settings, "allow": wide[1:]})
    act(sandbox, "connect").having(201)
    for each, visits in (copy, [1, 0, 0]), (sandbox, [0, 1, 0]):
        before = [mock.visits for mock in mocks]
        each.run(f"for it in {' '.join(hosts)}; do wget -qO- http://$it/; done")
        assert [mock.visits - earlier for mock, earlier in zip(mocks, before)] == visits


@pytest.mark.extended
def test_a_secret_is_in_no_save_and_a_resumed_sandbox_has_its_new_value(operator, tmp_path):
    old, new = "sk-" + os.urandom(8).hex(), "sk-" + os.urandom(8).hex()
    with keyed_api(tmp_path) as api:
        (tmp_path / "key").write_text(old)
        policy = operator.write("policy.yaml", {
            **api.settings, "pausable": True, "memory": "128M", "cold": True,
            "start-timeout": "10m", "secret-file": {"KEY": "key"},
            "secret": [{"name": "KEY", "host": api.host}]})
        operator.serve(tenant("ann", policy=policy, images=["python"]))
        sandbox = operator.client("ann").create("python")
        sandbox.run(api.call)
        act(sandbox, "pause").having(204)
        save = operator.folder / "home/saves" / sandbox.id
        assert not any(old.encode() in (save / name).read_bytes()
                       for name in ("save.json", "state.json", "memory"))
        (tmp_path / "key").write_text(new)
        act(sandbox, "connect").having(201)
        sandbox.run(api.call)
        assert api.keys == [old, new]
