"""Inner loops in vectors, by `ops/estimates.py`, for where NumPy's own call glibc for each element."""

from __future__ import annotations

import math
import operator
import struct
import sys
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext
from functools import cache, partial

from ...ir.types import FLOAT64, INT64
from ...ops import estimates, inner_loops
from ...ops.estimates import FRACTION_BITS, MAGNITUDE, ONE, Estimate
from ...ops.numbers import libm
from ...ops.probes import scattered
from .. import layout, processor
from ..builder import BIT, F64, I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..routines import module_of
from .lanes import Lanewise
from .terms import Call, Scalar

_WIDTH = 4
#: The elements whose doubts share a word.
_BLOCK = 64
#: glibc rounds one number in a few thousand the wrong way, and no other routine would choose the same ones.
_PROBES = (300, 40_000)
#: A table has a row for each value of so many bits.
_TABLE_BITS = 8
_ROWS = 1 << _TABLE_BITS
#: Adding it rounds a double to an integer, which its lowest bits then hold.
_ROUNDER = 1.5 * 2.0**FRACTION_BITS
_DIGITS = 40

#: Given a vector of doubles as integers, their estimate and the lanes in which it holds.
Estimator = Callable[[Builder, Lanewise, Reg], tuple[Estimate, Reg]]


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack(">d", number))


def _halves(exact: Decimal, scale: float = 0.0) -> tuple[float, float]:
    """Two doubles that add up to it. With a `scale`, the first is a multiple of that one's inverse."""
    high = round(float(exact) * scale) / scale if scale else float(exact)
    return high, float(exact - Decimal(high))


def _table(b: Builder, rows: Sequence[tuple[float, ...]]) -> Reg:
    numbers = [number for row in rows for number in row]
    return b.object(struct.pack(f"{len(numbers)}d", *numbers)).offset(layout.BYTES_DATA)


