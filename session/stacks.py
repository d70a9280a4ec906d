"""Sums up a running thread's stack as plain data, which keeps none of the user's objects alive."""

from __future__ import annotations

import dis
import itertools
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..compiler.ir.graph import SourceRange
from .stand_ins import CHANNEL
from .user_files import is_users_file

if TYPE_CHECKING:
    from .hot_spot import HotSpot

_MAX_FRAMES, _MAX_STOPS = 200, 12
_PACKAGE = __name__.partition(".")[0]
_RESUME, _CACHE = dis.opmap["RESUME"], dis.opmap["CACHE"]


class Stop(NamedTuple):
    """Where a frame of the user's was."""

    filename: str
    qualname: str
    at: SourceRange
    instruction: str
    is_stand_in: bool


class Stack(NamedTuple):
    #: Innermost first.
    stops: tuple[Stop, ...]
    #: The module and name of the library's Python function that the innermost stop had called.
    module: str = ""
    function: str = ""
    #: Whether the time was the session's: in native code, the interpreter or the compiler.
    is_managed: bool = False
    #: How many of the cell's statements had been started.
    statements: int = 0


def _instruction(frame: FrameType) -> int:
    code, offset = frame.f_code.co_code, frame.f_lasti
    while offset > 0 and code[offset] == _CACHE:
        offset -= 2
    return code[offset]


def _stop(frame: FrameType) -> Stop:
    code = frame.f_code
    line, end_line, column, end_column = next(
        itertools.islice(code.co_positions(), max(frame.f_lasti, 0) // 2, None)
    )
    line = line or frame.f_lineno or code.co_firstlineno
    return Stop(
        code.co_filename,
        code.co_qualname,
        SourceRange(line, column or 0, end_line or line, end_column or 0),
        dis.opname[_instruction(frame)],
        any(const is CHANNEL for const in code.co_consts),
    )


def _module_of(frame: FrameType) -> str:
    name = frame.f_globals.get("__name__")
    return name if type(name) is str else ""


def summarise(
    frame: FrameType | None, namespace: dict[str, Any], active: Sequence[HotSpot], statements: int
) -> Stack:
    """`active` has the places whose frames the session has taken over in that thread."""
    stops: dict[tuple[int, int], Stop] = {}
    callee: FrameType | None = None
    is_managed = False
    # CPython lets another thread in as a function starts. The time before that was its caller's.
    starting = None
    if frame is not None and _instruction(frame) == _RESUME:
        is_managed = _stop(frame).is_stand_in
        starting = frame = frame.f_back
    for _ in range(_MAX_FRAMES):
        if frame is None or len(stops) == _MAX_STOPS:
            break
        if frame.f_globals is namespace or is_users_file(frame.f_code.co_filename, frame.f_globals):
            if (key := (id(frame.f_code), frame.f_lasti)) not in stops:
                stops[key] = (
                    _stop(frame)._replace(instruction="RESUME") if frame is starting else _stop(frame)
                )
        elif frame.f_code.co_name == "run_code" and _module_of(frame).startswith("IPython."):
            callee = callee if stops else callee or frame
            break  # What started the shell may be a file of the user's.
        elif not stops:
            callee = frame
            is_managed |= _module_of(frame).startswith((f"{_PACKAGE}.session", f"{_PACKAGE}.compiler"))
        frame = frame.f_back
    found = tuple(stops.values())
    # The real frame of a region is hidden, so only its stand-in shows that the host is at work.
    for spot in active[-1:]:
        is_managed |= not any(s.is_stand_in and s.qualname == spot.definition.qualname for s in found)
    if callee is None or is_managed:
        return Stack(found, is_managed=is_managed, statements=statements)
    return Stack(found, _module_of(callee), callee.f_code.co_qualname, False, statements)
