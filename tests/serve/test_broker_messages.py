"""A broker that was taken over cannot fill the server's memory with one message."""
import http.client

import pytest
from e2b_client import install_fake_broker
from harness import BUILD, peak_memory
from operating import tenant

pytestmark = [pytest.mark.native, pytest.mark.unsanitized]


def test_a_message_beyond_the_limits_fails_its_request_alone(operator):
    operator.prefix = install_fake_broker(BUILD, operator.folder / "fake")
    server = operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    before = peak_memory(server.process.pid)
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        sandbox.again().read("257")
    listing = sandbox("POST", "/filesystem.Filesystem/ListDir", {"path": "200000"})
    assert "too large a message" in listing.having(500).json["message"]
    assert peak_memory(server.process.pid) - before < 64 << 20
    assert len(sandbox.read("1").having(200).body) == 1 << 20
