"""How values pass between a region and its functions in lanes: as words on the region's stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ...ir.graph import Node, Value
from ..builder import Builder, Reg
from ..layout import WORD
from ..values import Native
from .gang import Gang
from .plan import Plan, inside


def converted(native: Native, convert: Callable[[Reg], Reg]) -> Native:
    payloads = {atom: tuple(map(convert, parts)) for atom, parts in native.payloads.items()}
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
        self._inputs: list[tuple[Reg, int]] = []

    def add_word(self) -> int:
        self._size += WORD
        return self._size - WORD

    def receive(self, gang: Gang, job: Reg, natives: dict[Value, Native], values: Iterable[Value]) -> None:
        def received(reg: Reg) -> Reg:
            if is_literal(reg):
                return gang.uniform(reg)
            self._inputs.append((reg, self.add_word()))
            return gang.uniform(job.load(reg.type, self._inputs[-1][1]))

        gang.natives.update({value: converted(natives[value], received) for value in values})

    def allocate(self, b: Builder) -> Reg:
        return b.variable_from_start(self._size // WORD, zeroed=self._fields)

    def send(self, job: Reg) -> None:
        for reg, offset in self._inputs:
            job.store(reg, offset)
