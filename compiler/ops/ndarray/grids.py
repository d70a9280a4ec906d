"""Arrays that spread vectors along different axes: `outer` and `meshgrid`."""

from __future__ import annotations

from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import Array, Atom, Type
from ...native import ndarrays
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.backlog import Backlog
from ...native.fusion.terms import Expression, Load, Term
from ...native.values import Native
from .. import derivatives, library
from ..derivatives import Adjoints, Argument
from . import formulas, operands
from .blas_operands import on_arrays
from .options import ufunc_of

_MAX_GRID_RANK = 4


def _along(vector: Native, axis: int, rank: int) -> Term:
    return (
        Expression(Load.of(vector), vector.shape)
        .permuted([0 if n == axis else None for n in range(rank)])
        .term
    )


def _outer_type(node: Node, first: Array, second: Array, ufunc: str = "multiply") -> Type | None:
    signature = formulas.resolve(ufunc, first.element, second.element)
    if signature is None or formulas.inline(signature) is None or not first.rank == second.rank == 1:
        return None
    return (types.array(signature.result, [*first.shape, *second.shape]),)


def _fused_outer(e: Emit, ufunc: str, *vectors: Native) -> Native:
    shape, values = [vector.shape[0] for vector in vectors], e.node.inputs[-2:]
    if any(map(Backlog.of(e).holds, values)):
        Backlog.of(e).compute()
    # With no element to compute, the warnings of a fused operand would be lost.
    e.exit_if(ndarrays.size_of(shape).eq(0))
    first, second = map(operands.expression, (e, e), values, vectors)
    terms = first.permuted([0, None]).term, second.permuted([None, 0]).term
    return operands.result(e, formulas.named(ufunc, *terms), shape)


_FUSING: dict[str, Any] = {
    "allocates": True,
    "fuses": True,
    "weight": lambda node: 1,
    "effect": Effect.READS,
    "cost": 2000,
}
OUTER = library.function("numpy.outer", "a, b")
_SAMPLES = "(arange(3.0), arange(3.0)), (arange(50), arange(50.0))"
OUTER.overload("array, array -> array", rule=_outer_type, samples=_SAMPLES, **_FUSING)(
    lambda e, *vectors: _fused_outer(e, "multiply", *vectors)
)
library.function("numpy.ufunc.outer", "self, A, B, /").overload(
    "any, array, array -> array",
    rule=lambda node, _, a, b: _outer_type(node, a, b, name) if (name := ufunc_of(node.inputs[0])) else None,
    **_FUSING,
)(lambda e, _, *vectors: _fused_outer(e, ufunc_of(e.node.inputs[0]), *vectors))


@on_arrays(OUTER, 2, "array", _outer_type, weight=lambda node: 1, cost=2000)
def _outer_of_displays(e: Emit, first: Native, second: Native) -> Native:
    product = formulas.named("multiply", _along(first, 0, 2), _along(second, 1, 2))
    return operands.result(e, product, [*first.shape, *second.shape])


def _grid_axes(node: Node) -> list[int]:
    """The axis along which each vector runs. It also gives the vector that runs along each axis."""
    axes = list(range(len(node.inputs) - 1))
    return [*axes[:2][::-1], *axes[2:]] if node.inputs[0].constant == "xy" else axes


def _grids_type(node: Node, indexing: Atom, *vectors: Array) -> Type | None:
    plain = 0 < len(vectors) <= _MAX_GRID_RANK and all(vector.rank == 1 for vector in vectors)
    if not plain or node.inputs[0].constant not in ("xy", "ij"):
        return None
    shape = [vectors[axis].shape[0] for axis in _grid_axes(node)]
    return (types.tuple_of(tuple((types.array(vector.element, shape),) for vector in vectors)),)


@library.function("numpy.meshgrid", "*xi, indexing='xy'").overload(
    "str, *array -> tuple",
    rule=_grids_type,
    effect=Effect.READS,
    whole_array=True,
    samples=_SAMPLES,
    cost=12000,
)
def _meshgrid(e: Emit, indexing: Native, *vectors: Native) -> Native:
    axes = _grid_axes(e.node)
    shape = [vectors[axis].shape[0] for axis in axes]
    e.exit_if(ndarrays.size_of(shape).eq(0))
    whole, slots = ndarrays.new_tuple(e)
    for vector, axis, (atom,), slot in zip(vectors, axes, e.result.items, slots, strict=True):
        grid = ndarrays.heap_array(e, atom, shape, slot)
        kernels.store(e, grid.shape, [(Load.of(grid), _along(vector, axis, len(axes)))])
    return whole


@derivatives.rule("numpy.outer", arrays=2)
def _outer_terms(g: Argument, out: Argument, a: Argument, b: Argument) -> Adjoints:
    if a.ndim == b.ndim == 1:
        return f"{g} @ {b}", f"{a} @ {g}"
    return f"({g} @ np.ravel({b})).reshape({a.dims})", f"(np.ravel({a}) @ {g}).reshape({b.dims})"
