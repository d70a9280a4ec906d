"""The native code of the pool's threads, and of the caller that shares a job with them.

A *crew* is a set of workers and the memory that they share. A change of settings or a fork abandons it
for a new one, whose threads inherit the new affinity. A crew's few bytes are never freed, so no worker
can outlive them, even while the interpreter exits.

A task is claimed by counting `_UNCLAIMED` down. Only then is the job read, which cannot end before that
task does. So a worker that comes late needs no invitation, and no one waits for it. Which task it gets is
settled afterwards: each thread starts in its own part of the job, whose data its cache may still hold.
"""

from __future__ import annotations

import ctypes
import platform
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import gil
from .builder import BIT, F64, I32, I64, PTR, Builder, Module, Operand, Reg
from .layout import WORD

RUN, RUN_BRIEFLY, RUN_WHOLE = (f"cellgraph.pool.run{manner}" for manner in ("", "_briefly", "_whole"))
_NAME = "cellgraph-pool"
_STACK_BYTES = 4 << 20
#: Long enough to bridge the gap between two kernels of a time step, short enough not to hold up BLAS.
_SPIN_NANOSECONDS = 50_000
_LOOKS_BETWEEN_CLOCK_READINGS = 64
#: Each thread wakes so many others, so that the caller does not pay for all of them.
_WAKES_PER_CLAIM = 2
_WAKE_ATTEMPTS = 32
#: Keeps words out of each other's cache lines, and holds any of pthread's opaque types.
_LINE = 128
_BITS = 8 * WORD

# A crew. The first line is written once for each job, the next two for each task or thread.
_TASK, _JOB, _COUNT, _IS_BUSY, _STARTED, _IS_RETIRED, _SEATS = range(0, 7 * WORD, WORD)
_UNCLAIMED, _TAKEN = _LINE, _LINE + WORD
_UNFINISHED, _RESULT, _CALLER_SLEEPS = range(2 * _LINE, 2 * _LINE + 3 * WORD, WORD)
_AWAKE, _TOP_SLEEPER = 3 * _LINE, 3 * _LINE + WORD
_SLEEPERS_MUTEX, _FINISH_MUTEX, _FINISH_CONDITION, _CREW_BYTES = range(4 * _LINE, 8 * _LINE, _LINE)
# A worker. Each has its own condition, because signalling a shared one can wait for an earlier sleeper.
_CREW, _NEXT_SLEEPER, _IS_ASLEEP, _SEAT = range(0, 4 * WORD, WORD)
_CONDITION, _WORKER_BYTES = _LINE, 2 * _LINE


class _Settings(ctypes.Structure):
    """Guarded by the GIL."""

    _fields_ = (
        ("threads", ctypes.c_int64),
        ("have_changed", ctypes.c_int64),
        ("crew", ctypes.c_void_p),
        # Whether the tasks under way may have jobs of their own, which each then does alone.
        ("is_nested", ctypes.c_int64),
    )


SETTINGS = _Settings()


def build() -> Module:
    module = Module(effort=0)
    module.exports += (RUN, RUN_BRIEFLY, RUN_WHOLE)
    for name, (write, result, parameters) in _ROUTINES.items():
        module.define(f"cellgraph.pool.{name}", result, parameters, write)
    return module


def _call(name: str, *arguments: Reg) -> Reg:
    _, result, _ = _ROUTINES[name]
    return arguments[0].builder.call(f"cellgraph.pool.{name}", result, *arguments, traits="noinline")


def _pthread(name: str, *arguments: Reg) -> Reg:
    return arguments[0].builder.call(f"pthread_{name}", I32, *arguments)


def _word(b: Builder, value: Operand) -> Reg:
    return value if isinstance(value, Reg) else b.constant(I64, value)


# Sequentially consistent: a sleeper writes and then reads, its waker does the reverse, and one must see
# the other.
def _read(base: Reg, offset: int, type_: str = I64) -> Reg:
    return base.builder.compute(type_, f"load atomic {type_}, {base.offset(offset)} seq_cst, align {WORD}")


def _write(base: Reg, offset: int, value: Operand) -> None:
    b = base.builder
    b.write(f"store atomic {_word(b, value)}, {base.offset(offset)} seq_cst, align {WORD}")


def _update(operation: str, base: Reg, offset: int, value: Operand) -> Reg:
    """Gives the word's former value."""
    b = base.builder
    return b.compute(I64, f"atomicrmw {operation} {base.offset(offset)}, {_word(b, value)} seq_cst")


@contextmanager
def _locked(mutex: Reg) -> Iterator[None]:
    _pthread("mutex_lock", mutex)
    yield
    _pthread("mutex_unlock", mutex)


