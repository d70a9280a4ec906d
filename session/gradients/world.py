"""What flattening asks of the session, and what it makes of cellgraph's own functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from ...compiler.gradients.abstract import KEYS, Abstract, Const, Items, Thing
from ...compiler.gradients.flat import Role, Unsupported, Var
from ...compiler.gradients.flatten import Flattener
from ...compiler.gradients.parts import Part
from ...compiler.ir.graph import Graph
from ..session import Session
from . import sources, structure
from .stopping import stop_gradient
from .structure import Structure


class SessionWorld:
    children_of = staticmethod(structure.children_of)
    is_plain_class = staticmethod(structure.is_plain_class)

    def __init__(self, session: Session, structures: dict[int, Structure]) -> None:
        self.session, self.structures = session, structures

    def graph_of(self, function: FunctionType) -> Graph | None:
        definition = sources.definition_of(function, self.session)
        return None if definition is None or definition.obstacle else definition.body.graph

    def part_of(self, argument: int, container: Any) -> Part | None:
        return self.structures[argument].containers.get(id(container))

    def is_parameter(self, thing: Any) -> bool:
        return False

    def intrinsic(self, callee: Any) -> Callable[..., Abstract] | None:
        handler = next((handler for known, handler in _INTRINSICS if known is callee), None)
        return handler and partial(_with_one_argument, handler)


def _with_one_argument(
    handler: Any, flattener: Flattener, arguments: list[Abstract], keywords: Any
) -> Abstract:
    if len(arguments) != 1 or keywords:
        raise Unsupported("a call does not fit its function")
    return handler(flattener, *arguments)


def children(flattener: Flattener, value: Abstract) -> dict[Any, Abstract] | None:
    """As `structure.children_of`."""
    if isinstance(value, Thing) and value.cls is not list:
        is_open = value.cls is dict or structure.is_plain_class(value.cls)
        return {key: flattener.held(value, key) for key in flattener.keys(value)} if is_open else None
    held = flattener.items_of(flattener.usable(value))
    if isinstance(held, Var) and held.kind.is_list:
        raise Unsupported("it takes apart a list whose length varies")
    return dict(enumerate(held.items)) if isinstance(held, Items) else None


def is_leaf(value: Abstract) -> bool:
    """As `is_parameter`."""
    if isinstance(value, Const):
        return isinstance(value.value, float | np.floating)
    if not isinstance(value, Var) or not value.kind.is_numeric or not value.kind.is_inexact:
        return False
    if "c" in value.kind.letters or value.kind.optional:
        raise Unsupported("a parameter may be complex or None")
    return True


def leaves(
    flattener: Flattener, value: Abstract, name: str, seen: set[Thing]
) -> Iterator[tuple[str, Abstract]]:
    if is_leaf(value):
        yield name.removeprefix("."), value
    elif not isinstance(value, Thing) or value not in seen:
        seen |= {value} if isinstance(value, Thing) else set()
        for key, child in (children(flattener, value) or {}).items():
            fields = getattr(value.cls, "_fields", None)
            step = f"[{key!r}]" if value.cls in (list, tuple, dict) else f".{fields[key] if fields else key}"
            yield from leaves(flattener, child, name + step, seen)


def mapped(
    flattener: Flattener,
    value: Abstract,
    leaf: Callable[[Any], Any],
    other: Callable[[Any], Any],
    made: dict[Any, Any],
) -> Abstract:
    """As `Structure.around`."""
    if is_leaf(value):
        return leaf(value)
    if not any(leaves(flattener, value, "", set())):
        return other(value)
    if value in made:
        if made[value] is None:
            raise Unsupported("an argument holds itself")
        return made[value]
    made[value] = None
    parts = {
        key: mapped(flattener, child, leaf, other, made)
        for key, child in (children(flattener, value) or {}).items()
    }
    if isinstance(value, Items):
        del made[value]
        return Items(tuple(parts.values()), value.cls)
    made[value] = flattener.make(
        value.cls, {KEYS: Items(tuple(parts.values()))} if value.cls is list else parts
    )
    flattener.frozen |= {made[value]}
    return made[value]


def _stopped(flattener: Flattener, value: Abstract) -> Abstract:
    def cut(leaf: Abstract) -> Abstract:
        if not isinstance(leaf, Var):
            return leaf
        return flattener.add(Role.COMPUTE, f"{leaf}", leaf.kind, shares=[leaf] * leaf.kind.is_array)

    return mapped(flattener, value, cut, lambda other: other, {})


def _named(flattener: Flattener, model: Abstract) -> Abstract:
    return flattener.new_list(
        [Items((Const(name), leaf)) for name, leaf in leaves(flattener, model, "", set())]
    )


_INTRINSICS = ((stop_gradient, _stopped), (structure.named_parameters, _named))
