"""When the broker learns of a connection, and who is blamed for a denial."""

import pytest

from driver import Kind, Outcome, Reason, Request, read_reply

SECRET = {"name": "KEY", "rule": "api.test", "value": "sk-0123456789", "placeholder": "mvbox-key"}


def test_connection_is_reported_when_it_opens_and_again_when_it_ends(start, echoer):
    gateway = start("*.test:7")
    guest = gateway.connect("api.test", 7)
    assert [(it.host, it.port, it.rule) for it in gateway.opened] == [("api.test", 7, "*.test:7")]
    assert gateway.flush() == []
    guest.close()
    assert gateway.event().kind == Kind.ALLOWED


def test_connection_that_fails_is_not_reported_as_open(start):
    gateway = start("api.test:7")
    assert gateway.outcome("api.test", 7) == Outcome.REFUSED
    assert [event.kind for event in gateway.stop()] == [Kind.ALLOWED]


def test_flush_is_answered_after_the_events_of_earlier_requests(start):
    gateway = start()
    names = [f"{number}.test" for number in range(40)]
    for _ in range(2):
        for name in names:
            gateway.ask(Request.LOOKUP, name)
        assert [event.host for event in gateway.flush()] == names


@pytest.mark.parametrize("text", [
    "nonsense||",
    "GET /a#b HTTP/1.1|Host: api.test||",
    "GET / HTTP/1.1|Host: api.test|Content-Length: 1||x",
    "GET / HTTP/1.1|Host: api.test|Upgrade: websocket||",
])
def test_request_that_cannot_be_inspected_is_the_tasks_fault(start, authority, https, text):
    gateway = start(secrets=[SECRET], ca=authority.pem)
    guest = gateway.connect_tls("api.test")
    guest.sendall(text.replace("|", "\r\n").encode())
    assert read_reply(guest).status == 403 and gateway.denial() == Reason.UNINSPECTABLE
