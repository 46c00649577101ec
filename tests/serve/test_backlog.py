"""The limits on bytes that wait for a reader. These tests move hundreds of MiB, so the servers run
on the real host."""
import base64
import http.client
import json

import pytest
from e2b_client import CODE_PORT, install_fake_broker
from harness import BUILD
from operating import tenant

pytestmark = pytest.mark.native
MIB = 1 << 20


@pytest.mark.extended
def test_a_sandbox_with_128_mib_waiting_refuses_requests_and_drops_results(operator):
    operator.serve(tenant("ann", images=["python"]))
    sandbox = operator.client("ann").create("python")
    streams = [sandbox.again().start("exec sleep 900", stdin=True) for _ in range(7)]
    trigger, *sleepers = (next(stream)["event"]["start"]["pid"] for stream in streams)
    code = f"""import os, time
print(flush=True)
while os.path.exists("/proc/{trigger}"): time.sleep(0.05)
display("lost")
raise KeyError("kept")"""
    cell = sandbox.again().client.open("POST", "/execute", {"code": code},
                                       sandbox.headers(CODE_PORT))
    while json.loads(cell.readline())["type"] != "stdout":
        pass

    def call(name, pid, **fields):
        return sandbox("POST", f"/process.Process/{name}", {"process": {"pid": pid}, **fields})

    # The pipes on the way to each sleeper take less than 2 MiB.
    piece = {"stdin": base64.b64encode(bytes(23 * MIB // 2)).decode()}
    for pid in sleepers[1:] * 2 + sleepers[:1]:
        call("SendInput", pid, input=piece).having(200)
    sandbox.read("/etc/passwd").having(200)
    call("SendInput", sleepers[0], input=piece).having(200)
    assert "too much" in sandbox.read("/etc/passwd").having(429).json["message"]
    assert sandbox.verdict()["state"] == "running"

    call("SendSignal", trigger, signal="SIGNAL_SIGKILL").having(200)
    lines = {line["type"]: line for line in map(json.loads, cell)}
    assert "a result was dropped" in lines["stderr"]["text"] and "result" not in lines
    assert lines["error"]["value"] == "'kept'"
    for pid in sleepers:
        call("SendSignal", pid, signal="SIGNAL_SIGKILL").having(200)
    assert all("end" in next(stream)["event"] for stream in streams)
    assert sandbox.cell("1")[0]["text"] == "1"


def test_a_tenant_that_leaves_256_mib_unread_loses_connections(operator):
    operator.prefix = install_fake_broker(BUILD, operator.folder / "fake")
    operator.serve({**tenant("ann"), **tenant("bob")})
    hers, his = operator.client("ann").create(), operator.client("bob").create()

    def leave_unread(sandbox, mib):
        response = sandbox.again().client.open("GET", f"/files?path={mib}", None, sandbox.headers())
        assert len(response.read(10 * MIB)) == 10 * MIB
        return response

    unread = [leave_unread(hers, 60) for _ in range(3)]
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        leave_unread(hers, 80)
    assert len(his.read("100").having(200).body) == 100 * MIB
    assert [len(response.read()) for response in unread] == [50 * MIB] * 3
    assert len(hers.read("100").having(200).body) == 100 * MIB


def test_mcp_holds_back_imports_while_128_mib_are_unsent(operator):
    with open(operator.folder / "large", "wb") as file:
        file.truncate(129 * MIB)
    calls = [{"jsonrpc": "2.0", "id": number, "method": "tools/call",
              "params": {"name": "import_file", "arguments": {"source": "large"}}}
             for number in (1, 2)]
    done = operator.mvbox("mcp", "--image", "base", "--import-from", ".",
                          input="".join(json.dumps(call) + "\n" for call in calls).encode())
    refusal = json.loads(done.stdout.splitlines()[0])
    assert refusal["id"] == 2 and "too much" in refusal["result"]["content"][0]["text"]
