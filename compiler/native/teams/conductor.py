"""Decides, by the clock, which of a loop's iterations go to its team. Times are in nanoseconds.

It times a few iterations of the region's own code, and holds each batch against that pace. A team that
keeps losing rests, for twice as long each time.
"""

from __future__ import annotations

from .. import gil, pool
from ..builder import I64, PTR, Builder, Reg, least, most
from ..routines import Routines
from . import privacy, record
from .record import Account

#: The clock itself takes a fortieth of this.
_LEAST_PROBE = 2000
#: Handing out less work than this costs as much as it gains.
_LEAST_WORK = 30_000
#: A batch aims at the first. It takes up to the second, on each thread, to have enough iterations for each.
_USUAL_WORK, _MOST_WORK, _ITERATIONS_PER_THREAD = 2_000_000, 8_000_000, 16
#: A sprint's backups, and the iteration that it does twice, cost as much as two or three iterations.
_LEAST_SPRINT, _USUAL_SPRINT = 12, 100
_USUAL_SPRINT_WORK, _MOST_SPRINT_WORK = 20_000_000, 80_000_000
#: The batches for which a pace is believed.
_TRUST = 8
_MOST_CREDIT, _MOST_DEBT = 2_000_000, 100_000
_LEAST_PAUSE, _MOST_PAUSE = 2_000_000, 2_000_000_000
_INSISTENT_BATCH = 48

_routines = Routines("team")


def _come_back(job: Reg, iterations: Reg, position: Reg) -> None:
    """Return, so that the region goes on from `position` and asks again after so many iterations."""
    job.store(most(iterations, 1) - 1, record.COUNTDOWN)
    job.builder.end(f"ret {position}")


@_routines.define(PTR, PTR, I64, I64, result=I64)
def conduct(b: Builder, job: Reg, account: Reg, position: Reg, length: Reg) -> None:
    """Gives the position at which to carry on. If that is a later one, `DONE` says how far to go unseen."""
    left, zero = length - position, b.constant(I64, 0)
    with b.when(account.load(I64, Account.insists.offset).ne(0)):
        with b.when((left < record.LEAST_BATCH) | account.load(PTR, Account.run.offset).eq(0)):
            _come_back(job, left + 1, position)
        _finish(job, position, _run(job, account, position, least(left, _INSISTENT_BATCH)))
    now, threads = gil.nanoseconds(b), pool.width(b)
    is_sprint = account.load(I64, Account.is_sprint.offset).ne(0)
    _keep_pace(job, now, position, left, is_sprint)
    pace = job.load(I64, record.PACE)

    def rest(time: Reg) -> None:
        job.store(zero, record.TRUST)
        _come_back(job, time.op("udiv", most(pace, 100)), position)

    with b.when((wait := account.load(I64, Account.not_before.offset) - now) > 0):
        rest(wait)
    with b.when(job.load(I64, record.TRUST) <= 0):
        _start_probe(job, now, position, least(b.constant(I64, 1), left))
    fewest = is_sprint.select(_LEAST_SPRINT, record.LEAST_BATCH)
    size = is_sprint.select(_sprint_size(pace), _batch_size(pace, threads))
    with b.when((least(length, 1 << 30) * pace < _LEAST_WORK) | (least(length, size) < fewest)):
        account.store(now + _LEAST_PAUSE, Account.not_before.offset)
        rest(b.constant(I64, _LEAST_PAUSE))
    count = least(left, size)
    with b.when((count < fewest) | (count * pace < _LEAST_WORK)):
        _come_back(job, left + 1, position)
    job.store(job.load(I64, record.TRUST) - 1, record.TRUST)
    with b.when(account.load(PTR, Account.run.offset).eq(0)):
        _add(account, Account.missed.offset, count * pace)
        _come_back(job, count, position)
    reached = _run(job, account, position, count)
    # Between sprints the region has colder caches than it would have by itself.
    _judge(account, (reached - position) * (pace - is_sprint.select(pace.op("lshr", 3), 0)), now)
    _finish(job, position, reached)


