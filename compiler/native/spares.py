"""Allocates arrays, reusing those that the region has let die. A reused array is warm in the cache."""

from __future__ import annotations

from collections.abc import Sequence

from . import gil, layout, objects
from .builder import BIT, BYTE, I32, I64, PTR, Builder, Module, Reg
from .layout import WORD

#: The slots that an activation has for dead arrays, and after them for those that one op needs briefly.
SPARES, SCRATCH = 8, 3
#: Before an array of this many bytes is allocated the spares are freed, so that they add nothing to the peak.
_LARGE = 1 << 22
_FORTRAN, _ZEROED = 1, 2
_ALLOCATE, _RECYCLE = "cellgraph.allocate", "cellgraph.recycle"


def allocate(
    spares: Reg, dtype: Reg, itemsize: int, shape: Sequence[Reg], fortran: bool, zeroed: bool
) -> Reg:
    """A new reference, or null with an error set."""
    b = spares.builder
    extents = b.row_of(shape)
    numbers = (b.constant(I64, n) for n in (itemsize, len(shape), _FORTRAN * fortran | _ZEROED * zeroed))
    return b.call_shared(_build, _ALLOCATE, PTR, spares, dtype, extents, *numbers)


def recycle(spares: Reg, ref: Reg) -> Reg:
    """Take over the reference if it is the last one to a plain array. Gives whether it did."""
    return spares.builder.call_shared(_build, _RECYCLE, BIT, spares, ref)


def _build() -> Module:
    module = Module(effort=1, drafts=True)
    module.exports = [_ALLOCATE, _RECYCLE]
    module.define(_ALLOCATE, PTR, [PTR, PTR, PTR, I64, I64, I64], _allocate)
    module.define(_RECYCLE, BIT, [PTR, PTR], _recycle)
    return module


def _allocate(b: Builder, spares: Reg, dtype: Reg, extents: Reg, itemsize: Reg, rank: Reg, how: Reg) -> None:
    size, zeroed = b.variable(I64, itemsize), (how & _ZEROED).ne(0)
    with b.count(rank) as axis:
        size.store(size.load(I64) * extents.load(I64, axis * WORD))
    large = size.load(I64) >= _LARGE
    # The system zeroes a large block only as it is touched.
    with b.when((how & _FORTRAN).eq(0) & ~(zeroed & large)), b.count(b.constant(I64, SPARES)) as index:
        spare, unfit = spares.load(PTR, index * WORD), b.label()
        b.jump_if(spare.eq(0), unfit)
        b.jump_if(spare.load(PTR, layout.ARRAY_DTYPE).ne(dtype), unfit)
        b.jump_if(spare.load(I32, layout.ARRAY_RANK).resize(I64).ne(rank), unfit)
        stride = b.variable(I64, itemsize)
        with b.count(rank) as done:
            offset = (rank - done - 1) * WORD
            b.jump_if(
                spare.load(PTR, layout.ARRAY_SHAPE).load(I64, offset).ne(extents.load(I64, offset)), unfit
            )
            b.jump_if(spare.load(PTR, layout.ARRAY_STRIDES).load(I64, offset).ne(stride.load(I64)), unfit)
            stride.store(stride.load(I64) * extents.load(I64, offset))
        spares.store(b.null, index * WORD)
        with b.when(zeroed):
            b.fill_bytes(spare.load(PTR, layout.ARRAY_DATA), b.constant(BYTE, 0), size.load(I64))
        b.end(f"ret {spare}")
        b.start(unfit)
    gil.regain(b)
    with b.when(large), b.count(b.constant(I64, SPARES)) as index:
        b.call("Py_DecRef", "void", spares.load(PTR, index * WORD))
        spares.store(b.null, index * WORD)
    zeros, empty = (b.symbol(name, layout.numpy_api(name)) for name in ("PyArray_Zeros", "PyArray_Empty"))
    arguments = rank.resize(I32), extents, objects.incref(dtype), (how & _FORTRAN).resize(I32)
    b.end(f"ret {b.call(zeroed.select(zeros, empty), PTR, *arguments)}")


def _recycle(b: Builder, spares: Reg, ref: Reg) -> None:
    with b.when(~objects.is_last_reference(ref) | objects.class_of(ref).ne(objects.array_class(b))):
        b.end("ret i1 false")
    shared = ref.load(PTR, layout.ARRAY_BASE).ne(0) | ref.load(PTR, layout.ARRAY_WEAK_REFERENCES).ne(0)
    holds_objects = objects.holds_objects(ref)
    flags = ref.load(I32, layout.ARRAY_FLAGS) & ~layout.ARRAY_FORTRAN
    with b.when(shared | holds_objects | flags.ne(layout.ARRAY_AS_NEW)):
        b.end("ret i1 false")
    # The newest goes first, and the others move down as far as the first gap. With none, the oldest is freed.
    moving = b.variable(PTR, ref)
    with b.count(b.constant(I64, SPARES)) as index:
        displaced = spares.load(PTR, index * WORD)
        spares.store(moving.load(PTR), index * WORD)
        with b.when(displaced.eq(0)):
            b.end("ret i1 true")
        moving.store(displaced)
    gil.regain(b)
    b.call("Py_DecRef", "void", moving.load(PTR))
    b.end("ret i1 true")
