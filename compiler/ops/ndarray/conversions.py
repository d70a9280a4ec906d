"""`np.asarray` and its kin, where the operand is an array already."""

from __future__ import annotations

from ...ir.graph import Node
from ...ir.types import NONE, Array, Atom, Type
from ...native import layout
from ...native.builder import PTR
from ...native.emit import Emit
from ...native.ndarrays import is_packed
from ...native.objects import dtype_object
from ...native.values import Native
from .displays import ASANYARRAY, ASARRAY, ASCONTIGUOUSARRAY
from .options import dtype_of


def _same_type(node: Node, array: Array, dtype: Atom) -> Type | None:
    if node.op is ASCONTIGUOUSARRAY and (array.transposed or not array.packed):
        return None
    return (array,) if dtype_of(node.inputs[1], array.element) is array.element else None


def _same(e: Emit, array: Native, dtype: Native) -> Native:
    if e.node.op is ASCONTIGUOUSARRAY:
        e.exit_if(~is_packed(array))
    if dtype.atom is not NONE and array.ref.name != "null":
        # For a dtype that is equal but another object, as after unpickling, NumPy makes a view.
        with e.when(array.ref.ne(0)):
            e.exit_if(array.ref.load(PTR, layout.ARRAY_DTYPE).ne(dtype_object(e, array.atom.element)))
    return array


for _op in (ASARRAY, ASANYARRAY, ASCONTIGUOUSARRAY):
    _op.overload(
        "array, any -> same",
        rule=_same_type,
        returns=0,
        borrows=True,
        samples="(arange(3.0),), (arange(60).reshape(3, 20),)",
        cost=50,
    )(_same)
