"""Types. A type is a small union of atoms, and an atom has one machine representation."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

MAX_UNION = 4
MAX_TUPLE = 8
MAX_RANK = 8
#: A tiny array has at most this many elements, and this many along one axis. Its type has its shape.
MAX_TINY, MAX_TINY_EXTENT = 36, 16
#: The type of any other array has only its short extents: up to these, on the last axis and on the rest.
MAX_KNOWN_LAST_EXTENT, MAX_KNOWN_EXTENT = 8, 4
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
IMMUTABLE_CLASS = 1 << 8


class _Unbound:
    def __repr__(self) -> str:
        return "unbound"


#: The value of a variable that has none.
UNBOUND_VALUE: Any = _Unbound()
#: What a loop's step gives at the end.
DONE_VALUE: Any = type("Done", (), {"__repr__": lambda _: "done"})()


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
    def itemsize(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def cls(self) -> type:
        if self.char:
            found: type = sys.modules["numpy"].dtype(self.char).type
            return found
        return {"b": bool, "i": int, "f": float, "c": complex}[self.kind]


Shape = tuple[int | None, ...]


class Array(Atom):
    """An exact `ndarray` in native byte order. Make one with `array`.

    The known extents of `shape` hold, and so does `dense`: that the last axis has unit stride.
    `transposed` (its strides rise, as in Fortran order) and `packed` (it has no gaps) are only
    expected. An op that relies on them checks them.
    """

    def __init__(
        self, element: Number, shape: Shape, dense: bool, writeable: bool, transposed: bool, packed: bool
    ) -> None:
        extents = ", ".join("?" if extent is None else str(extent) for extent in shape)
        size = f"({extents}{',' * (len(shape) == 1)})" if any(shape) else len(shape)
        order = ", transposed" if transposed else "" if dense else ", strided"
        super().__init__(f"array[{element}, {size}{order}{'' if writeable else ', readonly'}]")
        self.element, self.shape, self.rank, self.writeable = element, shape, len(shape), writeable
        self.dense, self.transposed, self.packed = dense, transposed, packed
        #: The number of elements of a tiny array; 0 for any other.
        self.tiny_size = _tiny_size(shape)

    def but(self, **changes: Any) -> Array:
        fields = ("element", "shape", "dense", "writeable", "transposed", "packed")
        return array(**{name: getattr(self, name) for name in fields} | changes)


def _tiny_size(shape: Sequence[int | None]) -> int:
    size = math.prod(extent if extent and extent <= MAX_TINY_EXTENT else 0 for extent in shape)
    return size if size <= MAX_TINY else 0


_interned_array = cache(Array)


def array(
    element: Number,
    shape: Sequence[int | None],
    *,
    dense: bool = True,
    writeable: bool = True,
    transposed: bool = False,
    packed: bool = True,
) -> Array:
    """By default, a new array in C order. Long extents are forgotten, so that one code serves all sizes."""
    if not _tiny_size(shape):
        limits = [MAX_KNOWN_EXTENT] * (len(shape) - 1) + [MAX_KNOWN_LAST_EXTENT]
        shape = [n if n and n <= limit else None for n, limit in zip(shape, limits, strict=True)]
    transposed = transposed and len(shape) > 1
    return _interned_array(element, tuple(shape), dense and not transposed, writeable, transposed, packed)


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


class ObjectVector(Instance):
    """An `ndarray` that is expected to have one dimension of objects. That is checked at each use."""

    def __init__(self, cls: type) -> None:
        super().__init__(cls)
        self.name = "array[object, 1]"


instance: Callable[[type], Instance] = cache(Instance)
_object_vector = cache(ObjectVector)
tuple_of = cache(Tuple)

BOOL, INT = Number("bool", "b", 1), Number("int", "i", 64)
FLOAT, COMPLEX = Number("float", "f", 64), Number("complex", "c", 128)
NONE, ANY, UNBOUND = Atom("None"), Atom("Any"), Atom("unbound")
#: What a variable held on entry, where the region only overwrites it. Its type does not matter.
KEPT, DONE = Atom("kept"), Atom("done")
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
INT64, FLOAT64 = NUMPY_NUMBERS["i64"], NUMPY_NUMBERS["f64"]
BY_CHAR = {number.char: number for number in NUMPY_NUMBERS.values()}
NEVER: Type = ()

#: Mutable classes whose instances some op handles natively all the same.
tracked_classes: set[type] = set()
_by_class: dict[int, Atom] = {id(bool): BOOL, id(float): FLOAT, id(complex): COMPLEX, id(type(None)): NONE}
_by_class[id(type(DONE_VALUE))] = DONE


def show(type_: Type) -> str:
    return " | ".join(atom.name for atom in type_) or "never"


def is_object(atom: Atom) -> bool:
    """Whether the atom is a heap object whose lifetime a program can observe."""
    return atom is ANY or isinstance(atom, Array | Instance)


def is_list_or_tuple(atom: Atom) -> bool:
    return isinstance(atom, Instance) and atom.cls in (list, tuple)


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


def is_numeric_array(value: Any) -> bool:
    """Whether its atom would be an `Array`."""
    numpy = sys.modules.get("numpy")
    if numpy is None or type(value) is not numpy.ndarray:
        return False
    return value.dtype.char in BY_CHAR and value.dtype.isnative and 1 <= value.ndim <= MAX_RANK


def _array_atom(value: Any) -> Atom:
    if not is_numeric_array(value):
        return (_object_vector if (value.dtype.char, value.ndim) == ("O", 1) else instance)(type(value))
    flags, strides = value.flags.num, value.strides
    dense = strides[-1] == value.itemsize
    return array(
        BY_CHAR[value.dtype.char],
        value.shape,
        dense=dense,
        writeable=flags & 0x80000400 == 0x400,
        transposed=not dense and 0 < abs(strides[0]) < abs(strides[-1]) and min(value.shape) > 1,
        packed=bool(flags & 3),
    )


def common_shape(first: Shape, second: Shape) -> Shape:
    return tuple(one if one == other else None for one, other in zip(first, second, strict=True))


def without_shapes(atom: Atom) -> Atom:
    if isinstance(atom, Tuple):
        return tuple_of(tuple(tuple(map(without_shapes, item)) for item in atom.items))
    return atom.but(shape=(None,) * atom.rank) if isinstance(atom, Array) else atom


def _merged(first: Atom, second: Atom) -> Atom | None:
    """One atom that covers both, where they share a representation."""
    if first is second:
        return first
    if isinstance(first, Array) and isinstance(second, Array):
        if (first.element, first.rank) == (second.element, second.rank):
            traits = ("dense", "writeable", "transposed", "packed")
            shared = {name: getattr(first, name) and getattr(second, name) for name in traits}
            return array(first.element, common_shape(first.shape, second.shape), **shared)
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
    if ANY in atoms or sum(atom not in (KEPT, UNBOUND, DONE) for atom in atoms) > MAX_UNION:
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
