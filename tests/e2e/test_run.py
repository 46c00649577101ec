"""A program in a VM: its status, its environment, its machine, and its limits."""
import json
import time

import pytest
from harness import ACCEL, output_of


@pytest.mark.both
def test_output_and_status_pass_through(mvbox):
    done = mvbox.run("--", "sh", "-c", "echo out; echo err >&2; exit 7")
    assert (done.returncode, done.stdout, done.stderr) == (7, b"out\n", b"err\n")


@pytest.mark.both
@pytest.mark.parametrize("flags, start", [
    ([], "snapshot"), (["--cold"], "cold"), (["--private", "--memory", "64M"], "cold")])
def test_result_says_how_the_task_started(mvbox, flags, start):
    result = mvbox.shell("echo hi", *flags)
    assert output_of(result) == "hi\n"
    assert (result["schema"], result["accel"], result["start"]) == (1, ACCEL, start)
    assert (result["signal"], result["error"], result["truncated"]) == (None, None, False)
    assert ("hardware" in result["missing_layers"]) == (ACCEL == "emulated")
    timings = result["timings_ms"]
    assert 0 < timings["start"] <= timings["total"] >= timings["run"]
    assert result["usage"]["cpu_ms"] > 0 and result["usage"]["peak_memory_bytes"] > 1 << 20


@pytest.mark.parametrize("command, status, exit_code, signal, code", [
    (["sh", "-c", "exit 124"], "exited", 124, None, 124),
    (["sh", "-c", "kill -TERM $$"], "signaled", None, 15, 143),
    (["sh", "-c", "kill -KILL $$"], "signaled", None, 9, 137),
    (["no-such-program"], "exited", 127, None, 127),
    (["/etc/passwd"], "exited", 126, None, 126),
])
def test_status_tells_endings_apart(mvbox, command, status, exit_code, signal, code):
    result = mvbox.result("--", *command)
    assert [result[key] for key in ("status", "exit_code", "signal", "$?")] == [
        status, exit_code, signal, code]


def test_death_by_a_signal_is_said(mvbox):
    done = mvbox.run("sh", "-c", "kill -SEGV $$")
    assert done.stderr == b"mvbox: the task died of signal 11 (Segmentation fault)\n"


def test_arguments_arrive_as_they_are(mvbox):
    words = ["", "two words", "--json", "é\n$HOME", "*"]
    assert output_of(mvbox.result("--", "printf", "[%s]", *words)) == "".join(
        f"[{word}]" for word in words)


def test_environment_is_fixed_and_takes_only_what_is_given(mvbox, tmp_path):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbf# note\r\nexport A="x y"\r\nB=2 # two\r\n')
    result = mvbox.having(SECRET="s3").result("--env-file", ".env", "--env", "B=a=b", "--", "env")
    variables = dict(line.split("=", 1) for line in output_of(result).splitlines())
    assert set(variables) == {"PATH", "HOME", "USER", "LANG", "PYTHONUNBUFFERED", "MPLBACKEND",
                              "PYTHONDONTWRITEBYTECODE", "A", "B"}
    assert (variables["A"], variables["B"], variables["LANG"]) == ("x y", "a=b", "C.UTF-8")


def test_result_file_is_written_beside_the_streams(mvbox, tmp_path):
    done = mvbox.run("--result", "r.json", "--", "echo", "hi")
    assert done.stdout == b"hi\n"
    assert json.loads((tmp_path / "r.json").read_text())["stdout"] == "hi\n"


def test_result_is_utf8_whatever_was_printed(mvbox):
    result = mvbox.shell(r"printf 'a\377\0b'; printf 'é' >&2")
    assert (result["stdout"], result["stdout_base64"]) == ("a\ufffd\0b", "Yf8AYg==")
    assert result["stderr"] == "é" and "stderr_base64" not in result


@pytest.mark.both
def test_time_is_right_and_each_run_has_its_own_entropy_and_name(mvbox):
    seen = []
    for _ in range(2):
        before = time.time()
        result = mvbox.shell("date +%s; head -c 16 /dev/random | md5sum | cut -c-32; hostname")
        now, entropy, name = output_of(result).split()
        assert before - 2 <= int(now) <= time.time() + 2
        assert name == result["id"]
        seen.append(entropy)
    assert seen[0] != seen[1]


