"""tests/run and its plugins, on a small tree of tests that each test here writes."""
import os
import shutil
import subprocess

import pytest
from harness import BUILD, PATIENCE, TOP

PASSING = "def test_it(): pass\n"


class Tree:
    def __init__(self, top):
        self.top = top
        for name in "run", "pytest.ini", "conftest.py", *(
                f"support/{module}.py" for module in ("harness", "jobs", "sanitizer")):
            self.write(f"tests/{name}", (TOP / "tests" / name).read_text())
        self.write("scripts/with-kvm", '#!/bin/sh\n[ "$1" != --has-hardware ] && exec "$@"\n')
        (top / "build").mkdir()

    def write(self, name, text):
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        (self.top / name).write_text(text)
        (self.top / name).chmod(0o755)

    def run(self, *arguments, wrapper=()):
        done = subprocess.run([*wrapper, self.top / "tests/run", self.top / "build", *arguments],
                              env={"PATH": os.environ["PATH"]}, capture_output=True, text=True,
                              timeout=PATIENCE)
        self.output = done.stdout + done.stderr
        return done.returncode, done.stdout.splitlines()[-1]


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


@pytest.mark.parametrize("status", [0, 5, 125, 130, 255])
def test_only_the_status_0_is_a_success(tree, status):
    tree.write("tests/e2e/test_a.py",
               f"import atexit, os\ndef test_it(): atexit.register(os._exit, {status})\n")
    assert tree.run() == ((1, "1 passed, 1 failed") if status else (0, "1 passed, 0 failed"))


@pytest.mark.parametrize("name, text", [
    ("e2e/test_b.py", "import os\ndef test_it(): os._exit(0)\n"),
    ("e2e/test_b.py", "import pytest\ndef test_it(): pytest.skip()\n"),
    ("e2e/test_b.py", "import absent\n"),
    ("unit/test_empty.c", ""),
    ("unit/test_unbuilt.c", ""),
])
def test_job_that_ran_no_test_fails(tree, name, text):
    tree.write("tests/images/test_a.py", PASSING)
    tree.write("build/unit/test_empty", "#!/bin/sh\n")
    tree.write(f"tests/{name}", text)
    assert tree.run() == (1, "1 passed, 1 failed")


def test_name_that_matches_no_job_fails(tree):
    tree.write("tests/e2e/test_a.py", PASSING)
    assert tree.run("absent") == (1, "0 passed, 0 failed")


@pytest.mark.parametrize("suite, ran", [
    ("test", ["plain"]), ("sdks", ["sdk"]), ("all", ["extended", "plain", "sdk"])])
def test_new_folder_is_found_and_markers_choose_the_suite(tree, suite, ran):
    tree.write("tests/novel/test_a.py", """import pytest
def test_plain(): open("ran-plain", "x").close()
@pytest.mark.sdk
def test_sdk(): open("ran-sdk", "x").close()
@pytest.mark.extended
def test_extended(): open("ran-extended", "x").close()
""")
    assert tree.run(f"--suite={suite}") == (0, f"{len(ran)} passed, 0 failed")
    assert sorted(path.name[4:] for path in tree.top.glob("ran-*")) == ran


def test_report_of_a_confined_process_fails_a_test_that_passed(tree):
    """The planted reports must not reach other jobs, so this run has a /dev/shm of its own."""
    (tree.top / "build/asan").symlink_to(BUILD / "asan")
    tree.write("tests/gateway/test_a.py", """import subprocess, pytest
from harness import BUILD
@pytest.mark.sanitized
@pytest.mark.parametrize("fault", ["heap", "overflow", "null", "abort", "none"])
def test_it(fault): assert subprocess.call([BUILD / "faulty", fault]) == 0 or fault != "none"
""")
    apart = [shutil.which("unshare"), "-rm", "sh", "-c", 'mount -t tmpfs - /dev/shm && "$@"', "sh"]
    assert tree.run("asan", wrapper=apart) == (1, "5 passed, 4 failed"), tree.output
    for words in ["heap-buffer-overflow", "signed integer overflow", "SEGV", "ABRT",
                  "tests/sanitize/faulty.c:3"]:
        assert words in tree.output


def test_only_the_sanitized_programs_have_the_wider_filter():
    programs = [*BUILD.glob("asan/bin/*"), *BUILD.glob("asan/libexec/mvbox/*")]
    assert len(programs) >= 6
    for program in programs:
        assert b"__wrap_seccomp_install" in program.read_bytes()
        assert b"__wrap_" not in (BUILD / program.relative_to(BUILD / "asan")).read_bytes()
