"""Passes a new object from one iteration to the next as its parts, where only an exit would need it whole.

Each parameter or result that it may become is spread into three things: what that holds otherwise, whether it
holds the new object, and the parts.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

from ..ir import types
from ..ir.graph import VARIES, Block, Graph, Node, Value, ingredients
from ..ir.op import SET_PLACE, Build
from ..ir.types import Number
from ..ops import frame
from ..ops.self_calls import SELF_CALL
from .checkpoints import live_values
from .escape import needs_object


def may_carry(graph: Graph) -> bool:
    """The host could keep a variable's object, and find later that it is not the same."""
    return not any(node.host or node.op is SELF_CALL for node in graph.body.walk())


def _values_at(merge: Value) -> list[Value]:
    """The parameters or the results that it is among."""
    assert merge.node is not None
    return merge.node.outputs if merge in merge.node.outputs else merge.node.blocks[0].params


def _unchecked(value: Value) -> Value:
    check = value.made_by(frame.BOUND)
    return _unchecked(check.inputs[0]) if check else value


def _substituted(recipe: Any, values: dict[Value, Value]) -> Any:
    if isinstance(recipe, Build):
        return Build(recipe.function, [_substituted(argument, values) for argument in recipe.arguments])
    if not isinstance(recipe, Value):
        return recipe
    value = recipe.current
    return (
        _substituted(value.node.build, values)
        if value.node and value.is_virtual
        else values.get(value, value)
    )


def _either(other: Value, new: Build, is_new: Value) -> Build:
    """All in builtins, since no Python code may run while a region writes its globals back."""
    call = [new.function, *new.arguments] if new.function else [tuple, new]
    options = Build(partial, [operator.getitem, Build(None, [other]), 0]), Build(partial, call)
    return Build(operator.call, [Build(operator.getitem, [Build(None, options), is_new])])


def _filler(value: Value) -> Any:
    """What stands for it on a path where it has no value."""
    return next((atom.cls(0) for atom in value.type if isinstance(atom, Number)), 0)


def _with_filler(value: Value) -> types.Type:
    return types.join(value.type, (types.atom_of(_filler(value)),))


class Carrier:
    """Carries the result of one node."""

    def __init__(self, graph: Graph, node: Node) -> None:
        assert node.overload is not None
        assert node.overload.rebuild is not None
        self.graph, self.node, self.users = graph, node, graph.body.users()
        self._recipe = node.overload.rebuild(node)
        for value in (pending := [node.output]):
            reached = (merge for user in self.users.get(value, ()) for x, merge in user.flows if x is value)
            pending += [merge for merge in dict.fromkeys(reached) if merge not in pending]
        #: The parameters and results that it may become.
        self.merges = pending[1:]
        lasting = {place.value for place in graph.places if not place.rebound}
        parts = dict.fromkeys(ingredients(self._recipe.arguments))
        #: What it is made from, and must travel with.
        self.parts = [x for x in parts if x.constant is VARIES and not x.is_virtual and x not in lasting]

    def passes_on(self, user: Node) -> bool:
        return bool(user.flows)

    def can_do_without_object(self, user: Node, merge: Value) -> bool:
        return self.passes_on(user)

    def redirect_users(self, spread: dict[Value, list[Value]]) -> None:
        """For those of the merges' users that do more than pass them on."""

    def _is_never_needed(self) -> bool:
        readers = (user for user in self.users[self.node.output] if not self.passes_on(user))
        if any(needs_object(user, self.node, self.users) for user in readers):
            return False
        return all(self.can_do_without_object(user, x) for x in self.merges for user in self.users.get(x, ()))

    def _has_one_holder(self) -> bool:
        """Two variables with the same one would each be given an object of their own."""
        if len({id(_values_at(merge)) for merge in self.merges}) < len(self.merges):
            return False
        own = self.node.output
        first = (merge.node for user in self.users[own] for value, merge in user.flows if value is own)
        if not all(owner and self.node in Block([], [owner]).walk() for owner in first):
            return False
        merges = set(self.merges)
        for node in self.graph.body.walk() if len(merges) > 1 else ():
            held = (
                [*live_values(node.origin), *node.places]
                if node.origin and node.attrs.get("_resumable", True)
                else []
            )
            if len(merges.intersection(map(_unchecked, ingredients(held)))) > 1:
                return False
        return True

    def carry(self) -> None:
        if not (self.merges and self._is_never_needed() and self._has_one_holder()):
            return
        # Only a named tuple is `Any` to begin with.
        widened = [*map(_with_filler, self.parts)]
        widened += [
            types.join(x.type, (types.INT,)) for x in self.merges if self.node.output.type != (types.ANY,)
        ]
        if (types.ANY,) in widened:
            return
        literals = [False, True, 0, *map(_filler, self.parts)]
        constants = [self.node.derive_constant(constant) for constant in literals]
        no, yes, zero, *fillers = (constant.output for constant in constants)
        spread = {merge: self._spread(merge) for merge in self.merges}
        self.redirect_users(spread)
        spread[self.node.output] = [zero, yes, *self.parts]
        for node in self.graph.body.walk():
            for position, (value, merge) in enumerate(node.flows):
                if merge in spread:
                    node.inputs[position], *rest = spread.get(value) or [value, no, *fillers]
                    node.inputs += rest
            if node.op is SET_PLACE and node.inputs[0] in spread:
                node.inputs[0] = spread[node.inputs[0]][0]
        stand_ins = [self._replace(merge, *spread[merge]) for merge in self.merges]
        self.node.build = self._recipe
        for node in (*constants, *stand_ins):
            node.origin = None
        for node in (self.node, *stand_ins):
            node.attrs["_is_one_object"] = True
        self.graph.body.nodes[:0] = [*constants, *stand_ins]
        self.graph.body.rewrite()

    def _spread(self, merge: Value) -> list[Value]:
        other = Value(merge.node, merge.name, types.join(merge.type, (types.INT,)))
        parts = [Value(merge.node, part.name, _with_filler(part)) for part in self.parts]
        return [other, Value(merge.node, type=(types.BOOL,)), *parts]

    def _replace(self, merge: Value, other: Value, is_new: Value, *parts: Value) -> Node:
        values = _values_at(merge)
        values[values.index(merge)] = other
        values += [is_new, *parts]
        stand_in = self.node.derive(frame.VIRTUAL, ())
        new = _substituted(self._recipe, dict(zip(self.parts, parts, strict=True)))
        stand_in.build = _either(other, new, is_new)
        merge.replacement = stand_in.output
        return stand_in
