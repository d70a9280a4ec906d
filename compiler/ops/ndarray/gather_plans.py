"""Reads an index that has masks, index arrays or lists in it, and says what shape it selects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.types import Array, Shape
from ...native import ndarrays, objects
from ...native.builder import I64, PTR
from ...native.emit import Emit
from ...native.values import Native
from .. import generic
from ..numbers import as_index
from .lists import copy_items, nested_shape
from .operands import broadcast_shape
from .options import is_index, is_signed_index, items_in
from .slices import Slice, Step, parse, sliced_type

INTP = types.INT64
_VECTOR = types.array(INTP, [None])
#: The scratch array that holds the indices from a list.
LIST_SCRATCH = 2


class Key(NamedTuple):
    """A mask or an array of indices."""

    atom: Array
    read: Callable[[Emit], Native]
    #: It is read from a list, which must then really exist.
    is_list: bool = False

    @property
    def is_mask(self) -> bool:
        return self.atom.element.kind == "b"


@dataclass
class Plan:
    """NumPy selects with the keys' axes first and the others after. Then it moves the former to `place`."""

    #: The basic part of the index, which leaves the keyed axes whole, and the view that it gives.
    steps: list[Step]
    view: Array
    keys: list[Key]
    keyed: list[int]
    place: int
    #: The shape to which the keys broadcast. A mask has one axis here.
    key_shape: Shape

    @property
    def by_mask(self) -> bool:
        return self.keys[0].is_mask

    @property
    def reads_list(self) -> bool:
        return any(key.is_list for key in self.keys)

    @property
    def others(self) -> list[int]:
        return [axis for axis in range(self.view.rank) if axis not in self.keyed]

    @property
    def shape(self) -> Shape:
        """That of the selection, before any axes are moved."""
        return (*self.key_shape, *(self.view.shape[axis] for axis in self.others))

    @property
    def order(self) -> list[int]:
        """For each axis of the result, the selection's axis."""
        keys, rest = range(len(self.key_shape)), range(len(self.key_shape), len(self.shape))
        return [*rest[: self.place], *keys, *rest[self.place :]]

    @property
    def is_tiny(self) -> bool:
        return all(atom.tiny_size for atom in (types.array(INTP, self.shape), *(k.atom for k in self.keys)))


def _as_array(e: Emit, items: Sequence[Value | int]) -> Native:
    numbers = [e.constant(I64, n) if isinstance(n, int) else as_index(e, e.natives[n.current]) for n in items]
    array = ndarrays.stack_array(e, types.array(INTP, [len(items)]))
    return ndarrays.store_elements(e, array, [(number,) for number in numbers])


def _from_list(e: Emit, index: Value) -> Native:
    ref = e.natives[index.current].ref
    array = ndarrays.scratch_array(e, _VECTOR, nested_shape(e, ref, 1), LIST_SCRATCH)
    copy_items(e, ref, array, chosen=False)
    return array


def _is_key_type(type_: types.Type) -> bool:
    # NumPy's versions differ on whether the widest unsigned integers can index.
    atom = type_[0] if len(type_) == 1 else None
    return isinstance(atom, Array) and atom.element.kind in "biu" and atom.element.name != "u64"


def key_of(node: Node, index: Value) -> Key | None:
    if _is_key_type(index.type):
        (atom,) = index.type
        assert isinstance(atom, Array)
        return Key(atom, lambda e: e.natives[index.current])
    items: Sequence[Value | int] = (
        index.constant if type(index.constant) is tuple else items_in(node, index) or ()
    )
    if index.type == (types.LIST,) and not items:
        return Key(_VECTOR, lambda e: _from_list(e, index), is_list=True)
    signed = (is_signed_index(x) if isinstance(x, Value) else types.atom_of(x) is types.INT for x in items)
    if not 0 < len(items) <= types.MAX_TINY_EXTENT or not all(signed):
        return None
    return Key(types.array(INTP, [len(items)]), partial(_as_array, items=items))


def _tuple_item(e: Emit, whole: Value, position: int, atom: Array) -> Native:
    return e.unbox(objects.tuple_item(e.natives[whole.current].ref, position).load(PTR), (atom,))


def _entries(node: Node, indices: Sequence[Value]) -> list[Value | Key]:
    """What is between the commas. A lone tuple, such as `np.nonzero` gives, stands for its items."""
    if node.attrs["as_tuple"] or not any(
        isinstance(atom, types.Instance) and atom.cls is tuple for atom in indices[0].type
    ):
        return [key_of(node, index) or index for index in indices]
    (whole,) = indices
    if (display := whole.made_by(generic.TUPLE)) is not None:
        return [] if whole.name else [key_of(node, item) or item for item in display.inputs]
    items = whole.type[0].items if len(whole.type) == 1 and isinstance(whole.type[0], types.Tuple) else ()
    atoms = [types.without_shapes(item[0]) for item in items if _is_key_type(item)]
    return [
        Key(atom, partial(_tuple_item, whole=whole, position=position, atom=atom))
        for position, atom in enumerate(atoms)
        if isinstance(atom, Array) and len(atoms) == len(items)
    ]


def plan_for(array: Array, entries: Sequence[Value | Slice | Key]) -> Plan | None:
    keys, marker = [entry for entry in entries if isinstance(entry, Key)], Slice()
    if (
        not keys
        or (len(keys) > 1 and any(key.is_mask for key in keys))
        or sum(key.is_list for key in keys) > 1
    ):
        return None
    basic: list[Value | Slice] = []
    for entry in entries:
        basic += [marker] * (entry.atom.rank if entry.is_mask else 1) if isinstance(entry, Key) else [entry]
    steps = parse(basic, array.rank)
    if steps is None or (view := sliced_type(array, steps)) is None:
        return None
    keyed = [n for n, step in enumerate(s for s in steps if not isinstance(s, Value)) if step is marker]
    # Beside a key, a plain integer counts as one too.
    advanced = [
        n for n, x in enumerate(entries) if isinstance(x, Key) or (isinstance(x, Value) and is_index(x))
    ]
    place = keyed[0] if advanced[-1] - advanced[0] < len(advanced) else 0
    if (shape := [None] if keys[0].is_mask else broadcast_shape([key.atom for key in keys])) is None:
        return None
    plan = Plan(steps, view, keys, keyed, place, tuple(shape))
    return plan if len(plan.shape) <= types.MAX_RANK else None


def plan_of(node: Node, array: Array, indices: Sequence[Value]) -> Plan | None:
    """For a subscript. None unless it has a key, and all else in it is basic."""
    return plan_for(array, _entries(node, indices))
