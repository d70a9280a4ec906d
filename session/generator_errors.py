"""Makes an error that left a generator's stand-in look as if it had left the generator."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator
from types import TracebackType

from ..compiler.frontend import means
from ..compiler.frontend.comprehensions import OUTSIDE
from ..compiler.frontend.consumers import COUNTS, Helpers
from ..compiler.ops.generators import STATE
from . import frames, lazy_calls


def _stands_for_generator(entry: TracebackType) -> bool:
    code = entry.tb_frame.f_code
    is_ours = code.co_name == "<genexpr>" or (STATE in code.co_freevars and code.co_name[0] != "<")
    return is_ours and not code.co_flags & inspect.CO_GENERATOR


def _is_consumers_step(entry: TracebackType) -> bool:
    return frames.position_of(entry.tb_frame.f_code, entry.tb_lasti)[2:] == OUTSIDE


def _chained(entries: list[TracebackType]) -> TracebackType | None:
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        entry.tb_next = following
    return entries[0] if entries else None


def _with_counters_frames(entries: list[TracebackType]) -> list[TracebackType]:
    """On CPython a `Counter` steps its generator from two frames of its own."""
    whole: list[TracebackType] = []
    for entry in entries:
        counts = any(name.endswith(COUNTS) for name in entry.tb_frame.f_code.co_varnames)
        is_whole = whole and whole[-1].tb_frame.f_code.co_qualname == "Counter.update"
        if counts and _stands_for_generator(entry) and not is_whole:
            try:
                Counter([[]])
            except TypeError as unhashable:
                whole += list(frames.entries(unhashable.__traceback__))[1:]
        whole.append(entry)
    return whole


def _with_means_frames(entries: list[TracebackType]) -> list[TracebackType]:
    """So does `statistics.mean`, which asks for its first item at another line than for the rest."""

    def failing(count: int) -> Iterator[int]:
        yield from range(count)
        raise LookupError

    whole: list[TracebackType] = []
    for entry in entries:
        frame = entry.tb_frame
        mark = next((name for name in frame.f_code.co_varnames if name.endswith(means.MARK)), "")
        is_whole = whole and whole[-1].tb_frame.f_globals.get("__name__") == "statistics"
        if mark and _stands_for_generator(entry) and not is_whole and not _is_consumers_step(entry):
            try:
                Helpers.mean(failing(bool(frame.f_locals.get(mark[:-1] + "1"))))
            except LookupError as stopped:
                whole += list(frames.entries(stopped.__traceback__))[1:-1]
        whole.append(entry)
    return whole


def hide_lazy_library(error: BaseException) -> None:
    frames.keep_frames(error, lambda frame: frame.f_code.co_filename != lazy_calls.FILENAME)


def as_cpython_raises(error: BaseException) -> BaseException:
    hide_lazy_library(error)
    entries = _with_means_frames(_with_counters_frames(list(frames.entries(error.__traceback__))))
    kept = [entry for entry in entries if not (_stands_for_generator(entry) and _is_consumers_step(entry))]
    innermost = max((n for n, entry in enumerate(kept) if _stands_for_generator(entry)), default=None)
    if innermost is None or not isinstance(error, StopIteration):
        frames.set_traceback(error, _chained(kept))
        return error
    frames.set_traceback(error, _chained(kept[innermost:]))
    replacement = RuntimeError("generator raised StopIteration").with_traceback(_chained(kept[:innermost]))
    replacement.__cause__ = replacement.__context__ = error
    return replacement
