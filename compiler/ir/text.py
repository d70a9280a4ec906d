"""The text form of a graph. It holds no addresses or times, so tests can pin it."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .context import Context
from .graph import Block, Graph, Node, Value
from .op import CHECKPOINT, CONST, IF, LOOP, YIELD
from .types import ANY, show


class Names:
    """Names values after their variables, and numbers the rest."""

    def __init__(self) -> None:
        self._given: dict[Value, str] = {}
        self._taken: Counter[str] = Counter()

    def __call__(self, value: Value) -> str:
        if value not in self._given:
            count = self._taken[value.name]
            self._taken[value.name] += 1
            self._given[value] = (
                f"%{value.name}" + (f".{count}" if count else "") if value.name else f"%{count}"
            )
        return self._given[value]


def to_text(graph: Graph, marked: Node | None = None) -> str:
    return _Writer(marked).graph(graph)


def _attribute(key: str, value: Any) -> str:
    return f"{key}={value!r}"


class _Writer:
    def __init__(self, marked: Node | None) -> None:
        self._marked = marked
        self._name = Names()
        self._lines: list[str] = []
        self._context: Context | None = None

    def graph(self, graph: Graph) -> str:
        partitioned = any(node.op is CHECKPOINT for node in graph.body.walk())
        kind = "native region" if partitioned else "func"
        self._lines.append(f"{kind} @{graph.name}({self._definitions(graph.params)}):")
        self._block(graph.body, "  ")
        return "\n".join(self._lines)

    def _definitions(self, values: list[Value]) -> str:
        return ", ".join(self._name(v) + ("" if v.type == (ANY,) else f": {show(v.type)}") for v in values)

    def _block(self, block: Block, indent: str) -> None:
        for node in block.nodes:
            if node.op is YIELD and not node.inputs and len(block.nodes) > 1:
                continue
            self._provenance(node, indent)
            line = (
                indent
                + (f"{self._definitions(node.outputs)} = " if node.outputs else "")
                + self._action(node)
            )
            line += f"  # host: {node.host}" if node.host else ""
            self._lines.append(line + ("  <-- here" if node is self._marked else ""))
            for position, inner in enumerate(node.blocks):
                if position and [n.op for n in inner.nodes if not n.inputs] == [YIELD] == [inner.nodes[0].op]:
                    continue
                if position:
                    self._lines.append(f"{indent}else:")
                self._block(inner, indent + "  ")

    def _provenance(self, node: Node, indent: str) -> None:
        context = node.origin.context if node.origin else self._context
        if context is not None and context is not self._context and node.op is not CONST:
            scope = context.body.graph.scope
            returning = self._context is not None and any(
                c.context is context for c in self._context.callers()
            )
            if returning:
                self._lines.append(f"{indent}# back in {scope.qualname}")
            elif context.caller is not None:
                self._lines.append(f"{indent}# {scope.qualname}, inlined from {scope.cell()}")
            self._context = context

    def _action(self, node: Node) -> str:
        operands = [self._name(value) for value in node.inputs]
        if node.op is CONST:
            return f"const {node.attrs['value']!r}"
        if node.op is IF:
            return f"if {operands[0]}:"
        if node.op is LOOP:
            starts = zip(node.blocks[0].params, operands, strict=False)
            return f"loop({', '.join(f'{self._definitions([param])} = {start}' for param, start in starts)}):"
        if node.op is CHECKPOINT:
            return f"checkpoint line {node.range.line}"
        if "callee" in node.attrs:
            operands[0] = f"@{node.attrs['callee']}"
        shown = (_attribute(k, v) for k, v in node.attrs.items() if v and k[0] != "_" and k != "callee")
        prefix = "virtual " if node.build else ""
        return f"{prefix}{node.op.name} {', '.join([*operands, *shown])}".rstrip() + (
            ":" if node.blocks else ""
        )
