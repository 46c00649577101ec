"""E2B's updateNetwork closes hosts of a running sandbox, and can never open one."""
import socket

from operating import tenant

NOTHING = {"denyOut": ["0.0.0.0/0"]}


def update(sandbox, body, client=None):
    return (client or sandbox.client)("PUT", f"/sandboxes/{sandbox.id}/network", body).status


def test_hosts_and_their_connections_are_closed_for_good(operator, mocks):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        kept, packages = (f"mock.test:{mock.server_port}" for mock in mocks[:2])
        closed = f"mock.test:{port}"
        policy = operator.write("ann.yaml", {
            "allow": [kept, closed], "resolve": ["mock.test=127.0.0.1"], "memory": "64M",
            "setup": f"wget -qO fetched http://{packages}/", "setup-allow": [packages]})
        operator.serve({**tenant("ann", policy=policy), **tenant("bob")})
        sandbox = operator.client("ann").create()
        sandbox.run(f"sleep 1000 | nc mock.test {port} >/dev/null 2>&1 &")
        server.settimeout(120)
        with server.accept()[0] as peer:
            assert update(sandbox, NOTHING, operator.client("bob")) == 404
            assert update(sandbox, {}) == 204
            assert update(sandbox, {"allowOut": [kept], **NOTHING}) == 204
            peer.settimeout(120)
            assert peer.recv(1) == b""

    fetch = f"cat fetched; for it in {kept} {closed} {packages}; do wget -qO- http://$it/; done"
    assert sandbox.run(fetch).stdout == b"hello" * 2
    refused = [{}, {"allow_internet_access": True}, {"allowOut": [kept, closed]},
               {"allowOut": [packages]}, {"allowOut": ["*.test"]}, {"allowOut": [kept] * 201}]
    assert [update(sandbox, body) for body in refused] == [403] * len(refused)
    assert update(sandbox, {"denyOut": ["192.0.2.1"]}) == 501
    assert update(sandbox, {"allowOut": kept}) == 400

    assert update(sandbox, {"allow_internet_access": False}) == 204
    assert sandbox.run(fetch).stdout == b"hello"
    assert update(sandbox, {"allowOut": [kept]}) == 403
    assert [event["hosts"] for event in operator.events(sandbox.id, "egress.narrowed")] == [
        [kept], []]


def test_sandbox_that_was_created_without_a_network_cannot_get_one(operator):
    policy = operator.write("ann.yaml", {"allow": ["mock.test"], "memory": "64M"})
    operator.serve(tenant("ann", policy=policy))
    sandbox = operator.client("ann").create(allow_internet_access=False)
    bodies = [{}, {"allowOut": ["mock.test"]}, NOTHING]
    assert [update(sandbox, body) for body in bodies] == [403, 403, 204]
