"""What native forms make arrays with: new ones, views, and the elements of tiny ones.

An array is a data pointer, extents and strides, wherever it lies. A tiny one that nothing needs as an
object lies on the stack, and LLVM keeps it in registers if it is only indexed by constants.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Sequence

from ..ir.graph import Node
from ..ir.op import on_stack
from ..ir.types import Array
from ..reasons import Reason
from . import objects, spares
from .builder import BIT, BYTE, I64, PTR, Reg
from .emit import Emit
from .layout import WORD
from .values import Native

#: One number: its bits, or the two halves of a complex one.
Parts = tuple[Reg, ...]
#: The lowest address of some memory, and one past the highest.
Span = tuple[Reg, Reg]
_TRANSIENT_BYTES, _LINE = 4096, 64


def known(number: Reg) -> int | None:
    """The value of an integer literal."""
    return None if number.name[0] == "%" else int(number.name)


class Stride(Reg):
    """One that is known unless its array is empty."""

    __slots__ = ("if_filled",)

    def __init__(self, stride: Reg, if_filled: int) -> None:
        super().__init__(stride.builder, stride.type, stride.name)
        self.if_filled = if_filled


def plus(left: Reg, right: Reg) -> Reg:
    """A sum that stays a literal if both terms are."""
    first, second = known(left), known(right)
    return left + right if first is None or second is None else left.builder.constant(I64, first + second)


def times(left: Reg, right: Reg | int) -> Reg:
    """A product that stays a literal if both factors are."""
    right = right if isinstance(right, Reg) else left.builder.constant(I64, right)
    first, second = known(left), known(right)
    if first is not None and second is not None:
        return left.builder.constant(I64, first * second)
    return right if first == 1 else left if second == 1 else left * right


def size_of(shape: Sequence[Reg]) -> Reg:
    size = shape[0]
    for extent in shape[1:]:
        size = times(size, extent)
    return size


def packed_strides(shape: Sequence[Reg], itemsize: int, transposed: bool = False) -> list[Reg]:
    inner_first = list(shape if transposed else reversed(shape))
    strides = list(
        itertools.accumulate(inner_first[:-1], times, initial=shape[0].builder.constant(I64, itemsize))
    )
    return strides if transposed else strides[::-1]


def is_packed(array: Native, transposed: bool = False) -> Reg:
    """Whether the array is contiguous in C order, or if `transposed` in Fortran order."""
    packed = array.ref.builder.constant(BIT, True)
    wanted = packed_strides(array.shape, array.atom.element.itemsize, transposed)
    for extent, stride, expected in zip(array.shape, array.strides, wanted, strict=True):
        if stride.name != expected.name and known(extent) != 1:
            packed &= stride.eq(expected) | extent.eq(1)
    return packed


def may_coincide(array: Native) -> Reg:
    """Whether two of its elements might share memory, as `as_strided` can arrange."""
    b, atom = array.ref.builder, array.atom
    steps = {axis: abs(array.strides[axis]) for axis, extent in enumerate(atom.shape) if extent != 1}
    coincide = b.constant(BIT, False)
    if not steps or (atom.dense and list(steps) == [atom.rank - 1]):
        return coincide
    for axis, step in steps.items():
        spanned = b.constant(I64, atom.element.itemsize)
        for other in steps.keys() - {axis}:
            spanned += (steps[other] <= step).select(steps[other] * (array.shape[other] - 1), 0)
        coincide |= (step < spanned) & (array.shape[axis] > 1)
    return coincide & size_of(array.shape).ne(0)


def span_from(first: Reg, itemsize: int, axes: Iterable[tuple[Reg, Reg]]) -> Span:
    """Of the elements along these axes, each an extent and a stride. It is wrong if there are no elements."""
    low = high = first.cast("ptrtoint", I64)
    for extent, stride in axes:
        reach = (extent - 1) * stride
        is_backwards = reach < 0
        low, high = low + is_backwards.select(reach, 0), high + is_backwards.select(0, reach)
    return low, high + itemsize


def span(array: Native) -> Span:
    return span_from(array.value, array.atom.element.itemsize, zip(array.shape, array.strides, strict=True))


def are_apart(first: Span, second: Span) -> Reg:
    return (first[1] <= second[0]) | (second[1] <= first[0])


def overlap(first: Native, second: Native) -> Reg:
    """Whether the spans of two arrays have a byte in common. An empty one has none."""
    return ~are_apart(span(first), span(second)) & size_of(first.shape).ne(0) & size_of(second.shape).ne(0)


def as_seen(node: Node, atom: Array) -> Array:
    """For a type rule: `atom`, with the extents that the interpreter always saw in place of unknown ones.

    Only for extents that are likely to stay, so not for those that depend on an array's contents.
    """
    for seen in node.output.hint:
        if isinstance(seen, Array) and (seen.element, seen.rank) == (atom.element, atom.rank):
            return atom.but(shape=[own or theirs for own, theirs in zip(atom.shape, seen.shape, strict=True)])
    return atom


def checked_shape(e: Emit, atom: Array, shape: Sequence[Reg]) -> list[Reg]:
    """Leave the region unless the shape is one that the atom allows."""
    for expected, extent in zip(atom.shape, shape, strict=True):
        if expected and known(extent) != expected:
            e.exit_if(extent.ne(expected), Reason.TYPE)
    return [e.constant(I64, n) if n else extent for n, extent in zip(atom.shape, shape, strict=True)]


def view(
    e: Emit, data: Reg, shape: Sequence[Reg], strides: Sequence[Reg], atom: Array | None = None
) -> Native:
    """Some memory as an array with no object, by default of the result's type."""
    atom = atom or e.result
    if atom.dense and known(strides[-1]) != atom.element.itemsize:
        e.exit_if(strides[-1].ne(atom.element.itemsize), Reason.TYPE)
    return e.make(atom, data, *checked_shape(e, atom, shape), *strides)


