"""Which names, addresses and ports may be reached, and what is said about each attempt."""

import os
import socket
from pathlib import Path

import pytest

from driver import Kind, Outcome, Reason, Request, read_all
from servers import PUBLIC, PUBLIC_IPV6, ProxyServer, TcpServer, echo

SPECIAL = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.0.9", "169.254.7.7",
           "100.64.0.1", "198.18.0.1", "224.0.0.9", "::1", "::", "fd12::1", "fe80::9", "ff02::9",
           "64:ff9b::a01:203", "2002:a01:203::1", "2001::1", "::ffff:127.0.0.1", "::10.1.2.3"]


def test_denied_name_causes_no_query(start, network):
    gateway = start("api.test")
    assert gateway.outcome("other.test", 443) == Outcome.DENIED
    event = gateway.event()
    assert (event.reason, event.host, event.port) == (Reason.NO_RULE, "other.test", 443)
    assert network.dns.queries == []


def test_lookup_is_an_event_and_resolves_nothing(start, network):
    gateway = start("api.test:7")
    gateway.ask(Request.LOOKUP, "API.test.")
    gateway.ask(Request.LOOKUP, "other.test")
    gateway.ask(Request.DATAGRAM, "api.test", 7)
    assert [(it.kind, it.reason, it.host, it.rule) for it in gateway.stop()] == [
        (Kind.LOOKUP, 0, "api.test", "api.test:7"), (Kind.LOOKUP, 0, "other.test", ""),
        (Kind.DENIED, Reason.NOT_TCP, "api.test", "")]
    assert network.dns.queries == []


def test_event_has_name_port_rule_and_bytes_each_way(start, network):
    with TcpServer(network, 7, lambda peer: peer.sendall(read_all(peer) * 3)):
        gateway = start("*.TEST:7")
        guest = gateway.connect("Api.Test.", 7)
        guest.sendall(b"12345")
        guest.shutdown(socket.SHUT_WR)
        assert read_all(guest) == b"12345" * 3
    assert gateway.event() == (Kind.ALLOWED, 0, 7, 0, 5, 15, "api.test", "*.TEST:7", "")
    assert gateway.stop() == []


def test_open_connection_is_reported_at_the_end(start, echoer):
    gateway = start("api.test:7")
    guest = gateway.connect("api.test", 7)
    guest.sendall(b"abc")
    assert guest.recv(3) == b"abc"
    assert [(it.kind, it.bytes_sent) for it in gateway.stop()] == [(Kind.ALLOWED, 3)]
    assert gateway.process.returncode == 0


def test_rule_covers_only_its_ports(start, http, echoer):
    gateway = start("api.test", "other.test:7")
    assert gateway.outcome("api.test", 80) == Outcome.CONNECTED
    for host, port in [("api.test", 7), ("other.test", 80), ("other.test", 65536 + 7)]:
        assert gateway.outcome(host, port) == Outcome.DENIED


def test_wildcard_matches_only_names_beneath(start, network, echoer):
    network.dns.records["a.b.api.test"] = [PUBLIC]
    gateway = start("*.api.test:7")
    assert gateway.outcome("a.b.api.test", 7) == Outcome.CONNECTED
    for host in ["api.test", "badapi.test", ".api.test", "*.api.test", "a.api.test.other.test"]:
        assert gateway.outcome(host, 7) == Outcome.DENIED


@pytest.mark.parametrize("rule, spellings", [
    ("Bücher.test", ["xn--bcher-kva.test", "BÜCHER.test.", "bücher。test"]),
    (PUBLIC, ["3405803783", "0xcb.0.0161.7", "203.0.28935", f"::ffff:{PUBLIC}", PUBLIC + "."]),
    ("203.0.113.0/24", [PUBLIC]),
    (f"[{PUBLIC_IPV6}]", ["2001:DB8:0:0::0007"]),
])
def test_spelling_changes_nothing(start, network, echoer, rule, spellings):
    network.dns.records["xn--bcher-kva.test"] = [PUBLIC]
    gateway = start(rule + ":7")
    assert {gateway.outcome(host, 7) for host in spellings} == {Outcome.CONNECTED}
    assert len({event.host for event in gateway.stop()}) == 1


def test_malformed_name_is_denied_and_shown_escaped(start):
    gateway = start("*.test")
    for name in [b"", b"a..test", b"a b.test", b"\x1b[2J\xff.test", b"a" * 64 + b".test",
                 b"a." * 126 + b"test", "é".encode() * 128, b"1.2.3.999"]:
        assert gateway.outcome(name, 80) == Outcome.DENIED
        event = gateway.event()
        assert event.reason == Reason.BAD_NAME and event.host.isprintable()


@pytest.mark.parametrize("address", SPECIAL)
def test_address_that_is_not_public_is_refused(start, network, echoer, address):
    network.dns.records["api.test"] = [address]
    gateway = start("api.test:7", "[::/0]:7", "0.0.0.0/0:7")
    for host in "api.test", address:
        assert gateway.outcome(host, 7) == Outcome.DENIED
        assert gateway.denial() == Reason.PRIVATE_ADDRESS
    assert echoer.accepted == []


