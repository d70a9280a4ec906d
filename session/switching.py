"""Lets the background thread have the GIL at short notice while it runs an urgent job."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..compiler.native import runtime

_QUICK_SECONDS = 0.0002
#: The interval is kept in whole microseconds, and setting it rounds down.
_ROUNDING = 5e-7
#: While a job runs: the usual interval and the quick one.
_changes: list[tuple[float, float]] = []


def restore() -> None:
    """An interval that the user has set meanwhile stays."""
    if len(_changes) < 2:
        runtime.SAFEPOINT_PAUSE.value = runtime.SECONDS_BETWEEN_SAFEPOINTS
    with suppress(IndexError):
        usual, quick = _changes.pop()
        if sys.getswitchinterval() == quick:
            sys.setswitchinterval(usual + _ROUNDING)


@contextmanager
def quickly() -> Iterator[None]:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _QUICK_SECONDS) + _ROUNDING)
    _changes.append((usual, sys.getswitchinterval()))
    runtime.SAFEPOINT_PAUSE.value = 2 * _QUICK_SECONDS
    try:
        yield
    finally:
        restore()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=restore)
