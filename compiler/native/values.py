"""How a graph's value is held in registers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..ir import types
from ..ir.graph import VARIES
from ..ir.types import Array, Atom, Number, Type
from .builder import BIT, BYTE, F32, F64, I64, PTR, Builder, Reg


def machine_type(number: Number) -> str:
    """The register type of a number, or of each half of a complex one."""
    if number.kind in "iu":
        return f"i{number.bits}"
    return BIT if number.kind == "b" else F32 if (number.kind, number.bits) in (("f", 32), ("c", 64)) else F64


def payload_types(atom: Atom) -> list[str]:
    if isinstance(atom, Number):
        return [machine_type(atom)] * (2 if atom.kind == "c" else 1)
    if isinstance(atom, Array):
        return [PTR, *[I64] * (2 * atom.rank)]
    return []


@dataclass(slots=True)
class Native:
    """A value of some type. An op's native form sees only values with one atom."""

    type: Type
    #: For each atom: a number's bits, or an array's data, shape and strides.
    payloads: dict[Atom, tuple[Reg, ...]]
    #: The Python object. Null for a number that was computed, and for a view that was never made.
    ref: Reg
    #: For a union, the position in `type` of the atom that it holds.
    tag: Reg | None = None
    constant: Any = VARIES

    @property
    def atom(self) -> Any:
        (atom,) = self.type
        return atom

    @property
    def parts(self) -> tuple[Reg, ...]:
        return self.payloads[self.atom]

    @property
    def value(self) -> Reg:
        return self.parts[0]

    @property
    def shape(self) -> tuple[Reg, ...]:
        known, b = self.atom.shape, self.ref.builder
        return tuple(
            b.constant(I64, n) if n else part for n, part in zip(known, self.parts[1:], strict=False)
        )

    @property
    def strides(self) -> tuple[Reg, ...]:
        if self.atom.dense:
            unit = self.ref.builder.constant(I64, self.atom.element.itemsize)
            return (*self.parts[1 + self.atom.rank : -1], unit)
        return self.parts[1 + self.atom.rank :]

    def holds(self, atom: Atom) -> Reg:
        if self.tag is None or atom not in self.type:
            return self.ref.builder.constant(BIT, atom in self.type)
        return self.tag.eq(self.type.index(atom))

    def narrowed(self, atom: Atom) -> Native:
        return Native((atom,), {atom: self.payloads[atom]}, self.ref, None, self.constant)

    def widened(self, type_: Type) -> Native:
        """The same value as a member of a wider type, other than `Any`."""
        if type_ == self.type:
            return self
        builder = self.ref.builder
        payloads, tag = {}, None
        for atom in self.type:
            wider = types.covering(atom, type_)
            payloads[wider] = self.payloads[atom]
            position = builder.constant(BYTE, type_.index(wider))
            tag = position if tag is None else self.holds(atom).select(position, tag)
        for atom in type_:
            if atom not in payloads:
                payloads[atom] = tuple(map(builder.zero, payload_types(atom)))
        return Native(type_, payloads, self.ref, tag if len(type_) > 1 else None)


def choose(condition: Reg, first: Native, second: Native, unpredictable: bool = False) -> Native:
    """One of two values, without a branch. Their types must not join to `Any`."""

    def pick(left: Reg, right: Reg) -> Reg:
        return left if left.name == right.name else condition.select(left, right, unpredictable)

    type_ = types.join(first.type, second.type)
    first, second = first.widened(type_), second.widened(type_)
    payloads = {atom: tuple(map(pick, first.payloads[atom], second.payloads[atom])) for atom in type_}
    tag = pick(first.tag, second.tag) if first.tag and second.tag else None
    return Native(type_, payloads, pick(first.ref, second.ref), tag)


class Merge:
    """Where the paths that reach one point leave a value."""

    def __init__(self, builder: Builder, type_: Type) -> None:
        self._builder, self._type = builder, type_
        self._ref = builder.variable(PTR)
        self._tag = builder.variable(BYTE) if len(type_) > 1 else None
        self._payloads = {atom: [builder.variable(part) for part in payload_types(atom)] for atom in type_}
        self._may_have_ref = False

    def put(self, value: Native) -> None:
        wide = value.widened(self._type)
        self._ref.store(wide.ref)
        self._may_have_ref |= wide.ref.name != "null"
        if self._tag and wide.tag:
            self._tag.store(wide.tag)
        for atom, addresses in self._payloads.items():
            for address, part in zip(addresses, wide.payloads[atom], strict=True):
                address.store(part)

    def get(self, complete: bool = True) -> Native:
        """`complete` is false at a loop's head, which paths that are yet to be written also reach."""
        payloads = {
            atom: tuple(
                address.load(part) for address, part in zip(addresses, payload_types(atom), strict=True)
            )
            for atom, addresses in self._payloads.items()
        }
        ref = self._ref.load(PTR) if self._may_have_ref or not complete else self._builder.null
        return Native(self._type, payloads, ref, self._tag.load(BYTE) if self._tag else None)
