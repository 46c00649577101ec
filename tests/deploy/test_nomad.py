"""The job for Nomad, on a real agent that has a network and a PID namespace to itself."""
import json
import os
import shutil
import subprocess
import time

import pytest
from harness import (AS_USER, Mvbox, children, conda_package, host_accel, host_environment,
                     status_of, tool, wait_until)

pytestmark = pytest.mark.extended
JOBS, AT_ONCE, MHZ = 12, 2, 2000
PATIENCE = 900
# The cloud fingerprints would ask metadata addresses, and the rest other services.
AGENT = {
    "disable_update_check": True,
    "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
    "client": {"cpu_total_compute": AT_ONCE * MHZ, "memory_total_mb": 65536, "options": {
        "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
        "driver.allowlist": "raw_exec"},
        "gc_disk_usage_threshold": 100, "gc_inode_usage_threshold": 100},
}


def descendants(parent):
    statuses = [status_of(name) for name in os.listdir("/proc") if name.isdigit()]
    found = [str(parent)]
    for pid in found:
        found += [status["Pid"] for status in statuses if status.get("PPid") == pid]
    return [status["Name"] for status in statuses if status.get("Pid") in found]


class Nomad:
    def __init__(self, program, agent):
        self.program = program
        wait_until(lambda: "nomad" in children(agent.pid), PATIENCE)
        self.pid = children(agent.pid)["nomad"]

    def words(self, *arguments):
        own = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        return ["nsenter", f"--target={self.pid}", "--net", *own, self.program, *arguments]

    def __call__(self, *arguments, **options):
        return tool(*self.words(*arguments), env={"PATH": os.environ["PATH"]}, **options)

    def get(self, path):
        return json.loads(self("operator", "api", "-X", "GET", f"/v1/{path}", input=b""))

    def is_ready(self):
        return b"ready" in subprocess.run(self.words("node", "status"), capture_output=True).stdout

    def dispatch(self, code, **meta):
        options = [f"-meta={key}={value}" for key, value in meta.items()]
        said = self("job", "dispatch", "-detach", *options, "mvbox", "-", input=code.encode())
        return said.split("=")[1].split()[0]


