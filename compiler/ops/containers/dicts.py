"""`dict`, `defaultdict` and `Counter`. Native code finds the entry; CPython adds and removes entries."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from ...ir import types
from ...ir.graph import VARIES, Node
from ...ir.op import PATTERNS, Build, Effect, Op
from ...ir.types import ANY, Atom, Number, Type
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import BIT, BYTE, I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Merge, Native
from ...reasons import Reason
from .. import generic, iteration, library
from ..builtin_functions import DICT, LEN
from ..c_calls import call_object
from ..frame import overwrite
from ..sequences import FOUND, PRESENT
from . import counters, iterators, keys, plain, rows
from .forms import (
    ITEMS,
    KEYS,
    READS,
    REARRANGES,
    SCANS,
    VALUES,
    WRITES,
    gives,
    is_any,
    made,
    method,
    owned,
    require_quiet_drops,
    succeeded,
)
from .keys import Key
from .namespaces import require_unwatched
from .probing import find_value, find_value_again, keep_if_found

Rule = Callable[..., Any]
_CLASSES = (dict, defaultdict, Counter)
#: Calling these with no arguments runs no Python code.
_FACTORIES = (int, float, list, set, dict, bool, str, tuple, deque)
_LOOKUPS = """({'a': 1.5}, 'a'), ({1: 'x'}, 1.0), ({(1, 2): 3}, (1, 2)), ({-1: 0}, -2), ({}, None),
({3: 4}, i64(3)), ({'a': 1}, 7), ({i64(3): 4}, 3), ({2**61 + 4: 1, 5: 2}, 5)"""


def _forms(
    op: Op | tuple[str, str],
    schema: str,
    rule: Rule,
    needs: str = "",
    only: tuple[type, ...] = _CLASSES,
    **traits: Any,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add a form for each class, in place of `table` in the schema. A method is a name and parameters.

    `needs` names the special methods that the form takes `Counter` to inherit.
    """
    position = [word.strip() for word in schema.partition("->")[0].split(",")].index("table")

    def register_one(cls: type, emit: Callable[..., Any]) -> None:
        own: dict[str, Any] = traits if cls is dict else traits | {"samples": ""}
        if cls is Counter:
            own = own | counters.relying_on(*(op[:1] if isinstance(op, tuple) else needs.split()))

        def applies(node: Node, *atoms: Atom) -> Any:
            return rule(node, *atoms) if tables.is_known() and own.get("assumes", lambda: True)() else None

        def checked(e: Emit, *operands: Native) -> Any:
            if cls is Counter:
                counters.require_plain_instance(e, operands[position], isinstance(op, tuple))
            return emit(e, *operands)

        target = _method(cls, *op) if isinstance(op, tuple) else op
        target.overload(schema.replace("table", cls.__name__), rule=applies, **own)(checked)

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        for cls in only:
            register_one(cls, emit)
        return emit

    return register


def _method(cls: type, name: str, parameters: str) -> Op:
    return library.method(cls, name) or method(cls, name, parameters)


def _keyed(rule: Rule, start: int, stop: int | None = None) -> Rule:
    return lambda node, *atoms: rule(node, *atoms) if keys.could_be_key(*atoms[start:stop]) else None


def _find(e: Emit, table: Native, key: Key) -> Reg:
    # Places have names, so no other key can meet one.
    atoms = key.whole.type if key.whole else ()
    if table.atom.cls is dict and any(atom is ANY or PATTERNS["text"](atom) for atom in atoms):
        require_unwatched(e, table.ref)
    return find_value_again(e, table.ref, key)


def _insert(e: Emit, table: Reg, key: Key, value: Reg) -> None:
    """Takes over the reference to the value."""
    stored = keys.box(e, key)
    status = e.call("PyDict_SetItem", I32, table, stored, value)
    objects.decref(stored)
    objects.decref(value)
    succeeded(e, status)