def test_private_address_opens_when_allowed_on_that_port(start, network, echoer):
    network.dns.records["api.test"] = ["10.1.2.3"]
    assert start("api.test:7", "10.0.0.0/8:7").outcome("api.test", 7) == Outcome.CONNECTED
    assert start("api.test:7", "10.1.2.3").outcome("api.test", 7) == Outcome.DENIED


def test_pin_opens_a_private_address_for_its_name_alone(start, network, echoer):
    network.dns.records["other.test"] = ["10.1.2.3"]
    gateway = start("*.test:7", resolve=["api.test=10.1.2.3", "unlisted.example=10.1.2.3"])
    assert gateway.outcome("api.test", 7) == Outcome.CONNECTED
    assert network.dns.queries == []
    for host in "other.test", "10.1.2.3", "unlisted.example":
        assert gateway.outcome(host, 7) == Outcome.DENIED


def test_each_checked_address_is_tried_and_no_other(start, network):
    network.dns.records["api.test"] = ["127.0.0.1", PUBLIC_IPV6, "198.51.100.1", PUBLIC]
    with (TcpServer(network, 7, echo, address="127.0.0.1") as private,
          TcpServer(network, 7, echo, address=PUBLIC)):
        guest = start("api.test:7").connect("api.test", 7)
        guest.sendall(b"x")
        assert guest.recv(1) == b"x" and private.accepted == []
    assert network.dns.queries == ["api.test"] * 2


def test_name_with_too_many_addresses_for_a_datagram_resolves(start, network, echoer):
    network.dns.records["api.test"] = [f"203.0.113.{number}" for number in range(1, 120)]
    assert start("api.test:7").outcome("api.test", 7) == Outcome.CONNECTED


def test_failures_are_told_apart_and_search_domains_are_not_tried(start, network):
    gateway = start("*.test:9")
    assert gateway.outcome("api.test", 9) == Outcome.REFUSED
    assert "refused" in gateway.event().text
    assert gateway.outcome("missing.test", 9) == Outcome.UNREACHABLE
    assert "cannot resolve" in gateway.event().text
    assert set(network.dns.queries) == {"api.test", "missing.test"}


def test_names_are_checked_here_and_resolved_by_the_proxy(start, network, echoer):
    with ProxyServer(network, 3128) as proxy:
        proxy.routes["api.test:7"] = (PUBLIC, 7)
        gateway = start("*.test:7", proxy="http://localhost:3128", resolve=["pin.test=fd12::1"])
        guest = gateway.connect("api.test", 7)
        guest.sendall(b"ping")
        assert guest.recv(4) == b"ping"
        assert gateway.outcome("denied.example", 7) == Outcome.DENIED
        assert gateway.outcome("pin.test", 7) == Outcome.REFUSED
    assert proxy.targets == ["api.test:7", "[fd12::1]:7"] and network.dns.queries == []


@pytest.mark.parametrize("config", [
    {"allow": [{"rule": rule}]} for rule in ["*", "a.test:0", "a.*.test", "10.0.0.1/8", "http://a"]
] + [
    {"allow": [{"rule": "a.test", "method": ["GET"]}]}, {"limits": {"rate": -1}}, {"deny": []},
    {"resolve": ["a.test=b.test"]}, {"proxy": "a.test"},
    {"allow": [{"rule": "a.test", "paths": ["/"]}], "ca": "not PEM"},
    {"secrets": [{"name": "K", "rule": "a.test", "value": "a\r\nb: c", "placeholder": "p" * 20}]},
])
def test_bad_configuration_is_fatal(start, config):
    gateway = start(**config)
    assert gateway.first.kind == Kind.FAILED and gateway.process.wait() == 1


@pytest.mark.parametrize("misbehave", [
    lambda gateway: gateway.worker.send(b"short"),
    lambda gateway: gateway.ask(99, "api.test"),
    lambda gateway: gateway.ask(Request.CONNECT, "api.test", 80),
    lambda gateway: gateway.ask(Request.CONNECT, "api.test", 80, [gateway.worker.fileno()]),
])
def test_malformed_request_of_the_worker_is_fatal(start, misbehave):
    gateway = start("api.test")
    misbehave(gateway)
    assert gateway.event().kind == Kind.FAILED


def test_gateway_is_confined_when_it_is_ready(start):
    root = os.geteuid() == 0
    gateway = start("api.test", **({"uid": 61234} if root else {}))
    assert (gateway.first.kind, gateway.first.text) == (Kind.READY, "")
    lines = Path(f"/proc/{gateway.process.pid}/status").read_text().splitlines()
    status = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert (status["Seccomp"], status["NoNewPrivs"], status["CapEff"]) == (["2"], ["1"], ["0" * 16])
    assert not root or status["Uid"] == status["Gid"] == ["61234"] * 4