def _allocate(b: Builder, size: int) -> Reg:
    return b.call("calloc", PTR, _word(b, 1), _word(b, size))


def _pause(b: Builder) -> None:
    machine = platform.machine()
    if machine == "x86_64":
        b.call("llvm.x86.sse2.pause", "void", traits="willreturn")
    elif machine in ("arm64", "aarch64"):
        # Most cores take `yield` for a no-op, whereas a barrier really stalls.
        b.call("llvm.aarch64.isb", "void", b.constant(I32, 15), traits="willreturn")


def _spin(b: Builder, is_over: Callable[[], Reg], then: str, yielding: bool) -> None:
    """Jump to `then` as soon as the wait is over, or carry on when it has lasted too long."""
    deadline = gil.nanoseconds(b) + _SPIN_NANOSECONDS
    with b.repeat() as expired:
        with b.count(_word(b, _LOOKS_BETWEEN_CLOCK_READINGS)):
            b.jump_if(is_over(), then)
            _pause(b)
        if yielding:
            b.call("sched_yield", I32)
        b.jump_if(gil.nanoseconds(b) > deadline, expired)


def _has_default_arithmetic(b: Builder) -> Reg:
    """Whether this thread rounds to nearest and keeps subnormals, and so gets the bits that workers do."""
    smallest = b.compute(F64, f"load volatile {F64}, {b.variable(I64, 1)}")
    return b.call("fegetround", I32).eq(0) & (smallest + smallest).cast("bitcast", I64).eq(2)


def _default_environment(b: Builder) -> Reg:
    if sys.platform == "darwin":
        return b.symbol(
            "default_fenv", ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_FE_DFL_ENV"))
        )
    return _word(b, -1).cast("inttoptr", PTR)


def _name_thread(b: Builder) -> None:
    b.module.declarations["name"] = f'@name = private constant [{len(_NAME) + 1} x i8] c"{_NAME}\\00"'
    name = Reg(b, PTR, "@name")
    _pthread("setname_np", *([name] if sys.platform == "darwin" else [b.call("pthread_self", PTR), name]))


def _run(b: Builder, task: Reg, job: Reg, count: Reg) -> None:
    _return_if_nested(b, task, job, count)
    gil.regain(b)
    crew, workers = _staff(b, count)
    thread_state = b.call("PyEval_SaveThread", PTR)
    result = _call("share", crew, workers, task, job, count)
    b.call("PyEval_RestoreThread", "void", thread_state)
    b.end(f"ret {result}")


def _run_briefly(b: Builder, task: Reg, job: Reg, count: Reg) -> None:
    _return_if_nested(b, task, job, count)
    b.end(f"ret {_call('share', *_staff(b, count), task, job, count)}")


def _run_whole(b: Builder, task: Reg, job: Reg, count: Reg) -> None:
    _write(settings_in(b), _Settings.is_nested.offset, 1)
    result = _call("share", *_staff(b, count), task, job, count)
    _write(settings_in(b), _Settings.is_nested.offset, 0)
    b.end(f"ret {result}")


def _return_if_nested(b: Builder, task: Reg, job: Reg, count: Reg) -> None:
    """A thread that is not one of those has let go of the GIL, and can work alone just as well."""
    with b.when(_read(settings_in(b), _Settings.is_nested.offset).ne(0)):
        b.end(f"ret {_call('share', b.null, _word(b, 0), task, job, count)}")


def settings_in(b: Builder) -> Reg:
    return b.symbol("settings", ctypes.addressof(SETTINGS))


def _staff(b: Builder, count: Reg) -> tuple[Reg, Reg]:
    """The crew, and how many workers may help with so many tasks."""
    settings = settings_in(b)
    allowed = settings.load(I64, _Settings.threads.offset)
    workers = (count < allowed).select(count, allowed) - 1
    return _current_crew(b, settings, is_wanted=workers > 0), workers


def _share(b: Builder, crew: Reg, workers: Reg, task: Reg, job: Reg, count: Reg) -> None:
    result, done = b.variable(I64, 0), b.label()
    with (
        b.when(crew.ne(0) & (workers > 0) & _has_default_arithmetic(b)),
        b.when(_update("xchg", crew, _IS_BUSY, 1).eq(0)),
    ):
        for offset, value in ((_TASK, task), (_JOB, job), (_COUNT, count), (_UNFINISHED, count)):
            crew.store(value, offset)
        for offset, number in ((_RESULT, 0), (_TAKEN, 0), (_SEATS, workers + 1)):
            crew.store(_word(b, number), offset)
        _write(crew, _UNCLAIMED, count)
        _start_workers(b, crew, workers)
        _call("drain", crew, _word(b, 0))
        _await_claimed_tasks(b, crew)
        result.store(crew.load(I64, _RESULT))
        _write(crew, _IS_BUSY, 0)
        b.jump(done)
    with b.count(count) as index:
        result.store(b.call(task, I64, job, index) | result.load(I64))
    b.start(done)
    b.end(f"ret {result.load(I64)}")


