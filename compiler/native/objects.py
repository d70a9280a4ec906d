"""Native code that reads Python objects and counts references to them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ..ir import types
from ..ir.graph import Value
from ..ir.types import Array, Atom, Instance, Number, Tuple, Type
from . import container_layout, layout
from .builder import BIT, BYTE, I32, I64, PTR, Builder, Reg
from .values import Merge, Native, machine_type

SINGLETONS: dict[Atom, Any] = {
    types.NONE: None,
    types.UNBOUND: types.UNBOUND_VALUE,
    types.DONE: types.DONE_VALUE,
}
_SHARED_INTS = range(-5, 257)
#: A bit of `array_kind`.
WRITEABLE_KIND = 1 << 17


def class_of(ref: Reg) -> Reg:
    return ref.load(PTR, layout.TYPE)


def size_of(ref: Reg) -> Reg:
    return ref.load(I64, layout.SIZE)


def list_item(ref: Reg, index: Reg | int) -> Reg:
    """The address of an item."""
    return ref.load(PTR, layout.LIST_ITEMS).offset(index * layout.WORD)


def tuple_item(ref: Reg, index: Reg | int) -> Reg:
    return ref.offset(index * layout.WORD + layout.TUPLE_ITEMS)


def sequence_item(sequence: Native, index: Reg | int) -> Reg:
    """Of a list or a tuple, as its atom says."""
    return (list_item if sequence.atom is types.LIST else tuple_item)(sequence.ref, index)


def dict_entries(keys: Reg) -> Reg:
    """The address of the first entry in a dict's keys object."""
    log_bytes = keys.load(BYTE, container_layout.KEYS_LOG_INDEX_BYTES).resize(I64)
    return keys.offset(keys.builder.constant(I64, 1).op("shl", log_bytes) + container_layout.KEYS_INDICES)


def is_last_reference(ref: Reg) -> Reg:
    return ref.load(I64).eq(1)


def adjust_count(ref: Reg, change: int) -> None:
    count = ref.load(I64)
    ref.store(
        (count.resize(I32) < 0).select(count, count + change) if layout.HAS_IMMORTALS else count + change
    )


def incref(ref: Reg) -> Reg:
    ref.builder.before_counting(ref)
    adjust_count(ref, 1)
    return ref


def decref(ref: Reg) -> None:
    b = ref.builder
    b.before_counting(ref)
    onward = b.label()
    with b.when(is_last_reference(ref)):
        b.call("Py_DecRef", "void", ref)
        b.jump(onward)
    adjust_count(ref, -1)
    b.start(onward)


@contextmanager
def each_member(b: Builder, members: Reg) -> Iterator[Reg]:
    """Of a set. A removed member leaves a hash of -1."""
    with b.count(members.load(I64, container_layout.SET_MASK) + 1) as position:
        entry = members.load(PTR, container_layout.SET_TABLE).offset(position * (2 * layout.WORD))
        with b.when(entry.load(PTR).ne(0) & entry.load(I64, layout.WORD).ne(-1)):
            yield entry.load(PTR)


def dies_quietly(ref: Reg) -> Reg:
    """Whether freeing the object is sure to run no Python code: it is a string or a number."""
    cls = class_of(ref)
    flags = cls.load(I32, layout.TYPE_FLAGS)
    small = cls.load(I64, layout.TYPE_BASIC_SIZE) <= complex.__basicsize__
    return (flags & (layout.HEAP_TYPE | layout.COLLECTED)).eq(0) & (
        small | (flags & layout.STRING_CLASS).ne(0)
    )


def has_watchers(array: Reg) -> Reg:
    """Whether the array's death could run Python code: by a weak reference, or through its base."""
    b, base = array.builder, array.load(PTR, layout.ARRAY_BASE)
    watched = b.variable(BIT, array.load(PTR, layout.ARRAY_WEAK_REFERENCES).ne(0))
    with b.when(base.ne(0) & ~watched.load(BIT)):
        watched.store(class_of(base).ne(class_of(array)))
        with b.when(~watched.load(BIT)):
            watched.store(
                base.load(PTR, layout.ARRAY_WEAK_REFERENCES).ne(0) | base.load(PTR, layout.ARRAY_BASE).ne(0)
            )
    return watched.load(BIT)


def holds_objects(array: Reg) -> Reg:
    flags = array.load(PTR, layout.ARRAY_DTYPE).load(I64, layout.DTYPE_FLAGS)
    return (flags & layout.DTYPE_HAS_OBJECTS).ne(0)


def array_class(b: Builder) -> Reg:
    """`ndarray`, or null if NumPy has not been imported."""
    if (cls := getattr(sys.modules.get("numpy"), "ndarray", None)) is None:
        return b.null
    layout.check_numpy()
    return b.object(cls)


def dtype_object(b: Builder, element: Number) -> Reg:
    return b.object(sys.modules["numpy"].dtype(element.char))


def bool_object(atom: Number, bit: Reg) -> Reg:
    return bit.select(bit.builder.object(atom.cls(True)), bit.builder.object(atom.cls(False)))


@cache
def _shared_int_size() -> int:
    """The distance between the ints that CPython shares, if they lie in one table."""
    size = id(1) - id(0)
    return size if all(id(n) == id(0) + n * size for n in _SHARED_INTS) else 0


