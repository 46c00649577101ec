"""--root: a task that may change its image, and nothing that confines or watches it."""
import functools
import http.server
import threading

import pytest
from harness import BUILD, output_of, rules_of, tool
from sandboxes import started

# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
CAPABILITIES = f"{0x4fb:016x}"


@pytest.fixture(scope="module")
def box(module_mvbox):
    (module_mvbox.folder / "given").write_text("")
    with started(module_mvbox, "--root", "--decoys", "--disk", "4M", "--timeout", "5m", "--in",
                 "given", "--in", BUILD / "guests/probe") as box:
        yield box


def words_of(box, script):
    return output_of(box.result("--", "sh", "-c", script)).split()


def test_root_has_few_capabilities(box):
    lines = box.shell("cat /proc/self/status").stdout.decode().splitlines()
    status = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert status["Uid"] == status["Gid"] == ["0"] * 4 and status["Seccomp"] == ["2"]
    assert [status[f"Cap{kind}"][0] for kind in ("Prm", "Eff", "Bnd", "Inh", "Amb")] == [
        *[CAPABILITIES] * 3, *["0" * 16] * 2]
    assert words_of(box, "echo $USER ~; stat -c %U . given ~") == [
        "root", "/home/task", *["root"] * 3]


def test_root_has_the_same_filter_and_no_call_reaches_the_agent(box):
    outcomes = dict(line.split() for line in box.exec("./probe").stdout.decode().splitlines())
    # The kernel accepts a signal for PID 1, and drops it.
    assert {name: outcome for name, outcome in outcomes.items() if outcome != "EPERM"} == {
        "io_uring": "ENOSYS", "become_root": "allowed", "signal_agent": "allowed"}
    assert {"vsock", "mount", "limit_agent", "slow_agent"} <= set(outcomes)
    script = "for s in STOP TERM SEGV KILL; do kill -$s 1; done; ls -A /proc/1; echo sent"
    assert words_of(box, script) == ["sent"] and words_of(box, "echo alive") == ["alive"]


@pytest.mark.extended
def test_root_cannot_hold_the_agent_up_by_stopping_what_it_starts(mvbox):
    with started(mvbox, "--root", "--cpus", "2") as box:
        stopper = box.begin("echo up; while :; do kill -STOP -1; done 2>&-", "--timeout", "10m")
        assert stopper.stdout.readline() == b"up\n"
        for _ in range(4):
            error = box.result("--timeout", "1s", "--", "true")["error"]
            assert error is None or error["code"] == "busy"
        stopper.terminate()
        stopper.wait()
        assert words_of(box, "echo alive") == ["alive"]


def test_root_can_write_to_no_file_of_the_kernel_or_the_agent(box):
    assert words_of(box, """
        (find /proc -path '/proc/[0-9]*' -prune -o -name net -prune -o -type f -perm /222 -print
         find /sys/fs/cgroup/task /sys/block/pmem0/ /.mvbox -maxdepth 1 -type f -perm /222) >all
        grep -c -e 'sys/kernel/panic$' -e task/pids.max -e witness -e runner.py all
        while read file; do true 2>&- >>$file && echo $file; done <all
        cat /proc/witness 2>&1 | grep -o denied
        for folder in /sys/fs/cgroup /.mvbox /dev /proc/1; do mkdir $folder/x 2>&- && echo $folder
        done; true""") == ["4", "denied"]


def test_root_reaches_no_device_and_moves_nothing_that_the_agent_uses(box):
    assert words_of(box, """exec 2>&-
        for folder in / /dev /tmp; do mknod $folder/disk b 259 0 && echo $folder; done
        for path in /dev/null /dev/ptmx /dev /proc /sys /task /home /home/task ~/.aws /.mvbox; do
            mv $path $path.moved && echo $path
        done
        ls /dev""") == (
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split())


