"""The module that runs a batch of iterations on the pool, and undoes those that the region must do itself.

Each iteration first backs up its footprints. The first that gives up stops the batch, and all from there on
are put back. So is the last that succeeded: the region does it again, which leaves the loop's variables as
they should be.
"""

from __future__ import annotations

from .. import float_status, gil, pool
from ..builder import I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..lockstep.job import Job
from . import record, sprint
from .claims import LARGEST_PACE, Claims
from .footprints import Footprints
from .iteration import MembersPart, TailsPart
from .member import Member
from .phases import Phases
from .team import Team

_MAX_BACKUP_BYTES = 1 << 20
#: No signal gets in during a batch.
_NANOSECONDS = 20_000_000
#: More than one, since iterations may differ in length and threads in speed.
_TASKS_PER_THREAD = 8


class _Entry:
    """What a batch keeps of an iteration: the carried variables before it, its log, and its backups."""

    def __init__(self, b: Builder, team: Team, footprints: Footprints) -> None:
        self._footprints, self.log = footprints, Job(team.carried.size // WORD)
        self.log.expect(b, {}, team.plan.tail.logged if team.plan.tail else ())
        #: The offset of the word that says which unread variables it assigned.
        self.assigned = self.log.add_word()

    def claims(self, e: Member, first: Reg, count: Reg) -> Claims:
        return Claims(e, self._footprints, self.log.size, first, count)


def module_for(team: Team) -> Module:
    plan = team.plan
    if isinstance(plan.memory, Phases):
        return sprint.module_for(team, plan.memory)
    module = Module()
    module.is_concurrent, module.exports = True, [record.RUN]
    module.declarations["team.task"] = ""
    e = Member(module, team, ("team.task", I64, (PTR, I64)))
    entry = _Entry(e, team, plan.memory)
    _write_task(e, team, entry)
    _write_run(Member(module, team, (record.RUN, I64, (PTR, I64, I64))), team, entry)
    return module


def _stop(job: Reg) -> Reg:
    return job.builder.compute(I64, f"load atomic i64, {job.offset(record.STOP)} monotonic, align {WORD}")


def _write_task(e: Member, team: Team, entry: _Entry) -> None:
    job, index = e.arguments
    first, count, size, deadline = (
        job.load(I64, field) for field in (record.FIRST, record.COUNT, record.TASK_SIZE, record.DEADLINE)
    )
    claims, backups = entry.claims(e, first, count), job.load(PTR, record.BACKUPS)
    number, end = e.variable(I64, index * size), e.intrinsic("smin", (index + 1) * size, count)

    def is_called_off() -> Reg:
        return (number.load(I64) > _stop(job)) | (gil.nanoseconds(e) > deadline)

    float_status.clear(e)
    with e.repeat() as done:
        now = number.load(I64)
        e.jump_if((now >= end) | (now >= _stop(job)), done)
        claims.copy(now, backup := backups.offset(now * claims.room))
        part = MembersPart(e, team, is_called_off, lambda value: entry.log.send(backup, e.natives, value))
        backup.store(part.run(first + now, {}), entry.assigned)
        number.store(now + 1)
        e.jump(onward := e.label())
        e.start(e.abandon)
        e.write(f"atomicrmw min {job.offset(record.STOP)}, {now} monotonic")
        number.store(now + 1)
        e.jump(done)
        e.start(onward)
    job.store(number.load(I64), index * WORD + record.ENDS)
    e.free_buffers()
    e.end("ret i64 0")
    e.close()


def _write_run(e: Member, team: Team, entry: _Entry) -> None:
    job, first, wanted = e.arguments
    room = entry.claims(e, first, wanted).room
    most = e.intrinsic("umin", e.constant(I64, _MAX_BACKUP_BYTES).op("udiv", room), wanted)
    count = e.intrinsic("smin", most, e.constant(I64, LARGEST_PACE))
    claims = entry.claims(e, first, count)
    job.store(first, record.DONE)
    e.jump_if((count < record.LEAST_BATCH) | ~claims.are_sound(), e.abandon)
    backups = e.call("malloc", PTR, (count + 1) * room)
    e.jump_if(backups.eq(0), e.abandon)
    tasks = e.intrinsic("smin", pool.width(e) * _TASKS_PER_THREAD, e.constant(I64, record.MAX_TASKS))
    size = (count + tasks - 1).op("udiv", tasks)
    tasks = (count + size - 1).op("udiv", size)
    fields = {record.FIRST: first, record.COUNT: count, record.STOP: count, record.TASK_SIZE: size}
    fields |= {record.BACKUPS: backups, record.DEADLINE: gil.nanoseconds(e) + _NANOSECONDS}
    for field, value in fields.items():
        job.store(value, field)
    pool.run_whole_iterations(e, Reg(e, PTR, "@team.task"), job, tasks)
    e.jump(finished := e.label())
    e.start(e.abandon)
    e.end(f"ret {first}")
    e.start(finished)
    done = job.load(I64, record.STOP)
    done = _run_tails(e, team, entry, backups, room, done) if team.plan.carried else done
    kept = _before_last_assignments(e, backups.offset(entry.assigned), room, done)
    team.carried.send(job.load(PTR, record.CARRIED), team.carried.received(backups.offset(kept * room)))
    with e.count(tasks) as task:
        start = e.intrinsic("smax", task * size, kept)
        with e.count(job.load(I64, task * WORD + record.ENDS) - start) as undone:
            claims.copy(start + undone, backups.offset((start + undone) * room), puts_back=True)
    e.call("free", "void", backups)
    job.store(first + done, record.DONE)
    e.end(f"ret {first + kept}")
    e.close()


def _run_tails(e: Member, team: Team, entry: _Entry, entries: Reg, room: Reg, count: Reg) -> Reg:
    """Of so many iterations. Gives how many succeeded."""
    (job, first, _), succeeded, e.abandon = e.arguments, e.variable(I64, 0), e.label()
    team.carried.send(entries, given := team.carried.received(job.load(PTR, record.CARRIED)))
    with e.count(count) as number:
        own = entries.offset(number * room)
        carried = team.carried.received(own)
        TailsPart(e, team, entry.log.received(own)).run(first + number, carried)
        e.jump_if(e.has_borrowed(carried, given), e.abandon)
        team.carried.send(own.offset(room), carried)
        succeeded.store(number + 1)
    e.start(e.abandon)
    return succeeded.load(I64)


def _before_last_assignments(b: Builder, backups: Reg, room: Reg, done: Reg) -> Reg:
    """How many of the iterations can stand, so that the rest assign each variable that any did."""
    missing, kept = b.variable(I64, 0), b.variable(I64, done)
    with b.count(done) as number:
        missing.store(missing.load(I64) | backups.load(I64, number * room))
    with b.repeat() as found:
        b.jump_if(missing.load(I64).eq(0), found)
        kept.store(kept.load(I64) - 1)
        missing.store(missing.load(I64) & ~backups.load(I64, kept.load(I64) * room))
    return kept.load(I64)
