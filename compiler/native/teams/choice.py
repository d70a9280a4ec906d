"""Chooses the loops of a region that may get teams or sprints."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from ...ir import op as ops
from ...ir.graph import VARIES, Block, Graph, Node
from ...ops.self_calls import SELF_CALL
from ..lockstep.choice import Lockstep
from ..lockstep.plan import inside
from .outline import outline_of
from .plan import Plan, sprint_for, team_for
from .record import LEAST_BATCH

#: The second serves where the first has too few iterations, or iterations that are too long.
_LEVELS = 2
#: In fuel. A lighter iteration without a loop takes no longer than its backup.
_LEAST_WEIGHT = 150


def plans_for(graph: Graph, lockstep: Lockstep, weight_of: Callable[[Block], int]) -> dict[Node, Plan]:
    def suits_a_team(loop: Node) -> bool:
        inner = [node for node in loop.blocks[0].walk() if node.op is ops.LOOP]
        if any(map(lockstep.looks_ahead_through_loops, [loop, *inner])):
            return False  # That has the pool already.
        return bool(inner) or (weight_of(loop.blocks[0]) >= _LEAST_WEIGHT and not lockstep.has_lanes(loop))

    @cache
    def plan_for(loop: Node) -> Plan | None:
        is_wanted = suits_a_team(loop)
        outline = outline_of(loop) if is_wanted or any(node.is_bulky for node in inside(loop)) else None
        length = outline.test.inputs[1].constant if outline else 0
        if outline is None or (length is not VARIES and length < LEAST_BATCH):
            return None
        if is_wanted and (plan := team_for(outline)):
            return plan
        # Within a sprint there are no teams, which gain more.
        has_teams = any(not plan.is_sprint for plan in within(loop.blocks[0], 1))
        return None if has_teams else sprint_for(outline)

    def within(block: Block, levels: int) -> Iterator[Plan]:
        for node in block.nodes if levels else ():
            if plan := plan_for(node) if node.op is ops.LOOP else None:
                yield plan
            for arm in node.blocks:
                yield from within(arm, levels - bool(plan))

    if graph.subroutines or any(node.op is SELF_CALL for node in graph.body.walk()):
        return {}
    return {plan.outline.loop: plan for plan in within(graph.body, _LEVELS)}
