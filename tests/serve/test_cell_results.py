"""The cells of a served sandbox: their results as E2B's SDKs take them, and their languages."""
import json

import pytest
from e2b_client import CODE_PORT
from makers import copy_node
from operating import tenant


def run(sandbox, code, **fields):
    """What the cell printed, its results, and its error's name and value."""
    reply = sandbox("POST", "/execute", {"code": code, **fields}, CODE_PORT).having(200)
    lines = list(map(json.loads, reply.body.splitlines()))
    printed = "".join(line["text"] for line in lines if line["type"] == "stdout")
    errors = [(line["name"], line["value"]) for line in lines if line["type"] == "error"]
    return printed, [line for line in lines if line["type"] == "result"], errors


@pytest.fixture(scope="module")
def sandbox(module_operator):
    module_operator.serve(tenant("ann", images=["python"]))
    return module_operator.client("ann").create("python")


def test_values_have_the_forms_that_the_sdks_expect(sandbox):
    text, listing, table = run(sandbox, """
        import pandas
        display("a", [1, {"b": float("nan")}])
        pandas.DataFrame({"n": [1, 2], "day": pandas.to_datetime(["2020-01-02", None])})
        """)[1]
    assert (text["text"], listing["json"]) == ("a", [1, {"b": None}])
    assert table["data"] == {"n": [1, 2], "day": ["2020-01-02T00:00:00", None]}


def test_figure_is_described_as_a_chart(sandbox):
    chart = run(sandbox, """
        import matplotlib.pyplot as plt
        figure, axes = plt.subplots(1, 5)
        axes[0].plot(["a", "b"], [1, 2], label="line")
        axes[0].set_ylabel("Time (s)")
        axes[1].barh(["a", "b"], [3, 3])
        axes[2].pie([1, 3], labels=["a", "b"])
        axes[3].boxplot([[1, 2, 3, 4, 50]])
        axes[4].scatter([1], [2]);
        """)[1][0]["chart"]
    line, bar, pie, box, scatter = charts = chart["elements"]
    assert [it["type"] for it in [chart, *charts]] == [
        "superchart", "line", "bar", "pie", "box_and_whisker", "scatter"]
    assert (line["x_scale"], line["y_unit"]) == ("categorical", "s")
    assert line["elements"] == [{"label": "line", "points": [["a", 1], ["b", 2]]}]
    assert [(it["label"], it["value"]) for it in bar["elements"]] == [("a", 3), ("b", 3)]
    assert [it["angle"] for it in pie["elements"]] == [90, 270]
    assert box["elements"] == [{"label": "1", "min": 1, "first_quartile": 2, "median": 3,
                                "third_quartile": 4, "max": 4, "outliers": [50]}]
    assert scatter["elements"][0]["points"] == [[1, 2]]


def test_bash_cells_share_one_shell(sandbox):
    def bash(code, **fields):
        return run(sandbox, code, language="bash", **fields)

    assert bash("x=é; f() { echo $x $A $PWD; }; cd /tmp; f", env_vars={"A": "a"}) == (
        "é a /tmp\n", [], [])
    assert bash("f; (exit 3)") == ("é /tmp\n", [], [("ExitStatus", "3")])
    for code in "kill -INT $$; echo no", "g() { kill -INT $$; echo no; }; while :; do g; done":
        assert bash(code) == ("", [], [("ExitStatus", "130")])
    bash("set -euo pipefail")
    assert bash("echo $UNSET; false | true") == ("\n", [], [])
    assert bash("echo $x")[0] == "é\n"


def test_javascript_cells_share_one_node(operator):
    root = operator.folder / "root"
    copy_node(root, "bin")
    operator.mvbox("image", "import", root, "node")
    operator.serve(tenant("ann", images=["node"]))
    sandbox = operator.client("ann").create("node")
    contexts = sandbox("GET", "/contexts", port=CODE_PORT).having(200).json
    assert [context["language"] for context in contexts] == ["python", "javascript"]

    def js(code, **fields):
        printed, results, errors = run(sandbox, code, language="js", **fields)
        return printed, [result["text"] for result in results], errors

    assert js("import {sep} from 'path'\nlet x = [sep]; console.log(1); x") == (
        "1\n", ["[ '/' ]"], [])
    assert js("await Promise.resolve(x + process.env.A)", env_vars={"A": "a"}) == ("", ["/a"], [])
    assert js("throw new TypeError(process.env.A)") == ("", [], [("TypeError", "")])

    text = "\nimport a from 'b';\nimport('c')"
    assert js(f"`{text}` // import d from 'e'") == ("", [text], [])
    js("""const fs = require('fs'); fs.mkdirSync('node_modules/esm', {recursive: true})
        fs.writeFileSync('node_modules/esm/package.json', '{"exports": {"import": "./a.mjs"}}')
        fs.writeFileSync('node_modules/esm/a.mjs', 'export const a = 1')
        fs.writeFileSync('own.js', 'exports.b = 2')""")
    assert js("""import fs from 'fs'; import crypto from 'crypto'
        import {a, // it's the first
                a as c} from 'esm'
        a + c + (await import('./own')).b + typeof crypto.createHash""") == ("", ["4function"], [])
    (_, cause), = run(sandbox, "let y: number", language="ts")[2]
    assert "TypeScript needs the packages @babel/core" in cause
