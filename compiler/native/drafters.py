"""Shares the modules of one draft among threads, each of which has a code generator of its own."""

from __future__ import annotations

import gc
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from .code_generator import CodeGenerator
from .own_threads import start_own_thread, usable_cpus

T = TypeVar("T")
Job = Callable[[CodeGenerator], None]
#: The largest module takes about a third of the time, so more would gain nothing.
_MAX_HELPERS = 2


class Drafters:
    """Its caller holds `LOCK`, and its threads end before that is let go."""

    def __init__(self, new_generator: Callable[[], CodeGenerator]) -> None:
        self._new_generator, self._idle = new_generator, deque[CodeGenerator]()

    def share(self, jobs: Iterable[Job], own: CodeGenerator) -> None:
        """Helpers begin while the later jobs are still being written.

        There are none while the collector is on, since a finalizer on their threads could ask for `LOCK`.
        """
        waiting, errors, shifts = deque[Job](), list[BaseException](), deque[threading.Lock]()
        unhired = 0 if gc.isenabled() else min(len(usable_cpus()) - 1, _MAX_HELPERS)
        try:
            for job in jobs:
                waiting.append(job)
                if len(waiting) > 1 and unhired:
                    unhired -= 1
                    with suppress(RuntimeError):  # No thread is to be had.
                        start_own_thread(partial(self._help, waiting, errors, shifts))
            for job in _taken(waiting):
                job(own)
        finally:
            waiting.clear()
            for shift in _taken(shifts):
                shift.acquire()
        if errors:
            raise errors.pop()

    def _help(self, waiting: deque[Job], errors: list[BaseException], shifts: deque[threading.Lock]) -> None:
        """It is waited for only once it has begun, which a thread that lacks memory never does."""
        with (shift := threading.Lock()):
            shifts.append(shift)
            try:
                for job in _taken(waiting):
                    job(generator := next(_taken(self._idle), None) or self._new_generator())
                    self._idle.append(generator)
            except BaseException as error:
                errors.append(error)


def _taken(shared: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield shared.popleft()
