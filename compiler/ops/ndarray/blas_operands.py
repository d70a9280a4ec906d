"""Lays operands out as NumPy does before it calls BLAS, whose rounding depends on their strides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from ...ir import types
from ...ir.graph import Node, Value, owner_of
from ...ir.op import Effect, Op, Rule, on_stack
from ...ir.types import Array, Atom, Number, Type
from ...native import objects
from ...native.builder import BIT, I64, PTR, Builder, Module, Reg
from ...native.emit import Emit
from ...native.fusion.lanes import Lanewise
from ...native.ndarrays import (
    Parts,
    aligned_bytes,
    drop_scratch,
    is_packed,
    known,
    packed_strides,
    scratch_array,
    size_of,
    stack_array,
    store_elements,
)
from ...native.routines import module_of
from ...native.values import Native, machine_type
from .blas_loops import Strided
from .displays import as_element, display_of, element_of, native_of, promoted, type_of

#: A copy of up to this many bytes lies on the stack.
_SHORT_COPY = 2048
_LANES = 8
_Form = TypeVar("_Form", bound=Callable[..., Any])


def _display_type(node: Node, value: Value) -> Array | None:
    display = display_of(node, value)
    if display is None or not display.shape or not all(len(type_of(item)) == 1 for item in display.items):
        return None
    numbers = all(isinstance(type_of(item)[0], Number) for item in display.items)
    element = element_of(node, display.items) if numbers else None
    return atom if element and (atom := types.array(element, display.shape)).tiny_size else None


def _read_display(e: Emit, value: Value) -> Native:
    atom, display = _display_type(e.node, value), display_of(e.node, value)
    assert atom is not None
    assert display is not None
    numbers = [as_element(e, native_of(e, item), atom.element) for item in display.items]
    return store_elements(e, stack_array(e, atom), numbers)


def on_arrays(op: Op, count: int, result: str, rule: Rule, **traits: Any) -> Callable[[_Form], _Form]:
    """Add a form that reads `count` arrays. Each may also be a tiny display, as in `np.dot(a, [x, y])`."""

    def with_displays(node: Node, *atoms: Atom) -> Type | list[Type] | None:
        if not op.parameters and not any(isinstance(atom, Array) for atom in atoms):
            return None
        pairs = zip(node.inputs, atoms[:count], strict=False)
        arrays = [atom if isinstance(atom, Array) else _display_type(node, value) for value, atom in pairs]
        return rule(node, *arrays, *atoms[count:]) if all(arrays) else None

    def register(form: _Form) -> _Form:
        def emit(e: Emit, *natives: Native) -> Any:
            pairs = zip(e.node.inputs, natives[:count], strict=False)
            arrays = [x if isinstance(x.atom, Array) else _read_display(e, value) for value, x in pairs]
            return form(e, *arrays, *natives[count:])

        schema = f"{'array|list|tuple, ' * count}*any -> {result}"
        kind = {"allocates": result == "array", "whole_array": True}
        op.overload(schema, rule=with_displays, effect=Effect.READS, **kind, **traits)(emit)
        return form

    return register


def common_element(*arrays: Array) -> Number:
    """For one array or two."""
    return promoted(arrays[0].element, arrays[-1].element)


def widened(parts: Parts, source: Number, target: Number) -> Parts:
    """A number after a cast that promotion asked for, which never fails or warns."""
    if source is target:
        return parts
    type_, signed = machine_type(target), source.kind == "i"
    if source.kind in "biu" and target.kind in "fc":
        parts = (parts[0].cast("sitofp" if signed else "uitofp", type_),)
    else:
        parts = tuple(part.resize(type_, signed) for part in parts)
    return (*parts, parts[0].builder.constant(type_, 0)) if target.kind == "c" != source.kind else parts


def is_on_stack(value: Value) -> bool:
    if not any(isinstance(atom, Array) for atom in value.type):
        return True
    node = owner_of(value).node
    return node is not None and node.build is not None and node.build.function is on_stack


def require_aligned(e: Emit, arrays: Sequence[Native]) -> None:
    """For the node's first operands. NumPy would copy a misaligned one, which is too rare to imitate."""
    for value, array in zip(e.node.inputs, arrays, strict=False):
        if not is_on_stack(value):
            bits = array.value.cast("ptrtoint", I64)
            for stride in array.strides:
                bits |= stride
            e.exit_if((bits & (array.atom.element.itemsize - 1)).ne(0))


