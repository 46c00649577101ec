"""Every test can start servers, and mocks for a guest to reach. MVBOX_ACCEL says how VMs run."""
import http.server
import os
import threading

import pytest
from operating import Operator


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return os.environ.get("MVBOX_CACHE") or str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def operator(tmp_path, cache):
    with Operator(tmp_path, cache) as operator:
        yield operator


@pytest.fixture(scope="module")
def module_operator(tmp_path_factory, cache):
    with Operator(tmp_path_factory.mktemp("module"), cache) as operator:
        yield operator


class Greeter(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits += 1
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def log_message(self, *_arguments):
        pass


@pytest.fixture(scope="module")
def mocks():
    """Three web servers on loopback, which a policy can pin the name mock.test to."""
    servers = [http.server.HTTPServer(("127.0.0.1", 0), Greeter) for _ in range(3)]
    for server in servers:
        server.visits = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()
