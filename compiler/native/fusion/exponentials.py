"""`exp` and `log` of doubles in vectors, where NumPy calls glibc for one element at a time.

glibc errs by at most a known share of an ulp. So wherever the true value lies further than that from halfway
between two doubles, glibc gives the nearer one. These loops compute the value to about 60 bits, and call
glibc for the few elements that are too close to tell, or out of the ordinary.
"""

from __future__ import annotations

import decimal
import math
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from ...ir.types import FLOAT64, INT64
from ...ops import inner_loops
from ...ops.inner_loops import Signature
from ...ops.numbers import has_accurate_libm, libm
from .. import layout, processor
from ..builder import BIT, F64, I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..routines import module_of
from .lanes import Lanewise

_WIDTH = 4
#: The elements whose doubts share a word.
_BLOCK = 64
_PROBES = 1500
#: A table has a row for each value of so many bits.
_TABLE_BITS = 8
_ROWS = 1 << _TABLE_BITS
_FRACTION_BITS = 52
_ONE = 0x3FF << _FRACTION_BITS
#: Adding it rounds a double to an integer, which its lowest bits then hold.
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS
_EXACTLY = decimal.Context(prec=40)
_LN2 = _EXACTLY.ln(2)


class _Estimate(NamedTuple):
    rounded: Reg
    #: What the rounding left out.
    rest: Reg
    is_ordinary: Reg


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack(">d", number))


def _halves(exact: decimal.Decimal, scale: float = 0.0) -> tuple[float, float]:
    """Two doubles that add up to it. With a `scale`, the first is a multiple of that one's inverse."""
    high = round(float(exact) * scale) / scale if scale else float(exact)
    return high, float(_EXACTLY.subtract(exact, decimal.Decimal(high)))


def _table(b: Builder, rows: Sequence[tuple[float, ...]]) -> Reg:
    numbers = [number for row in rows for number in row]
    return b.object(struct.pack(f"{len(numbers)}d", *numbers)).offset(layout.BYTES_DATA)


