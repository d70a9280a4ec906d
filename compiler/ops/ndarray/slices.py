"""Views by basic indexing and by transposing. They are registers, and get an object only if they escape."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ir import types
from ...ir.graph import VARIES, Node, Value
from ...ir.op import Build, Effect
from ...ir.types import Array, Atom, Type
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.fusion.backlog import Backlog
from ...native.ndarrays import Stride, as_seen, known, times, view
from ...native.values import Native
from ...native.views import with_object
from .. import generic
from ..numbers import as_index
from ..sequences import wrapped_index
from .options import is_index

#: A slice's bound: left out, a constant, or a value.
Bound = int | Value | None


class Slice(NamedTuple):
    start: Bound = None
    stop: Bound = None
    step: Bound = None

    @property
    def picks_one(self) -> bool:
        return self in (Slice(None, 1), Slice(0, 1), Slice(-1, None))

    def of(self, extent: int | None) -> range | None:
        """The positions that it picks, if they are known."""
        bounds: list[Any] = list(self)
        return range(extent)[slice(*bounds)] if extent and Value not in map(type, bounds) else None


#: What an index does to one axis: picks a position, slices it, or for None adds one.
Step = Value | Slice | None


def _bound(value: Value) -> Bound:
    if value.constant is None or (type(value.constant) is int and abs(value.constant) < 2**62):
        return value.constant
    return value


def parse(indices: Sequence[Value | Slice], rank: int) -> list[Step] | None:
    """One step for each axis of the array and each new one. None unless this is basic indexing."""
    steps: list[Any] = []
    for index in indices:
        if isinstance(index, Slice):
            steps.append(index)
        elif made := index.made_by(generic.SLICE):
            steps.append(Slice(*map(_bound, made.inputs)))
            if steps[-1].step == 0 or not all(is_index(b) for b in steps[-1] if isinstance(b, Value)):
                return None
        elif index.constant is ... or index.type == (types.NONE,):
            steps.append(... if index.constant is ... else None)
        elif is_index(index):
            steps.append(index)
        else:
            return None
    missing = rank - sum(step is not None and step is not ... for step in steps)
    if missing < 0 or steps.count(...) > 1:
        return None
    gap = steps.index(...) if ... in steps else len(steps)
    return [*steps[:gap], *[Slice()] * missing, *steps[gap + 1 :]]


def sliced_type(array: Array, steps: Sequence[Step]) -> Array | None:
    """None where NumPy would give a scalar or an array with no axes."""
    extents, shape, kept = iter(array.shape), list[int | None](), list[bool | None]()
    for step in steps:
        extent = 1 if step is None else next(extents)
        if isinstance(step, Slice):
            shape.append(len(step.of(extent) or ()) or None)
            kept.append(step == Slice() or (False if step.step in (None, 1) else None))
        elif step is None:
            shape.append(1)
    if not 1 <= len(shape) <= types.MAX_RANK:
        return None
    # It stays packed if picks come first, then one run of rows, then whole axes.
    real = [step for step in steps if step is not None][:: -1 if array.transposed else 1]
    kept = kept[:: -1 if array.transposed else 1]
    leading = all(isinstance(step, Value) for step in real[: len(real) - len(kept)])
    last = steps[max(n for n, step in enumerate(steps) if not isinstance(step, Value))]
    return array.but(
        shape=shape,
        dense=array.dense and last is steps[-1] and isinstance(last, Slice) and last.step in (None, 1),
        transposed=array.transposed and len(kept) > 1,
        packed=array.packed and leading and None not in kept and all(kept[1:]),
    )


def _read(e: Emit, bound: Bound) -> Reg:
    return as_index(e, e.natives[bound.current]) if isinstance(bound, Value) else e.constant(I64, bound or 0)


def _clamped(e: Emit, bound: Bound, extent: Reg, lowest: Reg, highest: Reg) -> Reg:
    given = _read(e, bound)
    return (given < 0).select(
        e.intrinsic("smax", given + extent, lowest), e.intrinsic("smin", given, highest)
    )


def _run(e: Emit, part: Slice, extent: Reg) -> tuple[Reg, Reg]:
    """The start and length of a slice with no step. Stencils have dozens, so these are kept short."""
    zero, first = e.constant(I64, 0), 0 if part.start is None else part.start
    if (
        isinstance(first, int)
        and first >= 0
        and (part.stop is None or (type(part.stop) is int and part.stop < 0))
    ):
        length = Backlog.of(e).trimmed(extent, first - (part.stop or 0))
        return length.eq(0).select(0, first) if first else zero, length
    stop = extent if part.stop is None else _clamped(e, part.stop, extent, zero, extent)
    if part.start is None:
        return zero, stop
    start = _clamped(e, part.start, extent, zero, extent)
    return (stop > start).select(start, 0), e.intrinsic("smax", stop - start, zero)


def _range(e: Emit, part: Slice, extent: Reg) -> tuple[Reg, Reg, Reg]:
    """The start, length and step, as `slice.indices` gives them."""
    if part == Slice():
        return e.constant(I64, 0), extent, e.constant(I64, 1)
    if chosen := part.of(known(extent)):
        return e.constant(I64, chosen.start), e.constant(I64, len(chosen)), e.constant(I64, chosen.step)
    if part.step in (None, 1):
        return (*_run(e, part, extent), e.constant(I64, 1))
    step = _read(e, part.step)
    if known(step) is None:
        e.exit_if(step.eq(0) | step.eq(types.INT64_MIN))
    falling = step < 0
    lowest, highest = falling.select(-1, 0), falling.select(extent - 1, extent)

    def clamped(bound: Bound, default: Reg) -> Reg:
        return default if bound is None else _clamped(e, bound, extent, lowest, highest)

    start = clamped(part.start, falling.select(highest, lowest))
    stop = clamped(part.stop, falling.select(lowest, highest))
    span = falling.select(start - stop, stop - start)
    filled = span > 0
    length = filled.select((span - 1).op("udiv", falling.select(-step, step)) + 1, 0)
    return filled.select(start, 0), length, filled.select(step, 1)


def sliced(e: Emit, array: Native, steps: Sequence[Step], atom: Array) -> Native:
    data, shape, strides, axes = array.value, [], [], zip(array.shape, array.strides, strict=True)
    for step in steps:
        if step is None:
            shape.append(e.constant(I64, 1))
            strides.append(e.constant(I64, 0))
            continue
        extent, stride = next(axes)
        if isinstance(step, Value):
            data = data.offset(times(wrapped_index(e, e.natives[step.current], extent), stride))
            continue
        start, length, spacing = _range(e, step, extent)
        data = data if known(start) == 0 else data.offset(times(start, stride))
        shape.append(length)
        strides.append(times(stride, spacing))
        is_plain = type(strides[-1]) is Reg and known(strides[-1]) is None  # Lanes have their own kind.
        if step.step == -1 and is_plain and (unit := known(stride)) is not None:
            strides[-1] = Stride(strides[-1], -unit)
    return view(e, data, shape, strides, atom)


def _is_shape_fixed(steps: Sequence[Step]) -> bool:
    """Whether the extents that the interpreter saw are likely to stay: not so for `a[:i]` or `a[i:]`."""
    parts = (step for step in steps if isinstance(step, Slice))
    return all(
        isinstance(part.start, Value) == isinstance(part.stop, Value) or not _varies(part) for part in parts
    )


def _varies(part: Slice) -> bool:
    return any(
        isinstance(bound, Value) and bound.node is not None and bound.constant is VARIES for bound in part
    )


def _view_type(node: Node, array: Array, *_: Atom) -> Type | None:
    steps = parse(node.inputs[1:], array.rank)
    if steps is None or (atom := sliced_type(array, steps)) is None:
        return None
    if not node.output.hint:
        # With nothing to go by, `a[:, :1]` is taken to be a column, which broadcasts.
        kept = (step for step in steps if not isinstance(step, Value))
        atom = atom.but(
            shape=[
                1 if step is not None and step.picks_one and n is None else n
                for step, n in zip(kept, atom.shape, strict=True)
            ]
        )
    return (as_seen(node, atom) if _is_shape_fixed(steps) else atom,)


def _view_recipe(node: Node) -> Build:
    array, *indices = node.inputs
    return Build(operator.getitem, [array, Build(None, indices) if node.attrs["as_tuple"] else indices[0]])


@generic.GETITEM.overload("array, *any -> view", rule=_view_type, rebuild=_view_recipe, cost=200)
def _view(e: Emit, array: Native, *_: Native) -> Native:
    steps = parse(e.node.inputs[1:], array.atom.rank)
    assert steps is not None
    registers = (part.name for part in (array.value, *array.shape, *array.strides))
    # Lanes have no backlog.
    views, key = Backlog.of(e).views if isinstance(e, Emit) else {}, (e.result, *registers, *steps)
    if key not in views:
        views[key] = sliced(e, array, steps, e.result)
    made = views[key]
    return with_object(e, array, e.make(made.atom, made.value, *made.shape, *made.strides))


def transposed_type(array: Array) -> Array:
    if array.rank == 1:
        return array
    flips = not array.transposed and 1 not in array.shape
    return array.but(shape=array.shape[::-1], dense=False, transposed=flips)


def _attribute_type(node: Node, array: Array) -> Type | None:
    return (transposed_type(array),) if node.attrs["name"] == "T" else None


@generic.GETATTR.overload(
    "array -> view",
    rule=_attribute_type,
    rebuild=lambda node: Build(getattr, [*node.inputs, "T"]),
    effect=Effect.NONE,
    cost=80,
)
def _transpose(e: Emit, array: Native) -> Native:
    return with_object(e, array, view(e, array.value, array.shape[::-1], array.strides[::-1]))
