"""Turns the loads and stores of globals and shared cells into SSA values.

That is safe because a region writes them back before any Python code runs, and leaves if that code
changed one.
"""

from __future__ import annotations

from ..ir.context import Place
from ..ir.graph import Block, Graph, Node, Value
from ..ir.op import LOOP, SET_PLACE
from ..ops import frame


def stored_places(*blocks: Block) -> list[Place]:
    stores = (node for block in blocks for node in block.walk() if node.op in frame.STORES)
    return list(dict.fromkeys(node.attrs["_place"] for node in stores if "_place" in node.attrs))


def promote(graph: Graph) -> None:
    graph.written = stored_places(graph.body)
    _Promoter(graph.written).block(graph.body, {place: place.value for place in graph.written})
    graph.body.rewrite()


class _Promoter:
    def __init__(self, written: list[Place]) -> None:
        self._written = written
        #: For each structured node, the places that change inside it.
        self._changing: dict[Node, list[Place]] = {}

    def block(self, block: Block, current: dict[Place, Value]) -> None:
        kept, snapshot = [], tuple(current.values())
        for node in block.nodes:
            node.places = snapshot
            if node.blocks:
                current = self._structured(node, current)
                snapshot = tuple(current.values())
            elif node.target is not None:
                node.inputs += [current[place] for place in self._changing[node.target]]
            elif (place := node.attrs.get("_place")) is not None and node.op in frame.STORES:
                old, new = current[place], node.inputs[0]
                node.op, node.inputs = SET_PLACE, [old, new]
                current = current | {place: new}
                snapshot = tuple(current.values())
            elif place is not None:
                node.op, node.inputs = frame.BOUND, [current.get(place, place.value)]
            kept.append(node)
        block.nodes = kept

    def _structured(self, node: Node, current: dict[Place, Value]) -> dict[Place, Value]:
        changing = self._changing[node] = stored_places(*node.blocks) if self._written else []
        inside = current
        if node.op is LOOP:
            inside = current | {place: Value(node, place.name) for place in changing}
            node.inputs += [current[place] for place in changing]
            node.blocks[0].params += [inside[place] for place in changing]
            node.attrs["_places"] = tuple(inside.values())
        after = current | {place: node.add_output(place.name) for place in changing}
        for block in node.blocks:
            self.block(block, inside)
        return after
