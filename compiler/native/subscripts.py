"""Compares the elements that two subscripts name, from the graph alone."""

from __future__ import annotations

from ..ir.graph import Node, Value
from ..ops import generic


def shifts_between(first: Node, second: Node) -> list[tuple[Value | None, int]] | None:
    """For each index: what both add a constant to, and how much more the second adds. None if unrelated."""
    ours, theirs = _element(first), _element(second)
    if [base for base, _ in ours] != [base for base, _ in theirs]:
        return None
    return [(base, other - shift) for (base, shift), (_, other) in zip(ours, theirs, strict=True)]


def _element(access: Node) -> list[tuple[Value | None, int]]:
    array, *indices = access.inputs[access.op is generic.SETITEM :]
    row = array.made_by(generic.GETITEM)
    return [*(_element(row) if row else [(array, 0)]), *map(_shifted, indices)]


def _shifted(index: Value) -> tuple[Value | None, int]:
    if type(index.constant) is int:
        return None, index.constant
    node = index.node
    if node is not None and node.op in (generic.ADD, generic.SUB) and type(node.inputs[1].constant) is int:
        base, shift = _shifted(node.inputs[0])
        return base, shift + node.inputs[1].constant * (1 if node.op is generic.ADD else -1)
    return index, 0
