"""Narrows a value's type where a condition has proved something of it.

`is None`, `isinstance`, `type(x) is` and truth are followed through `not`, `and` and `or`, into the arms
of an `if` and past an arm that leaves.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from operator import is_
from typing import Any

from ..ir import op as ops
from ..ir import types
from ..ir.graph import VARIES, Block, Graph, Node, Value
from ..ops import frame, generic
from ..ops.refinement import REFINE, Fact, narrowed
from ..ops.scalar_classes import ISINSTANCE
from ..ops.singletons import TYPE
from .link import Links

Facts = dict[Value, list[Fact]]
_IS_NONE = Fact((type(None),))
_SAMENESS = {generic.IS: True, generic.EQ: True, generic.IS_NOT: False, generic.NE: False}


def _is_builtin(thing: Any) -> bool:
    return type(thing) is type and bool(thing.__flags__ & types.IMMUTABLE_CLASS)


def _is_users(thing: Any) -> bool:
    return type(thing) is type and not _is_builtin(thing)


def _builtins_among(classes: Any) -> tuple[tuple[type, ...], bool] | None:
    """And whether there are others, which no builtin class inherits from."""
    classes = classes if type(classes) is tuple else (classes,)
    if not all(type(cls) is type for cls in classes):
        return None
    return tuple(filter(_is_builtin, classes)), any(map(_is_users, classes))


def _has_builtins(expected: Any, classes: Any) -> bool:
    return bool(_builtins_among(classes) == expected)


def classes_named(test: Node) -> list[Value]:
    """Those that an `isinstance` asks about."""
    display = test.inputs[1].made_by(generic.TUPLE)
    return display.inputs if display else test.inputs[1:]


def pin_classes(node: Node, links: Links) -> list[Node]:
    """Make a region rely on the classes that a test names, so that types can decide it. Gives new nodes."""
    if node.op is ISINSTANCE:
        named = classes_named(node)
        found = [one for value in named if (one := _builtins_among(links.object_of(value)))]
        if len(found) == len(named):
            for value, expected in zip(named, found, strict=True):
                if value in links.sources:
                    links.expect(links.sources[value], partial(_has_builtins, expected))
            classes = tuple(cls for builtin, _ in found for cls in builtin)
            node.attrs["_fact"] = Fact(classes, is_partial=any(others for _, others in found))
    elif node.op in _SAMENESS and node.inputs[0].made_by(TYPE):
        cls = links.object_of(node.inputs[1])
        if node.inputs[1] in links.sources and _is_builtin(cls):
            links.expect(links.sources[node.inputs[1]], partial(is_, cls))
            return [links.pin(node, 1)]
    return []


def _subject(value: Value) -> Value:
    value = value.current
    node = value.made_by(frame.BOUND) or value.made_by(REFINE)
    return _subject(node.inputs[0]) if node else value


def _proved(condition: Value, truth: bool) -> Iterator[tuple[Value, Fact]]:
    """What follows if a value is true, or false."""
    condition = _subject(condition)
    if truth:
        yield condition, _IS_NONE._replace(holds=False)
    if (node := condition.node) is None:
        return
    if node.op in (generic.NOT, generic.TRUTH):
        yield from _proved(node.inputs[0], truth == (node.op is generic.TRUTH))
    elif node.op is ISINSTANCE and "_fact" in node.attrs:
        yield node.inputs[0], node.attrs["_fact"]._replace(holds=truth)
    elif node.op in _SAMENESS:
        (left, right), holds = node.inputs, truth == _SAMENESS[node.op]
        if (asked := left.made_by(TYPE)) and _is_builtin(right.constant):
            yield asked.inputs[0], Fact((right.constant,), holds, is_exact=True)
        elif right.constant is None and node.op in (generic.IS, generic.IS_NOT):
            yield left, _IS_NONE._replace(holds=holds)
    elif node.op is ops.IF and condition.type == (types.BOOL,):
        yield from _proved_by_choice(node, node.outputs.index(condition), truth)


def _proved_by_choice(choice: Node, position: int, truth: bool) -> Iterator[tuple[Value, Fact]]:
    """This is `and` or `or`, if only one arm can give that result."""
    possible = []
    for taken, arm in zip((True, False), choice.blocks, strict=True):
        if (last := arm.nodes[-1]).op is ops.YIELD:
            given = last.inputs[position].current
            known = taken if given is choice.inputs[0] else given.constant
            possible += [(taken, last.inputs)] if known is VARIES or known is truth else []
    if len(possible) == 1:
        ((taken, yielded),) = possible
        merges = dict(zip(map(_subject, yielded), choice.outputs, strict=True))
        for value, fact in (*_proved(choice.inputs[0], taken), *_proved(yielded[position], truth)):
            yield value, fact
            if merge := merges.get(_subject(value)):
                yield merge, fact


def _knowing(facts: Facts, condition: Value, truth: bool) -> Facts:
    more = dict(facts)
    for value, fact in _proved(condition, truth):
        more[_subject(value)] = [*more.get(_subject(value), ()), fact]
    return more


def _gains(user: Node, operand: Value, facts: list[Fact]) -> bool:
    if types.union(*(narrowed(atom, facts) for atom in operand.type)) == operand.type:
        return False
    if operand.type != (types.ANY,):
        return len(operand.type) > 1
    # The guard would turn away a subclass, so it is only for an op that has no native form without it.
    assert user.origin is not None
    return bool(user.host) and not user.origin.must_stay_generic


def refine(graph: Graph) -> bool:
    """Returns whether types are stale."""
    return _refine(graph.body, {}, {})


def _refine(block: Block, facts: Facts, refined: dict[Value, Value]) -> bool:
    kept, changed = list[Node](), False
    for node in block.nodes:
        only_passes = node.op in (ops.SET_PLACE, frame.VIRTUAL, frame.BOUND, REFINE)
        for position, operand in enumerate(node.inputs if facts and not only_passes else ()):
            if not (known := facts.get(_subject(operand))) or not _gains(node, operand, known):
                continue
            if operand not in refined:
                resumable = node.attrs.get("_resumable", True)
                kept.append(node.derive(REFINE, [operand], _facts=known, _resumable=resumable))
                refined[operand], kept[-1].output.name = kept[-1].output, operand.name
            node.inputs[position], changed = refined[operand], True
        kept.append(node)
        if node.op is ops.IF:
            inside = [_knowing(facts, node.inputs[0], truth) for truth in (True, False)]
            changed |= any([_refine(*pair, {}) for pair in zip(node.blocks, inside, strict=True)])  # noqa: C419
            onward = [k for k, arm in zip(inside, node.blocks, strict=True) if arm.nodes[-1].op is ops.YIELD]
            facts, refined = (onward[0], {}) if len(onward) == 1 else (facts, refined)
        elif node.blocks:
            changed |= _refine(node.blocks[0], facts, {})
    block.nodes = kept
    return changed
