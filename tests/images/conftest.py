"""These run on the real host, where imports are fast. Their VMs are emulated if they must be."""
import pytest
from harness import BUILD, Mvbox, host_environment
from makers import Layout, busybox_layer


@pytest.fixture
def mvbox(tmp_path):
    """With a store of its own."""
    runner = Mvbox(BUILD, tmp_path, host_environment(tmp_path))
    yield runner
    runner.end_all()


@pytest.fixture
def layout(tmp_path):
    """An OCI layout with the image "app", which has BusyBox and no more."""
    return Layout(tmp_path / "layout").add(busybox_layer())
