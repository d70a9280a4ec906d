"""Sets. Native code finds the member, and CPython's own functions change the table."""

from __future__ import annotations

from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Op
from ...ir.types import Atom, Type
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import generic, library
from ..builtin_functions import LEN, SET
from . import keys
from .forms import READS, WRITES, gives, made, require_quiet_drop, succeeded
from .probing import find_member

ADD = library.function("set.add", "self, item, /")
_MEMBERS = "({1, 'a'}, 1.0), ({(1, 2)}, (1, 2)), ({-1}, -2), (set(), None), ({3}, i64(3)), ({2**61 + 4}, 5)"


def _keyed(result: Atom) -> Any:
    def rule(node: Node, *atoms: Atom) -> Type | None:
        key = atoms[0 if node.op in (generic.IN, generic.NOT_IN) else 1]
        return (result,) if keys.could_be_key(key) else None

    return rule


@SET.overload(" -> set", rule=gives(set), cost=50, **READS)
def _new(e: Emit) -> Native:
    return made(e, lambda: e.call("PySet_New", PTR, e.null))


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
        rule=_keyed(types.BOOL),
        looks_up=0,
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
        ref = keys.box(e, key)
        status = e.call("PySet_Add", I32, members, ref)
        objects.decref(ref)
        succeeded(e, status)


@ADD.overload("set, any -> None", rule=_keyed(types.NONE), stores_key=1, samples=_MEMBERS, cost=45, **WRITES)
def _add(e: Emit, members: Native, item: Native) -> None:
    add(e, members.ref, keys.key_from(e, 1, [item]))


def _removal(name: str, must_exist: bool) -> None:
    @library.function(f"set.{name}", "self, item, /").overload(
        "set, any -> None", rule=_keyed(types.NONE), looks_up=1, samples=_MEMBERS, cost=45, **WRITES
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
