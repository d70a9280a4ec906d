"""`ufunc.at` on a vector: an update for each index, in turn."""

from __future__ import annotations

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import Array, Atom, Number, Type
from ...native import objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import address_of, drop_scratch, overlap, scratch_array
from ...native.values import Native
from ...reasons import Reason
from .. import library
from ..numbers import converted
from .gather_loops import any_outside
from .gather_plans import INTP
from .options import ufunc_of

_OPERATIONS = {"add": Reg.__add__, "subtract": Reg.__sub__, "multiply": Reg.__mul__}


def _rule(node: Node, ufunc: Atom, array: Array, indices: Array, values: Array | Number) -> Type | None:
    element = array.element
    if ufunc_of(node.inputs[0]) not in _OPERATIONS or not array.writeable or element.kind not in "if":
        return None
    if isinstance(values, Array):
        suits = values.rank == 1 and values.element is element
    else:
        # A Python number counts as an array of its own here, so it would widen a narrow dtype.
        suits = values is element or (
            element.bits == 64 and values in (types.INT, types.FLOAT)[: 1 + (element.kind == "f")]
        )
    return (types.NONE,) if suits and array.rank == indices.rank == 1 and indices.element is INTP else None


@library.function("numpy.ufunc.at", "self, a, indices, b, /").overload(
    "any, array, array, array|number -> None", rule=_rule, effect=Effect.WRITES, whole_array=True, cost=900
)
def _update_at(e: Emit, _: Native, array: Native, indices: Native, values: Native) -> None:
    element, (count,), (extent,) = array.atom.element, indices.shape, array.shape
    operation, is_vector = _OPERATIONS[ufunc_of(e.node.inputs[0])], isinstance(values.atom, Array)
    e.exit_if(any_outside(indices.value, indices.strides[0], count, extent), Reason.BOUNDS)
    e.exit_if(overlap(array, indices))
    if is_vector:
        e.exit_if(values.shape[0].ne(count) | overlap(array, values))
    number = None if is_vector else converted(e, values, element)
    e.settle_flags()
    # A result that may come with a warning undoes the updates before it, and leaves them all to NumPy.
    backup = scratch_array(e, types.array(element, [None]), [count]) if element.kind == "f" else None

    def place(n: Reg) -> Reg:
        index = address_of(indices, [n]).load(I64, align=1)
        return address_of(array, [index + (index.op("ashr", 63) & extent)])

    with e.count(count) as n:
        (old,) = objects.load_number(address := place(n), element)
        new = operation(old, *(number or objects.load_number(address_of(values, [n]), element)))
        if backup is not None:
            objects.store_number(address_of(backup, [n]), (old,))
            with e.when(new.is_not_finite(), rarely=True):
                with e.count(n) as undone:
                    last = n - undone - 1
                    objects.store_number(
                        place(last), objects.load_number(address_of(backup, [last]), element)
                    )
                e.jump(e.exit_label(Reason.WARNING))
        objects.store_number(address, (new,))
    if backup is not None:
        drop_scratch(e)
    e.spend(count)
