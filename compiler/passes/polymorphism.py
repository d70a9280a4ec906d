"""Splits a node by the classes and callees that the interpreter saw there, one arm for each."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from operator import is_
from typing import TYPE_CHECKING, Any

from .. import protocols
from ..ir.context import Body, Manner, Pinned
from ..ir.graph import Node, Value
from ..ir.op import CONST, IF, Op
from ..ir.types import UNBOUND_VALUE
from ..native import container_layout, functools_layout, instance_layout
from ..ops import callees, generic, instances, iteration, wrappers
from ..ops.builtin_functions import LIST, MAX, MIN, SORTED, SUM, TUPLE
from ..ops.scalar_classes import ISINSTANCE
from ..ops.sequences import FOUND, PRESENT
from ..protocols import Receiver, Role
from ..reasons import Reason
from . import wrapped_calls
from .arms import Arm, NoWay
from .examples import example_of
from .link import UNKNOWN, Links
from .members import MemberArm, asks_a_class
from .named_tuples import fields_of_replace
from .receivers import class_made, receivers_of

if TYPE_CHECKING:
    from .inline import Inliner

MAX_ARMS = 4
_ITERATING = (iteration.ITER, SUM, MIN, MAX, LIST, TUPLE, SORTED)


class _Case(MemberArm):
    """An arm, the nodes of its test, and its results."""

    test: list[Node]
    results: list[Value]

    def tested_by(self, op: Op, *operands: Value, **attrs: Any) -> None:
        self.test = [self.node.derive(op, operands, **attrs)]


def split(node: Node, inliner: Inliner) -> list[Node] | None:
    assert node.origin is not None
    links = inliner.links
    if node.op is generic.GETITEM and _may_call_factory(node, links):
        return _lookup_then_factory(node, inliner)
    if node.op in _ITERATING:
        return _as_plain_tuple(node, links)
    if not asks_a_class(node.op) or node.origin.must_stay_generic:
        return None
    if node.op is generic.CALL and links.object_of(node.inputs[0]) is super:
        return _super(node, links)
    if node.op is generic.CALL and (known := _plain_store(node, inliner) or _replacement(node, inliner)):
        return known
    through = node.inputs[0].made_by(callees.SUPER) if node.op is generic.GETATTR else None
    seen, runs = receivers_of(through or node, links)
    if not seen or not instance_layout.is_known():
        return None
    if node.op is ISINSTANCE and (len(seen) > 1 or sum(seen.values()) < runs):
        return None
    if node.op is generic.TRUTH and (plain := _plain_truth(node, links, seen)):
        return plain
    if all(receiver.role is Role.CACHE for receiver in seen):
        return _through_cache(node, inliner, [cache for r in seen if (cache := r.target()) is not None])
    cases: list[_Case] = []
    for receiver in sorted(seen, key=seen.__getitem__, reverse=True):
        if receiver.role in (Role.INSTANCE, Role.CLASS) and receiver.target() is None:
            runs -= seen[receiver]
        elif len(cases) < MAX_ARMS and (case := _case(node, inliner, receiver, through)):
            cases.append(case)
            runs -= seen[receiver]
    return _assemble(node, links, cases, complete=runs <= 0) if cases else None


def _through_cache(node: Node, inliner: Inliner, caches: list[Any]) -> list[Node] | None:
    if node.op is not generic.CALL or node.attrs["keywords"] or not container_layout.is_known():
        return None
    hit, miss = _Case(node, inliner), _Case(node, inliner)
    find, zero = node.derive(wrappers.FIND, node.inputs), node.derive_constant(0)
    hit.test = [find, zero, node.derive(generic.NE, [find.output, zero.output])]
    hit.results = hit.add(wrappers.HIT, node.inputs[0], find.output).outputs
    hit.results[0].hint = node.output.hint
    try:
        miss.results, miss.test = [wrapped_calls.own_miss(miss, caches)], [node.derive_constant(True)]
    except NoWay:
        node.attrs["_share"] = max(map(functools_layout.share_of_misses, caches), default=1.0)
        return _assemble(node, inliner.links, [hit], complete=False)
    return _assemble(node, inliner.links, [hit, miss], complete=True)


def _plain_store(call: Node, inliner: Inliner) -> list[Node] | None:
    """`object.__setattr__(self, "x", x)`, by which a frozen class initialises a new instance."""
    lookup, links = call.inputs[0].made_by(generic.GETATTR), inliner.links
    if not lookup or lookup.attrs["name"] != "__setattr__" or lookup.inputs[0] not in links.sources:
        return None
    if links.object_of(lookup.inputs[0]) is not object or len(call.inputs) != 4 or call.attrs["keywords"]:
        return None
    (thing, name, value), arm = call.inputs[1:], MemberArm(call, inliner)
    if type(name.constant) is not str or not (cls := class_made(thing, links)):
        return None
    result = arm.constant(None)
    arm.require(instances.IS_OF_CLASS, thing, arm.class_place(cls).value)
    try:
        arm.set_field(cls, thing, name.constant, value)
    except NoWay:
        return None
    links.sources[lookup.inputs[0]].expected = Pinned(object)
    lookup.op, lookup.inputs, lookup.attrs = CONST, [], {"value": object.__setattr__}
    lookup.output.constant = object.__setattr__
    call.forward(result)
    return arm.nodes


def _replacement(call: Node, inliner: Inliner) -> list[Node] | None:
    """`state._replace(x=x)`, for a named tuple."""
    binding, links = call.inputs[0].made_by(callees.BIND), inliner.links
    method = links.sources.get(binding.inputs[0]) if binding else None
    if not binding or not method or method.kind != "member" or not fields_of_replace(links.objects[method]):
        return None
    arm = MemberArm(call, inliner)
    try:
        call.forward(*arm.replaced(method, binding.inputs[1]))
    except NoWay:
        return None
    return arm.nodes


def _may_call_factory(node: Node, links: Links) -> bool:
    assert node.origin is not None
    profile, table = node.origin.context.profile, example_of(node.inputs[0], links)
    if node.origin.must_stay_generic:
        return False
    was_seen = profile is not None and node.origin.node in profile.with_factories
    return was_seen or protocols.has_python_factory(table)


def _lookup_then_factory(node: Node, inliner: Inliner) -> list[Node]:
    """A `defaultdict` is searched natively, and only a missing key is left to the host."""
    case, missing = _Case(node, inliner), node.derive_constant(UNBOUND_VALUE)
    lookup = node.derive(PRESENT, node.inputs, **node.attrs)
    case.test = [lookup, missing, node.derive(generic.IS_NOT, [lookup.output, missing.output])]
    case.results = case.add(FOUND, lookup.output).outputs
    case.results[0].hint = node.output.hint
    example = example_of(node.output, inliner.links)
    node.attrs["_detour"] = "a missing key calls the factory"
    nodes = _assemble(node, inliner.links, [case], complete=False)
    inliner.links.examples[node.output.current] = example
    return nodes


def _as_plain_tuple(node: Node, links: Links) -> list[Node] | None:
    """Going through a named tuple is going through a tuple."""
    assert node.origin is not None
    arm = Arm(node, links)
    if not node.inputs or (node.op in (MIN, MAX) and len(node.inputs) > 1):
        return None
    seen, runs = receivers_of(node, links)
    cls = next((r.target() for r, count in seen.items() if r.role is Role.INSTANCE and count >= runs), None)
    if cls is None or not issubclass(cls, tuple) or node.origin.must_stay_generic:
        return None
    try:
        for name in ("__iter__", "__len__"):
            arm.rely(cls, name, partial(is_, vars(tuple)[name]))
    except NoWay:
        return None
    arm.require(instances.IS_OF_CLASS, node.inputs[0], arm.class_place(cls).value, _reason=Reason.UNUSUAL)
    node.inputs[0] = arm.add(instances.AS_TUPLE, node.inputs[0]).output
    return [*arm.nodes, node]


def _super(call: Node, links: Links) -> list[Node] | None:
    callee, *operands = call.inputs
    assert call.origin is not None
    following = call.origin.context.body.successors[call.origin.node]
    at_once = following.op is generic.GETATTR and following.inputs == call.origin.node.outputs
    if len(operands) != 2 or call.attrs["keywords"] or call.output.name or not at_once:
        return None
    start = links.object_of(operands[0])
    if start is UNKNOWN:
        # It is a cell of a function that is no place, and most likely holds the class that the method is in.
        owner = call.origin.context.body.graph.scope.qualname.rpartition(".")[0]
        seen = filter(None, (r.target() for r in receivers_of(call, links)[0] if r.role is Role.INSTANCE))
        start = next((b for cls in seen for b in protocols.bases_of(cls) if b.__qualname__ == owner), None)
    if not protocols.is_user_class(start) or not instance_layout.is_known():
        return None
    links.sources[callee].expected = Pinned(super)
    arm = Arm(call, links)
    known = arm.class_place(start).value
    arm.require(generic.IS, operands[0], known)
    call.op, call.inputs, call.attrs = callees.SUPER, [known, operands[1]], {}
    return [*arm.nodes, call]


def _plain_truth(node: Node, links: Links, seen: dict[Receiver, float]) -> list[Node] | None:
    """As in `while link:`, where the operand is an instance or None."""
    classes, arm = [receiver.target() for receiver in seen], Arm(node, links)
    if len(classes) > 1 or classes[0] is None:
        return None
    if any(protocols.member(classes[0], name) is not UNBOUND_VALUE for name in ("__bool__", "__len__")):
        return None
    try:
        arm.rely_on_absence(classes[0], "__bool__", "__len__")
    except NoWay:
        return None
    node.forward(arm.add(instances.IS_SOMETHING, node.inputs[0], arm.class_place(classes[0]).value).output)
    return arm.nodes


def _case(node: Node, inliner: Inliner, receiver: Receiver, through: Node | None) -> _Case | None:
    position = 0 if node.op is ISINSTANCE else receiver.position
    case, thing = _Case(node, inliner), (through or node).inputs[position]
    try:
        if receiver.role in (Role.FUNCTION, Role.METHOD):
            case.results = _call(case, receiver)
            return case
        if receiver.role is Role.PARTIAL:
            case.results = _call_partial(case, receiver)
            return case
        if receiver.role is Role.CACHE:
            raise NoWay
        cls = receiver.target()
        if through is not None:
            bases, start = protocols.bases_of(cls), inliner.links.object_of(through.inputs[0])
            if start not in bases:
                raise NoWay
            case.links.expect(case.class_place(cls), _has_base_at(bases.index(start), weakref.ref(start)))
            case.results = case.from_class(cls, thing, bases.index(start) + 1)
        elif receiver.role is Role.CLASS:
            case.results = case.on_class(cls)
        elif node.op is generic.CALL and receiver.position:
            raise NoWay
        else:
            case.results = case.on_instance(cls, position)
    except NoWay:
        return None
    is_class = receiver.role is Role.CLASS
    case.tested_by(generic.IS if is_class else instances.IS_OF_CLASS, thing, case.class_place(cls).value)
    return case


def _has_base_at(position: int, base: Callable[[], Any]) -> Callable[[Any], bool]:
    return lambda cls: protocols.bases_of(cls)[position : position + 1] == (base(),)


def _call(case: _Case, receiver: Receiver) -> list[Value]:
    node, links, bound = case.node, case.links, receiver.role is Role.METHOD
    (callee, *operands), body = node.inputs, links.live.body_of(receiver.target)
    if body is None or node.op is not generic.CALL or (not bound and links.function(callee)):
        raise NoWay
    if bound and (binding := callee.made_by(callees.BIND)):
        (callee, thing), bound = binding.inputs, False
        operands.insert(0, thing)
    for option in links.options.get(callee, [callee]):
        if (known := links.function(option)) and known[0] is body:
            case.tested_by(generic.IS, callee, option)
            return case.call(known[1], operands, Manner.CALL)
    case.tested_by(callees.HAS_CODE, callee, **_code_test(receiver.target, body, bound))
    return _inline(case, callee, operands, node.attrs["keywords"], Manner.CALL, body, bound)


def _call_partial(case: _Case, receiver: Receiver) -> list[Value]:
    node, (held, inner) = case.node, receiver.target
    assert node.origin is not None
    if (body := case.links.live.body_of(inner.target)) is None or node.op is not generic.CALL:
        raise NoWay
    callee, bound, profile = node.inputs[0], inner.role is Role.METHOD, node.origin.context.profile
    test = _code_test(inner.target, body, bound)
    case.tested_by(wrappers.IS_PARTIAL, callee, count=held.count, names=held.names, **test)
    hints = profile and profile.held.get((node.origin.node, receiver))
    hints = hints or wrapped_calls.hints_of(case.links.guess(callee))
    operands, keywords = wrapped_calls.written_out(case, held, hints)
    return _inline(
        case, case.add(wrappers.PART, callee).output, operands, keywords, Manner.IMPLICIT, body, bound
    )


def _code_test(code: Any, body: Body, bound: bool) -> dict[str, Any]:
    return {"bound": bound, "_code": code, "_namespace": body.graph.scope.namespace}


def _inline(
    case: _Case,
    callee: Value,
    operands: list[Value],
    keywords: Sequence[str],
    manner: Manner,
    body: Body,
    bound: bool,
) -> list[Value]:
    if bound:
        operands.insert(0, case.add(callees.METHOD_RECEIVER, callee).output)
        callee = case.add(callees.METHOD_FUNCTION, callee).output
    if not (inlined := case.inliner.expand(case.node, callee, operands, keywords, manner, body)):
        raise NoWay
    case.nodes += inlined[0]
    return [inlined[1]]


def _assemble(node: Node, links: Links, cases: list[_Case], complete: bool) -> list[Node]:
    receivers = {case.method and case.method[1] for case in cases}
    # Binding after the merge keeps the method from being made, and tells its call which functions may come.
    shared = receivers.pop() if complete and len(receivers) == 1 else None
    for case in cases:
        if case.method is not None:
            case.results = [case.method[0] if shared else case.add(callees.BIND, *case.method).output]
    if complete:
        last = cases.pop()
        nodes = [*last.test, node.derive(instances.REQUIRE, last.test[-1].outputs, 0), *last.nodes]
        results, options = last.results, [*last.results]
    else:
        rest = node.derive(node.op, node.inputs, len(node.outputs), **node.attrs)
        for result, original in zip(rest.outputs, node.outputs, strict=True):
            result.hint = original.hint
        nodes, results, options = [rest], rest.outputs, []
    for case in reversed(cases):
        branch = node.derive(IF, case.test[-1].outputs, len(results))
        branch.add_arm(case.nodes, case.results)
        branch.add_arm(nodes, results)
        nodes, results, options = [*case.test, branch], branch.outputs, options + case.results
    if shared:
        links.options[results[0]] = options
        nodes.append(node.derive(callees.BIND, [results[0], shared]))
        results = nodes[-1].outputs
    node.forward(*results)
    return nodes
