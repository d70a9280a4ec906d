"""What an array says of itself, and its elements as Python's own numbers."""

from __future__ import annotations

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build, Effect
from ...ir.types import ANY, BOOL, COMPLEX, FLOAT, INT, Array, Atom, Number, Type
from ...native import objects
from ...native.builder import F64, I64, PTR, Reg
from ...native.emit import Emit
from ...native.ndarrays import Parts, address_of, new_tuple, size_of, times
from ...native.values import Native
from .. import derivatives, generic, library
from ..derivatives import Adjoints, Argument
from ..frame import made_on_demand
from ..numbers import as_index
from ..references import as_result
from ..sequences import wrapped_index

_SAMPLES = "(arange(6).reshape(2, 3),), (arange(0),)"
_PYTHON_NUMBERS = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}

generic.GETATTR.overload(
    "array -> dtype",
    rule=lambda node, _: (ANY,) if node.attrs["name"] == "dtype" else None,
    rebuild=lambda node: Build(getattr, [*node.inputs, "dtype"]),
    effect=Effect.NONE,
)(made_on_demand)


@generic.GETATTR.overload(
    "array -> int",
    rule=lambda node, _: (INT,) if node.attrs["name"] in ("itemsize", "nbytes") else None,
    effect=Effect.NONE,
)
def _bytes(e: Emit, array: Native) -> Reg:
    itemsize = e.constant(I64, array.atom.element.itemsize)
    return itemsize if e.node.attrs["name"] == "itemsize" else times(size_of(array.shape), itemsize)


@library.function("numpy.size", "a").overload("array -> int", effect=Effect.NONE, samples=_SAMPLES, cost=150)
def _size(e: Emit, array: Native) -> Reg:
    return size_of(array.shape)


@library.function("numpy.ndim", "a").overload(
    "array|number -> int", effect=Effect.NONE, samples=f"{_SAMPLES}, (1.5,)", cost=150
)
def _rank(e: Emit, operand: Native) -> Reg:
    return e.constant(I64, getattr(operand.atom, "rank", 0))


@library.function("numpy.shape", "a").overload(
    "array -> tuple",
    rule=lambda _, array: (types.tuple_of(((INT,),) * array.rank),),
    samples=_SAMPLES,
    cost=180,
)
def _shape(e: Emit, array: Native) -> Native:
    whole, slots = new_tuple(e)
    for slot, extent in zip(slots, array.shape, strict=True):
        slot.store(e.box(e.make(INT, extent)))
    return whole


def _python_number(e: Emit, address: Reg, element: Number) -> Native:
    parts: Parts = objects.load_number(address, element)
    if element.kind in "iu":
        parts = (as_index(e, e.make(element, *parts)),)
    elif element.kind in "fc":
        parts = tuple(part.resize(F64) for part in parts)
    return e.make(_PYTHON_NUMBERS[element.kind], *parts)


def _item_type(node: Node, array: Array, *indices: Atom) -> Type | None:
    return (_PYTHON_NUMBERS[array.element.kind],) if len(indices) in (0, array.rank) else None


@library.function("numpy.ndarray.item", "self, /, *indices").overload(
    "array, *index -> number",
    rule=_item_type,
    effect=Effect.READS,
    samples="(arange(1, 2),), (arange(2),), (arange(3, dtype=f32) / 3, -1), (arange(6).reshape(2, 3), 1, 2)",
    cost=70,
)
def _item(e: Emit, array: Native, *indices: Native) -> Native:
    if not indices:
        e.exit_if(size_of(array.shape).ne(1))
    position = [wrapped_index(e, index, extent) for index, extent in zip(indices, array.shape, strict=False)]
    return _python_number(e, address_of(array, position), array.atom.element)


@library.function("numpy.ndarray.tolist", "self, /").overload(
    "array -> list",
    rule=lambda _, array: (types.LIST,) if array.rank == 1 else None,
    effect=Effect.READS,
    whole_array=True,
    samples="(arange(3.0),), (arange(40)[::-3],), (arange(2) > 0,), (arange(2) * 1j,), (arange(0),)",
    cost=100,
)
def _to_list(e: Emit, array: Native) -> Native:
    made = e.new_container(lambda: e.call("PyList_New", PTR, array.shape[0]))
    with e.count(array.shape[0]) as position:
        number = _python_number(e, address_of(array, [position]), array.atom.element)
        objects.list_item(made, position).store(e.box(number))
    e.spend(array.shape[0] * 20)
    return as_result(e, made)


derivatives.flat("size ndim shape", "numpy")


@derivatives.rule("numpy.ndarray.item")
def _item_term(g: Argument, out: Argument, array: Argument, *indices: Argument) -> Adjoints:
    return derivatives.moved(g, array, f"{{}}.item({', '.join(map(format, indices))})")
