"""The server does all that a request asks or refuses it, and openapi.json says which. These tests
need no VM."""
import json
import re
import struct

import pytest
from e2b_client import CODE_PORT, ENVD_PORT, Sandbox, install_fake_broker
from harness import BUILD, TOP
from operating import key_of, tenant

pytestmark = [pytest.mark.native, pytest.mark.sanitized]
DESCRIPTION = json.loads((TOP / "vmm/e2b/openapi.json").read_text())
OPERATIONS = [(method.upper(), path) for path, item in DESCRIPTION["paths"].items()
              for method in item]


@pytest.fixture(scope="module")
def server(module_operator):
    module_operator.prefix = install_fake_broker(BUILD, module_operator.folder / "fake")
    module_operator.serve({**tenant("ann", **{"max-sandboxes": 50}), **tenant("bob")})
    return module_operator


@pytest.fixture
def sandbox(server):
    return server.client("ann").create()


def ask(sandbox, method, path, body=None, query="", **headers):
    """Makes a request as the description says. Returns the status, and the message of an error."""
    operation = DESCRIPTION["paths"][path][method.lower()]
    references = json.dumps(operation.get("parameters"))
    port = CODE_PORT if "CodePort" in references else ENVD_PORT
    headers.update(sandbox.headers(port) if "SandboxId" in references
                   else {"X-API-Key": sandbox.client.key})
    headers["Content-Type"], *_ = operation.get("requestBody", {}).get("content", ["text/plain"])
    data = json.dumps(body or {}).encode() if method == "POST" else None
    streams = headers["Content-Type"] == "application/connect+json"
    if streams:
        data = struct.pack(">BI", 0, len(data)) + data
    reply = sandbox.client(method, path.format(id=sandbox.id) + query, data, headers)
    if streams and (error := json.loads(reply.body[5:]).get("error") if reply.body[0] else None):
        return {"unimplemented": 501, "invalid_argument": 400}[error["code"]], error["message"]
    return reply.status, reply.body.decode(errors="replace")


def test_the_description_has_exactly_the_routers_routes(sandbox):
    assert sandbox.client("GET", "/openapi.json").having(200).json == DESCRIPTION
    table = (TOP / "vmm/e2b/router.c").read_text().partition("routes[] = {")[2]
    routes = set(re.findall(r'"(GET|POST|PUT|DELETE)", "(.*?)"', table))
    for macro, service in ("PROCESS", "process.Process"), ("FILESYSTEM", "filesystem.Filesystem"):
        names = re.findall(macro + r'\("(\w+)', table)
        routes |= {("POST", f"/{service}/{name}") for name in names}
    assert routes == set(OPERATIONS)


def test_every_described_route_is_served_and_refuses_what_is_not_described(sandbox):
    for method, path in sorted(OPERATIONS, key=lambda operation: operation[0] == "DELETE"):
        if (method, path) == ("DELETE", "/contexts/{id}"):
            sandbox = sandbox.client.create()
        status, message = ask(sandbox, method, path, query="?novel=1")
        assert status == 501 and "'novel'" in message, path
        if method == "POST" and path not in ("/files", "/contexts/{id}/restart"):
            status, message = ask(sandbox, method, path, {"novel": 1})
            assert status == 501 and "'novel'" in message, path
        has_path = re.match(r"/filesystem\.(?!.*(Move|GetWatcher|RemoveWatcher))", path)
        body = {"path": "1"} if has_path else None
        assert ask(sandbox, method, path, body)[0] in (200, 204, 400, 404), path


