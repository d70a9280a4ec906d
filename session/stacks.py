"""Sums up a running thread's stack as plain data, which keeps none of the user's objects alive."""

from __future__ import annotations

import dis
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..compiler.ir.graph import SourceRange
from .glimpses import Glimpse
from .stand_ins import CHANNEL
from .user_files import is_users_file

if TYPE_CHECKING:
    from .hot_spot import HotSpot

_MAX_STOPS = 12
_PACKAGE = __name__.partition(".")[0]
_RESUME, _CACHE = dis.opmap["RESUME"], dis.opmap["CACHE"]


class Stop(NamedTuple):
    """Where a frame of the user's was."""

    filename: str
    qualname: str
    at: SourceRange
    instruction: str
    is_stand_in: bool
    #: Whether its code is a copy through which the session hears of loops and calls.
    is_watched: bool


class Stack(NamedTuple):
    #: Innermost first.
    stops: tuple[Stop, ...]
    #: The module and name of the library's Python function that the innermost stop had called.
    module: str = ""
    function: str = ""
    #: Whether the time was the session's: in native code, the interpreter or the compiler. With a `module` it
    #: may be the library's too, whose compiled code lets no thread in until it calls native code back.
    is_managed: bool = False
    #: How many of the cell's statements had been started.
    statements: int = 0
    #: Whether the innermost stop had called a gradient that was taken on a tape.
    is_taping: bool = False


def _instruction(frame: Glimpse) -> int:
    code, offset = frame.f_code.co_code, frame.f_lasti
    while offset > 0 and code[offset] == _CACHE:
        offset -= 2
    return code[offset]


def _stop(frame: Glimpse) -> Stop:
    code = frame.f_code
    positions, count = code.co_positions(), frame.f_lasti // 2 + 1
    passed = list(itertools.islice(positions, count))
    # The start of a function has no position of its own, and nor may the jump at the end of a loop.
    nearest = positions if _instruction(frame) == _RESUME else reversed(passed)
    line, end_line, column, end_column = next(
        (at for at in nearest if at[0] and at[3] is not None), (None,) * 4
    )
    line = line or code.co_firstlineno
    return Stop(
        code.co_filename,
        code.co_qualname,
        SourceRange(line, column or 0, end_line or line, end_column or 0),
        dis.opname[_instruction(frame)],
        any(const is CHANNEL for const in code.co_consts),
        any(type(const).__module__.startswith(_PACKAGE) for const in code.co_consts),
    )


def _module_of(frame: Glimpse) -> str:
    name = frame.f_globals.get("__name__")
    return name if type(name) is str else ""


def _is_users(frame: Glimpse, namespace: dict[str, Any]) -> bool:
    return frame.f_globals is namespace or is_users_file(frame.f_code.co_filename, frame.f_globals)


def _is_ours(frame: Glimpse) -> bool:
    return _module_of(frame).startswith((f"{_PACKAGE}.session", f"{_PACKAGE}.compiler"))


def summarise(
    frame: Glimpse | None, namespace: dict[str, Any], active: Sequence[HotSpot], statements: int
) -> Stack:
    """`active` has the places whose frames the session has taken over in that thread."""
    stops: dict[tuple[int, int], Stop] = {}
    callee: Glimpse | None = None
    caller: Glimpse | None = None
    is_managed = is_taping = False
    # CPython lets another thread in as a function starts, so the time before that was not the function's.
    if frame is not None and _instruction(frame) == _RESUME:
        if _is_users(frame, namespace):
            is_managed = bool(active) and _stop(frame).is_stand_in
        elif not _is_ours(frame):
            caller = frame = frame.f_back
    while frame is not None and len(stops) < _MAX_STOPS:
        if _is_users(frame, namespace):
            if (key := (id(frame.f_code), frame.f_lasti)) not in stops:
                stops[key] = _stop(frame)._replace(instruction="RESUME") if frame is caller else _stop(frame)
        elif frame.f_code.co_name == "run_code" and _module_of(frame).startswith("IPython."):
            callee = callee if stops else callee or frame
            break  # What started the shell may be a file of the user's.
        elif _module_of(frame) == f"{_PACKAGE}.session.gradients.taping":
            stops, is_taping = {}, True
        elif not stops:
            callee, is_managed = frame, is_managed or _is_ours(frame)
        frame = frame.f_back
    found = tuple(stops.values())
    if is_taping:
        return Stack(found, statements=statements, is_taping=True)
    # The real frame of a region is hidden, so only its stand-in shows that the host is at work.
    for spot in active[-1:]:
        is_managed |= not any(s.is_stand_in and s.qualname == spot.definition.qualname for s in found)
    if callee is None or (is_managed and (active or _is_ours(callee))):
        return Stack(found, is_managed=is_managed, statements=statements)
    return Stack(found, _module_of(callee), callee.f_code.co_qualname, is_managed, statements)
