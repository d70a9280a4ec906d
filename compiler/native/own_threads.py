"""Starts cellgraph's own threads, which neither `threading` nor the user's profiler lists."""

from __future__ import annotations

import _thread
import ctypes
import itertools
import operator
import os
from collections import deque
from collections.abc import Callable
from functools import partial

_thread_state = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThreadState_Get", ctypes.pythonapi))
_stop_events = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("PyThreadState_EnterTracing", ctypes.pythonapi))
#: How many threads of ours are outside the user's code: these, and those of `fork` that have no task.
HARMLESS = ctypes.c_int64()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(setattr, HARMLESS, "value", 0))


def count_harmless(change: int) -> None:
    HARMLESS.value += change


def run_counted(change: int, work: Callable[[], None]) -> None:
    count_harmless(change)
    try:
        work()
    finally:
        count_harmless(-change)


def usable_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def start_own_thread(work: Callable[[], None]) -> None:
    """Raises `RuntimeError` if no thread is to be had."""
    # From 3.12 a profiler hears every thread. A Python function that silenced this one would itself be heard.
    silence = map(_stop_events, map(operator.call, [_thread_state]))
    body = itertools.chain(silence, map(run_counted, [1], [work]))
    # The stack size that the user has set may be too small for LLVM. One call of C clears it, starts the
    # thread and puts it back, so that no other thread or signal handler comes in between.
    chosen = list[int]()
    clear = map(chosen.append, map(_thread.stack_size, [0]))
    start = map(operator.call, [partial(_thread.start_new_thread, list, (body,))])
    restore = map(_thread.stack_size, chosen)
    try:
        deque(itertools.chain(clear, start, restore), 0)
    finally:
        deque(restore, 0)
