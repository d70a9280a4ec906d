"""As `structure.py`, for the values that flattening knows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...compiler.gradients.abstract import KEYS, Abstract, Const, Items, Thing, is_real_list
from ...compiler.gradients.flat import Unsupported, Var
from ...compiler.gradients.flatten import Flattener
from . import structure


def children(flattener: Flattener, value: Abstract) -> dict[Any, Abstract] | None:
    if isinstance(value, Thing) and value.cls is not list:
        is_open = value.cls is dict or structure.is_plain_class(value.cls)
        return {key: flattener.held(value, key) for key in flattener.keys(value)} if is_open else None
    held = flattener.items_of(flattener.usable(value))
    if is_real_list(held):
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


def leaves(flattener: Flattener, whole: Abstract) -> Iterator[tuple[str, Abstract]]:
    """As `named_parameters`."""
    seen: set[Thing] = set()

    def visit(value: Abstract, name: str) -> Iterator[tuple[str, Abstract]]:
        if is_leaf(value):
            yield name.removeprefix("."), value
            return
        if isinstance(value, Thing):
            if value in seen:
                return
            seen.add(value)
        for key, child in (children(flattener, value) or {}).items():
            fields = getattr(value.cls, "_fields", None)
            step = f"[{key!r}]" if value.cls in (list, tuple, dict) else f".{fields[key] if fields else key}"
            yield from visit(child, name + step)

    return visit(whole, "")


def has_leaves(flattener: Flattener, value: Abstract) -> bool:
    return any(leaves(flattener, value))


def mapped(
    flattener: Flattener, whole: Abstract, leaf: Callable[[Any], Any], other: Callable[[Any], Any]
) -> Abstract:
    """As `Structure.around`."""
    made: dict[Abstract, Thing | None] = {}

    def visit(value: Abstract) -> Abstract:
        if is_leaf(value):
            return leaf(value)
        if not has_leaves(flattener, value):
            return other(value)
        if value in made:
            if made[value] is None:
                raise Unsupported("an argument holds itself")
            return made[value]
        made[value] = None
        parts = {key: visit(child) for key, child in (children(flattener, value) or {}).items()}
        if isinstance(value, Items):
            del made[value]
            return Items(tuple(parts.values()), value.cls)
        contents = {KEYS: Items(tuple(parts.values()))} if value.cls is list else parts
        made[value] = thing = flattener.make(value.cls, contents)
        flattener.frozen |= {thing}
        return thing

    return visit(whole)


def read_whole(flattener: Flattener, value: Abstract, seen: set[Thing]) -> None:
    """Guard all of an argument, since its gradient has a place for each parameter, used or not."""
    if isinstance(value, Thing):
        if value in seen or (value.part is None and not isinstance(value.real, list | dict)):
            return
        seen.add(value)
        if value.cls not in (list, dict) and isinstance(value.real, list | dict):
            raise Unsupported("an argument has a subclass of list or dict")
    for child in (children(flattener, value) or {}).values():
        read_whole(flattener, child, seen)
