"""Functions that NumPy writes in Python, run as the nodes of their paraphrases."""

import tracemalloc

import numpy
import pytest
from array_checks import assert_all_native, listed, run

from cellgraph.compiler.ir import types
from cellgraph.compiler.ir.op import OPS
from cellgraph.compiler.ops.ndarray.paraphrases import PARAPHRASES
from cellgraph.compiler.passes import paraphrase
from support import assert_same_as_cpython

ON_VECTORS = listed("""numpy.ptp(a) | numpy.average(a) | numpy.average(a, weights=b) | numpy.trapezoid(a, b)
numpy.trapezoid(a, dx=c) | numpy.polyval([1, 2.5, c], a) | numpy.polyval([c, -2, 3], c) | numpy.sinc(a)
numpy.angle(a + 1j * b) | numpy.quantile(a, c) | numpy.percentile(a, 90) | numpy.percentile(a, 100 * c)
numpy.cov(a, b) | numpy.corrcoef(a, b) | numpy.gradient(a) | numpy.gradient(a, c)
numpy.nanmax(a) | numpy.nanmin(a) | numpy.nan_to_num(a) | numpy.digitize(a, numpy.sort(b))
numpy.digitize(c, numpy.sort(b))""")
ON_GRIDS = listed("""numpy.ptp(a, axis=0) | numpy.average(a, axis=1) | numpy.gradient(a, b) | numpy.sinc(a)
numpy.gradient(a, axis=0) | numpy.gradient(a, 2, axis=-1) | numpy.polyval((b, 2, 1), a)""")


def vector(size, seed=0):
    return numpy.random.default_rng([size, seed]).normal(size=size)


def test_vectors_of_any_length_and_stride_give_numpys_bits():
    assert_all_native(ON_VECTORS, (vector(50), vector(50, 1), 0.25))
    rows = [(vector(n), vector(n, 1), c) for n in (2, 3, 9, 130, 700) for c in (0.0, 0.37, 0.5, 0.99)]
    rows += [(vector(90)[::-1], vector(180)[::2], 0.7)] * 2
    ran = run(ON_VECTORS, rows)
    assert sum(case.native for case in ran) > 0.8 * len(ran)


@pytest.mark.parametrize("errors", ["warn", "ignore", "raise"])
def test_odd_vectors_give_numpys_results_warnings_and_errors(errors):
    def spoilt(*items):
        return numpy.concatenate([vector(20)[len(items) :], items])

    odd = [spoilt(numpy.nan), spoilt(numpy.inf), spoilt(numpy.inf, -numpy.inf), spoilt(1e308, -1e308, 1e308)]
    odd += [spoilt(*[0.0, -0.0] * 9), numpy.zeros(20), numpy.ones(20), vector(21), vector(1), vector(0)]
    rows = [row for a in odd for row in [(a, vector(20), 0.5), (vector(20), a, 0.1), (a, a, 0.9)]]
    rows += [(vector(20), vector(20, 1), c) for c in (1.0, -0.1, 1.5, 0.0, numpy.nan, 1 - 2**-53)]
    with numpy.errstate(all=errors, under="ignore"):
        ran = run(ON_VECTORS, rows)
    assert {case.expression for case in ran if case.native} == set(ON_VECTORS)


@pytest.mark.parametrize("shape", [(20, 30), (5, 6, 7)])
def test_grids_give_numpys_bits_and_layout(shape):
    grid = vector(numpy.prod(shape)).reshape(shape).copy()
    assert_all_native(ON_GRIDS, (grid, 0.1))
    odd = [grid.T, grid[:, ::2], grid[:2], grid[:1], grid[:0], grid[:, :0], grid[::-1], grid.astype("f4")]
    run(ON_GRIDS, [(a, 0.3) for a in odd])


def test_underflow_is_reported_from_numpys_own_line():
    with numpy.errstate(under="warn"):
        ran = run(ON_VECTORS, [(vector(20) * 1e-200, vector(20, 1) * 1e-200, 0.25)] * 2)
    assert not all(case.quiet for case in ran)


def test_a_paraphrase_that_this_numpy_does_not_match_is_not_used(monkeypatch):
    op, kinds = OPS["numpy.sinc"], (types.array(types.FLOAT64, (None,)),)
    assert paraphrase._agrees.__wrapped__(op, kinds)
    monkeypatch.setitem(PARAPHRASES, op, lambda np, x: np.sin(np.pi * x) / np.pi / x)
    assert not paraphrase._agrees.__wrapped__(op, kinds)


