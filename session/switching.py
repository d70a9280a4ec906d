"""Lets the background threads have the GIL at short notice while they run an urgent job."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..compiler.native import runtime

_QUICK_SECONDS = 0.0002
#: The interval is kept in whole microseconds, and setting it rounds down.
_ROUNDING = 5e-7
#: For each job that is running: the interval that it found, if it changed that.
_changes: list[float | None] = []


def restore() -> None:
    """However many jobs are running."""
    while _changes:
        _undo_last()


def _undo_last() -> None:
    """An interval that the user has set meanwhile stays."""
    if len(_changes) < 2:
        runtime.SAFEPOINT_PAUSE.value = runtime.SECONDS_BETWEEN_SAFEPOINTS
    with suppress(IndexError):
        usual = _changes.pop()
        if usual and math.isclose(sys.getswitchinterval(), _QUICK_SECONDS):
            sys.setswitchinterval(usual + _ROUNDING)


@contextmanager
def quickly() -> Iterator[None]:
    usual = sys.getswitchinterval()
    _changes.append(usual if usual > _QUICK_SECONDS else None)
    if usual > _QUICK_SECONDS:
        sys.setswitchinterval(_QUICK_SECONDS + _ROUNDING)
    runtime.SAFEPOINT_PAUSE.value = 2 * _QUICK_SECONDS
    try:
        yield
    finally:
        _undo_last()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=restore)
