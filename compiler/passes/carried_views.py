"""Passes a view from one iteration to the next as its subscripts, where only an exit would look at it.

In `for p in points`, the variable still holds the last row at the loop's head. Making an object for each row
would take many times as long as the rest of a short iteration.
"""

from __future__ import annotations

from ..ir import types
from ..ir.graph import Graph, Node, may_be_object
from ..ir.op import SET_PLACE
from ..ops import generic, iteration
from .carrying import Carrier, may_carry


def carry_views_as_subscripts(graph: Graph) -> None:
    if may_carry(graph):
        for view in filter(_is_real_view, list(graph.body.walk())):
            _View(graph, view).carry()


def _is_real_view(node: Node) -> bool:
    if node.op not in (generic.GETITEM, iteration.AT) or node.build is not None:
        return False
    is_rebuilt = node.overload is not None and node.overload.rebuild is not None
    return is_rebuilt and [type(atom) for atom in node.output.type] == [types.Array]


class _View(Carrier):
    def passes_on(self, user: Node) -> bool:
        # The region keeps the object that a safepoint made for a global, and with that its base.
        return bool(user.flows) or (user.op is SET_PLACE and not any(map(may_be_object, self.parts)))
