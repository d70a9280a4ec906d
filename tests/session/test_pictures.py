"""The pictures and differences of `%graph`, and `cellgraph.graph`."""

import ast
import gc
import html
import itertools
import re
from xml.etree import ElementTree

import pytest

import cellgraph
from cellgraph.session.views import drawing, markup
from cellgraph.session.views.dataflow import picture_of
from cellgraph.session.views.functions import module_view
from cellgraph.session.views.listings import difference_of, listing_of
from cellgraph.session.views.requests import CannotShow
from cellgraph.session.views.stages import STAGES, find_call, function_sections
from support import Notebook

HOSTILE = r"""<script>alert("\N{BULLET}")</script> &amp; \\N"""


@pytest.fixture(scope="module")
def notebook():
    notebook = Notebook()
    notebook.run("import numpy as np, os\ndef force(x):\n    return -4.0 * x if x > 0 else x")
    notebook.run(f"""
        def orbit(x, a, n):
            for _ in range(n):
                x += force(x)
                a[:] = a * 0.5 + x
                os.fspath('{HOSTILE}')
    """)
    notebook.run("orbit(1.0, np.ones(100), 20)")
    return notebook


def sections(notebook, text, stage="round2"):
    return function_sections(notebook.session, *find_call(notebook.session, text), stage)


def parts(shown, kind):
    """The class, the text and the extent of each item or box."""
    found = []
    for group in ElementTree.fromstring(shown.svg).iterfind(".//{*}g"):
        if group.get("class").startswith(kind):
            outline = next(shape.get("d") or shape.get("points") for shape in group)
            xs, ys = zip(
                *(map(float, pair) for pair in re.findall(r"([-\d.]+),([-\d.]+)", outline)), strict=True
            )
            text = "\n".join(line.text for line in group.iterfind("{*}text"))
            found.append(
                (group.get("class").rpartition("-")[2], text, (min(xs), min(ys), -max(xs), -max(ys)))
            )
    return found


def test_blocks_nest_and_kinds_differ(notebook):
    shown = picture_of(sections(notebook, "orbit"))
    boxes = {text: extent for _, text, extent in parts(shown, "cluster")}
    nest = [
        "orbit, from cell 2: the loop at line 2, as compiled",
        "loop, line 2",
        "force, inlined from cell 1",
    ]
    nest += ["if, line 3", "then"]
    for outer, inner in itertools.pairwise(nest):
        assert all(a < b for a, b in zip(boxes[outer], boxes[inner], strict=True))
    items = {(kind, text.split(" %")[0].split(",")[0]) for kind, text, _ in parts(shown, "node")}
    assert {("native", "py.mul -4.0"), ("fused", "fused py.mul"), ("host", "py.call")} <= items
    assert any("""'<script>alert("•")</script> &amp; \\\\N'""" in text for _, text, _ in parts(shown, "node"))
    assert "<script" not in shown.html
    assert all(markup.badge(kind, kind) in shown.html for kind in ("native", "fused", "inlined", "host"))
    assert shown.text == notebook.graph("orbit")


@pytest.mark.parametrize("statement", ["x = x * {n} + y", "if x > {n}: x, y = y - {n}, x * y"])
def test_a_large_graph_is_collapsed(statement):
    notebook = Notebook()
    notebook.run(
        "def long(x, y):\n" + "".join(f"    {statement.format(n=n)}\n" for n in range(200)) + "    return x"
    )
    shown = picture_of(sections(notebook, "long", "lowered"))
    assert 20 < len(parts(shown, "node")) <= drawing.MAX_ITEMS
    assert "Collapsed" in shown.html


def test_the_module_shows_callers_and_stale_versions():
    notebook = Notebook()
    notebook.run("def force(x): return x")
    notebook.run("class Body:\n def pull(self): return force(1)\n def step(self): return self.pull()")
    notebook.run("old = force\ndef force(x): return -x")
    shown = module_view(notebook.session, picture=True)
    assert {(kind, text) for kind, text, _ in parts(shown, "node")} == {
        ("stale", "force\nsuperseded, still held as old"),
        ("plain", "force (version 2)"),
        ("plain", "Body.pull"),
        ("plain", "Body.step"),
    }
    assert shown.svg.count('class="edge"') == 2


