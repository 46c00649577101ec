"""mvbox exec --code."""
import mvbox as package
from sandboxes import aim_package_at, started


def test_cells_share_variables_and_survive_errors_and_timeouts(mvbox):
    with started(mvbox, "--image", "python", "--workdir", "/tmp", "--start-timeout", "10m") as box:
        def cell(code, *arguments):
            return box.result("--timeout", "5m", *arguments, "--code", "-", input=code.encode())

        done = box.exec("--timeout", "5m", "--code", "-",
                        input=b"import os\nx = 41\nprint(os.getcwd())\nx")
        assert (done.returncode, done.stdout) == (0, b"/tmp\n41\n")
        failed = cell("1 / 0")
        assert (failed["$?"], failed["exception"]["name"]) == (1, "ZeroDivisionError")
        assert "ZeroDivisionError" in failed["stderr"]
        assert cell("while True: pass", "--timeout", "2")["$?"] == 124
        waiting = "import asyncio\nwhile True:\n    await asyncio.sleep(0.1)\n    print('old')"
        assert cell(waiting, "--timeout", "2")["$?"] == 124
        assert cell("import asyncio\nawait asyncio.sleep(1)")["stdout"] == ""
        assert cell("os.mkdir('sub'); os.chdir('sub'); open('own.py', 'w').close()\n"
                    "import own")["$?"] == 0
        outputs = cell("display(x + 1)\nprint('after')")["outputs"]
        assert [output["text"] for output in outputs] == ["42", "after\n"]


def test_cells_from_the_package(mvbox, monkeypatch):
    aim_package_at(mvbox, monkeypatch)
    with package.Sandbox(intent="analyze", timeout="5m", start_timeout="10m") as box:
        box.run_code("x = 41")
        assert (box.run_code("x + 1").text, box.verdict) == ("42", "clean")
    assert package.run(code="1 + 1", timeout="5m").text == "2"
