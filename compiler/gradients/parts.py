"""One part of an argument that is differentiated."""

from __future__ import annotations

from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any

import numpy as np


def is_parameter(thing: Any) -> bool:
    """Whether it is a real float, or a plain array of them."""
    return thing.dtype.kind == "f" if type(thing) is np.ndarray else isinstance(thing, float | np.floating)


def slot_names(cls: type) -> list[str]:
    members = (item for base in cls.__mro__[::-1] for item in vars(base).items())
    return [name for name, member in members if type(member) is MemberDescriptorType and name != "__dict__"]


@dataclass(eq=False, slots=True)
class Part:
    thing: Any
    #: The first container in which it was met, and its index, key or attribute there.
    parent: Part | None
    key: Any
    #: None for a parameter, and for what is not looked into.
    children: dict[Any, Part] | None = None
    holds_parameters: bool = False
    #: A parameter's number in its argument.
    position: int = -1

    @property
    def name(self) -> str:
        if self.parent is None:
            return ""
        holder = self.parent.thing
        if isinstance(holder, list | tuple | dict) and not hasattr(holder, "_fields"):
            return f"{self.parent.name}[{self.key!r}]"
        field = holder._fields[self.key] if isinstance(holder, tuple) else self.key  # type: ignore[attr-defined]
        return f"{self.parent.name}.{field}".removeprefix(".")
