"""Marks the instances that are made only to replace a like one, as in `self.pos = self.pos + step`.

If nothing else refers to the old one or to its floats, no one can tell it from a new one once it has the new
numbers. So native code may write those into it, and make nothing.
"""

from __future__ import annotations

import itertools

from ..ir.graph import VARIES, Graph, Node
from ..ir.types import FLOAT
from ..ops.instances import MAKE, SET_FIELD
from .fuse import users_of


def mark_renewals(graph: Graph) -> None:
    blocks = (graph.body, *(block for node in graph.body.walk() for block in node.blocks))
    pairs = [pair for block in blocks for pair in itertools.pairwise(block.nodes) if _may_renew(*pair)]
    users = users_of(graph) if pairs else {}
    for made, store in pairs:
        if users[made.output] == [store] and store.inputs[0] is made.output is not store.inputs[1]:
            made.attrs["_renews"], store.attrs["_may_be_renewed"] = store, True


def _may_renew(made: Node, store: Node) -> bool:
    if made.op is not MAKE or store.op is not SET_FIELD or made.build or not made.attrs.get("_reusable"):
        return False
    storage, values = store.attrs["_storage"], made.inputs[1:]
    has_address = storage.position is not None or not storage.in_dictionary
    are_floats = all(value.type == (FLOAT,) and value.constant is VARIES for value in values)
    return bool(store.overload and made.overload) and has_address and are_floats
