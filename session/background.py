"""The threads on which LLVM works while the notebook carries on."""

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


class _Worker:
    """Its thread lives only while there are jobs."""

    def __init__(self) -> None:
        self.urgent, self.idle = deque[Job](), deque[Job]()
        self.running = _thread.allocate_lock()

    def submit(self, job: Job, urgent: bool) -> None:
        (self.urgent if urgent else self.idle).append(job)
        if self.running.acquire(blocking=False):
            try:
                start_own_thread(self._work)
            except RuntimeError:
                self.running.release()  # No thread is to be had. The next job tries again.

    def _work(self) -> None:
        while True:
            if self.idle and not self.urgent:
                time.sleep(_IDLE_SECONDS)
            try:
                job = (queue := self.urgent or self.idle).popleft()
            except IndexError:
                self.running.release()
                if not (self.urgent or self.idle) or not self.running.acquire(blocking=False):
                    return
            else:
                # A job lets go of the GIL at each call into LLVM, and would wait 5 ms to get it back.
                with switching.quickly() if queue is self.urgent else nullcontext():
                    job()
                del job


class Background:
    """Drafts have a thread to themselves, so that none waits for a polish. A job catches its own errors."""

    def __init__(self) -> None:
        self._reset()
        atexit.register(self._finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._drafts, self._others = _Worker(), _Worker()

    def submit(self, job: Job, urgent: bool = True) -> None:
        self._others.submit(job, urgent)

    def submit_draft(self, job: Job) -> None:
        self._drafts.submit(job, urgent=True)

    def drop_idle_jobs(self) -> None:
        """A cell that is starting may need the thread."""
        self._others.idle.clear()

    @property
    def is_drafting(self) -> bool:
        return self._drafts.running.locked()

    def wait(self) -> None:
        for worker in (self._drafts, self._others):
            with worker.running:
                pass

    def _finish(self) -> None:
        for queue in (self._drafts.urgent, self._others.urgent, self._others.idle):
            queue.clear()
        self.wait()


BACKGROUND = Background()
