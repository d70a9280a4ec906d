"""`np.interp` at one point."""

from __future__ import annotations

import sys
from functools import cache, partial

from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import FLOAT64, INT64, NONE, Array, Atom, Type
from ...native.builder import F64, I64, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import library
from ..numbers import as_float
from ..probes import have_same_bits, scattered
from .operands import element_at

INTERP = library.function("numpy.interp", "x, xp, fp, left=None, right=None")
#: NumPy tries this many knots in turn, and then one further off, before it bisects.
_TRIED_IN_TURN, _FURTHER_OFF = 4, 9
_REAL = "int|float|i64|f64"


@cache
def _rounds_each_product() -> bool:
    """A compiler may have fused NumPy's product with its sum."""
    numpy, points = sys.modules["numpy"], scattered(50)
    interpolated = numpy._core._multiarray_umath.interp(points, [0.0, 1.0], [-0.3, 0.4])
    return have_same_bits((0.4 + 0.3) * points - 0.3, interpolated)


def _value_type(node: Node, x: Atom, knots: Array, values: Array, *_: Atom) -> Type | None:
    plain = all(array.rank == 1 and array.element in (FLOAT64, INT64) for array in (knots, values))
    return (FLOAT64,) if plain and _rounds_each_product() else None


def _at(e: Emit, vector: Native, position: Reg | int) -> Reg:
    return as_float(element_at(e, vector, position))


def _last_knot_reached(e: Emit, x: Reg, knots: Native) -> Reg:
    """It makes NumPy's own comparisons, since nothing checks that the knots are in order."""
    count, knot = knots.shape[0], partial(_at, e, knots)
    low, high, found = e.variable(I64, 1), e.variable(I64, count), e.label()
    for position in range(1, _TRIED_IN_TURN):
        e.jump_if(count.eq(position), found)
        e.jump_if((count > _TRIED_IN_TURN).select(x < knot(position), ~(x >= knot(position))), found)
        low.store(e.constant(I64, position + 1))
    e.jump_if(count.eq(_TRIED_IN_TURN), found)
    low.store(e.constant(I64, _TRIED_IN_TURN - 1))
    with e.when(count > _FURTHER_OFF + 1):
        high.store((x < knot(_FURTHER_OFF)).select(_FURTHER_OFF, count))
    with e.repeat() as done:
        first, end = low.load(I64), high.load(I64)
        e.jump_if(first >= end, done)
        middle = (first + end).op("lshr", 1)
        is_reached = x >= knot(middle)
        low.store(is_reached.select(middle + 1, first))
        high.store(is_reached.select(end, middle))
    e.start(found)
    return low.load(I64) - 1


@INTERP.overload(
    f"{_REAL}, array, array, {_REAL}|None, {_REAL}|None -> f64",
    rule=_value_type,
    effect=Effect.READS,
    whole_array=True,
    samples="(0.5, arange(3.0), arange(3) * 2), (17.3, arange(50), arange(50.0) / 7)",
    cost=1500,
)
def _interpolate(e: Emit, point: Native, knots: Native, values: Native, *outside: Native) -> Reg:
    x, last = as_float(point), knots.shape[0] - 1
    e.exit_if((last < 1) | knots.shape[0].ne(values.shape[0]))
    e.settle_flags()
    below = _last_knot_reached(e, x, knots)
    above = e.intrinsic("smin", below + 1, last)
    x0, x1, y0, y1 = (_at(e, vector, n) for vector in (knots, values) for n in (below, above))
    # At the last knot a quotient of zeros would only set a flag.
    slope = (y1 - y0) / below.eq(last).select(1.0, x1 - x0)
    y = e.variable(F64, slope * (x - x0) + y0)
    with e.when(y.load(F64).is_nan(), rarely=True):
        backwards = slope * (x - x1) + y1
        y.store((backwards.is_nan() & y0.eq(y1)).select(y0, backwards))
    ends = _at(e, values, 0), _at(e, values, last)
    left, right = (
        end if fill.atom is NONE else as_float(fill) for fill, end in zip(outside, ends, strict=True)
    )
    inside = (below.eq(last) | x.eq(x0)).select(y0, y.load(F64))
    beyond = (x > _at(e, knots, last)).select(right, (x < _at(e, knots, 0)).select(left, inside))
    return x.is_nan().select(x, beyond)
