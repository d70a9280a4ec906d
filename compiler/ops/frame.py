"""Ops on a frame's variables, and the node that stands for syntax that graphs do not model."""

from __future__ import annotations

import enum
from types import CellType, FunctionType
from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Build, Effect, Op
from ..ir.types import Atom, Type
from ..native import layout
from ..native.builder import I32, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from .generic import SETATTR, expected
from .references import overwrite, store_by_name


class Holder(enum.Enum):
    """What refers to an operand as its operator runs."""

    STACK = enum.auto()
    VARIABLE = enum.auto()
    UNKNOWN = enum.auto()


class Ending(enum.IntEnum):
    """How an opaque statement ended."""

    NORMAL = 0
    BREAK = 1
    CONTINUE = 2
    RETURN = 3


OPAQUE = Op("opaque")
ENDED_BY = Op("ended_by", effect=Effect.NONE)
#: Gives its operand, or raises `UnboundLocalError`.
BOUND = Op("bound", effect=Effect.EXITS)
LOAD_GLOBAL = Op("global.load", syntax="{name}", effect=Effect.READS)
STORE_GLOBAL = Op("global.store", syntax="{name} = {0}")
NEW_CELL = Op("cell.new", effect=Effect.NONE)
LOAD_CELL = Op("cell.load", syntax="{name}", effect=Effect.READS)
STORE_CELL = Op("cell.store", syntax="{name} = {0}")
STORES = (STORE_GLOBAL, STORE_CELL)
#: A lambda or an inner `def`. The operands are its defaults, then the cells of its closure.
FUNCTION = Op("function", effect=Effect.NONE)
FUNCTION.ignores_types = NEW_CELL.ignores_types = True
#: An object that exists only as its `Node.build`.
VIRTUAL = Op("virtual", effect=Effect.NONE)


def function_recipe(node: Node, operands: list[Any]) -> Build:
    count = node.attrs["defaults"]
    defaults = Build(None, operands[:count]) if count else None
    closure = Build(None, operands[count:]) if operands[count:] else None
    return Build(FunctionType, [node.attrs["_code"], node.attrs["_namespace"], None, defaults, closure])


@FUNCTION.overload(
    "*any -> function",
    rule=lambda *_: (types.instance(FunctionType),),
    rebuild=lambda node: function_recipe(node, node.inputs),
    effect=Effect.NONE,
    cost=60,
)
@NEW_CELL.overload(
    "any -> cell",
    rule=lambda *_: (types.instance(CellType),),
    rebuild=lambda node: Build(CellType, [] if node.inputs[0].type == (types.UNBOUND,) else node.inputs),
    effect=Effect.NONE,
)
def made_on_demand(e: Emit, *operands: Native) -> None:
    """The whole of an op whose `rebuild` does the work."""


def _annotates_new_function(node: Node, *_: Atom) -> list[Type] | None:
    made = node.inputs[1].made_by(FUNCTION)
    return [] if made and made.range == node.range and node.attrs["name"] == "__annotations__" else None


@SETATTR.overload("dict, function -> ", rule=_annotates_new_function, effect=Effect.WRITES, captures=True)
def _annotate(e: Emit, table: Native, function: Native) -> None:
    e.call("PyFunction_SetAnnotations", I32, function.ref, table.ref)


@ENDED_BY.overload("int -> bool", effect=Effect.NONE)
def _ended_by(e: Emit, ending: Native) -> Reg:
    return ending.value.eq(e.node.attrs["ending"])


def _unless_unbound(node: Node, atom: Atom) -> Type | None:
    return None if atom is types.UNBOUND else (atom,)


@BOUND.overload("any -> same", rule=_unless_unbound, borrows=True, captures=True, cost=0)
def _bound(e: Emit, value: Native) -> Native:
    if value.atom is types.ANY:
        e.exit_if(value.ref.eq(e.object(types.UNBOUND_VALUE)))
    return value


def _namespace(e: Emit) -> tuple[Reg, Reg]:
    assert e.node.origin is not None
    return e.object(e.node.origin.context.body.graph.scope.namespace), e.object(e.node.attrs["name"])


@LOAD_GLOBAL.overload(" -> expected", rule=expected, effect=Effect.READS, borrows=True, cost=5)
def _load_global(e: Emit) -> Native:
    ref = e.call("PyDict_GetItem", PTR, *_namespace(e))
    e.exit_if(ref.eq(0))
    return e.unbox(ref)


@STORE_GLOBAL.overload("any -> ", effect=Effect.WRITES, captures=True)
def _store_global(e: Emit, value: Native) -> None:
    namespace, name = _namespace(e)
    store_by_name(e, namespace, name, e.call("PyDict_GetItem", PTR, namespace, name), value)


@LOAD_CELL.overload(
    "cell -> expected", rule=expected, effect=Effect.READS, borrows=True, captures=True, cost=5
)
def _load_cell(e: Emit, cell: Native) -> Native:
    ref = cell.ref.load(PTR, layout.CELL_CONTENTS)
    e.exit_if(ref.eq(0))
    return e.unbox(ref)


@STORE_CELL.overload("any, cell -> ", effect=Effect.WRITES, captures=True, cost=5)
def _store_cell(e: Emit, value: Native, cell: Native) -> None:
    overwrite(e, cell.ref.offset(layout.CELL_CONTENTS), value)
