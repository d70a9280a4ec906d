"""The methods of lists and tuples, and the operators that make new ones."""

from __future__ import annotations

import ast
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import Atom, Instance, Type
from ...native import layout, objects
from ...native.builder import BIT, I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Native
from ...reasons import Reason
from .. import generic, library
from ..builtin_functions import IN_TURN, LIST, SORTED, TUPLE
from ..c_calls import boxed, call_object, call_recipe, original, unless_failed, vectorcall
from ..numbers import as_index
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
    made,
    method,
    require_quiet_drop,
    require_quiet_drops,
    succeeded,
    taken,
)
from .sorting import sort_by_numbers

_ADD_TO, _MULTIPLY_BY = generic.IN_PLACE[ast.Add], generic.IN_PLACE[ast.Mult]
_SOURCES = (
    "([3, 1.5],), ((2, 1),), ({2: 0, 1: 0},), ('ba',), (range(3, 0, -1),), (deque([2, 1]),), (arange(3),)"
)


def remove_at(e: Emit, items: Reg, position: Reg) -> None:
    size, done = objects.size_of(items), e.label()
    # CPython gives memory back once under half of it is used.
    with e.when(position.eq(size - 1) & (position >= items.load(I64, layout.LIST_CAPACITY).op("ashr", 1))):
        items.store(position, layout.SIZE)
        objects.decref(objects.list_item(items, position).load(PTR))
        e.jump(done)
    e.spend((size - position).op("ashr", 2))
    succeeded(e, e.call("PyList_SetSlice", I32, items, position, position + 1, e.null))
    e.start(done)


@method(list, "pop", "index=-1").overload(
    "list, bool|index -> item",
    rule=gives_item,
    hands_over=True,
    samples="([1, 2.5], -1), (['a', 'b'], 0), ([], -1), ([1], 1)",
    cost=30,
    **WRITES,
)
def _pop(e: Emit, items: Native, index: Native) -> Native:
    position = wrapped_index(e, index, objects.size_of(items.ref))
    item = taken(e, objects.list_item(items.ref, position).load(PTR))
    remove_at(e, items.ref, position)
    return item


def _discard(e: Emit, items: Reg, position: Reg) -> None:
    require_quiet_drop(e, objects.list_item(items, position).load(PTR))
    remove_at(e, items, position)


@generic.DELITEM.overload("list, bool|index -> ", rule=gives_nothing, cost=30, **WRITES)
def _delete(e: Emit, items: Native, index: Native) -> None:
    _discard(e, items.ref, wrapped_index(e, index, objects.size_of(items.ref)))


def _position(e: Emit, sequence: Native, item: Native) -> Reg:
    position = position_in(e, rows.of_sequence(sequence), item)
    e.exit_if(position.eq(order.ABSENT), Reason.BOUNDS)
    return position


def _count(e: Emit, sequence: Native, item: Native) -> Reg:
    return position_in(e, rows.of_sequence(sequence), item, counts=True)


for _class, _samples in ((list, "([1, 2, 2.0], 2), (['a'], 'b')"), (tuple, "((1, None), None), ((), 0)")):
    for _name, _emit in (("index", _position), ("count", _count)):
        method(_class, _name, "item").overload(
            f"{_class.__name__}, any -> int", rule=gives(int), samples=_samples, cost=70, **SCANS
        )(_emit)


@method(list, "remove", "item").overload(
    "list, any -> None", rule=gives_none, samples="([1, 2], 2.0), ([1], 2)", cost=70, **REARRANGES
)
def _remove(e: Emit, items: Native, item: Native) -> None:
    _discard(e, items.ref, _position(e, items, item))


@method(list, "insert", "index, item").overload(
    "list, bool|index, any -> None", rule=gives_none, samples="([1], -5, 2.5)", cost=45, **WRITES
)
def _insert(e: Emit, items: Native, index: Native, item: Native) -> None:
    insert_at(e, items, as_index(e, index), item)


def insert_at(e: Emit, items: Native, position: Reg, item: Native) -> None:
    with boxed(e, item) as (ref,):
        status = e.call("PyList_Insert", I32, items.ref, position, ref)
    succeeded(e, status)


@method(list, "extend", "iterable").overload(
    f"list, {rows.ITERABLE} -> None",
    rule=rows.of_rows(gives_none, 1),
    samples="([1], (2, 3)), ([], 'ab')",
    cost=40,
    **REARRANGES,
)
def _extend(e: Emit, items: Native, source: Native) -> None:
    rows.require_current(e, source)
    before = objects.size_of(items.ref)
    objects.decref(
        call_object(e, list.extend, items, source, collects=not types.is_list_or_tuple(source.atom))
    )
    e.spend((objects.size_of(items.ref) - before) * 2)


