"""Lists and tuples. They stay the user's own objects, and an item's type is checked as it is read."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..ir import types
from ..ir.graph import VARIES, Node
from ..ir.op import Build, Effect, Op
from ..ir.types import ANY, Atom, Instance, Tuple, Type
from ..native import layout, objects
from ..native.builder import I32, I64, PTR, Reg
from ..native.emit import Emit
from ..native.values import Merge, Native
from . import generic, iteration, library
from .builtin_functions import LEN
from .frame import made_on_demand
from .numbers import as_index
from .references import overwrite

# Its forms are loaded later, but a profile must tell its instances apart from the start.
types.tracked_classes.add(Counter)

APPEND = library.function("list.append", "self, item, /")
#: (table, key): the value of a `defaultdict` if it has the key already, or else `UNBOUND_VALUE`.
PRESENT = Op("dict.present", effect=Effect.READS)
#: What that gave, as the type that the lookup expects.
FOUND = Op("dict.found", effect=Effect.EXITS)


def wrapped_index(e: Emit, index: Native, length: Reg) -> Reg:
    return e.position_in(as_index(e, index), length)


def any_item_type(node: Node, sequence: Instance) -> Type:
    """For an item whose position is not known."""
    known = types.union(*sequence.items) if isinstance(sequence, Tuple) else ()
    return types.join(known, node.output.hint) or (ANY,)


def _item_type(node: Node, sequence: Instance, index: Atom) -> Type | None:
    if node.attrs.get("as_tuple"):
        return None
    position = node.inputs[1].constant
    if (
        isinstance(sequence, Tuple)
        and type(position) is int
        and -len(sequence.items) <= position < len(sequence.items)
    ):
        return types.join(sequence.items[position], node.output.hint)
    return any_item_type(node, sequence)


_READING: dict[str, Any] = {"effect": Effect.READS, "borrows": True, "captures": True}


@generic.GETITEM.overload(
    "list|tuple, bool|index -> item",
    rule=_item_type,
    samples="([1, 2.5], -1), ((1, 'a'), 1), ([1], 1), ([], -1)",
    **_READING,
)
def _load(e: Emit, sequence: Native, index: Native) -> Native:
    return e.unbox(
        objects.sequence_item(sequence, wrapped_index(e, index, objects.size_of(sequence.ref))).load(PTR)
    )


def _display_item_type(node: Node, *_: Atom) -> Type | None:
    display = node.inputs[0].made_by(generic.TUPLE)
    # An inner display would not be built either.
    if display is None or any(
        item.made_by(generic.TUPLE) and item.constant is VARIES for item in display.inputs
    ):
        return None
    items = types.union(*(item.type for item in display.inputs))
    return items if items and items != (ANY,) else None


@iteration.AT.overload("sized_tuple, int -> item", rule=_display_item_type, looks_up=(0,), cost=5, **_READING)
def _display_item(e: Emit, display: Native, position: Native) -> Native:
    """A tuple that a loop goes through need not be built."""
    made = e.node.inputs[0].node
    assert made is not None
    if made.build is None:
        return _item_at(e, display, position)
    item, labels, done = Merge(e, e.results[0]), [e.label() for _ in made.inputs], e.label()
    e.switch(position.value, labels)
    for value, label in zip(made.inputs, labels, strict=True):
        e.start(label)
        item.put(e.natives[value.current])
        e.jump(done)
    e.start(done)
    return item.get()


@iteration.AT.overload("list|tuple, int -> item", rule=_item_type, cost=5, **_READING)
def _item_at(e: Emit, sequence: Native, position: Native) -> Native:
    return e.unbox(objects.sequence_item(sequence, position.value).load(PTR))


def _single_index(node: Node, *_: Atom) -> list[Type] | None:
    return None if node.attrs["as_tuple"] else []


@generic.SETITEM.overload(
    "any, list, bool|index -> ", rule=_single_index, effect=Effect.WRITES, captures=True, cost=5
)
def _store(e: Emit, value: Native, items: Native, index: Native) -> None:
    overwrite(e, objects.sequence_item(items, wrapped_index(e, index, objects.size_of(items.ref))), value)


@APPEND.overload(
    "list, any -> None", effect=Effect.WRITES, captures=True, samples="([], 1.5), ([1], None)", cost=15
)
def _append(e: Emit, items: Native, item: Native) -> None:
    ref, size, done = e.box(item), objects.size_of(items.ref), e.label()
    with e.when(size >= items.ref.load(I64, layout.LIST_CAPACITY), rarely=True):
        status = e.call("PyList_Append", I32, items.ref, ref)
        objects.decref(ref)
        e.allocated(status.eq(0).select(items.ref, e.null))
        e.jump(done)
    objects.list_item(items.ref, size).store(ref)
    items.ref.store(size + 1, layout.SIZE)
    e.start(done)


def _known_length(node: Node, sequence: Atom) -> int | None:
    return len(sequence.items) if isinstance(sequence, Tuple) else None


@LEN.overload(
    "list|tuple -> int", decide=_known_length, effect=Effect.READS, captures=True, samples="([1, 2],), ((),)"
)
@iteration.LENGTH.overload(
    "list|tuple -> int", decide=_known_length, effect=Effect.READS, captures=True, cost=0
)
def _length(e: Emit, sequence: Native) -> Reg:
    return objects.size_of(sequence.ref)


@generic.TRUTH.overload(
    "list|tuple -> bool",
    decide=lambda node, sequence: bool(sequence.items) if isinstance(sequence, Tuple) else None,
    effect=Effect.READS,
    captures=True,
    samples="([0],), ((),)",
    cost=5,
)
def _truth(e: Emit, sequence: Native) -> Reg:
    return objects.size_of(sequence.ref).ne(0)


def _unpacked_types(node: Node, sequence: Instance) -> list[Type] | None:
    known = sequence.items if isinstance(sequence, Tuple) else [()] * len(node.outputs)
    if "starred" in node.attrs or len(known) != len(node.outputs):
        return None
    return [types.join(type_, value.hint) or (ANY,) for type_, value in zip(known, node.outputs, strict=True)]


@generic.UNPACK.overload("list|tuple -> items", rule=_unpacked_types, **_READING)
def _unpack(e: Emit, sequence: Native) -> list[Native]:
    e.exit_if(objects.size_of(sequence.ref).ne(len(e.results)))
    return [e.unbox(objects.sequence_item(sequence, n).load(PTR), type_) for n, type_ in enumerate(e.results)]


def _tuple_type(node: Node, *_: Atom) -> Type:
    items = tuple(value.type for value in node.inputs)
    # Without a bound on nesting, a tuple that is wrapped in a loop would have no finite type.
    shallow = len(items) <= types.MAX_TUPLE and all(types.show(item).count("[") < 4 for item in items)
    return (types.tuple_of(items) if shallow else types.instance(tuple),)


_DISPLAYS = {
    generic.TUPLE: (_tuple_type, lambda node: Build(None, node.inputs)),
    generic.LIST: (lambda *_: (types.LIST,), lambda node: Build(list, [Build(None, node.inputs)])),
    generic.SLICE: (lambda *_: (types.instance(slice),), lambda node: Build(slice, node.inputs)),
    generic.JOIN: (lambda *_: (types.STR,), lambda node: Build("".join, [Build(None, node.inputs)])),
}
for _op, (_rule, _rebuild) in _DISPLAYS.items():
    _op.ignores_types = True
    _op.overload("*any -> display", rule=_rule, rebuild=_rebuild, effect=Effect.NONE)(made_on_demand)
