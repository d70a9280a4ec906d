"""Stores into arrays and slices. Nothing is stored until the whole result is known to raise no warning."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import Array, Atom, Number, Type
from ...native.builder import Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.backlog import Backlog
from ...native.fusion.terms import Load, Scalar, Term
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import Span, are_apart, known, may_coincide, span_from, stack_array, store_elements
from ...native.values import Native
from .. import generic, library
from ..numbers import converted
from . import displays, formulas, operands, slices

#: A shorter copy gains nothing from threads.
_LEAST_SHARED_BYTES = 1 << 18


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
    if atom.tiny_size:
        if known(coincide := may_coincide(target)) is None:
            e.exit_if(coincide)  # NumPy's result would depend on its order and on its buffers.
        numbers = evaluate(e, term, atom.shape)
        e.catch_up()
        store_elements(e, target, numbers)
    elif "_in_phase" in e.node.attrs:
        backlog.add_store(target, term)
        if "_ends_phase" in e.node.attrs:
            e.catch_up()
            backlog.store_all()
    else:
        e.catch_up()
        kernels.overwrite_with(e, target.shape, Load.of(target), term.current, atom.transposed)


def _span(load: Load, shape: Sequence[Reg]) -> Span:
    axes = zip(shape, load.padded(len(shape)), strict=True)
    moving = [(extent, axis.stride) for extent, axis in axes if axis.stride is not None]
    return span_from(load.data, load.element.itemsize, moving)


def _overlap(first: Load, second: Load, shape: Sequence[Reg]) -> Reg:
    return ~are_apart(_span(first, shape), _span(second, shape))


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
    are_vectors = all(x.atom.rank == 1 and x.atom.dense and not x.atom.tiny_size for x in (target, native))
    if (
        are_vectors
        and "_in_phase" not in e.node.attrs
        and operands.is_in_memory(e, value)
        and isinstance(term, Load)
        and term.data is native.value
        and term.element is target.atom.element
    ):
        return _copy_vector(e, target, native, term)
    return store(e, target, term)


def _copy_vector(e: Emit, target: Native, source: Native, term: Load) -> None:
    """A kernel would take a shifted buffer through scratch memory, and is slow to start on a short one."""
    e.catch_up()
    (length,), (given,) = target.shape, source.shape
    size = length * term.element.itemsize
    is_move = given.eq(length) & ((size < _LEAST_SHARED_BYTES) | _overlap(Load.of(target), term, [length]))
    with e.when(is_move):
        e.move_bytes(target.value, source.value, size)
        e.spend(length)
    with e.when(~is_move):
        store(e, target, term)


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


def target_type(store: Node) -> Array | None:
    """What an elementwise store writes: its operand, or a slice of that. None for any other node."""
    form = store.overload
    if form is None or not form.fuses or form.stores_into is None:
        return None
    atom = store.inputs[form.stores_into].type[0]
    assert isinstance(atom, Array)
    if store.op is not generic.SETITEM:
        return atom
    steps = slices.parse(store.inputs[2:], atom.rank) if form.emit is _store_slice else None
    return None if steps is None else _sliced_type(atom, steps, store.inputs[0].type[0])


def puts_back_a_view(node: Node) -> bool:
    """`a[i:j] += x` ends by storing the slice into itself."""
    value, *place = (value.current for value in node.inputs)
    while (maker := value.node) and maker.overload and maker.overload.returns is not None:
        value = maker.inputs[maker.overload.returns].current
    return (
        maker is not None
        and maker.op is generic.GETITEM
        and maker.overload is not None
        and maker.overload.rebuild is not None
        and [value.current for value in maker.inputs] == place
    )


@generic.SETITEM.overload(
    "array|number, array, *any -> ",
    rule=_slice_rule,
    fuses=True,
    stores_into=1,
    effect=Effect.WRITES,
    cost=300,
)
def _store_slice(e: Emit, value: Native, array: Native, *_: Native) -> None:
    steps = slices.parse(e.node.inputs[2:], array.atom.rank)
    assert steps is not None
    if puts_back_a_view(e.node):
        return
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


@library.function("numpy.copyto", "dst, src").overload(
    "array, array -> None",
    rule=lambda node, dst, src: (types.NONE,) if src.element is dst.element and fits(dst, [src]) else None,
    fuses=True,
    stores_into=0,
    effect=Effect.WRITES,
    cost=400,
)
def _copy_to(e: Emit, target: Native, source: Native) -> None:
    if Backlog.of(e).holds(e.node.inputs[0]):
        e.catch_up()
    assign(e, target, e.node.inputs[1], source)
