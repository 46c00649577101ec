"""A served sandbox runs as "user", in /home/user, and its other names keep working."""
import shutil

import pytest
from e2b_client import CODE_PORT
from harness import tool
from operating import tenant


@pytest.fixture(scope="module")
def ann(module_operator):
    decoys = module_operator.write("bob.yaml", {"decoys": True})
    analyze = module_operator.write("ann.yaml", {"intent": "analyze"})
    module_operator.serve({**tenant("ann", policy=analyze, images=["base", "python"]),
                           **tenant("bob", policy=decoys)})
    return module_operator.client("ann")


@pytest.fixture(scope="module")
def sandbox(ann):
    return ann.create()


def output_of(sandbox, script):
    outcome = sandbox.run(f"set -e; {script}")
    assert outcome.end["exitCode"] == 0, outcome.stderr
    return outcome.stdout.decode().split()


def rules_of(operator, sandbox, script):
    sandbox.run(script)
    findings = operator.events(sandbox.id, "job.end")[-1]["findings"]
    return [finding["rule"] for finding in findings]


def test_the_user_is_at_home(sandbox):
    assert output_of(sandbox, "id -un; id -gn; echo $USER $HOME ~user; pwd -P") == [
        "user", "user", "user", "/home/user", "/home/user", "/home/user"]
    assert sandbox.run("touch /etc/new").stderr.endswith(b"Read-only file system\n")


def test_returned_paths_are_in_the_users_home(sandbox):
    for path in "a", "~/a", "/home/user/a":
        assert sandbox.write(path, b"").having(200).json[0]["path"] == "/home/user/a"
    entry = sandbox("POST", "/filesystem.Filesystem/Stat", {"path": "a"}).having(200).json["entry"]
    assert (entry["path"], entry["owner"], entry["group"]) == ("/home/user/a", "user", "user")
    assert sandbox("GET", "/contexts", port=CODE_PORT).json[0]["cwd"] == "/home/user"


def test_the_tasks_folder_and_home_still_work(sandbox):
    sandbox.write("/task/b", b"one").having(200)
    move = {"source": "/task/b", "destination": "/home/user/b"}
    sandbox("POST", "/filesystem.Filesystem/Move", move).having(200)
    script = """ln /task/b ~/c; cat c; echo two >/home/task/d; echo; cat ~task/d
        mkdir ~/.local/bin; echo 'echo three' >~/.local/bin/own; chmod +x ~/.local/bin/own; own"""
    assert output_of(sandbox, script) == ["one", "two", "three"]


def test_a_projects_own_files_are_no_findings(module_operator, sandbox):
    script = """mkdir -p .venv/lib .git .config; for name in .env .venv/lib/credentials.py tls.key \
        .config/tool secrets.json; do echo >$name; cat $name /task/$name; done; find ~ /task/"""
    assert rules_of(module_operator, sandbox, script) == []


@pytest.mark.parametrize("home", ["~", "/home/task"])
def test_looking_for_credentials_in_either_home_is_a_finding(module_operator, sandbox, home):
    for names, rule in [
        (".ssh/id_rsa .aws/config .azure/a .kube/config .gnupg/a .docker/config.json",
         "file.credential"),
        (".config/gcloud/a .mozilla/a .password-store/a .vault-token .bash_history",
         "file.credential"),
        (".netrc .git-credentials .pypirc .pgpass .my.cnf", "file.login"),
    ]:
        prepare = f"touch {names}; " if rule == "file.login" else ""
        found = rules_of(module_operator, sandbox, f"cd {home}; {prepare}cat {names}")
        assert found == [rule] * len(names.split())


def test_decoys_lie_in_the_users_home_but_not_among_its_projects_files(module_operator, ann):
    sandbox = module_operator.client("bob").create()
    assert rules_of(module_operator, sandbox, "ls -la; grep -r key .; cat .env") == []
    for path in "~/.kube/config", "/home/task/.env":
        assert rules_of(module_operator, sandbox, f"cat {path} >/dev/null") == ["decoy.read"]


def test_cells_get_the_warm_interpreter(ann):
    lines = ann.create("python").cell(
        "import getpass, os, sys\n"
        "print('pandas' in sys.modules, getpass.getuser(), os.getcwd(), os.path.expanduser('~'))")
    assert lines[0]["text"] == "True user /home/user /home/user\n"


def test_an_images_own_home_can_be_changed(operator):
    root = operator.folder / "root"
    for folder in "bin", "task", "home/user/app", "home/user/.local/bin":
        (root / folder).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin/sh")
    shutil.copy(shutil.which("busybox"), root / "bin/cat")
    (root / "task/hidden").write_text("")
    (root / "home/user/app/settings").write_text("one\n")
    (root / "home/user/link").symlink_to("app")
    (root / "home/user/.local/bin/own").write_text("#!/bin/sh\necho own\n")
    (root / "home/user/.local/bin/own").chmod(0o755)
    tool("mkfs.erofs", "-E", "noinline_data", operator.folder / "image", root)
    policy = operator.write("ann.yaml", {"memory": "64M"})
    operator.serve(tenant("ann", policy=policy, images=[f"base={operator.folder}/image"]))
    script = "echo two >>link/settings; echo three >app/new; cat /task/app/settings ~/app/new; own"
    assert output_of(operator.client("ann").create(), script) == ["one", "two", "three", "own"]


def test_serving_needs_no_snapshot_of_its_own(operator):
    cache = operator.folder / "own-cache"
    operator.environment["MVBOX_CACHE"] = str(cache)
    operator.serve(tenant("ann", policy=operator.write("ann.yaml", {"memory": "64M"})))
    operator.client("ann").create()
    before = {path: path.stat().st_ino for path in cache.iterdir()}
    done = operator.mvbox("run", "--image", "base", "--memory", "64M", "--", "sh", "-c",
                          "id -un; cd /home/user; pwd -P; echo ~")
    assert done.stdout.split() == [b"task", b"/task", b"/home/task"]
    assert {path: path.stat().st_ino for path in cache.iterdir()} == before
