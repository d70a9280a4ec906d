"""The real frame under a region: its variables, its place on the stack, and tracebacks through it."""

from __future__ import annotations

import ctypes
import dis
import inspect
import itertools
import operator
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any, NamedTuple, TypeVar

from .. import compiler
from ..compiler.frontend.scope import Scope
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.native import layout
from .errors import CompileError

T = TypeVar("T")

_OWN_FOLDERS = tuple(os.path.dirname(path) + os.sep for path in (compiler.__file__, __file__))
_HEADROOM, _EXTRA_DEPTH = 250, 500
#: Before 3.12 a call of a builtin counts towards the recursion limit.
_BUILTINS_COUNT = sys.version_info < (3, 12)
# An exception's class may have its own `__setattr__`, as a frozen dataclass does.
set_traceback = vars(BaseException)["__traceback__"].__set__
set_context = vars(BaseException)["__context__"].__set__
_FINISHED = (_ for _ in "")
_FINISHED.close()
#: Unlike `raise`, throwing into a finished generator leaves the error's `__context__` alone.
reraise = _FINISHED.throw
_VARIABLES_ARE_LENT = sys.version_info >= (3, 14)
_LOCALS_ARE_A_COPY = sys.version_info < (3, 13)
if _LOCALS_ARE_A_COPY:
    _locals_to_fast = ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.c_int)(
        ("PyFrame_LocalsToFast", ctypes.pythonapi)
    )


def read_variables(frame: FrameType, names: Sequence[str]) -> list[Any]:
    if not names:
        return []
    variables = frame.f_locals
    values = [variables.get(name, UNBOUND_VALUE) for name in names]
    if _LOCALS_ARE_A_COPY:
        variables.clear()
    return values


def write_variables(frame: FrameType, values: dict[str, Any]) -> None:
    if not values:
        return
    variables = frame.f_locals
    if _LOCALS_ARE_A_COPY:
        variables.clear()  # Or a cell that is assigned meanwhile would get its old value back.
    variables.update(values)
    layout.forget_overwritten(frame)
    if _LOCALS_ARE_A_COPY:
        _locals_to_fast(frame, 0)
        # The copy would keep objects alive after their variables had let go.
        variables.clear()


def may_be_lent(thing: Any, frame: FrameType) -> bool:
    """From 3.14 a caller lends its variables, to its own stack and to `frame`, without counting them."""
    outer = frame.f_back if _VARIABLES_ARE_LENT else None
    while outer is not None:
        if outer.f_code.co_flags & inspect.CO_OPTIMIZED and any(x is thing for x in outer.f_locals.values()):
            return True
        outer = outer.f_back
    return False


class Base(NamedTuple):
    """Where CPython would have made a call that the session runs."""

    #: The caller's frame, as `layout.frame_data` gives it.
    frame: int
    #: How much of the recursion limit was in use there.
    depth: int


class _Lent(threading.local):
    """The levels that `with_extra_depth` has added. A signal handler or finalizer may come in meanwhile."""

    levels = 0


_lent = _Lent()


def base_below(frame: FrameType) -> Base:
    """The caller of `frame`, which only Python calls separate from this one."""
    remaining, own = layout.remaining_calls_field(), sys._getframe()
    depth = sys.getrecursionlimit() - remaining.value + _lent.levels - 1
    while own is not frame and own.f_back is not None:
        own, depth = own.f_back, depth - 1
    del own
    return Base(layout.frame_data(frame.f_back), depth)


def with_extra_depth(function: Callable[..., T], *arguments: Any) -> T:
    """Lets the session's own code run however near the limit the user's is.

    A context manager would not do, since a signal can come as its `__exit__` starts.
    """
    remaining, added = layout.remaining_calls_field(), _EXTRA_DEPTH - _lent.levels
    try:
        remaining.value += added
        _lent.levels += added
        return function(*arguments)
    finally:
        remaining.value -= added
        _lent.levels -= added


