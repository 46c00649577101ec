"""Every test gets an mvbox and an empty working directory. MVBOX_ACCEL says how VMs run."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import ACCEL, BUILD, Mvbox, install


def pytest_collection_modifyitems(config, items):
    wanted = {"both", "emulated"}

    def applies(item):
        marks = {mark.name for mark in item.iter_markers()}
        return bool(marks & wanted) if ACCEL == "emulated" else "emulated" not in marks

    if not config.option.job:
        items[:] = filter(applies, items)


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """The snapshots are shared by all tests that do not name a cache of their own."""
    return {
        "PATH": os.environ["PATH"],
        "MVBOX_ACCEL": ACCEL,
        "MVBOX_CACHE": os.environ.get("MVBOX_CACHE") or str(tmp_path_factory.mktemp("cache")),
        "MVBOX_HOME": str(tmp_path_factory.mktemp("home")),
    }


@pytest.fixture
def mvbox(tmp_path, environment):
    runner = Mvbox(BUILD, tmp_path, environment)
    yield runner
    runner.end_all()


@pytest.fixture(scope="module")
def module_mvbox(tmp_path_factory, environment):
    """For a fixture whose one run serves several tests."""
    runner = Mvbox(BUILD, tmp_path_factory.mktemp("module"), environment)
    yield runner
    runner.end_all()


@pytest.fixture(scope="session")
def public_prefix():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, 0o755)
        yield install(Path(folder))


@pytest.fixture(scope="session")
def fake_prefix(tmp_path_factory):
    """An installation whose monitor is fake_monitor.py."""
    prefix = install(tmp_path_factory.mktemp("fake"))
    shutil.copy(Path(__file__).with_name("fake_monitor.py"), prefix / "libexec/mvbox/mvbox-vmm")
    return prefix
