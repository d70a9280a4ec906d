"""Conversions and routines that the families of numbers share."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache
from typing import Any

from ..ir.op import Op
from ..ir.types import FLOAT, NUMPY_NUMBERS, Number
from ..native import processor
from ..native.builder import F32, F64, I64, I128, Builder, Reg
from ..native.emit import Emit
from ..native.values import Native, machine_type
from ..reasons import Reason
from .generic import IN_PLACE, PLAIN

#: Every integer up to this size is a float.
EXACT_IN_FLOAT = 2**53
#: Patterns for a schema: any number that has `__index__`, and any that is not complex.
WHOLE, REAL = "bool|index", "bool|index|float|b8|f32|f64"


def arithmetic(op: Op, schema: str, **traits: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add a form to an operator and to its in-place twin, which is the same on numbers."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        op.overload(schema, **traits)(emit)
        for twin in IN_PLACE.values():
            if PLAIN[twin] is op:
                twin.overloads.append(op.overloads[-1])
        return emit

    return register


def as_wide(number: Native) -> Reg:
    """Any bool or integer, in a width that holds them all."""
    return number.value.resize(I128, signed=number.atom.kind == "i")


def as_index(e: Emit, number: Native) -> Reg:
    """Any bool or integer as a Python int. Also `int | i64`, which sums that start from 0 have."""
    if number.tag is not None:
        first, second = (number.payloads[atom][0] for atom in number.type)
        return number.tag.eq(0).select(first, second)
    if (number.atom.kind, number.atom.bits) == ("u", 64):
        e.exit_if(number.value < 0, Reason.OVERFLOW)
    return number.value.resize(I64, signed=number.atom.kind == "i")


def as_float(number: Native, type_: str = F64) -> Reg:
    """Any real number, rounded to the nearest float."""
    if number.atom.kind == "f":
        return number.value.resize(type_)
    return number.value.cast("sitofp" if number.atom.kind == "i" else "uitofp", type_)


def as_exact_float(e: Emit, number: Native) -> Reg:
    if number.atom.kind in "iu" and number.atom.bits == 64:
        lowest = EXACT_IN_FLOAT * (number.atom.kind == "i")
        e.exit_if((number.value + lowest).compare("ugt", lowest + EXACT_IN_FLOAT))
    return as_float(number)


def is_nonzero(number: Native) -> Reg:
    first, *rest = (part.ne(0) for part in number.parts)
    return first | rest[0] if rest else first


def real_type(atom: Number) -> Number:
    """The type of a number's real part."""
    if atom.kind != "c":
        return atom
    return NUMPY_NUMBERS[f"f{atom.bits // 2}"] if atom.char else FLOAT


def truncated(e: Emit, value: Reg) -> Reg:
    """`int(value)`, where that fits."""
    e.exit_if(abs(value).compare("uge", 2.0**63), Reason.OVERFLOW)
    return value.cast("fptosi", I64)


def converted(e: Emit, number: Native, target: Number) -> tuple[Reg, ...]:
    """The number as NumPy would make it a `target`. Leaves the region where that is lossy or warns."""
    source, type_ = number.atom, machine_type(target)
    if target.kind == "b":
        return (is_nonzero(number),)
    if target.kind in "iu":
        wide = truncated(e, number.value).resize(I128, signed=True) if source.kind == "f" else as_wide(number)
        narrow = wide.resize(type_)
        e.exit_if(narrow.resize(I128, signed=target.kind == "i").ne(wide), Reason.OVERFLOW)
        return (narrow,)
    if source.kind in "fc":
        parts = [part.resize(type_) for part in number.parts]
        if type_ == F32 != number.value.type:
            parts = [e.check_flags(part, wide) for part, wide in zip(parts, number.parts, strict=True)]
    else:
        # Ways from a wide integer to a narrow float round differently unless the first step is exact.
        parts = [as_exact_float(e, number).resize(F32) if type_ == F32 else as_float(number)]
    return (*parts, e.constant(type_, 0)) if target.kind == "c" and len(parts) == 1 else tuple(parts)


@cache
def _c_math() -> ctypes.CDLL:
    """The C library that CPython's own `math` calls."""
    return ctypes.CDLL(getattr(math, "__file__", None))


def c_function(name: str) -> int:
    address = ctypes.cast(getattr(_c_math(), name), ctypes.c_void_p).value
    assert address is not None
    return address


