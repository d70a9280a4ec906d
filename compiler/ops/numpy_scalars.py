"""Operators on NumPy scalars. Whatever would wrap or warn leaves the region."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import Number, Type
from ..native.builder import Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import NumPyErrors, Reason
from . import generic
from .complexes import Pair, product, rounds_each_product, smith_fraction
from .estimates import power
from .numbers import arithmetic, as_wide, checked, converted, floor_divmod, integer_power

_COST = 70
_INTEGERS = """(i64(7), i64(-2)), (u8(200), u8(100)), (u8(3), 300), (i8(-128), -1), (-7, i32(2)),
(u64(5), i64(3)), (i16(3), u8(4)), (i64(2**62), 4), (i64(1), 0), (b8(True), b8(True)), (b8(True), 2),
(u32(1), u32(2)), (True, i8(3)), (u64(2**63), -1)"""
_REALS = """(f64(0.1), f64(0.7)), (f32(0.1), 0.7), (f32(0.1), f64(3)), (-7.5, f64(2)), (f64(1), 0),
(i64(3), 0.5), (f32(2), 1e40), (f64(1e308), 1e308), (f64(inf), f64(inf)), (f64(nan), 1.0),
(f32(3), i64(2**40 + 1)), (f32(3), 2**24 + 1), (f64(-1), inf)"""
_COMPLEX = """(c128(0.1 + 0.7j), c128(0.3 - 1.9j)), (c64(0.1 + 0.7j), 0.3j), (f64(0.7), 1 - 3j),
(c128(1j), 0), (0.3, c128(3 + 1j)), (1 - 3j, f64(0.7)), (c128(1e200j), 1e200j)"""
_SAMPLES = {"b": _INTEGERS, "i": _INTEGERS, "u": _INTEGERS, "f": _REALS, "c": _COMPLEX}


@cache
def result_of(op: Op, *atoms: Number) -> Number | None:
    """What NumPy gives for these types, found by asking it. None if it is not NumPy that answers."""
    if not any(atom.char for atom in atoms):
        return None
    assert op.reference is not None
    try:
        result = types.atom_of(op.reference(*(atom.cls(1) for atom in atoms)))
    except (TypeError, ArithmeticError):
        return None
    return result if isinstance(result, Number) and result.char else None


def _operator(op: Op, kinds: str, same_as_an_operand: bool = False) -> Callable[[Callable[..., Any]], None]:
    """Define `op` where it gives one of `kinds`. The formula gets operands of the result's type."""

    def rule(node: Node, *atoms: Number) -> Type | None:
        result = result_of(op, *atoms)
        if result is None or result.kind not in kinds or (result.kind == "c" and not rounds_each_product()):
            return None
        # Otherwise NumPy goes through the ufunc, whose vector routines round differently.
        return None if same_as_an_operand and result not in atoms else (result,)

    def register(formula: Callable[..., Any]) -> None:
        samples = ", ".join(dict.fromkeys(_SAMPLES[kind] for kind in kinds))

        @arithmetic(op, "number, number -> numpy", rule=rule, samples=samples, cost=_COST)
        def emit(e: Emit, *operands: Native) -> Any:
            pairs = [converted(e, operand, e.result) for operand in operands]
            return formula(e, *(pair if e.result.kind == "c" else pair[0] for pair in pairs))

    return register


def _ring_operator(op: Op, name: str) -> None:
    @_operator(op, "iu")
    def on_integers(e: Emit, left: Reg, right: Reg) -> Reg:
        if e.numpy_errors is NumPyErrors.IGNORED:
            return left.op(name, right)
        return checked(e, ("s" if e.result.kind == "i" else "u") + name, left, right)

    @_operator(op, "f")
    def on_floats(e: Emit, left: Reg, right: Reg) -> Reg:
        return e.check_flags(left.op(f"f{name}", right), left, right, spreads=(left, right))


def _bitwise(op: Op, instruction: str, kinds: str) -> None:
    _operator(op, kinds)(lambda e, left, right: left.op(instruction, right))


for _op, _name in ((generic.ADD, "add"), (generic.SUB, "sub"), (generic.MUL, "mul")):
    _ring_operator(_op, _name)
for _op, _name in ((generic.AND, "and"), (generic.OR, "or"), (generic.XOR, "xor")):
    _bitwise(_op, _name, "biu")
_bitwise(generic.ADD, "or", "b")
_bitwise(generic.MUL, "and", "b")


@_operator(generic.TRUEDIV, "f")
def _divide(e: Emit, left: Reg, right: Reg) -> Reg:
    return e.check_flags(left / right, left, right, spreads=(left,))


