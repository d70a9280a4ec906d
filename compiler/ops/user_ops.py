"""The two primitives that a user's op is written in: a test of an argument, and a call of a C function."""

from __future__ import annotations

import ctypes
import itertools
import math
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect
from ..ir.types import Array, Atom, Number, Type
from ..native import layout
from ..native.builder import BIT, BYTE, F32, F64, I32, I64, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from . import library
from .numbers import as_index

#: Each of these can be converted to those after it.
SCALARS = {"bool": types.BOOL, "int": types.INT, "float": types.FLOAT, "complex": types.COMPLEX}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
#: A C function is compared with its reference on so many calls.
_CHECKED_CALLS = 16
_HOLDS_GIL = 0x4


class Pattern(NamedTuple):
    scalar: Number | None = None
    converts: bool = False
    element: str = ""
    rank: int | None = None

    def admits(self, atom: Atom) -> bool:
        if self.scalar is None:
            is_array = isinstance(atom, Array) and self.rank in (None, atom.rank)
            return is_array and self.element in ("", atom.element.name)  # type: ignore[attr-defined]
        if not isinstance(found := types.INT if atom is types.BIGINT else atom, Number):
            return False
        distance = _RANKS[self.scalar.kind] - _RANKS[found.kind]
        return distance == 0 or (self.converts and distance > 0)


@cache
def pattern_of(text: str) -> Pattern:
    """From `float`, `array`, `array[f64]` or `array[f64, 2]`. After `~`, a number may need converting."""
    name, _, details = text.removeprefix("~").removesuffix("]").partition("[")
    element, _, rank = details.partition(", ")
    if name in SCALARS and not details:
        return Pattern(SCALARS[name], text.startswith("~"))
    is_rank = rank.isdecimal() and 0 < int(rank) <= types.MAX_RANK
    if name != "array" or (details and element not in types.NUMPY_NUMBERS) or (rank and not is_rank):
        raise ValueError(f"{text} is not one of {', '.join(SCALARS)}, array, array[f64] and array[f64, 2]")
    return Pattern(element=element, rank=int(rank) if rank else None)


def fits(thing: Any, pattern: str) -> bool:
    return pattern_of(pattern).admits(types.atom_of(thing, 0))


def _decided(node: Node, atom: Atom, _: Atom) -> bool | None:
    pattern = node.inputs[1].constant
    return None if atom is types.ANY or type(pattern) is not str else pattern_of(pattern).admits(atom)


FITS = library.function("cellgraph.fits", "thing, pattern, /")
library.adopt(fits, FITS)


@FITS.overload(
    "any, any -> bool",
    rule=lambda *given: None if _decided(*given) is None else (types.BOOL,),
    decide=_decided,
    effect=Effect.NONE,
    cost=300,
)
def _fits(e: Emit, thing: Native, pattern: Native) -> Reg:
    return e.constant(BIT, bool(_decided(e.node, thing.atom, pattern.atom)))


def _machine_type(c_type: Any, scalar: Number) -> str:
    code, size = getattr(c_type, "_type_", None), ctypes.sizeof(c_type) if c_type else 0
    if scalar is types.FLOAT and code in ("f", "d"):
        return F32 if code == "f" else F64
    if scalar is types.INT and code in ("i", "l", "q"):
        return I32 if size == 4 else I64
    if scalar is types.BOOL and code == "?":
        return BYTE
    raise TypeError(f"the C function has {getattr(c_type, '__name__', None)} where the schema has {scalar}")


