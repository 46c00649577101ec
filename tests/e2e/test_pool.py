"""mvbox pool: who gets its VMs, what they are like, and when they die."""
import json
import os
import signal
import socket
import threading
import time
from pathlib import Path

import pytest
from harness import children, memory_holds, output_of, status_of, wait_until
from pools import children_named, monitor_of, pooled, unused
from sandboxes import started
from test_jail import CGROUPS, USER, as_user, assert_jailed, assert_powerless  # noqa: F401

FACTS = "hostname; head -c 16 /dev/urandom | md5sum; date +%s; df -k /task | tail -1; ls -A /task"


@pytest.fixture(scope="module")
def module_pool(module_mvbox):
    with pooled(module_mvbox, 2) as process:
        yield process


@pytest.fixture
def pool(module_pool):
    wait_until(lambda: len(unused(module_pool.pid)) == 2, 600)
    return module_pool


def with_descendants(standbys):
    return [pid for standby in standbys for pid in (standby, *children(standby).values())]


def are_gone(pids):
    return not any(map(status_of, pids))


def switches(pids):
    return [(status_of(thread)["voluntary_ctxt_switches"],
             status_of(thread)["nonvoluntary_ctxt_switches"])
            for pid in pids for thread in os.listdir(f"/proc/{pid}/task")]


@pytest.mark.both
def test_each_task_gets_an_unused_vm_with_its_own_id_entropy_time_and_limits(mvbox, pool):
    processes = with_descendants(unused(pool.pid))
    time.sleep(1)  # so that the time of the restore would be wrong
    began = int(time.time())
    results = [mvbox.shell(f"{FACTS}; touch used", "--disk", disk) for disk in ("8M", "16M")]
    facts = [output_of(result).splitlines() for result in results]
    assert [result["start"] for result in results] == ["pool", "pool"]
    assert [lines[0] for lines in facts] == [result["id"] for result in results]
    assert facts[0][0] != facts[1][0] and facts[0][1] != facts[1][1]
    assert all(began <= int(lines[2]) <= time.time() for lines in facts)
    assert [lines[3].split()[1] for lines in facts] == ["8192", "16384"]
    assert [lines[4:] for lines in facts] == [[], []]
    assert mvbox("audit", "verify", results[0]["id"]).returncode == 0
    wait_until(lambda: are_gone(processes))


@pytest.mark.root
def test_unused_vm_is_jailed_and_uses_no_processor_and_strict_takes_it(mvbox, pool):
    standbys = unused(pool.pid)
    for standby in standbys:
        assert_jailed(monitor_of(standby))
        assert_powerless(children(standby)["mvbox-worker"])
    processes = [pool.pid, *with_descendants(standbys)]
    assert len({status_of(pid)["Uid"] for pid in processes}) == 1 + 2 * 2

    def is_quiet():
        before = switches(processes)
        time.sleep(1.5)
        return switches(processes) == before

    wait_until(is_quiet)
    result = mvbox.result("--strict", "true")
    assert (result["start"], result["missing_layers"], result["$?"]) == ("pool", [], 0)


def test_files_grants_and_evidence_are_those_of_the_task(mvbox, pool, tmp_path):
    (tmp_path / "in.txt").write_text("hello")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        connect = f"nc -w 1 mock.test {port} </dev/null; true"
        granted = mvbox.shell(f"mvbox-call echo <in.txt >out.txt; {connect}", "--in", "in.txt",
                              "--out", "out", "--tool", "echo=/bin/cat",
                              "--allow", f"mock.test:{port}", "--resolve", "mock.test=127.0.0.1")
        plain = mvbox.shell(connect)
    assert (tmp_path / "out/out.txt").read_text() == "hello"
    for result, kind in (granted, "egress.allowed"), (plain, "egress.denied"):
        assert result["start"] == "pool"
        assert [event["host"] for event in mvbox.events(result, kind)] == ["mock.test"]


@pytest.mark.root
def test_started_sandbox_takes_a_vm_and_its_cgroup(mvbox, pool):
    monitors = {str(monitor_of(standby)) for standby in unused(pool.pid)}
    with started(mvbox) as box:
        assert output_of(box.result("hostname")) == box.id + "\n"
        cgroup = CGROUPS / f"mvbox-{box.id}"
        wait_until(lambda: str(box.row()["pid"]) in (cgroup / "cgroup.procs").read_text().split())
        assert len(monitors & set((cgroup / "cgroup.procs").read_text().split())) == 1
        assert int((cgroup / "memory.max").read_text()) > 2 << 30  # with room for the broker
        assert (cgroup / "cpu.weight").read_text() == "100\n"
        result = json.loads(mvbox("stop", "--json", box.id).stdout)
    assert (result["start"], result["verdict"]) == ("pool", "clean")
    assert mvbox("audit", "verify", box.id).returncode == 0
    wait_until(lambda: not cgroup.exists())


def test_vm_dies_with_its_taker_and_the_taker_learns_how_its_monitor_ended(mvbox, pool):
    standbys = unused(pool.pid)
    first, second = (with_descendants([standby]) for standby in standbys)
    mvbox.idle().kill()
    wait_until(lambda: are_gone(first))
    task = mvbox.idle()
    os.kill(monitor_of(standbys[1]), signal.SIGKILL)
    assert task.wait() == 125 and b"the monitor was killed" in task.stderr.read()
    wait_until(lambda: are_gone(second))


