"""Replaces each call whose callee is known with the callee's body."""

from __future__ import annotations

from ..ir.context import Body, Context, Place
from ..ir.graph import Block, Node, Value
from ..ir.op import RETURN, SCOPE
from ..ir.types import UNBOUND_VALUE
from ..ops import frame, generic, library
from .instantiate import instantiate
from .link import Links

MAX_DEPTH = 16
#: Once a graph has this many nodes, the remaining calls stay calls.
MAX_NODES = 2500


def inline_calls(block: Block, links: Links) -> list[Body]:
    """Link each node and inline what that makes known. Returns the bodies that were inlined."""
    inliner = _Inliner(links, sum(1 for _ in block.walk()))
    block.rewrite(inliner.visit)
    return inliner.inlined


class _Inliner:
    def __init__(self, links: Links, size: int) -> None:
        self._links, self._size = links, size
        self.inlined: list[Body] = []

    def visit(self, node: Node) -> list[Node] | None:
        linked = self._links.link(node)
        return self._inline(node) if linked is None and node.op is generic.CALL else linked

    def _callee(self, value: Value) -> tuple[Body | None, Place | None]:
        if made := value.made_by(frame.FUNCTION):
            return self._links.live.body_of(made.attrs["_code"]), None
        return self._links.function(value) or (None, None)

    def _inline(self, call: Node) -> list[Node] | None:
        assert call.origin is not None
        context, (body, place) = call.origin.context, self._callee(call.inputs[0])
        active = [context.body.graph.scope, *(outer.context.body.graph.scope for outer in context.callers())]
        if body is None or body.graph.scope in active or len(active) > MAX_DEPTH:
            return None
        if self._size + len(body.order) > MAX_NODES:
            return None
        prologue: list[Node] = []
        if (arguments := self._arguments(call, body, place, prologue)) is None:
            return None
        if place is not None:
            place.expected = body
        self._size += len(body.order)
        self.inlined.append(body)
        profile = context.profile and context.profile.callee(call.origin.node, body)
        scope = call.derive(SCOPE, ())
        scope.blocks.append(instantiate(Context(body, call.origin, profile), arguments, scope))
        scope.blocks[0].rewrite(self.visit)
        *nodes, last = scope.blocks[0].nodes
        if len(body.returns) == 1 and last.op is RETURN:
            call.forward(last.inputs[0])
            return prologue + nodes
        call.forward(scope.output)
        return [*prologue, scope]

    def _arguments(
        self, call: Node, body: Body, place: Place | None, prologue: list[Node]
    ) -> list[Value] | None:
        links, scope, (callee, *operands) = self._links, body.graph.scope, call.inputs
        binding = library.bind(scope.function.args, len(operands), call.attrs["keywords"])
        if binding is None:
            return None
        made = callee.made_by(frame.FUNCTION)
        split = made.attrs["defaults"] if made else 0
        arguments = []
        for name, source in zip(scope.parameters, binding, strict=True):
            if isinstance(source, int):
                arguments.append(operands[source])
            elif isinstance(source, list):
                prologue.append(call.derive(generic.TUPLE, [operands[n] for n in source]))
                arguments.append(prologue[-1].output)
            elif made and isinstance(source.key, int) and -source.key <= split:
                arguments.append(made.inputs[split + source.key])
            elif (
                place
                and links.objects[default := links.place("default", place, source.key, name)]
                is not UNBOUND_VALUE
            ):
                arguments.append(default.value)
            else:
                if place:
                    place.expected = body
                return None
        if made:
            return arguments + made.inputs[split:]
        return arguments + [links.place("closure", place, n, name).value for n, name in enumerate(scope.free)]
