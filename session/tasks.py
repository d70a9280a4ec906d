"""`cellgraph.fork` and `cellgraph.wait`: calls that run on other threads, natively without the GIL."""

from __future__ import annotations

import concurrent.futures
import contextvars
import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any, TypeVar

from ..compiler.ir import value_types
from ..compiler.native import gil
from ..compiler.native.own_threads import HARMLESS
from ..compiler.ops import library
from . import frames
from .background import BACKGROUND
from .jitted import jit

T = TypeVar("T")

_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)
#: The tasks that have not ended.
_unfinished: set[Future[Any]] = set()
_executors: dict[None, concurrent.futures.ThreadPoolExecutor] = {}
_is_task = contextvars.ContextVar("is_task", default=False)


class Future(concurrent.futures.Future[T]):
    def __init__(self, call: Callable[[], T]) -> None:
        super().__init__()
        #: Whoever pops this runs the task.
        self._work: list[Callable[[], None]] = [
            partial(contextvars.copy_context().run, partial(self._run, [call]))
        ]
        #: The thread that is in the user's code. An interrupt is sent to no other.
        self._thread: list[int] = []

    def _take(self) -> None:
        try:
            work = self._work.pop()
        except IndexError:
            return
        try:
            if self.set_running_or_notify_cancel():
                work()
        finally:
            _unfinished.discard(self)

    def _run(self, call: list[Callable[[], T]]) -> None:
        _is_task.set(True)
        try:
            with unlocking():
                try:
                    self._thread.append(threading.get_ident())
                    result = call.pop()()
                finally:
                    self._thread.clear()
        except BaseException as error:
            self._thread.clear()
            frames.remove_outer_own_frames(error)
            self.set_exception(error)
        else:
            self.set_result(result)

    def _known_result(self) -> list[T]:
        return [self.result()] if self.done() and not self.cancelled() and self.exception() is None else []

    def result(self, timeout: float | None = None) -> T:
        if timeout is None and _is_task.get():
            self._take()  # Otherwise tasks that wait for their own tasks could take up every thread.
        try:
            concurrent.futures.Future.exception(self, timeout)
        except KeyboardInterrupt:
            interrupt_all()
            raise
        return super().result()


class unlocking:  # noqa: N801 - It is used as a function.
    """Lets native code go without the GIL, on this thread."""

    def __enter__(self) -> None:
        self._token = gil.MAY_LET_GO.set(True)
        _load_routines()

    def __exit__(self, *_: object) -> None:
        gil.MAY_LET_GO.reset(self._token)


@cache
def _load_routines() -> None:
    BACKGROUND.submit(gil.load)


def _executor() -> concurrent.futures.ThreadPoolExecutor:
    """Two threads may each make one, but only one is used: a dropped one's workers would stay counted."""
    return _executors.get(None) or _executors.setdefault(
        None, concurrent.futures.ThreadPoolExecutor(None, "cellgraph-fork", HARMLESS.append, (None,))
    )


def _serve(future: Future[Any]) -> None:
    HARMLESS.pop()
    try:
        future._take()
    finally:
        HARMLESS.append(None)


def _forget_tasks() -> None:
    _executors.clear()
    _load_routines.cache_clear()
    _unfinished.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_tasks)


def interrupt_all() -> None:
    """Cancel the tasks that have not begun, and raise `KeyboardInterrupt` in the others."""
    own = threading.get_ident()
    for future in [future for future in list(_unfinished) if not future.cancel()]:
        # `map` runs no bytecode between finding the thread and signalling it, so it cannot have moved on.
        list(map(_raise_in_thread, filter(own.__ne__, future._thread), [id(KeyboardInterrupt)]))


def fork(function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> concurrent.futures.Future[T]:
    """Start `function(*arguments, **keywords)` on another thread, compiled as under `jit`.

    Its native loops over numbers and arrays run without the GIL, so tasks should not write to the same
    elements. `cellgraph.wait` gives the result.
    """
    if not callable(function):
        raise TypeError(f"fork takes a function and its arguments, not {type(function).__name__!r}")
    plain = function.__func__ if type(function) is MethodType else function
    future = Future(
        partial(jit(function) if type(plain) is FunctionType else function, *arguments, **keywords)
    )
    _unfinished.add(future)
    _executor().submit(_serve, future)
    return future


def wait(future: concurrent.futures.Future[T], /) -> T:
    """The result of a forked call, or its exception. An interrupt here stops all forked calls."""
    if not isinstance(future, concurrent.futures.Future):
        raise TypeError(f"wait takes a future that fork gave, not {type(future).__name__!r}")
    try:
        return future.result()
    except BaseException as error:
        frames.keep_frames(error, _is_users)
        raise


def _is_users(frame: Any) -> bool:
    return not frames.is_ours(frame) and frame.f_globals.get("__name__") not in (
        "concurrent.futures._base",
        "threading",
    )


library.adopt(fork, library.function("cellgraph.fork", "function, /, *arguments"))
library.adopt(wait, library.function("cellgraph.wait", "future, /"))
value_types.PARTS[id(Future)] = Future._known_result
