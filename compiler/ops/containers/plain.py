"""Hashes and compares *plain* objects: those for which that runs no Python code and never warns.

Each routine has a verdict for anything else, on which its caller leaves the region.
"""

from __future__ import annotations

import ctypes
import enum
import sys

from ...ir import types
from ...native import container_layout as tables
from ...native import layout, objects
from ...native.builder import F64, I32, I64, PTR, Builder, Reg
from ...native.routines import Routines
from .forms import is_any

UNSURE = -1
#: Python's numbers for its comparisons.
LESS, AT_MOST, EQUAL, UNEQUAL, GREATER, AT_LEAST = range(6)
MAX_DEPTH = 12

routines = Routines("plain")


class Kind(enum.IntEnum):
    OTHER = 0
    NUMBER = 1
    NUMPY = 2
    STRING = 3
    BYTES = 4
    TUPLE = 5  # A named tuple too.
    LIST = 6
    IDENTITY = 7  # Equal only to itself.


#: The narrow floats are left out, since comparing one with a large Python number warns.
_NUMPY_NAMES = ("i64", "f64", "i32", "b8", "u8", "i8", "i16", "u16", "u32", "u64")
#: NumPy may be imported after the routines are compiled, so they read its classes from here.
_numpy_classes = (ctypes.c_size_t * len(_NUMPY_NAMES))()
#: `np.str_`, if it hashes and compares as `str` does.
_numpy_text = ctypes.c_size_t()


def note_numpy() -> None:
    if not _numpy_classes[0] and hasattr(sys.modules.get("numpy"), "dtype"):
        _numpy_classes[:] = [id(types.NUMPY_NUMBERS[name].cls) for name in _NUMPY_NAMES]
        text = sys.modules["numpy"].dtype("U").type
        slots = [id(cls) + slot for slot in (tables.TYPE_HASH, tables.TYPE_COMPARE) for cls in (text, str)]
        if tables.is_known() and [*map(layout.word_at, slots[::2])] == [*map(layout.word_at, slots[1::2])]:
            _numpy_text.value = id(text)


def is_text_class(cls: type) -> bool:
    return cls is str or id(cls) == _numpy_text.value


def is_text(ref: Reg) -> Reg:
    numpy_text = ref.builder.symbol("numpy.text", ctypes.addressof(_numpy_text)).load(PTR)
    return is_any(ref, str) | objects.class_of(ref).eq(numpy_text)


def _numpy_table(b: Builder) -> Reg:
    return b.symbol("numpy.classes", ctypes.addressof(_numpy_classes))


def is_float(ref: Reg) -> Reg:
    """Python's, or NumPy's of the same width."""
    numpy_float = _numpy_table(ref.builder).load(PTR, _NUMPY_NAMES.index("f64") * layout.WORD)
    return is_any(ref, float) | objects.class_of(ref).eq(numpy_float)


def give_if(condition: Reg, verdict: Reg | int) -> None:
    b = condition.builder
    with b.when(condition):
        give(b, verdict)


def give(b: Builder, verdict: Reg | int) -> None:
    b.end(f"ret i64 {verdict.resize(I64).name if isinstance(verdict, Reg) else int(verdict)}")


def shares(ref: Reg, slot: int, cls: type) -> Reg:
    return objects.class_of(ref).load(PTR, slot).eq(ref.builder.object(cls).load(PTR, slot))


@routines.define(PTR, result=I64)
def kind_of(b: Builder, ref: Reg) -> None:
    give_if(is_any(ref, int, float, bool, complex), Kind.NUMBER)
    for cls, kind in ((str, Kind.STRING), (list, Kind.LIST), (bytes, Kind.BYTES)):
        give_if(is_any(ref, cls), kind)
    give_if(shares(ref, tables.TYPE_COMPARE, tuple), Kind.TUPLE)
    give_if(ref.eq(b.object(None)) | shares(ref, tables.TYPE_COMPARE, object), Kind.IDENTITY)
    known = _numpy_table(b)
    with b.count(b.constant(I64, len(_NUMPY_NAMES))) as position:
        give_if(known.load(PTR, position * layout.WORD).eq(objects.class_of(ref)), Kind.NUMPY)
    give(b, Kind.OTHER)