def test_root_cannot_raise_its_limits(box):
    assert words_of(box, """exec 2>&-
        ulimit -Hn 100000 && echo files
        echo -1000 >/proc/self/oom_score_adj && echo score
        echo $$ >/sys/fs/cgroup/cgroup.procs && echo cgroup
        head -c 3m /dev/zero >/usr/one && echo fits
        head -c 3m /dev/zero >/tmp/two && echo disk
        rm /usr/one /tmp/two""") == ["fits"]


def test_changing_the_image_is_expected_and_the_witness_still_watches(box):
    result = box.result("--", "sh", "-ec", """mkdir -p /usr/lib/new /srv /var/lib/dpkg
        echo >/usr/lib/new/credentials.py; echo >/etc/new.conf; rm /bin/yes
        echo ann:x:77:77::/:/bin/sh >>/etc/passwd; touch /etc/shadow; cat /etc/shadow
        chown ann /srv; stat -c %u /srv; ps >/dev/null""")
    assert (output_of(result), result["findings"]) == ("77\n", [])
    written = {event["path"] for event in box.events("file.access") if event["access"] == "write"}
    assert "/etc/new.conf" in written and "/usr/lib/new/credentials.py" not in written
    result = box.result("--", "sh", "-c", "cat ~/.kube/config /root/.ssh/id_rsa /proc/1/environ "
                        ">/dev/null; echo 1 >/proc/sys/vm/drop_caches")
    assert rules_of(result) == [
        "decoy.read", "file.credential", "file.write_outside", "process.inspect"]


def test_changes_are_findings_under_a_narrow_intent_and_reach_no_other_sandbox(mvbox, box):
    box.shell("echo >/etc/left")
    result = mvbox.shell("test ! -e /etc/left && echo >/etc/new && echo made >file", "--root",
                         "--intent", "analyze", "--out", "out")
    assert (result["exit_code"], rules_of(result)) == (0, ["file.write_outside"])
    assert (result["start"], (mvbox.folder / "out/file").read_text()) == ("snapshot", "made\n")


@pytest.mark.native
def test_policy_that_does_not_name_root_refuses_it(mvbox):
    for text in "", "root: false\n":
        (mvbox.folder / "policy.yaml").write_text(f"version: 1\n{text}")
        result = mvbox.result("--policy", "policy.yaml", "--root", "true")
        assert "flags can only narrow a policy" in result["error"]["message"]


@pytest.fixture
def repository(tmp_path):
    """Serves one package on loopback, which adds a user and a program. Gives the port."""
    files = {
        "DEBIAN/control": "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: none\n"
                          "Description: greets\n",
        "DEBIAN/postinst": "#!/bin/sh -e\necho greeter:x:900:900::/:/bin/false >>/etc/passwd\n"
                           "echo 'greeter:!:::::::' >>/etc/shadow\nldconfig\n"
                           "install -d -o greeter -g adm /var/lib/greet\n",
        "usr/bin/greet": "#!/bin/sh\nstat -c %U /var/lib/greet\n",
        "etc/greet.conf": "",
        **{f"usr/share/greet/{number}/secrets.txt": "" for number in range(30)},
    }
    for name, text in files.items():
        path = tmp_path / "greet" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    tool("dpkg-deb", "--build", "-Zgzip", "greet", "greet.deb", cwd=tmp_path)
    (tmp_path / "Packages").write_text(tool("dpkg-scanpackages", ".", cwd=tmp_path))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.extended
def test_apt_installs_through_the_gateway_and_that_is_clean(mvbox, repository):
    host = f"packages.test:{repository}"
    result = mvbox.shell(f"""set -e
        echo 'deb [trusted=yes] http://{host} ./' >/etc/apt/sources.list.d/debian.list
        apt-get update >&2; sudo apt-get install -y greet >&2; greet
        echo 'int main(void) {{ return 0; }}' >a.c; make -s a; ./a; ps aux >&2""",
                         "--image", "dev", "--root", "--intent", "build", "--disk-backing", "host",
                         "--disk", "256M", "--allow", host, "--resolve", "packages.test=127.0.0.1",
                         "--timeout", "10m", "--start-timeout", "5m")
    assert (output_of(result), result["findings"], result["verdict"]) == ("greeter\n", [], "clean")
