"""mvbox in a container and under its systemd unit, on real KVM in the emulated host."""
import json
import re
import shutil
import textwrap

from harness import TOP, output_of, tool

CLONE_NEWUSER = 0x10000000


def in_emulated_host(script, *arguments):
    return tool(TOP / "scripts/with-kvm", "--emulate", "sh", "-ec", textwrap.dedent(script), "sh",
                *arguments, input=b"")


def test_container_needs_nothing_but_kvm(prefix, tmp_path):
    plain = json.loads((prefix / "share/mvbox/deploy/container.json").read_text())
    plain["process"]["args"] = ["/usr/bin/mvbox", "run", "--json", "--image=base", "--memory=128M",
                                "--start-timeout=10m", "--timeout=10m", "--", "echo", "contained"]
    (tmp_path / "plain.json").write_text(json.dumps(plain))
    # What Docker's default profile does about namespaces.
    plain["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["unshare", "setns", "mount", "fsopen"], "action": "SCMP_ACT_ERRNO"},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
        {"names": ["clone"], "action": "SCMP_ACT_ERRNO", "args": [
            {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": CLONE_NEWUSER,
             "valueTwo": CLONE_NEWUSER}]}]}
    (tmp_path / "filtered.json").write_text(json.dumps(plain))

    # This kernel has no BPF, with which crun would enforce the list of devices.
    plain, filtered = map(json.loads, in_emulated_host("""
        cd /dev/shm
        mkdir -p rootfs/usr data
        chown 1000 data
        mount --bind "$1" rootfs/usr
        for name in plain filtered; do
            cp "$2/$name.json" config.json
            crun --cgroup-manager=disabled run $name
        done""", prefix, tmp_path).splitlines())
    for result in plain, filtered:
        assert (output_of(result), result["accel"], result["start"]) == (
            "contained\n", "kvm", "snapshot")
    assert plain["missing_layers"] == ["cgroup"]
    assert filtered["missing_layers"] == ["namespaces", "empty_root", "cgroup"]


def test_unit_is_valid_and_hardened(prefix):
    unit = prefix / "lib/systemd/system/mvbox.service"
    assert tool("sh", "-c", 'systemd-analyze verify --man=no "$0" 2>&1', unit) == ""
    rating = tool("systemd-analyze", "security", "--offline=yes", unit)
    assert float(re.search(r"exposure level .*: ([\d.]+)", rating)[1]) < 4


def test_user_unit_of_a_pool_is_valid(prefix):
    unit = prefix / "lib/systemd/user/mvbox-pool.service"
    assert tool("sh", "-c", 'systemd-analyze verify --man=no "$0" 2>&1', unit) == ""
    assert f'ExecStart="{prefix}/bin/mvbox" pool ' in unit.read_text()


def test_unit_serves_sandboxes_with_every_layer(prefix, tmp_path):
    """systemd is the first process of a PID namespace, which sees the host's files read-only."""
    shutil.copy(prefix / "lib/systemd/system/mvbox.service", tmp_path)
    for path in "deploy/operate_unit.py", "support/e2b_client.py", "support/harness.py":
        shutil.copy(TOP / "tests" / path, tmp_path)
    (tmp_path / "service.d").mkdir()
    (tmp_path / "service.d/alone.conf").write_text(
        "[Unit]\nDefaultDependencies=no\n[Service]\nTimeoutSec=infinity\n")
    (tmp_path / "operator.service").write_text("""
        [Unit]
        SuccessAction=exit-force
        FailureAction=exit-force
        [Service]
        ExecStart=/usr/bin/python3 -B /run/units/operate_unit.py
        StandardOutput=file:/dev/shm/said
        StandardError=append:/dev/shm/log""")
    with open(tmp_path / "mvbox.service", "a") as unit:
        unit.write("[Service]\nStandardOutput=append:/dev/shm/log\n")
    said = in_emulated_host("""
        mkdir /run/prefix
        mount --bind "$1" /run/prefix
        cp -r "$2" /run/units
        mount -o remount,bind,ro /
        for folder in /etc /var /tmp; do mount -t tmpfs none $folder; done
        mkdir /var/tmp
        sed -i "s|$1|/run/prefix|" /run/units/mvbox.service
        echo kvm:x:99: >/etc/group
        systemd-sysusers /run/prefix/lib/sysusers.d/mvbox.conf
        chgrp kvm /dev/kvm
        chmod 660 /dev/kvm
        unshare --pid --fork --mount-proc env container=test SYSTEMD_UNIT_PATH=/run/units \\
            SYSTEMD_GENERATOR_PATH=/absent SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/absent \\
            /lib/systemd/systemd --unit=operator.service >&2 || true
        cat /dev/shm/log >&2
        grep . /dev/shm/said""", prefix, tmp_path)
    events = {event["type"]: event for event in map(json.loads, said.splitlines())}
    assert events["task.start"]["policy"]["strict"] and events["job.end"]["exit_code"] == 0
