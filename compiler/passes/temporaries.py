"""Says who holds each factor of a complex product. NumPy reuses one that only CPython's stack does."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir.graph import Graph, Node, Value, ingredients, may_be_object
from ..ir.types import Array
from ..ops import frame, generic
from ..ops.frame import Holder
from .checkpoints import live_values


def mark_temporaries(graph: Graph) -> None:
    if not any(map(_is_complex_product, graph.body.walk())):
        return
    users, steady = graph.body.users(), {place.value for place in graph.places if not place.rebound}

    def holder(product: Node, position: int) -> Holder:
        if _is_in_variable(product, position, steady):
            return Holder.VARIABLE
        return Holder.STACK if _is_temporary(product, position, unseen, users) else Holder.UNKNOWN

    for block in graph.body.with_inner_blocks():
        # The host could keep a reference to anything that it sees in a frame.
        unseen: set[Node] = set()
        for node in block.nodes:
            if _is_complex_product(node):
                node.attrs["_holders"] = holder(node, 0), holder(node, 1)
            if any(inner.host for inner in (node, *(x for arm in node.blocks for x in arm.walk()))):
                unseen.clear()
            else:
                unseen.add(node)


def may_swap(node: Node) -> bool:
    """Of two like temporaries NumPy takes the left, and so keeps their order."""
    if "_holders" not in node.attrs:
        return False
    (left, right), result = node.inputs, node.output.type
    is_rival = node.attrs["_holders"][0] is Holder.STACK and left.type == right.type
    return right.type == result and node.attrs["_holders"][1] is not Holder.VARIABLE and not is_rival


def _is_complex_product(node: Node) -> bool:
    if generic.PLAIN.get(node.op, node.op) is not generic.MUL or node.overload is None:
        return False
    # A product that is stored in place has no result.
    return any(isinstance(x, Array) and x.element.kind == "c" for value in node.outputs for x in value.type)


def _is_in_variable(product: Node, position: int, steady: set[Value]) -> bool:
    """The right factor is the last thing to be read, but its work may rebind the left one's variable."""
    assert product.origin is not None
    lowered, array = product.origin.node, product.inputs[position]
    if lowered.op is not product.op:
        return False
    written = lowered.inputs[position]
    if bound := written.made_by(frame.BOUND):
        written = bound.inputs[0]
    is_loaded = written.made_by(frame.LOAD_GLOBAL) or written.made_by(frame.LOAD_CELL)
    if written in lowered.locals or (is_loaded and position == 1):
        return True
    return array in steady or any(array is value.current for value in product.places)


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
