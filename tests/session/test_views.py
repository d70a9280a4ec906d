import ast
import re

import pytest

from cellgraph.compiler.ir.text import to_text
from cellgraph.session.counters import COUNTERS
from cellgraph.session.views.functions import module_view
from cellgraph.session.views.requests import CannotShow
from cellgraph.session.views.stages import STAGES, cell_sections, text_of
from support import Notebook

CALLER = """
    def orbit(x, n=10):
        for _ in range(n):
            x += 0.01 * force(x)
        return x
"""
CLASS = """
    class Spring:
        def pull(self, x):
            return force(x)
        @staticmethod
        def rest(x):
            return x + 1
        @classmethod
        def make(cls, x):
            return x + 2
    spring = Spring()
"""


@pytest.fixture
def notebook():
    notebook = Notebook()
    notebook.run("def force(x):\n    return -4.0 * x")
    notebook.run(CALLER)
    return notebook


def show_module(session):
    return module_view(session).text


def titles(text):
    return re.findall(r"^# (.*)", text, re.MULTILINE)


def shown_cell(notebook, source, stage="round2"):
    session, pieces = notebook.session, []
    session.begin_cell()
    for statement in ast.parse(source).body:
        tree = ast.Module([statement], [])
        pieces.append((session.prepare(compile(tree, "<cell 9>", "exec"), tree, "exec"), tree))
        exec(pieces[-1][0], notebook.namespace)
    return text_of(cell_sections(session, "cell 9", pieces, session.journal.run, stage))


def rows(notebook):
    return [re.split(r"  +", row) for row in show_module(notebook.session).splitlines()[1:]]


def test_round_one_inlines_only_within_the_cell(notebook):
    notebook.run("def near(x):\n    return x + 1\ndef both(x):\n    return near(x) + force(x)")
    shown = notebook.graph("both", "round1")
    assert "@force" in shown
    assert "@near" not in shown
    assert "near, inlined from cell 3" in shown


def test_round_two_follows_the_live_binding_before_anything_has_run(notebook):
    shown = notebook.graph("orbit")
    assert titles(shown) == ["orbit, from cell 2: a preview, for arguments of unknown type"]
    assert "force, inlined from cell 1" in shown.partition("native region")[2]
    notebook.run("def force(x):\n    return -9.0 * x")
    assert "force, inlined from cell 3" in notebook.graph("orbit")


def test_a_call_is_specialised_but_not_made(notebook):
    notebook.run("seen = []\ndef note(x, *rest, scale=2.0):\n    seen.append(x)\n    return x * scale")
    shown = notebook.graph("note(seen.append('argument') or 1j, 2, 3)")
    assert notebook["seen"] == ["argument"]
    assert "%x: complex" in shown
    assert "%scale: float" in shown
    assert "host" not in notebook.graph("orbit(1.0)")


def test_a_function_argument_and_a_closure_are_inlined(notebook):
    notebook.run("def twice(f):\n    def both(x):\n        return f(f(x))\n    return both\ng = twice(force)")
    notebook.run("def apply(f, x):\n    return f(x)")
    shown = notebook.graph("apply(g, 1.0)")
    assert shown.count("force, inlined from cell 1") >= 1
    assert "host" not in shown
    assert "force, inlined from cell 1" in notebook.graph("g")


def test_what_is_shown_is_what_ran(notebook):
    notebook.run("orbit(1.0, 100)")
    (region,) = notebook.regions
    assert region.entries
    title = "# orbit, from cell 2: the loop at line 2, as compiled"
    assert notebook.graph("orbit") == f"{title}\n{to_text(region.program.graph)}"
    assert "fmul" in notebook.graph("orbit", "llvm")


def test_only_functions_that_are_still_referred_to_follow(notebook):
    notebook.run("def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)")
    notebook.run("def key(x):\n    return fib(x)")
    notebook.run("def main(xs):\n    return force(1.0), sorted(xs, key=key)")
    found = [title.partition(",")[0] for title in titles(notebook.graph("main([1])"))]
    assert found == ["main", "still referred to: key", "still referred to: fib"]
    assert len(titles(notebook.graph("fib(3)"))) == 1


