"""mvbox as it is installed. These run on the real host, and emulate another where they must."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import TOP, tool


@pytest.fixture(scope="session")
def public():
    """A folder that an ordinary user can enter."""
    with tempfile.TemporaryDirectory(prefix="mvbox-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def prefix(public):
    """What "make install" and "make deb" leave of a clone that has since been deleted."""
    clone = public / "clone"
    tool("git", "clone", "--quiet", "--depth=1", TOP.as_uri(), clone)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    tool("make", "-C", clone, "install", "deb", f"PREFIX={public}/prefix", "CFLAGS=-Og",
         env=variables)
    [package] = clone.glob("build/*.deb")
    package.rename(public / "mvbox.deb")
    shutil.rmtree(clone)
    return public / "prefix"


@pytest.fixture
def workplace(public):
    """A folder that an ordinary user can write to."""
    folder = Path(tempfile.mkdtemp(dir=public))
    folder.chmod(0o777)
    return folder
