"""Replaces an `if` on a constant with the arm that would have run.

Testing truth is a separate node, so dropping the `if` skips no `__bool__`.
"""

from __future__ import annotations

from ..ir.graph import VARIES, Graph, Node
from ..ir.op import IF, UNREACHABLE, YIELD


def fold_branches(graph: Graph) -> None:
    def fold(node: Node) -> list[Node] | None:
        if node.op is not IF or node.inputs[0].constant is VARIES:
            return None
        *nodes, last = node.blocks[0 if node.inputs[0].constant else 1].nodes
        if last.op is not YIELD:
            return [*nodes, last]
        node.forward(*last.inputs)
        return nodes

    graph.body.rewrite(fold)
    drop_unreachable(graph)


def drop_unreachable(graph: Graph) -> None:
    """Cut what follows a node that nothing leaves."""

    def cut(node: Node) -> list[Node] | None:
        if node.blocks and not any(node in block.jumps() for block in node.blocks):
            node.outputs = []
            return [node, Node(UNREACHABLE, (), node.range, 0)]
        return None

    graph.body.rewrite(cut)
