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
from . import driver
from .lanes import Lanewise

LANES, LEAF = 8, 128
_VECTOR_BYTES = 64
#: Less than one of NumPy's chunks, and little enough to do again.
_SHORT_BYTES = 1 << 13


def adder(b: Builder, element: Number) -> Reg:
    """It stands in for the inner loop of `add`, as a reduction calls that."""
    return _address(b, "add", element)


def finder(b: Builder, name: str, element: Number) -> Reg:
    """It stands in for a dtype's `argmin` or `argmax`."""
    return _address(b, name, element)


def short_sum(b: Builder, element: Number, job: Reg, source: Reg, size: Reg) -> Reg:
    """Of the elements at `source`, or else of the job's. It reads no flag, and gives NaN for a long one."""
    symbol = _symbol("sum", element)
    return b.call_shared(_module("add", element), symbol, machine_type(element), job, source, size)


def _symbol(name: str, element: Number) -> str:
    return f"cellgraph.kernel.{name}.{element}"


def _address(b: Builder, name: str, element: Number) -> Reg:
    return b.shared_function(_module(name, element), _symbol(name, element))


@cache
def _module(name: str, element: Number) -> Callable[[], Module]:
    if name == "add":
        return partial(_sums, element)
    parameters = [PTR, I64, PTR, PTR]
    return partial(
        module_of, _symbol(name, element), I32, parameters, lambda b: _find(b, element, name == "argmin")
    )


def _sums(element: Number) -> Module:
    module = module_of(_symbol("add", element), "void", [PTR] * 4, lambda b: _add(b, element))
    module.exports.append(symbol := _symbol("sum", element))
    b = Builder(module, symbol, machine_type(element), [PTR, PTR, I64])
    _short_sum(b, element, *b.arguments)
    b.close()
    return module


def _add(b: Builder, element: Number) -> None:
    type_, (addresses, count, *_) = machine_type(element), b.arguments
    inner = b.module.local("pairwise", type_, PTR, I64)
    assert inner is not None
    _pairwise(inner, element, *inner.arguments)
    inner.close()
    total, data = (addresses.load(PTR, n * WORD) for n in range(2))
    total.store(total.load(type_) + b.call("pairwise", type_, data, count.load(I64)))


def _short_sum(b: Builder, element: Number, job: Reg, source: Reg, size: Reg) -> None:
    type_, declined = machine_type(element), b.label()
    buffer = b.variable(f"<{_VECTOR_BYTES} x i8>", count=_SHORT_BYTES // _VECTOR_BYTES)
    b.jump_if((size - 1).compare("uge", _SHORT_BYTES // element.itemsize), declined)
    with b.when(source.eq(0)):
        b.jump_if(~driver.fill(b, job, buffer), declined)
    total = b.call("pairwise", type_, source.eq(0).select(buffer, source), size)
    b.end(f"ret {b.constant(type_, 0) + total}")
    b.start(declined)
    b.end(f"ret {b.constant(type_, math.nan)}")


def _find(b: Builder, element: Number, least: bool) -> None:
    """The first NaN, or else the first extreme. It compares integers, which raise no flag."""
    data, count, where, _ = b.arguments
    bits, size, lanes = element.bits, element.itemsize, _VECTOR_BYTES // element.itemsize
    integer, best = f"i{bits}", "smin" if least else "smax"
    lowest = -1 << bits - 1
    infinity = int.from_bytes(struct.pack(">d" if size == WORD else ">f", math.inf))

    def rank(value: Reg) -> Reg:
        """An integer that sorts as the number does. Both zeros are one, and a NaN beats all."""
        magnitude = value & ~lowest
        ordinary = (value < 0).select(-magnitude, magnitude)
        return (magnitude > infinity).select(lowest if least else ~lowest, ordinary)

    def found(position: Reg) -> None:
        where.store(position)
        b.end("ret i32 0")

    with b.when(count < lanes):
        winner, position = b.variable(integer, rank(data.load(integer, align=1))), b.variable(I64, 0)
        with b.count(count) as n:
            own, other = rank(data.load(integer, n * size, align=1)), winner.load(integer)
            position.store((own < other if least else own > other).select(n, position.load(I64), True))
            winner.store(b.intrinsic(best, own, other))
        found(position.load(I64))
    wide, as_integers = Lanewise(b, lanes, b.null, 0), NUMPY_NUMBERS[integer]

    def ranks(at: Reg) -> Reg:
        return rank(wide.load(data.offset(at * size), as_integers, None)[0])

    winners = b.variable(wide.spelled(integer), ranks(count - lanes))
    with b.count(count - lanes, lanes) as n:
        winners.store(wide.intrinsic(best, wide.recall(winners, integer), ranks(n)))
    overall = b.compute(
        integer, f"call {integer} @llvm.vector.reduce.{best}({wide.recall(winners, integer)})"
    )
    (wanted,) = wide.splat((overall,))
    with b.count(count, lanes) as n:
        at = b.intrinsic("smin", n, count - lanes)
        hits = wide.bits_of(ranks(at).eq(wanted)).resize(I64)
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
