"""The part of an iteration that depends on earlier ones, such as `total += term` or a search for the best.

A member of a team skips it, and logs the numbers that it needs. It is then done for each iteration in turn,
so a sum keeps its order. It must work on numbers alone, and nothing else may depend on it.
"""

from __future__ import annotations

from ...ir import op as ops
from ...ir.graph import VARIES, Node, Value
from ...ir.op import Effect
from ...ir.types import Number
from ..lockstep.plan import defined_by, inside, jumps_out_of
from .footprints import DependenceError
from .outline import BOOKKEEPING, Outline


def _is_number(value: Value) -> bool:
    return all(isinstance(atom, Number) for atom in value.type)


class Tail:
    def __init__(self, outline: Outline) -> None:
        self._outline, nodes = outline, list(outline.walk())
        #: Its own nodes, and the values that only it knows.
        self.nodes, self.values = set[Node](), outline.read.intersection(outline.variables)
        count = 0
        while count < (count := len(self.values)):
            for node in nodes:
                self._spread(node)
        self.carried = [variable for variable in outline.variables if variable in self.values]
        #: The branches around its nodes, which both the member and the tail take.
        self.forks = {
            node for node in nodes if node.blocks and node not in self.nodes and self._matters(node)
        }
        if any(fork.op is ops.LOOP for fork in self.forks):
            raise DependenceError
        wanted = [
            value for node in nodes if node in self.nodes or node in self.forks for value in node.inputs
        ]
        wanted += [source for source, target in outline.flows() if target in self.values]
        #: The values that it takes from the member.
        self.logged = [value for value in dict.fromkeys(wanted) if self._is_members(value)]
        if not all(map(_is_number, self.logged)):
            raise DependenceError

    def _is_members(self, value: Value) -> bool:
        is_shared = value.constant is not VARIES or self._outline.steady.has(value)
        return not (is_shared or value in self.values or value is self._outline.counter)

    def _spread(self, node: Node) -> None:
        if node.op is ops.LOOP or node.target is not None:
            self.values.update(target for source, target in node.flows if source in self.values)
        elif node not in self.nodes and not self.values.isdisjoint(node.inputs):
            if not node.forms and node.build is not None and node.output not in self._outline.read:
                return
            own = [part for part in inside(node) if part.op not in BOOKKEEPING]
            if not all(self._can_hold(part, own) for part in own):
                raise DependenceError
            self.nodes.update(own)
            self.values |= defined_by([node])

    @staticmethod
    def _can_hold(node: Node, own: list[Node]) -> bool:
        if node.target is not None:
            return node.target in own
        is_plain = node.effect <= Effect.EXITS and all(map(_is_number, (*node.inputs, *node.outputs)))
        return is_plain if node.forms else node.op in (ops.IF, ops.SCOPE, ops.CONST, ops.EXIT)

    def _matters(self, structure: Node) -> bool:
        """Whether the tail has work in it, or could be led past some by a jump out of it."""
        has_work = not self.values.isdisjoint(defined_by([structure]))
        return has_work or bool(self.carried and jumps_out_of(structure))
