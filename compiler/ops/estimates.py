"""glibc's `pow`, `exp`, `log`, `sin` and `cos` of doubles, to the bit, mostly without calling them.

Each errs by at most a known share of an ulp. So wherever the true value lies further than that from halfway
between two doubles, it gives the nearer one. An estimate has the value to 60 bits or more, and glibc is
called only for a number that is too close to tell, or out of the ordinary.
"""

from __future__ import annotations

import platform
from functools import cache
from typing import Any, NamedTuple

from ..native import processor
from ..native.builder import F64, I64, Builder, Reg
from ..native.emit import Emit
from .numbers import libm

#: How near to halfway, in ulps, a value is in doubt. Each is glibc's bound and then some for the estimate.
#: The bounds are 0.518 for `pow` in the range below, 0.511 for `exp`, 0.520 for `log`, and otherwise 0.55.
MARGINS = {"pow": 0.02, "exp": 0.018, "log": 0.034, "sin": 0.06, "cos": 0.06}
#: A power is estimated if it lies within so many powers of two from 1.
_POWERS_OF_TWO = 200
_LARGEST_EXPONENT = 16
FRACTION_BITS = 52
ONE = 0x3FF << FRACTION_BITS
MAGNITUDE = (1 << 63) - 1


class Estimate(NamedTuple):
    rounded: Reg
    #: What the rounding left out.
    rest: Reg

    @classmethod
    def of_sum(cls, leading: Reg, trailing: Reg) -> Estimate:
        rounded = leading + trailing
        return cls(rounded, (leading - rounded) + trailing)

    def is_beyond_doubt(self, name: str) -> Reg:
        nudged = self.rounded + self.rest * (0.5 / (0.5 - MARGINS[name]))
        return nudged.compare("ueq", self.rounded)


@cache
def are_valid() -> bool:
    name, version = platform.libc_ver()
    return name == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28)


def suits_exponent(exponent: Any) -> bool:
    """For a constant: small whole numbers and halves do."""
    if type(exponent) not in (int, float) or not 0 < abs(exponent) <= _LARGEST_EXPONENT or exponent == 1:
        return False
    return exponent * 2 % 1 == 0 and (exponent == 2 or processor.has_fused_multiply_add()) and are_valid()


def suits_base(bits: Reg, exponent: float) -> Reg:
    reach = int(_POWERS_OF_TWO / max(abs(exponent), 1)) << FRACTION_BITS
    return ((bits if exponent % 1 else bits & MAGNITUDE) - (ONE - reach)).compare("ult", 2 * reach)


def of_power(b: Builder, base: Reg, exponent: float) -> Estimate:
    """Each step keeps its rounding error in a second double."""

    def times(left: tuple[Reg, ...], right: tuple[Reg, ...]) -> tuple[Reg, ...]:
        product = left[0] * right[0]
        error = b.intrinsic("fma", left[0], right[0], -product)
        for high, lows in ((left[0], right[1:]), (right[0], left[1:])):
            error = b.intrinsic("fma", high, lows[0], error) if lows else error
        return product, error

    def raised(count: int) -> tuple[Reg, ...]:
        if count == 1:
            return (base,)
        square = times(half := raised(count // 2), half)
        return times(square, (base,)) if count % 2 else square

    whole = int(abs(exponent))
    parts = raised(whole) if whole else ()
    if exponent % 1:
        root = b.intrinsic("sqrt", base)
        roots = root, b.intrinsic("fma", -root, root, base) / (root + root)
        parts = times(parts, roots) if parts else roots
    if exponent < 0:
        inverse = b.constant(F64, 1) / parts[0]
        error = b.constant(F64, 1)
        for part in parts:
            error = b.intrinsic("fma", -inverse, part, error)
        parts = inverse, inverse * error
    return Estimate(*parts) if exponent == 2 else Estimate.of_sum(*parts)


def power(e: Emit, base: Reg, exponent: Reg, constant_exponent: Any) -> Reg:
    """C's `pow`."""
    if base.type != F64 or not suits_exponent(constant_exponent):
        return libm(e, "pow", base, exponent)
    estimate = of_power(e, base, constant_exponent)
    is_sure = suits_base(base.cast("bitcast", I64), constant_exponent) & estimate.is_beyond_doubt("pow")
    return e.mended(estimate.rounded, ~is_sure, lambda: libm(e, "pow", base, exponent))
