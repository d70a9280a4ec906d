"""Views of an array's parts: mirror images, the halves of complex numbers, and splits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Build, Effect, Op
from ...ir.types import Array, Atom, Number, Type
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import as_seen, view
from ...native.values import Native
from ...native.views import with_object
from .. import derivatives, generic, library
from .options import axis_of, listed_axes
from .slices import Slice, sliced, sliced_type
from .spellings import overload_each

_MAX_PARTS = 8

FLIP = library.function("numpy.flip", "m, axis=None")
_FIXED_FLIPS = {library.function("numpy.flipud", "m"): 0, library.function("numpy.fliplr", "m"): 1}


def _mirror(node: Node, rank: int) -> list[Slice] | None:
    if node.op in _FIXED_FLIPS:
        axes = [_FIXED_FLIPS[node.op]] if _FIXED_FLIPS[node.op] < rank else None
    else:
        axes = (
            list(range(rank)) if node.inputs[1].constant is None else listed_axes(node, node.inputs[1:], rank)
        )
    return [Slice(step=-1 if axis in axes else None) for axis in range(rank)] if axes else None


def _flipped_type(node: Node, array: Array, *_: Atom) -> Type | None:
    steps = _mirror(node, array.rank) if len(node.inputs[0].type) == 1 else None
    atom = sliced_type(array, steps) if steps else None
    return (atom,) if atom else None


def _flip_recipe(node: Node) -> Build:
    (atom,) = node.inputs[0].type
    assert isinstance(atom, Array)
    index = tuple(slice(*step) for step in _mirror(node, atom.rank) or ())
    return Build(operator.getitem, [node.inputs[0], index])


@overload_each(
    [FLIP, *_FIXED_FLIPS],
    "array, *any -> view",
    rule=_flipped_type,
    rebuild=_flip_recipe,
    samples="(arange(6).reshape(2, 3),)",
    cost=600,
)
def _flip(e: Emit, array: Native, *_: Native) -> Native:
    return with_object(e, array, sliced(e, array, _mirror(e.node, array.atom.rank) or (), e.result))


_HALVES = {library.function(f"numpy.{name}", "val"): name for name in ("real", "imag")}


def _half_name(node: Node) -> str:
    return _HALVES.get(node.op) or str(node.attrs["name"])


def _half_of(number: Number) -> Number:
    return types.NUMPY_NUMBERS[f"f{number.bits // 2}"] if number.char else types.FLOAT


def _half_type(node: Node, array: Array) -> Type | None:
    if array.element.kind != "c" or _half_name(node) not in _HALVES.values():
        return None
    return (array.but(element=_half_of(array.element), dense=False, packed=False),)


@overload_each(
    [generic.GETATTR, *_HALVES],
    "array -> view",
    rule=_half_type,
    rebuild=lambda node: Build(getattr, [*node.inputs, _half_name(node)]),
    cost=120,
)
def _half(e: Emit, array: Native) -> Native:
    start = array.value.offset(e.result.element.itemsize * (_half_name(e.node) == "imag"))
    return with_object(e, array, view(e, start, array.shape, array.strides))


@overload_each(
    [generic.GETATTR, *_HALVES],
    "array -> array",
    rule=lambda node, array: (array,) if _half_name(node) == "real" else None,
    effect=Effect.NONE,
    returns=0,
    borrows=True,
    cost=40,
)
def _all_real(e: Emit, array: Native) -> Native:
    return array


@overload_each(
    list(_HALVES),
    "complex|c64|c128 -> number",
    rule=lambda node, number: (_half_of(number),),
    effect=Effect.NONE,
    samples="(1 + 2j,), (c64(1 - 2j),)",
    cost=150,
)
def _half_of_number(e: Emit, number: Native) -> Reg:
    return number.parts[_half_name(e.node) == "imag"]


#: Where part `position` of `count` starts along `axis`. If `even`, the parts must be of one length.
_BOUNDARY = Op("array.boundary")
#: (array, start, stop): a slice along `axis`, with bounds that are known to lie within it.
_PART = Op("array.part")


@_BOUNDARY.overload("array -> int", cost=0)
def _boundary(e: Emit, array: Native) -> Reg:
    attrs = e.node.attrs
    length, extra = (array.shape[attrs["axis"]].op(name, attrs["count"]) for name in ("udiv", "urem"))
    if attrs["even"]:
        e.exit_if(extra.ne(0))
    boundary: Reg = length * attrs["position"] + e.intrinsic(
        "smin", extra, e.constant(I64, attrs["position"])
    )
    return boundary


def _part_steps(node: Node, rank: int) -> list[Slice]:
    return [Slice(*node.inputs[1:]) if axis == node.attrs["axis"] else Slice() for axis in range(rank)]


def _part_type(node: Node, array: Array, *_: Atom) -> Type | None:
    atom = sliced_type(array, _part_steps(node, array.rank))
    if atom is None or array.rank != node.attrs["rank"]:
        return None
    shape, axis = list(atom.shape), node.attrs["axis"]
    length, extra = divmod(array.shape[axis] or 0, node.attrs["count"])
    shape[axis] = length + (node.attrs["position"] < extra) or None
    return (as_seen(node, atom.but(shape=shape)),)


def _part_recipe(node: Node) -> Build:
    index = [*[slice(None)] * node.attrs["axis"], Build(slice, node.inputs[1:])]
    return Build(operator.getitem, [node.inputs[0], Build(None, index)])


@_PART.overload("array, int, int -> view", rule=_part_type, rebuild=_part_recipe, cost=1500)
def _part(e: Emit, array: Native, *_: Native) -> Native:
    return with_object(e, array, sliced(e, array, _part_steps(e.node, array.atom.rank), e.result))


def _define_split(name: str, parameters: str, choose_axis: Callable[[Node, int], int | None]) -> None:
    def expand(split: Node) -> list[Node] | None:
        """A node for each part, and a list of them that is made only if it is needed."""
        (array, sections, *_), atoms = split.inputs, split.inputs[0].type
        count = sections.constant
        if len(atoms) != 1 or not isinstance(atoms[0], Array) or type(count) is not int:
            return None
        axis = choose_axis(split, atoms[0].rank)
        failed = split.origin and split.origin.must_stay_generic
        if axis is None or not 1 <= count <= _MAX_PARTS or failed:
            return None
        where: dict[str, Any] = {"axis": axis, "count": count}
        ends = [
            split.derive(_BOUNDARY, [array], position=n, even=name != "array_split", **where)
            for n in range(count + 1)
        ]
        parts = [
            split.derive(
                _PART, [array, ends[n].output, ends[n + 1].output], position=n, rank=atoms[0].rank, **where
            )
            for n in range(count)
        ]
        whole = split.derive(generic.LIST, [part.output for part in parts])
        split.forward(whole.output)
        return [*ends, *parts, whole]

    library.function(f"numpy.{name}", f"ary, indices_or_sections{parameters}").expand = expand


for _name in ("split", "array_split"):
    _define_split(_name, ", axis=0", lambda node, rank: axis_of(node.inputs[2], rank))
_define_split("hsplit", "", lambda node, rank: min(rank - 1, 1))
_define_split("vsplit", "", lambda node, rank: 0 if rank > 1 else None)


derivatives.rule(FLIP, may_alias=True)(lambda g, out, m, axis: f"np.flip({g}, {axis})")
derivatives.rule("numpy.flipud", may_alias=True)(lambda g, *_: f"{g}[::-1]")
derivatives.rule("numpy.fliplr", may_alias=True)(lambda g, *_: f"{g}[:, ::-1]")
derivatives.rule("numpy.real", may_alias=True)(lambda g, *_: g.text)
