"""Draws the region's edge. What is left inside is native, or a crossing to the host and back."""

from __future__ import annotations

from ..ir.graph import Graph, Node
from ..ir.op import BREAK, EXIT, RETURN
from ..reasons import Reason
from .fold_branches import drop_unreachable


def partition(graph: Graph) -> None:
    def leave(node: Node) -> list[Node] | None:
        returns = node.op is RETURN and node.target is None
        if returns and graph.is_call:
            # The globals that it has assigned are written back from the checkpoint.
            node.attrs["_precise"] = bool(graph.written)
        elif returns or (node.op is BREAK and node.target is graph.loop):
            # The session reads the variables and the result from the checkpoint, so there is one way out.
            return [node.derive(EXIT, (), 0, reason=Reason.FINISHED.name, _precise=True)]
        reason = node.attrs.get("_exit")
        return None if reason is None else [node.derive(EXIT, (), 0, reason=reason.name)]

    graph.body.rewrite(leave)
    drop_unreachable(graph)
