"""Matrices with one diagonal, and the diagonal of a matrix: `eye`, `diag`, `trace`, `triu` and their kin."""

from __future__ import annotations

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import FLOAT64, Array, Atom, Type
from ...native import objects
from ...native.builder import BYTE, I64, Reg
from ...native.emit import Emit
from ...native.fusion.terms import Expression, Load
from ...native.ndarrays import address_of, as_seen, elements, known, new_array, size_of, store_elements, view
from ...native.values import Native
from ...native.views import with_object
from .. import derivatives, library
from ..derivatives import Adjoints, Argument
from ..numbers import as_index
from . import reductions, stores
from .constructors import fresh_type, literal
from .options import dtype_of, known_extent, listed_axes
from .reshaping import by_method
from .spellings import function_and_method, overload_each
from .vectors import read_vector, vector_type

DIAG = library.function("numpy.diag", "v, k=0")
DIAGONAL = function_and_method("diagonal", "offset=0, axis1=0, axis2=1")
_GRID = "arange(6).reshape(2, 3)"
#: The furthest diagonal that native code handles, so that nothing overflows.
_FURTHEST = 2**20


def _on_diagonal(e: Emit, rows: Reg, columns: Reg, k: Reg, values: Native | None = None) -> Native:
    """A matrix of zeros with `values`, or else ones, along diagonal `k`."""
    atom = e.result
    zero, one = (literal(e, atom.element, value) for value in (0, 1))
    if atom.tiny_size and (shift := known(k)) is not None and (values is None or values.atom.tiny_size):
        height, width = atom.shape
        along = [one] * height if values is None else elements(e, values)
        every = [along[min(i, j)] if j - i == shift else zero for i in range(height) for j in range(width)]
        return store_elements(e, new_array(e, [rows, columns]), every)
    array = new_array(e, [rows, columns], zeroed=True)
    row, column, length = _span(rows, columns, k)
    with e.count(length) as step:
        value = one if values is None else objects.load_number(address_of(values, [step]), atom.element)
        objects.store_number(address_of(array, [row + step, column + step]), value)
    e.spend(size_of(array.shape))
    return array


def _read_k(e: Emit, k: Native) -> Reg:
    shift = as_index(e, k)
    e.exit_if((shift + _FURTHEST).compare("ugt", 2 * _FURTHEST))
    return shift


def _span(rows: Reg, columns: Reg, k: Reg) -> tuple[Reg, Reg, Reg]:
    """The first row and column of diagonal `k`, and its length, which may be negative."""
    row, column = (k < 0).select(-k, 0), (k < 0).select(0, k)
    return row, column, k.builder.intrinsic("smin", rows - row, columns - column)


def _eye_type(node: Node, rows: Atom, columns: Atom, k: Atom, dtype: Atom) -> Type | None:
    if types.BOOL in (rows, columns, k):
        return None
    shape = [known_extent(node.inputs[n]) for n in (0, 0 if columns is types.NONE else 1)]
    return fresh_type(node, dtype_of(node.inputs[3], FLOAT64), shape)


# NumPy does arithmetic with these integers in their own types, so narrow ones could wrap.
@library.function("numpy.eye", "N, M=None, k=0, dtype=None").overload(
    "int|i64, int|i64|None, int|i64, any -> array",
    rule=_eye_type,
    allocates=True,
    samples="(2, 3, 1), (3, 2, -1), (9, 9, 0), (2, 2, 5), (2, 2, -5), (0, 2, 0), (-1, 2, 0)",
    cost=1500,
)
def _eye(e: Emit, rows: Native, columns: Native, k: Native, dtype: Native) -> Native:
    width = rows if columns.atom is types.NONE else columns
    return _on_diagonal(e, rows.value, width.value, _read_k(e, k))


def _identity_type(node: Node, size: Atom, dtype: Atom) -> Type | None:
    return fresh_type(node, dtype_of(node.inputs[1], FLOAT64), [known_extent(node.inputs[0])] * 2)


