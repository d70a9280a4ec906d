"""What `Counter` adds to `dict`: making one, `update`, `most_common` and `total`."""

from __future__ import annotations

import collections
from collections import Counter
from functools import partial
from operator import itemgetter
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build, Op
from ...ir.types import INT, Atom, Tuple, Type
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from ...reasons import Reason
from .. import generic, library
from ..builtin_functions import SUM
from ..c_calls import call_object, call_recipe, number_from, original
from ..numbers import as_index
from ..references import owned
from . import counters, dicts, keys, plain, rows, whole_dicts
from .forms import REARRANGES, SCANS, WRITES, gives, gives_none, is_any, method, succeeded
from .namespaces import require_unwatched
from .probing import find_value

_COUNT = vars(collections)["_count_elements"]
COUNT = library.function("_collections._count_elements", "mapping, iterable, /")
#: `update` adds the counts of a mapping, and counts the items of anything else.
_ITEMS = "list|tuple|str|set|frozenset|deque|range|array|dict_keys|dict_values|dict_items"
_COUNTING = ("update", "get", "__setitem__")
#: Past this size `most_common(n)` is left to its heap.
_MAX_SORTED = 200


def _form(op: Op, schema: str, result: type, needs: tuple[str, ...], **traits: Any) -> Any:
    relying = counters.relying_on(*needs)

    def rule(node: Node, *atoms: Atom) -> Type | None:
        fits = relying["assumes"]() and original(SUM) and all(getattr(atom, "rank", 1) == 1 for atom in atoms)
        return gives(result)(node) if fits else None

    return op.overload(f"{schema} -> {result.__name__}", rule=rule, **relying, **traits)


@_form(
    method(Counter, "update", "iterable"),
    f"Counter, {_ITEMS}",
    type(None),
    _COUNTING,
    hands_over=True,
    cost=500,
    **REARRANGES,
)
def _update(e: Emit, counter: Native, source: Native) -> None:
    counters.require_plain_instance(e, counter, calls_method=True)
    with rows.row_of(e, source) as row, rows.each(e, row) as item:
        address = find_value(e, counter.ref, keys.of_object(item))
        with e.when(address.ne(0)):
            e.exit_if(~is_any(address.load(PTR), int))
    objects.decref(call_object(e, _COUNT, counter, source, collects=True))


def _one_item(node: Node, table: Atom, items: Tuple) -> Type | None:
    return gives_none(node) if len(items.items) == 1 and keys.could_be_key(*items.items[0]) else None


@COUNT.overload("dict, sized_tuple -> None", rule=_one_item, looks_up=(1,), cost=60, **WRITES)
def _count_one(e: Emit, table: Native, items: Native) -> None:
    """The step of `Counter(generator expression)`."""
    display = keys.key_from(e, 1, [items])
    key = (
        display.items[0]
        if display.whole is None
        else keys.of_object(objects.tuple_item(items.ref, 0).load(PTR))
    )
    require_unwatched(e, table.ref)
    address, count = find_value(e, table.ref, key), e.variable(I64, 1)
    with e.when(address.ne(0)):
        count.store(plain.small_int(address.load(PTR), e.exit_label(Reason.UNUSUAL)) + 1)
    dicts.store_at(e, table, address, key, e.make(INT, count.load(I64)))


_NEW = library.function("collections.Counter", "iterable=..., /")


@_form(_NEW, "", Counter, ("__new__", "__init__", "update"), cost=900, **SCANS)
def _new(e: Emit) -> Native:
    return owned(e, call_object(e, partial(dict.__new__, Counter), collects=True))


@_form(_NEW, _ITEMS, Counter, ("__new__", "__init__", *_COUNTING), hands_over=True, cost=1200, **SCANS)
def _from_items(e: Emit, source: Native) -> Native:
    keys.require_plain_items(e, source)
    counter = _new(e)
    objects.decref(call_object(e, _COUNT, counter, source, collects=True))
    return counter


@_form(_NEW, "dict", Counter, ("__new__", "__init__", "update", "__bool__", "__len__"), cost=1200, **SCANS)
def _from_counts(e: Emit, source: Native) -> Native:
    whole_dicts.require_copyable(e, source)
    counter = _new(e)
    succeeded(e, e.call("PyDict_Update", I32, counter.ref, source.ref))
    return counter


def _require_whole_counts(e: Emit, counter: Native) -> None:
    counters.require_plain_instance(e, counter, calls_method=True)
    with whole_dicts.each_entry(e, counter.ref) as (_, count):
        e.exit_if(~is_any(count, int))


def _of_view(e: Emit, function: Any, view: Any, counter: Native) -> Reg:
    return call_recipe(e, Build(function, [Build(view, [counter])]))


@_form(
    library.function("collections.Counter.most_common", "self, /, n=None"),
    "Counter, None|int",
    list,
    ("most_common", "items", "__len__"),
    cost=900,
    **SCANS,
)
def _most_common(e: Emit, counter: Native, limit: Native) -> Native:
    size = counter.ref.load(I64, tables.DICT_USED)
    _require_whole_counts(e, counter)
    if limit.atom is not types.NONE:
        e.exit_if((size > _MAX_SORTED) | (as_index(e, limit) < 0))
    pairs = owned(e, _of_view(e, partial(sorted, key=itemgetter(1), reverse=True), dict.items, counter))
    if limit.atom is not types.NONE:
        succeeded(e, e.call("PyList_SetSlice", I32, pairs.ref, as_index(e, limit), size, e.null))
    return pairs


@_form(method(Counter, "total"), "Counter", int, ("total", "values"), cost=200, **SCANS)
def _total(e: Emit, counter: Native) -> tuple[Reg, ...]:
    _require_whole_counts(e, counter)
    return number_from(e, _of_view(e, original(SUM), dict.values, counter), INT)


_DELETING = counters.relying_on("__delitem__", "__contains__")


def _deletable(node: Node, counter: Atom, *key: Atom) -> list[Type] | None:
    return [] if keys.could_be_key(*key) and _DELETING["assumes"]() else None


@generic.DELITEM.overload(
    "Counter, *any -> ", rule=_deletable, looks_up=(1,), cost=250, **_DELETING, **WRITES
)
def _delete(e: Emit, counter: Native, *key: Native) -> None:
    counters.require_plain_instance(e, counter, calls_method=False)
    address = find_value(e, counter.ref, keys.key_from(e, 1, key))
    with e.when(address.ne(0)):
        dicts.delete_at(e, counter.ref, address)
