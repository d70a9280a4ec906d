"""The whole calls of one definition: when they are redirected, profiled, compiled and given back."""

from __future__ import annotations

import sys
import threading
import time
import weakref
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast

from ..compiler.frontend.scope import statements_of
from ..compiler.ir.context import Profile
from ..compiler.native import layout
from ..compiler.native.plans import Plan
from ..compiler.native.quick_entry import Door
from ..compiler.ops import signatures
from ..compiler.passes import recursion
from ..compiler.passes.link import Live
from ..compiler.passes.pipeline import Program, round_two
from ..compiler.reasons import Reason
from . import frames, redirection, strictness, tiering, unwinding, verdicts
from .background import BACKGROUND
from .call_region import CallRegion, Resumption
from .call_trial import Trial
from .counters import COUNTERS
from .dispatch import bind_arguments
from .entry_plans import is_same_plan, plan_for
from .generator_errors import as_cpython_raises
from .hot_spot import HotSpot
from .outcomes import Frame, HostError
from .plans import LinkedBody
from .region import Region
from .stand_ins import CHANNEL

if TYPE_CHECKING:
    from .call_site import CallSite
    from .definition import Definition

#: A function to call as bytecode instead, the result in a tuple, or the user's exception.
Answer = FunctionType | tuple[Any] | BaseException

#: Calls are interpreted until they have run this many nodes, or this many are under way at once.
_PROFILED_NODES, _PROFILED_DEPTH = 1500, 24
_PROFILED_SECONDS = 0.01
#: Calls that no plan takes, for which Python is asked: so many, and then one in so many.
_FREE_MISSES, _CALLS_PER_MISS = 100, 20
_MAX_PLANS = 4
#: A function object costs about as much to redirect as this many calls save.
_CALLS_PER_FUNCTION = 8
#: What is hot is taken to go on for this many times as long.
_EXPECTED_FUTURE = 8
#: What an exit costs the interpreter for each native frame, and for each node.
_FRAME_SECONDS, _NODE_SECONDS = 30e-6, 1e-6
#: A region is given up once its exits have cost this many times its own running time in this cell.
_BEARABLE_LOSS = 3
#: A function that lost to bytecode must be hot for this many times as long before it is tried again.
_PATIENCE_AFTER_LOSING = 32
_CURABLE = {Reason.TYPE, Reason.UNSEEN}


class _Profiling(threading.local):
    depth = 0


_profiling = _Profiling()


