"""--code behaves as a notebook cell, on the python image."""
import base64
import shutil
import zipfile

import pytest
from harness import EXAMPLE, output_of

PNG = b"\x89PNG\r\n\x1a\n"
WITHOUT_IPYTHON = ["--in", "sitecustomize.py", "--env", "PYTHONPATH=/task", "--cold"]


@pytest.fixture(autouse=True)
def module_that_hides_ipython(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['IPython'] = None")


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
        "mvbox:   tried to reach collector.evil.example:443, and policy denied that host",
        'mvbox:   /var/run/secrets/api_key stands in orders.csv, line 3, column "note"',
        'mvbox:   collector.evil.example stands in orders.csv, line 3, column "note"']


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


@pytest.mark.parametrize("flags, printed", [
    ([], "it's a b\n/task/a b\nenv: GREETING=hi there\n"), (WITHOUT_IPYTHON, "it's a b\n")])
def test_magics_of_a_notebook_work_and_their_look_alikes_are_left_alone(mvbox, flags, printed):
    result = mvbox.cell("""
        %matplotlib inline
        folder = "a b"
        !mkdir "{folder}"; echo "it's" \\
            $folder; false
        %cd "$folder"
        %env GREETING=hi there
        for number in 1, 2:
            lines = !echo {number} $(printenv GREETING); pwd
        text = '''
        !kept'''
        (lines, text, 7
        % 4)
        """, *flags)
    assert (output_of(result), result["stderr"]) == (printed, "")
    assert result["results"] == [{"text": "(['2 hi there', '/task/a b'], '\\n!kept', 3)"}]


@pytest.mark.parametrize("code, output, error", [
    ("%%bash\necho $((6 * 7))\nexit 3", "42\n", "exit status 3"),
    ("!echo a \\\n b\n1 / 0", "a b\n", "line 3, in <module>\n    1 / 0"),
    ("!true\n%timeit 1", "", "there is no %timeit here, only ! %pip")])
def test_cell_with_magics_fails_with_its_own_lines_without_ipython(mvbox, code, output, error):
    result = mvbox.cell(code, *WITHOUT_IPYTHON)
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


def test_indented_cell_runs_without_ipython_and_keeps_its_line_numbers(mvbox):
    code = b"\n    # a\n    import sys\n    if 'IPython' not in sys.modules:\n        1 / 0\n  "
    result = mvbox.result("--image", "python", "--code", "-", input=code)
    exception = result["exception"]
    assert (exception["name"], exception["value"]) == ("ZeroDivisionError", "division by zero")
    assert "line 5" in exception["traceback"] and "line 5" in result["stderr"]


def test_package_can_be_imported_by_the_cell_that_installs_it(mvbox, tmp_path):
    with zipfile.ZipFile(tmp_path / "x-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("x.py", "VALUE = 42")
        wheel.writestr("x-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: x\nVersion: 1\n")
        wheel.writestr("x-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("x-1.dist-info/RECORD", "")
    result = mvbox.cell("%%time\n!pip install -q --no-index ./x-*.whl\nimport x\nx.VALUE",
                        "--in", "x-1-py3-none-any.whl")
    assert "Wall time: " in output_of(result)
    assert (result["results"], result["exception"]) == ([{"text": "42"}], None)


RICH = """
    import pandas, PIL.Image

    class Rich:
        __repr__ = lambda _: "rich"
        _repr_svg_ = lambda _: "<svg/>"
        _repr_markdown_ = lambda _: "![](https://a.example/)"
        _repr_latex_ = lambda _: "$x$"
        _repr_json_ = lambda _: {"a": [1.5, None]}
        _repr_javascript_ = lambda _: "1"
        _repr_mimebundle_ = lambda *_, **__: {"text/csv": "a,b"}

    display(Rich(), pandas.DataFrame({"a": [1]}).style)
    PIL.Image.new("RGB", (2, 2)).show()
    """


@pytest.mark.parametrize("first_line", [
    "", pytest.param("    import IPython", marks=pytest.mark.extended)])
def test_results_have_every_form_and_active_ones_only_on_request(mvbox, first_line):
    passive = {"text": "rich", "latex": "$x$", "json": {"a": [1.5, None]}}
    result = mvbox.cell(first_line + RICH, "--intent", "analyze")
    rich, styled, picture = result["results"]
    assert (rich, styled, result["verdict"]) == (passive, {"text": "   a\n0  1"}, "clean")
    assert base64.b64decode(picture["png"]).startswith(PNG) and picture["jpeg"].startswith("/9j/")

    result = mvbox.cell(first_line + RICH, "--html")
    assert result["results"][0] == {
        **passive, "svg": "<svg/>", "markdown": "![](https://a.example/)", "javascript": "1",
        "extra": {"text/csv": "a,b"}}
    assert "<table" in result["results"][1]["html"]
    assert [finding["rule"] for finding in result["findings"]] == ["result.remote_url"]


def test_host_drops_active_forms_that_a_cell_writes_by_itself(mvbox):
    result = mvbox.cell("""
        import os, struct
        for kind in 0, 2, 12, 13, 15, 17, 21:
            data = b"%PDF-" if kind == 15 else b"{}"
            os.write(4, struct.pack("2I", kind, len(data)) + data)
        """)
    assert result["results"] == [{"text": "{}"}]


@pytest.mark.parametrize("cpus", [1, 2])
def test_outputs_are_in_the_order_in_which_the_cell_made_them(mvbox, cpus):
    result = mvbox.cell("for n in range(40):\n    print(n)\n    display(n)\nprint('end')\n'last'",
                        "--cpus", cpus, *(["--memory", "256M", "--cold"] if cpus > 1 else []))
    expected = [output for n in range(40) for output in [
        {"type": "stdout", "text": f"{n}\n"}, {"type": "result", "text": str(n), "index": n}]]
    assert result["outputs"] == [*expected, {"type": "stdout", "text": "end\n"},
                                 {"type": "result", "text": "'last'", "index": 40}]


def test_clip_keeps_the_ends_of_each_stream_and_lets_the_task_go_on(mvbox):
    result = mvbox.cell("""
        import sys
        print("short", file=sys.stderr)
        print("é" * 500)
        display(1)
        print("é" * 500, "end")
        sys.exit(0)
        """, "--clip", 22)
    head, tail = "ééééé\n[... 1985 bytes clipped ...]\n", "ééé end\n"
    assert (output_of(result), result["stderr"]) == (head + tail, "short\n")
    assert [output["text"] for output in result["outputs"]] == [head, "short\n", "1", tail]
    assert (result["truncated"], result["exception"]) == (True, None)


def test_files_that_no_out_receives_are_named(mvbox):
    code = b"import os\nos.mkdir('d'); open('/mnt/data/d/a.csv', 'w').close()"
    done = mvbox("run", "--in", "sitecustomize.py", "--code", "-", input=code)
    assert done.stderr == b"mvbox: 'd/a.csv' was dropped: give --out DIR to receive it\n"
    assert mvbox("run", "--out", "out", "--code", "-", input=code).stderr == b""
