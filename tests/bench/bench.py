"""Usage: bench.py BUILD [SECTION...]

The benchmark of docs/performance.md. It needs a real /dev/kvm, so run it under
scripts/with-kvm; only the section "emulated" runs outside. The section "start" also
draws its results, as BUILD/bench/start.svg.
"""
from __future__ import annotations

import http.server
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import chart
import density
import microsandbox
from density import family, read_proc
from disk import compare_backings
from pausing import measure_pausing
from timing import Contender, adopt_orphans, finish, judge, race, reap_all, spawn

EXAMPLE = Path(__file__).resolve().parents[2] / "docs/example"
MIB = 1 << 20
# The baseline's kernel gets every argument that ours does, and a quiet console.
KERNEL_ARGUMENTS = (
    "loglevel=4 earlyprintk=serial,ttyS0,keep panic=-1 reboot=t tsc=reliable no_timer_check "
    "swiotlb=noforce rcupdate.rcu_expedited=1"
)
SAVE_CHART = """
import matplotlib.pyplot as plt
print(orders["amount"].describe())
plt.savefig("figure-1.png", bbox_inches="tight")
"""
LOOP = "total = 0\nfor number in range(4_000_000):\n    total += number * number % 7\n"
OPENS = """import os
for _ in range(20_000):
    os.close(os.open("{}", os.O_RDONLY))
"""
# The filter has the agent look at each sendmsg() first, and lets send() pass.
NOTIFIED = """import os, socket, time
one, other = socket.socketpair()
def cost(action):
    began = time.perf_counter()
    for _ in range(2000):
        action()
    return (time.perf_counter() - began) / 2000 * 1e6
passed = cost(lambda: (one.send(b"."), other.recv(1)))
notified = cost(lambda: (one.sendmsg([b"."]), other.recv(1)))
print(f"  a seccomp notification adds {notified - passed:.0f} us to a call")
"""


