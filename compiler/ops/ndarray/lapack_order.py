"""Finds how LAPACK rounds a system of two or three equations, so that the same steps can be written inline.

Its builds differ in what they fuse, in how they group a sum, and in whether they divide. Each combination is
tried on samples. They also differ in the signs of zeros, but only if an operand is -0.0 or very small.
"""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...native.builder import BIT, F64, I64, Builder, Reg
from ..numbers import c_function
from ..probes import scrambled

SIDES = (2, 3)
_SAMPLES = 160
#: Operands lie within so many powers of two from 1, or are +0.0.
_EXPONENTS = 100

Rows = Sequence[Sequence[Any]]


class Arithmetic(NamedTuple):
    """What registers and Python's floats do not spell alike."""

    fma: Callable[[Any, Any, Any], Any]
    select: Callable[[Any, Any, Any], Any]
    one: Any


class Subtraction(NamedTuple):
    """How some products are taken from a number."""

    #: Whether they are added up first.
    sums: bool
    fuses: bool

    def apply(self, on: Arithmetic, total: Any, xs: Sequence[Any], ys: Sequence[Any]) -> Any:
        if self.sums and xs:
            rest = self._replace(sums=False).apply(on, -(xs[0] * ys[0]), xs[1:], ys[1:])
            return total + rest
        for x, y in zip(xs, ys, strict=True):
            total = on.fma(-x, y, total) if self.fuses else total - x * y
        return total


_PLAIN = Subtraction(sums=True, fuses=False)


class Order(NamedTuple):
    #: In the factorisation, on and under the diagonal.
    column: Subtraction
    #: In substituting: within a block of rows, and from the other blocks. With None all rows are one block.
    within: Subtraction
    between: Subtraction | None
    divides: bool

    def solve(self, on: Arithmetic, matrix: Rows, sides: Rows) -> list[list[Any]]:
        rows = self._factorised(on, [[*left, *right] for left, right in zip(matrix, sides, strict=True)])
        columns = list(zip(*rows, strict=True))[len(rows) :]
        solutions = (self._substituted(on, rows, list(column)) for column in columns)
        return list(map(list, zip(*solutions, strict=True)))

    def _factorised(self, on: Arithmetic, rows: list[list[Any]]) -> list[list[Any]]:
        for j in range(len(rows)):
            for i, row in enumerate(rows):
                above = [other[j] for other in rows[: min(i, j)]]
                row[j] = (_PLAIN if i < j else self.column).apply(on, row[j], row[: len(above)], above)
            _swap_in_largest(on, rows, j)
            for row in rows[j + 1 :]:
                row[j] = row[j] * (on.one / rows[j][j])
        return rows

    def _substituted(self, on: Arithmetic, rows: Rows, x: list[Any]) -> list[Any]:
        side, between = len(x), self.between or _PLAIN
        for i, row in enumerate(rows):
            start = i & ~1 if self.between else 0
            x[i] = self.within.apply(
                on, between.apply(on, x[i], row[:start], x[:start]), row[start:i], x[start:i]
            )
        for i, row in reversed(list(enumerate(rows))):
            end = min((i | 1) + 1, side) if self.between else side
            total = between.apply(on, x[i], row[end:side], x[end:])
            total = self.within.apply(on, total, row[i + 1 : end][::-1], x[i + 1 : end][::-1])
            x[i] = total / row[i] if self.divides else total * (on.one / row[i])
        return x

    def write(self, matrix: Sequence[Sequence[Reg]], sides: Sequence[Sequence[Reg]]) -> list[list[Reg]]:
        b = matrix[0][0].builder
        on = Arithmetic(lambda *operands: b.intrinsic("fma", *operands), Reg.select, b.constant(F64, 1))
        return self.solve(on, matrix, sides)


def _swap_in_largest(on: Arithmetic, rows: list[list[Any]], j: int) -> None:
    """The first of the largest, as the pivot of column `j`."""
    largest, wins = abs(rows[j][j]), list[Any]()
    for row in rows[j + 1 :]:
        is_larger = abs(row[j]) > largest
        largest = on.select(is_larger, abs(row[j]), largest)
        wins = [*(on.select(is_larger, 0, earlier) for earlier in wins), is_larger]
    for i, is_pivot in enumerate(wins, j + 1):
        pairs = list(zip(rows[i], rows[j], strict=True))
        rows[i] = [on.select(is_pivot, theirs, own) for own, theirs in pairs]
        rows[j] = [on.select(is_pivot, own, theirs) for own, theirs in pairs]


def are_ordinary(b: Builder, numbers: Sequence[Reg]) -> Reg:
    ordinary = b.constant(BIT, True)
    for number in numbers:
        bits = number.cast("bitcast", I64)
        exponent = bits.op("lshr", 52) & 0x7FF
        ordinary &= bits.eq(0) | (exponent - (1023 - _EXPONENTS)).compare("ult", 2 * _EXPONENTS)
    return ordinary


@cache
def find(loop: str, side: int) -> Order | None:
    """For the loop `inv` or `solve1`."""
    numpy = sys.modules["numpy"]
    numbers = scrambled(_SAMPLES * side * (side + 1)).reshape(_SAMPLES, side, -1)
    # The last are small, with ties between pivots and with zeros.
    numbers = numpy.concatenate([numbers[:-40] / 3e8, (numbers[-40:] % 7 - 3) / 7])
    with numpy.errstate(all="ignore"):
        matrices, vectors = numbers[..., :side], numbers[..., side]
        routine = getattr(sys.modules["numpy.linalg._umath_linalg"], loop)
        theirs = routine(matrices) if loop == "inv" else routine(matrices, vectors)[..., None]
    sides = [numpy.eye(side)] * _SAMPLES if loop == "inv" else vectors[..., None]
    trials = [
        (matrix.tolist(), right.tolist(), repr(solution.tolist()))
        for matrix, right, solution in zip(matrices, sides, theirs, strict=True)
        if abs(solution).max() < 1e6
    ]
    fma = ctypes.PYFUNCTYPE(*[ctypes.c_double] * 4)(c_function("fma"))
    on = Arithmetic(fma, lambda condition, first, second: first if condition else second, 1.0)

    def agrees(order: Order) -> bool:
        try:
            return all(repr(order.solve(on, matrix, right)) == solution for matrix, right, solution in trials)
        except ZeroDivisionError:
            return False

    ways = list(itertools.starmap(Subtraction, itertools.product((True, False), (False, True))))
    orders = itertools.starmap(Order, itertools.product(ways, ways[2:], (None, *ways[:2]), (False, True)))
    return next(filter(agrees, orders), None)
