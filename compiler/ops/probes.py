"""Samples on which a restated routine is compared with NumPy's own."""

from __future__ import annotations

import sys
from typing import Any

_GOLDEN_RATIO = 0.6180339887498949


def scattered(count: int, limit: float = 1) -> Any:
    """Doubles from zero up to `limit`, spread evenly and in no order, whose last bits are all in use."""
    return sys.modules["numpy"].arange(count) * _GOLDEN_RATIO % limit


def scrambled(count: int) -> Any:
    """Signed 30-bit integers with no pattern. No generator is used, so none is imported or advanced."""
    bits = sys.modules["numpy"].arange(1, count + 1, dtype="u8")
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        bits *= factor
        bits ^= bits >> 32
    return bits.view("i8") >> 34


def have_same_bits(ours: Any, theirs: Any) -> bool:
    """For real arrays of one dtype and shape. All NaNs count as the same."""
    counts = (ours == ours) | (theirs == theirs)
    return bool(ours[counts].tobytes() == theirs[counts].tobytes())
