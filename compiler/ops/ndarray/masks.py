"""Where an array is not zero, and in how many places."""

from __future__ import annotations

import sys

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import INT64, Array, Type
from ...native import ndarrays
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Native
from ...native.views import new_view
from .. import derivatives, library
from ..numbers import is_nonzero
from .elementwise import WHERE
from .gather_loops import count_nonzero, write_positions
from .spellings import function_and_method, overload_each
from .walks import each_index, runs

_SAMPLES = "(arange(200) % 3 > 1,), (arange(6.0).reshape(2, 3).T,), (arange(1),)"


def count_of(e: Emit, array: Native) -> Reg:
    element, total = array.atom.element, e.constant(I64, 0)
    if array.atom.tiny_size:
        for parts in ndarrays.elements(e, array):
            total += is_nonzero(e.make(element, *parts)).resize(I64)
        return total
    count = e.variable(I64, total)
    with runs(e, array.shape, array.strides) as (length, (offset,), (step,)):
        count.store(count.load(I64) + count_nonzero(element, array.value.offset(offset), step, length))
    e.spend(ndarrays.size_of(array.shape))
    return count.load(I64)


def _count_type(node: Node, array: Array) -> Type | None:
    # NumPy 2.3 changed it from an `int`.
    numpy = sys.modules["numpy"]
    sample = sys.modules["numpy._core._multiarray_umath"].count_nonzero(numpy.ndarray(0))
    return None if array.element.kind == "c" else (types.atom_of(sample),)


@library.function("numpy.count_nonzero", "a").overload(
    "array -> count", rule=_count_type, effect=Effect.READS, whole_array=True, samples=_SAMPLES, cost=300
)
def _count(e: Emit, array: Native) -> Reg:
    e.settle_flags()
    return count_of(e, array)


def _column_type(columns: int) -> Array:
    return types.array(INT64, [None], dense=columns == 1, packed=columns == 1)


def _new_table(e: Emit, array: Native, columns: int) -> Native:
    """NumPy's results are the columns of one array, which has a row for each position."""
    e.settle_flags()
    shape = [count_of(e, array), e.constant(I64, columns)]
    return ndarrays.scratch_array(e, types.array(INT64, [None, None]), shape)


def _column(e: Emit, table: Native, column: int, columns: int) -> Native:
    start = table.value.offset(table.shape[0].eq(0).select(0, column * WORD))
    made = e.make(_column_type(columns), start, table.shape[0], e.constant(I64, columns * WORD))
    made.ref = new_view(e, table, made)
    return made


def _positions_type(node: Node, array: Array) -> Type | None:
    column = (_column_type(array.rank),)
    return None if array.element.kind == "c" else (types.tuple_of((column,) * array.rank),)


@overload_each(
    [*function_and_method("nonzero"), WHERE],
    "array -> tuple",
    rule=_positions_type,
    effect=Effect.READS,
    whole_array=True,
    samples=_SAMPLES,
    cost=500,
)
def _nonzero(e: Emit, array: Native) -> Native:
    rank, zero = array.atom.rank, e.constant(I64, 0)
    table, found = _new_table(e, array, rank), e.variable(I64, 0)
    with each_index(e, array.shape[:-1]) as leading:
        rows, spacing = table.value.offset(found.load(I64) * (rank * WORD)), e.constant(I64, rank * WORD)
        line = ndarrays.address_of(array, leading), array.strides[-1], array.shape[-1]
        count = write_positions(array.atom.element, *line, zero, rows.offset((rank - 1) * WORD), spacing)
        found.store(found.load(I64) + count)
        with e.count(count) as n:
            for axis, position in enumerate(leading):
                rows.store(position, n * spacing + axis * WORD)
    result, slots = ndarrays.new_tuple(e)
    for axis, slot in enumerate(slots):
        slot.store(_column(e, table, axis, rank).ref)
    ndarrays.drop_scratch(e)
    return result


@library.function("numpy.flatnonzero", "a").overload(
    "array -> array",
    rule=lambda node, array: None if array.element.kind == "c" else (_column_type(1),),
    effect=Effect.READS,
    whole_array=True,
    samples=_SAMPLES,
    cost=1200,
)
def _flat_nonzero(e: Emit, array: Native) -> Native:
    table, found = _new_table(e, array, 1), e.variable(I64, 0)
    with runs(e, array.shape, array.strides, ndarrays.packed_strides(array.shape, 1)) as run:
        line = array.value.offset(run.offsets[0]), run.steps[0], run.length, run.offsets[1]
        rows = table.value.offset(found.load(I64) * WORD), e.constant(I64, WORD)
        found.store(found.load(I64) + write_positions(array.atom.element, *line, *rows))
    result = _column(e, table, 0, 1)
    e.own(result.ref)
    ndarrays.drop_scratch(e)
    return result


derivatives.flat("count_nonzero nonzero ndarray.nonzero flatnonzero", "numpy")
