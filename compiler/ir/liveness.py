"""Which values are still needed at each point of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .graph import Block, Graph, Node, Value
from .op import CONTINUE, LOOP, TERMINATORS

Uses = Callable[[Node], Iterable[Value]]
Live = frozenset[Value]


def operands_and_variables(node: Node) -> Iterable[Value]:
    """A variable keeps its value alive until it is rebound, read or not: finalizers can tell."""
    return (*node.inputs, *node.locals, *node.attrs.get("_keeps", ()))


class Liveness:
    def __init__(self, graph: Graph, uses: Uses = operands_and_variables) -> None:
        self.before: dict[Node, Live] = {}
        self.after: dict[Node, Live] = {}
        self._read_by = uses
        self._at_head: dict[Node, Live] = {}
        self._block(graph.body)

    def needed_after(self, node: Node) -> Live:
        """Empty until the pass has reached the node."""
        return self.after.get(node, frozenset()).difference(node.outputs)

    def _uses(self, node: Node) -> Iterable[Value]:
        if node.cover is None:
            return self._read_by(node)
        # A cover's opaque node is in the first arm, so it has been passed before the nodes that it covers.
        return self.needed_after(node.cover.node).union(node.cover.exit, self._read_by(node))

    def _block(self, block: Block) -> Live:
        live: Live = frozenset()
        for node in reversed(block.nodes):
            if node.op in TERMINATORS:
                live = self._beyond(node)
            self.after[node] = live
            if node.op is LOOP:
                live = self._at_head[node] = self._needed_by(node)
                self._block(node.blocks[0])
            elif node.blocks:
                live = frozenset().union(*map(self._block, node.blocks))
            else:
                live = live.difference(node.outputs)
            live = self.before[node] = live.union(self._uses(node))
        return live

    def _beyond(self, jump: Node) -> Live:
        if jump.target is None:
            return frozenset()
        if jump.op is CONTINUE:
            return self._at_head[jump.target]
        return self.after[jump.target].difference(jump.target.outputs)

    def _needed_by(self, loop: Node) -> Live:
        """The values from outside that some path from the loop's head needs."""
        body = loop.blocks[0]
        inside, needed = set(body.walk()), set[Value]()
        for node in inside:
            needed.update(self._uses(node))
            leaves = node.target is not None and node.target not in inside
            if leaves and not (node.op is CONTINUE and node.target is loop):
                needed.update(self._beyond(node))
        return frozenset(value for value in needed if value.node is not loop and value.node not in inside)
