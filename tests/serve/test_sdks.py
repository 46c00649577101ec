"""The SDKs themselves, under Node. e2b.mjs and mcp.mjs hold the tests."""
import pytest
from operating import MVBOX, Script, key_of

E2B, MCP = Script("e2b.mjs"), Script("mcp.mjs")


@pytest.fixture(scope="module", params=["current", "earlier"])
def e2b_reports(request, module_operator):
    server = module_operator.start(MVBOX_API_KEY=key_of("sdk"))
    return E2B.run(request.param, {"PATH": module_operator.environment["PATH"],
                                   "E2B_API_KEY": key_of("sdk"), "E2B_API_URL": server.url,
                                   "E2B_SANDBOX_URL": server.url})


@pytest.mark.parametrize("name", E2B.names)
def test_e2b(e2b_reports, name):
    assert e2b_reports[name].startswith("ok "), e2b_reports[name]


@pytest.fixture(scope="module")
def mcp_reports(module_operator, mocks):
    return MCP.run("current", {
        **module_operator.environment, "MVBOX": str(MVBOX), "FOLDER": str(module_operator.folder),
        "OPEN_PORT": str(mocks[0].server_port), "CLOSED_PORT": str(mocks[1].server_port)})


@pytest.mark.parametrize("name", MCP.names)
def test_mcp(mcp_reports, name):
    assert mcp_reports[name].startswith("ok "), mcp_reports[name]


def test_only_the_open_mock_was_reached(mcp_reports, mocks):
    assert [mock.visits for mock in mocks] == [1, 0, 0]
