"""`collections.deque`. Native code looks at its ends, and CPython's own methods change it."""

from __future__ import annotations

from collections import deque

from ...native import container_layout as tables
from ...native import objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Native
from ...reasons import Reason
from .. import generic, library
from ..builtin_functions import LEN
from ..c_calls import boxed, call_object
from ..references import owned
from ..sequences import wrapped_index
from . import order, rows
from .comparisons import position_in
from .forms import (
    READS,
    REARRANGES,
    SCANS,
    WRITES,
    gives,
    gives_item,
    gives_none,
    gives_nothing,
    method,
    require_quiet_drop,
    succeeded,
    taken,
)

_LEFT = tables.DEQUE_LEFT, tables.DEQUE_LEFT_INDEX
_RIGHT = tables.DEQUE_RIGHT, tables.DEQUE_RIGHT_INDEX
#: Extending a bounded deque may drop any item, so all are looked at.
_MAX_LOOKED_THROUGH = 32


def _item_at(queue: Reg, end: tuple[int, int]) -> Reg:
    block, index = end
    return queue.load(PTR, block).load(PTR, queue.load(I64, index) * WORD + tables.BLOCK_ITEMS)


@library.function("collections.deque", "iterable=(), maxlen=None").overload(
    "list|tuple|range|str, None|int -> deque", rule=gives(deque), cost=200, **SCANS
)
def _new(e: Emit, source: Native, limit: Native) -> Native:
    queue = owned(e, call_object(e, deque, source, limit, collects=True))
    e.spend(objects.size_of(queue.ref) * 8)
    return queue


@LEN.overload("deque -> int", rule=gives(int), samples="(deque('ab'),)", **READS)
def _length(e: Emit, queue: Native) -> Reg:
    return objects.size_of(queue.ref)


@generic.TRUTH.overload("deque -> bool", rule=gives(bool), samples="(deque(),), (deque([0]),)", **READS)
def _truth(e: Emit, queue: Native) -> Reg:
    return _length(e, queue).ne(0)


@generic.GETITEM.overload(
    "deque, bool|index -> item",
    rule=gives_item,
    borrows=True,
    samples="(deque([1, 2.5]), -1), (deque(), 0)",
    cost=35,
    **READS,
)
def _load(e: Emit, queue: Native, index: Native) -> Native:
    return e.unbox(item_of(e, queue.ref, wrapped_index(e, index, _length(e, queue))))


def item_of(e: Emit, queue: Reg, position: Reg) -> Reg:
    """Borrowed. The position must be within bounds."""
    item = e.call("PySequence_GetItem", PTR, queue, position)
    objects.decref(item)
    return item


@generic.SETITEM.overload("any, deque, bool|index -> ", rule=gives_nothing, cost=35, **WRITES)
def _store(e: Emit, value: Native, queue: Native, index: Native) -> None:
    position = wrapped_index(e, index, _length(e, queue))
    require_quiet_drop(e, item_of(e, queue.ref, position))
    with boxed(e, value) as (ref,):
        e.call("PySequence_SetItem", I32, queue.ref, position, ref)


@method(deque, "clear").overload(
    "deque -> None", rule=gives_none, samples="(deque([1, []]),)", cost=30, **REARRANGES
)
def _clear(e: Emit, queue: Native) -> None:
    e.exit_if(~e.frees_quietly(queue.ref))
    e.spend(_length(e, queue) * 8)
    objects.decref(call_object(e, deque.clear, queue))


@method(deque, "copy").overload(
    "deque -> deque", rule=gives(deque), samples="(deque('ab', 3),)", cost=150, **SCANS
)
def _copy(e: Emit, queue: Native) -> Native:
    e.spend(_length(e, queue) * 8)
    return owned(e, call_object(e, deque.copy, queue, collects=True))


@method(deque, "count", "item").overload(
    "deque, any -> int", rule=gives(int), hands_over=True, samples="(deque([1, 1.0, 2]), 1)", cost=70, **SCANS
)
def _count(e: Emit, queue: Native, item: Native) -> Reg:
    with rows.row_of(e, queue) as row:
        return position_in(e, row, item, counts=True)


@method(deque, "remove", "item").overload(
    "deque, any -> None",
    rule=gives_none,
    hands_over=True,
    samples="(deque([1, 2]), 2.0), (deque(), 0)",
    cost=70,
    **REARRANGES,
)
def _remove(e: Emit, queue: Native, item: Native) -> None:
    with rows.row_of(e, queue) as row:
        position = position_in(e, row, item)
    e.exit_if(position.eq(order.ABSENT), Reason.BOUNDS)
    require_quiet_drop(e, item_of(e, queue.ref, position))
    succeeded(e, e.call("PySequence_DelItem", I32, queue.ref, position))


def _end(side: str, near: tuple[int, int], far: tuple[int, int]) -> None:
    @method(deque, f"append{side}", "item").overload(
        "deque, any -> None",
        rule=gives_none,
        samples="(deque([[]], 1), 2.5), (deque([], 0), 1.5)",
        cost=30,
        **WRITES,
    )
    def append(e: Emit, queue: Native, item: Native) -> None:
        size = _length(e, queue)
        with e.when(size.eq(queue.ref.load(I64, tables.DEQUE_LIMIT)) & size.ne(0)):
            require_quiet_drop(e, _item_at(queue.ref, far))
        objects.decref(call_object(e, getattr(deque, f"append{side}"), queue, item))

    @method(deque, f"pop{side}").overload(
        "deque -> item",
        rule=gives_item,
        hands_over=True,
        samples="(deque([1, 'a']),), (deque(),)",
        cost=30,
        **WRITES,
    )
    def pop(e: Emit, queue: Native) -> Native:
        e.exit_if(_length(e, queue).eq(0), Reason.BOUNDS)
        item = taken(e, _item_at(queue.ref, near))
        objects.decref(call_object(e, getattr(deque, f"pop{side}"), queue))
        return item

    @method(deque, f"extend{side}", "iterable").overload(
        "deque, list|tuple|set -> None", rule=gives_none, cost=70, **REARRANGES
    )
    def extend(e: Emit, queue: Native, source: Native) -> None:
        limit = queue.ref.load(I64, tables.DEQUE_LIMIT)
        with e.when(limit >= 0):
            e.exit_if(limit > _MAX_LOOKED_THROUGH)
            e.exit_if(~e.frees_quietly(queue.ref))
        e.spend(objects.size_of(source.ref) * 8)
        objects.decref(call_object(e, getattr(deque, f"extend{side}"), queue, source, collects=True))


_end("", _RIGHT, _LEFT)
_end("left", _LEFT, _RIGHT)


@method(deque, "rotate", "steps=1").overload(
    "deque, bool|index -> None", rule=gives_none, samples="(deque('abc'), -4)", cost=45, **WRITES
)
def _rotate(e: Emit, queue: Native, steps: Native) -> None:
    objects.decref(call_object(e, deque.rotate, queue, steps))
