"""Instances of the user's classes: tests of their class, their attributes, and making them.

These ops have no generic form. `passes/members.py` writes them behind a test of the class, for which
it has looked up the descriptors and the layout.
"""

from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Build, Effect, Op, with_fields
from ..ir.types import ANY, Atom, Instance, Type
from ..native import container_layout as tables
from ..native import husks, objects
from ..native import instance_layout as fields
from ..native.builder import BIT, BYTE, I32, I64, PTR, Builder, Reg
from ..native.emit import Emit
from ..native.instance_layout import Storage
from ..native.layout import PAYLOAD, WORD
from ..native.routines import Routines
from ..native.values import Native
from ..reasons import Reason
from .generic import expected
from .references import as_result, overwrite, store_by_name
from .scalar_classes import ISINSTANCE, classes_in, plain_classes

#: (object, class)
IS_OF_CLASS = Op("object.is_of_class", effect=Effect.READS)
#: Leaves the region unless its operand is true.
REQUIRE = Op("require", effect=Effect.EXITS)
#: (object) or (object, the class's value under that name)
FIELD = Op("field.load", effect=Effect.READS)
#: (value, object)
SET_FIELD = Op("field.store", effect=Effect.WRITES)
#: Leaves the region if the object has an attribute that would hide its class's.
NO_FIELD = Op("field.absent", effect=Effect.READS)
#: (class, one value for each of `names`). With `as_tuple` the class is a named tuple.
MAKE = Op("object.make", effect=Effect.NONE)
MAKE.ignores_types = True
#: An instance of a subclass of `tuple`, for an op that the subclass inherits.
AS_TUPLE = Op("object.as_tuple", effect=Effect.NONE)
#: (object or None, class), where the class has no say in truth.
IS_SOMETHING = Op("object.truth", effect=Effect.READS)
#: (class, classes): `isinstance` of an object that is known by its class alone.
HAS_INSTANCES_OF = Op("class.isinstance")
#: (class) and (value, class): a number in the class's own dictionary.
CLASS_VARIABLE = Op("class.load", effect=Effect.READS)
SET_CLASS_VARIABLE = Op("class.store", effect=Effect.WRITES)

_SCANNED_NAMES = 16
OBJECT = "unknown|instance"
READING: dict[str, Any] = {"effect": Effect.READS, "captures": True}


def _class_verdict(node: Node, atom: Atom, cls: Atom) -> bool | None:
    return None if atom is ANY or (isinstance(atom, Instance) and atom.cls.__dictoffset__) else False


@IS_OF_CLASS.overload("any, any -> bool", decide=_class_verdict, cost=0, **READING)
def _is_of_class(e: Emit, thing: Native, cls: Native) -> Reg:
    if _class_verdict(e.node, thing.atom, cls.atom) is False:
        return e.constant(BIT, False)
    return objects.class_of(thing.ref).eq(cls.ref)


@REQUIRE.overload("bool -> ", cost=0)
def _require(e: Emit, holds: Native) -> None:
    e.exit_if(~holds.value, e.node.attrs.get("_reason", Reason.TYPE))


def _note_insertion(ref: Reg, values: Reg, positions: list[int], count: Reg | None = None) -> None:
    b = ref.builder
    counter = fields.counter_of(ref, values)
    count = counter.load(BYTE).resize(I64) if count is None else count
    for n, position in enumerate(positions):
        if fields.VALUES_FOLLOW:
            entry = values.offset(ref.load(BYTE, fields.CAPACITY).resize(I64) * WORD + count + n)
        else:
            entry = counter.offset(-count - (n + 1))
        entry.store(b.constant(BYTE, position))
    counter.store((count + len(positions)).resize(BYTE))


def _name(e: Emit) -> Reg:
    """The attribute's name. Interning it also fills in its hash."""
    return e.object(sys.intern(e.node.attrs["name"]))


