"""An HTTPS API on loopback that takes a key."""
import contextlib
import http.server
import threading

from servers import Authority

# BusyBox cannot speak TLS to the gateway, so a caller needs curl. This makes no snapshot.
CALLER = ("--image", "python", "--memory", "128M", "--cold")


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        """Answers with every key that it has been sent so far."""
        self.server.keys.append(self.headers["Authorization"].removeprefix("Bearer "))
        body = " ".join(self.server.keys).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def keyed_api(folder):
    """Yields the server, with `keys`, its `host`, the `settings` of a policy that trusts it, and a
    shell command, `call`."""
    authority = Authority(folder)
    (folder / "api.pem").write_text(authority.pem)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = authority.context("api.test").wrap_socket(server.socket, server_side=True)
        server.keys, server.host = [], f"api.test:{server.server_port}"
        server.call = f'curl -sS -H "Authorization: Bearer $KEY" https://{server.host}/rows?of=ann'
        server.settings = {"resolve": ["api.test=127.0.0.1"], "ca-file": [str(folder / "api.pem")]}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
