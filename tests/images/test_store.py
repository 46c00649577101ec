"""Names, ids and bundles."""
import hashlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import AS_USER, BUILD, Mvbox, install
from makers import (PROGRAM, contents_of, entry, folder, imported, refusal, store_of, tar, tool)


def listed(mvbox, built_in=False):
    return [(row["name"], row["id"]) for row in json.loads(mvbox("image", "list", "--json").stdout)
            if (row["id"] is None) == built_in]


def version(mvbox, number, name):
    return imported(mvbox, "-", name, input=tar(PROGRAM, entry("version", bytes([number]))))


def test_id_is_the_digest_of_the_two_files(mvbox):
    identity = version(mvbox, 1, "app")
    lines = tool("sha256sum", "image.json", "root.erofs", cwd=store_of(mvbox) / "names/app")
    assert identity == "sha256:" + hashlib.sha256(lines.encode()).hexdigest()
    assert mvbox("image", "list").stdout.decode().splitlines()[-1].split()[:2] == [
        "app", identity[7:19]]


def test_image_goes_with_its_last_name(mvbox):
    names = sorted(os.listdir(mvbox.prefix / "share/mvbox/images"))
    assert "base" in names and listed(mvbox, built_in=True) == [(name, None) for name in names]
    shared = version(mvbox, 1, "b:1")
    version(mvbox, 1, "a")
    assert listed(mvbox) == [("a", shared), ("b:1", shared)]
    assert mvbox("image", "remove", "a").returncode == 0 and listed(mvbox) == [("b:1", shared)]
    assert mvbox("image", "remove", "b:1").returncode == 0 and contents_of(mvbox) == []


def test_replaced_image_stays_by_its_id_until_it_is_pruned(mvbox):
    old, new = version(mvbox, 1, "app"), version(mvbox, 2, "app")
    assert listed(mvbox) == [("app", new), (None, old)]
    assert mvbox("image", "export", old, "old.bundle").stdout.decode().strip() == old
    assert mvbox("image", "prune").stdout.endswith(b"KiB\n") and listed(mvbox) == [("app", new)]
    assert mvbox("image", "remove", new[7:19]).returncode == 0 and contents_of(mvbox) == []


def test_imports_removals_and_prunes_may_run_at_once(mvbox):
    def churn(number):
        version(mvbox, number % 2, f"kept{number}")
        version(mvbox, number % 2, f"gone{number}")
        return [mvbox("image", *words).returncode
                for words in [("remove", f"gone{number}"), ("prune",)]]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(churn, range(6))) == [[0, 0]] * 6
    assert [name for name, _ in listed(mvbox)] == [f"kept{number}" for number in range(6)]
    assert len(os.listdir(store_of(mvbox) / "content")) == 2


def test_image_that_cannot_be_named_does_not_stay(mvbox, layout):
    (store_of(mvbox) / "names/app").mkdir(parents=True)
    assert "cannot add the image" in refusal(mvbox, "layout")


def test_full_disk_is_named_and_can_be_cleared(mvbox, layout):
    said = tool("unshare", "--map-root-user", "--mount", "sh", "-ec", """
        mkdir home
        mount -t tmpfs -o size=8M,nr_inodes=2000 none home
        "$0" image import --quiet layout app >/dev/null
        head -c 5M /dev/zero >home/filler
        "$0" image import --quiet layout other 2>&1 || true
        touch $(seq -f home/%g 2000) 2>/dev/null || true
        "$0" image prune
        "$0" image remove app
        find home/images -mindepth 2""", *mvbox.words(), cwd=mvbox.folder, env=mvbox.environment)
    assert said.endswith("No space left on device\nfreed 0 bytes\n")


def test_disk_that_fills_at_any_moment_gives_no_damaged_image(mvbox, tmp_path):
    """Each file takes one block when it is unpacked, and one in the image."""
    source = tar(PROGRAM, *(entry(f"data/{number}", b"x") for number in range(150)))
    (tmp_path / "root.tar").write_bytes(source)
    said = tool("unshare", "--map-root-user", "--mount", "sh", "-ec", """
        mkdir home
        for blocks in $(seq 300 325); do
            mount -t tmpfs -o nr_blocks=$blocks none home
            "$0" image import --quiet root.tar app || echo refused
        done""", *mvbox.words(), cwd=mvbox.folder, env=mvbox.environment)
    assert set(said.split()) == {"refused", imported(mvbox, "root.tar")}


