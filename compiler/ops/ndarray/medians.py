"""The median of a whole array. NumPy still partitions it, but most of its time went around that."""

from __future__ import annotations

import sys

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build, Effect
from ...ir.types import Array, Type
from ...native import ndarrays, objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.terms import Axis, Load, Scalar, Term
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import Parts
from ...native.values import Native, machine_type
from .. import c_calls, library
from . import folding, formulas, operands, reductions
from .calls import spend_on


def _median_type(node: Node, array: Array) -> Type | None:
    """Which of two zeros lands in the middle cannot show, as long as sums start from zero."""
    element = reductions.accumulator("mean", array.element)
    return (element,) if array.element.kind in "iuf" and folding.chunk_of_sums(element) else None


@library.function("numpy.median", "a").overload(
    "array -> numpy",
    rule=_median_type,
    effect=Effect.READS,
    whole_array=True,
    samples="(arange(50.0) % 7,), (arange(9).reshape(3, 3).T,), (numpy.array([1, nan, 4]),), (arange(0),)",
    cost=8000,
)
def _median(e: Emit, array: Native) -> Parts:
    element, size = array.atom.element, ndarrays.size_of(array.shape)
    e.exit_if(size.eq(0))
    e.settle_flags()
    copy = ndarrays.scratch_array(e, types.array(element, [None]), [size])
    axes = (Axis(stride, True) for stride in ndarrays.packed_strides(array.shape, element.itemsize))
    kernels.store(e, array.shape, [(Load(element, copy.value, tuple(axes)), Load.of(array))])
    middle, partition = size.op("lshr", 1), sys.modules["numpy"].ndarray.partition
    objects.decref(c_calls.call_recipe(e, Build(partition, [copy, e.make(types.INT, middle)])))
    spend_on(e, copy)

    def at(position: Reg) -> Reg:
        return objects.load_number(copy.value.offset(position * element.itemsize), element)[0]

    if element.kind == "f":
        with e.count(size - middle) as n:
            e.exit_if(at(middle + n).is_nan())
    is_even, below = (size & 1).eq(0), e.variable(machine_type(element), at(e.constant(I64, 0)))
    with e.count(is_even.select(middle, 0)) as n:
        best, other = below.load(machine_type(element)), at(n)
        below.store((other.compare("ugt", best) if element.kind == "u" else other > best).select(other, best))
    low, high = is_even.select(below.load(machine_type(element)), 0), at(middle)
    ndarrays.drop_scratch(e)
    total: Term = operands.number(e, e.result, 0)
    for number in (low, high):
        total = formulas.named("add", total, formulas.cast(Scalar(element, (number,)), e.result))
    return evaluate(e, reductions.divided(total, is_even.select(2, 1)), ())[0]
