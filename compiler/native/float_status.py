"""The processor's floating-point flags, by which NumPy decides to warn. Each thread has its own."""

from __future__ import annotations

import platform
from collections.abc import Callable

from ..ops.numbers import c_function
from .builder import BIT, I32, I64, Builder, Reg

#: C's `FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW`; 0 where they are not known.
ERRORS = {"x86_64": 0b1101, "aarch64": 0b111, "arm64": 0b111}.get(platform.machine(), 0)


def _call(b: Builder, routine: str) -> Reg:
    return b.call(f"libm.{routine}", I32, b.constant(I32, ERRORS), address=c_function(routine))


def read(b: Builder) -> Reg:
    return _call(b, "fetestexcept").resize(I64)


def read_arithmetic(b: Builder) -> Reg:
    """Twice as quick on x86, where it misses the flags that a library raises by `feraiseexcept`."""
    if platform.machine() != "x86_64":
        return read(b)
    b.call("llvm.x86.sse.stmxcsr", "void", word := b.variable(I32), traits="willreturn")
    return (word.load(I32) & ERRORS).resize(I64)


def clear(b: Builder, flags: Reg | None = None) -> None:
    # Clearing takes several times as long as reading.
    with b.when((flags or read(b)).ne(0), rarely=True):
        _call(b, "feclearexcept")


def watching(b: Builder, is_hasty: Reg, reset: Callable[[], None], work: Callable[[], Reg]) -> Reg:
    """The status of `work`, which has the flags that it read, after a `reset` that clears them.

    Reading them takes as long as a short row does. So work that is cheap and safe to repeat may be hasty:
    it is tried with no reset, and done again only if a flag turns out to be set.
    """
    hurries, status = b.variable(BIT, is_hasty), b.variable(I64)
    with b.repeat() as done:
        with b.when(~hurries.load(BIT)):
            reset()
        status.store(work())
        b.jump_if(~hurries.load(BIT) | (status.load(I64) & ERRORS).eq(0), done)
        hurries.store(b.constant(BIT, False))
    return status.load(I64)
