"""Keeps native code out of the dicts that hold a region's places, such as `globals()`.

The region has their values in registers, so a load could be stale and a store could go unseen.
"""

from __future__ import annotations

from ...native import objects, runtime
from ...native.builder import BIT, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.routines import Routines


def _bit(ref: Reg) -> Reg:
    spread = (ref.cast("ptrtoint", I64) * 0x9E3779B97F4A7C15).op("lshr", 58)
    return ref.builder.constant(I64, 1).op("shl", spread)


@Routines("namespaces").define(PTR, PTR, PTR, result=BIT)
def _is_watched(b: Builder, table: Reg, rows: Reg, holders: Reg) -> None:
    bits = b.variable(I64, 0)
    with b.count(objects.size_of(rows), 3) as position:
        holder = objects.list_item(rows, position).load(PTR)
        with b.when(holder.eq(table)):
            b.end("ret i1 true")
        with b.when(objects.class_of(holder).eq(b.object(dict))):
            bits.store(bits.load(I64) | _bit(holder))
    holders.store(bits.load(I64))
    b.end("ret i1 false")


def require_unwatched(e: Emit, table: Reg) -> None:
    with e.when((e.holders.load(I64) & _bit(table)).ne(0), rarely=True):
        rows, bits = runtime.argument(e.activation, runtime.Argument.WATCH), e.variable(I64)
        e.exit_if(_is_watched(e, table, rows, bits))
        e.holders.store(bits.load(I64))
