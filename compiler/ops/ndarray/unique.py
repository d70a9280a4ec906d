"""`np.unique`: NumPy sorts, and one pass over the sorted elements gives all that was asked for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build, Effect
from ...ir.types import Array, Atom, Type
from ...native import ndarrays, objects
from ...native.builder import I64, Reg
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


def _sort(e: Emit, array: Native, with_order: bool) -> tuple[Native, Native | None]:
    model = types.array(array.atom.element, [None])
    if not with_order:
        ordered = _vector_from(e, Build(_NDARRAY.flatten, [array]), model, _SORTED)
        objects.decref(c_calls.call_recipe(e, Build(_NDARRAY.sort, [ordered])))
        return ordered, None
    order = _vector_from(e, Build(_NDARRAY.argsort, [array, None, "stable"]), model.but(element=INTP), _ORDER)
    return _vector_from(e, Build(_NDARRAY.take, [array, order]), model, _SORTED), order


@contextmanager
def _ranks(e: Emit, ordered: Native, last: Reg) -> Iterator[tuple[Reg, Reg]]:
    """Each position from the end back, and how many distinct values lie after its own. `last` keeps that."""
    element, size = ordered.atom.element, ordered.shape[0]
    last.store(e.constant(I64, 0))
    with e.count(size) as done:
        position = size - done - 1
        (own,), (after,) = (
            objects.load_number(ndarrays.address_of(ordered, [n]), element)
            for n in (position, e.intrinsic("smin", position + 1, size - 1))
        )
        if element.kind == "f":
            # Which of two zeros is kept depends on the sort, and NaNs have rules of their own.
            bits = f"i{element.bits}"
            e.exit_if(
                own.is_nan() | own.eq(after) & own.cast("bitcast", bits).ne(after.cast("bitcast", bits))
            )
        last.store(rank := last.load(I64) + own.ne(after).resize(I64))
        yield position, rank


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
    atoms, size, last = _result_atoms(e.node, array.atom), ndarrays.size_of(array.shape), e.variable(I64)
    e.exit_if(size.eq(0))
    ordered, order = _sort(e, array, "index" in atoms or "inverse" in atoms)
    with _ranks(e, ordered, last):
        pass
    highest = last.load(I64)
    whole, slots = (None, [e.slot(e.node.output)]) if len(atoms) == 1 else ndarrays.new_tuple(e)
    made = {}
    for (name, atom), slot in zip(atoms.items(), slots, strict=True):
        if name == "inverse":
            made[name] = base = ndarrays.scratch_array(e, types.array(INTP, [None]), [size], _INVERSE)
            shaped = e.make(atom, base.value, *array.shape, *ndarrays.packed_strides(array.shape, WORD))
            slot.store(new_view(e, base, shaped))
        else:
            made[name] = ndarrays.heap_array(e, atom, [highest + 1], slot, zeroed=name == "counts")
    # Going backwards, the last store to a place is that of the first occurrence.
    with _ranks(e, ordered, last) as (position, rank):
        place = highest - rank
        value = ndarrays.address_of(ordered, [position]).load(f"i{8 * array.atom.element.itemsize}")
        ndarrays.address_of(made["values"], [place]).store(value)
        source = order.value.load(I64, position * WORD) if order else position
        if "index" in made:
            made["index"].value.store(source, place * WORD)
        if "inverse" in made:
            made["inverse"].value.store(place, source * WORD)
        if "counts" in made:
            count = made["counts"].value.offset(place * WORD)
            count.store(count.load(I64) + 1)
    for which in (_SORTED, _ORDER, _INVERSE):
        ndarrays.drop_scratch(e, which)
    spend_on(e, array)
    return whole or made["values"]
