"""The routine that stores a stencil over its own operands, for a caller that can undo a failure itself.

The result is cut along its outermost axis into *bands*, each at least as deep as the stencil's reach. A band
is computed into scratch memory, and stored once the next has been computed, while both are in the cache. A
task's first and last bands are also read by its neighbours, so they are stored when all tasks have ended.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .. import pool
from ..builder import BIT, I64, PTR, Builder, Module, Reg, least, most
from ..layout import WORD
from . import driver
from . import job as fields
from .driver import add_to, call, define, extent_of, operand_of, stride_of
from .overwrite import Aside, copy_line

_NAME = "cellgraph.kernel.trail"
#: Three of these, and the rows that they come from, stay in the first or second cache.
_BAND_ELEMENTS = 1024
#: One for a task's first band, and two that the others take in turn.
_SLOTS = 3
_LINE = 64


class _Layout(NamedTuple):
    """How the work is cut. A *row* is all the elements at one position of the outermost axis."""

    #: A byte for each operand, of which the first few are the targets.
    itemsizes: Reg
    targets: Reg
    job_bytes: Reg
    axis: Reg
    row_elements: Reg
    bands: Reg
    #: Each task has a copy of the job, and then its slots, in each of which each target has its room.
    scratch: Reg
    task_bytes: Reg
    room: Reg

    @classmethod
    def of(cls, job: Reg) -> _Layout:
        record = job.load(PTR, fields.DETAIL)
        pointers = ("itemsizes", "scratch")
        return cls(*(record.load(PTR if x in pointers else I64, n * WORD) for n, x in enumerate(cls._fields)))

    def bands_of(self, job: Reg, task: Reg) -> tuple[Reg, Reg]:
        return _share(self.bands, task, job.load(I64, fields.TASKS))

    def rows_of(self, job: Reg, band: Reg) -> tuple[Reg, Reg]:
        return _share(extent_of(job, self.axis).load(I64), band, self.bands)

    def own_job(self, task: Reg) -> Reg:
        return self.scratch.offset(task * self.task_bytes)

    @contextmanager
    def each_target(self, task: Reg, done: Reg) -> Iterator[tuple[Reg, Reg]]:
        """Its number, and where its part of a band lies, once the task has done so many before."""
        slot = done.eq(0).select(0, (done & 1) + 1)
        with task.builder.count(self.targets) as n:
            yield n, self.own_job(task).offset(self.job_bytes + (slot * self.targets + n) * self.room)


def _share(total: Reg, index: Reg, parts: Reg) -> tuple[Reg, Reg]:
    return (total * index).op("udiv", parts), (total * (index + 1)).op("udiv", parts)


def _itemsize(itemsizes: Reg, operand: Reg) -> Reg:
    return itemsizes.load("i8", operand).resize(I64)


def run(b: Builder, job: Reg, itemsizes: Reg, targets: int, job_bytes: int) -> Reg:
    """Gives the job's status. The targets must be apart, and each must have no elements that coincide."""
    counts = (b.constant(I64, n) for n in (targets, job_bytes))
    return b.call_shared(_routines, _NAME, I64, job, itemsizes, *counts)


def _routines() -> Module:
    module = Module(effort=1)
    module.exports = [_NAME]
    define(module, _NAME, [PTR, PTR, I64, I64], _trail)
    define(module, "task", [PTR, I64], _task)
    define(module, "store_band", [PTR, I64, I64, I64], _store_band)
    define(module, "spread", [PTR, I64, I64, PTR, PTR, I64, I64], _spread)
    define(module, "copy_line", [PTR, I64, PTR, I64, I64, I64], copy_line)
    return module