def test_the_list_has_functions_that_the_collector_has_frozen(notebook):
    gc.freeze()
    assert "orbit" in module_view(notebook.session).text


def test_a_layout_that_fails_or_takes_too_long_is_one_line(notebook, monkeypatch):
    monkeypatch.setattr(drawing, "_LAYOUT", "import no_graphviz")
    with pytest.raises(CannotShow, match=r"^Graphviz failed: ModuleNotFoundError: .*$"):
        module_view(notebook.session, picture=True)
    monkeypatch.setattr(drawing, "_LAYOUT", "import time; time.sleep(60)")
    monkeypatch.setattr(drawing, "_LAYOUT_SECONDS", 0.1)
    with pytest.raises(CannotShow, match="did not lay"):
        module_view(notebook.session, picture=True)


def test_a_region_says_when_it_is_out_of_date():
    notebook = Notebook()
    notebook.run("def step(x):\n    return x + 1")
    notebook.run("def run(x):\n    for _ in range(50):\n        x = step(x)\nrun(0)")
    assert "as compiled\n" in notebook.graph("run")
    notebook.run("old = step\ndef step(x):\n    return x + 2")
    assert "as compiled; out of date, as step was redefined in cell 3" in notebook.graph("run")
    assert "step was redefined in cell 3" in picture_of(sections(notebook, "run")).svg


def test_a_difference_passes_over_numbers_and_types():
    notebook = Notebook()
    notebook.run("def half(x):\n    return x / 2")
    notebook.run("def f(x):\n    return half(x) - x")
    before, after = (sections(notebook, "f(1.0)", stage) for stage in ("round1", "round2"))
    lines = difference_of(before, after).text.splitlines()
    signs = {word: line[0] for line in lines for word in ("@half", "py.truediv", "py.sub") if word in line}
    assert signs == {"@half": "-", "py.truediv": "+", "py.sub": " "}
    assert [line[2:] for line in lines[1:] if line[0] != "-"] == notebook.graph("f(1.0)").splitlines()
    assert difference_of(after, after).text.startswith("# from round2 to round2: 0 lines removed, 0 added")


@pytest.mark.parametrize("stage", STAGES)
def test_highlighting_keeps_the_text(notebook, stage):
    found = sections(notebook, "orbit", stage)
    page = listing_of(found).html
    code = re.search(r"<pre>(.*?)</pre>", page, re.DOTALL)[1]
    assert html.unescape(re.sub(r"</?span[^>]*>", "", code)) == found[0].code
    assert "<span" in code
    assert "<script" not in page


def scaled(x, n=3):
    return x * n


def test_the_graph_of_a_function_outside_any_notebook():
    graph = cellgraph.graph(scaled, 1.5)
    assert "%0: float = py.mul %x, %n" in str(graph)
    assert "x * n" in graph.python()
    assert isinstance(ast.parse(graph.python()).body[0], ast.FunctionDef)
    assert "py.mul" in graph._repr_html_()
    assert "unknown type" in str(cellgraph.graph(scaled))


def test_the_graph_of_text_runs_none_of_its_work(capsys):
    lines = ["\ufeffimport math", "dt = 0.5", "def g(x): return x * dt", "def f(x): return math.sin(g(x))"]
    text = "\r\n".join([*lines, "print(f(1))"])
    assert "global.load name='print'" in str(cellgraph.graph(text))
    specialised = str(cellgraph.graph(text, 2.0))
    assert "g, inlined from the text" in specialised
    assert "%dt: float" in specialised
    assert "host" not in specialised
    assert capsys.readouterr().out == ""
    assert str(cellgraph.graph("  def f(x): return x")) == "# f, from the text\nfunc @f(%x):\n  return %x"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([3], TypeError, "takes a function or source text, not int"),
        ([len], ValueError, "len is not a function from your own files"),
        ([scaled, 1, 2, 3], ValueError, "too many positional arguments"),
        (["x = 1", 2], ValueError, "defines no function"),
        ([""], ValueError, "no statement"),
        (["def f(:"], SyntaxError, "."),
    ],
)
def test_bad_requests_for_a_graph(arguments, error, message):
    with pytest.raises(error, match=message):
        cellgraph.graph(*arguments)
