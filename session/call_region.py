"""The region of a whole call, and how the interpreter finishes a call that has left it."""

from __future__ import annotations

import operator
import struct
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ..compiler.ir.context import Profile
from ..compiler.native import functools_layout
from ..compiler.native.layout import WORD, in_clearing_order
from ..compiler.native.region import Translation
from ..compiler.native.whole_calls import translate_with_calls
from ..compiler.passes.link import Live
from ..compiler.passes.pipeline import Program
from ..compiler.passes.recursion import self_calls
from . import frames, unwinding
from .crossing import native_crossing
from .interpreter import Interpreter
from .outcomes import Frame, HostError
from .plans import LinkedBody
from .region import Region

_TALLY = struct.Struct("qqq")


class CallRegion(Region):
    def __init__(self, program: Program, profile: Profile, live: Live) -> None:
        #: Entries, nanoseconds and the fuel that a recursion has used, where native code can add to them.
        self.tally = bytearray(_TALLY.size)
        self.mark_tally()
        super().__init__(program, profile, live)
        self.is_recursive = bool(self_calls(program.graph))

    def _translate(self) -> Translation:
        program = self.program
        return translate_with_calls(program.graph, native_crossing, program.numpy_errors, self.tally)

    def mark_tally(self) -> None:
        self._mark = _TALLY.unpack(self.tally)

    def recent_tally(self) -> tuple[int, float, int]:
        """Entries, seconds and fuel since the mark."""
        entries, nanoseconds, fuel = map(operator.sub, _TALLY.unpack(self.tally), self._mark)
        return entries, nanoseconds / 1e9, fuel

    @property
    def entries(self) -> int:
        return _TALLY.unpack(self.tally)[0]

    @entries.setter
    def entries(self, count: int) -> None:
        struct.pack_into("q", self.tally, 0, count)

    @property
    def seconds(self) -> float:
        return _TALLY.unpack(self.tally)[1] / 1e9

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        struct.pack_into("q", self.tally, WORD, int(seconds * 1e9))


class _Waiting(Interpreter):
    """Frames whose innermost is in the middle of a call."""

    def wait_for(self, work: Callable[[], Any], resumed: list[Frame]) -> None:
        """Do the call's work above stand-ins for all the frames, and give its result to the innermost."""
        frame = resumed[-1]
        miss, frame.miss = frame.miss, None
        results = [self._host("caller", [work])]
        if miss is not None:
            functools_layout.remember(miss[0], tuple(miss[1:]), results[0])
            miss.clear()
        self._go(frame, frame.body.plans[frame.node].edges[0], results)


class Resumption:
    """Runs a stack of calls to its end.

    The interpreter makes stand-ins for all of its frames each time it needs the host. So the outer half of a
    deep stack waits as stand-ins while the inner half is finished, and so on within each half.
    """

    def __init__(self, body_of: Callable[[Any], LinkedBody | None], error: BaseException | None) -> None:
        self._body_of, self._error = body_of, error
        self.steps = 0

    def finish(self, calls: list[list[Frame]], base: frames.Base) -> Any:
        """The user's errors come as `HostError`."""
        self.finish_inner_calls(calls, base)
        return self._finish_last(calls, base)

    def finish_inner_calls(self, calls: list[list[Frame]], base: frames.Base) -> None:
        """Leave only the outermost, which is ready to carry on."""
        while len(calls) > 1:
            inner = calls[len(calls) // 2 :]
            del calls[len(calls) // 2 :]
            waiting = [frame for call in calls for frame in call]
            misses = sum(frame.miss is not None for frame in waiting)
            try:
                _Waiting(waiting, base, self._body_of, False).wait_for(
                    partial(self._finish_inner, inner, misses), calls[-1]
                )
            except unwinding.Unwound:
                remaining = set(map(id, waiting))
                for call in calls:
                    call[:] = [frame for frame in call if id(frame) in remaining]
                calls[:] = filter(None, calls)

    def _finish_last(self, calls: list[list[Frame]], base: frames.Base) -> Any:
        stack, error, self._error = calls.pop(), self._error, None
        interpreter = Interpreter(stack, base, self._body_of, False)
        try:
            outcome = interpreter.run() if error is None else interpreter.throw(error)
        finally:
            self.steps += interpreter.steps
            del error
        variables = [*reversed(in_clearing_order(outcome.arguments))]
        outcome.arguments.clear()
        stack[0].values.clear()
        while variables:
            variables.pop()
        return outcome.result

    def _finish_inner(self, calls: list[list[Frame]], misses: int) -> Any:
        """The `misses` that wait below would each have had a cache's own call under way."""
        base, in_c = frames.base_below(sys._getframe()), functools_layout.c_calls_field()
        levels, c_levels = (misses * cost for cost in functools_layout.cost_of_a_level())
        in_c.value -= c_levels
        try:
            return frames.with_extra_depth(self.finish, calls, base._replace(depth=base.depth + levels))
        except HostError as failure:
            return frames.reraise(failure.error)
        finally:
            in_c.value += c_levels
