"""Passes a view from one iteration to the next as its subscripts, where only an exit would look at it.

In `for p in points`, the variable still holds the last row at the loop's head. Making an object for each row
would take many times as long as the rest of a short iteration.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

from ..ir import types
from ..ir.graph import VARIES, Block, Graph, Node, Value, ingredients, may_be_object
from ..ir.op import SET_PLACE, Build
from ..ops import frame, generic, iteration
from ..ops.self_calls import SELF_CALL
from .checkpoints import live_values
from .escape import needs_object


def carry_views_as_subscripts(graph: Graph) -> None:
    nodes = list(graph.body.walk())
    # The host could keep a variable's object, and find later that it is not the same.
    if not any(node.host or node.op is SELF_CALL for node in nodes):
        for view in filter(_is_real_view, nodes):
            _View(graph, view).carry()


def _is_real_view(node: Node) -> bool:
    if node.op not in (generic.GETITEM, iteration.AT) or node.build is not None:
        return False
    is_rebuilt = node.overload is not None and node.overload.rebuild is not None
    return is_rebuilt and [type(atom) for atom in node.output.type] == [types.Array]


def _values_at(merge: Value) -> list[Value]:
    """The parameters or the results that it is among."""
    assert merge.node is not None
    return merge.node.outputs if merge in merge.node.outputs else merge.node.blocks[0].params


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


def _either(other: Value, view: Build, is_view: Value) -> Build:
    """All in builtins, since no Python code may run while a region writes its globals back."""
    options = (
        Build(partial, [operator.getitem, Build(None, [other]), 0]),
        Build(partial, [view.function, *view.arguments]),
    )
    return Build(operator.call, [Build(operator.getitem, [Build(None, options), is_view])])


class _View:
    def __init__(self, graph: Graph, node: Node) -> None:
        assert node.overload is not None
        assert node.overload.rebuild is not None
        self._graph, self._node, self._users = graph, node, graph.body.users()
        self._recipe = node.overload.rebuild(node)
        for value in (pending := [node.output]):
            reached = (merge for user in self._users.get(value, ()) for x, merge in user.flows if x is value)
            pending += [merge for merge in dict.fromkeys(reached) if merge not in pending]
        #: The parameters and results that it may become.
        self._merges = pending[1:]
        lasting = {place.value for place in graph.places if not place.rebound}
        parts = dict.fromkeys(ingredients(self._recipe.arguments))
        #: What it is made from, and must travel with.
        self._parts = [x for x in parts if x.constant is VARIES and not x.is_virtual and x not in lasting]

    def _is_only_passed_on(self) -> bool:
        def passes_on(user: Node) -> bool:
            # The region keeps the object that a safepoint made for a global, and with that its base.
            return bool(user.flows) or (user.op is SET_PLACE and not any(map(may_be_object, self._parts)))

        readers = (user for user in self._users[self._node.output] if not passes_on(user))
        if any(needs_object(user, self._node, self._users) for user in readers):
            return False
        return all(passes_on(user) for merge in self._merges for user in self._users.get(merge, ()))

    def _has_one_holder(self) -> bool:
        """Two variables with the same view would each be given an object of their own."""
        if len({id(_values_at(merge)) for merge in self._merges}) < len(self._merges):
            return False
        own = self._node.output
        first = (merge.node for user in self._users[own] for value, merge in user.flows if value is own)
        if not all(owner and self._node in Block([], [owner]).walk() for owner in first):
            return False
        merges = set(self._merges)
        for node in self._graph.body.walk() if len(merges) > 1 else ():
            held = (
                [*live_values(node.origin), *node.places]
                if node.origin and node.attrs.get("_resumable", True)
                else []
            )
            if len(merges.intersection(ingredients(held))) > 1:
                return False
        return True

    def carry(self) -> None:
        if not (self._merges and self._is_only_passed_on() and self._has_one_holder()):
            return
        if any(types.ANY in types.join(x.type, (types.INT,)) for x in (*self._merges, *self._parts)):
            return
        constants = [self._node.derive_constant(constant) for constant in (False, True, 0)]
        no, yes, zero = (constant.output for constant in constants)
        #: Each value is now: what it holds unless it is the view, whether it is, and the view's parts.
        spread = {merge: self._spread(merge) for merge in self._merges} | {
            self._node.output: [zero, yes, *self._parts]
        }
        for node in self._graph.body.walk():
            for position, (value, merge) in enumerate(node.flows):
                if merge in spread:
                    node.inputs[position], *rest = spread.get(value) or [
                        value,
                        no,
                        *[zero] * len(self._parts),
                    ]
                    node.inputs += rest
            if node.op is SET_PLACE and node.inputs[0] in spread:
                node.inputs[0] = spread[node.inputs[0]][0]
        stand_ins = [self._replace(merge, *spread[merge]) for merge in self._merges]
        self._node.build = self._recipe
        for node in (*constants, *stand_ins):
            node.origin = None
        for node in (self._node, *stand_ins):
            node.attrs["_is_one_object"] = True
        self._graph.body.nodes[:0] = [*constants, *stand_ins]
        self._graph.body.rewrite()

    def _spread(self, merge: Value) -> list[Value]:
        other, *parts = (
            Value(merge.node, x.name, types.join(x.type, (types.INT,))) for x in (merge, *self._parts)
        )
        return [other, Value(merge.node, type=(types.BOOL,)), *parts]

    def _replace(self, merge: Value, other: Value, is_view: Value, *parts: Value) -> Node:
        values = _values_at(merge)
        values[values.index(merge)] = other
        values += [is_view, *parts]
        stand_in = self._node.derive(frame.VIRTUAL, ())
        view = _substituted(self._recipe, dict(zip(self._parts, parts, strict=True)))
        stand_in.build = _either(other, view, is_view)
        merge.replacement = stand_in.output
        return stand_in
