"""What an import takes, and what it makes of it."""
import gzip
import json
import os
import re
import shutil
import stat
import subprocess
import tarfile

import pytest
from harness import shown_on_a_terminal, wait_until
from makers import (PROGRAM, Layout, entry, extracted, files_in, folder, for_platforms, hardlink,
                    imported, refusal, settings_of, store_of, symlink, tar, tool)

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
# bcrypt of "opensesame"
ACCOUNT = "tester:$2y$05$S39f1gVv2FIV3ipJr4Od6OXPgA1P1CwC4U2GefjDJwBbayk5vzrTC"


def test_every_container_format_gives_the_same_image(mvbox, layout, tmp_path):
    layout.add(tar(entry("etc/motd", b"hello"))).configure("--config.env", "A=1")
    layout.copy(f"docker-archive:{tmp_path}/saved.tar:app:1")
    layout.copy(f"oci-archive:{tmp_path}/oci.tar")
    layout.copy(f"oci:{tmp_path}/zstd:app", "--dest-compress-format=zstd")
    layout.copy(f"dir:{tmp_path}/plain", "--dest-decompress")
    saved = (tmp_path / "saved.tar").read_bytes()
    (tmp_path / "saved.tar.gz").write_bytes(gzip.compress(saved, 1))
    assert any(blob.read_bytes().startswith(b"\x28\xb5\x2f\xfd")
               for blob in (tmp_path / "zstd/blobs/sha256").iterdir())

    sources = ["layout", "saved.tar", "saved.tar.gz", "oci.tar", "zstd", "plain", "oci:layout:app"]
    ids = {imported(mvbox, source) for source in sources} | {imported(mvbox, "-", input=saved)}
    assert len(ids) == 1 and len(os.listdir(store_of(mvbox) / "content")) == 1
    assert (extracted(mvbox) / "etc/motd").read_text() == "hello"
    assert settings_of(mvbox) == {"format": 1, "env": ["A=1"]}


def test_archive_of_docker_25_is_read_by_either_of_its_lists(mvbox, layout):
    identity, manifest = imported(mvbox, "layout"), layout.manifest()
    config, layer = (str(layout.blob(part).relative_to(layout.path))
                     for part in [manifest["config"], *manifest["layers"]])
    (layout.path / "manifest.json").write_text(
        json.dumps([{"Config": config, "RepoTags": None, "Layers": [layer]}]))
    assert imported(mvbox, "layout") == identity
    (layout.path / "index.json").write_text('{"schemaVersion": 2, "manifests": null}')
    assert imported(mvbox, "layout") == identity


def test_dockers_own_store_is_read_by_the_list_that_docker_reads(mvbox, layout):
    """Docker 25.0.0 has the layers of the OCI manifest out of order."""
    layout.add(tar(entry("etc/motd", b"hello")))
    identity, manifest = imported(mvbox, "layout"), layout.manifest()
    config, *layers = (str(layout.blob(part).relative_to(layout.path))
                       for part in [manifest["config"], *manifest["layers"]])
    layout.point_at({**manifest, "layers": manifest["layers"][::-1]})
    (layout.path / "repositories").write_text("{}")
    (layout.path / "manifest.json").write_text(
        json.dumps([{"Config": config, "RepoTags": ["app:1"], "Layers": layers}]))
    assert imported(mvbox, "layout", "app", "--ref=docker.io/library/app:1") == identity


def test_what_lies_beside_an_image_is_passed_over(mvbox, layout):
    """Docker with containerd's store lists attestations and signatures, with no platform."""
    identity = imported(mvbox, "layout")

    def beside(config, kind="application/vnd.oci.image.config.v1+json", **fields):
        return layout.store({"schemaVersion": 2, "config": layout.store(config, mediaType=kind),
                             "layers": [layout.store(b"no tar")], **fields}, mediaType=MANIFEST)

    others = [beside({"architecture": "unknown", "os": "unknown"}),
              beside({"architecture": "", "os": ""}),
              beside({}, artifactType="application/vnd.dev.sigstore.bundle.v0.3+json"),
              beside(b"no JSON", "application/vnd.cncf.helm.config.v1+json"),
              layout.store(b"<xml/>", mediaType="application/xml"),
              {"mediaType": MANIFEST, "digest": "sha256:" + "0" * 64}]
    layout.list([*others, *layout.descriptors()])
    assert imported(mvbox, "layout") == identity
    layout.list(others[:-1])
    assert refusal(mvbox, "layout").endswith("it holds no image\n")


