"""Borrows a ufunc's own inner loop, so that a result has NumPy's bits whichever routine NumPy chose."""

from __future__ import annotations

import ctypes
import platform
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..ir import types
from ..ir.types import Number
from ..native import layout, objects
from ..native.builder import BIT, I32, I64, PTR, Reg
from ..native.emit import Emit
from ..native.layout import WORD
from ..reasons import NumPyErrors, Reason
from .numbers import c_function

#: C's `FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW`.
ERROR_FLAGS = {"x86_64": 0b1101, "aarch64": 0b111, "arm64": 0b111}.get(platform.machine())
#: Bytes between operands. Some loops change routine when two lie within a vector of each other.
_SPACING = 128
_PROBES = 16
_LOOP = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class Signature(NamedTuple):
    """A ufunc, and the types that NumPy casts its operands to and gives back."""

    name: str
    operands: tuple[Number, ...]
    result: Number

    @property
    def steps(self) -> list[int]:
        """The strides that NumPy passes for scalars. Loops choose their routine by them."""
        return [0] * len(self.operands) + [max(self.result.bits // 8, 1)]


class Loop(NamedTuple):
    address: int
    data: int


def ufunc(name: str) -> Any:
    return vars(sys.modules["numpy._core._multiarray_umath"])[name]


@cache
def resolve(name: str, *atoms: Number) -> Signature | None:
    """How NumPy promotes these scalars. None if it refuses, or picks a type that has no atom."""
    dtype = sys.modules["numpy"].dtype
    given = [dtype(atom.cls) if atom.char or atom.kind == "b" else atom.cls for atom in atoms]
    try:
        chosen = ufunc(name).resolve_dtypes((*given, None))
        *operands, result = (types.BY_CHAR[member.char] for member in chosen)
    except (TypeError, KeyError):
        return None
    return Signature(name, tuple(operands), result)


def look_up(function: Any, code: str) -> Loop | None:
    """A ufunc's loop for types such as `"dd->d"`, not yet checked."""
    layout.check_ufunc()
    if ERROR_FLAGS is None or code not in function.types:
        return None
    offset = function.types.index(code) * WORD
    tables = (layout.word_at(id(function) + field) for field in (layout.UFUNC_LOOPS, layout.UFUNC_DATA))
    loop = Loop(*(table and layout.word_at(table + offset) for table in tables))
    return loop if loop.address else None


@cache
def find(signature: Signature) -> Loop | None:
    """The loop, if calling it directly agrees with calling the ufunc."""
    code = f"{''.join(atom.char for atom in signature.operands)}->{signature.result.char}"
    loop = look_up(ufunc(signature.name), code)
    return loop if loop is not None and _agrees(loop, signature) else None


def _probe(atom: Number, number: int) -> Any:
    fraction = number * 0.6180339887498949 % 1
    real = fraction * (1, 9)[number % 2] + 0.01
    return atom.cls({"b": number % 2, "f": real, "c": complex(real, fraction - 0.4)}.get(atom.kind, real + 1))


def _caller(loop: Loop, signature: Signature, descending: bool) -> Callable[[list[Any]], Any]:
    """The loop as a function of scalars, with its operands at rising or falling addresses."""
    atoms, direct = (*signature.operands, signature.result), _LOOP(loop.address)
    memory, row = ctypes.create_string_buffer(_SPACING * len(atoms)), ctypes.c_ssize_t * len(atoms)
    offsets = sorted(range(0, len(memory), _SPACING), reverse=descending)
    view = sys.modules["numpy"].frombuffer
    cells = [view(memory, atom.char, 1, offset) for atom, offset in zip(atoms, offsets, strict=True)]
    arguments = row(*(ctypes.addressof(memory) + n for n in offsets)), row(1), row(*signature.steps)

    def run(operands: list[Any]) -> Any:
        for cell, operand in zip(cells, operands, strict=False):
            cell[0] = operand
        direct(*arguments, loop.data)
        return cells[-1].item()

    return run


def _agrees(loop: Loop, signature: Signature) -> bool:
    # The rounding of some loops, such as complex `square`, depends on where their operands lie.
    function, callers = ufunc(signature.name), [_caller(loop, signature, way) for way in (False, True)]
    with sys.modules["numpy"].errstate(all="ignore"):
        for trial in range(_PROBES):
            operands = [_probe(atom, trial + 7 * n) for n, atom in enumerate(signature.operands)]
            theirs = function(*operands).item()
            for ours in (run(operands) for run in callers):
                if ours != theirs and (ours == ours or theirs == theirs):
                    return False
    return True


def _flags(e: Emit, routine: str) -> Reg:
    assert ERROR_FLAGS is not None
    return e.call(f"libm.{routine}", I32, e.constant(I32, ERROR_FLAGS), address=c_function(routine))


def call(e: Emit, signature: Signature, operands: Sequence[tuple[Reg, ...]]) -> tuple[Reg, ...]:
    """Run the loop on one element. Leaves the region if it raises a flag that NumPy would report."""
    loop, steps = find(signature), signature.steps
    assert loop is not None
    memory = e.variable(I64, count=len(steps) * _SPACING // WORD)
    addresses, strides = e.variable(PTR, count=len(steps)), e.variable(I64, count=len(steps))
    for position, step in enumerate(steps):
        addresses.store(memory.offset(position * _SPACING), position * WORD)
        strides.store(e.constant(I64, step), position * WORD)
    for position, parts in enumerate(operands):
        objects.store_number(memory.offset(position * _SPACING), parts)
    name = ".".join(["ufunc", signature.name, *(atom.name for atom in signature.operands)])
    data = e.symbol(f"{name}.data", loop.data) if loop.data else e.null
    arguments = (addresses, e.variable(I64, 1), strides, data)
    e.call(name, "void", *arguments, address=loop.address)
    result = objects.load_number(memory.offset(len(operands) * _SPACING), signature.result)
    if e.numpy_errors is NumPyErrors.IGNORED:
        return result
    # Reading the flags costs as much as most loops, and a function of one double shows its errors.
    shows_errors = (*signature.operands, signature.result) == (types.NUMPY_NUMBERS["f64"],) * 2
    suspect = result[0].is_not_finite() if shows_errors else e.constant(BIT, True)
    # Clearing is slow and flags are sticky, so clear only to learn whether a raised one is this call's.
    with e.when(suspect), e.when(_flags(e, "fetestexcept").ne(0), rarely=True):
        _flags(e, "feclearexcept")
        e.call(name, "void", *arguments)
        e.exit_if(_flags(e, "fetestexcept").ne(0), Reason.WARNING)
    return result
