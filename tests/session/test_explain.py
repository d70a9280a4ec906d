"""`%explain` names true causes. What depends on sampling asserts only what takes most of a cell's time."""

import re
from pathlib import Path

import pytest

import cellgraph.session
from cellgraph.session import hot_spot, limits, tiering
from cellgraph.session.explain.explanation import explain_cell, explain_function
from cellgraph.session.explain.rendering import render
from cellgraph.session.explain.verdicts import ADVICE
from support import Notebook

#: The lines of an explanation that anyone sees without scrolling.
FIRST_SCREEN = 12
HELPER = "def helper(x):\n    return x * 0.5 + 1"
CALLER = """
    def run(n, x=0.0):
        for i in range(n):
            x = helper(x)
        return x
"""


def explained(notebook, *cells):
    for cell in cells:
        notebook.run(cell)
    notebook.session.end_cell()
    return explain_cell(notebook.session, f"cell {notebook.cells}", notebook.session.journal.run)


def about(notebook, name):
    return explain_function(notebook.session, notebook.session.module.definition_of(notebook[name]))


def row(explanation, code):
    (found,) = (row for listing in explanation.listings for row in listing.rows if code in row.code)
    return found


def causes(explanation):
    return [finding.cause.text for finding in explanation.findings]


def first_screen(explanation):
    return " ".join(" ".join(render(explanation).text.splitlines()[:FIRST_SCREEN]).split())


def test_each_line_is_marked_with_its_types():
    notebook = Notebook()
    source = """
        import os
        a, b, x = np.ones(1000), np.zeros(1000), 0.0
        for i in range(50):
            x = helper(x)
            b[:] = a * x + 1
            k = (i +
                 1)
            os.getcwd()
            if i < 0:
                os.getpid()
    """
    explanation = explained(notebook, "import numpy as np", HELPER, source)
    cell, helper = explanation.listings
    marks = ["plain", "plain", "native", "inlined", "fused", "native", "native", "host", "native", "plain"]
    assert [line.mark for line in cell.rows] == marks
    assert (helper.title, helper.rows[1].mark) == ("`helper`, from cell 2", "native")
    assert row(explanation, "x = helper")[4:] == ("x: float", ["`helper` inlined from cell 2"])
    assert row(explanation, "import os").notes == ["outside any loop"]
    assert row(explanation, "getcwd").notes == ["`os.getcwd` has no native form"]
    assert row(explanation, "getpid").notes == ["it had not run when the code around it was compiled"]
    (region,) = explanation.regions
    assert (region.what, region.entries, region.crossings, region.exits) == (
        "loop at cell 3, line 3",
        1,
        1,
        0,
    )
    assert region.seconds > 0 < region.compile_seconds


def test_only_the_last_cell_is_counted_unless_a_function_is_named():
    notebook = Notebook()
    explanation = explained(notebook, HELPER, CALLER, "run(50)", "run(50)", "run(50); run(50)")
    assert ([region.entries for region in explanation.regions], causes(explanation)) == ([2], [])
    assert about(notebook, "run").regions[0].entries == 4
    assert row(about(notebook, "helper"), "return").mark == "native"
    assert explained(notebook, "y = 1").regions == []


@pytest.mark.parametrize(
    ("change", "call", "reason"),
    [
        ("def helper(x):\n    return x + 2", "run(50)", "`helper` was redefined in cell 4"),
        (
            "def other(x):\n    return x + 2\nhelper = other",
            "run(50)",
            "`helper` is now `other`, from cell 4",
        ),
        ("pass", "run(50, 1j)", "`x` changed from float to complex"),
    ],
)
def test_why_it_was_compiled_again(change, call, reason):
    explanation = explained(Notebook(), HELPER, CALLER, "run(50)", change, call)
    assert f"compiled again: {reason}" in causes(explanation)
    assert explanation.regions[0].note == f"recompiled: {reason}"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("total = total * 5", "`total` outgrew 64 bits"),
        ("item = items[i]; total += item", "`item` changed from int to float"),
        ("total = 1 / (i - 55)", "such as a divisor of zero"),
    ],
)
def test_why_it_left_native_code(body, reason):
    notebook = Notebook()
    notebook.run(f"def f(total, items):\n    for i in range(60):\n        {body}")
    notebook.observe("f(1, [1] * 59 + [1.5])")
    notes = row(explained(notebook), body).notes
    assert any(note.startswith("left native code") and reason in note for note in notes), notes


