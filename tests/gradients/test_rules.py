"""Every derivative rule, and seeded compositions of them, against finite differences."""

import os

import pytest
from gradient_cases import PRELUDE, RULES, example, parameters_of, random_program
from gradient_checks import assert_gradient, graphs_only, tape_only

from cellgraph.compiler.gradients import rules
from cellgraph.compiler.ops.derivatives import DERIVATIVES
from support import Notebook

EXHAUSTIVE = bool(os.environ.get("CELLGRAPH_TEST_EXHAUSTIVE"))


@pytest.fixture(scope="module")
def notebook():
    notebook = Notebook("auto")
    notebook.run(
        PRELUDE + "def mixed(r): return np.sum(np.sin(r + np.arange(np.size(r)).reshape(np.shape(r))))"
    )
    return notebook


def test_every_rule_agrees_with_finite_differences(notebook, monkeypatch):
    used, terms_of = set(), rules.terms_of
    monkeypatch.setattr(rules, "terms_of", lambda rule, *rest: used.add(rule.write) or terms_of(rule, *rest))
    for number, (group, case) in enumerate((name, text) for name in RULES for text in RULES[name]):
        names = parameters_of(case)
        notebook.run(f"def f({', '.join(names)}): return mixed({case})")
        with tape_only():
            assert_gradient(
                notebook["f"], *example(names), second_order=EXHAUSTIVE or not number % 8, label=case
            )
        if group != "by their source":
            with graphs_only():
                assert_gradient(notebook["f"], *example(names), label=case)
    # `math.fma` is new in Python 3.13.
    assert {name for name, rule in DERIVATIVES.items() if rule.write and rule.write not in used} <= {
        "math.fma"
    }


@pytest.mark.parametrize("seed", range(1500 if EXHAUSTIVE else 12))
def test_a_random_program_agrees_with_finite_differences(notebook, seed):
    notebook.run(source := random_program(seed))
    assert_gradient(notebook["f"], *example("suQ"), second_order=not seed % 4, label=source)
