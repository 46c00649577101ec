"""The host's side of the boundary, as the host's kernel reports it. What the filters refuse is
tried from within in tests/unit/test_jails.c."""
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, children, output_of, status_of, wait_until

NAMESPACES = ["pid", "net", "ipc", "uts", "mnt", "cgroup"]
USER, KVM_GROUP = 4242, 4243
CGROUPS = Path("/sys/fs/cgroup")


def descriptors(pid):
    return [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]


def shared_namespaces(pid):
    return [name for name in NAMESPACES
            if os.readlink(f"/proc/{pid}/ns/{name}") == os.readlink(f"/proc/self/ns/{name}")]


def assert_powerless(pid):
    for thread in os.listdir(f"/proc/{pid}/task"):
        status = status_of(thread)
        if not status["Name"].startswith("kvm-"):  # KVM's own, which never leaves the kernel
            assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
            assert {status[f"Cap{kind}"] for kind in ("Inh", "Prm", "Eff", "Amb")} == {"0" * 16}


def assert_jailed(monitor):
    assert_powerless(monitor)
    assert Path(f"/proc/{monitor}/environ").read_bytes() == b""
    assert os.listdir(f"/proc/{monitor}/root") == [] and shared_namespaces(monitor) == []
    [mount] = Path(f"/proc/{monitor}/mountinfo").read_text().splitlines()
    assert " ro," in mount
    for target in descriptors(monitor):
        assert re.match(r"/dev/null$|socket:|anon_inode:(kvm-v|kvm-arm-vgic|\[eventpoll)", target)
    limits = Path(f"/proc/{monitor}/limits").read_text()
    for name in "open files", "file size", "core file size", "locked memory":
        assert re.search(rf"^Max {name} +0 +0 ", limits, re.M)


@pytest.fixture
def as_user(mvbox, public_prefix):
    """An ordinary user, who is in the group of /dev/kvm."""
    before = os.stat("/dev/kvm")
    os.chown("/dev/kvm", 0, KVM_GROUP)
    os.chmod("/dev/kvm", 0o660)
    home = public_prefix / "home"
    home.mkdir(exist_ok=True)
    os.chown(home, USER, USER)
    user = mvbox.having(
        public_prefix, ["setpriv", f"--reuid={USER}", f"--regid={USER}", f"--groups={KVM_GROUP}"],
        MVBOX_CACHE=home / "cache", MVBOX_HOME=home / "mvbox")
    user.folder = home
    yield user
    os.chown("/dev/kvm", before.st_uid, before.st_gid)
    os.chmod("/dev/kvm", before.st_mode)


@pytest.mark.root
def test_monitor_is_jailed_and_has_a_uid_of_its_own(mvbox, tmp_path):
    with open(tmp_path / "leak", "w") as leak:
        tasks = [mvbox.idle("--strict", pass_fds=[leak.fileno()]) for _ in range(2)]
    uids = []
    for task in tasks:
        family = children(task.pid)
        assert_jailed(family["mvbox-vmm"])
        assert_powerless(family["mvbox-worker"])
        assert not any("leak" in target for target in descriptors(family["mvbox-worker"]))
        uids += [status_of(family[name])["Uid"].split()[0]
                 for name in ("mvbox-vmm", "mvbox-worker")]
    assert len(set(uids)) == 4 and "0" not in uids


@pytest.mark.root
def test_membership_of_the_kvm_group_is_enough(as_user):
    assert_jailed(children(as_user.idle().pid)["mvbox-vmm"])
    result = as_user.shell("echo hi | tee made", "--out", "out")
    assert (output_of(result), result["missing_layers"]) == ("hi\n", ["cgroup"])
    assert (as_user.folder / "out/made").stat().st_uid == USER


@pytest.mark.root
def test_user_outside_the_kvm_group_is_told_the_remedy(as_user):
    outsider = as_user.having(wrapper=[*as_user.wrapper[:-1], "--clear-groups"])
    error = outsider.result("true")["error"]
    assert error["code"] == "no_kvm" and "add this user to the kvm group" in error["message"]
    # With no QEMU to be found, the doctor does not go on to boot a VM under emulation.
    outsider = outsider.having(wrapper=[*outsider.wrapper, "env", "PATH=/absent"])
    [check] = [check for check in json.loads(outsider("doctor", "--json").stdout)["checks"]
               if check["name"] == "kvm"]
    assert check["status"] == "failed"


@pytest.mark.root
@pytest.mark.parametrize("remedy", [pytest.param(b"load kvm_intel", marks=pytest.mark.x86),
                                    pytest.param(b"use a bare-metal", marks=pytest.mark.arm64)])
def test_missing_device_is_told_with_its_remedy(mvbox, remedy):
    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /dev; exec "$@"', "sh"]
    done = mvbox.having(wrapper=hide).run("true")
    assert done.returncode == 125 and b"there is no /dev/kvm: " + remedy in done.stderr


@pytest.mark.root
@pytest.mark.x86
def test_software_back_end_is_told_with_its_remedy(mvbox):
    pretend = ("mount -t tmpfs none /sys/module; mkdir /sys/module/kvm_pvm; "
               'touch /sys/module/kvm_pvm/initstate; exec "$@"')
    done = mvbox.having(wrapper=["unshare", "-m", "sh", "-c", pretend, "sh"]).run("true")
    assert done.returncode == 125 and b"software back end" in done.stderr
    assert b"--accel emulated" in done.stderr


