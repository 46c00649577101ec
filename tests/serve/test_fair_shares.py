"""One client's excess harms no other. A fake broker stands in for the sandboxes."""
import base64
import json
import os
import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b_client import CODE_PORT, PATIENCE, Server, install_fake_broker
from harness import BUILD, TOP, peak_memory, status_of, wait_until
from operating import MVBOX, key_of, tenant

pytestmark = [pytest.mark.native, pytest.mark.sanitized]
MIB = 1 << 20


@pytest.fixture
def faked(operator):
    operator.prefix = install_fake_broker(BUILD, operator.folder / "fake")
    return operator


def report(sandbox, **message):
    """Has the sandbox's broker send the server this control message."""
    sandbox.read(json.dumps(message))


def metric(client, name):
    lines = client("GET", "/metrics").having(200).body.decode().splitlines()
    value, = (line.split()[1] for line in lines if line.startswith(f"mvbox_{name}{{"))
    return int(value)


def running(client):
    return {row["sandboxID"] for row in client("GET", "/sandboxes").json}


def test_a_violation_is_counted_while_its_sandbox_runs_and_only_once(faked):
    faked.serve(tenant("ann"))
    ann = faked.client("ann")
    first, second = ann.create(), ann.create()
    report(first, type="verdict", verdict="suspicious")
    assert metric(ann, "violations_total") == 0
    report(first, type="verdict", verdict="violation")
    assert (metric(ann, "violations_total"), metric(ann, "sandboxes")) == (1, 2)
    report(first, type="verdict", verdict="violation")
    for sandbox in first, second:
        report(sandbox, type="ended", verdict="violation", status="cancelled", reason="it is over")
    assert (metric(ann, "violations_total"), metric(ann, "sandboxes")) == (2, 0)


@pytest.mark.parametrize("offenders_size", [64 * MIB, 63 * MIB], ids=["alone", "another_tips_it"])
def test_a_full_quota_for_records_ends_only_the_offender(faked, offenders_size):
    faked.serve(tenant("ann", **{"max-records": "64M", "max-sandboxes": 16}))
    ann = faked.client("ann")
    bystander, offender = ann.create(), ann.create()
    report(offender, type="record", bytes=offenders_size)
    report(bystander, type="record", bytes=2 * MIB)
    report(offender, type="record", bytes=65 * MIB)
    wait_until(lambda: offender.id not in running(ann))
    assert running(ann) == {bystander.id}


def test_under_a_full_quota_the_others_may_add_only_their_share(faked):
    faked.serve(tenant("ann", **{"max-records": "64M", "max-sandboxes": 16}))
    ann = faked.client("ann")
    bystander, offender = ann.create(), ann.create()
    plant_record(faked, offender.id, "ann", 64 * MIB)
    report(offender, type="record", bytes=64 * MIB)
    wait_until(lambda: metric(ann, "sandboxes") == 1)
    report(bystander, type="record", bytes=4 * MIB)
    ann.try_create().having(507)
    assert running(ann) == {bystander.id}
    report(bystander, type="record", bytes=4 * MIB + 1)
    wait_until(lambda: not running(ann))


def plant_record(operator, name, owner, size):
    folder = operator.records / name
    folder.mkdir(parents=True)
    (folder / "events.jsonl").write_text(json.dumps({"tenant": owner}) + "\n")
    with open(folder / "cell-1.py", "wb") as file:
        file.truncate(size - 4096)


def test_no_sandbox_starts_before_the_records_are_counted(faked):
    for number in range(512):
        plant_record(faked, f"old{number}", "ann", 8192)
    faked.serve({**tenant("ann", **{"max-records": "4M"}), **tenant("bob")})
    faked.client("ann").try_create().having(507)
    assert metric(faked.client("ann"), "record_bytes") == 4 * MIB
    assert metric(faked.client("bob").create().client, "record_bytes") == 0


def test_large_messages_stay_whole_when_tenants_take_turns(faked):
    faked.serve({**tenant("ann"), **tenant("bob")})
    stdin = {"process": {"pid": 1}, "input": {"stdin": base64.b64encode(bytes(MIB)).decode()}}

    def work(name):
        sandbox = faked.client(name).create()
        for _ in range(2):
            quitter = sandbox.again().client
            quitter.connection.request("POST", "/execute", json.dumps({"code": "300000 é\n"}),
                                       sandbox.headers(CODE_PORT))
            assert sandbox.cell(f"100000 é{name}")[0]["text"] == f"é{name}" * 100000
            quitter.vanish()
            sandbox("POST", "/process.Process/SendInput", stdin).having(200)
            listing = sandbox("POST", "/filesystem.Filesystem/ListDir", {"path": "2000"})
            assert len(listing.having(200).json["entries"]) == 2000

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, ["ann", "ann", "bob"]))


def test_a_client_that_has_closed_its_sending_half_gets_its_answer(faked):
    server = faked.serve(tenant("ann"))
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        request = f"GET /sandboxes HTTP/1.0\r\nX-API-Key: {key_of('ann')}\r\n\r\n"
        connection.sendall(request.encode())
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as reply:
            assert reply.read().endswith(b"\r\n\r\n[]")


@pytest.mark.parametrize("from_the_start", [True, False])
def test_the_server_answers_again_after_running_out_of_descriptors(faked, from_the_start):
    faked.server = server = Server(
        faked.prefix / "bin/mvbox", faked.environment, ["--config", faked.configure(tenant("ann"))],
        wrapper=["prlimit", "--nofile=64"] if from_the_start else [])
    faked.callback(server.close)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    crowd = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(100)]
    wait_until(server.is_asleep)
    if from_the_start:
        faked.client("ann").create().kill()
    # The server must find all of them closed at once, so that no later event wakes it.
    server.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status_of(server.process.pid)["State"].startswith("T"))
    for connection in crowd:
        connection.close()
    server.process.send_signal(signal.SIGCONT)
    wait_until(server.is_asleep)
    faked.client()("GET", "/health").having(200)


@pytest.mark.unsanitized
def test_mcp_refuses_a_message_that_would_take_many_times_its_size(operator):
    lines = [b"[" + b"{}," * (10 * MIB) + b"{}]",
             json.dumps({"jsonrpc": "2.0", "id": "i" * 1025, "method": "ping"}).encode(),
             json.dumps({"jsonrpc": "2.0", "id": "i" * 1024, "method": "ping"}).encode()]
    with subprocess.Popen([MVBOX, "mcp", "--image", "base"], env=operator.environment,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(b"\n".join([*lines, b""]))
        server.stdin.flush()
        many, long, legal = (json.loads(server.stdout.readline()) for _ in lines)
        assert peak_memory(server.pid) < 200 * MIB
    assert "100,000 values" in many["error"]["message"] and "1024" in long["error"]["message"]
    assert legal["result"] == {}


@pytest.mark.unsanitized
def test_every_load_of_the_fairness_benchmark_is_served():
    done = subprocess.run([sys.executable, "-B", TOP / "tests/bench/fairness.py", BUILD, "0.1"],
                          env={**os.environ, "PYTHONPATH": TOP / "tests/support"},
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "uploads of 60 MiB" in done.stdout and "the longest wait" in done.stdout
