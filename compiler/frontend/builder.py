"""The state of a lowering: the open block, and the value of each variable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..ir.graph import Block, Cover, Node, SourceRange, Value
from ..ir.op import CONST, IF, TERMINATORS, UNREACHABLE, YIELD, Op
from ..ops import frame
from .scope import Scope

Arm = Callable[[], "Sequence[Value] | None"]


class GraphBuilder:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.block = Block()
        #: A plain local maps to its value, a shared one to its cell.
        self.variables: dict[str, Value] = {}
        #: The plain locals that are bound on every path to here.
        self.assigned: set[str] = set()
        self.cover: Cover | None = None

    @property
    def ended(self) -> bool:
        return bool(self.block.nodes) and self.block.nodes[-1].op in TERMINATORS

    def add(self, op: Op, inputs: Iterable[Value], at: Any, outputs: int = 1, /, **attrs: Any) -> Node:
        node = Node(op, inputs, at if isinstance(at, SourceRange) else SourceRange.of(at), outputs, **attrs)
        # The prologue runs before the frame is complete, and cannot be observed.
        if len(self.variables) == len(self.scope.variables):
            node.locals = tuple([self.variables[name] for name in self.scope.variables])
        node.cover = self.cover
        self.block.nodes.append(node)
        return node

    def value(self, op: Op, inputs: Iterable[Value], at: Any, /, **attrs: Any) -> Value:
        return self.add(op, inputs, at, **attrs).output

    def constant(self, constant: Any, at: Any) -> Value:
        value = self.value(CONST, (), at, value=constant)
        value.constant = constant
        return value

    def jump(self, op: Op, inputs: Iterable[Value], at: Any, target: Node | None = None) -> Node:
        node = self.add(op, inputs, at, 0)
        node.target = target
        return node

    def load(self, name: str, at: Any) -> Value:
        if name in self.scope.cells:
            return self.value(frame.LOAD_CELL, [self.variables[name]], at, name=name)
        if name not in self.scope.plain:
            return self.value(frame.LOAD_GLOBAL, (), at, name=name)
        if name in self.assigned:
            return self.variables[name]
        return self.value(frame.BOUND, [self.variables[name]], at, name=name)

    def store(self, name: str, value: Value, at: Any) -> None:
        value.name = value.name or name
        if name in self.scope.cells:
            self.add(frame.STORE_CELL, [value, self.variables[name]], at, 0, name=name)
        elif name in self.scope.plain:
            self.variables[name] = value
            self.assigned.add(name)
        else:
            self.add(frame.STORE_GLOBAL, [value], at, 0, name=name)

    def branch(self, condition: Value, at: Any, then: Arm, otherwise: Arm) -> list[Value]:
        """Lower both arms and merge the variables, and the arms' values if they have any."""
        node = self.add(IF, [condition], at, 0)
        outer, variables, assigned = self.block, self.variables, self.assigned
        open_arms: list[tuple[Node, dict[str, Value], set[str]]] = []
        for arm in (then, otherwise):
            self.block, self.variables, self.assigned = Block(), dict(variables), set(assigned)
            node.blocks.append(self.block)
            results = arm() or ()
            if not self.ended:
                leave = self.jump(YIELD, results, at, node)
                open_arms.append((leave, self.variables, self.assigned))
        self.block, self.variables, self.assigned = outer, dict(variables), assigned
        if not open_arms:
            self.jump(UNREACHABLE, (), at).locals = ()
            return []
        merged = [node.add_output() for _ in open_arms[0][0].inputs]
        for name, before in variables.items():
            if any(after[name] is not before for _, after, _ in open_arms):
                self.variables[name] = node.add_output(name)
                for leave, after, _ in open_arms:
                    leave.inputs.append(after[name])
        self.assigned = set.intersection(*(bound for _, _, bound in open_arms))
        return merged

    def choose(
        self, condition: Value, at: Any, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        (result,) = self.branch(condition, at, lambda: [then()], lambda: [otherwise()])
        return result
