"""The server's own life, its limits on requests, and what it records."""
import contextlib
import hashlib
import json
import os
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import load
import pytest
from e2b_client import CODE_PORT, PATIENCE, Client
from harness import children, status_of, wait_until
from operating import hash_of, key_of, tenant


@pytest.fixture(scope="module")
def sandbox(module_operator):
    policy = module_operator.write("ann.yaml", {"pids": 8, "max-output": "12M", "disk": "8M"})
    module_operator.serve(tenant("ann", policy=policy), **{"max-request": "10M"})
    return module_operator.client("ann").create()


def family_of(operator, sandbox):
    broker = operator.broker_of(sandbox)
    return {"broker": broker, **children(broker)}


def test_the_record_has_each_job_with_its_code_and_findings(operator):
    operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create(envVars={"PASSWORD": "hunter2"})
    sandbox.write("job.sh", b"cat /etc/shadow").having(200)
    sandbox.run("sh job.sh")
    sandbox.run("echo fine")
    *output, _count, error, _end = sandbox.cell("print('é')\r\n")
    assert "needs python3" in "".join(line["text"] for line in output)
    assert error["name"] == "InterpreterError"
    route = f"/sandboxes/{sandbox.id}/events"
    early = sandbox.client("GET", route).having(200).body
    sandbox.kill()

    folder = operator.records / sandbox.id
    late = sandbox.client("GET", f"{route}?offset={len(early)}").having(200).body
    assert early + late == (folder / "events.jsonl").read_bytes() and b"hunter2" not in early + late
    sandbox.client("GET", f"{route}?offset=3").having(400)
    assert (folder / "cell-4.py").read_bytes() == "print('é')\r\n".encode()
    assert (folder / "script-1-job.sh").read_bytes() == b"cat /etc/shadow"
    assert operator.events(sandbox.id, "job.start")[1]["command"][-1] == "sh job.sh"
    ends = operator.events(sandbox.id, "job.end")
    assert [end["verdict"] != "clean" for end in ends] == [False, True, False, False]
    assert ends[2]["stdout"]["sha256"] == hashlib.sha256(b"fine\n").hexdigest()
    verdict = sandbox.verdict()
    assert (verdict["verdict"], verdict["findings"]) == (ends[1]["verdict"], ends[1]["findings"])
    assert operator.json("audit", "verify")["integrity"] == "intact"
    assert b"job 2: /bin/bash -c 'sh job.sh'" in operator.mvbox("audit", "show", "last").stdout


def test_a_sandbox_that_runs_nothing_is_clean(sandbox):
    idle = sandbox.client.create()
    idle.kill()
    assert idle.verdict()["verdict"] == "clean"


def test_the_limits_end_a_job_and_not_the_sandbox(sandbox):
    flood = sandbox.run("dd if=/dev/zero bs=1M")
    assert len(flood.stdout) == 12 << 20 and "12 MiB of output" in flood.end["error"]
    *_, trailer = sandbox.start("sleep 600", **{"Connect-Timeout-Ms": "100"})
    assert trailer["error"]["code"] == "deadline_exceeded"
    assert "No space left" in sandbox.write("large", bytes(9 << 20)).having(507).json["message"]
    sandbox.read("large").having(404)

    streams = [sandbox.again().start("exec sleep 600") for _ in range(4)]
    pids = [next(stream)["event"]["start"]["pid"] for stream in streams]
    assert "limit of 8 processes" in sandbox.run("true").trailer["error"]["message"]
    for pid, stream in zip(pids, streams):
        request = {"process": {"pid": pid}, "signal": "SIGNAL_SIGTERM"}
        sandbox("POST", "/process.Process/SendSignal", request).having(200)
        assert "signal 15" in next(stream)["event"]["end"]["error"]
    assert sandbox.run("echo alive").stdout == b"alive\n"


def test_a_job_that_runs_out_of_memory_and_a_violation_under_stop(operator):
    policy = operator.write("ann.yaml", {"memory": "128M", "on-violation": "stop", "decoys": True})
    operator.serve(tenant("ann", policy=policy))
    sandbox = operator.client("ann").create()
    hogs = sandbox.run("for i in 1 2 3; do dd if=/dev/zero of=/dev/null bs=60M & done; wait")
    assert "128 MiB of memory" in hogs.end["error"]
    theft = sandbox.run("cat ~/.aws/credentials")
    assert theft.stdout == b"" and "stopped at a violation" in theft.trailer["error"]["message"]
    assert [sandbox.verdict()[key] for key in ("status", "verdict")] == ["stopped", "violation"]


