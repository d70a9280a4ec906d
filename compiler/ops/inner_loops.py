"""Borrows a ufunc's own inner loop, so that a result has NumPy's bits whichever routine NumPy chose."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..ir import types
from ..ir.types import Number
from ..native import float_status, layout, objects
from ..native.builder import BIT, F64, I64, PTR, Builder, Reg
from ..native.emit import Emit
from ..native.layout import WORD
from ..native.lockstep.gang import Gang
from ..native.lockstep.spread import spread
from ..native.values import payload_types
from ..reasons import NumPyErrors, Reason

#: Bytes between operands. Some loops change routine when two lie within a vector of each other.
_SPACING = 128
_PROBES, _BLOCK_PROBES = 16, 43
LOOP_FUNCTION = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class Signature(NamedTuple):
    """A ufunc, and the types that NumPy casts its operands to and gives back."""

    name: str
    operands: tuple[Number, ...]
    result: Number

    @property
    def steps(self) -> list[int]:
        """The strides that NumPy passes for scalars. Loops choose their routine by them."""
        return [0] * len(self.operands) + [self.result.itemsize]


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
    if not float_status.ERRORS or code not in function.types:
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
    atoms, direct = (*signature.operands, signature.result), LOOP_FUNCTION(loop.address)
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


def _probes(atom: Number, first: int) -> Any:
    return sys.modules["numpy"].array([_probe(atom, first + n) for n in range(_BLOCK_PROBES)], atom.char)


@cache
def works_on_blocks(signature: Signature) -> bool:
    """Whether the loop gives NumPy's result for an element wherever that lies, in whatever array."""
    if (loop := find(signature)) is None:
        return False
    numpy, function = sys.modules["numpy"], ufunc(signature.name)
    operands = [_probes(atom, 7 * n) for n, atom in enumerate(signature.operands)]
    ours, row = numpy.empty(_BLOCK_PROBES, signature.result.char), ctypes.c_ssize_t * (len(operands) + 1)
    arrays = (*operands, ours)
    with numpy.errstate(all="ignore"):
        addresses, strides = row(*(x.ctypes.data for x in arrays)), row(*(x.itemsize for x in arrays))
        LOOP_FUNCTION(loop.address)(addresses, row(_BLOCK_PROBES), strides, loop.data)
        in_place = [operands[0].copy(), *operands[1:]]
        theirs = [
            function(*operands),
            function(*(x.repeat(3)[::3] for x in operands)),
            numpy.array([function(*(x[n : n + 1] for x in operands))[0] for n in range(_BLOCK_PROBES)]),
            function(*in_place, out=in_place[0] if signature.result is signature.operands[0] else None),
        ]
        return all(((ours == other) | (ours != ours) & (other != other)).all() for other in theirs)


def symbols(b: Builder, signature: Signature) -> tuple[Reg, Reg]:
    """The loop, and the data to pass it."""
    loop = find(signature)
    assert loop is not None
    name = ".".join(["ufunc", signature.name, *(atom.name for atom in signature.operands)])
    return b.symbol(name, loop.address), b.symbol(f"{name}.data", loop.data) if loop.data else b.null


def invoke(
    b: Builder,
    signature: Signature,
    arguments: Sequence[tuple[Reg, int]],
    count: Reg,
    stand_in: Reg | None = None,
) -> None:
    """Call the loop, or what stands in for it, on operands and a result: each an address and a stride."""
    addresses, strides = b.variable(PTR, count=len(arguments)), b.variable(I64, count=len(arguments))
    for position, (address, stride) in enumerate(arguments):
        addresses.store(address, position * WORD)
        strides.store(b.constant(I64, stride), position * WORD)
    loop, data = (stand_in, b.null) if stand_in else symbols(b, signature)
    b.call(loop, "void", addresses, b.variable(I64, count), strides, data)


def call(e: Emit | Gang, signature: Signature, operands: Sequence[tuple[Reg, ...]]) -> tuple[Reg, ...]:
    """Run the loop on one element. Leaves the region if it raises a flag that NumPy would report."""
    if isinstance(e, Gang):
        return _call_in_lanes(e, signature, operands[0])
    return call_on_all(e, signature, [[parts] for parts in operands], [True] * len(operands))[0]


def _call_in_lanes(gang: Gang, signature: Signature, operand: tuple[Reg, ...]) -> tuple[Reg, ...]:
    if (*signature.operands, signature.result) != (types.FLOAT64,) * 2 or not works_on_blocks(signature):
        if gang.is_full:
            gang.refuse(signature.name)
        gang.lose(gang.mask)
        return tuple(map(gang.zero, payload_types(signature.result)))
    # Apart, as for scalars. Rubbish in an idle lane could send the loop down its slow path.
    memory = gang.b.variable(I64, count=_SPACING // WORD + 2 * gang.width)
    results = memory.offset(_SPACING + gang.width * WORD)
    memory.store(spread(gang.mask.select(operand[0], 0.5)).vector, align=WORD)
    gang.charge_calls(gang.width // 4)
    invoke(gang.b, signature, [(memory, WORD), (results, WORD)], gang.b.constant(I64, gang.width))
    result = gang.on_vectors(F64, f"load {gang.spelled(F64)}, {results}, align {WORD}")
    if gang.numpy_errors is not NumPyErrors.IGNORED:
        gang.exit_if(result.is_not_finite())
    return (result,)


def call_on_all(
    e: Emit, signature: Signature, operands: Sequence[Sequence[tuple[Reg, ...]]], fixed: Sequence[bool]
) -> list[tuple[Reg, ...]]:
    """The same for several elements. A `fixed` operand is one number, which the loop gets with no stride."""
    atoms, count = (*signature.operands, signature.result), len(operands[0])
    strides = [0 if same else atom.itemsize for atom, same in zip(atoms, (*fixed, False), strict=True)]
    room = _SPACING + (count - 1) * 2 * WORD
    memory = e.workspace("operands", len(atoms) * room // WORD)
    arguments = [(memory.offset(n * room), stride) for n, stride in enumerate(strides)]
    for (address, stride), numbers in zip(arguments, operands, strict=False):
        for n, parts in enumerate(numbers if stride else numbers[:1]):
            objects.store_number(address.offset(n * stride), parts)
    invoke(e, signature, arguments, e.constant(I64, count))
    results = [objects.load_number(arguments[-1][0].offset(n * strides[-1]), atoms[-1]) for n in range(count)]
    if e.numpy_errors is NumPyErrors.IGNORED:
        return results
    # Reading the flags costs as much as most loops, and a function of one double shows its errors.
    shows_errors = atoms == (types.FLOAT64,) * 2
    suspect = e.constant(BIT, not shows_errors)
    if shows_errors:
        for (result,) in results:
            suspect |= result.is_not_finite()
    # Clearing is slow and flags are sticky, so clear only to learn whether a raised one is this call's.
    with e.when(suspect), e.when(float_status.read(e).ne(0), rarely=True):
        float_status.clear(e)
        invoke(e, signature, arguments, e.constant(I64, count))
        e.exit_if(float_status.read(e).ne(0), Reason.WARNING)
    return results
