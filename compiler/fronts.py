"""Callables that stand in front of a plain function. Graphs see through them."""

from __future__ import annotations

from types import MethodType
from typing import Any


class Front:
    """Calling it has the results and effects of calling `function`, wherever that accepts the arguments."""

    __slots__ = ("function",)
    function: Any
    __call__: Any

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


#: Where a front keeps its function, for native code to watch.
FUNCTION_OFFSET = object.__basicsize__


def is_front(thing: Any) -> bool:
    """Unlike `isinstance`, this asks the object nothing."""
    return issubclass(type(thing), Front)


def behind(thing: Any) -> Any:
    """The function or method that a front stands for. Anything else comes back as it is."""
    if type(thing) is MethodType and is_front(thing.__func__):
        return MethodType(thing.__func__.function, thing.__self__)  # type: ignore[attr-defined]
    return thing.function if is_front(thing) else thing
