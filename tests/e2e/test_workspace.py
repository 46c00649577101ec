"""A project goes into a real VM, and its changes come back through diff and apply."""
import json
import os
import shutil

from harness import output_of, tool
from projects import contents, git, make_project

EDITS = r"""
echo more >>edited; rm deleted; mv lib/old.py lib/new.py; chmod +x script; touch touched
rm was-file; mkdir was-file; echo inner >was-file/inner
rm -r was-folder; echo flat >was-folder
ln -s ../edited lib/link; rm moved-link; ln -s touched moved-link; echo through >own-link
echo latin >"$(printf 'caf\351')"; head -c 300000 /dev/urandom >large
mkdir -p build/deep; echo junk >build/deep/junk; mkfifo pipe
echo 0000 >.git/refs/heads/other; echo 'touch ran' >.git/hooks/pre-commit
ln -s /etc/passwd outside
test -f .git/HEAD -a -L own-outside -a ! -e .env -a ! -e build/old && md5sum <large
"""


def test_changes_come_back_only_through_apply(mvbox, tmp_path):
    project = make_project(tmp_path / "project", {
        ".gitignore": "build/\n", "edited": "one\n", "deleted": "gone\n", "script": "true\n",
        "lib/old.py": "print(1)\n", "touched": "same\n", "was-file": "file\n", "target": "old\n",
        "was-folder/a/b": "b\n", "moved-link": "-> edited", "own-link": "-> target",
        "own-outside": "-> /etc/hostname"}, {".env": "KEY=1\n", "build/old": "old\n"})
    before = contents(project)
    result = mvbox.shell(EDITS, "--workspace", "project")
    digest = output_of(result)
    assert contents(project) == before
    assert result["withheld_inputs"] == [".env"]
    assert result["refused_files"] == [{"path": "pipe", "reason": "special"}]
    assert {change["path"]: change["change"] for change in result["changes"]} == {
        **dict.fromkeys(["edited", "script", "moved-link", "target"], "modified"),
        **dict.fromkeys(["deleted", "lib/old.py", "was-file", "was-folder/a/b"], "deleted"),
        **dict.fromkeys(["lib/new.py", "was-file/inner", "was-folder", "lib/link", "caf\ufffd",
                         "large", "outside", ".git/hooks/pre-commit"], "added")}
    assert [change["path"] for change in result["changes"] if change["held"]] == [
        ".git/hooks/pre-commit", "outside"]
    assert json.loads(mvbox("diff", result["id"], "--json").stdout) == result["changes"]

    patch = mvbox("diff", result["id"]).stdout
    assert b"rename from lib/old.py\nrename to lib/new.py\n" in patch
    patched = shutil.copytree(project, tmp_path / "patched", symlinks=True)
    git(patched, "apply", "--exclude=outside", input=patch)
    assert mvbox("apply", result["id"]).returncode == 0
    assert contents(project) == contents(patched)
    assert tool("md5sum", input=(project / "large").read_bytes()) == digest
    assert (project / os.fsdecode(b"caf\xe9")).read_text() == "latin\n"
    assert (project / "was-folder").read_text() == "flat\n"
    assert os.access(project / "script", os.X_OK)


def test_large_tree_returns_only_what_changed_beside_in_and_out(mvbox, tmp_path):
    make_project(tmp_path / "project", {}, {f"{n // 50}/{n}": str(n) for n in range(500)})
    (tmp_path / ".npmrc").write_text("token")
    done = mvbox.run("--workspace", "project", "--in", ".npmrc", "--out", "out", "--result", "r",
                     "sh", "-c", "echo x >0/1; rm 2/100; echo y >new; echo >.git/HEAD")
    result = json.loads((tmp_path / "r").read_text())
    assert [change["path"] for change in result["changes"]] == ["0/1", "2/100", "new"]
    assert [file["path"] for file in result["files"]] == [".git/HEAD", "0/1", "new"]
    for words in ["'.npmrc' seems to hold credentials", "commits and branches are not kept",
                  f"3 files changed: see 'mvbox diff {result['id']}'"]:
        assert words in done.stderr.decode()


def test_task_stopped_at_a_violation_leaves_no_changes(mvbox, tmp_path):
    make_project(tmp_path / "project", {"notes": "old\n"})
    result = mvbox.shell("env >notes", "--workspace", "project", "--decoys",
                         "--on-violation", "stop")
    assert (result["status"], result["changes"]) == ("stopped", [])
    assert b"has no changes" in mvbox("apply", result["id"]).stderr
