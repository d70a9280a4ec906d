"""`np.pad`, with widths and a mode that are written in the call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import Array, Atom, Type
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.terms import Axis, Load, Scalar, Term
from ...native.ndarrays import address_of, is_packed, new_array, size_of
from ...native.values import Native
from .. import library
from ..numbers import as_index, converted
from .displays import display_of
from .options import is_signed_index

#: For each mode: the step through the source, and how far inside the array the source of a margin begins.
_MIRRORS = {"edge": (0, 0), "symmetric": (-1, 0), "reflect": (-1, 1), "wrap": (1, 0)}
_MAX_WIDTH = 1 << 30
Width = int | Value


def _width(item: Any) -> Width | None:
    if isinstance(item, Value) and type(item.constant) is not int:
        return item if is_signed_index(item) else None  # NumPy refuses unsigned ones.
    width = item.constant if isinstance(item, Value) else item
    return width if type(width) is int and 0 <= width <= _MAX_WIDTH else None


def _widths(node: Node, rank: int) -> list[tuple[Width, Width]] | None:
    """Before and after each axis."""
    display = display_of(node, node.inputs[1])
    if display is None or len(display.shape) > 2:
        return None
    rows, columns = (1, 1, *display.shape)[-2:]
    widths = [width for item in display.items if (width := _width(item)) is not None]
    if rows not in (1, rank) or columns > 2 or len(widths) < len(display.items):
        return None
    return list(zip(widths[::columns], widths[columns - 1 :: columns], strict=True)) * (rank // rows)


def _padded_type(node: Node, array: Array, width: Atom, mode: Atom, *fill: Atom) -> Type | None:
    widths, name = _widths(node, array.rank), node.inputs[2].constant
    if widths is None or array.transposed or not (name == "constant" or (name in _MIRRORS and not fill)):
        return None
    # The constant goes by way of an array of its own, so only a cast that is the same both ways will do.
    if fill and not (array.element.name == "f64" or _is_small_count(node.inputs[3].constant)):
        return None
    shape = [
        extent + before + after if extent and isinstance(before, int) and isinstance(after, int) else None
        for extent, (before, after) in zip(array.shape, widths, strict=True)
    ]
    return (types.array(array.element, shape),)


def _is_small_count(constant: Any) -> bool:
    return type(constant) is int and 0 <= constant < 128


def _read(e: Emit, width: Width) -> Reg:
    if isinstance(width, int):
        return e.constant(I64, width)
    number = as_index(e, e.natives[width.current])
    e.exit_if(number.compare("ugt", _MAX_WIDTH))
    return number


def _window(result: Native, corner: Sequence[Reg], axis: int = 0, step: int = 1) -> Load:
    """The result from a corner on, at some step along one axis."""
    strides: list[Reg | None] = list(result.strides)
    if step != 1:
        strides[axis] = -result.strides[axis] if step else None
    return Load(result.atom.element, address_of(result, corner), tuple(map(Axis, strides)))


def _pad(e: Emit, array: Native, width: Native, mode: Native, *fill: Native) -> Native:
    given, element, zero = _widths(e.node, array.atom.rank), array.atom.element, e.constant(I64, 0)
    assert given is not None
    widths = [(_read(e, before), _read(e, after)) for before, after in given]
    # An array that is packed only in Fortran order gives a result in that order.
    e.exit_if(size_of(array.shape).eq(0) | is_packed(array, transposed=True) & ~is_packed(array))
    step, inset = _MIRRORS.get(mode.constant, (0, 0))
    for extent, pair in zip(array.shape, widths, strict=True) if step else ():
        e.exit_if((pair[0] + inset > extent) | (pair[1] + inset > extent))
    constant: Term | None = None
    if mode.constant == "constant":
        constant = Scalar(element, converted(e, fill[0] if fill else e.make(types.INT, zero), element))
    result = new_array(e, [extent + a + b for extent, (a, b) in zip(array.shape, widths, strict=True)])
    corner, shape = [before for before, _ in widths], list(array.shape)
    kernels.store(e, shape, [(_window(result, corner), Load.of(array))])
    # Each axis is padded along the whole of those that have been padded already.
    for axis, (before, after) in enumerate(widths):
        end = before + shape[axis]
        sources = {
            0: (before, end - 1),
            -1: (before + before + (inset - 1), end - (1 + inset)),
            1: (end - before, before),
        }[step]
        for start, count, source in zip((zero, end), (before, after), sources, strict=True):
            if count.name != "0":
                target, origin = ([*corner[:axis], at, *corner[axis + 1 :]] for at in (start, source))
                margin = [*shape[:axis], count, *shape[axis + 1 :]]
                kernels.store(
                    e, margin, [(_window(result, target), constant or _window(result, origin, axis, step))]
                )
        corner[axis], shape[axis] = zero, result.shape[axis]
    return result


_PAD = library.function("numpy.pad", "array, pad_width, mode='constant', *, constant_values=...")
for _schema, _samples in (
    ("", "(arange(50.0), 2), (arange(6).reshape(2, 3), 1)"),
    (", bool|int|float|f64", ""),
):
    _PAD.overload(
        f"array, any, str{_schema} -> array",
        rule=_padded_type,
        allocates=True,
        effect=Effect.READS,
        samples=_samples,
        cost=15_000,
    )(_pad)
