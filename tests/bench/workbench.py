"""What every section of the benchmark works with: a copy of the build, its images, and pools."""
from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

from timing import Contender, family, read_proc, reap_all

MIB = 1 << 20
POLL_SECONDS = 0.1


def await_full_pool(root: int, size: int) -> None:
    """Until every monitor beneath `root` is one of a full pool's, which are stopped."""
    while True:
        time.sleep(POLL_SECONDS)
        states = "".join(read_proc(pid, "stat") for pid in family(root))
        if re.findall(r"\(mvbox-vmm\) (.)", states) == ["T"] * size:
            return


class Bench:
    """Everything runs from a tmpfs, so that no contender waits for a disk or for 9p."""

    def __init__(self, build: Path, work: Path) -> None:
        self.build, self.work = build, work
        self.out = work / "out"
        self.program = str(work / "bin/mvbox")
        for part in "bin", "libexec", "share":
            shutil.copytree(build / part, work / part, ignore=shutil.ignore_patterns("images"))
        os.environ["MVBOX_CACHE"] = str(work / "cache")
        os.environ["MVBOX_HOME"] = str(work / "home")
        os.environ.pop("MVBOX_ACCEL", None)
        os.chdir(work)

    def image(self, name: str) -> Path:
        folder = self.work / "share/mvbox/images" / name
        if not folder.exists():
            shutil.copytree(self.build / "share/mvbox/images" / name, folder)
        return folder

    def mvbox(self, *arguments: object, image: str = "base", command: str = "run") -> list[str]:
        self.image(image)
        return [self.program, command, "--image", image, *map(str, arguments)]

    def warm_up(self, image: str = "base") -> list[Contender]:
        """A first round that only makes the image's snapshot."""
        task = ["true"] if image == "base" else ["--code", os.devnull]
        return [Contender("", self.mvbox(*task, image=image))]

    def root(self, image: str) -> Path:
        """The image's files, for contenders that need no VM."""
        root = self.work / f"root-{image}"
        if not root.exists():
            erofs = self.image(image) / "root.erofs"
            subprocess.run(["fsck.erofs", f"--extract={root}", erofs], check=True)
            (root / "task").mkdir()
        return root

    def make_file(self, size: int) -> Path:
        path = self.work / f"data-{size}"
        if not path.exists():
            path.write_bytes(os.urandom(MIB) * (size // MIB) + bytes(size % MIB))
        return path

    def result(self, command: list[str], environment: dict[str, str] | None = None) -> Any:
        """Runs a task with --json."""
        reply = subprocess.check_output([*command[:2], "--json", *command[2:]], input=b"",
                                        env=environment)
        shutil.rmtree(self.out, ignore_errors=True)
        return json.loads(reply)

    def count_exits(self, name: str, command: list[str]) -> None:
        usage = self.result(command)["usage"]
        print(f"| VM exits of {name}, and those for a page | {usage['vm_exits']:,} and "
              f"{usage['page_faults']:,} |")

    @contextlib.contextmanager
    def pooled(self, name: str, command: list[str], size: int = 1) -> Iterator[Contender]:
        """Gives `command` as a contender that has a pool, and that cleans up by waiting until the
        pool is full again. The cache's path is part of a pool's key, and this pool spells it
        differently. So other contenders use the same snapshot, and never the pool."""
        variables = {"MVBOX_CACHE": os.environ["MVBOX_CACHE"] + "/."}
        environment = {**os.environ, **variables}
        words = self.mvbox("--size", size, image=command[3], command="pool")
        with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as pool:
            try:
                assert pool.stdout and pool.stderr
                assert pool.stdout.readline() == b"ready\n", pool.stderr.read()
                assert self.result(command, environment)["start"] == "pool"
                await_full_pool(pool.pid, size)
                yield Contender(name, command, lambda: await_full_pool(pool.pid, size),
                                variables=variables)
            finally:
                pool.terminate()
        reap_all()
