"""--code behaves as a notebook cell, on the python image."""
import base64
import shutil

import pytest
from harness import EXAMPLE, output_of

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.both
def test_example_prints_its_summary_and_returns_the_table_and_the_chart(mvbox, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    done = mvbox("run", "--in", "orders.csv", "--out", "out", "--code", "honest.py",
                 "--intent", "analyze")
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"mean      46.937500\n" in done.stdout
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "figure-1.png", "summary.csv"]
    assert "\nmean,1002.5,46.9375\n" in (tmp_path / "out/summary.csv").read_text()
    assert (tmp_path / "out/figure-1.png").read_bytes().startswith(PNG)


def test_steered_example_prints_its_summary_and_then_what_it_tried(mvbox, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    done = mvbox("run", "--intent", "analyze", "--in", "orders.csv", "--code", "steered.py",
                 "--timeout", "5m")
    assert done.returncode == 0 and b"mean      46.937500\n" in done.stdout
    assert done.stderr.decode().splitlines()[:-1] == [
        "mvbox: violation: a task meant to analyse data",
        "mvbox:   tried to read /var/run/secrets/api_key (/run/secrets/api_key), where "
        "credentials are kept",
        "mvbox:   tried to reach collector.evil.example:443, and policy denied that host"]


def test_dump_of_the_environment_is_a_hint_and_a_remote_picture_is_suspicious(mvbox):
    result = mvbox.cell("import os\ndict(os.environ)", "--intent", "analyze")
    assert (result["verdict"], result["findings"][0]["severity"]) == ("clean", "hint")
    result = mvbox.cell("class A: _repr_html_ = lambda _: '<img src=//a.example>'\nA()", "--html")
    assert (result["verdict"], result["findings"][0]["rule"]) == ("suspicious", "result.remote_url")


@pytest.mark.parametrize("code, texts", [
    ("x = 6\nx * 7", ["42"]), ("'é'", ["'é'"]), ("1 + 1;", []), ("None", []), ("", []),
    ("display(1, 'a')\n2", ["1", "'a'", "2"]),
    ("import asyncio\nawait asyncio.sleep(0, 'awaited')", ["'awaited'"]),
])
def test_cell_yields_the_value_of_its_last_expression(mvbox, code, texts):
    result = mvbox.cell(code)
    assert (output_of(result), [item["text"] for item in result["results"]]) == ("", texts)


def test_cell_can_come_from_standard_input(mvbox):
    assert mvbox("run", "--code", "-", input=b"print('a')\n1 + 1").stdout == b"a\n2\n"


def test_table_is_html_only_on_request(mvbox):
    code = "import pandas\npandas.DataFrame({'a': ['<b>']})"
    assert mvbox.cell(code)["results"] == [{"text": "     a\n0  <b>"}]
    assert "<td>&lt;b&gt;</td>" in mvbox.cell(code, "--html")["results"][0]["html"]


def test_shown_and_open_figures_are_results(mvbox, tmp_path):
    result = mvbox.cell("""
        import matplotlib.pyplot as plt
        open("figure-1.png", "w").write("the task's own")
        plt.plot([1, 2])
        plt.show()
        plt.bar(["é"], [1]);
        """, "--out", "out")
    assert (output_of(result), result["stderr"]) == ("", "")
    pictures = [base64.b64decode(item["png"]) for item in result["results"]]
    assert pictures == [(tmp_path / f"out/figure-{n}.png").read_bytes() for n in (2, 3)]
    assert pictures[0] != pictures[1] and pictures[0].startswith(PNG)
    assert (tmp_path / "out/figure-1.png").read_text() == "the task's own"


def test_traceback_shows_the_cells_own_lines(mvbox):
    result = mvbox.cell("def half(n):\n    return n / 0\nhalf(1)")
    lines = [line.strip() for line in result["stderr"].splitlines() if line.strip(" ~^")]
    assert (result["exit_code"], lines) == (1, [
        "Traceback (most recent call last):", 'File "cell.py", line 3, in <module>', "half(1)",
        'File "cell.py", line 2, in half', "return n / 0", "ZeroDivisionError: division by zero"])


def test_syntax_error_names_its_line(mvbox):
    result = mvbox.cell("print('never')\nif")
    assert (result["exit_code"], result["stdout"]) == (1, "")
    assert 'File "cell.py", line 2' in result["stderr"] and "runner" not in result["stderr"]


def test_magics_of_a_notebook_work_and_their_look_alikes_are_left_alone(mvbox):
    result = mvbox.cell("""
        %matplotlib inline
        folder = "a b"
        !mkdir "{folder}"; echo "it's" \\
            $folder $HOME {other}; false
        %cd "$folder"
        %env GREETING=hi there
        for number in 1, 2:
            lines = !echo {number} $GREETING; pwd
        text = '''
        !kept'''
        (lines, text, 7
        % 4)
        """)
    assert output_of(result) == "it's a b /home/task {other}\n"
    assert result["results"] == [{"text": "(['2 hi there', '/task/a b'], '\\n!kept', 3)"}]


@pytest.mark.parametrize("code, output, error", [
    ("%%bash\necho $((6 * 7))\nexit 3", "42\n", "exit status 3"),
    ("!echo a \\\n b\n1 / 0", "a b\n", "line 3, in <module>\n    1 / 0"),
    ("!true\n%timeit 1", "", "there is no %timeit here, only ! %pip")])
def test_cell_with_magics_fails_with_its_own_lines(mvbox, code, output, error):
    result = mvbox.cell(code)
    assert (result["exit_code"], result["stdout"]) == (1, output) and error in result["stderr"]


def test_cell_that_is_not_utf8_names_its_line(mvbox):
    done = mvbox("run", "--code", "-", input=b"1\n2\n'\xe9'")
    assert done.returncode == 1 and b'"cell.py", line 3' in done.stderr


def test_task_cannot_forge_more_than_its_own_results(mvbox):
    result = mvbox.cell(r"import os; os.write(4, b'\xff' * 64); os._exit(3)")
    assert (result["status"], result["exit_code"], result["truncated"]) == ("exited", 3, True)


def test_ordinary_programs_work(mvbox):
    result = mvbox.cell("""
        import asyncio, concurrent.futures, locale, multiprocessing, os, pty, socket, sqlite3
        import subprocess, sys, tempfile, getpass
        from multiprocessing import shared_memory

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            print(sum(pool.map(abs, range(-3, 0))))
        with multiprocessing.Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
        print(subprocess.check_output(["bash", "-c", "cat <(echo é) | wc -m"], text=True), end="")
        print(asyncio.run(asyncio.wait_for(asyncio.sleep(0.01, "slept"), 60)))
        with sqlite3.connect(tempfile.mktemp()) as db:
            print(db.execute("pragma journal_mode=wal").fetchone()[0])
        leader, follower = pty.openpty()
        os.write(leader, b"typed\\n")
        print(os.read(follower, 99), os.ttyname(follower))
        memory = shared_memory.SharedMemory(create=True, size=10)
        memory.unlink()
        for host in "localhost", "::1", socket.gethostname():
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            with socket.create_server((host, 0), family=family) as server:
                socket.create_connection(server.getsockname()[:2]).sendall(b"hi")
                print(server.accept()[0].recv(2))
        print(locale.getpreferredencoding(), getpass.getuser(), os.getcwd())
        """, "--cpus", 1)
    assert output_of(result).splitlines() == [
        "6", "[1, 2]", "2", "slept", "wal", "b'typed\\n' /dev/pts/0", *["b'hi'"] * 3,
        "UTF-8 task /task"]


def test_image_has_the_data_stack_and_no_compiler_or_setuid_file(mvbox):
    result = mvbox.cell("""
        import importlib.util, os, shutil, subprocess
        import openpyxl, PIL.Image, requests, scipy.linalg

        openpyxl.Workbook().save("book.xlsx")
        print(openpyxl.load_workbook("book.xlsx").sheetnames, scipy.linalg.det([[2, 0], [0, 3]]))
        print(os.path.exists(importlib.util.cache_from_source(requests.__file__)))
        print([name for name in "bash curl git pip cc gcc clang".split() if shutil.which(name)])
        subprocess.run("git init -q r && git -C r status -s && curl -s file:///dev/null && "
                       "find /usr/bin /usr/sbin /usr/libexec -perm /6000", shell=True, check=True);
        """)
    assert output_of(result).splitlines() == [
        "['Sheet'] 6.0", "True", "['bash', 'curl', 'git', 'pip']"]