def _polynomial(v: Lanewise, x: Reg, coefficients: list[float]) -> Reg:
    """The constant term comes first."""
    total = v.constant(F64, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = v.intrinsic("fma", total, x, v.constant(F64, coefficient))
    return total


def _in_steps(v: Lanewise, x: Reg, step: Decimal) -> tuple[Reg, Reg, Reg]:
    """The nearest multiple of the step, in the lowest bits of an integer, and what is left in two parts."""
    shifted = v.intrinsic("fma", x, v.constant(F64, 1 / float(step)), v.constant(F64, _ROUNDER))
    count, (high, low) = shifted - _ROUNDER, (v.constant(F64, -part) for part in _halves(step))
    rough = v.intrinsic("fma", count, high, x)
    left = v.intrinsic("fma", count, low, rough)
    return shifted.cast("bitcast", I64), left, v.intrinsic("fma", count, low, rough - left)


def _exp(b: Builder, v: Lanewise, given: Reg) -> tuple[Estimate, Reg]:
    """`2 ** (k / ROWS) * exp(r)`, for an `r` of at most 0.0014."""
    step = Decimal(2).ln() / _ROWS
    factor = step.exp()
    rows = [(high, low / high) for high, low in (_halves(factor**row) for row in range(_ROWS))]
    is_ordinary = (given & MAGNITUDE) < _bits(500.0)
    k, r, r_low = _in_steps(v, is_ordinary.select(given, 0).cast("bitcast", F64), step)
    power, correction = v.rows_of(_table(b, rows), k & _ROWS - 1, 2)
    exponent = (k & -_ROWS).op("shl", FRACTION_BITS - _TABLE_BITS)
    scale = (power.cast("bitcast", I64) + exponent).cast("bitcast", F64)
    series = _polynomial(v, r, [1 / math.factorial(n) for n in range(2, 6)])
    growth = r + v.intrinsic("fma", r * r, series, correction + r_low)
    rounded = v.intrinsic("fma", scale, growth, scale)
    return Estimate(rounded, v.intrinsic("fma", scale, growth, scale - rounded)), is_ordinary


def _log(b: Builder, v: Lanewise, given: Reg) -> tuple[Estimate, Reg]:
    """`k * log(2) + log(c) + log(1 + r)`. Around 1 the first two are zero, so that nothing cancels."""
    cell = 1 << FRACTION_BITS - _TABLE_BITS
    lowest, scale, rows = ONE - cell * _ROWS // 2 - cell // 2, 2.0**42, []
    logarithm = cache(lambda number: _halves(-Decimal(number).ln(), scale))
    for row in range(_ROWS):
        (centre,) = struct.unpack(">d", (lowest + row * cell + cell // 2).to_bytes(WORD))
        # An inverse of so few bits makes `r` exact.
        inverse = round(_ROWS / centre) / _ROWS
        rows.append((inverse, *logarithm(inverse), 0.0))
    smallest = _bits(sys.float_info.min)
    is_ordinary = (given - smallest).compare("ult", _bits(math.inf) - smallest)
    x = is_ordinary.select(given, ONE)
    # The 1 in the exponent's highest bit keeps `k` positive, since shifts that keep a sign are slow.
    above = (x - lowest + (1 << 62)).op("lshr", FRACTION_BITS)
    k = (above + _bits(_ROUNDER)).cast("bitcast", F64) - (_ROUNDER + (1 << 62 - FRACTION_BITS))
    z = (x - above.op("shl", FRACTION_BITS) + (1 << 62)).cast("bitcast", F64)
    chosen = (x - lowest).op("lshr", FRACTION_BITS - _TABLE_BITS) & _ROWS - 1
    reciprocal, *logarithms, _ = v.rows_of(_table(b, rows), chosen, 4)
    r = v.intrinsic("fma", z, reciprocal, v.constant(F64, -1))
    high, low = (
        v.intrinsic("fma", k, v.constant(F64, part), own)
        for part, own in zip(_halves(Decimal(2).ln(), scale), logarithms, strict=True)
    )
    leading, rest = Estimate.of_sum(high, r)
    series = _polynomial(v, r, [(-1) ** (n + 1) / n for n in range(2, 10)])
    return Estimate.of_sum(leading, v.intrinsic("fma", r * r, series, low + rest)), is_ordinary


def _sine(b: Builder, v: Lanewise, given: Reg, quarter_turns: int = 0) -> tuple[Estimate, Reg]:
    """`sin(a) * cos(r) + cos(a) * sin(r)`, for an `r` of at most 0.0123."""
    # What the double for pi lacks is its sine.
    step = (Decimal(math.pi) + Decimal(math.sin(math.pi))) * 2 / _ROWS
    terms = [step**n / math.factorial(n) * (-1) ** (n // 2) for n in range(20)]
    cosine, sine, point, rows = sum(terms[::2]), sum(terms[1::2]), (Decimal(0), Decimal(1)), []
    for _ in range(_ROWS):
        rows.append((*_halves(point[0]), *_halves(point[1])))
        point = point[0] * cosine + point[1] * sine, point[1] * cosine - point[0] * sine
    is_ordinary = (given & MAGNITUDE) < _bits(2.0**20)
    k, r, r_low = _in_steps(v, is_ordinary.select(given, 0).cast("bitcast", F64), step)
    row = (k + quarter_turns * _ROWS // 4) & _ROWS - 1
    height, height_low, slope, slope_low = v.rows_of(_table(b, rows), row, 4)
    rise, square = slope * r, r * r
    leading, rest = Estimate.of_sum(height, rise)
    rest += v.intrinsic("fma", slope, r, -rise) + v.intrinsic("fma", slope_low, r, height_low)
    even, odd = (
        _polynomial(v, square, [(-1) ** (n // 2) / math.factorial(n) for n in range(first, 8, 2)])
        for first in (2, 3)
    )
    bend = v.intrinsic("fma", height, even, rise * odd)
    estimate = Estimate.of_sum(
        leading, v.intrinsic("fma", square, bend, v.intrinsic("fma", slope, r_low, rest))
    )
    # Near a root, the error of the step would show.
    is_clear = (leading.cast("bitcast", I64) & MAGNITUDE) > _bits(2.0**-20)
    return estimate, is_ordinary & (is_clear | given.eq(0))


def _power(b: Builder, v: Lanewise, given: Reg, exponent: float) -> tuple[Estimate, Reg]:
    is_ordinary = estimates.suits_base(given, exponent)
    estimate = estimates.of_power(v, is_ordinary.select(given, ONE).cast("bitcast", F64), exponent)
    if exponent < 0:
        return estimate, is_ordinary
    # Much data is mostly zeros. The 1 that stood in for them has left no rest.
    rounded = given.eq(0).select(v.constant(F64, 0), estimate.rounded)
    return estimate._replace(rounded=rounded), is_ordinary | given.eq(0)


_ESTIMATORS: dict[str, Estimator] = {
    "exp": _exp,
    "log": _log,
    "sin": _sine,
    "cos": partial(_sine, quarter_turns=1),
}


def _write(name: str, exponents: tuple[float, ...], b: Builder) -> None:
    """For operands that have no gaps and do not overlap."""
    estimator = partial(_power, exponent=exponents[0]) if exponents else _ESTIMATORS[name]
    (addresses, counts, *_), v = b.arguments, Lanewise(b, _WIDTH, b.null, 0)
    source, target = addresses.load(PTR), addresses.load(PTR, (1 + len(exponents)) * WORD)
    with b.count(count := counts.load(I64), _BLOCK) as first:
        length = b.intrinsic("smin", count - first, b.constant(I64, _BLOCK))
        doubts = b.variable(I64, b.constant(I64, -1).op("lshr", b.constant(I64, _BLOCK) - length))
        with b.count(length & -_WIDTH, _WIDTH) as n, localcontext(Context(_DIGITS, traps=[])):
            offset = (first + n) * WORD
            estimate, is_ordinary = estimator(b, v, v.load(source.offset(offset), INT64, None)[0])
            v.store(target.offset(offset), (estimate.rounded,), None)
            sure = v.bits_of(is_ordinary & estimate.is_beyond_doubt(name))
            doubts.store(doubts.load(I64) ^ sure.resize(I64).op("shl", n))
        with b.repeat() as settled:
            b.jump_if((left := doubts.load(I64)).eq(0), settled)
            doubts.store(left & (left - 1))
            offset = (first + b.intrinsic("cttz", left, b.constant(BIT, True))) * WORD
            others = (b.constant(F64, exponent) for exponent in exponents)
            target.store(libm(b, name, source.load(F64, offset), *others), offset)


def _calls_glibc(name: str, exponents: tuple[float, ...]) -> bool:
    ufunc = inner_loops.ufunc("power" if exponents else name)
    for count in _PROBES:
        samples = scattered(count)[1:] * 2.5
        ours = map(getattr(math, name), samples.tolist(), *([exponent] * count for exponent in exponents))
        if not all(map(operator.eq, ufunc(samples, *exponents).tolist(), ours)):
            return False
    return True


@cache
def _module(symbol: str, name: str, exponents: tuple[float, ...]) -> Callable[[], Module] | None:
    if not (estimates.are_valid() and processor.has_fused_multiply_add() and _calls_glibc(name, exponents)):
        return None
    return partial(module_of, symbol, "void", [PTR] * 4, partial(_write, name, exponents), "strictfp")


def quicker_loop(b: Builder, call: Call) -> Reg | None:
    """What stands in for its ufunc's inner loop on buffers, if anything does."""
    exponents = (float(call.exponent),) if estimates.suits_exponent(call.exponent) else ()
    name = "pow" if exponents else call.signature.name
    is_plain = set(call.signature.operands) == {FLOAT64} and not isinstance(call.operands[0].current, Scalar)
    symbol = ".".join(["cellgraph.kernel", name, *map(str, exponents)])
    build = _module(symbol, name, exponents) if is_plain and name in estimates.MARGINS else None
    return b.shared_function(build, symbol) if build else None
