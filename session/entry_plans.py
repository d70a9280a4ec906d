"""Writes the plan by which native code does what `Region.resolve` has just done."""

from __future__ import annotations

import builtins
import operator
import struct
import weakref
from collections.abc import Sequence
from types import CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from ..compiler.ir.context import Body, Place
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.native import layout
from ..compiler.native.plans import Plan, Step
from ..compiler.ops import signatures
from ..compiler.passes.link import Live, read

if TYPE_CHECKING:
    from .call_region import CallRegion

Binding = Sequence[signatures.Source]


class _UnplannableError(Exception):
    pass


def plan_for(
    region: CallRegion, live: Live, inputs: list[Any], binding: Binding, count: int, keywords: tuple[str, ...]
) -> tuple[Any, ...] | None:
    """For calls with `count` operands, of which the last are `keywords`. None if only Python can do it."""
    writer = _Writer(region, live, inputs)
    try:
        writer.write(binding, count - len(keywords))
    except _UnplannableError:
        return None
    words = [count - len(keywords), len(inputs), writer.rows, region.crosses, *writer.steps]
    program = struct.pack(f"{len(words)}q", *words)
    return program, tuple(writer.table), keywords, region, region.function, region.objects, region.tally


def is_same_plan(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    """The tables may hold the user's objects, so those are compared by identity."""
    table, others = one[Plan.TABLE], other[Plan.TABLE]
    is_same_table = len(table) == len(others) and all(map(operator.is_, table, others))
    parts = (Plan.PROGRAM, Plan.KEYWORDS, Plan.REGION, Plan.FUNCTION)
    return is_same_table and all(one[part] == other[part] for part in parts)


class _Writer:
    def __init__(self, region: CallRegion, live: Live, inputs: list[Any]) -> None:
        self._region, self._live, self._inputs, self._graph = region, live, inputs, region.program.graph
        self.steps: list[int] = []
        self.table: list[Any] = []
        #: The length of the watch list so far. The rows of the written places come first.
        self.rows = 3 * len(self._graph.written)
        #: The places at which the plan takes only the object that is there now.
        self._fixed: set[Place] = set()

    def write(self, binding: Binding, positionals: int) -> None:
        for position, place in enumerate(self._graph.places):
            thing = self._inputs[position]
            if place.kind != "argument":
                self._read(place, thing)
            elif position >= len(binding):
                self._step(Step.CALLEE)
                self._closure_cell(position - len(binding))
            elif isinstance(source := binding[position], list):
                self._step(Step.STORE_REST, position, positionals - len(source))
                self._check(place, thing)
                continue
            elif isinstance(source, int):
                self._step(Step.ARGUMENT, source)
            else:
                assert isinstance(source, signatures.Default)
                self._step(Step.CALLEE)
                self._own_default(source.key)
            self._step(Step.STORE, position)
            self._check_sharing(position)
            self._check(place, thing)
        for holder, key, expected in self._region.assumed_rows():
            self._row(holder, key, expected)
        self._step(Step.END)

    def _step(self, step: Step, first: int = 0, second: int = 0) -> None:
        self.steps += (step, first, second)

    def _with(self, step: Step, thing: Any, second: int = 0) -> None:
        self._step(step, len(self.table), second)
        self.table.append(thing)

    def _weakly(self, weak: Step, strong: Step, thing: Any) -> None:
        """What cannot be weakly referred to is a library's object, an option, or a part of a class."""
        if type(thing).__weakrefoffset__:
            self._with(weak, weakref.ref(thing))
        else:
            self._with(strong, thing)

    def _watch(self, key: Any, place: Place | None = None) -> None:
        if place in self._graph.written:
            self._with(Step.WATCH, key, 3 * self._graph.written.index(place))
        else:
            self._with(Step.WATCH, key, self.rows)
            self.rows += 3

    def _row(self, holder: Any, key: Any, expected: Any) -> None:
        self._weakly(Step.REFERENT, Step.CONSTANT, holder)
        self._watch(key)
        self._weakly(Step.IS_REFERENT, Step.IS, expected)

    def _closure_cell(self, position: int) -> None:
        self._step(Step.FIELD, layout.FUNCTION_CLOSURE)
        self._step(Step.ITEM, position)

    def _own_default(self, key: int | str) -> None:
        """The call has begun, so its defaults need not stay as they are."""
        if isinstance(key, int):
            self._step(Step.FIELD, layout.FUNCTION_DEFAULTS)
            self._step(Step.ITEM, key)
        else:
            self._step(Step.FIELD, layout.FUNCTION_KEYWORD_DEFAULTS)
            self._with(Step.ENTRY, key)

    def _read(self, place: Place, thing: Any) -> None:
        kind, key = place.kind, place.key
        position = self._graph.places.index(place.parent) if place.parent else 0
        parent = self._inputs[position] if place.parent else None
        if kind == "global":
            self._with(Step.CONSTANT, place.namespace)
            self._watch(key, place)
            if not place.rebound and key not in place.namespace:
                self._with(Step.IS, UNBOUND_VALUE)
                self._with(Step.CONSTANT, vars(builtins))
                self._watch(key)
        elif kind == "attribute":
            self._step(Step.INPUT, position)
            self._step(Step.FIELD, layout.MODULE_DICTIONARY)
            self._watch(key)
        elif kind == "contents":
            self._from(position, CellType)
            self._watch(layout.CELL_CONTENTS, place)
        elif kind == "closure":
            self._from(position, FunctionType)
            self._closure_cell(key)
        elif kind == "default" and isinstance(key, int):
            self._from(position, FunctionType)
            self._watch(layout.FUNCTION_DEFAULTS)
            self._step(Step.ITEM, key)
        elif kind == "default":
            self._from(position, FunctionType)
            self._watch(layout.FUNCTION_KEYWORD_DEFAULTS)
            self._with(Step.HAS_CLASS, dict)
            self._watch(key)
        elif kind == "item":
            self._step(Step.INPUT, position)
            self._step(Step.ITEM, key)
        elif kind == "receiver" and layout.word_at(id(parent) + layout.METHOD_RECEIVER) == id(thing):
            self._from(position, type(parent))
            self._step(Step.FIELD, layout.METHOD_RECEIVER)
        else:
            self._read_by_rows(place, parent, thing)

    def _from(self, position: int, cls: type) -> None:
        self._step(Step.INPUT, position)
        self._with(Step.HAS_CLASS, cls)

    def _read_by_rows(self, place: Place, parent: Any, thing: Any) -> None:
        """Given the same parent, a place has the same object for as long as its watch rows hold."""
        if place.parent is not None and place.parent not in self._fixed:
            self._step(Step.INPUT, self._graph.places.index(place.parent))
            self._fix(place.parent, parent)
        rows: list[Any] = []
        if read(place, parent, self._live, rows) is not thing or place.rebound:
            raise _UnplannableError
        for start in range(0, len(rows), 3):
            self._row(*rows[start : start + 3])
        self._weakly(Step.REFERENT, Step.CONSTANT, thing)
        self._fixed.add(place)

    def _fix(self, place: Place, thing: Any) -> None:
        if place not in self._fixed:
            self._weakly(Step.IS_REFERENT, Step.IS, thing)
            self._fixed.add(place)

    def _check(self, place: Place, thing: Any) -> None:
        """Closures of one definition come and go, so a function is known by its code and not by identity."""
        position = self._graph.places.index(place)
        if isinstance(place.expected, Body):
            self._with(Step.HAS_CLASS, FunctionType)
            for offset, expected in zip(
                layout.FUNCTION_NAMESPACES, (thing.__globals__, vars(builtins)), strict=True
            ):
                self._step(Step.FIELD, offset)
                self._with(Step.IS, expected)
                self._step(Step.INPUT, position)
            self._watch(layout.FUNCTION_CODE)
            self._weakly(Step.IS_REFERENT, Step.IS, thing.__code__)
        elif place.expected is not None:
            if place.expected is ModuleType:
                self._with(Step.HAS_CLASS, ModuleType)
            self._fix(place, thing)

    def _check_sharing(self, position: int) -> None:
        """Cells that were one are one place. Others must stay apart only if the region assigns any."""
        thing = self._inputs[position]
        for earlier, other in enumerate(self._inputs[:position]) if type(thing) is CellType else ():
            if other is thing or (type(other) is CellType and self._graph.written):
                self._step(Step.SHARES, earlier, other is thing)