@library.function("numpy.identity", "n, dtype=None").overload(
    "index, any -> array", rule=_identity_type, allocates=True, samples="(3,), (9,), (0,), (-1,)", cost=2000
)
def _identity(e: Emit, size: Native, dtype: Native) -> Native:
    extent = as_index(e, size)
    return _on_diagonal(e, extent, extent, e.constant(I64, 0))


def _constant_k(node: Node) -> int | None:
    k = node.inputs[1].constant
    return k if type(k) is int and abs(k) <= _FURTHEST else None


def _matrix_type(node: Node, *_: Atom) -> Type | None:
    vector, k = vector_type(node, node.inputs[0]), _constant_k(node)
    if vector is None or k is None:
        return None
    return fresh_type(node, vector.element, [vector.shape[0] and vector.shape[0] + abs(k)] * 2)


@DIAG.overload(
    "array|list|tuple, int -> array",
    rule=_matrix_type,
    allocates=True,
    effect=Effect.READS,
    samples="(arange(3),), (arange(20.0)[::-2],), (arange(0),)",
    cost=1800,
)
def _matrix(e: Emit, _: Native, k: Native) -> Native:
    values = read_vector(e, e.node.inputs[0])
    size = values.shape[0] + abs(k.constant)
    return _on_diagonal(e, size, size, k.value, values)


def _line_type(node: Node, matrix: Array, k: Atom) -> Type | None:
    if matrix.rank != 2 or _constant_k(node) is None:
        return None
    line = types.array(matrix.element, [None], dense=False, writeable=False, packed=False)
    return (as_seen(node, line),)


@DIAG.overload(
    "array, int -> view",
    rule=_line_type,
    rebuild=by_method("diagonal"),
    whole_array=True,
    samples="(arange(6).reshape(2, 3),), (arange(100.0).reshape(10, 10).T,)",
    cost=900,
)
def _line(e: Emit, matrix: Native, k: Native) -> Native:
    (rows, columns), (down, across) = matrix.shape, matrix.strides
    row, column, length = _span(rows, columns, k.value)
    e.exit_if(length <= 0)
    return view(e, address_of(matrix, [row, column]), [length], [down + across])


def _diagonal_axes(node: Node, rank: int) -> list[int]:
    """The two axes that it crosses and then the others, or nothing if they are not known."""
    crossed = listed_axes(node, node.inputs[2:], rank)
    return [*crossed, *(axis for axis in range(rank) if axis not in crossed)] if crossed else []


def _diagonal_type(node: Node, array: Array, *_: Atom) -> Type | None:
    if not (axes := _diagonal_axes(node, array.rank)):
        return None
    rows, columns, *others = (array.shape[axis] for axis in axes)
    offset, length = node.inputs[1].constant, None
    if rows and columns and type(offset) is int:
        length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    return (types.array(array.element, [*others, length], dense=False, writeable=False, packed=False),)


@overload_each(
    DIAGONAL,
    "array, index, int, int -> view",
    rule=_diagonal_type,
    rebuild=by_method("diagonal"),
    samples=f"({_GRID},), ({_GRID}, 1), ({_GRID}, -4)",
    cost=200,
)
def _diagonal(e: Emit, array: Native, offset: Native, *_: Native) -> Native:
    first, second, *others = _diagonal_axes(e.node, array.atom.rank)
    shape, strides = array.shape, array.strides
    row, column, length = _span(shape[first], shape[second], _read_k(e, offset))
    start = array.value.offset((length < 0).select(0, row * strides[first] + column * strides[second]))
    extents = [*(shape[axis] for axis in others), (length < 0).select(0, length)]
    steps = [*(strides[axis] for axis in others), strides[first] + strides[second]]
    return with_object(e, array, view(e, start, extents, steps), read_only=True)


def _main_diagonal_type(matrix: Array) -> Array:
    length = None if None in matrix.shape else min(filter(None, matrix.shape))
    return types.array(matrix.element, [length], dense=False, packed=False)


def _main_diagonal(e: Emit, matrix: Native) -> Native:
    length, (down, across) = e.intrinsic("smin", *matrix.shape), matrix.strides
    return view(e, matrix.value, [length], [down + across], _main_diagonal_type(matrix.atom))


