"""A key as native code holds it. Integers stay in registers, and a tuple display is never built."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...ir import types
from ...ir.graph import VARIES, Value
from ...ir.op import Rule
from ...ir.types import Array, Atom, Instance, Number
from ...native import container_layout, objects
from ...native.builder import I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import generic
from ..numbers import as_index
from . import plain, rows

INTEGER, OBJECT = "i", "o"
#: One of those two, or a tuple of shapes.
Shape = Any
_UNHASHABLE = (list, dict, set, slice, bytearray)


class Key(NamedTuple):
    #: The value, unless it is a tuple that has no object.
    whole: Native | None
    items: Sequence[Key] = ()


def could_be_key(*atoms: Atom) -> bool:
    """Whether a form should try. A guard has the last word."""
    return container_layout.is_known() and not any(
        isinstance(atom, Array) or (isinstance(atom, Instance) and atom.cls in _UNHASHABLE) for atom in atoms
    )


def keyed(rule: Rule, start: int, stop: int | None = None) -> Rule:
    """The rule, unless one of the operands in this span could be no key."""
    return lambda node, *atoms: rule(node, *atoms) if could_be_key(*atoms[start:stop]) else None


def from_value(e: Emit, value: Value, native: Native) -> Key:
    made = value.made_by(generic.TUPLE)
    if made is None or made.build is None or value.constant is not VARIES:
        return Key(native)
    return Key(None, [from_value(e, item.current, e.natives[item.current]) for item in made.inputs])


def key_from(e: Emit, position: int, operands: Sequence[Native]) -> Key:
    """The key that the node's operands give, from this position on."""
    keys = [from_value(e, *pair) for pair in zip(e.node.inputs[position:], operands, strict=False)]
    return Key(None, keys) if e.node.attrs.get("as_tuple") else keys[0]


def _leaves(key: Key) -> Iterator[Native]:
    if key.whole is not None:
        yield key.whole
    for item in key.items:
        yield from _leaves(item)


def registers_of(key: Key) -> Hashable:
    """The same for two keys only if they are sure to be one."""
    if (native := key.whole) is None:
        return tuple(map(registers_of, key.items))
    parts = (native.ref, native.tag, *(part for payload in native.payloads.values() for part in payload))
    return native.type, *(part.name for part in parts if part is not None)


def is_integer(native: Native) -> bool:
    atom = native.type[0]
    return len(native.type) == 1 and isinstance(atom, Number) and atom.kind in "iu" and atom.name != "u64"


def shape_of(key: Key) -> Shape:
    if key.whole is None:
        return tuple(map(shape_of, key.items))
    return INTEGER if is_integer(key.whole) else OBJECT


def require_identity(e: Emit, native: Native) -> None:
    """Containers find a NaN only by its object, which a computed number does not have."""
    for atom in native.type:
        if isinstance(atom, Number) and atom.kind in "fc":
            for part in native.payloads[atom]:
                e.exit_if(native.holds(atom) & part.is_nan() & native.ref.eq(0))


@contextmanager
def as_objects(e: Emit, *natives: Native) -> Iterator[list[Reg]]:
    """Their objects, to be compared, for the length of a block that has no exit."""
    refs, boxes = [], []
    for native in natives:
        require_identity(e, native)
    for native in natives:
        if type(native.constant) is str:
            # A dict's own key is most likely the interned string, which is then found by its address.
            refs.append(e.object(sys.intern(native.constant)))
        elif native.constant is not VARIES:
            refs.append(e.object(native.constant))
        elif any(isinstance(atom, Number) for atom in native.type):
            boxes.append(e.box(native))
            refs.append(boxes[-1])
        else:
            refs.append(native.ref)
    yield refs
    for box in boxes:
        objects.decref(box)


@contextmanager
def words_of(e: Emit, key: Key) -> Iterator[list[Reg]]:
    """A register for each leaf of the key's shape, for the length of a block that has no exit."""
    leaves = list(_leaves(key))
    integers = [as_index(e, leaf) for leaf in leaves if is_integer(leaf)]
    with as_objects(e, *(leaf for leaf in leaves if not is_integer(leaf))) as refs:
        yield [(integers if is_integer(leaf) else refs).pop(0) for leaf in leaves]


def box(e: Emit, key: Key) -> Reg:
    """A new reference to the key as an object."""
    if key.whole is not None:
        return e.box(key.whole)
    size = e.constant(I64, len(key.items))
    made = e.allocated(e.without_collection(lambda: e.call("PyTuple_New", PTR, size)))
    for position, item in enumerate(key.items):
        objects.tuple_item(made, position).store(box(e, item))
    return made


def of_object(ref: Reg) -> Key:
    return Key(Native((types.ANY,), {types.ANY: ()}, ref))


def require_plain(e: Emit, stored: Reg) -> None:
    """Before a stored key is handed to CPython in place of the equal one that found it."""
    with e.when(objects.class_of(stored).ne(e.object(int))):
        e.exit_if(plain.hash_of(e, stored, e.constant(I64, 0)).eq(plain.UNSURE))


def require_plain_items(e: Emit, source: Native) -> None:
    """Before CPython makes keys of all that a container holds. The form needs `hands_over`."""
    with rows.row_of(e, source) as row, rows.each(e, row) as item:
        require_plain(e, item)
