"""Lets one of the session's threads have the GIL at short notice, for a moment."""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_QUICK_SECONDS = 0.0002
#: The interval is kept in whole microseconds, and setting it rounds down.
_ROUNDING = 5e-7


class _Switching:
    def __init__(self) -> None:
        self._lock, self._users = _thread.allocate_lock(), 0
        self._usual = self._quick = 0.0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        if self._users:
            self._restore()
        self._lock, self._users = _thread.allocate_lock(), 0

    def _restore(self) -> None:
        """An interval that the user has set meanwhile stays."""
        if sys.getswitchinterval() == self._quick:
            sys.setswitchinterval(self._usual + _ROUNDING)

    @contextmanager
    def quickly(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _QUICK_SECONDS) + _ROUNDING)
                self._quick = sys.getswitchinterval()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()


quickly = _Switching().quickly
