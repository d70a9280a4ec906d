"""The routine that runs a kernel into memory which already holds values, as if through a copy.

An operand that lies across the target sends the result through scratch memory. Otherwise the tile writes in
place. One that can fail usually has a second output, the *backup*, which gets the target's former values.
"""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from ...ir.types import MAX_RANK
from .. import float_status, gil, layout, spares
from ..builder import BIT, BYTE, I64, PTR, Builder, Module, Reg
from ..layout import WORD
from . import driver
from . import job as fields
from .driver import call, define, extent_of, operand_of, stride_of

_NAME = "cellgraph.kernel.overwrite"
#: Scratch memory of up to this size lies on the stack.
_STACK_BYTES = 1 << 15
_LINE = 64
_ITEMSIZES = (8, 4, 16, 1, 2)
_COPY_WEIGHT = 4
#: A line with a longer backup goes the general way.
_LINE_BACKUP_BYTES = 1 << 13


class Way(enum.IntEnum):
    #: After a failure the target may be left changed, as long as no operand is.
    PLAIN = 0
    #: The second operand is the backup, which is put back after a failure.
    BACKED_UP = enum.auto()
    #: The second operand is the target itself, and the status says whether it has been changed.
    UPDATE = enum.auto()
    #: It stores only some elements, so it cannot go through scratch memory, and is refused instead.
    MASKED = enum.auto()


class Request(NamedTuple):
    job: Reg
    #: A byte for each operand.
    itemsizes: Reg
    #: The bits of a status on which the region is left.
    failures: Reg
    way: Reg
    #: Where scratch memory comes from, or null; and the dtype of bytes.
    spares: Reg
    dtype: Reg

    @property
    def backs_up(self) -> Reg:
        return self.way.eq(Way.BACKED_UP)

    @property
    def first_input(self) -> Reg:
        return (self.backs_up | self.way.eq(Way.UPDATE)).select(2, 1)

    def in_place(self, status: Reg) -> Reg:
        return status | self.way.eq(Way.UPDATE).select(fields.UPDATED, 0)


def run(b: Builder, request: Request) -> Reg:
    """Gives the job's status."""
    return b.call_shared(_routines, _NAME, I64, *request)


def _routines() -> Module:
    module = Module(effort=1, drafts=True)
    module.exports = [_NAME]
    for name, write in ((_NAME, _overwrite), ("in_general", _in_general)):
        define(module, name, [PTR, PTR, I64, I64, PTR, PTR], write)
    define(module, "copy", [PTR, PTR, I64, I64], _copy)
    define(module, "copy_line", [PTR, I64, PTR, I64, I64, I64], copy_line)
    return module


def _itemsize(request: Request, operand: Any) -> Reg:
    return request.itemsizes.load(BYTE, operand).resize(I64)


