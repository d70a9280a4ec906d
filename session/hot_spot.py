"""A place that may be worth compiling: its regions, and the decisions about them."""

from __future__ import annotations

import gc
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ..compiler.frontend.scope import bound_names, unbound_names
from ..compiler.ir.context import Profile
from ..compiler.ir.graph import Graph
from ..compiler.native.collector import postpone_full_collection
from ..compiler.ops import load_container_ops, load_ops
from ..compiler.passes.link import Live
from ..compiler.passes.pipeline import Program, round_two, round_two_on_scalars
from ..compiler.reasons import NumPyErrors, Reason
from . import limits, strictness, tiering, unwinding, verdicts
from .background import BACKGROUND
from .definition import Definition
from .journal import Attempt
from .loop_trial import LoopTrial
from .plans import LinkedBody
from .region import Region

if TYPE_CHECKING:
    import ast

#: In `eager` mode a region is widened after this many exits.
_EAGER_EXITS = 3
_REVIEW_SECONDS = 0.005
#: A second try at a region that cost less than this is no waste, but the usual way to learn its paths.
_SMALL_REGION_SECONDS = 0.3
_OFTEN = _PROMPT_COMPILATIONS = 3
_BARREN_ENTRIES = 12
#: For a loop around native ones in a later cell. LLVM has started by then, and works on another thread.
_RERUN_WEIGHT = 2.0
#: Of its native time, what a loop may lose by starting in a region that it has had to widen for warnings.
_STRICT_SHARE = 0.02
#: Entering for these takes about as long as compiling a small function does.
_MANY_SHORT_RUNS = 400
_REMEMBERED_ATTEMPTS = 8
#: How many times longer a place waits while a loop around it is being profiled.
_DEFERENCE = 4


