"""`shuffle`, `sample` and `choices` of the `random` module, and `choice` of a string or a range."""

from __future__ import annotations

import bisect
import itertools
import random
from collections import deque
from collections.abc import Sequence
from functools import cache
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.types import FLOAT64, INT, Array, Atom, Type
from ...native import layout, objects, random_layout
from ...native.builder import F64, I64, PTR, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Native
from .. import library
from ..numbers import as_index
from ..random_module import CHOICE, choose_item, draws, from_sequence
from ..random_twister import NativeTwister, ScratchTwister
from ..references import owned
from . import deques, plain, ranges, rows, text
from .forms import gives, gives_item, is_any, made

_POPULATION = "list|tuple|range|str|deque"
_MAX_PICKS = 1 << 24
#: `sample` keeps a pool of what is left, unless the population is larger than a set of the picks would be.
_SMALL_SET, _FEW_PICKS = 21, 5


def _size(e: Emit, population: Native) -> Reg:
    if population.atom.cls is range:
        return ranges.length_with_last_item(e, population)
    return objects.size_of(population.ref)


def _pick(e: Emit, population: Native, position: Reg) -> Reg:
    """A new reference to an item."""
    if population.atom.cls is range:
        return e.box(e.make(INT, ranges.item(e, population, position)))
    if population.atom.cls is str:
        return text.character_at(e, population.ref, position)
    if population.atom.cls is deque:
        return objects.incref(deques.item_of(e, population.ref, position))
    return objects.incref(rows.of_sequence(population).address(position).load(PTR))


def _choice_type(node: Node, population: Any) -> Type | None:
    return gives(str if population.cls is str else int)(node)


@draws(CHOICE, "str|range", _choice_type, from_sequence, ("abcde",), ("abcd",), cost=300)
def _choice(e: Emit, twister: Native, population: Native) -> Any:
    size = _size(e, population)
    e.exit_if(size.eq(0))
    position = NativeTwister(e, twister).below(size)
    return (
        owned(e, _pick(e, population, position))
        if e.result is types.STR
        else ranges.item(e, population, position)
    )


@draws(CHOICE, "deque", gives_item, from_sequence, ("abcde",), borrows=True, cost=300)
def _choice_of_deque(e: Emit, twister: Native, queue: Native) -> Native:
    return choose_item(e, twister, queue, lambda position: deques.item_of(e, queue.ref, position))


def _shuffled(stream: Any, items: Sequence[int]) -> list[int]:
    order = list(items)
    for last in range(len(order) - 1, 0, -1):
        other = stream.below(last + 1)
        order[last], order[other] = order[other], order[last]
    return order


@cache
def _shuffle_agrees() -> bool:
    theirs, ours = (random_layout.scratch_twister(random.Random) for _ in range(2))
    theirs.shuffle(items := list(range(70)))
    return items == _shuffled(ScratchTwister(ours), range(70))


def _shuffle_type(node: Node, items: Atom) -> Type | None:
    return (types.NONE,) if _shuffle_agrees() else None


@draws(
    library.function("random.Random.shuffle", "self, /, x"),
    "list",
    _shuffle_type,
    lambda stream, x: None,
    ((),),
    lengthy=True,
    cost=3000,
)
def _shuffle(e: Emit, twister: Native, items: Native) -> None:
    stream, row = NativeTwister(e, twister), rows.of_list(items.ref)
    e.spend(row.size * 10)
    with e.count(row.size - 1) as done:
        last, other = row.address(row.size - done - 1), row.address(stream.below(row.size - done))
        held = last.load(PTR)
        last.store(other.load(PTR))
        other.store(held)


def _sampled(stream: Any, population: Sequence[Any], count: int) -> list[Any]:
    size, room = len(population), 1
    while count > _FEW_PICKS and room < 3 * count:
        room *= 4
    if size > _SMALL_SET + room * (count > _FEW_PICKS):
        chosen: dict[int, None] = {}
        while len(chosen) < count:
            chosen[stream.below(size)] = None
        return [population[position] for position in chosen]
    pool, picks = list(population), []
    for left in range(size, size - count, -1):
        picks.append(pool[position := stream.below(left)])
        pool[position] = pool[left - 1]
    return picks


def _scratch(e: Emit, words: Reg) -> Reg:
    return e.allocated(e.call("PyMem_Calloc", PTR, words + 1, e.constant(I64, WORD)))


def _new_picks(e: Emit, count: Reg) -> Native:
    e.exit_if(count.compare("ugt", _MAX_PICKS))
    e.spend(count * 20)
    return made(e, lambda: e.call("PyList_New", PTR, count))


def _draw_from_pool(e: Emit, stream: NativeTwister, size: Reg, count: Reg, positions: Reg) -> None:
    """A word of the pool holds how far its position has moved, so that it starts as zeros."""
    pool = positions.offset(count * WORD)
    with e.count(count) as done:
        last = size - done - 1
        drawn = stream.below(last + 1)
        positions.store(drawn + pool.load(I64, drawn * WORD), done * WORD)
        pool.store(last + pool.load(I64, last * WORD) - drawn, drawn * WORD)


def _draw_unseen(e: Emit, stream: NativeTwister, size: Reg, count: Reg, positions: Reg, room: Reg) -> None:
    """The positions so far are also in a hash table of `room` words, each plus one."""
    seen = positions.offset(count * WORD)
    with e.count(count) as done:
        e.start(again := e.label())
        drawn = stream.below(size)
        slot = e.variable(I64, drawn)
        with e.repeat() as free:
            address = seen.offset((slot.load(I64) & (room - 1)) * WORD)
            e.jump_if(address.load(I64).eq(0), free)
            e.jump_if(address.load(I64).eq(drawn + 1), again)
            slot.store(slot.load(I64) + 1)
        address.store(drawn + 1)
        positions.store(drawn, done * WORD)


