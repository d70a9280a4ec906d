"""Counts the iterations that ran in lanes, so that a test can tell that any did."""

from __future__ import annotations

import ctypes

from ..builder import I64, Builder, Reg

ITERATIONS = ctypes.c_int64()


def add(b: Builder, iterations: Reg) -> None:
    if b.module.is_concurrent:
        return  # The threads would fight for the word.
    total = b.symbol("lockstep.tally", ctypes.addressof(ITERATIONS))
    total.store(total.load(I64) + iterations)
