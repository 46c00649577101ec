"""mvbox diff and mvbox apply, on changes that are written here in version 1 of their format."""
import itertools
import os
import shutil
import signal
import subprocess

import pytest
from harness import PATIENCE, shown_on_a_terminal, wait_until
from projects import contents, git, write_files
from records import Home

pytestmark = pytest.mark.native

BEFORE = {"edited": "one\n", "old/deleted": "gone\n", "file": "f\n", "folder/inner": "i\n",
          "link": "-> edited"}
AFTER = {"edited": "two\n", "new/deep/added": "new\n", "file/inner": "f2\n", "folder": "i2\n",
         "link/inner": "l\n"}
RENAMES = "renameat,renameat2"


def encode_version(text):
    if text is None:
        return "0\0" "0\0"
    mode, text = ("120000", text[3:]) if text.startswith("-> ") else ("100644", text)
    return f"{mode}\0{len(text.encode())}\0{text}"


class Review:
    def __init__(self, mvbox, folder):
        self.home, self.folder = Home(mvbox, folder / "home"), folder
        self.mvbox, self.project = self.home.mvbox, folder / "project"

    def prepare(self, before, after, held=(), version=1, cut=None):
        """Makes the project, and the record "task". Returns what the project holds."""
        self.project.mkdir()
        write_files(self.project, before)
        paths = sorted({*before, *after})
        text = f"mvbox-changes\0{version}\0{self.project}\0{len(paths)}\0" + "".join(
            f"{path}\0{'a hook' if path in held else ''}\0{encode_version(before.get(path))}"
            f"{encode_version(after.get(path))}" for path in paths)
        self.home.record("task", {"type": "attach", "name": "changes", "text": text[:cut]})
        return contents(self.project)

    def tree(self, files):
        shutil.rmtree(self.folder / "expected", ignore_errors=True)
        write_files(self.folder / "expected", files)
        return contents(self.folder / "expected")

    def apply(self, *arguments, status=0):
        done = self.mvbox("apply", "task", *arguments)
        assert done.returncode == status, done.stderr
        return done.stderr.decode()

    def apply_under(self, *fault):
        """The guardian holds the streams open, so it has ended too when this returns."""
        return self.mvbox.having(wrapper=["strace", "-o", "/dev/null", *fault])("apply", "task")

    def reset(self, files):
        shutil.rmtree(self.project)
        write_files(self.project, files)


@pytest.fixture
def review(mvbox, tmp_path):
    return Review(mvbox, tmp_path)


def test_files_folders_and_links_trade_places_and_a_second_apply_does_nothing(review):
    review.prepare(BEFORE, AFTER)
    (review.project / "edited").chmod(0o600)
    (review.project / "folder/empty").mkdir()
    assert "applied 9 changes" in review.apply()
    assert contents(review.project) == review.tree(AFTER)
    assert (review.project / "edited").stat().st_mode & 0o777 == 0o600
    assert "applied 0 changes" in review.apply()


@pytest.mark.parametrize("files, words", [
    ({"edited": "eno\n"}, "'edited' has changed since"),
    ({"old/deleted": "mine\n"}, "'old/deleted' has changed since"),
    ({"new/deep/added": "mine\n"}, "'new/deep/added' already exists"),
    ({"folder/mine": "mine\n"}, "'folder' is to become a file"),
    ({"new": "-> ../outside"}, "'new' is not a folder"),
])
def test_nothing_is_applied_over_the_users_own_changes(review, tmp_path, files, words):
    review.prepare(BEFORE, AFTER)
    (tmp_path / "outside").mkdir()
    write_files(review.project, files)
    before = contents(review.project)
    said = review.apply(status=125)
    assert words in said and "nothing was applied" in said
    assert (contents(review.project), contents(tmp_path / "outside")) == (before, {})


def test_held_file_waits_for_trust_and_paths_choose_among_the_rest(review):
    after = {"a/one": "1", "ab": "2", "tools/hook": "3"}
    review.prepare({}, after, held=["tools/hook"])
    review.apply("a")
    assert contents(review.project) == review.tree({"a/one": "1"})
    assert "held back 'tools/hook': a hook" in review.apply("tools/hook", "./ab")
    assert contents(review.project) == review.tree({"a/one": "1", "ab": "2"})
    assert "'tools' is not among the changes" in review.apply("--trust", "tools", status=125)
    assert "'absent' is not among the changes" in review.apply("absent", status=125)
    review.apply("--trust", "tools/hook")
    assert contents(review.project) == review.tree(after)


@pytest.mark.parametrize("calls, fault", [
    (RENAMES, "signal=KILL"), ("unlinkat", "signal=KILL"), ("mkdirat", "signal=KILL"),
    (RENAMES, "error=ENOSPC"), ("syncfs", "error=ENOSPC"),
])
def test_fault_at_any_step_leaves_all_or_nothing(review, calls, fault):
    before, after = review.prepare(BEFORE, AFTER), review.tree(AFTER)
    for step in itertools.count(1):
        done = review.apply_under("-e", f"trace={calls}", "-e",
                                  f"inject={calls}:{fault}:when={step}")
        if done.returncode == 0:
            break
        assert done.returncode in (-signal.SIGKILL, 125), done.stderr
        # Only the cleaning up after the commit removes anything.
        assert contents(review.project) == (after if calls == "unlinkat" else before), step
        review.reset(BEFORE)
    assert step > 2 and contents(review.project) == after