def libm(e: Builder, name: str, *operands: Reg) -> Reg:
    """Call a C math function, under a name that LLVM will not fold or rewrite."""
    name += "f" * (operands[0].type == F32)
    return e.call(
        f"libm.{name}",
        operands[0].type,
        *operands,
        address=c_function(name),
        traits="willreturn memory(none)",
    )


def floor_divmod(e: Emit, left: Reg, right: Reg) -> tuple[Reg, Reg]:
    """`divmod` of signed integers or of floats, as both Python and NumPy define it."""
    e.exit_if(right.eq(0))
    return _float_divmod(e, left, right) if left.is_float else _integer_divmod(e, left, right)


def _integer_divmod(e: Emit, left: Reg, right: Reg) -> tuple[Reg, Reg]:
    if right.name.isdigit() and int(right.name).bit_count() == 1:
        return left.op("ashr", int(right.name).bit_length() - 1), left & (int(right.name) - 1)
    overflows = left.eq(-(1 << left.bits - 1)) & right.eq(-1)
    e.exit_if(overflows, Reason.OVERFLOW)
    if e.taken is not None:
        # An arm that is not taken passes its guards, and must not trap.
        right = (right.eq(0) | overflows).select(1, right)
    quotient, remainder = left.op("sdiv", right), left.op("srem", right)
    too_high = remainder.ne(0) & ((remainder ^ right) < 0)
    return too_high.select(quotient - 1, quotient), too_high.select(remainder + right, remainder)


def _truncated_remainder(e: Emit, left: Reg, right: Reg) -> Reg:
    """C's `fmod`, but for the sign of a zero."""
    if not processor.has_fused_multiply_add():
        return libm(e, "fmod", left, right)
    # The right quotient leaves a float exactly. Any other leaves too much, or something of the wrong sign.
    rest = e.intrinsic("fma", -e.intrinsic("trunc", left / right), right, left)
    onward = rest * e.intrinsic("copysign", e.constant(left.type, 1), left)
    return e.mended(rest, ~((onward >= 0) & (onward < abs(right))), lambda: libm(e, "fmod", left, right))


def _float_divmod(e: Emit, left: Reg, right: Reg) -> tuple[Reg, Reg]:
    e.exit_if(left.is_not_finite() | right.is_nan())
    zero = e.constant(left.type, 0)
    # An angle or a position that is wrapped at each step is seldom out of range.
    remainder = e.mended(left, abs(left) >= abs(right), lambda: _truncated_remainder(e, left, right))
    quotient = (left - remainder) / right
    too_high = remainder.ne(0) & ((right < 0) ^ (remainder < 0))
    quotient = too_high.select(quotient - 1, quotient)
    floor = e.intrinsic("floor", quotient)
    floor = (quotient - floor > 0.5).select(floor + 1, floor)
    remainder = too_high.select(remainder + right, remainder)
    return (
        quotient.ne(0).select(floor, e.intrinsic("copysign", zero, left / right)),
        remainder.ne(0).select(remainder, e.intrinsic("copysign", zero, right)),
    )


#: One addition multiplies by these, in a third of the time, but sets no flag. None divides 2**63.
_CHEAP_FACTORS = ("3", "5", "9")


def checked(e: Emit, name: str, left: Reg, right: Reg) -> Reg:
    factor, other = (left, right) if left.name in _CHEAP_FACTORS else (right, left)
    if name == "smul" and left.type == I64 and factor.name in _CHEAP_FACTORS:
        most = (2**63 - 1) // int(factor.name)
        result, overflow = other * factor, (other + most).compare("ugt", 2 * most)
    else:
        result, overflow = e.overflowing(name, left, right)
    e.exit_if(overflow, Reason.OVERFLOW)
    return result


def integer_power(e: Emit, base: Reg, exponent: Reg, constant_exponent: Any, multiply: str = "smul") -> Reg:
    if type(constant_exponent) is int and 1 <= constant_exponent <= 4:
        product = base
        for _ in range(constant_exponent - 1):
            product = checked(e, multiply, product, base)
        return product
    e.exit_if(exponent < 0)
    result, factor, rest = (
        e.variable(base.type, 1),
        e.variable(base.type, base),
        e.variable(exponent.type, exponent),
    )
    with e.repeat() as done:
        bits = rest.load(exponent.type)
        with e.when((bits & 1).ne(0)):
            result.store(checked(e, multiply, result.load(base.type), factor.load(base.type)))
        e.jump_if(bits < 2, done)
        rest.store(bits.op("lshr", 1))
        factor.store(checked(e, multiply, factor.load(base.type), factor.load(base.type)))
    return result.load(base.type)
