"""Views that give an array another shape, or order its axes anew."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build, Effect
from ...ir.types import Array, Atom, Type
from ...native import ndarrays
from ...native.builder import BIT, I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import as_seen, is_packed, known, packed_strides, size_of, times, view
from ...native.values import Native
from ...native.views import with_object
from .. import derivatives, library
from ..derivatives import Adjoints, Argument, NoRule
from .operands import long_axes
from .options import axes_of, axis_of, extents_of, listed_axes, read_shape, shape_of
from .slices import transposed_type
from .spellings import function_and_method, overload_each

_NDARRAY = sys.modules["numpy"].ndarray
_GRID = "arange(6).reshape(2, 3)"


def by_method(name: str) -> Callable[[Node], Build]:
    return lambda node: Build(getattr(_NDARRAY, name), node.inputs)


RESHAPE = function_and_method("reshape", "shape, /", "*shape")
RAVEL = function_and_method("ravel", "order='C'")
FLATTEN = library.function("numpy.ndarray.flatten", "self, order='C'")


def _in_c_order(array: Array) -> bool:
    """Whether it is expected to be contiguous that way."""
    return array.packed and not array.transposed


def wanted_shape(node: Node) -> list[int | None] | None:
    """For a `reshape`."""
    arguments = node.inputs[1:]
    return shape_of(node, arguments[0]) if len(arguments) == 1 else extents_of(arguments)


def _size(shape: Sequence[int | None]) -> int:
    return math.prod(extent or 0 for extent in shape)


def _reshaped_type(node: Node, array: Array, *_: Atom) -> Type | None:
    shape = wanted_shape(node)
    if shape is None or not (array.rank == 1 or _in_c_order(array)):
        return None
    if any(extent is not None and (extent < -1 or not extent) for extent in shape) or shape.count(-1) > 1:
        return None
    rest = -_size(shape)
    shape = [(_size(array.shape) // rest if rest else None) if n == -1 else n for n in shape]
    dense = array.dense if array.rank in (1, len(shape)) else True
    return (as_seen(node, array.but(shape=shape, dense=dense, transposed=False)),)


@overload_each(RESHAPE, "array, *any -> view", rule=_reshaped_type, rebuild=by_method("reshape"), cost=200)
def _reshape(e: Emit, array: Native, *_: Native) -> Native:
    wanted = [extent for argument in e.node.inputs[1:] for extent in read_shape(e, argument)]
    shape = _resolved(e, wanted, size_of(array.shape))
    strides = _strides_for(e, array, shape)
    if len(shape) == array.atom.rank:
        # Asked for the shape that it has, an array keeps the strides of its axes of one element.
        same = e.constant(BIT, True)
        for extent, old in zip(wanted, array.shape, strict=True):
            same &= extent.eq(old)
        pairs = zip(array.strides, strides, strict=True)
        strides = [new if old.name == new.name else same.select(old, new) for old, new in pairs]
    return with_object(e, array, view(e, array.value, shape, strides))


def _strides_for(e: Emit, array: Native, shape: Sequence[Reg]) -> list[Reg]:
    """The strides of a vector, or of an array that must be contiguous, in another shape."""
    itemsize = array.atom.element.itemsize
    if array.atom.rank == 1 and not array.atom.dense:
        unit = array.shape[0].eq(1).select(itemsize, array.strides[0])
        return [times(stride, unit) for stride in packed_strides(shape, 1)]
    e.exit_if(~is_packed(array))
    return packed_strides(shape, itemsize)


def _resolved(e: Emit, wanted: Sequence[Reg], size: Reg) -> list[Reg]:
    """The extents, with -1 worked out. Leaves the region unless they fit, and for an empty array."""
    given, open_ends = e.constant(I64, 1), e.constant(I64, 0)
    for extent in wanted:
        e.exit_if((extent < -1) | extent.eq(0))
        given, overflow = e.overflowing("smul", given, extent.eq(-1).select(1, extent))
        e.exit_if(overflow)
        open_ends += extent.eq(-1).resize(I64)
    rest = open_ends.eq(1).select(size.op("udiv", given), 1)
    e.exit_if((open_ends > 1) | size.eq(0) | (given * rest).ne(size))
    return [extent if (known(extent) or 0) > 0 else extent.eq(-1).select(rest, extent) for extent in wanted]


def _flat(array: Array) -> Array:
    return types.array(array.element, [_size(array.shape) or None])


def _raveled_type(node: Node, array: Array, order: Atom) -> Type | None:
    fits = node.inputs[1].constant == "C" and _in_c_order(array)
    return (_flat(array).but(writeable=array.writeable),) if fits else None


@overload_each(
    RAVEL,
    "array, str -> view",
    rule=_raveled_type,
    rebuild=by_method("ravel"),
    samples=f"({_GRID},)",
    cost=100,
)
def _ravel(e: Emit, array: Native, order: Native) -> Native:
    size, unit = size_of(array.shape), e.constant(I64, array.atom.element.itemsize)
    e.exit_if(~is_packed(array))
    return with_object(e, array, view(e, array.value, [size], [unit]))


def _flattened_type(node: Node, array: Array, order: Atom) -> Type | None:
    fits = node.inputs[1].constant == "C" and (_flat(array).tiny_size or _in_c_order(array))
    return (_flat(array),) if fits else None


@FLATTEN.overload(
    "array, str -> array",
    rule=_flattened_type,
    effect=Effect.READS,
    allocates=True,
    samples=f"({_GRID}.T,), (arange(50.0),)",
    cost=350,
)
def _flatten(e: Emit, array: Native, order: Native) -> Native:
    if e.result.tiny_size:
        return ndarrays.tiny_result(e, ndarrays.elements(e, array))
    e.exit_if(~is_packed(array))
    flat = ndarrays.new_array(e, [size := size_of(array.shape)])
    e.move_bytes(flat.value, array.value, times(size, array.atom.element.itemsize))
    e.spend(size)
    return flat


TRANSPOSE = function_and_method("transpose", "axes=None", "*axes")
SWAPAXES = function_and_method("swapaxes", "axis1, axis2", "axis1, axis2, /")


def _order(node: Node, rank: int) -> list[int] | None:
    """For each axis of the result, the operand's axis."""
    arguments = node.inputs[1:]
    if node.op in SWAPAXES:
        first, second = (axis_of(argument, rank) for argument in arguments)
        if first is None or second is None:
            return None
        return [{first: second, second: first}.get(axis, axis) for axis in range(rank)]
    if [argument.constant for argument in arguments] in ([], [None]):
        return list(reversed(range(rank)))
    order = listed_axes(node, arguments, rank)
    return order if order and len(order) == rank else None


