"""From an op's operands to terms, and from a term to its result: broadcasting, and the order in memory."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.types import Array, Atom, Number
from ...native import objects
from ...native.builder import BIT, I64, Reg
from ...native.emit import Emit
from ...native.fusion.backlog import Backlog
from ...native.fusion.terms import Expression, Load, Scalar, Term, can_fail
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import (
    address_of,
    checked_shape,
    is_packed,
    known,
    new_array,
    packed_strides,
    size_of,
    tiny_result,
)
from ...native.values import Native
from .. import generic
from ..numbers import converted

#: From this size NumPy writes an operator's result over a temporary operand, whose layout it then has.
REUSED_BYTES = 256 * 1024


def element_of(atom: Atom) -> Number:
    assert isinstance(atom, Array | Number)
    return atom.element if isinstance(atom, Array) else atom


def atoms_of(node: Node) -> tuple[Any, ...]:
    """For a `weight`: the operands' atoms."""
    return next(iter(node.forms))


def long_axes(atom: Array) -> list[int]:
    return [axis for axis, extent in enumerate(atom.shape) if extent != 1]


def broadcast_shape(atoms: Sequence[Atom]) -> list[int | None] | None:
    """An unknown extent is taken not to be 1. None if the shapes clash, or if there is no array."""
    shape: list[int | None] = []
    for column in itertools.zip_longest(*(a.shape[::-1] for a in atoms if isinstance(a, Array)), fillvalue=1):
        if len(certain := set(column) - {1, None}) > 1:
            return None
        shape.insert(0, certain.pop() if certain else None if None in column else 1)
    return shape or None


def broadcast_type(element: Number, atoms: Sequence[Atom]) -> Array | None:
    """A ufunc's result. It is in Fortran order if every operand that has an order is."""
    if (shape := broadcast_shape(atoms)) is None:
        return None
    ordered = [atom for atom in atoms if isinstance(atom, Array) and len(long_axes(atom)) > 1]
    if not any(atom.transposed for atom in ordered):
        return types.array(element, shape)
    agree = all(atom.transposed for atom in ordered)
    plain = all(len(long_axes(atom)) == len(shape) for atom in ordered) and (agree or len(shape) == 2)
    return types.array(element, shape, transposed=agree) if plain else None


def like_type(element: Number, array: Array) -> Array | None:
    """The result of `empty_like` or `astype`."""
    if array.transposed and 1 in array.shape:
        return None
    return types.array(element, array.shape, transposed=array.transposed)


def is_in_memory(e: Emit, value: Value) -> bool:
    backlog = Backlog.of(e)
    return value not in backlog.fused and not backlog.holds(value)


def expression(e: Emit, value: Value, native: Native, weak_as: Number | None = None) -> Expression:
    """An operand. A Python number becomes a `weak_as`."""
    if isinstance(atom := native.atom, Number):
        element = atom if atom.char or weak_as is None else weak_as
        return Expression(
            Scalar(element, native.parts if element is atom else converted(e, native, element)), ()
        )
    backlog = Backlog.of(e)
    assert value in backlog.fused or not (value.node and value.node.is_fused), (
        "an array that never existed has been forgotten"
    )
    return backlog.fused.get(value) or Expression(backlog.term_of(value) or Load.of(native), native.shape)


def broadcast(
    e: Emit,
    values: Sequence[Value],
    natives: Sequence[Native],
    weak_as: Sequence[Number],
    onto: Native | None = None,
) -> tuple[list[Term], tuple[Reg, ...]]:
    """The operands' terms, and the shape that they share with each other and with `onto`."""
    backlog, arrays = Backlog.of(e), [x for x in (*natives, onto) if x and isinstance(x.atom, Array)]
    shape: list[Reg | None] = [None] * max(array.atom.rank for array in arrays)
    for array in arrays:
        for axis in long_axes(array.atom):
            extent, other = array.shape[axis], shape[axis - array.atom.rank]
            shape[axis - array.atom.rank] = extent if other is None else backlog.equate(other, extent)
    extents, terms = tuple(extent or e.constant(I64, 1) for extent in shape), []
    long = len(shape) - shape.count(None)
    for value, native, element in zip(values, natives, weak_as, strict=True):
        repeats = isinstance(native.atom, Array) and len(long_axes(native.atom)) < long
        if repeats and backlog.holds(value):
            backlog.compute()
        terms.append(expression(e, value, native, element).term)
        if repeats and can_fail(terms[-1]) and not known(size := size_of(extents)):
            # With no element to compute, its warnings would be lost.
            e.exit_if(size.eq(0))
    return terms, extents


