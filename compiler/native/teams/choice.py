"""Chooses the loops of a region that may get teams."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...ir import op as ops
from ...ir.graph import VARIES, Block, Graph, Node
from ...ops.self_calls import SELF_CALL
from ..lockstep.choice import Lockstep
from .plan import Plan, plan_for
from .record import LEAST_BATCH

#: The second serves where the first has too few iterations, or iterations that are too long.
_LEVELS = 2
#: In fuel. A lighter iteration without a loop takes no longer than its backup.
_LEAST_WEIGHT = 150


def plans_for(graph: Graph, lockstep: Lockstep, weight_of: Callable[[Block], int]) -> dict[Node, Plan]:
    def is_promising(loop: Node) -> bool:
        inner = [node for node in loop.blocks[0].walk() if node.op is ops.LOOP]
        if any(map(lockstep.looks_ahead_through_loops, [loop, *inner])):
            return False  # That has the pool already.
        return bool(inner) or (weight_of(loop.blocks[0]) >= _LEAST_WEIGHT and not lockstep.has_lanes(loop))

    def within(block: Block, levels: int) -> Iterator[Plan]:
        for node in block.nodes if levels else ():
            plan = plan_for(node) if node.op is ops.LOOP and is_promising(node) else None
            length = plan.test.inputs[1].constant if plan else 0
            if is_chosen := length is VARIES or length >= LEAST_BATCH:
                assert plan is not None
                yield plan
            for arm in node.blocks:
                yield from within(arm, levels - is_chosen)

    if graph.subroutines or any(node.op is SELF_CALL for node in graph.body.walk()):
        return {}
    return {plan.loop: plan for plan in within(graph.body, _LEVELS)}
