"""`bisect` on a list or a tuple."""

from __future__ import annotations

from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.types import Atom, Type
from ...native.builder import I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import library
from . import keys, order, plain, rows
from .forms import READS, WRITES, gives
from .lists import insert_at


def _position(e: Emit, row: rows.Row, item: Reg, is_right: bool) -> Reg:
    """Negative if a comparison is not plain."""
    low, high = e.variable(I64, 0), e.variable(I64, row.size)
    with e.repeat() as done:
        first, end = low.load(I64), high.load(I64)
        e.jump_if(first >= end, done)
        middle = (first + end).op("lshr", 1)
        pair = (item, row.address(middle).load(PTR))[:: 1 if is_right else -1]
        verdict = order.ordered(e, *pair, e.constant(I64, plain.LESS), e.constant(I64, 0))
        is_before = (verdict & 1).eq(int(is_right))
        low.store(verdict.eq(plain.UNSURE).select(-1, is_before.select(first, middle + 1)))
        high.store(verdict.eq(plain.UNSURE).select(-1, is_before.select(middle, end)))
    return low.load(I64)


def _searchable(result: type) -> Any:
    def rule(node: Node, items: Atom, item: Atom) -> Type | None:
        return None if isinstance(item, types.Array) else gives(result)(node)

    return rule


def _side(side: str) -> None:
    samples = "([1, 2, 2.0, 3], 2), ([], 0), (['a', 'c'], 'b'), ([(1, 2)], (1, 1)), ([1], 'a')"

    @library.function(f"_bisect.bisect_{side}", "a, x").overload(
        "list|tuple, any -> int", rule=_searchable(int), samples=samples, cost=120, **READS
    )
    def find(e: Emit, items: Native, item: Native) -> Reg:
        with keys.as_objects(e, item) as (ref,):
            position = _position(e, rows.of_sequence(items), ref, side == "right")
        e.exit_if(position < 0)
        return position

    @library.function(f"_bisect.insort_{side}", "a, x").overload(
        "list, any -> None", rule=_searchable(type(None)), samples=samples, cost=150, **WRITES
    )
    def insert(e: Emit, items: Native, item: Native) -> None:
        insert_at(e, items, find(e, items, item), item)


_side("left")
_side("right")
