"""Connections whose TLS is not terminated: names that are visible, flow, and limits."""

import contextlib
import os
import re
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest

from driver import Kind, Outcome, Reason, read_all, read_reply, send_request
from servers import TcpServer, echo

MIB = 1 << 20


def client_hello(name, record_size):
    records = ssl.MemoryBIO()
    session = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), records,
                                                               server_hostname=name)
    with contextlib.suppress(ssl.SSLWantReadError):
        session.do_handshake()
    body = records.read()[5:]
    pieces = [body[at:at + record_size] for at in range(0, len(body), record_size)]
    return b"".join(b"\x16\x03\x01" + len(it).to_bytes(2, "big") + it for it in pieces)


def dribble(guest, data, size):
    with contextlib.suppress(BrokenPipeError):
        for at in range(0, len(data), size):
            guest.sendall(data[at:at + size])
            time.sleep(0.001)


def test_tls_passes_through_to_the_real_server(start, https, authority):
    guest = start("api.test").connect_tls("api.test", trust=authority.pem)
    assert send_request(guest).read() == b"hello"


@pytest.mark.parametrize("record_size", [3, 100, 16384])
def test_server_name_is_checked_however_the_hello_is_split(start, echoer, record_size):
    gateway = start("*.test:7")
    for name in "other.test", "API.test":
        guest, hello = gateway.connect("api.test", 7), client_hello(name, record_size)
        dribble(guest, hello, 37)
        guest.shutdown(socket.SHUT_WR)
        assert read_all(guest) == (hello if name == "API.test" else b"")
    assert gateway.denial() == Reason.NAME_MISMATCH


def test_malformed_hello_is_refused(start, echoer):
    gateway = start("api.test:7")
    guest = gateway.connect("api.test", 7)
    guest.sendall(client_hello("api.test", 16384).replace(b"api.test", b"api\0test"))
    assert read_all(guest) == b"" and gateway.denial() == Reason.UNINSPECTABLE


def test_host_is_checked_in_every_request_of_a_connection(start, http):
    gateway = start("*.test")
    guest = gateway.connect("api.test", 80)
    assert send_request(guest, host="API.test.:80").read() == b"hello"
    assert send_request(guest, method="HEAD").read() == b""
    assert send_request(guest, "http://api.test/", "POST", body=b"data").read() == b"hello"
    reply = send_request(guest, host="other.test")
    assert reply.status == 403 and b"policy denied api.test" in reply.read()
    assert [event.reason for event in gateway.stop()] == [Reason.NAME_MISMATCH]
    assert len(http.requests) == 3


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize("text", [
    "GET http://other.test/ HTTP/1.1|Host: api.test||",
    "GET http://api.test@other.test/ HTTP/1.1|Host: api.test||",
    "GET / HTTP/1.1|Host: api.test|Host: other.test||",
    "GET / HTTP/1.1|Host: api.test|Host : other.test||",
    "GET / HTTP/1.1|Host: api.test| other.test||",
    "GET / HTTP/1.1|Host: api.test:8080||",
    "GET / HTTP/1.1||",
    "||GET / HTTP/1.1|Host: other.test||",
    "get\t/\tHTTP/1.1\nHost: other.test\n\n",
    "CONNECT other.test:443 HTTP/1.1|Host: api.test||",
    "PRI / HTTP/2.0||SM||",
    "POST / HTTP/1.1|Host: api.test|Content-Length: 5|Transfer-Encoding: chunked||0||",
    "POST / HTTP/1.1|Host: api.test|Transfer_Encoding: chunked||0||",
    "POST / HTTP/1.1|Host: api.test|Transfer-Encoding: gzip, chunked||0||",
])
def test_ambiguous_or_misdirected_request_never_reaches_the_server(start, network, text, size):
    heard, done = [], threading.Event()
    with TcpServer(network, 80, lambda peer: (heard.append(read_all(peer)), done.set())):
        gateway = start("*.test")
        guest = gateway.connect("api.test", 80)
        dribble(guest, text.replace("|", "\r\n").encode(), size)
        assert read_reply(guest).status == 403 and done.wait(5)
    assert gateway.denial() in (Reason.NAME_MISMATCH, Reason.UNINSPECTABLE)
    assert b"\n" not in heard[0].lstrip()


@pytest.mark.parametrize("size", [1, 1000])
def test_pipelined_requests_are_answered_after_a_half_close(start, http, size):
    guest = start("api.test").connect("api.test", 80)
    dribble(guest, b"POST /a HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n"
            b"Expect: 100-continue\r\n\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nHost: other.test\r\n\r\n"
            b"GET /b HTTP/1.1\r\nHost: api.test\r\nEmpty:\r\n\r\nGET /c HTTP/1.0\r\n\r\n", size)
    guest.shutdown(socket.SHUT_WR)
    assert re.findall(rb"HTTP/1.1 (\d+)", read_all(guest)) == [b"100", b"200", b"200", b"200"]
    assert [(it.path, it.body) for it in http.requests] == [
        ("/a", b"abc"), ("/b", b""), ("/c", b"")]


