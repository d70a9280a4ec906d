"""One stay of the session in a real frame: between the interpreter, native code and the compiler."""

from __future__ import annotations

import threading
import time
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..compiler.ir.context import Profile
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.native import layout
from ..compiler.ops import iteration
from ..compiler.ops.frame import Ending
from ..compiler.passes.link import Live
from ..compiler.reasons import Reason
from . import frames
from .counters import COUNTERS
from .interpreter import Frame, HostError, Interpreter, Outcome, host_failure
from .region import Region
from .stand_ins import CHANNEL

if TYPE_CHECKING:
    from .hot_spot import HotSpot

#: Each region under way holds some of the C stack, so deeper recursion carries on in bytecode.
MAX_NESTING = 12
#: The interpreter profiles at least two iterations, and then more until it has run this many nodes.
_PROFILED_NODES = 400


class _Nesting(threading.local):
    depth = 0


_nesting = _Nesting()


class Activation:
    """It takes the variables that the code assigns out of the frame, and puts them back when it stops."""

    def __init__(self, spot: HotSpot, frame: FrameType, cells: tuple[Any, ...], cursor: list[Any]) -> None:
        self._spot, self._session, self._frame = spot, spot.session, frame
        self._scope = spot.body.graph.scope
        self._base = layout.frame_data(frame.f_back)
        #: While control is at the loop's head, the arguments of its graph.
        self.arguments = [*frames.read_variables(frame, self._scope.plain), *cells, *cursor]
        self._assigned = [
            (position, name) for position, name in enumerate(self._scope.plain) if name in spot.assigned
        ]
        self._stack: list[Frame] = []

    @property
    def is_possible(self) -> bool:
        # A frame's variable cannot be unbound from outside.
        deletable = (
            self.arguments[position] for position, name in self._assigned if name in self._spot.deletable
        )
        return _nesting.depth < MAX_NESTING and all(value is UNBOUND_VALUE for value in deletable)

    def run(self, seconds_ahead: float | None) -> Outcome:
        """An outcome of `CONTINUE` gives the loop back to bytecode. Raises `HostError` for the user's errors."""
        _nesting.depth += 1
        try:
            self._put_back([None] * len(self.arguments))
            outcome = self._run(seconds_ahead)
            self.arguments = outcome.arguments
            return outcome
        except HostError as failure:
            self.arguments, failure.variables = failure.variables or self._salvaged(), None
            raise
        except BaseException:
            self.arguments = self._salvaged()
            raise
        finally:
            _nesting.depth -= 1
            self._put_back(self.arguments, final=True)

    def _put_back(self, values: list[Any], final: bool = False) -> None:
        source = values if final else self.arguments
        frames.write_variables(
            self._frame, {name: values[n] for n, name in self._assigned if source[n] is not UNBOUND_VALUE}
        )

    def _salvaged(self) -> list[Any]:
        if not self._stack:
            return self.arguments or [UNBOUND_VALUE] * len(self._scope.plain)
        root = self._stack[0]
        return [root.values.get(value, UNBOUND_VALUE) for value in root.node.locals]

    def _live(self) -> Live:
        return self._session.live(self.arguments)

    def _run(self, seconds_ahead: float | None) -> Outcome:
        spot, session = self._spot, self._session
        if session.mode == "interpret":
            return self._interpret_from_head(None)
        profile, start = None, self._position
        while session.is_active:
            outcome = None
            for region in spot.regions:
                if (outcome := self._enter(region)) is not None:
                    profile = region.profile
                    break
            ahead = spot.seconds_ahead(seconds_ahead, self._position - start) if self.arguments else None
            if outcome is None:
                if not spot.should_profile(ahead):
                    break
                outcome = self._profile(profile := profile or Profile())
                if outcome.ending is Ending.CONTINUE and not spot.compile(self._live(), profile, ahead):
                    break
            elif outcome.ending is Ending.CONTINUE and not spot.review(region, self._live(), ahead):
                break
            if outcome.ending is not Ending.CONTINUE:
                return outcome
        return Outcome(Ending.CONTINUE, self.arguments)

    @property
    def _position(self) -> int:
        return self.arguments[-1] if len(self.arguments) > len(self._scope.variables) else 0

    def _profile(self, profile: Profile) -> Outcome:
        if self._spot.body.graph.loop is None:
            # A call cannot be entered halfway, so this one is interpreted for the sake of the next.
            self._spot.compile(self._live(), None, None)
            return Outcome(Ending.NORMAL, self.arguments)
        budget = 0 if self._session.mode == "eager" else _PROFILED_NODES
        first = COUNTERS["interpreted_nodes"]
        outcome = self._interpret_from_head(profile)
        again = COUNTERS["interpreted_nodes"] - first < _PROFILED_NODES and not profile.skipped
        while outcome.ending is Ending.CONTINUE and again:
            outcome = self._interpret_from_head(profile)
            again = COUNTERS["interpreted_nodes"] - first < budget
        return outcome

    def _interpret_from_head(self, profile: Profile | None) -> Outcome:
        graph = self._spot.body.graph
        values = dict(zip(graph.params, self.arguments, strict=True))
        self._stack = [Frame(self._spot.body, graph.body.nodes[0], values, profile)]
        self.arguments.clear()
        return self._interpret()

    def _interpret(self, error: BaseException | None = None) -> Outcome:
        session = self._session
        interpreter = Interpreter(
            self._stack, self._base, session.body_to_interpret, session.mode == "interpret"
        )
        outcome: Outcome = interpreter.run() if error is None else interpreter.throw(error)
        self.arguments, self._stack = outcome.arguments, []
        return outcome

    def _enter(self, region: Region) -> Outcome | None:
        """Run native code, and then the interpreter from where that left off. None if the region does not fit."""
        if region.function is None or (resolved := region.resolve(self._live())) is None:
            return None
        inputs, watch = resolved
        count, report = len(self.arguments), list[Any]()
        if count > len(self._scope.variables) and region.program.graph.places[count - 2].expected is None:
            if type(source := inputs[count - 2]) is iteration.Parked:
                inputs[count - 2] = source.iterator(inputs[count - 1])
        # From here `inputs` has the only references, which native code takes over.
        self.arguments = inputs
        stack, records = CHANNEL.stack, CHANNEL.records
        depths, ledger = (len(stack), len(records)), self._session.ledger
        arguments = (stack, records, report, inputs, watch, region.objects, self._session.safepoint)
        started, managed, error = time.perf_counter(), ledger.managed, None
        try:
            if frames.call_above(self._base, region.function, arguments) is False:
                del inputs[count:]
                return None
        except BaseException as raised:
            error = raised
        seconds = time.perf_counter() - started
        COUNTERS["native_entries"] += 1
        region.entries, region.seconds, ledger.managed = (
            region.entries + 1,
            region.seconds + seconds,
            managed + seconds,
        )
        try:
            if not report:
                assert error is not None
                raise host_failure(error, self._spot.body, depths)
            left, self._stack = region.unpack(report.pop())
            region.exits[left] += 1
            if left.reason is Reason.CHANGED:
                region.note_changes(watch)
            inputs.clear()
            watch.clear()
            started = time.perf_counter()
            outcome = self._interpret(error)
        finally:
            del error
        if left.reason is not Reason.FINISHED:
            COUNTERS["native_exits"] += 1
            region.seconds_lost += time.perf_counter() - started
        return outcome
