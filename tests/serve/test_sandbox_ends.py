"""What clients get from a sandbox that ends under them, or that they have closed to the network."""
import http.client
import json
import os
import signal

import pytest
from e2b_client import CODE_PORT
from operating import tenant


def test_a_cell_whose_sandbox_is_killed_is_cut_off_after_the_reason(operator):
    operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    # The base image has no Python, so this one stands in for a cell that never ends.
    sandbox.run("mkdir .local/bin; cd .local/bin; printf '#!/bin/sh\\necho begun; sleep 600' "
                ">python3; chmod +x python3")
    stream = sandbox.again().client.open("POST", "/execute", {"code": "1"},
                                         sandbox.headers(CODE_PORT))
    while json.loads(stream.readline()).get("text") != "begun\n":
        pass
    sandbox.kill()
    with pytest.raises(http.client.IncompleteRead) as cut:
        stream.read()
    assert "its client killed it" in json.loads(cut.value.partial.splitlines()[-1])["value"]


def test_a_violation_outlasts_a_killed_broker(operator):
    operator.serve(tenant("ann", policy=operator.write("ann.yaml", {"decoys": True})))
    sandbox = operator.client("ann").create()
    sandbox.run("cat /run/secrets/api_key >/dev/null")
    finding, = sandbox.verdict()["findings"]
    os.kill(operator.broker_of(sandbox), signal.SIGKILL)
    assert {key: sandbox.verdict()[key] for key in ("state", "verdict", "findings")} == {
        "state": "ended", "verdict": "violation", "findings": [finding]}


def test_no_internet_access_wins_over_allowed_hosts(operator, mocks):
    host = f"mock.test:{mocks[0].server_port}"
    policy = operator.write("ann.yaml", {"allow": [host], "resolve": ["mock.test=127.0.0.1"]})
    operator.serve(tenant("ann", policy=policy))
    for access, body in (True, b"hello"), (False, b""):
        sandbox = operator.client("ann").create(allow_internet_access=access,
                                                network={"allowOut": [host]})
        assert sandbox.run(f"wget -qO- {host}").stdout == body
        info = sandbox.client("GET", f"/sandboxes/{sandbox.id}").json
        assert info["allowInternetAccess"] is access
    assert mocks[0].visits == 1


def test_input_reaches_a_command_byte_for_byte(operator):
    operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    stream = sandbox.again().start("cat >got", stdin=True)
    selector = {"process": next(stream)["event"]["start"]}
    for text in "AP8=", "", "++//", "YQ==":
        sandbox("POST", "/process.Process/SendInput",
                {**selector, "input": {"stdin": text}}).having(200)
    sandbox("POST", "/process.Process/CloseStdin", selector).having(200)
    assert next(stream)["event"]["end"]["exitCode"] == 0
    assert sandbox.read("got").body == b"\0\xff\xfb\xef\xffa"
