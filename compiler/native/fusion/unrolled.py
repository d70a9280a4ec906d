"""Computes a term for a tiny shape as straight-line code, one number at a time."""

from __future__ import annotations

from collections.abc import Sequence

from ...ops import inner_loops
from .. import objects
from ..builder import I64
from ..emit import Emit
from ..ndarrays import Parts, elements, indices
from .terms import Apply, Call, Load, Scalar, Term, moved, operands_of, walk


def evaluate(e: Emit, root: Term, shape: Sequence[int]) -> list[Parts]:
    """The elements in C order. With no axes there is one."""
    every, values = indices(shape), dict[Term, list[Parts]]()
    for term in walk([root]):
        operands = [values[operand] for operand in operands_of(term)]
        if isinstance(term, Scalar):
            values[term] = [term.parts] * len(every)
        elif isinstance(term, Load):
            values[term] = _loaded(e, term, shape)
        elif isinstance(term, Apply):
            values[term] = [term.formula(e, *row) for row in zip(*operands, strict=True)]
        else:
            assert isinstance(term, Call)
            fixed = [isinstance(operand, Scalar) for operand in operands_of(term)]
            values[term] = inner_loops.call_on_all(e, term.signature, operands, fixed)
    return values[root.current]


def _loaded(e: Emit, load: Load, shape: Sequence[int]) -> list[Parts]:
    axes, every = load.padded(len(shape)), indices(shape)
    if load.array is not None and load.array.atom.tiny_size:
        own = [[n if axis.stride else 0 for n, axis in zip(index, axes, strict=True)] for index in every]
        return elements(e, load.array, [index[-len(load.axes) :] for index in own])
    loaded = []
    for index in every:
        address = load.data
        for axis, position, extent in zip(axes, index, shape, strict=True):
            address = moved(address, axis, position, e.constant(I64, extent))
        loaded.append(objects.load_number(address, load.element))
    return loaded
