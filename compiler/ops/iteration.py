"""The ops of a `for` loop, and the counted loops that most of them become.

A loop over a range, list, tuple or array, over `enumerate`, `zip` or `reversed` of those, or over a
product of ranges, is described by a *recipe* and the number of items taken. That is all that native
code has to keep.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from itertools import chain, repeat
from types import GeneratorType
from typing import Any, cast

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..native.builder import BIT, I64, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import generators, library, ndindex
from .generic import expected
from .numbers import as_index

DONE = types.DONE_VALUE

ITER = Op("iter", syntax="ir.iter({0})", parameters="iterable, /")
#: (iterator, position): the next item, or `DONE`.
STEP = Op("step", syntax="ir.next({0}, ir.DONE)")
MORE = Op("more", lambda step: step is not DONE, effect=Effect.NONE)
#: (step, position): the item, and the next position.
ITEM = Op("item", effect=Effect.NONE)

RANGE = library.function("range")
ENUMERATE = library.function("enumerate", "iterable, start=0")
ZIP = library.function("zip")
REVERSED = library.function("reversed", "sequence, /")

# The parts of a counted loop. They have no generic form: where one has no native form either, the
# loop keeps its real iterator.
INDEX = Op("index")
#: An argument of `np.ndindex`.
EXTENT = Op("ndindex.extent")
#: (shape, rank): the rank, if the shape is a tuple of that length.
RANK = Op("ndindex.rank")
RANGE_LENGTH = Op("range.length", lambda start, stop, step: len(range(start, stop, step)))
RANGE_AT = Op("range.at")
LENGTH = Op("sequence.length")
AT = Op("sequence.at")
#: (length now, length at the start, position): a reversed list ends early if it shrinks.
REMAINING = Op("reversed.length")
SHORTER = Op("shorter", min)
BEFORE = Op("before")
#: (address, position, 1 on asking for that item or 2 on taking it): tells a progress bar how far the loop is.
MARK = Op("progress.mark")
COUNTED = frozenset(
    {INDEX, EXTENT, RANK, RANGE_LENGTH, RANGE_AT, LENGTH, AT, REMAINING, SHORTER, BEFORE, MARK}
)

Recipe = tuple[Any, ...]


class Parked(tuple[Any, ...]):
    """A recipe in place of an iterator. Native code can make one without running any Python."""

    _iterator: Iterator[Any] | None = None

    def iterator(self, position: int) -> Iterator[Any]:
        if self._iterator is None:
            self._iterator = iterator_at(self, position)
        return self._iterator

    def forget_iterator(self) -> None:
        self._iterator = None


def iterator_at(recipe: Recipe, position: int) -> Iterator[Any]:
    match recipe:
        case ("range", start, step, length):
            return iter(range(start + step * position, start + step * length, step))
        case ("enumerate", start, inner):
            return enumerate(iterator_at(inner, position), start + position)
        case ("generator", generator):
            return cast("Iterator[Any]", generator)
        case ("zip", *inners):
            return zip(*[iterator_at(inner, position) for inner in inners], strict=False)
        case ("product", *spans):
            return _product_at(spans, position)
        case ("metered", meter, _, _):
            return cast("Iterator[Any]", meter.iterator(position))
        case ("reversed", range() as span, _):
            return iter(span[::-1][position:])
        case ("reversed", sequence, length):
            if not position < length <= len(sequence) + position:
                return iter(())
            iterator, position = reversed(sequence), length - 1 - position
        case _:
            iterator = iter(recipe[1])
    iterator.__setstate__(position)
    return iterator


def _product_at(spans: list[Recipe], position: int) -> Iterator[Any]:
    """All in builtins, with no arithmetic for an item, and without stepping to the position."""
    size = math.prod(span[-1] for span in spans)
    if position >= size:
        return iter(())
    columns, dwell = list[Iterator[int]](), size
    for _, start, step, length in spans:
        # An axis dwells on each of its values for one round of the later axes.
        values, dwell = range(start, start + step * length, step), dwell // length
        digit = position // dwell % length
        later: Iterator[int] = chain(
            values[digit + 1 :], chain.from_iterable(repeat(values)) if columns else ()
        )
        if dwell > 1:
            later = chain.from_iterable(map(repeat, later, repeat(dwell)))
        columns.append(chain(repeat(values[digit], dwell - position % dwell), later))
    return zip(*columns, strict=False)


def items_left(recipe: Recipe, position: int) -> int:
    """Not for a generator's."""
    match recipe:
        case ("enumerate", _, inner) | ("metered", _, _, inner):
            return items_left(inner, position)
        case ("zip", *inners):
            return min(items_left(inner, position) for inner in inners)
        case ("product", *spans):
            return math.prod(items_left(span, 0) for span in spans) - position
        case ("sequence", items):
            return len(items) - position
    length: int = recipe[-1]
    return length - position


