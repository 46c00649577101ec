"""The benchmark's sections on bulk data: files, output, downloads, a disk and a workspace."""
from __future__ import annotations

import contextlib
import http.server
import os
import re
import shutil
import ssl
import subprocess
import threading
from pathlib import Path
from typing import Iterator

from timing import Contender, family, finish, judge, note, race, read_proc, reap_all, spawn
from workbench import MIB, Bench

SIZE = 256 * MIB
WRITE_AND_READ = ("dd if=/dev/zero of=data bs=1M count=1024 status=none && "
                  "dd if=data of=/dev/null bs=1M status=none")


class FileSender(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with open(Path(self.path).name, "rb") as file:
            self.send_response_only(200)
            self.send_header("Content-Length", str(os.fstat(file.fileno()).st_size))
            self.end_headers()
            self.connection.sendfile(file)


@contextlib.contextmanager
def serving_files(tls: ssl.SSLContext | None = None) -> Iterator[int]:
    """Gives the port on loopback."""
    with http.server.HTTPServer(("127.0.0.1", 0), FileSender) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def copy_in(bench: Bench, size: int) -> list[str]:
    return bench.mvbox("--in", bench.make_file(size), "true")


def copy_out(bench: Bench, size: int) -> list[str]:
    return bench.mvbox("--out", bench.out, "dd", "if=/dev/zero", "of=data", "status=none",
                       f"bs={size // 256}", "count=256")


def print_out(bench: Bench, size: int) -> list[str]:
    return bench.mvbox("--max-output", "unlimited", "dd", "if=/dev/zero", "status=none",
                       f"bs={size // 256}", "count=256")


def supervisor_peak(bench: Bench, command: list[str]) -> int:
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
    shutil.rmtree(bench.out, ignore_errors=True)
    return sum(peaks.values())


def copying(bench: Bench) -> None:
    pipe = Contender("256 MiB through a pipe to a tmpfs, hashed", [
        "sh", "-c", f"mkdir out && cat {bench.make_file(SIZE)} | tee out/data | sha256sum"])
    inward = Contender("256 MiB by `--in`", copy_in(bench, SIZE))
    outward = Contender("256 MiB by `--out`", copy_out(bench, SIZE))
    race([pipe, inward, outward], 3, bench.out, bench.warm_up())
    for ours in inward, outward:
        judge(f"{ours.name} / a pipe", ours.median / pipe.median, 4)


def download(bench: Bench) -> None:
    name, get = bench.make_file(SIZE).name, ["busybox", "wget", "-qO", "/dev/null"]
    with serving_files() as port:
        allowed = ["--allow", f"files.test:{port}", "--resolve", "files.test=127.0.0.1"]
        command = bench.mvbox(*allowed, *get, f"http://files.test:{port}/{name}")
        direct = Contender("256 MiB by wget, directly", [*get, f"http://127.0.0.1:{port}/{name}"])
        ours = Contender("The same through the gateway", command)
        race([direct, ours, Contender("`true` with `--allow`", bench.mvbox(*allowed, "true"))], 5,
             warm_up=[direct, *bench.warm_up()])
        bench.count_exits("a download of 256 MiB", command)
    judge("A plain download / a direct one", ours.median / direct.median, 8)


def tls(bench: Bench) -> None:
    name = bench.make_file(32 * MIB).name
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "
                   "/CN=files.test -addext subjectAltName=DNS:files.test -keyout key.pem -out "
                   "ca.pem".split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")
    with serving_files(context) as port:
        host = f"files.test:{port}"
        get = ["curl", "-sSfo", "/dev/null", f"https://{host}/{name}"]
        direct = Contender("32 MiB by curl over TLS, directly",
                           [*get, "--cacert", "ca.pem", "--resolve", f"{host}:127.0.0.1"])
        ours = Contender("The same through the gateway", bench.mvbox(
            "--allow", host, "--resolve", "files.test=127.0.0.1", "--ca-file", "ca.pem", *get,
            image="python"))
        race([direct, ours], 3)
    judge("A download over TLS / a direct one", ours.median / direct.median, 4)


def disk(bench: Bench) -> None:
    """The host's file lies in the benchmark's tmpfs, unless MVBOX_BENCH_DISK names a folder on a
    real disk. Both guests boot afresh, as one with a host-backed disk always does."""
    task = "--cold", "--disk", "1100M", "--timeout", "30m", "sh", "-c", WRITE_AND_READ
    cache = os.environ.get("MVBOX_BENCH_DISK", os.environ["MVBOX_CACHE"])
    memory = Contender("1 GiB written and read, in memory", bench.mvbox("--memory", "1280M", *task))
    host = Contender("The same on the host, in a guest of 256 MiB",
                     bench.mvbox("--memory", "256M", "--disk-backing", "host", *task),
                     variables={"MVBOX_CACHE": cache})
    race([memory, host], 3, warm_up=bench.warm_up())
    judge("1 GiB written and read with `--disk-backing host` / in memory",
          host.median / memory.median, 2)


def make_tree(bench: Bench, count: int) -> Path:
    """Of `count` small files, from 0/0/0 on. Each folder at the top holds ten of a hundred."""
    tree = bench.work / f"tree-{count}"
    (tree / "0/0").mkdir(parents=True)
    for number in range(100):
        (tree / f"0/0/{number}").write_text(f"{number}\n")
    for folder, copies in (tree / "0", 10), (tree, count // 1000):
        for number in range(1, copies):
            subprocess.run(["cp", "-r", "0", str(number)], cwd=folder, check=True)
    return tree


def move_files(bench: Bench, count: int) -> list[str]:
    return bench.mvbox("--in-as", f"in={make_tree(bench, count)}", "--out", bench.out,
                       "mv", "in", "moved")


def scaling(bench: Bench) -> None:
    for what, make, large in [
        ("files in and out", move_files, 10_000), ("bytes in", copy_in, SIZE),
        ("bytes out", copy_out, SIZE), ("bytes of output", print_out, SIZE),
    ]:
        commands = {amount: make(bench, amount) for amount in (large // 10, large)}
        few, many = (Contender(f"{amount:,} {what}", words) for amount, words in commands.items())
        race([few, many], 3, bench.out, [few])
        judge(f"Ten times the {what}", many.median / few.median, 11)
        if large == SIZE:
            for amount, words in commands.items():
                note(f"Peak memory of broker and worker, {amount:,} {what}",
                     supervisor_peak(bench, words), " KiB")


def workspace(bench: Bench) -> None:
    def contender(count: int) -> Contender:
        command = bench.mvbox("--workspace", make_tree(bench, count), "sh", "-c",
                              "echo >0/0/0; rm 0/0/1; echo >new")

        def run() -> None:
            changed = [change["path"] for change in bench.result(command)["changes"]]
            assert changed == ["0/0/0", "0/0/1", "new"], changed

        return Contender(f"A workspace of {count:,} files, three changed", run)

    few, many = contender(5_000), contender(50_000)
    race([few, many], 3, warm_up=bench.warm_up())
    judge("A workspace of 50,000 files / one of 5,000", many.median / few.median, 11)
