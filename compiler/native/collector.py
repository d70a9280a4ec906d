"""Keeps the compiler's objects from setting off a full garbage collection while a cell runs."""

import gc
import operator
import os
import time
from functools import lru_cache
from typing import Any

#: Python 3.12 freezes a few hundred immortal objects by itself. The user's `gc.freeze()` takes far more.
_MOST_FROZEN_BY_PYTHON = 1000
#: About as many compilations as would have set one off.
_MOST_POSTPONED = 50
#: The user's cycles wait for it too, so it is also due when the process has grown by this many bytes.
_MOST_GROWTH = 256 << 20
#: No process grows by much of that in so many seconds.
_BETWEEN_LOOKS = 0.01
_postponed = 0
_last_look = 0.0
_bytes_when_collected = 0
_has_user_frozen = False


def age_everything() -> None:
    """Move all objects to the oldest generation unexamined. The collector's counts start again."""
    list(map(operator.call, (gc.freeze, gc.unfreeze)))  # One call of C, which no interrupt can part.


def _is_automatic() -> bool:
    return gc.isenabled() and gc.get_threshold()[0] > 0


def _may_unfreeze() -> bool:
    """Counting visits every frozen object, so a refusal is for good."""
    global _has_user_frozen
    _has_user_frozen = _has_user_frozen or gc.get_freeze_count() >= _MOST_FROZEN_BY_PYTHON
    return not _has_user_frozen


@lru_cache(maxsize=1)
def _process(number: int) -> Any:
    """Making one takes three times as long as asking it."""
    import psutil

    return psutil.Process(number)


def _resident_bytes() -> int:
    try:
        return int(_process(os.getpid()).memory_info().rss)
    except OSError:  # The user's code has left no file descriptor free.
        return 0


def _has_grown() -> bool:
    global _last_look
    if (now := time.monotonic()) < _last_look + _BETWEEN_LOOKS:
        return False
    _last_look = now
    return _resident_bytes() > _bytes_when_collected + _MOST_GROWTH


def postpone_full_collection() -> None:
    """With SciPy imported one takes longer than starting LLVM, and an interrupt would have to wait for it.

    A background thread cannot pause the collector instead, since the user's code could see that or undo it.
    """
    global _postponed
    if _is_automatic() and _may_unfreeze():
        gc.collect(1)  # Young garbage would otherwise wait for that full collection too.
        age_everything()
        _postponed += 1


def collect_if_overdue() -> None:
    """Between cells. The graphs of code that has died are cycles."""
    global _postponed, _bytes_when_collected
    if not (_postponed and _is_automatic()):
        return
    if _postponed >= _MOST_POSTPONED or _has_grown():
        gc.collect()
        _postponed, _bytes_when_collected = 0, _resident_bytes()
