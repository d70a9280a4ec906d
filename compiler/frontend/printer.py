"""Prints a graph as Python that lowers to the same graph.

Ops with no syntax of their own are calls on `ir`, and an inlined body with several returns is a nested
function that is called at once. `printed.py` reads the text back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..ir.graph import Block, Graph, Node, Value
from ..ir.op import BREAK, CONST, CONTINUE, IF, LOOP, RETURN, SCOPE, UNREACHABLE, YIELD
from ..ops import frame, generic
from .spelling import Speller, Text, assignment, condition, is_plain_global
from .variables import Variables, as_identifier

#: A longer expression gets a line of its own.
_MAX_INLINE_WIDTH = 72
_INDENT = "    "


class Printed(NamedTuple):
    text: str
    #: The constants that have no literal, which the text calls `held(position, class name)`.
    held: list[Any]


def to_python(graph: Graph) -> str:
    return print_graph(graph).text


def print_graph(graph: Graph) -> Printed:
    return _Printer(graph).run()


def _indented(lines: list[str]) -> list[str]:
    return [_INDENT + line for line in lines or ["pass"]]


def _comment(node: Node) -> str:
    if node.host:
        return "  # host: " + "".join(c if c.isprintable() else " " for c in node.host)
    return "  # virtual" if node.build and node.op is not frame.VIRTUAL else ""


class _Printer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        nodes = list(graph.body.walk())
        accesses = (node for node in nodes if node.op in (frame.LOAD_GLOBAL, frame.STORE_GLOBAL))
        self._variables = Variables(graph, {node.attrs["name"] for node in accesses})
        self._stored = {node.inputs[0] for node in nodes if node.op in frame.STORES}
        self._jumps = graph.body.jumps()
        self._speller = Speller()
        self._lines: list[str] = []
        #: Expressions that have run, oldest first, and that a later node may still take as its operands.
        self._pending: list[Text] = []
        #: The variables that the open loop assigns, and the globals that the open function does.
        self._assigned: set[str] = set()
        self._globals: dict[str, None] = {}

    def run(self) -> Printed:
        graph = self._graph
        lines = self._function(
            as_identifier(graph.name), self._variables.define(graph.params, ()), graph.body
        )
        return Printed("\n".join(lines), self._speller.held)

    def _function(self, name: str, parameters: list[str], body: Block) -> list[str]:
        outer = self._assigned, self._globals
        self._assigned, self._globals = set(), {}
        lines = self._block(body)
        if self._globals:
            lines.insert(0, f"global {', '.join(self._globals)}")
        self._assigned, self._globals = outer
        return [f"def {name}({', '.join(parameters)}):", *_indented(lines)]

    def _block(self, block: Block) -> list[str]:
        outer, self._lines = self._lines, []
        structured = {IF: self._if, LOOP: self._loop, SCOPE: self._scope}
        for node in block.nodes:
            if node.blocks:
                structured[node.op](node)
            elif node.op in (YIELD, BREAK, CONTINUE, RETURN):
                self._jump(node)
            elif node.op is UNREACHABLE and self._has_ended(block):
                break
            elif node.op is not CONST:
                self._operation(node)
        lines, self._lines = self._lines, outer
        return lines

    def _has_ended(self, block: Block) -> bool:
        """Whether the front end will add the block's `unreachable` by itself."""
        last = next((node for node in reversed(block.nodes[:-1]) if node.op is not CONST), None)
        return last is not None and (last.op is generic.RAISE or (last.op is IF and last not in self._jumps))

    def _operands(self, values: list[Value]) -> list[Text]:
        """Nest the pending expressions that are the last operands, which keeps their order of evaluation."""
        nested: dict[Value, Text] = {}
        for value in reversed(values):
            if self._pending and self._pending[-1].value is value:
                nested[value] = self._pending.pop()
            elif any(text.value is value for text in self._pending):
                self._flush()
        return [nested.get(value) or self._atom(value) for value in values]

    def _atom(self, value: Value) -> Text:
        constant = value.made_by(CONST)
        return self._speller.constant(constant) if constant else Text(self._variables[value], value)

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        for text in pending:
            self._bind(text)

    def _results(self, node: Node, values: list[Value]) -> list[str]:
        names = self._variables.define(values, self._variables.liveness.after[node])
        self._assigned.update(names)
        return names

    def _bind(self, text: Text) -> None:
        node = text.node
        assert node is not None
        # A bare call on `ir` is a node with no result.
        if text.value.name or text.value in self._variables.uses or text.text.startswith("ir."):
            self._lines.append(assignment(self._results(node, node.outputs)[0], text) + _comment(node))
        else:
            self._lines.append(text.text + _comment(node))

    def _operation(self, node: Node) -> None:
        parts = self._operands(node.inputs)
        if len(node.outputs) == 1 and node.op is not generic.UNPACK:
            text, value = self._speller.expression(node, parts), node.output
            self._pending.append(text)
            anonymous = not value.name or value in self._stored
            short = len(text.text) <= _MAX_INLINE_WIDTH and not _comment(node)
            if not (anonymous and short and self._variables.uses[value] == 1):
                self._flush()
            return
        self._flush()
        if node.op is generic.UNPACK:
            line = self._unpack(node, parts[0])
        elif node.outputs:
            line = f"{', '.join(self._results(node, node.outputs))} = {self._speller.intrinsic(node, parts)}"
        else:
            line = self._speller.statement(node, parts)
        if node.op is frame.STORE_GLOBAL and is_plain_global(node.attrs["name"]):
            self._globals[node.attrs["name"]] = None
        self._lines.append(line + _comment(node))

    def _unpack(self, node: Node, whole: Text) -> str:
        names = enumerate(self._results(node, node.outputs), 1)
        targets = ", ".join("*" * (position == node.attrs.get("starred")) + name for position, name in names)
        # Without brackets these would be a parallel copy, and a node with several results.
        if len(node.outputs) < 2 or whole.text.startswith(("(", "ir.")):
            targets = f"[{targets}]"
        return f"{targets} = {whole.text}"

    def _copy(self, node: Node) -> None:
        """Assign what a jump or a loop hands on, all at once."""
        self._flush()
        pairs = [(self._variables[to], self._atom(value).text) for value, to in self._variables.moves(node)]
        pairs = [(target, source) for target, source in pairs if target != source]
        targets, sources = [target for target, _ in pairs], [source for _, source in pairs]
        self._assigned.update(targets)
        if set(targets).isdisjoint(sources):
            self._lines += (f"{target} = {source}" for target, source in pairs)
        else:
            self._lines.append(f"{', '.join(targets)} = {', '.join(sources)}")

    def _jump(self, node: Node) -> None:
        if node.op is RETURN:
            values = [value for value, _ in self._variables.moves(node)] if node.target else node.inputs
            parts = self._operands(values)
            self._flush()
            self._lines.append(f"return {', '.join(part.text for part in parts)}".rstrip())
        else:
            self._copy(node)
            if node.op is not YIELD:
                self._lines.append(node.op.name)

    def _needed(self, values: list[Value]) -> list[Value]:
        return [value for value in values if value in self._variables.uses]

    def _if(self, node: Node) -> None:
        test = condition(self._operands(node.inputs)[0]).text
        self._flush()
        liveness, jumps = self._variables.liveness, self._jumps.get(node, [])
        live = liveness.after[node]
        # The front end gives an `if` a result only for a variable that some arm changes.
        for position, result in enumerate(node.outputs):
            if result in live and len(given := {jump.inputs[position] for jump in jumps}) == 1:
                live |= given
        self._variables.define(self._needed(node.outputs), live)
        then, otherwise = map(self._block, node.blocks)
        self._lines += [f"if {test}:", *_indented(then)]
        statements = [line for line in otherwise if not line.startswith((" ", "elif ", "else:"))]
        if len(statements) == 1 and statements[0].startswith("if "):
            self._lines += ["el" + otherwise[0], *otherwise[1:]]
        elif otherwise:
            self._lines += ["else:", *_indented(otherwise)]

    def _loop(self, node: Node) -> None:
        self._flush()
        variables, body = self._variables, node.blocks[0]
        reserved = variables.reserved
        outside = variables.liveness.before[body.nodes[0]] | variables.liveness.after[node]
        variables.reserved |= variables.holding(outside)
        results = variables.define(self._needed(node.outputs), ())
        carried = variables.define(self._needed(body.params), ()) + results
        self._copy(node)
        assigned, self._assigned = self._assigned, set()
        lines = self._block(body)
        if lines[-1:] == ["continue"]:
            lines.pop()
        # The front end carries only the variables that a loop assigns.
        lines[:0] = (f"{name} = {name}" for name in dict.fromkeys(carried) if name not in self._assigned)
        self._assigned.update(assigned, carried)
        variables.reserved = reserved
        self._lines += ["while True:", *_indented(lines)]

    def _scope(self, node: Node) -> None:
        self._flush()
        variables, origin = self._variables, node.blocks[0].nodes[-1].origin
        name = variables.function_name(origin.context.body.graph.scope.name if origin else "inlined")
        reserved = variables.reserved
        variables.reserved |= variables.holding(variables.liveness.before[node])
        self._lines += self._function(name, [], node.blocks[0])
        variables.reserved = reserved
        targets = ", ".join(self._results(node, self._needed(node.outputs)))
        self._lines.append(f"{targets} = {name}()" if targets else f"{name}()")