def test_guardian_outlives_a_kill_of_the_whole_process_group(review):
    before = review.prepare(BEFORE, AFTER)
    words = review.mvbox.having(wrapper=[
        "strace", "-o", "/dev/null", "-e", f"trace={RENAMES}",
        "-e", f"inject={RENAMES}:signal=STOP:when=9"]).words("apply", "task")
    process = subprocess.Popen(words, env=review.mvbox.environment, stdout=subprocess.PIPE,
                               start_new_session=True)
    review.mvbox.started.append(process)
    wait_until((review.project / "file").is_dir)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate(timeout=PATIENCE)
    assert contents(review.project) == before


def kill_with_guardian(review, step):
    """The guardian is killed as it takes its name, and mvbox at a rename."""
    done = review.apply_under("-f", "-e", f"trace={RENAMES},prctl",
                              "-e", "inject=prctl:signal=KILL",
                              "-e", f"inject={RENAMES}:signal=KILL:when={step}")
    assert done.returncode == -signal.SIGKILL
    assert (review.project / ".mvbox-apply/journal").exists()


@pytest.mark.parametrize("step", [3, 9, 13])
def test_next_apply_recovers_when_the_guardian_is_killed_too(review, step):
    review.prepare(BEFORE, AFTER)
    kill_with_guardian(review, step)
    assert "applied 9 changes" in review.apply()
    assert contents(review.project) == review.tree(AFTER)


def test_recovery_spares_a_file_that_was_edited_since(review):
    review.prepare({"a": "1", "b": "1"}, {"a": "2", "b": "2"})
    kill_with_guardian(review, 5)
    (review.project / "a").write_text("my own work")
    assert "move 'a' aside" in review.apply(status=125)
    (review.project / "a").rename(review.project / "mine")
    review.apply()
    assert contents(review.project) == review.tree({"a": "2", "b": "2", "mine": "my own work"})


def test_journal_that_came_with_the_project_is_not_obeyed(review):
    review.prepare({}, {"a": "1"})
    write_files(review.project, {".mvbox-apply/0": "hook",
                                 ".mvbox-apply/journal": f"mvbox-apply 1 1\0-{'0' * 16}planted\0"})
    assert "cannot use its journal" in review.apply(status=125)
    assert os.listdir(review.project) == [".mvbox-apply"]


def test_full_disk_leaves_nothing(review):
    before = review.prepare(BEFORE, {**AFTER, "zz": "x" * 300_000})
    script = """set -e; cp -a project saved; mount -t tmpfs -o size=256k tmpfs project
        cp -a saved/. project; "$@" || echo $?; cp -a project left"""
    cramped = review.mvbox.having(wrapper=["unshare", "-rm", "sh", "-c", script, "sh"])
    done = cramped("apply", "task")
    assert (done.stdout, contents(review.folder / "left")) == (b"125\n", before)
    assert b"nothing was applied: cannot write 'zz': No space left" in done.stderr


def test_patch_is_exact_and_has_nothing_that_a_terminal_obeys(review):
    after = {**AFTER, "a [b]*\x1b\n.txt": "red \x1b[31m\n", "bidi": "\u202eevil\n",
             "dos": "line\r\n", "return": "hidden\rshown\n", "binary": "\0\1\2",
             ".gitattributes": "* -diff\n"}
    del after["link/inner"]  # git applies no patch to a path beyond a link
    review.prepare(BEFORE, {**after, ".git/hooks/pre-commit": "touch \x1bran\n"})
    patch = review.mvbox("diff", "task").stdout
    assert b"\x1b" not in patch and b"\rshown" not in patch and patch.isascii()
    assert b"-one\n+two\n" in patch and b"+line\r\n" in patch
    assert patch.startswith(b"# .git/hooks/pre-commit becomes:\n#   touch \\x1bran\n")
    git(review.project, "apply", "--whitespace=nowarn", input=patch)
    assert contents(review.project) == review.tree(after)


def test_terminal_shows_escapes_and_stat_counts_lines(review):
    review.prepare({"notes": "one\n"}, {"notes": "\x1b]52;c;eA==\x07\n"})
    shown = shown_on_a_terminal(lambda terminal: review.mvbox("diff", "last", stdout=terminal))
    assert "+\\x1b]52;c;eA==\\x07\r\n" in shown
    assert b" notes | 2 +-\n" in review.mvbox("diff", "task", "--stat").stdout


@pytest.mark.parametrize("after, options, words", [
    ({"a": "text"}, {"version": 2}, "newer format"),
    ({"a": "text"}, {"cut": -1}, "are damaged"),
    ({"../a": "text"}, {}, "are damaged"),
])
def test_changes_that_cannot_be_read_are_refused(review, after, options, words):
    review.prepare({}, after, **options)
    assert words in review.apply(status=125)


def test_changes_are_checked_and_pruned_with_their_record(review):
    review.prepare({}, {"a": "good"})
    file = review.home.folder("task") / "changes"
    file.write_bytes(file.read_bytes().replace(b"good", b"evil"))
    assert "(altered)" in review.apply(status=125)
    review.home.audit("prune", "--max-size", "0")
    assert not file.exists() and "(pruned)" in review.apply(status=125)
    assert contents(review.project) == {}