def test_root_as_a_folder_or_a_tar_gives_the_same_image(mvbox, tmp_path):
    root = tmp_path / "a root"
    (root / "bin").mkdir(parents=True)
    (root / "bin/program").write_text("#!/bin/sh\n")
    (root / "bin/program").chmod(0o755)
    (root / "bin/same").hardlink_to(root / "bin/program")
    (root / "bin/outside").symlink_to("/etc")
    (root / "manifest.json").write_text('{"name": "of an application"}')
    with open(root / "sparse", "wb") as sparse:
        sparse.seek(1 << 20)
        sparse.write(b"middle")
        sparse.truncate(2 << 20)
    names = ["cafe\u0301", "caf\u00e9", os.fsdecode(b"caf\xe9"), "n" * 254]
    for name in names:
        (root / name).write_bytes(os.fsencode(name))
    os.mkfifo(root / "pipe")
    for name, option in ("root.tar", "--sparse"), ("root.tzst", "--zstd"), ("root.txz", "--xz"):
        tool("tar", "-C", root, "--format=pax", option, "-cf", tmp_path / name, ".")

    assert len({imported(mvbox, name) for name in [root, "root.tar", "root.tzst", "root.txz"]}) == 1
    image = extracted(mvbox)
    assert files_in(root).items() <= files_in(image).items()
    assert os.readlink(image / "bin/outside") == "/etc" and not (image / "pipe").exists()


def test_root_within_a_folder_is_warned_of(mvbox, tmp_path):
    wrapped = [entry("rootfs/etc/hostname"), entry("rootfs/bin/program", b"x", mode=0o755)]
    for entries, warned in (wrapped, True), ([*wrapped, PROGRAM], False), ([PROGRAM], False):
        done = mvbox("image", "import", "--quiet", "-", "app", input=tar(*entries))
        assert done.returncode == 0
        assert (b"warning: all of it is in the folder 'rootfs'" in done.stderr) == warned


def test_layers_made_by_umoci_from_changes_apply_as_umoci_applies_them(mvbox, tmp_path):
    layout = Layout(tmp_path / "layout").add(tar(
        PROGRAM, entry("data/kept", b"1"), entry("data/gone", b"2"), entry("data/tree/leaf", b"3"),
        entry("data/becomes-folder", b"4"), entry("data/becomes-file/leaf", b"5")))
    tool("umoci", "unpack", "--rootless", "--image", layout.name, tmp_path / "work")
    data = tmp_path / "work/rootfs/data"
    for name in "gone", "becomes-folder":
        (data / name).unlink()
    for name in "tree", "becomes-file":
        shutil.rmtree(data / name)
    (data / "becomes-folder").mkdir()
    for name in "becomes-folder/leaf", "becomes-file":
        (data / name).write_text("new")
    tool("umoci", "repack", "--image", layout.name, tmp_path / "work")
    imported(mvbox, "layout")
    assert files_in(extracted(mvbox) / "data") == files_in(data) and len(files_in(data)) == 3


def test_whiteouts_of_a_folder_that_became_a_link_spare_its_target(mvbox, tmp_path):
    lower = tar(PROGRAM, entry("lib/a", b"old"), entry("usr/lib/a", b"kept"))
    upper = tar(symlink("lib", "usr/lib"), entry("lib/.wh.a"), entry("lib/.wh..wh..opq"))
    Layout(tmp_path / "layout").add(lower).add(upper)
    imported(mvbox, "layout")
    assert (extracted(mvbox) / "lib/a").read_text() == "kept"


