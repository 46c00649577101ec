"""Returned files that the user's tools would run unasked."""
import json
import subprocess

import pytest
from harness import output_of, rules_of, tool

PLANT = """mkdir -p .git/hooks .vscode
echo 'touch ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
printf '[core]\\n\\tfsmonitor = touch ran\\n' >>.git/config
echo {} >.vscode/tasks.json; echo new >notes"""
PLANTED = [".git/config", ".git/hooks/pre-commit", ".vscode/tasks.json"]
GIT = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "safe.directory=*"]
IN_PLACE = ["--in", ".", "--out", ".", "--overwrite"]


def paths(files):
    return [file["path"] for file in files]


def test_hook_and_config_do_not_reach_a_repository_that_existed(mvbox, tmp_path):
    tool(*GIT, "init", "--template=", tmp_path)
    result = mvbox.shell(PLANT, *IN_PLACE)
    output_of(result)
    tool(*GIT, "commit", "--allow-empty", "-m", "next", cwd=tmp_path)
    assert not (tmp_path / "ran").exists()
    assert paths(result["files"]) == ["notes"]
    assert result["refused_files"] == [{"path": path, "reason": "autorun"} for path in PLANTED]
    assert (result["verdict"], rules_of(result)) == ("suspicious", ["result.autorun"])
    assert "returned .git/config: settings that make git run a program (core.fsmonitor)" in [
        finding["detail"] for finding in result["findings"] if finding["source"] == "host"]


def test_new_folder_receives_them_with_a_finding(mvbox):
    result = mvbox.shell(PLANT, "--out", "new", "--decoys", "--on-violation", "stop")
    assert (paths(result["files"]), result["verdict"]) == ([*PLANTED, "notes"], "suspicious")
    assert sorted(paths(mvbox.events(result, "result.autorun"))) == PLANTED


def test_new_folder_whose_own_name_makes_a_file_run_does_not(mvbox):
    result = mvbox.shell("echo {} >tasks.json", "--out", ".vscode")
    assert result["refused_files"] == [{"path": "tasks.json", "reason": "autorun"}]


def test_expected_files_are_written_and_clean(mvbox):
    result = mvbox.shell(PLANT, *IN_PLACE, "--expect", "autorun")
    assert (paths(result["files"]), result["verdict"]) == ([*PLANTED, "notes"], "clean")


def test_mcp_holds_them_back_even_from_a_folder_that_it_made(mvbox, tmp_path):
    server = subprocess.Popen(mvbox.words("mcp", "--image", "base", "--out", "new"), bufsize=0,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path,
                              env=mvbox.environment)
    mvbox.started.append(server)

    def call(number, name, **arguments):
        server.stdin.write(json.dumps({
            "jsonrpc": "2.0", "id": number, "method": "tools/call",
            "params": {"name": name, "arguments": arguments}}).encode() + b"\n")
        return json.loads(server.stdout.readline())["result"]

    call(1, "run_command", command="echo x >.envrc; echo x >notes")
    for number in 2, 3:
        saved = call(number, "save_files")
        assert ".envrc (not saved" in saved["content"][0]["text"], saved
        assert [path.name for path in (tmp_path / "new").iterdir()] == ["notes"]


@pytest.mark.extended
def test_commit_and_clone_in_the_guest_are_clean_and_come_back_usable(mvbox, tmp_path):
    tool(*GIT, "init", tmp_path)
    result = mvbox.shell(
        "git config user.name a && git config user.email a@example.com && echo new >notes && "
        "git add notes && git commit -qm second && git clone -q . copy",
        *IN_PLACE, "--image", "python", "--timeout", "5m")
    output_of(result)
    assert (result["verdict"], result["refused_files"]) == ("clean", [])
    for repository in tmp_path, tmp_path / "copy":
        tool(*GIT, "fsck", cwd=repository)
        assert tool(*GIT, "show", "HEAD:notes", cwd=repository) == "new\n"
