"""A place that may be worth compiling: its regions, and the decisions about them."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..compiler.frontend.scope import bound_names, unbound_names
from ..compiler.ir.context import Profile
from ..compiler.ir.graph import Graph
from ..compiler.passes.link import Live
from ..compiler.passes.pipeline import Program, round_two
from ..compiler.reasons import NumPyErrors
from . import frames, tiering
from .module import Definition, LinkedBody
from .region import Region

if TYPE_CHECKING:
    import ast

#: In `eager` mode a region is widened after this many exits.
_EAGER_EXITS = 3
_REVIEW_SECONDS = 0.005


class HotSpot:
    """A loop, or the whole of a function's body."""

    def __init__(self, definition: Definition, trees: list[ast.stmt], lower: Callable[[], Graph]) -> None:
        self.definition, self.session = definition, definition.session
        self.line, self._trees, self._lower = trees[0].lineno, trees, lower
        #: Newest first.
        self.regions: list[Region] = []
        self.retired: list[Region] = []
        #: Set while it runs as plain bytecode, until the next cell.
        self.off = False
        #: Why it has no region, for reports.
        self.verdict = ""
        #: Time in bytecode since the last decision, and for one iteration there.
        self.seconds = self.seconds_per_iteration = 0.0
        self._patience = tiering.HOT_SECONDS
        self._compilations = 0
        self._lessons = tiering.Lessons()

    @cached_property
    def body(self) -> LinkedBody:
        return LinkedBody(self._lower(), self.definition)

    @cached_property
    def assigned(self) -> set[str]:
        return set(bound_names(self._trees))

    @cached_property
    def deletable(self) -> set[str]:
        return unbound_names(self._trees)

    def sleep(self, verdict: str) -> None:
        self.off, self.verdict = True, verdict
        self.session.sleepers.add(self)

    def wake(self) -> None:
        self.off, self._compilations = False, 0

    def seconds_ahead(self, at_start: float | None, iterations: int) -> float | None:
        return None if at_start is None else at_start - iterations * self.seconds_per_iteration

    def should_profile(self, ahead: float | None) -> bool:
        if self.off or any(region.function is None for region in self.regions):
            return False
        if self.session.mode != "auto":
            return True
        promising = self.seconds > self._patience or (ahead or 0) > max(
            self._patience, 1.5 * tiering.compile_seconds()
        )
        return promising and self.session.ledger.can_afford(ahead or 0)

    def compile(self, live: Live, profile: Profile | None, ahead: float | None) -> bool:
        """Make a region for these values if that should repay. Returns whether one is ready."""
        ledger, started = self.session.ledger, time.perf_counter()
        self.session.examined.add(self)
        if self._compilations >= tiering.MAX_COMPILATIONS:
            self.sleep("its types or paths kept changing")
            return False
        self._compilations += 1
        self.session.sleepers.add(self)
        try:
            ready = self._compile(live, profile, ahead, started)
        except Exception as error:
            if not frames.is_own_fault(error):
                raise
            self.fail(error)
            return False
        finally:
            ledger.managed += time.perf_counter() - started
        if self.off:
            ledger.wasted += time.perf_counter() - started
        return ready

    def _compile(self, live: Live, profile: Profile | None, ahead: float | None, started: float) -> bool:
        live = replace(live, volatile=set(self._lessons.volatile))
        if self._lessons.sees_infinities and live.numpy_errors is NumPyErrors.CHECK_RESULTS:
            live.numpy_errors = NumPyErrors.CHECK_EACH_OP
        program = round_two(self.body, live, profile)
        at_once = self.session.mode != "auto" or self._gain(
            program, ahead or 0
        ) > 1.5 * tiering.compile_seconds(program)
        if not at_once and self._gain(program, max(ahead or 0, self.seconds)) < 0.3 * tiering.HOT_SECONDS:
            self._patience, self.seconds = 2 * self._patience, 0.0
            self.sleep("too little of its work would be native")
            return False
        region = Region(program, profile or Profile(), live)
        region.compile_seconds = time.perf_counter() - started
        if at_once:
            region.load()
        else:
            region.load_in_background(self.fail)
        self.regions = [region, *self.regions[: tiering.MAX_REGIONS - 1]]
        self.seconds, self.verdict = 0.0, ""
        self.session.partition_on_their_own(program.referred)
        return at_once

    def _gain(self, program: Program, seconds: float) -> float:
        """What native code would save of `seconds` in bytecode."""
        return seconds * min(tiering.estimate(program).gain / max(self.seconds_per_iteration, 1e-9), 0.95)

    def fail(self, error: Exception) -> None:
        self.regions = [region for region in self.regions if region.function is not None]
        self._patience = float("inf")
        self.sleep(f"the compiler failed: {error!r}")
        self.session.compiler_failed(error, self.definition, self.line)

    def review(self, region: Region, live: Live, ahead: float | None) -> bool:
        """After an exit, widen a region that keeps exiting. Returns whether to stay out of bytecode."""
        exits, eager = region.early_exits, self.session.mode != "auto"
        if (
            exits < _EAGER_EXITS
            if eager
            else region.seconds_lost < max(_REVIEW_SECONDS, 0.1 * region.seconds)
        ):
            return True
        futile = eager or region.seconds < exits * tiering.ENTRY_SECONDS
        if (
            not futile
            and region.seconds_lost * (1 + (ahead or 0) / 50 / region.seconds) < 2 * region.compile_seconds
        ):
            return True
        self._lessons.learn(region.exits, region.changed_names)
        self.regions = [other for other in self.regions if other is not region]
        self.retired = [*self.retired[-tiering.MAX_REGIONS :], region]
        self.seconds += tiering.HOT_SECONDS
        return self.compile(live, region.profile, ahead)
