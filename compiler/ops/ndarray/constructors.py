"""New arrays that hold one value: `zeros`, `ones`, `empty`, `full`, their `_like` forms, and `eye`."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import types
from ...ir.graph import Node
from ...ir.types import Atom, Number, Type
from ...native import objects
from ...native.builder import I64, PTR, Builder, Module, Reg
from ...native.emit import Emit
from ...native.ndarrays import Parts, as_seen, known, new_array, size_of, store_elements, times
from ...native.values import Native, payload_types
from .. import library
from ..numbers import as_index
from .options import dtype_of, known_extent, read_shape, shape_of

FLOAT64 = types.NUMPY_NUMBERS["f64"]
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


def _fill_routine() -> Module:
    module = Module(effort=1)
    module.exports = ["cellgraph.replicate"]
    b = Builder(module, "cellgraph.replicate", "void", [PTR, I64, I64])
    data, itemsize, size = b.arguments
    filled = b.variable(I64, itemsize)
    with b.repeat() as done:
        start = filled.load(I64)
        b.jump_if(start >= size, done)
        length = b.intrinsic("smin", (start < _FILL_BLOCK).select(start, _FILL_BLOCK), size - start)
        b.move_bytes(data.offset(start), data, length)
        filled.store(start + length)
    b.end("ret void")
    b.close()
    return module


def filled(e: Emit, shape: Sequence[Reg], value: Parts) -> Native:
    array = new_array(e, shape)
    if array.atom.tiny_size:
        return store_elements(e, array, [value] * array.atom.tiny_size)
    count, itemsize = size_of(array.shape), e.constant(I64, array.atom.element.itemsize)
    with e.when(count.ne(0)):
        objects.store_number(array.value, value)
        e.call_shared(_fill_routine, "cellgraph.replicate", "void", array.value, itemsize, count * itemsize)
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
    return fresh_type(node, dtype_of(dtype, FLOAT64), shape_of(shape), order.constant == "F")


_SHAPES = "(3,), (0,), (-1,), (100,), ((2, 3),), ((40, 0),), (2**62,)"
for _name, _make, _cost in (("zeros", _zeros, 200), ("ones", _ones, 1000), ("empty", _empty, 180)):
    library.function(f"numpy.{_name}", "shape, dtype=None, order='C'").overload(
        "any, any, any -> array",
        rule=_shaped_type,
        allocates=True,
        samples=_SHAPES * (_name != "empty"),
        cost=_cost,
    )(lambda e, *_, make=_make: make(e, read_shape(e, e.node.inputs[0])))


def diagonal_span(rows: Reg, columns: Reg, k: Reg) -> tuple[Reg, Reg, Reg]:
    """The first row and column of diagonal `k`, and its length, which may be negative."""
    b = k.builder
    k = b.intrinsic("smax", k, -rows)
    row, column = (k < 0).select(-k, 0), (k < 0).select(0, k)
    return row, column, b.intrinsic("smin", rows - row, columns - column)


def _ones_on_diagonal(e: Emit, rows: Reg, columns: Reg, k: Reg) -> Native:
    atom = e.result
    zero, one = (literal(e, atom.element, value) for value in (0, 1))
    if atom.tiny_size and (shift := known(k)) is not None:
        height, width = atom.shape
        values = [one if j - i == shift else zero for i in range(height) for j in range(width)]
        return store_elements(e, new_array(e, [rows, columns]), values)
    array = new_array(e, [rows, columns], zeroed=True)
    (down, across), (row, column, length) = array.strides, diagonal_span(rows, columns, k)
    with e.count(length) as step:
        objects.store_number(array.value.offset(times(row + step, down) + times(column + step, across)), one)
    e.spend(size_of(array.shape))
    return array


def _eye_type(node: Node, rows: Atom, columns: Atom, k: Atom, dtype: Atom) -> Type | None:
    shape = [known_extent(node.inputs[n]) for n in (0, 0 if columns is types.NONE else 1)]
    return fresh_type(node, dtype_of(node.inputs[3], FLOAT64), shape)


# NumPy does arithmetic with these in their own types, so narrow ones could wrap.
_WIDE = "i64|int"


def _is_not_bool(*atoms: Atom) -> bool:
    return types.BOOL not in atoms


@library.function("numpy.eye", "N, M=None, k=0, dtype=None").overload(
    f"{_WIDE}, {_WIDE}|None, {_WIDE}, any -> array",
    rule=lambda node, *atoms: _eye_type(node, *atoms) if _is_not_bool(*atoms) else None,
    allocates=True,
    samples="(2, 3, 1), (3, 2, -1), (9, 9, 0), (2, 2, 5), (2, 2, -5), (0, 2, 0), (-1, 2, 0)",
    cost=1500,
)
def _eye(e: Emit, rows: Native, columns: Native, k: Native, dtype: Native) -> Native:
    height, shift = as_index(e, rows), as_index(e, k)
    if known(shift) is None or abs(int(shift.name)) > 2**20:
        e.exit_if((shift + 2**20).compare("ugt", 2**21))
    return _ones_on_diagonal(e, height, height if columns.atom is types.NONE else columns.value, shift)


def _identity_type(node: Node, size: Atom, dtype: Atom) -> Type | None:
    return fresh_type(node, dtype_of(node.inputs[1], FLOAT64), [known_extent(node.inputs[0])] * 2)


@library.function("numpy.identity", "n, dtype=None").overload(
    "index, any -> array", rule=_identity_type, allocates=True, samples="(3,), (9,), (0,), (-1,)", cost=2000
)
def _identity(e: Emit, size: Native, dtype: Native) -> Native:
    extent = as_index(e, size)
    return _ones_on_diagonal(e, extent, extent, e.constant(I64, 0))