def _trail(b: Builder, job: Reg, itemsizes: Reg, targets: Reg, job_bytes: Reg) -> Reg:
    size = driver.prepare(b, job)
    with b.when(size.eq(0)):
        b.end(f"ret {size}")
    axis = driver.is_line(job).select(0, job.load(I64, fields.RANK) - 1)
    reach = _reach(b, job, itemsizes, targets, axis)
    with b.when(reach.eq(0)):
        b.end(f"ret {driver.launch(b, job, size)}")
    rows, widest = extent_of(job, axis).load(I64), b.variable(I64, 0)
    row_elements = size.op("udiv", rows)
    depth = most(reach, b.constant(I64, _BAND_ELEMENTS).op("udiv", row_elements))
    bands = most(rows.op("udiv", depth), 1)
    tasks = most(least(least(driver.task_count(b, job, size), bands), pool.width(b)), 1)
    with b.count(targets) as n:
        widest.store(most(widest.load(I64), _itemsize(itemsizes, n)))
    room = _whole_lines((rows + bands - 1).op("udiv", bands) * row_elements * widest.load(I64))
    task_bytes = _whole_lines(job_bytes) + room * targets * _SLOTS
    memory = b.call("malloc", PTR, tasks * task_bytes + _LINE)
    with b.when(memory.eq(0), rarely=True):
        b.end(f"ret {b.constant(I64, fields.REFUSED)}")
    scratch = memory.offset(-memory.cast("ptrtoint", I64) & _LINE - 1)
    layout = _Layout(
        itemsizes, targets, _whole_lines(job_bytes), axis, row_elements, bands, scratch, task_bytes, room
    )
    status = b.variable(I64)
    job.store(b.row_of(layout), fields.DETAIL)
    job.store(tasks, fields.TASKS)
    with b.count(tasks) as task:
        b.move_bytes(layout.own_job(task), job, job_bytes)
    with b.when(tasks.eq(1)):
        status.store(call(b, "task", job, b.constant(I64, 0)))
    with b.when(tasks > 1):
        status.store(pool.run(b, Reg(b, PTR, "@task"), job, tasks))
    with b.count(tasks) as task:
        first, end = layout.bands_of(job, task)
        call(b, "store_band", job, task, first, first)
        with b.when(end - 1 > first):
            call(b, "store_band", job, task, first, end - 1)
    b.call("free", "void", memory)
    return status.load(I64)


def _whole_lines(size: Reg) -> Reg:
    return (size + (_LINE - 1)) & -_LINE


def _row_span(b: Builder, job: Reg, itemsizes: Reg, operand: Reg, axis: Reg) -> tuple[Reg, Reg]:
    """The lowest address in its first row, and one past the highest."""
    data = operand_of(job, operand).load(I64, fields.DATA)
    low, high = b.variable(I64, data), b.variable(I64, data + _itemsize(itemsizes, operand))
    with b.count(axis) as inner:
        for end, grown in zip(
            (low, high), _grown(job, operand, inner, low.load(I64), high.load(I64)), strict=True
        ):
            end.store(grown)
    return low.load(I64), high.load(I64)


def _grown(job: Reg, operand: Reg, axis: Reg, low: Reg, high: Reg) -> tuple[Reg, Reg]:
    far = (extent_of(job, axis).load(I64) - 1) * stride_of(job, operand, axis).load(I64)
    return low + least(far, 0), high + most(far, 0)


def _reach(b: Builder, job: Reg, itemsizes: Reg, targets: Reg, axis: Reg) -> Reg:
    """How many rows lie between a store and a read of one element. It is 0 if no read could see a store."""
    reach, rows, aside = b.variable(I64, 0), extent_of(job, axis).load(I64), Aside(b, job)
    with b.count(targets) as target:
        low, high = _row_span(b, job, itemsizes, target, axis)
        start, end = _grown(job, target, axis, low, high)
        with b.count(job.load(I64, fields.OPERAND_COUNT) - targets) as done:
            their_low, their_high = _row_span(b, job, itemsizes, n := done + targets, axis)
            their_start, their_end = _grown(job, n, axis, their_low, their_high)
            with b.when((start < their_end) & (their_start < end)):
                b.jump_if(_is_same(job, itemsizes, target, n), harmless := b.label())
                aside.take_if_vector(n, _itemsize(itemsizes, n), harmless)
                stride = stride_of(job, target, axis).load(I64)
                is_parallel = (stride > 0) & stride.eq(stride_of(job, n, axis).load(I64))
                hull = most(high, their_high) - least(low, their_low)
                apart = is_parallel.select((hull - 1).op("udiv", is_parallel.select(stride, 1)), rows)
                reach.store(most(reach.load(I64), most(apart, 1)))
                b.start(harmless)
    rolled = b.variable(I64, 0)
    with b.count(job.load(I64, fields.ROLL_COUNT)) as n:
        roll = job.load(PTR, fields.ROLLS).offset(n * fields.ROLL_BYTES)
        shift = roll.load(I64, fields.ROLL_SHIFT)
        # The first and the last band wait until the end, so they are neighbours too.
        with b.when(roll.load(I64, fields.ROLL_AXIS).eq(axis)):
            rolled.store(most(rolled.load(I64), least(shift, rows - shift)))
    return reach.load(I64).eq(0).select(0, reach.load(I64) + rolled.load(I64))


