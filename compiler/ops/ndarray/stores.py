"""Stores into arrays and slices. Nothing is stored until the whole result is known to raise no warning."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import Array, Atom, Number, Type
from ...native.builder import BIT, I64, PTR, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.backlog import Backlog
from ...native.fusion.terms import Load, Scalar, Term, can_fail, walk
from ...native.fusion.tiles import Order
from ...native.fusion.unrolled import evaluate
from ...native.layout import WORD
from ...native.ndarrays import (
    drop_scratch,
    packed_strides,
    scratch_array,
    size_of,
    stack_array,
    store_elements,
)
from ...native.values import Native
from .. import generic, library
from ..numbers import converted
from . import displays, formulas, operands, slices

#: A result of up to this size waits on the stack.
_STACK_BYTES = 1 << 14


def fits(target: Array, atoms: Sequence[Atom]) -> bool:
    """Whether the operands can be broadcast to a writeable target without enlarging it."""
    shape = operands.broadcast_shape([target, *atoms])
    if shape is None or len(shape) != target.rank or not target.writeable:
        return False
    return all(extent == 1 for extent, own in zip(shape, target.shape, strict=True) if own == 1)


def store(e: Emit, target: Native, term: Term, value: Value | None = None) -> None:
    """Store as if through a copy. `value` is the target, if it may be a result that is still put off."""
    term, atom, backlog = formulas.cast(term, target.atom.element), target.atom, Backlog.of(e)
    if value is not None and backlog.holds(value):
        backlog.add(value, target, term)
        return
    _exit_if_elements_may_coincide(e, target)
    if atom.tiny_size:
        numbers = evaluate(e, term, atom.shape)
        e.catch_up()
        store_elements(e, target, numbers)
    elif can_fail(term):
        backlog.add(None, scratch := _scratch(e, target), term)
        e.catch_up()
        _copy_back(e, target, scratch)
    else:
        e.catch_up()
        _store_unfailing(e, target, term.current)


def _exit_if_elements_may_coincide(e: Emit, target: Native) -> None:
    """What `as_strided` can make. There NumPy's result depends on its order and on its buffers."""
    atom, axes = target.atom, operands.long_axes(target.atom)
    if not axes or (atom.dense and axes == [atom.rank - 1]):
        return
    steps = {axis: operands.magnitude(target.strides[axis]) for axis in axes}
    coincide = e.constant(BIT, False)
    for axis, step in steps.items():
        spanned = e.constant(I64, atom.element.itemsize)
        for other in steps.keys() - {axis}:
            spanned += (steps[other] <= step).select(steps[other] * (target.shape[other] - 1), 0)
        coincide |= (step < spanned) & (target.shape[axis] > 1)
    e.exit_if(coincide & size_of(target.shape).ne(0))


def _store_unfailing(e: Emit, target: Native, term: Term) -> None:
    loads, place, shape = [x for x in walk([term]) if isinstance(x, Load)], Load.of(target), target.shape
    order = Order.FREE if isinstance(term, Load | Scalar) else Order.ONCE
    clashes, done = e.constant(BIT, False), e.label()
    for load in loads:
        same = _is_same(place, load, shape)
        if load is term:
            # `a[i:j] += x` ends by storing the slice into itself.
            e.jump_if(same, done)
        clashes |= _overlap(place, load, shape) & ~same
    if loads:
        with e.when(clashes):
            scratch = _scratch(e, target)
            kernels.store(e, shape, [(Load.of(scratch), term)], order, target.atom.transposed)
            _copy_back(e, target, scratch)
            e.jump(done)
    kernels.store(e, shape, [(place, term)], order, target.atom.transposed)
    e.start(done)


