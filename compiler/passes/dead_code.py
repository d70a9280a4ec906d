"""Removes nodes whose results are unused and that can neither fail nor change anything."""

from __future__ import annotations

import math

from ..ir.graph import Block, Graph, Node, Value, ingredients
from ..ir.op import TERMINATORS, Effect


def remove_dead_code(graph: Graph) -> None:
    _sweep(graph.body, set())


def _is_removable(node: Node) -> bool:
    if node.blocks or node.op in TERMINATORS or node.effect > Effect.NONE:
        return False
    # Operand types that no form covers are an error waiting to be raised.
    return (
        not node.forms
        or node.op.effect is Effect.NONE
        or len(node.forms) == math.prod(len(v.type) for v in node.inputs)
    )


def _sweep(block: Block, used: set[Value]) -> None:
    kept = []
    for node in reversed(block.nodes):
        if _is_removable(node) and used.isdisjoint(node.outputs):
            continue
        for inner in node.blocks:
            _sweep(inner, used)
        used.update(ingredients(node.inputs))
        kept.append(node)
    block.nodes = kept[::-1]
