"""Reuses a number that an earlier node on every path has already computed.

A repeated check is dropped with it: had it failed, the region would have been left the first time.
"""

from __future__ import annotations

from typing import Any

from ..ir.graph import Block, Graph, Node
from ..ir.op import CONST, Effect
from ..ir.types import Number


def eliminate_common_subexpressions(graph: Graph) -> None:
    _visit(graph.body, {})


def _key(node: Node) -> Any:
    if len(node.outputs) != 1 or not all(isinstance(atom, Number) for atom in node.output.type):
        return None
    if node.op is CONST:
        return repr(node.output.constant)
    if not node.forms or node.effect > Effect.EXITS or "_counts" in node.attrs:
        return None
    if not all(isinstance(atom, Number) for value in node.inputs for atom in value.type):
        return None
    return node.op, *node.inputs, *(item for item in node.attrs.items() if item[0][0] != "_")


def _visit(block: Block, outer: dict[Any, Node]) -> None:
    available, kept = dict(outer), []
    for node in block.nodes:
        node.inputs = [value.current for value in node.inputs]
        for inner in node.blocks:
            _visit(inner, available)
        if (key := _key(node)) is not None and available.setdefault(key, node) is not node:
            node.forward(available[key].output)
        else:
            kept.append(node)
    block.nodes = kept
