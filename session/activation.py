"""One stay of the session in a real frame: between the interpreter, native code and the compiler."""

from __future__ import annotations

import threading
import time
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..compiler.ir.context import Profile
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.native.emit import Exit
from ..compiler.ops.frame import Ending
from ..compiler.passes.link import Live
from ..compiler.reasons import Reason
from . import frames, machines, shared_generators, tiering, unwinding
from .call_region import Resumption
from .counters import COUNTERS
from .error_state import warnings_are_inert
from .interpreter import Interpreter
from .outcomes import Frame, HostError, Outcome, host_failure
from .region import Region
from .stand_ins import CHANNEL

if TYPE_CHECKING:
    from .hot_spot import HotSpot

#: Each region under way holds some of the C stack, so deeper recursion carries on in bytecode.
MAX_NESTING = 12
#: The interpreter profiles two iterations, or one that is long or mostly the host's, and more
#: until it has run this many nodes.
_PROFILED_NODES = 400
_MAX_SHARED_GENERATORS = 4


class _Nesting(threading.local):
    def __init__(self) -> None:
        self.spots: list[HotSpot] = []


_nesting = _Nesting()


def active_spots() -> list[HotSpot]:
    """The places whose frames this thread has taken over, innermost last. The list stays up to date."""
    return _nesting.spots


