"""Keys of `dict`, `defaultdict` and `Counter`. Native code finds the entry; CPython adds or removes it."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import types
from ...ir.graph import VARIES, Node
from ...ir.op import PATTERNS, Op, Rule
from ...ir.types import ANY, Atom, Number, Type
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import BIT, BYTE, I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Merge, Native
from ...reasons import Reason
from .. import generic, iteration, library
from ..builtin_functions import LEN
from ..references import overwrite
from ..sequences import FOUND, PRESENT
from . import counters, iterators, keys
from .forms import READS, WRITES, gives, method, require_quiet_drops, succeeded
from .keys import Key, keyed
from .namespaces import require_unwatched
from .probing import find_value, find_value_again, keep_if_found

_CLASSES = (dict, defaultdict, Counter)
#: Calling these with no arguments runs no Python code.
_FACTORIES = (int, float, list, set, dict, bool, str, tuple, deque)
_LOOKUPS = """({'a': 1.5}, 'a'), ({1: 'x'}, 1.0), ({(1, 2): 3}, (1, 2)), ({-1: 0}, -2), ({}, None),
({3: 4}, i64(3)), ({'a': 1}, 7), ({i64(3): 4}, 3), ({2**61 + 4: 1, 5: 2}, 5)"""


def table_forms(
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


def _find(e: Emit, table: Native, key: Key) -> Reg:
    # Places have names, so no other key can meet one.
    atoms = key.whole.type if key.whole else ()
    if table.atom.cls is dict and any(atom is ANY or PATTERNS["text"](atom) for atom in atoms):
        require_unwatched(e, table.ref)
    return find_value_again(e, table.ref, key)


def insert(e: Emit, table: Reg, key: Key, value: Reg) -> None:
    """Takes over the reference to the value."""
    stored = keys.box(e, key)
    status = e.call("PyDict_SetItem", I32, table, stored, value)
    objects.decref(stored)
    objects.decref(value)
    succeeded(e, status)


def _may_rebuild(e: Emit, table: Reg, key: Key) -> Reg:
    """For a key that is there. CPython may give up a table of strings for one such as `np.str_`."""
    if key.whole is None or not any(
        x is ANY or (PATTERNS["text"](x) and x is not types.STR) for x in key.whole.type
    ):
        return e.constant(BIT, False)
    differs = e.variable(BIT, False)
    with e.when(table.load(PTR, tables.DICT_KEYS).load(BYTE, tables.KEYS_KIND).eq(tables.STRING_KEYS)):
        differs.store(objects.class_of(key.whole.ref).ne(e.object(str)))
    return differs.load(BIT)


def store_at(e: Emit, table: Native, address: Reg, key: Key, value: Native) -> None:
    """`address` is what the search for the key gave."""
    done = e.label()
    with e.when(address.ne(0)):
        # Only CPython may store a container, since the collector may not be tracking the dict yet.
        if all(isinstance(atom, Number) or atom in (types.STR, types.NONE) for atom in value.type):
            version = table.ref.load(I64, tables.DICT_VERSION)
            with e.when((version & tables.DICT_WATCHERS).eq(0) & ~_may_rebuild(e, table.ref, key)):
                overwrite(e, address, value)
                if sys.version_info < (3, 14):
                    table.ref.store(version + tables.DICT_VERSION_STEP, tables.DICT_VERSION)
                e.jump(done)
        require_quiet_drops(e, address, e.constant(I64, 1))
    insert(e, table.ref, key, e.box(value))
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
_LOAD_RULE = keyed(generic.expected, 1)


@table_forms(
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


def _value_or(e: Emit, table: Native, key: Sequence[Native], fallback: Any) -> Native:
    address, value = _find(e, table, keys.key_from(e, 1, key)), e.variable(PTR, e.object(fallback))
    with e.when(address.ne(0)):
        value.store(address.load(PTR))
    return e.unbox(value.load(PTR))


@table_forms(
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
    return _value_or(e, table, key, 0)


@table_forms(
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
        insert(e, table.ref, key, fresh)
        value.store(fresh)
        e.jump(done := e.label())
        e.start(mismatch)
        objects.decref(fresh)
        e.jump(e.exit_label(Reason.TYPE))
        e.start(done)
    return e.unbox(value.load(PTR))


@PRESENT.overload(
    "defaultdict, *any -> Any",
    rule=keyed(lambda *_: (ANY,), 1),
    looks_up=(1,),
    borrows=True,
    cost=40,
    **READS,
)
def _present(e: Emit, table: Native, *key: Native) -> Native:
    return _value_or(e, table, key, types.UNBOUND_VALUE)


@PRESENT.overload("*any -> Any", borrows=True, **READS)
def _never_present(e: Emit, *_: Native) -> Native:
    return e.unbox(e.object(types.UNBOUND_VALUE))


@FOUND.overload("unknown -> expected", rule=generic.expected, borrows=True, cost=0, **READS)
def _found(e: Emit, value: Native) -> Native:
    return e.unbox(value.ref)


@table_forms(
    generic.SETITEM,
    "any, table, *any -> ",
    keyed(_statement, 2),
    "__setitem__",
    stores_key=2,
    cost=40,
    **WRITES,
)
def _set_item(e: Emit, value: Native, table: Native, *parts: Native) -> None:
    key = keys.key_from(e, 2, parts)
    store_at(e, table, _find(e, table, key), key, value)


@table_forms(
    generic.DELITEM,
    "table, *any -> ",
    keyed(_statement, 1),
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
    rule = keyed(gives(bool), 0, 1)

    @table_forms(op, "any, table -> bool", rule, "__contains__", looks_up=(0,), cost=30, **READS)
    def in_table(e: Emit, key: Native, table: Native) -> Reg:
        return _find(e, table, keys.key_from(e, 0, [key])).ne(0) ^ negated

    @op.overload("any, dict_keys -> bool", rule=rule, looks_up=(0,), cost=30, **READS)
    def in_keys(e: Emit, key: Native, view: Native) -> Reg:
        return find_value(e, view.ref.load(PTR, tables.VIEWED), keys.key_from(e, 0, [key])).ne(0) ^ negated


_membership(generic.IN, negated=False)
_membership(generic.NOT_IN, negated=True)


@table_forms(LEN, "table -> int", gives(int), "__len__", samples="({1: 2},)", **READS)
def length(e: Emit, table: Native) -> Reg:
    return table.ref.load(I64, tables.DICT_USED)


@table_forms(
    generic.TRUTH, "table -> bool", gives(bool), "__bool__ __len__", samples="({},), ({0: 0},)", **READS
)
def _truth(e: Emit, table: Native) -> Reg:
    return length(e, table).ne(0)


@LEN.overload("dict_keys|dict_values|dict_items -> int", rule=gives(int), **READS)
def _view_length(e: Emit, view: Native) -> Reg:
    return view.ref.load(PTR, tables.VIEWED).load(I64, tables.DICT_USED)


table_forms(iteration.ITER, "table -> iterator", gives(type(iter({}))), "__iter__", (Counter,), **READS)(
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


@table_forms(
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


@table_forms(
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
        with e.when(_may_rebuild(e, table.ref, key), rarely=True):
            e.allocated(e.call("PyDict_SetDefault", PTR, table.ref, part.ref, e.object(None)))
    with e.when(address.eq(0)):
        value.store(e.box(default))
        insert(e, table.ref, key, value.load(PTR))
    return e.unbox(value.load(PTR))


@table_forms(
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
