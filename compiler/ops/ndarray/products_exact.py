"""The products that NumPy makes from its own exactly rounded arithmetic, without BLAS."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache

from ...ir import types
from ...ir.graph import Node
from ...ir.types import Array, Number, Type
from ...native import objects
from ...native.builder import Reg
from ...native.emit import Emit
from ...native.ndarrays import Parts, address_of, elements, new_array, size_of, tiny_result
from ...native.values import Native
from .. import derivatives, library
from ..derivatives import Adjoints, Argument, NoRule
from .blas_operands import common_element, on_arrays, require_equal, widened
from .walks import each_index

_VECTORS = "(arange(3) / 7, arange(3)[::-1]), (arange(3), arange(1, 4))"
_STACKS = "(arange(120).reshape(20, 2, 3) / 7, arange(120).reshape(2, 20, 3).swapaxes(0, 1) % 9)"


def _real_element(left: Array, right: Array) -> Number | None:
    """NumPy's complex multiplication is fused on some processors, and its bools do not subtract."""
    element = common_element(left, right)
    return element if element.kind in "iuf" else None


def _cast(array: Native, numbers: Sequence[Parts], element: Number) -> list[Reg]:
    return [widened(parts, array.atom.element, element)[0] for parts in numbers]


def _checked(e: Emit, result: Reg, *operands: Reg) -> Reg:
    return e.check_flags(result, *operands, spreads=operands) if result.is_float else result


@cache
def _cross_gives_view() -> bool:
    vector = sys.modules["numpy"].ones(3)
    return sys.modules["numpy._core.numeric"].cross(vector, vector).base is not None


def _cross_type(node: Node, left: Array, right: Array) -> Type | None:
    """Two stacks of one rank, or a stack and a vector, or two vectors."""
    stacks, element = [array for array in (left, right) if array.rank > 1], _real_element(left, right)
    if element is None or {left.shape[-1], right.shape[-1]} != {3} or len({x.rank for x in stacks}) > 1:
        return None
    extents = [set(axis) - {None} for axis in zip(*(array.shape[:-1] for array in stacks), strict=True)]
    if any(len(known) > 1 for known in extents):
        return None
    return (types.array(element, [*(next(iter(known), None) for known in extents), 3]),)


@on_arrays(
    library.function("numpy.cross", "a, b"),
    2,
    "array",
    _cross_type,
    hides_base=lambda node: _cross_gives_view(),
    samples=f"{_VECTORS}, (arange(60).reshape(20, 3) / 7, arange(3)), {_STACKS}",
    cost=15_000,
)
def _cross(e: Emit, left: Native, right: Native) -> Native:
    element = e.result.element

    def crossed(first: Sequence[Parts], second: Sequence[Parts]) -> list[Parts]:
        xs, ys, result = _cast(left, first, element), _cast(right, second, element), list[Parts]()
        for i, j in ((1, 2), (2, 0), (0, 1)):
            plus, minus = (_checked(e, xs[m] * ys[n], xs[m], ys[n]) for m, n in ((i, j), (j, i)))
            result.append((_checked(e, plus - minus, plus, minus),))
        return result

    if e.result.rank == 1:
        return tiny_result(e, crossed(elements(e, left), elements(e, right)))
    shapes = [array.shape[:-1] for array in (left, right) if array.atom.rank > 1]
    counts = [require_equal(e, *pair) for pair in zip(shapes[0], shapes[-1], strict=True)]
    result = new_array(e, [*counts, left.shape[-1]])
    e.settle_flags()
    with each_index(e, counts) as row:

        def places(array: Native) -> list[Reg]:
            return [address_of(array, [*row, n] if array.atom.rank > 1 else [n]) for n in range(3)]

        vectors = ([objects.load_number(place, x.atom.element) for place in places(x)] for x in (left, right))
        for place, parts in zip(places(result), crossed(*vectors), strict=True):
            objects.store_number(place, parts)
        e.settle_flags()
    e.spend(size_of(counts) * 9)
    return result


@derivatives.rule("numpy.cross", arrays=2)
def _cross_terms(g: Argument, out: Argument, a: Argument, b: Argument) -> Adjoints:
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise NoRule("except for vectors of three elements")
    terms = f"np.cross({b}, {g})", f"np.cross({g}, {a})"
    return tuple(map(derivatives.summed_to, terms, [out.shape] * 2, (a, b)))
