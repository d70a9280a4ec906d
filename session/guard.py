"""What an instrumented frame has yet to act on, and the mending of tracebacks as an error leaves it."""

from __future__ import annotations

import sys
from threading import get_ident
from types import TracebackType
from typing import Any, NamedTuple

from . import frames
from .generator_errors import hide_lazy_library


class Thrown(NamedTuple):
    """The user's error as a stand-in left it. Raising it again from the real frame adds to both fields."""

    error: BaseException
    traceback: TracebackType | None
    context: BaseException | None


class Guard:
    """Stands around instrumented code, which hands it each exception by `repair` or by `with`."""

    def __init__(self) -> None:
        #: By thread: an `Outcome` or a `Thrown`. No instrumented code runs between its arrival and its use.
        self.pending: dict[int, Any] = {}

    __enter__ = bool  # A builtin, so that entering costs no frame.

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.repair()

    def repair(self) -> None:
        error, pending = sys.exception(), self.pending.pop(get_ident(), None)
        assert error is not None
        if type(pending) is Thrown and pending.error is error:
            # The traceback already has this frame, at the line that failed.
            frames.set_traceback(error, pending.traceback)
            frames.set_context(error, pending.context)
            return
        hide_lazy_library(error)
        outer = error.__traceback__
        if outer and outer.tb_next and frames.is_ours(outer.tb_next.tb_frame):
            frames.keep_users_frames(error, outer.tb_frame.f_globals)