def store_at(e: Emit, table: Native, address: Reg, key: Key, value: Native) -> None:
    """`address` is what the search for the key gave."""
    done = e.label()
    with e.when(address.ne(0)):
        # Only CPython may store a container, since the collector may not be tracking the dict yet.
        if all(isinstance(atom, Number) or atom in (types.STR, types.NONE) for atom in value.type):
            version = table.ref.load(I64, tables.DICT_VERSION)
            with e.when((version & tables.DICT_WATCHERS).eq(0)):
                overwrite(e, address, value)
                if sys.version_info < (3, 14):
                    table.ref.store(version + 2**40, tables.DICT_VERSION)
                e.jump(done)
        require_quiet_drops(e, address, e.constant(I64, 1))
    _insert(e, table.ref, key, e.box(value))
    e.start(done)


def delete_at(e: Emit, table: Reg, address: Reg) -> None:
    key = address.load(PTR, -WORD)
    keys.require_plain(e, key)
    require_quiet_drops(e, address.offset(-WORD), e.constant(I64, 2))
    e.call("PyDict_DelItem", I32, table, objects.incref(key))
    objects.decref(key)


def _statement(*_: Any) -> list[Type]:
    return []


_LOAD = "table, *any -> value"
_LOAD_RULE = _keyed(generic.expected, 1)


@_forms(
    generic.GETITEM,
    _LOAD,
    _LOAD_RULE,
    only=(dict,),
    looks_up=(1,),
    borrows=True,
    samples=_LOOKUPS,
    cost=30,
    **READS,
)
def _load(e: Emit, table: Native, *key: Native) -> Native:
    address = _find(e, table, keys.key_from(e, 1, key))
    e.exit_if(address.eq(0), Reason.BOUNDS)
    return e.unbox(address.load(PTR))


@_forms(
    generic.GETITEM,
    _LOAD,
    _LOAD_RULE,
    "__getitem__ __missing__",
    (Counter,),
    looks_up=(1,),
    borrows=True,
    cost=70,
    **READS,
)
def _load_count(e: Emit, table: Native, *key: Native) -> Native:
    address, count = _find(e, table, keys.key_from(e, 1, key)), e.variable(PTR, e.object(0))
    with e.when(address.ne(0)):
        count.store(address.load(PTR))
    return e.unbox(count.load(PTR))


@_forms(
    generic.GETITEM, _LOAD, _LOAD_RULE, only=(defaultdict,), stores_key=1, borrows=True, cost=40, **WRITES
)
def _load_or_make(e: Emit, table: Native, *parts: Native) -> Native:
    key = keys.key_from(e, 1, parts)
    address, value = _find(e, table, key), e.variable(PTR)
    keep_if_found(e, key)
    with e.when(address.ne(0)):
        value.store(address.load(PTR))
    with e.when(address.eq(0), rarely=True):
        factory, known = table.ref.load(PTR, tables.DEFAULT_FACTORY), e.label()
        for cls in _FACTORIES:
            e.jump_if(factory.eq(e.object(cls)), known)
        e.jump(e.exit_label(Reason.UNUSUAL))
        e.start(known)
        fresh = e.allocated(e.without_collection(lambda: e.call("PyObject_CallNoArgs", PTR, factory)))
        objects.unbox(fresh, e.results[0], mismatch := e.label())
        _insert(e, table.ref, key, fresh)
        value.store(fresh)
        e.jump(done := e.label())
        e.start(mismatch)
        objects.decref(fresh)
        e.jump(e.exit_label(Reason.TYPE))
        e.start(done)
    return e.unbox(value.load(PTR))


@PRESENT.overload(
    "defaultdict, *any -> Any",
    rule=_keyed(lambda *_: (ANY,), 1),
    looks_up=(1,),
    borrows=True,
    cost=40,
    **READS,
)
def _present(e: Emit, table: Native, *key: Native) -> Native:
    address, value = _find(e, table, keys.key_from(e, 1, key)), e.variable(PTR, e.object(types.UNBOUND_VALUE))
    with e.when(address.ne(0)):
        value.store(address.load(PTR))
    return e.unbox(value.load(PTR))


@PRESENT.overload("*any -> Any", borrows=True, **READS)
def _never_present(e: Emit, *_: Native) -> Native:
    return e.unbox(e.object(types.UNBOUND_VALUE))


@FOUND.overload("unknown -> expected", rule=generic.expected, borrows=True, cost=0, **READS)
def _found(e: Emit, value: Native) -> Native:
    return e.unbox(value.ref)


