"""The benchmark's sections on starting a sandbox."""
from __future__ import annotations

import collections
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import chart
import microsandbox
from timing import Contender, finish, judge, note, race, sample, spawn
from workbench import Bench

# For each of QEMU's machines: its program, its options, and the kernel's arguments. The baseline's
# kernel gets every argument that ours does, and a quiet console.
BASELINES = {
    "microvm": ("qemu-system-x86_64", "acpi=off",
                "earlyprintk=serial,ttyS0,keep reboot=t tsc=reliable no_timer_check"),
    "virt": ("qemu-system-aarch64", "gic-version=3,its=off,acpi=off",
             "earlycon=pl011,mmio32,0x9000000 keep_bootcon rodata=on"),
}
KERNEL_ARGUMENTS = "loglevel=4 panic=-1 swiotlb=noforce rcupdate.rcu_expedited=1"
# The quick contenders have enough samples for a 99th percentile. The others are spread among them.
ROUNDS, BOOT_EVERY, PEER_EVERY = 101, 10, 50
BURST = 16
# The kind of each call that is counted apart, and how strace shows it.
KINDS = {"Programs started": r"execve\(",
         "System calls that map the snapshot's pages": r"MADV_POPULATE|PRE_FAULT|0xae, 0xd5",
         "Round trips to the guest": r"KVM_SIGNAL_MSI"}


def containers(bench: Bench) -> list[Contender]:
    root, found = str(bench.root("base")), []
    for name, command, every in [
        ("bubblewrap, which shares the kernel",
         ["bwrap", "--unshare-all", "--ro-bind", root, "/", "/bin/true"], 1),
        ("gVisor's runsc", ["runsc", f"--root={bench.work}/runsc", "--network=none", "--rootless",
                            "do", "--quiet", "--root", root, "--cwd", "/", "/bin/true"],
         BOOT_EVERY),
    ]:
        try:
            subprocess.run(command, check=True, capture_output=True, timeout=60)
            found.append(Contender(name, command, every=every))
        except (OSError, subprocess.SubprocessError):
            print(f"{command[0]} does not run here")
    return found


def baseline(bench: Bench, machine: str, every: int) -> Contender:
    program, options, arguments = BASELINES[machine]
    shutil.copy(bench.build / "bench/baseline.cpio", bench.work)
    return Contender(f"QEMU {machine}, to a trivial init", [
        program, "-M", f"{machine},{options}", "-accel", "kvm", "-cpu", "host",
        "-nodefaults", "-display", "none", "-serial", "null", "-no-reboot", "-m", "1G",
        "-kernel", "share/mvbox/vmlinux", "-initrd", "baseline.cpio",
        "-append", f"{KERNEL_ARGUMENTS} {arguments}",
    ], every=every)


def start(bench: Bench) -> None:
    """Also draws its results, as BUILD/bench/start.svg."""
    qemu = baseline(bench, "microvm", BOOT_EVERY)
    warm = Contender("mvbox, from the snapshot", bench.mvbox("true"))
    cold = Contender("mvbox, cold", bench.mvbox("--cold", "true"), every=BOOT_EVERY)
    others = containers(bench)
    peers = microsandbox.contenders(bench.root("base"), bench.work, PEER_EVERY)
    with bench.pooled("mvbox, from a pool", bench.mvbox("true")) as pooled:
        everyone = [pooled, warm, cold, qemu, *others, *peers]
        race(everyone, ROUNDS, warm_up=[each for each in everyone if each not in peers])
    for other in others:
        if other.name.startswith("bubblewrap"):
            judge("`true` from a pool / bubblewrap", pooled.median / other.median, 1)
    judge("`true` with no pool / QEMU microvm's boot", warm.median / qemu.median, 0.08)
    judge("`true` with `--cold` / QEMU microvm's boot", cold.median / qemu.median, 0.6)
    for theirs in peers:
        ours = cold if theirs.name.endswith("cold") else warm
        note(f"{ours.name} / {theirs.name}", ours.median / theirs.median)
    (bench.build / "bench/start.svg").write_text(
        chart.draw("Running true in a new sandbox, as the median of one run", everyone))


def arm64(bench: Bench) -> None:
    qemu = baseline(bench, "virt", 1)
    warm = Contender("mvbox, from the snapshot", bench.mvbox("true"))
    race([warm, qemu], 11)
    judge("`true` with no pool / QEMU virt's boot", warm.median / qemu.median, 0.125)


def counts(bench: Bench) -> None:
    """These hold on any processor. They cover every process of a run, until the last has ended."""
    command = bench.mvbox("true")
    for _ in range(2):  # the first builds the snapshot
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        sample(Contender("", command))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    note("Page faults of the host", after.ru_minflt - before.ru_minflt)
    note("Waits of the host's processes", after.ru_nvcsw - before.ru_nvcsw)
    sample(Contender("", ["strace", "-f", "-o", "trace", *command]))
    calls = re.findall(r"^\d+ +(\w+\(.*)", Path("trace").read_text(), re.M)
    kinds = collections.Counter(
        kind for call in calls for kind, shown in KINDS.items() if re.search(shown, call))
    for kind in KINDS:
        note(kind, kinds[kind])
    bench.count_exits("a start from the snapshot", command)
    bench.count_exits("a cold start", bench.mvbox("--cold", "true"))
    judge("The host's system calls for `true` with no pool", len(calls), 500)


def rate(bench: Bench) -> None:
    """A pool does the same work earlier, so it speeds up only a burst that it has VMs for."""
    command = bench.mvbox("true")

    def start_all(together: int, variables: dict[str, str]) -> None:
        for _ in range(BURST // together):
            for pid in [spawn(command, {**os.environ, **variables}) for _ in range(together)]:
                finish(pid, command)

    with bench.pooled("", command, BURST) as pool:
        apart = Contender(f"{BURST} one after another", lambda: start_all(1, {}))
        together = Contender(f"{BURST} at once", lambda: start_all(BURST, {}))
        burst = Contender(f"{BURST} at once, from a pool of {BURST}",
                          lambda: start_all(BURST, pool.variables), pool.cleanup)
        race([apart, together, burst], 3, warm_up=bench.warm_up())
    for contender in apart, together, burst:
        note(f"Starts a second, {contender.name}", 1000 * BURST / contender.median)
    judge(f"{BURST} starts at once / one after another", together.median / apart.median, 1.2)


def execute(bench: Bench) -> None:
    name = subprocess.check_output(bench.mvbox(command="start"), text=True).strip()
    run = Contender("`mvbox run true`", bench.mvbox("true"))
    job = Contender("`mvbox exec true`", [bench.program, "exec", name, "true"])
    try:
        race([run, job], 21)
    finally:
        subprocess.run([bench.program, "kill", name], check=True)
    judge("`exec` of `true` / `run` of `true`", job.median / run.median, 0.5)


def emulated(bench: Bench) -> None:
    ours = Contender("`true` with `--accel emulated`", bench.mvbox("--accel", "emulated", "true"))
    race([ours], 7)
    judge(ours.name, ours.median / 1000, 4, " s")