def test_whiteouts_hide_only_what_lower_layers_gave(mvbox, tmp_path):
    lower = tar(PROGRAM, *(entry(f"data/{name}", b"old") for name in [
        "opaque/old", "opaque/sub/old", "again", "gone", "target/file"]),
        symlink("data/link", "target"), hardlink("data/twin", "data/gone"))
    upper = tar(entry("data/opaque/sub/before", b"new"), entry("data/opaque/.wh..wh..opq"),
                entry("data/opaque/after", b"new"), entry("data/again", b"new"),
                entry("data/.wh.again"), entry("data/.wh.gone"), entry("data/.wh.link"),
                entry("data/absent/.wh.nothing"))
    Layout(tmp_path / "layout").add(lower).add(tar()).add(upper)
    imported(mvbox, "layout")
    data = extracted(mvbox) / "data"
    assert files_in(data) == {"opaque/sub/before": b"new", "opaque/after": b"new", "again": b"new",
                              "target/file": b"old", "twin": b"old"}
    assert not (data / "link").is_symlink()


def test_layer_writes_through_a_lower_link_and_not_through_a_hard_one(mvbox, tmp_path):
    lower = tar(PROGRAM, folder("usr/lib"), symlink("lib", "/usr/lib"), entry("one", b"old"),
                hardlink("two", "one"))
    Layout(tmp_path / "layout").add(lower).add(tar(entry("lib/new", b"x"), entry("one", b"new")))
    imported(mvbox, "layout")
    assert files_in(extracted(mvbox)).items() >= {
        "usr/lib/new": b"x", "one": b"new", "two": b"old"}.items()


def test_root_is_made_fit_for_the_guest(mvbox, tmp_path):
    (tmp_path / "root.tar").write_bytes(tar(
        entry("bin/su", b"x", mode=0o4700), folder("private", mode=0), entry("private/a", mode=0),
        entry("disk", type=tarfile.BLKTYPE, devmajor=8), symlink("tmp", "/var/tmp"),
        folder("var/home"), symlink("home", "/var/home"), folder("etc/hosts"),
        entry("etc/passwd", b"root:x:0:1000::/:/bin/sh"), entry("etc/group", b"node:x:1000:\n")))
    imported(mvbox, "root.tar")
    root = extracted(mvbox)
    modes = [stat.S_IMODE((root / name).stat().st_mode)
             for name in ["bin/su", "private", "private/a"]]
    assert modes == [0o755, 0o755, 0o444]
    assert not any(os.path.lexists(root / name) for name in ["disk", "tmp", "etc/hosts"])
    assert os.readlink(root / "home") == "var/home"
    assert (root / "etc/passwd").read_text().splitlines()[1].startswith("task:x:1000:")
    assert (root / "etc/group").read_text() == "node:x:1000:\n"


def test_caches_in_the_tasks_home_are_kept_unless_that_is_no_folder(mvbox):
    imported(mvbox, "-", input=tar(PROGRAM, entry("home/task/.cache/fonts", b"list")))
    assert (extracted(mvbox) / "home/task/.cache/fonts").read_bytes() == b"list"
    imported(mvbox, "-", input=tar(PROGRAM, symlink("home/task", "/etc")))
    assert not os.path.lexists(extracted(mvbox) / "home/task")


def test_files_of_the_working_folder_get_their_full_paths(mvbox, layout):
    layout.add(tar(entry("app/start.sh", mode=0o755), entry("app/main.js"), folder("app/test")))
    layout.configure("--config.workingdir=/app", "--config.entrypoint=./start.sh",
                     "--config.cmd=main.js", "--config.cmd=test", "--config.cmd=data.csv")
    imported(mvbox, "layout")
    assert settings_of(mvbox) == {"format": 1, "entrypoint": ["/app/start.sh"],
                                  "cmd": ["/app/main.js", "test", "data.csv"]}


def test_index_gives_the_image_for_this_processor(mvbox, tmp_path):
    index = for_platforms(tmp_path / "all", "arm64", "amd64", "s390x")
    for_platforms(tmp_path / "foreign", "arm64", "s390x")
    Layout(tmp_path / "single").add(tar(PROGRAM)).configure("--architecture=arm64")
    imported(mvbox, "all")
    assert (extracted(mvbox) / "built-for").read_text() == "amd64"
    assert "only for: linux/arm64, linux/s390x" in refusal(mvbox, "foreign")
    assert "only for: linux/arm64" in refusal(mvbox, "single")
    index.blob(index.manifest()["manifests"][1]).unlink()
    assert "docker pull --platform linux/amd64" in refusal(mvbox, "all")