@pytest.fixture
def nomad(workplace):
    program = shutil.copy(conda_package("nomad=1.11") / "bin/nomad", workplace)
    (workplace / "agent.json").write_text(json.dumps(AGENT))
    apart = ["unshare", "--map-current-user", "--keep-caps", "--net", "--pid", "--mount-proc",
             "--kill-child", "sh", "-c",
             'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]
    with open(workplace / "agent.log", "w") as log, subprocess.Popen(
            [*AS_USER, *apart, program, "agent", "-dev", "-config=agent.json"], cwd=workplace,
            env={"PATH": os.environ["PATH"] + ":/usr/sbin", "TMPDIR": workplace}, stdout=log,
            stderr=log) as agent:
        try:
            nomad = Nomad(program, agent)
            wait_until(nomad.is_ready, PATIENCE)
            yield nomad
        finally:
            agent.kill()


def time_of(allocation, kind):
    return next(event["Time"] for event in allocation["TaskStates"]["run"]["Events"]
                if event["Type"] == kind)


@pytest.fixture
def user(prefix, workplace):
    return Mvbox(prefix, workplace, host_environment(workplace), AS_USER)


def add_small_python(user):
    """Its snapshot takes seconds under emulation, where that of the data stack takes a minute."""
    (user.folder / "small").mkdir()
    (user.folder / "small/root.erofs").symlink_to(
        user.prefix / "share/mvbox/images/python/root.erofs")
    (user.folder / "small/image.json").write_text('{"format": 1, "preload": {"modules": ["os"]}}')


def test_more_jobs_than_fit_are_each_run_once(nomad, user, workplace):
    add_small_python(user)
    tool(*AS_USER, "mkdir", workplace / "inputs", workplace / "results")
    (workplace / "inputs/factor").write_text("3")
    job = ["job", "run", "-detach", "-var=user=", "-var=memory_mib=128",
           *(f"-var={name}={workplace}/{name}" for name in ["home", "inputs", "results"]),
           f'-var=options=["--image={workplace}/small", "--start-timeout=10m"]']
    specification = user.prefix / "share/mvbox/deploy/mvbox.nomad.hcl"

    nomad(*job, specification)
    unplaced = nomad.dispatch("1")
    wait_until(lambda: any(item["FailedTGAllocs"] for item in nomad.get("evaluations")), PATIENCE)
    assert "${meta.mvbox_accel} = kvm" in nomad("job", "status", unplaced)
    nomad("job", "stop", "-detach", "-purge", unplaced)

    nomad("node", "meta", "apply", f"mvbox_accel={host_accel()}")
    nomad(*job, f"-var=accel={host_accel()}", specification)
    stopped = nomad.dispatch("import os\nprint('up')\nos.system('sleep 3600')", timeout="1h")
    wait_until(lambda: any('["sleep",' in path.read_text()
                           for path in workplace.glob("home/audit/*/events.jsonl")), PATIENCE)
    failing = nomad.dispatch("1 / 0", timeout="1h")
    cell = "open('product', 'w').write(str({} * int(open('factor').read())))"
    others = [nomad.dispatch(cell.format(number), input="factor", session=number, timeout="1h")
              for number in range(JOBS - 2)]

    def delivery(name):
        return workplace / "results" / name.split("/")[1]

    def result(name):
        return json.loads((delivery(name) / "result.json").read_text())

    wait_until(lambda: len(list(workplace.glob("results/dispatch-*"))) >= 2, PATIENCE)
    assert "mvbox-worker" in descendants(nomad.pid)
    stopped_at = time.time_ns()
    nomad("job", "stop", "-detach", stopped)
    wait_until(lambda: len(list(workplace.glob("results/dispatch-*"))) == JOBS, PATIENCE)
    wait_until(lambda: all(item["ClientStatus"] in ("complete", "failed")
                           for item in nomad.get("allocations")), PATIENCE)

    assert (result(stopped)["status"], result(stopped)["stdout"]) == ("cancelled", "up\n")
    assert "ZeroDivisionError" in result(failing)["stderr"]
    assert [(delivery(name) / "out/product").read_text() for name in others] == [
        str(3 * number) for number in range(JOBS - 2)]
    for name in stopped, failing, *others:
        elsewhere = user.having(MVBOX_HOME=workplace / "elsewhere")
        assert elsewhere("audit", "verify", delivery(name) / "record",
                         "--key", delivery(name) / "key.pub").returncode == 0

    allocations = nomad.get("allocations")
    assert len(allocations) == len(list(workplace.glob("home/audit/*/events.jsonl"))) == JOBS
    assert [item["JobID"] for item in allocations if item["ClientStatus"] == "failed"] == [failing]
    # Nomad may give a job's room to another as soon as it is asked to stop it.
    spans = [(time_of(item, "Started"),
              stopped_at if item["JobID"] == stopped else time_of(item, "Terminated"))
             for item in allocations]
    assert max(sum(start <= now < end for start, end in spans) for now, _ in spans) == AT_ONCE
    wait_until(lambda: not any(name.startswith(("mvbox", "qemu"))
                               for name in descendants(nomad.pid)))


@pytest.fixture
def task(prefix, tmp_path):
    """Runs the job's task by itself. Its first mvbox has too few descriptors."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "libexec").symlink_to(prefix / "libexec")
    (tmp_path / "bin/mvbox").write_text(f"""#!/bin/sh
        [ -e {tmp_path}/calls ] || short="prlimit --nofile=12" image=--image=base
        echo "$1" >>{tmp_path}/calls
        exec $short {prefix}/bin/mvbox "$@" $image
        """)
    (tmp_path / "bin/mvbox").chmod(0o755)
    (tmp_path / "cell.py").write_text("1")

    def run(**variables):
        return subprocess.run([tmp_path / "libexec/mvbox/mvbox-nomad"], capture_output=True, env={
            **host_environment(tmp_path), "NOMAD_JOB_ID": "mvbox/d", "NOMAD_ALLOC_ID": "a",
            "NOMAD_ALLOC_DIR": tmp_path, "NOMAD_TASK_DIR": tmp_path, **variables})

    return run


def test_only_a_retryable_error_is_tried_again(task, tmp_path):
    done = task(NOMAD_META_image="absent")
    assert done.returncode == 125 and b"Too many open files" in done.stderr
    assert (tmp_path / "calls").read_text().split() == ["run", "run"]
    error = json.loads((tmp_path / "data/d/result.json").read_text())["error"]
    assert (error["code"], error["retryable"]) == ("image", False)


@pytest.mark.parametrize("written", ["", '{"id": "'])
def test_mvbox_that_was_killed_is_not_run_again(task, tmp_path, written):
    (tmp_path / "bin/mvbox").write_text(
        f"#!/bin/sh\necho $1 >>{tmp_path}/calls\nprintf '{written}'\nkill -KILL $$\n")
    assert task().returncode == 137 and (tmp_path / "calls").read_text() == "run\n"
    assert (tmp_path / "data/d/result.json").read_text() == written


@pytest.mark.parametrize("key, value", [("input", "a/b"), ("input", ".."), ("image", "/own")])
def test_dispatch_cannot_name_a_path(task, tmp_path, key, value):
    done = task(MVBOX_INPUTS=tmp_path, **{f"NOMAD_META_{key}": value})
    assert done.returncode == 125 and b"not a path" in done.stderr
    assert not (tmp_path / "calls").exists()
