"""Python's own `sum`, `min`, `max`, `any`, `all` and `in`, on arrays."""

import numpy
import pytest
from array_checks import assert_all_native, listed, run
from numpy import inf, nan

from support import assert_same_as_cpython

SUMMARIES = listed("sum(a) | sum(a, 0.5) | min(a) | max(a) | any(a) | all(a)")


def vector(items, dtype="f8"):
    """Too long for its extent to be in its type."""
    return numpy.array(list(items) * 20, dtype)


@pytest.mark.parametrize("dtype", ["f4", "i8", "?"])
def test_a_vector_is_folded_in_pythons_order(dtype):
    assert_all_native(SUMMARIES, (vector([0.1, 7.3, 0, 1e5], dtype)[::-3],))


def test_nans_zeros_and_overflows_are_treated_as_python_treats_them():
    odd = [(nan, 1), (1, nan, 2), (0.0, -0.0), (-0.0, 0.0), (-0.0,), (inf, 1), (inf, -inf), (1e308,), ()]
    ran = run(SUMMARIES, [(vector(items),) for items in [(1, 2), *odd]])
    assert {case.expression for case in ran if case.native} == set(SUMMARIES)
    run(["sum(a)", "sum(a, 300)"], [(vector([n], "u1"),) for n in (1, 200)])


def test_the_sum_of_no_elements_is_the_int_zero():
    source = """
    import numpy as np
    a, out = np.arange(60) / 7, []
    for i in range(300):
        out.append(sum(a[: i % 3 * 20] * 3))
    out
    """
    assert_same_as_cpython(source, fully_native=True)


def test_a_number_is_looked_for_as_numpy_compares_it():
    searches, tenths = ["b in a", "b not in a"], vector([0.1, nan, 0.0], "f4")
    assert_all_native(searches, (tenths.reshape(3, 20), 0.1))
    run(searches, [(a, b) for a in (tenths, tenths[:0]) for b in (0.1, 0.2, -0.0, nan, 1e40)])
    run(searches, [(vector([255, 3], "u1"), b) for b in (3, -1, 259)])