@_forms(
    generic.SETITEM,
    "any, table, *any -> ",
    _keyed(_statement, 2),
    "__setitem__",
    stores_key=2,
    cost=40,
    **WRITES,
)
def _set_item(e: Emit, value: Native, table: Native, *parts: Native) -> None:
    key = keys.key_from(e, 2, parts)
    store_at(e, table, _find(e, table, key), key, value)


@_forms(
    generic.DELITEM,
    "table, *any -> ",
    _keyed(_statement, 1),
    only=(dict, defaultdict),
    looks_up=(1,),
    cost=40,
    **WRITES,
)
def _delete_item(e: Emit, table: Native, *key: Native) -> None:
    address = _find(e, table, keys.key_from(e, 1, key))
    e.exit_if(address.eq(0), Reason.BOUNDS)
    delete_at(e, table.ref, address)


def _membership(op: Op, negated: bool) -> None:
    rule = _keyed(gives(bool), 0, 1)

    @_forms(op, "any, table -> bool", rule, "__contains__", looks_up=(0,), cost=30, **READS)
    def in_table(e: Emit, key: Native, table: Native) -> Reg:
        return _find(e, table, keys.key_from(e, 0, [key])).ne(0) ^ negated

    @op.overload("any, dict_keys -> bool", rule=rule, looks_up=(0,), cost=30, **READS)
    def in_keys(e: Emit, key: Native, view: Native) -> Reg:
        return find_value(e, view.ref.load(PTR, tables.VIEWED), keys.key_from(e, 0, [key])).ne(0) ^ negated


_membership(generic.IN, negated=False)
_membership(generic.NOT_IN, negated=True)


@_forms(LEN, "table -> int", gives(int), "__len__", samples="({1: 2},)", **READS)
def _length(e: Emit, table: Native) -> Reg:
    return table.ref.load(I64, tables.DICT_USED)


@_forms(generic.TRUTH, "table -> bool", gives(bool), "__bool__ __len__", samples="({},), ({0: 0},)", **READS)
def _truth(e: Emit, table: Native) -> Reg:
    return _length(e, table).ne(0)


@LEN.overload("dict_keys|dict_values|dict_items -> int", rule=gives(int), **READS)
def _view_length(e: Emit, view: Native) -> Reg:
    return view.ref.load(PTR, tables.VIEWED).load(I64, tables.DICT_USED)


_forms(iteration.ITER, "table -> iterator", gives(type(iter({}))), "__iter__", (Counter,), **READS)(
    iterators.iterate
)


def _value_or_default(node: Node, table: Atom, key: Atom, *default: Atom) -> Type | None:
    return types.join(generic.expected(node), default) if keys.could_be_key(key) else None


def _borrowed_or_default(node: Node, table: Atom, key: Atom, default: Atom) -> Type | None:
    """A number that was computed has no object that could be borrowed as `Any`."""
    result = _value_or_default(node, table, key, default)
    return (
        None
        if result == (ANY,) and isinstance(default, Number) and node.inputs[2].constant is VARIES
        else result
    )


@_forms(
    ("get", "key, default=None"),
    "table, any, any -> value",
    _borrowed_or_default,
    looks_up=(1,),
    borrows=True,
    samples=_LOOKUPS,
    cost=45,
    **READS,
)
def _get(e: Emit, table: Native, key: Native, default: Native) -> Native:
    address, result = _find(e, table, keys.key_from(e, 1, [key])), Merge(e, e.results[0])
    with e.when(address.ne(0)):
        result.put(e.unbox(address.load(PTR)))
    with e.when(address.eq(0)):
        ref = default.ref if default.constant is VARIES else e.object(default.constant)
        result.put(e.unbox(ref) if e.results[0] == (ANY,) else default)
    return result.get()


@_forms(
    ("setdefault", "key, default=None"),
    "table, any, any -> value",
    _value_or_default,
    stores_key=1,
    borrows=True,
    samples=_LOOKUPS,
    cost=50,
    **WRITES,
)
def _set_default(e: Emit, table: Native, part: Native, default: Native) -> Native:
    key = keys.key_from(e, 1, [part])
    address, value = _find(e, table, key), e.variable(PTR)
    with e.when(address.ne(0)):
        value.store(address.load(PTR))
    with e.when(address.eq(0)):
        value.store(e.box(default))
        _insert(e, table.ref, key, value.load(PTR))
    return e.unbox(value.load(PTR))


