"""The routines that cut a kernel's work into tasks and blocks. They are the same for every kernel.

A *box* holds a start and an end for each axis. The `bias` is added to the first operand's address.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...ir.types import INT64_MAX, MAX_RANK
from .. import float_status, pool
from ..builder import BIT, I64, PTR, Builder, Module, Reg
from ..layout import WORD
from . import job as fields

#: The least work for a task, in additions: some 10 µs. Less would not repay waking a thread.
GRAIN = 150_000
MAX_TASKS = 64
#: Threads share the innermost axis in pieces of this many elements, so that they share no cache line.
_PIECE = 64
_BOUNDS = 2 * WORD
#: Past this, reading the flags costs nothing beside the work.
_HASTY_ELEMENTS = 512


def run(b: Builder, job: Reg) -> Reg:
    """Do a whole job, and give its status."""
    return b.call_shared(routines, "cellgraph.kernel.run", I64, job)


def launch(b: Builder, job: Reg, size: Reg) -> Reg:
    """The same for a job that has been prepared, and has some elements."""
    return b.call_shared(routines, "cellgraph.kernel.launch", I64, job, size)


def prepare(b: Builder, job: Reg) -> Reg:
    """Merge the axes that every operand crosses evenly, and give the number of elements."""
    return b.call_shared(routines, "cellgraph.kernel.prepare", I64, job)


def produce(b: Builder, job: Reg, start: Reg, end: Reg, bias: Reg) -> Reg:
    """Compute the elements between two positions in C order."""
    return b.call_shared(routines, "cellgraph.kernel.produce", I64, job, start, end, bias)


def fill(b: Builder, job: Reg, buffer: Reg) -> Reg:
    """Compute a short job that has some elements, heedless of its status. Gives whether it could."""
    return b.call_shared(routines, "cellgraph.kernel.fill", I64, job, buffer).ne(0)


def define(module: Module, name: str, parameters: Sequence[str], write: Callable[..., Reg]) -> None:
    """A function that returns the word that `write` gives."""
    module.define(name, I64, parameters, lambda b, *arguments: b.end(f"ret {write(b, *arguments)}"))


def call(b: Builder, name: str, *arguments: Reg) -> Reg:
    """Call a function that `define` writes in the same module."""
    b.module.declarations[name] = ""
    return b.call(name, I64, *arguments)


def add_to(variable: Reg, bits: Reg) -> None:
    variable.store(variable.load(I64) | bits)


def has_trait(job: Reg, trait: fields.Trait) -> Reg:
    return (job.load(I64, fields.TRAITS) & int(trait)).ne(0)


def flags(b: Builder, job: Reg) -> Reg:
    """The floating-point flags. Only a tile with buffers calls a library."""
    found = b.variable(I64, 0)
    with b.when(~has_trait(job, fields.Trait.UNWATCHED)):
        with b.when(has_buffers := job.load(I64, fields.LIMIT).eq(fields.BUFFERED_BLOCK)):
            found.store(float_status.read(b))
        with b.when(~has_buffers):
            found.store(float_status.read_arithmetic(b))
    return found.load(I64)


def clear_flags(b: Builder, job: Reg) -> None:
    float_status.clear(b, flags(b, job))


def with_flags(b: Builder, job: Reg, status: Reg) -> Reg:
    """For the status of a whole job."""
    full = b.variable(I64, status)
    with b.when(~has_trait(job, fields.Trait.CANDID) | (status & fields.SAW_NOT_FINITE).ne(0)):
        add_to(full, flags(b, job))
    return full.load(I64)


def may_be_hasty(job: Reg, size: Reg) -> Reg:
    return has_trait(job, fields.Trait.REPEATABLE) & (size <= _HASTY_ELEMENTS)


def watching(b: Builder, job: Reg, size: Reg, work: Callable[[], Reg]) -> Reg:
    """The status of a job that `work` does whole, with its flags."""
    return float_status.watching(
        b, may_be_hasty(job, size), lambda: clear_flags(b, job), lambda: with_flags(b, job, work())
    )


def routines() -> Module:
    module = Module(effort=1, drafts=True)
    module.exports = [f"cellgraph.kernel.{name}" for name in ("run", "launch", "prepare", "produce", "fill")]
    define(module, "cellgraph.kernel.run", [PTR], _run)
    define(module, "cellgraph.kernel.launch", [PTR, I64], _launch)
    define(module, "cellgraph.kernel.prepare", [PTR], _prepare)
    define(module, "cellgraph.kernel.produce", [PTR, I64, I64, I64], _produce)
    define(module, "cellgraph.kernel.fill", [PTR, PTR], _fill)
    define(module, "whole", [PTR, I64], _whole)
    define(module, "task", [PTR, I64], _task)
    define(module, "cover", [PTR, PTR, I64], _cover)
    return module


def extent_of(job: Reg, axis: Any) -> Reg:
    return job.offset(axis * WORD + fields.EXTENTS)


def operand_of(job: Reg, n: Any) -> Reg:
    return job.offset(n * fields.OPERAND_BYTES + fields.OPERANDS)


def stride_of(job: Reg, operand: Any, axis: Any) -> Reg:
    return operand_of(job, operand).offset(axis * WORD + fields.STRIDES)


def is_line(job: Reg) -> Reg:
    return job.load(I64, fields.RANK).eq(2) & extent_of(job, 1).load(I64).eq(1)


def _prepare(b: Builder, job: Reg) -> Reg:
    size, kept = b.variable(I64, extent_of(job, 0).load(I64)), b.variable(I64, 0)
    with b.when(is_line(job)):
        job.store(size.load(I64), fields.SIZE)
        b.end(f"ret {size.load(I64)}")
    operands, can_merge = job.load(I64, fields.OPERAND_COUNT), job.load(I64, fields.ROLL_COUNT).eq(0)
    with b.count(job.load(I64, fields.RANK) - 1) as done:
        axis, last = done + 1, kept.load(I64)
        extent, inner = extent_of(job, axis).load(I64), extent_of(job, last).load(I64)
        size.store(size.load(I64) * extent)
        even = b.variable(BIT, can_merge)
        with b.count(operands) as n:
            even.store(
                even.load(BIT)
                & stride_of(job, n, axis).load(I64).eq(stride_of(job, n, last).load(I64) * inner)
            )
        with b.when(even.load(BIT)):
            extent_of(job, last).store(inner * extent)
            extent_of(job, axis).store(b.constant(I64, 1))
        with b.when(~even.load(BIT)):
            kept.store(last + 1)
            extent_of(job, last + 1).store(extent)
            with b.count(operands) as n:
                stride_of(job, n, last + 1).store(stride_of(job, n, axis).load(I64))
    job.store(b.intrinsic("smax", kept.load(I64) + 1, b.constant(I64, 2)), fields.RANK)
    job.store(size.load(I64), fields.SIZE)
    return size.load(I64)


def task_count(b: Builder, job: Reg, size: Reg) -> Reg:
    return b.intrinsic(
        "umin", (size * job.load(I64, fields.WEIGHT)).op("udiv", GRAIN), b.constant(I64, MAX_TASKS)
    )


def _run(b: Builder, job: Reg) -> Reg:
    size = call(b, "cellgraph.kernel.prepare", job)
    with b.when(size.eq(0)):
        b.end(f"ret {size}")
    return call(b, "cellgraph.kernel.launch", job, size)


def _launch(b: Builder, job: Reg, size: Reg) -> Reg:
    tasks, pieces = task_count(b, job, size), b.variable(I64, 1)
    with b.when((tasks < 2) & _is_plain(job)):
        status = watching(b, job, size, lambda: call(b, "whole", job, b.constant(I64, 0)))
        b.end(f"ret {status}")
    job.store(b.constant(I64, 1), fields.TASKS)
    job.store(b.constant(I64, 0), fields.SPLIT_AXIS)
    with b.when(tasks > 1):
        # An axis along which the output stands still is being summed, and must be done in order.
        with b.count(job.load(I64, fields.RANK)) as axis:
            extent = extent_of(job, axis).load(I64)
            possible = b.intrinsic("smin", axis.eq(0).select(extent.op("udiv", _PIECE), extent), tasks)
            with b.when(stride_of(job, 0, axis).load(I64).ne(0) & (possible * 2 > pieces.load(I64))):
                pieces.store(possible)
                job.store(axis, fields.SPLIT_AXIS)
        job.store(pieces.load(I64), fields.TASKS)
        b.end(f"ret {pool.run(b, Reg(b, PTR, '@task'), job, pieces.load(I64))}")
    return call(b, "task", job, b.constant(I64, 0))


def _fill(b: Builder, job: Reg, buffer: Reg) -> Reg:
    with b.when(~is_line(job)):
        call(b, "cellgraph.kernel.prepare", job)
    with b.when(is_plain := _is_plain(job)):
        call(b, "whole", job, buffer.cast("ptrtoint", I64))
    return is_plain.resize(I64)


def _is_plain(job: Reg) -> Reg:
    """Whether the two innermost axes make one block."""
    plane = extent_of(job, 0).load(I64) * extent_of(job, 1).load(I64)
    return job.load(I64, fields.ROLL_COUNT).eq(0) & (plane <= job.load(I64, fields.LIMIT))


def first_addresses(b: Builder, job: Reg) -> Reg:
    operands = job.load(I64, fields.OPERAND_COUNT)
    addresses = b.compute(PTR, f"alloca ptr, {operands}")
    with b.count(operands) as n:
        addresses.store(operand_of(job, n).load(PTR, fields.DATA), n * WORD)
    return addresses


def _whole(b: Builder, job: Reg, bias: Reg) -> Reg:
    """A short way through a plain job, whose time might otherwise go in cutting boxes."""
    operands, addresses = job.load(I64, fields.OPERAND_COUNT), first_addresses(b, job)
    addresses.store(addresses.load(PTR).offset(bias))
    columns, rows = (extent_of(job, axis).load(I64) for axis in range(2))
    tile, rank = job.load(PTR, fields.TILE), job.load(I64, fields.RANK)
    with b.when(rank.eq(2)):
        b.end(f"ret {b.call(tile, I64, job, addresses, rows, columns)}")
    status, positions, finished = b.variable(I64, 0), b.variable(I64, count=MAX_RANK), b.label()
    positions.store(b.zero(f"<{MAX_RANK} x i64>"), align=WORD)
    with b.repeat():
        add_to(status, b.call(tile, I64, job, addresses, rows, columns))
        axis = b.variable(I64, 2)
        with b.repeat() as moved:
            b.jump_if((along := axis.load(I64)) >= rank, finished)
            position = positions.load(I64, along * WORD)
            wraps = (position + 1).eq(extent_of(job, along).load(I64))
            positions.store(wraps.select(0, position + 1), along * WORD)
            with b.count(operands) as n:
                step = wraps.select(-position, 1) * stride_of(job, n, along).load(I64)
                addresses.store(addresses.load(PTR, n * WORD).offset(step), n * WORD)
            b.jump_if(~wraps, moved)
            axis.store(along + 1)
    b.start(finished)
    return status.load(I64)


def _whole_box(b: Builder, job: Reg) -> Reg:
    box = b.variable(I64, count=2 * MAX_RANK)
    with b.count(job.load(I64, fields.RANK)) as axis:
        _set(box, axis, b.constant(I64, 0), extent_of(job, axis).load(I64))
    return box


def _bounds(box: Reg, axis: Any) -> tuple[Reg, Reg]:
    return box.load(I64, axis * _BOUNDS), box.load(I64, axis * _BOUNDS + WORD)


def _set(box: Reg, axis: Any, start: Reg, end: Reg) -> None:
    box.store(start, axis * _BOUNDS)
    box.store(end, axis * _BOUNDS + WORD)


def _task(b: Builder, job: Reg, index: Reg) -> Reg:
    box, tasks, axis = _whole_box(b, job), job.load(I64, fields.TASKS), job.load(I64, fields.SPLIT_AXIS)
    with b.when(tasks > 1):
        extent, mask = extent_of(job, axis).load(I64), axis.eq(0).select(-_PIECE, -1)
        start, end = ((extent * n).op("udiv", tasks) & mask for n in (index, index + 1))
        _set(box, axis, start, (index + 1).eq(tasks).select(extent, end))
    clear_flags(b, job)
    return call(b, "cover", job, box, b.constant(I64, 0)) | flags(b, job)


def _produce(b: Builder, job: Reg, start: Reg, end: Reg, bias: Reg) -> Reg:
    """Each box is the longest run of whole rows, planes and so on that starts at the position reached."""
    with b.when((end - start).eq(job.load(I64, fields.SIZE)) & _is_plain(job)):
        b.end(f"ret {call(b, 'whole', job, bias) | flags(b, job)}")
    box, position, status = b.variable(I64, count=2 * MAX_RANK), b.variable(I64, start), b.variable(I64, 0)
    with b.repeat() as done:
        at = position.load(I64)
        b.jump_if(at >= end, done)
        rest, size, grows = b.variable(I64, at), b.variable(I64, 1), b.variable(BIT, 1)
        with b.count(job.load(I64, fields.RANK)) as axis:
            extent = extent_of(job, axis).load(I64)
            first = rest.load(I64).op("urem", extent)
            rest.store(rest.load(I64).op("udiv", extent))
            most = b.intrinsic("smin", extent - first, (end - at).op("udiv", size.load(I64)))
            length = grows.load(BIT).select(most, 1)
            _set(box, axis, first, first + length)
            size.store(size.load(I64) * length)
            grows.store(grows.load(BIT) & length.eq(extent))
        add_to(status, call(b, "cover", job, box, bias))
        position.store(at + size.load(I64))
    return status.load(I64) | flags(b, job)


def _cover(b: Builder, job: Reg, box: Reg, bias: Reg) -> Reg:
    """Cut the box until it is one block in which no rolled operand wraps around."""
    axis, first, later, cut = b.variable(I64), b.variable(I64), b.variable(I64), b.label()

    def cut_if(condition: Reg, along: Reg | int, step: Reg | int, then: int | None = None) -> None:
        with b.when(condition):
            for variable, value in ((axis, along), (first, step), (later, then or step)):
                variable.store(value if isinstance(value, Reg) else b.constant(I64, value))
            b.jump(cut)

    rank, limit = job.load(I64, fields.RANK), job.load(I64, fields.LIMIT)
    with b.count(rank - 2) as done:
        start, end = _bounds(box, rank - done - 1)
        cut_if(end - start > 1, rank - done - 1, 1)
    columns, rows = (end - start for start, end in (_bounds(box, 0), _bounds(box, 1)))
    with b.when(rows * columns > limit):
        cut_if(rows > 1, 1, b.intrinsic("smax", limit.op("udiv", columns), b.constant(I64, 1)))
        cut_if(b.constant(BIT, True), 0, limit)
    rolls, roll_count = job.load(PTR, fields.ROLLS), job.load(I64, fields.ROLL_COUNT)
    with b.count(roll_count) as n:
        along, shift = (
            rolls.load(I64, n * fields.ROLL_BYTES + f) for f in (fields.ROLL_AXIS, fields.ROLL_SHIFT)
        )
        start, end = _bounds(box, along)
        cut_if((start < shift) & (shift < end), along, shift - start, INT64_MAX // 2)
    b.end(f"ret {b.call(job.load(PTR, fields.TILE), I64, job, _corner(b, job, box, bias), rows, columns)}")

    b.start(cut)
    start, end = _bounds(box, axis.load(I64))
    position, status = b.variable(I64, start), b.variable(I64, 0)
    with b.repeat() as finished:
        at = position.load(I64)
        b.jump_if(at >= end, finished)
        position.store(b.intrinsic("smin", at + at.eq(start).select(first.load(I64), later.load(I64)), end))
        _set(box, axis.load(I64), at, position.load(I64))
        add_to(status, call(b, "cover", job, box, bias))
    _set(box, axis.load(I64), start, end)
    return status.load(I64)


def _corner(b: Builder, job: Reg, box: Reg, bias: Reg) -> Reg:
    """Each operand's address at the start of the box."""
    operands = job.load(I64, fields.OPERAND_COUNT)
    addresses = b.compute(PTR, f"alloca ptr, {operands}")
    with b.count(operands) as n:
        address = b.variable(PTR, operand_of(job, n).load(PTR, fields.DATA).offset(n.eq(0).select(bias, 0)))
        with b.count(job.load(I64, fields.RANK)) as axis:
            address.store(address.load(PTR).offset(_bounds(box, axis)[0] * stride_of(job, n, axis).load(I64)))
        addresses.store(address.load(PTR), n * WORD)
    with b.count(job.load(I64, fields.ROLL_COUNT)) as n:
        roll = job.load(PTR, fields.ROLLS).offset(n * fields.ROLL_BYTES)
        operand, axis, shift = (
            roll.load(I64, f) for f in (fields.ROLL_OPERAND, fields.ROLL_AXIS, fields.ROLL_SHIFT)
        )
        steps = (_bounds(box, axis)[0] < shift).select(extent_of(job, axis).load(I64), 0) - shift
        slot = addresses.offset(operand * WORD)
        slot.store(slot.load(PTR).offset(steps * stride_of(job, operand, axis).load(I64)))
    return addresses
