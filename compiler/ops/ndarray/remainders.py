"""`%` and `//` on arrays, in vectors. Their results are exact, so no routine of NumPy's need be followed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ...native.builder import F32, F64, I64, Reg

#: Below these a quotient is so small that NumPy's own steps to it leave no rounding.
_MAX_QUOTIENTS = {F32: 2.0**20, F64: 2.0**49}
#: Below this a remainder is exact.
_MAX_WHOLE = 2.0**52


def _near_divmod(e: Any, left: Reg, right: Reg, limit: float) -> tuple[Reg, Reg, Reg]:
    """In doubles: a whole quotient, what it leaves exactly, and whether it is one above the floor."""
    left, right = left.resize(F64), right.resize(F64)
    quotient = e.intrinsic("trunc", left / right)
    e.exit_if((abs(quotient) >= limit) | right.eq(0) | abs(right).eq(math.inf))
    rest = e.intrinsic("fma", -quotient, right, left)
    return quotient, rest, (right < 0).select(rest > 0, rest < 0)


def _float_remainder(e: Any, left: Reg, right: Reg) -> Any:
    _, rest, is_above = _near_divmod(e, left, right, _MAX_WHOLE)
    return e.intrinsic("copysign", (rest + is_above.select(right.resize(F64), 0)).resize(left.type), right)


def _float_quotient(e: Any, left: Reg, right: Reg) -> Reg:
    quotient, _, is_above = _near_divmod(e, left, right, _MAX_QUOTIENTS[left.type])
    return (quotient - is_above.select(e.constant(F64, 1), 0)).resize(left.type)


def _integer_remainder(e: Any, left: Reg, right: Reg) -> Reg:
    """No vector instruction divides integers, but a quotient of doubles has the same floor."""
    e.exit_if(right.eq(0))
    # Dividing the least integer by -1 would trap, and 1 leaves the same.
    wide, divisor = left.resize(I64, True), (right.eq(0) | right.eq(-1)).select(1, right).resize(I64, True)
    is_large = (wide + int(_MAX_WHOLE)).compare("uge", 2 * int(_MAX_WHOLE))
    ratio = is_large.select(0, wide).cast("sitofp", F64) / divisor.cast("sitofp", F64)
    rest: Reg = wide - e.intrinsic("floor", ratio).cast("fptosi", I64) * divisor

    def by_integers() -> Reg:
        truncated = wide.op("srem", divisor)
        return truncated + (truncated.ne(0) & ((truncated ^ divisor) < 0)).select(divisor, 0)

    return (e.mended(rest, is_large, by_integers) if left.type == I64 else rest).resize(left.type)


#: By the ufunc's name and its operands' kind. Each refuses a divisor of zero, and some large operands.
FORMULAS: dict[tuple[str, str], Callable[..., Reg]] = {
    ("remainder", "f"): _float_remainder,
    ("floor_divide", "f"): _float_quotient,
    ("remainder", "i"): _integer_remainder,
}
