"""What flattening knows of a value that is no variable of the flat graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..ir.graph import Graph
from ..ir.types import UNBOUND_VALUE
from .flat import Unsupported, Var
from .parts import Part

#: A `flat.Var`, or one of the classes here.
Abstract = Any


@dataclass(frozen=True, eq=False)
class Const:
    value: Any


@dataclass(frozen=True, eq=False)
class Items:
    """A tuple, a named tuple or a slice; also what a list holds at one moment."""

    items: tuple[Abstract, ...]
    cls: type = tuple


@dataclass(eq=False)
class Thing:
    """A list, dict, cell or instance. What it holds is in the heap."""

    cls: type
    #: It counts the things that have been made. One from outside has 0.
    serial: int = 0
    #: For a list, the places that may have made it.
    sites: frozenset[Any] = frozenset()
    #: For one from outside: the object, its name among the guards, and its place in an argument.
    real: Any = None
    path: str = ""
    part: Part | None = None
    #: The position of the differentiated argument through which it was reached.
    argument: int | None = None


@dataclass(eq=False)
class Function:
    graph: Graph
    #: By position from the end, or by name. None if there is no such default.
    default: Callable[[Any], Abstract]
    cells: Callable[[], list[Abstract]]


class Method(NamedTuple):
    function: Abstract
    receiver: Abstract


class Builtin(NamedTuple):
    """A method of a number, an array, a container or a random generator."""

    name: str
    receiver: Abstract


@dataclass(eq=False)
class View:
    """What a dict's `keys`, `values` or `items` gives. It shows later changes."""

    name: str
    holder: Thing


class Super(NamedTuple):
    cls: type
    receiver: Abstract


@dataclass(eq=False)
class Series:
    """What a loop goes through."""

    length: Abstract
    item: Callable[[Abstract], Abstract]
    #: Its items may differ in kind.
    is_mixed: bool = False
    #: The lists that it reads.
    lists: list[Abstract] = field(default_factory=list)
    #: It is an iterator; and whether that has been used.
    is_iterator: bool = False
    is_spent: bool = False


class Conflict(NamedTuple):
    """Two ways led here with values that one variable cannot hold. That matters only if it is used."""

    reason: str


class Restart(Exception):
    """Flattening has learnt that a list must really exist, or what it holds."""


class NeedsUnrolling(Unsupported):
    """A list has grown in a branch or a loop. A short loop can be unrolled instead."""

    def __init__(self, lists: list[tuple[Thing, Items]]) -> None:
        super().__init__("a list changes its length")
        self.lists = lists


NONE, UNBOUND = Const(None), Const(UNBOUND_VALUE)
#: In a slot that nothing will read.
MISSING = Const(type("Missing", (), {})())
#: The slot that holds a list's `Items`, or a constant with the keys of anything else.
KEYS: Any = type("Keys", (), {})()


def constant(value: Any) -> Abstract:
    if value is UNBOUND_VALUE:
        return UNBOUND
    if type(value) is slice:
        return Items(tuple(map(constant, (value.start, value.stop, value.step))), slice)
    return Items(tuple(map(constant, value))) if type(value) is tuple else Const(value)


def is_none(value: Abstract) -> bool:
    return isinstance(value, Const) and value.value is None


def is_array(value: Abstract) -> bool:
    return isinstance(value, Var) and value.kind.is_array


def is_real_list(value: Abstract) -> bool:
    return isinstance(value, Var) and value.kind.is_list


def is_list(value: Abstract) -> bool:
    return is_real_list(value) or (isinstance(value, Thing) and value.cls is list)


def is_same(one: Abstract, other: Abstract) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, Const):
        first, second = one.value, other.value
        return first is second or (type(first) is type(second) in _BY_VALUE and repr(first) == repr(second))
    if isinstance(one, Items):
        same_length = one.cls is other.cls and len(one.items) == len(other.items)
        return same_length and all(map(is_same, one.items, other.items))
    return isinstance(one, Method) and all(map(is_same, one, other))


_BY_VALUE = (int, float, str, tuple)
