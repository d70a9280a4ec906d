"""The thread on which LLVM works while the notebook carries on."""

from __future__ import annotations

import _thread
import atexit
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext

from ..compiler.native.own_threads import start_own_thread
from . import switching

Job = Callable[[], None]
#: When a whole notebook is run, the next cell begins sooner than this.
_IDLE_SECONDS = 0.02


class Background:
    """Its thread lives only while there are jobs, and `threading` does not list it."""

    def __init__(self) -> None:
        self._reset()
        atexit.register(self._finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._drafts, self._urgent, self._idle = deque[Job](), deque[Job](), deque[Job]()
        self._running = _thread.allocate_lock()

    def submit(self, job: Job, urgent: bool = True) -> None:
        """A job must catch its own errors."""
        (self._urgent if urgent else self._idle).append(job)
        if self._running.acquire(blocking=False):
            try:
                start_own_thread(self._work)
            except RuntimeError:
                self._running.release()  # No thread is to be had. The next job tries again.

    def submit_draft(self, job: Job) -> None:
        """It may also run between the steps of a job that is under way."""
        self._drafts.append(job)
        self.submit(self.run_drafts)

    def run_drafts(self) -> None:
        while self._drafts:
            with switching.quickly():
                self._drafts.popleft()()

    def drop_idle_jobs(self) -> None:
        """LLVM does one thing at a time, and a cell that is starting may need it."""
        self._idle.clear()

    @property
    def is_busy(self) -> bool:
        return self._running.locked()

    def wait(self) -> None:
        with self._running:
            pass

    def _finish(self) -> None:
        for queue in (self._drafts, self._urgent, self._idle):
            queue.clear()
        self.wait()

    def _work(self) -> None:
        while True:
            if self._idle and not self._urgent:
                time.sleep(_IDLE_SECONDS)
            try:
                job = (queue := self._urgent or self._idle).popleft()
            except IndexError:
                self._running.release()
                if not (self._urgent or self._idle) or not self._running.acquire(blocking=False):
                    return
            else:
                # A job lets go of the GIL at each call into LLVM, and would wait 5 ms to get it back.
                with switching.quickly() if queue is self._urgent else nullcontext():
                    job()
                del job


BACKGROUND = Background()
