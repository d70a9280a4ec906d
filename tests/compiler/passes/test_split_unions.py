"""Variables that start as one kind of thing and go on as an array."""

import pytest

from support import assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

TOTALS = """
import numpy as np
def totals(rows, start=0):
    out = []
    for i in range(len(rows)):
        total = start
        for j in range(i):
            before = total
            total += rows[j] * 2
        out.append(total)
    return out[:2], out[-1].sum(), before is total
"""
SOLVE = """
import numpy as np
def solve(starts):
    ends = []
    for y in starts:
        for i in range(4):
            y = y + 0.01 * np.array([y[1], -y[0]])
        ends.append(y)
    return ends
"""


def test_a_total_that_starts_as_zero_is_native():
    ours = assert_same_as_cpython(TOTALS, "totals(np.arange(36.0).reshape(12, 3))", fully_native=True)
    assert "union.hold" in ours.native_ops


@pytest.mark.parametrize("width", [3, 600])
def test_an_update_that_overflows_warns_and_is_done_once(width):
    run = f"rows = np.ones((12, {width}))\nrows[8:, 1] = 8e307\ntotals(rows)[0][0], totals(rows)[1:]"
    assert_same_as_cpython(TOTALS, run)


@pytest.mark.parametrize("start", ["np.array([k, 1])", "[k, 1]", "(k, 0.5)"])
def test_a_state_that_starts_as_something_else_is_native(start):
    assert_same_as_cpython(SOLVE, f"solve([{start} for k in range(12)])", fully_native=True)


@pytest.mark.parametrize("last", ["[0.5, 1]", "[True, False]", "[1, 2, 3]", "[2**63, 1]", "np.ones(2, 'i1')"])
def test_another_start_gives_what_numpy_gives(last):
    assert_same_as_cpython(SOLVE, f"solve([[k, 1] for k in range(12)] + [{last}])")