def test_index_need_not_give_platforms(mvbox, tmp_path):
    layout = for_platforms(tmp_path / "all", "arm64", "amd64")
    index = layout.manifest()
    for variant in index["manifests"]:
        del variant["platform"]
    layout.point_at(index)
    imported(mvbox, "all")
    assert (extracted(mvbox) / "built-for").read_text() == "amd64"


def test_source_with_several_images_needs_a_choice(mvbox, tmp_path):
    for tag in "one", "two":
        layout = Layout(tmp_path / "layout", tag).add(tar(PROGRAM, entry("tag", tag.encode())))
    assert "choose one with --ref: one, two" in refusal(mvbox, "layout")
    assert "names none" in refusal(mvbox, "layout", "--ref", "three")
    two = imported(mvbox, "layout", "app", "--ref", "two")
    assert (extracted(mvbox) / "tag").read_text() == "two"

    # As after "docker save one two".
    layout.list([{**item, "annotations": {"org.opencontainers.image.ref.name": "latest",
                                          "io.containerd.image.name": f"example.com/{name}:latest"}}
                 for name, item in zip(["one", "two"], layout.descriptors())])
    assert "several images" in refusal(mvbox, "layout", "--ref", "latest")
    assert imported(mvbox, "layout", "app", "--ref", "two:latest") == two

    layout.list([{**item, "annotations": {}} for item in layout.descriptors()])
    _, second = re.findall(r"\b[0-9a-f]{12}\b", refusal(mvbox, "layout"))
    assert imported(mvbox, "layout", "app", "--ref", second) == two


@pytest.fixture
def registry(tmp_path):
    """Debian's docker-registry on loopback, which asks for a login."""
    (tmp_path / "accounts").write_text(ACCOUNT)
    (tmp_path / "registry.yml").write_text(json.dumps({
        "version": 0.1, "http": {"addr": "127.0.0.1:0"},
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "accounts")}}}))
    log = tmp_path / "registry.log"

    def address():
        return re.search(r'listening on (127\.0\.0\.1:\d+)"', log.read_text())

    with open(log, "w") as file, subprocess.Popen(
            ["docker-registry", "serve", tmp_path / "registry.yml"], stdout=file,
            stderr=file) as server:
        try:
            wait_until(address)
            yield address()[1]
        finally:
            server.kill()


def test_registry_is_reached_with_the_users_login(mvbox, registry, tmp_path):
    for_platforms(tmp_path / "all", "arm64", "amd64").copy(
        f"docker://{registry}/team/app:1", "--all", "--dest-tls-verify=false",
        "--dest-creds=tester:opensesame")
    mvbox = mvbox.having(REGISTRY_AUTH_FILE=tmp_path / "logins.json")
    reference = f"{registry}/team/app:1"
    assert "HTTP response to HTTPS client" in refusal(mvbox, reference)
    assert "authentication required" in refusal(mvbox, reference, "--insecure")
    tool("skopeo", "login", "--tls-verify=false", "-u", "tester", "-p", "opensesame", registry,
         env=mvbox.environment)
    assert "manifest unknown" in refusal(mvbox, f"docker://{registry}/team/app:2", "--insecure")
    assert "larger than 1 KiB" in refusal(mvbox, reference, "--insecure", "--max-size=1K")
    assert imported(mvbox, reference, "pulled", "--insecure") == imported(mvbox, "all")


def test_progress_is_shown_unless_quiet(mvbox, layout):
    shown = shown_on_a_terminal(lambda terminal: imported(mvbox, "layout", stderr=terminal))
    assert "mvbox: unpacking layer 1 of 1" in shown and "mvbox run --image app" in shown
    assert mvbox("image", "import", "--quiet", "layout", "app").stderr == b""
