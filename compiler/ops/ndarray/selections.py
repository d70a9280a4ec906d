"""The elements that masks and index arrays choose, and copying to and from them."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import types
from ...native import ndarrays, objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import known, size_of, times
from ...native.values import Native
from ...reasons import Reason
from ..sequences import wrapped_index
from .gather_loops import Move, any_outside, move_rows
from .gather_plans import INTP, LIST_SCRATCH, Plan
from .masks import count_of
from .slices import sliced
from .walks import runs

#: The scratch array that holds the keys as byte offsets.
OFFSETS = 0


def broadcast_strides(e: Emit, array: Native, shape: Sequence[Reg]) -> list[Reg]:
    """The strides that broadcast the array to a shape. Leaves the region if there are none."""
    strides = [e.constant(I64, 0)] * (len(shape) - array.atom.rank)
    for extent, stride, wanted in zip(array.shape, array.strides, shape[len(strides) :], strict=True):
        if extent.name != wanted.name and known(extent) != 1:
            e.exit_if(extent.ne(wanted) & extent.ne(1))
        strides.append(stride if (known(extent) or 0) > 1 else extent.eq(1).select(0, stride))
    return strides


def expect_c_order(e: Emit, array: Native) -> None:
    """NumPy follows the order in which an index array lies in memory. Only C order is followed here."""
    for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        for later_extent, later in zip(array.shape[axis + 1 :], array.strides[axis + 1 :], strict=True):
            e.exit_if((extent > 1) & (later_extent > 1) & stride.ne(0) & (abs(stride) < abs(later)))


class Selection:
    """The elements that a plan chooses. No store happens before every index has been checked."""

    def __init__(self, e: Emit, array: Native, plan: Plan, counts_mask: bool = True) -> None:
        self.e, self.plan = e, plan
        self.view = sliced(e, array, plan.steps, plan.view)
        self.keys = [key.read(e) for key in plan.keys]
        self._extents = [self.view.shape[axis] for axis in plan.keyed]
        self._strides = [self.view.strides[axis] for axis in plan.keyed]
        self.row_shape = [self.view.shape[axis] for axis in plan.others]
        self.row_strides = [self.view.strides[axis] for axis in plan.others]
        if self.row_shape:
            e.exit_if(size_of(self.row_shape).eq(0))
        if plan.by_mask:
            for extent, wanted in zip(self.keys[0].shape, self._extents, strict=True):
                e.exit_if(extent.ne(wanted))
            self.key_shape = [count_of(e, self.keys[0]) if counts_mask else size_of(self._extents)]
            return
        self.key_shape = self._broadcast()
        self._key_strides = [broadcast_strides(e, key, self.key_shape) for key in self.keys]
        if plan.is_tiny:
            self._starts = self._tiny_starts()
        elif self._reads_key_in_place:
            self._table = self.keys[0].value, self._key_strides[0], self._extents[0], self._strides[0]
        else:
            self._merge_keys()

    @property
    def shape(self) -> list[Reg]:
        return [*self.key_shape, *self.row_shape]

    @property
    def _reads_key_in_place(self) -> bool:
        return len(self.keys) == 1 and self.keys[0].atom.element is INTP

    def _broadcast(self) -> list[Reg]:
        shape = []
        for axis, fixed in enumerate(self.plan.key_shape, -len(self.plan.key_shape)):
            extent, *others = (key.shape[axis] for key in self.keys if key.atom.rank >= -axis)
            for other in others:
                extent = extent.eq(1).select(other, extent)
            shape.append(self.e.constant(I64, fixed) if fixed else extent)
        return shape

    def _tiny_starts(self) -> list[Reg]:
        e, every = self.e, ndarrays.indices(self.plan.key_shape)
        starts = [self.view.value] * len(every)
        for key, extent, stride in zip(self.keys, self._extents, self._strides, strict=True):
            own = [
                [n % size for n, size in zip(at[-key.atom.rank :], key.atom.shape, strict=True)]
                for at in every
            ]
            positions = [
                wrapped_index(e, e.make(key.atom.element, *parts), extent)
                for parts in ndarrays.elements(e, key, own)
            ]
            starts = [start.offset(times(n, stride)) for start, n in zip(starts, positions, strict=True)]
        return starts

    def _check_in_place(self) -> None:
        e, (key,) = self.e, self.keys
        with runs(e, key.shape, key.strides) as (length, (offset,), (step,)):
            e.exit_if(any_outside(key.value.offset(offset), step, length, self._extents[0]), Reason.BOUNDS)

    def _merge_keys(self) -> None:
        """Turn several keys, or a narrow one, into one table of offsets."""
        e = self.e
        if len(self.keys) > 1:
            # Where they broadcast to nothing, NumPy's versions differ on whether their bounds matter.
            e.exit_if(
                size_of(self.key_shape).eq(0) & size_of([n for key in self.keys for n in key.shape]).ne(0)
            )
        table = ndarrays.scratch_array(
            e, types.array(INTP, [None] * len(self.key_shape)), self.key_shape, OFFSETS
        )
        with runs(e, self.key_shape, table.strides, *self._key_strides) as run, e.count(run.length) as n:
            slot, *offsets = (offset + n * step for offset, step in zip(run.offsets, run.steps, strict=True))
            total = e.constant(I64, 0)
            for key, offset, extent, stride in zip(
                self.keys, offsets, self._extents, self._strides, strict=True
            ):
                index = e.make(
                    key.atom.element, *objects.load_number(key.value.offset(offset), key.atom.element)
                )
                total += wrapped_index(e, index, extent) * stride
            table.value.store(total, slot)
        self._table = table.value, list(table.strides), e.constant(I64, 0), e.constant(I64, 1)

    def move(self, other: Reg, strides: Sequence[Reg], stores: bool) -> None:
        """Copy to or from other memory, which has these strides along the selection's axes."""
        e, split = self.e, len(self.key_shape)
        if self.plan.is_tiny:
            return self._move_tiny(other, strides, stores)
        itemsize, checks = self.view.atom.element.itemsize, self._reads_key_in_place and not stores
        if self._reads_key_in_place and stores:
            self._check_in_place()
        with runs(e, self.row_shape, self.row_strides, strides[split:]) as row:
            data, other = self.view.value.offset(row.offsets[0]), other.offset(row.offsets[1])
            if self.plan.by_mask:
                mask, moved = self.keys[0], e.variable(I64, 0)
                with runs(e, mask.shape, mask.strides, self._strides) as (count, offsets, steps):
                    keys = mask.value.offset(offsets[0]), steps[0], count, count, steps[1]
                    cursor = other.offset(moved.load(I64) * strides[0]), strides[0]
                    move = Move(data.offset(offsets[1]), *keys, *cursor, row.length, *row.steps)
                    moved.store(moved.load(I64) + move_rows(move, itemsize, True, stores))
            else:
                table, table_strides, extent, stride = self._table
                with runs(e, self.key_shape, table_strides, strides[:split]) as (count, offsets, steps):
                    keys = table.offset(offsets[0]), steps[0], count, extent, stride
                    move = Move(data, *keys, other.offset(offsets[1]), steps[1], row.length, *row.steps)
                    chosen = move_rows(move, itemsize, False, stores, checks)
                    if checks:
                        e.exit_if(chosen < 0, Reason.BOUNDS)
        e.spend(size_of(self.shape))
        if not self.plan.by_mask and not self._reads_key_in_place:
            ndarrays.drop_scratch(e, OFFSETS)
        if self.plan.reads_list:
            ndarrays.drop_scratch(e, LIST_SCRATCH)
        return None

    def _move_tiny(self, other: Reg, strides: Sequence[Reg], stores: bool) -> None:
        def at(start: Reg, index: Sequence[int], steps: Sequence[Reg]) -> Reg:
            for position, step in zip(index, steps, strict=True):
                start = start.offset(times(step, position)) if position else start
            return start

        row = ndarrays.indices(self.plan.shape[len(self.key_shape) :])
        own = [at(start, index, self.row_strides) for start in self._starts for index in row]
        theirs = [at(other, index, strides) for index in ndarrays.indices(self.plan.shape)]
        targets, sources = (own, theirs) if stores else (theirs, own)
        values = [objects.load_number(source, self.view.atom.element) for source in sources]
        for target, value in zip(targets, values, strict=True):
            objects.store_number(target, value)
