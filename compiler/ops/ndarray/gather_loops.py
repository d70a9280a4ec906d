"""The shared loops behind masks and index arrays. Each is compiled at its first use, for one item size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

from ...ir.types import NUMPY_NUMBERS, Number
from ...native import pool
from ...native.builder import BIT, I32, I64, PTR, Builder, Module, Reg
from ...native.fusion import driver
from ...native.layout import WORD
from ...native.ndarrays import known
from ...native.routines import module_of
from ...native.values import machine_type

#: A mask is read this many elements at a time, as the bits of a word.
_BLOCK = 64
#: Rows of up to this many elements are copied without a call.
_SHORT_ROW = 8
#: The rows that this much of a mask chooses are all asked of the cache before the first is copied.
_BATCH = 1024
#: The work of a gather, in additions, for each element that a mask covers and each that an index takes.
_MASK_WEIGHT, _INDEX_WEIGHT = 1, 8
#: Less than this fits in the cache, and there one thread is quick enough.
_LEAST_TASKS = 4
_MASK = NUMPY_NUMBERS["b8"]


@cache
def _module(
    name: str, parameters: tuple[str, ...], write: Callable[..., Reg], *options: object
) -> Callable[[], Module]:
    return partial(
        module_of, name, I64, parameters, lambda b: b.end(f"ret {write(b, *options, *b.arguments)}")
    )


def _call(write: Callable[..., Reg], options: Sequence[object], *arguments: Reg) -> Reg:
    """Call the routine that `write(builder, *options, *arguments)` writes."""
    name = ".".join(["cellgraph", write.__name__.strip("_"), *map(str, options)])
    build = _module(name, tuple(argument.type for argument in arguments), write, *options)
    return arguments[0].builder.call_shared(build, name, I64, *arguments)


@contextmanager
def _blocks(b: Builder, element: Number, data: Reg, step: Reg, count: Reg) -> Iterator[tuple[Reg, Reg]]:
    """Each block's first position, and a word with a bit set for each of its nonzero elements."""
    type_ = machine_type(element) if element.kind == "f" else f"i{8 * element.itemsize}"
    with b.count(count, _BLOCK) as first:
        start, left, bits, done = data.offset(first * step), count - first, b.variable(I64, 0), b.label()
        with b.when(step.eq(element.itemsize) & (left >= _BLOCK)):
            vector = start.load(f"<{_BLOCK} x {type_}>", align=1)
            test = "fcmp une" if element.kind == "f" else "icmp ne"
            bits.store(
                b.compute(f"<{_BLOCK} x i1>", f"{test} {vector}, zeroinitializer").cast("bitcast", I64)
            )
            b.jump(done)
        with b.count(b.intrinsic("smin", left, b.constant(I64, _BLOCK))) as n:
            bits.store(bits.load(I64) | start.load(type_, n * step, align=1).ne(0).resize(I64).op("shl", n))
        b.start(done)
        yield first, bits.load(I64)


@contextmanager
def _set_bits(b: Builder, bits: Reg) -> Iterator[Reg]:
    left = b.variable(I64, bits)
    with b.repeat() as done:
        word = left.load(I64)
        b.jump_if(word.eq(0), done)
        left.store(word & (word - 1))
        yield b.intrinsic("cttz", word, b.constant(BIT, True))


def _count(b: Builder, element: Number, data: Reg, step: Reg, count: Reg) -> Reg:
    total = b.variable(I64, 0)
    with _blocks(b, element, data, step, count) as (_, bits):
        total.store(total.load(I64) + b.intrinsic("ctpop", bits))
    return total.load(I64)


def count_nonzero(element: Number, data: Reg, step: Reg, count: Reg) -> Reg:
    return _call(_count, [element], data, step, count)


def _positions(
    b: Builder, element: Number, data: Reg, step: Reg, count: Reg, start: Reg, out: Reg, out_step: Reg
) -> Reg:
    found = b.variable(I64, 0)
    with _blocks(b, element, data, step, count) as (first, bits), _set_bits(b, bits) as n:
        out.store(start + first + n, found.load(I64) * out_step)
        found.store(found.load(I64) + 1)
    return found.load(I64)


def write_positions(element: Number, *arguments: Reg) -> Reg:
    """Number the nonzero elements from `start`, and give how many. The arguments are `_positions`'s."""
    return _call(_positions, [element], *arguments)