def _is_same(job: Reg, itemsizes: Reg, target: Reg, other: Reg) -> Reg:
    b, (own, theirs) = job.builder, (operand_of(job, n).load(PTR, fields.DATA) for n in (target, other))
    is_alike = _itemsize(itemsizes, target).eq(_itemsize(itemsizes, other)) & own.eq(theirs)
    same = b.variable(BIT, is_alike & job.load(I64, fields.ROLL_COUNT).eq(0))
    with b.count(job.load(I64, fields.RANK)) as axis:
        agrees = stride_of(job, target, axis).load(I64).eq(stride_of(job, other, axis).load(I64))
        same.store(same.load(BIT) & (agrees | extent_of(job, axis).load(I64).eq(1)))
    return same.load(BIT)


def _task(b: Builder, job: Reg, task: Reg) -> Reg:
    layout, status = _Layout.of(job), b.variable(I64, 0)
    own, (first, end) = layout.own_job(task), layout.bands_of(job, task)
    with b.count(layout.targets) as n:
        stride = b.variable(I64, _itemsize(layout.itemsizes, n))
        with b.count(job.load(I64, fields.RANK)) as axis:
            stride_of(own, n, axis).store(stride.load(I64))
            stride.store(stride.load(I64) * extent_of(job, axis).load(I64))
    driver.clear_flags(b, job)
    with b.count(end - first) as done:
        start, stop = (row * layout.row_elements for row in layout.rows_of(job, first + done))
        with layout.each_target(task, done) as (n, place):
            operand_of(own, n).store(place.offset(-start * _itemsize(layout.itemsizes, n)), fields.DATA)
        add_to(status, driver.produce(b, own, start, stop, b.constant(I64, 0)))
        with b.when(done > 1):
            call(b, "store_band", job, task, first, first + done - 1)
    return status.load(I64)


def _store_band(b: Builder, job: Reg, task: Reg, first: Reg, band: Reg) -> Reg:
    layout = _Layout.of(job)
    start, stop = layout.rows_of(job, band)
    with layout.each_target(task, band - first) as (n, place):
        target = operand_of(job, n).load(PTR, fields.DATA)
        target = target.offset(start * stride_of(job, n, layout.axis).load(I64))
        call(b, "spread", job, n, _itemsize(layout.itemsizes, n), target, place, layout.axis, stop - start)
    return band


def _spread(
    b: Builder, job: Reg, n: Reg, itemsize: Reg, target: Reg, source: Reg, axis: Reg, count: Reg
) -> Reg:
    """Copy packed elements to so many positions along an axis of operand `n`. Gives the bytes taken."""
    stride, taken = stride_of(job, n, axis).load(I64), b.variable(I64, 0)
    with b.when(axis.eq(0)):
        b.end(f"ret {call(b, 'copy_line', target, stride, source, itemsize, count, itemsize) * itemsize}")
    with b.count(count) as position:
        places = target.offset(position * stride), source.offset(taken.load(I64))
        inner = axis - 1, extent_of(job, axis - 1).load(I64)
        taken.store(taken.load(I64) + call(b, "spread", job, n, itemsize, *places, *inner))
    return taken.load(I64)
