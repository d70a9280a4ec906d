"""Marks the factors of a complex product that only CPython's stack would hold. NumPy reuses those."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir.graph import Graph, Node, Value, ingredients, may_be_object
from ..ir.types import Array
from ..ops import generic
from .checkpoints import live_values


def mark_temporaries(graph: Graph) -> None:
    nodes = list(graph.body.walk())
    if not any(map(_is_complex_product, nodes)):
        return
    users = graph.body.users()
    for block in (graph.body, *(block for node in nodes for block in node.blocks)):
        # The host could keep a reference to anything that it sees in a frame.
        unseen: set[Node] = set()
        for node in block.nodes:
            if _is_complex_product(node):
                node.attrs["_temporaries"] = [n for n in range(2) if _is_temporary(node, n, unseen, users)]
            if any(inner.host for inner in (node, *(x for arm in node.blocks for x in arm.walk()))):
                unseen.clear()
            else:
                unseen.add(node)


def _is_complex_product(node: Node) -> bool:
    if node.op is not generic.MUL or node.overload is None:
        return False
    return any(isinstance(atom, Array) and atom.element.kind == "c" for atom in node.output.type)


def _is_temporary(product: Node, position: int, unseen: set[Node], users: dict[Value, list[Node]]) -> bool:
    assert product.origin is not None
    (context, lowered), array = product.origin, product.inputs[position]
    maker = array.node
    if maker is None or maker.overload is None or not maker.overload.allocates or maker.hides_base:
        return False
    if lowered.op is not generic.MUL or lowered.inputs[position] in lowered.locals:
        return False
    if maker not in unseen and maker.origin != (context, lowered.inputs[position].node):
        return False
    # A view is made from its array, so it counts here too.
    holders = sum(value is array for value in ingredients([*live_values(product.origin), *product.places]))
    return holders == 1 and not any(_may_keep(user) for user in _users_with_views(array, users))


def _users_with_views(value: Value, users: dict[Value, list[Node]]) -> Iterator[Node]:
    for user in users.get(value, ()):
        yield user
        if user.build is not None:
            yield from _users_with_views(user.output, users)


def _may_keep(user: Node) -> bool:
    if user.build is not None:
        return False
    form = user.overload
    if form is None or form.captures or form.rebuild:
        return True
    return not form.allocates and any(map(may_be_object, user.outputs))
