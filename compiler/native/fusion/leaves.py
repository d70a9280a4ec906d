"""Routines that fold packed real numbers in vectors, for which NumPy's own are slow on short rows."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import cache, partial

from ...ir.types import NUMPY_NUMBERS, Number
from ..builder import BIT, I32, I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..routines import module_of
from ..values import machine_type
from .lanes import Lanewise

LANES, LEAF = 8, 128
_VECTOR_BYTES = 64


def adder(b: Builder, element: Number) -> Reg:
    """It stands in for the inner loop of `add`, as a reduction calls that."""
    return _address(b, "add", element)


def finder(b: Builder, name: str, element: Number) -> Reg:
    """It stands in for a dtype's `argmin` or `argmax`."""
    return _address(b, name, element)


def _address(b: Builder, name: str, element: Number) -> Reg:
    symbol = f"cellgraph.kernel.{name}.{element}"
    if (build := _module(symbol, name, element)) not in b.module.needs:
        b.module.needs.append(build)
    b.module.declarations[symbol] = f"declare void @{symbol}()"
    return Reg(b, PTR, f"@{symbol}")


@cache
def _module(symbol: str, name: str, element: Number) -> Callable[[], Module]:
    if name == "add":
        return partial(module_of, symbol, "void", [PTR] * 4, lambda b: _add(b, element))
    return partial(
        module_of, symbol, I32, [PTR, I64, PTR, PTR], lambda b: _find(b, element, name == "argmin")
    )


def _add(b: Builder, element: Number) -> None:
    type_, (addresses, count, *_) = machine_type(element), b.arguments
    inner = b.module.local("pairwise", type_, PTR, I64)
    assert inner is not None
    _pairwise(inner, element, *inner.arguments)
    inner.close()
    total, data = (addresses.load(PTR, n * WORD) for n in range(2))
    total.store(total.load(type_) + b.call("pairwise", type_, data, count.load(I64)))


def _find(b: Builder, element: Number, least: bool) -> None:
    """The first NaN, or else the first extreme. It compares integers, which raise no flag."""
    data, count, where, _ = b.arguments
    bits, size, lanes = element.bits, element.itemsize, _VECTOR_BYTES // element.itemsize
    integer, best = f"i{bits}", "smin" if least else "smax"
    lowest = -1 << bits - 1
    infinity = int.from_bytes(struct.pack(">d" if size == WORD else ">f", math.inf))

    def rank(on: Builder, value: Reg) -> Reg:
        """An integer that sorts as the number does. Both zeros are one, and a NaN beats all."""
        magnitude = value & ~lowest
        ordinary = (value < 0).select(on.constant(integer, 0) - magnitude, magnitude)
        return (magnitude > infinity).select(lowest if least else ~lowest, ordinary)

    def found(position: Reg) -> None:
        where.store(position)
        b.end("ret i32 0")

    with b.when(count < lanes):
        winner, position = b.variable(integer, rank(b, data.load(integer, align=1))), b.variable(I64, 0)
        with b.count(count) as n:
            own, other = rank(b, data.load(integer, n * size, align=1)), winner.load(integer)
            position.store((own < other if least else own > other).select(n, position.load(I64), True))
            winner.store(b.intrinsic(best, own, other))
        found(position.load(I64))
    wide, as_integers = Lanewise(b, lanes, b.null, 0), NUMPY_NUMBERS[integer]

    def ranks(at: Reg) -> Reg:
        return rank(wide, wide.load(data.offset(at * size), as_integers, None)[0])

    winners = b.variable(wide.spelled(integer), ranks(count - lanes))
    with b.count(count - lanes, lanes) as n:
        winners.store(wide.intrinsic(best, wide.recall(winners, integer), ranks(n)))
    overall = b.compute(
        integer, f"call {integer} @llvm.vector.reduce.{best}({wide.recall(winners, integer)})"
    )
    (wanted,) = wide.splat((overall,))
    with b.count(count, lanes) as n:
        at = b.intrinsic("smin", n, count - lanes)
        hits = b.compute(f"i{lanes}", f"bitcast {ranks(at).eq(wanted)} to i{lanes}").resize(I64)
        with b.when(hits.ne(0)):
            found(at + b.intrinsic("cttz", hits, b.constant(BIT, True)))
    # Another thread has changed the numbers.
    found(b.constant(I64, 0))


def _pairwise(b: Builder, element: Number, data: Reg, count: Reg) -> None:
    """NumPy's pairwise sum, with its eight running sums in one vector."""
    type_, size = machine_type(element), element.itemsize
    with b.when(count > LEAF):
        half = count.op("lshr", 1) & -LANES
        first = b.call("pairwise", type_, data, half)
        b.end(f"ret {first + b.call('pairwise', type_, data.offset(half * size), count - half)}")
    vector, whole, total = f"<{LANES} x {type_}>", count & -LANES, b.variable(type_, -0.0)
    with b.when(whole > 0):
        running = b.variable(vector, data.load(vector, align=1))
        with b.count(whole - LANES, LANES) as n:
            running.store(running.load(vector).op("fadd", data.load(vector, (n + LANES) * size, align=1)))
        sums = [b.compute(type_, f"extractelement {running.load(vector)}, i64 {n}") for n in range(LANES)]
        while len(sums) > 1:
            sums = [left + right for left, right in zip(sums[::2], sums[1::2], strict=True)]
        total.store(sums[0])
    with b.count(count - whole) as n:
        total.store(total.load(type_) + data.load(type_, (whole + n) * size, align=1))
    b.end(f"ret {total.load(type_)}")