def _exit_if_key_was_added(e: Emit, ref: Reg, storage: Storage) -> None:
    keys = objects.class_of(ref).load(PTR, fields.shared_keys_offset())
    added = keys.load(I64, fields.KEY_COUNT) - storage.known_keys
    with e.when(added.ne(0), rarely=True), e.count(added) as n:
        key = keys.load(PTR, (n + storage.known_keys) * fields.KEY_BYTES + storage.first_key)
        e.exit_if(key.load(I64, fields.STRING_HASH).eq(_name(e).load(I64, fields.STRING_HASH)), Reason.TYPE)


@Routines("instances").define(PTR, PTR, result=PTR)
def _from_dictionary(b: Builder, dictionary: Reg, name: Reg) -> None:
    with b.when(dictionary.eq(0)):
        b.end("ret ptr null")
    if tables.is_known():
        # The names are few and interned, so looking for the address is quicker than hashing.
        keys = dictionary.load(PTR, tables.DICT_KEYS)
        kind, entries = keys.load(BYTE, tables.KEYS_KIND), objects.dict_entries(keys)
        count = b.intrinsic("smin", keys.load(I64, tables.KEYS_ENTRY_COUNT), b.constant(I64, _SCANNED_NAMES))
        b.jump_if(kind.ne(tables.STRING_KEYS), unsure := b.label())
        with b.count(count * fields.KEY_BYTES, fields.KEY_BYTES) as offset:
            b.jump_if(entries.load(PTR, offset).ne(name), other := b.label())
            b.end(f"ret {entries.load(PTR, offset + WORD)}")
            b.start(other)
        # Each call of a method asks for a name that is absent, which the hashes can prove.
        wanted = name.load(I64, fields.STRING_HASH)
        b.jump_if(keys.load(I64, tables.KEYS_ENTRY_COUNT).ne(count) | wanted.eq(-1), unsure)
        with b.count(count * fields.KEY_BYTES, fields.KEY_BYTES) as offset:
            key = entries.load(PTR, offset)
            with b.when(key.ne(0)):
                b.jump_if(key.load(I64, fields.STRING_HASH).eq(wanted), unsure)
        b.end("ret ptr null")
        b.start(unsure)
    b.end(f"ret {b.call('PyDict_GetItem', PTR, dictionary, name)}")


def _stored(e: Emit, ref: Reg) -> Reg:
    """The instance's own attribute, borrowed, or null."""
    storage = e.node.attrs["_storage"]
    if not storage.in_dictionary:
        return ref.load(PTR, storage.offset) if storage.offset else e.null
    found, done = e.variable(PTR, e.null), e.label()
    if storage.has_values:
        values, in_use = fields.values_of(ref)
        elsewhere = e.label()
        e.jump_if(~in_use, elsewhere, rarely=True)
        if storage.position is None:
            _exit_if_key_was_added(e, ref, storage)
        else:
            found.store(values.load(PTR, storage.position * WORD))
        e.jump(done)
        e.start(elsewhere)
    found.store(_from_dictionary(e, ref.load(PTR, storage.offset), _name(e)))
    e.start(done)
    return found.load(PTR)


@FIELD.overload(f"{OBJECT} -> expected", rule=expected, borrows=True, cost=8, **READING)
@FIELD.overload(f"{OBJECT}, any -> expected", rule=expected, borrows=True, cost=8, **READING)
def _load(e: Emit, thing: Native, fallback: Native | None = None) -> Native:
    if "least_size" in e.node.attrs:
        e.exit_if(objects.size_of(thing.ref) < e.node.attrs["least_size"])
    ref = _stored(e, thing.ref)
    if fallback is None:
        e.exit_if(ref.eq(0))
    return e.unbox(ref if fallback is None else ref.eq(0).select(fallback.ref, ref))


@NO_FIELD.overload(f"{OBJECT} -> ", cost=0, **READING)
def _absent(e: Emit, thing: Native) -> None:
    e.exit_if(_stored(e, thing.ref).ne(0))


