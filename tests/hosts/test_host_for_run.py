"""Which emulated host `make run` builds, so that it compiles no kernel but the guest's."""
import os
import shutil

import pytest
from harness import BUILD, TOP, Mvbox, host_environment, output_of, tool

WITHOUT_KVM = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev"]
COMPILED = "share/mvbox/emulated-host/vmlinux"


@pytest.fixture
def build(tmp_path):
    """A copy of the build, as it is before it has an emulated host."""
    for part in "bin", "libexec", "share":
        shutil.copytree(BUILD / part, tmp_path / "build" / part,
                        ignore=shutil.ignore_patterns("python"))
    (tmp_path / "build" / COMPILED).unlink()
    return tmp_path / "build"


def make(build):
    """The programs are taken as they are, and not compiled again."""
    return ["env", "-u", "MAKEFLAGS", "make", "-C", TOP, f"BUILD={build}", "host-for-run",
            "--old-file=programs", f"--old-file={build}/share/mvbox/emulated-host/initramfs.cpio",
            f"MAKE=make --old-file={build}/share/mvbox/emulated-host/initramfs.cpio"]


def test_without_kvm_tasks_run_on_debians_kernel_and_are_as_well_confined(build, tmp_path):
    tool(*WITHOUT_KVM, *make(build))
    assert not (build / COMPILED).exists()
    environment = {**host_environment(tmp_path), "MVBOX_ACCEL": "emulated"}
    stock, compiled = (Mvbox(prefix, tmp_path, environment).shell("echo ok", "--cold")
                       for prefix in (build, BUILD))
    assert output_of(stock) == "ok\n"
    assert stock["missing_layers"] == compiled["missing_layers"]


def test_without_debians_kernel_one_is_compiled(build, tmp_path):
    (tmp_path / "apt-cache").symlink_to(shutil.which("false"))
    tool(*WITHOUT_KVM, "env", f"PATH={tmp_path}:{os.environ['PATH']}", *make(build))
    assert (build / COMPILED).read_bytes() == (BUILD / COMPILED).read_bytes()
    assert not (build / "hosts").exists()


def test_hardware_kvm_needs_no_emulated_host(build):
    tool(TOP / "scripts/with-kvm", *make(build), input=b"")
    assert not (build / COMPILED).exists() and not (build / "hosts").exists()
