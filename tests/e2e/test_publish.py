"""--publish."""
import contextlib
import json
import random
import socket
import threading
import urllib.request

import pytest
from harness import PATIENCE, rules_of, wait_until
from sandboxes import started

MAX_OPEN = 128


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for _ in range(count)]


def connect(port, address="127.0.0.1"):
    return socket.create_connection((address, port), PATIENCE)


def exchange(port, data=b""):
    """Sends all of `data` and its end, and returns all that comes back."""
    with connect(port) as client, client.makefile("rb") as replies:
        def send():
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
        sender = threading.Thread(target=send)
        sender.start()
        reply = replies.read()
        sender.join()
        return reply


def once_listening(port):
    """What a server says first. Until it listens, connections end with nothing."""
    replies = []
    wait_until(lambda: replies.append(exchange(port)) or replies[-1])
    return replies[-1]


@pytest.fixture(scope="module")
def box(module_mvbox):
    ipv4, ipv6, echo, unused = ports = free_ports(4)
    flags = ["-p", f"{ipv4}:8004", "-p", f"{ipv6}:8006", "--publish", f"{echo}:7000",
             "-p", f"127.0.0.2:{unused}:9000"]
    with started(module_mvbox, *flags) as box:
        box.ports = ports
        done = box.shell("echo page >index.html; httpd -p 127.0.0.1:8004 && "
                         "httpd -p [::1]:8006 && { nc -ll -p 7000 -e cat & }; "
                         "until netstat -ltn | grep -q :7000; do sleep 0.1; done")
        assert done.returncode == 0, done.stderr
        yield box


def test_servers_on_either_loopback_of_the_guest_are_reached(box):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for port in box.ports[:2]:
        with opener.open(f"http://127.0.0.1:{port}/", timeout=PATIENCE) as reply:
            assert reply.read() == b"page\n"
    assert box.row()["verdict"] == "clean"


def test_bytes_and_their_end_pass_both_ways_and_are_recorded(box):
    data = random.randbytes(3 << 20)
    assert exchange(box.ports[2], data) == data
    wait_until(lambda: any(event["port"] == 7000 for event in box.events("port.closed")))
    opened, closed = (next(event for event in box.events(kind) if event["port"] == 7000)
                      for kind in ("port.opened", "port.closed"))
    assert (opened["client"], opened["source"]) == ("127.0.0.1", "host")
    assert (closed["bytes_sent"], closed["bytes_received"]) == (len(data), len(data))
    assert closed["reason"] is None


def test_port_is_open_only_on_its_address_and_ends_if_nothing_listens(box):
    for port, address in (box.ports[0], "127.0.0.2"), (box.ports[3], "127.0.0.1"):
        with pytest.raises(ConnectionRefusedError):
            connect(port, address)
    with connect(box.ports[3], "127.0.0.2") as client:
        assert client.recv(1) == b""
    wait_until(lambda: "no_listener" in [event["reason"] for event in box.events("port.closed")])


@pytest.mark.extended
def test_connection_beyond_the_limit_waits_for_another_to_end(box):
    with contextlib.ExitStack() as stack:
        clients = []
        for _ in range(MAX_OPEN):
            clients.append(stack.enter_context(connect(box.ports[2])))
            clients[-1].sendall(b"a")
            assert clients[-1].recv(1) == b"a"
        opened = len(box.events("port.opened"))
        late = stack.enter_context(connect(box.ports[2]))
        late.sendall(b"b")
        assert box.shell("true").returncode == 0 and len(box.events("port.opened")) == opened
        clients[0].close()
        assert late.recv(1) == b"b"


@pytest.mark.extended
def test_pause_ends_a_stalled_connection_and_the_port_is_open_again_afterwards(mvbox):
    port, = free_ports(1)
    with started(mvbox, "--pausable", "--memory", "96M", "-p", f"{port}:7000") as box:
        box.shell("nc -ll -p 7000 -e yes & until netstat -ltn | grep -q :7000; do sleep 0.1; done")
        with connect(port) as stalled:
            assert stalled.recv(1) == b"y"
            for command in "pause", "resume":
                done = mvbox(command, box.id)
                assert done.returncode == 0, done.stderr
            with pytest.raises(ConnectionResetError):
                stalled.makefile("rb").read()
            with connect(port) as client:
                assert client.recv(1) == b"y"
        assert len(box.events("port.opened")) == 2 and box.row()["verdict"] == "clean"


@pytest.mark.extended
def test_client_waits_until_the_setup_is_over(mvbox):
    port, = free_ports(1)
    process = mvbox.start("-p", port, "--result", "result.json", "--setup",
                          "sleep 3", "--", "sleep", 1)
    with socket.socket() as client:
        wait_until(lambda: client.connect_ex(("127.0.0.1", port)) == 0)
        assert process.wait(PATIENCE) == 0
    result = json.loads((mvbox.folder / "result.json").read_text())
    (opened,), (ended,) = (mvbox.events(result, kind) for kind in ("port.opened", "setup.end"))
    assert opened["seq"] > ended["seq"]


def until_reset(port):
    """What a server has said when the connection is reset."""
    reply = b""
    with pytest.raises(ConnectionResetError):
        while not reply:
            with connect(port) as client:
                while data := client.recv(1 << 16):
                    reply += data
    return reply


def serve_once(mvbox, script, *flags, read=once_listening):
    """The reply of a task that serves one connection, and its result."""
    port, = free_ports(1)
    process = mvbox.start("-p", port, "--result", "result.json", *flags, "--", "sh", "-c",
                          f"echo up; nc -l -p {port} -e sh -c '{script}'")
    assert process.stdout.readline() == b"up\n", process.stderr.read()
    reply = read(port)
    process.wait(PATIENCE)
    return reply, json.loads((mvbox.folder / "result.json").read_text())


def test_last_reply_of_a_task_arrives_whole(mvbox):
    reply, result = serve_once(mvbox, "seq 100000")
    assert reply == b"".join(b"%d\n" % number for number in range(1, 100001))
    assert (result["exit_code"], result["verdict"]) == (0, "clean")


def test_replies_are_held_to_max_sent_and_searched_for_decoys(mvbox):
    reply, result = serve_once(mvbox, "env; seq 100000", "--max-sent", "100K", "--decoys",
                               read=until_reset)
    assert b"PATH=" in reply and len(reply) <= 100 << 10
    assert {"egress.limit", "decoy.exposed"} <= set(rules_of(result))


@pytest.mark.native
@pytest.mark.parametrize("flags, complaint", [
    *((["-p", value], "give [ADDRESS:]HOST:GUEST") for value in (
        "", "0:80", "80:65536", "http", "localhost:80:80", "::1:80:80", "[:80:80", ":80:80",
        "80:80/udp", "90-80", "80:90-99")),
    (["-p", "8000", "--policy", "policy.yaml"], "has no 'publish'"),
    (["-p", "8000", "--intent", "analyze"], "expects no network")])
def test_bad_usage(mvbox, flags, complaint):
    (mvbox.folder / "policy.yaml").write_text("version: 1\n")
    error = mvbox.result(*flags, "true")["error"]
    assert error["code"] == "usage" and complaint in error["message"]


def test_port_that_is_taken_and_range_are_refused(box):
    for value, complaint in (box.ports[0], "Address already in use"), ("80-90", "takes a range"):
        assert complaint in box.mvbox.result("-p", value, "true")["error"]["message"]
