"""Runs of simple statements outside loops, compiled for the sake of their operations on large arrays.

One run of such statements may be all there is, so they are compiled before it, without a profile.
"""

from __future__ import annotations

import ast
import time
from functools import cached_property
from types import FrameType
from typing import Any, NamedTuple

from ..compiler.frontend.lower import lower_stretch
from ..compiler.frontend.scope import bound_names, is_inside_try, statements_of
from ..compiler.ir import types
from ..compiler.ir.context import Profile
from ..compiler.ir.graph import Node, Origin
from ..compiler.ir.op import EXIT, LOOP
from ..compiler.ops import generic
from ..compiler.ops.frame import Ending
from ..compiler.passes.link import Live
from ..compiler.passes.pipeline import Program, round_two
from ..compiler.reasons import Reason
from . import frames, tiering, verdicts
from .definition import Definition
from .foresight import foreseen_profile, largest_array, paths_in
from .region import Region
from .sites import Cells, Site, closure_of, is_at_home
from .survey import Forecast, Survey

#: Runs without large arrays after which a statement is left alone until the next cell.
_MISSES = 4
_MAX_EXITS = 3
_OPERATORS = frozenset((*generic.BY_SYNTAX.values(), *generic.IN_PLACE.values()))


class _Extent(NamedTuple):
    statements: int
    #: Variables of a frame that is about to end. The arrays in them need never be made.
    forgotten: frozenset[str] = frozenset()


class Stretch(Site):
    """Consecutive statements that are one region."""

    kind = "statements"

    def __init__(self, start: Start, extent: _Extent) -> None:
        definition, trees = start.definition, start.trees[: extent.statements]
        super().__init__(definition, trees, lambda: lower_stretch(definition.scope, trees, extent.forgotten))
        self._start, self._extent = start, extent
        #: After a refusal, what to try in its place.
        self.instead: _Extent | None = None

    def should_profile(self, ahead: float) -> bool:
        return False

    def _compile(self, live: Live, profile: Profile, ahead: float) -> Region | None:
        started = time.perf_counter()
        program = self.considered = round_two(self.body, live, profile)
        count = self._sound_statements(program)
        if not count or not any(node.is_whole_array for node in program.graph.body.walk()):
            self.verdict = verdicts.TOO_LITTLE
            self._start.give_up()
        elif count < len(self.trees):
            self.instead = _Extent(count)
        elif mortal := self._holding_other_objects(program):
            self.instead = _Extent(count, self._extent.forgotten - mortal)
        elif self.session.mode == "auto" and not self._start.is_repaid_by(program, count):
            self.verdict = "fusing it would not repay compiling it"
        else:
            region = Region(program, profile, live)
            region.compile_seconds = time.perf_counter() - started
            self._load(region)
            self.definition.is_fused_whole = self._start.is_bulky and self._is_whole_function(program)
            return region
        return None

    def _is_whole_function(self, program: Program) -> bool:
        """Whether a loop that inlines the function can do without a profile of it."""
        if (function := self.definition.scope.function) is None:
            return False
        others = [tree for tree in statements_of(function) if tree not in self.trees]
        unforeseen = (ast.Call, ast.For, ast.While, ast.Try, ast.With)
        return not any(node.host for node in program.graph.body.walk()) and not any(
            isinstance(part, unforeseen) for tree in others for part in ast.walk(tree)
        )

    def _sound_statements(self, program: Program) -> int:
        """How many come before the first that would do better as bytecode, or with real values in hand."""
        nodes = list(program.graph.body.walk())
        unsound = [node for node in nodes if node.op is LOOP] + [
            node
            for node in program.graph.body.nodes
            if node.op is EXIT and node.attrs["reason"] != Reason.FINISHED.name
        ]
        # Nothing is known of what these give, so whatever uses it is on the host too.
        blind = [node for node in nodes if node.host and not _is_foreseen(node)]
        lost_in_callees = sum(
            node.op in _OPERATORS and any(types.ANY in value.type for value in node.inputs)
            for node in blind
            if _origin(node).context.caller and self._statement_of(node) == 0
        )
        if lost_in_callees > tiering.passes_saved(program):
            return 0  # The callee does better with stretches of its own, once it has those values.
        ends = [*map(self._statement_of, unsound), *filter(None, map(self._statement_of, blind))]
        return min(ends, default=len(self.trees))

    def _statement_of(self, node: Node) -> int:
        at = _outermost(node).node.range
        return sum((tree.lineno, tree.col_offset) <= (at.line, at.column) for tree in self.trees[1:])

    def _holding_other_objects(self, program: Program) -> set[str]:
        """The forgotten variables whose objects could have finalizers, which run in the frame's order."""
        values = _outermost(program.graph.body.nodes[-1]).context.values
        held = zip(self.definition.scope.variables, self.body.graph.body.nodes[-2].locals, strict=False)
        return {
            name
            for name, value in held
            if name in self._extent.forgotten
            for atom in values[value].current.type
            if not isinstance(atom, types.Array | types.Number)
        }

    def review(self, region: Region, live: Live, ahead: float, behind: float) -> None:
        """An exit wastes all that the region had computed, and a wider region would have no more to fuse."""
        if region.early_exits >= _MAX_EXITS and 2 * region.early_exits > region.entries:
            self._retire(region)
            self.verdict, self.definition.is_fused_whole = "it kept leaving native code", False
            self._start.give_up()


