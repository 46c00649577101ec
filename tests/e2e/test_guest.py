"""What the task can do inside its own guest."""
import shutil

import pytest
from harness import BUILD, output_of, tool


@pytest.mark.both
def test_task_has_no_privilege(mvbox):
    lines = output_of(mvbox.shell("cat /proc/self/status")).splitlines()
    status = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert status["Uid"] == status["Gid"] == ["1000"] * 4 and status["Groups"] == []
    assert {status[f"Cap{kind}"][0] for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {"0" * 16}
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])


def test_calls_that_lead_out_of_the_task_are_refused(mvbox):
    lines = output_of(mvbox.result("--in", BUILD / "guests/probe", "./probe")).splitlines()
    outcomes = dict(line.split() for line in lines)
    assert outcomes.pop("io_uring") == "ENOSYS"
    assert len(outcomes) > 20 and set(outcomes.values()) == {"EPERM"}


def test_kernel_is_built_without_the_usual_ways_in():
    config = (BUILD / "share/mvbox/vmlinux.config").read_text()
    assert "\nCONFIG_SECCOMP_FILTER=y" in config
    for option in "MODULES DEVMEM KEXEC KEXEC_FILE BPF_SYSCALL IO_URING USER_NS VIRTIO_NET".split():
        assert f"\nCONFIG_{option}=" not in config


def test_task_inherits_no_descriptor_and_does_not_see_the_agent(mvbox):
    result = mvbox.shell("ls /proc/$$/fd; cat /proc/1/environ")
    assert result["stdout"].split() == ["0", "1", "2"] and "No such file" in result["stderr"]


def test_task_has_harmless_devices_and_no_network_but_loopback(mvbox):
    assert output_of(mvbox.shell("ls /dev /sys/class/net")).split() == """
        /dev: fd full null ptmx pts random shm stderr stdin stdout tty urandom zero
        /sys/class/net: lo""".split()


def test_task_writes_only_to_its_four_folders(mvbox):
    script = """
        for folder in $(find / -type d -maxdepth 3 ! -path '/proc/*' ! -path '/sys/*/*' 2>&-); do
            (: >$folder/new) 2>&- && echo $folder
        done
        for file in /etc/hosts /etc/passwd /.mvbox/runner.py /bin/busybox /proc/sys/kernel/panic \\
            /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/task/pids.max; do
            (: >>$file) 2>&- && echo $file
        done
        true"""
    assert set(output_of(mvbox.shell(script)).split()) == {
        "/task", "/tmp", "/home/task", "/dev/shm"}


def test_output_that_looks_like_frames_is_only_output(mvbox):
    exited = r"\3\0\0\0\2\0\0\0\14\0\0\0\0\0\0"
    result = mvbox.shell(f"for fd in 1 2 3 4 5; do printf '{exited}' >&$fd; done; exit 3")
    assert (result["exit_code"], len(result["stdout"])) == (3, 15)


def test_killing_every_process_spares_the_agent(mvbox):
    result = mvbox.shell("sleep 99 & kill -9 -1; wait; echo alive >made", "--out", "out")
    assert (result["exit_code"], len(result["files"])) == (0, 1)


def test_memory_held_in_files_ends_the_task_and_not_the_agent(mvbox):
    result = mvbox.shell("cat /dev/zero >/dev/shm/f", "--memory", "64M", "--disk", "64M")
    assert (result["status"], result["error"]) == ("out_of_memory", None)


def test_home_starts_with_what_fits_of_the_caches_of_the_image(mvbox, tmp_path):
    cache = tmp_path / "root/home/task/.cache/tool"
    cache.mkdir(parents=True)
    for name, size in ("list", 100 << 10), ("large", 1 << 20), ("../../other", 1):
        (cache / name).write_bytes(bytes(size))
    (cache / "link").symlink_to("/init")
    shutil.copy(shutil.which("busybox"), tmp_path / "root")
    tool("mkfs.erofs", "-E", "noinline_data", tmp_path / "image", tmp_path / "root")
    flags = "--image", "./image", "--memory", "64M"
    script = "cd; echo >>.cache/tool/list; echo >.cache/tool/new; /busybox find . ! -type d"
    found = output_of(mvbox.result(*flags, "/busybox", "sh", "-ec", script))
    assert sorted(found.split()) == ["./.cache/tool/list", "./.cache/tool/new"]
    assert "raise --disk" in mvbox.result(*flags, "--disk", "64K", "/busybox")["error"]["message"]