def _polynomial(v: Lanewise, x: Reg, coefficients: list[float]) -> Reg:
    """The constant term comes first."""
    total = v.constant(F64, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = v.intrinsic("fma", total, x, v.constant(F64, coefficient))
    return total


def _exp(b: Builder, v: Lanewise, given: Reg) -> _Estimate:
    """`2 ** (k / ROWS) * exp(r)`, for an `r` of at most 0.0014."""
    step, rows = _EXACTLY.divide(_LN2, _ROWS), []
    for row in range(_ROWS):
        high, low = _halves(_EXACTLY.exp(_EXACTLY.multiply(step, row)))
        rows.append((high, low / high))
    is_ordinary = (given & ~(1 << 63)) < _bits(500.0)
    x = is_ordinary.select(given, 0).cast("bitcast", F64)
    shifted = v.intrinsic("fma", x, v.constant(F64, 1 / float(step)), v.constant(F64, _ROUNDER))
    k, r = shifted.cast("bitcast", I64), x
    for part in _halves(step):
        r = v.intrinsic("fma", shifted - _ROUNDER, v.constant(F64, -part), r)
    power, correction = v.rows_of(_table(b, rows), k & _ROWS - 1, 2)
    exponent = (k & -_ROWS).op("shl", _FRACTION_BITS - _TABLE_BITS)
    scale = (power.cast("bitcast", I64) + exponent).cast("bitcast", F64)
    series = _polynomial(v, r, [1 / math.factorial(n) for n in range(2, 6)])
    growth = r + v.intrinsic("fma", r * r, series, v.intrinsic("fma", correction, r, correction))
    rounded = v.intrinsic("fma", scale, growth, scale)
    return _Estimate(rounded, v.intrinsic("fma", scale, growth, scale - rounded), is_ordinary)


def _log(b: Builder, v: Lanewise, given: Reg) -> _Estimate:
    """`k * log(2) + log(c) + log(1 + r)`. Around 1 the first two are zero, so that nothing cancels."""
    cell = 1 << _FRACTION_BITS - _TABLE_BITS
    lowest, scale, rows = _ONE - cell * _ROWS // 2 - cell // 2, 2.0**42, []
    for row in range(_ROWS):
        (centre,) = struct.unpack(">d", (lowest + row * cell + cell // 2).to_bytes(WORD))
        # An inverse of so few bits makes `r` exact.
        inverse = round(_ROWS / centre) / _ROWS
        rows.append((inverse, *_halves(_EXACTLY.ln(decimal.Decimal(inverse)).copy_negate(), scale), 0.0))
    smallest = _bits(sys.float_info.min)
    is_ordinary = (given - smallest).compare("ult", _bits(math.inf) - smallest)
    x = is_ordinary.select(given, _ONE)
    # The 1 in the exponent's highest bit keeps `k` positive, since shifts that keep a sign are slow.
    above = (x - lowest + (1 << 62)).op("lshr", _FRACTION_BITS)
    k = (above + _bits(_ROUNDER)).cast("bitcast", F64) - (_ROUNDER + (1 << 62 - _FRACTION_BITS))
    z = (x - above.op("shl", _FRACTION_BITS) + (1 << 62)).cast("bitcast", F64)
    chosen = (x - lowest).op("lshr", _FRACTION_BITS - _TABLE_BITS) & _ROWS - 1
    inverse, high, low, _ = v.rows_of(_table(b, rows), chosen, 4)
    r = v.intrinsic("fma", z, inverse, v.constant(F64, -1))
    high, low = (
        v.intrinsic("fma", k, v.constant(F64, part), own)
        for part, own in zip(_halves(_LN2, scale), (high, low), strict=True)
    )
    leading = high + r
    series = _polynomial(v, r, [(-1) ** (n + 1) / n for n in range(2, 10)])
    trailing = v.intrinsic("fma", r * r, series, low + ((high - leading) + r))
    rounded = leading + trailing
    return _Estimate(rounded, (leading - rounded) + trailing, is_ordinary)


#: With how near to halfway, in ulps, a value is in doubt. glibc's bounds are 0.511 and 0.519 ulp.
_FUNCTIONS: dict[str, tuple[Callable[[Builder, Lanewise, Reg], _Estimate], float]] = {
    "exp": (_exp, 0.018),
    "log": (_log, 0.034),
}


def _write(name: str, b: Builder) -> None:
    """An inner loop for operands that have no gaps and do not overlap."""
    (estimate, margin), (addresses, counts, *_) = _FUNCTIONS[name], b.arguments
    source, target, count = addresses.load(PTR), addresses.load(PTR, WORD), counts.load(I64)
    v = Lanewise(b, _WIDTH, b.null, 0)
    with b.count(count, _BLOCK) as first:
        length = b.intrinsic("smin", count - first, b.constant(I64, _BLOCK))
        doubts = b.variable(I64, b.constant(I64, -1).op("lshr", b.constant(I64, _BLOCK) - length))
        with b.count(length & -_WIDTH, _WIDTH) as n:
            offset = (first + n) * WORD
            rounded, rest, is_ordinary = estimate(b, v, v.load(source.offset(offset), INT64, None)[0])
            v.store(target.offset(offset), (rounded,), None)
            nudged = v.intrinsic("fma", rest, v.constant(F64, 0.5 / (0.5 - margin)), rounded)
            is_sure = is_ordinary & nudged.cast("bitcast", I64).eq(rounded.cast("bitcast", I64))
            doubts.store(doubts.load(I64) ^ v.bits_of(is_sure).resize(I64).op("shl", n))
        with b.repeat() as settled:
            b.jump_if((left := doubts.load(I64)).eq(0), settled)
            doubts.store(left & (left - 1))
            offset = (first + b.intrinsic("cttz", left, b.constant(BIT, True))) * WORD
            target.store(libm(b, name, source.load(F64, offset)), offset)


def _calls_glibc(name: str) -> bool:
    """Where NumPy has a routine of its own, that differs from glibc's on one number in some twenty."""
    numpy = sys.modules["numpy"]
    samples = numpy.arange(1, _PROBES) * 0.6180339887498949 % 1 * 2.5
    theirs = inner_loops.ufunc(name)(samples).tolist()
    return bool(theirs == list(map(getattr(math, name), samples.tolist())))


@cache
def _module(signature: Signature) -> Callable[[], Module] | None:
    name = signature.name
    suits = name in _FUNCTIONS and signature.operands == (FLOAT64,)
    if not (suits and has_accurate_libm() and processor.has_fused_multiply_add() and _calls_glibc(name)):
        return None
    return partial(module_of, _symbol(name), "void", [PTR] * 4, partial(_write, name), "strictfp")


def _symbol(name: str) -> str:
    return f"cellgraph.kernel.{name}"


def quicker_loop(b: Builder, signature: Signature) -> Reg | None:
    """What stands in for a ufunc's inner loop on buffers, if anything does."""
    build = _module(signature)
    return b.shared_function(build, _symbol(signature.name)) if build else None
