"""A plugin of pytest that sorts tests into the jobs of tests/run, by their folder and markers."""
import functools
import json
import platform
import re

import pytest
from harness import host_accel

# The tests of these folders need /dev/kvm. All others run on this host itself.
KVM_FOLDERS = {"e2e", "serve"}
# In each suite, the folders whose tests all run again against the sanitized programs.
SANITIZED_FOLDERS = {"test": {"gateway"}, "sdks": set(), "all": {"e2e", "gateway", "serve"}}

# The architectures, each of which is also the marker of the tests that hold only there.
ARCH, OTHER_ARCH = ("arm64", "x86") if platform.machine() == "aarch64" else ("x86", "arm64")
# In the suite "all", the tests whose ids begin so also run on the KVM of these emulated hosts. On
# an arm64 machine, the first list is the whole suite.
ARM64_TESTS = {
    "arm64": (
        "e2e/test_architectures.py", "e2e/test_cells.py::test_example",
        "e2e/test_cells.py::test_steered", "e2e/test_doctor.py::test_full_check_runs",
        "e2e/test_freed_memory.py", "e2e/test_guest.py", "e2e/test_host_disk.py::test_task",
        "e2e/test_hostile_guest.py", "e2e/test_jail.py", "e2e/test_network.py::test_what",
        "e2e/test_network.py::test_a_placeholder", "e2e/test_network.py::test_unchanged",
        "e2e/test_pause.py", "gateway/test_secrets.py::test_value",
        "gateway/test_secrets.py::test_unverified", "gateway/test_secrets.py::test_echo",
        "gateway/test_secrets.py::test_large"),
    "arm64-16k": (
        "e2e/test_architectures.py", "e2e/test_doctor.py::test_full_check_runs",
        "e2e/test_freed_memory.py", "e2e/test_pause.py::test_files",
        "e2e/test_pause.py::test_forks"),
}


def pytest_addoption(parser):
    parser.addoption("--suite", choices=["test", "sdks", "all"], default="all")
    parser.addoption("--job", help="runs only the tests of this job of the suite")
    parser.addoption("--plan", help="writes the jobs of the suite to this file, as JSON")


@functools.cache
def runs_cells(path):
    """Such files share a job, and so the snapshot of the python image, which is slow to make."""
    return re.search(r'\.cell\(|"python"', path.read_text()) is not None


def places_of(item, folder, marks):
    """Yields the name of each job that runs the test, with its host and its --accel."""
    if folder == "e2e" and marks & {"both", "emulated"}:
        yield "emulated", "real", "emulated"
        if "emulated" in marks:
            return
    if "root" in marks and (host_accel() == "kvm" or folder not in KVM_FOLDERS):
        yield f"{folder}-root", "emulated", "kvm"
    elif folder not in KVM_FOLDERS:
        yield folder, "real", host_accel()
    elif "native" in marks:
        yield f"{folder}-native", "real", "auto"
    elif folder == "e2e":
        yield "python" if runs_cells(item.path) else "base", "kvm", "kvm"
    else:
        yield folder, "kvm", "kvm"


def arm64_jobs(item, folder, marks):
    """An emulator within the emulator would take hours. test_network.py only prefers one."""
    if "x86" in marks or ("emulated" in marks and item.path.name != "test_network.py"):
        return {}
    return {f"{host}-{folder}": {"host": host, "accel": "kvm", "sanitized": False}
            for host, tests in ARM64_TESTS.items() if item.nodeid.startswith(tests)}


def jobs_of(item, suite):
    folder = item.path.relative_to(item.config.rootpath).parts[0]
    marks = {mark.name for mark in item.iter_markers()}
    # The jobs that an x86-64 machine sends to its emulated arm64 hosts keep their names there.
    if ARCH == "arm64" and not (item.config.option.job or "").startswith("arm64"):
        job = arm64_jobs(item, folder, marks).get(f"arm64-{folder}")
        name, host = (f"{folder}-root", "emulated") if "root" in marks else (folder, "kvm")
        return {name: {**job, "host": host}} if job else {}
    if suite != "all" and ("extended" in marks or ("sdk" in marks) != (suite == "sdks")):
        return {}
    elsewhere = arm64_jobs(item, folder, marks) if suite == "all" else {}
    if OTHER_ARCH in marks:
        return elsewhere
    sanitized = "unsanitized" not in marks and (
        "sanitized" in marks or folder in SANITIZED_FOLDERS[suite])
    return elsewhere | {
        f"asan-{name}" if asan else name: {"host": host, "accel": accel, "sanitized": asan}
        for name, host, accel in places_of(item, folder, marks) for asan in {False, sanitized}}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    options = config.option
    if not options.plan:
        items[:] = [item for item in items if not item.get_closest_marker(OTHER_ARCH)]
    if options.job:
        items[:] = [item for item in items if options.job in jobs_of(item, options.suite)]
    if options.plan:
        plan = {}
        for item in items:
            for name, job in jobs_of(item, options.suite).items():
                files = plan.setdefault(name, {**job, "files": []})["files"]
                if str(item.path) not in files:
                    files.append(str(item.path))
        with open(options.plan, "w") as file:
            json.dump(plan, file)
