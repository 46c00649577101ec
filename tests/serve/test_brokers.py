"""What each sandbox's broker bounds, and what bounds it."""
import json
from pathlib import Path

import pytest
from harness import children, status_of, wait_until
from operating import tenant


def test_each_job_that_prints_a_decoy_is_a_violation_however_many_went_before(operator):
    operator.serve(tenant("ann", policy=operator.write("ann.yaml", {"decoys": True})))
    sandbox = operator.client("ann").create()
    print_decoy = "echo $DEPLOY_TOKEN; head -c 70000 /dev/zero"
    sandbox.run(f"for n in $(seq 150); do {print_decoy}; done")
    assert len(operator.events(sandbox.id, "decoy.found")) == 100
    sandbox.run("echo $DEPLOY_TOKEN")
    assert [job["verdict"] for job in operator.events(sandbox.id, "job.end")] == ["violation"] * 2


def test_listing_of_commands_cuts_long_arguments(operator):
    operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    script = "sleep 600 #" + "x" * 100_000
    next(sandbox.again().start(script))
    [process] = sandbox("POST", "/process.Process/List", {}).having(200).json["processes"]
    assert script.startswith(process["config"]["args"][-1])
    assert 16_000 < len(json.dumps(process)) < 17_000


@pytest.mark.root
def test_broker_is_filtered_and_inside_its_sandboxs_cgroup(operator):
    operator.serve(tenant("ann"))
    sandbox = operator.client("ann").create()
    broker = operator.broker_of(sandbox)
    monitors = Path(f"/proc/{children(broker)['mvbox-vmm']}/cgroup").read_text()
    assert sandbox.id in monitors and status_of(broker)["Seccomp"] == "2"
    wait_until(lambda: Path(f"/proc/{broker}/cgroup").read_text() == monitors)
    sandbox.kill()
    wait_until(lambda: not Path(f"/sys/fs/cgroup/mvbox-{sandbox.id}").exists())
