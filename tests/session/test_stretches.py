"""Array statements outside loops. The tests of `auto` mode assert decisions, never times."""

import tracemalloc

import pytest

from cellgraph.session import report, stretches
from support import Notebook, assert_same_as_cpython

ARRAYS = "import numpy as np\na = np.arange(1.0, 41.0)\nb = a[::-1].copy()"
LARGE = "import numpy as np\na = np.linspace(1, 2, 3_000_000)"
HELPERS = """
    def bump(x):
        square = x * x
        return square / (1 + square) - 0.5 * x
    def wave(x, gain=2.0):
        return gain * bump(x) + bump(x - 1) * bump(x + 1)
    """


def spots(notebook):
    facts = report.describe(notebook.session)["spots"]
    return [(spot["name"], spot["line"], spot["state"]) for spot in facts if spot["kind"] == "statements"]


def test_a_statement_is_one_region_with_the_helpers_of_other_cells():
    notebook = assert_same_as_cpython(ARRAYS, HELPERS, "c = wave(a) - b\nc.tolist()", fully_native=True)
    (region,) = notebook.regions
    assert {body.graph.name for body in region.program.inlined} == {"wave", "bump"}
    assert spots(notebook) == [("<module>", 1, "native")]


def test_a_last_expression_gives_its_value():
    assert_same_as_cpython(ARRAYS, "(a * b + 1).sum()", "a * 2 - b", fully_native=True)


def test_a_function_is_entered_once_it_has_made_its_arrays():
    notebook = assert_same_as_cpython(
        """
        import numpy as np
        def f(n, scale):
            x = np.array(sorted(range(n)), dtype=float)
            y = x * scale + 1
            z = y * y - x
            print(z[-1])
            grow = lambda: scale
            w = z * z + y
            return w / y
        """,
        "f(30, 0.5).tolist()",
    )
    assert spots(notebook) == [("f", 4, "native"), ("f", 8, "native")]


def test_the_variables_of_a_returning_function_are_never_made():
    notebook = assert_same_as_cpython(
        ARRAYS,
        "class Model:\n def f(self, x):\n  y = abs(x)\n  z = y + self.w\n  return z * y\nm = Model();m.w = b",
        "m.f(a).tolist()",
    )
    (region,) = notebook.regions
    made = [node for node in region.program.graph.body.walk() if node.is_whole_array and not node.build]
    assert len(made) == 1


def test_nor_are_those_of_a_function_that_ends_in_a_store():
    notebook = assert_same_as_cpython(
        ARRAYS,
        "def f(x, out):\n y = abs(x)\n z = y + 1\n out[1:] = (z * 0 + y).sum() - x[1:]",
        "f(a, b)",
        "b.tolist()",
    )
    nodes = [node for region in notebook.regions for node in region.program.graph.body.walk()]
    assert [node.op.name for node in nodes if node.is_whole_array and not node.build] == [
        "numpy.ndarray.sum",
        "py.setitem",
    ]


def test_other_objects_still_die_in_the_frames_order():
    assert_same_as_cpython(
        ARRAYS,
        """
        class Noisy:
            def __init__(self, name): self.name = name
            def __del__(self): print(self.name)
            def f(self, first, x, box):
                y = x * 2 + 1
                taken = box.pop()
                return y * y
        """,
        "Noisy('self').f(Noisy('first'), a, [Noisy('taken')]).sum()",
    )


@pytest.mark.parametrize(
    "cell",
    [
        "c = (a * 2\n     + b[1:]\n     - 1)",
        "(a * 2\n + wave(a) * b[1:])",
        "c, d = a * 2 + b, wave(a) / (a - 3)\nprint(d[2])",
        "with np.errstate(divide='raise'):\n    c = a + 1\n    d = c / (a - 3)\n    e = d + 1",
        "a += b * 2\na[1:] = a[:-1] * missing",
        "def f(x):\n try:\n  y = x * 2 + 1\n  z = y + x[1:]\n except ValueError:\n  return y\nprint(f(a)[3])",
        "def f(x):\n y = x * 2 + 1\n z = y + x[1:]\n return z\nf([*a, 0][0] * np.array(a.tolist()))",
    ],
    ids=["lines", "expression", "warning", "errstate", "name", "handled", "function"],
)
def test_errors_warnings_and_what_they_leave_are_cpythons(cell):
    state = "[(k, v.tolist()) for k, v in globals().items() if type(v) is np.ndarray]"
    assert_same_as_cpython(ARRAYS, HELPERS, "warm = a * b + 1", cell, state)


