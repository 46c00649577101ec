"""An image is not trusted. Whatever is refused leaves the store as it was."""
import gzip
import json
import lzma
import os
import random
import resource
import signal
import subprocess
import zlib

import pytest
from harness import PATIENCE, children, status_of, wait_until
from makers import (PROGRAM, Layout, contents_of, entry, extracted, hardlink, imported, refusal,
                    store_of, symlink, tar, tool)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
def test_altered_blob_is_refused(mvbox, layout, part):
    imported(mvbox, "layout")
    flip(layout.blob({"manifest": layout.descriptors()[0], "config": layout.manifest()["config"],
                      "layer": layout.manifest()["layers"][0]}[part]), 5)
    assert "does not match its digest" in refusal(mvbox, "layout")


def test_layer_other_than_the_configuration_names_is_refused(mvbox, layout):
    manifest = layout.manifest()
    manifest["layers"] = [layout.store(gzip.compress(tar(PROGRAM)))]
    layout.point_at(manifest)
    assert "digest in the image's configuration" in refusal(mvbox, "layout")
    layout.point_at({**manifest, "layers": []})
    assert "it has 0 layers, its configuration lists 1" in refusal(mvbox, "layout")
    layout.point_at({**manifest, "layers": [{"digest": "sha256:../../index.json"}]})
    assert "in place of a SHA-256 digest" in refusal(mvbox, "layout")
    layout.point_at({**manifest, "layers": manifest["layers"] * 513})
    assert "it has 513 layers, and 512 are allowed" in refusal(mvbox, "layout")


@pytest.mark.parametrize("marker", [b"in the layer", b"IN=the config"])
def test_altered_docker_archive_is_refused(mvbox, tmp_path, marker):
    layout = Layout(tmp_path / "layout").add(tar(PROGRAM, entry("file", b"in the layer")))
    layout.configure("--config.env", "IN=the config").copy(f"docker-archive:{tmp_path}/saved.tar")
    flip(tmp_path / "saved.tar", (tmp_path / "saved.tar").read_bytes().index(marker))
    assert "does not match its digest" in refusal(mvbox, "saved.tar")


@pytest.mark.parametrize("packer", ["gzip", "zstd", "xz"])
def test_damaged_root_is_found_by_the_checksum_of_its_compression(mvbox, tmp_path, packer):
    root = tar(PROGRAM, entry("noise", random.Random(0).randbytes(1 << 20)))
    (tmp_path / "root").write_bytes(subprocess.check_output([packer], input=root))
    imported(mvbox, "root")
    flip(tmp_path / "root", 500000)
    assert "it is damaged" in refusal(mvbox, "root")


def test_no_link_leads_out_of_the_image(mvbox, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "precious").write_text("kept")
    lower = tar(PROGRAM, symlink("absolute", outside), symlink("last", outside / "precious"),
                symlink("relative", "../" * 20 + str(outside)), symlink("up", "../../../.."))
    upper = tar(entry("absolute/a"), entry("relative/b"), entry("last", b"lost"), entry("up/c"),
                entry(f"{outside}/d"), entry("absolute/.wh.precious"),
                entry("relative/.wh..wh..opq"))
    Layout(tmp_path / "layout").add(lower).add(upper)
    imported(mvbox, "layout")
    assert os.listdir(outside) == ["precious"] and (outside / "precious").read_text() == "kept"
    assert (extracted(mvbox) / "c").exists()

    for source, extra in (outside / "precious", []), ("link/precious", [symlink("link", outside)]):
        (tmp_path / "root.tar").write_bytes(tar(PROGRAM, *extra, hardlink("stolen", source)))
        assert "which is no file in it" in refusal(mvbox, "root.tar")


def test_layout_cannot_borrow_a_file_from_outside(mvbox, layout, tmp_path):
    blob = layout.blob(layout.manifest()["layers"][0])
    blob.rename(tmp_path / "moved")
    blob.symlink_to(tmp_path / "moved")
    assert "No such file" in refusal(mvbox, "layout")
    blob.unlink()
    os.mkfifo(blob)
    assert "cannot read 'blobs/" in refusal(mvbox, "layout")


@pytest.mark.parametrize("entries, reason", [
    ([entry("../escaped")], "leads out of its folder"),
    ([entry("a/../../escaped")], "leads out of its folder"),
    ([entry("a/.wh...")], "leads out of its folder"),
    ([entry(".wh.")], "names no file"),
    ([entry(".")], "it is the root"),
    ([symlink("a", "b"), symlink("b", "a"), entry("a/file")], "loop of symbolic links"),
    ([entry("file"), entry("file/beneath")], "not a folder"),
    ([entry("d/" * 200 + "file")], "too long"),
    ([entry("n" * 256)], "too long"),
    ([symlink("empty", "")], "no usable target"),
    ([hardlink("folder", "bin")], "no file in it"),
    ([entry("\x1b[2J/../x")], r"'\x1b[2J/../x'"),
])
def test_senseless_entry_is_refused(mvbox, tmp_path, entries, reason):
    Layout(tmp_path / "layout").add(tar(PROGRAM, *entries))
    assert reason in refusal(mvbox, "layout")


