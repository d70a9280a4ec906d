"""Whether the iterations of a counted loop are independent, apart from the arrays that they touch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...ir import op as ops
from ...ir import types
from ...ir.graph import VARIES, Block, Node, Value, ingredients, may_be_object
from ...ir.op import Effect
from ...ir.types import Array, Number
from ...ops import frame, iteration
from ...ops.refinement import REFINE
from ...reasons import Reason
from ..lockstep.plan import counting_test, defined_by, is_array
from .footprints import DependenceError, Footprints, target_of
from .steady import Steady

_MAX_NODES = 500
#: One word has a bit for each.
_MAX_VARIABLES = 60
#: These only name values, or settle who refers to them.
BOOKKEEPING = (ops.CHECKPOINT, ops.SET_PLACE, ops.FORGET)


@dataclass
class Plan:
    loop: Node
    test: Node
    steady: Steady
    footprints: Footprints
    #: The variables that an iteration may assign. It reads none before that.
    variables: list[Value]
    #: What it does, once its test is passed.
    nodes: list[Node]

    @property
    def inputs(self) -> list[Value]:
        """The values that are the same in every iteration."""
        used = (node for node in self.loop.blocks[0].walk() if node.op not in BOOKKEEPING)
        named = [v for node in used if node not in self.steady.nodes for v in ingredients(node.inputs)]
        wanted = dict.fromkeys([*named, *self.footprints.values])
        return [value for value in wanted if value.constant is VARIES and self.steady.has(value)]


def plan_for(loop: Node) -> Plan | None:
    body = loop.blocks[0]
    if (test := counting_test(loop)) is None or sum(1 for _ in body.walk()) > _MAX_NODES:
        return None
    counter, branch = test.inputs[0], body.nodes[body.nodes.index(test) + 1]
    top = [node for node in body.nodes if node is not test and node is not branch]
    nodes = list(Block([], top).walk())
    variables = [param for param in body.params if param is not counter]
    own = defined_by(body.nodes) | set(body.params)
    inside = set(nodes)
    if len(variables) > _MAX_VARIABLES or not all(_is_suited(node, loop, inside) for node in nodes):
        return None
    flows = [pair for node in nodes for pair in _flows(node)]
    read = _with_sources(_read_in(nodes), flows)
    for variable in variables:
        is_copied = _with_sources({variable}, flows).intersection(variables) != {variable}
        if variable in read or is_copied or not _is_simple_variable(variable):
            return None
    # An array has one piece of memory for all the times that its node runs.
    carried = (param for node in nodes if node.op is ops.LOOP for param in node.blocks[0].params)
    if any(param in read and is_array(param) for param in carried):
        return None
    steady = Steady(loop, own)
    if not _counts_steadily(loop, test, steady) or any(_needs_an_object(node, steady) for node in nodes):
        return None
    try:
        footprints = Footprints([node for node in nodes if node.op not in BOOKKEEPING], counter, steady)
    except DependenceError:
        return None
    return Plan(loop, test, steady, footprints, variables, top) if footprints.written else None


def _is_suited(node: Node, loop: Node, inside: set[Node]) -> bool:
    if node.host or node.op is iteration.MARK:
        return False
    if node.op is ops.EXIT:
        return bool(node.attrs["reason"] != Reason.FINISHED.name)
    if node.op in ops.TERMINATORS:
        is_repeat = node.op is ops.CONTINUE and node.target is loop
        return is_repeat or node.target in inside or node.op is ops.UNREACHABLE
    is_harmless = node.effect < Effect.WRITES or not node.forms
    return is_harmless or target_of(node) is not None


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


def _read_in(nodes: list[Node]) -> set[Value]:
    readers = (node for node in nodes if node.op not in (*BOOKKEEPING, ops.LOOP) and node.target is None)
    return set(ingredients(value for node in readers for value in node.inputs))


def _with_sources(values: set[Value], flows: list[tuple[Value, Value]]) -> set[Value]:
    while grown := [source for source, target in flows if target in values and source not in values]:
        values.update(grown)
    return values


def _flows(node: Node) -> Iterator[tuple[Value, Value]]:
    return zip(node.inputs, node.blocks[0].params if node.op is ops.LOOP else node.receivers, strict=False)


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