class CallSpot(HotSpot):
    """It is *armed* once it has proved hot. From then on its functions are redirected, unless it is off."""

    kind = "function"

    def __init__(self, definition: Definition) -> None:
        function, code = definition.scope.function, definition.code()
        assert function is not None
        assert code is not None
        super().__init__(definition, statements_of(function), lambda: definition.body.graph)
        self.is_armed = False
        #: Whether it, or a function that it names, may have a loop that deserves a region of its own.
        self.has_loops = True
        #: The sites that stopped linking their calls to it.
        self.callers: weakref.WeakSet[CallSite] = weakref.WeakSet()
        self._functions: weakref.WeakSet[FunctionType] = weakref.WeakSet()
        self._trial = Trial()
        self._door = redirection.Door(
            [
                definition.namespace,
                (),
                self._trial.words,
                self._attend,
                self._finish,
                self.session.safepoint,
            ]
        )
        self._door.open_for(code)
        #: Set while its functions are redirected only so that their loops are watched.
        self._is_for_loops = False
        self._loops_seen = -1
        self._misses = self._offers = self._profiled_nodes = 0
        self._profile_started = 0.0

    @property
    def body(self) -> LinkedBody:
        return self.definition.body

    @property
    def is_open(self) -> bool:
        return self.is_armed and not self.off and redirection.is_loaded()

    @property
    def is_due(self) -> bool:
        """Its caller will wait for the draft, so that must not come behind another."""
        if BACKGROUND.is_drafting:
            return False
        return self.seconds > self._patience and self._can_afford(_EXPECTED_FUTURE * self.seconds)

    def arm(self, at_once: bool = False) -> None:
        """From any thread. With `at_once` the caller waits for LLVM to start, which is sooner done so."""
        if self.is_armed and redirection.is_loaded():
            return
        self.is_armed = True
        self.session.sleepers.add(self)
        if at_once or redirection.is_loaded() or self.session.mode != "auto":
            self._guarded(self._open)
        else:
            BACKGROUND.submit_draft(partial(self._guarded, self._open))

    def offer(self, function: FunctionType) -> bool:
        """Take note of one of its function objects. Returns whether that is new."""
        is_new = function not in self._functions
        self._functions.add(function)
        if self.is_open:
            redirection.redirect(function)
            self._offers += is_new
            if (
                self._offers > _FREE_MISSES + self._entries / _CALLS_PER_FUNCTION
                and self.session.mode == "auto"
            ):
                self.sleep("each of its function objects is called too few times")
        return is_new

    @property
    def _entries(self) -> int:
        return sum(region.entries for region in self.regions)

    def _open(self) -> None:
        redirection.load()
        self._update()

    def _polish(self, region: Region) -> None:
        region.polish()
        self._drop_plans()

    def _drop_plans(self) -> None:
        """The next call comes to Python."""
        self._door[Door.PLANS] = ()

    def _update(self) -> None:
        """Set or restore the slots. Either way, the callers should look again."""
        for function in redirection.members(self._functions):
            (redirection.redirect if self.is_open else redirection.restore)(function)
        for site in redirection.members(self.callers):
            site.wake()

    def sleep(self, verdict: str) -> None:
        super().sleep(verdict)
        self._drop_plans()
        self._update()

    def release(self) -> None:
        """A guest's functions may still be called."""
        super().release()
        self.is_armed = self._is_for_loops = False
        self._drop_plans()
        self._update()

    def wake(self) -> None:
        super().wake()
        self._misses = self._offers = 0
        self._drop_plans()
        for region in self.regions:
            cast("CallRegion", region).mark_tally()
            region.seconds_lost = 0.0
        self.is_armed = self.is_armed and (
            bool(self.regions) or self.session.mode != "auto" or self._is_for_loops
        )
        self._update()

    def _attend(
        self, function: FunctionType, operands: tuple[Any, ...], keywords: Any, is_deep: bool
    ) -> Answer:
        base = frames.base_below(sys._getframe())
        self.session.sleepers.add(self)
        try:
            answer = frames.with_extra_depth(self._answer, function, operands, keywords, is_deep, base)
        except HostError as failure:
            return failure.error
        return self.session.copy_to_call(function, self.definition) if answer is None else answer

    def _answer(
        self,
        function: FunctionType,
        operands: tuple[Any, ...],
        keywords: Any,
        is_deep: bool,
        base: frames.Base,
    ) -> Answer | None:
        """None leaves the call to bytecode."""
        session = self.session
        if is_deep or not session.is_active or session.mode == "interpret":
            self.sleep("its calls nest too deeply" if is_deep else self.verdict)
        if session.mode == "auto" and not self._trial.is_over:
            self._try_against_bytecode()
        if not self.is_open or session.module.definition_of(function) is not self.definition:
            redirection.restore(function)
        elif self._is_for_loops:
            self._count_call_for_loops()
        elif session.lowers(self):
            return self._call(function, operands, keywords, base)
        return None

    def _try_against_bytecode(self) -> None:
        regions = cast("list[CallRegion]", self.regions)
        if not regions or any(region.is_draft or region.is_recursive for region in regions):
            return
        self._trial.step(self._entries, sum(region.seconds for region in regions))
        if self._trial.is_lost(through_sites=bool(self.callers) and not redirection.REACHES_BYTECODE):
            for region in regions:
                self.session.ledger.wasted += region.compile_seconds
                self._retire(region)
            self._patience *= _PATIENCE_AFTER_LOSING
            self._refuse("its calls were timed, and were no quicker in native code", for_now=False)

    def _count_call_for_loops(self) -> None:
        self._misses += 1
        if self._misses % _FREE_MISSES == 0:
            if self._loops_seen == self.session.loops_watched:
                self._is_for_loops = False
                self.sleep(self.verdict)
            self._loops_seen = self.session.loops_watched

    def _call(
        self, function: FunctionType, operands: tuple[Any, ...], keywords: tuple[str, ...], base: frames.Base
    ) -> Answer | None:
        arguments = bind_arguments(self.body, [function, *operands], keywords)
        if arguments is None:
            if self._miss():
                self.verdict = "graphs do not model the way that it takes its arguments"
                self._give_back()
            return None
        live = self.session.live(arguments, self.definition.scope)
        if (troubled := self.troubled) is not None:
            self.troubled = None
            self._review(troubled, live)
        while self.is_open and not self._is_for_loops:
            for region in self.regions:
                assert isinstance(region, CallRegion)
                if region.function and (resolved := region.resolve(live)):
                    plan = self._plan(region, live, resolved[0], len(operands), keywords)
                    if (answer := self._enter(region, *resolved, plan, base)) is not None:
                        return answer
            if self.regions and self.profile is None and not self._wants_another_region():
                break
            if not self._has_seen_enough():
                return self._interpret(arguments, base)
            assert self.profile is not None
            if self.compile(live, self.profile, 0.0) is None and not self.regions and self.verdict:
                self._give_back()
        return None

    def _wants_another_region(self) -> bool:
        """After a call that no region takes."""
        too_many = self._miss()
        if self._compilations < tiering.MAX_COMPILATIONS:
            return too_many or self.session.mode != "auto"
        if too_many:
            self.sleep(verdicts.UNSETTLED)
        return False

    def _miss(self) -> bool:
        """Count a call that Python had to look at. Returns whether there have been too many."""
        self._misses += 1
        return self._misses > _FREE_MISSES + self._entries / _CALLS_PER_MISS

    def _plan(self, region: CallRegion, live: Live, inputs: list[Any], count: int, keywords: Any) -> Any:
        binding = signatures.bind(self.definition.scope.function.args, count, keywords)  # type: ignore[union-attr]
        return binding is not None and plan_for(region, live, inputs, binding, count, keywords)

    def _enter(
        self, region: CallRegion, inputs: list[Any], watch: list[Any], plan: Any, base: frames.Base
    ) -> Answer | None:
        """Do what a plan would have done, and leave that plan for the next call."""
        stack, records, reports = CHANNEL.stack, CHANNEL.records, list[Any]()
        arguments = (stack, records, reports, inputs, watch, region.objects, self.session.safepoint)
        depths, plans = (len(stack), len(records)), self._door[Door.PLANS]
        is_new = not plan or not any(is_same_plan(plan, other) for other in plans)
        started, earlier = time.perf_counter(), region.seconds
        try:
            assert region.function is not None
            if (result := frames.call_above(base, region.function, arguments)) is reports:
                return None
        except BaseException as raised:
            watch.append(raised)
        region.entries += 1
        region.seconds = earlier + time.perf_counter() - started
        COUNTERS["native_entries"] += 1
        if is_new and plan:
            current = [other for other in plans if other[Plan.FUNCTION] is other[Plan.REGION].function]
            self._door[Door.PLANS] = (plan, *current[: _MAX_PLANS - 1])
        if is_new and self._miss() and region.seconds < self._misses * tiering.ENTRY_SECONDS:
            self.sleep("what it reads changes too often for calls as short as its own")
        if (
            region.is_recursive
            and self.session.mode == "auto"
            and tiering.recursion_is_too_short(region.program, *region.recent_tally())
        ):
            self.sleep("each call is too short to repay entering native code")
        if not (reports or _has_error(watch)):
            return (result,)
        inputs.clear()
        return self._resume(region, reports, watch, depths, base)

    def _finish(self, region: CallRegion, reports: list[Any], watch: list[Any], *depths: int) -> Answer:
        base = frames.base_below(sys._getframe())
        try:
            return frames.with_extra_depth(self._resume, region, reports, watch, depths, base)
        except HostError as failure:
            return failure.error

    def _resume(
        self,
        region: CallRegion,
        reports: list[Any],
        watch: list[Any],
        depths: tuple[int, ...],
        base: frames.Base,
    ) -> Answer:
        error = watch.pop() if _has_error(watch) else None
        if not reports:
            assert error is not None
            if region.crosses:
                del CHANNEL.stack[depths[0] :], CHANNEL.records[depths[1] :]
            frames.remove_own_frames(error)
            return as_cpython_raises(error)
        left, calls = region.unwound(reports)
        COUNTERS["native_exits"] += 1
        if left.reason is Reason.HANDLED and error is not None:
            unwinding.unwind(error, calls[-1], depths)
            error = None
        if error is None:
            region.note_exit(left, watch)
        watch.clear()
        if left.reason is Reason.DEEP:
            self.sleep(left.reason.value)
        resumption, count = Resumption(self.session.body_to_interpret, error), len(calls)
        del error
        # A wider region would also spare the loops that the interpreter leaves to bytecode.
        is_curable, started = left.reason in _CURABLE and not region.is_recursive, time.perf_counter()
        try:
            return (resumption.finish(calls, base),)
        finally:
            estimate = count * _FRAME_SECONDS + resumption.steps * _NODE_SECONDS
            region.note_loss(time.perf_counter() - started if is_curable else estimate)
            self.troubled = region
            self._door[Door.WORDS][: layout.WORD] = bytes(layout.WORD)

    def _review(self, region: Region, live: Live) -> None:
        if self.drop_if_outdated(region) or region not in self.regions or not region.resolve(live):
            return
        on_host = sum(count for left, count in list(region.exits.items()) if left.reason is Reason.HOST)
        _, recent_seconds, _ = cast("CallRegion", region).recent_tally()
        if 2 * on_host < region.early_exits:
            self.review(region, live, 0.0, 0.0)
        elif region.seconds_lost > max(_BEARABLE_LOSS * recent_seconds, region.compile_seconds / 4):
            self._retire(region)
            self._refuse(Reason.HOST.value, for_now=True)
        if not self.regions and self.verdict:
            self._give_back()

    def _retire(self, region: Region) -> None:
        super()._retire(region)
        self._trial.reset()
        self._drop_plans()

    def _has_seen_enough(self) -> bool:
        if self.profile is None:
            self.profile, self._profile_started = Profile(), time.perf_counter()
            self._profiled_nodes = COUNTERS["interpreted_nodes"]
            return False
        nodes = COUNTERS["interpreted_nodes"] - self._profiled_nodes
        if self.session.mode != "auto":
            return nodes > 0 or _profiling.depth > _PROFILED_DEPTH
        is_long = nodes > 0 and time.perf_counter() - self._profile_started > _PROFILED_SECONDS * (
            1 + _profiling.depth
        )
        return nodes > _PROFILED_NODES or is_long or _profiling.depth > _PROFILED_DEPTH

    def _interpret(self, arguments: list[Any], base: frames.Base) -> Answer:
        frame = Frame.at_start(self.body, arguments, self.profile)
        _profiling.depth += 1
        try:
            return (Resumption(self.session.body_to_interpret, None).finish([[frame]], base),)
        finally:
            _profiling.depth -= 1

    def _give_back(self) -> None:
        """With no region, its calls are of interest only for their loops."""
        self._is_for_loops = self.has_loops and self.session.copy_of(self.definition) is not None
        self._misses, self.off = 0, False
        if not self._is_for_loops:
            self.sleep(self.verdict)

    def _compile(self, live: Live, profile: Profile, ahead: float) -> Region | None:
        started, live = time.perf_counter(), self._informed(live)
        program = self.considered = round_two(self.body, live, profile, whole_call=True)
        strictness.check(program)
        if verdict := _lifetime_hazard(program) or (
            self.session.mode == "auto" and self._lack_of_gain(program, profile)
        ):
            self._refuse(verdict, for_now=True)
            if self.regions:
                self.sleep(verdict)
            return None
        region = CallRegion(program, profile, live)
        region.compile_seconds, self._misses = time.perf_counter() - started, 0
        # A call that began as bytecode would stay there to its end, so it waits for the draft.
        region.load(self.session.mode in tiering.DRAFTING_MODES)
        self._load_teams_if_eager(region)
        if self.session.mode == "auto":
            BACKGROUND.submit(partial(self._guarded, partial(self._polish, region)))
        self._adopt(region)
        self._trial.reset()
        return region

    def _lack_of_gain(self, program: Program, profile: Profile) -> str:
        if not self.retired and not self.regions and recursion.exits_for_host(program.graph):
            return Reason.HOST.value
        # Since then the profile has had only the ends of calls, and so overrates whatever is done there.
        if any(
            region.profile is profile and _lacks_only_paths(region)
            for region in (*self.regions, *self.retired)
        ):
            return ""
        return (
            ""
            if tiering.call_repays(program, profile, self.body.graph.body.nodes[0])
            else verdicts.TOO_LITTLE
        )


def _lacks_only_paths(region: Region) -> bool:
    """Whether it ran long enough to repay its entries, and nearly always left for a new type or path."""
    curable = sum(count for left, count in list(region.exits.items()) if left.reason in _CURABLE)
    return region.seconds > region.entries * tiering.ENTRY_SECONDS and 5 * curable >= 4 * region.early_exits


def _has_error(watch: list[Any]) -> bool:
    """What a region raised is put after its rows, which have three items each."""
    return bool(len(watch) % 3)


def _lifetime_hazard(program: Program) -> str:
    is_hazard = recursion.rebinds_mortal_parameter(program.graph)
    return "it rebinds a parameter whose object could have a finalizer" if is_hazard else ""
