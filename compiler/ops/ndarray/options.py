"""Reads the arguments that choose a result's type: dtypes, axes and shapes."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ...ir import types
from ...ir.graph import VARIES, Node, Value, is_written_in
from ...ir.types import Array, Number
from ...native import objects
from ...native.builder import I64, PTR, Reg
from ...native.emit import Emit
from .. import arrays, generic, library, ufuncs
from ..numbers import as_index


def dtype_of(value: Value, default: Number | None = None) -> Number | None:
    """The element type that a `dtype` argument names, with `default` for None. None if it is not known."""
    if value.constant is None:
        return default
    if (owner := _array_behind(value, "dtype")) is not None:
        return owner.element
    if library.is_dtype(value.constant):
        return types.BY_CHAR.get(sys.modules["numpy"].dtype(value.constant).char)
    # Only the spellings that never warn.
    for number in types.BY_CHAR.values() if type(value.constant) is str else ():
        dtype = sys.modules["numpy"].dtype(number.char)
        if value.constant in (dtype.name, dtype.char, dtype.str[1:]):
            return number
    return None


def _array_behind(value: Value, attribute: str) -> Array | None:
    lookup = value.made_by(generic.GETATTR)
    owner = lookup.inputs[0].type if lookup and lookup.attrs["name"] == attribute else ()
    return owner[0] if len(owner) == 1 and isinstance(owner[0], Array) else None


def ufunc_of(value: Value) -> str:
    """The name of a binary ufunc whose method is called, or nothing. The linker has made it a constant."""
    op = library.identify(value.constant)
    return op.name.removeprefix("numpy.") if op and ufuncs.ARITIES.get(op) == 2 else ""


def _distinct_axes(given: Sequence[object], rank: int) -> list[int] | None:
    axes = [axis % rank for axis in given if type(axis) is int and -rank <= axis < rank]
    return axes if len(set(axes)) == len(given) > 0 else None


def axis_of(value: Value, rank: int) -> int | None:
    """A constant axis, counted from the front. None if it is anything else, or out of range."""
    return axes[0] if (axes := _distinct_axes([value.constant], rank)) else None


def axes_of(value: Value, rank: int) -> list[int] | None:
    """One constant axis or a tuple of different ones, counted from the front."""
    return _distinct_axes(value.constant if type(value.constant) is tuple else [value.constant], rank)


def listed_axes(node: Node, arguments: Sequence[Value], rank: int) -> list[int] | None:
    """As `axes_of`, where they may also be given in a list or one by one."""
    if len(arguments) == 1:
        if (items := items_in(node, arguments[0])) is None:
            return axes_of(arguments[0], rank)
        arguments = items
    return _distinct_axes([argument.constant for argument in arguments], rank)


def items_in(user: Node, operand: Value) -> Sequence[Value] | None:
    """The items of a tuple display, or of a list display that nothing else can have changed."""
    if display := operand.made_by(generic.LIST):
        return display.inputs if is_written_in(user, display) else None
    return display.inputs if (display := operand.made_by(generic.TUPLE)) else None


def is_index(value: Value) -> bool:
    single = len(value.type) == 1 and isinstance(value.type[0], Number) and value.type[0].kind in "iu"
    return single or set(value.type) == {types.INT, types.INT64}


def is_signed_index(value: Value) -> bool:
    return is_index(value) and all(isinstance(atom, Number) and atom.kind == "i" for atom in value.type)


def known_extent(value: Value) -> int | None:
    """The value of an integer, where a constant or an array's type tells it."""
    if type(value.constant) is int:
        return value.constant
    source = value.node.inputs[0].type if value.node and value.node.forms and value.node.inputs else ()
    if value.node is None or len(source) != 1 or not isinstance(source[0], Array):
        return None
    if value.node.op is arrays.EXTENT:
        return source[0].shape[int(value.node.attrs["axis"])]
    return source[0].shape[0] if value.node.op.name == "len" else None


def extents_of(values: Sequence[Value]) -> list[int | None] | None:
    """For a rule: a shape that is given as separate integers."""
    fits = 0 < len(values) <= types.MAX_RANK and all(map(is_index, values))
    return list(map(known_extent, values)) if fits else None


def shape_of(node: Node, value: Value) -> list[int | None] | None:
    """For a rule: the extents of a `shape` argument, None for each that varies. None if it cannot be read."""
    if type(value.constant) is tuple:
        extents = list(value.constant) if all(type(item) is int for item in value.constant) else None
    elif (owner := _array_behind(value, "shape")) is not None:
        extents = list(owner.shape)
    elif (items := [value] if is_index(value) else items_in(node, value)) is not None:
        extents = extents_of(items)
    elif len(value.type) == 1 and isinstance(atom := value.type[0], types.Tuple) and not _is_virtual(value):
        extents = [None] * len(atom.items) if set(atom.items) == {(types.INT,)} else None
    else:
        extents = None
    return extents if extents and len(extents) <= types.MAX_RANK else None


def _is_virtual(value: Value) -> bool:
    """Whether it may end up with no object to read the items from."""
    return value.node is not None and any(form.overload.rebuild for form in value.node.forms.values())


def read_shape(e: Emit, value: Value) -> list[Reg]:
    """For a form: the extents of an argument that `shape_of` accepts. They may be negative."""
    value = value.current
    if value.constant is not VARIES:
        extents = value.constant if type(value.constant) is tuple else [value.constant]
        return [e.constant(I64, max(min(extent, types.INT64_MAX), types.INT64_MIN)) for extent in extents]
    if _array_behind(value, "shape") is not None:
        assert value.node is not None
        return list(e.natives[value.node.inputs[0].current].shape)
    if (items := [value] if is_index(value) else items_in(e.node, value)) is not None:
        return [as_index(e, e.natives[item.current]) for item in items]
    whole = e.natives[value]
    items_at = (objects.tuple_item(whole.ref, n).load(PTR) for n in range(len(whole.atom.items)))
    return [e.unbox(item, (types.INT,)).value for item in items_at]
