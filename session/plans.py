"""What the interpreter works out about a lowered graph's nodes, once each and only as it meets them."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..compiler import protocols
from ..compiler.ir import op as ops
from ..compiler.ir.context import Body, Manner
from ..compiler.ir.graph import Cover, Graph, Node, SourceRange, Value
from ..compiler.native.layout import in_clearing_order
from ..compiler.ops.protection import HANDLE
from .shortcuts import Shortcut, shortcut_for
from .stand_ins import StandIns, operands_of

if TYPE_CHECKING:
    from .definition import Definition


@dataclass(slots=True)
class Edge:
    """A way from one node to the next."""

    following: Node
    defined: list[Value]
    #: In the order that CPython would let go of them: temporaries, then variables.
    dead: list[Value]


@dataclass(slots=True)
class Plan:
    shortcut: Shortcut | None
    #: Where a shortcut's result goes. A node with no result gets a place that nothing reads.
    result: Value
    #: For an `if`, one for each arm. Otherwise the one way on, if there is any.
    edges: list[Edge]
    operands: list[Value]
    #: The temporaries whose last use this is, and the variables that it rebinds.
    consumed: list[Value]
    rebound: list[Value]
    #: How often the interpreter has set out from here with no profile, and then its quick way onward.
    visits: int = 0
    route: Route | None = None


Route = Callable[[Any, Any, dict[Value, Any]], Plan | None]

_NOWHERE = Value()


class Plans(dict[Node, Plan]):
    def __init__(self, body: Body) -> None:
        self._body = body

    def __missing__(self, node: Node) -> Plan:
        if node.op is HANDLE:
            return Plan(
                None, _NOWHERE, self[node.attrs["_whole"]].edges, node.inputs, node.inputs, [*node.locals]
            )
        body, after = self._body, self._body.liveness.after[node]
        if node.blocks:
            edges = [self.edge(node, block.nodes[0], block.params) for block in node.blocks]
        elif node.op is ops.CONTINUE and node.target:
            edges = [self.edge(node, node.target.blocks[0].nodes[0], node.receivers)]
        elif node.target:
            edges = [self.edge(node, body.successors[node.target], node.receivers)]
        else:
            edges = [self.edge(node, body.successors[node], node.outputs)] if node in body.successors else []
        plan = self[node] = Plan(
            shortcut_for(node, body.graph.scope),
            node.outputs[0] if node.outputs else _NOWHERE,
            edges,
            operands_of(node),
            list(set(node.inputs).difference(after, node.locals)),
            [value for value in node.locals if value not in after],
        )
        return plan

    def edge(self, node: Node, following: Node, defined: list[Value]) -> Edge:
        before, order = self._body.liveness.before, self._body.order
        dead = before[node].union(defined) - before[following]
        return Edge(following, defined, sorted(dead, key=lambda value: (value in node.locals, order[value])))


def _turning_point(loop: Node) -> SourceRange:
    """Where it jumps back, if that is always one line. Before 3.14 a `while` repeats its test there."""
    tree = loop.attrs["_tree"]
    last = SourceRange.of(tree.body[-1])
    is_plain = last.line == last.end_line and not any(type(x) is ast.Continue for x in ast.walk(tree))
    return last if is_plain and (isinstance(tree, ast.For) or sys.version_info >= (3, 14)) else loop.range


class LinkedBody(Body):
    """A lowered graph of the session's, ready to be run."""

    def __init__(self, graph: Graph, definition: Definition) -> None:
        super().__init__(graph)
        self.definition, self.plans = definition, Plans(self)
        self.stand_ins = StandIns(definition, definition.session)
        self._heads: dict[Node, Node] = {}
        self._clearings: dict[Node, list[Value]] = {}
        self._clauses: dict[tuple[Node, SourceRange], Node] = {}

    @cached_property
    def can_initialise(self) -> bool:
        return protocols.suits(self, Manner.INITIALISER)

    def clearing_order(self, node: Node) -> list[Value]:
        """For a frame that ends at `node`. Several variables may be one value, which dies with the last."""
        if node not in self._clearings:
            self._clearings[node] = [*dict.fromkeys(reversed(in_clearing_order(node.locals)))][::-1]
        return self._clearings[node]

    def at_head(self, loop: Node) -> Node:
        """A node that stands for the whole of `loop`, with the variables as they are at its head."""
        if loop not in self._heads:
            self._heads[loop] = Node(ops.LOOP, (), loop.range, 0, **loop.attrs)
            self._heads[loop].locals = loop.blocks[0].nodes[0].locals
            self._heads[loop].cover = loop.cover
        return self._heads[loop]

    def at_clauses(self, cover: Cover, at: SourceRange) -> Node:
        """A node that fails at `at` inside the covering statement. Its operands and variables are its own."""
        whole = cover.node
        if (whole, at) not in self._clauses:
            node = Node(HANDLE, [Value() for _ in (*cover.exit, "error")], at, 0, **whole.attrs, _whole=whole)
            node.locals, node.cover = tuple(Value() for _ in whole.locals), whole.cover
            self._clauses[whole, at] = node
        return self._clauses[whole, at]

    def at_loop_line(self, node: Node) -> Node:
        """A node with `node`'s variables, where the innermost loop around it, if any, jumps back."""
        loops = [loop for loop in self.graph.body.walk() if loop.op is ops.LOOP]
        around = [loop for loop in loops if node in loop.blocks[0].walk()]
        moved = Node(node.op, (), _turning_point(around[-1]) if around else node.range, 0)
        moved.locals, moved.cover = node.locals, node.cover
        return moved
