"""Files into /task, and out of it."""
import hashlib
import json
import os
import random
import stat

import pytest
from harness import output_of

NAMES = ["a b.txt", "café.csv", "数据.bin", "-rf", "a:b", ".hidden", "deep/er/file", "empty"]


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


def refusals(result):
    return {entry["path"]: entry["reason"] for entry in result["refused_files"]}


@pytest.mark.both
def test_files_keep_their_bytes_names_and_run_bit(mvbox, tmp_path):
    source = tmp_path / "in"
    for name in NAMES:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(random.randbytes(0 if name == "empty" else 70001))
    (source / "hollow").mkdir()
    (source / "run").write_text("#!/bin/sh\ncp -a in copy\n")
    (source / "run").chmod(0o755)
    before = tree(source)

    result = mvbox.result("--in", "in/", "--out", "out", "--", "in/run")
    output_of(result)
    copy = tmp_path / "out/copy"
    assert os.listdir(tmp_path / "out") == ["copy"] and (copy / "hollow").is_dir()
    assert tree(copy) == before
    assert os.access(copy / "run", os.X_OK) and not os.access(copy / "-rf", os.X_OK)
    assert result["files"] == [
        {"path": f"copy/{name}", "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in sorted(before.items())]


def test_only_changed_inputs_come_back_and_the_originals_stay(mvbox, tmp_path):
    for name in "kept", "changed", "removed":
        (tmp_path / name).write_text("old")
    output_of(mvbox.shell("printf new >changed; rm removed", "--in", "kept", "--in", "changed",
                          "--in", "removed", "--out", "out"))
    assert tree(tmp_path) == {"kept": b"old", "changed": b"old", "removed": b"old",
                              "out/changed": b"new"}


def test_input_can_be_renamed_and_a_dot_gives_its_contents(mvbox, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/x=y").write_text("1")
    result = mvbox.shell("cat data/a.csv x=y", "--in-as", "data/a.csv=d/x=y", "--in", "d/.")
    assert output_of(result) == "11"


def test_symlink_in_an_input_folder_is_not_followed(mvbox, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("the key")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/real").write_text("real")
    (tmp_path / "in/inside").symlink_to("real")
    (tmp_path / "in/file").symlink_to(tmp_path / "private/key")
    (tmp_path / "in/folder").symlink_to("../private")
    result = mvbox.shell("cat in/inside in/file in/folder/key", "--in", "in")
    assert (result["stdout"], result["stderr"].count("No such file")) == ("real", 2)


def test_out_folder_that_is_not_empty_is_refused_unless_overwrite(mvbox, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/mine").write_text("mine")
    (tmp_path / "out/other").write_text("other")
    result = mvbox.shell("printf new >mine", "--out", "out")
    assert (result["$?"], result["start"]) == (125, None)
    assert "--overwrite" in result["error"]["message"]
    assert tree(tmp_path / "out") == {"mine": b"mine", "other": b"other"}
    output_of(mvbox.shell("printf new >mine", "--out", "out", "--overwrite"))
    assert tree(tmp_path / "out") == {"mine": b"new", "other": b"other"}


def test_links_in_the_out_folder_lead_nothing_outside(mvbox, tmp_path):
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    out.mkdir()
    (outside / "target").write_text("safe")
    (out / "soft").symlink_to(outside / "target")
    (out / "hard").hardlink_to(outside / "target")
    (out / "folder").symlink_to(outside)
    result = mvbox.shell("mkdir folder; for f in soft hard folder/new; do printf x >$f; done",
                         "--out", "out", "--overwrite")
    assert tree(outside) == {"target": b"safe"}
    assert refusals(result) == {"folder": "in_the_way", "folder/new": "in_the_way"}


def test_only_plain_files_within_the_limits_are_returned(mvbox, tmp_path):
    script = r"""
        ln -s /etc/passwd link; mkfifo fifo; echo >setuid; chmod 6755 setuid
        truncate -s 100G sparse; echo >"$(printf 'a\033[2Jb')"
        echo >locked; chmod 0 locked
        for i in $(seq 70); do mkdir d; cd d; done; echo >bottom"""
    result = mvbox.shell(script, "--out", "out")
    output_of(result)
    assert refusals(result) == {"link": "symlink", "fifo": "special", "sparse": "too_large",
                                "a\033[2Jb": "bad_name", "/".join("d" * 64): "too_deep"}
    assert set(tree(tmp_path / "out")) == {"setuid", "locked"}
    assert not (tmp_path / "out/setuid").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)


@pytest.mark.parametrize("script, options, refused", [
    ("echo forged >r.json", [], ["r.json"]),
    ("echo forged >r.json", ["--overwrite"], ["r.json"]),
    ("mkdir r.json; echo >r.json/a", [], ["r.json", "r.json/a"]),
])
def test_task_cannot_take_the_place_of_the_result_file(mvbox, tmp_path, script, options, refused):
    done = mvbox.run("--out", "./out/", "--result", tmp_path / "out/r.json", *options,
                     "sh", "-c", f"{script}; echo >r.json2")
    result = json.loads((tmp_path / "out/r.json").read_text())
    assert done.returncode == 0 and [file["path"] for file in result["files"]] == ["r.json2"]
    assert refusals(result) == dict.fromkeys(refused, "in_the_way")


def test_name_from_the_guest_is_escaped_in_a_message(mvbox):
    done = mvbox.run("--out", "out", "sh", "-c", r"""echo >"$(printf 'a\033[2J\nb')" """)
    assert done.stderr.startswith(rb"mvbox: 'a\x1b[2J\x0ab' was not returned")


def test_a_thousand_files_go_in_and_come_out(mvbox, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(1000):
        (tmp_path / f"in/{number}").write_text(str(number))
    output_of(mvbox.shell("mv in moved", "--in", "in", "--out", "out"))
    assert tree(tmp_path / "out/moved") == tree(tmp_path / "in")


@pytest.mark.root
def test_full_host_disk_is_a_clear_error_and_leaves_no_torn_file(mvbox, tmp_path):
    (tmp_path / "out").mkdir()
    small = 'mount -t tmpfs -o size=1m none out; "$@"; echo $? $(ls -A out) >&2'
    done = mvbox.having(wrapper=["unshare", "-m", "sh", "-c", small, "sh"]).run(
        "--out", "out", "sh", "-c", "head -c 3m /dev/zero >big")
    assert done.stderr == (
        b"mvbox: cannot write 'big' in the --out folder: No space left on device\n125\n")