@SET_FIELD.overload(f"any, {OBJECT} -> ", effect=Effect.WRITES, captures=True, cost=10)
def _store_unless_renewed(e: Emit, value: Native, thing: Native) -> None:
    with e.when(value.ref.ne(0), rarely=True) if "_may_be_renewed" in e.node.attrs else nullcontext():
        _store(e, value, thing)


def _store(e: Emit, value: Native, thing: Native) -> None:
    storage, name, done = e.node.attrs["_storage"], _name(e), e.label()
    if not storage.in_dictionary:
        overwrite(e, thing.ref.offset(storage.offset), value)
        return
    if storage.overflows:
        with e.when(fields.values_of(thing.ref)[1]):
            _exit_if_key_was_added(e, thing.ref, storage)
            ref = e.box(value)
            status = e.without_collection(
                lambda: e.call("PyObject_GenericSetAttr", I32, thing.ref, name, ref)
            )
            objects.decref(ref)
            e.allocated(status.eq(0).select(thing.ref, e.null))
            e.jump(done)
    elif storage.has_values:
        (values, in_use), elsewhere = fields.values_of(thing.ref), e.label()
        e.jump_if(~in_use, elsewhere, rarely=True)
        address = values.offset(storage.position * WORD)
        is_new = address.load(PTR).eq(0)
        overwrite(e, address, value)
        with e.when(is_new):
            _note_insertion(thing.ref, values, [storage.position])
        e.jump(done)
        e.start(elsewhere)
    dictionary = thing.ref.load(PTR, storage.offset)
    e.exit_if(dictionary.eq(0))
    store_by_name(e, dictionary, name, _from_dictionary(e, dictionary, name), value)
    e.start(done)


def _class_number(e: Emit, cls: Native) -> Reg:
    found = e.call("PyDict_GetItem", PTR, cls.ref.load(PTR, fields.TYPE_DICTIONARY), _name(e))
    e.exit_if(found.eq(0))
    e.exit_if(objects.class_of(found).ne(e.object(int)) & objects.class_of(found).ne(e.object(float)))
    return found


@CLASS_VARIABLE.overload(f"{OBJECT} -> expected", rule=expected, borrows=True, cost=15, **READING)
def _load_from_class(e: Emit, cls: Native) -> Native:
    return e.unbox(_class_number(e, cls))


@SET_CLASS_VARIABLE.overload(f"any, {OBJECT} -> ", effect=Effect.WRITES, captures=True, cost=100)
def _store_in_class(e: Emit, value: Native, cls: Native) -> None:
    _class_number(e, cls)
    ref = e.box(value)
    e.call("PyObject_SetAttr", I32, cls.ref, _name(e), ref)
    objects.decref(ref)


def _recipe(node: Node) -> Build:
    cls, *values = node.inputs
    if node.attrs.get("as_tuple"):
        return Build(tuple.__new__, [cls, Build(None, values)])
    return Build(with_fields, [cls, node.attrs["names"], *values])


@MAKE.overload("*any -> Any", rebuild=_recipe, effect=Effect.NONE, cost=150)
def _make(e: Emit, *_: Native) -> Native | None:
    if e.node.build is not None:
        return None
    cls, *values = (e.natives[value] for value in e.node.inputs)
    if "_renews" not in e.node.attrs or any(value.ref.name != "null" for value in values):
        return as_result(e, _new_instance(e, cls, values))
    e.catch_up()
    made, otherwise, done = e.variable(PTR, e.null), e.label(), e.label()
    _renew(e, cls, values, otherwise)
    e.jump(done)
    e.start(otherwise)
    made.store(_new_instance(e, cls, values))
    e.start(done)
    return as_result(e, made.load(PTR))


