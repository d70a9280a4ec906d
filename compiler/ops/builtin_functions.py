"""The builtins on numbers: `min`, `max`, `abs`, `round`, `divmod`, `pow` and the conversions."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Build, Effect, Op
from ..ir.types import Number, Type
from ..native.builder import F64, I64, Reg
from ..native.emit import Emit
from ..native.values import Native, choose
from ..reasons import Reason
from . import derivatives, generic, library
from .c_calls import call_for_number, original, through_c
from .frame import made_on_demand
from .numbers import REAL, as_float, as_index, is_nonzero, libm, real_type, truncated

LEN = library.function("len", "sized, /")
LIST, TUPLE, SET, FROZENSET, DICT = (
    library.function(name, "iterable=..., /") for name in ("list", "tuple", "set", "frozenset", "dict")
)
SUM = library.function("sum", "iterable, /, start=0")
SORTED = library.function("sorted", "iterable, /, *, key=None, reverse=False")
ANY, ALL = library.function("any", "iterable, /"), library.function("all", "iterable, /")
MIN, MAX = library.function("min"), library.function("max")
ABS = library.function("abs", "number, /")
INT = library.function("int", "number, /")
FLOAT = library.function("float", "number, /")
BOOL = library.function("bool", "number, /")
COMPLEX = library.function("complex", "real, imag=...")
ROUND = library.function("round", "number, ndigits=...")
POW = library.function("pow", "base, exp, mod=...")
DIVMOD = library.function("divmod", "x, y, /")
#: The items of a `divmod` that has made its checks, so that its tuple need not be built.
DIVMOD_ITEMS = Op("divmod.quotient"), Op("divmod.remainder")


def in_turn(keys: list[Any]) -> Callable[[Any], Any]:
    """A `key` for `sorted` that gives these, one after another, and is all C."""
    return partial(_NEXT, _ITER(keys))


_NEXT, _ITER = next, iter
IN_TURN = library.function("cellgraph.in_turn", "keys, /")
library.adopt(in_turn, IN_TURN)
IN_TURN.overload(
    "list -> Any",
    rebuild=lambda node: Build(partial, [_NEXT, Build(_ITER, node.inputs)]),
    effect=Effect.NONE,
    cost=0,
)(made_on_demand)

_REALS = """(True,), (-3,), (-2**63,), (-2.5,), (3.5,), (-0.0,), (1e30,), (nan,), (f32(-0.1),), (i8(-128),),
(u64(2**63),), (b8(True),)"""
_PAIRS = "(7, 2), (-7, 2), (7.5, -2), (1, 0), (0.0, -1), (-2**63, -1), (i8(7), u8(2)), (f64(1e308), 1e-308)"
#: Every power of ten up to this one is a float.
_EXACT_DECIMALS = 22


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


_extreme(MIN, generic.LT)
_extreme(MAX, generic.GT)


def _magnitude_type(node: Node, atom: Number) -> Type | None:
    return (types.INT if atom is types.BOOL else real_type(atom),)


@ABS.overload(
    "number -> magnitude",
    rule=_magnitude_type,
    samples=f"{_REALS}, (3 - 4.1j,), (1.7e308 + 1.7e308j,), (c64(3 - 4.1j),)",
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
    if kind in "if":
        # Not by the builtin, which may be patched with the very function that is being compiled.
        return operator.abs(value)
    return as_index(e, number) if number.atom is types.BOOL else value


@INT.overload(f"{REAL} -> int", samples=_REALS, cost=60)
def _to_int(e: Emit, number: Native) -> Reg:
    return truncated(e, number.value) if number.atom.kind == "f" else as_index(e, number)


@FLOAT.overload(f"{REAL} -> float", effect=Effect.NONE, samples=_REALS, cost=40)
def _to_float(e: Emit, number: Native) -> Reg:
    return as_float(number)


@BOOL.overload("number -> bool", effect=Effect.NONE, samples=_REALS, cost=30)
def _to_bool(e: Emit, number: Native) -> Reg:
    return is_nonzero(number)


@BOOL.overload(
    "instance|None -> bool",
    rule=lambda node, atom: (types.BOOL,) if generic.TRUTH.select(node, (atom,)) else None,
    effect=Effect.READS,
    captures=True,
    samples="((),), ([0],), ('',), (None,)",
    cost=30,
)
def _truth_of(e: Emit, thing: Native) -> Native:
    return e.apply(generic.TRUTH, thing)


@COMPLEX.overload(
    f"*{REAL} -> complex",
    effect=Effect.NONE,
    samples="(1,), (-0.0, -0.0), (f64(0.1), 3), (inf, nan)",
    cost=120,
)
def _to_complex(e: Emit, *halves: Native) -> tuple[Reg, ...]:
    return (*map(as_float, halves), e.constant(F64, 0))[:2]


@COMPLEX.overload("complex|c64|c128 -> complex", effect=Effect.NONE, samples="(1j,), (c64(0.1j),)", cost=60)
def _widen_complex(e: Emit, number: Native) -> tuple[Reg, ...]:
    return tuple(part.resize(F64) for part in number.parts)


@ROUND.overload("bool|index|float|f32|f64 -> int", samples=_REALS, cost=90)
def _round(e: Emit, number: Native) -> Reg:
    if number.atom.kind == "f":
        return truncated(e, e.intrinsic("rint", number.value))
    return as_index(e, number)


def _with_exact_scale(node: Node, number: Number, digits: Number) -> Type | None:
    decimals = node.inputs[1].constant
    return (number,) if type(decimals) is int and 0 <= decimals <= _EXACT_DECIMALS else None


@ROUND.overload("f64, int -> f64", rule=_with_exact_scale, cost=2000)
def _round_as_numpy(e: Emit, number: Native, digits: Native) -> Reg:
    """NumPy scales and rounds, where Python rounds the exact decimal value."""
    scale = float(10**digits.constant)
    scaled = number.value * scale
    e.exit_if(scaled.is_not_finite(), Reason.WARNING)
    return e.intrinsic("rint", scaled) / scale


def _power_of_ten(e: Emit, exponent: Reg) -> Reg:
    """Exact from 0 to `_EXACT_DECIMALS`."""
    power = e.constant(F64, 1)
    for bit in range(_EXACT_DECIMALS.bit_length()):
        power = (exponent & 2**bit).ne(0).select(power * float(10**2**bit), power)
    return power


@ROUND.overload(
    "float, int -> float",
    rule=lambda *_: (types.FLOAT,) if original(ROUND) else None,
    samples="""(2.675, 2), (0.285, 2), (0.025, 2), (-0.025, 2), (0.125, 2), (0.375, 2), (-0.001, 2), (2.5, 0),
    (0.25, True), (1.5e-22, 22), (1.5e-23, 23), (5e-324, 9), (2.0**52 - 0.5, 0), (1e15 + 0.375, 2),
    (1234.5, -2), (1.7e308, -308), (1.7e308, 2), (inf, 1), (nan, 1), (0.5, 400)""",
    cost=300,
)
def _round_to_decimals(e: Emit, number: Native, digits: Native) -> Reg:
    """CPython rounds the exact value to a decimal, and that to a float, as dividing exact operands does."""
    decimals = as_index(e, digits)
    scale = _power_of_ten(e, decimals)
    scaled = number.value * scale
    nearest = e.intrinsic("rint", scaled)
    # Below 2**52 every half is a float, so the product's own rounding can make a tie but never cross one.
    excess, error = scaled - nearest, e.intrinsic("fma", number.value, scale, -scaled)
    is_beyond_tie = abs(excess).eq(0.5) & (excess * error > 0)
    return e.mended(
        is_beyond_tie.select(scaled + excess, nearest) / scale,
        decimals.compare("ugt", _EXACT_DECIMALS) | abs(scaled).compare("uge", 2.0**52),
        lambda: call_for_number(e, original(ROUND), types.FLOAT, number, digits)[0],
    )


through_c(ROUND, "int, int", types.INT, "(25, -1), (7, 2), (True, 0), (2**63 - 1, -1)")


def _same_forms(op: Op, model: Op, samples: str = "", effect: Effect = Effect.EXITS) -> None:
    def rule(node: Node, *atoms: Number) -> list[Type] | None:
        form = model.select(node, atoms)
        return None if form is None else form.results

    @op.overload("number, number -> number", rule=rule, samples=samples, effect=effect, cost=40)
    def emit(e: Emit, *operands: Native) -> Native:
        return e.apply(model, *operands)


_same_forms(POW, generic.POW, _PAIRS)
_same_forms(DIVMOD_ITEMS[0], generic.FLOORDIV, effect=Effect.NONE)
_same_forms(DIVMOD_ITEMS[1], generic.MOD, effect=Effect.NONE)


@POW.overload(
    "int, int, int -> int",
    rule=lambda *_: (types.INT,) if original(POW) else None,
    samples="""(3, 40, 7), (-3, 5, 7), (3, 0, 1), (3, -1, 7), (2, -1, 4), (3, 5, -7), (3, 5, 0),
    (2**32 - 1, 2**62, 2**32), (2**62, 2**62, 2**61 - 1)""",
    cost=300,
)
def _modular_power(e: Emit, *operands: Native) -> Reg:
    base, exponent, modulus = (as_index(e, operand) for operand in operands)
    result, finished = e.variable(I64), e.label()
    # Up to this modulus a product fits in a word.
    with e.when((exponent < 0) | (modulus - 1).compare("uge", 2**32)):
        result.store(call_for_number(e, original(POW), types.INT, *operands)[0])
        e.jump(finished)
    result.store(modulus.ne(1).resize(I64))
    factor = e.variable(I64, (base.op("srem", modulus) + modulus).op("urem", modulus))
    rest = e.variable(I64, exponent)
    with e.repeat() as done:
        bits, multiplier = rest.load(I64), factor.load(I64)
        e.jump_if(bits.eq(0), done)
        with e.when((bits & 1).ne(0)):
            result.store((result.load(I64) * multiplier).op("urem", modulus))
        factor.store((multiplier * multiplier).op("urem", modulus))
        rest.store(bits.op("lshr", 1))
    e.start(finished)
    return result.load(I64)


def _divmod_type(node: Node, *atoms: Number) -> Type | None:
    form = generic.MOD.select(node, atoms)
    return (types.tuple_of((form.results[0],) * 2),) if form and original(DIVMOD) else None


@DIVMOD.overload(
    "number, number -> tuple",
    rule=_divmod_type,
    rebuild=lambda node: Build(original(DIVMOD), node.inputs),
    samples=_PAIRS,
    cost=90,
)
def _check_divmod(e: Emit, left: Native, right: Native) -> None:
    e.apply(generic.MOD, left, right)
    e.settle_flags()


derivatives.elementwise(ABS, derivatives.MAGNITUDE)
derivatives.elementwise(FLOAT, "g")
derivatives.flat("int bool round")
