"""The archive and the Debian package of "make ARCH=arm64"."""
import os
import subprocess

import pytest
from harness import BUILD, PATIENCE, TOP, make, tool

pytestmark = [pytest.mark.extended, pytest.mark.x86]
CROSS = BUILD / "arm64"
SCRIPT = """
export MVBOX_HOME=/dev/shm/home MVBOX_CACHE=/dev/shm/cache MVBOX_ACCEL=kvm
mkdir -p /dev/shm/root/bin && cp /usr/bin/busybox /dev/shm/root/bin/uname
bin/mvbox image import /dev/shm/root app >&2 && bin/mvbox run --cold --image app -- uname -m
"""


def built(target, pattern):
    make("ARCH=arm64", f"BUILD={os.path.relpath(CROSS, TOP)}", "--old-file=all", target)
    return max(CROSS.glob(pattern), key=os.path.getmtime)


def test_archive_imports_and_runs_on_arm64_and_names_its_sources(tmp_path):
    tool("tar", "-C", tmp_path, "--strip-components=1", "--exclude=*/images/python/*", "-xf",
         built("dist", "mvbox-*-aarch64.tar.zst"))
    bundled = (tmp_path / "share/doc/mvbox/bundled.txt").read_text()
    assert "\nlibc.so.6 glibc 2." in bundled
    assert {len(line.split()) for line in bundled.splitlines()} == {3}
    done = subprocess.run([TOP / "scripts/with-kvm", "--host", "arm64", "sh", "-c", SCRIPT],
                          cwd=tmp_path, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          timeout=3 * PATIENCE)
    assert (done.returncode, done.stdout) == (0, b"aarch64\n")


def test_package_is_for_arm64_and_depends_on_its_libraries(tmp_path):
    package = built("deb", "mvbox_*_arm64.deb")
    assert tool("dpkg-deb", "--field", package, "Architecture") == "arm64\n"
    assert "libarchive13" in tool("dpkg-deb", "--field", package, "Depends")
    tool("dpkg-deb", "--extract", package, tmp_path)
    for program in tmp_path / "usr/bin/mvbox", tmp_path / "usr/libexec/mvbox/mvbox-vmm":
        assert "AArch64" in tool("readelf", "--file-header", program)
