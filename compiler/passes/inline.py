"""Replaces each call whose callee is known with the callee's body."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from .. import protocols
from ..ir.context import Body, Context, Manner, Pinned, Place, Profile
from ..ir.graph import Block, Node, Value
from ..ir.op import IF, RETURN, SCOPE, Op
from ..ir.types import UNBOUND_VALUE
from ..ops import callees, frame, generators, generic, iteration, signatures, stars
from ..reasons import Reason
from . import polymorphism, recursion, wrapped_calls
from .arms import Arm
from .conditions import pin_classes
from .counted_loops import is_countable, stepped_generator
from .examples import hint_from_examples
from .flags import settle_flag
from .instantiate import instantiate
from .link import Links
from .spread_stars import only_passes_on, spread_stars

MAX_DEPTH = 16
#: Once a graph has this many nodes, the remaining calls stay calls.
MAX_NODES = 2500


_CHECKS = {
    Manner.OPERATOR: callees.AS_ANSWER,
    Manner.TRUTH: callees.AS_TRUTH,
    Manner.LENGTH: callees.AS_LENGTH,
}


def inline_calls(block: Block, links: Links) -> list[Body]:
    """Link each node and inline what that makes known. Returns the bodies that were inlined."""
    inliner = Inliner(links, sum(1 for _ in block.walk()))
    block.rewrite(inliner.visit)
    return inliner.inlined


def borrow_paths(own: Profile, body: Body, links: Links) -> None:
    """Expect of one copy of a function what its other copies did."""
    for other in filter(None, (reference() for reference in body.profiles)):
        if other.family is own.family or links.live.pools_profiles:
            own.borrow_from(other)


class Inliner:
    def __init__(self, links: Links, size: int) -> None:
        self.links, self._size = links, size
        self.inlined: list[Body] = []

    def visit(self, node: Node) -> list[Node] | None:
        if node.op is IF:
            return settle_flag(node, self.links)
        if node.op is iteration.STEP:
            return self._step(node)
        if "_comprehension" in node.attrs:
            return self._comprehension(node)
        if node.op is generic.CALL:
            if stars.has_stars(node.attrs["keywords"]):
                spread = spread_stars(node, self.links.vetoed)
                return None if spread is None else spread + (self.visit(node) or [node])
            if restated := self._restated(node):
                return restated
            if wrapped_calls.new_partial(node, self.links):
                return None
            if opened := wrapped_calls.library_partial(node, self.links):
                return opened + (self.links.link(node) or [node])
        linked = self.links.link(node)
        hint_from_examples(node, self.links)
        if pins := pin_classes(node, self.links):
            return [*pins, node]
        if linked is not None:
            split = polymorphism.split(node, self) if linked[-1] is node else None
            return linked if split is None else linked[:-1] + split
        if node.op is generic.CALL and (
            inlined := self.expand(node, node.inputs[0], node.inputs[1:], node.attrs["keywords"], Manner.CALL)
        ):
            node.forward(inlined[1])
            return inlined[0]
        return polymorphism.split(node, self)

    def _restated(self, call: Node) -> list[Node] | None:
        """Inline the function that the interpreter ran in place of `next` or a lazy builtin."""
        assert call.origin is not None
        (context, lowered), links = call.origin, self.links
        callee = links.object_of(call.inputs[0])
        if context.profile is None or lowered in context.profile.generic or call.attrs["keywords"]:
            return None
        if callee is not next and not ("_consumers" in call.attrs and generators.is_lazy(callee)):
            return None
        consumers = [context.values[value].current for value in call.attrs.get("_consumers", ())]
        consumers = [] if callee is next else consumers
        name = f"{callee.__name__}_{len(call.inputs) - 1}"
        bodies = [
            body for node, body in context.profile.callees if node is lowered and body.graph.name == name
        ]
        if not bodies or not all(generators.is_lazy(links.object_of(value)) for value in consumers):
            return None
        if not self._has_room_for(call, bodies[0]):
            return None
        for place in filter(None, map(links.sources.get, (call.inputs[0], *consumers))):
            place.expected = place.expected or Pinned(links.objects[place])
        nodes, result = self._inline(call, bodies[0], call.inputs[1:], Manner.CALL)
        call.forward(result)
        return nodes

    def _step(self, step: Node) -> list[Node] | None:
        """Inline the step of the one machine that the interpreter saw."""
        assert step.origin is not None
        profile, lowered = step.origin.context.profile, step.origin.node
        if profile is None or lowered in profile.generic or lowered in self.links.vetoed:
            return None
        bodies = {body for (node, body), seen in profile.callees.items() if node is lowered and seen.counts}
        bodies |= {body for node, body in profile.recursions if node is lowered}
        if len(bodies) != 1:
            return None
        (body,) = bodies
        recurses = self._recurses(step, body, Manner.IMPLICIT)
        if not recurses and not self._has_room_for(step, body):
            return None
        if (generator := stepped_generator(step.inputs[0], self.links)) is None:
            return None
        code = cast("Any", body).definition.code()
        nodes = [step.derive(generators.FUNCTION_OF, [generator], _code=code)]
        positions = map(code.co_freevars.index, body.graph.scope.free)
        nodes += [step.derive(callees.CLOSURE_CELL, nodes[0].outputs, position=n) for n in positions]
        cells = [node.output for node in nodes[1:]]
        if recurses:
            inlined, result = recursion.native_call(step, body, cells, self.links)
        else:
            inlined, result = self._inline(step, body, cells, Manner.IMPLICIT)
        step.op, step.inputs = generators.STEPPED, [*step.inputs, result, generator]
        return [*nodes, *inlined, step]

    def _comprehension(self, node: Node) -> list[Node] | None:
        assert node.origin is not None
        found, (context, lowered) = node.attrs["_comprehension"], node.origin
        profile, body = context.profile, self.links.live.body_of(found)
        if body is None or lowered in self.links.vetoed or not self._has_room_for(node, body):
            return None
        if profile is not None and lowered in profile.unsuited:
            seen = _profile(node, body)
            if not (seen and seen.counts):
                return None
        if node.origin.must_stay_generic:
            return None
        passed = found.passed(node.inputs[: len(found.operands)])
        iterable = passed[0]
        tests = Arm(node, self.links)
        if not is_countable(iterable, self.links):
            tests.add(callees.IS_ITERABLE, iterable, outputs=0)
        for expected, operand in zip(found.expected, node.inputs, strict=False):
            tests.require(generic.IS, operand, tests.constant(expected), _reason=Reason.UNUSUAL)
        variables = dict(zip(found.outer.variables, lowered.locals, strict=True))
        captured = [context.values[variables[name]].current for name in found.captured]
        nodes, result = self._inline(node, body, [*passed, *captured], Manner.CALL)
        node.forward(result)
        return tests.nodes + nodes

    def _callee(self, value: Value) -> tuple[Body | None, Place | None]:
        if made := value.made_by(frame.FUNCTION):
            return self.links.live.body_of(made.attrs["_code"]), None
        return self.links.function(value) or (None, None)

    def expand(
        self,
        call: Node,
        callee: Value,
        operands: Sequence[Value],
        keywords: Sequence[str],
        manner: Manner,
        tested: Body | None = None,
    ) -> tuple[list[Node], Value] | None:
        """The nodes of a call, and its result. `tested` is the body of a callee that is no place."""
        body, place = (tested, None) if tested else self._callee(callee)
        if body is None or not protocols.suits(body, manner):
            return None
        recurses = self._recurses(call, body, manner)
        if not recurses and not self._has_room_for(call, body):
            return None
        signature, is_ordered = body.graph.scope.function.args, not call.attrs.get("_unordered")
        if (binding := signatures.bind(signature, len(operands), keywords, collects=is_ordered)) is None:
            return None
        if place is not None:
            place.expected = body
        prologue = Arm(call, self.links)
        if (arguments := _arguments(prologue, callee, operands, binding, body)) is None:
            return None
        if recurses:
            nodes, result = recursion.native_call(call, body, arguments, self.links)
        else:
            nodes, result = self._inline(call, body, arguments, manner)
        return prologue.nodes + nodes, result

    def _recurses(self, call: Node, body: Body, manner: Manner) -> bool:
        if not recursion.passes_result_on(call, manner):
            return False
        if body is self.links.whole_call:
            return True
        return (body.has_loops or _is_under_way(call, body)) and recursion.can_be_subroutine(
            call, body, self.links
        )

    def _has_room_for(self, call: Node, body: Body) -> bool:
        assert call.origin is not None
        depth = 1 + sum(1 for _ in call.origin.context.callers())
        fits = depth <= MAX_DEPTH and self._size + len(body.order) <= MAX_NODES
        return fits and not _is_under_way(call, body)

    def _inline(
        self, call: Node, body: Body, arguments: list[Value], manner: Manner
    ) -> tuple[list[Node], Value]:
        assert call.origin is not None
        self._size += len(body.order)
        self.inlined.append(body)
        scope = call.derive(SCOPE, ())
        context = Context(body, call.origin, _profile(call, body), manner=manner)
        if context.profile is not None:
            borrow_paths(context.profile, body, self.links)
        scope.blocks.append(instantiate(context, arguments, scope))
        scope.blocks[0].rewrite(self.visit)
        if manner in _CHECKS:
            scope.blocks[0].rewrite(partial(_check_result, scope, _CHECKS[manner]))
        *nodes, last = scope.blocks[0].nodes
        if len(body.returns) == 1 and last.op is RETURN:
            return nodes, last.inputs[0]
        return [scope], scope.output


def _arguments(
    arm: Arm, callee: Value, operands: Sequence[Value], binding: list[signatures.Source], body: Body
) -> list[Value] | None:
    """A value for each of the body's parameters, and then its cells. None if a default is missing."""
    links, free, profile = arm.links, body.graph.scope.free, _profile(arm.node, body)
    made, place = callee.made_by(frame.FUNCTION), links.sources.get(callee)
    place = place if place and place.expected is body else None
    split = made.attrs["defaults"] if made else 0

    def default(param: Value, key: int | str) -> Value | None:
        if place:
            found = links.place("default", place, key, param.name)
            return None if links.objects[found] is UNBOUND_VALUE else found.value
        if made:
            return made.inputs[split + key] if isinstance(key, int) and -key <= split else None
        value = arm.add(callees.DEFAULT, callee, position=key).output
        value.hint = profile.types.get(param, ()) if profile else ()
        return value

    arguments = []
    for param, source in zip(body.graph.params, binding, strict=False):
        if isinstance(source, int):
            arguments.append(operands[source])
        elif isinstance(source, list):
            arguments.append(arm.add(generic.TUPLE, *(operands[n] for n in source)).output)
        elif isinstance(source, dict) and only_passes_on(body.graph, param):
            values = (operands[n] for n in source.values())
            arguments.append(arm.add(stars.COLLECTED, *values, names=(*source,)).output)
        elif isinstance(source, dict):
            parts = (part for key, n in source.items() for part in (arm.constant(key), operands[n]))
            arguments.append(arm.add(generic.DICT, *parts).output)
        elif value := default(param, source.key):
            arguments.append(value)
        else:
            return None
    if made:
        return arguments + made.inputs[split:]
    if place:
        return arguments + [links.place("closure", place, n, name).value for n, name in enumerate(free)]
    return arguments + [arm.add(callees.CLOSURE_CELL, callee, position=n).output for n in range(len(free))]


def _is_under_way(call: Node, body: Body) -> bool:
    assert call.origin is not None
    active = [at.context.body.graph.scope for at in (call.origin, *call.origin.context.callers())]
    return active.count(body.graph.scope) >= body.graph.scope.most_at_once


def _profile(call: Node, body: Body) -> Profile | None:
    assert call.origin is not None
    outer = call.origin.context.profile
    if outer is not None and body in outer.family and (body.has_loops or _is_under_way(call, body)):
        return outer.family[body]
    return outer and outer.callee(call.origin.node, body)


def _check_result(scope: Node, op: Op, node: Node) -> list[Node] | None:
    if node.op is not RETURN or node.target is not scope:
        return None
    check = node.derive(op, node.inputs, int(op is not callees.AS_ANSWER))
    node.inputs = list(check.outputs or node.inputs)
    return [check, node]
