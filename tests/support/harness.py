"""Running mvbox as a user would, and looking at its processes from outside."""
import contextlib
import functools
import json
import os
import pty
import shutil
import subprocess
import textwrap
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MVBOX_BUILD", TOP / "build")).resolve()
EXAMPLE = TOP / "docs/example"
ACCEL = os.environ.get("MVBOX_ACCEL", "kvm")
# Only against a hang: no test asserts how fast anything is.
PATIENCE = 600
KVM_GROUP = os.stat("/dev/kvm").st_gid if os.path.exists("/dev/kvm") else 0
# Before a command, makes sure that an ordinary user runs it.
AS_USER = [] if os.geteuid() else [shutil.which("setpriv"), "--reuid=65534", "--regid=65534",
                                   f"--groups={KVM_GROUP or 65534}"]


class Mvbox:
    def __init__(self, prefix, folder, environment, wrapper=()):
        self.prefix, self.folder, self.environment = prefix, folder, environment
        self.wrapper = wrapper
        self.started = []

    def having(self, prefix=None, wrapper=None, **variables):
        """The same, from another installation, through a wrapper, or with other variables."""
        variables = {name: str(value) for name, value in variables.items()}
        other = Mvbox(prefix or self.prefix, self.folder, {**self.environment, **variables},
                      wrapper or self.wrapper)
        other.started = self.started
        return other

    def words(self, *arguments):
        return [str(word) for word in [*self.wrapper, self.prefix / "bin/mvbox", *arguments]]

    def __call__(self, *arguments, **options):
        """Any command; the streams are bytes."""
        if "stdin" not in options:
            options.setdefault("input", b"")
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.run(self.words(*arguments), cwd=self.folder, env=self.environment,
                              timeout=PATIENCE, **options)

    def run(self, *arguments, **options):
        return self("run", "--image", "base", *arguments, **options)

    def result(self, *arguments, **options):
        """The result object, with the exit status as "$?"."""
        done = self.run("--json", *arguments, **options)
        assert done.stdout, done.stderr
        return {**json.loads(done.stdout), "$?": done.returncode}

    def shell(self, script, *arguments, **options):
        return self.result(*arguments, "--", "sh", "-c", script, **options)

    def cell(self, code, *arguments, **options):
        (self.folder / "cell.py").write_text(textwrap.dedent(code).lstrip("\n"))
        return self.result("--image", "python", "--timeout", "5m", *arguments, "--code", "cell.py",
                           **options)

    def events(self, result, kind):
        """Those of a type, from the task's record."""
        lines = self("audit", "show", result["id"], "--json").stdout.splitlines()
        return [event for event in map(json.loads, lines) if event["type"] == kind]

    def begin(self, *arguments, **options):
        """Any command, which goes on running."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(self.words(*arguments), bufsize=0, cwd=self.folder,
                                   env=self.environment, **{**pipes, **options})
        self.started.append(process)
        return process

    def start(self, *arguments, **options):
        return self.begin("run", "--image", "base", *arguments, **options)

    def idle(self, *arguments, **options):
        """A running task, which ends when it is sent a line."""
        process = self.start("--timeout", "10m", *arguments, "sh", "-c", "echo up; read line",
                             **options)
        assert process.stdout.readline() == b"up\n", process.stderr.read()
        return process

    def end_all(self):
        for process in self.started:
            with process:
                process.kill()


def output_of(result):
    """Of a task that must have succeeded."""
    assert (result["status"], result["exit_code"]) == ("exited", 0), result
    return result["stdout"]


def shown_on_a_terminal(run):
    """All that run(terminal) writes there. One read would not do: a terminal passes its bytes on
    in the background, so only the EIO after the last close says that all have come."""
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen:
        with open(terminal, "wb"):
            run(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := screen.read(4096):
                shown += piece
    return shown.decode()


def rules_of(result):
    return sorted({finding["rule"] for finding in result["findings"]})


def install(prefix):
    """A copy of the build that any user can run. The large images are left out."""
    for part in "bin", "libexec", "share":
        shutil.copytree(BUILD / part, prefix / part,
                        ignore=shutil.ignore_patterns("python", "dev"))
    return prefix


def tool(*words, **options):
    """Runs another program, which must succeed."""
    done = subprocess.run([str(word) for word in words], capture_output=True, timeout=PATIENCE,
                          **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def make(*words):
    """Runs the project's make on BUILD, apart from any make that has started the tests."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return tool("make", "-C", TOP, f"BUILD={os.path.relpath(BUILD, TOP)}", *words, env=variables)


@functools.cache
def host_accel():
    hardware = subprocess.call([TOP / "scripts/with-kvm", "--has-hardware"]) == 0
    return "kvm" if hardware else "emulated"


def host_environment(folder):
    """For tests on the real host, whose VMs are emulated if it has no hardware KVM."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "MVBOX_HOME": str(folder / "home"),
            "MVBOX_CACHE": str(folder / "cache"), "MVBOX_ACCEL": host_accel()}


def conda_package(spec):
    return Path(subprocess.check_output([TOP / "tests/conda-package", spec], text=True).strip())


def wait_until(condition, seconds=PATIENCE / 10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def status_of(pid):
    """/proc/PID/status; empty once the process has ended."""
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
        if not status["State"].startswith("Z") or status["Threads"] != "1":
            return status
    return {}


def children(parent):
    """The numbers of its living children, by their names."""
    statuses = (status_of(name) for name in os.listdir("/proc") if name.isdigit())
    return {status["Name"]: int(status["Pid"]) for status in statuses
            if status.get("PPid") == str(parent)}


def peak_memory(pid):
    return int(status_of(pid)["VmHWM"].split()[0]) << 10


def memory_holds(pid, wanted):
    """Whether the bytes are in the writable memory of a process, which only root may read."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access, *_ = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            with contextlib.suppress(OSError):  # it has been unmapped since
                if access.startswith("rw") and wanted in os.pread(memory.fileno(), end - start,
                                                                  start):
                    return True
    return False
