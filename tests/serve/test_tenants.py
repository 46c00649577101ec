"""Keys, policies and quotas, and what one tenant can learn of another."""
import hashlib
import json
import re
from pathlib import Path

import pytest
from e2b_client import CODE_PORT, Client, Sandbox
from harness import children, wait_until
from operating import hash_of, key_of, tenant


@pytest.fixture(scope="module")
def scene(module_operator):
    """Ann has a sandbox, and Bob has none."""
    module_operator.serve({**tenant("ann"), **tenant("bob")},
                          **{"metrics-keys": [hash_of("monitor")]})
    return module_operator, module_operator.client("ann").create(metadata={"team": "red"})


def test_nothing_but_health_is_answered_without_a_key(scene):
    operator, sandbox = scene
    assert operator.client()("GET", "/health").having(200).json == {"status": "ok"}
    for client in operator.client(), operator.client("eve"):
        for method, path in [("POST", "/sandboxes"), ("GET", "/v2/sandboxes"), ("GET", "/metrics"),
                             ("DELETE", f"/sandboxes/{sandbox.id}"), ("GET", "/nothing")]:
            assert client(method, path).having(401).json["code"] == 401
    operator.client("monitor")("GET", "/sandboxes").having(401)
    for token in "", "0" * 64, key_of("ann"), hash_of("ann"):
        stranger = Sandbox(operator.client(), sandbox.id, token)
        stranger.read("/etc/passwd").having(401)
        stranger("POST", "/execute", {"code": "1"}, CODE_PORT).having(401)


def test_another_tenant_cannot_tell_a_sandbox_from_none(scene):
    operator, sandbox = scene
    bob, absent = operator.client("bob"), "0" * 16
    assert bob("GET", "/v2/sandboxes").json == []
    for method, route in [("GET", ""), ("DELETE", ""), ("POST", "/connect"), ("POST", "/timeout"),
                          ("GET", "/verdict"), ("GET", "/events")]:
        hers, nobodys = (bob(method, f"/sandboxes/{name}{route}").having(404).body.decode()
                         for name in (sandbox.id, absent))
        assert hers == nobodys.replace(absent, sandbox.id)
    his = bob.create()
    Sandbox(bob, sandbox.id, his.token).read("/etc/passwd").having(401)
    his.kill()
    for route in "", "/verdict", "/events":
        reply = sandbox.client("GET", f"/sandboxes/{his.id}{route}").having(404)
        assert reply.json["message"] == f"there is no sandbox '{his.id}'"
    assert sandbox.run("echo alive").stdout == b"alive\n"


def test_metrics_show_a_tenant_only_itself(scene):
    operator, _ = scene
    own = operator.client("ann")("GET", "/metrics").having(200).body.decode()
    assert 'mvbox_sandboxes{tenant="ann"} 1\n' in own and "bob" not in own
    bearer = {"Authorization": f"Bearer {key_of('monitor')}"}
    everything = operator.client()("GET", "/metrics", None, bearer).having(200).body.decode()
    assert 'mvbox_sandboxes{tenant="bob"} 0\n' in everything and "mvbox_draining 0\n" in everything
    sample = r'mvbox_\w+(\{\w+="\w+"\})? [\d.]+'
    for line in everything.splitlines():
        assert re.fullmatch(rf"# HELP mvbox_\w+ .+|# TYPE mvbox_\w+ (gauge|counter)|{sample}", line)


def test_ps_kill_and_audit_list_filter_by_tenant(scene):
    operator, hers = scene
    his = operator.client("bob").create()
    assert [(row["id"], row["tenant"]) for row in operator.json("ps", "--tenant", "bob")] == [
        (his.id, "bob")]
    assert operator.mvbox("kill", "--tenant", "bob", hers.id).returncode == 125
    assert operator.mvbox("kill", "--tenant", "bob").returncode == 0
    assert b"ended by 'mvbox kill'" in his.read("x").having(502).body
    assert hers.id.encode() in operator.mvbox("ps", "--tenant=ann").stdout
    records = operator.json("audit", "list", "--tenant", "ann")
    assert [(row["id"], row["labels"]) for row in records] == [(hers.id, {"team": "red"})]


