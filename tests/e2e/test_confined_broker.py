"""The broker gives up what it does not need, and its helper does only what it was set up for."""
import hashlib
import os
import subprocess
from pathlib import Path

import pytest
from harness import AS_USER, BUILD, children, memory_holds, output_of, status_of, tool

WORKER_UIDS = 0x70000000
CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_KILL = 1, 3, 5


@pytest.mark.native
def test_broker_that_is_taken_over_reaches_only_its_own_record(tmp_path):
    environment = {"MVBOX_HOME": str(tmp_path), "MVBOX_CACHE": str(tmp_path)}
    snapshot = tmp_path / f"{'0' * 32}.snapshot"
    snapshot.write_bytes(hashlib.sha256().digest().ljust(4096, b"\0"))  # sound, with no page
    tool(BUILD / "e2e/recorder", "other", "bob", env=environment, input=b"")
    lines = tool(BUILD / "e2e/intruder", "other/events.jsonl", snapshot,
                 env=environment).splitlines()
    assert snapshot.exists()
    assert dict(line.split(": ") for line in lines) == {
        "write its own record": "done", "have its record sealed": "done", "wake a futex": "done",
        "have a snapshot checked": "done",
        **dict.fromkeys(["read another record", "write another record", "remove another record",
                         "write the ledger", "read the key", "read another's environment"],
                        "EACCES"),
        **dict.fromkeys(["start a program", "open a socket", "signal its helper",
                         "trace its helper", "become dumpable", "get a datagram socket",
                         "make a setuid file", "reap its helper"], "EPERM"),
        **dict.fromkeys(["have a tool of its choice run", "have an alert run",
                         "have a result file opened", "get a second record",
                         "have it sealed again"], "refused")}


@pytest.mark.root
@pytest.mark.unsanitized
def test_broker_is_filtered_and_holds_neither_the_key_nor_a_secret(mvbox):
    secret = os.urandom(16).hex()
    broker = mvbox.having(KEY=secret).idle("--memory", "64M", "--secret", "KEY@api.test").pid
    key = (Path(mvbox.environment["MVBOX_HOME"]) / "keys/secret").read_bytes()
    assert (status_of(broker)["Seccomp"], status_of(broker)["NoNewPrivs"]) == ("2", "1")
    assert int(status_of(broker)["CapPrm"], 16) == (
        1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER | 1 << CAP_KILL)
    assert memory_holds(children(broker)["mvbox-gateway"], secret.encode())
    assert not memory_holds(broker, secret.encode()) and not memory_holds(broker, key[:32])


@pytest.mark.root
def test_broker_and_helper_cannot_be_read_by_their_own_user(mvbox, public_prefix, tmp_path):
    home = public_prefix / "home"
    home.mkdir(exist_ok=True)
    os.chown(home, 65534, 65534)
    os.chmod("/dev/kvm", 0o666 | (mode := os.stat("/dev/kvm").st_mode))
    try:
        broker = mvbox.having(public_prefix, AS_USER, MVBOX_HOME=home, MVBOX_CACHE=home).idle(
            "--memory", "64M", "--cold").pid
    finally:
        os.chmod("/dev/kvm", mode)
    for pid in broker, children(broker)["mvbox-helper"]:
        done = subprocess.run([*AS_USER, "cat", f"/proc/{pid}/environ"], capture_output=True)
        assert b"Permission denied" in done.stderr


@pytest.mark.root
def test_roots_worker_has_its_own_uid_in_a_fresh_folder_and_the_files_end_as_roots(mvbox, tmp_path):
    task = mvbox.start("--out", "out", "--result", "result", "sh", "-c",
                       "mkdir -p a/b; echo x >a/b/c; echo up; read line")
    assert task.stdout.readline() == b"up\n"
    uids = status_of(children(task.pid)["mvbox-worker"])["Uid"].split()
    assert min(map(int, uids)) >= WORKER_UIDS
    assert task.communicate(b"\n") == (b"", b"")
    files = [tmp_path / "out", *(tmp_path / "out").rglob("*")]
    assert [(path.stat().st_uid, path.stat().st_gid) for path in files] == [(0, 0)] * 4


@pytest.mark.root
def test_files_end_as_roots_although_their_folder_was_moved(mvbox, tmp_path):
    task = mvbox.start("--out", "out", "sh", "-c", "echo x >made; echo up; read line")
    assert task.stdout.readline() == b"up\n"
    (tmp_path / "out").rename(tmp_path / "moved")
    assert (task.communicate(b"\n"), task.returncode) == ((b"", b""), 0)
    assert (tmp_path / "moved/made").stat().st_uid == 0


@pytest.mark.root
def test_roots_worker_that_must_stay_root_is_a_missing_layer(mvbox):
    result = mvbox.shell("echo x | tee made", "--out", ".", "--overwrite")
    assert (output_of(result), result["missing_layers"]) == ("x\n", ["uid"])
    assert mvbox.shell("true", "--out", ".", "--overwrite", "--strict")["error"]["code"] == "strict"
