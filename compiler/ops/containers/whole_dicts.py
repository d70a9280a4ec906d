"""Dicts as wholes: making, viewing, copying, comparing, merging and emptying them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType

from ...ir.graph import VARIES, Node
from ...ir.op import Build, Effect, Op
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import BIT, BYTE, I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import generic, library
from ..builtin_functions import DICT
from ..c_calls import call_object
from ..references import owned
from . import counters, keys, plain, rows
from .dicts import insert, length, table_forms
from .forms import (
    ITEMS,
    KEYS,
    READS,
    REARRANGES,
    SCANS,
    VALUES,
    WRITES,
    gives,
    gives_none,
    is_any,
    made,
    method,
    succeeded,
)
from .keys import Key
from .namespaces import require_unwatched
from .probing import find_value


def _view(name: str, cls: type) -> None:
    @table_forms((name, ""), "table -> view", gives(cls), cost=40, **READS)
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
        insert(e, table.ref, Key(key), e.box(value))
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
    e.spend(length(e, table) * 8)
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
        e.jump_if(length(e, left).ne(length(e, right)), done)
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


@table_forms(
    ("popitem", ""), "table -> tuple", gives(tuple), samples="({1: 2, 3: 4},), ({},)", cost=50, **WRITES
)
def _pop_item(e: Emit, table: Native) -> Native:
    require_unwatched(e, table.ref)
    return owned(e, call_object(e, dict.popitem, table, collects=True))


@table_forms(
    ("update", "other"),
    "table, dict -> None",
    gives_none,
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
            e.exit_if(~objects.dies_quietly(old) & (old.load(I64) <= length(e, other)))
    succeeded(e, e.call("PyDict_Update", I32, table.ref, other.ref))


@table_forms(("clear", ""), "table -> None", gives_none, samples="({1: []},)", cost=40, **REARRANGES)
def _clear(e: Emit, table: Native) -> None:
    require_unwatched(e, table.ref)
    e.exit_if(~e.frees_quietly(table.ref))
    e.spend(length(e, table) * 8)
    e.call("PyDict_Clear", "void", table.ref)
