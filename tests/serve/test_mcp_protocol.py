"""mvbox mcp against the specification's revisions, spoken to with no SDK."""
import base64
import contextlib
import json
import subprocess

import pytest
from operating import MVBOX

PREFIX = "io.modelcontextprotocol/"
STATELESS = {PREFIX + "protocolVersion": "2026-07-28", PREFIX + "clientCapabilities": {}}


def message(method, number=1, **parameters):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}


class Peer:
    def __init__(self, process, meta):
        self.process, self.meta = process, meta

    def send(self, value):
        print(json.dumps(value), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def exchange(self, value):
        self.send(value)
        return self.receive()

    def request(self, method, **parameters):
        return self.exchange(message(method, **parameters, _meta=self.meta))["result"]

    def call(self, name, **arguments):
        result = self.request("tools/call", name=name, arguments=arguments)
        return {**result["structuredContent"], **result}


@contextlib.contextmanager
def connected(operator, version, *flags):
    command = [MVBOX, "mcp", "--image=base", "--memory=64M", "--timeout=5m", *flags]
    with subprocess.Popen(command, cwd=operator.folder, env=operator.environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        peer = Peer(process, STATELESS if version == "2026-07-28" else {})
        if not peer.meta:
            peer.greeting = peer.request("initialize", protocolVersion=version)
        yield peer
    assert process.returncode == 0


@pytest.fixture(scope="module")
def session(module_operator):
    with connected(module_operator, "2025-03-26") as peer:
        yield peer


@pytest.fixture
def stateless(operator):
    with connected(operator, "2026-07-28") as peer:
        yield peer


@pytest.mark.sanitized
def test_a_stateless_client_discovers_the_server(stateless):
    found = stateless.request("server/discover")
    assert found["supportedVersions"][:2] == ["2026-07-28", "2025-11-25"]
    listed = stateless.request("tools/list")
    for result in found, listed:
        assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
        assert result["_meta"][PREFIX + "serverInfo"]["name"] == "mvbox"
    assert [tool["name"] for tool in listed["tools"]
            if "handle" not in tool["inputSchema"]["required"]] == ["create_sandbox"]

    future = {**STATELESS, PREFIX + "protocolVersion": "2030-01-01"}
    error = stateless.exchange(message("tools/list", _meta=future))["error"]
    assert (error["code"], error["data"]) == (
        -32022, {"supported": found["supportedVersions"], "requested": "2030-01-01"})
    for request, code in [
        *((message("tools/list", _meta={key: value}), -32602) for key, value in STATELESS.items()),
        (message("server/discover"), -32602), (message("ping", _meta=STATELESS), -32601),
        (message("tools/list", cursor="2", _meta=STATELESS), -32602),
        (message("tools/call", name="create_sandbox"), -32602),
        ({"jsonrpc": "2.0", "id": 1}, -32600), ({**message("ping"), "params": []}, -32602),
    ]:
        answer = stateless.exchange(request)
        assert (answer["id"], answer["error"]["code"]) == (1, code), request


def test_each_handle_names_a_sandbox_of_its_own(operator, stateless):
    def create():
        return stateless.call("create_sandbox")["handle"]

    def shell(handle, command):
        return stateless.call("run_command", handle=handle, command=command)

    first, second = create(), create()
    shell(first, "echo mine >note")
    assert shell(second, "cat note")["exit_code"] == 1
    assert shell(first, "cat note")["output"] == "mine\n"
    for handle in None, "", "0" * 32:
        refused = shell(handle, "true")
        assert refused["isError"] and "create_sandbox" in refused["notes"]

    third, *_ = [create() for _ in range(3)]
    assert "no sandbox has that handle" in shell(second, "true")["notes"]
    assert shell(first, "cat note")["output"] == "mine\n"
    closed = stateless.call("close_sandbox", handle=third)
    assert (closed["isError"], closed["verdict"]) == (False, "clean")
    assert "its client closed it" in shell(third, "true")["notes"]
    assert len(operator.json("ps")) == 3


@pytest.mark.sanitized
def test_a_batch_is_answered_as_one(session):
    def call(number, command):
        return message("tools/call", number, name="run_command", arguments={"command": command})

    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 4}}
    session.send([cancel])
    answers = session.exchange([call(1, "echo one"), message("ping", 2), message("initialize", 3),
                                call(4, "sleep 600"), cancel, 5])
    by_id = {answer["id"]: answer for answer in answers}
    assert len(answers) == 4 and by_id[2]["result"] == {}
    assert by_id[1]["result"]["content"] == [{"type": "text", "text": "one\n"}]
    assert by_id[3]["error"]["code"] == by_id[None]["error"]["code"] == -32600
    for wrong in [], [message("ping")] * 65:
        assert session.exchange(wrong)["error"]["code"] == -32600


