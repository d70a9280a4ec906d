"""Marks the new objects that nothing needs whole. They are built only if the interpreter takes over."""

from __future__ import annotations

from ..ir.graph import Graph, Node
from ..ir.op import CHECKPOINT
from ..ops import generic

#: No program relies on the identity of these, so the host can be given a new one each time.
_INTERCHANGEABLE = (generic.SLICE, generic.GETATTR)


def mark_virtual(graph: Graph) -> None:
    users = graph.body.users()

    def needs_object(user: Node, made: Node) -> bool:
        if user.build is not None or user.op is CHECKPOINT:
            return False
        if user.host:
            return made.op not in _INTERCHANGEABLE
        overloads = [form.overload for form in user.forms.values()]
        return not overloads or any(overload.captures or overload.rebuild for overload in overloads)

    for node in reversed(list(graph.body.walk())):
        rebuild = next((form.overload.rebuild for form in node.forms.values()), None)
        if rebuild and not any(needs_object(user, node) for user in users.get(node.output, ())):
            node.build = rebuild(node)
