"""What common clients send unasked is not held against a task."""

import socket

import pytest

from driver import Kind, Reason, read_all, send_request

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
SETTINGS = b"\0\0\0\4\0\0\0\0\0"
SECRET = {"name": "KEY", "rule": "api.test", "value": "sk-0123456789", "placeholder": "mvbox-key"}


@pytest.mark.parametrize("permitted, method, target, status", [
    ("GET", "HEAD", "/v1/a", 200), ("GET", "HEAD", "/v2/a", 403),
    ("POST", "HEAD", "/v1/a", 403), ("HEAD", "GET", "/v1/a", 403),
])
def test_rule_for_get_permits_head(start, http, permitted, method, target, status):
    gateway = start({"rule": "api.test", "methods": [permitted], "paths": ["/v1/"]})
    assert send_request(gateway.connect("api.test", 80), target, method).status == status


def test_ranges_are_advertised_only_where_they_work(start, authority, https):
    https.routes["/"] = lambda it: it.reply(b"", headers={"Accept-Ranges": "bytes"})
    gateway = start({"rule": "other.test", "methods": ["GET"]}, secrets=[SECRET], ca=authority.pem)
    for host, expected in ("api.test", None), ("other.test", "bytes"):
        reply = send_request(gateway.connect_tls(host), host=host, headers={"Range": "bytes=0-"})
        assert reply.headers["Accept-Ranges"] == expected
        assert ("Range" in https.requests[-1].headers) == bool(expected)


@pytest.mark.parametrize("first", [1, 16, 18, len(PREFACE)])
def test_cleartext_http2_passes_to_a_plainly_allowed_port(start, echoer, first):
    gateway = start("api.test:7")
    guest = gateway.connect("api.test", 7)
    guest.sendall(PREFACE[:first])
    assert guest.recv(100) == PREFACE[:first]
    guest.sendall(PREFACE[first:] + SETTINGS)
    guest.shutdown(socket.SHUT_WR)
    assert read_all(guest) == PREFACE[first:] + SETTINGS
    assert [event.kind for event in gateway.stop()] == [Kind.ALLOWED]


def test_request_that_only_begins_like_http2_is_refused(start, echoer):
    gateway = start("api.test:7")
    guest = gateway.connect("api.test", 7)
    guest.sendall(PREFACE[:16])
    assert guest.recv(100) == PREFACE[:16]
    guest.sendall(b"Host: other.test\r\n\r\n")
    assert read_all(guest).startswith(b"HTTP/1.1 403") and gateway.denial() == Reason.UNINSPECTABLE


@pytest.mark.parametrize("config, reason", [
    ({"allow": [{"rule": "api.test:7", "methods": ["GET"]}]}, Reason.UNINSPECTABLE),
    ({"secrets": [{**SECRET, "rule": "api.test:7"}]}, Reason.CLEAR_TEXT),
])
def test_cleartext_http2_is_refused_where_requests_are_inspected(start, echoer, config, reason):
    gateway = start(**config)
    guest = gateway.connect("api.test", 7)
    guest.sendall(PREFACE + SETTINGS)
    assert read_all(guest).startswith(b"HTTP/1.1 403") and gateway.denial() == reason