def generator_in(recipe: Recipe) -> Any:
    """The generator that it steps, alone or under one `enumerate`; otherwise None.

    For such a recipe `STEP` gives the generator's own item, and `ITEM` adds any count.
    """
    leaf = recipe[2] if recipe[0] == "enumerate" else recipe
    return leaf[1] if leaf[0] == "generator" else None


class Handed(list[Any]):
    """Holds a generator for the one loop that is to have it, so that no variable refers to it."""

    def __iter__(self) -> Iterator[Any]:
        return cast("Iterator[Any]", self.pop())


def generator_recipe(holder: list[Any]) -> Recipe | None:
    """For a machine, or a generator that only the loop has. The session may swap that for a machine."""
    if type(holder[0]) is Handed:
        holder[0] = holder[0].pop()
    start = None
    if type(holder[0]) is enumerate and sys.getrefcount(holder[0]) <= 2:
        steps, start = cast("Any", holder[0]).__reduce__()[1]
    else:
        steps = holder[0]
    if type(steps) is not GeneratorType or abs(start or 0) >= 2**62:
        return None
    # From 3.14 a variable is lent to a call uncounted, but an item is not.
    leaf = ("generator", steps)
    if sys.getrefcount(leaf[1]) > 4 and not generators.machine_function(steps):
        return None
    return leaf if start is None else ("enumerate", start, leaf)


def _is_sequence(thing: Any) -> bool:
    atom = types.atom_of(thing, depth=0)
    return isinstance(atom, types.Array | types.ObjectVector) or types.is_list_or_tuple(atom)


_SEQUENCES: list[Any] = [[], (), range(0), type("Indexed", (), {"__getitem__": id})()]
_FORWARD = {type(iter(sample)) for sample in _SEQUENCES}
_BACKWARD = {reversed, type(reversed([]))}


def recipe_of(holder: list[Any], owners: int = 1) -> Recipe | None:
    """The recipe of the iterable `holder[0]`, if it has one.

    An iterator must be unused, and known to nothing but `owners` references, the holder's included.
    """
    private = sys.getrefcount(holder[0]) <= owners + 1
    thing = holder[0]
    cls = type(thing)
    if cls is range:
        fits = all(abs(bound) < 2**62 for bound in (thing.start, thing.stop, thing.step))
        return ("range", thing.start, thing.step, len(thing)) if fits else None
    if _is_sequence(thing):
        return ("sequence", thing)
    if private and ndindex.is_intact(cls):
        return ndindex.recipe_of(thing)
    if not private or type(cls) is not type or cls not in (enumerate, zip, *_FORWARD, *_BACKWARD):
        return None
    _, arguments, *state = thing.__reduce__()
    parts = list(arguments)
    del arguments
    if cls is enumerate:
        start = parts.pop()
        inner = recipe_of(parts, 2)
        return ("enumerate", start, inner) if inner and abs(start) < 2**62 else None
    if cls is zip:
        inners = [recipe_of([parts.pop(0)], 2) for _ in range(len(parts))]
        return ("zip", *inners) if inners and all(inners) and not state else None
    if cls in _BACKWARD:
        return ("reversed", parts[0], state[0] + 1) if state and _is_sequence(parts[0]) else None
    return None if any(state) else recipe_of(parts, 0)


def shape_of(recipe: Recipe) -> Recipe:
    """A recipe without its data."""
    first_inner = {"enumerate": 2, "zip": 1, "product": 1, "metered": 3}.get(recipe[0], len(recipe))
    unit = ("unit",) if recipe[0] == "range" and recipe[2] == 1 else ()
    return (recipe[0], *unit, *map(shape_of, recipe[first_inner:]))