def _current_crew(b: Builder, settings: Reg, is_wanted: Reg) -> Reg:
    """Null if there is none and none is wanted, or no memory for one."""
    place, have_changed = (
        settings.offset(field.offset) for field in (_Settings.crew, _Settings.have_changed)
    )
    old = place.load(PTR)
    with b.when(have_changed.load(I64).ne(0) & old.ne(0)):
        place.store(b.null)
        _write(old, _IS_RETIRED, 1)
        with b.repeat() as all_awake:
            b.jump_if(_read(old, _TOP_SLEEPER, PTR).eq(0), all_awake)
            _call("wake", old)
    have_changed.store(_word(b, 0))
    with b.when(is_wanted & place.load(PTR).eq(0)):
        new = _allocate(b, _CREW_BYTES)
        place.store(new)
        with b.when(new.ne(0)):
            _pthread("mutex_init", new.offset(_SLEEPERS_MUTEX), b.null)
            _pthread("mutex_init", new.offset(_FINISH_MUTEX), b.null)
            _pthread("cond_init", new.offset(_FINISH_CONDITION), b.null)
    return place.load(PTR)


def _start_workers(b: Builder, crew: Reg, workers: Reg) -> None:
    """One that the system refuses counts as started, so that it is not asked for at every job."""
    missing = workers - crew.load(I64, _STARTED)
    with b.when(missing > 0):
        crew.store(workers, _STARTED)
        attributes, blocked, former = (b.variable(I64, count=_LINE // WORD) for _ in range(3))
        thread, set_mask = b.variable(PTR), b.constant(I32, signal.SIG_SETMASK)
        _pthread("attr_init", attributes)
        _pthread("attr_setstacksize", attributes, _word(b, _STACK_BYTES))
        # A thread inherits its mask, which leaves no moment at which a signal could reach it.
        b.call("sigfillset", I32, blocked)
        _pthread("sigmask", set_mask, blocked, former)
        with b.count(missing) as made:
            worker = _allocate(b, _WORKER_BYTES)
            with b.when(worker.ne(0)):
                worker.store(crew, _CREW)
                worker.store(workers - made, _SEAT)
                _pthread("cond_init", worker.offset(_CONDITION), b.null)
                entry = Reg(b, PTR, "@cellgraph.pool.work")
                with b.when(_pthread("create", thread, attributes, entry, worker).eq(0)):
                    _pthread("detach", thread.load(PTR))
                    _update("add", crew, _AWAKE, 1)
        _pthread("sigmask", set_mask, former, b.null)
        _pthread("attr_destroy", attributes)


def _await_claimed_tasks(b: Builder, crew: Reg) -> None:
    finished, mutex = b.label(), crew.offset(_FINISH_MUTEX)
    # To yield here could cost the caller a whole time slice.
    _spin(b, lambda: _read(crew, _UNFINISHED).eq(0), finished, yielding=False)
    with _locked(mutex):
        _write(crew, _CALLER_SLEEPS, 1)
        with b.repeat() as woken:
            b.jump_if(_read(crew, _UNFINISHED).eq(0), woken)
            _pthread("cond_wait", crew.offset(_FINISH_CONDITION), mutex)
        _write(crew, _CALLER_SLEEPS, 0)
    b.start(finished)


def _choose(b: Builder, crew: Reg, seat: Reg, count: Reg, in_turn: Reg) -> Reg:
    """For a thread with a claim: the first free task from its seat on. `_TAKEN` has a bit for each."""
    index, seats = b.variable(I64, in_turn), crew.load(I64, _SEATS)
    with b.when(count <= _BITS), b.repeat() as chosen:
        free = ~_read(crew, _TAKEN) & _word(b, -1).op("lshr", _word(b, _BITS) - count)
        own = free & _word(b, -1).op("shl", (seat.op("urem", seats) * count).op("udiv", seats))
        # Out of its own part, it works backwards, away from the thread whose part it is.
        first, last = (
            b.intrinsic(name, bits, b.constant(BIT, False)) for name, bits in (("cttz", own), ("ctlz", free))
        )
        index.store(own.ne(0).select(first, last ^ _BITS - 1))
        bit = _word(b, 1).op("shl", index.load(I64))
        b.jump_if((_update("or", crew, _TAKEN, bit) & bit).eq(0), chosen)
    return index.load(I64)


def _drain(b: Builder, crew: Reg, seat: Reg) -> None:
    """Run tasks until none is left to claim."""
    result, tally = b.variable(I64, 0), b.variable(I64, 0)
    with b.repeat() as drained:
        unclaimed = _update("sub", crew, _UNCLAIMED, 1)
        b.jump_if(unclaimed <= 0, drained)
        count = crew.load(I64, _COUNT)
        with b.when(unclaimed > 1), b.count(_word(b, _WAKES_PER_CLAIM)):
            is_short_handed = _read(crew, _AWAKE) + 1 < count
            with b.when(is_short_handed & _read(crew, _TOP_SLEEPER, PTR).ne(0)):
                _call("wake", crew)
        outcome = b.call(
            crew.load(PTR, _TASK), I64, crew.load(PTR, _JOB), _choose(b, crew, seat, count, count - unclaimed)
        )
        result.store(result.load(I64) | outcome)
        tally.store(tally.load(I64) + 1)
    done = tally.load(I64)
    with b.when(done > 0):
        _update("or", crew, _RESULT, result.load(I64))
        was_last = _update("sub", crew, _UNFINISHED, done).eq(done)
        with b.when(was_last & _read(crew, _CALLER_SLEEPS).ne(0)):
            with _locked(crew.offset(_FINISH_MUTEX)):
                pass  # Once the mutex is free, the caller is in its wait.
            _pthread("cond_signal", crew.offset(_FINISH_CONDITION))


def _pop_sleeper(crew: Reg, worker: Reg) -> None:
    _write(crew, _TOP_SLEEPER, worker.load(PTR, _NEXT_SLEEPER))
    _update("add", crew, _AWAKE, 1)
    worker.store(_word(crew.builder, 0), _IS_ASLEEP)


def _wake(b: Builder, crew: Reg) -> None:
    """Wake the latest sleeper, but do not wait for a mutex whose holder may have been descheduled."""
    mutex = crew.offset(_SLEEPERS_MUTEX)
    with b.count(_word(b, _WAKE_ATTEMPTS)):
        with b.when(_pthread("mutex_trylock", mutex).eq(0)):
            worker = _read(crew, _TOP_SLEEPER, PTR)
            with b.when(worker.ne(0)):
                _pop_sleeper(crew, worker)
            _pthread("mutex_unlock", mutex)
            with b.when(worker.ne(0)):
                _pthread("cond_signal", worker.offset(_CONDITION))
            b.end("ret void")
        _pause(b)


def _work(b: Builder, worker: Reg) -> None:
    crew = worker.load(PTR, _CREW)
    mutex = crew.offset(_SLEEPERS_MUTEX)

    def is_called() -> Reg:
        return (_read(crew, _UNCLAIMED) > 0) | _read(crew, _IS_RETIRED).ne(0)

    _name_thread(b)
    b.call("fesetenv", I32, _default_environment(b))
    with b.repeat() as retired:
        _call("drain", crew, worker.load(I64, _SEAT))
        b.jump_if(_read(crew, _IS_RETIRED).ne(0), retired)
        called = b.label()
        _spin(b, is_called, called, yielding=True)
        with _locked(mutex):
            worker.store(_read(crew, _TOP_SLEEPER, PTR), _NEXT_SLEEPER)
            worker.store(_word(b, 1), _IS_ASLEEP)
            _update("sub", crew, _AWAKE, 1)
            _write(crew, _TOP_SLEEPER, worker)
            with b.when(is_called()):
                _pop_sleeper(crew, worker)
            with b.repeat() as woken:
                b.jump_if(worker.load(I64, _IS_ASLEEP).eq(0), woken)
                _pthread("cond_wait", worker.offset(_CONDITION), mutex)
        b.start(called)
    b.end("ret ptr null")


_ROUTINES: dict[str, tuple[Callable[..., None], str, list[str]]] = {
    "wake": (_wake, "void", [PTR]),
    "drain": (_drain, "void", [PTR, I64]),
    "work": (_work, PTR, [PTR]),
    "share": (_share, I64, [PTR, I64, PTR, PTR, I64]),
    "run": (_run, I64, [PTR, PTR, I64]),
    "run_briefly": (_run_briefly, I64, [PTR, PTR, I64]),
    "run_whole": (_run_whole, I64, [PTR, PTR, I64]),
}
