"""Copies a lowered graph for one frame, remembering where every node and value came from."""

from __future__ import annotations

from ..ir.context import Body, Context, Profile
from ..ir.graph import Block, Node, Origin, Value
from ..ir.op import IF, TERMINATORS, YIELD
from ..ir.types import Type, union
from ..ops.frame import LOAD_CELL
from ..ops.generators import STATE
from ..ops.protection import IS_WHOLE


def _expected_in_cell(load: Node, body: Body, profile: Profile) -> Type:
    """A load that has not run yet most likely gives what other loads gave, or what the cell held."""
    others = (n for n in body.graph.body.walk() if n.op is LOAD_CELL and n.inputs == load.inputs)
    seen = profile.types.get(load.output) or union(*(profile.types.get(n.output, ()) for n in others))
    held = profile.contents.get(load.attrs["name"], {})
    if profile.family and STATE in body.graph.scope.free:
        # The levels of a recursive generator are first seen in mid-run, where few loads are made.
        seen = union(seen, held.get(body, ()))
    return seen or held.get(body) or union(*held.values())


def instantiate(context: Context, arguments: list[Value], returns_to: Node | None) -> Block:
    values, profile = context.values, context.profile
    copies: dict[Node, Node] = {}

    def copy_value(value: Value, owner: Node) -> Value:
        copy = values[value] = Value(owner, value.name)
        copy.constant = value.constant
        copy.hint = profile.types.get(value, ()) if profile else ()
        return copy

    def copy_node(node: Node) -> Node:
        copy = copies[node] = Node(
            node.op, [values[value] for value in node.inputs], node.range, 0, **node.attrs
        )
        copy.origin = Origin(context, node)
        copy.target = copies[node.target] if node.target else returns_to if node in returns else None
        copy.outputs = [copy_value(value, copy) for value in node.outputs]
        for block in node.blocks:
            params = [copy_value(value, copy) for value in block.params]
            copy.blocks.append(Block(params, copy_nodes(block.nodes)))
        if node.op is LOAD_CELL and profile:
            copy.output.hint = _expected_in_cell(node, context.body, profile)
        if node.op is IF and profile:
            counts = [profile.counts.get(arm.nodes[0], 0) for arm in node.blocks]
            copy.attrs["_erratic"] = min(counts) * 8 > max(counts)
        return copy

    def copy_nodes(nodes: list[Node]) -> list[Node]:
        """Of a `try` or `with`, only one arm is copied. The other would make variables seem to escape."""
        copied: list[Node] = []
        for node in nodes:
            if node.op is IF and (choice := node.inputs[0].made_by(IS_WHOLE)):
                arm = node.blocks[choice.attrs["_statement"] not in graph.scope.whole].nodes
                if arm[-1].op is not YIELD:
                    return copied + copy_nodes(arm)
                copied += copy_nodes(arm[:-1])
                if copied and copied[-1].op in TERMINATORS:
                    break
                values.update(zip(node.outputs, map(values.__getitem__, arm[-1].inputs), strict=True))
            elif node.op is not IS_WHOLE:
                copied.append(copy_node(node))
        return copied

    graph, returns = context.body.graph, context.body.returns
    for param, argument in zip(graph.params, arguments, strict=True):
        argument.name = argument.name or param.name
        values[param] = argument
    return Block([], copy_nodes(graph.body.nodes))