@pytest.mark.root
def test_missing_layers_are_named_and_strict_refuses(as_user):
    setting = Path("/proc/sys/user/max_user_namespaces")
    before = setting.read_text()
    setting.write_text("0")
    try:
        result, plain = as_user.shell("echo ran"), as_user.run("true")
        strict, doctor = as_user.shell("echo ran", "--strict"), as_user("doctor")
    finally:
        setting.write_text(before)
    assert output_of(result) == "ran\n"
    assert result["missing_layers"] == ["namespaces", "empty_root", "cgroup"]
    assert b"without the protection 'namespaces'" in plain.stderr
    assert (strict["$?"], strict["stdout"], strict["error"]["code"]) == (125, "", "strict")
    assert "namespaces, empty_root, cgroup" in strict["error"]["message"]
    assert re.search(rb"warning +namespaces.*\n +remedy: allow user namespaces", doctor.stdout)


@pytest.mark.root
def test_delegated_cgroup_caps_the_sandbox_and_is_removed(as_user):
    delegated = CGROUPS / "delegated"
    (delegated / "shell").mkdir(parents=True)
    for path in [delegated, *delegated.rglob("*")]:
        os.chown(path, USER, USER)
    enter = f'echo $$ >{delegated}/shell/cgroup.procs; exec "$@"'
    task = as_user.having(wrapper=["sh", "-c", enter, "sh", *as_user.wrapper]).idle(
        "--strict", "--memory", "128M")
    [own] = delegated.glob("mvbox-*")
    family = children(task.pid)
    assert set(map(int, (own / "cgroup.procs").read_text().split())) == {
        family["mvbox-vmm"], family["mvbox-worker"]}
    assert (own / "cpu.max").read_text() == "150000 100000\n"
    assert 128 << 20 < int((own / "memory.max").read_text()) < 256 << 20
    task.kill()
    wait_until(lambda: not own.exists() and not (delegated / "shell/cgroup.procs").read_text())
    (delegated / "shell").rmdir()
    delegated.rmdir()


def guest_mappings(monitor):
    smaps = Path(f"/proc/{monitor}/smaps").read_text()
    return [part for part in re.split(r"^(?=[0-9a-f]+-[0-9a-f]+ )", smaps, flags=re.M)
            if re.search(r"^Size: +\d{4,} kB", part, re.M)]


@pytest.mark.root
def test_image_is_mapped_read_only_and_the_snapshot_copy_on_write(mvbox):
    maps = Path(f"/proc/{children(mvbox.idle().pid)['mvbox-vmm']}/maps").read_text().splitlines()
    assert {line.split()[1] for line in maps if line.endswith("root.erofs")} == {"r--s"}
    assert {line.split()[1] for line in maps if "mvbox/images" not in line
            and mvbox.environment["MVBOX_CACHE"] in line} == {"rw-p"}


@pytest.mark.root
@pytest.mark.unsanitized
def test_private_vm_shares_no_page(mvbox):
    def shared_kib(*flags):
        tasks = [mvbox.idle("--memory", "64M", *flags) for _ in range(2)]
        mappings = "".join(guest_mappings(children(tasks[0].pid)["mvbox-vmm"]))
        assert len(re.findall(r"^Rss: +[1-9]", mappings, re.M)) >= 2
        return sum(map(int, re.findall(r"^Shared_\w+: +(\d+)", mappings, re.M)))

    assert shared_kib() > 0 and shared_kib("--private") == 0


@pytest.mark.parametrize("name", ["mvbox-worker", "mvbox-vmm"])
def test_broker_keeps_the_deadline_when_a_process_hangs(mvbox, name):
    task = mvbox.start("--timeout", "2s", "sh", "-c", "echo up; sleep 999")
    assert task.stdout.readline() == b"up\n"
    os.kill(children(task.pid)[name], signal.SIGSTOP)
    assert task.wait(60) == 124


@pytest.mark.emulated
def test_emulator_is_confined(mvbox):
    emulator = children(mvbox.idle().pid)["qemu-system-x86"]
    status = status_of(emulator)
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
    assert status["Uid"].split()[0] != "0" and len(status["NSpid"].split()) > 1
    assert Path(f"/proc/{emulator}/net/dev").read_text().count(":") == 1
    assert b"fsdev" not in Path(f"/proc/{emulator}/cmdline").read_bytes()


@pytest.mark.emulated
def test_strict_refuses_emulation(mvbox):
    error = mvbox.result("--strict", "true")["error"]
    assert error["code"] == "strict" and "hardware" in error["message"]


@pytest.mark.parametrize("program", [
    *sorted(BUILD.glob("bin/*")), *sorted(BUILD.glob("libexec/mvbox/*")),
    BUILD / "guest/mvbox-agent"], ids=lambda path: path.name)
@pytest.mark.unsanitized
def test_program_is_built_hardened(program):
    facts = subprocess.check_output(["readelf", "-Whlds", program], text=True)
    assert re.search(r"Type: +DYN", facts) and "GNU_RELRO" in facts and "BIND_NOW" in facts
    assert re.search(r"GNU_STACK .* RW ", facts)
    assert "__stack_chk_fail" in facts and re.search(r"printf_chk", facts)
