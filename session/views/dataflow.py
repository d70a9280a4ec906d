"""A picture of graphs: an item for each operation, an arrow for each use, a box for each block."""

from __future__ import annotations

from collections.abc import Sequence

from ...compiler.ir import op as ops
from ...compiler.ir.context import Context
from ...compiler.ir.graph import Block, Node, Value
from ...compiler.ir.text import Writer, shown_parameters
from ...compiler.ops import frame
from ...compiler.reasons import Reason
from . import markup
from .drawing import Box, Edge, Item, draw
from .markup import Shown
from .stages import Section, text_of

DRAWN_STAGES = ("lowered", "round1", "round2")
_UNDRAWN = (ops.CONST, ops.CHECKPOINT, ops.RECHECK, ops.PLACE_READ, ops.UNREACHABLE, frame.VIRTUAL)
_LEGEND = {"native": "native", "fused": "fused", "inlined": "inlined", "host": "host", "exit": "early exit"}


def picture_of(sections: Sequence[Section]) -> Shown:
    flows = [_Flow(section) for section in sections]
    root, edges = Box("", "", [flow.box for flow in flows]), [edge for flow in flows for edge in flow.edges]
    return markup.picture(text_of(sections), draw(root, edges, "operations"), _LEGEND)


class _Flow:
    def __init__(self, section: Section) -> None:
        graph, self._writer = section.graph, Writer()
        self._writer.graph(graph)  # So that values have the names that they have in the text.
        self._kind = "native" if section.stage == "round2" else "plain"
        self.box = Box(section.title, self._kind)
        self.edges: list[Edge] = []
        self._makers: dict[Value, Item] = {}
        nodes = [node for node in graph.body.walk() if node.op not in _UNDRAWN]
        self._read = {
            value
            for node in nodes
            if node.target is None and node.op is not ops.LOOP
            for value in node.inputs
        }
        flows = list(graph.body.flows())
        while more := {source for source, target in flows if target in self._read} - self._read:
            self._read |= more
        self.box.parts += self._junctions(shown_parameters(graph))
        self._block(graph.body, self.box, 0)

    def _junctions(self, values: list[Value]) -> list[Item]:
        """An item for each parameter or result of a block that some operation needs."""
        made = {v: Item([self._writer.definitions([v])], "plain") for v in values if v in self._read}
        self._makers |= made
        return list(made.values())

    def _block(self, block: Block, box: Box, depth: int) -> None:
        """`depth` is how many inlined calls the boxes around it already show."""
        calls: list[tuple[Context, Box]] = []
        for node in block.nodes:
            if node.op in _UNDRAWN:
                continue
            chain = [node.origin, *node.origin.context.callers()][-2::-1] if node.origin else []
            contexts = [origin.context for origin in chain[depth:]]
            while [context for context, _ in calls] != contexts[: len(calls)]:
                calls.pop()
            for context in contexts[len(calls) :]:
                scope, outer = context.body.graph.scope, calls[-1][1] if calls else box
                outer.parts.append(inner := Box(f"{scope.qualname}, inlined from {scope.cell()}", "inlined"))
                calls.append((context, inner))
            self._node(node, calls[-1][1] if calls else box, depth + len(calls))

    def _node(self, node: Node, box: Box, depth: int) -> None:
        if node.blocks:
            self._structured(node, box, depth)
        elif node.target is not None:
            if node.op is ops.BREAK:
                box.parts.append(Item(["break"], "plain"))
            if node.op is ops.CONTINUE:
                self._repeat(node)
            else:
                self._pass_on(node.inputs, node.receivers, box)
        else:
            self._makers |= dict.fromkeys(node.outputs, self._operation(node, box))

    def _operation(self, node: Node, box: Box) -> Item:
        lines, kind = [self._writer.action(node)], self._kind
        if node.op is ops.EXIT:
            reason = Reason[node.attrs["reason"]]
            lines, kind = ([f"exit: {reason.value}"], "exit") if reason.is_early else (["done"], "plain")
        elif node.host:
            kind = "host"
        elif node.build is not None and node.build.function is ops.fused:
            kind = "fused"
        if node.outputs and not node.blocks:
            lines.append(f"→ {self._writer.definitions(node.outputs)}")
        box.parts.append(item := Item(lines, kind))
        self.edges += (Edge(self._makers[value], item) for value in node.inputs if value in self._makers)
        return item

    def _structured(self, node: Node, outer: Box, depth: int) -> None:
        word = "body" if node.op is ops.SCOPE else node.op.name
        box = Box(f"{word}, line {node.range.line}", "loop" if node.op is ops.LOOP else "arm")
        outer.parts.append(box)
        results = self._junctions(node.outputs)
        if node.op is ops.IF:
            test = self._operation(node, box)
            for label, block in zip(("then", "else"), node.blocks, strict=True):
                self._block(block, arm := Box(label, "arm"), depth)
                first: Item | Box = arm
                while isinstance(first, Box) and first.parts:
                    first = first.parts[0]
                if isinstance(first, Item):
                    box.parts.append(arm)
                    self.edges.append(Edge(test, first, "control"))
        else:
            (block,) = node.blocks
            box.parts += self._junctions(block.params)
            self._pass_on(node.inputs, block.params, outer)
            self._block(block, box, depth)
        (box if node.op is ops.IF else outer).parts.extend(results)

    def _repeat(self, node: Node) -> None:
        """Arrows back to a loop's head would cross all the others, so the head names its next values."""
        for value, param in zip(node.inputs, node.receivers, strict=True):
            line = f"next: {self._writer.name(value)}"
            if param in self._makers and value is not param and line not in self._makers[param].lines:
                self._makers[param].lines.append(line)

    def _pass_on(self, values: list[Value], receivers: list[Value], box: Box) -> None:
        for value, receiver in zip(values, receivers, strict=False):
            if receiver not in self._makers or value is receiver:
                continue
            if (source := self._makers.get(value)) is None:
                box.parts.append(source := Item([self._writer.name(value)], "plain"))
            self.edges.append(Edge(source, self._makers[receiver]))