# An array on the right would take the addition over.
@_ADD_TO.overload("list, list|tuple|str|range -> list", rule=gives(list), borrows=True, cost=40, **REARRANGES)
def _add_to(e: Emit, items: Native, source: Native) -> Native:
    _extend(e, items, source)
    return items


@method(list, "reverse").overload("list -> None", rule=gives_none, samples="([1, 2],)", cost=25, **REARRANGES)
def _reverse(e: Emit, items: Native) -> None:
    e.spend(objects.size_of(items.ref))
    e.call("PyList_Reverse", I32, items.ref)


@method(list, "clear").overload("list -> None", rule=gives_none, samples="([1, []],)", cost=25, **REARRANGES)
def _clear(e: Emit, items: Native) -> None:
    row = rows.of_list(items.ref)
    require_quiet_drops(e, *row)
    e.spend(row.size * 4)
    succeeded(e, e.call("PyList_SetSlice", I32, items.ref, e.constant(I64, 0), row.size, e.null))


@method(list, "copy").overload("list -> list", rule=gives(list), samples="([1, 'a'],)", cost=45, **SCANS)
def _copy(e: Emit, items: Native) -> Native:
    e.spend(size := objects.size_of(items.ref))
    return made(e, lambda: e.call("PyList_GetSlice", PTR, items.ref, e.constant(I64, 0), size))


@LIST.overload(" -> list", rule=gives(list), cost=40, **READS)
def _new(e: Emit) -> Native:
    return made(e, lambda: e.call("PyList_New", PTR, e.constant(I64, 0)))


def _conversion(op: Any, cls: type) -> None:
    @op.overload(
        f"{rows.ITERABLE} -> {cls.__name__}",
        rule=rows.of_rows(gives(cls)),
        samples=_SOURCES,
        cost=80,
        **SCANS,
    )
    def emit(e: Emit, source: Native) -> Native:
        rows.require_current(e, source)
        if source.atom is not types.LIST:
            result = owned(e, call_object(e, cls, source, collects=True))
        elif cls is tuple:
            result = made(e, lambda: e.call("PyList_AsTuple", PTR, source.ref))
        else:
            return _copy(e, source)
        e.spend(objects.size_of(result.ref) * 4)
        return result


_conversion(LIST, list)
_conversion(generic.LISTED, list)
_conversion(TUPLE, tuple)


def _sorted_copy(e: Emit, source: Native, reverse: Native) -> Reg:
    """It is a copy that is sorted, since an error would leave the list half done."""
    backwards, copy = as_index(e, reverse), rows.listed(e, source)
    e.exit_if(backwards.compare("ugt", 1))
    e.spend(objects.size_of(copy) * 100)
    row, done = rows.of_list(copy), e.label()
    e.jump_if(sort_by_numbers(e, row.first, *row, backwards), done)
    e.exit_if(order.is_sortable(e, *row).eq(0))
    # Reversing before and after keeps equal items in their order.
    with e.when(backwards.ne(0)):
        e.call("PyList_Reverse", I32, copy)
    unless_failed(e, (e.call("PyList_Sort", I32, copy) < 0).select(e.null, copy))
    with e.when(backwards.ne(0)):
        e.call("PyList_Reverse", I32, copy)
    e.start(done)
    return copy


@SORTED.overload(
    f"{rows.ITERABLE}, None, int -> list", rule=rows.of_rows(gives(list)), samples=_SOURCES, cost=200, **SCANS
)
def _sorted(e: Emit, source: Native, key: Native, reverse: Native) -> Native:
    return owned(e, _sorted_copy(e, source, reverse))


def _keyed_type(node: Node, *_: Atom) -> Type | None:
    keys = node.inputs[1].made_by(IN_TURN)
    return gives(list)(node) if keys and keys.forms and original(SORTED) else None


