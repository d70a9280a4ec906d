"""Sends an interrupt again when it has landed in one of the session's finalizers, which cannot pass it on.

A signal that comes during a collection waits for the first Python code, and that is often such a finalizer.
"""

from __future__ import annotations

import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from typing import Any

from ..compiler.native.own_threads import start_own_thread

_OWN_PACKAGES = {__name__.partition(".")[0], "llvmlite"}
_WEAK_CONTAINERS = {"weakref", "_weakrefset"}
#: Long enough for the finalizers that follow to have run.
_PAUSE_SECONDS = 0.002


def _is_lost_interrupt(unraisable: Any) -> bool:
    if unraisable.exc_type is not KeyboardInterrupt or unraisable.exc_traceback is None:
        return False
    frames = traceback.walk_tb(unraisable.exc_traceback)
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames]
    # `weakref.finalize` also calls functions of the user's.
    is_ours = packages[0] in _OWN_PACKAGES or _WEAK_CONTAINERS.issuperset(packages)
    return is_ours and _is_main_thread() and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class InterruptRelay:
    def __init__(self) -> None:
        self._earlier, self._is_installed = sys.unraisablehook, False
        #: Stands for the cell that the main thread is running, since an interrupt must not outlive it.
        self._cell: object | None = None

    def attach(self) -> None:
        if not self._is_installed and hasattr(signal, "pthread_kill"):
            self._earlier, sys.unraisablehook, self._is_installed = sys.unraisablehook, self, True

    def detach(self) -> None:
        self._cell = None
        if sys.unraisablehook is self:  # Otherwise a later hook still calls this one.
            sys.unraisablehook, self._is_installed = self._earlier, False

    def begin_cell(self) -> None:
        if _is_main_thread():
            self._cell = object()

    def end_cell(self) -> None:
        if _is_main_thread():
            self._cell = None

    def __call__(self, unraisable: Any) -> None:
        if self._cell is not None and _is_lost_interrupt(unraisable):
            with suppress(RuntimeError):  # No thread is to be had.
                return start_own_thread(partial(self._interrupt_soon, self._cell, threading.get_ident()))
        self._earlier(unraisable)
        return None

    def _interrupt_soon(self, cell: object, thread: int) -> None:
        time.sleep(_PAUSE_SECONDS)
        if self._cell is cell:
            signal.pthread_kill(thread, signal.SIGINT)
