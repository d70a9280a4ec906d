"""NumPy's pairwise sum of packed real numbers, with its eight running sums in one vector."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ...ir.types import Number
from ..builder import I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..values import machine_type

LANES, LEAF = 8, 128


def routine(b: Builder, element: Number) -> Reg:
    """It stands in for the inner loop of `add`, as a reduction calls that."""
    name = _name(element)
    if (build := _module(element)) not in b.module.needs:
        b.module.needs.append(build)
    b.module.declarations[name] = f"declare void @{name}()"
    return Reg(b, PTR, f"@{name}")


def _name(element: Number) -> str:
    return f"cellgraph.kernel.sum.{element}"


@cache
def _module(element: Number) -> Callable[[], Module]:
    def build() -> Module:
        module, type_ = Module(effort=1), machine_type(element)
        module.exports, module.declarations["pairwise"] = [_name(element)], ""
        b = Builder(module, "pairwise", f"internal {type_}", [PTR, I64])
        _pairwise(b, element, *b.arguments)
        b.close()
        b = Builder(module, _name(element), "void", [PTR] * 4)
        addresses, count, *_ = b.arguments
        total, data = (addresses.load(PTR, n * WORD) for n in range(2))
        total.store(total.load(type_) + b.call("pairwise", type_, data, count.load(I64)))
        b.end("ret void")
        b.close()
        return module

    return build


def _pairwise(b: Builder, element: Number, data: Reg, count: Reg) -> None:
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
