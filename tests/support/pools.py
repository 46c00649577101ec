"""Starting a pool, and looking at its VMs from outside."""
import contextlib
import os
import subprocess

from harness import children, status_of


def children_named(parent, name):
    statuses = (status_of(pid) for pid in os.listdir("/proc") if pid.isdigit())
    return sorted(int(status["Pid"]) for status in statuses
                  if (status.get("PPid"), status.get("Name")) == (str(parent), name))


def monitor_of(standby):
    return next((pid for name, pid in children(standby).items() if name != "mvbox-worker"), None)


def unused(pool):
    """The standbys whose monitors are stopped, which is how a VM waits."""
    return [standby for standby in children_named(pool, "mvbox-standby")
            if status_of(monitor_of(standby)).get("State", "").startswith("T")]


@contextlib.contextmanager
def pooled(mvbox, size, *arguments):
    """A pool that is full."""
    words = mvbox.words("pool", "--image", "base", "--size", size, *arguments)
    with subprocess.Popen(words, env=mvbox.environment, cwd=mvbox.folder, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n", process.stderr.read()
            yield process
        finally:
            process.terminate()
