"""A `range` that is an object in its own right, and not just the header of a loop."""

from __future__ import annotations

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build
from ...ir.types import Atom, Type
from ...native import container_layout as tables
from ...native.builder import PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import generic, iteration
from ..builtin_functions import LEN
from ..numbers import as_index, checked
from ..sequences import wrapped_index


@iteration.RANGE.overload(
    "*bool|index -> range",
    rule=lambda node, *atoms: (types.instance(range),) if 1 <= len(atoms) <= 3 else None,
    rebuild=lambda node: Build(range, node.inputs),
    samples="(3,), (i8(2), True), (9, 1, -2), (1, 2, 0)",
    cost=90,
)
def _new(e: Emit, *bounds: Native) -> None:
    for step in bounds[2:]:
        e.exit_if(as_index(e, step).eq(0))


def _field(e: Emit, span: Native, offset: int) -> Reg:
    return e.unbox(span.ref.load(PTR, offset), (types.INT,)).value


def _int_type(node: Node, *_: Atom) -> Type | None:
    return (types.INT,) if tables.is_known() and not node.attrs.get("as_tuple") else None


@LEN.overload("range -> int", rule=_int_type, captures=True, samples="(range(2, 9, 3),), (range(2**64),)")
@iteration.LENGTH.overload("range -> int", rule=_int_type, captures=True, cost=0)
def _length(e: Emit, span: Native) -> Reg:
    return _field(e, span, tables.RANGE_LENGTH)


def _item(e: Emit, span: Native, position: Reg) -> Reg:
    distance = checked(e, "smul", _field(e, span, tables.RANGE_STEP), position)
    return checked(e, "sadd", _field(e, span, tables.RANGE_START), distance)


@iteration.AT.overload("range, int -> int", rule=_int_type, captures=True, cost=15)
def _item_at(e: Emit, span: Native, position: Native) -> Reg:
    return _item(e, span, position.value)


@generic.GETITEM.overload(
    "range, bool|index -> int",
    rule=_int_type,
    captures=True,
    samples="(range(9, 0, -2), -1), (range(3), 3), (range(2**63 - 2, 2**63 + 2), 3)",
    cost=50,
)
def _load(e: Emit, span: Native, index: Native) -> Reg:
    return _item(e, span, wrapped_index(e, index, _length(e, span)))
