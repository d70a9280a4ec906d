"""Python's own `sum`, `min`, `max`, `any` and `all` of a vector, whose elements need never be boxed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect, Op, Rule
from ...ir.types import Array, Number, Type
from ...native.builder import BIT, I64, Reg
from ...native.emit import Emit
from ...native.values import Merge, Native
from ...reasons import Reason
from .. import generic
from ..builtin_functions import ALL, ANY, MAX, MIN, SUM
from ..numbers import is_nonzero
from .operands import element_at

_SAMPLES = "(arange(50.0) % 7,), (numpy.array([0, nan, 4]),), (arange(3)[::-1],), (arange(0),)"


def _summary(op: Op, schema: str, rule: Rule) -> Callable[..., object]:
    return op.overload(schema, rule=rule, effect=Effect.READS, whole_array=True, samples=_SAMPLES, cost=5000)


def _folded(e: Emit, step: Op, first: Native, vector: Native) -> Native:
    """`first` stands for the first element. Each later one is taken in by `step`, as a scalar."""
    running = Merge(e, first.type)
    running.put(first)
    e.settle_flags()
    with e.count(vector.shape[0] - 1) as position:
        running.put(e.apply(step, running.get(), element_at(e, vector, position + 1)))
        e.settle_flags()
    e.spend(vector.shape[0])
    return running.get()


def _sum_of(node: Node, *atoms: Any) -> Any:
    form = generic.ADD.select(node, atoms)
    return form and form.results[0][0]


def _total_type(node: Node, vector: Array, start: Number) -> Type | None:
    """An empty vector gives the start, which is allowed for once that has been seen."""
    total = _sum_of(node, start, vector.element)
    if (
        vector.rank > 1
        or start is types.BOOL
        or not total
        or _sum_of(node, total, vector.element) is not total
    ):
        return None
    return types.union((total,), (start,)) if start in node.output.hint else (total,)


@_summary(SUM, "array, int|float -> total", _total_type)
def _sum(e: Emit, vector: Native, start: Native) -> Native:
    result, is_empty = Merge(e, e.results[0]), vector.shape[0].eq(0)
    if start.atom in e.results[0]:
        result.put(e.make(start.atom, *start.parts))
    else:
        e.exit_if(is_empty, Reason.TYPE)
    e.settle_flags()
    with e.when(~is_empty):
        result.put(_folded(e, generic.ADD, e.apply(generic.ADD, start, element_at(e, vector, 0)), vector))
    return result.get()


def _extreme(op: Op) -> None:
    def rule(node: Node, vector: Array) -> Type | None:
        return (vector.element,) if vector.rank == 1 and op.select(node, (vector.element,) * 2) else None

    @_summary(op, "array -> element", rule)
    def emit(e: Emit, vector: Native) -> Native:
        e.exit_if(vector.shape[0].eq(0))
        return _folded(e, op, element_at(e, vector, 0), vector)


_extreme(MIN)
_extreme(MAX)


def _quantifier(op: Op, decisive: bool) -> None:
    @_summary(op, "array -> bool", lambda node, vector: (types.BOOL,) if vector.rank == 1 else None)
    def emit(e: Emit, vector: Native) -> Reg:
        result, done = e.variable(BIT, decisive), e.label()
        e.settle_flags()
        with e.count(vector.shape[0]) as position:
            e.spend(e.constant(I64, 1))
            is_true = is_nonzero(element_at(e, vector, position))
            e.jump_if(is_true if decisive else ~is_true, done)
        result.store(e.constant(BIT, not decisive))
        e.start(done)
        return result.load(BIT)


_quantifier(ANY, decisive=True)
_quantifier(ALL, decisive=False)