def test_a_rebound_helper_and_a_new_dtype_are_honoured():
    assert_same_as_cpython(
        ARRAYS,
        HELPERS,
        "def run(x):\n    print((wave(x) + 1).tolist())",
        "run(a); run(a.astype('f4')); run(3.0)",
        "bump = abs\nrun(a)",
    )


def test_an_interrupt_while_compiling_shows_only_the_users_frames(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stretches, "round_two", interrupted)
    notebook = Notebook()
    notebook.run(ARRAYS)
    assert notebook.observe("1\nc = a * b + 1") == ["KeyboardInterrupt() at [('<cell 2>', '<module>', 2)]"]
    assert notebook.observe("a * b + 1") == ["KeyboardInterrupt() at [('<cell 3>', '<module>', 1)]"]
    assert "c" not in notebook.namespace


def test_auto_mode_compiles_a_costly_statement_on_its_first_run():
    notebook = assert_same_as_cpython(LARGE, HELPERS, "c = wave(wave(a))\nc[::999_999].tolist()", mode="auto")
    assert spots(notebook) == [("<module>", 1, "native")]


def test_auto_mode_sees_what_broadcasting_makes_of_small_arrays():
    notebook = Notebook("auto")
    notebook.run("import numpy as np\nx = np.linspace(1, 2, 2500)")
    notebook.run(HELPERS)
    notebook.run("near = wave(x[:, None] - x).sum()")
    assert spots(notebook) == [("<module>", 1, "native")]


def test_auto_mode_does_not_look_at_statements_with_little_to_gain():
    notebook = Notebook("auto")
    for cell in (LARGE, HELPERS, "b = a[:100]\nc = wave(b)\nd = wave(a[:100])\ne = a + 1\nf = wave(2.0)"):
        notebook.run(cell)
    assert not notebook.session.examined


def test_auto_mode_adds_up_the_runs_of_a_cheaper_stretch():
    notebook = Notebook("auto")
    notebook.run("import numpy as np\na = np.linspace(1, 2, 100_000)")
    notebook.run(HELPERS)
    notebook.run("c = wave(a)")
    assert spots(notebook) == []
    notebook.run("sums = [*(wave(a)[0] for _ in range(200))]")
    assert ("wave", 5, "native") in spots(notebook)


def test_a_loop_of_long_iterations_is_profiled_for_one():
    notebook = Notebook("auto")
    notebook.run("import numpy as np\na = np.linspace(1, 2, 1_000_000)")
    notebook.run("for i in range(100):\n    a = (a * a + 1) / (a + 2) * 0.5 + a * 0.25")
    (region,) = notebook.regions
    assert (region.entries, max(region.profile.counts.values())) == (1, 1)


def test_profiling_a_loop_makes_none_of_the_temporaries_that_a_stretch_avoids():
    notebook = Notebook("auto")
    notebook.run("import numpy as np\nx = np.linspace(1, 2, 2500)")
    notebook.run(HELPERS + "def total(x):\n        return wave(x[:, None] - x).sum()")
    notebook.run("first = total(x)")
    tracemalloc.start()
    notebook.run("""
        y = np.linspace(1, 2, 1_000_000)
        for i in range(40):
            last = total(x)
            y = (y * y + 1) / (y + 2) * 0.5 + y * 0.25
        """)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert notebook["last"] == notebook["first"]
    assert any(body.graph.name == "total" for region in notebook.regions for body in region.program.inlined)
    assert peak < 2500 * 2500 * 8