def require_equal(e: Emit, first: Reg, second: Reg) -> Reg:
    """Leave the region unless two extents agree. Gives the literal, if there is one."""
    if first.name != second.name:
        e.exit_if(first.ne(second))
    return first if known(first) is not None else second


def is_awkward_for_dot(array: Native) -> Reg | bool:
    """Whether `np.dot` would copy it: it runs backwards or repeats itself, or is a matrix with gaps."""
    if array.atom.rank == 1 and array.atom.dense:
        return False
    awkward = array.ref.builder.constant(BIT, False)
    for extent, stride in zip(array.shape, array.strides, strict=True):
        awkward |= (stride < 0) | stride.eq(0) & (extent > 1)
    if array.atom.rank == 2:
        is_matrix = (array.shape[0] > 1) & (array.shape[1] > 1)
        awkward |= is_matrix & ~is_packed(array) & ~is_packed(array, transposed=True)
    return awkward


@contextmanager
def laid_out(
    e: Emit, array: Native, element: Number, copy_if: Reg | bool = False, which: int = 0
) -> Iterator[Strided]:
    """A vector or matrix as it is, or a copy in C order if asked or if it has other elements than these."""
    given, source = Strided.of(array), array.atom.element
    needed = True if source is not element else copy_if
    if needed is False:
        yield given
        return
    needed = e.constant(BIT, True) if needed is True else needed
    data, size = e.variable(PTR, given.data), size_of(given.shape)
    room = array.atom.tiny_size or _SHORT_COPY // element.itemsize
    is_long = needed & (size > room)
    with e.when(needed):
        data.store(aligned_bytes(e, room * element.itemsize))
        if not array.atom.tiny_size:
            with e.when(is_long):
                # A round size lets a slice that grows keep reusing one array.
                room_for = (size | _SHORT_COPY - 1) + 1
                data.store(scratch_array(e, types.array(element, [None]), [room_for], which).value)
        rows = (
            (given.shape[0], given.strides[0])
            if array.atom.rank == 2
            else (e.constant(I64, 1), e.constant(I64, 0))
        )
        arguments = data.load(PTR), given.data, *rows, given.shape[-1], given.strides[-1]
        e.call_shared(_copier(source, element), _copier_name(source, element), "void", *arguments)
    packed = packed_strides(given.shape, element.itemsize)
    strides = [needed.select(new, old) for new, old in zip(packed, given.strides, strict=True)]
    yield Strided(data.load(PTR), given.shape, strides)
    if not array.atom.tiny_size:
        with e.when(is_long):
            drop_scratch(e, which)


def _copier_name(source: Number, target: Number) -> str:
    return f"cellgraph.pack.{source}.{target}"


@cache
def _copier(source: Number, target: Number) -> Callable[[], Module]:
    def write(b: Builder) -> None:
        copy, data, rows, row_stride, columns, column_stride = b.arguments
        done = b.variable(I64, 0)
        if source is target:
            # The usual reason for a copy is a vector that runs backwards.
            lanes, size = Lanewise(b, _LANES, done, 0), source.itemsize
            done.store((rows.eq(1) & column_stride.eq(-size)).select(columns & -_LANES, 0))
            with b.count(done.load(I64), _LANES) as n:
                lanes.store(copy.offset(n * size), lanes.load_backwards(data.offset(n * -size), source), None)
        with b.count(rows) as row, b.count(columns - done.load(I64)) as rest:
            column = rest + done.load(I64)
            parts = objects.load_number(data.offset(row * row_stride + column * column_stride), source)
            objects.store_number(
                copy.offset((row * columns + column) * target.itemsize), widened(parts, source, target)
            )

    return partial(module_of, _copier_name(source, target), "void", [PTR, PTR, I64, I64, I64, I64], write)


def runs_down_columns(matrix: Native) -> Reg:
    """Whether a copy that keeps the order of its axes would be in Fortran order."""
    down, across = map(abs, matrix.strides)
    return (down < across) & (matrix.shape[0] > 1) & (matrix.shape[1] > 1)
