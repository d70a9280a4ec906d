"""Keeps native code out of the dicts that hold a region's places, such as `globals()`.

The region has their values in registers, so a load could be stale and a store could go unseen.
"""

from __future__ import annotations

from ...native import objects, runtime
from ...native.builder import BIT, BYTE, I64, PTR, Builder, Reg
from ...native.emit import FILTER_WORDS, Emit
from ...native.layout import WORD
from ...native.routines import Routines


def _bit(holders: Reg, ref: Reg) -> tuple[Reg, Reg]:
    """The address of a dict's word in the filter, and its bit there."""
    spread = (ref.cast("ptrtoint", I64) * 0x9E3779B97F4A7C15).op("lshr", 48)
    word = holders.offset((spread.op("lshr", 6) & (FILTER_WORDS - 1)) * WORD)
    return word, ref.builder.constant(I64, 1).op("shl", spread & 63)


@Routines("namespaces").define(PTR, PTR, PTR, result=BIT)
def _is_watched(b: Builder, table: Reg, rows: Reg, holders: Reg) -> None:
    b.fill_bytes(holders, b.constant(BYTE, 0), b.constant(I64, FILTER_WORDS * WORD))
    found = b.variable(BIT, False)
    with b.count(objects.size_of(rows), 3) as position:
        holder = objects.list_item(rows, position).load(PTR)
        with b.when(objects.class_of(holder).eq(b.object(dict))):
            found.store(found.load(BIT) | holder.eq(table))
            word, bit = _bit(holders, holder)
            word.store(word.load(I64) | bit)
    b.end(f"ret {found.load(BIT)}")


def require_unwatched(e: Emit, table: Reg) -> None:
    word, bit = _bit(e.holders, table)
    with e.when((word.load(I64) & bit).ne(0), rarely=True):
        e.exit_if(_is_watched(e, table, runtime.argument(e.activation, runtime.Argument.WATCH), e.holders))
