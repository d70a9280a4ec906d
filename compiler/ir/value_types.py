"""The whole type of a live value, with what its containers hold. Finding it runs none of the value's code.

An atom says only what a guard can check at once. This looks at every item, so it is for people.
"""

from __future__ import annotations

import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any

from ..fronts import is_front

#: A longer tuple is described as a list is.
_MAX_TUPLE = 16
#: Containers below this depth, and the parts of a type that would have more names than this, are `Any`.
_MAX_DEPTH, _MAX_SIZE = 32, 256
_COLLECTIONS: tuple[Any, ...] = (list, set, frozenset, deque)
#: For cellgraph's own classes, by address: what an instance holds, if that is known yet.
PARTS: dict[int, Callable[[Any], list[Any]]] = {}
# A metaclass can override the attribute, and a class can be given a name that is a subclass of `str`.
_name_of = vars(type)["__name__"].__get__


@dataclass(frozen=True, repr=False)
class ValueType:
    """Immutable. Two are equal if they read the same and name the very same classes."""

    _name: str
    _parts: tuple[ValueType, ...] = ()
    #: Comparing the classes themselves could run a metaclass's `__eq__`.
    _address: int = 0
    #: Keeps that address from being used again.
    _cls: type | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"{self._name}[{', '.join(map(repr, self._parts))}]" if self._parts else self._name

    @cached_property
    def _size(self) -> int:
        return 1 + sum(part._size for part in self._parts)

    def _with(self, parts: Iterable[ValueType]) -> ValueType:
        return ValueType(self._name, tuple(parts), self._address, self._cls)


_ANY, _NONE, _OPTIONAL, _MORE, _NO_ITEMS = map(ValueType, ("Any", "None", "Optional", "...", "()"))
#: What an empty container holds. It agrees with any type, and is `Any` if it meets none.
_NOTHING = ValueType("nothing")


def type_of(value: Any) -> ValueType:
    return _settled(_Reader().read(value, _MAX_DEPTH))


def _settled(found: ValueType) -> ValueType:
    return _ANY if found is _NOTHING else found._with(map(_settled, found._parts))


def _named(cls: type) -> ValueType:
    return ValueType(str.__str__(_name_of(cls)), (), id(cls), cls)


def _ndarray() -> Any:
    return getattr(sys.modules.get("numpy._core._multiarray_umath"), "ndarray", ())


def _element(dtype: Any) -> ValueType:
    if dtype.kind in "biufc":
        return ValueType(f"{'' if dtype.isnative else dtype.byteorder}{dtype.kind}{8 * dtype.itemsize}")
    return ValueType({"U": "str", "S": "bytes", "V": "void"}.get(dtype.kind) or dtype.name)


def _is_numpy_number(cls: type) -> bool:
    numpy: Any = sys.modules.get("numpy")
    return bool(_ndarray()) and type(cls) is type and cls in numpy.ScalarType and cls.__module__ == "numpy"


def _join(one: ValueType, other: ValueType) -> ValueType:
    if one is _NOTHING or one == other:
        return other
    if other is _NOTHING:
        return one
    plain = [_NOTHING if t is _NONE else t._parts[0] if _is_optional(t) else t for t in (one, other)]
    if plain[0] is not one or plain[1] is not other:
        joined = _join(*plain)
        return joined if joined is _ANY else _OPTIONAL._with([joined])
    if not one._address or one._address != other._address or len(one._parts) != len(other._parts):
        return _ANY
    if one._cls is not None and issubclass(one._cls, _ndarray()):
        return _ANY
    markers = [[part is _MORE or part is _NO_ITEMS for part in t._parts] for t in (one, other)]
    return one._with(map(_join, one._parts, other._parts)) if markers[0] == markers[1] else _ANY


def _is_optional(found: ValueType) -> bool:
    return found._name == _OPTIONAL._name and not found._address


class _Reader:
    def __init__(self) -> None:
        #: By address, with the container to keep it valid. One that is being read counts as `Any`.
        self._seen: dict[int, tuple[ValueType, Any]] = {}

    def read(self, value: Any, depth: int) -> ValueType:
        cls, ndarray = type(value), _ndarray()
        if value is None:
            return _NONE
        if id(cls) in PARTS:
            parts = [self.read(part, depth - 1) for part in PARTS[id(cls)](value) if depth]
            return _named(cls)._with(parts or [_NOTHING])
        if is_front(value):
            return _named(FunctionType)
        if issubclass(cls, ndarray):
            head = ValueType("array", (), id(cls), cls) if cls is ndarray else _named(cls)
            dtype, rank = ndarray.dtype.__get__(value), ndarray.ndim.__get__(value)
            return head._with([_element(dtype), ValueType(str(rank))])
        if issubclass(cls, type):
            return _named(type)._with([_named(value)])
        if not issubclass(cls, (tuple, dict, *_COLLECTIONS)):
            is_number = _is_numpy_number(cls) and value.dtype.kind in "biufc"
            return _element(value.dtype) if is_number else _named(cls)
        if id(value) not in self._seen and depth:
            self._seen[id(value)] = _ANY, value
            found = _named(cls)._with(self._contents(value, depth - 1))
            if found._size > _MAX_SIZE:
                found = found._with(part if part._size == 1 else _ANY for part in found._parts)
            self._seen[id(value)] = found, value
        return self._seen[id(value)][0] if id(value) in self._seen else _ANY

    def _contents(self, value: Any, depth: int) -> list[ValueType]:
        """The builtin's own methods read it, since a subclass may have others."""
        cls = type(value)
        if issubclass(cls, dict):
            return [self._common(list(view(value)), depth) for view in (dict.keys, dict.values)]
        if not issubclass(cls, tuple):
            base = next(base for base in _COLLECTIONS if issubclass(cls, base))
            return [self._common(list(base.__iter__(value)), depth)]
        items = list(tuple.__iter__(value))
        if len(items) > _MAX_TUPLE:
            return [self._common(items, depth), _MORE]
        return [self.read(item, depth) for item in items] or [_NO_ITEMS]

    def _common(self, items: list[Any], depth: int) -> ValueType:
        found = _NOTHING
        for item in _without_repeats(items):
            if (found := _join(found, self.read(item, depth))) is _ANY:
                break
        return found


def _one_of_each_class(items: list[Any]) -> list[Any]:
    return list(dict(zip(map(id, map(type, items)), items, strict=True)).values())


def _have_parts(items: list[Any]) -> bool:
    containers = (tuple, dict, type, _ndarray(), *_COLLECTIONS)
    return any(id(cls) in PARTS or issubclass(cls, containers) for cls in map(type, items))


def _without_repeats(items: list[Any]) -> list[Any]:
    """Most long containers hold plain things or flat tuples, and those can be told apart quickly."""
    if not _have_parts(examples := _one_of_each_class(items)):
        return examples
    if len(examples) > 1 or not issubclass(type(examples[0]), tuple):
        return items
    if _have_parts(_one_of_each_class(list(itertools.chain.from_iterable(map(tuple.__iter__, items))))):
        return items
    return list({tuple(map(id, map(type, tuple.__iter__(item)))): item for item in items}.values())
