"""A network that leads nowhere, and the servers that tests put in it.

    with Network() as network:
        authority = Authority(folder)
        network.dns.records["api.test"] = [PUBLIC]
        server = HttpServer(network, 443, authority.context("api.test"))
        subprocess.run(network.command("curl", "https://api.test/"))

The caller stays in its own namespaces. Servers are its threads, on sockets that were made
inside. Every address there is local, so a server hears whatever is sent to its port.
"""

import contextlib
import datetime
import http.server
import ipaddress
import json
import os
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

# Set aside for documentation, and so public as far as the gateway is concerned.
PUBLIC = "203.0.113.7"
PUBLIC_IPV6 = "2001:db8::7"

SET_UP = """
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
ip route add local 0.0.0.0/0 dev lo
ip -6 route add local ::/0 dev lo
mount --bind "$1/resolv.conf" /etc/resolv.conf
mount --bind "$1/hosts" /etc/hosts
shift
exec "$@"
"""


class Network:
    """Network and mount namespaces, with a name server of their own. Needs no root."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        for name, text in {
            "resolv.conf": "nameserver 127.0.0.1\nsearch search.test\n",
            "hosts": "127.0.0.1 localhost\n",
        }.items():
            Path(self._folder.name, name).write_text(text)
            Path(self._folder.name, name).chmod(0o644)
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        user = ["--map-root-user"] if os.geteuid() else []
        with theirs:
            self._holder = subprocess.Popen(
                ["unshare", *user, "--net", "--mount", "sh", "-ec", SET_UP, "sh",
                 self._folder.name, sys.executable, "-B", __file__], stdin=theirs)
        self._lock = threading.Lock()
        self.dns = DnsServer(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.dns.close()
        self._control.close()
        self._holder.wait()
        self._folder.cleanup()

    def command(self, *arguments):
        """The command line that runs a program inside."""
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        return ["nsenter", f"--target={self._holder.pid}", *user, "--net", "--mount",
                f"--wdns={os.getcwd()}", "--", *map(str, arguments)]

    def socket(self, address="::", port=0, kind=socket.SOCK_STREAM):
        """A bound socket inside. The address "::" stands for all, of both families."""
        with self._lock:
            self._control.send(json.dumps([address, port, kind]).encode())
            problem, fds, _, _ = socket.recv_fds(self._control, 1000, 1)
        if not fds:
            raise OSError(f"cannot bind {address}:{port} in the namespace: {problem!r}")
        os.set_inheritable(fds[0], False)
        return socket.socket(fileno=fds[0])

    def connect(self, address, port):
        client = self.socket("::" if ":" in address else "0.0.0.0")
        client.connect((address, port))
        return client


def _make_sockets():
    """What the process that holds the namespaces does."""
    control = socket.socket(fileno=0)
    while request := control.recv(1000):
        address, port, kind = json.loads(request)
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind) as made:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                made.bind((address, port))
                socket.send_fds(control, [b"."], [made.fileno()])
            except OSError as error:
                control.send(str(error).encode())


class _Listener:
    def __init__(self, listener):
        self._socket = listener
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _serve(self):
        raise NotImplementedError

    def close(self):
        with contextlib.suppress(OSError):  # UDP complains, but wakes its reader
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()


class DnsServer(_Listener):
    """Answers from `records`, a list of addresses for each name, and keeps all `queries`."""

    def __init__(self, network):
        self.records, self.queries = {}, []
        self._tcp = TcpServer(network, 53, self._serve_tcp, address="127.0.0.1")
        super().__init__(network.socket("127.0.0.1", 53, socket.SOCK_DGRAM))

    def close(self):
        self._tcp.close()
        super().close()

    def _serve(self):
        while (received := self._socket.recvfrom(1500))[0]:
            answer = self._answer(received[0])
            if len(answer) > 512:  # the query again, marked as a truncated answer
                answer = answer[:2] + b"\x83\x80" + received[0][4:]
            with contextlib.suppress(OSError):
                self._socket.sendto(answer, received[1])

    def _serve_tcp(self, peer):
        while size := int.from_bytes(peer.recv(2, socket.MSG_WAITALL), "big"):
            answer = self._answer(peer.recv(size, socket.MSG_WAITALL))
            peer.sendall(len(answer).to_bytes(2, "big") + answer)

    def _answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode())
            at += 1 + size
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        self.queries.append(name)
        packed = [ipaddress.ip_address(text).packed for text in self.records.get(name, [])]
        answers = [struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(address)) + address
                   for address in packed if len(address) == {1: 4, 28: 16}.get(kind)]
        flags = 0x8180 if name in self.records else 0x8183
        head = query[:2] + struct.pack("!5H", flags, 1, len(answers), 0, 0)
        return head + query[12:at + 5] + b"".join(answers)


class TcpServer(_Listener):
    """Calls `handle(socket)` on a thread for each connection. `accepted` has the address that
    each was made to."""

    def __init__(self, network, port, handle, context=None, address="::"):
        self.accepted, self._handle, self._context = [], handle, context
        listener = network.socket(address, port)
        listener.listen(512)
        super().__init__(listener)

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                peer, _ = self._socket.accept()
                self.accepted.append(peer.getsockname()[0].removeprefix("::ffff:"))
                threading.Thread(target=self._run, args=(peer,), daemon=True).start()

    def _run(self, peer):
        with contextlib.suppress(OSError), peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._context.wrap_socket(peer, server_side=True) if self._context else peer as it:
                self._handle(it)


def echo(peer):
    while data := peer.recv(65536):
        peer.sendall(data)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _dispatch(self):
        self.body = self._read_body()
        self.server.requests.append(SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, body=self.body))
        self.server.routes.get(self.path.partition("?")[0], lambda it: it.reply(b"hello"))(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _dispatch

    def reply(self, body, status=200, headers=None):
        self._start(status, {"Content-Length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces):
        self._start(200, {"Transfer-Encoding": "chunked"})
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def send_raw(self, data):
        """Sends exactly `data`, and hangs up."""
        self.wfile.write(data)
        self.close_connection = True

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


class HttpServer(TcpServer):
    """HTTP, or HTTPS with a `context`. It keeps all `requests`. `routes` maps a path to a
    function, which calls reply(), stream() or send_raw() on its argument; others get "hello"."""

    def __init__(self, network, port, context=None, address="::"):
        self.routes, self.requests = {}, []
        super().__init__(network, port, lambda peer: _Handler(peer, ("", 0), self), context,
                         address)


class ProxyServer(TcpServer):
    """Keeps the `targets` of CONNECT. It tunnels those that `routes` maps to an address and a
    port, and refuses the rest."""

    def __init__(self, network, port):
        self.routes, self.targets, self._network = {}, [], network
        super().__init__(network, port, self._tunnel)

    def _tunnel(self, client):
        with client.makefile("rb", buffering=0) as lines:
            target = lines.readline().split()[1].decode()
            while lines.readline().strip():
                pass
        self.targets.append(target)
        if target not in self.routes:
            client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        with self._network.connect(*self.routes[target]) as server:
            client.sendall(b"HTTP/1.0 200 Connection established\r\n\r\n")
            splice(client, server)


def splice(one, other):
    """Copies both ways until both have ended."""
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    back = threading.Thread(target=copy, args=(other, one), daemon=True)
    back.start()
    copy(one, other)
    back.join()


class Authority:
    """A private CA, whose certificate is the text `pem` and the file `path`."""

    def __init__(self, folder):
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._key = None
        self._key, self.pem = self._issue(None, days=2)
        self.path = self._folder / "ca.pem"
        self.path.write_text(self.pem)

    def context(self, *names, days=2):
        """For a server with these names or addresses. With `days` below 0, it has expired."""
        from cryptography.hazmat.primitives import serialization as form

        key, certificate = self._issue(names, days)
        path = self._folder / "server.pem"
        path.write_bytes(certificate.encode() + key.private_bytes(
            form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context

    def _issue(self, names, days):
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec

        def title(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        def alias(name):
            try:
                return x509.IPAddress(ipaddress.ip_address(name))
            except ValueError:
                return x509.DNSName(name)

        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        signer = self._key or key
        builder = x509.CertificateBuilder(
            title("test CA"), title("test server" if names else "test CA"), key.public_key(),
            x509.random_serial_number(), now - datetime.timedelta(days=9),
            now + datetime.timedelta(days=days))
        for extension, critical in [
            (x509.BasicConstraints(not names, None), True),
            (x509.KeyUsage(True, *[False] * 4, not names, *[False] * 3), True),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
        ]:
            builder = builder.add_extension(extension, critical)
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(alias, names)), False)
        certificate = builder.sign(signer, hashes.SHA256())
        return key, certificate.public_bytes(serialization.Encoding.PEM).decode()


if __name__ == "__main__":
    _make_sockets()