@pytest.mark.unsanitized
def test_a_client_that_does_not_read_holds_up_only_its_own_job(module_operator, sandbox):
    before = module_operator.server.memory()
    other = sandbox.again()
    # More than the sockets hold, and less than the policy's max-output.
    stream = other.start("dd if=/dev/zero bs=1M count=11; touch finished")
    next(stream)
    assert sandbox.run("sleep 3; ls finished").end["exitCode"] == 1
    assert module_operator.server.memory() - before < 4096
    other.client.vanish()
    assert sandbox.run("until rm finished; do sleep 0.1; done").end["exitCode"] == 0


@pytest.mark.parametrize("body, status", [
    (b"{", 400), (b"[]", 400), (b'{"templateID": "\xff"}', 400), (b"[" * 5000, 400),
    (b'{"x": [' + b"0," * 200_000 + b"0]}", 413), ({"templateID": 1}, 400),
    ({"timeout": -1}, 400), ({"timeout": "1"}, 400), ({"timeout": 10 ** 15}, 400),
    ({"envVars": {"A=B": "c"}}, 400), ({"envVars": {"A": 1}}, 400), ({"envVars": {"A": "\0"}}, 400),
    ({"metadata": {"a": "b" * 2000}}, 403), ({"network": "all"}, 400),
    ({"allow_internet_access": "no"}, 400), ({"network": {"rules": {"a": []}}}, 501),
    ({"volumeMounts": [{"name": "a", "path": "/b"}]}, 501),
], ids=range(17))
@pytest.mark.sanitized
def test_a_bad_request_to_create_is_refused(sandbox, body, status):
    body = body if isinstance(body, bytes) else {"templateID": "base", **body}
    assert sandbox.client("POST", "/sandboxes", body).having(status).json["message"]


@pytest.mark.sanitized
def test_bad_requests_within_a_sandbox_are_refused(sandbox):
    def typed(path, body, kind):
        return sandbox.client("POST", path, body, {**sandbox.headers(), "Content-Type": kind})

    sandbox("GET", "/files?path=a%00b").having(400)
    sandbox("GET", "/files").having(400)
    sandbox("GET", "/", port="8080").having(501)
    sandbox("POST", "/execute", {"code": None}, CODE_PORT).having(400)
    sandbox("POST", "/execute", {"code": "#" * (9 << 20)}, CODE_PORT).having(413)
    sandbox("POST", "/process.Process/Start", {}).having(400)
    sandbox("POST", "/filesystem.Filesystem/Stat", {"path": "a" * 5000}).having(400)
    typed("/process.Process/List", b"", "application/proto").having(501)
    typed("/files", b"--b\r\n\r\nhalf", "multipart/form-data; boundary=b").having(400)
    for envelope in b"\0", b"\0\xff\xff\xff\xff{}", b"\1\0\0\0\2{}", b"\0\0\0\0\2{}":
        reply = typed("/process.Process/Start", envelope, "application/connect+json")
        assert json.loads(reply.body[5:])["error"]["code"] == "invalid_argument"
    assert "10 MiB" in sandbox.write("huge", bytes(11 << 20)).having(413).json["message"]
    chunks = iter([bytes(1 << 20)] * 11)
    sandbox.client.connection.request("POST", "/files?path=huge", chunks, sandbox.headers())
    with sandbox.client.connection.getresponse() as response:
        assert (response.status, sandbox.again().read("huge").status) == (413, 404)
        response.read()


def test_answers_have_every_field_that_the_python_sdk_requires(sandbox):
    required = {"templateID", "sandboxID", "clientID", "startedAt", "endAt", "envdVersion",
                "cpuCount", "memoryMB", "diskSizeMB", "state"}
    since = "startedAfter=2020-01-01T00%3A00%3A00%2B00%3A00"
    assert required <= set(sandbox.client("GET", f"/v2/sandboxes?state=running&{since}").json[0])
    assert required <= set(sandbox.client("GET", f"/sandboxes/{sandbox.id}").json)
    assert set(sandbox.cell("1")[0]) == {"type", "text", "timestamp"}


def is_closed(connection):
    connection.settimeout(PATIENCE)
    with contextlib.suppress(ConnectionError):
        while connection.recv(4096):
            pass
    return True


