"""The SDKs themselves, under Node. e2b.mjs, saves.mjs and mcp.mjs hold the tests."""
import json

import pytest
from operating import MVBOX, Script, key_of

pytestmark = pytest.mark.native
E2B, SAVES, MCP = Script("e2b.mjs"), Script("saves.mjs"), Script("mcp.mjs")


def run_against_server(operator, script, version, *flags):
    server = operator.start(*flags, MVBOX_API_KEY=key_of("sdk"))
    return script.run(version, {"PATH": operator.environment["PATH"], "E2B_API_KEY": key_of("sdk"),
                                "E2B_API_URL": server.url, "E2B_SANDBOX_URL": server.url})


@pytest.fixture(scope="module", params=["current", "earlier"])
def e2b_reports(request, module_operator):
    return run_against_server(module_operator, E2B, request.param)


@pytest.mark.sdk
@pytest.mark.parametrize("name", E2B.names)
def test_e2b(e2b_reports, name):
    assert e2b_reports[name].startswith("ok "), e2b_reports[name]


@pytest.fixture(scope="module")
def saves_reports(module_operator):
    policy = module_operator.write("pausable.yaml", {"pausable": True})
    return run_against_server(module_operator, SAVES, "current", "--policy", policy)


@pytest.mark.sdk
@pytest.mark.parametrize("name", SAVES.names)
def test_saves(saves_reports, name):
    assert saves_reports[name].startswith("ok "), saves_reports[name]


@pytest.fixture(scope="module")
def mcp_reports(module_operator, mocks):
    return MCP.run("current", {
        **module_operator.environment, "MVBOX": str(MVBOX), "FOLDER": str(module_operator.folder),
        "OPEN_PORT": str(mocks[0].server_port), "CLOSED_PORT": str(mocks[1].server_port)})


@pytest.mark.sdk
@pytest.mark.parametrize("name", MCP.names)
def test_mcp(mcp_reports, name):
    assert mcp_reports[name].startswith("ok "), mcp_reports[name]


@pytest.mark.sdk
def test_only_the_open_mock_was_reached(mcp_reports, mocks):
    assert [mock.visits for mock in mocks] == [1, 0, 0]


@pytest.mark.parametrize("flags, complaint", [
    (["--import-from", "none"], "--import-from folder"), (["--max-text", "1"], "from 1K"),
    (["--json"], "takes no"), (["--image", "none"], "no image"), (["--out", ".."], "not empty"),
    (["true"], "options only"),
])
def test_mcp_tells_the_operator_of_a_mistake_at_once(operator, flags, complaint):
    done = operator.mvbox("mcp", *flags)
    assert (done.returncode, done.stdout) == (125, b"") and complaint in done.stderr.decode()


def test_mcp_answers_bad_messages_and_goes_on(operator):
    def message(number, method, **parameters):
        return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": parameters})

    lines = ["{", "[]", "", "x" * (65 << 20), message(1, "resources/list"),
             message(2, "tools/call", name="run_python", arguments=[]),
             message(3, "initialize", protocolVersion="2024-11-05") + "\r"]
    done = operator.mvbox("mcp", "--image", "base", input="\n".join([*lines, ""]).encode())
    *errors, greeting = map(json.loads, done.stdout.splitlines())
    assert [(error["id"], error["error"]["code"]) for error in errors] == [
        (None, -32700), (None, -32600), (None, -32600), (1, -32601), (2, -32602)]
    assert (done.returncode, greeting["result"]["protocolVersion"]) == (0, "2024-11-05")
