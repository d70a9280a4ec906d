"""How NumPy shuffles and picks positions: as shared native routines, and in Python to check them by."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

from ...native.builder import BIT, BYTE, F64, I64, PTR, Builder, Reg
from ...native.layout import WORD
from ...native.routines import routine
from ..random_streams import BitStream, ScratchStream, draws_alike, is_legacy

#: A `Generator` picks by Floyd's method, unless it wants more than this part of more than this many.
_FLOYD_PART, _FLOYD_POPULATION = 50, 10_000
#: NumPy lets the sum of the weights be this far from one.
_TOLERANCE = 2.0**-26


def _swap(first: Reg, second: Reg, type_: str = I64) -> None:
    one, other = first.load(type_, align=1), second.load(type_, align=1)
    first.store(other, align=1)
    second.store(one, align=1)


@routine(PTR, PTR, I64, I64, I64)
def shuffle(b: Builder, bits: Reg, data: Reg, count: Reg, stride: Reg, itemsize: Reg) -> None:
    """Fisher and Yates's method, from the end."""
    with b.count(count - 1) as done:
        last = count - 1 - done
        other = BitStream(b, bits).sampler("interval", I64, last)
        first, second, whole = data.offset(last * stride), data.offset(other * stride), itemsize & -WORD
        with b.count(whole, WORD) as offset:
            _swap(first.offset(offset), second.offset(offset))
        with b.count(itemsize - whole) as offset:
            _swap(first.offset(whole + offset), second.offset(whole + offset), BYTE)


def _shuffled(count: int, draw: Callable[[int], int], stop: int = 0) -> list[int]:
    items = list(range(count))
    for last in range(count - 1, stop, -1):
        other = draw(last)
        items[last], items[other] = items[other], items[last]
    return items


def _plain_shuffle(stream: ScratchStream, count: int) -> list[int]:
    return _shuffled(count, lambda last: stream.sampler("interval", I64, last))


@cache
def shuffles_alike(cls: type) -> bool:
    def theirs(generator: Any) -> Any:
        items, array = list(range(9)), generator.permutation(9)
        generator.shuffle(items)
        return [array.tolist(), items, generator.permutation(range(9)).tolist()]

    return draws_alike(cls, theirs, lambda stream: [_plain_shuffle(stream, 9) for _ in range(3)])


def needs_long_shuffle(population: Any, count: Any) -> Any:
    """On registers or on numbers."""
    return (population > _FLOYD_POPULATION) & (count * _FLOYD_PART > population)


def _shuffle_tail(b: Builder, bits: Reg, items: Reg, length: Reg, count: Reg) -> None:
    with b.count(b.intrinsic("smin", count, length - 1)) as done:
        last = length - 1 - done
        other = BitStream(b, bits).up_to(last, masked=False)
        _swap(items.offset(last * WORD), items.offset(other * WORD))


def table_size(count: Reg) -> Reg:
    """A power of two that leaves a hash table of `count` positions at least half empty."""
    b = count.builder
    return b.constant(I64, -1).op("lshr", b.intrinsic("ctlz", count * 2 | 1, b.constant(BIT, 0))) + 1


@routine(PTR, PTR, I64, I64, PTR)
def pick_distinct(b: Builder, bits: Reg, out: Reg, count: Reg, population: Reg, work: Reg) -> None:
    """A `Generator`'s way. `work` has a word for each of the population, or else for `table_size`."""
    with b.when(needs_long_shuffle(population, count)):
        with b.count(population) as position:
            work.store(position, position * WORD)
        _shuffle_tail(b, bits, work, population, count)
        b.move_bytes(out, work.offset((population - count) * WORD), count * WORD)
        b.end("ret void")
    size = table_size(count)
    b.fill_bytes(work, b.constant(BYTE, -1), size * WORD)

    def entry_for(position: Reg) -> Reg:
        probe = b.variable(I64, position)
        with b.repeat() as found:
            entry = work.offset((probe.load(I64) & (size - 1)) * WORD)
            b.jump_if(entry.load(I64).eq(-1) | entry.load(I64).eq(position), found)
            probe.store(probe.load(I64) + 1)
        return entry

    with b.count(count) as done:
        most = population - count + done
        drawn = BitStream(b, bits).up_to(most, masked=False)
        picked = entry_for(drawn).load(I64).eq(-1).select(drawn, most)
        entry_for(picked).store(picked)
        out.store(picked, done * WORD)
    _shuffle_tail(b, bits, out, count, count)


def _plain_distinct(stream: ScratchStream, population: int, count: int) -> list[int]:
    def draw(most: int) -> Any:
        return stream.up_to(most, masked=False)

    if needs_long_shuffle(population, count):
        return _shuffled(population, draw, max(population - count - 1, 0))[-count:]
    picked: dict[int, None] = {}
    for most in range(population - count, population):
        picked[most if (drawn := draw(most)) in picked else drawn] = None
    in_order = list(picked)
    return [in_order[position] for position in _shuffled(count, draw)]


