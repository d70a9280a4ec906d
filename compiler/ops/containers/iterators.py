"""Real iterators of the builtin containers, and `enumerate`, `zip` and `reversed` around them.

A step is native only if it is sure to succeed and to free nothing that has a finalizer. The last step
lets go of the container, and any step of `enumerate`, `zip` or `items()` may let go of the items before.
"""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from itertools import combinations, combinations_with_replacement, count, permutations, product
from types import GeneratorType
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Op
from ...ir.types import Array, Atom, Instance, Type
from ...native import container_layout as tables
from ...native import layout, lifetimes, objects
from ...native.builder import BIT, BYTE, I32, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.routines import Routines
from ...native.values import Native
from .. import iteration, library
from ..c_calls import call_object
from .forms import ITEMS, KEYS, READS, VALUES, WRITES, is_any

_MAPPING: dict[Any, Any] = {}
_SAMPLES: dict[type, list[Any]] = {
    **{cls: [cls()] for cls in (list, tuple, dict, set, frozenset, bytes, bytearray, deque)},
    KEYS: [_MAPPING],
    VALUES: [_MAPPING.values()],
    ITEMS: [_MAPPING.items()],
    defaultdict: [_MAPPING],
    str: ["", "\u03c0"],
    range: [range(0), range(2**64)],
}
_ITERATORS_OF = {cls: [type(iter(sample)) for sample in samples] for cls, samples in _SAMPLES.items()}
_OVER_LIST, _OVER_TUPLE, _OVER_SET, _OVER_DEQUE, _OVER_KEYS, _OVER_VALUES, _OVER_ITEMS = (
    _ITERATORS_OF[cls][0] for cls in (list, tuple, set, deque, KEYS, VALUES, ITEMS)
)
_OVER_ARRAY: type = type(iter(type("Indexed", (), {"__getitem__": id})()))
_BACK_OVER_LIST: type = type(reversed([]))
_OVER_TEXT = [cls for text in (str, bytes, bytearray) for cls in _ITERATORS_OF[text]]
_OVER_RANGE = _ITERATORS_OF[range]
_OVER_DICT = (_OVER_KEYS, _OVER_VALUES, _OVER_ITEMS)
#: These hold all their items from the start.
_FROM_POOLS = (product, combinations, combinations_with_replacement, permutations)
_MAKE_TUPLES = (enumerate, zip, _OVER_ITEMS, *_FROM_POOLS)
ITERATORS = {count, *_FROM_POOLS, _OVER_ARRAY, _BACK_OVER_LIST, reversed, enumerate, zip}.union(
    *_ITERATORS_OF.values()
)
#: With these bounds, one step of the outermost iterator takes fewer than `_MARGIN` from any other.
_MAX_ZIPPED, _MAX_DEPTH, _MARGIN = 8, 3, 8**3 + 1
_COUNTED = object.__basicsize__

_routines = Routines("iterators")


def _counts_in_a_word() -> bool:
    """Whether a `count` keeps its next int in a word, which is the largest if it has to add objects."""
    probes = count(7), count(0.5)
    return [layout.word_at(id(probe) + _COUNTED) for probe in probes] == [7, sys.maxsize]


def _refuse_if(condition: Reg) -> None:
    with condition.builder.when(condition):
        condition.builder.end("ret i1 false")


def _accept_if(condition: Reg) -> None:
    with condition.builder.when(condition):
        condition.builder.end("ret i1 true")


def _require_quiet(ref: Reg, array_class: Reg) -> None:
    with ref.builder.when(objects.is_last_reference(ref)):
        _refuse_if(~lifetimes.frees_quietly(ref.builder, ref, array_class))


def _check_sequence(b: Builder, iterator: Reg, array_class: Reg, steps: Reg) -> None:
    sequence, cursor = iterator.load(PTR, tables.SEQUENCE), iterator.load(I64, tables.CURSOR)
    _accept_if(sequence.eq(0))
    with b.when(objects.class_of(sequence).eq(array_class)):
        _require_quiet(sequence, array_class)
        b.end("ret i1 true")
    # These two call `__getitem__`. The others read the items of a subclass too.
    _refuse_if(is_any(iterator, reversed, _OVER_ARRAY) & ~is_any(sequence, tuple, str, bytes))
    ahead = objects.size_of(sequence) - cursor
    left = (is_any(iterator, reversed, _BACK_OVER_LIST) & (ahead > 0)).select(cursor + 1, ahead)
    with b.when(left < steps):
        _require_quiet(sequence, array_class)
    b.end("ret i1 true")


