"""mvbox under scripts/with-kvm, with its home and its outputs among the real host's files."""
from harness import BUILD, TOP, tool


def test_records_made_over_9p_verify_outside(tmp_path):
    mvbox = ["env", f"MVBOX_HOME={tmp_path}/home", f"MVBOX_CACHE={tmp_path}/cache",
             BUILD / "bin/mvbox"]
    script = """for _ in 1 2 3; do
        "$@" run --accel=kvm --image=base --memory=128M --start-timeout=10m -- true
        sync
    done"""
    tool(TOP / "scripts/with-kvm", "--emulate", "sh", "-ec", script, "sh", *mvbox, input=b"")
    tool(*mvbox, "audit", "verify")
    assert len((tmp_path / "home/ledger.jsonl").read_text().splitlines()) == 6


def test_folders_return_over_9p_and_are_the_callers(tmp_path):
    tool(TOP / "scripts/with-kvm", "--emulate", "env", "MVBOX_HOME=/dev/shm/home",
         "MVBOX_CACHE=/dev/shm/cache", BUILD / "bin/mvbox", "run", "--accel=kvm", "--image=base",
         "--cold", "--start-timeout=10m", "--out", tmp_path / "out", "--",
         "sh", "-c", "mkdir folder && echo text >folder/file", input=b"")
    file = tmp_path / "out/folder/file"
    assert file.read_text() == "text\n"
    assert {(each.owner(), each.group()) for each in (file, file.parent)} == {
        (tmp_path.owner(), tmp_path.group())}
