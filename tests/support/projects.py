"""Projects to use as workspaces."""
import os
import subprocess

from harness import PATIENCE


def git(folder, *words, **options):
    subprocess.run(["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com",
                    *words], check=True, timeout=PATIENCE, env={"PATH": os.environ["PATH"]},
                   **options)


def write_files(folder, files):
    """A text that begins with "-> " makes a link."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            path.symlink_to(text[3:])
        else:
            path.write_text(text)


def make_project(folder, committed, untracked=None):
    folder.mkdir()
    git(folder, "init", "-q", "--template=", "--initial-branch=main")
    (folder / ".git/hooks").mkdir()
    write_files(folder, committed)
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "-q", "--allow-empty", "-m", "first")
    write_files(folder, untracked or {})
    return folder


def contents(folder):
    """Of all that is in a folder, but git's objects: the bytes and the run bit, or the target."""
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode & 0o100)

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")
            if ".git/objects" not in str(path)}
