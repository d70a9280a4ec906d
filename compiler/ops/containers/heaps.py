"""`heapq`. All the comparisons of a step are made first, so that it can still be left undone."""

from __future__ import annotations

from ...native import objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from ...reasons import Reason
from .. import library
from . import order, plain
from .forms import WRITES, gives, gives_item, succeeded, taken
from .lists import remove_at


def _is_less(e: Emit, left: Reg, right: Reg) -> Reg:
    verdict = order.ordered(e, left, right, e.constant(I64, plain.LESS), e.constant(I64, 0))
    e.exit_if(verdict.eq(plain.UNSURE))
    return (verdict & 1).ne(0)


def _parent(position: Reg) -> Reg:
    return (position - 1).op("ashr", 1)


def _item(heap: Reg, position: Reg) -> Reg:
    return objects.list_item(heap, position).load(PTR)


@library.function("_heapq.heappush", "heap, item, /").overload(
    "list, any -> None", rule=gives(type(None)), hands_over=True, cost=100, **WRITES
)
def _push(e: Emit, items: Native, item: Native) -> None:
    heap, new = items.ref, e.own(e.box(item))
    end = objects.size_of(heap)
    target = e.variable(I64, end)
    with e.repeat() as found:
        e.jump_if(target.load(I64).eq(0), found)
        above = _parent(target.load(I64))
        e.jump_if(~_is_less(e, new, _item(heap, above)), found)
        target.store(above)
    succeeded(e, e.call("PyList_Append", I32, heap, new))
    hole = e.variable(I64, end)
    with e.repeat() as done:
        position = hole.load(I64)
        e.jump_if(position.eq(target.load(I64)), done)
        objects.list_item(heap, position).store(_item(heap, _parent(position)))
        hole.store(_parent(position))
    objects.list_item(heap, target.load(I64)).store(new)
    e.own(e.null)
    objects.decref(new)


@library.function("_heapq.heappop", "heap, /").overload(
    "list -> item", rule=gives_item, hands_over=True, cost=200, **WRITES
)
def _pop(e: Emit, items: Native) -> Native:
    """The root's hole sinks to a leaf along the smaller children. The last item then rises from there."""
    heap, size = items.ref, objects.size_of(items.ref) - 1
    e.exit_if(size < 0, Reason.BOUNDS)
    smallest, last = taken(e, _item(heap, e.constant(I64, 0))), _item(heap, size)
    target = e.variable(I64, 0)
    with e.repeat() as leaf:
        child = target.load(I64) * 2 + 1
        e.jump_if(child >= size, leaf)
        target.store(child)
        with e.when(child + 1 < size):
            target.store(child + (~_is_less(e, _item(heap, child), _item(heap, child + 1))).resize(I64))
    # By then each item on the path would have moved up, so a place's parent holds what is now at the place.
    with e.repeat() as found:
        position = target.load(I64)
        e.jump_if(position.eq(0), found)
        e.jump_if(~_is_less(e, last, _item(heap, position)), found)
        target.store(_parent(position))
    carried = e.variable(PTR, last)
    with e.repeat() as done:
        e.jump_if(target.load(I64) < 0, done)
        address = objects.list_item(heap, target.load(I64))
        displaced = address.load(PTR)
        address.store(carried.load(PTR))
        carried.store(displaced)
        target.store(_parent(target.load(I64)))
    objects.list_item(heap, size).store(carried.load(PTR))
    remove_at(e, heap, size)
    return smallest
