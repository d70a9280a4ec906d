"""Finds, from the subscripts, the part of each array that one iteration may change.

All stores into an array must have one index that moves with the loop, at one axis. Any other use of that
array has the same index there, or a steady subscript, which is checked before each batch.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...ir import op as ops
from ...ir.graph import VARIES, Node, Value
from ...ir.types import Array
from ...ops import arrays, frame, generic, iteration
from ...ops.builtin_functions import LEN
from ...ops.refinement import REFINE
from ..lockstep.plan import is_array
from .outline import Outline, target_position
from .steady import is_integer

_MEASURES = (arrays.EXTENT, LEN, iteration.LENGTH, frame.VIRTUAL)


class DependenceError(Exception):
    """One iteration might see what another stores."""


class Run(NamedTuple):
    """A slice with no step."""

    start: Value | int | None
    stop: Value | int | None


#: What is known of the positions that an access has along one axis. None stands for any.
Subscript = Value | Run | None


class Access(NamedTuple):
    root: Value
    subscripts: tuple[Subscript, ...]
    #: Whether they are all indices so far, so that further ones follow them.
    is_open: bool = True

    def along(self, axis: int) -> Subscript:
        return self.subscripts[axis] if axis < len(self.subscripts) else None


@dataclass
class Footprint:
    """What one iteration may change of an array."""

    axis: int
    index: Value
    #: The steady index that every store has, for the other axes that have one.
    fixed: dict[int, Value]
    #: For each use beyond the iteration's own part, the subscripts of which one must keep clear of the batch.
    visits: list[dict[int, Value | Run]] = field(default_factory=list)


def is_measure(node: Node) -> bool:
    """Whether it looks at no element of an array."""
    return node.op in _MEASURES or (node.op is generic.GETATTR and not any(map(is_array, node.outputs)))


def makes_arrays(node: Node) -> bool:
    """Whether its results share no memory with any other."""
    overloads = (form.overload for form in node.forms.values())
    return all(o.whole_array and not o.borrows and not o.rebuild for o in overloads)


def arrays_in(values: list[Value]) -> Iterator[Value]:
    for value in values:
        if is_array(value):
            yield value
        elif value.node and value.is_virtual:
            yield from arrays_in([part.current for part in value.node.inputs])


def _subscripts(indices: list[Value], rank: int) -> tuple[Subscript, ...]:
    if all(map(is_integer, indices)):
        return tuple(indices)
    from ...ops.ndarray import slices  # It is loaded by now, and slow to load.

    return tuple(
        (step if is_integer(step) else None)
        if isinstance(step, Value)
        else (Run(step.start, step.stop) if step.step is None else None)
        for step in slices.parse(indices, rank) or ()
        if step is not None
    )


def _is_same(first: Subscript, second: Subscript) -> bool:
    are_constants = isinstance(first, Value) and isinstance(second, Value) and first.constant is not VARIES
    return first is second or (are_constants and first.constant == second.constant)  # type: ignore[union-attr]


class Footprints:
    def __init__(self, outline: Outline) -> None:
        self.counter, self.steady = outline.counter, outline.steady
        #: Where each view lies. An array that the iteration has made has None, and one of two has no entry.
        self._views: dict[Value, Access | None] = {}
        self._reads, self._stores = list[Access](), list[Access]()
        for node in outline.walk():
            if node not in self.steady.nodes:
                self._note(node)
        roots = dict.fromkeys(store.root for store in self._stores)
        self.written = {root: self._footprint(root) for root in roots}
        #: These must share no memory with those.
        self.read = list(dict.fromkeys(access.root for access in self._reads if access.root not in roots))

    @property
    def values(self) -> Iterator[Value]:
        """All that checking them takes."""
        yield from (*self.written, *self.read)
        for footprint in self.written.values():
            yield from (*self._terms(footprint.index), *footprint.fixed.values())
            for subscript in (subscript for visit in footprint.visits for subscript in visit.values()):
                parts = subscript if isinstance(subscript, Run) else [subscript]
                yield from (part for part in parts if isinstance(part, Value))

    def _terms(self, index: Value) -> Iterator[Value]:
        if self.steady.has(index):
            yield index
        elif index is not self.counter and index.node:
            yield from (term for operand in index.node.inputs for term in self._terms(operand))

    def _place_of(self, array: Value) -> Access | None:
        if not self.steady.has(array):
            return self._views.get(array)
        if len(array.type) > 1:
            raise DependenceError
        return Access(self.steady.first_like(array), ())

    def _note(self, node: Node) -> None:
        if is_measure(node):
            return
        is_subscript = node.op in (generic.GETITEM, generic.SETITEM, iteration.AT)
        is_store = bool(node.forms) and node.effect >= ops.Effect.WRITES
        position = target_position(node) if is_store else 0
        first = node.inputs[position] if node.inputs and is_array(node.inputs[position]) else None
        place = self._place_of(first) if first else None
        if first and place and is_subscript:
            place = self._narrowed(place, first, node.inputs[position + 1 :])
        is_view = bool(node.forms) and all(form.overload.rebuild for form in node.forms.values())
        is_view = (is_view or node.op in (frame.BOUND, REFINE)) and any(map(is_array, node.outputs))
        if first and is_view and (place or first in self._views):
            self._views[node.output] = place and place._replace(is_open=place.is_open and is_subscript)
        elif place:
            self._reads.append(place)
        if is_store:
            if place:
                self._stores.append(place)
            elif first not in self._views:
                raise DependenceError
        others = [value for n, value in enumerate(node.inputs) if n != position or not first]
        self._reads += filter(None, map(self._place_of, arrays_in(others)))
        self._note_results(node, is_view and first is not None)

    def _note_results(self, node: Node, is_view: bool) -> None:
        if is_view or node.blocks or not any(map(is_array, node.outputs)):
            return
        if not makes_arrays(node):
            raise DependenceError  # It could be any array.
        self._views |= dict.fromkeys(node.outputs)

    def _narrowed(self, place: Access, array: Value, indices: list[Value]) -> Access:
        atom = array.type[0]
        if not place.is_open or len(array.type) > 1 or not isinstance(atom, Array):
            return place._replace(is_open=False)
        subscripts = (*place.subscripts, *_subscripts(indices, atom.rank))
        return Access(place.root, subscripts, all(map(is_integer, indices)))

    def _moves_evenly(self, index: Subscript) -> bool:
        """Whether it is `a + b * counter`."""
        node = index.node if isinstance(index, Value) and is_integer(index) else None
        if index is self.counter or node is None:
            return index is self.counter
        if node.op not in (iteration.RANGE_AT, generic.ADD, generic.SUB, generic.MUL):
            return False
        moving = [value for value in node.inputs if not (is_integer(value) and self.steady.admit(value))]
        return len(moving) == 1 and self._moves_evenly(moving[0])

    def _is_steady(self, subscript: Subscript) -> bool:
        if not isinstance(subscript, Run):
            return subscript is not None and self.steady.admit(subscript)
        bounds = [bound for bound in subscript if isinstance(bound, Value)]
        return subscript != Run(None, None) and all(is_integer(v) and self.steady.admit(v) for v in bounds)

    def _footprint(self, root: Value) -> Footprint:
        first, *others = (store for store in self._stores if store.root is root)
        shared = {
            axis: index
            for axis, index in enumerate(first.subscripts)
            if isinstance(index, Value) and all(_is_same(index, other.along(axis)) for other in others)
        }
        if (axis := next((n for n, index in shared.items() if self._moves_evenly(index)), None)) is None:
            raise DependenceError
        fixed = {n: index for n, index in shared.items() if self.steady.admit(index)}
        footprint = Footprint(axis, shared[axis], fixed)
        for read in self._reads:
            if read.root is root and read.along(axis) is not footprint.index:
                telling = {n: read.along(n) for n in (axis, *fixed) if not _is_same(read.along(n), shared[n])}
                if not (visit := {n: at for n, at in telling.items() if at and self._is_steady(at)}):
                    raise DependenceError
                footprint.visits += [visit] * (visit not in footprint.visits)
        return footprint
