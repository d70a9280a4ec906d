"""Unwraps an inlined body all of whose early returns leave the region, so that its result is no merge."""

from __future__ import annotations

from ..ir.graph import Block, Graph, Node
from ..ir.op import EXIT, RETURN, SCOPE
from ..reasons import Reason


def flatten_scopes(graph: Graph) -> bool:
    def flatten(scope: Node) -> list[Node] | None:
        if scope.op is not SCOPE or (last := scope.blocks[0].nodes[-1]).target is not scope:
            return None
        blocks = [block for node in scope.blocks[0].walk() for block in node.blocks]
        early = [
            block for block in blocks if block.nodes[-1].op is RETURN and block.nodes[-1].target is scope
        ]
        if not all(map(_leaves_region, early)):
            return None
        for block in early:
            block.nodes[-1] = block.nodes[-1].derive(EXIT, (), 0, reason=Reason.UNSEEN.name)
        scope.forward(*last.inputs)
        return scope.blocks[0].nodes[:-1]

    return graph.body.rewrite(flatten)


def _leaves_region(block: Block) -> bool:
    return any("_exit" in node.attrs for node in block.nodes)
