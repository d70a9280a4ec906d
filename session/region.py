"""A compiled region: the guards on its entry, and the frames that it leaves on exit."""

from __future__ import annotations

import ctypes
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any, cast

from ..compiler.ir import types
from ..compiler.ir.context import Body, Pinned, Place, Profile, Satisfying
from ..compiler.ir.op import RETURN, Op
from ..compiler.native import functools_layout, jit, layout
from ..compiler.native.emit import EXIT_BITS, Exit
from ..compiler.native.lockstep.gang import UnsuitedError
from ..compiler.native.region import Translation, translate
from ..compiler.native.teams import batch, privacy, record
from ..compiler.native.teams.team import Team
from ..compiler.native.whole_calls import translate_with_calls
from ..compiler.ops import library, recipes
from ..compiler.ops.frame import Ending
from ..compiler.ops.generic import CALL
from ..compiler.passes.link import Live, contents_of, read
from ..compiler.passes.pipeline import Program
from ..compiler.reasons import Reason
from .counters import COUNTERS
from .crossing import native_crossing
from .error_state import error_state_variable, numpy_errors_now, warnings_are_inert
from .outcomes import Frame, Outcome
from .plans import LinkedBody
from .tiering import ENTRY_SECONDS, TEAM_SHARE, has_recursive_generator


def _is_as_expected(place: Place, thing: Any, live: Live, watch: list[Any]) -> bool:
    expected = place.expected
    if isinstance(expected, Body):
        if type(thing) is not FunctionType:
            return False
        watch += (thing, layout.FUNCTION_CODE, thing.__code__)
        return live.body_of(thing) is expected
    if isinstance(expected, Op):
        return (library.identify(thing) or library.identify_bound(thing)) is expected
    if isinstance(expected, Pinned | Satisfying):
        return expected.admits(thing)
    if expected is ModuleType:
        return type(thing) is ModuleType and vars(thing) is not live.namespace
    return type(thing) is recipes.Parked and recipes.shape_of(thing) == expected


