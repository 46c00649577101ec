"""A server's client may be a model, so it learns where a host stands, but gets no excerpt."""
import json

import pytest
from operating import tenant
from saving import act, forks_of
from test_mcp_protocol import connected

TABLE = "id,note\n1,private words about evil.example\n"
REACH = "nc evil.example 443 </dev/null"


def test_no_route_gives_the_excerpt_which_the_record_has(operator):
    operator.serve(tenant("ann"))
    ann = operator.client("ann")
    sandbox = ann.create(metadata={"session": "chat"})
    sandbox.write("a.csv", TABLE.encode()).having(200)
    outcome = sandbox.run(REACH)
    running = sandbox.verdict()
    sandbox.kill()
    for verdict in running, sandbox.verdict():
        assert verdict["host_verdict"] == "violation"
        assert verdict["findings"][0]["origin"] == {"input": "/home/user/a.csv", "line": 2}
        assert "private words" not in f"{verdict} {outcome}"
    events = ann("GET", f"/sandboxes/{sandbox.id}/events").having(200).body
    assert b'"origin"' in events and b"private words" not in events
    assert b'"private words about evil' in operator.mvbox("audit", "show", sandbox.id).stdout
    assert operator.events(sandbox.id, "finding")[0]["jobs"] == [2]
    row = operator.mvbox("audit", "list", "--session=chat").stdout.decode().splitlines()[1]
    assert row.split()[3:8] == ["violation", "egress.denied", "ended", "ann", "chat"]


@pytest.mark.extended
def test_written_file_is_an_origin_after_a_pause_and_in_a_fork(operator):
    operator.serve(tenant("ann", policy=operator.write("policy.yaml", {"pausable": True})))
    sandbox = operator.client("ann").create(metadata={"session": "chat"})
    sandbox.write("a.csv", TABLE.encode()).having(200)
    fork, = forks_of(sandbox, act(sandbox, "fork").json)
    act(sandbox, "pause").having(204)
    act(sandbox, "connect")
    for each in sandbox, fork:
        each.run(REACH)
        running = each.verdict()
        act(each, "pause").having(204)
        paused = each.verdict()
        each.kill()
        for verdict in running, paused, each.verdict():
            assert verdict["findings"][0]["origin"] == {"input": "/home/user/a.csv", "line": 2}
            assert verdict["host_verdict"] == "violation" and "private words" not in str(verdict)
    assert len(operator.json("audit", "list", "--session=chat")) == 2


def test_mcp_gives_no_excerpt(operator):
    with connected(operator, "2025-03-26") as peer:
        peer.call("write_file", path="a.csv", content=TABLE)
        result = peer.call("run_command", command=REACH)
    assert result["findings"][0]["origin"] == {"input": "/task/a.csv", "line": 2}
    assert "private words" not in json.dumps(result)
