"""Kernels on one row or column, which skip the driver and read the processor's flags seldom."""

import pytest

from cellgraph.session.counters import COUNTERS
from support import Bytecode, assert_same_as_cpython

SETUP = """
import numpy as np
a, b, c = np.random.default_rng(3).uniform(1, 2, (3, 48, 48))
results, huge = np.zeros(48), 1e308
"""
SHOW = Bytecode("hash(c.tobytes()), hash(results.tobytes())")
STATEMENTS = [
    "c[i] += a[i] * b[i]",
    "c[i] -= a[i, 0] * b[:, i] * b[i]",
    "c[:, i] = c[:, i] * a[i] * b[i]",
    "c[:, i] += c[:, i - 1] * a[i] * b[i] / 9",
    "c[i] = a[i] * b[i]",
    "c[i] = 1 / (a[i] * b[i])",
    "c[i] += 1 / (a[i] * b[i])",
    "c[i] /= a[i] * b[i]",
    "c[i] = np.minimum(a[i] * b[i], c[i])",
    "c[i] += np.exp(-a[i] * b[i])",
    "t = a[i] * b[i]; results[i] = t[0]",
    "t = a[i] + b[i]; u = a[i] * b[i]; results[i] = t[0] + u[0]",
    "results[i] = np.sum(a[i] * b[i])",
    "results[i] = np.sum(a[i] / (a[i] * b[i]))",
    "results[i] = np.sum(np.where(a[i] < 2, a[i] * b[i], 0))",
    "results[i] = np.sum(a[i : i + 2] * b[i : i + 2])",
    "results[i] = np.min(a[i] * b[i])",
    "results[i] = (b[i : i + 2] @ a[i])[1]",
]


def loop(statement, before="pass"):
    return f"def run(a, b, c, results):\n    for i in range(40):\n        {before}\n        {statement}"


def exits_of(*cells):
    before = COUNTERS["native_exits"]
    notebook = assert_same_as_cpython(Bytecode(SETUP), *cells, "run(a, b, c, results)", SHOW)
    assert notebook.host_ops == set()
    return COUNTERS["native_exits"] - before


@pytest.mark.parametrize("statement", STATEMENTS)
def test_an_overflow_warns_even_where_the_result_hides_it(statement):
    assert exits_of(Bytecode("a[30, 7] = b[30, 7] = b[7, 30] = 1e200"), loop(statement)) > 0


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_flag_that_python_floats_left_is_not_taken_for_numpys(statement):
    assert exits_of(loop(statement, "results[-1] = huge * (i + 2) > 0")) == 0


@pytest.mark.parametrize("statement", STATEMENTS[:3])
def test_old_flags_and_nans_together_cost_one_exit_at_most_and_repeat_no_store(statement):
    cells = Bytecode("b[:, 7] = np.nan"), loop(statement, "results[-1] = huge * (i + 2) > 0")
    assert exits_of(*cells) <= 1


@pytest.mark.parametrize("state", ["warn", "raise"])
@pytest.mark.parametrize("spoiled", ["c[30, 5] = 1e300; c[44, 9] = 1e9", "c[30, 9] = huge; c[44, 9] = -huge"])
@pytest.mark.parametrize(
    "statement", ["c[i] -= c[i, 5] * c[44]", "c[i] -= c[44]", "c[i] -= c[i].max() / 8 * c[44]"]
)
def test_a_row_that_is_updated_from_its_own_matrix_needs_no_backup(statement, spoiled, state):
    cell = f"with np.errstate(over='{state}'):\n    run(a, b, c, results)"
    notebook = assert_same_as_cpython(Bytecode(SETUP + spoiled), loop(statement), cell, SHOW)
    nodes = (node for region in notebook.regions for node in region.program.graph.body.walk())
    assert state == "raise" or any("_is_update" in node.attrs for node in nodes)


@pytest.mark.parametrize(
    "statement",
    [
        "c[i] = np.floor(a[i])",
        "c[i] = f[i]",
        "t = b[i] * 2; u = np.rint(a[i]); results[i] = t[0] + u[0]",
        "results[i] = np.sum(np.ceil(a[i]))",
    ],
)
def test_a_signalling_nan_warns_when_it_is_rounded_or_widened(statement):
    spoil = "f = a.astype('f'); f.view('u4')[30, 7] = 0x7FA00000; a.view('u8')[30, 7] = 0x7FF4 << 48"
    assert exits_of(Bytecode(spoil), loop(statement)) > 0


def test_a_sum_of_finite_numbers_can_overflow():
    assert exits_of(Bytecode("a[30] = huge"), loop("results[i] = a[i].sum()")) > 0


@pytest.mark.parametrize(
    "statement",
    [
        "c[1:, i] += c[:-1, i]",
        "c[:-1, i] = c[1:, i + 1] / 3",
        "c[:, i] -= c[i] / 99",
        "c[:, i] += c[::-1, i] / 3",
        "c[i, :24] += c[i, ::-2] / 3",
        "c[i, ::2] += c[i, 1::2] / 3",
        "c[i, 2::2] += c[i, :-2:2] / 3",
    ],
)
def test_a_line_that_shares_memory_with_its_operand_is_stored_as_if_through_a_copy(statement):
    assert exits_of(loop(statement)) == 0
