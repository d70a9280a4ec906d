"""Sums of an array that NumPy would first make from the operand: `nansum`, `nanmean`, and vectors' norms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import FLOAT64, INT64, Array, Atom, Number, Type
from ...native.builder import F64, Reg
from ...native.emit import Emit
from ...native.fusion.terms import Expression, Term
from ...native.ndarrays import drop_scratch, scratch_array
from ...native.values import Native
from .. import derivatives, library
from ..derivatives import Adjoints, Argument
from . import folding, formulas, operands, options, reductions
from .formulas import cast, named
from .linalg import NORM
from .reductions import Request

_TRAITS: dict[str, Any] = {"allocates": True, "fuses": True, "effect": Effect.READS}
#: The scratch array of the counts.
_COUNTS = 1
_NORM_FOLDS = {None: "sum", 1: "sum", 2: "sum", math.inf: "max", -math.inf: "min"}


def _sum_of_copy(
    element: Number, array: Array, axis: Value, keepdims: Value, function: str = "sum"
) -> Request | None:
    copy = operands.like_type(element, array)
    axes = range(array.rank) if axis.constant is None else options.axes_of(axis, array.rank)
    if copy is None or not axes or type(keepdims.constant) is not bool:
        return None
    return reductions.request(function, copy, axes, keepdims.constant)


def _copied(e: Emit, array: Native) -> Expression:
    operands.check_like(e, e.node.inputs[0], array)
    return operands.expression(e, e.node.inputs[0], array)


def _skipping_request(node: Node, array: Array) -> Request | None:
    return (
        _sum_of_copy(array.element, array, node.inputs[1], node.inputs[2])
        if array.element.kind == "f"
        else None
    )


def _skipping_type(node: Node, array: Array, *_: Atom) -> Type | None:
    asked = _skipping_request(node, array)
    return asked and (asked.result,)


def _skips_nans(name: str, cost: int) -> Callable[[Any], Any]:
    return library.function(f"numpy.{name}", "a, axis=None, *, keepdims=False").overload(
        "array, any, bool -> array|numpy",
        rule=_skipping_type,
        samples="(arange(50.0) / 7,), (numpy.array([1, nan, 4]),)",
        cost=cost,
        **_TRAITS,
    )


def _without_nans(e: Emit, given: Expression) -> Expression:
    zero = operands.number(e, given.term.element, 0)
    return given._replace(term=formulas.select(named("isnan", given.term), zero, given.term))


@_skips_nans("nansum", 5000)
def _nansum(e: Emit, array: Native, *_: Native) -> Any:
    asked = _skipping_request(e.node, array.atom)
    assert asked is not None
    return reductions.reduced(e, asked, _without_nans(e, _copied(e, array)))


def _divisor(e: Any, count: Reg) -> Reg:
    """NumPy warns of a mean of nothing, whatever its error state."""
    e.exit_if(count.eq(0))
    return count.cast("sitofp", F64)


@_skips_nans("nanmean", 15000)
def _nanmean(e: Emit, array: Native, *_: Native) -> Any:
    asked, given = _skipping_request(e.node, array.atom), _copied(e, array)
    assert asked is not None

    def scratch(shape: Sequence[Reg]) -> Reg:
        return scratch_array(e, types.array(INT64, [None] * len(shape)), shape, _COUNTS).value

    def divided(total: Term) -> Term:
        divisor = formulas.apply(FLOAT64, _divisor, counts.term, can_refuse=True)
        return cast(named("divide", total, divisor), total.element)

    present = given._replace(term=named("logical_not", named("isnan", given.term)))
    counts = folding.fold(e, asked.folding._replace(element=INT64), present, scratch)
    means = reductions.reduced(e, asked, _without_nans(e, given), divided)
    drop_scratch(e, _COUNTS)
    return means


def _norm_request(node: Node, array: Array) -> Request | None:
    _, order, axis, keepdims = node.inputs
    if type(order.constant) not in (int, float, type(None)) or order.constant not in _NORM_FOLDS:
        return None
    # The length of a whole vector is an inner product.
    is_vector = axis.constant is None and array.rank == 1 and order.constant not in (None, 2)
    if not (is_vector or type(axis.constant) is int) or array.element.kind == "c":
        return None
    element = array.element if array.element.kind == "f" else FLOAT64
    return _sum_of_copy(element, array, axis, keepdims, _NORM_FOLDS[order.constant])


def _norms_type(node: Node, array: Array, *_: Atom) -> Type | None:
    asked = _norm_request(node, array)
    return asked and (asked.result,)


@NORM.overload("array, any, int|None, bool -> array|numpy", rule=_norms_type, cost=4000, **_TRAITS)
def _norms(e: Emit, array: Native, order: Native, *_: Native) -> Any:
    asked, (term, shape) = _norm_request(e.node, array.atom), _copied(e, array)
    assert asked is not None
    if operands.is_in_memory(e, e.node.inputs[0]):
        e.exit_if(~operands.is_ordered(array))
    term = cast(term, asked.folding.element)
    if order.constant not in (None, 2):
        return reductions.reduced(e, asked, Expression(named("absolute", term), shape))
    squares = Expression(named("square", term), shape)
    return reductions.reduced(e, asked, squares, lambda total: named("sqrt", total))


@derivatives.rule("numpy.nansum")
def _nansum_term(g: Argument, out: Argument, a: Argument, axis: Argument, keepdims: Argument) -> Adjoints:
    return f"np.where(np.isnan({a}), 0.0, {derivatives.with_axes(g, a, axis)})"


@derivatives.rule("numpy.nanmean")
def _nanmean_term(g: Argument, out: Argument, a: Argument, axis: Argument, keepdims: Argument) -> Adjoints:
    count = f"np.sum(~np.isnan({a}), axis={axis}, keepdims=True)"
    return f"np.where(np.isnan({a}), 0.0, {derivatives.with_axes(g, a, axis)} / {count})"