def test_bins_in_any_other_order_are_numpys():
    bins = [numpy.arange(5.0), numpy.arange(5.0)[::-1], vector(5), numpy.ones(5), vector(1), vector(0)]
    ran = run(["numpy.digitize(a, b)"], [(x, b) for b in bins for x in (1.0, 2.5, numpy.nan)])
    assert any(case.native for case in ran)


@pytest.mark.parametrize(
    "calls",
    [
        ["numpy.percentile(a[:c], [25, 100])", "numpy.quantile(a[:c], (b, 0.5))"],
        ["numpy.nanstd(a[:c])", "numpy.nanvar(a[:c], ddof=1)"],
    ],
)
def test_measures_of_spread(calls):
    assert_all_native(calls, (vector(40), 0.3, 40))
    starts = [(numpy.nan,), (1, numpy.nan), (numpy.inf,), (1e308, -1e308), (0.0, -0.0)]
    odd = [numpy.concatenate([start, vector(40)]) for start in starts]
    run(calls, [(a, b, c) for a in odd for b in (0.0, 1.0, 1.5) for c in (40, 2, 1, 0)])


def test_the_levels_may_be_an_array():
    calls, levels = ["numpy.quantile(a, b)", "numpy.percentile(a, b)"], numpy.array([0.9, 0.25, 1])
    assert_all_native(calls, (vector(40), levels))
    run(calls, [(vector(40), b) for b in (levels, levels[::-1], -levels, levels * 100, levels * numpy.nan)])


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_one_element_is_deleted_or_refused_as_numpy_does(dtype):
    a, deletions = (vector(40) * 9).astype(dtype), ["numpy.delete(a[:c], b)", "numpy.delete(a[:c], -1)"]
    assert_all_native(deletions, (a, 3, 40))
    run(deletions, [(a, b, c) for c in (40, 2, 1, 0) for b in (0, 1, -1, 39, 40, -40, -41, -(2**63))])


def test_an_index_is_unravelled_or_refused_as_numpy_does():
    unravel = ["numpy.unravel_index(a, (b, c))", "numpy.unravel_index(a, (2, b, c))"]
    assert_all_native(
        [*unravel, "numpy.unravel_index(d.argmax(), d.shape)"], (7, 3, 4, vector(40).reshape(5, 8))
    )
    shapes = [(3, 4), (0, 4), (-3, -4), (1, 1), (2**40, 2**40), (2**31, 2**31)]
    run(
        unravel,
        [
            (kind(a), *shape)
            for a in (0, 11, 12, -1, 2**62)
            for shape in shapes
            for kind in (int, numpy.int64)
        ],
    )


@pytest.mark.parametrize("dtype", ["f8", "c16", "i8"])
@pytest.mark.parametrize("side", [2, 19])
def test_kronecker_products_and_powers_of_matrices(side, dtype):
    numbers = vector(2 * side**2) * 3
    a = (numbers.view(dtype) if dtype == "c16" else numbers[::2].astype(dtype)).reshape(side, side).copy()
    powers = [f"numpy.linalg.matrix_power(a, {n})" for n in (2, 3, 6, 11)]
    expressions = ["numpy.kron(a, b)", "numpy.kron(a[0], b[1])", *powers]
    assert_all_native(expressions, (a, a[::-1] * 2))
    run(expressions, [(x, a) for x in (a.T, a[:, 1:].copy(), a[:0], a[:1], a * 2**40)])


def test_a_range_serves_as_an_index_array():
    p, labels = vector(120).reshape(40, 3).copy(), numpy.arange(40) % 3
    uses = [
        "a[range(c), b]",
        "a[range(c), b] -= 1; a",
        "a[range(1, c, 2)]",
        "a[range(c - 1, -1, -1), b] = 0.5; a",
    ]
    assert_all_native(uses, (p, labels, 40))
    run(uses, [(p, labels[:n], c) for n, c in [(0, 0), (40, 41), (1, 40), (5, 5), (0, -3)]])


def test_a_slice_with_a_constant_index_may_be_measured_in_lanes():
    source = """
    import numpy as np
    a, out = np.random.default_rng(0).random((60, 37)), np.zeros(60)
    for i in range(60):
        out[i] = np.average(a[i, :], weights=a[3, :])
    out.tolist()
    """
    assert_same_as_cpython(source)


@pytest.mark.parametrize(("name", "ranks"), [("kron", (2, 2)), ("nan_to_num", (6,)), ("sinc", (8,))])
def test_checking_a_paraphrase_takes_little_memory(name, ranks):
    kinds = tuple(types.array(types.FLOAT64, (None,) * rank) for rank in ranks)
    tracemalloc.start()
    try:
        assert paraphrase._agrees.__wrapped__(OPS[f"numpy.{name}"], kinds)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
