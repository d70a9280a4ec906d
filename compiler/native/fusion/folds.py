"""The routines that reduce each row of a kernel's result, a cache-sized piece at a time.

A piece is folded by NumPy's own routine. Pieces are joined along the tree of NumPy's pairwise sum, which
depends on the length alone, so any number of threads gives the same bits. Before 2.3, NumPy had one such
tree for each *chunk* of a row, and added their sums in turn.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from ...ir.types import INT64_MAX, Number
from .. import objects, pool
from ..builder import BIT, BYTE, I32, I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..ndarrays import Parts
from . import driver
from . import job as fields
from .driver import add_to, call, define


class Kind(enum.IntEnum):
    #: The routine is a ufunc's inner loop.
    TREE = enum.auto()
    #: The same, but each piece goes on from the last.
    CHAIN = enum.auto()
    #: The routine is a dtype's `argmin` or `argmax`.
    POSITION = enum.auto()


class Fold(NamedTuple):
    kind: Kind
    routine: Reg
    routine_data: Reg
    initial: Parts
    #: The most elements in one tree.
    chunk: int = INT64_MAX


_PIECE_BYTES = 1 << 14
#: A partial result: a number, and for `POSITION` where it was.
_NUMBER, _WHERE, _PARTIAL_BYTES = 0, 2 * WORD, 4 * WORD
_KIND, _ROUTINE, _DATA, _ITEMSIZE, _HALF_MASK, _LENGTH, _RESULTS, _SOURCE, _ROWS = range(0, 9 * WORD, WORD)
_PARTIALS, _CHUNK, _DONE, _INITIAL, _RECORD_BYTES = 9 * WORD, 10 * WORD, 11 * WORD, 12 * WORD, 14 * WORD
_TWO_WORDS = "<2 x i64>"


def run(b: Builder, job: Reg, fold: Fold, element: Number, length: Reg, results: Reg, source: Reg) -> Reg:
    """Fold every `length` elements into one result. They are the job's, or lie packed at `source`."""
    record = b.variable(I64, count=_RECORD_BYTES // WORD)
    # NumPy halves a sum at a multiple of eight real numbers.
    numbers = {_KIND: fold.kind, _ITEMSIZE: element.itemsize, _HALF_MASK: -4 if element.kind == "c" else -8}
    for offset, number in (numbers | {_CHUNK: fold.chunk}).items():
        record.store(b.constant(I64, number), offset)
    given = {
        _ROUTINE: fold.routine,
        _DATA: fold.routine_data,
        _LENGTH: length,
        _RESULTS: results,
        _SOURCE: source,
    }
    for offset, value in given.items():
        record.store(value, offset)
    objects.store_number(record.offset(_INITIAL), fold.initial)
    job.store(record, fields.DETAIL)
    return b.call_shared(_routines, "cellgraph.kernel.fold", I64, job)


def _routines() -> Module:
    module = Module(effort=1, drafts=True)
    module.exports = ["cellgraph.kernel.fold"]
    define(module, "cellgraph.kernel.fold", [PTR], _fold)
    define(module, "rows", [PTR, I64], _rows)
    define(module, "subtree", [PTR, I64], _subtree)
    define(module, "chunk", [PTR, I64], _chunk)
    define(module, "tree", [PTR, PTR, I64, I64, PTR], _tree)
    define(module, "piece", [PTR, PTR, I64, I64, PTR], _piece)
    define(module, "join", [PTR, PTR, PTR], _join)
    return module


def _fold(b: Builder, job: Reg) -> Reg:
    record, size = job.load(PTR, fields.DETAIL), driver.prepare(b, job)
    with b.when(size.eq(0)):
        b.end(f"ret {size}")
    with b.when(size.eq(record.load(I64, _LENGTH)) & (size * record.load(I64, _ITEMSIZE) <= _PIECE_BYTES)):
        b.end(f"ret {driver.watching(b, job, size, lambda: _one_piece(b, job, record, size))}")
    rows, tasks = size.op("udiv", record.load(I64, _LENGTH)), driver.task_count(b, job, size)
    record.store(rows, _ROWS)
    job.store(b.constant(I64, 1), fields.TASKS)
    with b.when(tasks < 2):
        b.end(f"ret {call(b, 'rows', job, b.constant(I64, 0))}")
    with b.when((rows > 1) | record.load(I64, _KIND).eq(Kind.CHAIN) | (size < driver.MAX_TASKS * 256)):
        job.store(shared := b.intrinsic("smin", tasks, rows), fields.TASKS)
        b.end(f"ret {pool.run(b, Reg(b, PTR, '@rows'), job, shared)}")
    partials = b.variable(I64, count=driver.MAX_TASKS * _PARTIAL_BYTES // WORD)
    record.store(partials, _PARTIALS)
    with b.when(size > record.load(I64, _CHUNK)):
        b.end(f"ret {_share_chunks(b, job, size)}")
    leaves = b.constant(I64, 1 << 63).op("lshr", b.intrinsic("ctlz", tasks, b.constant(BIT, 0)))
    job.store(leaves, fields.TASKS)
    status, apart = pool.run(b, Reg(b, PTR, "@subtree"), job, leaves), b.variable(I64, 1)
    driver.clear_flags(b, job)
    with b.repeat() as done:
        gap = apart.load(I64)
        b.jump_if(gap >= leaves, done)
        with b.count(leaves.op("udiv", gap * 2)) as pair:
            left = partials.offset(pair * gap * (2 * _PARTIAL_BYTES))
            call(b, "join", record, left, left.offset(gap * _PARTIAL_BYTES))
        apart.store(gap * 2)
    _deliver(b, record, b.constant(I64, 0), partials)
    return status | driver.flags(b, job)


def _one_piece(b: Builder, job: Reg, record: Reg, size: Reg) -> Reg:
    zero, partial = b.constant(I64, 0), _new_partial(b, record)
    status = call(b, "tree", job, _buffer(b), zero, size, partial)
    _deliver(b, record, zero, partial)
    return status


def _share_chunks(b: Builder, job: Reg, size: Reg) -> Reg:
    record, status = job.load(PTR, fields.DETAIL), b.variable(I64, 0)
    chunks, total = (size - 1).op("udiv", record.load(I64, _CHUNK)) + 1, _new_partial(b, record)
    with b.count(chunks, driver.MAX_TASKS) as done:
        record.store(done, _DONE)
        tasks = b.intrinsic("smin", chunks - done, b.constant(I64, driver.MAX_TASKS))
        add_to(status, pool.run(b, Reg(b, PTR, "@chunk"), job, tasks))
        driver.clear_flags(b, job)
        with b.count(tasks) as n:
            call(b, "join", record, total, record.load(PTR, _PARTIALS).offset(n * _PARTIAL_BYTES))
        add_to(status, driver.flags(b, job))
    _deliver(b, record, b.constant(I64, 0), total)
    return status.load(I64)


def _buffer(b: Builder) -> Reg:
    return b.variable("<64 x i8>", count=_PIECE_BYTES // 64)


def _start(record: Reg, partial: Reg) -> Reg:
    partial.store(record.load(_TWO_WORDS, _INITIAL, align=WORD), _NUMBER, align=WORD)
    return partial


def _new_partial(b: Builder, record: Reg) -> Reg:
    return _start(record, b.variable(I64, count=_PARTIAL_BYTES // WORD))


def _copy_number(b: Builder, target: Reg, source: Reg, itemsize: Reg) -> None:
    with b.when(itemsize.eq(WORD)):
        target.store(source.load(I64, align=1), align=1)
    with b.when(itemsize.ne(WORD)), b.count(itemsize) as n:
        target.store(source.load(BYTE, n), n)


def _deliver(b: Builder, record: Reg, row: Reg, partial: Reg) -> None:
    results, itemsize = record.load(PTR, _RESULTS), record.load(I64, _ITEMSIZE)
    is_position = record.load(I64, _KIND).eq(Kind.POSITION)
    with b.when(is_position):
        results.store(partial.load(I64, _WHERE) - row * record.load(I64, _LENGTH), row * WORD)
    with b.when(~is_position):
        _copy_number(b, results.offset(row * itemsize), partial, itemsize)


def _elements(b: Builder, job: Reg, buffer: Reg, start: Reg, count: Reg, status: Reg) -> Reg:
    """Where these elements are, after computing them if need be."""
    record = job.load(PTR, fields.DETAIL)
    source, offset = record.load(PTR, _SOURCE), start * record.load(I64, _ITEMSIZE)
    with b.when(source.eq(0)):
        add_to(status, driver.produce(b, job, start, start + count, buffer.cast("ptrtoint", I64) - offset))
    return source.eq(0).select(buffer, source.offset(offset))


def _rows(b: Builder, job: Reg, index: Reg) -> Reg:
    record, tasks = job.load(PTR, fields.DETAIL), job.load(I64, fields.TASKS)
    buffer, status = _buffer(b), b.variable(I64, 0)
    length, itemsize = record.load(I64, _LENGTH), record.load(I64, _ITEMSIZE)
    first, end = ((record.load(I64, _ROWS) * n).op("udiv", tasks) for n in (index, index + 1))
    fitting, row = b.constant(I64, _PIECE_BYTES).op("udiv", length * itemsize), b.variable(I64, first)
    driver.clear_flags(b, job)
    with b.repeat() as done:
        at = row.load(I64)
        b.jump_if(at >= end, done)
        count = b.intrinsic("smin", fitting, end - at)
        with b.when(count.eq(0)):
            partial = _new_partial(b, record)
            add_to(status, call(b, "tree", job, buffer, at * length, length, partial))
            _deliver(b, record, at, partial)
        with b.when(count.ne(0)):
            data = _elements(b, job, buffer, at * length, count * length, status)
            with b.count(count) as n:
                partial, own = _new_partial(b, record), data.offset(n * length * itemsize)
                call(b, "piece", record, own, (at + n) * length, length, partial)
                _deliver(b, record, at + n, partial)
        row.store(at + count.eq(0).select(1, count))
    return status.load(I64) | driver.flags(b, job)


def _half(record: Reg, count: Reg) -> Reg:
    return count.op("lshr", 1) & record.load(I64, _HALF_MASK)


def _subtree(b: Builder, job: Reg, index: Reg) -> Reg:
    """The bits of the index are the way down the tree."""
    record = job.load(PTR, fields.DETAIL)
    start, count = b.variable(I64, 0), b.variable(I64, record.load(I64, _LENGTH))
    bit = b.variable(I64, job.load(I64, fields.TASKS))
    with b.repeat() as done:
        bit.store(bit.load(I64).op("lshr", 1))
        b.jump_if(bit.load(I64).eq(0), done)
        half, right = _half(record, count.load(I64)), (index & bit.load(I64)).ne(0)
        start.store(start.load(I64) + right.select(half, 0))
        count.store(right.select(count.load(I64) - half, half))
    return _fold_task(b, job, index, start.load(I64), count.load(I64))


def _chunk(b: Builder, job: Reg, index: Reg) -> Reg:
    record = job.load(PTR, fields.DETAIL)
    start = (record.load(I64, _DONE) + index) * (chunk := record.load(I64, _CHUNK))
    return _fold_task(b, job, index, start, b.intrinsic("smin", chunk, record.load(I64, _LENGTH) - start))


def _fold_task(b: Builder, job: Reg, index: Reg, start: Reg, count: Reg) -> Reg:
    record = job.load(PTR, fields.DETAIL)
    partial = _start(record, record.load(PTR, _PARTIALS).offset(index * _PARTIAL_BYTES))
    driver.clear_flags(b, job)
    return call(b, "tree", job, _buffer(b), start, count, partial) | driver.flags(b, job)


def _tree(b: Builder, job: Reg, buffer: Reg, start: Reg, count: Reg, partial: Reg) -> Reg:
    record, status = job.load(PTR, fields.DETAIL), b.variable(I64, 0)
    with b.when(count * record.load(I64, _ITEMSIZE) <= _PIECE_BYTES):
        call(b, "piece", record, _elements(b, job, buffer, start, count, status), start, count, partial)
        b.end(f"ret {status.load(I64)}")
    with b.when(count > (chunk := record.load(I64, _CHUNK))):
        with b.count((count - 1).op("udiv", chunk) + 1) as n:
            own, length = _new_partial(b, record), b.intrinsic("smin", chunk, count - n * chunk)
            add_to(status, call(b, "tree", job, buffer, start + n * chunk, length, own))
            call(b, "join", record, partial, own)
        b.end(f"ret {status.load(I64)}")
    half, chains = _half(record, count), record.load(I64, _KIND).eq(Kind.CHAIN)
    other = chains.select(partial, _new_partial(b, record))
    add_to(status, call(b, "tree", job, buffer, start, half, partial))
    add_to(status, call(b, "tree", job, buffer, start + half, count - half, other))
    with b.when(~chains):
        call(b, "join", record, partial, other)
    return status.load(I64)


def _piece(b: Builder, record: Reg, data: Reg, start: Reg, count: Reg, partial: Reg) -> Reg:
    routine, itemsize = record.load(PTR, _ROUTINE), record.load(I64, _ITEMSIZE)
    zero = b.constant(I64, 0)
    with b.when(record.load(I64, _KIND).eq(Kind.POSITION)):
        b.call(routine, I32, data, count, where := b.variable(I64), b.null)
        _copy_number(b, partial, data.offset(where.load(I64) * itemsize), itemsize)
        partial.store(start + where.load(I64), _WHERE)
        b.end(f"ret {zero}")
    addresses, strides = b.row_of([partial, data, partial]), b.row_of([zero, itemsize, zero])
    b.call(routine, "void", addresses, b.variable(I64, count), strides, record.load(PTR, _DATA))
    return zero


def _join(b: Builder, record: Reg, left: Reg, right: Reg) -> Reg:
    zero, itemsize = b.constant(I64, 0), record.load(I64, _ITEMSIZE)
    with b.when(record.load(I64, _KIND).ne(Kind.POSITION)):
        b.end(f"ret {call(b, 'piece', record, right, zero, b.constant(I64, 1), left)}")
    both, places = b.variable(I64, count=4), [partial.load(I64, _WHERE) for partial in (left, right)]
    _copy_number(b, both, left, itemsize)
    _copy_number(b, both.offset(itemsize), right, itemsize)
    call(b, "piece", record, both, zero, b.constant(I64, 2), left)
    left.store(left.load(I64, _WHERE).eq(0).select(places[0], places[1]), _WHERE)
    return zero