def _origin(node: Node) -> Origin:
    assert node.origin is not None
    return node.origin


def _outermost(node: Node) -> Origin:
    return [_origin(node), *_origin(node).context.callers()][-1]


def _is_foreseen(node: Node) -> bool:
    context, lowered = _origin(node)
    seen = context.profile.types if context.profile else {}
    return lowered.op in (generic.GETATTR, generic.GETITEM) and lowered.output in seen


class Start:
    """A statement at which a stretch may begin, and its account of the gains that it has forgone."""

    def __init__(self, definition: Definition, trees: list[ast.stmt]) -> None:
        self.definition, self.session, self.trees = definition, definition.session, trees
        self._stretches: dict[_Extent, Stretch] = {}
        self._forecast = Forecast()
        #: What NumPy is forecast to have spent here, and the gain on that at which to look again.
        self._forgone = self._price = 0.0
        #: How many statements round 2 last found too dear. A part of them would repay no sooner.
        self._unrepaid = 0
        self.wake()

    def wake(self) -> None:
        #: Zero while it is left alone.
        self.credit = _MISSES
        #: The forecast holds for as long as the largest array has this size.
        self._surveyed = -1
        #: Of NumPy's time. It is a bound until round 2 has shown which operations fuse.
        self._share_saved = 1.0

    def give_up(self) -> None:
        """Until the next cell, and from then until twice as much has been forgone."""
        self.credit, self._forgone, self._price = 0, 0.0, 2 * max(self._price, tiering.stretch_price())

    @cached_property
    def _paths(self) -> list[tuple[Any, ...]]:
        return list(dict.fromkeys(paths_in(self.trees[0])))

    def is_promising(self, frame: FrameType) -> bool:
        """Whether this run could gain more than entering a region costs."""
        session, names = self.session, self.definition.scope.variables
        variables = dict(zip(names, frames.read_variables(frame, names), strict=True))
        size = largest_array(self._paths, variables, self.definition.namespace)
        if size < tiering.least_elements(session.mode):
            return False
        if size != self._surveyed:
            survey = Survey(self.definition.namespace, session.module.scope_of)
            self._forecast, self._surveyed = survey.forecast(self.trees, variables), size
        return self._forecast.is_promising(session.mode, self._share_saved)

    @property
    def is_bulky(self) -> bool:
        return self._forecast.seconds > tiering.LONG_ITERATION_SECONDS

    @property
    def claimed(self) -> int:
        """How many statements it is saving up to compile."""
        return self._unrepaid if self.credit else 0

    def is_repaid_by(self, program: Program, statements: int) -> bool:
        self._share_saved = min(tiering.passes_saved(program) / self._forecast.passes, 1.0)
        self._price = max(self._price, tiering.stretch_price(program))
        if not self._forecast.is_promising("auto", self._share_saved):
            self.give_up()
        repays = self._share_saved * self._forgone > self._price
        self._unrepaid = 0 if repays else statements
        return repays

    def run(self, frame: FrameType, cells: Cells) -> tuple[int, Any] | None:
        """How many statements a region has done, and the last one's value. An error is left pending."""
        for stretch in list(self._stretches.values()):
            if stretch.regions and (done := _run(stretch, frame, cells)):
                return done
        self._forgone += self._forecast.seconds
        price = max(self._price, tiering.foreseen_stretch_price(self._forecast.size))
        if self.session.mode == "auto" and self._share_saved * self._forgone < price:
            return None
        made = self._compile(frame, cells) if self.credit else None
        return _run(made, frame, cells) if made else None

    def _compile(self, frame: FrameType, cells: Cells) -> Stretch | None:
        scope, session = self.definition.scope, self.session
        extent: _Extent | None = self._widest()
        while extent is not None:
            stretch = self._stretches.get(extent) or self._stretches.setdefault(extent, Stretch(self, extent))
            if stretch.off or not is_at_home(frame, scope) or not session.lowers(stretch):
                self.give_up()
                return None
            arguments = [*frames.read_variables(frame, scope.plain), *closure_of(cells, scope)]
            stretch.instead = None
            live = session.live(arguments, stretch.body.graph.scope)
            if stretch.compile(live, foreseen_profile(stretch.body, arguments), 0.0):
                self._forgone = 0.0
                return stretch
            if (extent := stretch.instead) and not stretch.regions:
                session.examined.discard(stretch)
        return None

    def _widest(self) -> _Extent:
        scope, trees = self.definition.scope, self.trees[: self._forecast.statements]
        body = statements_of(scope.function) if scope.function else []
        ends_frame = body and (isinstance(trees[-1], ast.Return) or trees[-1] is body[-1])
        if not ends_frame or is_inside_try(trees[-1], body):
            return _Extent(len(trees))
        return _Extent(len(trees), frozenset(bound_names(trees)).intersection(scope.plain))


def _run(stretch: Stretch, frame: FrameType, cells: Cells) -> tuple[int, Any] | None:
    outcome = stretch.take_over(frame, cells, [], 0.0, at_start=True)
    if outcome is not None and outcome.ending is Ending.CONTINUE:
        return None
    return len(stretch.trees), outcome and outcome.result