def _fitting(time: Reg | int, pace: Reg) -> Reg:
    return (time if isinstance(time, Reg) else pace.builder.constant(I64, time)).op("udiv", pace)


def _batch_size(pace: Reg, threads: Reg) -> Reg:
    enough = least(threads * _ITERATIONS_PER_THREAD, _fitting(threads * _MOST_WORK, pace))
    is_fit = (threads > 1) & (pace * record.LEAST_BATCH <= _MOST_WORK * 2)
    return is_fit.select(most(_fitting(_USUAL_WORK, pace), enough), 0)


def _sprint_size(pace: Reg) -> Reg:
    return most(_fitting(_USUAL_SPRINT_WORK, pace), least(_fitting(_MOST_SPRINT_WORK, pace), _USUAL_SPRINT))


def _add(account: Reg, field: int, amount: Reg) -> None:
    account.store(account.load(I64, field) + amount, field)


def _start_probe(job: Reg, now: Reg, position: Reg, iterations: Reg) -> None:
    """It ends within this run of the loop, at the latest where the loop finds that it is over."""
    job.store(position, record.PROBE_FROM)
    job.store(iterations.eq(0).select(0, now), record.PROBE_SINCE)
    _come_back(job, iterations, position)


def _keep_pace(job: Reg, now: Reg, position: Reg, left: Reg, is_sprint: Reg) -> None:
    b, since = job.builder, job.load(I64, record.PROBE_SINCE)
    job.store(b.constant(I64, 0), record.PROBE_SINCE)
    timed = position - job.load(I64, record.PROBE_FROM)
    with b.when(since.ne(0) & (timed > 0)):
        spent = now - since
        # A loop's first iteration finds the caches cold, and so does the first after a sprint.
        is_first = timed.eq(1) & (is_sprint | (job.load(I64, record.PACE).eq(0) & (spent < _LEAST_WORK)))
        is_brief = spent < is_sprint.select(_LEAST_WORK, _LEAST_PROBE)
        job.store(least(spent.op("udiv", timed) + 1, 1 << 30), record.PACE)
        with b.when((is_brief | is_first) & (left > 0)):
            _start_probe(job, now, position, least(timed * is_brief.select(4, is_sprint.select(2, 1)), left))
        job.store(b.constant(I64, _TRUST), record.TRUST)


def _run(job: Reg, account: Reg, position: Reg, count: Reg) -> Reg:
    b = job.builder
    reached = b.variable(I64, position)
    job.store(position, record.DONE)
    with b.when(privacy.is_only_thread(b)):
        reached.store(b.call(account.load(PTR, Account.run.offset), I64, job, position, count))
    _add(account, Account.iterations.offset, reached.load(I64) - position)
    return reached.load(I64)


def _judge(account: Reg, forecast: Reg, started: Reg) -> None:
    b = account.builder
    now, pause = gil.nanoseconds(b), most(account.load(I64, Account.pause.offset), _LEAST_PAUSE)
    balance = least(account.load(I64, Account.balance.offset) + forecast - (now - started), _MOST_CREDIT)
    account.store(balance, Account.balance.offset)
    with b.when(balance.eq(_MOST_CREDIT)):
        account.store(b.constant(I64, 0), Account.pause.offset)
    with b.when(balance < -_MOST_DEBT):
        account.store(b.constant(I64, 0), Account.balance.offset)
        account.store(now + pause - balance * 8, Account.not_before.offset)
        account.store(least(pause * 2, _MOST_PAUSE), Account.pause.offset)


def _finish(job: Reg, position: Reg, reached: Reg) -> None:
    """After each batch in a row that gets nowhere, the region does twice as many iterations itself."""
    b = job.builder
    with b.when(reached > position):
        job.store(b.constant(I64, 0), record.SETBACK)
        # The region passes its loop's head once more before the first of these.
        _come_back(job, job.load(I64, record.DONE) - reached + 1, reached)
    setback = least(job.load(I64, record.SETBACK) * 2 + 1, 1 << 30)
    job.store(setback, record.SETBACK)
    _come_back(job, job.load(I64, record.DONE) - position + setback, position)