class Activation:
    """It takes the variables that the code assigns out of the frame, and puts them back when it stops."""

    def __init__(
        self, spot: HotSpot, frame: FrameType, cells: tuple[Any, ...], cursor: list[Any], base: frames.Base
    ) -> None:
        self._spot, self._session, self._frame, self._base = spot, spot.session, frame, base
        self._scope = spot.body.graph.scope
        #: While control is at the loop's head, the arguments of its graph.
        self.arguments = [*frames.read_variables(frame, self._scope.plain), *cells, *cursor]
        self._stack: list[Frame] = []
        self._is_on_trial = False
        self._conversions = 0

    @property
    def is_recursive(self) -> bool:
        return self._spot in _nesting.spots

    @property
    def is_possible(self) -> bool:
        # A frame's variable cannot be unbound from outside.
        deletable = self._spot.deletable
        return len(_nesting.spots) < MAX_NESTING and not (
            deletable and deletable & self._bound_variables().keys()
        )

    def run(self, seconds_ahead: float, at_start: bool) -> Outcome:
        """An outcome of `CONTINUE` gives the loop back to bytecode. The user's errors come as `HostError`."""
        _nesting.spots += [self._spot]  # A signal could come after a call, before the `try`.
        try:
            frames.write_variables(self._frame, dict.fromkeys(self._bound_variables()))
            outcome = self._run(seconds_ahead, at_start)
            self.arguments = outcome.arguments
            return outcome
        except HostError as failure:
            self.arguments, failure.variables = failure.variables or self._salvaged(), None
            raise
        except BaseException:
            self.arguments = self._salvaged()
            raise
        finally:
            _nesting.spots.pop()
            frames.write_variables(self._frame, self._bound_variables())

    def _bound_variables(self) -> dict[str, Any]:
        values = self.arguments
        return {name: values[n] for n, name in self._spot.assigned if values[n] is not UNBOUND_VALUE}

    def _salvaged(self) -> list[Any]:
        if not self._stack:
            return self.arguments or [UNBOUND_VALUE] * len(self._scope.plain)
        root = self._stack[0]
        return [root.values.get(value, UNBOUND_VALUE) for value in root.node.locals]

    def _live(self) -> Live:
        return self._session.live(self.arguments, self._scope)

    def _run(self, ahead_at_start: float, at_start: bool) -> Outcome:
        spot, session, start = self._spot, self._session, self._position
        if session.mode == "interpret":
            return self._interpret_from_head(None)
        profile: Profile | None = None
        retried, is_strict = False, at_start
        while session.is_active and not spot.off:
            behind = (self._position - start) * spot.seconds_per_iteration
            ahead = max(ahead_at_start - behind, 0.0)
            if (troubled := spot.troubled) is not None:
                spot.troubled, profile = None, troubled.profile
                if spot.drop_if_outdated(troubled):
                    profile = None
                elif troubled in spot.regions and troubled.resolve(self._live()):
                    spot.review(troubled, self._live(), ahead, behind)
            if len(self.arguments) > len(self._scope.variables):
                machines.renew(self.arguments[-2], session.module)
            position, entered = self._position, time.perf_counter()
            outcome = next(filter(None, map(self._enter, spot.regions_to_try(is_strict))), None)
            if outcome is not None:
                retried, spot.profile = False, None
                if self._is_on_trial and self._note_pace(outcome, position, entered, ahead):
                    return outcome
            elif not spot.should_profile(ahead) or (retried and spot.waits_for_a_start(ahead)):
                break
            elif retried or (at_start and spot.is_ready_to_compile):
                region = spot.compile(self._live(), profile or spot.profile or spot.regions[0].profile, ahead)
                if region is None or region.function is None:
                    break
                retried = False
                continue
            else:
                # Types often settle after an iteration, so the regions get another try first.
                spot.profile = profile = profile or Profile()
                ordered = session.ledger.ordered
                is_promising = ahead > tiering.BULKY_MARGIN * tiering.compile_seconds()
                session.ledger.promising += is_promising
                try:
                    outcome, retried = self._profile(profile), True
                finally:
                    session.ledger.promising -= is_promising
                if outcome.ending is Ending.CONTINUE and self._converts_generators(profile):
                    spot.profile = profile = None
                    retried = False
                elif session.mode == "auto" and session.ledger.ordered > ordered and not spot.regions:
                    # A loop inside it has got a region of its own, so it must prove hot again.
                    spot.profile, spot.seconds = None, 0.0
                    return outcome
            if outcome.ending is not Ending.CONTINUE:
                return outcome
            del outcome
            at_start, is_strict = False, is_strict and spot.troubled is None
        return Outcome(Ending.CONTINUE, self.arguments)

    @property
    def _position(self) -> int:
        return self.arguments[-1] if len(self.arguments) > len(self._scope.variables) else 0

    def _note_pace(self, outcome: Outcome, position: int, entered: float, ahead: float) -> bool:
        """Returns whether it is bytecode's turn."""
        trial, forecast = self._spot.trial, self._spot.seconds_per_iteration
        if outcome.ending is Ending.CONTINUE:
            trial.note_native(self._position - position, time.perf_counter() - entered, forecast)
        elif outcome.ending is Ending.NORMAL and ahead:
            trial.note_native(ahead / forecast, time.perf_counter() - entered, forecast)
        return trial.wants_bytecode

    def _profile(self, profile: Profile) -> Outcome:
        spot, started, first = self._spot, self._session.ledger.clock(), COUNTERS["interpreted_nodes"]
        outcome = self._interpret_from_head(profile)
        seconds = self._session.ledger.clock() - started
        if spot.regions:
            spot.seconds_unmatched += seconds
        pace = min(seconds, spot.seconds_per_iteration)
        is_long = pace > tiering.LONG_ITERATION_SECONDS or tiering.waits_for_host(profile, pace)
        limit = 0 if is_long else _PROFILED_NODES
        while outcome.ending is Ending.CONTINUE and not profile.skipped:
            if COUNTERS["interpreted_nodes"] - first >= limit:
                break
            outcome = self._interpret_from_head(profile)
            limit = _PROFILED_NODES if self._session.mode == "auto" and not spot.regions else 0
        is_first = self._session.mode == "auto" and not spot.regions
        return self._explore(profile, outcome, seconds) if is_first else outcome

    def _explore(self, profile: Profile, outcome: Outcome, seconds_per_round: float) -> Outcome:
        """Look for the rarer paths of a large loop, since each that it lacks could cost a compilation."""
        ledger = self._session.ledger
        started, ordered, next_look = ledger.clock(), ledger.ordered, 0.0
        while outcome.ending is Ending.CONTINUE and ledger.ordered == ordered and not profile.ordinary:
            spent = ledger.clock() - started + seconds_per_round / 2
            if spent >= next_look:
                if spent >= (allowance := tiering.exploring_seconds(profile)):
                    break
                next_look = min(2 * spent, allowance)
            outcome = self._interpret_from_head(profile)
        return outcome

    def _converts_generators(self, profile: Profile) -> bool:
        """Those that the host had to step. If any becomes a machine, the profile is out of date."""
        addresses = list(profile.ordinary) if len(profile.ordinary) <= _MAX_SHARED_GENERATORS else []
        profile.ordinary.clear()
        if self._conversions >= _MAX_SHARED_GENERATORS:
            return False
        details = self.arguments, self._frame, self._session.module
        converted = sum(shared_generators.convert(address, *details) for address in addresses)
        self._conversions += converted
        return bool(converted)

    def _interpret_from_head(self, profile: Profile | None) -> Outcome:
        self._stack = [Frame.at_start(self._spot.body, self.arguments, profile)]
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

    def _safepoint(self, region: Region, entered: float) -> bool:
        under_way = time.perf_counter() - entered
        if region.is_draft and region.seconds + under_way > region.patience:
            self._spot.polish(region, urgent=True)
        self._spot.order_team(region, urgent=True)
        if self._is_on_trial and self._spot.trial.is_due(under_way):
            region.superseded.value = True
        return self._session.safepoint() or (region.program.lacks_backups and not warnings_are_inert())

    def _account(self, region: Region, started: float, managed: float) -> float:
        """For a run that has just ended, given the clock and the ledger at its start. Returns the clock."""
        ledger, returned = self._session.ledger, time.perf_counter()
        COUNTERS["native_entries"] += 1
        region.entries += 1
        region.seconds += returned - started - (ledger.managed - managed)
        ledger.managed = managed + returned - started
        if region.is_draft and region.seconds > region.patience:
            self._spot.polish(region, urgent=True)
        if region.teams:
            self._spot.order_team(region, urgent=True)
        return returned

    def _enter(self, region: Region) -> Outcome | None:
        """Run native code, and then the interpreter from where that left off. None if it does not fit."""
        if region.function is None or (resolved := region.resolve(self._live())) is None:
            return None
        (inputs, watch), count, report = resolved, len(self.arguments), list[Any]()
        # From here `inputs` has the only references, which native code takes over.
        self.arguments, source = inputs, region.unparked(inputs, count)
        stack, records = CHANNEL.stack, CHANNEL.records
        depths = len(stack), len(records)
        started, managed, error = time.perf_counter(), self._session.ledger.managed, None
        # Only a `for` loop has a position, by which its pace can be told.
        is_brief = self._spot.seconds_per_iteration < tiering.BRIEF_ITEM_SECONDS
        may_lose = region.crosses or (region.has_recursive_generator and is_brief)
        self._is_on_trial = may_lose and bool(source) and self._session.mode == "auto"
        region.superseded.value, safepoint = False, partial(self._safepoint, region, started)
        arguments = (stack, records, report, inputs, watch, region.objects, safepoint)
        try:
            if frames.call_above(self._base, region.function, arguments) is False:
                inputs[count - len(source) :] = source
                return None
        except BaseException as raised:
            error = raised
        try:
            calls: list[list[Frame]] = []
            state: Outcome | list[Frame]
            left: Exit | None
            if len(report) > 1:
                left, calls = region.unwound(report)
                state = calls[0]
            else:
                left, state = region.unpack(report.pop()) if report else (None, [])
            if isinstance(state, Outcome):
                self.arguments = state.arguments
            else:
                self._stack = state
            returned = self._account(region, started, managed)
            if left is None:
                assert error is not None
                raise host_failure(error, self._spot.body, depths)
            if left.reason is Reason.HANDLED and error is not None:
                unwinding.unwind(error, self._stack, depths)
                error = None
            if error is None:
                region.note_exit(left, watch)
            inputs.clear()
            watch.clear()
            if isinstance(state, Outcome):
                if error is not None:
                    raise error
                if returned - started < tiering.SHORT_RUN_SECONDS and self._session.mode == "auto":
                    self._spot.note_short_run()
                return state
            COUNTERS["native_exits"] += 1
            if calls:
                resumption, error = Resumption(self._session.body_to_interpret, error), None
                resumption.finish_inner_calls(calls, self._base)
            outcome = self._interpret(error)
        finally:
            del error
        region.note_loss(time.perf_counter() - returned, returned - started)
        self._spot.troubled = region
        return outcome
