"""Past its limits the compiler leaves code to CPython before doing the costly work, and says so."""

import pytest

import oversized
from cellgraph.compiler.ir import inspection
from cellgraph.compiler.passes.inline import MAX_NODES
from cellgraph.session import limits
from cellgraph.session.explain.explanation import explain_cell, explain_function
from cellgraph.session.explain.rendering import render
from support import Notebook, assert_same_as_cpython


@pytest.fixture
def sizes(monkeypatch, drafts):
    """Of every graph that is made."""
    seen = []
    monkeypatch.setattr(inspection, "pass_inspectors", [])
    monkeypatch.setattr(inspection, "inspectors", [lambda graph: seen.append(len(list(graph.body.walk())))])
    return seen


def explanation_after(cells):
    stock, ours = Notebook("off"), Notebook()
    assert [ours.observe(cell) for cell in cells] == [stock.observe(cell) for cell in cells]
    ours.session.end_cell()
    if function := ours.session.module.definition_of(ours.namespace.get("f")):
        explanation = explain_function(ours.session, function)
    else:
        explanation = explain_cell(ours.session, "it", ours.session.journal.run)
    return " ".join(render(explanation).text.split())


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (oversized.long_loop(2000, 30), limits.TOO_LONG),
        (oversized.long_function(2000, 30), "too long"),
        (oversized.long_expression(500, 30)[:1], "nested too deeply"),
        (
            ["def f(x):\n for _ in 'ab':\n" + "".join(f"  v{k} = x\n" for k in range(301)), "f(1)"],
            limits.TOO_MANY_VARIABLES,
        ),
    ],
    ids=["loop", "function", "expression", "variables"],
)
def test_it_is_refused_without_being_lowered(cells, reason, sizes):
    assert reason in explanation_after(cells)
    assert max(sizes, default=0) < 100


@pytest.mark.parametrize(
    "cells",
    [oversized.deep_nesting(90, 200), oversized.call_chain(200, 4), oversized.inlining_tree(40, 3)],
    ids=["nesting", "chain", "tree"],
)
def test_what_is_compiled_of_it_stays_small(cells, sizes):
    assert_same_as_cpython(*cells)
    assert max(sizes) < 4 * MAX_NODES


def test_a_long_function_still_has_its_short_loop_compiled(sizes):
    source = oversized.long_function(2000)[0].replace(" return", " for i in range(99): x += i\n return")
    assert_same_as_cpython(source, "f(7.5)", fully_native=True)