class HotSpot:
    """A loop, the whole of a function's body, or a stretch of statements."""

    #: What reports call it.
    kind = ""
    #: For reports: what round 2 last made of it, and the latest tries at compiling it.
    considered: Program | None = None
    attempts: tuple[Attempt, ...] = ()
    #: Also for reports: why it was last not looked at, though it was hot.
    held_back = ""

    def __init__(self, definition: Definition, trees: list[ast.stmt], lower: Callable[[], Graph]) -> None:
        self.definition, self.session = definition, definition.session
        self.line, self.trees, self._lower = trees[0].lineno, trees, lower
        #: Newest first.
        self.regions: list[Region] = []
        self.retired: list[Region] = []
        #: Set while it runs as plain bytecode, until the next cell.
        self.off = False
        #: Why it has no region, for reports.
        self.verdict = ""
        #: Time in bytecode since the last decision, and for one iteration there.
        self.seconds = self.seconds_per_iteration = 0.0
        #: Watched runs in this cell, and their time in bytecode.
        self.runs, self.run_seconds = 0, 0.0
        #: That of the run being taken over. Where its end is unknown, nothing else shows it to be long.
        self.seconds_under_way = 0.0
        #: The region that last exited early, until it has been reviewed.
        self.troubled: Region | None = None
        #: What the interpreter has seen since the last region was made.
        self.profile: Profile | None = None
        #: Time lost on first iterations whose types no region took.
        self.seconds_unmatched = 0.0
        #: What its time in bytecode counts for, in deciding on a first region.
        self.weight = 1.0
        self._first_run = self.session.journal.run.serial
        self._patience = tiering.HOT_SECONDS
        self._compilations = self._short_runs = 0
        self._lessons = tiering.Lessons()
        self.trial = LoopTrial()

    @cached_property
    def body(self) -> LinkedBody:
        return LinkedBody(self._lower(), self.definition)

    @cached_property
    def is_too_long(self) -> bool:
        return limits.is_surely_too_long(self.trees) or len(self.body.order) > limits.MAX_VALUES

    @cached_property
    def assigned(self) -> list[tuple[int, str]]:
        """The plain variables that it may rebind, with their positions."""
        names = bound_names(self.trees)
        return [(n, name) for n, name in enumerate(self.definition.scope.plain) if name in names]

    @cached_property
    def deletable(self) -> set[str]:
        return unbound_names(self.trees)

    @property
    def is_run_once(self) -> bool:
        """Whether it is a statement of a cell that has not been run again, so that only this run can gain."""
        return False

    def sleep(self, verdict: str) -> None:
        self.off, self.verdict = True, verdict
        self.session.sleepers.add(self)

    def give_up(self, verdict: str) -> None:
        for region in self.regions:
            self._retire(region)
        self.sleep(verdict)

    def give_up_on_recursion(self) -> None:
        """Each level would leave native code and enter it again, which costs more than its bytecode."""
        self.give_up("it calls its own function")
        if self.definition.code() is not None and self.definition.is_function:
            self.definition.calls.arm(at_once=True)

    def release(self) -> None:
        """Its code can no longer be reached."""
        self.regions, self.retired, self.attempts = [], [], ()
        self.considered = self.profile = self.troubled = None
        vars(self).pop("body", None)

    def wake(self) -> None:
        self.off, self._compilations = False, 0
        self.runs, self.run_seconds = 0, 0.0

    def should_profile(self, ahead: float) -> bool:
        if self.off or any(region.function is None for region in self.regions):
            return False
        if self.session.mode != "auto":
            return True
        if self.session.ledger.is_waiting:
            return False  # That region may well cover this place's work.
        if self.session.ledger.promising and max(self.seconds, ahead) < _DEFERENCE * self._patience:
            return False  # So may that of the loop around it.
        is_rerun = self.session.journal.run.serial > self._first_run
        weight = _RERUN_WEIGHT if is_rerun and self.weight < 1 else self.weight
        weight = 1.0 if self.regions or self.retired else weight
        promising = max(weight * self.seconds, weight * ahead - tiering.compile_seconds()) > self._patience
        return promising and self._can_afford(ahead)

    def _can_afford(self, ahead: float) -> bool:
        affordable = self.session.ledger.can_afford(ahead)
        self.held_back = "" if affordable else "earlier tries at compiling had not repaid their cost"
        return affordable

    def waits_for_a_start(self, ahead: float) -> bool:
        """A short loop that runs often is compiled for the types that it starts with, such as `s = 0`."""
        often = self.session.mode == "auto" and self.runs > _OFTEN
        return often and max(ahead, self.seconds_under_way) < tiering.compile_seconds() / 4

    @property
    def is_ready_to_compile(self) -> bool:
        """Whether to compile at the start of a run, without interpreting some of it first."""
        if self.profile is not None:
            return True
        return bool(self.regions) and self.seconds_unmatched > self.regions[0].compile_seconds / 2

    def compile(
        self, live: Live, profile: Profile, ahead: float, replacing: Region | None = None
    ) -> Region | None:
        """Make a region for these values, if that should repay. It may be loading in the background."""
        if not self.regions and unwinding.must_profile_again(self, profile):
            self.profile = None
            return None
        ledger, began = self.session.ledger, time.perf_counter()
        started = began
        self.session.examined.add(self)
        self.session.sleepers.add(self)
        self._compilations += 1
        self.profile, self.seconds_unmatched = None, 0.0
        region, collecting = None, gc.isenabled()
        earlier = replacing or next(iter(self.regions or self.retired[::-1]), None)
        try:
            # Compiling makes many objects and frees few, and one full collection can cost as much again.
            gc.disable()
            # Loading takes time only once, so it says nothing of what later tries would waste.
            load_container_ops()
            started = time.perf_counter()
            is_first_loop = self.session.mode == "auto" and earlier is None and self.kind == "loop"
            early = round_two_on_scalars(self.body, self._informed(live), profile) if is_first_loop else None
            if early is None:
                load_ops()
                started = time.perf_counter()
            if self._compilations > tiering.MAX_COMPILATIONS:
                self._refuse(verdicts.UNSETTLED, for_now=False)
            elif early is not None:
                region = self._region_of(early, self._informed(live), profile, ahead, started)
            else:
                region = self._compile(live, profile, ahead)
        except RecursionError:
            self._refuse(verdicts.TOO_DEEP, for_now=False)
        except Exception as error:
            self.fail(error)
        finally:
            if collecting:
                gc.enable()
                postpone_full_collection()
            ledger.managed += time.perf_counter() - began
        if region is None:
            ledger.wasted += time.perf_counter() - started
        self._note_attempt(time.perf_counter() - began, region, earlier, replacing is not None)
        return region

    def _note_attempt(
        self, seconds: float, made: Region | None, earlier: Region | None, exited: bool
    ) -> None:
        run = self.session.journal.run.serial
        if made is not None:
            made.made_in = run
        exits = dict(earlier.exits) if earlier and (exited or earlier in self.retired) else {}
        before = earlier.program if earlier else None
        attempt = Attempt(run, seconds, self.considered, made is not None, before, exits)
        self.attempts = (*self.attempts[1 - _REMEMBERED_ATTEMPTS :], attempt)

    def _informed(self, live: Live) -> Live:
        """With what the earlier regions have shown."""
        live = replace(live, volatile=set(self._lessons.volatile))
        graphs = [region.program.graph for region in (*self.regions, *self.retired)]
        live.earlier = [{place.name: place.value.type for place in graph.places} for graph in graphs]
        relevant = (r for r in (*self.regions, *self.retired) if not r.has_replaced_class(live.namespace))
        exits = (left for region in relevant for left in list(region.exits))
        live.pools_profiles = any(left.reason in (Reason.UNSEEN, Reason.TYPE) for left in exits)
        if self._lessons.sees_infinities and live.numpy_errors is NumPyErrors.CHECK_RESULTS:
            live.numpy_errors = NumPyErrors.CHECK_EACH_OP
        return live

    def _compile(self, live: Live, profile: Profile, ahead: float) -> Region | None:
        started, live = time.perf_counter(), self._informed(live)
        return self._region_of(round_two(self.body, live, profile), live, profile, ahead, started)

    def _region_of(
        self, program: Program, live: Live, profile: Profile, ahead: float, started: float
    ) -> Region | None:
        self.considered = program
        strictness.check(program)
        if self.session.mode == "auto" and any(
            b.graph.scope is program.graph.scope for b in program.referred
        ):
            self.give_up_on_recursion()
            return None
        price = tiering.region_price(program, time.perf_counter() - started)
        share = tiering.share_saved(program, self.seconds_per_iteration)
        at_once = self.session.mode != "auto" or share * ahead > tiering.waiting_margin(program) * price
        if not at_once and share * max(ahead, self.seconds) < tiering.HOT_SECONDS / 2:
            # The first iterations may have been unlike the rest, so a loop with some gain is seen again.
            hopeful = share > tiering.LEAST_SHARE or (share > 0 and not self.verdict)
            self._refuse(verdicts.TOO_LITTLE, for_now=hopeful)
            return None
        if not at_once and self.is_run_once and 0 < share * ahead < price:
            self._refuse("it would be over before compiling had repaid", for_now=True)
            return None
        region = Region(program, profile, live)
        region.compile_seconds = time.perf_counter() - started
        if self.session.mode == "auto" and self.weight < 1 and not self.regions:
            # Most of its time is in the regions inside it, which a draft would only slow down.
            BACKGROUND.submit(partial(self._guarded, region.load))
            self._adopt(region)
            return region
        self._load(region, at_once)
        return region

    def _load(self, region: Region, at_once: bool = True) -> None:
        draft = self.session.mode in tiering.DRAFTING_MODES
        region.patience = tiering.draft_patience(region.program, self.seconds_per_iteration)
        ledger = self.session.ledger

        def load() -> None:
            try:
                region.load(draft)
                self._load_teams_if_eager(region)
            finally:
                ledger.delivered += 1

        ledger.ordered += 1
        if at_once:
            load()
        else:
            BACKGROUND.submit_draft(partial(self._guarded, load))
        self._adopt(region)

    def polish(self, region: Region, urgent: bool) -> None:
        region.patience = math.inf if urgent else region.patience

        def unless_retired() -> None:
            if region in self.regions_to_try(is_strict=True):
                region.polish()

        BACKGROUND.submit(partial(self._guarded, unless_retired), urgent)

    def _load_teams_if_eager(self, region: Region) -> None:
        for team in region.teams if self.session.mode == "eager" else ():
            region.load_team(team, insists=True)

    def order_team(self, region: Region, urgent: bool) -> None:
        """If a loop would have gained enough from running on all cores."""
        if team := region.wanted_team(tiering.TEAM_PATIENCE if urgent else tiering.NEGLIGIBLE_SECONDS / 2):
            if urgent:
                team.account.missed = 0  # So that it is ordered once. A job that waits may be dropped.
            BACKGROUND.submit(partial(self._guarded, partial(region.load_team, team)), urgent)

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            self.fail(error)

    def _adopt(self, region: Region) -> None:
        self.regions = [region, *self.regions[: tiering.MAX_REGIONS - 1]]
        self.seconds, self.verdict = 0.0, ""
        self.session.note_uses(region.program)

    def _refuse(self, verdict: str, for_now: bool) -> None:
        self._patience, self.seconds, self.verdict = 2 * self._patience, 0.0, verdict
        if not for_now and not self.regions:
            self.sleep(verdict)

    def fail(self, error: Exception) -> None:
        self.regions = [region for region in self.regions if region.function is not None]
        self.session.compiler_failed(error, self.definition, self.line)
        self._patience = math.inf
        self.sleep(f"{verdicts.FAILED}: {error!r}")

    def drop_if_outdated(self, troubled: Region) -> bool:
        """Start afresh once a class has been redefined.

        Widening would keep an arm for each dead version, until there was no room for the live one.
        """
        if troubled not in self.regions or not troubled.has_replaced_class(self.definition.namespace):
            return False
        self._retire(troubled)
        self.seconds += 2 * self._patience
        return True

    def review(self, region: Region, live: Live, ahead: float, behind: float) -> None:
        """Replace a region that keeps exiting with a wider one, or give it up.

        `behind` is what bytecode would have spent on the iterations that are done.
        """
        exits, lost, eager = region.early_exits, region.seconds_lost, self.session.mode != "auto"
        # Whatever it gained on earlier data, it gains nothing on these.
        outgrown = region.barren_entries >= _BARREN_ENTRIES
        bearable = _REVIEW_SECONDS if outgrown else max(_REVIEW_SECONDS, 0.1 * region.seconds)
        if exits < _EAGER_EXITS if eager else lost < bearable:
            return
        futile = eager or outgrown or region.seconds < exits * tiering.ENTRY_SECONDS
        expected_loss = lost * max(1.0, ahead / behind if behind and exits > 1 else 0.0)
        if not futile and expected_loss < region.compile_seconds:
            return
        self._lessons.learn(region.exits, region.changed_names)
        region.seconds_lost = 0.0
        if futile:
            self._retire(region)
            # So that the loops inside a large one do not each make the same mistake meanwhile.
            self.session.ledger.wasted += max(region.compile_seconds - _SMALL_REGION_SECONDS, 0.0)
        spent = sum(other.compile_seconds for other in self.retired[-self._compilations :])
        is_dear = self._compilations >= _PROMPT_COMPILATIONS and spent > ahead / 2
        # Around loops that have regions of their own, there was little to gain in the first place.
        if futile and not eager and (is_dear or self.weight < 1):
            # Bytecode carries on until it has taken long enough to pay for another try.
            self._patience, self.seconds = max(self._patience, 2 * spent), 0.0
            self.verdict = "it kept leaving native code, and had not yet run long enough for another try"
            return
        self.seconds += tiering.HOT_SECONDS
        if wider := self.compile(live, region.profile, ahead, replacing=region):
            wider.stricter = (region.stricter or region) if region.has_mostly_warned else None
            self._retire(region)

    def regions_to_try(self, is_strict: bool) -> list[Region]:
        """Warnings may have come from one run's data, so a run starts without the crossings for them."""
        strict = [
            stricter
            for region in self.regions
            if is_strict
            and (stricter := region.stricter)
            and stricter.seconds_lost < _REVIEW_SECONDS + _STRICT_SHARE * (region.seconds + stricter.seconds)
        ]
        return strict + self.regions

    def note_short_run(self) -> None:
        """Entering a region costs as much as such a run, but a whole call is entered without Python."""
        self._short_runs += 1
        if (
            self._short_runs % _MANY_SHORT_RUNS == 0
            and self.definition.is_function
            and self.definition.code()
        ):
            self.definition.calls.arm()

    def _retire(self, region: Region) -> None:
        if region in self.regions:
            self.regions = [other for other in self.regions if other is not region]
            self.retired = [*self.retired[1 - tiering.MAX_REGIONS :], region]
