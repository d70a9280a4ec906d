"""Lets a region call recursive functions natively, with one type for each parameter and for the result.

The graph of a whole function calls itself. Any other recursion is a *subroutine*: a second graph that shares
the region's places. The other functions of a mutual recursion are inlined, so only these calls remain.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..ir import types
from ..ir.context import Body, Manner
from ..ir.graph import Graph, Node, Value
from ..ir.op import EXIT, RETURN
from ..ir.types import ANY, Type
from ..native import layout
from ..ops import frame, generic, iteration
from ..ops.self_calls import SELF_CALL
from ..reasons import Reason
from .link import Links
from .promote import stored_places

_PASS_RESULT_ON = (generic.CALL, generic.GETATTR, generic.GETITEM, iteration.STEP)
_MAX_SUBROUTINES = 4
#: A cache that misses less often than this share of its calls can afford a crossing for each miss.
_RARE_MISSES = 0.05
_ACCESSES = (frame.LOAD_GLOBAL, frame.LOAD_CELL, *frame.STORES)


def passes_result_on(call: Node, manner: Manner) -> bool:
    """The function's result must be the node's own, since that is how the interpreter would resume it."""
    return manner is Manner.CALL or (manner is Manner.IMPLICIT and call.op in _PASS_RESULT_ON)


def can_be_subroutine(call: Node, body: Body, links: Links) -> bool:
    assert call.origin is not None
    profile = call.origin.context.profile
    if profile is None or body not in profile.family or body in links.unfit:
        return False
    has_room = body in links.subroutines or len(links.subroutines) < _MAX_SUBROUTINES
    return has_room and not call.origin.must_stay_generic


def native_call(call: Node, body: Body, arguments: list[Value], links: Links) -> tuple[list[Node], Value]:
    node = call.derive(SELF_CALL, arguments, _result=types.NEVER, _precise=True)
    node.output.hint = call.output.hint
    if body is not links.whole_call:
        node.attrs.update(_body=body, name=body.graph.name)
        links.subroutines.setdefault(body, node)
    return [node], node.output


def calls_of(graph: Graph, subroutine: Body | None) -> list[Node]:
    return [n for n in graph.walk_all() if n.op is SELF_CALL and n.attrs.get("_body") is subroutine]


def self_calls(graph: Graph) -> list[Node]:
    return calls_of(graph, None)


def shared_by_calls(graph: Graph) -> set[str]:
    """The globals and cells that are assigned, and that a recursion uses. No call can keep them in registers.

    They go by name, since a subroutine's cells are no places.
    """
    stored = {node.attrs["name"] for node in graph.walk_all() if node.op in frame.STORES}
    nodes = (node for called in graph.subroutines.values() for node in called.body.walk())
    accesses = [node for node in nodes if node.op in _ACCESSES]
    shared = {node.attrs["name"] for node in accesses} & stored
    shared |= {n.attrs["name"] for n in accesses if "_place" in n.attrs and n.attrs["_place"].rebound}
    return shared | ({place.name for place in stored_places(graph.body)} if self_calls(graph) else set())


def drop_uncalled(graph: Graph) -> None:
    reached, pending = dict[Body, Graph](), [graph]
    while pending:
        for node in pending.pop().body.walk():
            if node.op is SELF_CALL and (body := node.attrs.get("_body")) and body not in reached:
                reached[body] = graph.subroutines[body]
                pending.append(reached[body])
    graph.subroutines = reached


def unfit_subroutines(graph: Graph) -> set[Body]:
    """Those that would keep unwinding for the host, or keep an object alive. Their calls become crossings."""
    return {
        body
        for body, called in graph.subroutines.items()
        if exits_for_host(called) or rebinds_mortal_parameter(called)
    }


def misses_to_cross(graph: Graph) -> set[Node]:
    """If a function needs the host, and calls itself only on rare misses of its cache: those calls."""
    calls = self_calls(graph)
    if not all(call.attrs.get("_misses", 1) < _RARE_MISSES for call in calls) or not exits_for_host(graph):
        return set()
    return {call.origin.node for call in calls if call.origin}


def exits_for_host(graph: Graph) -> bool:
    return any(node.op is EXIT and node.attrs["reason"] == Reason.HOST.name for node in graph.body.walk())


def rebinds_mortal_parameter(graph: Graph) -> bool:
    """A caller holds the arguments until the call returns, where bytecode would hand them over."""
    rebound = (place for place in graph.places if place.kind == "argument" and place.rebound)
    return any(
        atom is ANY or ((cls := getattr(atom, "cls", None)) and cls.__flags__ & layout.HEAP_TYPE)
        for place in rebound
        for atom in place.value.type
    )


class Signature:
    """It starts from what was seen, and widens with each attempt until the graph keeps to it."""

    def __init__(self, subroutine: Body | None) -> None:
        self._subroutine = subroutine
        self._parameters: dict[int, Type] = {}
        self._result = types.NEVER

    def impose(self, region: Graph, links: Links) -> None:
        calls = calls_of(region, self._subroutine)
        self._result = types.union(self._result, *(call.output.hint for call in calls))
        for call in calls:
            call.attrs["_result"] = self._result
        for place in self._graph(region).places if calls else ():
            if place.kind == "argument":
                own = place.value.type
                if self._subroutine is None and {ANY, types.KEPT, types.UNBOUND} & set(own):
                    own = (types.atom_of(links.objects[place]),)
                place.value.type = types.join(own, self._parameters.get(place.key, ()))
                self._parameters[place.key] = place.value.type

    def _graph(self, region: Graph) -> Graph:
        return region if self._subroutine is None else region.subroutines[self._subroutine]

    def widen(self, region: Graph) -> bool:
        """Returns whether the function is passed, or returns, anything that it was not made for."""
        if not self._parameters and self._subroutine is None:
            return False
        before = self._result, dict(self._parameters)
        for node in calls_of(region, self._subroutine):
            for position, type_ in enumerate(_believable(node, node.inputs)):
                self._parameters[position] = types.join(self._parameters[position], type_)
        for node in self._graph(region).body.walk():
            if node.op is RETURN and node.target is None:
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
    recursive = [graph] * bool(self_calls(graph)) + [*graph.subroutines.values()]
    for node in (node for part in recursive for node in part.body.walk()):
        if node.host:
            node.attrs.setdefault("_exit", Reason.HOST)
