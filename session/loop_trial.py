"""Measures whether a loop's native code beats its bytecode, since its crossings may grow more frequent."""

from __future__ import annotations

#: Native time before the first comparison. Each later one waits this many times as long.
FIRST_SECONDS, _BACKOFF = 0.03, 3
_BYTECODE_SECONDS = 0.003
#: One longer iteration could take a hundred times as long in bytecode.
_MAX_ITERATION_SECONDS = 0.2e-3
_CLEAR_GAIN, _CLEAR_LOSS = 0.7, 1.1


class LoopTrial:
    def __init__(self) -> None:
        self._wait = FIRST_SECONDS
        self._seconds = self._iterations = 0.0
        #: While bytecode is being timed, what a native iteration took.
        self._native = 0.0

    @property
    def wants_bytecode(self) -> bool:
        return bool(self._native)

    def is_due(self, seconds_under_way: float) -> bool:
        return self._seconds + seconds_under_way >= self._wait

    def note_native(self, iterations: float, seconds: float, forecast: float) -> None:
        """`forecast` is an iteration's time in bytecode when that last ran, perhaps on other data."""
        if self.wants_bytecode:
            return
        self._iterations += iterations
        self._seconds += seconds
        if self._seconds >= self._wait:
            pace = self._seconds / max(self._iterations, 1)
            self._native = pace * (_CLEAR_GAIN * forecast < pace < _MAX_ITERATION_SECONDS)
            self._wait *= _BACKOFF
            self._seconds = self._iterations = 0.0

    def note_bytecode(self, iterations: int, seconds: float) -> bool:
        """Returns whether native code has lost."""
        self._iterations += iterations
        self._seconds += seconds
        if self._seconds < _BYTECODE_SECONDS:
            return False
        is_lost = self._native > _CLEAR_LOSS * self._seconds / self._iterations
        self._seconds = self._iterations = self._native = 0.0
        return is_lost
