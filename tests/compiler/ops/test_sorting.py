"""Sorts that native code does itself, and their neighbours that it must leave to CPython."""

import pytest

from support import Bytecode, assert_same_as_cpython

SETUP = Bytecode("""
    import random
    import numpy as np
    draw = random.Random(1)
    KINDS = [
        lambda: draw.random(),
        lambda: draw.choice([0, 0.0, -0.0, False, 1, 1.0, True, np.int64(1), np.float64(0), -np.inf]),
        lambda: draw.choice([2.0**53, np.int64(2**53), np.int64(2**53 + 1), 2**53 + 1, 5]),
        lambda: draw.choice([draw.random(), draw.random(), np.nan]),
        lambda: (draw.random(), None),
        lambda: (draw.choice([0.0, -0.0, 0.5]), draw.random()),
        lambda: draw.choice([(), (draw.random(),)]),
    ]
    cases = [[kind() for _ in range(n)] for n in (0, 7, 8, 9, 31, 64, 131) for kind in KINDS]
    cases += [[(0.5, None)] * 9, [*range(99)], [*range(99, 0, -1)], [*range(20), (1.0,)]]
    out = []
""")


@pytest.mark.parametrize(
    "statement",
    [
        "r = sorted(xs)",
        "r = xs; xs.sort(reverse=True)",
        "r = sorted(range(len(xs)), key=lambda n: xs[n])",
        "r = sorted(range(len(xs)), key=lambda n: xs[n], reverse=True)",
    ],
)
def test_the_order_is_cpythons(statement):
    ours = assert_same_as_cpython(
        SETUP, f"for xs in cases:\n    {statement}\n    out.append(r)", "out, cases"
    )
    assert {"sorted", "list.sort"} & ours.native_ops
