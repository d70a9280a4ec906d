"""Running sums, products and extremes: `cumsum`, `cumprod` and a ufunc's `accumulate`."""

from __future__ import annotations

import itertools
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect, Op
from ...ir.types import Array, Type
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.backlog import Backlog
from ...native.fusion.terms import Apply, Expression, Load, Scalar
from ...native.fusion.tiles import Order
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import indices, new_array, packed_strides, size_of, tiny_result
from ...native.values import Native
from .. import derivatives, library
from ..derivatives import Adjoints, Argument
from . import formulas, operands, options
from .formulas import cast, named
from .reductions import BY_UFUNC, SAMPLES, accumulator, with_methods
from .spellings import function_and_method

_RUNNING = ("add", "multiply", "minimum", "maximum")


def _define_running(op: Op, ufunc: str = "") -> None:
    """With no ufunc it is the `accumulate` of its first operand."""
    position = int(not ufunc)

    def rule(node: Node, *atoms: Any) -> Type | None:
        name, array, axis = ufunc or options.ufunc_of(node.inputs[0]), atoms[position], node.inputs[-1]
        flattens = axis.constant is None
        if name not in _RUNNING or (flattens and not ufunc):
            return None
        element = accumulator(BY_UFUNC[name], array.element)
        signature = formulas.resolve(name, element, element)
        if signature is None or formulas.inline(signature) is None:
            return None
        if flattens:
            return (types.array(element, [array.tiny_size or None]),)
        plain = options.axis_of(axis, array.rank) is not None and not array.transposed
        return (types.array(element, array.shape),) if plain else None

    @op.overload(
        f"{'any, ' * position}array, None|int -> array",
        rule=rule,
        allocates=True,
        fuses=True,
        effect=Effect.READS,
        cost=1500,
        samples=SAMPLES * bool(ufunc),
    )
    def emit(e: Emit, *natives: Native) -> Native:
        name, (array, axis) = ufunc or options.ufunc_of(e.node.inputs[0]), natives[position:]
        term, shape = operands.expression(e, e.node.inputs[position], array)
        term, flattens = cast(term, e.result.element), axis.constant is None
        if not flattens:
            operands.check_like(e, e.node.inputs[position], array)
        along = 0 if flattens else axis.constant % array.atom.rank
        if e.result.tiny_size:
            return _running_unrolled(e, name, evaluate(e, term, array.atom.shape), along)
        result = new_array(e, [size_of(shape)] if flattens else shape)
        _fill(e, result, Expression(term, shape), array.atom)
        _run_in_place(e, name, result, along)
        return result


def _fill(e: Emit, result: Native, given: Expression, model: Array) -> None:
    """With the operand's elements in C order, though the result may be flat."""
    element, (term, shape) = result.atom.element, given
    strides = packed_strides(shape, element.itemsize)
    unflattened = e.make(types.array(element, model.shape), result.value, *shape, *strides)
    # A term is read back from where it was stored, but this memory is about to change. So store a copy.
    Backlog.of(e).add(None, unflattened, Apply(element, (term,), lambda e, parts: parts))
    e.catch_up()


def _run_in_place(e: Emit, name: str, array: Native, axis: int) -> None:
    earlier, rest = Load.of(array), list(array.shape)
    later = Load(array.atom.element, array.value.offset(array.strides[axis]), earlier.axes)
    if array.atom.shape[axis] != 1:
        rest[axis] = e.intrinsic("smax", rest[axis] - 1, e.constant(I64, 0))
        kernels.store(e, rest, [(later, named(name, earlier, later))], Order.SERIAL)


def _running_unrolled(e: Emit, name: str, numbers: list[tuple[Reg, ...]], axis: int) -> Native:
    element, at = e.result.element, dict(zip(indices(e.result.shape), numbers, strict=True))
    for index in itertools.filterfalse(lambda index: index[axis] == 0, list(at)):
        before = at[(*index[:axis], index[axis] - 1, *index[axis + 1 :])]
        (at[index],) = evaluate(e, named(name, Scalar(element, before), Scalar(element, at[index])), ())
    return tiny_result(e, list(at.values()))


for _function, _name in (("cumsum", "add"), ("cumprod", "multiply")):
    for _op in function_and_method(_function, "axis=None"):
        _define_running(_op, _name)
ACCUMULATE = library.function("numpy.ufunc.accumulate", "self, array, /, axis=0")
_define_running(ACCUMULATE)


@derivatives.rule(with_methods("cumsum"))
def _running_sum_term(g: Argument, out: Argument, a: Argument, axis: Argument) -> Adjoints:
    term = f"np.flip(np.cumsum(np.flip({g}, {axis}), {axis}), {axis})"
    return term if a.ndim == out.ndim else f"{term}.reshape({a.dims})"


@derivatives.rule(with_methods("cumprod"))
def _running_product_term(g: Argument, out: Argument, a: Argument, axis: Argument) -> Adjoints:
    if axis.value is None:
        return f"adjoint.running_product({g}, np.ravel({a}), {out}, 0).reshape({a.dims})"
    return f"adjoint.running_product({g}, {a}, {out}, {axis})"
