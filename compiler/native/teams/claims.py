"""The memory that a batch of iterations may change: the proof that it is theirs alone, and its backup."""

from __future__ import annotations

import itertools
from contextlib import ExitStack

from ...ir.graph import Value
from ...ops import generic, iteration
from ..builder import BIT, I64, Reg
from ..emit import Emit
from ..layout import WORD
from ..ndarrays import are_apart, may_coincide, span
from .footprints import Footprint, Footprints, Run

#: With a batch of at most so many iterations too, no index can wrap around.
LARGEST_PACE = 1 << 24


class Claim:
    """One array's footprints, for `count` iterations from position `first`."""

    def __init__(self, e: Emit, footprints: Footprints, root: Value, first: Reg, count: Reg) -> None:
        self._e, self._footprints, self.array = e, footprints, e.natives[root]
        self._footprint: Footprint = footprints.written[root]
        axis, shape, strides = self._footprint.axis, self.array.shape, self.array.strides
        start = self._index_at(self._footprint.index, first)
        self._pace = self._index_at(self._footprint.index, first + 1) - start
        end = start + self._pace * (count - 1)
        #: The least and the greatest position, along the axes of which the batch has only a part.
        self._bounds = {axis: (e.intrinsic("smin", start, end), e.intrinsic("smax", start, end))}
        self._start, self._step = self.array.value.offset(start * strides[axis]), self._pace * strides[axis]
        for other, index in self._footprint.fixed.items():
            position = self._position(index, other)
            self._bounds[other] = position, position
            self._start = self._start.offset(position * strides[other])
        self._whole = [n for n in range(len(shape)) if n not in self._bounds]
        self._bytes = e.constant(I64, self.array.atom.element.itemsize)
        for whole in self._whole:
            self._bytes *= shape[whole]

    @property
    def room(self) -> Reg:
        """The bytes that one iteration's backup takes."""
        return (self._bytes + (WORD - 1)) & -WORD

    def _index_at(self, index: Value, position: Reg) -> Reg:
        if index is self._footprints.counter:
            return position
        if self._footprints.steady.has(index):
            return self._e.natives[index].value
        assert index.node is not None
        op, (left, right, *rest) = index.node.op, (self._index_at(v, position) for v in index.node.inputs)
        if op is iteration.RANGE_AT:
            return left + right * rest[0]
        return left.op({generic.ADD: "add", generic.SUB: "sub", generic.MUL: "mul"}[op], right)

    def _position(self, index: Value | int, axis: int) -> Reg:
        given = self._e.natives[index].value if isinstance(index, Value) else self._e.constant(I64, index)
        return (given < 0).select(given + self.array.shape[axis], given)

    def is_sound(self) -> Reg:
        """Whether the footprints lie in the array, and clear of each other and of all else that is read."""
        pace = self._pace
        holds = pace.ne(0) & (pace + LARGEST_PACE).compare("ult", 2 * LARGEST_PACE)
        holds &= ~may_coincide(self.array)
        for axis, (least, greatest) in self._bounds.items():
            holds &= (least >= 0) & (greatest < self.array.shape[axis])
        for visit in self._footprint.visits:
            is_clear = self._e.constant(BIT, False)
            for axis, subscript in visit.items():
                is_clear |= self._keeps_clear(subscript, axis)
            holds &= is_clear
        return holds

    def _keeps_clear(self, subscript: Value | Run, axis: int) -> Reg:
        least, greatest = self._bounds[axis]
        if isinstance(subscript, Value):
            position = self._position(subscript, axis)
            return (position < least) | (position > greatest)
        is_clear = self._e.constant(BIT, False)
        if subscript.start is not None:
            is_clear |= self._position(subscript.start, axis) > greatest
        if subscript.stop is not None:
            is_clear |= self._position(subscript.stop, axis) <= least
        return is_clear

    def copy(self, number: Reg, backup: Reg, puts_back: bool) -> None:
        """The footprint of the batch's iteration with this number, to its backup or from it."""
        e, array, itemsize = self._e, self.array, self.array.atom.element.itemsize
        start, done = self._start.offset(number * self._step), e.label()
        if self._whole:
            is_packed, stride = e.constant(BIT, True), e.constant(I64, itemsize)
            for axis in reversed(self._whole):
                is_packed, stride = is_packed & array.strides[axis].eq(stride), stride * array.shape[axis]
            with e.when(is_packed):
                e.move_bytes(*(start, backup) if puts_back else (backup, start), self._bytes)
                e.jump(done)
        copied = e.variable(I64, 0)
        with ExitStack() as loops:
            for axis in self._whole:
                start = start.offset(loops.enter_context(e.count(array.shape[axis])) * array.strides[axis])
            kept = backup.offset(copied.load(I64))
            target, source = (start, kept) if puts_back else (kept, start)
            target.store(source.load(f"i{8 * itemsize}", align=1), align=1)
            copied.store(copied.load(I64) + itemsize)
        e.start(done)


class Claims:
    """Those of all the arrays. The backup of one iteration starts with `head` bytes for the caller."""

    def __init__(self, e: Emit, footprints: Footprints, head: int, first: Reg, count: Reg) -> None:
        self._e, self._read = e, footprints.read
        self._claims = [Claim(e, footprints, root, first, count) for root in footprints.written]
        rooms = (claim.room for claim in self._claims)
        *self._offsets, self.room = itertools.accumulate(rooms, initial=e.constant(I64, head))

    def are_sound(self) -> Reg:
        holds = self._e.constant(BIT, True)
        spans = [span(self._e.natives[root]) for root in self._read]
        for claim in self._claims:
            own = span(claim.array)
            holds &= claim.is_sound()
            for other in spans:
                holds &= are_apart(own, other)
            spans.append(own)
        return holds

    def copy(self, number: Reg, backup: Reg, puts_back: bool = False) -> None:
        for claim, offset in zip(self._claims, self._offsets, strict=True):
            claim.copy(number, backup.offset(offset), puts_back)
