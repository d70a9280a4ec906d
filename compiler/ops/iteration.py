"""The ops of a `for` loop, and of the counted loops that those with a recipe (`recipes.py`) become."""

from __future__ import annotations

from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..native.builder import BIT, I64, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import library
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
