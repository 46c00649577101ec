"""The tasks of `mvbox doctor --full`, on other processors and kernels than the tests' own."""
import json
import subprocess

import pytest
from harness import TOP

pytestmark = pytest.mark.extended
TASKS = ["cold", "save", "restore", "cpus", "files", "gateway", "timeout"]
LAYERS = ["hardware", "namespaces", "empty_root", "uid", "landlock", "cgroup"]
# Only against a hang. Bochs takes minutes on an idle machine.
PATIENCE = 3600
SCRIPT = """
export MVBOX_ACCEL=kvm MVBOX_HOME=/dev/shm/home MVBOX_CACHE=/dev/shm/cache TMPDIR=/dev/shm
build/bin/mvbox doctor --full --json
mount -o remount,favordynmods /sys/fs/cgroup
build/bin/mvbox doctor --json
"""


@pytest.mark.parametrize("host, processor", [("linux-6.1", "mvbox emulated"), ("intel", "Intel")])
def test_real_tasks_run_confined_and_slow_creation_has_its_remedy(host, processor):
    done = subprocess.run([TOP / "scripts/with-kvm", "--host", host, "sh", "-c", SCRIPT], cwd=TOP,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=PATIENCE)
    print(done.stdout.decode())
    checks, remounted = ({check["name"]: check for check in json.loads(line)["checks"]}
                         for line in done.stdout.splitlines())
    assert "Linux 6.1." in checks["system"]["detail"]
    assert processor in checks["processor"]["detail"]
    assert [checks[name] for name in TASKS + LAYERS if checks[name]["status"] != "ok"] == []
    assert "remount,favordynmods" in checks["create_vm"]["remedy"]
    assert remounted["create_vm"]["status"] == "ok"
