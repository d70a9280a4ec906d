"""Nodes that the interpreter can perform without a stand-in, because no one could see its frame."""

from __future__ import annotations

import sys
from typing import Any

from ..compiler.ir import types
from ..compiler.ir.graph import Node
from ..compiler.ir.op import Effect
from ..compiler.ops import generic

_FAILURES = (ArithmeticError, LookupError, TypeError, ValueError)


def perform(node: Node, operands: list[Any]) -> bool:
    """Replace `operands` with the node's results. False, with nothing done, if that needs a stand-in."""
    op = node.op
    try:
        if op.reference is not None and op.effect is Effect.NONE:
            operands[:] = [op.reference(*operands)]
            return True
        atoms = [types.atom_of(operand, depth=0) for operand in operands]
        if op is generic.GETITEM:
            return _read_item(node, operands, atoms)
        # Inverting a bool is deprecated, which is a warning that no error state governs.
        if op.reference is None or op is generic.INVERT:
            return False
        if not all(isinstance(atom, types.Number) or atom is types.BIGINT for atom in atoms):
            return False
        if not any(getattr(atom, "char", "") for atom in atoms):
            operands[:] = [op.reference(*operands)]
        else:
            with sys.modules["numpy"].errstate(all="raise"):
                operands[:] = [op.reference(*operands)]
    except _FAILURES:
        return False
    return True


def _read_item(node: Node, operands: list[Any], atoms: list[types.Atom]) -> bool:
    container, *indices = operands
    plain = isinstance(atoms[0], types.Array) or type(container) is list or type(container) is tuple
    if not plain or any(atom is not types.INT for atom in atoms[1:]):
        return False
    operands[:] = [container[tuple(indices) if node.attrs["as_tuple"] else indices[0]]]
    return True
