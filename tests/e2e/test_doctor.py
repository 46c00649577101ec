"""mvbox doctor --full, and the remedies that depend on the host."""
import json
import signal
import subprocess

import pytest
from harness import BUILD, PATIENCE, children, status_of, tool, wait_until

TASKS = ["cold", "save", "restore", "cpus", "files", "gateway", "timeout"]


def checks_of(done):
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}


@pytest.fixture
def doctor(mvbox, tmp_path):
    (tmp_path / "temporary").mkdir()
    return mvbox.having(TMPDIR=tmp_path / "temporary", MVBOX_HOME=tmp_path / "home")


def test_full_check_runs_real_tasks_and_leaves_nothing(doctor, tmp_path):
    done = doctor("doctor", "--full", "--json")
    checks = checks_of(done)
    assert [checks[name] for name in TASKS if checks[name]["status"] != "ok"] == []
    assert done.returncode == 0 and " ms, run " in checks["restore"]["detail"]
    assert tool("uname", "-r").strip() in checks["system"]["detail"]
    assert list((tmp_path / "temporary").iterdir()) == []
    # The one record is that of the check "boot", which a plain doctor leaves too.
    assert len(json.loads(doctor("audit", "list", "--json").stdout)) == 1


def test_full_check_names_each_task_that_fails(doctor, tmp_path):
    (tmp_path / "vmlinux").write_text("not a kernel")
    done = doctor("doctor", "--full", "--json", "--kernel", "vmlinux")
    checks = checks_of(done)
    assert done.returncode == 1 and {checks[name]["status"] for name in TASKS} == {"failed"}
    assert "its status was 'error', not 'exited': " in checks["cold"]["detail"]


def test_interrupted_full_check_ends_its_task_and_leaves_nothing(doctor, tmp_path):
    with subprocess.Popen(doctor.words("doctor", "--full"), env=doctor.environment,
                          stdout=subprocess.PIPE) as process:
        wait_until(lambda: any((tmp_path / "temporary").glob("*/home")), PATIENCE)
        started = children(process.pid).values()
        process.send_signal(signal.SIGINT)
        assert b"cancelled" in process.stdout.read() and process.wait() == 1
    assert not any(map(status_of, started)) and list((tmp_path / "temporary").iterdir()) == []


@pytest.mark.root
def test_apparmor_profile_is_named_where_it_would_give_namespaces(mvbox):
    """The emulated host has no AppArmor. Its setting is a stand-in, and a limit takes the
    namespaces away."""
    restrict = """limit=/proc/sys/user/max_pid_namespaces; before=$(cat $limit)
        mount -t tmpfs none /proc/sys/kernel
        echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        echo 0 >$limit; "$@"; echo $before >$limit"""
    restricted = mvbox.having(wrapper=["unshare", "-m", "sh", "-c", restrict, "sh"])
    remedy = checks_of(restricted("doctor", "--json"))["namespaces"]["remedy"]
    assert remedy.endswith("sudo apparmor_parser -r /etc/apparmor.d/mvbox")

    profile = tool("sh", "-c", remedy.partition(": ")[2].partition(" | sudo")[0])
    assert f'profile mvbox "{BUILD}/{{bin/mvbox,' in profile and "  userns,\n" in profile
