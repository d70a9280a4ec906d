"""Writes out a call's star arguments, for the one shape that the interpreter saw them have."""

from __future__ import annotations

from typing import Any

from ..ir.graph import Graph, Node, Value
from ..ir.op import Op
from ..ops import frame, generic, stars


def spread_stars(call: Node, vetoed: set[Node]) -> list[Node] | None:
    """Makes `call` a plain one, and gives the nodes that must come before it."""
    assert call.origin is not None
    profile, lowered, marks = call.origin.context.profile, call.origin.node, call.attrs["keywords"]
    if profile is None or lowered in profile.generic or lowered in vetoed:
        return None
    if stars.is_union_of_all(call) and all(node is not lowered for node, _ in profile.callees):
        return None
    seen = profile.spreads.get(lowered, {})
    if len(seen) != 1 or None in seen:
        return None
    ((shape, hints),) = seen.items()
    nodes, extents, first = list[Node](), iter(shape), len(call.inputs) - len(marks)
    given, keywords = call.inputs[:first], list[str]()

    def add(op: Op, operands: list[Value], outputs: int, **attrs: Any) -> None:
        nodes.append(call.derive(op, operands, outputs, _counts=lowered, **attrs))
        for value in nodes[-1].outputs:
            value.hint = hints[len(given)]
            given.append(value)

    for mark, operand in zip(marks, call.inputs[first:], strict=True):
        if mark == generic.ITEMS:
            length, display = next(extents), operand.made_by(generic.TUPLE)
            if display and len(display.inputs) == length:
                given += display.inputs
            else:
                add(generic.UNPACK, [operand], length)
        elif mark == generic.NAMED and (collected := operand.made_by(stars.COLLECTED)):
            if collected.attrs["names"] != next(extents):
                return None
            keywords += collected.attrs["names"]
            given += collected.inputs
        elif mark == generic.NAMED:
            keys = next(extents)
            add(stars.SIZED, [operand], 0, size=len(keys))
            for key in keys:
                nodes.append(call.derive_constant(key))
                add(generic.GETITEM, [operand, nodes[-1].output], 1, as_tuple=False)
            keywords += keys
            # The guards do not see the keys' order, which a `**` parameter would keep.
            call.attrs["_unordered"] = call.attrs.get("_unordered") or len(keys) > 1
        else:
            keywords += [mark] * (mark != generic.UNNAMED)
            given.append(operand)
    call.inputs, call.attrs["keywords"] = given, tuple(keywords)
    return nodes


def only_passes_on(graph: Graph, parameter: Value) -> bool:
    """Whether a lowered function does nothing with its `**` parameter but spread it in calls."""

    def spreads(user: Node) -> bool:
        marks = user.attrs["keywords"] if user.op is generic.CALL else ()
        marks = [""] * (len(user.inputs) - len(marks)) + [*marks]
        return all(
            mark == generic.NAMED for mark, x in zip(marks, user.inputs, strict=True) if x is parameter
        )

    is_modelled = not any(node.op is frame.OPAQUE for node in graph.body.walk())
    return is_modelled and all(spreads(node) for node in graph.body.walk() if parameter in node.inputs)
