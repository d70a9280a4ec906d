"""What a marked run of statements talks to. It asks before each statement, and once after the last."""

from __future__ import annotations

import ast
import sys
from threading import get_ident
from types import FrameType
from typing import Any, NamedTuple

from . import frames
from .definition import Definition
from .guard import Thrown
from .sites import Cells
from .stretches import Start

_MAX_STATEMENTS = 32


class _Done(NamedTuple):
    """The statements after its first that a region has run ahead of the frame, and how it ended."""

    rest: range
    result: Any = None
    has_result: bool = False
    failure: Thrown | None = None


class StretchSite:
    def __init__(
        self, definition: Definition, trees: list[ast.stmt], starts: list[int], gives_value: bool
    ) -> None:
        self._session, self._length, self._gives_value = definition.session, len(trees), gives_value
        self._starts = {n: Start(definition, trees[n : n + _MAX_STATEMENTS]) for n in starts}
        self.guard = definition.session.guard
        #: Empty when there is nothing to ask. It has a record for each thread whose frame a region has
        #: run ahead of, and the key 0 while any statement is being watched.
        self.open: dict[int, _Done] = {}
        self.wake()

    @property
    def on(self) -> bool:
        return bool(self.open)

    def wake(self) -> None:
        self.open[0] = _Done(range(0))
        for start in self._starts.values():
            start.wake()

    def done(self, position: int, cells: Cells = None) -> bool:
        """Whether a region has run this statement, perhaps just now."""
        thread = get_ident()
        if thread in self.open:
            if position in self.open[thread].rest:
                return True
            del self.open[thread]
        start = self._starts.get(position)
        if start is None or not start.credit:
            return False
        if any(n < position < n + other.claimed for n, other in self._starts.items()):
            return False
        try:
            ran = self._attempt(start, sys._getframe(1), cells)
        except Exception as error:
            start.give_up()
            self._session.compiler_failed(error, start.definition, start.trees[0].lineno)
            return False
        if (failure := self.guard.pending.pop(thread, None)) is not None:
            self.open[thread] = _Done(range(position + 1, self._length), failure=failure)
        elif ran is not None:
            end = position + ran[0]
            wanted = self._gives_value and end == self._length
            self.open[thread] = _Done(range(position + 1, end), ran[1] if wanted else None, wanted)
        return thread in self.open

    def _attempt(self, start: Start, frame: FrameType, cells: Cells) -> tuple[int, Any] | None:
        session, ran = self._session, None
        session.sleepers.add(self)
        if not frames.is_near_recursion_limit() and start.is_promising(frame) and session.is_active:
            session.loops_watched += 1
            ran = start.run(frame, cells)
        else:
            start.credit = max(start.credit - 1, 0)
        # They run out in order, so from the end this is quick.
        if not any(other.credit for other in reversed(self._starts.values())):
            self.open.pop(0, None)
        return ran

    def has_ended(self) -> bool:
        """Whether a region left an error or a value for `take`."""
        thread = get_ident()
        record = self.open.get(thread)
        if record is not None and not record.has_result and record.failure is None:
            del self.open[thread]
        return thread in self.open

    def take(self) -> Any:
        record = self.open.pop(get_ident())
        if record.failure is None:
            return record.result
        self.guard.pending[get_ident()] = record.failure
        try:
            raise record.failure.error
        finally:
            del record
