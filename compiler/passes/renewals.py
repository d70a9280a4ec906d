"""Marks the instances that are made only to replace a like one, as in `self.pos = self.pos + step`.

If nothing else refers to the old one or to its floats, no one can tell it from a new one once it has the new
numbers. So native code may write those into it, and make nothing.
"""

from __future__ import annotations

from ..ir.graph import VARIES, Graph, Node
from ..ir.types import FLOAT
from ..ops.frame import BOUND
from ..ops.instances import FIELD, IS_OF_CLASS, MAKE, REQUIRE, SET_FIELD
from .fuse import users_of


def mark_renewals(graph: Graph) -> None:
    if not any(node.op is MAKE for node in graph.body.walk()):
        return
    users = users_of(graph)
    for block in graph.body.with_inner_blocks():
        for store in [node for node in block.nodes if node.op is SET_FIELD]:
            (value, holder), end = store.inputs, block.nodes.index(store)
            made = value.made_by(MAKE)
            if made is None or made not in block.nodes or value is holder or users[value] != [store]:
                continue
            start = block.nodes.index(made)
            if _may_renew(made, store) and all(map(_is_a_guard, block.nodes[start + 1 : end])):
                # No exit may come between the two.
                block.nodes.insert(end - 1, block.nodes.pop(start))
                made.attrs["_renews"], store.attrs["_may_be_renewed"] = store, True


def _is_a_guard(node: Node) -> bool:
    return node.op in (BOUND, IS_OF_CLASS, REQUIRE, FIELD) and not node.host


def _may_renew(made: Node, store: Node) -> bool:
    if made.build or not made.attrs.get("_reusable"):
        return False
    storage, values = store.attrs["_storage"], made.inputs[1:]
    has_address = storage.position is not None or not storage.in_dictionary
    are_floats = all(value.type == (FLOAT,) and value.constant is VARIES for value in values)
    return bool(store.overload and made.overload) and has_address and are_floats
