"""`np.histogram` of a vector of doubles, into equal bins."""

from __future__ import annotations

import math

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import FLOAT64, INT64, Array, Atom, Type
from ...native.builder import BIT, F64, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.ndarrays import drop_scratch, heap_array, new_tuple, scratch_array
from ...native.routines import routine
from ...native.values import Native
from ...native.views import new_view
from .. import c_calls, library
from ..numbers import as_index, converted
from .options import items_in
from .ranges import LINSPACE, linspace_is_a_view

#: NumPy sums the weights of this many elements at a time.
_BLOCK = 1 << 16
#: Within these, no step of the arithmetic overflows, and integers are exact.
_LARGEST, _MAX_BINS = 2.0**52, 1 << 24
_REALS = (types.INT, types.FLOAT, FLOAT64)


def _limits(node: Node) -> list[Value | float] | None:
    """The two numbers of the `range` argument."""
    if type(pair := node.inputs[2].constant) is tuple:
        plain = len(pair) == 2 and all(type(x) in (int, float) and abs(x) < _LARGEST for x in pair)
        return list(pair) if plain else None
    items = items_in(node, node.inputs[2]) or ()
    plain = len(items) == 2 and all(len(x.type) == 1 and x.type[0] in _REALS for x in items)
    return list(items) if plain else None


def _rule(node: Node, numbers: Array, bins: Atom, limits: Atom, density: Atom, weights: Atom) -> Type | None:
    if any(x.rank != 1 or x.element is not FLOAT64 for x in (numbers, weights) if isinstance(x, Array)):
        return None
    if limits is not types.NONE and _limits(node) is None:
        return None
    if c_calls.original(LINSPACE) is None or not linspace_is_a_view(node):
        return None
    elements = (INT64 if weights is types.NONE else FLOAT64, FLOAT64)
    return (types.tuple_of(tuple((types.array(element, [None]),) for element in elements)),)


def _extremes(e: Emit, numbers: Native) -> list[Reg]:
    low, high, has_nan = e.variable(F64, math.inf), e.variable(F64, -math.inf), e.variable(BIT, False)
    with e.count(numbers.shape[0]) as n:
        x = numbers.value.load(F64, n * numbers.strides[0], align=1)
        low.store((x < low.load(F64)).select(x, low.load(F64)))
        high.store((x > high.load(F64)).select(x, high.load(F64)))
        has_nan.store(has_nan.load(BIT) | x.is_nan())
    # The last edge would show which of two zeros NumPy takes for the greater.
    e.exit_if(has_nan.load(BIT) | high.load(F64).eq(0))
    return [low.load(F64), high.load(F64)]


@routine(PTR, I64, I64, PTR, I64, PTR, I64, PTR)
def count_into_bins(
    b: Builder,
    data: Reg,
    step: Reg,
    size: Reg,
    weights: Reg,
    weight_step: Reg,
    edges: Reg,
    bins: Reg,
    counts: Reg,
) -> None:
    """A quotient gives the bin to within one, and the edges settle it."""
    low, high, last = edges.load(F64), edges.load(F64, bins * WORD), bins - 1
    with b.count(size) as n:
        x = data.load(F64, n * step, align=1)
        with b.when((x >= low) & (x <= high)):
            at = b.intrinsic(
                "smin", ((x - low) / (high - low) * bins.cast("sitofp", F64)).cast("fptosi", I64), last
            )
            at -= (x < edges.load(F64, at * WORD)).resize(I64)
            at += ((x >= edges.load(F64, (at + 1) * WORD)) & at.ne(last)).resize(I64)
            count = counts.offset(at * WORD)
            with b.when(weights.eq(0)):
                count.store(count.load(I64) + 1)
            with b.when(weights.ne(0)):
                count.store(count.load(F64) + weights.load(F64, n * weight_step, align=1))


@library.function("numpy.histogram", "a, bins=10, range=None, density=None, weights=None").overload(
    "array, int|i64, any, None, array|None -> tuple",
    rule=_rule,
    effect=Effect.READS,
    whole_array=True,
    cost=30_000,
)
def _histogram(
    e: Emit, numbers: Native, given_bins: Native, limits: Native, _: Native, weights: Native
) -> Native:
    bins, size, weighing = as_index(e, given_bins), numbers.shape[0], (e.null, e.constant(I64, 0))
    e.exit_if((bins - 1).compare("uge", _MAX_BINS))
    if weights.atom is not types.NONE:
        e.exit_if(weights.shape[0].ne(size) | (size > _BLOCK))
        weighing = weights.value, weights.strides[0]
    e.settle_flags()
    low, high = [
        converted(e, e.natives[x.current], FLOAT64)[0] if isinstance(x, Value) else e.constant(F64, float(x))
        for x in _limits(e.node) or ()
    ] or _extremes(e, numbers)
    e.exit_if(~((low < high) & (low > -_LARGEST) & (high < _LARGEST)))
    whole, slots = new_tuple(e)
    (counted,), (edged,) = e.result.items
    counts = heap_array(e, counted, [bins], slots[0], zeroed=True)
    # They come from `linspace`, which gives a view.
    edges = scratch_array(e, edged, [bins + 1])
    slots[1].store(new_view(e, edges, edges))
    drop_scratch(e)
    width = (high - low) / bins.cast("sitofp", F64)
    with e.count(bins) as n:
        edges.value.store(n.cast("sitofp", F64) * width + low, n * WORD)
    edges.value.store(high, bins * WORD)
    with e.count(bins) as n:
        e.exit_if(edges.value.load(F64, n * WORD) >= edges.value.load(F64, (n + 1) * WORD))
    count_into_bins(e, numbers.value, numbers.strides[0], size, *weighing, edges.value, bins, counts.value)
    e.spend(size * 8 + bins)
    return whole
