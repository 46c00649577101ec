"""What a workspace sends, keeps and holds back. A fake agent returns the changes."""
import base64
from pathlib import Path

import pytest
from harness import rules_of
from projects import git, make_project, write_files

PROLOGUE = """
DELETED = 5
expect(CONFIGURE); send(DONE); expect(PUT); expect(END); send(DONE); expect(EXECUTE)
send(END, channel=1); send(END, channel=2); send(EXITED, bytes(3)); expect(COLLECT)
"""


@pytest.fixture
def play(mvbox, fake_prefix, tmp_path):
    def play(script, *arguments, folder="project"):
        (tmp_path / "script").write_text(f"{PROLOGUE}{script}\nsend(END); send(DONE)")
        return mvbox.having(fake_prefix).result("--cold", "--kernel", "script", "--workspace",
                                                folder, *arguments, "true")

    return play


def returning(files):
    return "\n".join(f"entry({path.encode()}, {text.removeprefix('-> ').encode()}, "
                     f"{'SYMLINK' if text.startswith('-> ') else 'FILE'})"
                     for path, text in files.items())


def sent(mvbox, result):
    paths = {event["path"] for event in mvbox.events(result, "task.input")}
    return {path for path in paths if not path.startswith(".git/")}


def changed(result):
    assert result["error"] is None
    return [change["path"] for change in result["changes"]]


def test_ignored_excluded_and_credential_files_stay_out_unless_included(mvbox, play, tmp_path):
    kept = {".gitignore": "*.log\n!wanted.log\nbuild/\n", "build/tracked": "",
            "sub/.gitignore": "x"}
    plain = {"wanted.log": "", ".env.example": "", "public.pem": "BEGIN CERTIFICATE", ":odd": "",
             "build/deep/asked": "", "test/.env": ""}
    secret = {".env": "", "sub/.npmrc": "", "tls.pem": "-----BEGIN EC PRIVATE KEY-----",
              ".aws/credentials": "", "docs/.env": ""}
    make_project(tmp_path / "project", kept, {
        **plain, **secret, "a.log": "", "build/other": "", "sub/x": "", "sub/data/big": ""})
    new = ["b.log", "build/tracked", "build/new", "data/new", "new", ".mvbox-apply/0", ".git/index"]
    result = play(returning(dict.fromkeys(new, "text")), "--exclude", "data", "--include",
                  "build/deep/asked", "--include", "test/.env", "--include", "docs")
    assert sent(mvbox, result) == {*kept, *plain}
    assert sorted(result["withheld_inputs"]) == sorted(secret)
    assert changed(result) == ["build/tracked", "new"]
    policy = mvbox.events(result, "task.start")[0]["policy"]
    assert (policy["exclude"], policy["include"][-1]) == (["data"], "docs")


def test_tokens_leave_gits_files_and_its_programs_do_not_run(mvbox, play, tmp_path):
    project = make_project(tmp_path / "project", {"a": ""})
    git(project, "remote", "add", "origin", "https://me:hunter2@example.com/a.git")
    git(project, "config", "http.https://example.com/.extraheader", "AUTHORIZATION: hunter2")
    git(project, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    write_files(project, {".git/logs/HEAD": "pull https://hunter2@example.com/a.git\n"})
    result = play("", "--keep-inputs", "always")
    record = Path(mvbox.environment["MVBOX_HOME"], "audit", result["id"])
    kept = b"".join(file.read_bytes() for file in record.iterdir())
    assert b"url = https://example.com/a.git" in kept and b"hunter2" not in kept
    assert sorted(result["withheld_inputs"]) == [".git/config", ".git/logs/HEAD"]
    assert not (tmp_path / "ran").exists()


def test_gitignore_holds_outside_a_repository_and_in_a_part_of_one(mvbox, play, tmp_path):
    write_files(tmp_path / "plain", {".gitignore": "*.o", "a.o": "", "a.c": ""})
    make_project(tmp_path / "project", {".gitignore": "*.o\nscratch/", "part/a.c": ""},
                 {"part/a.o": "", "scratch/own/.gitignore": "*.o", "scratch/own/a.c": ""})
    for folder, files in [("plain", {".gitignore", "a.c"}), ("project/part", {"a.c"}),
                          ("project/scratch/own", {".gitignore", "a.c"})]:
        result = play(returning({"b.o": "", "b.c": ""}), folder=folder)
        assert (sent(mvbox, result), changed(result)) == (files, ["b.c"])


def test_what_a_submodule_tracks_goes_in_whatever_the_project_ignores(mvbox, play, tmp_path):
    library = make_project(tmp_path / "library", {"lib/core.c": ""})
    project = make_project(tmp_path / "project", {".gitignore": "lib/"}, {"lib/built": ""})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    files = sent(mvbox, play(""))
    assert "vendor/lib/core.c" in files and "lib/built" not in files


def test_what_could_reach_the_host_is_held(play, tmp_path):
    make_project(tmp_path / "project",
                 {"check": "", "etc": "-> /etc", "inner": "-> src", "src/a": ""},
                 {".git/hooks/pre-commit": "-> ../../check", ".npmrc": "token"})
    held = {"check": "run", ".envrc": "run", ".git/config": "[core]\nfsmonitor=run\n", "a\x1b": "",
            ".npmrc": "", "absolute": "-> /task/check", "src/up": "-> ../..", ".vscode": "-> src",
            "detour": "-> src/top/..", "passwd": "-> etc/passwd", "leak": "-> .npmrc"}
    free = {"src/top": "-> ..", "through": "-> ./inner/a", "Makefile": "all:", "config": "plain"}
    result = play(returning({**held, **free}))
    assert {change["path"]: bool(change["held"]) for change in result["changes"]} == {
        **dict.fromkeys(held, True), **dict.fromkeys(free, False)}
    assert "result.autorun" in rules_of(result)


def test_link_that_became_a_folder_and_a_name_that_is_not_utf8(play, tmp_path):
    make_project(tmp_path / "project", {".gitignore": "*.o", "link": "-> src", "src/a": ""})
    result = play("entry(b'link', kind=FOLDER); entry(b'link/a'); entry(b'z.o'); entry(b'\\xff')\n"
                  "entry(b'never-sent', kind=DELETED)")
    assert changed(result) == ["link", "link/a", "\ufffd"]
    assert base64.b64decode(result["changes"][2]["path_base64"]) == b"\xff"


@pytest.mark.parametrize("script", [
    "entry(b'a'); entry(b'a')",
    "entry(b'l', b'/etc', SYMLINK); entry(b'l/passwd')",
    "entry(b'file/inner')",
    "entry(b'l', b'a\\0/../..', SYMLINK)",
    "entry(b'l', b'a' * 5000, SYMLINK)",
    "entry(b'file', b'bytes', DELETED)",
])
def test_changes_that_make_no_tree_are_a_fault(play, tmp_path, script):
    write_files(tmp_path / "project", {"file": ""})
    result = play(script)
    assert (result["status"], result["changes"]) == ("guest_fault", [])


@pytest.mark.parametrize("arguments, words", [
    (["--workspace", "absent"], "cannot use 'absent' as the --workspace folder"),
    (["--workspace", ".", "--disk", "64K"], "raise --disk"),
    (["--exclude", "a"], "add --workspace"),
    (["--policy", "policy", "--workspace", "."], "would go beyond this"),
])
def test_mistakes_are_refused_before_the_start(mvbox, tmp_path, arguments, words):
    write_files(tmp_path, {"large": "x" * 100_000, "policy": "version: 1\nin: [large]"})
    assert words in mvbox.result(*arguments, "true")["error"]["message"]
