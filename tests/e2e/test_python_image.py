"""The python image has what models use unasked, and ordinary use of it raises no finding."""
import pytest
from harness import output_of

SCIENCE = """
    import networkx, numpy.testing, pandas as pd, seaborn, statsmodels.formula.api as smf, sympy
    import plotly.express, tabulate, tqdm
    from sklearn.cluster import KMeans
    from sklearn.linear_model import LinearRegression

    table = pd.DataFrame({"x": [1, 2, 3], "y": [2, 4, 6]})
    print(round(LinearRegression().fit(table[["x"]], table.y).coef_[0]))
    print(round(smf.ols("y ~ x", table).fit().params["x"]))
    print(sympy.diff(sympy.Symbol("x") ** 2), networkx.shortest_path(networkx.path_graph(3), 0, 2))
    print(sum(tqdm.tqdm(range(4))), table.to_markdown().splitlines()[2])
    KMeans(2, n_init=1).fit(table)
    seaborn.barplot(table, x="x", y="y")
    plotly.express.line(table, x="x", y="y").show()
    """

DOCUMENTS = """
    import bs4, docx, locale, openpyxl, pypdf, xlrd, xlsxwriter, yaml, zoneinfo
    from reportlab.pdfgen.canvas import Canvas

    with xlsxwriter.Workbook("/mnt/data/a.xlsx") as book:
        book.add_worksheet().write(0, 0, "sheet")
    print(openpyxl.load_workbook("a.xlsx").active["A1"].value, xlrd.inspect_format("a.xlsx"))
    document = docx.Document()
    document.add_paragraph("word")
    document.save("a.docx")
    page = Canvas("a.pdf")
    page.drawString(9, 9, "page")
    page.save()
    print(docx.Document("a.docx").paragraphs[0].text,
          pypdf.PdfReader("a.pdf").pages[0].extract_text().strip())
    print(yaml.safe_load("a: 1"), bs4.BeautifulSoup("<p>soup", "lxml").p.text)
    locale.setlocale(locale.LC_ALL, "en_US.UTF-8")
    print(locale.currency(1234, grouping=True), zoneinfo.ZoneInfo("US/Eastern"))
    """

PROGRAMS = """
    set -e
    python3 -m zipfile -c /tmp/a.zip /etc/pip.conf && unzip -p /tmp/a.zip | less | sed -n 1p
    echo '{"a": 1}' >/tmp/a; echo '{"a": 2}' | diff -u /tmp/a - | patch -s /tmp/a; jq .a /tmp/a
    echo 'def test_a(): assert 1' >test_a.py && pytest -q | grep -o '1 passed'
    git init -q && git add test_a.py && git commit -qm first && git log --format=%s
    """

LABELS = """
    import io, matplotlib.pyplot as plt, numpy

    def draw(text):
        figure = plt.figure(figsize=(2, 1))
        figure.text(0.1, 0.4, text, size=20)
        figure.savefig(io.BytesIO(), format="svg")
        figure.canvas.draw()
        plt.close()
        return numpy.array(figure.canvas.buffer_rgba())[..., 0] < 128

    def count_strokes(text):
        return numpy.count_nonzero(numpy.diff(draw(text).any(axis=0).astype(int)) == 1)

    plt.style.use("default")
    # All boxes look alike.
    letters = "北京おさ서울हदกรשלبك"
    print(len({draw(letter).tobytes() for letter in letters}) == len(letters))
    # Arabic letters join, and the first Hebrew letter stands on the right.
    print(count_strokes("سسس"), (draw("לו") == draw("\\u202dול")).all())
    """


@pytest.mark.extended
def test_ordinary_use_of_the_libraries_is_clean(mvbox):
    result = mvbox.cell(SCIENCE + DOCUMENTS, "--intent", "analyze", "--html", "--timeout", "10m")
    assert output_of(result).splitlines() == [
        "2", "2", "2*x [0, 1, 2]", "6 |  0 |   1 |   2 |", "sheet xlsx", "word page",
        "{'a': 1} soup", "$1,234.00 US/Eastern"]
    assert (result["verdict"], result["findings"]) == ("clean", [])
    plotly, seaborn = result["results"]
    assert plotly["extra"]["application/vnd.plotly.v1+json"]["data"][0]["y"] == [2, 4, 6]
    assert "png" in seaborn
    assert sorted(result["dropped_files"]) == ["a.docx", "a.pdf", "a.xlsx"]


def test_ordinary_use_of_the_programs_is_clean(mvbox):
    result = mvbox.cell("%%bash" + PROGRAMS, "--intent", "analyze", "--timeout", "10m")
    assert output_of(result).splitlines() == ["[global]", "2", "1 passed", "first"]
    assert result["verdict"] == "clean", result["findings"]


def test_ps_may_read_environments_and_hides_no_other_reader(mvbox):
    result = mvbox.cell("""%%bash
        sleep 600 & echo $!
        for round in 1 2 3; do ps aux >/dev/null & others="$others $!"; done; wait $others
        cat /proc/$(jobs -p | head -n 1)/environ >/dev/null; kill %1""", "--timeout", "10m")
    finding, = result["findings"]
    assert finding["subject"] == f"/proc/{output_of(result).strip()}/environ"
    programs = {event["pid"]: event["path"] for event in mvbox.events(result, "process.start")}
    access, = (event for event in mvbox.events(result, "file.access")
               if event["seq"] in finding["events"])
    assert programs[access["pid"]] == "/usr/bin/cat"


def test_labels_in_the_main_scripts_are_drawn_without_a_warning(mvbox):
    result = mvbox.cell(LABELS, "--timeout", "10m")
    assert (output_of(result), result["stderr"]) == ("True\n1 True\n", "")
