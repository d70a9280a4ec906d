"""The persistent threads on which large kernels run: how many there are, and how to give them a job."""

from __future__ import annotations

import os

from . import workers
from .builder import I64, Builder, Module, Reg
from .own_threads import usable_cpus
from .workers import SETTINGS

MAX_THREADS = 1024
_requested: int | None = None
_cpus: set[int] = set()


def run(b: Builder, task: Reg, job: Reg, count: Reg) -> Reg:
    """Call `i64 task(ptr job, i64 index)` for each index below `count`, and give the OR of the results.

    The GIL is released meanwhile, and held afterwards. Tasks must not touch Python.
    """
    return b.call_shared(_build, workers.RUN, I64, task, job, count)


def run_briefly(b: Builder, task: Reg, job: Reg, count: Reg) -> Reg:
    """The same with the GIL held throughout, since getting it back can take longer than a short job."""
    return b.call_shared(_build, workers.RUN_BRIEFLY, I64, task, job, count)


def run_whole_iterations(b: Builder, task: Reg, job: Reg, count: Reg) -> Reg:
    """As `run_briefly`, for tasks that may call any of these."""
    return b.call_shared(_build, workers.RUN_WHOLE, I64, task, job, count)


def width(b: Builder) -> Reg:
    """What `threads` gives as the code runs."""
    threads()
    return workers.settings_in(b).load(I64, type(SETTINGS).threads.offset)


def threads() -> int:
    """How many threads may work on one job, the caller included."""
    if not SETTINGS.threads:
        refresh()
    return SETTINGS.threads


def set_threads(count: int | None) -> None:
    """None stands for $CELLGRAPH_THREADS, or else for the CPUs that the process may use."""
    global _requested
    if count is not None and not 1 <= count <= MAX_THREADS:
        raise ValueError(f"{count} is not a number of threads from 1 to {MAX_THREADS}")
    _requested = count
    refresh()


def threads_from_environment() -> int | None:
    text = os.environ.get("CELLGRAPH_THREADS")
    if not text:
        return None
    try:
        if 1 <= int(text) <= MAX_THREADS:
            return int(text)
    except ValueError:
        pass
    raise ValueError(f"CELLGRAPH_THREADS={text!r} is not a whole number from 1 to {MAX_THREADS}")


def refresh() -> None:
    """Read the affinity again. Cheap enough for every cell."""
    global _cpus
    cpus = usable_cpus()
    try:
        chosen = _requested or threads_from_environment()
    except ValueError:
        chosen = None  # It is for the kernel to complain.
    count = chosen or min(len(cpus), MAX_THREADS)
    if (count, cpus) != (SETTINGS.threads, _cpus):
        SETTINGS.threads, SETTINGS.have_changed, _cpus = count, True, cpus


def _forget_crew() -> None:
    """A child has none of the workers, and their mutexes may be locked for ever."""
    SETTINGS.crew = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_crew)


def _build() -> Module:
    refresh()
    return workers.build()
