"""mvbox cp."""
import hashlib
import json
import os

import pytest
from sandboxes import started


@pytest.fixture(scope="module")
def box(module_mvbox):
    with started(module_mvbox, "--disk", "8M") as box:
        yield box


def test_folder_goes_in_and_comes_back(box, mvbox, tmp_path):
    data = os.urandom(1 << 20)
    (tmp_path / "tree/empty").mkdir(parents=True)
    (tmp_path / "tree/data").write_bytes(data)
    (tmp_path / "tree/program").write_text("#!/bin/sh\necho ran")
    (tmp_path / "tree/program").chmod(0o755)
    (tmp_path / "tree/link").symlink_to("program")
    assert mvbox("cp", "tree", f"{box.id}:/tmp").returncode == 0
    assert box.exec("/tmp/tree/link").stdout == b"ran\n"

    done = mvbox("cp", "--json", f"{box.id}:/tmp/tree", "back")
    assert done.returncode == 1
    assert json.loads(done.stdout)["refused_files"] == [{"path": "back/link", "reason": "symlink"}]
    assert sorted(os.listdir(tmp_path / "back")) == ["data", "empty", "program"]
    assert (tmp_path / "back/data").read_bytes() == data
    assert os.access(tmp_path / "back/program", os.X_OK)
    for kind, path in ("task.input", "/tmp/tree/data"), ("task.output", "back/data"):
        assert [event["sha256"] for event in box.events(kind) if event["path"] == path] == [
            hashlib.sha256(data).hexdigest()]


def test_file_of_the_host_is_replaced_only_on_request(box, mvbox, tmp_path):
    file = tmp_path / "note"
    for text in "first", "second":
        file.write_text(text)
        assert mvbox("cp", "note", f"{box.id}:new/renamed").returncode == 0
    file.write_text("mine")
    done = mvbox("cp", f"{box.id}:new/renamed", "note")
    assert (done.returncode, file.read_text()) == (1, "mine") and b"not returned" in done.stderr
    assert mvbox("cp", "--overwrite", f"{box.id}:new/renamed", "note").returncode == 0
    assert file.read_text() == "second"
    assert mvbox("cp", f"{box.id}:new/.", "contents").returncode == 0
    assert os.listdir(tmp_path / "contents") == ["renamed"]


def test_failures_name_their_cause(box, mvbox, tmp_path):
    (tmp_path / "small").write_bytes(bytes(1 << 20))
    (tmp_path / "large").write_bytes(bytes(9 << 20))
    for words, cause in [([f"{box.id}:missing", "."], b"No such file"),
                         (["missing", f"{box.id}:"], b"No such file"),
                         (["small", f"{box.id}:/etc"], b"Read-only"),
                         (["large", f"{box.id}:"], b"--disk")]:
        done = mvbox("cp", *words)
        assert done.returncode == 125 and cause in done.stderr
    assert box.exec("true").returncode == 0


HOOK = "mkdir -p repo/.git/hooks; echo x > repo/.git/hooks/pre-commit; echo y > repo/plain"


def test_file_that_the_host_would_run_is_refused(mvbox, tmp_path):
    with started(mvbox) as box:
        box.shell(HOOK)
        result = json.loads(mvbox("cp", "--json", f"{box.id}:repo", ".").stdout)
    assert result["refused_files"] == [{"path": "repo/.git/hooks/pre-commit", "reason": "autorun"}]
    assert "result.autorun" in [finding["rule"] for finding in result["findings"]]
    assert os.listdir(tmp_path / "repo/.git/hooks") == [] and (tmp_path / "repo/plain").exists()


def test_violation_that_stops_takes_the_files_back(mvbox, tmp_path):
    with started(mvbox, "--decoys", "--on-violation", "stop") as box:
        # In whichever order they are read, one file is whole before the decoys come.
        assert box.shell("mkdir repo; cd repo; head -c 2000000 /dev/zero > a; env > m; cp a z"
                         ).returncode == 0
        assert mvbox("cp", f"{box.id}:repo", ".").returncode == 123
    assert os.listdir(tmp_path) == []


def test_overwrite_spares_the_sandboxs_own_tool(mvbox, tmp_path):
    tool = tmp_path / "tool"
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    with started(mvbox, "--memory", "64M", "--tool", "tool=./tool") as box:
        box.exec("sh", "-c", "echo replaced | tee tool other")
        done = mvbox("cp", "--overwrite", "--json", f"{box.id}:/task/.", ".")
    assert json.loads(done.stdout)["refused_files"] == [{"path": "tool", "reason": "in_the_way"}]
    assert (tool.read_text(), (tmp_path / "other").read_text()) == ("#!/bin/sh\n", "replaced\n")
