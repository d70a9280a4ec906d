"""Products of vectors and matrices: `@`, `np.matmul`, `np.dot`, `np.inner` and `np.vdot`."""

from __future__ import annotations

import ast
import enum
import functools
import operator
from collections.abc import Sequence

from ...ir import types
from ...ir.graph import Node, owner_of
from ...ir.op import Effect, Op
from ...ir.types import FLOAT64, Array, Number, Type
from ...native import objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import (
    Parts,
    aligned_bytes,
    drop_scratch,
    elements,
    is_packed,
    known,
    new_array,
    scratch_array,
    size_of,
    times,
    tiny_result,
)
from ...native.values import Native, machine_type
from ...reasons import NumPyErrors, Reason
from .. import derivatives, generic, library
from ..derivatives import Adjoints, Argument
from . import blas_loops, blas_order
from .blas_loops import Strided
from .blas_operands import (
    common_element,
    is_awkward_for_dot,
    is_on_stack,
    laid_out,
    on_arrays,
    require_aligned,
    require_equal,
    runs_down_columns,
    widened,
)
from .slices import transposed_type

#: The most multiplications that are written inline. Past it, compiling costs more than calling BLAS.
_MAX_INLINE = 64


class Route(enum.Enum):
    """NumPy's functions prepare their operands in different ways."""

    MATMUL = enum.auto()
    DOT = enum.auto()
    #: `np.dot`, with the second operand transposed.
    INNER = enum.auto()


def _product_type(route: Route, left: Array, right: Array) -> Type | None:
    right = transposed_type(right) if route is Route.INNER else right
    element, inner = common_element(left, right), {left.shape[-1], right.shape[0]} - {None}
    if max(left.rank, right.rank) > 2 or len(inner) > 1:
        return None
    if left.rank == right.rank == 1:
        return (element,) if blas_loops.dot_function(element) else None
    if route is Route.MATMUL or element.kind in "biu":
        is_borrowed = blas_loops.gufunc_loop("matmul", element) is not None
    else:
        is_borrowed = blas_loops.dot_goes_as_matmul(element)
    return (types.array(element, (*left.shape[:-1], *right.shape[1:])),) if is_borrowed else None


def _flipped(e: Emit, array: Native) -> Native:
    return e.make(transposed_type(array.atom), array.value, *array.shape[::-1], *array.strides[::-1])


def _product(e: Emit, route: Route, left: Native, right: Native) -> Native | Parts:
    element = e.result.element if isinstance(e.result, Array) else e.result
    right = _flipped(e, right) if route is Route.INNER else right
    require_equal(e, left.shape[-1], right.shape[0])
    if element.kind in "iu" and _is_small(left.atom, right.atom):
        values = _integer_product(e, element, left, right)
    elif (orders := _inline_orders(e, route, element, left.atom, right.atom)) is not None:
        _require_probed_layout(e, left, right)
        values = _rounded_product(e, orders, left, right)
    else:
        require_aligned(e, (left, right))
        borrowed = _borrowed_product if isinstance(e.result, Array) else _inner_product
        return borrowed(e, route, element, left, right)
    return tiny_result(e, values) if isinstance(e.result, Array) else values[0]


def _extents(left: Array, right: Array) -> tuple[int, int, int]:
    """The rows, terms and columns of a product of tiny arrays."""
    terms = left.shape[-1] or 1
    return left.tiny_size // terms, terms, right.tiny_size // terms


def _is_small(left: Array, right: Array) -> bool:
    rows, terms, columns = _extents(left, right)
    return 0 < rows * terms * columns <= _MAX_INLINE and rows * columns <= types.MAX_TINY


def _factors(e: Emit, element: Number, left: Native, right: Native) -> list[tuple[list[Reg], list[Reg]]]:
    """For each element of the result, its row of the one operand and its column of the other."""
    xs, ys = (
        [widened(parts, array.atom.element, element)[0] for parts in elements(e, array)]
        for array in (left, right)
    )
    rows, terms, columns = _extents(left.atom, right.atom)
    return [
        (xs[row * terms :][:terms], ys[column::columns]) for row in range(rows) for column in range(columns)
    ]


