"""The Jupyter kernel: ipykernel with the compiler attached to its shell."""

from __future__ import annotations

import signal
from typing import Any

from ipykernel.ipkernel import IPythonKernel

from .start_up import collection_paused


class CellGraphKernel(IPythonKernel):
    """Its `kernel_info` is stock's, so that clients offer all that they offer there."""

    def __init__(self, **options: Any) -> None:
        with collection_paused():
            # By now the sockets are open, so a client connects while the compiler is imported.
            # The user's folder is not yet on the path.
            from .attachment import load, tasks_module

            super().__init__(**options)
        assert self.shell is not None
        load(self.shell).is_built_in = True
        self._tasks_module = tasks_module

    def post_handler_hook(self) -> None:
        """An idle kernel ignores interrupts, but a forked task may outlast its cell."""
        super().post_handler_hook()
        if (tasks := self._tasks_module()) and signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: tasks.interrupt_all())
