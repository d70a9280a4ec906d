"""Slices of lists, tuples and strings, whose bounds are written where they are used."""

from __future__ import annotations

import operator
from typing import NamedTuple

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Build
from ...ir.types import INT64_MAX, INT64_MIN, Instance, Number, Type
from ...native import objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import generic
from ..c_calls import call_recipe
from ..numbers import as_index
from ..references import owned
from . import rows
from .forms import REARRANGES, SCANS, gives, made, require_quiet_drops, succeeded

_GETTERS = {list: "PyList_GetSlice", tuple: "PyTuple_GetSlice", str: "PyUnicode_Substring"}


class _Span(NamedTuple):
    start: Reg
    size: Reg
    #: None where the slice has none.
    step: Reg | None


def _bounds(index: Value) -> list[Value]:
    """Empty unless it is a display of integers and `None`s."""
    display = index.made_by(generic.SLICE)
    bounds = [bound.current for bound in display.inputs] if display else []
    atoms = [atom for bound in bounds for atom in bound.type]
    whole = all(atom is types.NONE or (isinstance(atom, Number) and atom.kind in "iu") for atom in atoms)
    return bounds if whole and len(atoms) == len(bounds) else []


def _span(e: Emit, index: Value, length: Reg) -> _Span:
    natives = (e.natives[bound] for bound in _bounds(index))
    start, stop, step = (None if bound.atom is types.NONE else as_index(e, bound) for bound in natives)
    if step is None:

        def clamped(bound: Reg) -> Reg:
            return (bound < 0).select(
                e.intrinsic("smax", bound + length, zero), e.intrinsic("smin", bound, length)
            )

        zero = e.constant(I64, 0)
        first, last = zero if start is None else clamped(start), length if stop is None else clamped(stop)
        span = _Span(first, e.intrinsic("smax", last - first, zero), None)
    else:
        e.exit_if(step.eq(0) | step.eq(INT64_MIN))
        begin = e.variable(I64, (step < 0).select(INT64_MAX, 0) if start is None else start)
        end = e.variable(I64, (step < 0).select(INT64_MIN, INT64_MAX) if stop is None else stop)
        count = e.call("PySlice_AdjustIndices", I64, length, begin, end, step)
        span = _Span(begin.load(I64), count, step)
    e.spend(span.size)
    return span


def _slice_type(node: Node, sequence: Instance, index: Instance) -> Type | None:
    return gives(sequence.cls)(node) if _bounds(node.inputs[1]) else None


@generic.GETITEM.overload("list|tuple|str, slice -> same", rule=_slice_type, looks_up=(1,), cost=75, **SCANS)
def _load(e: Emit, sequence: Native, index: Native) -> Native:
    start, count, step = _span(e, e.node.inputs[1], objects.size_of(sequence.ref))
    if step is None:
        return made(e, lambda: e.call(_GETTERS[sequence.atom.cls], PTR, sequence.ref, start, start + count))
    if sequence.atom is not types.LIST:
        return owned(e, call_recipe(e, Build(operator.getitem, [sequence, e.node.inputs[1]])))
    result = made(e, lambda: e.call("PyList_New", PTR, count))
    with e.count(count) as position:
        item = objects.list_item(sequence.ref, start + position * step).load(PTR)
        objects.list_item(result.ref, position).store(objects.incref(item))
    return result


def _statement_type(node: Node, *_: Instance) -> list[Type] | None:
    return [] if _bounds(node.inputs[-1]) and not node.attrs["as_tuple"] else None


def _replace(e: Emit, items: Native, source: Native | None) -> None:
    row, index = rows.of_list(items.ref), e.node.inputs[-1]
    start, count, step = _span(e, index, row.size)
    require_quiet_drops(e, row.address(start), count, step)
    if step is None:
        new = e.null if source is None else source.ref
        succeeded(
            e,
            e.without_collection(
                lambda: e.call("PyList_SetSlice", I32, items.ref, start, start + count, new)
            ),
        )
    elif source is None:
        objects.decref(call_recipe(e, Build(operator.delitem, [items, index])))
    else:
        objects.decref(call_recipe(e, Build(operator.setitem, [items, index, source])))


@generic.SETITEM.overload(
    "list|tuple, list, slice -> ", rule=_statement_type, looks_up=(2,), cost=70, **REARRANGES
)
def _store(e: Emit, source: Native, items: Native, index: Native) -> None:
    _replace(e, items, source)


@generic.DELITEM.overload("list, slice -> ", rule=_statement_type, looks_up=(1,), cost=60, **REARRANGES)
def _delete(e: Emit, items: Native, index: Native) -> None:
    _replace(e, items, None)
