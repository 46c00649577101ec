"""Each job of a sandbox is judged on its own use of the network, which is recorded as it goes."""
import socket

from operating import tenant


def verdict_of(sandbox, script):
    return sandbox.run(script).trailer["metadata"]["mvbox-verdict"][0]


def test_each_job_that_looks_up_a_forbidden_name_is_suspicious(operator):
    operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    look_up = "nslookup -type=a other.test; nslookup -type=a other.test"
    verdicts = [verdict_of(sandbox, script) for script in (look_up, "true", look_up)]
    assert verdicts == ["suspicious", "clean", "suspicious"]
    assert len(operator.events(sandbox.id, "egress.lookup")) == 2


def test_connection_is_in_the_record_while_it_is_open(operator):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        policy = operator.write("ann.yaml", {"allow": [f"mock.test:{port}"],
                                             "resolve": ["mock.test=127.0.0.1"]})
        operator.serve(tenant("ann", policy=policy))
        sandbox = operator.client("ann").create(allow_internet_access=True)
        sandbox.run(f"sleep 1000 | nc mock.test {port} >greeting 2>&1 &")
        server.settimeout(120)
        with server.accept()[0] as peer:
            peer.sendall(b"hello\n")
            assert verdict_of(sandbox, "until [ -s greeting ]; do sleep 0.1; done") == "clean"
            opened, = operator.events(sandbox.id, "egress.opened")
            assert (opened["host"], opened["port"]) == ("mock.test", port)
            assert operator.events(sandbox.id, "egress.allowed") == []
