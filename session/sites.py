"""What an instrumented loop talks to, and how any site takes over its frame. Cold code runs these too."""

from __future__ import annotations

import ast
import itertools
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from threading import get_ident
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..compiler.frontend.lower import lower_loop
from ..compiler.frontend.scope import Loop, Scope, in_frame, is_inside_try, statements_of
from ..compiler.ir.types import IMMUTABLE_CLASS
from ..compiler.ops import recipes
from ..compiler.ops.frame import Ending
from . import frames, machines, progress, tiering, verdicts
from .activation import Activation
from .counters import COUNTERS
from .guard import Thrown
from .hot_spot import HotSpot
from .outcomes import HostError, Outcome

if TYPE_CHECKING:
    from .definition import Definition

Cells = Callable[[], Any] | None
#: Bytecode runs in chunks of about this long, between which the session looks at the loop.
_CHUNK_SECONDS = 0.5e-3
_MAX_CHUNK = 8192
#: Items of short sequences that pass unwatched between two watched runs of an innermost loop.
_UNWATCHED_ITEMS = 400
#: Even on the smallest arrays, a step of a few operations takes longer.
_SCALAR_SECONDS = 1.5e-6
_SHORT_RUNS = 48
_MANY_ITEMS = 100
#: The time in bytecode that pays for a try in which no region fits.
_RETRY_SECONDS = 50 * tiering.ENTRY_SECONDS
#: After so many such tries in a row, only one short run in so many starts with another.
_FREE_MISSES, _RUNS_PER_MISS = 8, 31
#: A first item that took longer than this did not spend most of it on linking its callees.
_LINKING_SECONDS = 0.012


def closure_of(cells: Cells, scope: Scope) -> tuple[Any, ...]:
    closure = dict(zip(cells.__code__.co_freevars, cells.__closure__ or (), strict=True)) if cells else {}
    return tuple(closure[name] for name in scope.cells)


def is_at_home(frame: FrameType, scope: Scope) -> bool:
    """Whether the frame has the namespaces that graphs of `scope` use. Under `exec` it may have others."""
    return frame.f_globals is scope.namespace and (
        scope.function is not None or frame.f_locals is scope.namespace
    )


class Site(HotSpot):
    """Takes over a real frame, and then tells the frame's own code how things ended."""

    def __init__(self, *details: Any) -> None:
        super().__init__(*details)
        self.guard = self.session.guard
        self.pending = self.guard.pending

    @property
    def on(self) -> bool:
        return not self.off

    def take_over(
        self, frame: FrameType, cells: Cells, cursor: list[Any], ahead: float, at_start: bool
    ) -> Outcome | None:
        """None means that the user's code raised, and that `pending` has the exception."""
        scope, declined = self.definition.scope, Outcome(Ending.CONTINUE, cursor)
        if not is_at_home(frame, scope) or not self.session.is_active or not self.session.lowers(self):
            return declined
        activation = Activation(self, frame, closure_of(cells, scope), cursor, frames.base_below(frame))
        if activation.is_recursive and self.session.mode == "auto":
            self.give_up_on_recursion()
        if self.off:
            return declined
        if not activation.is_possible:
            self.held_back = "it may delete a variable that had a value, or lies inside many compiled loops"
            return declined
        try:
            return activation.run(ahead, at_start)
        except HostError as failure:
            error = failure.error
            # Tracebacks also show `f_lineno`: the line that failed, unless a clause has run since.
            roots = statements_of(scope.function) if scope.function else [self.definition.statement]
            if is_inside_try(self.trees[0], roots):
                frames.return_to_real_frame(error, frame)
            self.pending[get_ident()] = Thrown(error, error.__traceback__, error.__context__)
            return None

    def returned(self) -> bool:
        pending = self.pending.get(get_ident())
        if type(pending) is Thrown:
            try:
                raise pending.error
            finally:
                del pending
        return pending is not None and pending.ending is Ending.RETURN

    def take(self) -> Any:
        return self.pending.pop(get_ident()).result


