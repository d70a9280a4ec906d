"""Marks the new objects that nothing needs whole. They are built only if the interpreter takes over."""

from __future__ import annotations

import itertools

from ..ir.graph import Graph, Node, Value, ingredients
from ..ir.op import CHECKPOINT, Build, Overload, on_stack
from ..ir.types import Array
from ..ops import callees, frame, generators, generic, instances
from ..ops.self_calls import SELF_CALL
from .checkpoints import live_values

#: No program relies on the identity of these, so the host can be given a new one each time.
_INTERCHANGEABLE = (generic.SLICE, generic.GETATTR, callees.BIND, callees.SUPER)
#: The host could change these through a frame.
_WITH_STATE = (instances.MAKE, generators.NEW, frame.NEW_CELL)
#: Each has room of its own on the stack.
_MAX_TRANSIENT = 12


def mark_virtual(graph: Graph) -> None:
    users = graph.body.users()
    nodes = list(graph.body.walk())
    # A real array is cheaper than a copy at each crossing.
    shown = shown_to_host(nodes)
    for node in reversed(nodes):
        rebuild = next((form.overload.rebuild for form in node.forms.values()), None)
        if rebuild and not any(needs_object(user, node, users) for user in users.get(node.output, ())):
            has_state = node.op in _WITH_STATE or "_frozen" in node.attrs
            is_shown = has_state and node.output in ingredients(shown)
            node.build = None if is_shown else rebuild(node)
    on_host = set(ingredients(shown))
    for node in filter(_makes_tiny_array, nodes):
        if node.output not in on_host and not any(
            needs_object(u, node, users) for u in users.get(node.output, ())
        ):
            node.build = Build(on_stack, ())


def _takes_apart(overload: Overload, user: Node, made: Node, users: dict[Value, list[Node]]) -> bool:
    positions = [n for n, value in enumerate(user.inputs) if value is made.output]
    unshared = len(users[made.output]) == 1 and not made.output.name
    is_key = set(positions) <= set(overload.looks_up) or (positions == [overload.stores_key] and unshared)
    return is_key and _is_key_display(made)


def needs_object(user: Node, made: Node, users: dict[Value, list[Node]]) -> bool:
    if user.build is not None or user.op is CHECKPOINT:
        return False
    if user.host:
        return made.op not in _INTERCHANGEABLE or isinstance(made.output.type[0], Array)
    if made.op is generic.SLICE and _is_view(user):
        return False
    overloads = [form.overload for form in user.forms.values()]
    return not overloads or any(
        (o.captures and not _takes_apart(o, user, made, users))
        or o.rebuild
        or (o.returns is not None and user.outputs)
        for o in overloads
    )


def mark_transient(graph: Graph) -> None:
    """New arrays that only whole-array forms read, before the next checkpoint, need no object if short."""
    nodes = list(graph.body.walk())
    made = [node for node in nodes if node.overload and node.overload.allocates and node.build is None]
    if not made or graph.subroutines or any(node.op is SELF_CALL for node in nodes):
        return  # A recursion would multiply their room on the stack.
    held = [value for node in nodes if node.op is CHECKPOINT for value in node.inputs]
    users, lasting = graph.body.users(), set(ingredients(held + shown_to_host(nodes)))

    def only_reads(user: Node, value: Value) -> bool:
        form = user.overload
        if form is None or not form.whole_array or form.captures or form.rebuild:
            return False
        return form.returns is None or user.inputs[form.returns] is not value

    transient = (
        node
        for node in made
        if not node.hides_base
        and node.output not in lasting
        and all(only_reads(user, node.output) for user in users.get(node.output, ()))
    )
    for node in itertools.islice(transient, _MAX_TRANSIENT):
        node.attrs["_is_transient"] = True


def shown_to_host(nodes: list[Node]) -> list[Value]:
    """A crossing shows it every variable."""
    return [value for node in nodes if node.host and node.origin for value in live_values(node.origin)]


def _is_view(node: Node) -> bool:
    """Even if it needs an object, that is made from its registers."""
    is_basic = node.op is generic.GETITEM and node.overload is not None and node.overload.rebuild is not None
    return is_basic and isinstance(node.inputs[0].type[0], Array) and isinstance(node.output.type[0], Array)


def _makes_tiny_array(node: Node) -> bool:
    if node.overload is None or not node.overload.allocates or len(node.outputs) != 1:
        return False
    (atom,) = node.output.type
    return isinstance(atom, Array) and atom.tiny_size > 0


def _is_key_display(node: Node) -> bool:
    """Whether it is a tuple or a slice whose items are sure to exist, or are nameless tuples like it."""

    def exists(value: Value) -> bool:
        if value.node is None or value.node.blocks:
            return True
        if value.node.op is generic.TUPLE:
            return not value.name and _is_key_display(value.node)
        deferred = value.node.build or any(form.overload.rebuild for form in value.node.forms.values())
        return not deferred and not any(isinstance(atom, Array) for atom in value.type)

    return node.op in (generic.TUPLE, generic.SLICE) and all(map(exists, node.inputs))
