"""Hosts with an older processor or an older libc than this one's."""
import json
import os
import shutil

import pytest
from harness import BUILD, TOP, conda_package, output_of, tool

QEMU = "qemu-system-x86_64"


def test_host_without_xsave_starts_from_snapshots(tmp_path):
    wrapper = tmp_path / QEMU
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which(QEMU)} "$@" -cpu qemu64,+svm,+npt,+x2apic\n')
    wrapper.chmod(0o755)
    result = json.loads(tool(
        TOP / "scripts/with-kvm", "--emulate", "env", "MVBOX_HOME=/dev/shm/home",
        "MVBOX_CACHE=/dev/shm/cache", BUILD / "bin/mvbox", "run", "--accel=kvm", "--image=base",
        "--memory=128M", "--start-timeout=10m", "--json", "--", "grep", "^flags", "/proc/cpuinfo",
        input=b"", env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}))
    flags = output_of(result).split()
    assert "sse2" in flags and "xsave" not in flags
    assert result["start"] == "snapshot"


@pytest.mark.extended
def test_source_compiles_with_glibc_2_34_and_the_headers_of_linux_5_14(tmp_path):
    """Ubuntu 22.04 has glibc 2.35 and Linux 5.15."""
    root = conda_package("sysroot_linux-64=2.34") / "x86_64-conda-linux-gnu/sysroot"
    objects = [tmp_path / "obj" / source.relative_to(TOP).with_suffix(".o")
               for source in (TOP / "vmm").rglob("*.c") if source.parent.name != "arm64"]
    tool("make", "-C", TOP, f"BUILD={tmp_path}", "CFLAGS=-O1 -Werror=implicit-function-declaration",
         f"CPPFLAGS=--sysroot={root} -idirafter /usr/include "
         "-idirafter /usr/include/x86_64-linux-gnu -U_FORTIFY_SOURCE",
         *objects, *(tmp_path / f"obj/guest/{source.stem}.o" for source in TOP.glob("guest/*.c")))
    assert "pidfd_open" not in tool("nm", "--undefined-only", *objects)