def _integer_product(e: Emit, element: Number, left: Native, right: Native) -> list[Parts]:
    return [
        (functools.reduce(operator.add, map(operator.mul, xs, ys)),)
        for xs, ys in _factors(e, element, left, right)
    ]


def _rounded_product(e: Emit, orders: Sequence[blas_order.Order], left: Native, right: Native) -> list[Parts]:
    factors = _factors(e, FLOAT64, left, right)
    if left.atom.rank == right.atom.rank == 2:
        e.module.effort = 3  # The elements of a row are alike, and independent.
    return [
        (e.check_flags(order.write(xs, ys), spreads=(*xs, *ys)),)
        for order, (xs, ys) in zip(orders, factors, strict=True)
    ]


def orders_for(
    e: Emit, shape: tuple[int, int, int], transposed: tuple[bool, bool]
) -> list[blas_order.Order] | None:
    # Inline code cannot tell an infinity that it made from one that it was given.
    if e.numpy_errors is NumPyErrors.CHECK_EACH_OP or shape[1] > blas_order.MAX_TERMS:
        return None
    return blas_order.find(shape, transposed)


def _inline_orders(
    e: Emit, route: Route, element: Number, left: Array, right: Array
) -> list[blas_order.Order] | None:
    if element is not FLOAT64 or not _is_small(left, right):
        return None
    for array in (left, right):
        has_one_order = array.dense or array.transposed or 1 in array.shape
        if not (array.packed and has_one_order) or (array.transposed and array.element is not element):
            return None
    shape, (first, second) = _extents(left, right), map(owner_of, e.node.inputs[:2])
    if (route is not Route.MATMUL and shape[1] == 1) or (first is second and _may_be_gram(left, right)):
        return None
    return orders_for(e, shape, (left.transposed, right.transposed))


def _may_be_gram(left: Array, right: Array) -> bool:
    """A matrix times its own transpose goes to another of BLAS's routines."""
    return left.transposed != right.transposed and left.shape == right.shape[::-1]


def _require_probed_layout(e: Emit, left: Native, right: Native) -> None:
    for array in (left, right):
        if known(packed := is_packed(array, array.atom.transposed)) is None:
            e.exit_if(~packed, Reason.TYPE)
    if left.atom.transposed or right.atom.transposed:
        # NumPy's copy of a misaligned operand is in C order, which matters to no other.
        require_aligned(e, (left, right))
    if _may_be_gram(left.atom, right.atom) and not any(map(is_on_stack, e.node.inputs[:2])):
        e.exit_if(left.value.eq(right.value))


def _inner_product(e: Emit, route: Route, element: Number, left: Native, right: Native) -> Parts:
    length, is_dot = require_equal(e, left.shape[0], right.shape[0]), route is not Route.MATMUL
    copies = [is_dot and element.kind in "fc" and is_awkward_for_dot(array) for array in (left, right)]
    with laid_out(e, left, element, copies[0]) as x, laid_out(e, right, element, copies[1], 1) as y:
        if element.kind == "c" and not is_dot:
            x, y = (v._replace(strides=[blas_loops.stride_for_loop(length, v.strides[0])]) for v in (x, y))
        result = blas_loops.call_dot(e, element, x, y)
        if is_dot and element.kind in "fc" and left.atom.shape[0] in (1, None):
            result = _single_product(e, element, x, y, result)
    return result


