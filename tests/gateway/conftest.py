import contextlib

import pytest

from driver import Gateway
from servers import PUBLIC, Authority, HttpServer, Network, TcpServer, echo


@pytest.fixture(scope="session")
def shared_network():
    with Network() as network:
        yield network


@pytest.fixture
def network(shared_network):
    shared_network.dns.records = {"api.test": [PUBLIC], "other.test": [PUBLIC]}
    shared_network.dns.queries.clear()
    return shared_network


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def start(network):
    """Starts a gateway with these rules, and with any other keys of the configuration."""
    with contextlib.ExitStack() as stack:
        def start(*rules, **config):
            allow = [{"rule": rule} if isinstance(rule, str) else rule for rule in rules]
            gateway = Gateway(network, {"allow": allow, **config})
            stack.callback(gateway.close)
            return gateway

        yield start


@pytest.fixture
def echoer(network):
    with TcpServer(network, 7, echo) as server:
        yield server


@pytest.fixture
def http(network):
    with HttpServer(network, 80) as server:
        yield server


@pytest.fixture
def https(network, authority):
    with HttpServer(network, 443, authority.context("api.test", "other.test", PUBLIC)) as server:
        yield server
