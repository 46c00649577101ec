"""microsandbox as a contender, where its `msb` is on the PATH."""
from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from timing import Contender, perform, reap_all


def install(program: Path, folder: Path) -> str:
    """Copies msb and its kernel to the benchmark's tmpfs, and gives it an empty home there."""
    (folder / "home").mkdir(parents=True)
    kernel = max(program.parents[1].glob("lib/libkrunfw.so*"))
    os.environ["MSB_HOME"] = str(folder / "home")
    os.environ["MSB_LIBKRUNFW_PATH"] = str(shutil.copy(kernel, folder))
    os.environ["MSB_PATH"] = str(shutil.copy(program, folder))
    return os.environ["MSB_PATH"]


def contenders(root: Path, work: Path, every: int) -> list[Contender]:
    """Returns a start from a memory snapshot and a cold one, or nothing if there is no msb. Both
    run `true` from the files in `root`, in a machine as large as mvbox's, with no network."""
    program = shutil.which("msb")
    if not program:
        print("microsandbox is not installed")
        return []
    msb = install(Path(program).resolve(), work / "msb")
    print(subprocess.check_output([msb, "--version"], text=True).strip())
    own_root = shutil.copytree(root, work / "msb/root", symlinks=True)
    (own_root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    machine = ["--quiet", "--cpus", "1", "--memory", "1G", "--no-net", str(own_root)]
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
                 "source/booted"])
        perform([msb, "exec", "restored", "--", "/bin/true"])

    return [
        Contender("microsandbox, from a snapshot", restore_and_run, [*remove, "restored"], every),
        Contender("microsandbox, cold", [msb, "run", *machine, "--", "/bin/true"], every=every),
    ]