def test_later_revisions_have_no_batches_and_no_null_ids(operator):
    with connected(operator, "1999-01-01") as peer:
        assert peer.greeting["protocolVersion"] == "2025-11-25"
        answer = peer.exchange([message("ping")])
        assert "id" not in answer and answer["error"]["code"] == -32600


def test_progress_shows_the_latest_line_until_the_call_ends(session):
    command = r"printf 'first\n10%%\r50%%'; until rm go 2>/dev/null; do sleep 0.1; done"
    session.send(message("tools/call", 7, name="run_command", arguments={"command": command},
                         _meta={"progressToken": "mine"}))
    seen = [session.receive()["params"], session.receive()["params"]]
    while seen[-1].get("message") != "50%":
        seen.append(session.receive()["params"])
    counts = [notification["progress"] for notification in seen]
    assert counts == sorted(set(counts)) and seen[0]["progressToken"] == "mine"
    session.send(message("tools/call", 8, name="write_file",
                         arguments={"path": "go", "content": ""}))
    open_ids = {7, 8}
    while open_ids:
        open_ids.discard(session.receive().get("id"))
    assert session.call("run_command", command="sleep 3")["status"] == "exited"


@pytest.mark.parametrize("written, shown", [
    (r"1%%\r2%%\r100%%\ndos\r\nlast\r", "100%\ndos\nlast"),
    (r"\033[1;31mred\033[0m \033(B\033[?25l\033[2Kplain\a\tend", "red plain\tend"),
    (r"\033]0;title\aa\033]8;;link\033\\b\033]open\nc", "ab\nc"),
    (r"1/3é\b\b\b\b3/3", "3/3"),
], ids=["frames", "colours", "strings", "backspaces"])
@pytest.mark.sanitized
def test_output_is_what_would_stay_on_a_terminal(session, written, shown):
    assert session.call("run_command", command=f"printf '{written}'")["output"] == shown


def test_frames_take_no_room_from_the_output(session):
    command = r"echo start; seq 20000 | tr '\n' '\r' >&2; echo >&2; printf '\033[0m' >raw"
    result = session.call("run_command", command=command)
    assert sorted(result["output"].split()) == ["20000", "start"] and not result["truncated"]
    assert session.call("read_file", path="raw")["output"] == "\x1b[0m"


def test_a_file_is_written_from_base64(session):
    content = base64.b64encode(bytes(range(256))).decode()
    session.call("write_file", path="b", content=content, base64=True)
    assert session.call("run_command", command="base64 -w0 b")["output"].strip() == content
    for wrong in "a!==", "YWJjZ":
        assert session.call("write_file", path="b", content=wrong, base64=True)["isError"]


def test_instructions_and_annotations_follow_the_policy(operator):
    def describe(*flags):
        with connected(operator, "2025-11-25", *flags) as peer:
            tools = peer.request("tools/list")["tools"]
            return peer.greeting["instructions"], {
                tool["name"]: {hint for hint, value in tool["annotations"].items() if value is True}
                for tool in tools}

    text, hints = describe("--out=out")
    assert "no network" in text and "Do not run 'pip install'" in text and "BusyBox" in text
    assert "as an unprivileged user" in text and "as root" in describe("--root")[0]
    assert hints["run_command"] == {"destructiveHint"}
    assert hints["read_file"] == {"readOnlyHint", "idempotentHint"}
    assert hints["write_file"] == hints["save_files"] == {"destructiveHint", "idempotentHint"}

    operator.environment["TOKEN"] = "hunter2"
    text, hints = describe("--allow=one.test", "--secret=TOKEN@two.test")
    assert "only these hosts: one.test, two.test." in text and "$TOKEN for two.test" in text
    assert "hunter2" not in text and "Install a package only if" in text
    assert [name for name in hints if "openWorldHint" in hints[name]] == [
        "run_python", "run_command"]
    assert "Do not run 'pip install'" in describe("--allow=one.test", "--intent=fetch")[0]
