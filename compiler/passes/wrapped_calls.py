"""Sees through the wrappers of `functools`: a partial to its function, and a cache to its table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any

from .. import protocols
from ..ir import types
from ..ir.context import Manner, Pinned
from ..ir.graph import Node, Value
from ..ir.types import Type
from ..native import functools_layout
from ..ops import callees, frame, generic, instances, library, wrappers
from ..ops.self_calls import SELF_CALL
from ..protocols import Held
from ..reasons import Reason
from .arms import Arm, NoWay
from .link import Links
from .members import MemberArm


def _is_partial(thing: Any) -> bool:
    return type(thing) is partial


def written_out(arm: Arm, held: Held, hints: Sequence[Type]) -> tuple[list[Value], tuple[str, ...]]:
    """The operands and keywords that the function of the callee gets. That has been seen to fit."""
    callee, *given = arm.node.inputs
    where = [{"position": n} for n in range(held.count)] + [{"name": name} for name in held.names]
    parts = [arm.add(wrappers.PART, callee, **attrs).output for attrs in where]
    for part, hint in zip(parts, hints, strict=False):
        part.hint = hint
    return held.merged(parts, given, arm.node.attrs["keywords"])


def hints_of(thing: Any) -> list[Type]:
    return [(types.atom_of(part),) for part in protocols.parts_of(thing)] if _is_partial(thing) else []


def library_partial(call: Node, links: Links) -> list[Node] | None:
    """Make a call of a known partial of a library's function a call of that. Gives the nodes before it."""
    assert call.origin is not None
    callee = call.inputs[0]
    thing = links.object_of(callee)
    if callee not in links.sources or not (held := protocols.held_by(thing)):
        return None
    is_known = library.identify(thing.func) or library.identify_bound(thing.func)
    if not is_known or call.origin.must_stay_generic:
        return None
    arm, place = Arm(call, links), links.sources[callee]
    links.expect(place, _is_partial)
    function = links.place("part", place, "func", f"{place.name}.func").value
    fits = arm.add(wrappers.IS_PARTIAL, callee, count=held.count, names=held.names)
    arm.add(instances.REQUIRE, fits.output, outputs=0, _reason=Reason.UNUSUAL)
    arm.require(generic.IS, arm.add(wrappers.PART, callee).output, function, _reason=Reason.UNUSUAL)
    operands, call.attrs["keywords"] = written_out(arm, held, hints_of(thing))
    call.inputs = [function, *operands]
    return arm.nodes


def new_partial(call: Node, links: Links) -> bool:
    """Of a known function, since `partial` would ask anything else for its attributes."""
    callee, *operands = call.inputs
    if links.object_of(callee) is not partial or callee not in links.sources:
        return False
    if not functools_layout.is_known() or len(operands) == len(call.attrs["keywords"]):
        return False
    if not operands[0].made_by(frame.FUNCTION):
        if type(links.object_of(operands[0])) is not FunctionType:
            return False
        links.expect(links.sources[operands[0]], _is_function)
    links.sources[callee].expected = Pinned(partial)
    call.op, call.inputs = wrappers.NEW_PARTIAL, operands
    return True


def _is_function(thing: Any) -> bool:
    return type(thing) is FunctionType


def own_miss(arm: MemberArm, caches: Sequence[Any]) -> Value:
    """The result of a miss, where that runs the function that is being compiled, and so is no crossing."""
    node, body = arm.node, arm.links.whole_call
    assert node.origin is not None
    functions = [
        functools_layout.function_of(cache)
        for cache in caches
        if functools_layout.limit_of(cache) == functools_layout.UNBOUNDED
    ]
    own = [f for f in functions if type(f) is FunctionType and arm.links.live.body_of(f) is body]
    # The interpreter must be able to tell the key from the operands of the call as it is written.
    if body is None or not own or node.origin.node.attrs["keywords"] or node.origin.node in arm.links.vetoed:
        raise NoWay
    callee, *arguments = node.inputs
    function = arm.add(wrappers.CACHED_FUNCTION, callee).output
    is_own = arm.add(
        callees.HAS_CODE, function, bound=False, _code=own[0].__code__, _namespace=body.graph.scope.namespace
    )
    arm.add(instances.REQUIRE, is_own.output, outputs=0)
    if (made := arm.inliner.expand(node, function, arguments, (), Manner.CALL, body)) is None:
        raise NoWay
    nodes, result = made
    assert nodes[-1].op is SELF_CALL
    nodes[-1].attrs.update(cached=True, _misses=max(map(functools_layout.share_of_misses, caches)))
    arm.nodes += nodes
    arm.add(wrappers.REMEMBER, result, callee, *arguments, outputs=0, _resumable=False)
    return result
