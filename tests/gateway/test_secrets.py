"""Connections whose TLS is terminated: secrets, and rules on methods and paths."""

import base64
import gzip
import os
import subprocess
import sys
import threading
import time
from http.client import IncompleteRead

import pytest

from driver import Outcome, Reason, read_all, send_request
from servers import PUBLIC, Authority, HttpServer, ProxyServer, TcpServer, splice

VALUE = "sk-live-sk-live-0123456789abcdef"
HOLDER = "mvbox-5c1b0e6f4a7d49328e0f"
SECRET = {"name": "KEY", "rule": "api.test", "value": VALUE, "placeholder": HOLDER}
BEARER = {"Authorization": f"Bearer {HOLDER}"}
MASK = b"*" * len(VALUE)
NARROW = {"rule": "api.test", "methods": ["GET"], "paths": ["/v1/", "/status"]}


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.fixture
def gateway(start, authority):
    return start("api.test:80", "other.test", "other.test:7", secrets=[SECRET], ca=authority.pem)


@pytest.mark.parametrize("name, sent, received", [
    ("Authorization", f"Bearer {HOLDER}", f"Bearer {VALUE}"),
    ("Authorization", f"Token token={HOLDER}", f"Token token={VALUE}"),
    ("Authorization", basic(f"git:{HOLDER}"), basic(f"git:{VALUE}")),
    ("Authorization", basic(f"{HOLDER}:"), basic(f"{VALUE}:")),
    ("X-Api-Key", HOLDER, VALUE),
    ("X-Custom", f"a {HOLDER};{HOLDER}", f"a {VALUE};{VALUE}"),
])
def test_value_is_swapped_into_headers_of_every_request(gateway, https, name, sent, received):
    guest = gateway.connect_tls("api.test")
    assert guest.selected_alpn_protocol() == "http/1.1"
    for _ in range(2):
        assert send_request(guest, headers={name: sent}).read() == b"hello"
    assert [request.headers[name] for request in https.requests] == [received] * 2


def test_value_is_not_swapped_into_path_or_body(gateway, https):
    send_request(gateway.connect_tls("api.test"), f"/{HOLDER}", "POST", body=HOLDER.encode()).read()
    assert (https.requests[0].path, https.requests[0].body) == (f"/{HOLDER}", HOLDER.encode())


def test_secret_may_be_bound_to_an_address(start, authority, https):
    gateway = start(secrets=[{**SECRET, "rule": PUBLIC}], ca=authority.pem)
    assert send_request(gateway.connect_tls(PUBLIC), host=PUBLIC, headers=BEARER).status == 200


def test_secret_goes_through_the_proxy(start, network, authority, https):
    with ProxyServer(network, 3128) as proxy:
        proxy.routes["api.test:443"] = (PUBLIC, 443)
        gateway = start(secrets=[SECRET], ca=authority.pem, proxy="127.0.0.1:3128")
        assert send_request(gateway.connect_tls("api.test"), headers=BEARER).status == 200
    assert https.requests[0].headers["Authorization"] == f"Bearer {VALUE}"


@pytest.mark.parametrize("client", [
    ["curl", "-sSf", "--cacert", "{ca}", "-u", f"me:{HOLDER}", "https://api.test/"],
    ["git", "-c", "http.sslCAInfo={ca}", "-c", f"http.extraHeader=X-Api-Key: {HOLDER}",
     "ls-remote", "https://api.test/"],
    ["node", "-e", f"fetch('https://api.test/', {{headers: {BEARER}}}).then(it => it.text())"],
    [sys.executable, "-c", "from urllib.request import *;"
     f"urlopen(Request('https://api.test/', headers={BEARER})).read()"],
], ids=["curl", "git", "node", "python"])
def test_client_accepts_the_tasks_ca(start, network, authority, tmp_path, client):
    secret = {**SECRET, "rule": "api.test:8443"}
    gateway = start(secrets=[secret], ca=authority.pem, resolve=["api.test=127.0.0.2"])
    ca = tmp_path / "ca.pem"
    ca.write_text(gateway.first.text)
    environment = {"PATH": os.environ["PATH"], "NODE_EXTRA_CA_CERTS": ca, "SSL_CERT_FILE": ca}
    command = [it.replace("{ca}", str(ca)).replace(".test/", ".test:8443/") for it in client]
    with (HttpServer(network, 8443, authority.context("api.test"), address="127.0.0.2") as server,
          TcpServer(network, 8443, lambda peer: splice(peer, gateway.connect("api.test", 8443)),
                    address=PUBLIC)):
        server.routes["/info/refs"] = lambda it: it.reply(b"")
        subprocess.run(network.command(*command), env=environment, check=True, timeout=30)
    assert any(value in str(server.requests[0].headers) for value in (VALUE, basic(f"me:{VALUE}")))


