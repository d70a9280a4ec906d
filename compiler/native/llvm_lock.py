"""Gives threads their turns at LLVM, and keeps it off the main one and out of the way of a fork."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from .own_threads import start_own_thread

P = ParamSpec("P")
T = TypeVar("T")
LOCK = threading.RLock()
#: Held in place of `LOCK` by a thread that optimises a module, with nothing that another could be using.
ASIDE = threading.RLock()
#: In the order that they may be waited for. The last is llvmlite's own, which any thread takes to free code.
_locks: list[Any] = [ASIDE, LOCK]


@contextmanager
def standing_aside(is_wanted: bool) -> Iterator[bool]:
    """For a holder of `LOCK`. Gives whether it has let go of that, which one thread at a time can."""
    if not is_wanted or not ASIDE.acquire(blocking=False):
        yield False
        return
    LOCK.release()
    try:
        yield True
    finally:
        ASIDE.release()
        LOCK.acquire()


def hold_across_forks(llvmlites_lock: Any) -> None:
    _locks[2:] = [llvmlites_lock]


def _on_each_lock(action: str) -> None:
    for lock in _locks:  # The last may be added while this waits for the first.
        getattr(lock, action)()


@atexit.register
def _wait_for_llvm() -> None:
    """An interrupted caller leaves its thread at work."""
    with ASIDE, LOCK:
        pass


if hasattr(os, "register_at_fork"):
    # A child must not inherit LLVM in the middle of another thread's work.
    os.register_at_fork(
        before=partial(_on_each_lock, "acquire"),
        after_in_parent=partial(_on_each_lock, "release"),
        after_in_child=partial(_on_each_lock, "_at_fork_reinit"),
    )


def off_the_main_thread(work: Callable[P, T]) -> Callable[P, T]:
    """There a signal would wait for LLVM, or be swallowed by one of llvmlite's finalizers."""

    @wraps(work)
    def delegated(*arguments: P.args, **keywords: P.kwargs) -> T:
        if threading.get_ident() != threading.main_thread().ident:
            return work(*arguments, **keywords)
        outcome: list[Any] = []
        (busy := threading.Lock()).acquire()

        def run() -> None:
            try:
                outcome[:] = work(*arguments, **keywords), None
            except BaseException as error:
                outcome[:] = None, error
            busy.release()

        try:
            start_own_thread(run)
        except RuntimeError:
            run()
        busy.acquire()
        if outcome[1] is not None:
            raise outcome.pop()
        return outcome[0]

    return delegated