def test_a_client_that_dribbles_is_cut_off_and_one_that_waits_is_not(operator):
    server = operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    operator.reload(tenant("ann"), **{"request-timeout": "0.5s"})
    streams = []

    def is_in_time():
        with contextlib.suppress(ConnectionError):
            streams.append(sandbox.again().start("until rm go; do sleep 0.1; done 2>/dev/null"))
        return streams

    wait_until(is_in_time)
    keyed = f"POST /sandboxes HTTP/1.1\r\nHost: x\r\nX-API-Key: {key_of('ann')}\r\n"
    for start in "GET /health HTTP/1.1\r\nSlow: ", keyed + "Content-Length: 100000\r\n\r\n":
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            with pytest.raises(ConnectionError):
                connection.sendall(start.encode())
                wait_until(lambda: connection.sendall(b"a"))
    operator.reload(tenant("ann"))
    sandbox.again().write("go", b"").having(200)
    assert list(streams[0])[-2]["event"]["end"]["exitCode"] == 0


def test_a_reload_changes_how_long_a_client_may_stop_reading(operator):
    operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    operator.reload(tenant("ann"), **{"request-timeout": "0.5s"})
    clients = []

    def has_begun():
        clients.append(sandbox.again())
        with contextlib.suppress(ConnectionError):
            return next(clients[-1].start("cat /dev/zero"))

    wait_until(has_begun)
    operator.reload(tenant("ann"))
    wait_until(lambda: b'requests{tenant="ann"} 1\n' in sandbox.client("GET", "/metrics").body)


def test_idle_connections_make_way_and_a_tenants_requests_are_bounded(operator):
    server = operator.serve({**tenant("ann", **{"max-requests": 1}), **tenant("bob")},
                            **{"max-connections": 4})
    sandbox = operator.client("ann").create()
    stream = sandbox.start("sleep 600")
    next(stream)
    idlers = [operator.enter_context(socket.create_connection(("127.0.0.1", server.port)))
              for _ in range(30)]
    operator.client("bob")("GET", "/sandboxes").having(200)
    assert is_closed(idlers[0])
    assert operator.client("ann")("GET", "/sandboxes").having(429).headers["Retry-After"]


def test_a_fault_ends_one_sandbox_which_says_why(operator):
    operator.serve({**tenant("ann"), **tenant("bob")})
    bystander = operator.client("bob").create()
    for victim, reason in [("mvbox-worker", "the worker ended unexpectedly"),
                           ("mvbox-vmm", "monitor"), ("broker", "broker ended unexpectedly")]:
        sandbox = operator.client("ann").create()
        family = family_of(operator, sandbox)
        stream = sandbox.again().start("sleep 600")
        next(stream)
        os.kill(family[victim], signal.SIGKILL)
        assert reason in list(stream)[-1]["error"]["message"]
        assert reason in sandbox.read("x").having(502).json["message"]
        assert reason in sandbox.verdict()["reason"]
        assert sandbox.verdict()["verdict"] == "incomplete"
        wait_until(lambda: not any(map(status_of, family.values())))
    assert bystander.run("echo alive").stdout == b"alive\n"
    assert b'lost_total{tenant="ann"} 3\n' in operator.client("ann")("GET", "/metrics").body


def test_a_sandbox_whose_creator_has_left_is_ended(operator):
    policy = Path(operator.write("ann.yaml", {}))
    operator.serve(tenant("ann", policy=str(policy)))
    policy.unlink()
    os.mkfifo(policy)  # which holds its broker back
    client, observer = operator.client("ann"), operator.client("ann")
    client.connection.request("POST", "/sandboxes", json.dumps({"templateID": "base"}),
                              {"X-API-Key": client.key})
    wait_until(lambda: "mvbox" in children(operator.server.process.pid))
    client.vanish()
    wait_until(lambda: b'requests{tenant="ann"} 1\n' in observer("GET", "/metrics").body)
    policy.write_text("version: 1")
    wait_until(lambda: "mvbox" not in children(operator.server.process.pid))
    record, = operator.json("audit", "list")
    assert "its client left" in operator.events(record["id"], "sandbox.end")[0]["reason"]


def test_sigterm_drains(operator):
    server = operator.serve(tenant("ann"), **{"drain-timeout": "1h"})
    sandbox = operator.client("ann").create()
    server.process.terminate()
    server.expect("draining")
    assert operator.client()("GET", "/health").having(503).json == {"status": "draining"}
    sandbox.client.try_create().having(503)
    assert sandbox.run("echo still").stdout == b"still\n"
    sandbox.kill()
    assert server.process.wait(PATIENCE) == 0