@_forms(
    ("pop", "key, default=..."),
    "table, *any -> value",
    _value_or_default,
    looks_up=(1,),
    hands_over=True,
    samples=f"{_LOOKUPS}, ({{}}, 1, 2.5)",
    cost=55,
    **WRITES,
)
def _pop(e: Emit, table: Native, key: Native, default: Native | None = None) -> Native:
    address = _find(e, table, keys.key_from(e, 1, [key]))
    with e.when(address.eq(0)):
        if default is None:
            e.jump(e.exit_label(Reason.BOUNDS))
        else:
            e.own(e.box(default))
    with e.when(address.ne(0)):
        e.own(objects.incref(address.load(PTR)))
    result = e.unbox(e.slot(e.node.output).load(PTR))
    with e.when(address.ne(0)):
        delete_at(e, table.ref, address)
    return result


def _view(name: str, cls: type) -> None:
    @_forms((name, ""), "table -> view", gives(cls), cost=40, **READS)
    def emit(e: Emit, table: Native) -> Native:
        return owned(e, call_object(e, getattr(dict, name), table, collects=True))


_view("keys", KEYS)
_view("values", VALUES)
_view("items", ITEMS)


@DICT.overload(" -> dict", rule=gives(dict), cost=50, **READS)
def _new(e: Emit) -> Native:
    return made(e, lambda: e.call("PyDict_New", PTR))


generic.DICT.ignores_types = True


def _record(node: Node) -> Build:
    return Build(
        dict, [Build(None, [Build(None, node.inputs[n : n + 2]) for n in range(0, len(node.inputs), 2)])]
    )


@generic.DICT.overload("*any -> dict", rule=gives(dict), cost=90, **READS)
@generic.DICT.overload(
    "*any -> dict",
    rule=lambda node, *_: gives(dict)(node) if "_frozen" in node.attrs else None,
    rebuild=_record,
    effect=Effect.NONE,
    cost=90,
)
def _display(e: Emit, *_: Native) -> Native | None:
    if e.node.build is not None:
        return None
    table, parts = _new(e), [e.natives[value] for value in e.node.inputs]
    literal = all(part.constant is not VARIES and type(part.constant) in (str, int) for part in parts[::2])
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if not literal:
            find_value(e, table.ref, Key(key))
        _insert(e, table.ref, Key(key), e.box(value))
    return table


@library.function("collections.defaultdict", "factory, /").overload(
    "instance -> defaultdict",
    rule=lambda node, factory: gives(defaultdict)(node) if factory.cls in (type, FunctionType) else None,
    cost=120,
    **READS,
)
def _new_with_factory(e: Emit, factory: Native) -> Native:
    return owned(e, call_object(e, defaultdict, factory, collects=True))


@contextmanager
def each_entry(e: Emit, table: Reg) -> Iterator[tuple[Reg, Reg]]:
    require_unwatched(e, table)
    e.spend(table.load(I64, tables.DICT_USED) * 16)
    position, key, value = e.variable(I64, 0), e.variable(PTR), e.variable(PTR)
    with e.repeat() as done:
        e.jump_if(e.call("PyDict_Next", I32, table, position, key, value).eq(0), done)
        yield key.load(PTR), value.load(PTR)


def require_copyable(e: Emit, table: Native) -> None:
    require_unwatched(e, table.ref)
    e.spend(_length(e, table) * 8)
    kind = table.ref.load(PTR, tables.DICT_KEYS).load(BYTE, tables.KEYS_KIND)
    with e.when(kind.eq(tables.ANY_KEYS)), each_entry(e, table.ref) as (key, _):
        keys.require_plain(e, key)


