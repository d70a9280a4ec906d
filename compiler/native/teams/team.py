"""A loop's team as its region sees it: the question at the loop's head, and the values that it hands over."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from ...ir import op as ops
from ...ir import types
from ...ir.graph import Graph, Value, owner_of
from .. import objects
from ..builder import BIT, I64, Reg
from ..emit import FUEL, Emit
from ..lockstep.attributes import having_read
from ..lockstep.job import Job
from ..ownership import Ownership
from ..values import Native
from . import conductor, privacy, record
from .plan import Plan

#: Enough fuel for the iterations that are done again. Until then a safepoint would show stale variables.
_RESPITE = 1 << 60


def is_redoing(e: Emit) -> Reg:
    return e.fuel.load(I64) > FUEL


class Team:
    """Its own code is written and compiled only if the loop turns out to want it."""

    def __init__(self, e: Emit, graph: Graph, ownership: Ownership, plan: Plan) -> None:
        self.graph, self.ownership, self.plan, self.numpy_errors = graph, ownership, plan, e.numpy_errors
        self.account, self.job = record.Account(is_sprint=plan.is_sprint), Job(record.WORDS)
        self.job.expect(e, e.natives, plan.inputs)
        self.carried = Job(0)
        self.carried.expect(e, {}, plan.carried)
        self._carried_address = self.carried.allocate(e)
        self._address, self._redoes = self.job.allocate(e, record.ZEROED_WORDS), e.variable(BIT, False)
        #: Whether its code has been asked for; and that code, which stays mapped for as long as this is kept.
        self.is_requested, self.library = False, object()

    def at_head(
        self, e: Emit, position: Reg, length: Reg, go_to: Callable[[dict[Value, Native]], None]
    ) -> None:
        """`go_to` jumps back to the loop's head, with other values for some of its parameters."""
        job, outline = self._address, self.plan.outline
        job.store(countdown := job.load(I64, record.COUNTDOWN) - 1, record.COUNTDOWN)
        with e.when(countdown < 0, rarely=True):
            with e.when(self._redoes.load(BIT)):
                self._redoes.store(e.constant(BIT, False))
                e.fuel.store(e.constant(I64, 0))
                go_to({})
            job.store(length - position, record.COUNTDOWN)
            with (
                e.when(self._is_possible(e)),
                having_read(e, outline.steady.nodes),
                e.when(self._is_private(e)),
            ):
                self.job.send(job, e.natives)
                self.carried.send(self._carried_address, e.natives)
                job.store(self._carried_address, record.CARRIED)
                account = e.symbol(
                    f"team.{e.module.position_of(self.account)}", ctypes.addressof(self.account)
                )
                reached = conductor.conduct(e, job, account, position, length)
                with e.when(reached > position):
                    self._redoes.store(e.constant(BIT, True))
                    e.fuel.store(e.constant(I64, _RESPITE))
                    go_to(
                        self.carried.received(self._carried_address)
                        | {outline.counter: e.make(types.INT, reached)}
                    )

    def _is_private(self, e: Emit) -> Reg:
        private = e.constant(BIT, True)
        for owner in map(owner_of, self.plan.memory.written):
            native = e.natives.get(owner)
            private &= privacy.has_numpys_memory(e, native.ref if native else e.null)
        return private

    def _is_possible(self, e: Emit) -> Reg:
        """Its variables must be able to change late: a namespace keeps its names in order of arrival."""
        possible = e.variable(BIT, ~is_redoing(e) & ~e.unlocking.is_loose)
        stores = (node for node in self.plan.outline.loop.blocks[0].walk() if node.op is ops.SET_PLACE)
        has_new_places = any(store.attrs["_place"].is_new for store in stores)
        for variable in self.plan.outline.variables:
            native = e.natives[variable]
            if has_new_places:
                possible.store(possible.load(BIT) & native.ref.ne(e.object(types.UNBOUND_VALUE)))
            for atom in (atom for atom in variable.type if isinstance(atom, types.Array)):
                with e.when(possible.load(BIT) & native.holds(atom) & native.ref.ne(0)):
                    possible.store(~objects.has_watchers(native.ref))
        return possible.load(BIT)
