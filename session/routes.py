"""Strings a run of shortcuts and jumps together as one function, to spare the interpreter's dispatch.

Each node is still performed on its own, in order, on the frame's values. A route returns the plan of a node
that it could not perform, or None where it merely ends. Jumps and items are written out to do what the
interpreter's `_jump` and `_item` do, since calling those is the cost that a route is there to spare.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..compiler.ir import op as ops
from ..compiler.ir.graph import Node, Value
from ..compiler.ops import iteration, recipes
from .plans import Edge, Plan, Plans, Route
from .shortcuts import DECLINED

#: Writing a route means compiling Python, which only a path that is taken often repays.
VISITS = 200
#: What follows a branch is written out for each arm, up to this many nodes in all.
_MOST_NODES = 80


def route_from(node: Node, plans: Plans) -> Route:
    writer = _Writer(plans)
    lines = ["def route(interpreter, frame, values):", *(f" {line}" for line in writer.onward(node, 0))]
    exec(compile("\n".join(lines), __file__, "exec"), writer.names)
    route: Route = writer.names.pop("route")
    return route


class _Writer:
    def __init__(self, plans: Plans) -> None:
        self._plans, self._room = plans, _MOST_NODES
        self.names: dict[str, Any] = {"__name__": __name__, "DECLINED": DECLINED}

    def _name(self, thing: Any) -> str:
        self.names[name := f"_{id(thing)}"] = thing
        return name

    def _slots(self, values: Sequence[Value]) -> str:
        return "".join(f"values[{self._name(value)}], " for value in values)

    def _end(self, steps: int, plan: Plan | None = None) -> str:
        return f"interpreter.steps += {steps}; return {self._name(plan)}"

    def _follow(self, edge: Edge) -> Iterator[str]:
        yield f"frame.node = {self._name(edge.following)}"
        yield from (f"values.pop({self._name(value)}, None)" for value in edge.dead)

    def onward(self, node: Node, steps: int) -> Iterator[str]:
        while self._room > 0:
            plan, steps = self._plans[node], steps + 1
            self._room -= 1
            if node.op is ops.IF:
                yield f"if values[{self._name(plan.operands[0])}]:"
                arm = [*self._follow(plan.edges[0]), *self.onward(plan.edges[0].following, steps)]
                yield from (f" {line}" for line in arm)
            elif lines := self._perform(node, plan, steps):
                yield from lines
            else:
                yield self._end(steps, plan)
                return
            edge = plan.edges[node.op is ops.IF]
            yield from self._follow(edge)
            if node.op in (ops.LOOP, ops.CONTINUE):
                break
            node = edge.following
        yield self._end(steps)

    def _perform(self, node: Node, plan: Plan, steps: int) -> list[str]:
        result = f"values[{self._name(plan.result)}]"
        if node.op is ops.CONST:
            return [f"{result} = {self._name(node.attrs['value'])}"]
        if plan.shortcut is not None:
            return [
                f"{result} = {self._name(plan.shortcut)}(values)",
                f"if {result} is DECLINED: {self._end(steps, plan)}",
            ]
        if node.op in (ops.LOOP, ops.CONTINUE, ops.YIELD, ops.BREAK):
            return [f"({self._slots(plan.edges[0].defined)}) = ({self._slots(plan.operands)})"]
        if node.op is iteration.ITEM and (step := node.inputs[0].node) is not None:
            source, (item, position) = f"values[{self._name(step.inputs[0])}]", plan.operands
            is_counted = f"type({source}) is {self._name(recipes.Parked)} and {source}[0] == 'enumerate'"
            return [
                f"if {is_counted}: {self._end(steps, plan)}",
                f"{self._slots(node.outputs)} = {self._slots([item])} values[{self._name(position)}] + 1",
            ]
        return []
