"""Splits a node that no one set of forms can serve into arms, by what its operands hold.

So it is with `total += vector` where `total` starts as 0, and with a state that starts as a list or as ints.
Every arm has the same op, so the choice of an arm changes nothing but the types that it sees.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from ..ir import types
from ..ir.graph import Graph, Node, Value
from ..ir.op import IF, Effect, Op
from ..ir.types import Array, Atom, Number, Type
from ..native.builder import BIT, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..ops import generic
from ..ops.refinement import REFINE
from ..protocols import BINARY
from .examples import example_of
from .link import Links
from .propagate import TOO_MANY_TYPES, has_generic_form

#: Whether each operand holds one of `atoms`.
HOLD = Op("union.hold", effect=Effect.NONE)
HOLD.ignores_types = True


def _is_among(atom: Atom, atoms: Type) -> bool:
    """Whatever a later propagation may find of an array's shape."""
    return atom is not types.ANY and len(types.join(atoms, (atom,))) == len(atoms)


@HOLD.overload("*any -> bool", effect=Effect.NONE, cost=0)
def _hold(e: Emit, *_: Native) -> Reg:
    verdict = e.constant(BIT, True)
    for operand in (e.natives[value] for value in e.node.inputs):
        holds = e.constant(BIT, False)
        for atom in operand.type:
            if _is_among(atom, e.node.attrs["_atoms"]):
                holds |= operand.holds(atom)
        verdict &= holds
    return verdict


class _Held(NamedTuple):
    """What such a test proves, in the manner of a `refinement.Fact`."""

    atoms: Type
    holds: bool
    is_partial: bool = True

    def verdict(self, atom: Atom) -> bool:
        return _is_among(atom, self.atoms) == self.holds


def split_unions(graph: Graph, links: Links) -> bool:
    """Returns whether types are stale."""

    def split(node: Node) -> list[Node] | None:
        if not node.host or len(node.outputs) != 1 or not has_generic_form(node) or node.origin is None:
            return None
        if node.origin.must_stay_generic or not {"_detour", "_exit", "_is_an_arm"}.isdisjoint(node.attrs):
            return None
        return _by_operand(node, links) if node.op in BINARY else _by_dtype(node)

    return graph.body.rewrite(split)


def _by_operand(node: Node, links: Links) -> list[Node] | None:
    """One arm for an operand's arrays, and one for its numbers or its sequences."""
    pairs = list(product(*(value.type for value in node.inputs)))
    unserved = [pair for pair in pairs if node.op.select(node, pair) is None]
    is_for_sequences = unserved and all(_will_be_converted(node, *pair) for pair in unserved)
    if node.host != TOO_MANY_TYPES and not is_for_sequences:
        return None
    for position, operand in enumerate(node.inputs):
        arrays = tuple(atom for atom in operand.type if isinstance(atom, Array))
        if not 0 < len(arrays) < len(operand.type):
            continue
        arms = []
        for holds in (True, False):
            narrower = node.derive(REFINE, [operand], _facts=[_Held(arrays, holds)], _resumable=False)
            narrower.output.name, links.examples[narrower.output] = operand.name, example_of(operand, links)
            arms.append([narrower, copy := _copy(node, node.output.hint)])
            copy.inputs[position] = narrower.output
        return _choice(node, [operand], arrays, arms)
    return None


def _will_be_converted(node: Node, left: Atom, right: Atom) -> bool:
    """By `sequence_operands`, once it has an arm of its own."""
    if isinstance(left, Array):
        return types.is_list_or_tuple(right)
    return isinstance(right, Array) and types.is_list_or_tuple(left) and node.op not in generic.PLAIN


def _by_dtype(node: Node) -> list[Node] | None:
    """`np.array([a, b])` that has given both ints and floats. Each arm expects one, and checks that."""
    seen = node.output.hint
    if not node.op.name.startswith("numpy.") or [_element(x) for x in seen] != [types.FLOAT64, types.INT64]:
        return None
    from ..ops.ndarray.displays import CONVERSIONS, display_of  # They are loaded by now.

    if node.op not in CONVERSIONS or (display := display_of(node, node.inputs[0])) is None:
        return None
    arms = [_copy(node, (atom,)) for atom in reversed(seen)]
    combinations = list(product(*(value.type for value in node.inputs)))
    items = [item for item in display.items if isinstance(item, Value)]
    if not display.shape or not all(isinstance(atom, Number) for item in items for atom in item.type):
        return None
    if not all(arm.op.select(arm, atoms) for arm in arms for atoms in combinations):
        return None
    return _choice(node, items, (types.BOOL, types.INT, types.INT64), [[arm] for arm in arms])


def _element(atom: Atom) -> Number | None:
    return atom.element if isinstance(atom, Array) else None


def _copy(node: Node, hint: Type) -> Node:
    copy = node.derive(node.op, node.inputs, **node.attrs, _is_an_arm=True)
    copy.attrs["_share"] = node.attrs.get("_share", 1) / 2
    copy.output.hint = hint
    return copy


def _choice(node: Node, tested: list[Value], atoms: Type, arms: list[list[Node]]) -> list[Node]:
    test = node.derive(HOLD, tested, _atoms=atoms, _resumable=node.attrs.get("_resumable", True))
    branch = node.derive(IF, test.outputs, _resumable=False)
    for arm in arms:
        branch.add_arm(arm, arm[-1].outputs)
    node.forward(branch.output)
    return [test, branch]