def _outside(b: Builder, indices: Reg, step: Reg, count: Reg, extent: Reg) -> Reg:
    highest, wide = b.variable(I64, 0), f"<8 x {I64}>"
    whole = step.eq(8).select(count & -8, 0)
    lanes = b.variable(wide, Reg(b, wide, "zeroinitializer"))
    # An index and its complement are in bounds together, and one of them is not negative.
    with b.count(whole, 8) as n:
        eight = indices.load(wide, n * 8, align=1)
        folded = eight ^ b.compute(wide, f"ashr {eight}, splat (i64 63)")
        lanes.store(b.call("llvm.umax.v8i64", wide, lanes.load(wide), folded, traits="willreturn"))
    highest.store(b.call("llvm.vector.reduce.umax.v8i64", I64, lanes.load(wide), traits="willreturn"))
    with b.count(count - whole) as n:
        index = indices.load(I64, (whole + n) * step, align=1)
        highest.store(b.intrinsic("umax", highest.load(I64), index ^ index.op("ashr", 63)))
    return ((highest.load(I64) >= extent) & (count > 0)).resize(I64)


def any_outside(indices: Reg, step: Reg, count: Reg, extent: Reg) -> Reg:
    """Whether any of these 64-bit indices is out of bounds."""
    return _call(_outside, [], indices, step, count, extent).ne(0)


class Move(NamedTuple):
    """Between the rows of an indexed array that some keys choose, and successive rows of another."""

    data: Reg
    #: A mask's bytes, or 64-bit indices.
    keys: Reg
    key_step: Reg
    key_count: Reg
    #: What is added to a negative index.
    extent: Reg
    stride: Reg
    other: Reg
    other_stride: Reg
    #: The length of a row, and the spacing of its elements on each side.
    width: Reg
    step: Reg
    other_step: Reg


def move_rows(move: Move, itemsize: int, by_mask: bool, stores: bool, checks: bool = False) -> Reg:
    """Gives the number of rows chosen. If it `checks`, it stops with -1 at an index that is out of bounds."""
    has_rows = known(move.width) != 1
    if stores:
        return _call(_move, [itemsize, by_mask, stores, checks, has_rows], *move)
    return _call(_share_gather, [itemsize, by_mask, checks, has_rows], *move)


def _share_gather(
    b: Builder, itemsize: int, by_mask: bool, checks: bool, has_rows: bool, *arguments: Reg
) -> Reg:
    """A long gather waits on memory, and each thread can do its own waiting."""
    m = Move(*arguments)
    work = m.key_count * m.width * (_MASK_WEIGHT if by_mask else _INDEX_WEIGHT)
    tasks = b.intrinsic("smin", work.op("udiv", driver.GRAIN), b.constant(I64, driver.MAX_TASKS))
    with b.when(tasks < _LEAST_TASKS):
        b.end(f"ret {_call(_move, [itemsize, by_mask, False, checks, has_rows], *m)}")
    record_bytes, chosen = len(m) * WORD, b.variable(I64, 0)
    records = b.variable(I64, count=driver.MAX_TASKS * len(m))
    with b.count(tasks) as n:
        start, end = ((m.key_count * k).op("udiv", tasks) for k in (n, n + 1))
        part = m._replace(
            data=m.data.offset(start * m.stride) if by_mask else m.data,
            keys=m.keys.offset(start * m.key_step),
            key_count=end - start,
            other=m.other.offset(chosen.load(I64) * m.other_stride),
        )
        for position, field in enumerate(part):
            records.store(field, n * record_bytes + position * WORD)
        rows = count_nonzero(_MASK, part.keys, m.key_step, part.key_count) if by_mask else part.key_count
        chosen.store(chosen.load(I64) + rows)

    def task(t: Builder, records: Reg, index: Reg) -> Reg:
        part = (records.load(field.type, index * record_bytes + n * WORD) for n, field in enumerate(m))
        return (_call(_move, [itemsize, by_mask, False, checks, has_rows], *part) < 0).resize(I64)

    driver.define(b.module, "task", [PTR, I64], task)
    return pool.run(b, Reg(b, PTR, "@task"), records, tasks).ne(0).select(-1, chosen.load(I64))


@contextmanager
def _prefetched_rows(b: Builder, m: Move) -> Iterator[Reg]:
    """The rows that a mask chooses. Its branches are unpredictable, so plain loads would wait one by one."""
    chosen, for_reading_data = b.variable(PTR, count=_BATCH), [b.constant(I32, n) for n in (0, 3, 1)]
    last = (m.width - 1) * m.step
    with b.count(m.key_count, _BATCH) as start:
        found, length = b.variable(I64, 0), b.intrinsic("smin", m.key_count - start, b.constant(I64, _BATCH))
        mask = m.keys.offset(start * m.key_step), m.key_step, length
        with _blocks(b, _MASK, *mask) as (first, bits), _set_bits(b, bits) as n:
            row = m.data.offset((start + first + n) * m.stride)
            for address in (row, row.offset(last)):
                b.call("llvm.prefetch.p0", "void", address, *for_reading_data, traits="willreturn")
            chosen.store(row, found.load(I64) * WORD)
            found.store(found.load(I64) + 1)
        with b.count(found.load(I64)) as n:
            yield chosen.load(PTR, n * WORD)