def is_numeric(kind: Reg) -> Reg:
    return kind.eq(Kind.NUMBER) | kind.eq(Kind.NUMPY)


def is_sequence(kind: Reg) -> Reg:
    return kind.eq(Kind.TUPLE) | kind.eq(Kind.LIST)


def items_of(ref: Reg, kind: Reg) -> Reg:
    """Where the items of a list or a tuple are."""
    first = ref.builder.variable(PTR, objects.tuple_item(ref, 0))
    with ref.builder.when(kind.eq(Kind.LIST)):
        first.store(objects.list_item(ref, 0))
    return first.load(PTR)


def small_int(ref: Reg, otherwise: str) -> Reg:
    """The value of an exact int of one digit. Anything else goes to the label."""
    b = ref.builder
    b.jump_if(~is_any(ref, int), otherwise)
    size = objects.size_of(ref)
    b.jump_if(size >= 16 if layout.INT_HAS_TAG else (size + 1).compare("uge", 3), otherwise)
    return ref.load(I32, layout.INT_DIGITS).resize(I64) * (-(size & 3) + 1 if layout.INT_HAS_TAG else size)


def whole_number(ref: Reg, otherwise: str) -> Reg:
    """As `small_int`, but also for the bools and `np.int64`s that keys hold. They hash and compare alike."""
    b, done = ref.builder, ref.builder.label()
    value = b.variable(I64, small_int(ref, other := b.label()))
    b.jump(done)
    b.start(other)
    value.store(ref.eq(b.object(True)).resize(I64))
    b.jump_if(is_any(ref, bool), done)
    b.jump_if(objects.class_of(ref).ne(_numpy_table(b).load(PTR)), otherwise)
    value.store(ref.load(I64, layout.PAYLOAD))
    b.start(done)
    return value.load(I64)


def int_hash(value: Reg) -> Reg:
    b = value.builder
    reduced = b.variable(I64, value)
    with b.when((value + 2**60).compare("uge", 2**61), rarely=True):
        reduced.store(value.op("srem", tables.INT_MODULUS))
    return reduced.load(I64).eq(-1).select(-2, reduced.load(I64))


def mix(so_far: Reg, item_hash: Reg) -> Reg:
    """One step of a tuple's hash."""
    b, mixed = so_far.builder, so_far + item_hash * tables.TUPLE_SPREAD
    return b.intrinsic("fshl", mixed, mixed, b.constant(I64, tables.TUPLE_ROTATION)) * tables.TUPLE_MIX


def finish(mixed: Reg, length: Reg) -> Reg:
    result = mixed + (length ^ tables.TUPLE_SALT)
    return result.eq(-1).select(tables.TUPLE_INSTEAD, result)


@routines.define(PTR, I64, result=I64)
def hash_of(b: Builder, ref: Reg, depth: Reg) -> None:
    """No hash is -1, so that is the verdict for an object that is not a plain key."""
    give(b, int_hash(whole_number(ref, other := b.label())))
    b.start(other)
    with b.when(is_text(ref)):
        give(b, b.call("PyObject_Hash", I64, ref))
    with b.when(shares(ref, tables.TYPE_COMPARE, tuple)):
        give_if(~shares(ref, tables.TYPE_HASH, tuple) | (depth > MAX_DEPTH), UNSURE)
        mixed, item_hash = b.variable(I64, tables.TUPLE_SEED), b.variable(I64)
        with b.count(objects.size_of(ref)) as position:
            item, known = objects.tuple_item(ref, position).load(PTR), b.label()
            item_hash.store(int_hash(whole_number(item, other := b.label())))
            b.jump(known)
            b.start(other)
            item_hash.store(hash_of(b, item, depth + 1))
            give_if(item_hash.load(I64).eq(UNSURE), UNSURE)
            b.start(known)
            mixed.store(mix(mixed.load(I64), item_hash.load(I64)))
        give(b, finish(mixed.load(I64), objects.size_of(ref)))
    kind = kind_of(b, ref)
    with b.when(is_any(ref, frozenset) & (depth <= MAX_DEPTH)):
        with objects.each_member(b, ref) as member:
            give_if(hash_of(b, member, depth + 1).eq(UNSURE), UNSURE)
        give(b, b.call("PyObject_Hash", I64, ref))
    by_address = ref.eq(b.object(None)) | shares(ref, tables.TYPE_HASH, object)
    give_if(kind.eq(Kind.OTHER) | kind.eq(Kind.LIST) | kind.eq(Kind.IDENTITY) & ~by_address, UNSURE)
    give(b, b.call("PyObject_Hash", I64, ref))