def call_above(base: Base, function: Callable[..., Any], arguments: Sequence[Any] = ()) -> Any:
    """Call `function` as if from `base`. The stack and the recursion limit hide the frames between."""
    field, remaining = layout.current_frame_field(), layout.remaining_calls_field()
    builtins_called = (1 + (type(function) is not FunctionType)) * _BUILTINS_COUNT
    own, hidden = field.value, sys.getrecursionlimit() - remaining.value - base.depth + builtins_called
    lent = _lent.levels
    try:
        remaining.value += hidden
        _lent.levels = 0
        field.value = base.frame
        # Only a call made through C reads the field.
        return operator.call(function, *arguments)
    finally:
        field.value, _lent.levels = own, lent
        remaining.value -= hidden


def is_near_recursion_limit() -> bool:
    """Whether the session's own calls could be the ones to exceed it."""
    return layout.calls_remaining() < _HEADROOM


def entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def position_of(code: CodeType, offset: int) -> tuple[int | None, ...]:
    """As `co_positions` has it: both lines, then both columns."""
    return next(itertools.islice(code.co_positions(), offset // 2, None))


def had_started(entry: TracebackType) -> bool:
    """A signal may come as a frame starts, before a stand-in has taken its variables."""
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] != dis.opmap["RESUME"]


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OWN_FOLDERS)


def keep_users_frames(error: BaseException, namespace: dict[str, Any]) -> None:
    """After a signal came in our code. `namespace` is that of the frame that it interrupted."""
    handling = _handling_frames(error)
    keep_frames(error, lambda frame: frame.f_globals is namespace or frame in handling)


def _handling_frames(error: BaseException) -> list[FrameType]:
    """Those of the signal handler that raised it, if one did."""
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    passed = (entry.tb_frame for entry in entries(error.__traceback__))
    return list(itertools.dropwhile(lambda frame: frame.f_code not in handlers, passed))


def keep_frames(error: BaseException, keep: Callable[[FrameType], bool]) -> None:
    kept = None
    for entry in reversed(list(entries(error.__traceback__))):
        if keep(entry.tb_frame):
            entry.tb_next, kept = kept, entry
    set_traceback(error, kept)


def remove_own_frames(error: BaseException) -> None:
    keep_frames(error, lambda frame: not is_ours(frame))


def remove_outer_own_frames(error: BaseException) -> None:
    users = itertools.dropwhile(lambda entry: is_ours(entry.tb_frame), entries(error.__traceback__))
    set_traceback(error, next(users, None))


def is_own_fault(error: BaseException) -> bool:
    """Whether cellgraph raised this itself, as against a signal handler or a lack of resources."""
    if not isinstance(error, Exception) or isinstance(error, RecursionError | MemoryError | CompileError):
        return False
    return not _handling_frames(error) and not any(
        entry.tb_frame.f_globals.get("__name__") == "__main__" for entry in entries(error.__traceback__)
    )


def variables_at_failure(error: BaseException, scope: Scope) -> list[Any] | None:
    """The plain variables in the outermost stand-in that `error` passed, if it had taken them."""
    entry = next((entry for entry in entries(error.__traceback__) if not is_ours(entry.tb_frame)), None)
    if entry is None or entry.tb_frame.f_code.co_qualname != scope.qualname or not had_started(entry):
        return None
    return read_variables(entry.tb_frame, scope.plain)


def return_to_real_frame(error: BaseException, frame: FrameType) -> None:
    """Put `frame` in its stand-in's place in the traceback, so that a handler there shares its variables."""
    entry = error.__traceback__
    if entry is None or entry.tb_frame.f_code.co_qualname != frame.f_code.co_qualname:
        return
    stand_in, real = entry.tb_frame.f_code, frame.f_code
    position = position_of(stand_in, entry.tb_lasti)
    # The frame's own instruction for the same syntax lets the traceback underline it.
    offsets = [
        2 * n for n, other in enumerate(real.co_positions()) if other == position and real.co_code[2 * n]
    ]
    alike = [offset for offset in offsets if real.co_code[offset] == stand_in.co_code[entry.tb_lasti]]
    if offsets:
        set_traceback(error, TracebackType(entry.tb_next, frame, (alike or offsets)[-1], entry.tb_lineno))
        entry.tb_frame.clear()
