"""Types. A type is a small union of atoms, and an atom has one machine representation."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

MAX_UNION = 4
MAX_TUPLE = 8
MAX_RANK = 8
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
IMMUTABLE_CLASS = 1 << 8


class _Unbound:
    def __repr__(self) -> str:
        return "unbound"


#: The value of a variable that has none.
UNBOUND_VALUE: Any = _Unbound()


class Atom:
    """Atoms are interned, so identity is equality."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


Type = tuple[Atom, ...]


class Number(Atom):
    """A Python number, or a NumPy scalar when it has a dtype character."""

    def __init__(self, name: str, kind: str, bits: int, char: str = "") -> None:
        super().__init__(name)
        self.kind, self.bits, self.char = kind, bits, char

    @property
    def cls(self) -> type:
        if self.char:
            found: type = sys.modules["numpy"].dtype(self.char).type
            return found
        return {"b": bool, "i": int, "f": float, "c": complex}[self.kind]


class Array(Atom):
    """An exact `ndarray` in native byte order. `dense` means that its last axis has unit stride."""

    def __init__(self, element: Number, rank: int, dense: bool, writeable: bool) -> None:
        notes = "" if dense else ", strided"
        super().__init__(f"array[{element}, {rank}{notes}{'' if writeable else ', readonly'}]")
        self.element, self.rank, self.dense, self.writeable = element, rank, dense, writeable


class Instance(Atom):
    """An object of exactly this class."""

    def __init__(self, cls: type) -> None:
        super().__init__("bigint" if cls is int else cls.__name__)
        self.cls = cls


class Tuple(Instance):
    """A tuple of known length. The item types are expectations, checked when an item is read."""

    def __init__(self, items: tuple[Type, ...]) -> None:
        super().__init__(tuple)
        self.name = f"tuple[{', '.join(map(show, items))}]"
        self.items = items


array = cache(Array)
instance: Callable[[type], Instance] = cache(Instance)
tuple_of = cache(Tuple)

BOOL, INT = Number("bool", "b", 1), Number("int", "i", 64)
FLOAT, COMPLEX = Number("float", "f", 64), Number("complex", "c", 128)
NONE, ANY, UNBOUND = Atom("None"), Atom("Any"), Atom("unbound")
#: What a variable held on entry, where the region only overwrites it. Its type does not matter.
KEPT = Atom("kept")
BIGINT, LIST, STR = instance(int), instance(list), instance(str)

NUMPY_NUMBERS = {
    number.name: number
    for number in (
        Number("b8", "b", 1, "?"),
        *(Number(f"i{8 << n}", "i", 8 << n, char) for n, char in enumerate("bhil")),
        *(Number(f"u{8 << n}", "u", 8 << n, char) for n, char in enumerate("BHIL")),
        Number("f32", "f", 32, "f"),
        Number("f64", "f", 64, "d"),
        Number("c64", "c", 64, "F"),
        Number("c128", "c", 128, "D"),
    )
}
BY_CHAR = {number.char: number for number in NUMPY_NUMBERS.values()}
NEVER: Type = ()

#: Mutable classes whose instances some op handles natively all the same.
tracked_classes: set[type] = set()
_by_class: dict[int, Atom] = {id(bool): BOOL, id(float): FLOAT, id(complex): COMPLEX, id(type(None)): NONE}


def show(type_: Type) -> str:
    return " | ".join(atom.name for atom in type_) or "never"


def is_object(atom: Atom) -> bool:
    """Whether the atom is a heap object whose lifetime a program can observe."""
    return atom is ANY or isinstance(atom, Array | Instance)


def atom_of(value: Any, depth: int = 2) -> Atom:
    """Classify a live value without running any of its code."""
    cls = type(value)
    if (atom := _by_class.get(id(cls))) is not None:
        return atom
    if cls is int:
        return INT if INT64_MIN <= value <= INT64_MAX else BIGINT
    if value is UNBOUND_VALUE:
        return UNBOUND
    if cls is tuple and depth and len(value) <= MAX_TUPLE:
        return tuple_of(tuple((atom_of(item, depth - 1),) for item in value))
    if type(cls) is not type:
        return ANY
    numpy = sys.modules.get("numpy")
    if numpy is not None and cls is numpy.ndarray:
        return _array_atom(value)
    if not cls.__flags__ & IMMUTABLE_CLASS and cls not in tracked_classes:
        return ANY
    atom = instance(cls)
    if numpy is not None and issubclass(cls, numpy.generic):
        atom = BY_CHAR.get(value.dtype.char, atom)
        _by_class[id(cls)] = atom
    return atom


def _array_atom(value: Any) -> Atom:
    element = BY_CHAR.get(value.dtype.char)
    if element is None or not value.dtype.isnative or not 1 <= value.ndim <= MAX_RANK:
        return instance(type(value))
    return array(
        element, value.ndim, value.strides[-1] == value.itemsize, value.flags.num & 0x80000400 == 0x400
    )


def _merged(first: Atom, second: Atom) -> Atom | None:
    """One atom that covers both, where they share a representation."""
    if first is second:
        return first
    if isinstance(first, Array) and isinstance(second, Array):
        if (first.element, first.rank) == (second.element, second.rank):
            dense, writeable = first.dense and second.dense, first.writeable and second.writeable
            return array(first.element, first.rank, dense, writeable)
    elif isinstance(first, Tuple) and isinstance(second, Tuple) and len(first.items) == len(second.items):
        return tuple_of(tuple(map(join, first.items, second.items)))
    elif isinstance(first, Instance) and isinstance(second, Instance) and first.cls is second.cls:
        return instance(first.cls)
    return None


@cache
def join(first: Type, second: Type) -> Type:
    """The least type that covers both, or `Any` when that would be too wide to dispatch on."""
    atoms = list(first)
    for atom in second:
        for position, present in enumerate(atoms):
            if (merged := _merged(present, atom)) is not None:
                atoms[position] = merged
                break
        else:
            atoms.append(atom)
    if ANY in atoms or sum(atom not in (KEPT, UNBOUND) for atom in atoms) > MAX_UNION:
        return (ANY,)
    # Numbers come first, so that a small int is never taken for a bigint.
    return tuple(sorted(atoms, key=lambda atom: (not isinstance(atom, Number), atom.name)))


def union(*types: Type) -> Type:
    result = NEVER
    for type_ in types:
        result = join(result, type_)
    return result


def covering(atom: Atom, type_: Type) -> Atom:
    """The atom of `type_` that stands for `atom` after a join."""
    return next(member for member in type_ if member is ANY or _merged(member, atom) is not None)
