"""Translates one iteration of a batch: whole for a sprint, and for a team its tail apart from the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from ...ir import op as ops
from ...ir.graph import VARIES, Node, Value
from .. import objects
from ..boundary import Boundary
from ..builder import BIT, BYTE, I64, PTR, Reg
from ..emit import FUEL, Landing
from ..ndarrays import is_packed, packed_strides
from ..region import Translator, weight_of
from ..values import Native, payload_types
from .member import Member
from .outline import BOOKKEEPING
from .phases import Phases
from .tail import Tail
from .team import Team


class _NoEdges:
    """What the translator gets in place of a `Boundary`."""

    def __init__(self, e: Member) -> None:
        self.e, self.landings, self.forgetters = e, list[Landing](), list[Callable[[], None]]()

    def checkpoint(self, node: Node) -> None:
        pass


class _Iteration(Translator):
    e: Member

    def __init__(self, e: Member, team: Team, is_called_off: Callable[[], Reg]) -> None:
        super().__init__(team.graph, team.ownership, cast("Boundary", _NoEdges(e)), forms_teams=False)
        self._plan, self._outline, self._is_called_off = team.plan, team.plan.outline, is_called_off

    def run(self, position: Reg, carried: dict[Value, Native]) -> Reg:
        """It updates `carried`, and gives a word with a bit for each unread variable that it assigned."""
        e, outline = self.e, self._outline
        # No object lies at this address. It stands for whatever an earlier iteration left.
        mark = e.constant(I64, 1).cast("inttoptr", PTR)
        e.natives |= {variable: self._unknown(variable, mark) for variable in outline.variables} | carried
        e.natives[outline.counter] = e.make(outline.counter.type[0], position)
        self.burn(weight_of(outline.loop.blocks[0]))
        end = self._junction(outline.loop, params := outline.loop.blocks[0].params, head=True)
        self._nodes(outline.nodes)
        e.start(end.label)
        carried |= {variable: end.merges[params.index(variable)].get() for variable in carried}
        assigned = e.constant(I64, 0)
        for bit, variable in enumerate(self._plan.unread):
            assigned |= end.merges[params.index(variable)].get().ref.ne(mark).select(1 << bit, 0)
        return assigned

    def _unknown(self, value: Value, ref: Reg) -> Native:
        if value.constant is not VARIES:
            return objects.constant_of(self.e, value)
        payloads = {atom: tuple(map(self.e.zero, payload_types(atom))) for atom in value.type}
        return Native(value.type, payloads, ref, self.e.constant(BYTE, 0) if len(value.type) > 1 else None)

    def _skip(self, node: Node) -> None:
        self.e.natives |= {value: self._unknown(value, self.e.null) for value in node.outputs}

    def write(self, node: Node) -> None:
        is_idle = node.op in BOOKKEEPING and node not in self._polls
        if not is_idle and node not in self._outline.steady.nodes:
            self._write_own(node)

    def _write_own(self, node: Node) -> None:
        super().write(node)

    def _checkpoint(self, node: Node) -> None:
        self.burn(self._polls[node])

    def _poll(self, fuel: Reg) -> None:
        e = self.e
        with e.when(fuel < 0, rarely=True):
            e.fuel.store(e.constant(I64, FUEL))
            e.jump_if(self._is_called_off(), e.abandon)


class MembersPart(_Iteration):
    def __init__(
        self, e: Member, team: Team, is_called_off: Callable[[], Reg], log: Callable[[Value], None]
    ) -> None:
        super().__init__(e, team, is_called_off)
        self._tail, self._log = cast("Tail", team.plan.tail), log

    def _write_own(self, node: Node) -> None:
        if node in self._tail.nodes:
            return self._skip(node)
        super()._write_own(node)
        for value in node.outputs if self.e.reachable else ():
            if value in self._tail.logged:
                self._log(value)
        return None


class TailsPart(_Iteration):
    def __init__(self, e: Member, team: Team, logged: dict[Value, Native]) -> None:
        super().__init__(e, team, lambda: e.constant(BIT, False))
        self._tail, self._logged = cast("Tail", team.plan.tail), logged

    def _write_own(self, node: Node) -> None:
        if node in self._tail.nodes or node in self._tail.forks or node.op in ops.TERMINATORS:
            super()._write_own(node)
        else:
            self._skip(node)
        self.e.natives |= {value: self._logged[value] for value in node.outputs if value in self._logged}


class SprintsIteration(_Iteration):
    def __init__(self, e: Member, team: Team, is_called_off: Callable[[], Reg]) -> None:
        super().__init__(e, team, is_called_off)
        self._phases = cast("Phases", team.plan.memory)

    def _divides(self, node: Node) -> bool:
        return node.op is not ops.CHECKPOINT and super()._divides(node)

    def _reads_backlog(self, node: Node) -> bool:
        return node.op not in BOOKKEEPING and super()._reads_backlog(node)

    def _write_own(self, node: Node) -> None:
        e = self.e
        if node not in self._phases.needless_copies:
            e.node = self._phases.variants.get(node, node)
            return super()._write_own(e.node)
        source = e.natives[node.inputs[0]]
        atom, shape = source.atom, source.shape
        e.exit_if(~is_packed(source, atom.transposed))
        strides = packed_strides(shape, atom.element.itemsize, atom.transposed)
        e.natives[node.output] = e.make(atom, source.value, *shape, *strides)
        return None