@pytest.mark.parametrize("flaw", ["issuer", "name", "expiry", "no TLS"])
def test_unverified_server_gets_no_request(gateway, network, authority, tmp_path, flaw):
    context = {"issuer": Authority(tmp_path).context("api.test"),
               "name": authority.context("other.test"),
               "expiry": authority.context("api.test", days=-1)}.get(flaw)
    with (HttpServer(network, 443, context) if context else
          TcpServer(network, 443, lambda peer: (peer.recv(1), peer.sendall(b"220 hi\r\n")))) as it:
        assert send_request(gateway.connect_tls("api.test"), headers=BEARER).status == 502
        assert gateway.denial() == Reason.UNVERIFIED_SERVER and not getattr(it, "requests", [])


def test_value_is_never_sent_in_clear_text(gateway, network, http):
    with HttpServer(network, 443) as plain:
        for port in 80, 443:
            assert send_request(gateway.connect("api.test", port), headers=BEARER).status == 403
            assert gateway.denial() == Reason.CLEAR_TEXT
    assert plain.requests == http.requests == []


def test_other_host_inside_terminated_tls_is_refused(gateway, https):
    reply = send_request(gateway.connect_tls("api.test"), host="other.test", headers=BEARER)
    assert reply.status == 403 and gateway.denial() == Reason.NAME_MISMATCH


@pytest.mark.parametrize("credential", [f"Bearer {HOLDER}", basic(f"me:{HOLDER}")])
def test_echo_is_scrubbed_from_head_and_body(gateway, https, credential):
    def reflect(handler):
        seen = handler.headers["Authorization"]
        handler.reply(seen.encode(), headers={"X-Seen": seen, "Set-Cookie": "session=1"})

    https.routes["/"] = reflect
    reply = send_request(gateway.connect_tls("api.test"), headers={"Authorization": credential})
    assert reply.read().decode() == reply.headers["X-Seen"]
    assert set(reply.headers["X-Seen"].split()[1]) == {"*"} and "Set-Cookie" not in reply.headers


@pytest.mark.parametrize("size", [1, 7, 31, 33])
def test_echo_is_scrubbed_across_chunks(gateway, https, size):
    def pieces():
        for at in range(0, len(text), size):
            time.sleep(0.001)
            yield text[at:at + size]

    text = f"sk-live-{VALUE}{VALUE} and sk-li".encode()
    https.routes["/"] = lambda it: it.stream(pieces())
    body = send_request(gateway.connect_tls("api.test")).read()
    assert body == b"sk-live-" + MASK * 2 + b" and sk-li"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_basic_form_is_scrubbed_on_a_later_connection(gateway, https, user):
    https.routes["/"] = lambda it: it.reply(basic(f"{user}:{VALUE}").encode())
    assert send_request(gateway.connect_tls("api.test")).read().count(b"*") >= 41


