"""What holds on a host of either architecture and with pages of any size. tests/support/jobs.py
also runs these on the emulated arm64 hosts."""
import ctypes
import hashlib
import json
import mmap
import platform
import shutil
import struct

import pytest
from harness import BUILD, output_of, tool
from makers import entry, tar
from sandboxes import started

pytestmark = pytest.mark.extended
OWN, OTHER = ("arm64", "amd64") if platform.machine() == "aarch64" else ("amd64", "arm64")
BASE = BUILD / "share/mvbox/images/base"
# What an image or a save says to be of the other one. Those of x86-64 used to say nothing.
FOREIGN = [{"architecture": OTHER}, pytest.param({}, marks=pytest.mark.arm64)]


@pytest.fixture
def mvbox(mvbox, tmp_path):
    return mvbox.having(MVBOX_HOME=tmp_path / "home")


def refusal(done):
    assert done.returncode == 125, done
    return done.stderr.decode()


def relabel(manifest, label):
    xxh64 = ctypes.CDLL("libxxhash.so.0").XXH64
    xxh64.restype = ctypes.c_uint64
    xxh64.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64
    fields = json.loads(manifest.read_text().splitlines()[0])
    fields.pop("architecture", None)
    text = json.dumps(fields | label).encode() + b"\n"
    manifest.write_bytes(text + b"%016x\n" % xxh64(text, len(text), 0))


def test_guest_has_the_hosts_architecture_and_small_pages(mvbox, request):
    assert mmap.PAGESIZE == 16384 or "16k" not in (request.config.option.job or "")
    shown = output_of(mvbox.shell("uname -m; grep -m1 KernelPageSize /proc/self/smaps"))
    assert shown.split() == [platform.machine(), "KernelPageSize:", "4", "kB"]


@pytest.mark.parametrize("label", FOREIGN)
def test_image_or_bundle_of_the_other_architecture_is_refused(mvbox, tmp_path, label):
    shutil.copytree(BASE, tmp_path / "image")
    (tmp_path / "image/image.json").write_text(json.dumps({"format": 1, **label}))
    (tmp_path / "image/bundle.json").write_text(json.dumps({"mvbox_bundle": 1, "id": ""}))
    tool("tar", "-C", tmp_path / "image", "-cf", tmp_path / "bundle", "bundle.json", "image.json",
         "root.erofs")
    for done in mvbox.run("--image", "./image", "true"), mvbox("image", "import", "bundle", "app"):
        assert f"is for {OTHER}, and this host is {OWN}: import or build it" in refusal(done)


@pytest.mark.parametrize("label", FOREIGN)
def test_save_of_the_other_architecture_is_refused_and_kept(mvbox, tmp_path, label):
    with started(mvbox, "--pausable") as box:
        assert mvbox("pause", box.id).returncode == 0
        manifest = tmp_path / "home/saves" / box.id / "save.json"
        assert json.loads(manifest.read_text().splitlines()[0])["architecture"] == OWN
        relabel(manifest, label)
        for command in "resume", "fork":
            assert f"is for {OTHER}, and this host is {OWN}" in refusal(mvbox(command, box.id))
        relabel(manifest, {} if OWN == "amd64" else {"architecture": OWN})
        assert mvbox("resume", box.id).returncode == 0


def test_kernel_of_the_other_architecture_is_refused(mvbox, tmp_path):
    headers = {"amd64": b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack("<HH", 2, 62),
               "arm64": struct.pack("<8xQQ32x4s", 0, 1 << 20, b"ARM\x64")}
    (tmp_path / "kernel").write_bytes(headers[OTHER].ljust(4096, b"\0"))
    assert "the kernel is not an uncompressed" in refusal(mvbox.run("--kernel", "kernel", "true"))


def test_import_takes_the_hosts_platform_and_runs(mvbox, tmp_path):
    tool("fsck.erofs", f"--extract={tmp_path}/base", BASE / "root.erofs")
    layer = tar(entry("bin/echo", (tmp_path / "base/usr/bin/busybox").read_bytes(), mode=0o755))
    rootfs = {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]}
    for name in OWN, OTHER:
        config = {"os": "linux", "architecture": name, "rootfs": rootfs}
        (tmp_path / name).write_bytes(tar(
            entry("layer.tar", layer),
            entry("config.json", json.dumps(config).encode()),
            entry("manifest.json", b'[{"Config": "config.json", "Layers": ["layer.tar"]}]')))
    assert f"only for: linux/{OTHER}" in refusal(mvbox("image", "import", OTHER, "app"))
    done = mvbox("image", "import", OWN, "app")
    assert done.returncode == 0, done.stderr
    assert output_of(mvbox.result("--image", "app", "--cold", "echo", "ran")) == "ran\n"


def test_newer_mkfs_is_told_the_size_of_blocks_where_pages_are_larger(mvbox, tmp_path):
    """The stand-in takes the option, as Debian 13's does, and names the option as its error."""
    (tmp_path / "mkfs.erofs").write_text('#!/bin/sh\n[ "$2" = --help ] || echo "<E> got $*"\n')
    (tmp_path / "mkfs.erofs").chmod(0o755)
    (tmp_path / "root.tar").write_bytes(tar(entry("bin/program", b"#!/bin/sh\n", mode=0o755)))
    done = mvbox.having(PATH=tmp_path)("image", "import", "root.tar", "app")
    assert "got --quiet" in refusal(done) and ("-b4096" in refusal(done)) == (mmap.PAGESIZE > 4096)