class LoopSite(Site):
    kind = "loop"
    #: What a `while` loop iterates over.
    ticks = itertools.repeat(())

    def __init__(self, definition: Definition, tree: Loop, innermost: bool) -> None:
        super().__init__(definition, [tree], lambda: lower_loop(definition.scope, tree))
        self.is_while, self.innermost = isinstance(tree, ast.While), innermost
        #: The ending that the frame must hear of in order to run or skip an `else` clause.
        self.notable = (Ending.NORMAL if self.is_while else Ending.BREAK) if tree.orelse else None
        #: The items that may still pass unwatched, and the run of a cell in which that was granted.
        self._unwatched, self._watched_in = 0, -1
        #: After finding no region that fits in mid-run, it next tries there when `run_seconds` reaches this.
        self.next_try = 0.0
        #: How many tries in a row have found none.
        self.misses = 0
        top_level = definition.scope.function is None and isinstance(definition.statement, ast.Module)
        self._is_statement = top_level and tree in ast.iter_child_nodes(definition.statement)
        #: Unlike `runs`, this counts those of earlier cells too.
        self._all_runs = 0

    @property
    def is_run_once(self) -> bool:
        return self._is_statement and self._all_runs == 1

    def ends_too_soon(self, ahead: float) -> bool:
        """Whether a first run would be over before compiling had repaid. Its time counts towards the next."""
        if self.innermost and self._all_runs == 1 and self.seconds_per_iteration > tiering.BULKY_SECONDS:
            return ahead < tiering.BULKY_MARGIN * tiering.compile_seconds()
        return self.is_run_once and ahead < tiering.compile_seconds()

    @cached_property
    def stepped(self) -> list[str]:
        """The variables that it loops over or hands to a call, which may hold generators."""
        nodes = list(in_frame(self.trees))
        parts = [node.iter for node in nodes if isinstance(node, ast.For)]
        parts += [argument for node in nodes if isinstance(node, ast.Call) for argument in node.args]
        return list({part.id: None for part in parts if isinstance(part, ast.Name)})

    def wake(self) -> None:
        super().wake()
        self.next_try, self.misses = 0.0, 0

    def is_resting(self, at_start: bool, expected: float) -> bool:
        """Whether it is too soon to try its regions again. A start may fit where a later step did not."""
        if not at_start:
            return self.run_seconds < self.next_try
        return self.misses > _FREE_MISSES and expected < _RETRY_SECONDS and self.runs % _RUNS_PER_MISS > 0

    def watch(self, iterable: Any, cells: Cells) -> Iterable[Any]:
        cls = type(iterable)
        if self.innermost and (
            cls is list or cls is tuple or (cls is range and not iterable[_UNWATCHED_ITEMS:])
        ):
            self._unwatched -= len(iterable) + 4
            # Another cell may give the same few iterations far larger arrays.
            is_short = len(iterable) * self.seconds_per_iteration < tiering.ENTRY_SECONDS
            if self._unwatched > 0 and is_short and self._watched_in == self.session.journal.run.serial:
                return iterable
        holder = [iterable]
        del iterable
        recipe = None if self.off else progress.recipe_of(holder)
        return self.resume(recipes.Parked(recipe) if recipe else _iterator(holder[0]), 0, cells)

    def resume(self, source: Any, position: int, cells: Cells) -> Iterable[Any]:
        session = self.session
        if session.mode == "auto":
            self._unwatched, self._watched_in = _UNWATCHED_ITEMS, session.journal.run.serial
            self.runs += 1
            self._all_runs += 1
            if (
                self.runs > _SHORT_RUNS
                and self.run_seconds < self.runs * tiering.ENTRY_SECONDS
                and not self.off
            ):
                self.sleep(verdicts.TOO_SHORT)
        if self.off or frames.is_near_recursion_limit():
            return source.iterator(position) if type(source) is recipes.Parked else source
        session.loops_watched += 1
        self.definition.loops_watched += 1
        return itertools.chain.from_iterable(_Feed(self, source, position, cells))

    def complete(self) -> None:
        self.pending[get_ident()] = Outcome(Ending.NORMAL, [])

    def broke(self) -> bool:
        return self.pending.pop(get_ident(), None) is not None

    completed = broke


def _iterator(iterable: Any) -> Iterator[Any]:
    cls = type(iterable)
    fixed = type(cls) is type and cls.__flags__ & IMMUTABLE_CLASS and cls is not memoryview
    if fixed and cls.__module__ in ("builtins", "itertools") and "__iter__" in vars(cls):
        return iter(iterable)
    if cls is deque or cls is defaultdict or (cls is Counter and Counter.__iter__ is dict.__iter__):
        return iter(iterable)
    # This leaves `__iter__` to be called from the user's frame.
    return itertools.chain(iterable)


