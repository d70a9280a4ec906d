"""A `range` that is an object in its own right, and not just the header of a loop."""

from __future__ import annotations

from ...ir import types
from ...ir.op import Build, Op
from ...native import container_layout as tables
from ...native.builder import PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from ...reasons import Reason
from .. import generic, iteration
from ..builtin_functions import LEN
from ..numbers import as_index, checked
from ..sequences import wrapped_index
from .forms import gives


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


@LEN.overload("range -> int", rule=gives(int), captures=True, samples="(range(2, 9, 3),), (range(2**64),)")
@iteration.LENGTH.overload("range -> int", rule=gives(int), captures=True, cost=0)
def _length(e: Emit, span: Native) -> Reg:
    return _field(e, span, tables.RANGE_LENGTH)


def item(e: Emit, span: Native, position: Reg) -> Reg:
    distance = checked(e, "smul", _field(e, span, tables.RANGE_STEP), position)
    return checked(e, "sadd", _field(e, span, tables.RANGE_START), distance)


def length_with_last_item(e: Emit, span: Native) -> Reg:
    """Once both ends are known to fit a word, `item` cannot exit."""
    length = _length(e, span)
    item(e, span, length - 1)
    return length


@iteration.AT.overload("range, int -> int", rule=gives(int), captures=True, cost=15)
def _item_at(e: Emit, span: Native, position: Native) -> Reg:
    return item(e, span, position.value)


@generic.GETITEM.overload(
    "range, bool|index -> int",
    rule=gives(int),
    captures=True,
    samples="(range(9, 0, -2), -1), (range(3), 3), (range(2**63 - 2, 2**63 + 2), 3)",
    cost=50,
)
def _load(e: Emit, span: Native, index: Native) -> Reg:
    return item(e, span, wrapped_index(e, index, _length(e, span)))


def _membership(op: Op, negated: bool) -> None:
    samples = "(3, range(1, 9, 2)), (4, range(1, 9, 2)), (9, range(9)), (-3, range(0, -7, -3))"

    @op.overload("int, range -> bool", rule=gives(bool), captures=True, samples=samples, cost=50)
    def emit(e: Emit, number: Native, span: Native) -> Reg:
        distance = checked(e, "ssub", as_index(e, number), _field(e, span, tables.RANGE_START))
        step = _field(e, span, tables.RANGE_STEP)
        e.exit_if(distance.eq(types.INT64_MIN), Reason.OVERFLOW)
        inside = distance.op("sdiv", step).compare("ult", _length(e, span))
        return (inside & distance.op("srem", step).eq(0)) ^ negated


_membership(generic.IN, negated=False)
_membership(generic.NOT_IN, negated=True)