def test_a_drain_has_a_deadline(operator):
    server = operator.serve(tenant("ann"), **{"drain-timeout": "0.5s"})
    sandbox = operator.client("ann").create()
    stream = sandbox.start("sleep 600")
    next(stream)
    server.process.terminate()
    assert "the server was shut down" in list(stream)[-1]["error"]["message"]
    assert server.process.wait(PATIENCE) == 0
    assert operator.json("audit", "verify")["integrity"] == "intact"


def test_sigkill_leaves_no_orphan_and_a_sealed_record(operator):
    server = operator.start("--image", "base", "--max-memory", "4G", MVBOX_API_KEY=key_of("ann"))
    sandbox = operator.client("ann").create()
    family = family_of(operator, sandbox)
    assert {"mvbox-vmm", "mvbox-worker"} < set(family)
    assert key_of("ann") not in Path(f"/proc/{family['broker']}/environ").read_text()
    server.close()
    wait_until(lambda: not any(map(status_of, family.values())))
    assert operator.events(sandbox.id, "sandbox.end")[0]["reason"] == "its server has gone"
    assert operator.json("audit", "verify")["integrity"] == "intact"


def test_tls(operator):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=mvbox", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "chain.pem"],
                   cwd=operator.folder, check=True, capture_output=True)
    server = operator.serve(tenant("ann"), **{"tls-certificate": "chain.pem", "tls-key": "key.pem"})
    assert server.url.startswith("https://")
    trust = ssl.create_default_context(cafile=operator.folder / "chain.pem")
    sandbox = Client(server.port, key_of("ann"), trust).create()
    data = os.urandom(300_000)
    sandbox.write("data", data).having(200)
    assert sandbox.run("sleep 0.2; cat data").stdout == data
    with pytest.raises(ConnectionError):
        operator.client("ann")("GET", "/health")


ANN = f"version: 1\ntenants:\n  ann:\n    keys: [{hash_of('ann')}]\n"


@pytest.mark.parametrize("text, complaint", [
    ("version: 1\n", "no mode without a key"),
    (ANN.replace("version: 1", "version: 2"), "line 1: this mvbox reads version 1"),
    (ANN + "    polcy: x\n", "line 5: a tenant has no key 'polcy'"),
    (ANN + "    keys: []\n", "line 5: each key"),
    (ANN + "    max-memory: lots\n", "line 5: max-memory is 'lots'"),
    (ANN + "    max-memory: 512M\n", "more than max-memory"),
    (ANN + "    policy: none.yaml\n", "cannot read the policy"),
    (ANN + "    images: [none]\n", "there is no image 'none'"),
    (ANN + f"  bob:\n    keys: {hash_of('ann')}\n", "have the same key"),
    (ANN.replace("ann:", "a/b:"), "line 3: 'a/b' cannot name a tenant"),
    (ANN.replace(hash_of("ann"), key_of("ann")), "line 4: a key is listed by its hash"),
    (ANN + f"    variables: [A={key_of('ann')}]\n", "line 5: a variable is listed by its name"),
    (ANN + "tls-key: key.pem\n", "needs both"),
    (ANN.replace("    keys", "\tkeys"), "indent with spaces"),
    (ANN + "---\nmax-sandboxes: 1\n", "line 6: a second document"),
    (ANN + "---\n---\nmax-sandboxes: 1\n", "line 7: a second document"),
], ids=range(16))
def test_a_wrong_configuration_is_refused(operator, text, complaint):
    (operator.folder / "serve.yaml").write_text(text)
    done = operator.mvbox("serve", "--listen", "127.0.0.1:0", "--config", "serve.yaml")
    assert done.returncode == 125 and complaint in done.stderr.decode()
    assert key_of("ann").encode() not in done.stderr


def test_a_bare_port_is_on_loopback(operator):
    server = operator.start("--config", operator.configure(tenant("ann")), "--listen", "0")
    assert server.url.startswith("http://127.0.0.1:")


@pytest.mark.unsanitized
@pytest.mark.root
def test_under_load_no_result_is_crossed_and_nothing_leaks(operator):
    server = operator.serve(tenant("ann", **{"max-sandboxes": 3}))
    before, after = load.apply(server, key_of("ann"), 4, 11)
    assert after.descriptors == before.descriptors and after.memory < before.memory + 256
    assert {record["state"] for record in operator.json("audit", "list")} == {"sealed"}
