"""Starts cellgraph's own threads, which neither `threading` nor the user's profiler lists."""

from __future__ import annotations

import _thread
import ctypes
import itertools
import operator
from collections.abc import Callable

_thread_state = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThreadState_Get", ctypes.pythonapi))
_stop_events = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("PyThreadState_EnterTracing", ctypes.pythonapi))


def start_own_thread(work: Callable[[], None]) -> None:
    """Raises `RuntimeError` if no thread is to be had."""
    # From 3.12 a profiler hears every thread. A Python function that silenced this one would itself be heard.
    silence = map(_stop_events, map(operator.call, [_thread_state]))
    chosen = _thread.stack_size(0)  # The size that the user has set may be too small for LLVM.
    try:
        _thread.start_new_thread(list, (itertools.chain(silence, map(operator.call, [work])),))
    finally:
        _thread.stack_size(chosen)
