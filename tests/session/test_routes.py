"""Routes spare the interpreter's dispatch, and change nothing that it does."""

import math

import pytest
from fuzz.trial import run_trial
from fuzz.writer import Writer

from cellgraph.session import routes
from cellgraph.session.counters import COUNTERS
from support import assert_same_as_cpython

LOOP = """
class Noisy:
    def __del__(self):
        print("gone")

def run(items):
    a, b, held = 0, 1, None
    for i, x in enumerate(items):
        a, b = b, a
        held = Noisy() if i % 7 == 3 else None
        if x is None:
            continue
        elif i > 40 and type(x) is str:
            break
        a += 10 // x
        print(a)
    return a, b
"""


@pytest.fixture
def written(monkeypatch):
    """The nodes from which routes start."""
    nodes, write = [], routes.route_from
    monkeypatch.setattr(routes, "VISITS", 2)
    monkeypatch.setattr(routes, "route_from", lambda node, plans: nodes.append(node) or write(node, plans))
    return nodes


@pytest.mark.parametrize("late", ["None", "'stop'", "0", "2.5", "[]"])
def test_a_route_performs_the_same_nodes_and_stops_where_a_shortcut_declines(late, written, monkeypatch):
    cells, counts = (LOOP, f"run([1, 2, None] * 15 + [{late}, 3])"), []
    for visits in (math.inf, 2):
        monkeypatch.setattr(routes, "VISITS", visits)
        before = COUNTERS["interpreted_nodes"]
        assert_same_as_cpython(*cells, mode="interpret")
        counts.append((COUNTERS["interpreted_nodes"] - before, bool(written)))
    assert counts == [(counts[0][0], False), (counts[0][0], True)]


def test_generated_sessions_are_the_same_along_routes(written):
    trials = [run_trial(Writer(seed).session(), seed, ways=("interpret",)) for seed in range(12)]
    assert [trial.difference for trial in trials if trial.difference] == []
    assert written