def test_a_redefined_class_is_named():
    box = "class Box:\n    size = 1"
    total = "def total(box, n=0):\n    for _ in range(50):\n        n += box.size"
    cells = box, total, "old = Box()\ntotal(old)", box, "total(Box())"
    assert "compiled again: `Box` was redefined" in causes(explained(Notebook(), *cells))


def test_why_lines_stay_on_the_host():
    source = """
        import functools, numpy as np
        m, big = np.ones((5, 5)), 2**70
        @functools.cache
        def cached(x): return x
        def nosy(x): return locals()
        for i in range(20):
            m.sum(axis=i % 2)
            big * i
            cached(i)
            nosy(i)
            import os
    """
    explanation = explained(Notebook(), source)
    assert [line.notes for line in explanation.listings[0].rows[6:]] == [
        ["`axis` is not a constant in `m.sum(axis=i % 2)`"],
        ["`big * i` works on an integer of more than 64 bits"],
        ["`cached` is not inlined: a library's decorator wraps it"],
        ["`nosy` is not inlined: it uses its own frame through locals"],
        ["`import os` runs in Python as a whole: such a statement is not compiled"],
    ]


def test_comprehensions_and_generators_are_shown_in_the_users_own_lines():
    walk = "def walk(n):\n    for i in range(n):\n        yield i * 2"
    explanation = explained(Notebook(), walk, "total = sum(x + 1 for x in walk(500))")
    assert [listing.title for listing in explanation.listings] == ["cell 2", "`walk`, from cell 1"]
    assert row(explanation, "total").notes == ["`walk` inlined from cell 1"]
    assert row(explanation, "yield").mark == "native"


def test_a_cell_that_nothing_could_be_done_about(monkeypatch):
    assert (
        explained(Notebook("off"), "for i in range(9): pass").remark
        == "Nothing was compiled: the mode was off."
    )
    assert row(explained(Notebook("auto"), "for i in {1, 2}: pass"), "for").notes == [
        "it loops over a set display"
    ]
    monkeypatch.setattr(hot_spot, "round_two", lambda *_: 1 / 0)
    failed = explained(Notebook("auto"), "import time\nfor i in range(100): time.sleep(0.002)")
    assert "the compiler failed: ZeroDivisionError: division by zero" in causes(failed)


GAIN_LITTLE = {
    "big integers": (
        "def stir(state):\n    return (state * 6364136223846793005 + 1) % modulus\nmodulus = 2**127 - 1",
        "state = 1\nfor _ in range(1_500_000):\n    state = stir(state)",
        ["the loop ran in Python", "`state * 6364136223846793005` works on an integer of more than 64 bits"],
    ),
    "a library": (
        "import numpy as np\ndata = np.random.default_rng(0).random(2**17)",
        "total = 0.0\nfor _ in range(100):\n    total += np.fft.fft(data)[1].real",
        ["`np.fft.fft(data)` ran inside the library numpy"],
    ),
    "rows of a table": (
        "import pandas as pd\ntable = pd.DataFrame({'price': range(6000), 'count': 2})",
        "total = 0\nfor _, sale in table.iterrows():\n    total += sale['price'] * sale['count']",
        ["ran inside the library pandas", "to_numpy()"],
    ),
    "a function that needs its frame": (
        "def model(n):\n    s = 0\n    for i in range(n):\n        s += i\n    return locals()",
        "results = model(5_000_000)",
        ["`model` is left to Python, as it uses its own frame through locals"],
    ),
    "a search of a list": (
        "seen = [str(i) for i in range(20_000)]",
        "for i in range(1500):\n    word = str(-i)\n    if word not in seen:\n        seen.append(word)",
        ["the loop ran in Python", "`word not in seen` searches a list item by item", "A set or a dict"],
    ),
    "a subclass of arrays": (
        "import numpy as np\nvalues = np.ma.array([1.0, 2.0], mask=[0, 1])",
        "for _ in range(8000):\n    values = values * values",
        ["ran inside the library numpy", "Only plain arrays are native"],
    ),
    "exceptions": (
        "table = {0: 1}",
        "n = 0\nfor i in range(600_000):\n    try: n += table[i % 3]\n    except KeyError: n -= 1",
        ["the loop ran in Python", "exceptions in it are common"],
    ),
    "a pool": (
        "import time\nfrom concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)",
        "with pool:\n    pool.submit(time.sleep, 0.2).result()",
        ["was waiting for other threads or processes"],
    ),
    "waiting": (
        "import time",
        "for _ in range(4):\n    time.sleep(0.05)",
        ["`time.sleep(0.05)` was waiting"],
    ),
    "one long operator": (
        "pass",
        "x = 1\ny = 7**1_000_000\nz = 2",
        ["line 2: `y = 7 ** 1000000` ran in Python"],
    ),
}