class _Mover:
    """Writes the loops of one `Move`, and counts the rows that they reach."""

    def __init__(self, b: Builder, m: Move, itemsize: int, by_mask: bool, stores: bool, checks: bool) -> None:
        self._b, self._m, self._itemsize = b, m, itemsize
        self._by_mask, self._stores, self._checks = by_mask, stores, checks
        self.moved = b.variable(I64, 0)

    def return_if_plain(self) -> None:
        """The plainest gather waits on memory, and the fewer instructions it has, the more loads overlap."""
        b, m, itemsize = self._b, self._m, self._itemsize
        with b.when(m.width.eq(1) & m.key_step.eq(8) & m.stride.eq(itemsize) & m.other_stride.eq(itemsize)):
            general = b.label()
            with b.count(m.key_count) as n:
                index = m.keys.load(I64, n * 8, align=1)
                b.jump_if(index.compare("uge", m.extent), general, rarely=True)
                self._copy(m.data.offset(index * itemsize), m.other.offset(n * itemsize))
            b.end(f"ret {m.key_count}")
            b.start(general)

    def by_columns(self) -> None:
        b, m = self._b, self._m
        adjacent = m.stride.eq(self._itemsize) & m.other_stride.eq(self._itemsize)
        with b.count(m.width) as column:
            self.moved.store(b.constant(I64, 0))
            data, other = m.data.offset(column * m.step), m.other.offset(column * m.other_step)
            if self._by_mask:
                self._masked_column(data, other, adjacent)
            else:
                with self._indexed_rows(data) as own:
                    self._copy(own, self._next_row(other))

    def by_rows(self) -> None:
        b, m, itemsize = self._b, self._m, self._itemsize
        in_one_piece = m.step.eq(itemsize) & m.other_step.eq(itemsize) & (m.width > _SHORT_ROW)
        with _prefetched_rows(b, m) if self._by_mask else self._indexed_rows(m.data) as own:
            other = self._next_row(m.other)
            with b.when(in_one_piece):
                self._copy(own, other, m.width)
            with b.count(in_one_piece.select(0, m.width)) as column:
                self._copy(own.offset(column * m.step), other.offset(column * m.other_step))

    def _masked_column(self, data: Reg, other: Reg, adjacent: Reg) -> None:
        b, m = self._b, self._m
        with _blocks(b, _MASK, m.keys, m.key_step, m.key_count) as (first, bits):
            onward = b.label()
            with b.when(adjacent & bits.eq(-1)):
                own = data.offset(first * self._itemsize)
                self._copy(own, self._next_row(other, _BLOCK), b.constant(I64, _BLOCK))
                b.jump(onward)
            with _set_bits(b, bits) as n:
                self._copy(data.offset((first + n) * m.stride), self._next_row(other))
            b.start(onward)

    @contextmanager
    def _indexed_rows(self, data: Reg) -> Iterator[Reg]:
        b, m = self._b, self._m
        with b.count(m.key_count) as n:
            index = m.keys.load(I64, n * m.key_step, align=1)
            position = index + (index.op("ashr", 63) & m.extent)
            if self._checks:
                with b.when(position.compare("uge", m.extent), rarely=True):
                    b.end("ret i64 -1")
            yield data.offset(position * m.stride)

    def _next_row(self, other: Reg, count: int = 1) -> Reg:
        done = self.moved.load(I64)
        self.moved.store(done + count)
        return other.offset(done * self._m.other_stride)

    def _copy(self, own: Reg, other: Reg, count: Reg | None = None) -> None:
        target, source = (own, other) if self._stores else (other, own)
        if count is None:
            target.store(source.load(f"i{8 * self._itemsize}", align=1), align=1)
        else:
            self._b.move_bytes(target, source, count * self._itemsize)


def _move(
    b: Builder, itemsize: int, by_mask: bool, stores: bool, checks: bool, has_rows: bool, *arguments: Reg
) -> Reg:
    m = Move(*arguments)
    mover = _Mover(b, m, itemsize, by_mask, stores, checks)
    if checks:
        mover.return_if_plain()
    if not has_rows:
        mover.by_columns()
        return mover.moved.load(I64)
    # Where a row's elements lie further apart than the rows do, a column at a time is kinder to the cache.
    suits_columns = (abs(m.step) > abs(m.stride)) & (m.key_count > _SHORT_ROW)
    with b.when(m.width.eq(1) | suits_columns):
        mover.by_columns()
        b.end(f"ret {mover.moved.load(I64)}")
    mover.by_rows()
    return mover.moved.load(I64)
