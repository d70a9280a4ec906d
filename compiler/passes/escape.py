"""Marks the new objects that nothing needs whole. They are built only if the interpreter takes over."""

from __future__ import annotations

from ..ir.graph import Graph, Node, ingredients
from ..ir.op import CHECKPOINT, Build, on_stack
from ..ir.types import Array
from ..ops import generic
from .checkpoints import live_values

#: No program relies on the identity of these, so the host can be given a new one each time.
_INTERCHANGEABLE = (generic.SLICE, generic.GETATTR)


def mark_virtual(graph: Graph) -> None:
    users = graph.body.users()

    def needs_object(user: Node, made: Node) -> bool:
        if user.build is not None or user.op is CHECKPOINT:
            return False
        if user.host:
            return made.op not in _INTERCHANGEABLE or isinstance(made.output.type[0], Array)
        overloads = [form.overload for form in user.forms.values()]
        return not overloads or any(
            o.captures or o.rebuild or (o.returns is not None and user.outputs) for o in overloads
        )

    nodes = list(graph.body.walk())
    # A crossing shows every variable to the host, and a real array is cheaper than a copy each time.
    shown = [value for node in nodes if node.host and node.origin for value in live_values(node.origin)]
    for node in reversed(nodes):
        rebuild = next((form.overload.rebuild for form in node.forms.values()), None)
        if rebuild and not any(needs_object(user, node) for user in users.get(node.output, ())):
            node.build = rebuild(node)
    on_host = set(ingredients(shown))
    for node in filter(_makes_tiny_array, nodes):
        if node.output not in on_host and not any(needs_object(u, node) for u in users.get(node.output, ())):
            node.build = Build(on_stack, ())


def _makes_tiny_array(node: Node) -> bool:
    if node.overload is None or not node.overload.allocates or len(node.outputs) != 1:
        return False
    (atom,) = node.output.type
    return isinstance(atom, Array) and atom.tiny_size > 0
