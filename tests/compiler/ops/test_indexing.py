"""Masks and index arrays against NumPy, over dtypes, shapes, strides and values."""

import numpy
import pytest
from array_checks import assert_all_native, check_over, listed
from array_strategies import DTYPES, LAYOUTS, SHAPES, laid_out
from hypothesis import strategies as st

from support import assert_same_as_cpython

# `a` and `d` are alike. `b` is a mask of their shape, and `c` one of their rows.
MASKS = listed("""a[b] | a[c] | a[a > 2] | a[c].sum(axis=0) | a[c, 0] | a[c, ::-1] | a.T[..., c]
a[:, b[0]] | a[0, b[0]] | a[b] * d[b] | a[b & ~b] | a[b >= b] | (a + d)[b] | a[b] = 2.5; a | a[c] = 1; a
a[b] = d[b]; a | a[c] = d[c]; a | a[c] = d[0]; a | a[b] += 1; a | a[:, b[0]] = 3; a
a[c, 0] = d[c, -1]; a | numpy.nonzero(a) | b.nonzero() | numpy.where(c)[0] | numpy.flatnonzero(a > 2)
numpy.count_nonzero(a) | numpy.nonzero(b & ~b) | a[numpy.where(b)] = 1; a | a[b.nonzero()]""")
ODD_MASKS = listed("""a[b] = d[b] * 1.5; a | a[c] = d[0] * 1j; a | a[c.tolist()] | b[c] = a[c]; b
a[c, ...] | a[c[1:]] | a[c, 1:] | a[None, c] | a[c, None] | a[b[..., 0]] | a[:, b[0], 0]
a[0, :, b[0, 0]] | a[c] = d; a | a[c] = a[: c.sum()]; a | b[b] = False; b | b[b[::-1]] = False; b
a[b] = d[:1]; a | a[b] = 300; a | a[c] = a[0]; a | a[b] = b[b]; a | a[b] = d[b][None]; a | a[b] = nan; a
a[:, b[0]] = d[:, b[0]]; a | a[b] = f64(1e300); a | a[c] = i64(300); a | a[b] = f64(-1.5); a
a[b] = i8(-1); a | a[c] = f32(nan); a | q, m = numpy.where(b); q - m | (q,) = numpy.nonzero(c); a[q]""")

# `b` indexes the first axis of `a` and `d`, and `c`, of the same shape, the last.
INDICES = listed("""a[b] | a[:, c] | a[b, c] | a[b, 0] | a[b, 1:] | a[b[:, None], c] | a[[0, -1]]
a[:, [-1, 0]] | a[b[::-1]] | a[b[:0]] | a.take(c, -1) | numpy.take(a, b, axis=0) | a[b] = 0; a
a[b] = d[0]; a | a[b] += d[b]; a | a[b, c] += 1; a | a[..., c] = d[..., c] * 2; a
a[[0, -1]] = a[[-1, 0]]; a | a[b] = d[: len(b)]; a | a[b[:, None], c] = 2; a | a[b[::-1]] = d[: len(b)]; a""")
ODD_INDICES = listed("""a[b.tolist()] | a[:, c.tolist()] = 1; a | a.take(b.tolist(), 0) | a[b.tolist(), c]
a[(b > 1).tolist()] | a[b] = d[b] * 1.5; a | a[b] = d[0] > 1; a | a[..., c] = d[..., c] * 1e300; a
a[b, ...] | a[0, c] | a[b, :, c] | a[b, ..., c] | a[None, b] | a[b, None] | a[b + 1] | a[[0, 0], [0, -1]]
a[0, :, c] | a[:, 0, c] | a[b, c[1:]] | a[(0, -1),] | q = (b, c); a[q] | a.take(b)
numpy.take(a, [0, -1], 0) | a[b] = d; a | a[:, [0, -1]] = a[:, [-1, 0]]; a | a[b + 1] = 1; a | b[b] = b; b
a[b] = a[: len(b)]; a | a[b, 0] = d[b, -1]; a | a[b] = b; a | a[b] = 1.5; a | a[b] = f64(1e300); a
a[b[::-1]] = d[: len(b)][::-1]; a | a[b] = i64(300); a | a[b, c] = d[: len(b), 0]; a | a[b[:0]] = d[0]; a""")


def masked_row(rng, char, shape, layouts, wild=False):
    first, second = (laid_out(rng, char, shape, layouts[0], wild) for _ in range(2))
    whole, rows = laid_out(rng, "?", shape, layouts[1]), laid_out(rng, "?", shape[:1], layouts[1])
    if wild and whole.size:
        # Long runs of one value, and bytes other than 0 and 1.
        whole.view("B")[: len(whole) * 2 // 3] = 2
        rows[len(rows) // 3 :] = True
    return first, whole, rows, second


def indexed_row(rng, char, shape, layouts, wild=False, key_char="l", key_shape=(25,)):
    keys = [laid_out(rng, key_char, key_shape, layouts[1]) for _ in range(2)]
    for key, extent in zip(keys, (shape[0], shape[-1]), strict=True):
        extent = max(min(extent, 100), 1)
        key[...] = rng.integers(-extent * (key_char.islower() and wild), extent, key_shape)
    first, second = (laid_out(rng, char, shape, layouts[0], wild) for _ in range(2))
    return first, *keys, second


@st.composite
def rows_of(draw, make, **options):
    rng = numpy.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(DTYPES), draw(SHAPES), (draw(LAYOUTS), draw(LAYOUTS))
    chosen = {name: draw(st.sampled_from(choices)) for name, choices in options.items()}
    return [make(rng, *kind, wild, **chosen) for wild in (False, True)]


KEYS = {"key_char": "llllibBL", "key_shape": [(25,), (3,), (1,), (2, 2), (70,), (9, 5), (0,), (19, 1)]}


@pytest.mark.parametrize(
    ("expressions", "operands"),
    [(MASKS + ODD_MASKS, rows_of(masked_row)), (INDICES + ODD_INDICES, rows_of(indexed_row, **KEYS))],
    ids=["masks", "indices"],
)
def test_any_operands_give_what_numpy_gives(expressions, operands):
    check_over(expressions, operands)


@pytest.mark.parametrize(
    ("expressions", "make"), [(MASKS, masked_row), (INDICES, indexed_row)], ids=["masks", "indices"]
)
def test_ordinary_arrays_stay_in_native_code(expressions, make):
    assert_all_native(expressions, make(numpy.random.default_rng(1), "d", (70, 5), "CC"))


def test_clustering_by_masks_is_fully_native():
    source = """
        import numpy as np
        rng = np.random.default_rng(0)
        points, labels, centres = rng.normal(size=(500, 4)), rng.integers(0, 9, 500), np.zeros((9, 4))
        for j in range(9):
            members = points[labels == j]
            centres[j] = members.sum(axis=0) / len(members)
        centres.tolist(), members.tolist(), members.flags"""
    assert_same_as_cpython(source, fully_native=True)


def test_an_array_that_a_tuple_holds_can_be_stored_into_itself():
    source = """
        import numpy as np
        def run(a, order):
            for i in range(9):
                held = (a + i, i)
                held[0][order] = held[0]
                result = held[0].copy()
            return result
        run(np.arange(60.0), np.arange(59, -1, -1)).tolist()"""
    assert_same_as_cpython(source)
