"""Which classes and callees to expect at a node: those that the interpreter saw, and those foreseen."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from types import FunctionType

from .. import protocols
from ..ir.graph import Node, Value
from ..ops import callees, frame, generic, instances
from ..ops.scalar_classes import ISINSTANCE
from ..protocols import Receiver, Role
from .examples import example_of
from .link import UNKNOWN, Links


def receivers_of(node: Node, links: Links) -> tuple[dict[Receiver, float], float]:
    """How often each receiver decided the node, which is never if it is only foreseen, and the total."""
    seen, runs = _seen(node, links)
    foreseen = dict.fromkeys(_foreseen(node, links, seen), 0.0)
    assert node.origin is not None
    if foreseen and not ((profile := node.origin.context.profile) and profile.has_run(node.origin.node)):
        return foreseen, 0
    return seen | {other: 0 for other in foreseen if other not in seen}, runs


def _seen(node: Node, links: Links) -> tuple[dict[Receiver, float], float]:
    """What the interpreter saw and how often the node ran, or else what the live values suggest."""
    assert node.origin is not None
    profile, lowered = node.origin.context.profile, node.origin.node
    if profile is not None and lowered in profile.receivers:
        return profile.receivers[lowered], profile.counts[lowered]
    has_run = profile is not None and profile.has_run(lowered)
    if has_run and node.op is ISINSTANCE:
        return {}, 0
    callee = node.inputs[0].made_by(callees.BIND) if node.op is generic.CALL else None
    if callee and (function := links.object_of(callee.inputs[0])) is not UNKNOWN:
        return {Receiver(Role.METHOD, 0, function.__code__): 1}, 1
    position = protocols.position_asked(node.op)
    if not has_run and (cls := class_made(node.inputs[position], links)):
        return {Receiver(Role.INSTANCE, position, weakref.ref(cls)): 1}, 1
    operands = [links.guess(v) if has_run else example_of(v, links) for v in node.inputs]
    op, operands = (generic.CALL, [super, *operands]) if node.op is callees.SUPER else (node.op, operands)
    return ({found: 1}, 1) if (found := protocols.receiver_of(op, operands)) else ({}, 0)


def _foreseen(node: Node, links: Links, seen: dict[Receiver, float]) -> Iterator[Receiver]:
    """The other classes in the container that the operand came from, and their versions of a method.

    The profile is short, and a region that met each of them first at an exit would be compiled many times.
    """
    if node.op is generic.CALL and (binding := node.inputs[0].made_by(callees.BIND)):
        for function in map(links.object_of, links.options.get(binding.inputs[0], ())):
            if type(function) is FunctionType:
                yield Receiver(Role.METHOD, 0, function.__code__)
    is_super = node.op is generic.CALL and links.object_of(node.inputs[0]) is super
    if node.op not in (generic.GETATTR, generic.SETATTR, callees.SUPER) and not is_super:
        return
    for receiver in (receiver for receiver in seen if receiver.role is Role.INSTANCE):
        operand = node.inputs[receiver.position]
        if example_of(operand, links) is not links.guess(operand):
            for cls in links.kin.get(receiver.target(), ()):
                if _could_be_self(node, receiver.position, cls):
                    yield receiver._replace(target=weakref.ref(cls))


def _could_be_self(node: Node, position: int, cls: type) -> bool:
    """False if the operand is the `self` of a method that this class does not inherit."""
    assert node.origin is not None
    graph = node.origin.context.body.graph
    owner = graph.scope.qualname.rpartition(".")[0]
    if not owner or owner.endswith(">") or node.origin.node.inputs[position] not in graph.params[:1]:
        return True
    return any(base.__qualname__ == owner for base in protocols.bases_of(cls))


def class_made(value: Value, links: Links) -> type | None:
    made = value.made_by(instances.MAKE) or (
        (bound := value.made_by(frame.BOUND)) and bound.inputs[0].made_by(instances.MAKE)
    )
    return links.object_of(made.inputs[0]) if made else None
