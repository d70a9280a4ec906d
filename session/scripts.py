"""Which session serves a function that the user hands over, and the one for a process with no kernel."""

from __future__ import annotations

import _thread
import math
import os
import sys
import time
import warnings
from types import FunctionType

from . import user_files
from .modes import mode_from_environment
from .sampler import SAMPLER
from .session import SESSIONS, Session

#: A script has no cells. What a session settles until the next cell, it settles for this long.
_CELL_SECONDS = 1.0
_lock = _thread.allocate_lock()


class ScriptSession(Session):
    """It looks at nothing but the calls of `jit` functions."""

    def __init__(self) -> None:
        mode, fault = mode_from_environment()
        if fault:
            warnings.warn(f"{fault}; using {mode}", stacklevel=1)
        super().__init__(vars(sys.modules["__main__"]), mode)
        self.describe_cell = os.path.basename
        self._in_call, self._cell_began = _thread.allocate_lock(), -math.inf

    def begin_call(self) -> bool:
        """Returns whether no other call is under way, and so whether `end_call` is due."""
        if not self._in_call.acquire(blocking=False):
            return False
        if (now := time.perf_counter()) > self._cell_began + _CELL_SECONDS:
            self._cell_began = now
            self.begin_cell()
        elif self.mode == "auto" and not self.unsupported:
            SAMPLER.start(self)
        return True

    def end_call(self) -> None:
        try:
            self.end_cell()
        finally:
            self._in_call.release()


_script: list[ScriptSession] = []


def existing_session() -> Session | None:
    """The shell's, or else that of the `jit` functions."""
    return next((session for session in list(SESSIONS) if session.has_shell), None) or next(
        iter(_script), None
    )


def current_session() -> Session:
    with _lock:
        if (session := existing_session()) is None:
            _script.append(session := ScriptSession())
    return session


def owner_of(function: FunctionType) -> Session:
    """The session whose cell defined it, or else the current one."""
    for session in list(SESSIONS):
        if (definition := session.module.definition_of(function)) and definition.version:
            return session
    return current_session()


def session_for(function: FunctionType) -> Session:
    """For a function that the user hands over, whose source is then looked for wherever it may be."""
    if (session := owner_of(function)).module.definition_of(function) is None:
        user_files.count_as_users(function)
    return session
