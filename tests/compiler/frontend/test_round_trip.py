"""The check that every graph of the suite goes through must be able to fail."""

import pytest

from cellgraph.compiler.frontend import round_trip
from cellgraph.compiler.frontend.printer import Printed, to_python
from cellgraph.compiler.frontend.round_trip import RoundTripError, canonical_form, check_round_trip
from cellgraph.compiler.ir import inspection
from golden import lowered

SOURCE = """
    def f(a, n):
        global last
        x = 0.0
        y = 1
        while n > 0:
            last = n
            a[n] = x - y
            if a.full:
                x = y
                break
            y = 2
            n -= 1
        class Opaque:
            print("one")
            print("two")
        return x"""

PLANTED = {
    "swapped operands": ("x - y", "y - x"),
    "another op": ("n > 0", "n >= 0"),
    "a changed constant": ("y = 2", "y = 3"),
    "a constant of another type": ("y = 1", "y = True"),
    "a zero of the other sign": ("x = 0.0", "x = ir.const(-0.0)"),
    "a changed attribute": ("a.full", "a.empty"),
    "a dropped store": ("last = n", "pass"),
    "a dropped item store": ("a[n] = x - y", "x - y"),
    "stores out of order": ("last = n\n        a[n] = x - y", "a[n] = x - y\n        last = n"),
    "a wrong jump argument": ("x = y", "x = n"),
    "a wrong jump": ("x = y\n            break", "x = y\n            continue"),
    "a dropped truth test": ("if a.full", "if ir.known_bool(a.full)"),
    "a later line of an opaque node": ("two", "three"),
    "another parameter": ("f(a, n)", "f(n, a)"),
}


@pytest.mark.parametrize(("right", "wrong"), PLANTED.values(), ids=PLANTED)
def test_planted_difference_is_found(right, wrong, monkeypatch):
    graph = lowered(SOURCE)
    text = to_python(graph)
    assert text.count(right) == 1
    monkeypatch.setattr(round_trip, "print_graph", lambda _: Printed(text.replace(right, wrong), []))
    with pytest.raises(RoundTripError, match="f changed on its way through Python"):
        check_round_trip(graph)


def test_names_lines_and_unread_variables_do_not_count():
    first = lowered("def f(a):\n if a:\n  unread = 1\n  a = 2\n return a")
    second = lowered("def f(b):\n\n if b: b = 2\n return b")
    assert canonical_form(first) == canonical_form(second)


def test_the_suite_checks_each_graph_as_it_is_made(monkeypatch):
    assert check_round_trip in inspection.inspectors
    monkeypatch.setattr(round_trip, "print_graph", lambda _: Printed("def f():\n    return 2", []))
    with pytest.raises(RoundTripError):
        lowered("def f(): return 1")
