"""A plugin of pytest that sorts tests into the jobs of tests/run, by their folder and markers."""
import functools
import json
import re

import pytest
from harness import host_accel

# The tests of these folders need /dev/kvm. All others run on this host itself.
KVM_FOLDERS = {"e2e", "serve"}
# In each suite, the folders whose tests all run again against the sanitized programs.
SANITIZED_FOLDERS = {"test": {"gateway"}, "sdks": set(), "all": {"e2e", "gateway", "serve"}}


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


def jobs_of(item, suite):
    folder = item.path.relative_to(item.config.rootpath).parts[0]
    marks = {mark.name for mark in item.iter_markers()}
    if suite != "all" and ("extended" in marks or ("sdk" in marks) != (suite == "sdks")):
        return {}
    sanitized = "unsanitized" not in marks and (
        "sanitized" in marks or folder in SANITIZED_FOLDERS[suite])
    return {f"asan-{name}" if asan else name: {"host": host, "accel": accel, "sanitized": asan}
            for name, host, accel in places_of(item, folder, marks) for asan in {False, sanitized}}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    options = config.option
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
