"""Ops whose elements are another array's: copies, casts, `roll` and `diff`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect, Op
from ...ir.types import Array, Atom, Type
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.fusion.terms import Load, Term
from ...native.values import Native
from .. import derivatives, library
from ..derivatives import Adjoints, Argument
from ..numbers import as_index
from . import displays, formulas, operands, options

_MOST_DIFFERENCES = 4


def _gives_term(
    op: Op, schema: str, rule: Callable[..., Type | None], cost: int, fuses: bool = True, **traits: Any
) -> Callable[..., object]:
    """Without `fuses` the operand is in memory, which lets the op shift its axes."""
    return op.overload(
        f"{schema} -> array",
        rule=rule,
        allocates=True,
        fuses=fuses,
        weight=lambda node: 1,
        effect=Effect.READS,
        cost=cost,
        **traits,
    )


def _as_type(atom: Array | None) -> Type | None:
    return None if atom is None else (atom,)


def converted_copy(e: Emit, array: Native, keeps_order: bool = True) -> Native:
    """The node's result, from its first operand. With `keeps_order` its type is a `like_type`."""
    if keeps_order:
        operands.check_like(e, e.node.inputs[0], array)
    term, shape = operands.expression(e, e.node.inputs[0], array)
    return operands.result(e, formulas.cast(term, e.result.element), shape)


def _copy_type(node: Node, array: Array, _: Atom) -> Type | None:
    order = node.inputs[1].constant
    if type(order) is not str or order not in ("C", "K"):
        return None
    return _as_type(
        operands.like_type(array.element, array) if order == "K" else types.array(array.element, array.shape)
    )


def _copy(e: Emit, array: Native, order: Native) -> Native:
    return converted_copy(e, array, order.constant == "K")


_SAMPLES = "(arange(50.0)[::-2],), (arange(6).reshape(2, 3).T,)"
_gives_term(
    library.function("numpy.ndarray.copy", "self, order='C'"), "array, str", _copy_type, 300, samples=_SAMPLES
)(_copy)
_gives_term(library.function("numpy.copy", "a, order='K'"), "array, str", _copy_type, 600, samples=_SAMPLES)(
    _copy
)


def _cast_type(node: Node, array: Array, _: Atom) -> Type | None:
    element = options.dtype_of(node.inputs[1])
    return (
        _as_type(operands.like_type(element, array))
        if element and formulas.can_cast(array.element, element)
        else None
    )


@_gives_term(library.function("numpy.ndarray.astype", "self, dtype"), "array, any", _cast_type, 500)
def _astype(e: Emit, array: Native, _: Native) -> Native:
    return converted_copy(e, array)


def _conversion_type(node: Node, array: Array, _: Atom) -> Type | None:
    """`np.array` always copies, and `np.asarray` does for another dtype."""
    element = options.dtype_of(node.inputs[1], array.element)
    if element is None or (element is array.element and node.op is not displays.ARRAY):
        return None
    return _as_type(operands.like_type(element, array)) if formulas.can_cast(array.element, element) else None


for _op in (displays.ARRAY, displays.ASARRAY, displays.ASANYARRAY):
    _gives_term(_op, "array, any", _conversion_type, 400)(_astype)


def _rolls(node: Node, rank: int) -> list[tuple[int, int | Value]] | None:
    """Each axis that moves, and how far."""
    _, shift, axis = node.inputs
    shifts: list[int | Value] = (
        [shift] if options.is_index(shift) else [*(options.items_in(node, shift) or ())]
    )
    if type(shift.constant) is tuple:
        shifts = list(shift.constant)
    axes = [0] if axis.constant is None and rank == 1 else options.axes_of(axis, rank)
    plain = all(
        options.is_index(x) if isinstance(x, Value) else type(x) is int and abs(x) < 2**62 for x in shifts
    )
    return list(zip(axes, shifts, strict=True)) if axes and plain and len(axes) == len(shifts) else None


def _roll_type(node: Node, array: Array, *_: Atom) -> Type | None:
    return None if _rolls(node, array.rank) is None else _as_type(operands.like_type(array.element, array))


@_gives_term(
    library.function("numpy.roll", "a, shift, axis=None"),
    "array, any, any",
    _roll_type,
    6000,
    fuses=False,
    # With no axis NumPy rolls a flat array, and reshapes the result.
    hides_base=lambda node: node.inputs[2].constant is None,
    samples="(arange(50), -53), (arange(3), 1)",
)
def _roll(e: Emit, array: Native, *_: Native) -> Native:
    operands.check_like(e, e.node.inputs[0], array)
    load = Load.of(array)
    axes = list(load.axes)
    for axis, given in _rolls(e.node, array.atom.rank) or ():
        distance = (
            as_index(e, e.natives[given.current]) if isinstance(given, Value) else e.constant(I64, given)
        )
        period = e.intrinsic("smax", array.shape[axis], e.constant(I64, 1))
        shift = distance.op("srem", period)
        if axes[axis].stride is not None:
            axes[axis] = axes[axis]._replace(shift=(shift < 0).select(shift + period, shift))
    return operands.result(e, Load(load.element, load.data, tuple(axes)), array.shape)


def _diff_type(node: Node, array: Array, *_: Atom) -> Type | None:
    times, axis = node.inputs[1].constant, options.axis_of(node.inputs[2], array.rank)
    if axis is None or times not in range(1, _MOST_DIFFERENCES + 1) or array.transposed:
        return None
    if array.shape[axis] in range(times + 1):
        return None
    shape = [extent and extent - times * (n == axis) for n, extent in enumerate(array.shape)]
    return (types.array(array.element, shape),)


@_gives_term(
    library.function("numpy.diff", "a, n=1, axis=-1"),
    "array, int, int",
    _diff_type,
    2000,
    fuses=False,
    samples="(arange(50) ** 2,), (arange(3) > 1,)",
)
def _diff(e: Emit, array: Native, times: Native, axis: Native) -> Native:
    e.exit_if(~operands.is_ordered(array))
    if times.constant > 1:
        # With no element to compute, the earlier differences' warnings would be lost.
        e.exit_if(array.shape[axis.constant] <= times.constant)
    load, shape = Load.of(array), list[Reg](array.shape)
    extent = array.atom.shape[axis.constant]
    shape[axis.constant] = (
        e.constant(I64, extent - times.constant)
        if extent
        else e.intrinsic("smax", shape[axis.constant] - int(times.constant), e.constant(I64, 0))
    )
    starts = itertools.accumulate(
        [array.strides[axis.constant]] * times.constant, Reg.offset, initial=load.data
    )
    terms: list[Term] = [Load(load.element, start, load.axes) for start in starts]
    name = "not_equal" if load.element.kind == "b" else "subtract"
    while len(terms) > 1:
        terms = [formulas.named(name, later, earlier) for earlier, later in itertools.pairwise(terms)]
    return operands.result(e, terms[0], shape)


derivatives.rule("numpy.copy numpy.ndarray.copy numpy.ndarray.astype")(lambda g, *_: g.text)


@derivatives.rule("numpy.roll")
def _roll_term(g: Argument, out: Argument, a: Argument, shift: Argument, axis: Argument) -> Adjoints:
    if isinstance(shift.constant, tuple | list):
        return f"np.roll({g}, {tuple(-n for n in shift.constant)}, {axis})"
    return f"np.roll({g}, -{shift}, {axis})"
