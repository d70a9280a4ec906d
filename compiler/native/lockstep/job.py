"""How values pass between a region and its functions in lanes: as words on the region's stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ...ir.graph import Node, Value
from ..builder import BYTE, PTR, Builder, Reg
from ..layout import WORD
from ..values import Native, payload_types
from .gang import Gang
from .plan import Plan, inside


def converted(native: Native, convert: Callable[[Reg], Reg]) -> Native:
    payloads = {atom: tuple(map(convert, native.payloads[atom])) for atom in native.type}
    return Native(
        native.type, payloads, convert(native.ref), native.tag and convert(native.tag), native.constant
    )


def is_literal(reg: Reg) -> bool:
    return not reg.name.startswith("%")


def inputs_of(plan: Plan, nodes: Iterable[Node], passes_on: bool) -> list[Value]:
    """The values from outside the loop that these nodes use."""
    used = (
        v
        for node in nodes
        for part in inside(node)
        for v in plan.used_by(part, plan.loop if passes_on else node)
    )
    return [value for value in dict.fromkeys(used) if value not in plan.own]


class Job:
    def __init__(self, fields: int) -> None:
        """So many words come before the values."""
        self._fields, self._size = fields, fields * WORD
        #: For each register of each value, where it goes unless it is a literal.
        self._inputs: dict[Value, list[int | None]] = {}

    def add_word(self) -> int:
        self._size += WORD
        return self._size - WORD

    def receive(self, gang: Gang, job: Reg, natives: dict[Value, Native], values: Iterable[Value]) -> None:
        """A value that is not among `natives` yet must be when the job is sent."""
        for value in values:
            native = natives.get(value) or _unknown(gang.b, value)
            self._inputs[value] = [None if is_literal(reg) else self.add_word() for reg in _registers(native)]
            offsets = iter(self._inputs[value])
            gang.natives[value] = converted(native, partial(_received, gang, job, offsets))

    def allocate(self, b: Builder) -> Reg:
        return b.variable_from_start(self._size // WORD, zeroed=self._fields)

    def send(self, job: Reg, natives: dict[Value, Native]) -> None:
        for value, offsets in self._inputs.items():
            for reg, offset in zip(_registers(natives[value]), offsets, strict=True):
                if offset is not None:
                    job.store(reg, offset)


def _registers(native: Native) -> list[Reg]:
    """In the order in which `converted` takes them."""
    parts = [part for atom in native.type for part in native.payloads[atom]]
    return [*parts, native.ref, *([native.tag] if native.tag else [])]


def _received(gang: Gang, job: Reg, offsets: Iterator[int | None], reg: Reg) -> Reg:
    offset = next(offsets)
    return gang.uniform(reg if offset is None else job.load(reg.type, offset))


def _unknown(b: Builder, value: Value) -> Native:
    payloads = {atom: tuple(Reg(b, part, "%") for part in payload_types(atom)) for atom in value.type}
    return Native(value.type, payloads, Reg(b, PTR, "%"), Reg(b, BYTE, "%") if len(value.type) > 1 else None)