def _permuted_type(node: Node, array: Array, *_: Atom) -> Type | None:
    if (order := _order(node, array.rank)) is None:
        return None
    if order == sorted(order):
        return (array,)
    if order == sorted(order, reverse=True):
        return (transposed_type(array),)
    shape, dense = [array.shape[axis] for axis in order], array.dense and order[-1] == array.rank - 1
    return (array.but(shape=shape, dense=dense, transposed=False, packed=False),)


@overload_each(
    SWAPAXES, "array, int, int -> view", rule=_permuted_type, rebuild=by_method("swapaxes"), cost=150
)
@overload_each(
    TRANSPOSE,
    "array, *any -> view",
    rule=_permuted_type,
    rebuild=by_method("transpose"),
    samples=f"({_GRID},)",
    cost=150,
)
def _permute(e: Emit, array: Native, *_: Native) -> Native:
    return _with_axes(e, array, _order(e.node, array.atom.rank) or [])


def _with_axes(e: Emit, array: Native, axes: Sequence[int]) -> Native:
    shape, strides = ([row[axis] for axis in axes] for row in (array.shape, array.strides))
    return with_object(e, array, view(e, array.value, shape, strides))


SQUEEZE = function_and_method("squeeze", "axis=None")


def _kept_axes(node: Node, array: Array) -> list[int] | None:
    if node.inputs[1].constant is None:
        return long_axes(array)
    dropped = axes_of(node.inputs[1], array.rank)
    return dropped and [axis for axis in range(array.rank) if axis not in dropped]


