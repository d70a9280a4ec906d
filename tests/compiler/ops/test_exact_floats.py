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


def test_floats_meet_big_integers_natively():
    setup = Bytecode("import math\nmass = 2 * 10**30 + 1")
    loop = """
    out = []
    for k in range(21, 40):
        x, count = 0.7 * k, math.factorial(k % 25)
        x *= mass
        out.append((x - mass, mass / x, x < mass, k / mass, x / count, 1 / count, count, math.comb(99, k)))
    out
    """
    assert_same_as_cpython(setup, loop, fully_native=True)


def test_a_factorial_may_become_big_and_then_too_big_for_a_float():
    loop = "total = 0.0\nfor k in range(400):\n    total += 0.9**k / math.factorial(k // 2)"
    assert_same_as_cpython("import math", loop, "k, total")


def test_an_integer_that_no_float_holds_does_as_in_cpython():
    setup = Bytecode("bigs = [2**64, 2**1024 - 2**970 - 1] * 6 + [2**1024 - 2**970]")
    texts = ["0.5 * n", "n / 1", "1 / n", "n > 1e308", "n == 2.0**64"]
    assert_same_as_cpython(setup, *(f"for n in bigs:\n    print({text})" for text in texts))