def _check_dict(b: Builder, iterator: Reg, array_class: Reg, steps: Reg) -> None:
    table = iterator.load(PTR, tables.TABLE)
    _accept_if(table.eq(0))
    _refuse_if(table.load(I64, tables.DICT_USED).ne(iterator.load(I64, tables.TABLE_USED)) | (steps > 1))
    with b.when(is_any(iterator, _OVER_ITEMS)):
        _require_quiet(iterator.load(PTR, tables.DICT_PAIR), array_class)
    # After as many insertions as deletions, the iterator may end early or find an entry too many.
    with b.when(iterator.load(I64, tables.DICT_LEFT).eq(0) | objects.is_last_reference(table)):
        position = b.variable(I64, iterator.load(I64, tables.TABLE_POSITION))
        with b.when(b.call("PyDict_Next", I32, table, position, b.null, b.null).ne(0)):
            b.end(f"ret {iterator.load(I64, tables.DICT_LEFT).ne(0)}")
        _require_quiet(table, array_class)
    b.end("ret i1 true")


def _check_set(b: Builder, iterator: Reg, array_class: Reg, steps: Reg) -> None:
    members = iterator.load(PTR, tables.TABLE)
    _accept_if(members.eq(0))
    _refuse_if(members.load(I64, tables.SET_USED).ne(iterator.load(I64, tables.TABLE_USED)))
    with b.when(objects.is_last_reference(members)):
        start, entries = iterator.load(I64, tables.TABLE_POSITION), members.load(PTR, tables.SET_TABLE)
        found = b.variable(I64, 0)
        with b.count(members.load(I64, tables.SET_MASK) + 1 - start) as distance:
            entry = entries.offset((start + distance) * (2 * layout.WORD))
            found.store(
                found.load(I64) + (entry.load(PTR).ne(0) & entry.load(I64, layout.WORD).ne(-1)).resize(I64)
            )
            _accept_if(found.load(I64) >= steps)
        _require_quiet(members, array_class)
    b.end("ret i1 true")


@_routines.define(PTR, PTR, PTR, I64, I64, result=BIT)
def _steps_quietly(b: Builder, iterator: Reg, array_class: Reg, names: Reg, steps: Reg, depth: Reg) -> None:
    """`names` is the notebook's namespace, whose values the region may not have written back."""
    with b.when(is_any(iterator, *_OVER_DICT)):
        _refuse_if(iterator.load(PTR, tables.TABLE).eq(names))
        _check_dict(b, iterator, array_class, steps)
    with b.when(
        is_any(iterator, _OVER_LIST, _OVER_TUPLE, _BACK_OVER_LIST, reversed, _OVER_ARRAY, *_OVER_TEXT)
    ):
        _check_sequence(b, iterator, array_class, steps)
    with b.when(is_any(iterator, _OVER_SET)):
        _check_set(b, iterator, array_class, steps)
    with b.when(is_any(iterator, _OVER_DEQUE)):
        state = iterator.load(PTR, tables.QUEUE).load(I64, tables.DEQUE_STATE)
        b.end(f"ret {state.eq(iterator.load(I64, tables.QUEUE_STATE))}")
    _accept_if(is_any(iterator, *_OVER_RANGE, *_FROM_POOLS))
    with b.when(is_any(iterator, count)):
        b.end(f"ret {iterator.load(I64, _COUNTED).ne(sys.maxsize) & _counts_in_a_word()}")
    _refuse_if(~is_any(iterator, enumerate, zip) | (depth >= _MAX_DEPTH))
    _require_quiet(iterator.load(PTR, tables.REUSED), array_class)
    inner = iterator.load(PTR, tables.INNER)
    with b.when(is_any(iterator, enumerate)):
        # Only under a `zip` can an iterator be reached twice in one step.
        shared = (depth > 0) & ~objects.is_last_reference(inner)
        b.end(f"ret {_steps_quietly(b, inner, array_class, names, shared.select(_MARGIN, steps), depth + 1)}")
    _refuse_if(iterator.load(I32, tables.ZIP_STRICT).ne(0) | (objects.size_of(inner) > _MAX_ZIPPED))
    with b.count(objects.size_of(inner)) as position:
        part = objects.tuple_item(inner, position).load(PTR)
        most = objects.is_last_reference(part).select(steps, _MARGIN)
        _refuse_if(~_steps_quietly(b, part, array_class, names, most, depth + 1))
    b.end("ret i1 true")


def _iterator_type(node: Node, atom: Atom, *_: Atom) -> Type | None:
    if not tables.is_known() or not isinstance(atom, Array | Instance):
        return None
    if isinstance(atom, Array):
        return (types.instance(_OVER_ARRAY),)
    classes = [atom.cls] if atom.cls in (*ITERATORS, GeneratorType) else _ITERATORS_OF.get(atom.cls, [])
    return types.union(*((types.instance(cls),) for cls in classes)) or None


@iteration.ITER.overload("any -> iterator", rule=_iterator_type, cost=30, **READS)
def iterate(e: Emit, iterable: Native) -> Native:
    if getattr(iterable.atom, "cls", None) in (*ITERATORS, GeneratorType):
        return e.unbox(e.own(objects.incref(iterable.ref)))
    return e.unbox(e.new_container(lambda: e.call("PyObject_GetIter", PTR, iterable.ref)))


