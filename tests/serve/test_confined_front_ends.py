"""The processes that parse clients' bytes, seen from outside. tests/unit/test_front_end_jail.c
tries their confinement from within."""
import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from e2b_client import PATIENCE, install_fake_broker
from harness import BUILD, children, memory_holds, status_of
from operating import MVBOX, tenant

SECRET = "the-value-of-a-secret"


@pytest.fixture(params=["serve", "mcp"])
def front_end(request, operator):
    """The process of a front end whose sandboxes get a secret."""
    policy = operator.write("ann.yaml", {"secret": ["TOKEN@one.test"]})
    if request.param == "serve":
        configuration = operator.configure(tenant("ann", policy=policy))
        return operator.start("--config", configuration, TOKEN=SECRET).process.pid
    server = operator.enter_context(subprocess.Popen(
        [MVBOX, "mcp", "--image", "base", "--policy", policy],
        env={**operator.environment, "TOKEN": SECRET}, stdin=subprocess.PIPE,
        stdout=subprocess.PIPE, bufsize=0))
    server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
    assert json.loads(server.stdout.readline())["result"] == {}
    return server.pid


@pytest.mark.root
@pytest.mark.unsanitized
def test_a_secret_is_in_the_launchers_memory_and_not_in_the_front_ends(front_end):
    assert memory_holds(children(front_end)["mvbox-launcher"], SECRET.encode())
    assert not memory_holds(front_end, SECRET.encode())


@pytest.mark.native
def test_a_front_end_is_filtered_and_can_at_most_read_as_root(front_end):
    status = status_of(front_end)
    assert int(status["Seccomp_filters"]) == int(status_of("self")["Seccomp_filters"]) + 1
    assert int(status["CapPrm"], 16) & ~0b110 == 0


@pytest.mark.native
def test_the_server_reads_no_file_outside_the_folder_of_records(operator):
    operator.serve(tenant("ann"))
    line = json.dumps({"type": "record.open", "tenant": "ann"}) + "\n"
    for folder in operator.records / "inside", operator.records.parent / "outside":
        folder.mkdir()
        (folder / "events.jsonl").write_text(line)
    (operator.records / "link").symlink_to("../outside")
    ann = operator.client("ann")
    assert ann("GET", "/sandboxes/inside/events").having(200).body.decode() == line
    ann("GET", "/sandboxes/link/events").having(404)


@pytest.mark.native
@pytest.mark.unsanitized  # under ASan, a child cannot tell its parent why it failed to start
def test_a_broker_that_cannot_be_started_leaves_no_process(operator):
    operator.prefix = install_fake_broker(BUILD, operator.folder / "fake")
    pid = operator.serve(tenant("ann")).process.pid
    (operator.prefix / "bin/mvbox").unlink()
    assert "cannot start" in operator.client("ann").try_create().having(500).json["message"]
    statuses = []
    for path in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            statuses.append(path.read_text())
    assert sum(f"\nPPid:\t{pid}\n" in status for status in statuses) == 1, "only the launcher"


@pytest.mark.native
def test_the_server_drains_and_fails_if_its_launcher_is_killed(operator):
    operator.prefix = install_fake_broker(BUILD, operator.folder / "fake")
    server = operator.serve(tenant("ann"), **{"drain-timeout": "1h"})
    sandbox = operator.client("ann").create()
    os.kill(children(server.process.pid)["mvbox-launcher"], signal.SIGKILL)
    server.expect("the launcher")
    sandbox.read("0").having(200)
    sandbox.kill()
    assert server.process.wait(PATIENCE) == 125