@INDEX.overload("bool|index -> int", cost=0)
def _index(e: Emit, number: Native) -> Reg:
    return as_index(e, number)


@INDEX.overload("unknown -> int", cost=0)
def _index_of_unknown(e: Emit, thing: Native) -> Reg:
    return e.unbox(thing.ref).value


@INDEX.overload("float -> int", cost=0)
def _index_of_float(e: Emit, number: Native) -> Reg:
    """A bound such as `min(n, limit)` may be a float by its type, where `limit` starts as infinity."""
    e.exit_if(e.constant(BIT, True))
    return e.constant(I64, 0)


def _extent_type(node: Node, number: types.Number) -> types.Type | None:
    """Some versions of NumPy refuse these two."""
    return None if number.name in ("bool", "u64") else (types.INT,)


@EXTENT.overload("int|index -> int", rule=_extent_type, cost=300)
def _extent(e: Emit, number: Native) -> Reg:
    extent = as_index(e, number)
    e.exit_if(extent.compare("uge", 2**31))
    return extent


def _rank_type(node: Node, shape: types.Tuple, _: types.Atom) -> types.Type | None:
    return (types.INT,) if len(shape.items) == node.inputs[1].constant else None


@RANK.overload(
    "sized_tuple, int -> int", rule=_rank_type, decide=lambda node, shape, _: len(shape.items), cost=0
)
def _rank(e: Emit, shape: Native, rank: Native) -> Reg:
    return rank.value


@RANGE_LENGTH.overload("int, int, int -> int", cost=100)
def _range_length(e: Emit, start: Native, stop: Native, step: Native) -> Reg:
    e.exit_if(step.value.eq(0) | step.value.eq(types.INT64_MIN))
    rising = step.value > 0
    span, overflow = e.overflowing(
        "ssub", rising.select(stop.value, start.value), rising.select(start.value, stop.value)
    )
    e.exit_if(overflow | (span > 2**62), Reason.OVERFLOW)
    stride = rising.select(step.value, -step.value)
    return (span > 0).select((span - 1).op("udiv", stride) + 1, 0)


@RANGE_AT.overload("int, int, int -> int", effect=Effect.NONE)
def _range_at(e: Emit, start: Native, step: Native, position: Native) -> Reg:
    # Knowing this, LLVM drops most tests for a negative index or an overflow.
    e.call("llvm.assume", "void", position.value.compare("ult", 2**62), traits="willreturn")
    return start.value.op("add nsw", step.value.op("mul nsw", position.value))


@REMAINING.overload("int, int, int -> int", effect=Effect.NONE, cost=0)
def _remaining(e: Emit, now: Native, start: Native, position: Native) -> Reg:
    return (start.value - position.value <= now.value).select(start.value, 0)


@SHORTER.overload("int, int -> int", effect=Effect.NONE, cost=0)
def _shorter(e: Emit, first: Native, second: Native) -> Reg:
    return e.intrinsic("smin", first.value, second.value)


@BEFORE.overload("int, int -> bool", effect=Effect.NONE, cost=5)
def _before(e: Emit, position: Native, length: Native) -> Reg:
    return position.value < length.value


@MARK.overload("int, int, int -> int", effect=Effect.READS, cost=30)
def _mark(e: Emit, address: Native, position: Native, stage: Native) -> Reg:
    """An exit may repeat this store, so it needs no checkpoint."""
    address.value.cast("inttoptr", PTR).store(position.value * 2 + stage.value)
    loop = e.node.inputs[1].node
    if loop and loop.blocks and any(node.host or node.is_bulky for node in loop.blocks[0].nodes):
        # The bar moves at safepoints, and here one iteration may be long.
        e.fuel.store(e.constant(I64, 0))
    return position.value


@MORE.overload("any -> bool", effect=Effect.NONE, cost=0)
def _more(e: Emit, step: Native) -> Reg:
    return (
        step.ref.ne(e.object(DONE))
        if step.atom is types.ANY
        else e.constant(BIT, step.atom is not types.DONE)
    )


@ITEM.overload(
    "any, int -> expected, int", rule=lambda node, *_: [expected(node), (types.INT,)], borrows=True, cost=5
)
def _item(e: Emit, step: Native, position: Native) -> list[Any]:
    return [e.unbox(step.ref), position.value + 1]
