"""Chooses the loops of a region that get lanes, and in which way."""

from __future__ import annotations

from ...ir import op as ops
from ...ir.graph import Graph, Node
from ...ops import generic
from ...ops.self_calls import SELF_CALL
from ..emit import Emit
from ..ownership import Ownership
from .lookahead import Lookahead
from .plan import Plan, counting_test, inside
from .sweep import Sweep
from .writer import RefusedError

#: Each adds to the time that polishing takes.
_MAX_LOOPS = 12
_LEAST_TRIPS = 16
_ATTEMPTS = 3


class Lockstep:
    def __init__(self, e: Emit, graph: Graph, ownership: Ownership) -> None:
        """It must be made before the region's entry is written, since a batch lies in a slot."""
        self._e, self._ownership = e, ownership
        nodes = list(graph.body.walk())
        loops = [] if any(n.op is SELF_CALL for n in nodes) else [n for n in nodes if n.op is ops.LOOP]
        plans = {loop: plan for loop in loops if (plan := self._plan(loop, set()))}
        self._plans = dict(list(plans.items())[:_MAX_LOOPS])
        self._slots = {loop: e.add_slot() for loop in self._plans}

    def _plan(self, loop: Node, refused: set[Node]) -> Plan | None:
        if (test := counting_test(loop)) is None:
            return None
        if type(length := test.inputs[1].constant) is int and length <= _LEAST_TRIPS:
            return None
        nodes = list(loop.blocks[0].walk())
        is_flat = not any(node.op is ops.LOOP or node.host or node.is_whole_array for node in nodes)
        if (
            loop not in refused
            and is_flat
            and any(node.op is generic.SETITEM for node in nodes)
            and (plan := Plan(loop, test, self._ownership, refused, stores=True)).is_a_map()
        ):
            return plan
        plan = Plan(loop, test, self._ownership, refused, stores=False)
        return plan if plan.stretches() else None

    def has_lanes(self, loop: Node) -> bool:
        return loop in self._plans

    def looks_ahead_through_loops(self, loop: Node) -> bool:
        plan = self._plans.get(loop)
        nodes = plan.needed(plan.stretches()) if plan and not plan.stores else []
        return any(part.op is ops.LOOP for node in nodes for part in inside(node))

    def write(self, loop: Node) -> Sweep | Lookahead | None:
        """Just before the loop. Only writing a form shows whether it suits lanes."""
        plan, refused = self._plans.get(loop), set[Node]()
        while plan is not None and len(refused) < _ATTEMPTS:
            try:
                return Sweep(self._e, plan) if plan.stores else Lookahead(self._e, plan, self._slots[loop])
            except RefusedError as error:
                refused.add(error.node)
                plan = self._plan(loop, refused)
        return None