def _trace_request(matrix: Array) -> reductions.Request | None:
    return reductions.request("sum", _main_diagonal_type(matrix), [0]) if matrix.rank == 2 else None


@overload_each(
    function_and_method("trace"),
    "array -> numpy",
    rule=lambda node, matrix: (asked := _trace_request(matrix)) and (asked.result,),
    whole_array=True,
    effect=Effect.READS,
    samples="(arange(6).reshape(2, 3),), (arange(400.0).reshape(20, 20).T / 7,)",
    cost=2000,
)
def _trace(e: Emit, matrix: Native) -> tuple[Reg, ...]:
    asked, line = _trace_request(matrix.atom), _main_diagonal(e, matrix)
    assert asked is not None
    reductions.check_operand(e, asked, e.node.inputs[0], line)
    return reductions.reduced(e, asked, Expression(Load.of(line), line.shape))


def _filled_type(node: Node, matrix: Array, value: Atom) -> Type | None:
    return (types.NONE,) if matrix.rank == 2 and matrix.writeable and matrix.element is FLOAT64 else None


@library.function("numpy.fill_diagonal", "a, val").overload(
    "array, int|float|f64 -> None",
    rule=_filled_type,
    whole_array=True,
    effect=Effect.WRITES,
    samples="(arange(6.0).reshape(3, 2), 7), (arange(100.0).reshape(5, 20), inf)",
    cost=1000,
)
def _fill_diagonal(e: Emit, matrix: Native, value: Native) -> None:
    stores.assign(e, _main_diagonal(e, matrix), e.node.inputs[1], value)


def _define_triangle(name: str) -> None:
    @library.function(f"numpy.{name}", "m, k=0").overload(
        "array, int|i64 -> array",
        rule=lambda node, m, k: (types.array(m.element, m.shape),) if m.rank == 2 and m.dense else None,
        allocates=True,
        effect=Effect.READS,
        samples="(arange(6).reshape(2, 3), 1), (arange(99.0).reshape(11, 9), -2), (numpy.ones((9, 9)), 12)",
        cost=6000,
    )
    def emit(e: Emit, matrix: Native, k: Native) -> Native:
        (rows, columns), itemsize, zero = matrix.shape, matrix.atom.element.itemsize, e.constant(I64, 0)
        shift = _read_k(e, k)
        e.exit_if(size_of(matrix.shape).eq(0))
        result = new_array(e, matrix.shape)
        with e.count(rows) as row:
            edge = e.intrinsic("smin", e.intrinsic("smax", row + shift + (name == "tril"), zero), columns)
            kept, cleared = [(zero, edge), (edge, columns - edge)][:: 1 if name == "tril" else -1]
            target, source = (address_of(array, [row, kept[0]]) for array in (result, matrix))
            e.move_bytes(target, source, kept[1] * itemsize)
            e.fill_bytes(address_of(result, [row, cleared[0]]), e.constant(BYTE, 0), cleared[1] * itemsize)
        e.spend(size_of(matrix.shape))
        return result


_define_triangle("triu")
_define_triangle("tril")
derivatives.flat("eye identity", "numpy")


@derivatives.rule(DIAG, may_alias=True)
def _diag_term(g: Argument, out: Argument, v: Argument, k: Argument) -> Adjoints:
    return f"np.diag({g}, {k})" if v.ndim == 1 else derivatives.moved(g, v, f"np.diag({{}}, {k})")


@derivatives.rule(DIAGONAL, may_alias=True)
def _diagonal_term(g: Argument, out: Argument, a: Argument, *options: Argument) -> Adjoints:
    return derivatives.moved(g, a, f"np.diagonal({{}}, {', '.join(map(format, options))})")


@derivatives.rule("numpy.trace numpy.ndarray.trace")
def _trace_term(g: Argument, out: Argument, a: Argument) -> Adjoints:
    return f"{g} * np.eye({a.extent(0)}, {a.extent(1)})" + f"[:, :{', None' * (a.ndim - 2)}]" * (a.ndim > 2)
