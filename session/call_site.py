"""What an instrumented call talks to."""

from __future__ import annotations

import sys
import time
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from ..compiler.native import layout
from .redirection import REACHES_BYTECODE, REDIRECTED

if TYPE_CHECKING:
    from .definition import Definition

_CALLS_WITHOUT_LOOPS = 100
#: A site may have several callees, so this many in a row must have nothing left to watch.
_IDLE_CALLS = 16
#: How far up the stack a recursion is looked for.
_CYCLE_FRAMES = 12
#: A recursion may have one call looked at in this time, and owe this many.
_SECONDS_PER_LOOK, _MAX_DEBT = 100e-6, 600


def is_under_way(function: FunctionType) -> bool:
    """Whether a nearby frame runs the function or its copy."""
    code, frame = function.__code__, sys._getframe(1)
    for _ in range(_CYCLE_FRAMES):
        if (caller := frame.f_back) is None:
            break
        frame, other = caller, caller.f_code
        if other.co_firstlineno == code.co_firstlineno and (other.co_name, other.co_filename) == (
            code.co_name,
            code.co_filename,
        ):
            return True
    return False


class CallSite:
    """Sends a call to native code, or to its callee's instrumented copy for as long as that leads to loops.

    Before 3.12 only a copy can reach native code. So a recursion keeps the upper levels of its tree in
    copies, as far as a small share of its time pays for them, in case it proves hot.
    """

    __slots__ = (
        "__weakref__",
        "_caller",
        "_credit",
        "_has_stars",
        "_idle",
        "_looked",
        "_room",
        "_seen",
        "_session",
        "on",
    )

    def __init__(self, caller: Definition, has_stars: bool = False) -> None:
        self._caller, self._session, self._has_stars = caller, caller.session, has_stars
        #: How many loops had been watched when it last looked, in all and in the caller.
        self._seen = (-1, 0)
        self._room = self._idle = 0
        self.wake()

    def wake(self) -> None:
        self._credit: float = _CALLS_WITHOUT_LOOPS
        #: While it rations a recursion's copies, when it last did so.
        self._looked = 0.0
        self.on = True

    def link(self, callee: Any) -> Any:
        if not self.on:
            return callee
        function = callee.__func__ if type(callee) is MethodType else callee
        if not REACHES_BYTECODE and id(function) in REDIRECTED:
            return callee if self._has_stars else partial(callee)
        self._credit -= 1
        if self._looked:
            if not self._is_in_ration():
                return callee
        elif self._credit <= 0:
            self._reconsider(function)
        return self._session.link_starred(callee) if self._has_stars else self._session.link(callee)

    def _reconsider(self, function: Any) -> None:
        session = self._session
        self.wake()
        # The loops that were watched meanwhile may all have been under other calls.
        definition, is_useful = session.module.definition_of(function), self._has_led_to_loops(function)
        self._idle = self._idle + 1 if is_useful and definition and definition.is_idle else 0
        if 0 < self._idle < _IDLE_CALLS:
            self._credit = 1
            return
        if not is_useful or self._idle:
            self._idle = 0
            session.sleepers.add(self)
            spot = definition and session.call_spot(function)
            if spot and not spot.off and not REACHES_BYTECODE and is_under_way(function):
                self._credit, self._looked, self._room = 0, time.perf_counter(), 0
            else:
                self.on = False
            if spot:
                spot.callers.add(self)
        self._seen = session.loops_watched, self._caller.loops_watched

    def _has_led_to_loops(self, function: Any) -> bool:
        """The loop around a call does not count, or linking would make it look long enough to watch."""
        in_all, own = self._session.loops_watched - self._seen[0], self._caller.loops_watched - self._seen[1]
        return in_all > own or (own > 0 and type(function) is FunctionType and is_under_way(function))

    def _is_in_ration(self) -> bool:
        """A call that is higher in the tree than the last copy may be far longer, so it always gets one."""
        now, room = time.perf_counter(), layout.calls_remaining()
        self._credit = min(self._credit + (now - self._looked) / _SECONDS_PER_LOOK, _CALLS_WITHOUT_LOOPS)
        self._looked, self.on = now, self._credit > -_MAX_DEBT
        if self._credit > 0 or room > self._room:
            self._room = room
            return True
        return False
