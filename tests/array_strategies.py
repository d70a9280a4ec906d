"""Hypothesis strategies for arrays of every dtype, shape and stride, and for the numbers that meet them."""

import math

import numpy
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from op_harness import EXHAUSTIVE, edges

DTYPES = st.sampled_from("ddddddffll?biBHLDF")
#: Tiny, around a vector's length, and past a block.
SHAPES = st.sampled_from([
    (40,), (3,), (1,), (9,), (17,), (700,), (5003,), (2, 2), (3, 1), (5, 7), (1, 40), (40, 1), (41, 3),
    (4, 33), (19, 23), (23, 23), (3, 2500), (600, 9), (2, 3, 4), (5, 1, 11), (6, 7, 9), (3, 10, 2, 9),
    (0,), (0, 12), (9, 0),
])  # fmt: skip
LAYOUTS = st.sampled_from(["C"] * 5 + ["F", "F", "stepped", "inner", "reversed", "swapped", "misaligned"])


def examples(count):
    """Each example costs a compilation, so there are few, and a failure is not shrunk."""
    return settings(
        max_examples=count * (40 if EXHAUSTIVE else 1),
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def _values(rng, char, size, wild):
    dtype = numpy.dtype(char)
    if dtype.kind in "biu":
        values = rng.integers(dtype.kind != "b", 2 if dtype.kind == "b" else 9, size).astype(dtype)
    else:
        values = rng.uniform(0.1, 3, size).astype(dtype)
        values += 1j * rng.uniform(-1, 1, size) if dtype.kind == "c" else 0
    if wild and size:
        specials = edges(dtype.type)
        for position in rng.integers(0, size, 1 + size // 10):
            values[position] = specials[rng.integers(len(specials))]
    return values


def laid_out(rng, char, shape, layout, wild=False):
    grown = {"stepped": [2 * n for n in shape], "inner": [n + 2 for n in shape], "F": shape[::-1]}
    grown["swapped"] = (*shape[:2][::-1], *shape[2:])
    base = _values(rng, char, math.prod(size := grown.get(layout, shape)), wild).reshape(size).copy()
    if layout == "misaligned":
        return numpy.ndarray(shape, char, numpy.frombuffer(b"\0" + base.tobytes(), "B").copy(), 1)
    if layout == "swapped":
        return base.swapaxes(0, 1 % len(shape))
    step = {"stepped": slice(None, None, 2), "inner": slice(1, -1), "reversed": slice(None, None, -1)}.get(
        layout
    )
    return base.T if layout == "F" else base[(step,) * len(shape)] if step else base


@st.composite
def operand_rows(draw, count):
    """A tame row and a wild one of the same types: an array, and others or numbers that broadcast to it."""
    rng, shape = numpy.random.default_rng(draw(st.integers(0, 2**32))), draw(SHAPES)
    char, layout = draw(DTYPES), draw(LAYOUTS)
    columns = [[laid_out(rng, char, shape, layout, wild) for wild in (False, True)]]
    for _ in range(count - 1):
        kind, own = draw(st.sampled_from(["same", "same", "broadcast", "numpy", "python"])), draw(DTYPES)
        own = char if draw(st.booleans()) else own
        if kind in ("numpy", "python"):
            numbers = [_values(rng, own, 1, wild)[0] for wild in (False, True)]
            columns.append([number.item() if kind == "python" else number for number in numbers])
            continue
        kept = shape[draw(st.integers(0, len(shape) - 1)) :]
        theirs = shape if kind == "same" else tuple(draw(st.sampled_from([n, n, 1])) for n in kept)
        way = layout if draw(st.booleans()) else draw(LAYOUTS)
        columns.append([laid_out(rng, own, theirs, way, wild) for wild in (False, True)])
    return list(zip(*columns, strict=True))


def some_of(expressions, count=10):
    return st.randoms(use_true_random=False).map(lambda rng: rng.sample(expressions, count))
