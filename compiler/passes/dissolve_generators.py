"""Steps a generator through its cells where nothing else uses it, so that it is never made."""

from __future__ import annotations

from ..ir.graph import Graph, Node
from ..ir.op import PLACE_READ
from ..ops import callees, frame, generators

_STEPPING = (generators.CHECKED, generators.FUNCTION_OF, frame.VIRTUAL)


def dissolve_generators(graph: Graph) -> None:
    users, dropped = graph.body.users(), set[Node]()
    for made in (node for node in graph.body.walk() if node.op is generators.NEW):
        uses = users.get(made.output, [])
        steps = [user for user in uses if user.op is generators.FUNCTION_OF]
        if any(user.op not in _STEPPING for user in uses):
            continue
        if any(step.attrs["_code"] is not made.attrs["_code"] for step in steps):
            continue
        dropped.update(user for user in uses if user.op is not frame.VIRTUAL)
        for cell in (user for step in steps for user in users.get(step.output, ())):
            assert cell.op is callees.CLOSURE_CELL
            cell.forward(made.inputs[cell.attrs["position"]])
            dropped.add(cell)

    def drop(node: Node) -> list[Node] | None:
        return [node.derive(PLACE_READ, (), 0)] if node in dropped else None

    if dropped:
        graph.body.rewrite(drop)