def test_reply_that_ends_with_its_connection_arrives_whole(start, http):
    http.routes["/"] = lambda it: it.send_raw(b"HTTP/1.0 200 OK\r\n\r\n" + b"x" * MIB)
    assert send_request(start("api.test").connect("api.test", 80)).read() == b"x" * MIB


def test_websocket_is_carried_only_once_the_server_agrees(start, http):
    def agree(handler):
        handler.send_raw(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
        echo(handler.connection)

    http.routes["/socket"] = agree
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
    gateway = start("api.test")
    guest = gateway.connect("api.test", 80)
    assert send_request(guest, "/socket", headers=upgrade).status == 101
    guest.sendall(b"\x81\x00")
    assert guest.recv(2) == b"\x81\x00"

    guest = gateway.connect("api.test", 80)
    assert send_request(guest, headers=upgrade).read() == b"hello"
    assert send_request(guest, host="other.test").status == 403


def test_server_may_speak_first(start, network):
    with TcpServer(network, 25, lambda peer: (peer.sendall(b"220 hi\r\n"), echo(peer))):
        guest = start("api.test:25").connect("api.test", 25)
        assert guest.recv(100) == b"220 hi\r\n"
        for words in b"GET", b" key\r\n", b"\0\1":
            guest.sendall(words)
            assert guest.recv(100) == words


def test_guest_may_send_after_the_server_has_half_closed(start, network):
    heard, done = [], threading.Event()

    def listen(peer):
        peer.shutdown(socket.SHUT_WR)
        heard.append(read_all(peer))
        done.set()

    with TcpServer(network, 7, listen):
        guest = start("api.test:7").connect("api.test", 7)
        assert read_all(guest) == b""
        guest.sendall(b"a" * MIB)
        guest.close()
        assert done.wait(5) and heard == [b"a" * MIB]


def test_large_transfer_both_ways_at_once_arrives_intact(start, echoer):
    guest, data = start("api.test:7").connect("api.test", 7), b"\0" + os.urandom(16 * MIB)
    threading.Thread(target=lambda: (guest.sendall(data), guest.shutdown(socket.SHUT_WR))).start()
    assert read_all(guest) == data


@pytest.mark.parametrize("opening", [
    b"\n", b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 999999999\r\n\r\n"])
def test_peers_that_do_not_read_hold_each_other_back(start, network, opening):
    def flood(peer):
        peer.recv(1)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            peer.sendall(bytes(MIB))

    with TcpServer(network, 80, flood):
        gateway = start("api.test")
        guest = gateway.connect("api.test", 80)
        guest.sendall(opening)
        guest.settimeout(0.5)
        with pytest.raises(TimeoutError):
            guest.sendall(bytes(64 * MIB))
        status = Path(f"/proc/{gateway.process.pid}/status").read_text()
        assert int(re.search(r"RssAnon:\s*(\d+)", status)[1]) < 8 * 1024


def test_hundred_connections_work_at_once(start, echoer):
    gateway = start("api.test:7")
    guests = [gateway.connect("api.test", 7) for _ in range(100)]
    for number, guest in enumerate(guests):
        guest.sendall(b"%d\n" % number)
    assert [int(guest.recv(9)) for guest in guests] == list(range(100))
    assert [event.kind for event in gateway.stop()] == [Kind.ALLOWED] * 100


def test_limit_on_connections_counts_those_that_are_open(start, echoer):
    gateway = start("api.test:7", limits={"connections": 2})
    first = gateway.connect("api.test", 7)
    gateway.connect("api.test", 7)
    assert gateway.outcome("api.test", 7) == Outcome.DENIED and gateway.denial() == Reason.LIMIT
    first.close()
    assert gateway.event().kind == Kind.ALLOWED
    assert gateway.outcome("api.test", 7) == Outcome.CONNECTED


def test_limit_on_rate_eases_with_time(start, echoer):
    gateway = start("api.test:7", limits={"rate": 4})
    outcomes = [gateway.outcome("api.test", 7) for _ in range(12)]
    assert outcomes[:4] == [Outcome.CONNECTED] * 4 and Outcome.DENIED in outcomes
    time.sleep(0.3)
    assert gateway.outcome("api.test", 7) == Outcome.CONNECTED


def test_limit_on_bytes_sent_spans_connections(start, echoer):
    gateway = start("api.test:7", limits={"bytes_sent": 10})
    first, second = gateway.connect("api.test", 7), gateway.connect("api.test", 7)
    first.sendall(b"0123456789")
    assert first.recv(10) == b"0123456789"
    second.sendall(b"!")
    assert read_all(second) == b"" and gateway.denial() == Reason.LIMIT
    assert gateway.outcome("api.test", 7) == Outcome.DENIED
