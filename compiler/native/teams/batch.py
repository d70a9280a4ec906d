"""The module that runs a batch of iterations on the pool, and undoes those that the region must do itself.

Each iteration first backs up its footprints. The first that gives up stops the batch, and all from there on
are put back. So is the last that succeeded: the region does it again, which leaves the loop's variables as
they should be.
"""

from __future__ import annotations

from .. import float_status, gil, pool
from ..builder import I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..region import weight_of
from . import record
from .claims import LARGEST_PACE, Claims
from .member import Iteration, Member
from .team import Team

RUN = "team.run"
_MAX_BACKUP_BYTES = 1 << 20
#: No signal gets in during a batch.
_NANOSECONDS = 20_000_000
#: More than one, since iterations may differ in length and threads in speed.
_TASKS_PER_THREAD = 8


def module_for(team: Team) -> Module:
    """Its export takes a job, a position and a count, and gives the position at which to carry on."""
    module = Module()
    module.is_concurrent, module.exports = True, [RUN]
    module.declarations["team.task"] = ""
    _write_task(Member(module, team, ("team.task", I64, (PTR, I64))), team)
    _write_run(Member(module, team, (RUN, I64, (PTR, I64, I64))), team)
    return module


def _stop(job: Reg) -> Reg:
    return job.builder.compute(I64, f"load atomic i64, {job.offset(record.STOP)} monotonic, align {WORD}")


def _write_task(e: Member, team: Team) -> None:
    job, index = e.arguments
    first, count, size, deadline = (
        job.load(I64, field) for field in (record.FIRST, record.COUNT, record.TASK_SIZE, record.DEADLINE)
    )
    claims, backups = Claims(e, team.plan, first, count), job.load(PTR, record.BACKUPS)
    number, end = e.variable(I64, index * size), e.intrinsic("smin", (index + 1) * size, count)

    def is_called_off() -> Reg:
        return (number.load(I64) > _stop(job)) | (gil.nanoseconds(e) > deadline)

    float_status.clear(e)
    with e.repeat() as done:
        now = number.load(I64)
        e.jump_if((now >= end) | (now >= _stop(job)), done)
        claims.copy(now, backup := backups.offset(now * claims.room))
        weight = weight_of(team.plan.loop.blocks[0])
        backup.store(Iteration(e, team, is_called_off).run(first + now, weight))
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


def _write_run(e: Member, team: Team) -> None:
    job, first, wanted = e.arguments
    room = Claims(e, team.plan, first, wanted).room
    most = e.intrinsic("umin", e.constant(I64, _MAX_BACKUP_BYTES).op("udiv", room), wanted)
    count = e.intrinsic("smin", most, e.constant(I64, LARGEST_PACE))
    claims = Claims(e, team.plan, first, count)
    job.store(first, record.DONE)
    e.jump_if((count < record.LEAST_BATCH) | ~claims.are_sound(), e.abandon)
    backups = e.call("malloc", PTR, count * room)
    e.jump_if(backups.eq(0), e.abandon)
    tasks = e.intrinsic("smin", pool.width(e) * _TASKS_PER_THREAD, e.constant(I64, record.MAX_TASKS))
    size = (count + tasks - 1).op("udiv", tasks)
    tasks = (count + size - 1).op("udiv", size)
    fields = {record.FIRST: first, record.COUNT: count, record.STOP: count, record.TASK_SIZE: size}
    fields |= {record.BACKUPS: backups, record.DEADLINE: gil.nanoseconds(e) + _NANOSECONDS}
    for field, value in fields.items():
        job.store(value, field)
    pool.run_whole_iterations(e, Reg(e, PTR, "@team.task"), job, tasks)
    done = job.load(I64, record.STOP)
    kept = _before_last_assignments(e, backups, room, done)
    with e.count(tasks) as task:
        start = e.intrinsic("smax", task * size, kept)
        with e.count(job.load(I64, task * WORD + record.ENDS) - start) as undone:
            claims.copy(start + undone, backups.offset((start + undone) * room), puts_back=True)
    e.call("free", "void", backups)
    job.store(first + done, record.DONE)
    e.end(f"ret {first + kept}")
    e.start(e.abandon)
    e.end(f"ret {first}")
    e.close()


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
