"""Starts cellgraph's own threads, which neither `threading` nor the user's profiler lists."""

from __future__ import annotations

import _thread
import ctypes
import itertools
import operator
import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from .layout import thread_state

_stop_events = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("PyThreadState_EnterTracing", ctypes.pythonapi))
#: An item for each thread of ours that is outside the user's code: these, and those of `fork` with no task.
HARMLESS: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=HARMLESS.clear)


def _work_off(holder: list[Callable[[], None]]) -> Iterator[None]:
    """A generator has its frame already. A new thread may lack the memory for one, and never reach `try`."""
    try:
        holder.pop()()
    except BaseException:
        HARMLESS.pop()
        raise
    yield


def usable_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def start_own_thread(work: Callable[[], None]) -> None:
    """Raises `RuntimeError` if no thread is to be had."""
    # From 3.12 a profiler hears every thread. A Python function that silenced this one would itself be heard.
    silence = map(_stop_events, map(operator.call, [thread_state]))
    # No bytecode runs before it is counted or after, so no other thread can find it there but uncounted.
    arrive, leave = map(HARMLESS.append, [None]), map(list.pop, [HARMLESS])
    body = itertools.chain(arrive, silence, _work_off([work]), leave)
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
