"""A cell in the warm interpreter finds what it would have found in a fresh one."""
import json

import pytest
from harness import output_of

SURVEY = """
import atexit, multiprocessing, os, signal, sys, threading, time
import helper

def square(n):
    return n * n

class Noisy:
    def __del__(self):
        print("finalised")

print(__name__, sys.modules["__main__"].square is square, sys.argv, sys.path, os.getcwd())
print(sorted(os.environ.items()), helper.VALUE, input(), oct(os.umask(0)))
# Matplotlib keeps its font open, once it has drawn.
links = {fd: os.path.realpath(f"/proc/self/fd/{fd}") for fd in range(99)}
print([fd for fd, link in links.items() if "/pipe:" in link or os.path.exists(link)
       and not link.endswith(".ttf")])
print(signal.getsignal(signal.SIGINT), sys.flags)
print([line for line in open("/proc/self/status") if line.startswith(("Uid", "Cap", "Sec", "No"))])
with multiprocessing.Pool(2) as pool:
    print(pool.map(square, [2, 3]))
atexit.register(print, "at exit")
threading.Thread(target=lambda: (time.sleep(0.5), print("thread ended"))).start()
unclosed = open("unclosed.txt", "w")
unclosed.write("flushed at the end")
noisy = Noisy()
sys.exit(5)
"""


def test_warm_cell_behaves_as_a_cold_one(mvbox, tmp_path):
    (tmp_path / "helper.py").write_text("VALUE = 'from the task'")
    flags = ["--in", "helper.py", "--env", "GREETING=hé"]
    warm = mvbox.cell(SURVEY, *flags, "--out", "warm", input=b"typed\n")
    cold = mvbox.cell(SURVEY, *flags, "--out", "cold", "--cold", input=b"typed\n")
    assert (warm["interpreter"], cold["interpreter"]) == ("warm", "fresh")
    for key in "stdout", "stderr", "exit_code", "files":
        assert warm[key] == cold[key]
    assert warm["exit_code"] == 5
    assert warm["stdout"].endswith("[4, 9]\nthread ended\nat exit\nfinalised\n")
    assert (tmp_path / "warm/unclosed.txt").read_text() == "flushed at the end"


def test_data_stack_is_already_imported(mvbox):
    result = mvbox.cell("import sys\n{'pandas', 'numpy', 'matplotlib.pyplot'} <= set(sys.modules)")
    assert (result["results"], result["interpreter_reason"]) == ([{"text": "True"}], None)


@pytest.mark.parametrize("variable, code, value", [
    ("TZ=Asia/Tokyo", "import time\ntime.tzname[0]", "'JST'"),
    ("PYTHONHASHSEED=0", "import sys\nsys.flags.hash_randomization", "0"),
    ("MPLCONFIGDIR=/tmp/m", "import os\nos.environ['MPLCONFIGDIR']", "'/tmp/m'"),
])
def test_variable_that_is_read_at_start_up_gets_a_fresh_interpreter(mvbox, variable, code, value):
    result = mvbox.cell(code, "--env", variable)
    assert (result["results"], result["interpreter"]) == ([{"text": value}], "fresh")
    assert variable.partition("=")[0] in result["interpreter_reason"]


def test_module_that_shadows_a_preloaded_one_gets_a_fresh_interpreter(mvbox, tmp_path):
    (tmp_path / "pandas.py").write_text("MINE = True")
    result = mvbox.cell("import pandas\npandas.MINE", "--in", "pandas.py")
    assert (result["results"], result["interpreter"]) == ([{"text": "True"}], "fresh")
    assert "pandas shadows" in result["interpreter_reason"]


@pytest.mark.both
def test_no_two_runs_share_a_random_stream_or_see_each_other(mvbox):
    code = """
        import json, os, random, secrets, ssl, tempfile, uuid
        import numpy, pandas

        assert not hasattr(pandas, "mark") and not os.path.exists("/tmp/mark")
        pandas.mark = open("/tmp/mark", "w").close()
        print(json.dumps([
            random.random(), numpy.random.rand(), numpy.random.default_rng().random(),
            uuid.uuid4().hex, secrets.token_hex(), tempfile.mktemp(), ssl.RAND_bytes(8).hex(),
            list(pandas.Series(range(999)).sample(9))]))
        """
    results = [mvbox.cell(code) for _ in range(2)]
    first, second = (json.loads(output_of(result)) for result in results)
    assert [result["interpreter"] for result in results] == ["warm", "warm"]
    assert [a for a, b in zip(first, second) if a == b] == []


def test_limits_of_the_task_apply_to_the_warm_interpreter(mvbox):
    result = mvbox.cell("""
        import os, threading
        count = 0
        try:
            while True:
                threading.Thread(target=threading.Event().wait, daemon=True).start()
                count += 1
        except RuntimeError:
            print(count)
        open("big", "wb", buffering=0).write(bytes(3 << 20))
        open("more", "wb", buffering=0).write(bytes(1 << 20))
        """, "--pids", 8, "--disk", "2M")
    assert (result["interpreter"], result["stdout"]) == ("warm", "7\n")
    assert result["limits_reached"] == ["pids", "disk"] and "No space left" in result["stderr"]


@pytest.mark.extended
def test_timers_are_right_after_a_restore_with_several_vcpus(mvbox):
    result = mvbox.cell("""
        import os, signal, time
        readings = []
        for cpu in [0, 1] * 20:
            os.sched_setaffinity(0, {cpu})
            readings.append(time.monotonic())
        assert readings == sorted(readings)
        signal.signal(signal.SIGALRM, lambda *_: print("rang"))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        began = time.monotonic()
        time.sleep(2)
        print(time.monotonic() - began)
        import numpy
        assert (numpy.ones((300, 300)) @ numpy.ones((300, 300)))[0, 0] == 300
        """, "--cpus", 2)
    rang, slept = output_of(result).split()
    assert (result["interpreter"], rang) == ("warm", "rang")
    assert 2 <= float(slept) <= result["timings_ms"]["run"] / 1000
