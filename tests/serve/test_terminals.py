"""E2B's pty."""
import base64
import json
import struct

import pytest
from e2b_client import read_envelopes
from operating import tenant


@pytest.fixture(scope="module")
def sandbox(module_operator):
    module_operator.serve(tenant("ann"))
    return module_operator.client("ann").create()


def stream(sandbox, method, body):
    """Returns the connection of a streaming call, and its events."""
    other, message = sandbox.again(), json.dumps(body).encode()
    messages = read_envelopes(other.client.open(
        "POST", f"/process.Process/{method}", struct.pack(">BI", 0, len(message)) + message,
        {**other.headers(), "Content-Type": "application/connect+json"}))
    return other.client, (message["event"] for message in messages if "event" in message)


def create(sandbox):
    client, events = stream(sandbox, "Start", {
        "process": {"cmd": "/bin/bash", "args": ["-i", "-l"], "envs": {"TERM": "vt100"}},
        "pty": {"size": {"cols": 90, "rows": 20}}})
    return client, events, {"pid": next(events)["start"]["pid"]}


def call(sandbox, method, process, **fields):
    return sandbox("POST", f"/process.Process/{method}", {"process": process, **fields})


def answer_to(sandbox, process, events, keys, end):
    call(sandbox, "SendInput", process, input={"pty": base64.b64encode(keys).decode()}).having(200)
    shown = b""
    while end not in shown:
        shown += base64.b64decode(next(events)["data"]["pty"])
    return shown


def test_terminal_is_resized_and_outlives_its_connection(sandbox):
    client, events, process = create(sandbox)
    answer_to(sandbox, process, events, b"x=7; echo $TERM $(stty size)\n", b"vt100 20 90\r\n")
    client.vanish()
    call(sandbox, "Update", process, pty={"size": {"cols": 100, "rows": 40}}).having(200)
    client, events = stream(sandbox, "Connect", {"process": process})
    assert next(events) == {"start": process}
    answer_to(sandbox, process, events,
              rb"printf '<\033]52;c;YQ==\007>'; stty size; exit $x" b"\n", b"<>40 100\r\n")
    assert list(events)[-1]["end"]["exitCode"] == 7
    client.connection.close()


def test_terminal_refuses_what_is_for_pipes_and_can_be_killed(sandbox):
    client, events, process = create(sandbox)
    assert b"'pty' input" in call(sandbox, "SendInput", process, input={"stdin": "YQ=="}).body
    call(sandbox, "CloseStdin", process).having(400)
    for size in {"cols": 0, "rows": 1}, {"cols": 1, "rows": 65536}, {"cols": 1}:
        call(sandbox, "Update", process, pty={"size": size}).having(400)
    call(sandbox, "SendSignal", process, signal="SIGNAL_SIGKILL").having(200)
    assert list(events)[-1]["end"]["exited"] is False
    client.connection.close()


def test_command_with_pipes_refuses_what_is_for_terminals(sandbox):
    other = sandbox.again()
    process = next(other.start("cat", stdin=True))["event"]["start"]
    call(sandbox, "SendInput", process, input={"pty": "YQ=="}).having(400)
    call(sandbox, "Update", process, pty={"size": {"cols": 1, "rows": 1}}).having(400)
    other.client.vanish()
