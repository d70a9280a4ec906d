"""Python's complex, by the formulas that CPython uses."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import COMPLEX, Atom, Number, Type
from ..native.builder import F64, Reg
from ..native.emit import Emit
from ..native.values import Native
from . import generic
from .c_calls import call_for_number
from .numbers import arithmetic, as_exact_float, as_float, real_type

Pair = tuple[Reg, ...]
_NUMBERS = "int|float|complex, int|float|complex"
_PAIRS = """(0.1 + 0.7j, 0.3 - 1.9j), (1.1 + 2j, 3), (0.7, 5 - 0.1j), (-0.0, complex(-0.0, -0.0)),
(1j, 0), (1j, 0j), (complex(-0.0, -0.0), 1.0), (1e200 + 1e200j, 1e200j), (complex(inf, nan), 1 + 1j),
(2 + 0j, 2), (1 + 1j, complex(inf, 1))"""
#: From 3.14 a real operand is no longer made complex first, and a NaN result is given a second look.
_FOLLOWS_C99 = sys.version_info >= (3, 14)


def rounds_each_product() -> bool:
    """False where the C compiler fused the multiplications and additions in a complex product."""
    near_one = complex(1 + 2.0**-30, 1 + 2.0**-30)
    return operator.mul(near_one, near_one).real == 0


def _pair(e: Emit, number: Native) -> Pair:
    return number.parts if number.atom is COMPLEX else (as_float(number), e.constant(F64, 0))


def product(left: Pair, right: Pair) -> Pair:
    (a, b), (c, d) = left, right
    return a * c - b * d, a * d + b * c


def smith_fraction(left: Pair, right: Pair) -> tuple[Pair, Reg]:
    """A quotient by Smith's method, as a complex numerator and a real divisor."""
    (a, b), (c, d) = left, right
    wide = abs(c) >= abs(d)
    ratio = wide.select(d, c) / wide.select(c, d)
    divisor = wide.select(c + d * ratio, c * ratio + d)
    return (wide.select(a + b * ratio, a * ratio + b), wide.select(b - a * ratio, b * ratio - a)), divisor


def _quotient(e: Emit, left: Pair, right: Pair) -> Pair:
    c, d = right
    e.exit_if(c.eq(0) & d.eq(0) | c.is_nan() | d.is_nan())
    numerator, divisor = smith_fraction(left, right)
    return tuple(part / divisor for part in numerator)


def _mixed(e: Emit, op: Op, left: Native, right: Native) -> Pair:
    """A real number with a complex one, by C99's rules."""
    real_first = right.atom is COMPLEX
    x, (a, b) = (as_float(left), right.parts) if real_first else (as_float(right), left.parts)
    if op is generic.ADD:
        return a + x, b
    if op is generic.SUB:
        return (x - a, -b) if real_first else (a - x, b)
    if op is generic.MUL:
        return a * x, b * x
    if not real_first:
        e.exit_if(x.eq(0))
        return a / x, b / x
    wide = abs(a) >= abs(b)
    ratio = wide.select(b, a) / wide.select(a, b)
    scale = wide.select(a + b * ratio, a * ratio + b)
    return wide.select(x, x * ratio) / scale, wide.select(-x * ratio, -x) / scale


def _complex_result(node: Node, *atoms: Atom) -> Type | None:
    return (COMPLEX,) if COMPLEX in atoms and rounds_each_product() else None


def _operator(op: Op, formula: Callable[[Emit, Pair, Pair], Pair]) -> None:
    @arithmetic(op, f"{_NUMBERS} -> complex", rule=_complex_result, samples=_PAIRS, cost=35)
    # A float64 is a float, so it is the complex on its left that answers.
    @arithmetic(op, "complex, f64 -> complex", rule=_complex_result, samples="(1 - 3j, f64(0.7)),", cost=35)
    def emit(e: Emit, left: Native, right: Native) -> Pair:
        if not _FOLLOWS_C99:
            return formula(e, _pair(e, left), _pair(e, right))
        if left.atom is right.atom:
            real, imaginary = formula(e, left.parts, right.parts)
        else:
            real, imaginary = _mixed(e, op, left, right)
        e.exit_if(real.is_nan() | imaginary.is_nan())
        return real, imaginary


_operator(generic.ADD, lambda _, left, right: (left[0] + right[0], left[1] + right[1]))
_operator(generic.SUB, lambda _, left, right: (left[0] - right[0], left[1] - right[1]))
_operator(generic.MUL, lambda _, left, right: product(left, right))
_operator(generic.TRUEDIV, _quotient)


def _small_whole_power(node: Node, *atoms: Atom) -> Type | None:
    exponent = node.inputs[1].constant
    return (
        _complex_result(node, *atoms)
        if type(exponent) in (int, float) and exponent in range(1, 101)
        else None
    )


@arithmetic(generic.POW, "complex, int|float -> complex", rule=_small_whole_power, cost=60)
def _power(e: Emit, base: Native, exponent: Native) -> Pair:
    result: Pair = (e.constant(F64, 1), e.constant(F64, 0))
    factor = base.parts
    for bit in reversed(f"{int(exponent.constant):b}"):
        result = product(result, factor) if bit == "1" else result
        factor = product(factor, factor)
    e.exit_if(result[0].is_not_finite() | result[1].is_not_finite())
    return result


@arithmetic(
    generic.POW,
    f"{_NUMBERS} -> complex",
    rule=lambda _, *atoms: (COMPLEX,) if COMPLEX in atoms else None,
    samples=_PAIRS,
)
def _any_power(e: Emit, base: Native, exponent: Native) -> Pair:
    return call_for_number(e, operator.pow, COMPLEX, base, exponent)


def _with_a_complex(node: Node, *atoms: Atom) -> Type | None:
    return (types.BOOL,) if COMPLEX in atoms else None


@generic.EQ.overload(f"{_NUMBERS} -> bool", rule=_with_a_complex, samples=_PAIRS)
def _equal(e: Emit, left: Native, right: Native) -> Reg:
    (a, b), (c, d) = (
        x.parts if x.atom is COMPLEX else (as_exact_float(e, x), e.constant(F64, 0)) for x in (left, right)
    )
    return a.eq(c) & b.eq(d)


@generic.NE.overload(f"{_NUMBERS} -> bool", rule=_with_a_complex, samples=_PAIRS)
def _unequal(e: Emit, left: Native, right: Native) -> Reg:
    return ~_equal(e, left, right)


@generic.NEG.overload("complex -> complex", effect=Effect.NONE, samples="(1 - 2j,), (0j,)")
def _negate(e: Emit, operand: Native) -> Pair:
    return -operand.parts[0], -operand.parts[1]


def _half_type(node: Node, atom: Number) -> Type | None:
    return (real_type(atom),) if node.attrs["name"] in ("real", "imag") and atom.kind != "b" else None


@generic.GETATTR.overload("number -> half", rule=_half_type, effect=Effect.NONE)
def _half(e: Emit, number: Native) -> Reg:
    real, imaginary = (*number.parts, e.constant(number.value.type, 0))[:2]
    return real if e.node.attrs["name"] == "real" else imaginary
