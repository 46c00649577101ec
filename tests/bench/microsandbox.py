"""microsandbox as a contender, where its `msb` is on the PATH."""
from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from timing import Contender, perform, reap_all

IMAGE = "localhost/base:1"


def install(program: Path, folder: Path) -> str:
    """Copies msb and its kernel to the benchmark's tmpfs, and gives it an empty home there."""
    (folder / "home").mkdir(parents=True)
    kernel = max(program.parents[1].glob("lib/libkrunfw.so*"))
    os.environ["MSB_HOME"] = str(folder / "home")
    os.environ["MSB_LIBKRUNFW_PATH"] = str(shutil.copy(kernel, folder))
    os.environ["MSB_PATH"] = str(shutil.copy(program, folder))
    return os.environ["MSB_PATH"]


def pack_image(root: Path, folder: Path) -> str:
    """Writes the files in `root` as an archive of "docker save". msb takes a memory snapshot only
    of a sandbox that has such an image."""
    files = shutil.copytree(root, folder / "root", symlinks=True)
    (files / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    layer = Path(shutil.make_archive(str(folder / "image/layer"), "tar", files))
    digest = "sha256:" + hashlib.sha256(layer.read_bytes()).hexdigest()
    layer.with_name("config.json").write_text(json.dumps({
        "architecture": "arm64" if os.uname().machine == "aarch64" else "amd64", "os": "linux",
        "config": {}, "rootfs": {"type": "layers", "diff_ids": [digest]}}))
    layer.with_name("manifest.json").write_text(json.dumps(
        [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": [layer.name]}]))
    return shutil.make_archive(str(folder / "image"), "tar", layer.parent)


def works(contender: Contender) -> bool:
    """In the emulated host, msb loses every command unless WITH_KVM_FEATURES=+avx is set."""
    try:
        perform(contender.command)
        return True
    except RuntimeError as failure:
        print(f"{contender.name} does not run here: {failure}")
        return False
    finally:
        if contender.cleanup:
            perform(contender.cleanup)
        reap_all()


def contenders(root: Path, work: Path, every: int) -> list[Contender]:
    """Returns a start from a memory snapshot and a cold one, or nothing if there is no msb. Both
    run `true` from the files in `root`, in a machine as large as mvbox's, with no network."""
    program = shutil.which("msb")
    if not program:
        print("microsandbox is not installed")
        return []
    msb = install(Path(program).resolve(), work / "msb")
    print(subprocess.check_output([msb, "--version"], text=True).strip())
    perform([msb, "load", "--quiet", "--input", pack_image(root, work / "msb")])
    machine = ["--quiet", "--cpus", "1", "--memory", "1G", "--no-net", "--pull", "never", IMAGE]
    remove = [msb, "remove", "--quiet", "--force"]

    subprocess.run([msb, "create", "--name", "source", *machine], check=True)
    try:
        subprocess.run([msb, "snapshot", "create", "--quiet", "--full", "--from-sandbox", "source",
                        "booted"], check=True)
    finally:
        subprocess.run([*remove, "source"], check=True)
    reap_all()

    def restore_and_run() -> None:
        perform([msb, "restore", "--quiet", "--forked", "--no-net", "--name", "restored",
                 "source:booted"])
        perform([msb, "exec", "restored", "--", "/bin/true"])

    return list(filter(works, [
        Contender("microsandbox, from a snapshot", restore_and_run, [*remove, "restored"], every),
        Contender("microsandbox, cold", [msb, "run", *machine, "--", "/bin/true"], every=every),
    ]))
