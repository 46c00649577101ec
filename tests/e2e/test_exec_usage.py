"""What the result of "mvbox exec" says of the job's use and limits."""
import pytest
from sandboxes import started


@pytest.fixture(scope="module")
def box(module_mvbox):
    with started(module_mvbox, "--memory", "96M", "--disk", "1M", "--pids", "8") as box:
        yield box


def test_usage_is_counted_for_each_job_anew(box):
    jobs = [box.result("true")["usage"] for _ in range(3)]
    assert all(job["vm_exits"] > 0 and job["peak_memory_bytes"] > 1 << 20 for job in jobs)
    busy = box.result("sh", "-c", "head -c 20000000 /dev/zero | md5sum")["usage"]
    after = box.result("true")["usage"]
    assert after["cpu_ms"] < busy["cpu_ms"]
    assert after["peak_memory_bytes"] >= busy["peak_memory_bytes"]


@pytest.mark.parametrize("script, status, limits", [
    ("trap 'kill 0' EXIT; while :; do sleep 99 & done", "signaled", ["pids"]),
    ("head -c 2000000 /dev/zero >/tmp/big", "exited", ["disk"]),
    ("tail /dev/zero", "out_of_memory", ["memory"])])
def test_limit_is_named_for_the_job_that_reached_it_and_not_the_next(box, script, status, limits):
    result = box.result("sh", "-c", script)
    assert (result["status"], result["limits_reached"]) == (status, limits)
    result = box.result("sh", "-c", "rm -f /tmp/big; exit 1")
    assert (result["exit_code"], result["limits_reached"]) == (1, [])