@pytest.mark.parametrize("method, path, request_parts, status", [
    ("POST", "/sandboxes", {"body": {"templateID": "base", "secure": "no"}}, 400),
    ("POST", "/sandboxes", {"body": {"templateID": "base", "network": {"httpsPorts": [1]}}}, 501),
    ("POST", "/sandboxes", {"body": {"templateID": "base", "autoPause": False, "mcp": None,
                                     "autoResume": {"enabled": False}}}, 201),
    ("POST", "/sandboxes", {"body": {"templateID": "base"}, "Idempotency-Key": "A b"}, 400),
    ("POST", "/sandboxes", {"body": {"templateID": "base", "autoPause": True}}, 501),
    ("POST", "/sandboxes/{id}/pause", {"body": {"memory": False}}, 501),
    ("POST", "/sandboxes/{id}/connect", {"body": {"memory": False}}, 501),
    ("POST", "/sandboxes/{id}/snapshots", {"body": {"memory": False}}, 501),
    ("POST", "/sandboxes/{id}/snapshots", {"body": {"name": "base"}}, 409),
    ("GET", "/snapshots", {"query": "?limit=0"}, 400),
    ("GET", "/sandboxes", {"query": "?order=up"}, 400),
    ("GET", "/sandboxes", {"query": "?state=notrunning"}, 400),
    ("GET", "/sandboxes", {"query": "?state=paused&state=running"}, 400),
    ("GET", "/sandboxes", {"query": "?state=paused,running&order=asc"}, 200),
    ("POST", "/files", {"query": "?path=a", "X-Metadata-": "ann"}, 400),
    ("POST", "/process.Process/Start", {"body": {"process": {"cmd": "a", "user": "root"}}}, 501),
    ("POST", "/process.Process/Start", {"body": {"process": {"cmd": "a"}, "stdin": "no"}}, 400),
    ("POST", "/process.Process/Start",
     {"body": {"process": {"cmd": "a"}}, "Connect-Timeout-Ms": "soon"}, 400),
    ("POST", "/process.Process/SendInput", {"body": {"input": {"pty": "a!=="}}}, 400),
    ("POST", "/process.Process/SendInput", {"body": {"input": {"stdin": "a!=="}}}, 400),
    ("POST", "/process.Process/SendInput", {"body": {"input": {"stdin": "YWJjZ"}}}, 400),
    ("POST", "/process.Process/CloseStdin", {"body": {"process": 7}}, 400),
    ("POST", "/execute", {"body": {"code": "1 a", "language": "python", "context_id": "a"}}, 400),
])
def test_nothing_is_accepted_and_then_dropped(sandbox, method, path, request_parts, status):
    assert ask(sandbox, method, path, **request_parts)[0] == status


@pytest.mark.parametrize("pair, status", [
    ("dXNlcjo=", 200), ("dGFzazo=", 200), ("bm9ib2R5Og==", 501), ("!", 501)],
    ids=["user", "task", "nobody", "not base64"])
def test_the_basic_user_must_be_one_that_a_sandbox_has(sandbox, pair, status):
    assert ask(sandbox, "POST", "/process.Process/List", Authorization=f"Basic {pair}")[0] == status


def test_a_stream_of_input_is_refused_before_it_ends(sandbox):
    connection = sandbox.client.connection
    connection.putrequest("POST", "/process.Process/StreamInput")
    for header in {**sandbox.headers(), "Content-Type": "application/connect+json",
                   "Transfer-Encoding": "chunked"}.items():
        connection.putheader(*header)
    connection.endheaders()
    error = json.loads(connection.getresponse().read()[5:])["error"]
    assert error["code"] == "unimplemented" and "use sendStdin" in error["message"]


def test_an_idempotency_key_starts_one_sandbox(server):
    def create(name, **fields):
        headers = {"X-API-Key": key_of(name), "Idempotency-Key": "order-7"}
        return server.client()("POST", "/v2/sandboxes", {"templateID": "base", **fields}, headers)

    first = create("bob", envVars={"A": "1", "B": "2"}).having(201).json
    assert create("bob", envVars={"B": "2", "A": "1"}).having(201).json == first
    for other in {}, {"envVars": {"A": "1", "B": "2"}, "timeout": 60}, {
            "envVars": {"A": "1", "B": "2"}, "autoPause": True}:
        assert create("bob", **other).having(409).json["error_code"] == (
            "idempotency_request_mismatch")
    bob = server.client("bob")
    assert [row["sandboxID"] for row in bob("GET", "/sandboxes").json] == [first["sandboxID"]]
    assert create("ann").having(201).json["sandboxID"] != first["sandboxID"]
    bob("DELETE", f"/sandboxes/{first['sandboxID']}").having(204)
    assert create("bob").having(201).json["sandboxID"] != first["sandboxID"]


def test_the_domain_of_a_sandbox_never_resolves(server):
    ann = server.client("ann")
    made = ann.try_create().having(201).json
    joined = ann("POST", f"/sandboxes/{made['sandboxID']}/connect", {}).having(200).json
    assert made["domain"] == joined["domain"] == "mvbox.invalid"


def test_a_sandbox_that_is_gone_is_named_as_the_sdks_expect(sandbox):
    sandbox.kill()
    for gone in sandbox, Sandbox(sandbox.client, "0" * 16, "token"):
        assert "was not found" in gone("GET", "/health").having(502).json["message"]
