"""How values pass from a region to its lanes and teams: as words on the region's stack."""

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
        self._fields, self.size = fields, fields * WORD
        #: Each value as the region has it, and for each of its registers where it goes unless it is a number.
        self._inputs: dict[Value, tuple[Native, list[int | None]]] = {}

    def add_word(self) -> int:
        self.size += WORD
        return self.size - WORD

    def expect(self, b: Builder, natives: dict[Value, Native], values: Iterable[Value]) -> None:
        """A value that is not among `natives` yet must be when the job is sent."""
        for value in values:
            native = natives.get(value) or _unknown(b, value)
            offsets = [self.add_word() if reg.name[0] in "%@" else None for reg in _registers(native)]
            self._inputs[value] = native, offsets

    def received(self, job: Reg) -> dict[Value, Native]:
        return {
            value: converted(native, partial(_received, job, iter(offsets)))
            for value, (native, offsets) in self._inputs.items()
        }

    def receive(self, gang: Gang, job: Reg, natives: dict[Value, Native], values: Iterable[Value]) -> None:
        self.expect(gang.b, natives, values)
        gang.natives |= {value: converted(own, gang.uniform) for value, own in self.received(job).items()}

    def allocate(self, b: Builder, zeroed: int | None = None) -> Reg:
        return b.variable_from_start(self.size // WORD, self._fields if zeroed is None else zeroed)

    def send(self, job: Reg, natives: dict[Value, Native], only: Value | None = None) -> None:
        for value in [only] if only else self._inputs:
            for reg, offset in zip(_registers(natives[value]), self._inputs[value][1], strict=True):
                if offset is not None:
                    job.store(reg, offset)


def _registers(native: Native) -> list[Reg]:
    """In the order in which `converted` takes them."""
    parts = [part for atom in native.type for part in native.payloads[atom]]
    return [*parts, native.ref, *([native.tag] if native.tag else [])]


def _received(job: Reg, offsets: Iterator[int | None], reg: Reg) -> Reg:
    offset = next(offsets)
    return Reg(job.builder, reg.type, reg.name) if offset is None else job.load(reg.type, offset)


def _unknown(b: Builder, value: Value) -> Native:
    payloads = {atom: tuple(Reg(b, part, "%") for part in payload_types(atom)) for atom in value.type}
    return Native(value.type, payloads, Reg(b, PTR, "%"), Reg(b, BYTE, "%") if len(value.type) > 1 else None)