def test_task_starts_as_usual_if_its_vm_died_waiting(mvbox, pool):
    os.kill(children(unused(pool.pid)[0])["mvbox-worker"], signal.SIGKILL)
    result = mvbox.result("echo", "fine")
    assert (output_of(result), result["start"]) == ("fine\n", "snapshot")


@pytest.mark.extended
@pytest.mark.parametrize("arguments, start", [
    (["--memory", "128M"], "snapshot"), (["--cpus", "2"], "snapshot"), (["--cold"], "cold"),
    (["--root"], "snapshot"), (["--pausable"], "snapshot"),
    (["--private", "--memory", "128M"], "cold")])
def test_another_kind_of_vm_is_not_taken(mvbox, pool, arguments, start):
    before = unused(pool.pid)
    assert mvbox.result(*arguments, "true")["start"] == start
    assert unused(pool.pid) == before


def test_second_pool_of_the_same_vms_is_refused(mvbox, pool):
    done = mvbox("pool", "--image", "base", "--size", "1")
    assert done.returncode == 125 and b"running already" in done.stderr


@pytest.mark.native
@pytest.mark.parametrize("arguments, complaint", [
    ([], "such as --size 4"), (["--size", "0"], "--size is '0'"),
    (["--size", "1", "--cold"], "--cold never starts from a pool"),
    (["--size", "1", "--private"], "--private never starts from a pool"),
    (["--size", "1", "--disk-backing", "host"], "--disk-backing host never starts from a pool"),
    (["--size", "1", "--image", "nowhere"], "there is no image 'nowhere'")])
def test_pool_that_cannot_work_says_why(mvbox, arguments, complaint):
    done = mvbox("pool", *arguments)
    assert (done.returncode, done.stdout) == (125, b"") and complaint in done.stderr.decode()


@pytest.mark.root
@pytest.mark.parametrize("ending", [
    signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.extended)])
def test_unused_vms_die_with_the_pool_and_a_taken_one_goes_on(mvbox, tmp_path, environment, ending):
    mvbox = mvbox.having(MVBOX_CACHE=environment["MVBOX_CACHE"] + "/.", KEY="worth-a-lot")
    cgroups = set(CGROUPS.glob("mvbox-*"))
    with pooled(mvbox, 2, "--secret", "KEY@mock.test") as pool:
        taken, spare = (with_descendants([standby]) for standby in unused(pool.pid))
        assert not any(memory_holds(pid, b"worth-a-lot") for pid in (pool.pid, spare[0]))
        made = set(CGROUPS.glob("mvbox-*")) - cgroups
        task = mvbox.idle("--result", "result.json")
        pool.send_signal(ending)
        assert pool.wait() == (0 if ending == signal.SIGTERM else -ending)
    wait_until(lambda: are_gone(spare))
    assert all(map(status_of, taken))
    task.communicate(b"\n")
    result = json.loads((tmp_path / "result.json").read_text())
    assert (task.returncode, result["start"]) == (0, "pool")
    wait_until(lambda: are_gone(taken) and not any(map(Path.exists, made)))


@pytest.mark.root
@pytest.mark.extended
def test_ordinary_user_has_a_pool_of_their_own(mvbox, pool, as_user):  # noqa: F811
    before = unused(pool.pid)
    with pooled(as_user, 1) as own:
        [standby] = children_named(own.pid, "mvbox-standby")
        assert status_of(monitor_of(standby))["Uid"].split()[0] == str(USER)
        result = as_user.shell("echo hello >file", "--out", "pooled")
    assert (result["start"], result["missing_layers"]) == ("pool", ["cgroup"])
    assert (as_user.folder / "pooled/file").read_text() == "hello\n"
    assert unused(pool.pid) == before


@pytest.mark.extended
def test_pool_for_root_serves_only_tasks_that_are_granted_root(mvbox):
    with pooled(mvbox, 1, "--root", "--memory", "128M"):
        plain = mvbox.result("--memory", "128M", "id", "-u")
        root = mvbox.shell("id -u; touch /etc/mine", "--memory", "128M", "--root")
    assert (plain["start"], output_of(plain)) == ("snapshot", "1000\n")
    assert (root["start"], output_of(root)) == ("pool", "0\n")


@pytest.mark.extended
def test_sandbox_from_a_pool_can_be_paused_and_resumed(mvbox):
    with pooled(mvbox, 1, "--pausable"), started(mvbox, "--pausable") as box:
        before = box.result("sh", "-c", "echo kept >file")
        for command in "pause", "resume":
            done = mvbox(command, box.id)
            assert done.returncode == 0, done.stderr
        assert (before["start"], box.exec("cat", "file").stdout) == ("pool", b"kept\n")


@pytest.mark.extended
def test_cell_takes_a_warm_vm_and_a_command_does_not(mvbox):
    with pooled(mvbox, 1, "--image", "python"):
        assert mvbox.result("--image", "python", "true")["start"] == "snapshot"
        result = mvbox.cell("import sys; 'pandas' in sys.modules")
    assert (result["start"], result["interpreter"]) == ("pool", "warm")
    assert result["results"][0]["text"] == "True"
    with pooled(mvbox, 1, "--image", "python", "--commands"):
        assert mvbox.result("--image", "python", "true")["start"] == "pool"


@pytest.mark.extended
def test_pool_of_a_policy_with_a_setup_serves_that_policy(mvbox):
    (mvbox.folder / "policy").write_text("version: 1\nsetup: touch ready\n")
    with pooled(mvbox, 1, "--image", "python", "--policy", "policy"):
        result = mvbox.cell("import os; print(os.listdir())", "--policy", "policy")
    assert (result["start"], output_of(result)) == ("pool", "['ready']\n")