@draws(
    library.function("random.Random.sample", "self, /, population, k"),
    f"{_POPULATION}, index",
    gives(list),
    _sampled,
    *((range(size), count) for size, count in ((21, 5), (22, 5), (85, 6), (86, 21), (86, 22), (278, 22))),
    lengthy=True,
    cost=2500,
)
def _sample(e: Emit, twister: Native, population: Native, k: Native) -> Native:
    size, count, stream = _size(e, population), as_index(e, k), NativeTwister(e, twister)
    e.exit_if(count > size)
    picks, growing = _new_picks(e, count), e.variable(I64, 1)
    with e.repeat() as enough:
        e.jump_if(growing.load(I64) >= count * 3, enough)
        growing.store(growing.load(I64) * 4)
    room = growing.load(I64)
    pooled = size <= (count > _FEW_PICKS).select(room, 0) + _SMALL_SET
    positions = _scratch(e, count + pooled.select(size, room))
    with e.when(pooled):
        _draw_from_pool(e, stream, size, count, positions)
    with e.when(~pooled):
        _draw_unseen(e, stream, size, count, positions, room)
    with e.count(count) as done:
        objects.list_item(picks.ref, done).store(_pick(e, population, positions.load(I64, done * WORD)))
    e.call("PyMem_Free", "void", positions)
    return picks


def _chosen(stream: Any, population: Sequence[Any], weights: Sequence[float] | None) -> list[Any]:
    if weights is None:
        return [population[int(stream.uniform() * len(population))]]
    sums = list(itertools.accumulate(weights))
    return [population[bisect.bisect(sums, stream.uniform() * sums[-1], 0, len(sums) - 1)]]


def _weight(e: Emit, weights: Native, position: Reg) -> Reg:
    if isinstance(weights.atom, Array):
        return objects.load_number(weights.value.offset(position * weights.strides[0]), FLOAT64)[0]
    item, weight, done = rows.of_sequence(weights).address(position).load(PTR), e.variable(F64), e.label()
    # With `_MAX_PICKS` weights at most, a sum of such integers is exact as a float.
    whole = plain.small_int(item, other := e.label())
    e.exit_if(whole.compare("uge", 2**53 // _MAX_PICKS))
    weight.store(whole.cast("sitofp", F64))
    e.jump(done)
    e.start(other)
    floats = [float, FLOAT64.cls] if objects.array_class(e) is not e.null else [float]
    e.exit_if(~is_any(item, *floats))
    weight.store(item.load(F64, layout.PAYLOAD))
    e.start(done)
    return weight.load(F64)


def _running_sums(e: Emit, weights: Native, size: Reg) -> Reg:
    """The memory is taken only after every check."""
    length = weights.shape[0] if isinstance(weights.atom, Array) else objects.size_of(weights.ref)
    e.exit_if(length.ne(size) | (size > _MAX_PICKS))
    e.spend(size * 4)
    total = e.variable(F64, 0.0)
    with e.count(size) as position:
        total.store(total.load(F64) + _weight(e, weights, position))
    e.exit_if(~(total.load(F64) > 1e-290) | total.load(F64).is_not_finite())
    sums = _scratch(e, size)
    total.store(e.constant(F64, 0.0))
    with e.count(size) as position:
        total.store(total.load(F64) + _weight(e, weights, position))
        sums.store(total.load(F64), position * WORD)
    return sums


def _bisect(e: Emit, sums: Reg, last: Reg, point: Reg) -> Reg:
    low, high = e.variable(I64, 0), e.variable(I64, last)
    with e.repeat() as done:
        first, end = low.load(I64), high.load(I64)
        e.jump_if(first >= end, done)
        middle = (first + end).op("lshr", 1)
        before = point < sums.load(F64, middle * WORD)
        low.store(before.select(first, middle + 1))
        high.store(before.select(middle, end))
    return low.load(I64)


def _choices_type(node: Node, population: Atom, weights: Atom, count: Atom) -> Type | None:
    plain_weights = not isinstance(weights, Array) or (weights.element, weights.rank) == (FLOAT64, 1)
    return gives(list)(node) if plain_weights else None


@draws(
    library.function("random.Random.choices", "self, /, population, weights=None, *, k=1"),
    f"{_POPULATION}, None|list|tuple|array, int",
    _choices_type,
    _chosen,
    *(("abcde", None), ("abcd", (1, 0, 2.5, 0.1))),
    lengthy=True,
    cost=1200,
)
def _choices(e: Emit, twister: Native, population: Native, weights: Native, k: Native) -> Native:
    size, count, stream = _size(e, population), as_index(e, k), NativeTwister(e, twister)
    e.exit_if(size.eq(0) | (size > 2**52))
    picks = _new_picks(e, count)
    sums = None if weights.atom is types.NONE else _running_sums(e, weights, size)
    with e.count(count) as done:
        if sums is None:
            position = (stream.uniform() * size.cast("sitofp", F64)).cast("fptosi", I64)
        else:
            position = _bisect(e, sums, size - 1, stream.uniform() * sums.load(F64, (size - 1) * WORD))
        objects.list_item(picks.ref, done).store(_pick(e, population, position))
    if sums is not None:
        e.call("PyMem_Free", "void", sums)
    return picks
