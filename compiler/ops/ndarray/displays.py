"""`np.array([x, y, z])`. The items go straight into the array, and the list is never built."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from ...ir import types
from ...ir.graph import Node, Value, is_written_in
from ...ir.op import Effect
from ...ir.types import Array, Atom, Number, Type
from ...native import objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import Parts, address_of, elements, indices, new_array, store_elements
from ...native.values import Merge, Native
from ...reasons import Reason
from .. import derivatives, generic, library
from ..numbers import converted
from .options import dtype_of

ARRAY = library.function("numpy.array", "object, dtype=None")
ASARRAY, ASANYARRAY, ASCONTIGUOUSARRAY = (
    library.function(f"numpy.{name}", "a, dtype=None")
    for name in ("asarray", "asanyarray", "ascontiguousarray")
)
CONVERSIONS = (ARRAY, ASARRAY, ASANYARRAY, ASCONTIGUOUSARRAY)
_MAX_ITEMS = 256


class Display(NamedTuple):
    """Nested displays of equal lengths."""

    shape: tuple[int, ...]
    #: In C order. Each is a graph value, or a number from a constant tuple.
    items: list[Any]


def display_of(user: Node | None, thing: Any) -> Display | None:
    """An operand of `user`, taken apart. None if it is ragged or empty. `user` is None for a shared one."""
    if isinstance(thing, Value) and type((thing := thing.current).constant) is tuple:
        thing = thing.constant
    if type(thing) is tuple:
        parts = [display_of(None, item) for item in thing]
    elif isinstance(thing, Value) and (made := thing.made_by(generic.TUPLE) or thing.made_by(generic.LIST)):
        private = user is not None and is_written_in(user, made)
        if not private and made.op is generic.LIST:
            return Display((), [thing])
        parts = [display_of(made if private else None, item) for item in made.inputs]
    else:
        return Display((), [thing])
    whole = [part for part in parts if part is not None]
    if len(whole) < len(parts) or len({part.shape for part in whole}) != 1:
        return None
    return Display((len(whole), *whole[0].shape), [item for part in whole for item in part.items])


def type_of(item: Any) -> Type:
    return item.type if isinstance(item, Value) else (types.atom_of(item),)


def native_of(e: Emit, item: Any) -> Native:
    return e.natives[item] if isinstance(item, Value) else objects.constant(e, item, types.atom_of(item))


@cache
def promoted(first: Number | None, second: Number) -> Number:
    """The dtype of a list with one more item. A Python number counts in full here, unlike in arithmetic."""
    return types.BY_CHAR[sys.modules["numpy"].promote_types((first or second).cls, second.cls).char]


def _element(atom: Any) -> Any:
    return atom.element if isinstance(atom, Array) else atom


def element_of(node: Node, items: Sequence[Any], chosen: Number | None = None) -> Number | None:
    """The dtype for these items. Where their unions leave a choice it is the one seen, and needs a guard."""
    choices = [list(map(_element, type_of(item))) for item in items]
    if not all(choice and all(isinstance(atom, Number) for atom in choice) for choice in choices):
        return None
    if chosen is not None:
        drops_a_part = any(atom.kind == "c" for choice in choices for atom in choice)
        return None if drops_a_part and chosen.kind != "c" else chosen
    possible: set[Any] = {None}
    for choice in choices:
        possible = {promoted(before, atom) for before in possible for atom in choice}
    if len(possible) > 1:
        possible &= set(map(_element, node.output.hint))
    return possible.pop() if len(possible) == 1 else None


def guard_element(e: Emit, items: Sequence[Native], element: Number) -> None:
    """Leave the region unless NumPy would choose `element` for what the items hold."""
    possible: dict[Any, Reg | None] = {None: None}
    for item in items:
        after: dict[Any, Reg | None] = {}
        for before, reached in possible.items():
            for atom in item.type:
                both = item.holds(atom) if reached is None else item.holds(atom) & reached
                other = after.get(result := promoted(before, _element(atom)))
                after[result] = both if other is None else both | other
        possible = after if len(after) > 1 else dict.fromkeys(after)
    if (reached := possible[element]) is not None:
        e.exit_if(~reached, Reason.TYPE)


def as_element(e: Emit, number: Native, element: Number) -> Parts:
    """`converted`, for a union of numbers too."""
    if len(number.type) == 1:
        return number.parts if number.atom is element else converted(e, number, element)
    merge = Merge(e, (element,))
    for atom in number.type:
        with e.when(number.holds(atom)):
            merge.put(e.make(element, *converted(e, number.narrowed(atom), element)))
    return merge.get().parts


def _row_shape(items: Sequence[Any]) -> tuple[int | None, ...] | None:
    """The shape that every item has: none for numbers, or that of tiny arrays."""
    atoms: list[Atom] = [atom for item in items for atom in type_of(item)]
    shapes = {atom.shape if isinstance(atom, Array) else () for atom in atoms}
    if shapes == {()}:
        return ()
    tiny = len(atoms) == len(items) and all(isinstance(atom, Array) and atom.tiny_size for atom in atoms)
    return shapes.pop() if tiny and len(shapes) == 1 else None


def _display_type(node: Node, *_: Atom) -> Type | None:
    display = display_of(node, node.inputs[0])
    if display is None or not display.shape or (row := _row_shape(display.items)) is None:
        return None
    if (chosen := dtype_of(node.inputs[1])) is None and node.inputs[1].constant is not None:
        return None
    shape, element = (*display.shape, *row), element_of(node, display.items, chosen)
    if element is None or len(shape) > types.MAX_RANK or math.prod(filter(None, shape)) > _MAX_ITEMS:
        return None
    return (types.array(element, shape),)


def _from_display(e: Emit, *_: Native) -> Native:
    display, element = display_of(e.node, e.node.inputs[0]), e.result.element
    assert display is not None
    items = [native_of(e, item) for item in display.items]
    shape = [*display.shape, *filter(None, _row_shape(display.items) or ())]
    if e.node.inputs[1].constant is None:
        guard_element(e, items, element)
    if len(shape) > len(display.shape):
        items = [e.make(row.atom.element, *parts) for row in items for parts in elements(e, row)]
    values = [as_element(e, item, element) for item in items]
    array = new_array(e, [e.constant(I64, extent) for extent in shape])
    if array.atom.tiny_size:
        return store_elements(e, array, values)
    for index, parts in zip(indices(shape), values, strict=True):
        objects.store_number(address_of(array, index), parts)
    return array


for _op in CONVERSIONS:
    _op.overload(
        "list|tuple, any -> array", rule=_display_type, allocates=True, effect=Effect.READS, cost=600
    )(_from_display)


derivatives.rule(ARRAY)(lambda g, *_: g.text)
derivatives.rule("numpy.asarray numpy.asanyarray", may_alias=True)(lambda g, *_: g.text)
derivatives.rule("numpy.ascontiguousarray", may_alias=True)(
    lambda g, out, a, dtype: g.text if a.ndim else f"{g}[0]"
)