def new_array(e: Emit, shape: Sequence[Reg], zeroed: bool = False) -> Native:
    """The node's result, for a form that `allocates`. Its atom says which order it is in."""
    if e.node.build is not None and e.node.build.function is on_stack:
        checked_shape(e, e.result, shape)
        return stack_array(e, e.result, zeroed)
    if "_is_transient" in e.node.attrs and not zeroed:
        return _transient_array(e, shape)
    array = heap_array(e, e.result, shape, zeroed=zeroed)
    if e.node.hides_base and e.makes_objects:
        base, method = e.variable(PTR, array.ref), e.object(sys.modules["numpy"].ndarray.view)
        array.ref = e.own(
            e.allocated(e.call("PyObject_Vectorcall", PTR, method, base, e.constant(I64, 1), e.null))
        )
        e.call("Py_DecRef", "void", base.load(PTR))
    return array


def _transient_array(e: Emit, shape: Sequence[Reg]) -> Native:
    """If it is short it lies on the stack, which is several times as quick as even reusing an object."""
    shape, most = checked_shape(e, e.result, shape), _TRANSIENT_BYTES // e.result.element.itemsize
    is_short = size_of(shape) <= most
    for extent in shape:
        is_short &= (extent - 1).compare("ult", most)
    data = e.variable(PTR, e.variable(f"<{_LINE} x i8>", count=_TRANSIENT_BYTES // _LINE))
    with e.when(~is_short):
        data.store(heap_array(e, e.result, shape).value)
    return e.make(e.result, data.load(PTR), *shape, *_new_strides(e.result, shape))


def new_tuple(e: Emit) -> tuple[Native, list[Reg]]:
    """The node's result, and an empty slot for each of its items."""
    whole, count = e.make(e.result), len(e.result.items)
    whole.ref = e.new_container(lambda: e.call("PyTuple_New", PTR, e.constant(I64, count)))
    return whole, [objects.tuple_item(whole.ref, position) for position in range(count)]


def aligned_bytes(e: Emit, size: int) -> Reg:
    """Stack memory that is aligned as NumPy's own is. How some of BLAS's kernels round depends on that."""
    return e.variable("<2 x i64>", count=-(-size // (2 * WORD)))


def stack_array(e: Emit, atom: Array, zeroed: bool = False) -> Native:
    shape, size = (
        [e.constant(I64, extent or 0) for extent in atom.shape],
        atom.tiny_size * atom.element.itemsize,
    )
    data = aligned_bytes(e, size)
    if zeroed:
        e.fill_bytes(data, e.constant(BYTE, 0), e.constant(I64, size))
    return e.make(atom, data, *shape, *packed_strides(shape, atom.element.itemsize, atom.transposed))


def heap_array(
    e: Emit, atom: Array, shape: Sequence[Reg], slot: Reg | None = None, zeroed: bool = False
) -> Native:
    """A real `ndarray`, for an empty slot or else the node's. A negative or huge extent leaves the region."""
    shape = checked_shape(e, atom, shape)
    ref, data = e.array_memory(atom, shape, lambda: slot or e.slot(e.node.output), zeroed)
    array = e.make(atom, data, *shape, *_new_strides(atom, shape))
    array.ref = ref
    return array


def _new_strides(atom: Array, shape: Sequence[Reg]) -> list[Reg]:
    strides = packed_strides(shape, atom.element.itemsize, atom.transposed)
    if atom.tiny_size:
        return strides
    # NumPy gives an empty array strides of zero, which `dense` does not allow for.
    empty = size_of(shape).eq(0)
    return [
        stride if n == atom.rank - 1 and atom.dense else empty.select(0, stride)
        for n, stride in enumerate(strides)
    ]


def scratch_array(e: Emit, atom: Array, shape: Sequence[Reg], which: int = 0) -> Native:
    """An array for use within one form. `drop_scratch` gives it up sooner than its next use would."""
    if atom.tiny_size:
        checked_shape(e, atom, shape)
        return stack_array(e, atom)
    drop_scratch(e, which)
    return heap_array(e, atom, shape, scratch_slot(e, which))


def scratch_slot(e: Emit, which: int) -> Reg:
    """It owns its array, so that an exit frees it."""
    return e.spares.offset((spares.SPARES + which) * WORD)


def drop_scratch(e: Emit, which: int = 0) -> None:
    if not e.makes_objects:
        return
    slot = scratch_slot(e, which)
    ref = slot.load(PTR)
    slot.store(e.null)
    with e.when(ref.ne(0)), e.when(~spares.recycle(e.spares, ref)):
        e.call("Py_DecRef", "void", ref)


def indices(shape: Iterable[int | None]) -> list[tuple[int, ...]]:
    """Every index of a known shape, in C order."""
    return list(itertools.product(*(range(extent or 0) for extent in shape)))


def address_of(array: Native, index: Sequence[int | Reg]) -> Reg:
    """Where an element is, or a row. The index is not checked."""
    address, fixed = array.value, 0
    for position, stride in zip(index, array.strides, strict=False):
        if known(step := times(stride, position)) is not None:
            fixed += int(step.name)
        elif not isinstance(position, int) or position:
            address = address.offset(step)
    return address.offset(fixed)


def _key(array: Native) -> tuple[str, ...]:
    return array.atom.element.name, *(part.name for part in (array.value, *array.shape, *array.strides))


def elements(e: Emit, array: Native, chosen: Iterable[Sequence[int]] | None = None) -> list[Parts]:
    """A tiny array's elements in C order, or those at the chosen indices."""
    every = indices(array.atom.shape)
    wanted = every if chosen is None else list(map(tuple, chosen))
    if (stored := e.remembered.get(_key(array))) is not None:
        return [stored[every.index(index)] for index in wanted]
    return [objects.load_number(address_of(array, index), array.atom.element) for index in wanted]


def store_elements(e: Emit, array: Native, values: Sequence[Parts]) -> Native:
    """Fill a tiny array, in C order. Reading the values back keeps their checks for infinities together."""
    for index, parts in zip(indices(array.atom.shape), values, strict=True):
        objects.store_number(address_of(array, index), parts)
    e.remembered[_key(array)] = list(values)
    return array


def tiny_result(e: Emit, values: Sequence[Parts]) -> Native:
    """The node's result from its elements in C order, for a form that `allocates` a tiny array."""
    return store_elements(e, new_array(e, [e.constant(I64, extent) for extent in e.result.shape]), values)
