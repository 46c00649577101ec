"""The broker's commands that open a setup's hosts, and that close hosts of a running sandbox."""

from driver import Kind, Outcome, Reason, Request, read_all, send_request
from harness import wait_until
from servers import TcpServer, echo

SECRET = {"name": "KEY", "rule": "api.test", "value": "sk-0123456789", "placeholder": "mvbox-key"}


def echoes(guest):
    guest.sendall(b"ping\n")
    return guest.recv(5) == b"ping\n"


def test_setups_hosts_are_open_only_during_the_setup_and_the_tasks_only_outside_it(start, echoer):
    gateway = start("api.test:7", setup_allow=[{"rule": "other.test:7"}], secrets=[SECRET])
    assert gateway.outcome("other.test", 7) == Outcome.DENIED
    gateway.command(setup=True)
    assert [gateway.outcome(*it) for it in [("api.test", 7), ("api.test", 443)]] == [
        Outcome.DENIED] * 2
    guest = gateway.connect("other.test", 7)
    assert echoes(guest)
    last = gateway.command()[-1]
    assert (last.kind, last.host, last.bytes_sent) == (Kind.ALLOWED, "other.test", 5)
    assert "cut" in last.text and read_all(guest) == b""
    assert gateway.outcome("other.test", 7) == Outcome.DENIED
    assert echoes(gateway.connect("api.test", 7))


def test_connection_of_the_setup_is_cut_even_if_the_task_may_reach_its_host(start, echoer):
    gateway = start("api.test:7", setup_allow=[{"rule": "api.test:7"}])
    gateway.command(setup=True)
    guest = gateway.connect("api.test", 7)
    assert [event.kind for event in gateway.command()] == [Kind.ALLOWED]
    assert read_all(guest) == b"" and gateway.stop() == []


def test_private_network_of_the_setup_opens_no_address_for_the_task(start, network, echoer):
    network.dns.records["api.test"] = ["127.0.0.1"]
    gateway = start("api.test:7", setup_allow=[{"rule": "127.0.0.0/8:7"}])
    gateway.command(setup=True)
    gateway.command()
    assert gateway.outcome("api.test", 7) == Outcome.DENIED
    assert gateway.denial() == Reason.PRIVATE_ADDRESS


def test_narrowing_cuts_both_ends_of_a_closed_hosts_connection_and_no_other(start, network):
    ended = []
    with TcpServer(network, 7, lambda peer: (echo(peer), ended.append(peer))):
        gateway = start("*.test:7")
        kept, closed = (gateway.connect(host, 7) for host in ("api.test", "other.test"))
        assert echoes(kept) and echoes(closed)
        assert [event.host for event in gateway.command(hosts=["api.test:7"])] == ["other.test"]
        assert read_all(closed) == b"" and echoes(kept)
        wait_until(lambda: len(ended) == 1)
    assert gateway.outcome("other.test", 7) == Outcome.DENIED
    assert gateway.denial() == Reason.NO_RULE
    for host in "api.test", "other.test":
        gateway.ask(Request.LOOKUP, host)
    assert [event.rule for event in gateway.flush()] == ["*.test:7", ""]


def test_narrowing_opens_nothing_and_closes_a_secrets_host_too(start, authority, https, echoer):
    gateway = start(secrets=[SECRET], ca=authority.pem)
    gateway.command(hosts=["other.test:7", "api.test:8"])
    assert gateway.outcome("other.test", 7) == Outcome.DENIED
    guest = gateway.connect_tls("api.test")
    assert send_request(guest).read() == b"hello"
    gateway.command(hosts=[])
    assert read_all(guest) == b"" and gateway.outcome("api.test", 443) == Outcome.DENIED