@pytest.mark.parametrize(
    "text", ["Spring.pull", "spring.pull", "spring.pull(1.0)", "Spring.rest(1)", "spring.make(1)", "cached"]
)
def test_methods_and_wrapped_functions(notebook, text):
    notebook.run(CLASS)
    notebook.run("import functools\ncached = functools.cache(Spring.rest)")
    assert re.match(r"# Spring\.\w+, from cell 3", notebook.graph(text))


@pytest.mark.parametrize("stage", STAGES)
def test_looking_changes_nothing_and_shows_no_address(notebook, stage):
    notebook.run("def main(x):\n    print(sorted([x], key=lambda v: -v))\n    return orbit(x)")
    before = dict(COUNTERS), show_module(notebook.session)
    shown = notebook.graph("main(1.0)", stage)
    assert (COUNTERS, show_module(notebook.session)) == before
    assert not any(definition.known_calls for definition, _ in notebook.session.module.reachable())
    assert notebook.graph("main(2.0)", stage) == shown
    assert " at 0x" not in shown
    assert str(id(notebook.namespace)) not in shown


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nothing", "unknown name 'nothing'; choose from force, orbit, walk"),
        ("force.nothing", "unknown name 'force.nothing'; choose from force, orbit, walk"),
        ("len", "len is not a function from a cell or from your own files; choose from force, orbit, walk"),
        ("force(nothing)", "bad arguments for force: NameError: name 'nothing' is not defined"),
        ("force(1, 2)", "bad arguments for force: TypeError: too many positional arguments"),
        ("walk", "walk has no graph: it is a generator or coroutine"),
    ],
)
def test_bad_requests(notebook, text, message):
    notebook.run("def walk():\n    yield 1\n_ = _4 = walk")
    with pytest.raises(CannotShow) as caught:
        notebook.graph(text)
    assert str(caught.value) == message


def test_a_cell_shows_the_regions_that_ran_in_it(notebook):
    notebook.run("for i in range(100): pass")
    shown = shown_cell(notebook, "x = orbit(1.0, 100)\nfor i in range(100): x += i")
    assert titles(shown) == [
        "orbit, from cell 2: the loop at line 2, as compiled",
        "cell 9: the loop at line 2, as compiled",
    ]


def test_a_cell_without_regions_is_previewed_with_its_functions(notebook):
    notebook.run("z = 2.0")
    source = "def used(x): return force(x)\ndef unused(x): return x\ny = used(z)"
    shown = shown_cell(notebook, source)
    assert [title.partition(":")[0] for title in titles(shown)] == ["cell 9", "unused, from cell 9"]
    assert "force, inlined from cell 1" in shown
    for stage in ("lowered", "round1", "python"):
        found = titles(shown_cell(notebook, source, stage))
        assert found == ["cell 9", "used, from cell 9", "unused, from cell 9"]
    assert [row[:2] for row in rows(notebook)][2:] == [["used", "1"], ["unused", "1"]]


def test_the_module_lists_versions_while_they_are_held(notebook):
    notebook.run("orbit(1.0, 100)\nold = force")
    notebook.run("def force(x):\n    return x")
    assert notebook.regions[0].entries
    assert rows(notebook) == [
        ["force", "1", "cell 1", "superseded, still held as old", "inlined"],
        ["orbit", "1", "cell 2", "current", "yes"],
        ["force", "2", "cell 4", "current", "no"],
    ]
    notebook.run("force = old")
    assert [row[3] for row in rows(notebook)] == ["current", "current"]


def test_methods_are_superseded_with_their_class(notebook):
    notebook.run(CLASS)
    notebook.run("first = spring")
    notebook.run(CLASS)
    assert [row[3] for row in rows(notebook)[2:]] == 3 * ["superseded, still held"] + 3 * ["current"]
    notebook.run("del first")
    assert [row[1] for row in rows(notebook)[2:]] == 3 * ["2"]
