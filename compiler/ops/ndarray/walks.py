"""Scalar loops over all the elements of arrays, in C order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import NamedTuple

from ...native.builder import BIT, I64, Builder, Reg
from ...native.ndarrays import known, size_of


@contextmanager
def each_index(b: Builder, shape: Sequence[Reg]) -> Iterator[list[Reg]]:
    """A loop for each axis. With no axes the body runs once."""
    with ExitStack() as loops:
        yield [loops.enter_context(b.count(extent)) for extent in shape]


class Run(NamedTuple):
    """Elements that are evenly spaced in each of some arrays."""

    length: Reg
    offsets: list[Reg]
    steps: list[Reg]


@contextmanager
def runs(b: Builder, shape: Sequence[Reg], *strides: Sequence[Reg]) -> Iterator[Run]:
    """Loop over arrays of one shape in C order: in a single run if their strides allow, else by rows."""
    axes, zero = [axis for axis, extent in enumerate(shape) if known(extent) != 1], b.constant(I64, 0)
    if not axes:
        yield Run(b.constant(I64, 1), [zero] * len(strides), [zero] * len(strides))
        return
    even = b.constant(BIT, True)
    for outer, inner in pairwise(axes):
        for own in strides:
            even &= own[outer].eq(own[inner] * shape[inner])
    offsets = [zero] * len(strides)
    with ExitStack() as loops:
        for axis in axes[:-1]:
            position = loops.enter_context(b.count(even.select(1, shape[axis])))
            offsets = [offset + position * own[axis] for offset, own in zip(offsets, strides, strict=True)]
        yield Run(even.select(size_of(shape), shape[axes[-1]]), offsets, [own[axes[-1]] for own in strides])
