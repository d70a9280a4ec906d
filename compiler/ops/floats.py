"""Python's float, alone or with an int. Sums and products overflow silently, as they do in CPython."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..ir.op import Effect, Op
from ..ir.types import BOOL, FLOAT, Number
from ..native.builder import Reg
from ..native.emit import Emit
from ..native.values import Native
from . import generic
from .estimates import power
from .numbers import arithmetic, as_exact_float, as_float, floor_divmod

_PAIRS = """(0.1, 0.7), (-7.5, 2), (7, -2.5), (1.0, 0.1), (-1e-20, 1.0), (-0.0, 3.0), (6.0, -3.0),
(1.0, 0), (1.0, -0.0), (1e308, 1e-308), (1e308, 1e308), (inf, 2.0), (-1.0, inf), (nan, 1.0), (1.0, nan),
(2**53 + 1, 2.0**53), (True, 0.5)"""


def _with_a_float(result: Number) -> dict[str, Any]:
    """The schema for two real numbers, of which at least one is a float."""
    return {
        "schema": f"int|float, int|float -> {result}",
        "rule": lambda _, *atoms: (result,) if FLOAT in atoms else None,
    }


def _exact_operator(op: Op, instruction: str) -> None:
    @arithmetic(op, **_with_a_float(FLOAT), effect=Effect.NONE, speculable=True, samples=_PAIRS)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        return as_float(left).op(instruction, as_float(right))


def _comparison(op: Op, compare: Callable[[Reg, Reg], Reg]) -> None:
    @op.overload(**_with_a_float(BOOL), speculable=True, samples=_PAIRS, cost=10)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        return compare(as_exact_float(e, left), as_exact_float(e, right))


for _op, _name in ((generic.ADD, "fadd"), (generic.SUB, "fsub"), (generic.MUL, "fmul")):
    _exact_operator(_op, _name)
for _op, _compare in generic.COMPARISONS.items():
    _comparison(_op, _compare)


@arithmetic(generic.TRUEDIV, **_with_a_float(FLOAT), samples=_PAIRS)
def _divide(e: Emit, left: Native, right: Native) -> Reg:
    e.exit_if(right.value.eq(0))
    return as_float(left) / as_float(right)


@arithmetic(generic.FLOORDIV, **_with_a_float(FLOAT), samples=_PAIRS, cost=40)
def _floor_divide(e: Emit, left: Native, right: Native) -> Reg:
    return floor_divmod(e, as_float(left), as_float(right))[0]


@arithmetic(generic.MOD, **_with_a_float(FLOAT), samples=_PAIRS, cost=30)
def _modulo(e: Emit, left: Native, right: Native) -> Reg:
    return floor_divmod(e, as_float(left), as_float(right))[1]


@arithmetic(
    generic.POW, **_with_a_float(FLOAT), samples=f"{_PAIRS}, (-8.0, 1 / 3), (0.0, -1.0), (10.0, 400)", cost=40
)
def _power(e: Emit, base: Native, exponent: Native) -> Reg:
    result = power(e, as_float(base), as_float(exponent), exponent.constant)
    # Every error, and every complex result, shows here as an infinity or a NaN from finite operands.
    with e.when(result.is_not_finite(), rarely=True):
        e.exit_if(~as_float(base).is_not_finite())
    return result


@generic.NEG.overload("float -> float", effect=Effect.NONE, speculable=True, samples="(1.5,), (0.0,)")
def _negate(e: Emit, operand: Native) -> Reg:
    return -operand.value


@generic.POS.overload("float -> float", effect=Effect.NONE, speculable=True, samples="(1.5,), (-0.0,)")
def _plus(e: Emit, operand: Native) -> Reg:
    return operand.value
