"""--workdir."""
import json
import subprocess

from harness import output_of
from sandboxes import started


def test_program_starts_in_the_folder(mvbox, tmp_path):
    (tmp_path / "project").mkdir()
    assert output_of(mvbox.result("--in", "project", "--workdir", "project", "pwd")) == (
        "/task/project\n")
    done = mvbox.run("--workdir", "/missing", "pwd")
    assert done.returncode == 125 and b"cannot enter the --workdir '/missing'" in done.stderr


def test_sandbox_has_a_folder_and_a_job_may_name_another(mvbox):
    with started(mvbox, "--workdir", "/tmp") as box:
        assert box.exec("pwd").stdout == b"/tmp\n"
        assert box.exec("--workdir", "/etc", "pwd").stdout == b"/etc\n"
        done = box.exec("--workdir", "/missing", "pwd")
        assert done.returncode == 125 and b"'/missing'" in done.stderr


def test_commands_of_mcp_start_in_the_folder(mvbox):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
               "params": {"name": "run_command", "arguments": {"command": "pwd"}}}
    with subprocess.Popen(mvbox.words("mcp", "--image", "base", "--workdir", "/etc"), text=True,
                          env=mvbox.environment, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as server:
        print(json.dumps(request), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["result"]["content"][0]["text"] == "/etc\n"
