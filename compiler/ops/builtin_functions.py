"""The builtins on numbers: `min`, `max`, `abs` and the conversions."""

from __future__ import annotations

import itertools

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import Number, Type
from ..native.builder import F64, Reg
from ..native.emit import Emit
from ..native.values import Native, choose
from ..reasons import Reason
from . import generic, library
from .numbers import as_float, as_index, is_nonzero, libm, truncated

LEN = library.function("len", "sized, /")
ABS = library.function("abs", "number, /")
INT = library.function("int", "number, /")
FLOAT = library.function("float", "number, /")
BOOL = library.function("bool", "number, /")
COMPLEX = library.function("complex", "real, imag=...")

_REALS = "(True,), (-3,), (-2**63,), (-2.5,), (-0.0,), (1e30,), (nan,), (f32(-0.1),), (i8(-128),), (u64(2**63),), (b8(True),)"


def _real(result: Number) -> object:
    return lambda _, *atoms: None if any(atom.kind == "c" for atom in atoms) else (result,)


def _extreme(op: Op, beats: Op) -> None:
    def rule(node: Node, *atoms: Number) -> Type | None:
        result = types.union(*((atom,) for atom in atoms))
        comparable = all(beats.select(node, pair) for pair in itertools.product(atoms, repeat=2))
        return result if len(atoms) > 1 and comparable and result != (types.ANY,) else None

    samples = "(1, 2), (2, 2.0), (0.0, -0.0), (nan, 1.0), (1.0, nan), (0, f64(0), 0.0), (i64(3), u8(7), 5)"

    @op.overload("*number -> either", rule=rule, borrows=True, samples=samples, cost=90)
    def emit(e: Emit, best: Native, *others: Native) -> Native:
        for other in others:
            best = choose(e.apply(generic.TRUTH, e.apply(beats, other, best)).value, other, best)
        return best


_extreme(library.function("min"), generic.LT)
_extreme(library.function("max"), generic.GT)


def _magnitude_type(node: Node, atom: Number) -> Type | None:
    if atom.kind == "c":
        return None if atom.char else (types.FLOAT,)
    return (types.INT if atom is types.BOOL else atom,)


@ABS.overload(
    "number -> magnitude",
    rule=_magnitude_type,
    samples=f"{_REALS}, (3 - 4.1j,), (1.7e308 + 1.7e308j,)",
    cost=35,
)
def _absolute(e: Emit, number: Native) -> Reg:
    kind, value = number.atom.kind, number.value
    if kind == "c":
        length = libm(e, "hypot", *number.parts)
        e.exit_if(length.is_not_finite())
        return length
    if kind == "i":
        e.exit_if(value.eq(-(1 << value.bits - 1)), Reason.OVERFLOW)
        return (value < 0).select(-value, value)
    return abs(value) if kind == "f" else as_index(e, number) if number.atom is types.BOOL else value


@INT.overload("number -> int", rule=_real(types.INT), samples=_REALS, cost=60)
def _to_int(e: Emit, number: Native) -> Reg:
    return truncated(e, number.value) if number.atom.kind == "f" else as_index(e, number)


@FLOAT.overload("number -> float", rule=_real(types.FLOAT), effect=Effect.NONE, samples=_REALS, cost=40)
def _to_float(e: Emit, number: Native) -> Reg:
    return as_float(number)


@BOOL.overload("number -> bool", effect=Effect.NONE, samples=_REALS, cost=30)
def _to_bool(e: Emit, number: Native) -> Reg:
    return is_nonzero(number)


@COMPLEX.overload(
    "*number -> complex",
    rule=_real(types.COMPLEX),
    effect=Effect.NONE,
    samples="(1,), (-0.0, -0.0), (f64(0.1), 3), (inf, nan)",
    cost=120,
)
def _to_complex(e: Emit, *halves: Native) -> tuple[Reg, ...]:
    return (*map(as_float, halves), e.constant(F64, 0))[:2]
