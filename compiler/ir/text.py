"""The text form of a graph. It holds no addresses or times, so tests can pin it.

It is for reading: constants stand where they are used, and what only the interpreter needs is left out.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from .context import Context
from .graph import Block, Graph, Node, Value
from .literals import write_literal
from .op import CHECKPOINT, CONST, IF, LOOP, YIELD, on_stack
from .types import ANY, show


class Names:
    """Spells constants, names values after their variables, and numbers the rest."""

    def __init__(self) -> None:
        self._given: dict[Value, str] = {}
        self._taken: Counter[str] = Counter()

    def __call__(self, value: Value) -> str:
        if constant := value.made_by(CONST):
            return write_literal(constant.attrs["value"])
        if value not in self._given:
            count = self._taken[value.name]
            self._taken[value.name] += 1
            suffix = f".{count}" if count else ""
            self._given[value] = f"%{value.name}{suffix}" if value.name else f"%{count}"
        return self._given[value]


def to_text(graph: Graph, marked: Node | None = None) -> str:
    return Writer(marked).graph(graph)


def shown_parameters(graph: Graph) -> list[Value]:
    """A function's own signature, and whatever else some shown node reads."""
    declared = len(graph.scope.parameters) if graph.scope is not None and graph.loop is None else 0
    read = {value for node in graph.body.walk() if node.op is not CHECKPOINT for value in node.inputs}
    return [value for position, value in enumerate(graph.params) if position < declared or value in read]


def _is_worth_showing(key: str, value: Any) -> bool:
    empty = value is False or (type(value) in (str, tuple) and not value)
    return not (empty or key.startswith("_") or key == "callee" or (key == "defaults" and not value))


def _op_name(node: Node) -> str:
    if node.build is None:
        return node.op.name
    if node.is_fused:
        return f"fused {node.op.name}"
    if node.build.function is on_stack:
        return f"tiny {node.op.name}"
    if node.op.name != "virtual":
        return f"virtual {node.op.name}"
    # The other dissolved objects are builtins, such as `range`.
    maker = node.build.function
    return f"virtual {maker.__name__ if maker and maker.__module__ == 'builtins' else 'iterator'}"


class Writer:
    def __init__(self, marked: Node | None = None) -> None:
        self._marked = marked
        self.name = Names()
        self._lines: list[str] = []
        self._context: Context | None = None

    def graph(self, graph: Graph) -> str:
        partitioned = any(node.op is CHECKPOINT for node in graph.body.walk())
        kind = "native region" if partitioned else "func"
        self._lines.append(f"{kind} @{graph.name}({self.definitions(shown_parameters(graph))}):")
        self._block(graph.body, "  ")
        for called in graph.subroutines.values():
            own = [place.value for place in called.places if place.kind == "argument"]
            self._lines.append(f"subroutine @{called.name}({self.definitions(own)}):")
            self._context = None
            self._block(called.body, "  ")
        return "\n".join(self._lines)

    def definitions(self, values: list[Value]) -> str:
        return ", ".join(self.name(v) + ("" if v.type == (ANY,) else f": {show(v.type)}") for v in values)

    def _shown(self, block: Block) -> list[Node]:
        return [
            node
            for node in block.nodes
            if node is self._marked or not (node.op is CONST or (node.op is YIELD and not node.inputs))
        ]

    def _block(self, block: Block, indent: str) -> None:
        nodes = self._shown(block)
        if not nodes:
            self._lines.append(f"{indent}pass")
        for node in nodes:
            self._provenance(node, indent)
            blocks = node.blocks
            results = f"{self.definitions(node.outputs)} = " if node.outputs and node.op is not CONST else ""
            action = self.action(node)
            if node.op is IF and len(blocks) == 2:
                if not self._shown(blocks[1]):
                    blocks = blocks[:1]
                elif not self._shown(blocks[0]):
                    blocks, action = blocks[1:], "unless" + action.removeprefix("if")
            line = indent + results + action + ":" * bool(blocks)
            line += f"  # host: {node.host}" if node.host else ""
            self._lines.append(line + ("  <-- here" if node is self._marked else ""))
            for position, inner in enumerate(blocks):
                if position:
                    self._lines.append(f"{indent}else:")
                self._block(inner, indent + "  ")

    def _provenance(self, node: Node, indent: str) -> None:
        previous = self._context
        if node.origin is None or (context := node.origin.context) is previous:
            return
        scope = context.body.graph.scope
        if previous is not None and any(call.context is context for call in previous.callers()):
            self._lines.append(f"{indent}# back in {scope.qualname}")
        elif context.caller is not None:
            self._lines.append(f"{indent}# {scope.qualname}, inlined from {scope.cell()}")
        self._context = context

    def action(self, node: Node) -> str:
        if node.op is CHECKPOINT:
            return f"checkpoint line {node.range.line}"
        operands = [self.name(value) for value in node.inputs]
        if node.op is LOOP and node.blocks:
            starts = zip(node.blocks[0].params, operands, strict=False)
            return f"loop({', '.join(f'{self.definitions([param])} = {start}' for param, start in starts)})"
        if "callee" in node.attrs:
            operands[0] = f"@{node.attrs['callee']}"
        operands += (f"{k}={write_literal(v)}" for k, v in node.attrs.items() if _is_worth_showing(k, v))
        return f"{_op_name(node)} {', '.join(operands)}".rstrip()
