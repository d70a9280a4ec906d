"""Elements and rows of arrays of any rank and stride."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from ..ir import types
from ..ir.graph import VARIES, Node, Value
from ..ir.op import Build, Effect, Op
from ..ir.types import FLOAT64, INT, Array, Atom, Number, Type
from ..native import objects
from ..native.builder import I64, Reg
from ..native.emit import Emit
from ..native.ndarrays import as_seen, elements, size_of, view
from ..native.values import Native
from ..native.views import with_object
from . import generic, iteration
from .builtin_functions import LEN
from .frame import made_on_demand
from .numbers import as_float, converted, is_nonzero
from .sequences import wrapped_index

#: One item of `array.shape`.
EXTENT = Op("array.extent")
#: Leaves the region unless the array has `count` rows.
EXPECT_ROWS = Op("array.expect_rows")
_COST = 90
_REALS = (INT, types.FLOAT, FLOAT64)
_READS = """(arange(6.0), -1), (arange(6), 6), (arange(6)[::-2], u8(1)), (arange(6) > 2, 3),
(arange(6) * 1j, -7), (arange(6, dtype=f32), u64(2**64 - 1))"""


def _address(array: Native, indices: Sequence[Reg]) -> Reg:
    address = array.value
    for index, stride in zip(indices, array.strides, strict=False):
        address = address.offset(index.op("mul nsw", stride))
    return address


def _checked_address(e: Emit, array: Native, indices: Sequence[Native]) -> Reg:
    return _address(
        array, [wrapped_index(e, index, extent) for index, extent in zip(indices, array.shape, strict=False)]
    )


def _element_type(node: Node, array: Array, *indices: Atom) -> Type | None:
    return (array.element,) if len(indices) == array.rank else None


def _view_type(node: Node, array: Array, *indices: Atom) -> Type | None:
    if len(indices) >= array.rank:
        return None
    row = array.but(shape=array.shape[len(indices) :], packed=array.packed and not array.transposed)
    return (as_seen(node, row),)


def _view_recipe(node: Node) -> Build:
    array, *indices = node.inputs
    return Build(operator.getitem, [array, indices[0] if len(indices) == 1 else Build(None, indices)])


def _view(e: Emit, array: Native, address: Reg, dropped: int) -> Native:
    return with_object(e, array, view(e, address, array.shape[dropped:], array.strides[dropped:]))


@generic.GETITEM.overload(
    "array, *index -> element", rule=_element_type, effect=Effect.READS, samples=_READS, cost=_COST
)
def _load(e: Emit, array: Native, *indices: Native) -> tuple[Reg, ...]:
    if array.atom.tiny_size and all(type(index.constant) is int for index in indices):
        pairs = list(zip((index.constant for index in indices), array.atom.shape, strict=True))
        if all(-extent <= index < extent for index, extent in pairs):
            return elements(e, array, [[index % extent for index, extent in pairs]])[0]
    return e.load_element(_checked_address(e, array, indices), e.result)


@generic.GETITEM.overload(
    "array, *index -> array",
    rule=_view_type,
    rebuild=_view_recipe,
    samples="(arange(6).reshape(2, 3), -1), (arange(6).reshape(2, 3).T, 2), (arange(6).reshape(2, 3), 2)",
    cost=_COST,
)
def _row(e: Emit, array: Native, *indices: Native) -> Native:
    return _view(e, array, _checked_address(e, array, indices), len(indices))


def _storable(node: Node, value: Number, array: Array, *indices: Atom) -> list[Type] | None:
    fits = len(indices) == array.rank and (value.kind != "c" or array.element.kind == "c")
    return [] if fits and array.writeable else None


@generic.SETITEM.overload("number, array, *index -> ", rule=_storable, effect=Effect.WRITES, cost=_COST)
def _store(e: Emit, value: Native, array: Native, *indices: Native) -> None:
    address, parts = _checked_address(e, array, indices), converted(e, value, array.atom.element)
    e.settle_flags()
    e.store_element(address, parts)


def _row_items(node: Node) -> list[Value]:
    display = node.inputs[0].made_by(generic.TUPLE)
    return display.inputs if display and display.output.constant is VARIES else []


def _row_storable(node: Node, row: Atom, array: Array, *indices: Atom) -> list[Type] | None:
    items = [atom for value in _row_items(node) for atom in value.type]
    reals = len(items) == len(_row_items(node)) > 1 and all(atom in _REALS for atom in items)
    return (
        []
        if reals and array.element is FLOAT64 and array.writeable and len(indices) == array.rank - 1
        else None
    )


@generic.SETITEM.overload("tuple, array, *index -> ", rule=_row_storable, effect=Effect.WRITES, cost=400)
def _store_row(e: Emit, row: Native, array: Native, *indices: Native) -> None:
    """`path[i] = x, y, z`"""
    items, start = _row_items(e.node), _checked_address(e, array, indices)
    e.exit_if(array.shape[-1].ne(len(items)))
    for position, item in enumerate(items):
        objects.store_number(start.offset(array.strides[-1] * position), (as_float(e.natives[item.current]),))


@iteration.AT.overload("array, int -> element", rule=_element_type, effect=Effect.READS, cost=50)
def _element_at(e: Emit, array: Native, position: Native) -> tuple[Reg, ...]:
    return objects.load_number(_address(array, [position.value]), e.result)


@iteration.AT.overload("array, int -> array", rule=_view_type, rebuild=_view_recipe, cost=_COST)
def _row_at(e: Emit, array: Native, position: Native) -> Native:
    return _view(e, array, _address(array, [position.value]), 1)


@LEN.overload("array -> int", effect=Effect.NONE, samples="(arange(6).reshape(2, 3),), (arange(0),)")
@iteration.LENGTH.overload("array -> int", effect=Effect.NONE, cost=0)
def _length(e: Emit, array: Native) -> Reg:
    return array.shape[0]


@EXTENT.overload("array -> int", effect=Effect.NONE)
def _extent(e: Emit, array: Native) -> Reg:
    extent: Reg = array.shape[e.node.attrs["axis"]]
    return extent


def _shape_type(node: Node, array: Array) -> Type | None:
    return (types.tuple_of(((INT,),) * array.rank),) if node.attrs["name"] == "shape" else None


generic.GETATTR.overload(
    "array -> shape",
    rule=_shape_type,
    rebuild=lambda node: Build(getattr, [*node.inputs, "shape"]),
    effect=Effect.NONE,
)(made_on_demand)


def _size_type(node: Node, array: Array) -> Type | None:
    return (INT,) if node.attrs["name"] in ("size", "ndim") else None


@generic.GETATTR.overload("array -> int", rule=_size_type, effect=Effect.NONE)
def _size(e: Emit, array: Native) -> Reg:
    if e.node.attrs["name"] == "ndim":
        return e.constant(I64, array.atom.rank)
    return size_of(array.shape)


@generic.TRUTH.overload(
    "array -> bool",
    effect=Effect.READS,
    samples="(arange(1.0),), (arange(3, 4).reshape(1, 1),), (arange(2),), (arange(0),)",
    cost=40,
)
def _truth(e: Emit, array: Native) -> Reg:
    e.exit_if(size_of(array.shape).ne(1))
    return is_nonzero(e.make(array.atom.element, *objects.load_number(array.value, array.atom.element)))


def _unpacked_types(node: Node, array: Array) -> list[Type] | None:
    return [(array.element,)] * len(node.outputs) if array.rank == 1 and "starred" not in node.attrs else None


@generic.UNPACK.overload("array -> elements", rule=_unpacked_types, effect=Effect.READS, cost=500)
def _unpack(e: Emit, array: Native) -> list[tuple[Reg, ...]]:
    count = len(e.node.outputs)
    e.exit_if(array.shape[0].ne(count))
    if array.atom.shape == (count,) and array.atom.tiny_size:
        return elements(e, array)
    return [
        objects.load_number(_address(array, [e.constant(I64, n)]), array.atom.element) for n in range(count)
    ]


@EXPECT_ROWS.overload("array -> ", cost=400)
def _expect_rows(e: Emit, array: Native) -> None:
    e.exit_if(array.shape[0].ne(e.node.attrs["count"]))
