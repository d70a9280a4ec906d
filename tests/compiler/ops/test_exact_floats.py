"""Floats that native code reaches by another route than CPython's."""

import pytest

from support import Bytecode, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")


def test_round_breaks_ties_by_the_exact_value():
    setup = Bytecode("xs = [n / d for n in range(-60, 60) for d in (8, 200, 2e4, 2e22, 3e-14)]")
    loop = "out = []\nfor x in xs:\n    for n in range(-1, 24):\n        out.append(round(x, n))\nout"
    assert_same_as_cpython(setup, loop, fully_native=True)


def test_a_remainder_is_exact_where_the_quotient_rounds_up_or_is_huge():
    setup = Bytecode("xs = [s * x for s in (1, -1) for x in (0.1, 0.3, 1.0, 2.0, 6.0, 1e-310, 1e17, 1e300)]")
    loop = "out = []\nfor x in xs:\n    for y in xs:\n        out.append((x % y, x // y, x % 2, x // 2))\nout"
    assert_same_as_cpython(setup, loop, fully_native=True)
