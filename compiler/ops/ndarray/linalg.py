"""`np.linalg`: norms, and the factorisations that NumPy hands to LAPACK."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from ...ir import types
from ...ir.graph import Node
from ...ir.types import FLOAT64, Array, Atom, Number, Type
from ...native import objects, processor
from ...native.builder import F64, I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import (
    Parts,
    aligned_bytes,
    elements,
    indices,
    is_packed,
    known,
    new_array,
    size_of,
    stack_array,
    store_elements,
    times,
    tiny_result,
)
from ...native.values import Native
from ...reasons import Reason
from .. import derivatives, library
from ..derivatives import Adjoints, Argument, NoRule
from . import blas_loops, lapack_order
from .blas_loops import Strided
from .blas_operands import (
    common_element,
    laid_out,
    on_arrays,
    require_aligned,
    require_equal,
    runs_down_columns,
    widened,
)
from .products import orders_for

_F32, _C64, _C128 = (types.NUMPY_NUMBERS[name] for name in ("f32", "c64", "c128"))
_REAL_PARTS = {_C64: _F32, _C128: FLOAT64}
_SQUARE = "arange(4).reshape(2, 2) / 7 + numpy.eye(2)"

NORM = library.function("numpy.linalg.norm", "x, ord=None, axis=None, keepdims=False")


def _inexact(element: Number) -> Number:
    return element if element.kind in "fc" else FLOAT64


def _length_type(node: Node, array: Array, *_: Atom) -> Type | None:
    order, axis, keepdims = (value.constant for value in node.inputs[1:])
    euclidean = order is None or (type(order), order, array.rank) in ((int, 2, 1), (str, "fro", 2))
    real = _REAL_PARTS.get(array.element, _inexact(array.element))
    plain = euclidean and axis is None and keepdims is False and array.rank <= 2
    return (real,) if plain and blas_loops.dot_function(real) else None


@on_arrays(NORM, 1, "number", _length_type, samples=f"(arange(3) / 7,), ({_SQUARE},)", cost=1500)
def _length(e: Emit, array: Native, *_: Native) -> Reg:
    """The root of the inner product of the elements with themselves, in the order in which they lie."""
    atom = array.atom
    for extent, stride in zip(array.shape, array.strides, strict=True) if atom.rank == 2 else ():
        if known(stride) in (0, None):
            # NumPy's routines disagree on where an axis that repeats itself lies.
            e.exit_if(stride.eq(0) & (extent > 1) & size_of(array.shape).ne(0))
    has_one_order = atom.rank == 1 or atom.dense or atom.transposed
    inline = atom.tiny_size and has_one_order and _inexact(atom.element) is FLOAT64
    if not inline or (orders := orders_for(e, (1, atom.tiny_size, 1), (False, False))) is None:
        return e.intrinsic("sqrt", _sum_of_squares(e, array))
    if atom.rank == 2 and 1 not in atom.shape:
        e.exit_if(runs_down_columns(array).ne(atom.transposed), Reason.TYPE)
    chosen = [index[::-1] for index in indices(atom.shape[::-1])] if atom.transposed else None
    xs = [widened(parts, atom.element, FLOAT64)[0] for parts in elements(e, array, chosen)]
    return e.check_flags(e.intrinsic("sqrt", orders[0].write(xs, xs)), spreads=xs)


def _sum_of_squares(e: Emit, array: Native) -> Reg:
    require_aligned(e, [array])
    element = _inexact(array.atom.element)
    if array.atom.rank == 2:
        flips = runs_down_columns(array)
        parts = (flips.select(pair[1 - n], pair[n]) for pair in (array.shape, array.strides) for n in (0, 1))
        array = e.make(array.atom.but(shape=(None, None), dense=False), array.value, *parts)
    has_gaps = False if array.atom.rank == 1 and array.atom.dense else ~is_packed(array)
    with laid_out(e, array, element, has_gaps) as packed:
        flat = Strided(packed.data, [size_of(packed.shape)], [e.constant(I64, element.itemsize)])
        halves = [flat, flat._replace(data=flat.data.offset(e.result.itemsize))][: 1 + (element.kind == "c")]
        first, *rest = (blas_loops.call_dot(e, e.result, half, half)[0] for half in halves)
    return e.check_flags(first + rest[0], first, rest[0]) if rest else first


def _lapack_element(loop: str, matrix: Array, *others: Array) -> Number | None:
    """NumPy works in double precision. A result that it would then narrow is left to it."""
    arrays = [array.but(element=_inexact(array.element)) for array in (matrix, *others)]
    element, is_square = common_element(*arrays), matrix.rank == 2 and len(set(matrix.shape) - {None}) < 2
    usable = is_square and element in (FLOAT64, _C128) and blas_loops.gufunc_loop(loop, element)
    return element if usable else None


def _factorise(e: Emit, loop: str, element: Number, operands: list[Native], result: Strided) -> None:
    side = require_equal(e, *operands[0].shape)
    for other in operands[1:]:
        require_equal(e, side, other.shape[0])
    require_aligned(e, operands)
    with ExitStack() as copies:
        arrays = [
            copies.enter_context(laid_out(e, array, element, which=n)) for n, array in enumerate(operands)
        ]
        work = times(side, size_of(operands[0].shape))
        blas_loops.call_gufunc(e, loop, element, [*arrays, result], work, raises=loop != "det")


def _inline_order(loop: str, result: Array, operands: Sequence[Native]) -> lapack_order.Order | None:
    side, atoms = result.shape[0], [operand.atom for operand in operands]
    is_tiny = all(atom.element is FLOAT64 and set(atom.shape) == {side} for atom in atoms)
    suits = loop in ("inv", "solve1") and side in lapack_order.SIDES and is_tiny
    return lapack_order.find(loop, side) if suits and processor.has_fused_multiply_add() else None


def _solve_inline(e: Emit, loop: str, order: lapack_order.Order, operands: list[Native]) -> Native:
    """Whatever is out of the ordinary, such as a singular matrix, still goes to LAPACK."""
    side, given = e.result.shape[0], [parts[0] for array in operands for parts in elements(e, array)]
    matrix = [given[row * side :][:side] for row in range(side)]
    identity = [[e.constant(F64, row == column) for column in range(side)] for row in range(side)]
    solution = order.write(matrix, identity if loop == "inv" else [[x] for x in given[side * side :]])
    numbers = [number for row in solution for number in row]
    kept, total = [e.variable(F64, number) for number in numbers], functools.reduce(operator.add, numbers)
    with e.when(~lapack_order.are_ordinary(e, given) | total.is_not_finite(), rarely=True):
        # Copies keep the operands' own memory out of LAPACK's sight, so that it can stay in registers.
        plain = (types.array(FLOAT64, array.atom.shape) for array in operands)
        copies = [
            store_elements(e, stack_array(e, x), elements(e, y)) for x, y in zip(plain, operands, strict=True)
        ]
        result = stack_array(e, e.result)
        arrays = list(map(Strided.of, (*copies, result)))
        blas_loops.call_gufunc(e, loop, FLOAT64, arrays, e.constant(I64, side**3), raises=True)
        for variable, (number,) in zip(kept, elements(e, result), strict=True):
            variable.store(number)
    return tiny_result(e, [(variable.load(F64),) for variable in kept])


def _define(
    name: str, parameters: str, loop_for: Callable[[Node, Array], str | None], arity: int, cost: int
) -> None:
    """A function whose result has the shape of its last array."""

    def rule(node: Node, *atoms: Array) -> Type | None:
        arrays, loop = atoms[:arity], loop_for(node, atoms[arity - 1])
        if loop is None or arrays[-1].rank > 2 or (element := _lapack_element(loop, *arrays)) is None:
            return None
        side = arrays[0].shape[0] or arrays[0].shape[1] or arrays[-1].shape[0]
        return (types.array(element, (side, side) if arity == 1 else (side, *arrays[-1].shape[1:])),)

    @on_arrays(
        library.function(f"numpy.linalg.{name}", parameters),
        arity,
        "array",
        rule,
        samples=f"({f'{_SQUARE}, ' * arity})",
        cost=cost,
    )
    def emit(e: Emit, *operands: Native) -> Native:
        last = operands[arity - 1]
        loop = loop_for(e.node, last.atom)
        assert loop is not None
        if order := _inline_order(loop, e.result, operands[:arity]):
            return _solve_inline(e, loop, order, list(operands[:arity]))
        result = new_array(e, last.shape)
        _factorise(e, loop, e.result.element, list(operands[:arity]), Strided.of(result))
        return result


def _triangle(node: Node, matrix: Array) -> str | None:
    upper = node.inputs[1].constant
    return "cholesky_up" if upper is True else "cholesky_lo" if upper is False else None


_define("inv", "a", lambda node, a: "inv", 1, 4000)
_define("solve", "a, b", lambda node, b: "solve1" if b.rank == 1 else "solve", 2, 4500)
_define("cholesky", "a, /, *, upper=False", _triangle, 1, 4000)


def _determinant_type(node: Node, matrix: Array) -> Type | None:
    element = _lapack_element("det", matrix)
    return None if element is None else (element,)


@on_arrays(
    library.function("numpy.linalg.det", "a"),
    1,
    "number",
    _determinant_type,
    samples=f"({_SQUARE},)",
    cost=2500,
)
def _determinant(e: Emit, matrix: Native) -> Parts:
    result = Strided(aligned_bytes(e, e.result.itemsize), (), ())
    _factorise(e, "det", e.result, [matrix], result)
    return objects.load_number(result.data, e.result)


def _spectrum_type(node: Node, matrix: Array) -> Type | None:
    side = matrix.shape[0] or matrix.shape[-1]
    return (types.array(FLOAT64, [side]),) if _lapack_element("eigvalsh_lo", matrix) else None


@on_arrays(
    library.function("numpy.linalg.eigvalsh", "a"),
    1,
    "array",
    _spectrum_type,
    samples=f"({_SQUARE},)",
    cost=4500,
)
def _spectrum(e: Emit, matrix: Native) -> Native:
    result, element = new_array(e, matrix.shape[:1]), _lapack_element("eigvalsh_lo", matrix.atom)
    assert element is not None
    _factorise(e, "eigvalsh_lo", element, [matrix], Strided.of(result))
    return result


@derivatives.rule(NORM)
def _norm_term(
    g: Argument, out: Argument, x: Argument, order: Argument, axis: Argument, keepdims: Argument
) -> Adjoints:
    """At zero, where a norm has a corner, it is zero."""
    each, norm = derivatives.with_axes(g, x, axis), derivatives.with_axes(out, x, axis)
    is_vector, safe = len(x.axes(axis)) == 1, f"({norm} + ({norm} == 0))"
    if order.value in (None, "fro") or (is_vector and order.value == 2):
        return f"{each} / {safe} * {x}"
    if not is_vector or order.value == 0:
        raise NoRule(f"with ord={order.value!r}")
    if abs(order.value) == float("inf"):
        return f"{each} * np.sign({x}) * adjoint.shares(np.abs({x}) == {norm}, {axis})"
    return f"{each} * np.sign({x}) * (np.abs({x}) / {safe}) ** {order.value - 1}"


@derivatives.rule("numpy.linalg.inv")
def _inverse_term(g: Argument, out: Argument, a: Argument) -> Adjoints:
    return f"-({derivatives.transposed(out)} @ {g} @ {derivatives.transposed(out)})"


@derivatives.rule("numpy.linalg.solve", arrays=2)
def _solve_terms(g: Argument, out: Argument, a: Argument, b: Argument) -> Adjoints:
    flipped = derivatives.transposed(a)
    if b.ndim > 1:
        back = f"np.linalg.solve({flipped}, {g})"
        by_matrix = f"-({back} @ {derivatives.transposed(out)})"
        shape = (*out.shape[:-1], a.shape[-1])
        return derivatives.summed_to(by_matrix, shape, a), derivatives.summed_to(back, out.shape, b)
    if a.ndim == 2:
        back = f"np.linalg.solve({flipped}, {g})"
        return f"-{back}[:, None] * {out}", back
    back = f"np.linalg.solve({flipped}, {g}[..., None])"
    return f"-{back} * {out}[..., None, :]", derivatives.summed_to(f"{back}[..., 0]", out.shape, b)


@derivatives.rule("numpy.linalg.det")
def _determinant_term(g: Argument, out: Argument, a: Argument) -> Adjoints:
    scale = f"({g} * {out})" + "[..., None, None]" * (a.ndim > 2)
    return f"{scale} * np.linalg.inv({derivatives.transposed(a)})"


@derivatives.rule("numpy.linalg.cholesky")
def _cholesky_term(g: Argument, out: Argument, a: Argument, upper: Argument) -> Adjoints:
    if upper.value:
        raise NoRule("with upper=True")
    return f"adjoint.cholesky({g}, {out})"