def _single_product(e: Emit, element: Number, x: Strided, y: Strided, otherwise: Parts) -> Parts:
    """`np.dot` multiplies vectors of one element itself, so a negative zero stays one."""
    kept = [e.variable(part.type, part) for part in otherwise]
    with e.when(x.shape[0].eq(1)):
        a, b = (objects.load_number(vector.data, element) for vector in (x, y))
        parts = (
            [a[0] * b[0]] if element.kind == "f" else [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
        )
        for address, part in zip(kept, parts, strict=True):
            if element.kind == "c":
                e.exit_if(part.is_not_finite(), Reason.WARNING)
            address.store(part)
    return tuple(address.load(machine_type(element)) for address in kept)


def _as_matrix(e: Emit, array: Strided, is_row: bool) -> Strided:
    if len(array.shape) == 2:
        return array
    step = 1 if is_row else -1
    return Strided(
        array.data, [e.constant(I64, 1), *array.shape][::step], [e.constant(I64, 0), *array.strides][::step]
    )


def _borrowed_product(e: Emit, route: Route, element: Number, left: Native, right: Native) -> Native:
    result = new_array(e, (*left.shape[:-1], *right.shape[1:]))
    _multiply(e, route, element, left, right, result)
    return result


def _multiply(e: Emit, route: Route, element: Number, left: Native, right: Native, result: Native) -> None:
    is_dot = route is not Route.MATMUL and element.kind in "fc"
    for array in (left, right):
        if array.atom.rank == 2 and array.atom.element is not element and is_dot:
            # The cast would keep the order of its axes.
            e.exit_if(runs_down_columns(array))
    copies = [is_dot and is_awkward_for_dot(array) for array in (left, right)]
    with laid_out(e, left, element, copies[0]) as x, laid_out(e, right, element, copies[1], 1) as y:
        x, y = _as_matrix(e, x, is_row=True), _as_matrix(e, y, is_row=False)
        out = _as_matrix(e, Strided.of(result), is_row=left.atom.rank == 1)
        blas_loops.call_gufunc(e, "matmul", element, (x, y, out), times(size_of(x.shape), y.shape[1]))
        if is_dot and left.atom.shape[-1] in (1, None):
            with e.when(x.shape[1].eq(1)):
                _require_plain_products(e, element, x, y, out)


def _require_plain_products(e: Emit, element: Number, x: Strided, y: Strided, out: Strided) -> None:
    """With one term to each sum, `np.dot` takes other routes. Leave the region where they could show."""
    if element.kind == "c":
        e.jump(e.exit_label(Reason.UNUSUAL))
        return
    with e.count(x.shape[0]) as row, e.count(y.shape[1]) as column:
        (a,) = objects.load_number(x.data.offset(row * x.strides[0]), element)
        (b,) = objects.load_number(y.data.offset(column * y.strides[1]), element)
        product = a * b
        e.exit_if(product.is_not_finite() | product.eq(0) & a.ne(0) & b.ne(0))
        with e.when(size_of(out.shape).eq(1)):
            objects.store_number(out.data, (product,))


def _define(op: Op, route: Route) -> None:
    def rule(node: Node, left: Array, right: Array, gives_array: bool) -> Type | None:
        return _product_type(route, left, right) if (left.rank + right.rank > 2) == gives_array else None

    def emit(e: Emit, left: Native, right: Native) -> Native | Parts:
        return _product(e, route, left, right)

    for gives_array, samples in ((False, _VECTORS), (True, _MATRICES)):
        on_arrays(
            op,
            2,
            "array" if gives_array else "number",
            functools.partial(rule, gives_array=gives_array),
            samples=samples,
            cost=900 if route is Route.MATMUL else 550,
        )(emit)


_VECTORS = "(arange(3) / 7, arange(3) / 3)"
_MATRICES = "(arange(4).reshape(2, 2) / 7, arange(2) / 3)"
_define(generic.MATMUL, Route.MATMUL)
_define(library.function("numpy.matmul", "x1, x2, /"), Route.MATMUL)
_define(library.function("numpy.dot", "a, b"), Route.DOT)
_define(library.function("numpy.ndarray.dot", "self, other, /"), Route.DOT)
_define(library.function("numpy.inner", "a, b, /"), Route.INNER)


def _in_place_type(node: Node, left: Array, right: Array) -> Type | None:
    fits = left.writeable and left.dense and left.packed and left.rank == right.rank == 2
    result = _product_type(Route.MATMUL, left, right) if fits and left.element is right.element else None
    return result and (left,)


@generic.IN_PLACE[ast.MatMult].overload(
    "array, array -> array",
    rule=_in_place_type,
    effect=Effect.WRITES,
    whole_array=True,
    borrows=True,
    returns=0,
    cost=1500,
)
def _multiply_in_place(e: Emit, left: Native, right: Native) -> Native:
    element = left.atom.element
    for extent in right.shape:
        require_equal(e, left.shape[1], extent)
    require_aligned(e, (left, right))
    e.exit_if(~is_packed(left))
    product = scratch_array(e, types.array(element, left.atom.shape), left.shape)
    _multiply(e, Route.MATMUL, element, left, right, product)
    e.move_bytes(left.value, product.value, times(size_of(left.shape), element.itemsize))
    if not left.atom.tiny_size:
        drop_scratch(e)
    return left


def _vdot_type(node: Node, left: Array, right: Array) -> Type | None:
    if not all(x.rank == 1 or (x.rank == 2 and x.dense and x.packed) for x in (left, right)):
        return None
    element = common_element(left, right)
    routine = (
        blas_loops.gufunc_loop("vecdot", element) if element.kind == "c" else blas_loops.dot_function(element)
    )
    return (element,) if routine else None


@on_arrays(library.function("numpy.vdot", "a, b, /"), 2, "number", _vdot_type, samples=_VECTORS, cost=600)
def _vdot(e: Emit, left: Native, right: Native) -> Parts:
    element = e.result
    require_aligned(e, (left, right))
    left, right = (_flat(e, array) for array in (left, right))
    require_equal(e, left.shape[0], right.shape[0])
    with laid_out(e, left, element) as x, laid_out(e, right, element, which=1) as y:
        if element.kind != "c":
            result = blas_loops.call_dot(e, element, x, y)
        else:
            # The loop of `np.vecdot` makes the same call to BLAS, wherever BLAS takes the strides.
            e.exit_if((x.strides[0] <= 0) | (y.strides[0] <= 0) | x.shape[0].eq(1))
            out = Strided(aligned_bytes(e, element.itemsize), (), ())
            blas_loops.call_gufunc(e, "vecdot", element, (x, y, out), x.shape[0])
            result = objects.load_number(out.data, element)
    return result


def _flat(e: Emit, array: Native) -> Native:
    if array.atom.rank == 1:
        return array
    e.exit_if(~is_packed(array))
    return e.make(
        types.array(array.atom.element, [None]), array.value, size_of(array.shape), array.strides[-1]
    )


@derivatives.rule("py.matmul numpy.matmul", arrays=2)
def _matmul_terms(g: Argument, out: Argument, a: Argument, b: Argument) -> Adjoints:
    flipped_a, flipped_b = derivatives.transposed(a), derivatives.transposed(b)
    match a.ndim, b.ndim:
        case 1, 1:
            return f"{g} * {b}", f"{g} * {a}"
        case 2, 1:
            return f"{g}[:, None] * {b}", f"{g} @ {a}"
        case 1, 2:
            return f"{b} @ {g}", f"{a}[:, None] * {g}"
        case 2, 2:
            return f"{g} @ {flipped_b}", f"{flipped_a} @ {g}"
        case _, 1:
            return f"{g}[..., None] * {b}", derivatives.summed_to(f"{g}[..., None] * {a}", a.shape, b)
        case 1, _:
            rows = f"({b} @ {g}[..., None])[..., 0]"
            return derivatives.summed_to(rows, b.shape[:-1], a), f"{a}[:, None] * {g}[..., None, :]"
    return (
        derivatives.summed_to(f"{g} @ {flipped_b}", out.shape[:-2] + a.shape[-2:], a),
        derivatives.summed_to(f"{flipped_a} @ {g}", out.shape[:-2] + b.shape[-2:], b),
    )


@derivatives.rule("numpy.dot numpy.ndarray.dot", arrays=2)
def _dot_terms(g: Argument, out: Argument, a: Argument, b: Argument) -> Adjoints:
    if not a.ndim or not b.ndim:
        return tuple(derivatives.summed_to(f"{g} * {y}", out.shape, x) for x, y in ((a, b), (b, a)))
    if b.ndim <= 2 or a.ndim == 1:
        return _matmul_terms(g, out, a, b)
    return derivatives.contracted(g, a, b, [a.ndim - 1], [b.ndim - 2])


@derivatives.rule("numpy.inner", arrays=2)
def _inner_terms(g: Argument, out: Argument, a: Argument, b: Argument) -> Adjoints:
    if not a.ndim or b.ndim < 2:
        return _dot_terms(g, out, a, b)
    return derivatives.contracted(g, a, b, [a.ndim - 1], [b.ndim - 1])


@derivatives.rule("numpy.vdot", arrays=2)
def _vdot_terms(g: Argument, out: Argument, a: Argument, b: Argument) -> Adjoints:
    return f"{g} * np.reshape({b}, {a.dims})", f"{g} * np.reshape({a}, {b.dims})"
