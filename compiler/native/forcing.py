"""A test setting that makes guards and safepoints fail, so that each way of resuming gets used."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ..ir.types import INT64_MAX
from .builder import I64, Builder, Reg

#: How many more guards may pass, and what that starts again from. Zero while nothing is forced.
_COUNTS = (ctypes.c_int64 * 2)()


def failing_every(period: int) -> AbstractContextManager[None]:
    """In the code that is compiled and run meanwhile, each `period`th guard or safepoint fails."""
    return _counting(period, period)


def failing_only(number: int) -> AbstractContextManager[None]:
    """The same for just one, counted from 1 in the order that they are met."""
    return _counting(number, INT64_MAX)


@contextmanager
def _counting(first: int, period: int) -> Iterator[None]:
    _COUNTS[:] = [first, period]
    try:
        yield
    finally:
        _COUNTS[:] = [0, 0]


def is_on() -> bool:
    return bool(_COUNTS[1])


def is_due(b: Builder) -> Reg:
    """Count one guard, and say whether it is to fail."""
    counts = b.symbol("forcing.counts", ctypes.addressof(_COUNTS))
    left = counts.load(I64) - 1
    counts.store(left.eq(0).select(counts.load(I64, ctypes.sizeof(ctypes.c_int64)), left))
    return left.eq(0)