def test_bundle_carries_an_image_to_another_store(mvbox, layout, tmp_path):
    layout.configure("--config.cmd=sh")
    identity = imported(mvbox, "layout")
    assert mvbox("image", "export", "app", "app.bundle").stdout.decode().strip() == identity
    assert tool("tar", "--zstd", "-tf", tmp_path / "app.bundle").split() == [
        "bundle.json", "image.json", "root.erofs"]
    done = mvbox("image", "export", "app", "-")
    piped = done.stdout
    assert piped == (tmp_path / "app.bundle").read_bytes() and identity in done.stderr.decode()

    other = mvbox.having(MVBOX_HOME=tmp_path / "other")
    assert "not the one that --id asks for" in refusal(other, "app.bundle", "--id",
                                                       "sha256:" + "0" * 64)
    assert imported(other, "-", "copy", "--id", identity, input=piped) == identity
    assert imported(other, store_of(mvbox) / "names/app") == identity
    assert imported(other, BUILD / "share/mvbox/images/base") == imported(
        other, "-", input=mvbox("image", "export", "base", "-").stdout)


@pytest.mark.parametrize("name, old, new, reason", [
    ("root.erofs", b"#!/bin/sh", b"#!/bin/hs", "does not match its digest"),
    ("image.json", b"1", b'1, "cmd": ["evil"]', "does not match its digest"),
    ("image.json", b"1", b"2", "has format 2, and this mvbox reads format 1"),
    ("image.json", b"1", b'1, "env": ["A"]', 'item 1 of "env" must be NAME=VALUE'),
    ("image.json", b"1", b'1, "cmd": "sh"', '"cmd" must be a list of strings'),
    pytest.param("image.json", b"1", b'1, "env": [' + b'"A=1", ' * 4096 + b'"B=1"]',
                 '"env" has more than 4096 items', id="long"),
    ("image.json", b"1", b'"1"', '"format" must be a whole number'),
    ("bundle.json", b'bundle": 1', b'bundle": 2', "bundle of format 2"),
])
def test_altered_bundle_is_refused(mvbox, tmp_path, name, old, new, reason):
    version(mvbox, 1, "app")
    packed = mvbox("image", "export", "app", "-").stdout
    plain = subprocess.check_output(["zstd", "-d"], input=packed)
    with tarfile.open(fileobj=io.BytesIO(plain)) as bundle:
        files = {member.name: bundle.extractfile(member).read() for member in bundle}
    files[name] = files[name].replace(old, new)
    (tmp_path / "altered").write_bytes(tar(*(entry(*file) for file in files.items())))
    assert reason in refusal(mvbox, "altered")


def test_ordinary_user_imports_what_only_root_could_unpack(mvbox):
    source = tar(folder("sealed", mode=0o500), entry("sealed/shadow", b"x", mode=0, uid=7), PROGRAM,
                 entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as place:
        os.chmod(place, 0o777)
        user = Mvbox(install(Path(place)), place, {"MVBOX_HOME": f"{place}/home"}, AS_USER)
        assert imported(user, "-", input=source) == imported(mvbox, "-", input=source)
        assert user("image", "remove", "app").returncode == 0 and contents_of(user) == []


@pytest.mark.parametrize("words, remedy", [
    ("image", "give import, "),
    ("image import only", "give SOURCE NAME"),
    ("image import . python", "built-in image"),
    ("image import . ../up", "cannot name an image"),
    ("image import . team/app", "cannot name an image"),
    ("image import --max-size lots . app", "such as 512M"),
    ("image import --id 1234 . app", "64 digits"),
    ("image list all", "unexpected argument"),
    ("image remove base", "no imported image 'base'"),
    ("image remove ../names", "no imported image"),
    ("image export absent file", "mvbox image list"),
    ("image export base absent/file", "No such file"),
    ("image export base .", "not a plain file"),
])
def test_bad_usage_names_the_remedy(mvbox, words, remedy):
    done = mvbox(*words.split())
    assert (done.returncode, done.stdout) == (125, b"") and remedy in done.stderr.decode()
