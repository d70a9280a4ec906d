"""`np.unique`: NumPy sorts, and the runs of equal elements give all that was asked for."""

from __future__ import annotations

import sys

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build, Effect
from ...ir.types import Array, Atom, Type
from ...native import ndarrays, objects
from ...native.builder import BIT, I64, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Native
from ...native.views import new_view
from .. import c_calls, library
from .calls import spend_on
from .gather_plans import INTP

_NDARRAY = sys.modules["numpy"].ndarray
_EXTRAS = ("index", "inverse", "counts")
#: The scratch arrays: the sorted elements, where each came from, and the base of the inverse.
_SORTED, _ORDER, _INVERSE = range(3)


def _result_atoms(node: Node, array: Array) -> dict[str, Array]:
    asked = [name for name, flag in zip(_EXTRAS, node.inputs[1:], strict=True) if flag.constant]
    extras = {name: types.array(INTP, array.shape if name == "inverse" else [None]) for name in asked}
    return {"values": types.array(array.element, [None]), **extras}


def _unique_type(node: Node, array: Array, *_: Atom) -> Type | None:
    if array.element.kind == "c" or any(type(flag.constant) is not bool for flag in node.inputs[1:]):
        return None
    items = tuple((atom,) for atom in _result_atoms(node, array).values())
    return items[0] if len(items) == 1 else (types.tuple_of(items),)


def _vector_from(e: Emit, recipe: Build, model: Array, which: int) -> Native:
    ndarrays.drop_scratch(e, which)
    ndarrays.scratch_slot(e, which).store(ref := c_calls.call_recipe(e, recipe))
    return e.unbox(ref, (model,))


def _sort(e: Emit, array: Native, with_order: bool, stable: bool) -> tuple[Native, Native | None]:
    model = types.array(array.atom.element, [None])
    if not with_order:
        ordered = _vector_from(e, Build(_NDARRAY.flatten, [array]), model, _SORTED)
        objects.decref(c_calls.call_recipe(e, Build(_NDARRAY.sort, [ordered])))
        return ordered, None
    kind = "stable" if stable else "quicksort"
    order = _vector_from(e, Build(_NDARRAY.argsort, [array, None, kind]), model.but(element=INTP), _ORDER)
    return _vector_from(e, Build(_NDARRAY.take, [array, order]), model, _SORTED), order


def _load(ordered: Native, position: Reg) -> Reg:
    return objects.load_number(ndarrays.address_of(ordered, [position]), ordered.atom.element)[0]


def _count_distinct(e: Emit, ordered: Native) -> Reg:
    """Leaves the region for NaNs, which have their own rules, and for two zeros, as either may be kept."""
    count, doubtful, last = e.variable(I64, 1), e.variable(BIT, False), ordered.shape[0] - 1
    with e.count(last) as position:
        own, after = _load(ordered, position), _load(ordered, position + 1)
        count.store(count.load(I64) + own.ne(after).resize(I64))
        if own.is_float:
            own_bits, after_bits = (x.cast("bitcast", f"i{x.bits}") for x in (own, after))
            doubtful.store(doubtful.load(BIT) | own.eq(after) & own_bits.ne(after_bits))
    if ordered.atom.element.kind == "f":
        e.exit_if(doubtful.load(BIT) | _load(ordered, last).is_nan())
    return count.load(I64)


def _fill(e: Emit, ordered: Native, order: Native | None, made: dict[str, Native]) -> None:
    """Each run of equal elements gives one place in the results."""
    size, start = ordered.shape[0], e.variable(I64, 0)
    with e.count(made["values"].shape[0]) as place:
        first, end = start.load(I64), e.variable(I64)
        value = _load(ordered, first)
        end.store(first)
        with e.repeat() as done:
            position = end.load(I64)
            if order and "inverse" in made:
                made["inverse"].value.store(place, _load(order, position) * WORD)
            end.store(position + 1)
            e.jump_if((position + 1).eq(size), done)
            e.jump_if(_load(ordered, position + 1).ne(value), done)
        objects.store_number(ndarrays.address_of(made["values"], [place]), (value,))
        if order and "index" in made:
            made["index"].value.store(_load(order, first), place * WORD)
        if "counts" in made:
            made["counts"].value.store(end.load(I64) - first, place * WORD)
        start.store(end.load(I64))


@library.function(
    "numpy.unique", "ar, return_index=False, return_inverse=False, return_counts=False"
).overload(
    "array, bool, bool, bool -> array|tuple",
    rule=_unique_type,
    effect=Effect.READS,
    captures=True,
    whole_array=True,
    samples="(arange(3) % 2,), (arange(3.0) // 2,)",
    cost=4000,
)
def _unique(e: Emit, array: Native, *_: Native) -> Native:
    atoms, size = _result_atoms(e.node, array.atom), ndarrays.size_of(array.shape)
    e.exit_if(size.eq(0))
    ordered, order = _sort(e, array, "index" in atoms or "inverse" in atoms, stable="index" in atoms)
    count = _count_distinct(e, ordered)
    whole, slots = (None, [e.slot(e.node.output)]) if len(atoms) == 1 else ndarrays.new_tuple(e)
    made = {}
    for (name, atom), slot in zip(atoms.items(), slots, strict=True):
        if name == "inverse":
            made[name] = base = ndarrays.scratch_array(e, types.array(INTP, [None]), [size], _INVERSE)
            shaped = e.make(atom, base.value, *array.shape, *ndarrays.packed_strides(array.shape, WORD))
            slot.store(new_view(e, base, shaped))
        else:
            made[name] = ndarrays.heap_array(e, atom, [count], slot)
    _fill(e, ordered, order, made)
    for which in (_SORTED, _ORDER, _INVERSE):
        ndarrays.drop_scratch(e, which)
    spend_on(e, array)
    return whole or made["values"]