def _divmod(e: Emit, left: Reg, right: Reg) -> tuple[Reg, Reg]:
    if e.result.kind == "u":
        e.exit_if(right.eq(0))
        return left.op("udiv", right), left.op("urem", right)
    quotient, remainder = floor_divmod(e, left, right)
    if left.is_float:
        e.exit_if(quotient.is_not_finite() | remainder.is_not_finite(), Reason.WARNING)
    return quotient, remainder


_operator(generic.FLOORDIV, "iuf")(lambda e, left, right: _divmod(e, left, right)[0])
_operator(generic.MOD, "iuf")(lambda e, left, right: _divmod(e, left, right)[1])


@_operator(generic.POW, "iu")
def _integer_power(e: Emit, base: Reg, exponent: Reg) -> Reg:
    multiply = "smul" if e.result.kind == "i" else "umul"
    return integer_power(e, base, exponent, e.node.inputs[1].constant, multiply)


@_operator(generic.POW, "f", same_as_an_operand=True)
def _power(e: Emit, base: Reg, exponent: Reg) -> Reg:
    constant = e.node.inputs[1].constant
    spreads = (base,) if type(constant) in (int, float) and constant > 0 else ()
    return e.check_flags(power(e, base, exponent, constant), base, exponent, spreads=spreads)


@_operator(generic.LSHIFT, "iu")
def _shift_left(e: Emit, value: Reg, count: Reg) -> Reg:
    return count.compare("ult", value.bits).select(value.op("shl", count), 0)


@_operator(generic.RSHIFT, "iu")
def _shift_right(e: Emit, value: Reg, count: Reg) -> Reg:
    signed = e.result.kind == "i"
    beyond = value.op("ashr", value.bits - 1) if signed else 0
    return count.compare("ult", value.bits).select(value.op("ashr" if signed else "lshr", count), beyond)


def _finite(e: Emit, result: Pair) -> Pair:
    e.exit_if(result[0].is_not_finite() | result[1].is_not_finite(), Reason.WARNING)
    return result


_operator(generic.ADD, "c")(lambda e, left, right: _finite(e, (left[0] + right[0], left[1] + right[1])))
_operator(generic.SUB, "c")(lambda e, left, right: _finite(e, (left[0] - right[0], left[1] - right[1])))
_operator(generic.MUL, "c", same_as_an_operand=True)(lambda e, left, right: _finite(e, product(left, right)))


@_operator(generic.TRUEDIV, "c", same_as_an_operand=True)
def _divide_complex(e: Emit, left: Pair, right: Pair) -> Pair:
    """NumPy multiplies by the divisor's reciprocal, where CPython divides."""
    numerator, divisor = smith_fraction(left, right)
    e.exit_if(divisor.is_not_finite(), Reason.WARNING)
    scale = e.constant(divisor.type, 1) / divisor
    return _finite(e, tuple(part * scale for part in numerator))


@cache
def common_type(left: Number, right: Number) -> Number:
    operands = (atom.cls if atom.char else atom.cls(0) for atom in (left, right))
    return types.BY_CHAR[sys.modules["numpy"].result_type(*operands).char]


def _comparison(op: Op, compare: Callable[[Reg, Reg], Reg]) -> None:
    def rule(node: Node, *atoms: Number) -> Type | None:
        result = None if any(atom.kind == "c" for atom in atoms) else result_of(op, *atoms)
        return None if result is None else (result,)

    @op.overload("number, number -> b8", rule=rule, samples=f"{_INTEGERS}, {_REALS}", cost=40)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        if "f" not in (left.atom.kind, right.atom.kind):
            return compare(as_wide(left), as_wide(right))
        common = common_type(left.atom, right.atom)
        return compare(converted(e, left, common)[0], converted(e, right, common)[0])


for _op, _compare in generic.COMPARISONS.items():
    _comparison(_op, _compare)


def _same(kinds: str) -> Callable[[Node, Number], Type | None]:
    return lambda _, atom: (atom,) if atom.kind in kinds else None


_UNARY = "(i8(-128),), (i64(5),), (u8(3),), (u8(0),), (f32(0.1),), (f64(0),), (c128(1 - 2j),), (b8(True),)"


@generic.NEG.overload("numpy -> same", rule=_same("iufc"), samples=_UNARY, cost=40)
def _negate(e: Emit, operand: Native) -> Pair:
    if operand.atom.kind in "fc":
        return tuple(-part for part in operand.parts)
    subtract = "ssub" if operand.atom.kind == "i" else "usub"
    return (checked(e, subtract, e.constant(operand.value.type, 0), operand.value),)


@generic.POS.overload("numpy -> same", rule=_same("iufc"), effect=Effect.NONE, samples=_UNARY, cost=40)
def _plus(e: Emit, operand: Native) -> Pair:
    return operand.parts


@generic.INVERT.overload("numpy -> same", rule=_same("biu"), effect=Effect.NONE, samples=_UNARY, cost=40)
def _invert(e: Emit, operand: Native) -> Reg:
    return ~operand.value