def test_size_and_number_of_files_are_limited(mvbox, tmp_path):
    (tmp_path / "bomb.tgz").write_bytes(gzip.compress(tar(PROGRAM, entry("0", bytes(20 << 20)))))
    (tmp_path / "padded.tgz").write_bytes(gzip.compress(tar(PROGRAM) + bytes(20 << 20)))
    (tmp_path / "many.tar").write_bytes(tar(PROGRAM, *(entry(str(n)) for n in range(100))))
    (tmp_path / "deep.tar").write_bytes(tar(PROGRAM, entry("a/" * 60), entry("b/" * 60)))
    (tmp_path / "sparse").mkdir()
    tool("truncate", "--size=1T", tmp_path / "sparse/hole")
    tool("tar", "--sparse", "-cf", "sparse.tar", "sparse", cwd=tmp_path)
    for source in "bomb.tgz", "padded.tgz":
        assert "more than 1 MiB: raise --max-size" in refusal(mvbox, source, "--max-size", "1M")
    for source in "many.tar", "deep.tar":
        assert "more than 100 files: raise --max-files" in refusal(mvbox, source, "--max-files=100")
    for source in "sparse.tar", "sparse":
        assert "more than 16 GiB" in refusal(mvbox, source)


def test_memory_is_limited(mvbox, tmp_path):
    packed = bytearray(lzma.compress(tar(PROGRAM)))
    # In the header of the first block, a dictionary of 1 GiB.
    packed[16] = 36
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    (tmp_path / "root.txz").write_bytes(packed)
    assert "too much memory" in refusal(mvbox, "root.txz", "--max-files=100")


def test_what_is_no_image_is_named(mvbox, tmp_path):
    whole = tar(PROGRAM, entry("noise", os.urandom(1 << 20)))
    for data, reason in [
        (b"", "nor a root with a program"), (tar(entry("a.csv")), "nor a root with a program"),
        (b"FROM debian\n" * 100, "not a tar archive"), (whole[:500000], "cut short"),
        (gzip.compress(whole)[:500000], "cut short"), (whole[:1024], "cut short"),
        (tar(entry("oci-layout"), entry("index.json", b"{")), "'index.json' is not JSON"),
        (tar(entry("oci-layout"), entry("index.json", b"[]")), "it holds no image"),
        (tar(entry("manifest.json", json.dumps([{"Layers": [1]}]).encode())), 'no "Config"'),
    ]:
        (tmp_path / "source").write_bytes(data)
        assert reason in refusal(mvbox, "source")
    # Without skopeo, no mistake here can reach a registry.
    for name in "sorce.tar", "node:22.tar", "saved.d/app.tar.gz":
        assert f"there is no file '{name}'" in refusal(mvbox.having(PATH="/absent"), name)
    assert "download it first" in refusal(mvbox.having(PATH="/absent"), "https://a.test/root")
    assert "store of images lies within it" in refusal(mvbox, ".")


@pytest.fixture
def stalled(mvbox, layout):
    """An import that has written a file, and waits for the rest of its source."""
    imported(mvbox, "layout")
    before = contents_of(mvbox)
    process = subprocess.Popen(mvbox.words("image", "import", "-", "app"), env=mvbox.environment,
                               stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    mvbox.started.append(process)
    process.stdin.write(tar(PROGRAM, entry("large", bytes(2 << 20)))[:1 << 20])
    process.stdin.flush()
    wait_until(lambda: list(store_of(mvbox).glob("drafts/*/*/*")))
    return process, children(process.pid)["mvbox-image"], before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_import_leaves_the_store_as_it_was(mvbox, stalled, number):
    process, converter, before = stalled
    assert status_of(converter)["NoNewPrivs"] == "1"
    process.send_signal(number)
    assert process.wait(PATIENCE) == 128 + number
    assert contents_of(mvbox) == before and not status_of(converter)


def test_processor_time_is_limited(mvbox, stalled):
    process, converter, before = stalled
    soft, hard = resource.prlimit(converter, resource.RLIMIT_CPU)
    assert 0 < soft < hard
    os.kill(converter, signal.SIGXCPU)
    assert b"it takes too long to unpack" in process.stderr.read()
    assert process.wait(PATIENCE) == 125 and contents_of(mvbox) == before


def test_draft_is_pruned_once_its_import_has_been_killed(mvbox, stalled):
    process, converter, before = stalled
    assert mvbox("image", "prune").stdout == b"freed 0 bytes\n"
    assert contents_of(mvbox) != before
    process.kill()
    wait_until(lambda: not status_of(converter))
    assert mvbox("image", "prune").returncode == 0 and contents_of(mvbox) == before


def test_converter_and_its_mkfs_can_write_only_to_their_draft(mvbox, layout, tmp_path):
    mkfs = tmp_path / "bin/mkfs.erofs"
    mkfs.parent.mkdir()
    mkfs.write_text(f"#!/bin/sh\necho >inside && echo >{tmp_path}/outside\n")
    mkfs.chmod(0o755)
    assert "outside: Permission denied" in refusal(mvbox.having(PATH=mkfs.parent), "layout")
    assert not (tmp_path / "outside").exists()


def test_missing_tool_is_named(mvbox, layout):
    mvbox = mvbox.having(PATH="/absent")
    assert "install skopeo" in refusal(mvbox, "oci:layout:app")
    assert "install erofs-utils" in refusal(mvbox, "layout")
    built = mvbox("image", "build", "app", "--from=absent", "--", "true")
    assert b"install erofs-utils" in built.stderr