def _squeezed_type(node: Node, array: Array, axis: Atom) -> Type | None:
    if not (kept := _kept_axes(node, array)) or len(kept) == array.rank:
        return None
    dense = array.dense and kept[-1] == array.rank - 1
    return (array.but(shape=[array.shape[axis] for axis in kept], dense=dense),)


def _check_squeezable(e: Emit, array: Native) -> list[int]:
    kept = _kept_axes(e.node, array.atom) or []
    for axis, extent in enumerate(array.shape):
        if axis not in kept or e.node.inputs[1].constant is None:
            e.exit_if(extent.eq(1) if axis in kept else extent.ne(1))
    return kept


@overload_each(
    SQUEEZE,
    "array, any -> view",
    rule=_squeezed_type,
    rebuild=by_method("squeeze"),
    whole_array=True,
    samples="(arange(3).reshape(1, 3, 1),)",
    cost=150,
)
def _squeeze(e: Emit, array: Native, axis: Native) -> Native:
    return _with_axes(e, array, _check_squeezable(e, array))


@overload_each(
    SQUEEZE,
    "array, None -> array",
    rule=lambda node, array, axis: None if 1 in array.shape else (array,),
    returns=0,
    borrows=True,
    samples=f"({_GRID},)",
    cost=80,
)
def _squeeze_nothing(e: Emit, array: Native, axis: Native) -> Native:
    _check_squeezable(e, array)
    return array


EXPAND_DIMS = library.function("numpy.expand_dims", "a, axis")


def _expanded_type(node: Node, array: Array, axis: Atom) -> Type | None:
    position = axis_of(node.inputs[1], array.rank + 1)
    if position is None or array.rank == types.MAX_RANK or len(node.inputs[0].type) > 1:
        return None
    if array.rank > 1 and not _in_c_order(array):
        return None
    shape = [*array.shape[:position], 1, *array.shape[position:]]
    return (array.but(shape=shape, dense=array.dense or array.rank > 1),)


def _expansion_recipe(node: Node) -> Build:
    array, atom = node.inputs[0], node.inputs[0].type[0]
    assert isinstance(atom, Array)
    shape: list[Any] = [
        Build(operator.getitem, [Build(getattr, [array, "shape"]), n]) for n in range(atom.rank)
    ]
    shape.insert(node.inputs[1].constant % (atom.rank + 1), 1)
    return Build(_NDARRAY.reshape, [array, *shape])


@EXPAND_DIMS.overload("array, int -> view", rule=_expanded_type, rebuild=_expansion_recipe, cost=1500)
def _expand_dims(e: Emit, array: Native, axis: Native) -> Native:
    shape = list(array.shape)
    shape.insert(e.node.inputs[1].constant % (array.atom.rank + 1), e.constant(I64, 1))
    e.exit_if(size_of(shape).eq(0))
    return with_object(e, array, view(e, array.value, shape, _strides_for(e, array, shape)))


@derivatives.rule([*RESHAPE, *SQUEEZE, EXPAND_DIMS], may_alias=True)
def _reshape_term(g: Argument, out: Argument, a: Argument, *_: Argument) -> Adjoints:
    return f"np.reshape({g}, {a.dims})" if a.ndim else f"np.sum({g})"


@derivatives.rule(RAVEL, may_alias=True)
@derivatives.rule(FLATTEN)
def _ravel_term(g: Argument, out: Argument, a: Argument, order: Argument) -> Adjoints:
    if order.value not in ("C", "F"):
        raise NoRule(f"with order={order.value!r}")
    return _reshape_term(g, out, a) if order.value == "C" else f"{g}.reshape({a.dims}[::-1]).T"


@derivatives.rule(TRANSPOSE, may_alias=True)
def _transpose_term(g: Argument, out: Argument, a: Argument, *axes: Argument) -> Adjoints:
    order = [axis.value for axis in axes]
    order = order[0] if len(order) == 1 and not isinstance(order[0], int) else order
    if not order:
        return f"np.transpose({g})"
    return f"np.transpose({g}, {tuple(sorted(range(a.ndim), key=lambda n: order[n] % a.ndim))})"


derivatives.rule(SWAPAXES, may_alias=True)(lambda g, out, a, one, other: f"np.swapaxes({g}, {one}, {other})")
