"""Keeps in a register the element that one iteration stores and the next one loads.

In `x[i + 1] = x[i] + ...` the way through memory is most of the chain from one iteration to the next. Guards
stop LLVM from shortening it. The graph only suggests the pairs, and their addresses are compared at run time.
"""

from __future__ import annotations

from typing import NamedTuple

from ..ir.graph import VARIES, Node, Value
from ..ir.op import LOOP, Effect
from ..ir.types import ANY, Array, Number
from ..ops import generic, iteration
from ..ops.self_calls import SELF_CALL
from . import objects
from .builder import I64, Builder, Reg
from .subscripts import shifts_between
from .values import payload_types

_MAX_STORES = 8
_WIDEST_ELEMENT = 16


class _Kept(NamedTuple):
    #: Zero if there is none.
    address: Reg
    parts: list[Reg]


class Forwarding:
    def __init__(self, b: Builder, loop: Node) -> None:
        """Just before the loop."""
        self._b = b
        #: For stores, and for the loads that follow them.
        self._kept: dict[Node, _Kept] = {}
        nodes = list(loop.blocks[0].walk())
        stores = [node for node in nodes if node.op is generic.SETITEM and _element_of(node)]
        if len(stores) > _MAX_STORES or any(_may_disturb(node) for node in nodes if node not in stores):
            return
        own = {loop, *nodes}
        for store in stores:
            earlier = (node for node in nodes[: nodes.index(store)] if node.op is generic.GETITEM)
            loads = [node for node in earlier if _element_of(node) and _follows(node, store, own)]
            if loads and (element := _element_of(store)):
                parts = [self._b.variable(type_, 0) for type_ in payload_types(element)]
                self._kept |= dict.fromkeys([store, *loads], _Kept(self._b.variable(I64, 0), parts))

    def _all(self) -> list[_Kept]:
        return [kept for node, kept in self._kept.items() if node.op is generic.SETITEM]

    def forget(self) -> None:
        for kept in self._all():
            kept.address.store(self._b.constant(I64, 0))

    def load(self, node: Node, address: Reg, element: Number) -> tuple[Reg, ...]:
        if (kept := self._kept.get(node)) is None:
            return objects.load_number(address, element)
        b, types = self._b, payload_types(element)
        parts = [b.variable(type_, part.load(type_)) for type_, part in zip(types, kept.parts, strict=True)]
        with b.when(address.cast("ptrtoint", I64).ne(kept.address.load(I64)), rarely=True):
            for part, loaded in zip(parts, objects.load_number(address, element), strict=True):
                part.store(loaded)
        return tuple(part.load(type_) for type_, part in zip(types, parts, strict=True))

    def note_store(self, node: Node, address: Reg, parts: tuple[Reg, ...]) -> None:
        for kept in self._all():
            place, held = address.cast("ptrtoint", I64), kept.address.load(I64)
            if kept is self._kept.get(node):
                kept.address.store(place)
                for variable, part in zip(kept.parts, parts, strict=True):
                    variable.store(part)
            else:
                overlaps = (place - held + (_WIDEST_ELEMENT - 1)).compare("ult", 2 * _WIDEST_ELEMENT - 1)
                kept.address.store(overlaps.select(0, held))


def _element_of(access: Node) -> Number | None:
    """If it loads or stores one element of an array."""
    is_store = access.op is generic.SETITEM
    array, *indices = access.inputs[is_store:]
    atom, number = array.type[0], access.inputs[0] if is_store else access.output
    if access.host or len(array.type) > 1 or not isinstance(atom, Array) or access.is_whole_array:
        return None
    is_scalar = all(isinstance(member, Number) for member in number.type) and all(
        isinstance(member, Number) and member.kind in "iu" for index in indices for member in index.type
    )
    return atom.element if is_scalar and len(indices) == atom.rank and not atom.tiny_size else None


def _may_disturb(node: Node) -> bool:
    """Whether it could write to an array. After a crossing all is forgotten anyway."""
    if node.op in (LOOP, SELF_CALL) or node.is_bulky:
        return True
    if node.host or node.effect < Effect.WRITES or (node.build and not node.forms):
        return False
    atoms = [atom for value in node.inputs for atom in value.type]
    return node.effect is Effect.ANYTHING or any(atom is ANY or isinstance(atom, Array) for atom in atoms)


def _follows(load: Node, store: Node, own: set[Node]) -> bool:
    shifts = shifts_between(load, store)
    return shifts is not None and all(shift == _pace(base, own) for base, shift in shifts)


def _pace(index: Value | None, own: set[Node]) -> object:
    """How far it moves in one iteration, if that is known."""
    if index is None or index.node not in own:
        return 0
    if index.node.op is LOOP:
        return 1  # Most variables that serve as an index count upwards.
    if index.node.op is generic.ADD:
        first, second = (0 if v.constant is not VARIES else _pace(v, own) for v in index.node.inputs)
        return second if first == 0 else first if second == 0 else None
    stepping = index.made_by(iteration.RANGE_AT)
    return stepping and stepping.inputs[1].constant
