"""Reads of attributes that give the same in every iteration, such as `self.grid`.

Lanes cannot look into objects, so scalar code makes these reads once more, just before it calls them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from ...ir.graph import VARIES, Node, Value, may_be_object
from ...ir.op import Effect
from ...ir.types import ANY, Instance
from ...ops import frame, generic, instances
from .. import objects
from ..emit import Emit

_READS = (instances.FIELD, instances.NO_FIELD, instances.IS_OF_CLASS, frame.BOUND, generic.IS)


def steady_reads(loop: Node, own: set[Value]) -> list[Node]:
    """`own` has the values that the loop defines."""
    nodes = list(loop.blocks[0].walk())
    if any(map(_may_write_to_a_namespace, nodes)):
        return []
    assigned = {node.attrs["name"] for node in nodes if node.op is instances.SET_FIELD}
    found, steady = list[Node](), set[Value]()
    for node, following in itertools.pairwise(nodes):
        fixed = [value in steady or value not in own or value.constant is not VARIES for value in node.inputs]
        is_required = following.op is instances.REQUIRE and following.inputs == node.outputs
        if node.op is instances.IS_OF_CLASS and fixed[0] and not (all(fixed) and is_required):
            break  # Later reads are safe only behind this test.
        if node.host or not all(fixed):
            continue
        if node.op is instances.REQUIRE:
            is_steady = node.inputs[0] in steady
        else:
            is_assigned = node.op is not frame.BOUND and node.attrs.get("name") in assigned
            is_steady = node.op in _READS and any(map(_is_instance, node.inputs)) and not is_assigned
        if is_steady and node.forms:
            found.append(node)
            steady.update(node.outputs)
    return found


def _is_instance(value: Value) -> bool:
    return may_be_object(value) and any(atom is ANY or isinstance(atom, Instance) for atom in value.type)


def _may_write_to_a_namespace(node: Node) -> bool:
    """An instance's own dictionary is a dict like any other."""
    if node.host or not node.forms or node.effect < Effect.WRITES or node.op is instances.SET_FIELD:
        return False
    atoms = (atom for value in node.inputs for atom in value.type)
    return any(atom is ANY or (isinstance(atom, Instance) and issubclass(atom.cls, dict)) for atom in atoms)


@contextmanager
def having_read(e: Emit, reads: list[Node]) -> Iterator[None]:
    """The block has their results, borrowed. It is skipped if one of their guards fails."""
    natives, present = dict(e.natives), e.node
    with e.catching_exits():
        for e.node in reads:
            # A constant's node may come later.
            operands = [
                e.natives[v] if v.constant is VARIES else objects.constant_of(e, v) for v in e.node.inputs
            ]
            types = [value.type for value in e.node.outputs]
            for value, result in zip(e.node.outputs, e.dispatch(e.node.forms, operands, types), strict=False):
                e.natives[value] = result.widened(value.type)
        e.node = present
        yield
    e.natives.clear()
    e.natives.update(natives)
