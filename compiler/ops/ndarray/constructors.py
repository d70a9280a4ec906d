"""New arrays that hold one value: `zeros`, `ones`, `empty`, `full` and their `_like` forms."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...ir import types
from ...ir.graph import Node
from ...ir.types import FLOAT64, Array, Atom, Number, Type
from ...native import objects
from ...native.builder import BIT, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.ndarrays import Parts, as_seen, is_packed, new_array, size_of, store_elements
from ...native.routines import routine
from ...native.values import Native, payload_types
from ...reasons import Reason
from .. import derivatives, library
from ..derivatives import Adjoints, Argument
from .displays import as_element, promoted
from .options import dtype_of, read_shape, shape_of

#: A fill copies at most this many bytes at a time, so that its source stays in the nearest cache.
_FILL_BLOCK = 8192


def fresh_type(
    node: Node, element: Number | None, shape: Sequence[int | None] | None, transposed: bool = False
) -> Type | None:
    """For a rule: a new array. None if a part of its type is not known, or NumPy would raise."""
    if element is None or shape is None or any(extent and extent < 0 for extent in shape):
        return None
    return (as_seen(node, types.array(element, shape, transposed=transposed)),)


def literal(e: Emit, element: Number, value: int) -> Parts:
    return tuple(map(e.constant, payload_types(element), (value, 0)))


@routine(PTR, I64, I64)
def replicate(b: Builder, data: Reg, itemsize: Reg, size: Reg) -> None:
    """Repeat the first item. Copying needs no loop for LLVM to vectorise, so it is quick to compile."""
    filled = b.variable(I64, itemsize)
    with b.repeat() as done:
        start = filled.load(I64)
        b.jump_if(start >= size, done)
        length = b.intrinsic("smin", (start < _FILL_BLOCK).select(start, _FILL_BLOCK), size - start)
        b.move_bytes(data.offset(start), data, length)
        filled.store(start + length)


def filled(e: Emit, shape: Sequence[Reg], value: Parts) -> Native:
    array = new_array(e, shape)
    if array.atom.tiny_size:
        return store_elements(e, array, [value] * array.atom.tiny_size)
    count, itemsize = size_of(array.shape), e.constant(I64, array.atom.element.itemsize)
    with e.when(count.ne(0)):
        objects.store_number(array.value, value)
        replicate(e, array.value, itemsize, count * itemsize)
    e.spend(count)
    return array


def _zeros(e: Emit, shape: Sequence[Reg]) -> Native:
    if e.result.tiny_size:
        return filled(e, shape, literal(e, e.result.element, 0))
    array = new_array(e, shape, zeroed=True)
    e.spend(size_of(array.shape))
    return array


def _ones(e: Emit, shape: Sequence[Reg]) -> Native:
    return filled(e, shape, literal(e, e.result.element, 1))


def _empty(e: Emit, shape: Sequence[Reg]) -> Native:
    # LLVM may do anything with a program that reads stack memory that was never written.
    return new_array(e, shape, zeroed=bool(e.result.tiny_size))


def _shaped_type(node: Node, *_: Atom) -> Type | None:
    shape, dtype, order = node.inputs
    if type(order.constant) is not str or order.constant not in ("C", "F"):
        return None
    return fresh_type(node, dtype_of(dtype, FLOAT64), shape_of(node, shape), order.constant == "F")


_SHAPES = "(3,), (0,), (-1,), (100,), ((2, 3),), ((40, 0),), (2**62,)"
for _name, _make, _cost in (("zeros", _zeros, 200), ("ones", _ones, 1000), ("empty", _empty, 180)):
    library.function(f"numpy.{_name}", "shape, dtype=None, order='C'").overload(
        "any, any, any -> array",
        rule=_shaped_type,
        allocates=True,
        samples=_SHAPES * (_name != "empty"),
        cost=_cost,
    )(lambda e, *_, make=_make: make(e, read_shape(e, e.node.inputs[0])))


@library.function("numpy.ndarray", "shape, dtype=None").overload(
    "any, any -> array",
    rule=lambda node, *_: fresh_type(node, dtype_of(node.inputs[1], FLOAT64), shape_of(node, node.inputs[0])),
    allocates=True,
    cost=180,
)
def _uninitialised(e: Emit, *_: Native) -> Native:
    return _empty(e, read_shape(e, e.node.inputs[0]))


def _fill_element(value: Atom, wanted: Number | None) -> Number | None:
    """Dropping an imaginary part warns."""
    assert isinstance(value, Number)
    return None if wanted is None or (value.kind == "c" and wanted.kind != "c") else wanted


def _full_type(node: Node, shape: Atom, value: Number, dtype: Atom) -> Type | None:
    element = _fill_element(value, dtype_of(node.inputs[2], promoted(None, value)))
    return fresh_type(node, element, shape_of(node, node.inputs[0]))


@library.function("numpy.full", "shape, fill_value, dtype=None").overload(
    "any, number, any -> array",
    rule=_full_type,
    allocates=True,
    samples="(3, 2.5), (3000, -0.0), ((2, 2), u8(7)), (0, 2.5)",
    cost=1100,
)
def _full(e: Emit, shape: Native, value: Native, dtype: Native) -> Native:
    return filled(e, read_shape(e, e.node.inputs[0]), as_element(e, value, e.result.element))


def _like_type(node: Node, model: Array, *others: Atom) -> Type | None:
    element = dtype_of(node.inputs[-1], model.element)
    element = _fill_element(others[0], element) if len(others) == 2 else element
    return fresh_type(node, element, model.shape, model.transposed)


def _shape_like(e: Emit, model: Native) -> Sequence[Reg]:
    """The model's shape. Leaves the region unless NumPy would keep the order that its type expects."""
    transposed = model.atom.transposed
    in_order = e.constant(BIT, True)
    for outer, inner in itertools.pairwise(map(abs, model.strides)):
        in_order &= outer < inner if transposed else outer >= inner
    in_order |= is_packed(model, transposed)
    if transposed:
        in_order &= ~is_packed(model) & size_of(model.shape).ne(0)
    e.exit_if(~in_order, Reason.TYPE)
    return model.shape


_MODELS = "(arange(6).reshape(2, 3),), (arange(60.0).reshape(3, 20).T,), (arange(6)[::-2],)"
for _name, _make, _cost in (("zeros", _zeros, 1500), ("ones", _ones, 1300), ("empty", _empty, 250)):
    _parameters = f"{'prototype, /' if _name == 'empty' else 'a'}, dtype=None"
    library.function(f"numpy.{_name}_like", _parameters).overload(
        "array, any -> array",
        rule=_like_type,
        allocates=True,
        samples=_MODELS * (_name != "empty"),
        cost=_cost,
    )(lambda e, model, dtype, make=_make: make(e, _shape_like(e, model)))


@library.function("numpy.full_like", "a, fill_value, dtype=None").overload(
    "array, number, any -> array",
    rule=_like_type,
    allocates=True,
    samples="(arange(3), 2.5), (arange(3), nan), (arange(50.0), 7)",
    cost=1300,
)
def _full_like(e: Emit, model: Native, value: Native, dtype: Native) -> Native:
    return filled(e, _shape_like(e, model), as_element(e, value, e.result.element))


derivatives.flat("zeros ones empty zeros_like ones_like empty_like", "numpy")


@derivatives.rule("numpy.full numpy.full_like", arrays=0)
def _fill_terms(g: Argument, out: Argument, model: Argument, value: Argument, dtype: Argument) -> Adjoints:
    return derivatives.FLAT, derivatives.summed_to(g.text, out.shape, value)