@pytest.mark.parametrize("cpus", [2, pytest.param(16, marks=pytest.mark.extended)])
def test_every_vcpu_runs_and_sleeps_after_a_restore(mvbox, cpus):
    script = """
        for cpu in $(seq 0 $(($(nproc) - 1))); do
            taskset -c $cpu sh -c 'sleep 1; cut -d" " -f39 /proc/self/stat' &
        done; wait"""
    result = mvbox.shell(script, "--cpus", cpus, "--start-timeout", "5m")
    assert sorted(map(int, output_of(result).split())) == list(range(cpus))
    assert result["start"] == "snapshot" and result["timings_ms"]["run"] >= 1000


@pytest.mark.parametrize("mib", [64, 3100, pytest.param(16384, marks=pytest.mark.extended)])
def test_memory_is_right_on_both_sides_of_the_hole(mvbox, mib):
    script = """
        awk '/MemTotal/ {print $2}' /proc/meminfo
        yes | head -c 16000000 >/tmp/f; md5sum </tmp/f"""
    result = mvbox.shell(script, "--memory", f"{mib}M", "--start-timeout", "5m")
    total, digest, _ = output_of(result).split()
    assert mib * 0.97 - 24 < int(total) / 1024 <= mib + 2
    assert (digest, result["start"]) == ("b11d571f0a80758287daa122fc6ea43c", "snapshot")


def test_image_is_mapped_in_place(mvbox):
    script = "cat /bin/busybox >/dev/null; cat /proc/meminfo"
    lines = output_of(mvbox.shell(script)).splitlines()
    memory = {line.split(":")[0]: int(line.split()[1]) for line in lines}
    assert memory["Active(file)"] + memory["Inactive(file)"] < 200


@pytest.mark.both
def test_timeout_returns_the_output_and_files_made_before_it(mvbox, tmp_path):
    script = "trap '' TERM; echo early; echo x >made; while :; do :; done"
    result = mvbox.shell(script, "--timeout", "3s", "--out", "out")
    assert (result["status"], result["$?"], result["exit_code"]) == ("timeout", 124, None)
    assert result["stdout"] == "early\n" and (tmp_path / "out/made").read_text() == "x\n"


def test_timeout_fires_while_stdin_stays_open(mvbox):
    task = mvbox.start("--timeout", "500ms", "cat")
    assert task.wait(60) == 124
    assert task.stderr.read() == b"mvbox: the task timed out after 0.5 s (--timeout)\n"


@pytest.mark.both
def test_background_children_do_not_keep_the_task_alive(mvbox):
    script = "sleep 1000 & setsid sh -c 'sleep 1000 &'; echo bye"
    assert output_of(mvbox.shell(script)) == "bye\n"


def test_fork_bomb_meets_its_limit_and_the_agent_says_so(mvbox):
    result = mvbox.shell("f() { f | f & }; f; while :; do :; done", "--pids", 40, "--timeout", 5)
    assert (result["status"], result["error"]) == ("timeout", None)
    assert result["limits_reached"] == ["pids"]


def test_pids_is_the_number_of_processes(mvbox):
    result = mvbox.shell("for i in 1 2 3 4 5 6 7 8; do sleep 99 & echo $i; done", "--pids", 5)
    assert (result["stdout"].split()[-1], result["limits_reached"]) == ("4", ["pids"])


def test_memory_hog_is_out_of_memory_and_its_files_come_back(mvbox):
    result = mvbox.shell("touch made; tail /dev/zero", "--memory", "64M", "--out", "out")
    assert (result["status"], result["$?"], result["error"]) == ("out_of_memory", 137, None)
    assert [file["path"] for file in result["files"]] == ["made"]


def test_all_writable_folders_share_the_disk_limit(mvbox):
    script = "for d in /task /tmp ~ /dev/shm; do head -c 300k /dev/zero >$d/f || exit 9; done"
    result = mvbox.shell(script, "--disk", "1M")
    assert (result["exit_code"], result["limits_reached"]) == (9, ["disk"])


@pytest.mark.both
def test_output_flood_ends_at_the_limit(mvbox):
    result = mvbox.shell("yes & yes >&2", "--max-output", "100k")
    assert (result["status"], result["$?"], result["truncated"]) == ("output_limit", 122, True)
    assert len(result["stdout"] + result["stderr"]) == 100 << 10


def test_output_of_exactly_the_limit_is_whole(mvbox):
    result = mvbox.shell("printf 1234", "--max-output", "4")
    assert (output_of(result), result["truncated"]) == ("1234", False)


def test_debug_shows_the_kernel_log(mvbox):
    done = mvbox.run("--debug", "true")
    assert done.returncode == 0 and b"mvbox: kernel: " in done.stderr
    assert b"Linux version 6.12" in done.stderr
