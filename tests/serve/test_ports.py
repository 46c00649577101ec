"""A sandbox's ports, through the server."""
import http.client
import random
import socket
import ssl

import pytest
from e2b_client import PATIENCE, Client
from harness import tool, wait_until
from operating import key_of, tenant

# Each connection to port 8001 gets the file "reply", and is then echoed if that says 101.
SERVERS = r"""
mkdir -p www/cgi-bin
printf '#!/bin/sh\necho\necho $REQUEST_METHOD $REQUEST_URI; cat' >www/cgi-bin/echo
printf '#!/bin/sh\nwhile read -r line; do echo "$line"; [ ${#line} -gt 1 ] || break; done >request
cat reply; ! grep -q " 101 " reply || cat' >answer
chmod +x www/cgi-bin/echo answer
httpd -p 127.0.0.1:8000 -h www
nc -ll -p 8001 -e ./answer >/dev/null 2>&1 &
nc -ll -p 8002 -e cat >/dev/null 2>&1 &
until [ $(netstat -ltn | grep -c :800) = 3 ]; do sleep 0.1; done
"""


def start(operator, tls=None, **settings):
    policy = operator.write("policy.yaml", {"publish": ["8000-8003", 9000]})
    operator.serve({**tenant("ann", policy=policy), **tenant("bob")}, domain="boxes.test:8443",
                   **settings)
    client = Client(operator.server.port, key_of("ann"), tls)
    operator.callback(client.connection.close)
    sandbox = client.create()
    assert sandbox.run(SERVERS).end["exitCode"] == 0
    return sandbox


@pytest.fixture(scope="module")
def sandbox(module_operator):
    return start(module_operator)


def headers_for(sandbox, port, **more):
    return {"Host": f"{port}-{sandbox.id}.boxes.test:8443",
            "E2B-Traffic-Access-Token": sandbox.token, **more}


def ask(sandbox, port, method="GET", path="/", body=None, **headers):
    return sandbox.client(method, path, body, headers_for(sandbox, port, **headers))


