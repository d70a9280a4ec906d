"""What flattening asks of the session, and what it makes of cellgraph's own functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from ...compiler.frontend.lower import lower_function
from ...compiler.frontend.scope import Scope
from ...compiler.gradients.abstract import Abstract, Const, Items, Method
from ...compiler.gradients.flat import Role, Unsupported, Var
from ...compiler.gradients.flatten import Flattener
from ...compiler.gradients.parts import Part
from ...compiler.ir.graph import Graph
from ..session import Session
from . import nested, sources, structure, trees
from .entries import Transformation
from .stopping import stop_gradient
from .structure import Structure
from .tape import SelfTaping

#: `grad` and its kin, which `functions.py` adds.
MAKERS: list[Callable[..., Any]] = []


class SessionWorld:
    children_of = staticmethod(structure.children_of)
    is_plain_class = staticmethod(structure.is_plain_class)

    def __init__(self, session: Session, structures: dict[int, Structure]) -> None:
        self.session, self.structures = session, structures
        # Flattening starts again when it has learnt something, and must then meet the same nodes.
        self._defined: dict[str, Any] = {}
        self._lowered: dict[Scope, Graph] = {}

    def _inner_gradient(self, text: str, constants: dict[str, Any]) -> FunctionType:
        known = self._defined.get(text)
        if known is None or any(known.__globals__.get(name, x) is not x for name, x in constants.items()):
            _, functions = sources.define(self.session, "an inner gradient", text, constants)
            self._defined[text] = functions["gradient"]
        return self._defined[text]

    def graph_of(self, function: FunctionType) -> Graph | None:
        definition = sources.definition_of(function, self.session)
        return None if definition is None or definition.obstacle else definition.body.graph

    def lowered(self, scope: Scope) -> Graph:
        if scope not in self._lowered:
            self._lowered[scope] = lower_function(scope)
        return self._lowered[scope]

    def part_of(self, argument: int, container: Any) -> Part | None:
        return self.structures[argument].containers.get(id(container))

    def is_gradient(self, thing: Any) -> bool:
        return issubclass(type(thing), SelfTaping)

    def intrinsic(self, callee: Any) -> Callable[..., Abstract] | None:
        if type(callee) is Transformation:
            return partial(nested.differentiate, self._inner_gradient, callee)
        if any(callee is maker for maker in MAKERS):
            return partial(_gradient_function, callee.__name__)
        handler = next((handler for known, handler in _INTRINSICS if known is callee), None)
        return handler and partial(_with_one_argument, handler)


def _gradient_function(kind: str, flattener: Flattener, arguments: list[Abstract], keywords: Any) -> Abstract:
    options = [*arguments[1:], *keywords.values()]
    if not arguments or len(options) > 1 or set(keywords) - {"argnums"}:
        raise Unsupported("a call does not fit its function")
    try:
        return Method(Const(Transformation.of(kind, *map(flattener.known, options))), arguments[0])
    except TypeError as error:
        raise Unsupported(str(error)) from None


def _with_one_argument(
    handler: Any, flattener: Flattener, arguments: list[Abstract], keywords: Any
) -> Abstract:
    if len(arguments) != 1 or keywords:
        raise Unsupported("a call does not fit its function")
    return handler(flattener, *arguments)


def _stopped(flattener: Flattener, value: Abstract) -> Abstract:
    def cut(leaf: Abstract) -> Abstract:
        if not isinstance(leaf, Var):
            return leaf
        # It holds for every derivative, so an inner gradient's sweeps keep the call.
        text = f"{flattener.inputs.named(stop_gradient)}({leaf})" if flattener.block.is_inner else leaf.name
        return flattener.add(Role.COMPUTE, text, leaf.kind, shares=[leaf] * leaf.kind.is_array, is_cut=True)

    return trees.mapped(flattener, value, cut, lambda other: other)


def _named(flattener: Flattener, model: Abstract) -> Abstract:
    return flattener.new_list([Items((Const(name), leaf)) for name, leaf in trees.leaves(flattener, model)])


_INTRINSICS = ((stop_gradient, _stopped), (structure.named_parameters, _named))
