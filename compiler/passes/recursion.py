"""Lets the graph of a whole function call itself, with one type for each parameter and for the result.

The other functions of a mutual recursion are inlined, so only these calls remain.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..ir import types
from ..ir.context import Body, Manner
from ..ir.graph import Graph, Node, Value
from ..ir.op import RETURN
from ..ir.types import ANY, Type
from ..ops import generic
from ..ops.self_calls import SELF_CALL
from ..reasons import Reason
from .link import Links
from .promote import stored_places

_PASS_RESULT_ON = (generic.CALL, generic.GETATTR, generic.GETITEM)


def is_self_call(call: Node, body: Body, manner: Manner, links: Links) -> bool:
    """The function's result must be the node's own, since that is how the interpreter would resume it."""
    passes_on = manner is Manner.CALL or (manner is Manner.IMPLICIT and call.op in _PASS_RESULT_ON)
    return body is links.whole_call and passes_on


def self_call(call: Node, arguments: list[Value]) -> tuple[list[Node], Value]:
    node = call.derive(SELF_CALL, arguments, _result=types.NEVER, _precise=True)
    node.output.hint = call.output.hint
    return [node], node.output


def self_calls(graph: Graph) -> list[Node]:
    return [node for node in graph.body.walk() if node.op is SELF_CALL]


def shared_by_calls(graph: Graph) -> set[str]:
    """The globals and cells that a recursion assigns. No one call can keep them in registers."""
    return {place.name for place in stored_places(graph.body)} if self_calls(graph) else set()


class Signature:
    """It starts from what was seen, and widens with each attempt until the graph keeps to it."""

    def __init__(self) -> None:
        self._parameters: dict[int, Type] = {}
        self._result = types.NEVER

    def impose(self, graph: Graph, links: Links) -> None:
        calls = self_calls(graph)
        self._result = types.union(self._result, *(call.output.hint for call in calls))
        for call in calls:
            call.attrs["_result"] = self._result
        for place in graph.places if calls else ():
            if place.kind == "argument":
                own = place.value.type
                if {ANY, types.KEPT, types.UNBOUND} & set(own):
                    own = (types.atom_of(links.objects[place]),)
                place.value.type = types.join(own, self._parameters.get(place.key, ()))
                self._parameters[place.key] = place.value.type

    def widen(self, graph: Graph) -> bool:
        """Returns whether the graph passes or returns anything that it was not made for."""
        if not self._parameters:
            return False
        before = self._result, dict(self._parameters)
        for node in graph.body.walk():
            if node.op is SELF_CALL:
                for position, type_ in enumerate(_believable(node, node.inputs)):
                    self._parameters[position] = types.join(self._parameters[position], type_)
            elif node.op is RETURN and node.target is None:
                self._result = types.union(self._result, *_believable(node, node.inputs))
        return before != (self._result, self._parameters)


def _believable(node: Node, values: Iterable[Value]) -> list[Type]:
    """On a path that has not run, `Any` only means that nothing is known. Native code checks it there."""
    assert node.origin is not None
    profile = node.origin.context.profile
    seen = profile is None or node.origin.node in profile.counts
    return [types.NEVER if value.type == (ANY,) and not seen else value.type for value in values]


def exit_at_crossings(graph: Graph) -> None:
    """The host would not see the native frames that are waiting, so they must become real first."""
    for node in graph.body.walk() if self_calls(graph) else ():
        if node.host:
            node.attrs.setdefault("_exit", Reason.HOST)
