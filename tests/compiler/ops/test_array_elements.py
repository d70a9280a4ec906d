"""Reads and stores of one element, at any rank, stride and cast."""

import random

import numpy
import pytest

from op_harness import CLASSES, assert_native, compare, draw, signatures


def layouts(rank, dtype):
    shape = (4, 3, 5, 2)[:rank]
    array = numpy.arange(numpy.prod(shape)).reshape(shape).astype(dtype)
    frozen = array[...]
    frozen.flags.writeable = False
    return [array, array.T, array[::-1], array[..., ::-2], array[1:, ...], array[:0], frozen]


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_any_rank_and_stride(rank):
    rng, names = random.Random(rank), "bcde"[:rank]
    element, by_rows = f"a[{', '.join(names)}]", "a" + "".join(f"[{name}]" for name in names)
    expressions = [element, by_rows, f"{element} += 1; a", f"{by_rows} = 7; a", "a.size + len(a)"]
    arrays = layouts(rank, ["f8", "i2", "c8", "u1"][rank - 1])
    rows = [(array, *(rng.randint(-n - 1, n) for n in array.shape)) for array in arrays for _ in range(12)]
    ran = compare((expression, row) for expression in expressions for row in rows)
    assert [case for case in ran if case.quiet and not case.native] == []


@pytest.mark.parametrize(
    "source", [cls for (cls,) in signatures((int,), (float,), (numpy.uint64,), (numpy.complex128,))]
)
def test_stores_cast_as_numpy_does(source):
    rng = random.Random(0)
    values = [draw(rng, source, wild=n > 1) for n in range(40)]
    expressions = [f"{name}s[0] = a; {name}s[0]" for name in CLASSES]
    arrays = {f"{name}s": numpy.zeros(1, cls) for name, cls in CLASSES.items()}
    ran = compare(((expression, (value,)) for expression in expressions for value in values), names=arrays)
    storable = expressions[-2:] if numpy.dtype(source).kind == "c" else expressions
    assert {case.expression for case in ran if case.native} >= set(storable)


def test_unaligned_elements():
    array = numpy.ndarray(3, "f8", numpy.arange(32, dtype="u1"), offset=1)
    assert_native((expression, (array, 1)) for expression in ("a[b]", "a[b] = 0.1; a"))


def test_indices_of_numpy_classes():
    classes = [cls for (cls,) in signatures((numpy.int8,), (numpy.uint64,)) if numpy.dtype(cls).kind in "iu"]
    rng, array = random.Random(0), numpy.arange(5.0)
    assert_native(("a[b]", (array, draw(rng, cls, wild=n > 1))) for cls in classes for n in range(12))
