"""An exchange that the gateway cannot inspect counts against the task only if the task caused
it."""
import socket
import threading

import pytest
from harness import rules_of

pytestmark = pytest.mark.emulated


def answer_with_nonsense(server):
    with server.accept()[0] as peer:
        if peer.recv(1000):
            peer.sendall(b"nonsense\r\n\r\n")


@pytest.mark.parametrize("target, cause, rule, verdict", [
    ("/a#b", "task", "egress.uninspectable", "suspicious"),
    ("/a", "server", "egress.unsafe_server", "clean"),
])
def test_uninspectable_exchange_is_blamed_on_its_cause(mvbox, target, cause, rule, verdict):
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_with_nonsense, args=(server,), daemon=True).start()
        port = server.getsockname()[1]
        result = mvbox.shell(
            rf"printf 'GET {target} HTTP/1.1\r\nHost: mock.test\r\n\r\n' | nc mock.test {port}",
            "--allow", f"mock.test:{port}", "--resolve", "mock.test=127.0.0.1")
    denial, = mvbox.events(result, "egress.denied")
    assert (denial["reason"], denial["cause"]) == ("uninspectable", cause)
    assert (result["verdict"], rules_of(result)) == (verdict, [rule])