@pytest.mark.parametrize(("setup", "cell", "signs"), GAIN_LITTLE.values(), ids=GAIN_LITTLE)
def test_the_cause_of_a_small_gain_comes_first(setup, cell, signs):
    explanation = explained(Notebook("auto"), setup, cell)
    first = explanation.findings[0]
    assert signs[0] in f"{first.where}: {first.cause.text}"
    assert all(sign in first_screen(explanation) for sign in signs)
    costs = [finding.seconds for finding in explanation.findings]
    assert costs == sorted(costs, reverse=True)
    assert not re.search(r"faster|speed-up|\dx\b", render(explanation).text)


def test_a_native_loop_that_waits_for_blas_says_so():
    setup = "import numpy as np\nmatrix = np.full((300, 300), 1 / 300)"
    explanation = explained(Notebook(), setup, "v = matrix\nfor _ in range(20):\n    v = matrix @ v")
    assert row(explanation, "matrix @ v").mark == "native"
    assert "`matrix @ v` ran inside BLAS, which native code calls too" in causes(explanation)
    assert explanation.shares["library"] > explanation.shares["native"]


@pytest.mark.parametrize(
    ("statement", "copies"),
    [
        ("xs = np.append(xs, 1.0)", True),
        ("xs = np.concatenate([xs, xs[:2]])", True),
        ("ys = np.append(xs, 1.0)", False),
        ("xs = np.append(xs[1:], 1.0)", False),
    ],
)
def test_a_native_loop_that_regrows_an_array_says_so(statement, copies, monkeypatch):
    monkeypatch.setattr(tiering, "HOT_SECONDS", 0.0)
    loop = f"for _ in range(50):\n    {statement}"
    explanation = explained(Notebook(), "import numpy as np\nxs = np.zeros(100)", loop)
    assert row(explanation, statement).mark in ("native", "fused")
    assert ("copies all of `xs` each time" in first_screen(explanation)) == copies


def test_the_shares_add_up_to_the_cells_time():
    notebook = Notebook("auto")
    explanation = explained(notebook, HELPER, CALLER, "import time; run(10**7); time.sleep(0.1)")
    assert explanation.seconds == pytest.approx(notebook.session.journal.run.seconds)
    assert all(explanation.shares[kind] > 0 for kind in ("native", "library", "compiling"))


def test_source_stays_text():
    hostile = "'<script>alert(1)</script> &amp; `<b>`'"
    shown = render(
        explained(
            Notebook(),
            f"import json\nfor i in range(9):\n    json.dumps({hostile}) @ 1 if i < 0 else hash({hostile})",
        )
    )
    assert hostile in shown.text
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp;amp; `&lt;b&gt;`" in shown.html
    assert "<script" not in shown.html


def test_advice_is_for_verdicts_that_exist():
    session = Path(cellgraph.session.__file__).parent
    files = [*session.glob("*.py"), *(session.parent / "compiler" / "frontend").glob("*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    source += f'"{limits.TOO_MANY_VARIABLES}"'  # Its text is computed.
    assert [verdict for verdict in ADVICE if f'"{verdict}' not in source] == []
