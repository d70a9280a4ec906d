"""Copies what the sampler needs of another thread's stack, without ever holding one of its frames."""

from __future__ import annotations

import gc
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, compress, repeat, takewhile
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..compiler.native import layout

_MAX_FRAMES = 200
_FIELDS = operator.attrgetter("f_code", "f_lasti", "f_globals")


class Glimpse(NamedTuple):
    f_code: CodeType
    f_lasti: int
    f_globals: dict[str, Any]
    function: Any
    #: Only before 3.12.
    is_called_from_c: bool
    f_back: Glimpse | None


def _calls(function: Callable[[], Any]) -> Iterator[Any]:
    """A step that calls it once, from C."""
    return map(operator.call, [function])


def glimpse(thread: int) -> Glimpse | None:
    """Its innermost frame.

    A frame that is held when its call ends keeps its variables alive. So one call of C takes the frames,
    reads them and lets them go, and the thread cannot run in between.
    """
    frames, rows = list[FrameType](), list[Any]()
    innermost: Any = map(dict.get, _calls(sys._current_frames), [thread])
    outwards = takewhile(bool, accumulate(chain(innermost, repeat("f_back", _MAX_FRAMES)), getattr))
    readings = zip(map(_FIELDS, frames), layout.functions_of(frames), layout.entry_flags(frames), strict=True)
    steps = chain(map(frames.extend, [outwards]), map(rows.extend, [readings]))
    # Before 3.12 making a frame object could start a collection, whose finalizers are Python.
    # The pause is part of that call too, or the other thread could see it.
    was_collecting = list[bool]()
    pause = chain(map(was_collecting.append, _calls(gc.isenabled)), _calls(gc.disable))
    resume = map(operator.call, compress([gc.enable], was_collecting))
    try:
        deque(chain(pause, steps, _calls(frames.clear), resume), 0)
    finally:
        deque(resume, 0)
    found = None
    for fields, function, is_entry in reversed(rows):
        found = Glimpse(*fields, function, is_entry, found)  # type: ignore[call-arg]
    return found
