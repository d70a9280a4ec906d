"""What goes on the channel to run one node on the host. Native code and the interpreter share this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast

from ..compiler.ir.graph import Node, Origin, Value
from ..compiler.ir.op import Build
from ..compiler.native.boundary import Crossing
from ..compiler.ops import generic
from .stand_ins import CHANNEL, Role, operands_of

if TYPE_CHECKING:
    from .plans import LinkedBody

#: A frame: its body, the node that it is at, and how to get at its values.
Level = tuple["LinkedBody", Node, Callable[[Value], Any]]
#: Makes a tuple, given None, or else calls the function.
Make = Callable[[Any, Sequence[Any]], Any]


def _relay() -> Any:
    """Takes the place of a library's frame, so that a recursion meets its limit where it would have."""
    return CHANNEL.stack.pop()()


def arrange(levels: Sequence[Level], role: Role, operands: list[Any], make: Make) -> list[Any]:
    """The operands, then each frame's variables and stand-in, from the innermost frame outwards."""
    items = operands[::-1]
    is_replaced, relays = False, 0
    for body, node, value_of in reversed(levels):
        scope, skip = body.graph.scope, is_replaced
        is_replaced = scope.is_replica
        if skip:
            continue
        items += [_relay] * relays
        stand_in, relays = body.stand_ins[node, role], scope.consumer_frames
        variables = list(map(value_of, node.locals))
        if scope.function is not None:
            items.append(make(None, variables[: len(scope.plain)]))
        closure = None if stand_in.function else make(None, [variables[n] for n in stand_in.cells])
        items.append(
            stand_in.function
            or make(FunctionType, [stand_in.code, scope.namespace, None, stand_in.defaults, closure])
        )
        role = "caller"
    return items


def native_crossing(origin: Origin) -> Crossing:
    calls = [origin, *origin.context.callers()][::-1]
    levels = [(cast("LinkedBody", context.body), node, context.values.__getitem__) for context, node in calls]
    body, node, value_of = levels[-1]
    items = arrange(levels, "op", list(map(value_of, operands_of(node))), Build)
    return Crossing(items, body.stand_ins[node, "op"].has_record, node.op is not generic.UNPACK)
