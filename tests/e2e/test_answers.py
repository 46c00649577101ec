"""The emulated processor computes what the real one does."""
import json
import shutil
from pathlib import Path

import pytest
from harness import BUILD, TOP, output_of, tool

# These tests run on the real host, where "native" means the real processor.
pytestmark = pytest.mark.emulated
# As a share of the largest value. Vector code of another width adds in another order.
TOLERANCES = {"float32": 1e-5, "float64": 1e-13}


def write_task(folder):
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("answers.py"), folder)
    for command in ("req -x509 -newkey rsa:2048 -nodes -keyout rsa.pem -out certificate.pem "
                    "-subj /CN=answers.test -addext subjectAltName=DNS:answers.test",
                    "genpkey -algorithm EC -pkeyopt group:P-256 -out p256.pem",
                    "genpkey -algorithm X25519 -out x25519.pem",
                    "pkey -in p256.pem -pubout -out p256.public",
                    "pkey -in x25519.pem -pubout -out x25519.public"):
        tool("openssl", *command.split(), cwd=folder)
    return folder


def native_answers(task, root):
    try:
        tool("fsck.erofs", f"--extract={root}", BUILD / "share/mvbox/images/python/root.erofs")
        return json.loads(tool("bwrap", "--unshare-net", "--ro-bind", root, "/", "--dev", "/dev",
                               "--ro-bind", task, "/mnt", "--chdir", "/mnt", "--clearenv",
                               "/usr/bin/python3", "answers.py"))
    finally:
        shutil.rmtree(root, ignore_errors=True)


def agree(name, ours, native):
    if not isinstance(native[0], float):
        return ours == native
    bound = TOLERANCES[name.split()[-1]] * max(map(abs, native))
    return all(abs(a - b) <= bound for a, b in zip(ours, native, strict=True))


def test_guest_computes_what_the_same_image_computes_natively(mvbox, tmp_path):
    task = write_task(tmp_path / "task")
    native = native_answers(task, tmp_path / "root")
    inputs = [word for file in task.iterdir() for word in ("--in", file)]
    guest = json.loads(output_of(mvbox.result(
        "--image", "python", "--cold", "--timeout", "9m", *inputs, "--", "python3", "answers.py")))
    assert guest.keys() == native.keys() and "tls" in native
    assert [name for name in native if not agree(name, guest[name], native[name])] == []


def test_both_emulated_hosts_offer_x86_64_v2_and_nothing_known_to_be_wrong(mvbox):
    script = "grep -m1 ^flags /proc/cpuinfo"
    for flags in (output_of(mvbox.shell(script)),
                  tool(TOP / "scripts/with-kvm", "--emulate", "sh", "-c", script, input=b"")):
        offered = set(flags.split())
        assert offered >= {"cx16", "lahf_lm", "popcnt", "pni", "ssse3", "sse4_1", "sse4_2"}
        assert offered & {"avx", "avx2", "fma", "f16c", "bmi1", "bmi2", "adx"} == set()