class Region:
    """It holds no user object: whatever it works on is looked up again at each entry."""

    def __init__(self, program: Program, profile: Profile, live: Live) -> None:
        self.program, self.profile = program, profile
        graph = program.graph
        self.module, self._exits, self.teams = self._translate()
        #: None until LLVM has finished.
        self.function: Callable[..., Any] | None = None
        self.is_draft = False
        #: Makes the present code leave at its loop's head.
        self.superseded = ctypes.c_bool()
        self.crosses = any(node.host for node in graph.body.walk())
        self.has_recursive_generator = has_recursive_generator(program)
        self.module.can_be_stopped = self.crosses or self.has_recursive_generator
        #: The time in its draft after which polishing cannot wait until the kernel is idle.
        self.patience = math.inf
        rows = {place: 3 * row for row, place in enumerate(graph.written)}
        #: The places to read or check on entry, each with its position, its parent's, and its watch row.
        self._lookups = [
            (position, place, graph.places.index(place.parent) if place.parent else None, rows.get(place))
            for position, place in enumerate(graph.places)
            if place.kind != "argument" or place.expected is not None
        ]
        nodes = list(graph.walk_all())
        self._assumptions = {form.overload.assumes for node in nodes for form in node.forms.values()} - {None}
        self._assumptions |= {warnings_are_inert} if program.lacks_backups else set()
        watched = (row for node in nodes for form in node.forms.values() for row in form.overload.watches())
        self._watched = [
            item for row in {(id(row[0]), row[1]): row for row in watched}.values() for item in row
        ]
        atoms = {atom for node in nodes for value in (*node.inputs, *node.outputs) for atom in value.type}
        uses_numpy = any(isinstance(atom, types.Array) or getattr(atom, "char", "") for atom in atoms)
        self._numpy_errors = numpy_errors_now() if uses_numpy else None
        classes = (place for place in graph.places if place.kind == "class")
        #: The classes that it was made for and that a global then named.
        self._named_classes = [place for place in classes if live.namespace.get(place.name) is place.key()]
        self._cells: list[int] = []
        self._sharing: list[int] = []
        resolved = self.resolve(live)
        if resolved is None:
            assert threading.active_count() > 1, "a region must accept the values that it was made for"
            self._assumptions = {bool}  # Another thread rebound something meanwhile, so it is never entered.
        else:
            self._cells = [position for position, thing in enumerate(resolved[0]) if type(thing) is CellType]
            self._sharing = self._sharing_of(resolved[0])
        self.objects = tuple(self.module.objects)
        self.entries = 0
        self.seconds = self.compile_seconds = 0.0
        #: Time spent finishing iterations after exits, and the names that host code was seen to rebind.
        self.seconds_lost = 0.0
        self.changed_names: set[str] = set()
        #: How many entries in a row have left almost at once.
        self.barren_entries = 0
        #: For reports: all the time lost, which reviews do not reset, and the `CellRun` that made it.
        self.seconds_after_exits, self.made_in = 0.0, 0
        self.exits: Counter[Exit] = Counter()
        #: The region that it replaced, if that left mostly for NumPy's warnings.
        self.stricter: Region | None = None

    def _translate(self) -> Translation:
        write = translate_with_calls if self.program.graph.subroutines else translate
        return write(self.program.graph, native_crossing, self.program.numpy_errors)

    def load(self, draft: bool = False) -> None:
        started = time.perf_counter()
        function, self.is_draft = jit.load(self.module, draft, self.superseded)
        self.function = function
        self.compile_seconds += time.perf_counter() - started
        COUNTERS["regions_compiled"] += 1

    def polish(self) -> None:
        """Replace a draft with optimised code. A run that is under way moves over at its loop's head."""
        if self.is_draft:
            old, new = self.superseded, ctypes.c_bool()
            self.function = jit.load(self.module, False, new).function
            self.is_draft, self.superseded, old.value = False, new, True

    def wanted_team(self, seconds: float) -> Team | None:
        """The outermost that has been missed for so long, and for a fair share of the region's time."""
        least = max(seconds, TEAM_SHARE * self.seconds) * 1e9
        wanted = (team for team in self.teams if team.account.missed > least)
        return next((team for team in wanted if not team.is_requested), None)

    def load_team(self, team: Team, insists: bool = False) -> None:
        if team.is_requested:
            return
        team.is_requested = True
        try:
            module = batch.module_for(team)
        except UnsuitedError:
            team.account.not_before = types.INT64_MAX // 2
            return
        library = jit.load_exports(module)
        privacy.count_bystanders()
        team.library = library, module.objects
        team.account.run, team.account.insists = library[record.RUN], insists
        for other in self.teams:
            other.account.missed = 0  # This one may leave them little to do.

    def _sharing_of(self, inputs: list[Any]) -> list[int]:
        addresses = [id(inputs[position]) for position in self._cells]
        return list(map(addresses.index, addresses))

    def resolve(self, live: Live) -> tuple[list[Any], list[Any]] | None:
        """The inputs and the watch rows, if the live bindings are the ones that it was made for."""
        inputs: list[Any] = list(live.arguments)
        watch: list[Any] = [None] * (3 * len(self.program.graph.written))
        for position, place, parent, row in self._lookups:
            if position == len(inputs):
                inputs.append(read(place, None if parent is None else inputs[parent], live, watch))
            if row is not None:
                watch[row : row + 3] = watch[-3:]
                del watch[-3:]
            if place.expected is not None and not _is_as_expected(place, inputs[position], live, watch):
                return None
        if self._numpy_errors is not None:
            if numpy_errors_now() is not self._numpy_errors:
                return None
            watch += (variable := error_state_variable(), None, variable.get())
        watch += self._watched
        if self._cells and self._sharing_of(inputs) != self._sharing:
            return None
        return (inputs, watch) if all(holds() for holds in self._assumptions if holds) else None

    def has_replaced_class(self, namespace: dict[str, Any]) -> bool:
        return any(namespace.get(place.name) is not place.key() for place in self._named_classes)

    def assumed_rows(self) -> list[tuple[Any, ...]]:
        """The watch rows that belong to no place."""
        rows = list(zip(self._watched[::3], self._watched[1::3], self._watched[2::3], strict=True))
        if self._numpy_errors is not None:
            rows.append((variable := error_state_variable(), None, variable.get()))
        return rows

    def unpack(self, report: tuple[Any, ...]) -> tuple[Exit, Outcome | list[Frame]]:
        """What native code reported: how it finished, or the frames for the interpreter to carry on in."""
        detail, number = divmod(report[0], 1 << EXIT_BITS)
        left = self._exits[number]
        stack = [
            Frame(
                cast("LinkedBody", context.body),
                node,
                {v: report[1 + n] for v, n in live},
                context.profile,
                context.manner,
            )
            for (context, node), live in left.checkpoint.attrs["_frames"]
        ]
        if left.reason is Reason.UPDATED:
            contexts = [at.context for at, _ in left.checkpoint.attrs["_frames"]]
            stack[contexts.index(left.origin.context)].update = left.origin.node, detail
        if left.reason.is_early or self.program.graph.is_call:
            return left, stack
        if left.reason is Reason.SUPERSEDED:
            return left, stack[0].at_head()
        node, values = stack[0].node, stack[0].values
        variables, last = [values[value] for value in node.locals], values[node.inputs[-1]]
        if node.op is RETURN:
            return left, Outcome(Ending.RETURN, variables, last)
        return left, Outcome(Ending.NORMAL if last else Ending.BREAK, variables)

    def unwound(self, reports: list[tuple[Any, ...]]) -> tuple[Exit, list[list[Frame]]]:
        """Why it left, and the frames of each native call, outermost first. It empties `reports`."""
        calls: list[list[Frame]] = []
        while reports:
            if calls:
                waiting = calls[-1][-1]
                operands = [waiting.values[value] for value in waiting.node.inputs]
                if waiting.node.op is CALL and type(operands[0]) is functools_layout.CacheWrapper:
                    functools_layout.count_miss(operands[0])
                    waiting.miss = operands
                for value in waiting.body.plans[waiting.node].consumed:
                    del waiting.values[value]
            left, stack = self.unpack(reports.pop())
            assert isinstance(stack, list)
            calls.append(stack)
        return left, calls

    def unparked(self, inputs: list[Any], count: int) -> list[Any]:
        """Give a region that steps a real iterator one. Returns what was there, with its position."""
        graph = self.program.graph
        cursor = inputs[len(graph.scope.variables) : count]
        if cursor and type(cursor[0]) is recipes.Parked and graph.places[count - 2].expected is None:
            inputs[count - 2] = cursor[0].iterator(cursor[1])
        return cursor

    def note_exit(self, left: Exit, watch: list[Any]) -> None:
        self.exits[left] += 1
        if left.reason is not Reason.CHANGED:
            return
        for holder, key, expected in zip(watch[::3], watch[1::3], watch[2::3], strict=True):
            if type(key) is str and holder.get(key, types.UNBOUND_VALUE) is not expected:
                self.changed_names.add(key)
            elif type(holder) is CellType and contents_of(holder) is not expected:
                self.changed_names.update(
                    place.name for place in self.program.graph.places if place.kind == "contents"
                )

    def note_loss(self, seconds: float, native_seconds: float = math.inf) -> None:
        self.barren_entries = (self.barren_entries + 1) * (native_seconds < max(seconds / 4, ENTRY_SECONDS))
        self.seconds_lost += seconds
        self.seconds_after_exits += seconds

    @property
    def has_mostly_warned(self) -> bool:
        warned = (Reason.WARNING, Reason.UPDATED, Reason.NOT_FINITE)
        return 2 * sum(n for left, n in list(self.exits.items()) if left.reason in warned) > self.early_exits

    @property
    def early_exits(self) -> int:
        exits = [(left.reason, count) for left, count in list(self.exits.items())]
        return sum(count for reason, count in exits if reason.is_early and reason is not Reason.FORCED)
