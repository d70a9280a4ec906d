"""NumPy writes a product over a large temporary operand. To reuse the right one, it swaps the two.

A complex product with fused multiplications is not symmetric, so native code must swap when NumPy would.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache

from ...ir.types import Array, Number
from ...native.builder import Reg
from ...native.emit import Emit
from ...native.fusion.terms import Scalar, Term
from ...native.ndarrays import size_of
from ...native.values import Native
from ..frame import Holder
from . import formulas, operands


def in_numpys_order(
    e: Emit, terms: Sequence[Term], natives: Sequence[Native], shape: Sequence[Reg], element: Number
) -> Sequence[Term]:
    """The factors of `*`, for a complex result. Leaves the region where their order cannot be told."""
    node, (left, right) = e.node, natives
    if not isinstance(right.atom, Array) or right.atom.element is not element or right.atom.tiny_size:
        return terms
    holders, is_rival = node.attrs.get("_holders", (Holder.UNKNOWN,) * 2), False
    # NumPy never reuses a variable's array, or a view.
    spared = [holders[n] is Holder.VARIABLE or operands.is_view(node.inputs[n]) for n in range(2)]
    if spared[1]:
        return terms
    if isinstance(left.atom, Array):
        # It reuses neither unless their shapes are the same, and of two temporaries it takes the left.
        is_rival = left.atom.element is element and not spared[0]
        is_alike = operands.long_axes(left.atom) == operands.long_axes(right.atom)
        if left.atom.rank != right.atom.rank or (is_rival and is_alike and holders[0] is Holder.STACK):
            return terms
    swaps = _swaps(operands.element_of(left.atom), isinstance(left.atom, Array), element)
    # Under a mask the operands' lengths are not known.
    if is_rival or holders[1] is not Holder.STACK or swaps is None or "_is_under_mask" in node.attrs:
        operands.exit_if_reused(e, node.inputs[1], right, shape)
        return terms
    if not swaps:
        return terms
    is_swapped = size_of(right.shape) >= operands.REUSED_BYTES // element.itemsize
    for own, other in zip(left.shape, right.shape, strict=True) if isinstance(left.atom, Array) else ():
        is_swapped &= own.eq(other)
    first, second = (formulas.cast(term, element) for term in terms)
    switch = Scalar(formulas.BOOL, (is_swapped,))
    return formulas.select(switch, second, first), formulas.select(switch, first, second)


@cache
def _swaps(other: Number, is_array: bool, element: Number) -> bool | None:
    """Whether NumPy reuses a temporary on the right from the expected size on. None if from another."""
    numpy, least, reused = sys.modules["numpy"], operands.REUSED_BYTES // element.itemsize, []
    for size in (least - 1, least):
        left = numpy.ones(size, other.char) if is_array else other.cls(1)
        holder = [numpy.zeros(size, element.char)]
        address = id(holder[0])
        reused.append(id(left * holder.pop()) == address)
    return None if reused[0] else reused[1]