def _renew(e: Emit, cls: Native, values: list[Native], otherwise: str) -> None:
    """Give the numbers to the instance that the next node would replace."""
    store, storages = e.node.attrs["_renews"], e.node.attrs["_storages"]
    holder, place = e.natives[store.inputs[1]].ref, store.attrs["_storage"]

    def require(condition: Reg) -> None:
        e.jump_if(~condition, otherwise, rarely=True)

    def sole(ref: Reg, expected: Reg) -> Reg:
        require(ref.ne(0))
        require(objects.is_last_reference(ref) & objects.class_of(ref).eq(expected))
        return ref

    shared, in_use = fields.values_of(holder) if place.has_values else (e.null, e.constant(BIT, True))
    require(in_use)
    old = sole(place.address(holder, shared).load(PTR), cls.ref)
    own = husks.values_if_plain(old, cls.ref, storages, otherwise)
    numbers = [sole(storage.address(old, own).load(PTR), e.object(float)) for storage in storages]
    for number, value in zip(numbers, values, strict=True):
        number.store(value.value, PAYLOAD)
    if positions := [storage.position for storage in storages if storage.position is not None]:
        _note_insertion(old, own, positions, e.constant(I64, 0))


def _new_instance(e: Emit, cls: Native, values: list[Native]) -> Reg:
    storages: list[Storage] = e.node.attrs["_storages"]

    def allocate() -> Reg:
        if e.node.attrs.get("as_tuple"):
            return e.call("PyType_GenericAlloc", PTR, cls.ref, e.constant(I64, len(values)))
        return e.call(e.object(object).load(PTR, fields.TYPE_NEW), PTR, cls.ref, e.object(()), e.null)

    if (husk := e.husks.take(e)) is None:
        made = e.new_container(allocate)
    else:
        e.own(husk)
        with e.when(husk.eq(0), rarely=True):
            e.new_container(allocate)
        made = e.slot(e.node.output).load(PTR)
    positions = [storage.position for storage in storages if storage.position is not None]
    shared = e.null
    if positions:
        shared, in_use = fields.values_of(made)
        e.exit_if(~in_use)
    for storage, value in zip(storages, values, strict=True):
        if husk is None:
            storage.address(made, shared).store(e.box(value))
        else:
            overwrite(e, storage.address(made, shared), value, is_quiet=True)
    if positions:
        _note_insertion(made, shared, positions, e.constant(I64, 0))
    return made


def _tuple_type(node: Node, atom: Atom) -> Type:
    return (types.instance(tuple),)


@AS_TUPLE.overload(
    "unknown -> tuple", rule=_tuple_type, effect=Effect.NONE, borrows=True, captures=True, cost=0
)
def _as_tuple(e: Emit, thing: Native) -> Native:
    return as_result(e, thing.ref)


@ISINSTANCE.overload("unknown, type|sized_tuple -> bool", rule=plain_classes, cost=40, **READING)
def _isinstance(e: Emit, thing: Native, classes: Native) -> Reg:
    return _is_among(e, objects.class_of(thing.ref), classes)


@HAS_INSTANCES_OF.overload("any, type|sized_tuple -> bool", rule=plain_classes, cost=40, **READING)
def _has_instances_of(e: Emit, cls: Native, classes: Native) -> Reg:
    return _is_among(e, cls.ref, classes)


def _is_among(e: Emit, own: Reg, classes: Native) -> Reg:
    refs = classes_in(e, classes)
    found, done = e.variable(BIT, 1), e.label()
    for position, ref in enumerate(refs):
        e.jump_if(own.eq(ref), done)
        e.jump_if(e.call("PyType_IsSubtype", I32, own, ref).ne(0), done)
        if position == 0:
            # Python next asks the object for its `__class__`, and it may have code for that.
            ordinary = e.object(object).load(PTR, fields.TYPE_GET_ATTRIBUTE)
            descriptor = e.call("_PyType_Lookup", PTR, own, e.object("__class__"))
            e.exit_if(own.load(PTR, fields.TYPE_GET_ATTRIBUTE).ne(ordinary))
            e.exit_if(descriptor.ne(e.object(vars(object)["__class__"])))
    found.store(e.constant(BIT, 0))
    e.start(done)
    return found.load(BIT)