class FileSender(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with open(Path(self.path).name, "rb") as file:
            self.send_response_only(200)
            self.send_header("Content-Length", str(os.fstat(file.fileno()).st_size))
            self.end_headers()
            self.connection.sendfile(file)


class Bench:
    """Everything runs from a tmpfs, so that no contender waits for a disk or for 9p."""

    def __init__(self, build: Path, work: Path) -> None:
        self.build, self.work = build, work
        self.out = work / "out"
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

    def mvbox(self, *arguments: object, image: str = "base") -> list[str]:
        self.image(image)
        return [str(self.work / "bin/mvbox"), "run", "--image", image, *map(str, arguments)]

    def root(self, image: str) -> Path:
        """The image's files, for contenders that need no VM."""
        root = self.work / f"root-{image}"
        if not root.exists():
            erofs = self.image(image) / "root.erofs"
            subprocess.run(["fsck.erofs", f"--extract={root}", erofs], check=True)
            (root / "task").mkdir()
        return root

    def plain_python(self, script: str) -> list[str]:
        root = self.root("python")
        return [
            "env", "-i", "HOME=/home/task", "LANG=C.UTF-8", "MPLBACKEND=agg", "OMP_NUM_THREADS=1",
            "/usr/bin/unshare", "--map-root-user", f"--root={root}", "--wd=/task",
            "/usr/bin/python3", script,
        ]

    def count(self, name: str, command: list[str]) -> None:
        reply = subprocess.check_output([*command[:2], "--json", *command[2:]], input=b"")
        usage = json.loads(reply)["usage"]
        print(f"  {name}: {usage['vm_exits']} VM exits, {usage['page_faults']} of them faults")
        shutil.rmtree(self.out, ignore_errors=True)

    def containers(self) -> list[Contender]:
        root = str(self.root("base"))
        found = []
        for contender in [
            Contender("bubblewrap (shares the kernel)",
                      ["bwrap", "--unshare-all", "--ro-bind", root, "/", "/bin/true"]),
            Contender("runsc (gVisor)",
                      ["runsc", f"--root={self.work}/runsc", "--network=none", "--rootless",
                       "do", "--quiet", "--root", root, "--cwd", "/", "/bin/true"]),
        ]:
            try:
                subprocess.run(contender.command, check=True, capture_output=True, timeout=60)
                found.append(contender)
            except (OSError, subprocess.SubprocessError):
                print(f"  {contender.name} does not run here")
        return found

    def start(self) -> None:
        shutil.copy(self.build / "bench/baseline.cpio", self.work)
        qemu = Contender("QEMU microvm, to a trivial init", [
            "qemu-system-x86_64", "-M", "microvm,acpi=off", "-accel", "kvm", "-cpu", "host",
            "-nodefaults", "-display", "none", "-serial", "null", "-no-reboot", "-m", "1G",
            "-kernel", "share/mvbox/vmlinux", "-initrd", "baseline.cpio",
            "-append", KERNEL_ARGUMENTS,
        ])
        warm = Contender("mvbox, from the snapshot", self.mvbox("true"))
        cold = Contender("mvbox, cold", self.mvbox("--cold", "true"))
        peers = microsandbox.contenders(self.root("base"), self.work)
        everyone = [qemu, warm, cold, *self.containers(), *peers]
        race(everyone, 11)
        self.count(warm.name, warm.command)
        self.count(cold.name, cold.command)
        judge("true from the snapshot / QEMU microvm", warm.median / qemu.median, 0.08)
        judge("true with --cold / QEMU microvm", cold.median / qemu.median, 0.6)
        for ours, theirs in zip([warm, cold], peers):
            print(f"= {ours.name} / {theirs.name}: {ours.median / theirs.median:.3f}")
        (self.build / "bench/start.svg").write_text(
            chart.draw("Running true in a new sandbox, as the median of one run", everyone))

    def exec(self) -> None:
        """This process must not adopt the sandbox's broker, or each sample would wait for it."""
        run = Contender("mvbox run true", self.mvbox("true"))
        program = run.command[0]
        adopt_orphans(False)
        name = subprocess.check_output([program, "start", "--image", "base"], text=True).strip()
        adopt_orphans()
        job = Contender("mvbox exec true", [program, "exec", name, "true"])
        try:
            race([run, job], 11)
        finally:
            subprocess.run([program, "kill", name], check=True)
        judge("exec of true / run of true", job.median / run.median, 0.5)

    def python(self) -> None:
        task = self.root("python") / "task"
        for folder in task, self.work:
            shutil.copy(EXAMPLE / "orders.csv", folder)
        code = (EXAMPLE / "honest.py").read_text()
        (self.work / "honest.py").write_text(code)
        # Its last line has a value only in a cell; a script prints it.
        (task / "honest.py").write_text("".join(code.splitlines(True)[:-1]) + SAVE_CHART)
        plain = Contender("honest.py, plain python3", self.plain_python("honest.py"))
        ours = Contender("honest.py, mvbox", self.mvbox(
            "--in", "orders.csv", "--out", self.out, "--code", "honest.py", image="python"))
        race([plain, ours], 5, self.out)
        self.count(ours.name, ours.command)
        judge("honest.py, mvbox / plain", ours.median / plain.median, 0.2)

    def processor(self) -> None:
        for folder in self.root("python") / "task", self.work:
            (folder / "loop.py").write_text(LOOP)
        plain = Contender("a loop, plain python3", self.plain_python("loop.py"))
        ours = Contender("a loop, mvbox", self.mvbox("--code", "loop.py", image="python"))
        race([plain, ours], 3)
        self.count(ours.name, ours.command)
        judge("a CPU-bound loop, mvbox / plain", ours.median / plain.median, 1.1)

    def make_file(self, size: int) -> Path:
        path = self.work / f"data-{size}"
        if not path.exists():
            path.write_bytes(os.urandom(MIB) * (size // MIB) + bytes(size % MIB))
        return path

    def copy_in(self, size: int) -> list[str]:
        return self.mvbox("--in", self.make_file(size), "true")

    def copy_out(self, size: int) -> list[str]:
        return self.mvbox("--out", self.out, "dd", "if=/dev/zero", "of=data", "status=none",
                          f"bs={size // 256}", "count=256")

    def print_out(self, size: int) -> list[str]:
        return self.mvbox("--max-output", "unlimited", "dd", "if=/dev/zero", "status=none",
                          f"bs={size // 256}", "count=256")

    def copying(self) -> None:
        size = 256 * MIB
        pipe = Contender("256 MiB through a pipe to a tmpfs, hashed", [
            "sh", "-c", f"mkdir out && cat {self.make_file(size)} | tee out/data | sha256sum"])
        inward = Contender("256 MiB by --in", self.copy_in(size))
        outward = Contender("256 MiB, written and returned by --out", self.copy_out(size))
        race([pipe, inward, outward], 3, self.out)
        judge("256 MiB by --in / a pipe", inward.median / pipe.median, 4)
        judge("256 MiB by --out / a pipe", outward.median / pipe.median, 4)

    def disk(self) -> None:
        compare_backings(self.mvbox)

    def gateway(self) -> None:
        name = self.make_file(256 * MIB).name
        with http.server.HTTPServer(("127.0.0.1", 0), FileSender) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            port, get = server.server_port, ["busybox", "wget", "-qO", "/dev/null"]
            direct = Contender("256 MiB by wget, directly",
                               [*get, f"http://127.0.0.1:{port}/{name}"])
            allowed = ["--allow", f"files.test:{port}", "--resolve", "files.test=127.0.0.1"]
            ours = Contender("256 MiB by wget, through the gateway",
                             self.mvbox(*allowed, *get, f"http://files.test:{port}/{name}"))
            race([direct, ours, Contender("true", self.mvbox("true")),
                  Contender("true, with --allow", self.mvbox(*allowed, "true"))], 3)
            self.count(ours.name, ours.command)
            server.shutdown()
        judge("a plain download, through the gateway / directly", ours.median / direct.median, 8)

    def tls(self) -> None:
        name = self.make_file(32 * MIB).name
        subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "
                       "/CN=files.test -addext subjectAltName=DNS:files.test -keyout key.pem -out "
                       "ca.pem".split(), check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("ca.pem", "key.pem")
        with http.server.HTTPServer(("127.0.0.1", 0), FileSender) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            host = f"files.test:{server.server_port}"
            get = ["curl", "-sSfo", "/dev/null", f"https://{host}/{name}"]
            direct = Contender("32 MiB by curl over TLS, directly",
                               [*get, "--cacert", "ca.pem", "--resolve", f"{host}:127.0.0.1"])
            ours = Contender("32 MiB by curl over TLS, through the gateway", self.mvbox(
                "--allow", host, "--resolve", "files.test=127.0.0.1", "--ca-file", "ca.pem", *get,
                image="python"))
            race([direct, ours], 3)
            server.shutdown()
        judge("a download over TLS, through the gateway / directly", ours.median / direct.median, 4)

    def witness(self) -> None:
        """The other kernel differs in the name of /proc/witness, so the agent never starts it."""
        kernel = (self.work / "share/mvbox/vmlinux").read_bytes()
        (self.work / "unwatched").write_bytes(kernel.replace(b"witness\0", b"nothing\0"))
        for name in "orders.csv", "honest.py":
            shutil.copy(EXAMPLE / name, self.work)
        (self.work / "summed.py").write_text(OPENS.format("/usr/bin/env"))
        (self.work / "listed.py").write_text(OPENS.format("/etc/passwd"))
        for script in "honest.py", "summed.py", "listed.py":
            task = ["--json", "--in", "orders.csv", "--out", self.out, "--code", script]
            without = Contender(f"{script}, without the witness",
                                self.mvbox("--kernel", "unwatched", *task, image="python"))
            ours = Contender(f"{script}, with it", self.mvbox(*task, image="python"))
            race([without, ours], 7 if script == "honest.py" else 3, self.out)
            if script == "honest.py":
                judge("honest.py, with the witness / without", ours.median / without.median, 1.1)
            else:
                print(f"= 20,000 opens that are {script[:-3]}, with the witness / without: "
                      f"{ours.median / without.median:.2f}, or "
                      f"{(ours.median - without.median) / 20:.0f} us more for each")
        print(subprocess.check_output(self.mvbox("--code", "-", image="python"), input=NOTIFIED,
                                      text=True), end="")

    def many_files(self, count: int) -> list[str]:
        folder = self.work / f"files-{count}"
        folder.mkdir()
        for number in range(count):
            (folder / f"{number}.txt").write_text(f"{number}\n")
        return self.mvbox("--in-as", f"in={folder}", "--out", self.out, "mv", "in", "moved")

    def scaling(self) -> None:
        size = 256 * MIB
        for what, make, large in [
            ("files, in and out", self.many_files, 10000), ("bytes in", self.copy_in, size),
            ("bytes out", self.copy_out, size), ("bytes of output", self.print_out, size),
        ]:
            pair = [Contender(f"{amount} {what}", make(amount)) for amount in (large // 10, large)]
            race(pair, 3, self.out)
            judge(f"ten times the {what}, time", pair[1].median / pair[0].median, 11)
            if large == size:
                peaks = [self.supervisor_peak(contender.command) for contender in pair]
                print(f"  the supervisor's peak resident memory: {peaks[0]} and {peaks[1]} KiB")

    def workspace(self) -> None:
        """MVBOX_BENCH_FILES is the size of the larger project."""
        large, pair = int(os.environ.get("MVBOX_BENCH_FILES", 50_000)), []
        for count in large // 10, large:
            project = self.work / f"project-{count}"
            for number in range(count):
                (project / str(number // 100)).mkdir(parents=True, exist_ok=True)
                (project / f"{number // 100}/{number}").write_text(f"{number}\n")
            pair.append(Contender(f"a workspace of {count} files, three changed", self.mvbox(
                "--workspace", project, "--json", "sh", "-c", "echo >0/0; rm 0/1; echo >new")))
        race(pair, 3)
        judge("ten times the files of a workspace, time", pair[1].median / pair[0].median, 11)
        changes = json.loads(subprocess.check_output(pair[1].command))["changes"]
        print("  the changes:", *(change["path"] for change in changes))

    def supervisor_peak(self, command: list[str]) -> int:
        """Of broker and worker together, sampled until the broker ends."""
        pid = spawn(command)
        peaks: dict[int, int] = {}
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            for member in family(pid):
                found = re.search(r"^Name:\t(?:mvbox|mvbox-worker)$.*^VmHWM:\s*(\d+)",
                                  read_proc(member, "status"), re.M | re.S)
                if found:
                    peaks[member] = int(found[1])
        finish(pid, command)
        reap_all()
        shutil.rmtree(self.out, ignore_errors=True)
        return sum(peaks.values())

    def crowd(self) -> None:
        apart = Contender("true, 32 one after another, each", self.mvbox("true"), 32)
        together = Contender("true, 32 at once, each", self.mvbox("true"), 32, together=True)
        race([apart, together], 3)
        judge("time per task, 32 at once / one after another", together.median / apart.median, 1.2)

    def memory(self) -> None:
        density.measure_idle(self.mvbox())
        density.measure_freed(self.mvbox())

    def pause(self) -> None:
        measure_pausing(self.mvbox())

    def emulated(self) -> None:
        ours = Contender("mvbox true, --accel emulated", self.mvbox("--accel", "emulated", "true"))
        race([ours], 7)
        judge("true with --accel emulated", ours.median / 1000, 4, " s")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    sections = sys.argv[2:] or [
        "start", "exec", "python", "processor", "copying", "scaling", "crowd", "memory", "gateway",
        "tls", "witness", "workspace", "disk", "pause"]
    adopt_orphans()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        bench = Bench(build, Path(work))
        for section in sections:
            print(f"\n{section}", flush=True)
            getattr(bench, section)()


if __name__ == "__main__":
    main()
