"""Reads an operand that NumPy would turn into an array of one axis: an array, a display or a list."""

from __future__ import annotations

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.types import Array, Instance, Number
from ...native import objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import address_of, known, scratch_array, view
from ...native.values import Native
from .displays import as_element, display_of, element_of, guard_element, native_of, type_of
from .lists import copy_items, nested_shape

_MAX_ON_STACK = 256


def workspace(e: Emit, element: Number, length: Reg, which: int) -> Native:
    """A vector for use within one form. `which` names its scratch slot, should it need one."""
    atom = types.array(element, [known(length)])
    if 0 < (count := known(length) or 0) <= _MAX_ON_STACK:
        data = e.variable(I64, count=-(-count * element.itemsize // 8))
        return view(e, data, [length], [e.constant(I64, element.itemsize)], atom)
    return scratch_array(e, atom.but(shape=[None]), [length], which)


def _numbers_in(node: Node, value: Value) -> list[Value] | None:
    display = display_of(node, value)
    if display is None or len(display.shape) != 1 or len(display.items) > _MAX_ON_STACK:
        return None
    numbers = all(isinstance(atom, Number) for item in display.items for atom in type_of(item))
    return display.items if numbers else None


def is_real_sequence(node: Node, value: Value) -> bool:
    """Whether `read_vector` needs the operand's object, so that the overload must capture it."""
    return any(isinstance(atom, Instance) for atom in value.type) and _numbers_in(node, value) is None


def vector_type(
    node: Node, value: Value, forced: Number | None = None, likely: Number | None = None
) -> Array | None:
    """For a rule. `forced` is the dtype that NumPy asks for, and `likely` one that a list is guarded for."""
    if len(value.type) != 1:
        return None
    if isinstance(atom := value.type[0], Array):
        return atom if atom.rank == 1 and forced in (None, atom.element) else None
    if (items := _numbers_in(node, value)) is not None:
        element = element_of(node, items, forced)
        return None if element is None else types.array(element, [len(items)])
    element = forced or likely
    return types.array(element, [None]) if element and types.is_list_or_tuple(atom) else None


def read_vector(
    e: Emit, value: Value, forced: Number | None = None, likely: Number | None = None, which: int = 0
) -> Native:
    """For a form: an operand that `vector_type` accepts, as an array."""
    operand = e.natives[value]
    if isinstance(operand.atom, Array):
        return operand
    atom = vector_type(e.node, value, forced, likely)
    assert atom is not None
    if (items := _numbers_in(e.node, value)) is None:
        vector = workspace(e, atom.element, nested_shape(e, operand.ref, 1)[0], which)
        copy_items(e, operand.ref, vector, chosen=forced is not None)
        return vector
    numbers = [native_of(e, item) for item in items]
    if forced is None:
        guard_element(e, numbers, atom.element)
    vector = workspace(e, atom.element, e.constant(I64, len(items)), which)
    for position, number in enumerate(numbers):
        objects.store_number(address_of(vector, [position]), as_element(e, number, atom.element))
    return vector