def test_a_reload_revokes_a_key_with_its_tokens_and_streams(operator):
    new_key, new_hash = operator.mvbox("serve", "key").stdout.decode().split()
    assert re.fullmatch("e2b_[0-9a-f]{48}", new_key)
    assert new_hash == "sha256:" + hashlib.sha256(new_key.encode()).hexdigest()
    server = operator.serve({**tenant("ann"), **tenant("bob")})
    hers, his = operator.client("ann").create(), operator.client("bob").create()
    stream = hers.again().start("echo kept >file; echo; sleep 600")
    assert "start" in next(stream)["event"] and "data" in next(stream)["event"]

    assert "not reloaded" in operator.reload(tenant("ann", keys=[new_hash], polcy="x"))
    his.client("GET", f"/sandboxes/{his.id}").having(200)
    operator.reload(tenant("ann", keys=[new_hash]))
    assert list(stream)[-1]["error"]["code"] == "unauthenticated"
    hers.read("file").having(401)
    for client in hers.client, his.client:
        client("GET", "/sandboxes").having(401)
    client = Client(server.port, new_key)
    token = client("POST", f"/sandboxes/{hers.id}/connect").having(200).json["envdAccessToken"]
    assert Sandbox(client, hers.id, token).read("file").body == b"kept\n"
    wait_until(lambda: operator.events(his.id, "sandbox.end"))
    assert operator.events(his.id, "sandbox.end")[0]["reason"] == "its tenant was removed"


def test_a_request_can_only_narrow_the_policy(operator, mocks):
    first, second, closed = (f"mock.test:{mock.server_port}" for mock in mocks)
    policy = operator.write("ann.yaml", {"allow": [first, second], "env": {"ZONE": "eu"},
                                         "resolve": ["mock.test=127.0.0.1"]})
    operator.serve({**tenant("ann", policy=policy), **tenant("bob")})
    ann, bob = operator.client("ann"), operator.client("bob")

    def reached(client, **fields):
        sandbox = client.create(**fields)
        script = f"for h in {first} {second} {closed}; do wget -qO/dev/null $h && echo $h; done"
        outcome = sandbox.run(script)
        sandbox.kill()
        assert outcome.trailer["metadata"] == {"mvbox-verdict": ["violation"]}
        return outcome.stdout.decode().split()

    assert reached(ann, allow_internet_access=True) == [first, second]
    assert reached(ann, network={"allowOut": [second], "denyOut": ["0.0.0.0/0"]}) == [second]
    assert reached(ann, allow_internet_access=False) == []
    assert reached(bob, allow_internet_access=True) == []
    assert [mock.visits for mock in mocks] == [1, 2, 0]
    for client, fields in [(ann, {"network": {"allowOut": [closed]}}),
                           (ann, {"envVars": {"ZONE": "us"}}),
                           (bob, {"network": {"allowOut": [first]}})]:
        assert "only narrow" in client.try_create(**fields).having(403).json["message"]


def test_a_narrowed_sandbox_loses_the_secrets_of_other_hosts(operator):
    policy = operator.write("ann.yaml", {"allow": ["one.test", "two.test"],
                                         "secret": ["TOKEN@one.test", "TOKEN@two.test"]})
    operator.start("--config", operator.configure(tenant("ann", policy=policy)), TOKEN="value")
    for fields, expected in [({"network": {"allowOut": ["two.test"]}}, ["TOKEN@two.test"]),
                             ({"allow_internet_access": False}, None)]:
        sandbox = operator.client("ann").create(**fields)
        assert operator.events(sandbox.id, "task.start")[0]["policy"].get("secret") == expected