def is_ordered(array: Native, strictly: bool = False) -> Reg:
    """Whether NumPy would find the order of axes that the array's type says."""
    b, atom = array.ref.builder, array.atom
    axes, holds = long_axes(atom)[:: -1 if atom.transposed else 1], b.constant(BIT, True)
    for outer, inner in itertools.combinations(axes, 2):
        far, near = (abs(array.strides[axis]) for axis in (outer, inner))
        idle = array.shape[outer].eq(1) | array.shape[inner].eq(1)
        holds &= (
            (far > near) & near.ne(0) & ~idle
            if strictly or atom.transposed
            else (far >= near) | far.eq(0) | idle
        )
    return holds


def check_orders(e: Emit, values: Sequence[Value], natives: Sequence[Native], shape: Sequence[Reg]) -> None:
    """Leave the region unless a ufunc's result would have the order that `broadcast_type` gave."""
    ordered = [(v, x) for v, x in zip(values, natives, strict=True) if isinstance(x.atom, Array)]
    ordered = [(value, array) for value, array in ordered if len(long_axes(array.atom)) > 1]
    mixed = len({array.atom.transposed for _, array in ordered}) > 1
    for value, array in ordered:
        check = f"order {array.atom} {mixed}"
        if (is_in_memory(e, value) or mixed) and Backlog.of(e).is_first_check(check, array):
            e.exit_if(~is_ordered(array, strictly=mixed))
        if mixed and array.atom.transposed:
            exit_if_reused(e, value, array, shape)


def is_view(value: Value) -> bool:
    """Whether it surely does not own its memory."""
    maker = value.node
    if maker is None or maker.op not in (generic.GETITEM, generic.GETATTR):
        return False
    return maker.build is not None and not maker.is_fused and not maker.is_whole_array


def exit_if_reused(e: Emit, value: Value, array: Native, shape: Sequence[Reg]) -> None:
    """Leave the region if NumPy might write the result over this operand."""
    if value.node is not None and not is_view(value) and not array.atom.tiny_size:
        e.exit_if(size_of(shape) >= REUSED_BYTES // array.atom.element.itemsize)


def check_like(e: Emit, value: Value, array: Native) -> None:
    """Leave the region unless `empty_like` would choose the order that `like_type` gave."""
    if array.atom.transposed:
        e.exit_if(~is_ordered(array))
    elif array.atom.rank > 1 and is_in_memory(e, value):
        falling = e.constant(BIT, True)
        for outer, inner in itertools.pairwise(map(abs, array.strides)):
            falling &= outer >= inner
        e.exit_if(~(is_packed(array) | falling))


def result(e: Emit, term: Term, shape: Sequence[Reg]) -> Native:
    """The node's result: computed at once if it is tiny, and otherwise later or never."""
    atom, node = e.result, e.node
    if atom.tiny_size:
        checked_shape(e, atom, shape)
        return tiny_result(e, evaluate(e, term, atom.shape))
    if node.is_fused:
        shape = checked_shape(e, atom, shape)
        Backlog.of(e).fused[node.output] = Expression(term, tuple(shape))
        return e.make(atom, e.null, *shape, *packed_strides(shape, atom.element.itemsize, atom.transposed))
    array = new_array(e, shape)
    Backlog.of(e).add(node.output, array, term)
    return array


def element_at(e: Emit, vector: Native, position: Reg | int) -> Native:
    element = vector.atom.element
    return e.make(element, *objects.load_number(address_of(vector, [position]), element))


def number(e: Emit, element: Number, value: float) -> Scalar:
    return Scalar(element, objects.constant(e, value, element).parts)