def _scratch(e: Emit, target: Native) -> Native:
    element, shape = target.atom.element, target.shape
    atom = types.array(element, target.atom.shape, transposed=target.atom.transposed)
    data = e.variable(PTR, e.workspace("scratch", _STACK_BYTES // WORD))
    with e.when(size_of(shape) > _STACK_BYTES // element.itemsize):
        data.store(scratch_array(e, atom, shape).value)
    return e.make(atom, data.load(PTR), *shape, *packed_strides(shape, element.itemsize, atom.transposed))


def _copy_back(e: Emit, target: Native, scratch: Native) -> None:
    kernels.store(e, target.shape, [(Load.of(target), Load.of(scratch))], transposed=target.atom.transposed)
    drop_scratch(e)


def _span(load: Load, shape: Sequence[Reg]) -> tuple[Reg, Reg]:
    b = load.data.builder
    low, zero = load.data.cast("ptrtoint", I64), b.constant(I64, 0)
    high = low + load.element.itemsize
    for axis, extent in zip(load.padded(len(shape)), shape, strict=True):
        if axis.stride is not None:
            reach = (extent - 1) * axis.stride
            low, high = low + b.intrinsic("smin", reach, zero), high + b.intrinsic("smax", reach, zero)
    return low, high


def _overlap(first: Load, second: Load, shape: Sequence[Reg]) -> Reg:
    (low, high), (other_low, other_high) = _span(first, shape), _span(second, shape)
    return (low < other_high) & (other_low < high)


def _is_same(target: Load, load: Load, shape: Sequence[Reg]) -> Reg:
    """Whether each element of the one lies on the same element of the other."""
    same = target.data.eq(load.data) & (target.element is load.element)
    for own, other in zip(target.padded(len(shape)), load.padded(len(shape)), strict=True):
        if own.stride is not None:
            same &= other.stride.eq(own.stride) if other.stride is not None and other.shift is None else False
    return same


def exit_if_partly_overlapping(e: Emit, target: Native, call: Term) -> None:
    """NumPy's loops take another route when the output lies across an input."""
    place = Load.of(target)
    for load in getattr(call, "operands", ()):
        if isinstance(load, Load):
            e.exit_if(_overlap(place, load, target.shape) & ~_is_same(place, load, target.shape))


def assign(e: Emit, target: Native, value: Value, native: Native) -> None:
    """`target[...] = value`"""
    if isinstance(native.atom, Number):
        return store(e, target, Scalar(target.atom.element, converted(e, native, target.atom.element)))
    (term,), shape = operands.broadcast(e, [value], [native], [target.atom.element], target)
    if (
        target.atom.rank == 1
        and operands.is_in_memory(e, value)
        and native.strides[0].name != target.strides[0].name
    ):
        # Along one axis NumPy copies in place, which at two different strides can read what it has written.
        assert isinstance(term, Load)
        e.exit_if(_overlap(Load.of(target), term, shape) & native.strides[0].ne(target.strides[0]))
    return store(e, target, term)


def can_assign(target: Array | None, value: Atom) -> list[Type] | None:
    suits = target and fits(target, [value]) and formulas.can_cast(operands.element_of(value), target.element)
    return [] if suits else None


def _slice_rule(node: Node, value: Atom, array: Array, *_: Atom) -> list[Type] | None:
    steps = slices.parse(node.inputs[2:], array.rank)
    return None if steps is None else can_assign(_sliced_type(array, steps, value), value)


def _sliced_type(array: Array, steps: Sequence[slices.Step], value: Atom) -> Array | None:
    """The value's known extents are the target's too, or else the store would fail."""
    atom = slices.sliced_type(array, steps)
    if atom is None or not isinstance(value, Array) or value.rank > atom.rank:
        return atom
    theirs = (None,) * (atom.rank - value.rank) + value.shape
    return atom.but(
        shape=[own or (other if other != 1 else None) for own, other in zip(atom.shape, theirs, strict=True)]
    )


@generic.SETITEM.overload(
    "array|number, array, *any -> ", rule=_slice_rule, fuses=True, effect=Effect.WRITES, cost=300
)
def _store_slice(e: Emit, value: Native, array: Native, *_: Native) -> None:
    steps = slices.parse(e.node.inputs[2:], array.atom.rank)
    assert steps is not None
    atom = _sliced_type(array.atom, steps, value.atom)
    assert atom is not None
    if Backlog.of(e).holds(e.node.inputs[1]):
        e.catch_up()
    assign(e, slices.sliced(e, array, steps, atom), e.node.inputs[0], value)


def _display_type(node: Node, array: Array) -> Array | None:
    """NumPy makes each of a display's numbers the target's dtype directly, not by way of a common one."""
    display = displays.display_of(node, node.inputs[0])
    if display is None or not display.shape or not displays.element_of(node, display.items, array.element):
        return None
    numbers = all(isinstance(atom, Number) for item in display.items for atom in displays.type_of(item))
    atom = types.array(array.element, display.shape)
    return atom if numbers and atom.tiny_size else None


def _display_rule(node: Node, value: Atom, array: Array, *_: Atom) -> list[Type] | None:
    atom = _display_type(node, array)
    return None if atom is None else _slice_rule(node, atom, array)


@generic.SETITEM.overload(
    "list|tuple, array, *any -> ", rule=_display_rule, whole_array=True, effect=Effect.WRITES, cost=500
)
def _store_display(e: Emit, value: Native, array: Native, *_: Native) -> None:
    """`path[i] = [x, y]`"""
    atom, display = _display_type(e.node, array.atom), displays.display_of(e.node, e.node.inputs[0])
    assert atom is not None
    assert display is not None
    numbers = [displays.as_element(e, displays.native_of(e, item), atom.element) for item in display.items]
    _store_slice(e, store_elements(e, stack_array(e, atom), numbers), array)


@library.function("numpy.ndarray.fill", "self, value, /").overload(
    "array, number -> None",
    rule=lambda node, array, value: None if can_assign(array, value) is None else (types.NONE,),
    whole_array=True,
    effect=Effect.WRITES,
    cost=200,
)
def _fill(e: Emit, array: Native, value: Native) -> None:
    assign(e, array, e.node.inputs[1], value)