def test_a_broker_gets_only_the_variables_of_its_own_tenant(operator):
    def policy(*secrets):
        return operator.write("ann.yaml", {"secret": [f"{name}@one.test" for name in secrets]})

    def extra_variables(name):
        broker = operator.broker_of(operator.client(name).create())
        variables = filter(None, Path(f"/proc/{broker}/environ").read_text().split("\0"))
        return set(variables) ^ {"=".join(pair) for pair in operator.environment.items()}

    tenants = {**tenant("ann", policy=policy("ANN")), **tenant("bob", variables=["HOOK", "UNSET"])}
    operator.start("--config", operator.configure(tenants), "--image", "base", "--variable", "OWN",
                   MVBOX_API_KEY=key_of("default"), ANN="a", ANNEX="x", HOOK="h", OWN="o")
    assert [extra_variables(name) for name in ("ann", "bob", "default")] == [
        {"ANN="}, {"HOOK=h"}, {"OWN=o"}]  # a broker erases the values of its secrets
    operator.reload(tenant("ann", policy=policy("ANNEX")))
    assert extra_variables("ann") == {"ANNEX="}


def test_a_template_is_one_of_the_tenants_own_images(operator):
    operator.serve({**tenant("ann", images=["report=base"]), **tenant("bob")})
    operator.client("ann").create("report")
    for name, template in [("bob", "report"), ("ann", "base"), ("bob", "./base"), ("bob", "")]:
        operator.client(name).try_create(template).having(404)


@pytest.mark.unsanitized  # a sanitized monitor maps libraries too
def test_tenants_share_no_mapped_file_by_default(operator):
    apart = {"share-pages": False, "policy": operator.write("small.yaml", {"memory": "128M"})}
    operator.serve({**tenant("ann", **apart), **tenant("bob", **apart)})

    def guest_files(name):
        broker = operator.broker_of(operator.client(name).create())
        maps = Path(f"/proc/{children(broker)['mvbox-vmm']}/maps").read_text().splitlines()
        return {tuple(line.split()[3:5]) for line in maps
                if " /" in line and "mvbox-vmm" not in line}

    hers, her_others, his = map(guest_files, ["ann", "ann", "bob"])
    assert len(hers) == len(his) == 2, "an image and a snapshot"
    assert hers == her_others and not hers & his


@pytest.mark.parametrize("own, servers", [
    ({"max-sandboxes": 1}, {}), ({"max-memory": "1.5G"}, {}),
    ({}, {"max-sandboxes": 1}), ({}, {"max-memory": "1.5G"})])
def test_admission_refuses_with_retry_after(operator, own, servers):
    operator.serve({**tenant("ann", **own), **tenant("bob")}, **servers)
    ann = operator.client("ann")
    first = ann.create()
    assert ann.try_create().having(429).headers["Retry-After"] == "1"
    operator.client("bob").try_create().having(201 if own else 429)
    first.kill()
    ann.create()


def test_the_quota_for_records_holds_until_they_are_pruned(operator):
    tenants = {**tenant("ann", **{"max-records": "200K"}), **tenant("bob")}
    operator.serve(tenants)
    sandbox = operator.client("ann").create()
    sandbox.write("script.py", b"#" * 300_000)
    wait_until(lambda: sandbox.verdict()["state"] == "ended")
    assert sandbox.verdict()["reason"] == "its tenant's records filled their quota"
    assert "prune" in sandbox.client.try_create().having(507).json["message"]
    operator.client("bob").create().kill()

    operator.server.close()
    operator.serve(tenants)
    ann = operator.client("ann")
    ann.try_create().having(507)
    assert operator.mvbox("audit", "prune", "--max-size", "1").returncode == 0
    wait_until(lambda: ann.try_create().status == 201)


def test_no_request_stretches_the_lifetime(operator):
    operator.serve(tenant("ann", **{"max-lifetime": "2s"}))
    sandbox = operator.client("ann").create()
    route = f"/sandboxes/{sandbox.id}/timeout"
    wait_until(lambda: sandbox.client("POST", route, {"timeout": 3600}).status == 404)
    assert "its time was up" in json.loads(sandbox.read("x").having(502).body)["message"]
    wait_until(lambda: sandbox.verdict()["status"] == "timeout")
