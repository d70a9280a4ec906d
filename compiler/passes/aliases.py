"""Lets an array that is updated in place stay one value, so that a tiny one can stay on the stack."""

from __future__ import annotations

from ..ir.graph import Graph, Node, Value
from ..ir.op import CONTINUE, LOOP
from ..ir.types import Array


def forward_aliases(graph: Graph) -> None:
    changed = False
    for node in graph.body.walk():
        if node.overload is not None and node.overload.returns is not None:
            node.forward(node.inputs[node.overload.returns])
            node.outputs, changed = [], True
    while changed:
        graph.body.rewrite()
        jumps = [node for node in graph.body.walk() if node.target is not None]
        changed = any([_drop_needless_merges(node, jumps) for node in graph.body.walk() if node.blocks])  # noqa: C419


def _drop_needless_merges(node: Node, jumps: list[Node]) -> bool:
    own = [jump for jump in jumps if jump.target is node]
    changed = _drop(node.outputs, [jump for jump in own if jump.op is not CONTINUE], node)
    if node.op is LOOP:
        changed |= _drop(node.blocks[0].params, [node, *(jump for jump in own if jump.op is CONTINUE)], node)
    return changed


def _drop(merges: list[Value], sources: list[Node], owner: Node) -> bool:
    """Remove each merge at which only one array, from outside its owner, can arrive."""
    count, inside = len(merges), {inner for block in owner.blocks for inner in block.walk()} | {owner}
    for position in reversed(range(count)):
        merge = merges[position]
        arriving = {source.inputs[position].current for source in sources} - {merge}
        if len(arriving) != 1 or len(merge.type) != 1 or not isinstance(merge.type[0], Array):
            continue
        (only,) = arriving
        if only.node not in inside and only.type == merge.type:
            merge.replacement = only
            del merges[position]
            for source in sources:
                del source.inputs[position]
    return len(merges) < count
