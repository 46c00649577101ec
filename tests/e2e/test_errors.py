"""Bad input gets an error that names the cause and the remedy, before any VM is started."""
import json
import os
import re
from pathlib import Path

import pytest
from harness import BUILD

pytestmark = pytest.mark.both
BASE = BUILD / "share/mvbox/images/base/root.erofs"


@pytest.mark.parametrize("arguments, code, words", [
    ([], "usage", "nothing to run"),
    (["--memroy", "1G", "true"], "usage", "no option '--memroy'"),
    (["--memory"], "usage", "needs a value"),
    (["--memory", "lots", "true"], "usage", "such as 512M"),
    (["--memory", "512", "true"], "usage", "from 64 MiB to 16 GiB"),
    (["--memory", "17G", "true"], "usage", "from 64 MiB to 16 GiB"),
    (["--cpus", "17", "true"], "usage", "from 1 to 16"),
    (["--timeout", "-1", "true"], "usage", "such as 90, 1.5s or 2m"),
    (["--disk", "2G", "true"], "usage", "part of --memory"),
    (["--accel", "xen", "true"], "usage", "kvm, emulated or auto"),
    (["--env", "TOKEN", "true"], "usage", "NAME=VALUE"),
    (["--code", "x.py", "true"], "usage", "not both"),
    (["--in-as", "../x=big", "true"], "usage", "within /task"),
    (["--code", "missing.py"], "input", "'missing.py': No such file"),
    (["--in", "missing.csv", "true"], "input", "missing.csv"),
    (["--in", "fifo", "true"], "input", "not a plain file"),
    (["--in", "big", "true"], "input", "raise --disk"),
    (["--in", "bad.env", "--in", "./bad.env", "true"], "input", "--in-as"),
    (["--env-file", "bad.env", "true"], "input", "line 2"),
    (["--out", "big", "true"], "output", "as the --out folder"),
    (["--result", "no/r.json", "true"], "output", "--result"),
    (["--out", "n", "--result", "no/r.json", "true"], "output", "--result"),
    (["--out", "o", "--result", "o", "true"], "output", "Is a directory"),
    (["--image", "ubuntu", "true"], "image", "no image 'ubuntu'"),
    (["--image", "./big", "true"], "image", "not an image"),
    (["--image", "./cut", "true"], "image", "cut short"),
    (["--image", "./huge", "true"], "image", "does not fit"),
    (["--kernel", "missing", "true"], "image", "cannot open the kernel"),
])
def test_bad_input_is_named(mvbox, tmp_path, arguments, code, words):
    with BASE.open("rb") as image:
        head = image.read(4096)
    for name, start, size in ("big", b"", 600 << 20), ("cut", head, 4096), ("huge", head, 65 << 30):
        (tmp_path / name).write_bytes(start)
        os.truncate(tmp_path / name, size)
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "bad.env").write_text("A=1\nB\n")
    result = mvbox.result(*arguments)
    assert (result["$?"], result["status"], result["start"]) == (125, "error", None)
    assert (result["error"]["code"], result["error"]["retryable"]) == (code, False)
    assert words in result["error"]["message"]


def test_messages_go_to_stderr_with_a_prefix(mvbox):
    for arguments in ["run", "--in", "missing", "true"], ["frobnicate"], ["kill", "nothing"]:
        done = mvbox(*arguments)
        assert (done.returncode, done.stdout) == (125, b"")
        assert re.fullmatch(rb"mvbox: [^\n]+\n", done.stderr)


def test_file_that_is_no_kernel_is_named(mvbox):
    error = mvbox.result("--kernel", BASE, "true")["error"]
    assert error["code"] == "image" and "uncompressed vmlinux" in error["message"]


def test_cell_in_an_image_without_python_says_so(mvbox):
    done = mvbox.run("--code", "-", input=b"1")
    assert done.returncode == 127 and b"needs python3" in done.stderr


def test_every_option_of_the_help_is_in_the_manual(mvbox):
    options = set(re.findall(r"^  (--[\w-]+)", mvbox("run", "--help").stdout.decode(), re.M))
    manual = (Path(__file__).parents[2] / "docs/run.md").read_text()
    assert len(options) > 20
    assert [option for option in options - {"--help"} if f"`{option}" not in manual] == []


def test_help_with_a_command_is_the_help_of_that_command(mvbox):
    assert mvbox("help", "audit").stdout == mvbox("audit", "--help").stdout != mvbox("help").stdout


def test_doctor_boots_a_vm(mvbox):
    done = mvbox("doctor", "--json")
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert (done.returncode, checks["boot"]["status"], checks["snapshot"]["status"]) == (
        0, "ok", "ok")
    assert all(check["remedy"] for check in checks.values() if check["status"] != "ok")
