"""The module that runs a batch of a loop's iterations in order, with one backup for all of them.

If any gives up, the arrays are put back as they were before the first. The last is always undone, and the
region does it again, which makes the arrays that its variables should hold.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import float_status, gil
from ..builder import BIT, I64, PTR, Module, Reg, least
from ..ndarrays import are_apart, may_coincide, size_of, span
from . import record
from .iteration import SprintsIteration
from .member import Member
from .phases import Phases
from .team import Team

#: No signal gets in during a batch. This is twice what the conductor ever plans for one.
_NANOSECONDS = 160_000_000
#: A backup may be as large as this, and by so much more for each nanosecond of an iteration, if it is not
#: mostly the gaps in a view.
_SMALL_BYTES, _BYTES_PER_NANOSECOND = 1 << 20, 24


def module_for(team: Team, phases: Phases) -> Module:
    module = Module()
    module.exports = [record.RUN]
    e = Member(module, team, (record.RUN, I64, (PTR, I64, I64)))
    (job, first, count), declined = e.arguments, e.label()
    backups = _Backups(e, phases)
    job.store(first, record.DONE)
    allowed = least(job.load(I64, record.PACE) * _BYTES_PER_NANOSECOND, backups.own_bytes * 2)
    is_affordable = backups.size <= allowed + _SMALL_BYTES
    e.jump_if(~(_is_sound(e, phases) & is_affordable), declined)
    e.jump_if((memory := e.call("malloc", PTR, backups.size * 2)).eq(0), declined)
    backups.copy(memory)
    number, reached = e.variable(I64, 0), e.variable(I64, first)
    _iterate(e, team, number, lambda: backups.copy(memory.offset(backups.size)))
    reached.store(first + count - 1)
    e.start(e.abandon)
    backups.copy(memory.offset(reached.load(I64).eq(first).select(0, backups.size)), puts_back=True)
    job.store(first + number.load(I64), record.DONE)
    e.call("free", "void", memory)
    e.free_buffers()
    e.end(f"ret {reached.load(I64)}")
    e.start(declined)
    e.end(f"ret {first}")
    e.close()
    return module


def _iterate(e: Member, team: Team, number: Reg, before_last: Callable[[], None]) -> None:
    """`number` counts those that have succeeded."""
    (job, first, count), deadline = e.arguments, gil.nanoseconds(e) + _NANOSECONDS
    handed, own = job.load(PTR, record.CARRIED), team.carried.allocate(e)
    given = team.carried.received(handed)
    team.carried.send(own, given)
    ever, lately = e.variable(I64, 0), e.variable(I64, 0)
    float_status.clear(e)
    with e.count(count) as now:
        carried = team.carried.received(own)
        with e.when(now.eq(count - 1)):
            e.jump_if(e.has_borrowed(carried, given), e.abandon)
            team.carried.send(handed, carried)
            before_last()
        iteration = SprintsIteration(e, team, lambda: gil.nanoseconds(e) > deadline)
        lately.store(assigned := iteration.run(first + now, carried))
        ever.store(ever.load(I64) | assigned)
        team.carried.send(own, carried)
        number.store(now + 1)
    e.jump_if(ever.load(I64).ne(lately.load(I64)), e.abandon)


def _is_sound(e: Member, phases: Phases) -> Reg:
    holds = e.constant(BIT, True)
    for root in phases.written:
        holds &= ~may_coincide(e.natives[root])
    for pair in phases.apart:
        holds &= are_apart(*(span(e.natives[root]) for root in pair))
    return holds


class _Backups:
    """Each has all the memory from an array's first element to its last, so they may overlap."""

    def __init__(self, e: Member, phases: Phases) -> None:
        self._e, self._parts, self.size = e, list[tuple[Reg, Reg, Reg]](), e.constant(I64, 0)
        self.own_bytes = self.size
        for array in (e.natives[root] for root in phases.written):
            low, high = span(array)
            size = size_of(array.shape).eq(0).select(0, high - low)
            self._parts.append((low.cast("inttoptr", PTR), self.size, size))
            self.size += size
            self.own_bytes += size_of(array.shape) * array.atom.element.itemsize

    def copy(self, memory: Reg, puts_back: bool = False) -> None:
        for start, offset, size in self._parts:
            kept = memory.offset(offset)
            self._e.move_bytes(*(start, kept) if puts_back else (kept, start), size)