def test_reply_that_is_cut_short_gives_no_part_of_an_echo(gateway, https):
    https.routes["/"] = lambda it: it.send_raw(
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nkey:\n" + VALUE[:-1].encode())
    with pytest.raises(IncompleteRead) as caught:
        send_request(gateway.connect_tls("api.test")).read()
    assert caught.value.partial == b"key:\n"


def test_streamed_reply_stays_streamed(gateway, https):
    seen = threading.Event()

    def events():
        yield b"data: 1\n\n"
        seen.wait(20)
        yield b"data: 2\n\n"

    https.routes["/"] = lambda it: it.stream(events())
    reply = send_request(gateway.connect_tls("api.test"), headers=BEARER)
    assert reply.read(9) == b"data: 1\n\n"
    seen.set()
    assert reply.read() == b"data: 2\n\n"


def test_large_bodies_arrive_intact(gateway, https):
    body = os.urandom(8 << 20)
    https.routes["/"] = lambda it: it.reply(it.body)
    assert send_request(gateway.connect_tls("api.test"), method="PUT", body=body).read() == body


def test_server_is_asked_for_a_whole_and_uncompressed_reply(gateway, https):
    headers = {"Accept-Encoding": "gzip", "Range": "bytes=3-3", "Upgrade": "h2c"}
    send_request(gateway.connect_tls("api.test"), headers=headers).read()
    assert https.requests[0].headers.items() == [
        ("Host", "api.test"), ("Accept-Encoding", "identity")]


@pytest.mark.parametrize("head", [
    "HTTP/1.1 200 OK|Content-Encoding: gzip",
    "HTTP/1.1 200 OK|Content-Encoding: gzip|Content-Encoding: identity",
    "HTTP/1.1 200 OK|Transfer-Encoding: gzip",
    "HTTP/1.1 101 OK|Upgrade: websocket|Connection: upgrade",
    "HTTP/1.1 200 OK|Long: " + "x" * 70000,
    VALUE,
], ids=lambda head: head[:50])
def test_reply_that_cannot_be_inspected_is_not_passed_on(gateway, https, head):
    data = f"{head}||".replace("|", "\r\n").encode() + gzip.compress(VALUE.encode())
    https.routes["/"] = lambda it: it.send_raw(data)
    reply = send_request(gateway.connect_tls("api.test"))
    assert reply.status == 502 and reply.read().startswith(b"mvbox: ")
    assert gateway.denial() == Reason.UNINSPECTABLE_REPLY


def test_redirect_is_handed_to_the_guest(gateway, https):
    https.routes["/"] = lambda it: it.reply(b"", 302, {"Location": f"https://other.test/{VALUE}"})
    reply = send_request(gateway.connect_tls("api.test"), headers=BEARER)
    assert reply.headers["Location"] == "https://other.test/" + MASK.decode()
    assert len(https.accepted) == 1


@pytest.mark.parametrize("headers", [
    {"Authorization": "Bearer theirs"}, {"Authorization": f"Bearer theirs {HOLDER}"},
    {"Authorization": f"Bearer theirs,{HOLDER}"}, {"Authorization": basic("they:theirs")},
    {"Authorization": basic(f"{HOLDER}:theirs")}, {**BEARER, "authorization": "Bearer theirs"},
    {**BEARER, "X_API_KEY": "theirs"}, {**BEARER, "Cookie": "session=theirs"},
])
def test_foreign_credential_is_refused(gateway, https, headers):
    assert send_request(gateway.connect_tls("api.test"), headers=headers).status == 403
    assert gateway.denial() == Reason.FOREIGN_CREDENTIAL and https.requests == []


@pytest.mark.parametrize("parts", [
    {"headers": BEARER}, {"headers": {"Authorization": basic(f"me:{HOLDER}")}},
    {"target": f"/?key={HOLDER}"}, {"method": "POST", "body": HOLDER.encode()},
])
def test_placeholder_for_another_host_is_blocked(start, authority, http, https, parts):
    other = {"name": "B", "rule": "other.test", "value": "b" * 20, "placeholder": "mvbox-other"}
    gateway = start("other.test:80", secrets=[SECRET, other], ca=authority.pem)
    for guest in gateway.connect("other.test", 80), gateway.connect_tls("other.test"):
        assert send_request(guest, host="other.test", **parts).status == 403
        assert gateway.denial() == Reason.PLACEHOLDER
    assert not any(request.body or request.method == "GET"
                   for request in http.requests + https.requests)


@pytest.mark.parametrize("opening", [b"", b"line\n"])
def test_placeholder_is_blocked_across_segments_of_plain_tcp(gateway, echoer, opening):
    guest = gateway.connect("other.test", 7)
    guest.sendall(opening + HOLDER[:9].encode())
    guest.recv(100)
    guest.sendall(HOLDER[9:].encode())
    assert read_all(guest) == b"" and gateway.denial() == Reason.PLACEHOLDER


def test_placeholder_in_a_name_causes_no_query(start, network):
    gateway = start("*.test", secrets=[SECRET])
    assert gateway.outcome(f"{HOLDER}.test", 443) == Outcome.DENIED
    assert gateway.denial() == Reason.PLACEHOLDER and network.dns.queries == []


@pytest.mark.parametrize("port", [80, 443])
def test_host_is_narrowed_to_methods_and_paths(start, authority, http, https, port):
    upload = {"rule": "*.test", "methods": ["POST"], "paths": ["/upload/"]}
    gateway = start("api.test", NARROW, upload, ca=authority.pem)

    def status(target, method="GET", **parts):
        guest = gateway.connect_tls("api.test") if port == 443 else gateway.connect("api.test", 80)
        return send_request(guest, target, method, **parts).status

    origin = "https://api.test" if port == 443 else "http://api.test"
    for target in ["/v1/", "/v1/a%2Fb/..c?d=../..", "/status", "/status/a", origin + "/v1/a"]:
        assert status(target) == 200, target
    assert status("/upload/a", "POST") == 200
    for target in ["/", "/v1", "/statuses", "/upload/a", "//v1/", "/admin?/v1/", "/v1/../admin",
                   "/v1/..", "/v1/%2e%2E/admin", "/v1/..%2fadmin", "/v1/%252e%252e/admin",
                   "/v1/..;/admin", "/v1/..\\admin", "/v1/%c0%ae%c0%ae/admin", "/v1/..%00/admin",
                   origin + "/admin", origin + "?/v1/"]:
        assert status(target) == 403, target
        assert gateway.denial() == Reason.REQUEST_RULE
    assert status("/v1/", "POST") == 403
    assert status("/v1/", headers={"X-HTTP-Method-Override": "DELETE"}) == 403
    assert status("/v1/", body=b"DELETE / HTTP/1.1\r\n\r\n") == 403
    assert len(http.requests + https.requests) == 6


def test_narrowed_host_takes_nothing_but_http(start, echoer):
    gateway = start({**NARROW, "rule": "api.test:7"})
    guest = gateway.connect("api.test", 7)
    guest.sendall(b"\0\1\2")
    assert read_all(guest).startswith(b"HTTP/1.1 403") and gateway.denial() == Reason.UNINSPECTABLE