@DICT.overload(
    "dict|defaultdict|Counter -> dict", rule=gives(dict), samples="({1: 2, 'a': []},)", cost=100, **SCANS
)
@method(dict, "copy").overload("dict -> dict", rule=gives(dict), samples="({1: 2},), ({},)", cost=70, **SCANS)
@method(defaultdict, "copy").overload(
    "defaultdict -> defaultdict", rule=gives(defaultdict), cost=200, **SCANS
)
def _copy(e: Emit, table: Native) -> Native:
    rows.require_current(e, table)
    require_copyable(e, table)
    if e.node.op is DICT and table.atom.cls is Counter:
        counters.require_plain_instance(e, table, calls_method=True)
    return owned(e, call_object(e, dict if e.node.op is DICT else table.atom.cls.copy, table, collects=True))


@DICT.overload(
    "list|tuple -> dict", rule=gives(dict), samples="([(1, 2), (1.0, 3)],), ([(1,)],)", cost=150, **SCANS
)
def _from_pairs(e: Emit, pairs: Native) -> Native:
    with rows.row_of(e, pairs) as row, rows.each(e, row) as pair:
        e.exit_if(~is_any(pair, tuple) | objects.size_of(pair).ne(2))
        keys.require_plain(e, objects.tuple_item(pair, 0).load(PTR))
    return owned(e, call_object(e, dict, pairs, collects=True))


@generic.OR.overload(
    "dict, dict -> dict", rule=gives(dict), samples="({1: 2}, {1.0: 3, 'a': 4})", cost=120, **SCANS
)
def _union(e: Emit, left: Native, right: Native) -> Native:
    for table in (left, right):
        with each_entry(e, table.ref) as (key, _):
            keys.require_plain(e, key)
    return owned(e, call_object(e, dict.__or__, left, right, collects=True))


def _equality(op: Op) -> None:
    samples = "({1: 2}, {1.0: 2.0}), ({1: [2]}, {1: [3]}), ({}, {1: 2}), ({'a': 1}, {'b': 1})"

    @op.overload(
        "dict|defaultdict, dict|defaultdict -> bool", rule=gives(bool), samples=samples, cost=60, **SCANS
    )
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        same, done = e.variable(BIT, False), e.label()
        require_unwatched(e, right.ref)
        e.jump_if(_length(e, left).ne(_length(e, right)), done)
        with each_entry(e, left.ref) as (key, value):
            e.jump_if((address := find_value(e, right.ref, keys.of_object(key))).eq(0), done)
            verdict = plain.equal(e, value, address.load(PTR), e.constant(I64, 0))
            e.exit_if(verdict.eq(plain.UNSURE))
            e.jump_if(verdict.eq(0), done)
        same.store(e.constant(BIT, True))
        e.start(done)
        return same.load(BIT) ^ (op is generic.NE)


_equality(generic.EQ)
_equality(generic.NE)


def _pair_type(node: Node, table: Atom) -> Type | None:
    return (types.instance(tuple),) if tables.is_known() else None


@_forms(("popitem", ""), "table -> tuple", _pair_type, samples="({1: 2, 3: 4},), ({},)", cost=50, **WRITES)
def _pop_item(e: Emit, table: Native) -> Native:
    require_unwatched(e, table.ref)
    return owned(e, call_object(e, dict.popitem, table, collects=True))


@_forms(
    ("update", "other"),
    "table, dict -> None",
    gives(type(None)),
    only=(dict, defaultdict),
    cost=80,
    **REARRANGES,
)
def _update(e: Emit, table: Native, other: Native) -> None:
    require_unwatched(e, table.ref)
    with each_entry(e, other.ref) as (key, _):
        address = find_value(e, table.ref, keys.of_object(key))
        with e.when(address.ne(0)):
            # Several of the old values could hold the last references to one object between them.
            old = address.load(PTR)
            e.exit_if(~objects.dies_quietly(old) & (old.load(I64) <= _length(e, other)))
    succeeded(e, e.call("PyDict_Update", I32, table.ref, other.ref))


@_forms(("clear", ""), "table -> None", gives(type(None)), samples="({1: []},)", cost=40, **REARRANGES)
def _clear(e: Emit, table: Native) -> None:
    require_unwatched(e, table.ref)
    e.exit_if(~e.frees_quietly(table.ref))
    e.spend(_length(e, table) * 8)
    e.call("PyDict_Clear", "void", table.ref)