def shared_int(value: Reg) -> tuple[Reg, Reg] | None:
    """Whether CPython has one object for this int, and that object."""
    if not (size := _shared_int_size()):
        return None
    position = value - _SHARED_INTS.start
    return position.compare("ult", len(_SHARED_INTS)), value.builder.object(_SHARED_INTS.start).offset(
        position * size
    )


def load_number(address: Reg, number: Number) -> tuple[Reg, ...]:
    """Read a number as NumPy stores it, at any alignment."""
    if number.kind == "b":
        return (address.load(BYTE).ne(0),)
    offsets = (0, number.bits // 16) if number.kind == "c" else (0,)
    return tuple(address.load(machine_type(number), offset, align=1) for offset in offsets)


def store_number(address: Reg, parts: tuple[Reg, ...]) -> None:
    for position, part in enumerate(parts):
        address.store(part.resize(BYTE) if part.type == BIT else part, position * part.bits // 8, align=1)


def unbox(ref: Reg, type_: Type, mismatch: str) -> Native:
    """Read an object as one of `type_`, or jump to `mismatch`."""
    b = ref.builder
    if len(type_) == 1:
        return _unbox_atom(ref, type_[0], mismatch, rarely=True)
    merge, done = Merge(b, type_), b.label()
    for atom in type_:
        last = atom is type_[-1]
        otherwise = mismatch if last else b.label()
        merge.put(_unbox_atom(ref, atom, otherwise, rarely=last))
        b.jump(done)
        if not last:
            b.start(otherwise)
    b.start(done)
    return merge.get()


def _unbox_atom(ref: Reg, atom: Atom, mismatch: str, rarely: bool) -> Native:
    b = ref.builder
    parts: tuple[Reg, ...] = ()
    if atom in SINGLETONS:
        b.jump_if(ref.ne(b.object(SINGLETONS[atom])), mismatch, rarely)
    elif isinstance(atom, Number | Instance):
        b.jump_if(class_of(ref).ne(b.object(atom.cls)), mismatch, rarely)
        if isinstance(atom, Tuple):
            b.jump_if(size_of(ref).ne(len(atom.items)), mismatch, rarely)
        elif atom is types.INT:
            parts = (_int_value(ref, mismatch),)
        elif atom is types.BOOL:
            parts = (ref.eq(b.object(True)),)
        elif isinstance(atom, Number):
            if atom.char:
                layout.check_numpy()
            parts = load_number(ref.offset(layout.PAYLOAD), atom)
    elif isinstance(atom, Array):
        b.jump_if(class_of(ref).ne(array_class(b)), mismatch, rarely)
        b.jump_if(array_kind(ref, atom.writeable).ne(expected_array_kind(atom)), mismatch, rarely)
        shape, strides = ref.load(PTR, layout.ARRAY_SHAPE), ref.load(PTR, layout.ARRAY_STRIDES)
        extents = (row.load(I64, axis * layout.WORD) for row in (shape, strides) for axis in range(atom.rank))
        parts = (ref.load(PTR, layout.ARRAY_DATA), *extents)
        if atom.dense:
            b.jump_if(parts[-1].ne(atom.element.itemsize), mismatch, rarely)
        for known, extent in zip(atom.shape, parts[1:], strict=False):
            if known:
                b.jump_if(extent.ne(known), mismatch, rarely)
    return Native((atom,), {atom: parts}, ref)


def array_kind(ref: Reg, with_writeable: bool = True) -> Reg:
    """An array's rank, dtype character, byte order and writeability, in one word."""
    dtype = ref.load(PTR, layout.ARRAY_DTYPE)
    kind = ref.load(I32, layout.ARRAY_RANK) | dtype.load(BYTE, layout.DTYPE_CHAR).resize(I32) * 256
    kind |= dtype.load(BYTE, layout.DTYPE_BYTE_ORDER).eq(ord(">")).resize(I32) * 65536
    if with_writeable:
        writeable = (ref.load(I32, layout.ARRAY_FLAGS) & layout.ARRAY_WRITE_FLAGS).eq(layout.ARRAY_WRITEABLE)
        kind |= writeable.resize(I32) * WRITEABLE_KIND
    return kind


def expected_array_kind(atom: Array) -> int:
    return atom.rank | ord(atom.element.char) << 8 | atom.writeable * WRITEABLE_KIND


def _int_value(ref: Reg, too_big: str) -> Reg:
    b = ref.builder
    size = size_of(ref)
    sign, compact = (
        (-(size & 3) + 1, size < 16) if layout.INT_HAS_TAG else (size, (size + 1).compare("ult", 3))
    )
    value = b.variable(I64, ref.load(I32, layout.INT_DIGITS).resize(I64) * sign)
    with b.when(~compact, rarely=True):
        overflow = b.variable(I32)
        value.store(b.call("PyLong_AsLongLongAndOverflow", I64, ref, overflow))
        b.jump_if(overflow.load(I32).ne(0), too_big, rarely=True)
    return value.load(I64)


def constant_of(b: Builder, value: Value) -> Native:
    return constant(b, value.constant, value.type[0])


def constant(b: Builder, value: Any, atom: Atom) -> Native:
    if not isinstance(atom, Number):
        return Native((atom,), {atom: ()}, b.object(value), None, value)
    halves = (value.real, value.imag) if atom.kind == "c" else (value,)
    return Native(
        (atom,), {atom: tuple(b.constant(machine_type(atom), half) for half in halves)}, b.null, None, value
    )
