"""`statistics.mean` as the consumer of a generator expression. It sums exactly, and rounds once."""

from __future__ import annotations

import math
import sys
from itertools import chain
from types import FunctionType
from typing import Any

#: `_1` has the items, or fewer with the same sum, and `_m` counts those that are gone. The first item of any
#: other class is tried at once, since `mean` would refuse it before asking for the next.
STEPS = (
    "_1 = []; _m = 0; _3 = []",
    """
_4 = H.type(_2)
if _4 is not H.float and _4 is not H.int and _4 is not H.bool and _4 not in _3:
    H.mean((_2,))
    _3.append(_4)
_4 = None
_1.append(_2)
if H.len(_1) & 0xFFFFF == 0: _m += H.condense(_1)""",
    "_5 = H.plain_mean(_1, _m)\nreturn H.mean(_1 + [0] * _m) if _5 is None else _5",
)
#: Only its function has this variable.
MARK = ".m"


def is_mean(thing: Any) -> bool:
    module = sys.modules.get("statistics")
    if type(thing) is not FunctionType or module is None or thing.__globals__ is not vars(module):
        return False
    return thing.__code__.co_name == "mean" and hasattr(module, "StatisticsError")


def _with_same_sum(items: list[Any]) -> list[Any] | None:
    """An int, and a few floats if it has any. None unless all are ints or floats with a finite sum."""
    classes = set(map(type, items))
    if not classes <= {int, bool, float}:
        return None
    if float not in classes:
        return [sum(items)]
    is_mixed = len(classes) > 1
    floats = [item for item in items if type(item) is float] if is_mixed else items
    parts: list[float] = []
    try:
        while not parts or parts[-1]:
            parts.append(math.fsum(chain(floats, [-part for part in parts])))
            if not math.isfinite(parts[-1]):
                return None
    except (OverflowError, ValueError):
        return None
    return [sum(item for item in items if type(item) is not float) if is_mixed else 0, *parts]


def condense(items: list[Any]) -> int:
    """Shorten a long list, keeping its sum. Gives the number of items that it has lost."""
    before = len(items)
    items[:] = _with_same_sum(items) or items
    return before - len(items)


def plain_mean(items: list[Any], lost: int) -> float | None:
    """None if it takes `statistics.mean` to find it, or to fail."""
    if not items or (parts := _with_same_sum(items)) is None:
        return None
    ratios = [part.as_integer_ratio() for part in parts]
    scale = max(denominator for _, denominator in ratios)  # They are powers of two.
    total: int = sum(numerator * (scale // denominator) for numerator, denominator in ratios)
    divisor: int = scale * (len(items) + lost)
    try:
        return total // divisor if len(parts) == 1 and total % divisor == 0 else total / divisor
    except OverflowError:
        return None
