"""Draws the region's edge. What is left inside is native, or a crossing to the host and back."""

from __future__ import annotations

from ..ir.graph import Graph, Node
from ..ir.op import BREAK, EXIT, FINISH, RETURN
from ..reasons import Reason
from .fold_branches import drop_unreachable


def partition(graph: Graph) -> None:
    def leave(node: Node) -> list[Node] | None:
        reason = node.attrs.get("_exit")
        # The interpreter performs the last step, so a region has only one way out.
        if node.op is FINISH or (node.op is RETURN and node.target is None) or (node.op is BREAK and node.target is graph.loop):
            reason = Reason.FINISHED
        return None if reason is None else [node.derive(EXIT, (), 0, reason=reason.name)]

    graph.body.rewrite(leave)
    drop_unreachable(graph)