class Foreign:
    """A C function, and the reference that it must agree with."""

    _numbers = itertools.count(1)

    def __init__(
        self, name: str, function: Any, reference: Callable[..., Any], scalars: Sequence[Number | None]
    ) -> None:
        """`scalars` has the parameters' types and then the result's."""
        if not isinstance(function, ctypes._CFuncPtr) or not function:  # type: ignore[attr-defined]
            raise TypeError(f"c_function must be a ctypes function, not {type(function).__name__!r}")
        usual = {types.BOOL: ctypes.c_bool, types.INT: ctypes.c_int64, types.FLOAT: ctypes.c_double}
        self.scalars: list[Number] = [scalar for scalar in scalars if scalar in usual]
        if len(self.scalars) < len(scalars):
            raise TypeError("an op with a C function may take and give only bool, int and float")
        c_types: list[Any] = [usual[scalar] for scalar in self.scalars]
        if function.argtypes is not None:
            c_types = [*function.argtypes, function.restype]
        elif function.restype is not ctypes.c_int or self.scalars[-1] is types.INT:
            c_types[-1] = function.restype
        if len(c_types) != len(scalars):
            raise TypeError(
                f"the C function has {len(c_types) - 1} arguments, and the schema {len(scalars) - 1}"
            )
        self.machine_types = list(map(_machine_type, c_types, self.scalars))
        self.function, self.address = function, ctypes.cast(function, ctypes.c_void_p).value or 0
        self.holds_gil, self.reference = bool(function._flags_ & _HOLDS_GIL), reference
        self._direct = ctypes.PYFUNCTYPE(c_types[-1], *c_types[:-1])(self.address)
        self.name, self.key = name, f"{name}_{next(self._numbers)}"
        #: Native code reads this byte.
        self.distrusted, self._checks_left = bytearray(1), _CHECKED_CALLS
        _FOREIGN[self.key] = self

    def compare(self, arguments: Sequence[Any], expected: Any) -> None:
        """Only on arguments that native code would pass, and where it would keep the result."""
        if self._checks_left <= 0 or not fits(expected, f"~{self.scalars[-1]}"):
            return
        limits = (2 ** (31 if machine == I32 else 63) for machine in self.machine_types)
        if any(
            type(x) is int and not -limit <= x < limit for x, limit in zip(arguments, limits, strict=False)
        ):
            return
        self._checks_left -= 1
        found, expected = self._direct(*arguments), self.scalars[-1].cls(expected)
        if math.isfinite(found) and repr(found) != repr(expected):
            self.distrusted[0], self._checks_left = True, 0
            given = f"{self.name}({', '.join(map(repr, arguments))})"
            message = f"{given} is {found!r} in C but {expected!r} by its reference, so C will not be used"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


_FOREIGN: weakref.WeakValueDictionary[str, Foreign] = weakref.WeakValueDictionary()


def c_call(key: str, /, *arguments: Any) -> Any:
    foreign = _FOREIGN[key]
    result = foreign.reference(*arguments)
    foreign.compare(arguments, result)
    return result


def _result_type(node: Node, _: Atom, *atoms: Atom) -> Type | None:
    foreign = _FOREIGN.get(node.inputs[0].constant)
    is_usable = foreign and not foreign.distrusted[0] and [*atoms] == foreign.scalars[:-1]
    return (foreign.scalars[-1],) if foreign and is_usable else None


C_CALL = library.function("cellgraph.c_call", "key, /, *arguments")
library.adopt(c_call, C_CALL)


@C_CALL.overload("any, *number -> number", rule=_result_type, cost=1000)
def _call(e: Emit, key: Native, *operands: Native) -> Reg:
    foreign, arguments = _FOREIGN[key.constant], []
    # A later check may fail, and a region must keep the library loaded.
    e.exit_if(e.object(foreign.distrusted).load(PTR, layout.BYTE_ARRAY_DATA).load(BYTE).ne(0))
    e.object(foreign.function)
    for operand, machine in zip(operands, foreign.machine_types, strict=False):
        if machine == I32:
            e.exit_if((as_index(e, operand) + 2**31).compare("uge", 2**32))
        arguments.append(operand.value.resize(I32 if machine == BYTE else machine))
    name = f"foreign.{'locked' if foreign.holds_gil else 'unlocked'}.{foreign.key.rpartition('_')[2]}"
    result = e.call(name, foreign.machine_types[-1], *arguments, address=foreign.address)
    if result.is_float:
        e.exit_if(result.is_not_finite())  # The reference may raise or warn there.
        return result.resize(F64)
    return result.ne(0) if result.type == BYTE else result.resize(I64, signed=True)
