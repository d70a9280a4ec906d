"""Sends an interrupt again when it has landed in one of the session's finalizers, which cannot pass it on.

A signal that comes during a collection waits for the first Python code, and that is often such a finalizer.
"""

from __future__ import annotations

import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from ..compiler.native.own_threads import start_own_thread

_FINALIZING_PACKAGES = (__name__.partition(".")[0], "llvmlite", "weakref", "_weakrefset")
#: Long enough for the finalizers that follow to have run.
_PAUSE_SECONDS = 0.002


def _interrupt_soon() -> None:
    time.sleep(_PAUSE_SECONDS)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _is_lost_interrupt(unraisable: Any) -> bool:
    if unraisable.exc_type is not KeyboardInterrupt or unraisable.exc_traceback is None:
        return False
    module = str(unraisable.exc_traceback.tb_frame.f_globals.get("__name__"))
    is_ours = module.partition(".")[0] in _FINALIZING_PACKAGES
    return is_ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler


class InterruptRelay:
    _earlier: Any = None

    def attach(self) -> None:
        if self._earlier is None:  # Otherwise a later hook still calls this one.
            self._earlier, sys.unraisablehook = sys.unraisablehook, self

    def detach(self) -> None:
        if sys.unraisablehook is self:
            sys.unraisablehook, self._earlier = self._earlier, None

    def __call__(self, unraisable: Any) -> None:
        if _is_lost_interrupt(unraisable):
            with suppress(RuntimeError):  # No thread is to be had.
                return start_own_thread(_interrupt_soon)
        self._earlier(unraisable)
        return None
