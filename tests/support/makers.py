"""Images as real tools make them, and a look at what an import has made of one."""
import hashlib
import io
import json
import os
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from harness import tool

BUSYBOX = Path(shutil.which("busybox"))


def entry(name, data=b"", **fields):
    member = tarfile.TarInfo(name)
    member.size, member.mtime = len(data), 1_700_000_000
    for key, value in fields.items():
        setattr(member, key, value)
    return member, data


def folder(name, **fields):
    return entry(name, type=tarfile.DIRTYPE, **{"mode": 0o755, **fields})


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hardlink(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


PROGRAM = entry("bin/program", b"#!/bin/sh\n", mode=0o755)


def tar(*entries):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as writer:
        for member, data in entries:
            writer.addfile(member, io.BytesIO(data))
    return archive.getvalue()


def busybox_layer():
    """As in the busybox image of Docker's library, each applet is a hard link."""
    applets = set(tool(BUSYBOX, "--list").split()) - {"busybox"}
    return tar(entry("bin/busybox", BUSYBOX.read_bytes(), mode=0o755),
               *(hardlink(f"bin/{name}", "bin/busybox") for name in sorted(applets)))


def copy_in(root, *paths):
    for path in paths:
        target = root / os.path.normpath(path).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def libraries_of(*programs):
    return set(re.findall(r"(/\S+) \(0x", tool("ldd", *programs)))


class Layout:
    """One image of an OCI layout, made by umoci."""

    def __init__(self, path, tag="app"):
        self.path, self.name = path, f"{path}:{tag}"
        if not path.exists():
            tool("umoci", "init", "--layout", path)
        tool("umoci", "new", "--image", self.name)

    def add(self, layer):
        with tempfile.NamedTemporaryFile() as file:
            file.write(layer)
            file.flush()
            tool("umoci", "raw", "add-layer", "--image", self.name, file.name)
        return self

    def configure(self, *options):
        tool("umoci", "config", "--image", self.name, *options)
        return self

    def copy(self, destination, *options):
        tool("skopeo", "copy", "--quiet", *options, f"oci:{self.name}", destination)

    def blob(self, descriptor):
        return self.path / "blobs/sha256" / descriptor["digest"].removeprefix("sha256:")

    def descriptors(self):
        return json.loads((self.path / "index.json").read_text())["manifests"]

    def manifest(self):
        return json.loads(self.blob(self.descriptors()[0]).read_text())

    def store(self, data, **fields):
        """Adds a blob, and returns its descriptor."""
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        self.blob({"digest": digest}).write_bytes(data)
        return {**fields, "digest": digest, "size": len(data)}

    def point_at(self, document):
        """Makes a manifest or an index the layout's only image."""
        kind = "index" if "manifests" in document else "manifest"
        top = self.store(document, mediaType=f"application/vnd.oci.image.{kind}.v1+json",
                         annotations={"org.opencontainers.image.ref.name": "app"})
        self.list([top])

    def list(self, descriptors):
        (self.path / "index.json").write_text(
            json.dumps({"schemaVersion": 2, "manifests": descriptors}))


def for_platforms(path, *processors):
    """A layout whose image is an index. Each variant names its processor in /built-for."""
    for processor in processors:
        layout = Layout(path, processor).add(tar(PROGRAM, entry("built-for", processor.encode())))
        layout.configure("--architecture", processor)
    variants = {item.pop("annotations").popitem()[1]: item for item in layout.descriptors()}
    layout.point_at({
        "schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json",
        "manifests": [{**variants[name], "platform": {"os": "linux", "architecture": name}}
                      for name in processors]})
    layout.name = f"{path}:app"
    return layout


def store_of(mvbox):
    return Path(mvbox.environment["MVBOX_HOME"]) / "images"


def contents_of(mvbox):
    """All that the store holds, but for its own three folders."""
    return sorted(str(path) for path in store_of(mvbox).glob("*/**/*"))


def imported(mvbox, source, name="app", *options, **streams):
    """Returns the id."""
    done = mvbox("image", "import", *options, source, name, **streams)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def refusal(mvbox, source, *options):
    """Why an import fails. It must leave the store as it was."""
    before = contents_of(mvbox)
    done = mvbox("image", "import", "--quiet", *options, source, "app")
    assert (done.returncode, done.stdout) == (125, b""), done.stderr.decode()
    assert contents_of(mvbox) == before
    return done.stderr.decode()


def settings_of(mvbox, name="app"):
    return json.loads((store_of(mvbox) / "names" / name / "image.json").read_text())


def extracted(mvbox, name="app"):
    """The image's root as a folder, by erofs-utils."""
    root = Path(tempfile.mkdtemp(dir=mvbox.folder)) / "root"
    tool("fsck.erofs", f"--extract={root}", "--preserve-perms",
         store_of(mvbox) / "names" / name / "root.erofs")
    return root


def files_in(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*")
            if path.is_file() and not path.is_symlink()}


def copy_node(root, folder):
    """Puts this host's Node into `folder` of a root."""
    node = Path(shutil.which("node")).resolve()
    copy_in(root, *libraries_of(node))
    (root / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(node, root / folder / "node")
    # Debian's Node keeps a few of its own modules in files.
    for part in "acorn", "acorn-walk", "cjs-module-lexer", "undici":
        if Path("/usr/share/nodejs", part).exists():
            shutil.copytree(Path("/usr/share/nodejs", part), root / "usr/share/nodejs" / part)
