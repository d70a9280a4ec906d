"""Operations that have a native form but stay slow, because they go through a whole list or array."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...compiler.ir import types
from ...compiler.ir.graph import Node
from ...compiler.ops import generic
from ...compiler.passes.pipeline import Program
from .passages import Passages, origin_of, quote, spelled
from .wording import Cause

_SEARCHES = frozenset({"list.index", "list.count", "list.remove"})
_JOINS = frozenset(f"numpy.{name}" for name in ("append", "concatenate", "vstack", "hstack", "column_stack"))
_SEARCH_ADVICE = "A set or a dict finds an item without a search."
_GROWTH_ADVICE = "Append to a list in place. If you need an array, make it after the loop."
#: Anything quicker may be the interpreter's own time.
_NOTICEABLE_SECONDS = 2e-6


def measured_seconds(node: Node) -> float:
    """Its time while the interpreter was profiling."""
    context, lowered = origin_of(node)
    return context.profile.seconds.get(lowered, 0.0) if context.profile else 0.0


def slow_habits(program: Program, passages: Passages) -> Iterator[tuple[Node, Cause]]:
    nodes = [node for node in program.graph.body.walk() if node.origin and not node.blocks]
    costliest = costliest_step(program)
    for node in nodes:
        passage, at = passages.of_node(node), origin_of(node).node.range
        if node is costliest and _searches(node):
            yield node, Cause(f"{passage.quote(at)} searches a list item by item", _SEARCH_ADVICE)
        elif _joins(node) and passage.loops_around(at) and (name := _regrown(passage.around(at))):
            yield node, Cause(f"{quote(passage.at(at))} copies all of `{name}` each time", _GROWTH_ADVICE)


def costliest_step(program: Program) -> Node | None:
    """Of the profiled iterations, unless every step was brief."""
    nodes = (node for node in program.graph.body.walk() if node.origin and node.forms and not node.blocks)
    # Guards and stores may share an origin with the op that does the work.
    node = max(nodes, key=lambda node: (measured_seconds(node), _searches(node)), default=None)
    if node is None or (profile := origin_of(node).context.profile) is None:
        return None
    runs = profile.counts.get(origin_of(node).node, 0)
    return node if measured_seconds(node) > runs * _NOTICEABLE_SECONDS else None


def _searches(node: Node) -> bool:
    is_test = node.op in (generic.IN, generic.NOT_IN)
    return node.op.name in _SEARCHES or (is_test and node.inputs[1].type == (types.LIST,))


def _joins(node: Node) -> bool:
    return node.op.name in _JOINS or (node.op is generic.ADD and node.inputs[0].type == (types.LIST,))


def _regrown(around: list[ast.AST]) -> str:
    """What a join is assigned to, if that is also one of the parts joined."""
    match around:
        case [join, ast.Assign(targets=[target]), *_]:
            operands = list(ast.iter_child_nodes(join))
            operands += (item for operand in operands[:] for item in getattr(operand, "elts", ()))
            return spelled(target) * (spelled(target) in map(spelled, operands))
    return ""
