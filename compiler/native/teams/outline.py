"""What a loop must be like for its iterations to run in batches, away from Python."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...ir import op as ops
from ...ir import types
from ...ir.graph import Block, Node, Value, ingredients, may_be_object
from ...ir.op import Effect
from ...ir.types import Array, Number
from ...ops import frame, generic, iteration
from ...ops.refinement import REFINE
from ...reasons import Reason
from ..lockstep.plan import counting_test, defined_by, is_array
from .steady import Steady

_MAX_NODES = 500
#: One word has a bit for each.
_MAX_VARIABLES = 60
#: These only name values, or settle who refers to them.
BOOKKEEPING = (ops.CHECKPOINT, ops.SET_PLACE, ops.FORGET)


@dataclass
class Outline:
    """A counted loop that does nothing but compute and store into arrays."""

    loop: Node
    test: Node
    steady: Steady
    #: What an iteration does, once its test is passed.
    nodes: list[Node]
    #: The values that matter to some node, and are not just passed on.
    read: set[Value]

    @property
    def counter(self) -> Value:
        return self.test.inputs[0]

    @property
    def variables(self) -> list[Value]:
        return [param for param in self.loop.blocks[0].params if param is not self.counter]

    def walk(self) -> Iterator[Node]:
        """Its nodes at every depth, but for the bookkeeping."""
        return (node for node in Block([], self.nodes).walk() if node.op not in BOOKKEEPING)

    def flows(self) -> list[tuple[Value, Value]]:
        return [pair for node in self.walk() for pair in node.flows]

    def users(self) -> dict[Value, list[Node]]:
        found: dict[Value, list[Node]] = {}
        for node in self.walk():
            passed = [source for source, target in node.flows if target in self.read]
            is_unused = not node.forms and node.build is not None and node.output not in self.read
            for value in passed if _only_passes_on(node) or is_unused else node.inputs:
                found.setdefault(value, []).append(node)
        return found


def target_position(store: Node) -> int:
    """That of the operand that it writes into."""
    position = store.overload.stores_into if store.overload else None
    return int(store.op is generic.SETITEM) if position is None else position


def outline_of(loop: Node) -> Outline | None:
    body = loop.blocks[0]
    if (test := counting_test(loop)) is None or sum(1 for _ in body.walk()) > _MAX_NODES:
        return None
    branch = body.nodes[body.nodes.index(test) + 1]
    top = [node for node in body.nodes if node is not test and node is not branch]
    nodes = list(Block([], top).walk())
    inside = set(nodes)
    if len(body.params) > _MAX_VARIABLES or not all(_is_suited(node, loop, inside) for node in nodes):
        return None
    steady = Steady(loop, defined_by(body.nodes) | set(body.params))
    outline = Outline(loop, test, steady, top, set())
    readers = (
        node for node in outline.walk() if not _only_passes_on(node) and (node.forms or not node.build)
    )
    outline.read = with_sources(set(ingredients(v for node in readers for v in node.inputs)), outline.flows())
    # An array has one piece of memory for all the times that its node runs.
    loops = [loop, *(node for node in nodes if node.op is ops.LOOP)]
    if any(param in outline.read and is_array(param) for node in loops for param in node.blocks[0].params):
        return None
    is_simple = all(map(_is_simple_variable, outline.variables)) and _counts_steadily(loop, test, steady)
    return outline if is_simple and not any(_needs_an_object(node, steady) for node in nodes) else None


def with_sources(values: set[Value], flows: list[tuple[Value, Value]]) -> set[Value]:
    while grown := [source for source, target in flows if target in values and source not in values]:
        values.update(grown)
    return values


def _only_passes_on(node: Node) -> bool:
    return node.op is ops.LOOP or node.target is not None


def _is_suited(node: Node, loop: Node, inside: set[Node]) -> bool:
    if node.host or node.op is iteration.MARK:
        return False
    if node.op is ops.EXIT:
        return bool(node.attrs["reason"] != Reason.FINISHED.name)
    if node.op in ops.TERMINATORS:
        is_repeat = node.op is ops.CONTINUE and node.target is loop
        return is_repeat or node.target in inside or node.op is ops.UNREACHABLE
    if node.effect < Effect.WRITES or not node.forms:
        return True
    is_store = node.op is generic.SETITEM or node.op in generic.PLAIN
    is_store |= node.overload is not None and node.overload.stores_into is not None
    return is_store and len((target := node.inputs[target_position(node)]).type) == 1 and is_array(target)


def _is_simple_variable(variable: Value) -> bool:
    """Whether no one could tell when its values die. An array is looked at as the loop runs."""
    plain = (types.NONE, types.KEPT, types.UNBOUND)
    return all(isinstance(atom, Number | Array) or atom in plain for atom in variable.type)


def _counts_steadily(loop: Node, test: Node, steady: Steady) -> bool:
    """Whether each iteration adds one to the counter, whose limit stays."""
    counter, length = test.inputs
    position = loop.blocks[0].params.index(counter)
    jumps = (node for node in loop.blocks[0].walk() if node.op is ops.CONTINUE and node.target is loop)
    steps = [jump.inputs[position].made_by(iteration.RANGE_AT) for jump in jumps]
    is_even = all(
        step and [value.constant for value in step.inputs[:2]] == [1, 1] and step.inputs[2] is counter
        for step in steps
    )
    return is_even and steady.admit(length)


def _needs_an_object(node: Node, steady: Steady) -> bool:
    """A member of a team makes none, so an array of its own is only memory."""
    if node.op in BOOKKEEPING or node in steady.nodes or not node.forms:
        return False
    overloads = [form.overload for form in node.forms.values()]
    made = [value for value in node.outputs if may_be_object(value) and not is_array(value)]
    if made and not all(overload.borrows for overload in overloads):
        return True
    if node.is_whole_array and any(may_be_object(v) and not is_array(v) for v in ingredients(node.inputs)):
        return True  # It could hold any array.
    captures = node.op not in (frame.BOUND, REFINE) and any(overload.captures for overload in overloads)
    return captures and any(is_array(v) and not steady.has(v) for v in ingredients(node.inputs))