def ask_python(b: Builder, left: Reg, right: Reg, comparison: Reg) -> Reg:
    verdict = b.call("PyObject_RichCompareBool", I32, left, right, comparison.resize(I32))
    with b.when(verdict < 0, rarely=True):
        b.call("PyErr_Clear", "void")
        give(b, UNSURE)
    return verdict


@routines.define(PTR, PTR, I64, result=I64)
def equal(b: Builder, left: Reg, right: Reg, depth: Reg) -> None:
    """As containers compare their items, so an object is equal to itself. Gives 0, 1 or `UNSURE`."""
    give_if(left.eq(right), 1)
    give(b, whole_number(left, other := b.label()).eq(whole_number(right, other)))
    b.start(other)
    with b.when(is_any(left, float) & is_any(right, float)):
        give(b, left.load(F64, layout.PAYLOAD).eq(right.load(F64, layout.PAYLOAD)))
    with b.when(is_text(left) & is_text(right)):
        one, two = (text.load(I64, tables.STRING_HASH) for text in (left, right))
        give_if(objects.size_of(left).ne(objects.size_of(right)) | one.ne(two) & one.ne(-1) & two.ne(-1), 0)
        give(b, b.call("PyUnicode_Compare", I32, left, right).eq(0))
    with b.when(is_any(left, tuple) & is_any(right, tuple)):
        _equal_rows(b, left, right, b.constant(I64, Kind.TUPLE), depth)
    with b.when(is_any(left, frozenset) & is_any(right, frozenset)):
        give_if(hash_of(b, left, depth).eq(UNSURE) | hash_of(b, right, depth).eq(UNSURE), UNSURE)
        give(b, ask_python(b, left, right, b.constant(I64, EQUAL)))
    first, second = kind_of(b, left), kind_of(b, right)
    with b.when(first.eq(Kind.BYTES) & second.eq(Kind.BYTES) | is_numeric(first) & is_numeric(second)):
        give(b, ask_python(b, left, right, b.constant(I64, EQUAL)))
    # NumPy broadcasts over what it is compared with, and bytes can be set to warn.
    for kind in (Kind.OTHER, Kind.NUMPY, Kind.BYTES):
        give_if(first.eq(kind) | second.eq(kind), UNSURE)
    give_if(first.ne(second) | ~is_sequence(first), 0)
    _equal_rows(b, left, right, first, depth)


def _equal_rows(b: Builder, left: Reg, right: Reg, kind: Reg, depth: Reg) -> None:
    give_if(depth > MAX_DEPTH, UNSURE)
    sizes = objects.size_of(left), objects.size_of(right)
    give_if(kind.eq(Kind.LIST) & sizes[0].ne(sizes[1]), 0)
    rows = items_of(left, kind), items_of(right, kind)
    with b.count(b.intrinsic("smin", *sizes)) as position:
        one, two = (row.load(PTR, position * layout.WORD) for row in rows)
        same, other = b.label(), b.label()
        b.jump_if(one.eq(two), same)
        give_if(whole_number(one, other).ne(whole_number(two, other)), 0)
        b.jump(same)
        b.start(other)
        verdict = equal(b, one, two, depth + 1)
        give_if(verdict.ne(1), verdict)
        b.start(same)
    give(b, sizes[0].eq(sizes[1]))


@routines.define(PTR, I64, result=I64)
def equals_int(b: Builder, ref: Reg, value: Reg) -> None:
    give(b, whole_number(ref, other := b.label()).eq(value))
    b.start(other)
    number = b.call("PyLong_FromLongLong", PTR, value)
    with b.when(number.eq(0), rarely=True):
        b.call("PyErr_Clear", "void")
        give(b, UNSURE)
    verdict = equal(b, ref, number, b.constant(I64, 0))
    b.call("Py_DecRef", "void", number)
    give(b, verdict)
