"""Reads a one-dimensional array of objects, as a population of agents often is."""

from __future__ import annotations

from typing import Any

from ...ir import types
from ...ir.op import PATTERNS
from ...native import layout, objects
from ...native.builder import I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import generic, iteration
from ..builtin_functions import LEN
from ..sequences import wrapped_index
from .forms import READS, gives_item

PATTERNS["objects"] = lambda atom: isinstance(atom, types.ObjectVector)
_KIND = 1 | ord("O") << 8
_ITEM: dict[str, Any] = {"rule": gives_item, "borrows": True, "cost": 40, **READS}


@LEN.overload("objects -> int", cost=20, **READS)
@iteration.LENGTH.overload("objects -> int", cost=0, **READS)
def _length(e: Emit, items: Native) -> Reg:
    """The atom's own guard tests only the class, and an array can be reshaped in place."""
    layout.check_numpy()
    e.exit_if(objects.array_kind(items.ref, with_writeable=False).ne(_KIND))
    return items.ref.load(PTR, layout.ARRAY_SHAPE).load(I64)


@generic.GETITEM.overload("objects, index -> item", **_ITEM)
@iteration.AT.overload("objects, int -> item", **_ITEM)
def _load(e: Emit, items: Native, index: Native) -> Native:
    position = wrapped_index(e, index, _length(e, items))
    stride = items.ref.load(PTR, layout.ARRAY_STRIDES).load(I64)
    item = items.ref.load(PTR, layout.ARRAY_DATA).load(PTR, position * stride, align=1)
    e.exit_if(item.eq(0))
    return e.unbox(item)
