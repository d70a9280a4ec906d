"""Loads and stores in lanes. Stores wait until no lane can be lost any more."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...ir.graph import Value
from ..builder import BIT, I64, PTR, Reg
from ..ndarrays import Span, are_apart, span, span_from
from .spread import Spread, literal, spread

if TYPE_CHECKING:
    from .gang import Gang


@dataclass
class Access:
    #: The array from outside the loop that it lies in.
    root: Value
    address: Spread
    size: int
    #: For a store: its value and its lanes.
    stored: tuple[Spread, Spread] | None = None


class Memory:
    def __init__(self, gang: Gang) -> None:
        self._gang = gang
        #: The array that the present node works on.
        self.root: Value | None = None
        self.accesses: list[Access] = []
        #: What uniform addresses held in the rehearsal, in order. It proved that no store reaches them.
        self._invariants: list[Reg] = []
        self._replay: Iterator[Reg] | None = None

    def end_rehearsal(self) -> None:
        self.accesses, self._replay = [], iter(self._invariants)

    def _note(self, address: Spread, type_: str, stored: tuple[Spread, Spread] | None = None) -> Access:
        if self.root is None or type_ == PTR:
            self._gang.refuse("memory that is not an array's")
        self.accesses.append(Access(self.root, address, _size_of(self._gang, type_), stored))
        return self.accesses[-1]

    def load(self, address: Spread, type_: str) -> Reg:
        access = self._note(address, type_)
        if address.is_uniform and self._replay is not None:
            return next(self._replay)
        value = self._read(address, type_)
        if address.is_uniform:
            self._invariants.append(value)
        for earlier in self.accesses if address.step is not None else ():
            if earlier.stored and earlier.root is access.root and earlier.stored[0].type == type_:
                stored, lanes = earlier.stored
                value = (lanes & earlier.address.first.eq(address.first)).select(stored, value)
        return value

    def _read(self, address: Spread, type_: str) -> Reg:
        gang, size = self._gang, _size_of(self._gang, type_)
        vector = gang.spelled(type_)
        if address.is_uniform:
            return gang.compute(type_, f"load {type_}, {address}, align 1")
        step = address.step and literal(address.step)
        if address.is_vector or not gang.is_full:
            kind, where = ("load", address.first) if step == size else ("gather", address.vector)
            pointer, lanes = _unaligned(where), gang.among(~gang.lost)
            call = f"call {vector} @llvm.masked.{kind}({pointer}, {lanes}, {vector} zeroinitializer)"
            return gang.on_vectors(type_, call)
        if step == size:
            return gang.on_vectors(type_, f"load {vector}, {address.first}, align 1")
        if step == -size:
            backwards = gang.on_vectors(type_, f"load {vector}, {address.in_lane(gang.width - 1)}, align 1")
            return gang.shuffled(backwards, range(gang.width - 1, -1, -1))
        value = gang.undefined(type_)
        for lane in range(gang.width):
            value = gang.inserted(value, self._read(spread(address.in_lane(lane)), type_), lane)
        return value

    def store(self, address: Spread, value: Spread) -> None:
        if address.step is None or self._gang.branches:
            self._gang.refuse("a store that does not move with the loop")
        self._note(address, value.type, (value, self._gang.mask))

    def commit(self) -> None:
        gang = self._gang
        for access in self.accesses:
            if access.stored is None:
                continue
            address, (value, lanes) = access.address, access.stored
            is_dense = address.step is not None and literal(address.step) == access.size
            if lanes is not gang.everyone:
                kind, where = ("store", address.first) if is_dense else ("scatter", address.vector)
                gang.write(f"call void @llvm.masked.{kind}({value.vector}, {_unaligned(where)}, {lanes})")
            elif is_dense:
                gang.write(f"store {value.vector}, {address.first}, align 1")
            else:
                for lane in range(gang.width):
                    gang.write(f"store {value.in_lane(lane)}, {address.in_lane(lane)}, align 1")

    def independence(self, count: Reg) -> Reg:
        """Whether so many iterations, from the first lane's on, may load a vector before they store one."""
        gang = self._gang
        verdict = gang.constant(BIT, True)
        for position, store in enumerate(self.accesses):
            if store.stored is None or (step := store.address.step) is None:
                continue
            verdict &= abs(step) >= store.size
            reach = self._reach(store, count)
            for other_position, other in enumerate(self.accesses):
                if other.stored is None or other_position > position:
                    harmless = are_apart(reach, self._reach(other, count))
                    if other.address.step is not None:
                        harmless |= step.eq(other.address.step) & _keep_clear(
                            store, other, other_position < position
                        )
                    verdict &= harmless
        return verdict

    def _reach(self, access: Access, count: Reg) -> Span:
        if access.address.is_vector:
            return span(self._gang.natives[access.root])
        step = access.address.step
        return span_from(access.address.first, access.size, [] if step is None else [(count, step)])


def _size_of(gang: Gang, type_: str) -> int:
    return Reg(gang, type_, "").bits // 8


def _unaligned(pointers: Spread) -> str:
    """As the argument of a masked load or store."""
    return str(pointers).replace(" %", " align 1 %").replace(" @", " align 1 @")


def _keep_clear(store: Access, other: Access, comes_first: bool) -> Reg:
    """For two accesses that move at the same pace."""
    step, size = store.address.step, max(store.size, other.size)
    assert step is not None
    assert store.stored is not None
    lead = other.address.first.cast("ptrtoint", I64) - store.address.first.cast("ptrtoint", I64)
    clear = (abs(lead) >= size) & (abs(lead) + size <= abs(step))
    if other.stored is None:
        clear |= (step < 0).select(-lead, lead) >= size
    is_forwarded = other.root is store.root
    if other.size == store.size and (comes_first or other.stored is not None or is_forwarded):
        clear |= lead.eq(0)
    return clear