def _wrapper_type(node: Node, *atoms: Atom) -> Type | None:
    cls = enumerate if node.op is iteration.ENUMERATE else zip
    iterables = atoms[:1] if cls is enumerate else atoms
    return (types.instance(cls),) if all(_iterator_type(node, atom) for atom in iterables) else None


def _reversed_type(node: Node, atom: Atom) -> Type:
    if isinstance(atom, Instance) and atom.cls is range:
        return types.union(*((types.instance(cls),) for cls in _OVER_RANGE))
    return (types.instance(_BACK_OVER_LIST if atom is types.LIST else reversed),)


def _wrapping(op: Op, cls: type, schema: str, rule: Any) -> None:
    @op.overload(f"{schema} -> iterator", rule=rule, cost=90, **READS)
    def emit(e: Emit, *operands: Native) -> Native:
        return e.unbox(e.own(call_object(e, cls, *operands, collects=True)))


_wrapping(iteration.ENUMERATE, enumerate, "any, bool|index", _wrapper_type)
_wrapping(iteration.ZIP, zip, "*any", _wrapper_type)
_wrapping(iteration.REVERSED, reversed, "list|tuple|str|range|array", _reversed_type)


@library.function("itertools.count", "start=0").overload(
    "int -> iterator", rule=lambda *_: (types.instance(count),), cost=60, **READS
)
def _count(e: Emit, start: Native) -> Native:
    return e.unbox(e.own(call_object(e, count, start, collects=True)))


def _step_type(node: Node, iterator: Instance, position: Atom) -> Type | None:
    return (types.ANY,) if iterator.cls in ITERATORS and tables.is_known() else None


def _take_from_sequence(e: Emit, iterator: Native, item: Reg, done: str) -> None:
    sequence, cursor = iterator.ref.load(PTR, tables.SEQUENCE), iterator.ref.load(I64, tables.CURSOR)
    with e.when(sequence.ne(0)), e.when(cursor.compare("ult", objects.size_of(sequence))):
        address = objects.list_item if iterator.atom.cls is _OVER_LIST else objects.tuple_item
        item.store(objects.incref(address(sequence, cursor).load(PTR)))
        iterator.ref.store(cursor + 1, tables.CURSOR)
        e.jump(done)


def _take_from_dict(e: Emit, iterator: Native, names: Reg, item: Reg, done: str) -> None:
    ref, otherwise = iterator.ref, e.label()
    table, left = ref.load(PTR, tables.TABLE), ref.load(I64, tables.DICT_LEFT)
    e.jump_if(table.eq(0) | table.eq(names) | (left <= 0), otherwise)
    e.jump_if(table.load(I64, tables.DICT_USED).ne(ref.load(I64, tables.TABLE_USED)), otherwise)
    keys, position = table.load(PTR, tables.DICT_KEYS), ref.load(I64, tables.TABLE_POSITION)
    kind = keys.load(BYTE, tables.KEYS_KIND)
    e.jump_if((kind > tables.STRING_KEYS) | (position >= keys.load(I64, tables.KEYS_ENTRY_COUNT)), otherwise)
    entries = objects.dict_entries(keys)
    value = entries.offset(((position + 1) * kind.eq(tables.ANY_KEYS).select(3, 2) - 1) * layout.WORD)
    e.jump_if(value.load(PTR).eq(0), otherwise)
    item.store(objects.incref(value.load(PTR, -layout.WORD * (iterator.atom.cls is _OVER_KEYS))))
    ref.store(position + 1, tables.TABLE_POSITION)
    ref.store(left - 1, tables.DICT_LEFT)
    e.jump(done)
    e.start(otherwise)


@iteration.STEP.overload("instance, int -> Any", rule=_step_type, cost=0, **WRITES)
def _step(e: Emit, iterator: Native, position: Native) -> Native:
    assert e.node.origin is not None
    cls, item, done = iterator.atom.cls, e.variable(PTR), e.label()
    names = e.object(e.node.origin.context.body.graph.scope.namespace)
    if cls in (_OVER_KEYS, _OVER_VALUES):
        _take_from_dict(e, iterator, names, item, done)
    if cls in (_OVER_LIST, _OVER_TUPLE):
        _take_from_sequence(e, iterator, item, done)
    if cls not in (*_OVER_RANGE, *_FROM_POOLS):
        once, outermost = e.constant(I64, 1), e.constant(I64, 0)
        e.exit_if(~_steps_quietly(e, iterator.ref, objects.array_class(e), names, once, outermost))

    def take() -> Reg:
        return e.call("PyIter_Next", PTR, iterator.ref)

    item.store(e.without_collection(take) if cls in _MAKE_TUPLES else take())
    with e.when(item.load(PTR).eq(0)):
        e.allocated(e.call("PyErr_Occurred", PTR).eq(0).select(iterator.ref, e.null))
        item.store(objects.incref(e.object(iteration.DONE)))
    e.start(done)
    return e.unbox(e.own(item.load(PTR)))
