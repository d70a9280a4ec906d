"""Guards a flag that a branch tests, so that the arm which has never run can be dropped."""

from __future__ import annotations

from ..ir.graph import Node
from ..ops import generic, instances
from .arms import Arm
from .link import Links


def settle_flag(branch: Node, links: Links) -> list[Node] | None:
    """Take a flag of a known object, such as `self.training`, for a constant until it is seen to change."""
    assert branch.origin is not None
    test, negated, profile = branch.inputs[0], False, branch.origin.context.profile
    if inverse := test.made_by(generic.NOT):
        test, negated = inverse.inputs[0], True
    truth = test.made_by(generic.TRUTH)
    if truth is None or type(flag := links.guesses.get(truth.inputs[0])) is not bool:
        return None
    taken = flag != negated
    if profile is not None and profile.has_run(branch.origin.node.blocks[taken].nodes[0]):
        return None
    arm, constant = Arm(branch, links), branch.derive_constant(taken)
    holds = branch.inputs[0] if taken else arm.add(generic.NOT, branch.inputs[0]).output
    arm.add(instances.REQUIRE, holds, outputs=0)
    branch.inputs = [constant.output]
    return [*arm.nodes, constant, branch]