def upgrade(sandbox, port, protocol, early=b"", tls=None):
    """Returns the socket, a file that reads it, and the reply's headers."""
    client = socket.create_connection(("127.0.0.1", sandbox.client.port), PATIENCE)
    client = tls.wrap_socket(client, server_hostname="127.0.0.1") if tls else client
    headers = headers_for(sandbox, port, Connection="Upgrade", Upgrade=protocol)
    lines = ["GET /socket HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    client.sendall("\r\n".join([*lines, "", ""]).encode() + early)
    replies = client.makefile("rb")
    assert replies.readline().startswith(b"HTTP/1.1 101 ")
    return client, replies, http.client.parse_headers(replies)


def test_requests_and_replies_pass_whole_and_are_recorded(sandbox, module_operator):
    assert sandbox.client("GET", f"/sandboxes/{sandbox.id}").json["domain"] == "boxes.test:8443"
    data, path = random.randbytes(2 << 20), "/cgi-bin/echo?a=%2F+b&a=&c"
    assert ask(sandbox, 8000, "POST", path, data).body == f"POST {path}\n".encode() + data
    sandbox.write("www/file.css", data).having(200)
    reply = sandbox("GET", "/file.css", port="8000").having(200)
    assert (reply.body, reply.headers["Content-Type"]) == (data, "text/css")
    assert ask(sandbox, 8000, "HEAD", "/file.css").headers["Content-Length"] == str(len(data))
    ask(sandbox, 8000, path="/missing").having(404)
    wait_until(lambda: len(module_operator.events(sandbox.id, "port.closed")) == 4)
    opened = module_operator.events(sandbox.id, "port.opened")
    assert [event["port"] for event in opened] == [8000] * 4


def test_chunks_are_decoded_and_no_credential_reaches_the_guest(sandbox):
    sandbox.write("reply", b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 201 Made\r\nSet-Cookie: a\r\n"
                  b"Set-Cookie: b\r\nTransfer-Encoding: chunked\r\n\r\n"
                  b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
    reply = ask(sandbox, 8001, Authorization="Bearer own", **{"X-API-Key": key_of("ann")})
    assert (reply.status, reply.body) == (201, b"abc")
    assert reply.headers.get_all("Set-Cookie") == ["a", "b"]
    request = sandbox.read("request").body.decode()
    assert "Authorization: Bearer own" in request and f"Host: 8001-{sandbox.id}." in request
    assert sandbox.token not in request and key_of("ann") not in request


@pytest.mark.parametrize("reply", [
    b"", b"SSH-2.0\r\n\r\n", b"HTTP/1.1 101 Unasked\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nno colon\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nA: " + b"a" * 40000 + b"\r\n\r\n"], ids=lambda reply: repr(reply[:24]))
def test_reply_that_is_not_http_gets_502(sandbox, reply):
    sandbox.write("reply", reply)
    assert "the sandbox's server" in ask(sandbox, 8001).having(502).json["message"]


def test_reply_that_is_cut_short_cuts_the_connection(sandbox):
    sandbox.write("reply", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nab")
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        ask(sandbox.again(), 8001)


def test_websocket(sandbox):
    sandbox.write("reply", b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n"
                  b"Connection: Upgrade\r\nSec-WebSocket-Accept: proof\r\n\r\nfirst")
    client, replies, headers = upgrade(sandbox, 8001, "websocket")
    with client, replies:
        assert (headers["Upgrade"], headers["Sec-WebSocket-Accept"]) == ("websocket", "proof")
        client.sendall(b"\x81\0\r\n")
        assert replies.read(9) == b"first\x81\0\r\n"
    assert b"Connection: Upgrade" in sandbox.read("request").body


def test_plain_tcp(sandbox):
    client, replies, _ = upgrade(sandbox, 8002, "tcp", b"early")
    with client, replies:
        assert replies.read(5) == b"early"
        for _ in range(20):
            client.sendall(data := random.randbytes(50000))
            assert replies.read(len(data)) == data
        client.sendall(b"last")
        client.shutdown(socket.SHUT_WR)
        assert replies.read() == b"last"


def test_port_needs_its_sandboxes_token_a_grant_and_a_server(sandbox, module_operator):
    other = module_operator.client("bob").create()
    for token in "", other.token:
        ask(sandbox, 8000, **{"E2B-Traffic-Access-Token": token}).having(403)
    for owner, port in (sandbox, 8004), (other, 8000):
        assert "'publish'" in ask(owner, port).having(501).json["message"]
    for headers in {}, {"Connection": "Upgrade", "Upgrade": "tcp"}:
        assert "nothing listens" in ask(sandbox, 9000, **headers).having(502).json["message"]
    ask(sandbox, 70000).having(400)
    ask(sandbox, 49983, path="/health").having(204)
    other.kill()
    assert "was not found" in ask(other, 8000).having(502).json["message"]


@pytest.mark.extended
def test_tunnel_in_tls_ends_with_its_sandbox(operator):
    certificate, key = operator.folder / "certificate.pem", operator.folder / "key.pem"
    tool("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext",
         "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    tls = ssl.create_default_context(cafile=certificate)
    sandbox = start(operator, tls, **{"tls-certificate": str(certificate), "tls-key": str(key)})
    client, replies, _ = upgrade(sandbox, 8002, "tcp", tls=tls)
    with client, replies:
        client.sendall(b"hello")
        assert replies.read(5) == b"hello"
        sandbox.kill()
        assert replies.read() == b""
    sandbox.client("GET", "/health").having(200)


@pytest.mark.native
def test_servers_policy_names_no_port_of_the_host(operator):
    policy = operator.write("policy.yaml", {"publish": ["8080:80"]})
    done = operator.mvbox("serve", "--config", operator.configure(tenant("ann", policy=policy)))
    assert done.returncode == 125 and b"the guest's ports alone" in done.stderr
