"""Sets. Native code finds the member or a free entry, and CPython's own functions rearrange the table."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Op
from ...ir.types import Atom, Type
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Native
from ...reasons import Reason
from .. import generic
from ..builtin_functions import FROZENSET, LEN, SET
from ..c_calls import call_for_number, call_object
from ..references import owned
from ..stars import UNION_OF_ALL
from . import keys, rows
from .forms import (
    READS,
    REARRANGES,
    SCANS,
    WRITES,
    gives,
    gives_item,
    gives_none,
    is_any,
    made,
    method,
    require_quiet_drop,
    succeeded,
    taken,
)
from .probing import find_member, vacancy_of

ADD = method(set, "add", "item")
_MEMBERS = "({1, 'a'}, 1.0), ({(1, 2)}, (1, 2)), ({-1}, -2), (set(), None), ({3}, i64(3)), ({2**61 + 4}, 5)"
_OF_MEMBER = keys.keyed(gives_none, 1)


@SET.overload(" -> set", rule=gives(set), starts_set=True, cost=50, **READS)
def _new(e: Emit) -> Native:
    if (husk := e.husks.take_set(e)) is None:
        return made(e, lambda: e.call("PySet_New", PTR, e.null))
    members = e.variable(PTR, husk)
    with e.when(husk.eq(0)):
        members.store(made(e, lambda: e.call("PySet_New", PTR, e.null)).ref)
    return owned(e, members.load(PTR))


@LEN.overload("set|frozenset -> int", samples="({1, 2},), (frozenset(),)", **READS)
def _length(e: Emit, members: Native) -> Reg:
    return (
        members.ref.load(I64, tables.SET_USED)
        if tables.is_known()
        else e.call("PySet_Size", I64, members.ref)
    )


@generic.TRUTH.overload("set|frozenset -> bool", samples="({0},), (set(),)", cost=5, **READS)
def _truth(e: Emit, members: Native) -> Reg:
    return _length(e, members).ne(0)


def _membership(op: Op, negated: bool) -> None:
    @op.overload(
        "any, set|frozenset -> bool",
        rule=keys.keyed(gives(bool), 0, 1),
        looks_up=(0,),
        samples="(1.0, {1}), ('a', {'b'}), ((1, 2), frozenset({(1, 2)})), (-2, {-1})",
        cost=35,
        **READS,
    )
    def emit(e: Emit, item: Native, members: Native) -> Reg:
        return find_member(e, members.ref, keys.key_from(e, 0, [item])).ne(0) ^ negated


_membership(generic.IN, negated=False)
_membership(generic.NOT_IN, negated=True)


def add(e: Emit, members: Reg, key: keys.Key) -> None:
    with e.when(find_member(e, members, key).eq(0)):
        ref, (entry, key_hash), done = keys.box(e, key), vacancy_of(e), e.label()
        fill, used, mask = (
            members.load(I64, at) for at in (tables.SET_FILL, tables.SET_USED, tables.SET_MASK)
        )
        # CPython would rather take the entry of a removed member, and grows a table that is 60% full.
        with e.when(fill.eq(used) & ((fill + 1) * 5 < mask * 3)):
            entry.store(ref)
            entry.store(key_hash, WORD)
            members.store(fill + 1, tables.SET_FILL)
            members.store(used + 1, tables.SET_USED)
            e.jump(done)
        status = e.call("PySet_Add", I32, members, ref)
        objects.decref(ref)
        succeeded(e, status)
        e.start(done)


@ADD.overload("set, any -> None", rule=_OF_MEMBER, stores_key=1, samples=_MEMBERS, cost=45, **WRITES)
def _add(e: Emit, members: Native, item: Native) -> None:
    add(e, members.ref, keys.key_from(e, 1, [item]))


def _removal(name: str, must_exist: bool) -> None:
    @method(set, name, "item").overload(
        "set, any -> None", rule=_OF_MEMBER, looks_up=(1,), samples=_MEMBERS, cost=45, **WRITES
    )
    def emit(e: Emit, members: Native, item: Native) -> None:
        found = find_member(e, members.ref, keys.key_from(e, 1, [item]))
        if must_exist:
            e.exit_if(found.eq(0))
        with e.when(found.ne(0)):
            stored = found.load(PTR)
            require_quiet_drop(e, stored)
            keys.require_plain(e, stored)
            objects.incref(stored)
            e.call("PySet_Discard", I32, members.ref, stored)
            objects.decref(stored)


_removal("discard", must_exist=False)
_removal("remove", must_exist=True)

generic.SET.ignores_types = True


@generic.SET.overload("*any -> set", rule=gives(set), starts_set=True, cost=90, **READS)
def _display(e: Emit, *_: Native) -> Native:
    members = _new(e)
    for value in e.node.inputs:
        add(e, members.ref, keys.Key(e.natives[value]))
    return members


def _each_member(e: Emit, members: Reg) -> AbstractContextManager[Reg]:
    e.spend(members.load(I64, tables.SET_MASK) + 1)
    return objects.each_member(e, members)


def _require_plain_meeting(e: Emit, visitor: Reg, host: Reg) -> None:
    """Before CPython looks up each member of one set in another, which may be far larger."""
    with _each_member(e, visitor) as member:
        find_member(e, host, keys.of_object(member))


def _require_plain_members(e: Emit, members: Reg) -> None:
    with _each_member(e, members) as member:
        keys.require_plain(e, member)


def _require_plain_pair(
    e: Emit, left: Native, right: Native, adds_left: bool = False, adds_right: bool = False
) -> None:
    """CPython goes through a set whose members it adds one by one, or that is not far the larger."""
    sizes = _length(e, left), _length(e, right)
    with e.when((sizes[0] > sizes[1] * 4 + 3) & (not adds_left)):
        _require_plain_meeting(e, right.ref, left.ref)
        e.jump(done := e.label())
    with e.when((sizes[1] > sizes[0] * 4 + 3) & (not adds_right)):
        _require_plain_meeting(e, left.ref, right.ref)
        e.jump(done)
    for members in (left, right):
        _require_plain_members(e, members.ref)
    e.start(done)


_PAIR = "set|frozenset, set|frozenset"
_PAIRS = "({1, 2}, {2.0, 'a'}), (frozenset({1}), {1}), (set(range(30)), {3}), ({3}, set(range(30)))"


def _combination(syntax: type, name: str, function: Callable[..., Any], **adds: bool) -> None:
    def rule(node: Node, left: Atom, right: Atom) -> Type | None:
        return (left,) if tables.is_known() else None

    def emit(e: Emit, left: Native, right: Native) -> Native:
        _require_plain_pair(e, left, right, **adds)
        return owned(e, call_object(e, function, left, right, collects=True))

    generic.BY_SYNTAX[syntax].overload(f"{_PAIR} -> set", rule=rule, samples=_PAIRS, cost=60, **SCANS)(emit)
    method(set, name, "other").overload(f"{_PAIR} -> set", rule=rule, cost=60, **SCANS)(emit)


_combination(ast.BitOr, "union", operator.or_, adds_right=True)
_combination(ast.BitXor, "symmetric_difference", operator.xor, adds_left=True, adds_right=True)
_combination(ast.BitAnd, "intersection", operator.and_)
_combination(ast.Sub, "difference", operator.sub)


def _relation(op: Op, function: Callable[..., Any] | None) -> None:
    @op.overload(f"{_PAIR} -> bool", rule=gives(bool), cost=40, **SCANS)
    def emit(e: Emit, left: Native, right: Native) -> tuple[Reg, ...]:
        _require_plain_pair(e, left, right)
        return call_for_number(e, function, types.BOOL, left, right)


for _op in generic.COMPARISONS:
    _relation(_op, _op.reference)
_relation(method(set, "issubset", "other"), operator.le)
_relation(method(set, "issuperset", "other"), operator.ge)
_relation(method(set, "isdisjoint", "other"), set.isdisjoint)


def _narrowing(syntax: type, name: str) -> None:
    @method(set, name, "other").overload(
        "set, set|frozenset -> None", rule=gives_none, samples="({1, 2}, {2.0})", cost=60, **REARRANGES
    )
    def emit(e: Emit, members: Native, other: Native) -> None:
        _require_plain_pair(e, members, other)
        with _each_member(e, other.ref if syntax is ast.Sub else members.ref) as member:
            # What goes is the stored member, which may be the last reference to it.
            found = find_member(e, members.ref, keys.of_object(member))
            with e.when(found.ne(0)):
                e.exit_if(~objects.dies_quietly(found.load(PTR)) & ~e.frees_quietly(found.load(PTR)))
        objects.decref(call_object(e, getattr(set, name), members, other, collects=True))

    @generic.IN_PLACE[syntax].overload(
        "set, set|frozenset -> set", rule=gives(set), borrows=True, cost=60, **REARRANGES
    )
    def in_place(e: Emit, members: Native, other: Native) -> Native:
        emit(e, members, other)
        return members


_narrowing(ast.Sub, "difference_update")
_narrowing(ast.BitAnd, "intersection_update")


@method(set, "clear").overload("set -> None", rule=gives_none, samples="({1, 'a'},)", cost=30, **REARRANGES)
def _clear(e: Emit, members: Native) -> None:
    e.exit_if(~e.frees_quietly(members.ref))
    e.spend(_length(e, members) * 8)
    e.call("PySet_Clear", I32, members.ref)


@method(set, "pop").overload(
    "set -> item", rule=gives_item, hands_over=True, samples="({1},), (set(),)", cost=35, **WRITES
)
def _pop(e: Emit, members: Native) -> Native:
    """The member is found first, as CPython would find it, so that its type can still be refused."""
    e.exit_if(_length(e, members).eq(0), Reason.BOUNDS)
    mask, position = (
        members.ref.load(I64, tables.SET_MASK),
        e.variable(I64, members.ref.load(I64, tables.SET_FINGER)),
    )
    with e.repeat() as found:
        entry = members.ref.load(PTR, tables.SET_TABLE).offset((position.load(I64) & mask) * (2 * WORD))
        # A removed member leaves a hash of -1.
        e.jump_if(entry.load(PTR).ne(0) & entry.load(I64, WORD).ne(-1), found)
        position.store(position.load(I64) + 1)
    member = taken(e, entry.load(PTR))
    objects.decref(e.call("PySet_Pop", PTR, members.ref))
    return member


def _conversion(op: Op, cls: type) -> None:
    @op.overload(
        f"{rows.ITERABLE} -> set",
        rule=rows.of_rows(gives(cls)),
        samples="([3, 1, 3.0],), ('aba',), ({'k': 1},), (range(20, 0, -3),), ([[]],)",
        hands_over=True,
        cost=100,
        **SCANS,
    )
    def emit(e: Emit, source: Native) -> Native:
        keys.require_plain_items(e, source)
        return owned(e, call_object(e, cls, source, collects=True))


_conversion(SET, set)
_conversion(FROZENSET, frozenset)


@method(set, "copy").overload("set -> set", rule=gives(set), samples="({1, 'a'},)", cost=60, **SCANS)
def _copy(e: Emit, members: Native) -> Native:
    """Members that go into an empty table are not compared."""
    e.spend(_length(e, members) * 8)
    return made(e, lambda: e.call("PySet_New", PTR, members.ref))


@method(set, "update", "other").overload(
    f"set, {rows.ITERABLE} -> None",
    rule=rows.of_rows(gives_none, 1),
    hands_over=True,
    cost=60,
    **REARRANGES,
)
def _update(e: Emit, members: Native, source: Native) -> None:
    with rows.row_of(e, source) as row, rows.each(e, row) as item:
        find_member(e, members.ref, keys.of_object(item))
    objects.decref(call_object(e, set.update, members, source, collects=True))


@UNION_OF_ALL.overload("set, list|tuple -> set", rule=gives(set), cost=150, **SCANS)
def _union_of_all(e: Emit, members: Native, others: Native) -> Native:
    """CPython copies the first, and adds each of the others that is not that very set."""
    _require_plain_members(e, members.ref)
    result = _copy(e, members)
    with rows.each(e, rows.of_sequence(others)) as other, e.when(other.ne(members.ref)):
        with e.when(is_any(other, set, frozenset)):
            _require_plain_members(e, other)
            objects.decref(e.allocated(e.call("PyNumber_InPlaceOr", PTR, result.ref, other)))
            e.jump(done := e.label())
        e.exit_if(~is_any(other, list, tuple))
        first = is_any(other, list).select(objects.list_item(other, 0), objects.tuple_item(other, 0))
        e.spend(objects.size_of(other) * 8)
        with rows.each(e, rows.Row(first, objects.size_of(other))) as item:
            keys.require_plain(e, item)
            succeeded(e, e.call("PySet_Add", I32, result.ref, item))
        e.start(done)
    return result


@generic.IN_PLACE[ast.BitOr].overload(
    "set, set|frozenset -> set", rule=gives(set), borrows=True, cost=60, **REARRANGES
)
def _merge(e: Emit, members: Native, other: Native) -> Native:
    _require_plain_meeting(e, other.ref, members.ref)
    objects.decref(call_object(e, set.update, members, other))
    return members
