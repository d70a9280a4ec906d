"""Builtins that flattening inlines. The tape has no need of these, since they only pass objects on."""

from __future__ import annotations

from typing import Any


def gathered(items: Any) -> list[Any]:
    found = []
    for item in items:
        found.append(item)
    return found


def extended(target: Any, items: Any) -> None:
    for item in items:
        target.append(item)


def _candidates(operands: tuple[Any, ...]) -> Any:
    return operands if len(operands) > 1 else gathered(operands[0])


def largest(*operands: Any) -> Any:
    items = _candidates(operands)
    best = items[0]
    for item in items[1:]:
        if item > best:
            best = item
    return best


def smallest(*operands: Any) -> Any:
    items = _candidates(operands)
    best = items[0]
    for item in items[1:]:
        if item < best:
            best = item
    return best


def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


INLINED = {"list": gathered, "max": largest, "min": smallest, "any": any_of, "all": all_of}