class _Feed:
    """One run of a loop. It deals out the items in chunks, and between chunks may take the loop over."""

    def __init__(self, site: LoopSite, source: Any, position: int, cells: Cells) -> None:
        self._site, self._source, self._position, self._cells = site, source, position, cells
        self._chunk, self._started, self._seconds = 0, 0.0, 0.0
        #: What an iteration took in the latest chunk.
        self._pace = 0.0
        self._managed, self._delivered, self._entries, self._ordered = 0.0, 0, 0, 0
        self._items: Iterator[Any] | None = None
        #: Emptied, without running any Python, when the items run out.
        self._unfinished: list[None] = [None]

    def __iter__(self) -> _Feed:
        return self

    def __next__(self) -> Iterator[Any]:
        site = self._site
        if self._chunk:
            self._account()
        if self._unfinished and not site.off and self._is_worth_taking_over():
            self._take_over(sys._getframe(1))
        if not self._unfinished:
            raise StopIteration
        source = self._source
        iterator: Iterator[Any] = (
            source.iterator(self._position) if type(source) is recipes.Parked else source
        )
        if site.off:
            self._unfinished.clear()
            self._chunk = 0
            return iterator
        if self._items is None:
            self._items = itertools.chain(iterator, iter(self._unfinished.pop, None))
        fitting = int(_CHUNK_SECONDS / max(site.seconds_per_iteration, self._pace, 1e-9))
        # An iteration may be long until one has been timed, or if it works on arrays, which may have grown.
        least = 16 if site.innermost and 0 < site.seconds_per_iteration < _SCALAR_SECONDS else 1
        self._chunk = max(min(max(self._chunk * 4, least), fitting, _MAX_CHUNK), 1)
        ledger = site.session.ledger
        self._started, self._managed, self._delivered = ledger.clock(), ledger.managed, ledger.delivered
        self._entries, self._ordered = COUNTERS["native_entries"], ledger.ordered
        return itertools.islice(self._items, self._chunk)

    def _account(self) -> None:
        site, ledger = self._site, self._site.session.ledger
        seconds = max(ledger.clock() - self._started, 0.0)
        self._seconds += seconds
        site.seconds += seconds
        site.run_seconds += seconds
        ledger.observed += seconds
        is_first = not site.seconds_per_iteration
        if self._unfinished:
            self._position += self._chunk
            # One chunk may have been preempted, so the figure rises only by steps, unless two agree.
            ceiling, self._pace = max(2 * site.seconds_per_iteration, self._pace), seconds / self._chunk
            site.seconds_per_iteration = min(self._pace, ceiling or seconds)
        managed = ledger.managed - self._managed
        is_on_trial = site.trial.wants_bytecode and self._unfinished
        if is_on_trial and site.trial.note_bytecode(self._chunk, seconds + managed):
            site.give_up("with its crossings it was timed, and found slower than bytecode")
        # A try at compiling that was refused has also taken managed time.
        has_regions_inside = COUNTERS["native_entries"] > self._entries or ledger.ordered > self._ordered
        is_mostly_native = managed > seconds and has_regions_inside
        site.weight = tiering.AROUND_NATIVE_SHARE if is_mostly_native else 1.0
        if self._delivered != ledger.delivered and not site.regions:
            # Something inside it has gone native, so its time so far says nothing of what is left to gain.
            self._seconds = site.seconds = 0.0
        if is_first and seconds < _LINKING_SECONDS and (self._ahead() or 0) > _MANY_ITEMS * seconds:
            # The first item also paid for linking its callees, and one more is a small price for the truth.
            self._seconds = site.seconds = 0.0
        ledger.give_way()

    def _ahead(self) -> float | None:
        if type(self._source) is not recipes.Parked or recipes.generator_in(self._source):
            return None
        return recipes.items_left(self._source, self._position) * self._site.seconds_per_iteration

    def _is_worth_taking_over(self) -> bool:
        site, ahead = self._site, self._ahead()
        if site.session.mode != "auto":
            return True
        expected = max(self._seconds, site.run_seconds / max(site.runs, 1)) if ahead is None else ahead
        if max(expected, site.seconds_per_iteration * (ahead is None)) < 1.5 * tiering.ENTRY_SECONDS:
            return False
        if site.is_resting(self._chunk == 0, expected):
            return False
        if site.regions:
            return not site.trial.wants_bytecode
        if ahead is not None and site.ends_too_soon(ahead):
            return False
        # With a profile in hand it waits for the start of a run, unless this one turns out long.
        waiting = site.profile is not None and self._seconds < tiering.HOT_SECONDS
        forecast = ahead if ahead and self._seconds > tiering.SAMPLE_SECONDS else 0.0
        return (self._chunk == 0 if waiting else self._chunk > 0) and site.should_profile(forecast)

    def _use_machines(self, frame: FrameType) -> None:
        site, module = self._site, self._site.session.module
        holder, self._source, self._items = [self._source], None, None
        if is_at_home(frame, site.definition.scope):
            machines.convert_variables(frame, site.definition.scope, site.stepped, holder, module)
        self._source = machines.with_machine(holder, module)

    def _take_over(self, frame: FrameType) -> None:
        site, entries = self._site, COUNTERS["native_entries"]
        self._use_machines(frame)
        site.seconds_under_way = self._seconds
        cursor = [] if site.is_while else [self._source, self._position]
        outcome = site.take_over(frame, self._cells, cursor, self._ahead() or 0.0, at_start=self._chunk == 0)
        if COUNTERS["native_entries"] > entries:
            site.run_seconds += 2 * tiering.ENTRY_SECONDS
            site.misses = 0
        elif site.regions:
            site.misses += 1
            if self._chunk:
                site.next_try = site.run_seconds + _RETRY_SECONDS
        if outcome is not None and outcome.ending is Ending.CONTINUE:
            if cursor:
                self._source, self._position = outcome.arguments[-2:]
                self._items = None
            return
        self._unfinished.clear()
        if outcome is not None and outcome.ending in (Ending.RETURN, site.notable):
            outcome.arguments = []
            site.pending[get_ident()] = outcome
