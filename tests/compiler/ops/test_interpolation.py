"""`np.interp` at one point."""

import numpy
from array_checks import run
from numpy import inf, nan

CALLS = ["numpy.interp(a, b[:d], c[:d])", "numpy.interp(a, b[:d], c[:d], -1, 2.5)"]


def test_any_knots_give_numpys_value_even_out_of_order():
    random, rows = numpy.random.default_rng(0), []
    for trial in range(1500):
        knots, values = random.normal(size=(2, 40)).round(1)
        knots = numpy.sort(knots) if trial % 2 else knots.copy()
        count = int(random.choice([2, 3, 4, 5, 10, 11, 40]))
        for row in (knots, values):
            row[random.integers(count, size=trial % 3)] = random.choice([nan, inf, -inf, 0.0])
        point = random.choice([*knots[:count:3], *random.normal(size=5), nan, inf])
        rows.append((float(point), knots, values.copy(), count))
    assert all(case.native and case.overloads for case in run(CALLS, rows))


def test_too_few_knots_are_left_to_numpy():
    knots = numpy.arange(40)
    run(CALLS, [(1, knots, knots[:n] / 3, count) for n in (40, 30) for count in (5, 1, 0, 40)])