def _overwrite(b: Builder, *arguments: Reg) -> Reg:
    """The general way takes longer than the work on a row or a column, as in `a[i, :k] -= c * a[j, :k]`."""
    request, general = Request(*arguments), b.label()
    job, itemsize = request.job, _itemsize(request, 0)
    length, stride = extent_of(job, 0).load(I64), stride_of(job, 0, 0).load(I64)
    b.jump_if(~driver.is_line(job) | job.load(I64, fields.ROLL_COUNT).ne(0) | (stride < itemsize), general)
    b.jump_if((length - 1).compare("uge", job.load(I64, fields.LIMIT)), general)
    b.jump_if(driver.task_count(b, job, length) > 1, general)
    b.jump_if(request.backs_up & (length * itemsize > _LINE_BACKUP_BYTES), general)
    _jump_if_line_clashes(b, request, general)
    addresses, target = driver.first_addresses(b, job), operand_of(job, 0).load(PTR, fields.DATA)
    backup = b.variable(f"<{_LINE} x i8>", count=_LINE_BACKUP_BYTES // _LINE + 1)
    backup = backup.offset(target.cast("ptrtoint", I64) & _LINE - 1)
    with b.when(request.backs_up):
        addresses.store(backup, WORD)

    def compute() -> Reg:
        status = b.call(job.load(PTR, fields.TILE), I64, job, addresses, b.constant(I64, 1), length)
        return request.in_place(driver.with_flags(b, job, status))

    def put_back() -> None:
        with b.when(request.backs_up):
            call(b, "copy_line", target, stride, backup, itemsize, length, itemsize)

    def reset() -> None:
        put_back()
        driver.clear_flags(b, job)

    # An update cannot be done again, so a flag that is older than it costs an exit in which NumPy finds
    # nothing wrong. After one such doubt, the flags are cleared first.
    b.module.declarations["is_wary"] = "@is_wary = internal global i1 false"
    is_wary = Reg(b, PTR, "@is_wary")
    with b.when(request.way.eq(Way.UPDATE) & driver.has_trait(job, fields.Trait.CANDID) & ~is_wary.load(BIT)):
        with b.when(((status := compute()) & float_status.ERRORS).ne(0), rarely=True):
            is_wary.store(b.constant(BIT, True))
        b.end(f"ret {status}")
    # The first run with a backup is always hasty, so that a reset has one to put back.
    status = float_status.watching(b, request.backs_up | driver.may_be_hasty(job, length), reset, compute)
    with b.when((status & request.failures).ne(0), rarely=True):
        put_back()
    b.end(f"ret {status}")
    b.start(general)
    return call(b, "in_general", *request)


def _jump_if_line_clashes(b: Builder, request: Request, label: str) -> None:
    """As `_clashes`, for a target that is one line with a positive stride."""
    job, itemsize, first_input = request.job, _itemsize(request, 0), request.first_input
    start, stride = operand_of(job, 0).load(I64, fields.DATA), stride_of(job, 0, 0).load(I64)
    last = extent_of(job, 0).load(I64) - 1
    end, may_be_read = start + last * stride + itemsize, request.backs_up | request.failures.eq(0)
    with b.count(job.load(I64, fields.OPERAND_COUNT) - first_input) as done_with:
        n = done_with + first_input
        data, step = operand_of(job, n).load(I64, fields.DATA), stride_of(job, n, 0).load(I64)
        own, other_end = _itemsize(request, n), data + last * step
        low, high = (b.intrinsic(extreme, data, other_end) for extreme in ("smin", "smax"))
        with b.when((low < end) & (high + own > start)):
            b.jump_if(step.ne(stride), label)
            with b.when(~(may_be_read & data.eq(start) & own.eq(itemsize))):
                b.jump_if(~_interleave(start, itemsize, data, own, stride), label)


def _interleave(start: Reg, width: Reg, other: Reg, other_width: Reg, period: Reg) -> Reg:
    """Two columns of a matrix repeat with one period, and each keeps to its own part of it."""
    phase = (other - start).op("srem", period)
    phase += (phase < 0).select(period, 0)
    return (phase >= width) & (phase + other_width <= period)


def _in_general(b: Builder, *arguments: Reg) -> Reg:
    request = Request(*arguments)
    job, itemsize, backs_up = request.job, _itemsize(request, 0), request.backs_up
    size = driver.prepare(b, job)
    with b.when(size.eq(0)):
        b.end(f"ret {size}")
    _refuse_coinciding_elements(b, job, itemsize)
    clashes = _clashes(b, request, request.first_input)
    with b.when(~clashes & ~backs_up):
        b.end(f"ret {request.in_place(driver.launch(b, job, size))}")
    with b.when(request.way.eq(Way.MASKED), rarely=True):
        b.end(f"ret {b.constant(I64, fields.REFUSED)}")

    target, other = operand_of(job, 0), operand_of(job, 1)
    own, packed = (b.variable(I64, count=1 + MAX_RANK) for _ in range(2))
    _copy_record(own, target)
    # Long rows fall across cache lines as the target's do, so that a tile can align its stores to both.
    stride, is_long = b.variable(I64, itemsize), extent_of(job, 0).load(I64) >= fields.ALIGNED_ROW
    mask = (is_long & stride_of(job, 0, 0).load(I64).eq(itemsize)).select(_LINE - 1, 0)
    with b.count(job.load(I64, fields.RANK)) as axis:
        padded = stride.load(I64) + (stride_of(job, 0, axis).load(I64) - stride.load(I64) & mask)
        packed.store(padded, axis * WORD + fields.STRIDES)
        stride.store(padded * extent_of(job, axis).load(I64))
    scratch, owner = _scratch(b, request, stride.load(I64) + _LINE)
    packed.store(scratch.offset(target.load(I64, fields.DATA) & mask), fields.DATA)
    for record, is_diverted in ((target, clashes), (other, backs_up)):
        with b.when(is_diverted):
            _copy_record(record, packed)
    status = driver.launch(b, job, size)

    # The scratch memory holds either a result that is wanted, or a backup that is.
    with b.when(clashes ^ (status & request.failures).ne(0)):
        _copy_record(target, own)
        _copy_record(other, packed)
        job.store(Reg(b, PTR, "@copy"), fields.TILE)
        job.store(itemsize, fields.DETAIL)
        header = {
            fields.LIMIT: fields.PLAIN_BLOCK,
            fields.WEIGHT: _COPY_WEIGHT,
            fields.TRAITS: int(fields.Trait.UNWATCHED),
            fields.OPERAND_COUNT: 2,
            fields.ROLL_COUNT: 0,
        }
        for offset, value in header.items():
            job.store(b.constant(I64, value), offset)
        driver.launch(b, job, size)
    with b.when(owner.ne(0)), b.when(~spares.recycle(request.spares, owner)):
        gil.regain(b)
        b.call("Py_DecRef", "void", owner)
    return status


def _copy_record(target: Reg, source: Reg) -> None:
    target.store(source.load(f"<{fields.OPERAND_BYTES // WORD} x i64>", align=WORD), align=WORD)


def _scratch(b: Builder, request: Request, size: Reg) -> tuple[Reg, Reg]:
    """Its address, and the array that owns it or null."""
    data = b.variable(PTR, b.variable(f"<{_LINE} x i8>", count=_STACK_BYTES // _LINE))
    owner = b.variable(PTR, b.null)
    with b.when(size > _STACK_BYTES):
        with b.when(request.spares.eq(0)):
            b.end(f"ret {b.constant(I64, fields.REFUSED)}")
        # Sizes are rounded up by an eighth at most, so that stores of nearly one size share warm memory.
        slack = b.constant(I64, -1).op("lshr", b.intrinsic("ctlz", size, b.constant(BIT, 0)) + 4)
        made = spares.allocate(request.spares, request.dtype, 1, [(size + _LINE | slack) + 1], False, False)
        with b.when(made.eq(0)):
            b.call("PyErr_Clear", "void")
            b.end(f"ret {b.constant(I64, fields.REFUSED)}")
        start = made.load(PTR, layout.ARRAY_DATA)
        data.store(start.offset(-start.cast("ptrtoint", I64) & _LINE - 1))
        owner.store(made)
    return data.load(PTR), owner.load(PTR)


def _refuse_coinciding_elements(b: Builder, job: Reg, itemsize: Reg) -> None:
    """What `as_strided` can make. There NumPy's result depends on its order and on its buffers."""
    rank = job.load(I64, fields.RANK)
    with b.count(rank) as axis, b.when(extent_of(job, axis).load(I64) > 1):
        step, spanned = abs(stride_of(job, 0, axis).load(I64)), b.variable(I64, itemsize)
        with b.count(rank) as other:
            theirs = abs(stride_of(job, 0, other).load(I64))
            reach = theirs * (extent_of(job, other).load(I64) - 1)
            spanned.store(spanned.load(I64) + (other.ne(axis) & (theirs <= step)).select(reach, 0))
        with b.when(step < spanned.load(I64), rarely=True):
            b.end(f"ret {b.constant(I64, fields.REFUSED)}")


def _span(b: Builder, request: Request, operand: Any) -> tuple[Reg, Reg]:
    """The lowest address, and the number of bytes from there to the highest."""
    job = request.job
    low = b.variable(I64, operand_of(job, operand).load(I64, fields.DATA))
    width = b.variable(I64, _itemsize(request, operand))
    with b.count(job.load(I64, fields.RANK)) as axis:
        reach = (extent_of(job, axis).load(I64) - 1) * stride_of(job, operand, axis).load(I64)
        low.store(low.load(I64) + (reach < 0).select(reach, 0))
        width.store(width.load(I64) + abs(reach))
    return low.load(I64), width.load(I64)


def _clashes(b: Builder, request: Request, first_input: Reg) -> Reg:
    """Whether writing the target in place could change what is read, now or after a failure."""
    job, (low, width) = request.job, _span(b, request, 0)
    found, done, aside = b.variable(BIT, False), b.label(), Aside(b, job)
    with b.count(job.load(I64, fields.OPERAND_COUNT) - first_input) as done_with:
        n, harmless = done_with + first_input, b.label()
        their_low, their_width = _span(b, request, n)
        b.jump_if((low >= their_low + their_width) | (their_low >= low + width), harmless)
        alike = _itemsize(request, 0).eq(_itemsize(request, n)) & job.load(I64, fields.ROLL_COUNT).eq(0)
        same = b.variable(BIT, alike & low.eq(their_low))
        with b.count(job.load(I64, fields.RANK)) as axis:
            stride, last = stride_of(job, 0, axis).load(I64), extent_of(job, axis).load(I64) - 1
            with b.when(last > 0):
                agrees = stride.eq(stride_of(job, n, axis).load(I64))
                same.store(same.load(BIT) & agrees)
                period = abs(stride)
                own, theirs = width - period * last, their_width - period * last
                with b.when(agrees & (own + theirs <= period)):
                    b.jump_if(_interleave(low, own, their_low, theirs, period), harmless)
        with b.when(request.backs_up | request.failures.eq(0)):
            b.jump_if(same.load(BIT), harmless)
            aside.take_if_vector(n, _itemsize(request, n), harmless)
        found.store(b.constant(BIT, True))
        b.jump(done)
        b.start(harmless)
    b.start(done)
    return found.load(BIT)


class Aside:
    """Stack memory for rows or columns that are repeated over a matrix, and so are cheap to copy."""

    def __init__(self, b: Builder, job: Reg) -> None:
        self._b, self._job = b, job
        self._memory, self._used = (
            b.variable(f"<{_LINE} x i8>", count=_STACK_BYTES // _LINE),
            b.variable(I64, 0),
        )

    def take_if_vector(self, n: Reg, itemsize: Reg, then: str) -> None:
        """If so, operand `n` becomes the copy, and it jumps to `then`."""
        b, job = self._b, self._job
        across, down = (stride_of(job, n, axis).load(I64) for axis in range(2))
        axis, stride = across.eq(0).resize(I64), across + down
        length, start = extent_of(job, axis).load(I64), self._used.load(I64)
        end = (start + length * itemsize + (_LINE - 1)) & -_LINE
        is_repeated = (across.eq(0) | down.eq(0)) & (stride > 0) & (extent_of(job, axis ^ 1).load(I64) > 1)
        with b.when(job.load(I64, fields.RANK).eq(2) & is_repeated & (end <= _STACK_BYTES)):
            copy, record = self._memory.offset(start), operand_of(job, n)
            call(b, "copy_line", copy, itemsize, record.load(PTR, fields.DATA), stride, length, itemsize)
            record.store(copy, fields.DATA)
            stride_of(job, n, axis).store(itemsize)
            self._used.store(end)
            b.jump(then)


def _copy(b: Builder, job: Reg, addresses: Reg, rows: Reg, columns: Reg) -> Reg:
    """A tile whose source has no gaps in its rows."""
    itemsize, step = job.load(I64, fields.DETAIL), stride_of(job, 0, 0).load(I64)
    with b.count(rows) as row:
        target, source = (
            addresses.load(PTR, n * WORD).offset(row * stride_of(job, n, 1).load(I64)) for n in range(2)
        )
        call(b, "copy_line", target, step, source, itemsize, columns, itemsize)
    return b.constant(I64, 0)


def copy_line(
    b: Builder, target: Reg, step: Reg, source: Reg, source_step: Reg, count: Reg, itemsize: Reg
) -> Reg:
    with b.when(step.eq(itemsize) & source_step.eq(itemsize)):
        b.move_bytes(target, source, count * itemsize)
        b.end(f"ret {count}")
    for size in _ITEMSIZES:
        with b.when(itemsize.eq(size)), b.count(count) as n:
            target.store(source.load(f"i{8 * size}", n * source_step, align=1), n * step, align=1)
    return count