@cache
def picks_distinct_alike(cls: type) -> bool:
    if is_legacy(cls):
        return draws_alike(cls, lambda r: r.choice(9, 4, False).tolist(), lambda s: _plain_shuffle(s, 9)[:4])
    cases = [(9, 7), (_FLOYD_POPULATION, 201), (_FLOYD_POPULATION + 1, 200), (_FLOYD_POPULATION + 1, 201)]
    return draws_alike(
        cls,
        lambda generator: [generator.choice(*case, False).tolist() for case in cases],
        lambda stream: [_plain_distinct(stream, *case) for case in cases],
    )


@routine(PTR, I64, I64, F64, result=I64)
def count_weighted(b: Builder, weights: Reg, stride: Reg, population: Reg, smallest: Reg) -> None:
    """How many weights are positive; zero if NumPy might refuse them, or one of those is below `smallest`."""
    total, positive = b.variable(F64, 0), b.variable(I64, 0)
    with b.count(population) as position:
        weight = weights.load(F64, position * stride, align=1)
        with b.when(weight.ne(0) & ~(weight >= smallest), rarely=True):
            b.end("ret i64 0")
        total.store(total.load(F64) + weight)
        positive.store(positive.load(I64) + weight.ne(0).resize(I64))
    # NumPy's sum is compensated, so allow for all that this one can have lost.
    doubt = (population + 4).cast("sitofp", F64) * 2.0**-52
    b.end(f"ret {(abs(total.load(F64) - 1.0) + doubt < _TOLERANCE).select(positive.load(I64), 0)}")


def _accumulate(b: Builder, weights: Reg, stride: Reg | int, population: Reg, bounds: Reg) -> None:
    running = b.variable(F64, 0)
    with b.count(population) as position:
        running.store(running.load(F64) + weights.load(F64, position * stride, align=1))
        bounds.store(running.load(F64), position * WORD)
    with b.count(population) as position:
        bounds.store(bounds.load(F64, position * WORD) / running.load(F64), position * WORD)


def _first_above(b: Builder, bounds: Reg, population: Reg, unit: Reg) -> Reg:
    """A binary search with no branch to mispredict. The last bound is one, so there is an answer."""
    start, length = b.variable(I64, 0), b.variable(I64, population)
    with b.repeat() as done:
        b.jump_if(length.load(I64) <= 1, done)
        half = length.load(I64).op("lshr", 1)
        middle = start.load(I64) + half
        passed = bounds.load(F64, (middle - 1) * WORD) <= unit
        start.store(passed.select(middle, start.load(I64), unpredictable=True))
        length.store(length.load(I64) - half)
    return start.load(I64)


@routine(PTR, PTR, I64, I64, PTR, PTR, I64)
def pick_weighted(
    b: Builder, bits: Reg, out: Reg, count: Reg, population: Reg, work: Reg, weights: Reg, stride: Reg
) -> None:
    """`work` has a word for each of the population."""
    _accumulate(b, weights, stride, population, work)
    with b.count(count) as done:
        out.store(_first_above(b, work, population, BitStream(b, bits).uniform()), done * WORD)


@routine(PTR, PTR, I64, I64, PTR, PTR, I64)
def pick_weighted_distinct(
    b: Builder, bits: Reg, out: Reg, count: Reg, population: Reg, work: Reg, weights: Reg, stride: Reg
) -> None:
    """Each round draws all that are missing, and drops repeats. `work` has two words for each position."""
    left, found = work.offset(population * WORD), b.variable(I64, 0)
    with b.count(population) as position:
        left.store(weights.load(F64, position * stride, align=1), position * WORD)
    with b.repeat() as done:
        b.jump_if(found.load(I64) >= count, done)
        _accumulate(b, left, WORD, population, work)
        with b.count(count - found.load(I64)):
            picked = _first_above(b, work, population, BitStream(b, bits).uniform())
            with b.when(left.load(F64, picked * WORD).ne(0)):
                left.store(b.constant(F64, 0), picked * WORD)
                out.store(picked, found.load(I64) * WORD)
                found.store(found.load(I64) + 1)


def _plain_weighted(stream: ScratchStream, weights: list[float], count: int, replace: bool) -> list[int]:
    picked: list[int] = []
    while len(picked) < count:
        sums = list(itertools.accumulate(0.0 if n in picked else w for n, w in enumerate(weights)))
        bounds = [total / sums[-1] for total in sums]
        picked += [bisect.bisect_right(bounds, stream.uniform()) for _ in range(count - len(picked))]
        picked = picked if replace else list(dict.fromkeys(picked))
    return picked


@cache
def picks_weighted_alike(cls: type, replace: bool) -> bool:
    weights = [0.1, 0.0, 0.55, 0.05, 0.2, 0.1]
    return draws_alike(
        cls,
        lambda generator: [generator.choice(6, count, replace, weights).tolist() for count in (1, 5, 4)],
        lambda stream: [_plain_weighted(stream, weights, count, replace) for count in (1, 5, 4)],
    )