@SORTED.overload("list, unknown, bool -> list", rule=_keyed_type, effect=Effect.READS, lengthy=True, cost=250)
def _sorted_by(e: Emit, items: Native, key: Native, reverse: Native) -> Native:
    """The keys are computed already. It draws on them afresh, so that an exit finds `key` unused."""
    feeding = e.node.inputs[1].node
    assert feeding is not None
    if any(value.node and value.node.build for value in (e.node.inputs[0], feeding.inputs[0].current)):
        # A list was never made, since only empty ones were seen and nothing native adds to it.
        e.exit_if(e.constant(BIT, True), Reason.UNSEEN)
        return owned(e, e.null)
    keys, done = rows.of_list(e.natives[feeding.inputs[0].current].ref), e.label()
    e.spend(objects.size_of(items.ref) * 100)
    copy = rows.listed(e, items)
    e.jump_if(sort_by_numbers(e, rows.of_list(copy).first, *keys, as_index(e, reverse)), done)
    e.own(e.null)
    objects.decref(copy)
    e.exit_if(order.is_sortable(e, *keys).eq(0))
    recipe = next(iter(feeding.forms.values())).overload.rebuild
    assert recipe is not None
    own_key = call_recipe(e, recipe(feeding))
    arguments = items.ref, own_key, e.object(reverse.constant)
    result = e.without_collection(lambda: vectorcall(e, original(SORTED), arguments, ("key", "reverse")))
    objects.decref(own_key)
    e.own(unless_failed(e, result))
    e.start(done)
    return owned(e, e.slot(e.node.output).load(PTR))


@library.function("list.sort", "self, /, *, key=None, reverse=False").overload(
    "list, None, int -> None",
    rule=gives_none,
    hands_over=True,
    samples="([2, 1.5],), ([1, 'a'],)",
    cost=100,
    **REARRANGES,
)
def _sort(e: Emit, items: Native, key: Native, reverse: Native) -> None:
    copy = _sorted_copy(e, items, reverse)
    e.move_bytes(objects.list_item(items.ref, 0), objects.list_item(copy, 0), objects.size_of(copy) * WORD)
    e.own(e.null)
    objects.decref(copy)


def _same_class(node: Node, *atoms: Atom) -> Type | None:
    return gives(next(atom.cls for atom in atoms if isinstance(atom, Instance)))(node)


@generic.ADD.overload(
    "list, list -> list", rule=_same_class, samples="([1], ['a']), ([], [])", cost=55, **SCANS
)
@generic.ADD.overload(
    "tuple, tuple -> tuple", rule=_same_class, samples="((1,), (2, None))", cost=50, **SCANS
)
@_ADD_TO.overload("tuple, tuple -> tuple", rule=_same_class, cost=50, **SCANS)
def _concatenate(e: Emit, left: Native, right: Native) -> Native:
    e.spend(objects.size_of(left.ref) + objects.size_of(right.ref))
    return made(e, lambda: e.call("PySequence_Concat", PTR, left.ref, right.ref))


_REPEATS: dict[str, Any] = {"rule": _same_class, "cost": 60, **SCANS}


# A NumPy integer would make an array of a list or a tuple, if it is on the left.
@generic.MUL.overload(
    "list|tuple|str, int|i64 -> same",
    samples="([0], 3), ((1, 2), -1), ('ab', True), ([1], i64(2))",
    **_REPEATS,
)
@generic.MUL.overload("int, list|tuple|str -> same", samples="(2, [0.5]), (2**62, 'abcd')", **_REPEATS)
@_MULTIPLY_BY.overload("tuple|str, int -> same", **_REPEATS)
def _repeat(e: Emit, left: Native, right: Native) -> Native:
    sequence, times = (left, right) if isinstance(left.atom, Instance) else (right, left)
    count = as_index(e, times)
    result = made(e, lambda: e.call("PySequence_Repeat", PTR, sequence.ref, count))
    e.spend(objects.size_of(result.ref))
    return result


def _starred_types(node: Node, sequence: Atom) -> list[Type] | None:
    if "starred" not in node.attrs:
        return None
    found = [value.hint or (types.ANY,) for value in node.outputs]
    found[node.attrs["starred"] - 1] = (types.LIST,)
    return found


@generic.UNPACK.overload("list|tuple -> items", rule=_starred_types, hands_over=True, cost=90, **SCANS)
def _unpack_starred(e: Emit, sequence: Native) -> list[Native]:
    row, star, outputs = rows.of_sequence(sequence), e.node.attrs["starred"] - 1, e.node.outputs
    spare = row.size - (len(outputs) - 1)
    e.exit_if(spare < 0)
    e.spend(spare)
    results = []
    for position, (output, type_) in enumerate(zip(outputs, e.results, strict=True)):
        if position == star:
            ref = e.allocated(e.without_collection(lambda: e.call("PyList_New", PTR, spare)))
            with e.count(spare) as offset:
                objects.list_item(ref, offset).store(objects.incref(row.address(offset + star).load(PTR)))
        else:
            ref = objects.incref(
                row.address(position if position < star else spare + (position - 1)).load(PTR)
            )
        e.slot(output).store(ref)
        results.append(e.unbox(ref, type_))
    return results
