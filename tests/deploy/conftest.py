"""mvbox as it is installed. These run on the real host, and emulate another where they must."""
import os
import tempfile
from pathlib import Path

import pytest
from harness import make


@pytest.fixture(scope="session")
def public():
    """A folder that an ordinary user can enter."""
    with tempfile.TemporaryDirectory(prefix="mvbox-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def prefix(public):
    """What "make install" and "make deb" write. They take the build as it is, which other jobs
    are using."""
    make("--old-file=all", "install", "deb", f"PREFIX={public}/prefix", f"DEB={public}/mvbox.deb")
    return public / "prefix"


@pytest.fixture
def workplace(public):
    """A folder that an ordinary user can write to."""
    folder = Path(tempfile.mkdtemp(dir=public))
    folder.chmod(0o777)
    return folder
