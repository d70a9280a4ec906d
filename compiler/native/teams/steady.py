"""The values that are the same in every iteration of a loop, though it may compute them in each."""

from __future__ import annotations

from ...ir.graph import VARIES, Node, Value
from ...ir.op import Effect
from ...ir.types import Number
from ...ops import arrays, frame, generic, instances, iteration
from ...ops.builtin_functions import LEN
from ..lockstep.attributes import steady_reads
from ..lockstep.plan import is_array

_ON_INTEGERS = (
    *(generic.ADD, generic.SUB, generic.MUL, generic.FLOORDIV, generic.MOD, generic.NEG),
    *(iteration.INDEX, iteration.SHORTER, iteration.LENGTH, arrays.EXTENT, LEN),
)


def is_integer(value: Value) -> bool:
    atom = value.type[0]
    return len(value.type) == 1 and isinstance(atom, Number) and (atom.kind, atom.bits) == ("i", 64)


class Steady:
    """For a loop that stores only into arrays. The region computes these once, and hands them to the team."""

    def __init__(self, loop: Node, own: set[Value]) -> None:
        """`own` has the values that the loop defines."""
        self._own, self.nodes = own, steady_reads(loop, own)
        for node in loop.blocks[0].walk():
            is_binding = node.op is frame.BOUND and is_array(node.output) and node not in self.nodes
            if is_binding and self.has(node.inputs[0]):
                self.nodes.append(node)
        self._firsts: dict[tuple[object, ...], Value] = {}

    def has(self, value: Value) -> bool:
        return value not in self._own or value.constant is not VARIES or value.node in self.nodes

    def admit(self, number: Value) -> bool:
        """Whether it is steady, now that simple arithmetic on steady integers may be too."""
        node = number.node
        if self.has(number):
            return True
        if node is None or node.op not in _ON_INTEGERS or not node.overload or not is_integer(number):
            return False
        is_pure = node.effect <= Effect.EXITS or node.op is iteration.LENGTH
        if not is_pure or not all(map(self.admit, node.inputs)):
            return False
        self.nodes.append(node)
        return True

    def first_like(self, value: Value) -> Value:
        """One value for all the reads of an attribute or a variable."""
        node = value.node
        if node is None or node not in self.nodes or node.op not in (instances.FIELD, frame.BOUND):
            return value
        key = node.op, node.attrs["name"], *map(self.first_like, node.inputs)
        return self._firsts.setdefault(key, value)
