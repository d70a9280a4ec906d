"""Python's bool and int. An int that would outgrow 64 bits leaves the region."""

from __future__ import annotations

from collections.abc import Callable

from ..ir.graph import VARIES, Node
from ..ir.op import Effect, Op
from ..ir.types import INT, Atom, Type
from ..native.builder import I64, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import generic
from .numbers import (
    arithmetic,
    as_exact_float,
    as_float,
    as_index,
    checked,
    floor_divmod,
    integer_power,
    libm,
)

_SIGNS = "(7, 2), (-7, 2), (7, -2), (-7, -2), (0, 3), (1, 0), (True, True), (-2**63, -1), (2**63 - 1, 2)"
_SHIFTS = "(5, 3), (-5, 3), (1, 62), (1, 63), (-1, 63), (0, 64), (7, 200), (-7, 200), (1, -1), (True, 2)"


def _checked_operator(op: Op, intrinsic: str) -> None:
    @arithmetic(op, "int, int -> int", speculable=True, samples=_SIGNS)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        return checked(e, intrinsic, as_index(e, left), as_index(e, right))


def _bitwise(op: Op, instruction: str) -> None:
    @arithmetic(
        op, "bool, bool -> bool", effect=Effect.NONE, speculable=True, samples="(True, False), (True, True)"
    )
    def on_bools(e: Emit, left: Native, right: Native) -> Reg:
        return left.value.op(instruction, right.value)

    # Overloads are tried in order, so this one gets what the first leaves.
    @arithmetic(op, "int, int -> int", effect=Effect.NONE, speculable=True, samples=_SIGNS)
    def on_ints(e: Emit, left: Native, right: Native) -> Reg:
        return as_index(e, left).op(instruction, as_index(e, right))


def _comparison(op: Op, compare: Callable[[Reg, Reg], Reg]) -> None:
    @op.overload("int, int -> bool", effect=Effect.NONE, speculable=True, samples=_SIGNS, cost=10)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        return compare(as_index(e, left), as_index(e, right))


for _op, _name in ((generic.ADD, "sadd"), (generic.SUB, "ssub"), (generic.MUL, "smul")):
    _checked_operator(_op, _name)
for _op, _name in ((generic.AND, "and"), (generic.OR, "or"), (generic.XOR, "xor")):
    _bitwise(_op, _name)
for _op, _compare in generic.COMPARISONS.items():
    _comparison(_op, _compare)


@arithmetic(generic.FLOORDIV, "int, int -> int", speculable=True, samples=_SIGNS)
def _floor_divide(e: Emit, left: Native, right: Native) -> Reg:
    return floor_divmod(e, as_index(e, left), as_index(e, right))[0]


@arithmetic(generic.MOD, "int, int -> int", speculable=True, samples=_SIGNS)
def _modulo(e: Emit, left: Native, right: Native) -> Reg:
    return floor_divmod(e, as_index(e, left), as_index(e, right))[1]


@arithmetic(generic.TRUEDIV, "int, int -> float", samples=f"{_SIGNS}, (2**53 + 1, 3), (7, 2**53 + 1)")
def _divide(e: Emit, left: Native, right: Native) -> Reg:
    e.exit_if(right.value.eq(0))
    return as_exact_float(e, left) / as_exact_float(e, right)


def _unless_exponent_is_negative(node: Node, *_: Atom) -> Type | None:
    exponent = node.inputs[1].constant
    return (INT,) if exponent is VARIES or exponent >= 0 else None


@arithmetic(
    generic.POW,
    "int, int -> int",
    rule=_unless_exponent_is_negative,
    samples="(3, 4), (0, 0), (-2, 63), (2, 63), (2, -1), (0, -1), (-1, 2**40 + 1), (True, 3)",
    cost=50,
)
def _power(e: Emit, base: Native, exponent: Native) -> Reg:
    return integer_power(e, as_index(e, base), as_index(e, exponent), exponent.constant)


@arithmetic(generic.POW, "int, int -> float", cost=50)
def _negative_power(e: Emit, base: Native, exponent: Native) -> Reg:
    e.exit_if(base.value.eq(0))
    return libm(e, "pow", as_float(base), as_float(exponent))


@arithmetic(generic.LSHIFT, "int, int -> int", speculable=True, samples=_SHIFTS)
def _shift_left(e: Emit, left: Native, right: Native) -> Reg:
    value, count = as_index(e, left), as_index(e, right)
    shifted = value.op("shl", count & 63)
    if value.name.isdigit():
        overflows = count.compare("ugt", 63 - int(value.name).bit_length())
    else:
        overflows = count.compare("ugt", 63) | shifted.op("ashr", count & 63).ne(value)
    e.exit_if(overflows, Reason.OVERFLOW)
    return shifted


@arithmetic(generic.RSHIFT, "int, int -> int", speculable=True, samples=_SHIFTS)
def _shift_right(e: Emit, left: Native, right: Native) -> Reg:
    count = as_index(e, right)
    e.exit_if(count < 0)
    return as_index(e, left).op("ashr", e.intrinsic("umin", count, e.constant(I64, 63)))


@generic.NEG.overload("int -> int", speculable=True, samples="(5,), (0,), (True,), (-2**63,)")
def _negate(e: Emit, operand: Native) -> Reg:
    return checked(e, "ssub", e.constant(I64, 0), as_index(e, operand))


@generic.POS.overload("int -> int", effect=Effect.NONE, speculable=True, samples="(5,), (True,)")
def _plus(e: Emit, operand: Native) -> Reg:
    return as_index(e, operand)


# Inverting a bool warns from 3.12 on.
@generic.INVERT.overload(
    "int -> int", rule=lambda _, atom: (INT,) if atom is INT else None, samples="(5,), (-2**63,)"
)
def _invert(e: Emit, operand: Native) -> Reg:
    return ~operand.value


@generic.NOT.overload(
    "bool -> bool", effect=Effect.NONE, speculable=True, samples="(True,), (False,)", cost=0
)
def _not(e: Emit, operand: Native) -> Reg:
    return ~operand.value
