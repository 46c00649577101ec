"""The server's job for Nomad, and what keeps a dispatch from running twice."""
import json
import os
import subprocess

import pytest
from harness import (AS_USER, TOP, Mvbox, conda_package, host_accel, host_environment, install,
                     tool, wait_until)
from operating import key_of, tenant
from test_nomad import PATIENCE, nomad  # noqa: F401


@pytest.fixture
def slow_prefix(workplace):
    """An installation whose mvbox notes each run, and on SIGTERM waits for the file "go"."""
    (workplace / "bin").mkdir()
    (workplace / "libexec/mvbox").mkdir(parents=True)
    tool("install", TOP / "scripts/deploy/mvbox-nomad", workplace / "libexec/mvbox")
    (workplace / "bin/mvbox").write_text(f"""#!/bin/sh
        cd {workplace}
        trap 'touch stopping; until [ -e go ]; do sleep 0.1; done; echo {{}}; exit 7' TERM
        echo $1 >>calls
        while :; do sleep 0.1; done
        """)
    (workplace / "bin/mvbox").chmod(0o755)
    return workplace


@pytest.mark.parametrize("bash", [None, pytest.param("bash=4.4", marks=pytest.mark.extended)])
def test_stopped_task_gives_mvboxs_status_and_its_replacement_runs_nothing(slow_prefix, bash):
    def start(allocation):
        return subprocess.Popen(
            [conda_package(bash) / "bin/bash" if bash else "bash",
             slow_prefix / "libexec/mvbox/mvbox-nomad"], stderr=subprocess.PIPE, env={
                "PATH": os.environ["PATH"], "NOMAD_JOB_ID": "mvbox/d", "NOMAD_ALLOC_ID": allocation,
                "NOMAD_TASK_DIR": slow_prefix, "MVBOX_RESULTS": slow_prefix / "results"})

    with start("a") as first:
        try:
            wait_until((slow_prefix / "calls").exists)
            first.terminate()
            wait_until((slow_prefix / "stopping").exists)
            with start("b") as second:
                assert b"started before" in second.communicate(timeout=60)[1]
            (slow_prefix / "go").touch()
            assert (first.wait(60), second.returncode) == (7, 125)
        finally:
            (slow_prefix / "go").touch()
            first.kill()
    assert (slow_prefix / "calls").read_text() == "run\n"
    assert (slow_prefix / "results/d/result.json").read_text() == "{}\n"


@pytest.mark.extended
def test_dispatch_runs_once_although_a_drain_replaces_it(nomad, slow_prefix):  # noqa: F811
    nomad("node", "meta", "apply", "mvbox_accel=kvm")
    nomad("job", "run", "-detach", "-var=user=", f"-var=prefix={slow_prefix}",
          f"-var=results={slow_prefix}/results", "-",
          input=(TOP / "scripts/deploy/mvbox.nomad.hcl").read_bytes())
    nomad.dispatch("1")
    wait_until((slow_prefix / "calls").exists, PATIENCE)
    nomad("node", "drain", "-self", "-enable", "-force", "-detach", "-yes")
    wait_until((slow_prefix / "stopping").exists, PATIENCE)
    nomad("node", "drain", "-self", "-disable", "-yes")
    wait_until(lambda: len(nomad.get("allocations")) == 2)
    (slow_prefix / "go").touch()
    wait_until(lambda: all(item["ClientStatus"] in ("complete", "failed")
                           for item in nomad.get("allocations")), PATIENCE)
    assert (slow_prefix / "calls").read_text() == "run\n"


@pytest.mark.extended
def test_server_runs_as_a_service_and_seals_its_records(nomad, workplace):  # noqa: F811
    user = Mvbox(install(workplace / "prefix"), workplace, host_environment(workplace), AS_USER)
    (workplace / "policy.yaml").write_text("version: 1\nmemory: 64M\nstart-timeout: 10m\n")
    (workplace / "serve.yaml").write_text(
        json.dumps({"version": 1, "tenants": tenant("ann", policy="policy.yaml")}))
    tool(*AS_USER, "mkdir", workplace / "home")
    nomad("node", "meta", "apply", f"mvbox_accel={host_accel()}")
    nomad("job", "run", "-detach", "-var=user=", f"-var=accel={host_accel()}",
          f"-var=home={workplace}/home", f"-var=config={workplace}/serve.yaml",
          f"-var=prefix={user.prefix}", "-",
          input=(TOP / "scripts/deploy/mvbox-serve.nomad.hcl").read_bytes())
    wait_until(lambda: nomad.get("service/mvbox"), PATIENCE)
    service, = nomad.get("service/mvbox")
    allocation = service["AllocID"]
    wait_until(lambda: "success" in nomad("alloc", "checks", allocation), PATIENCE)

    made = json.loads(tool(*nomad.words()[:-1], "curl", "-sS", "--noproxy", "*", "--json",
                           '{"templateID": "base"}', "-H", f"X-API-Key: {key_of('ann')}",
                           f"http://{service['Address']}:{service['Port']}/sandboxes"))
    nomad("alloc", "signal", "-s", "SIGHUP", allocation)
    wait_until(lambda: "mvbox: reloaded" in nomad("alloc", "logs", "-stderr", allocation), PATIENCE)
    nomad("job", "stop", "-detach", "mvbox-serve")
    wait_until(lambda: nomad.get("allocations")[0]["ClientStatus"] == "complete", PATIENCE)
    assert user("audit", "verify", made["sandboxID"]).returncode == 0
