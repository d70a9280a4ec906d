"""Measures whether short native calls beat bytecode, since entering can cost more than they save."""

from __future__ import annotations

import math
import struct

from ..compiler.native.quick_entry import Word

_WORDS = struct.Struct(f"{len(Word)}q")
#: The calls of one round, half of them as bytecode. A round may be preempted, so each side's best counts.
_CALLS, _ROUNDS = 256, 3
#: A function is tried once it has had this many native calls, unless they are long.
_LEAST_CALLS, _LONG_CALL_SECONDS = 1000, 50e-6
#: What the clock does not see of a native call: finding its door, and before 3.12 a site's linking it.
_SLOT_NANOSECONDS, _SITE_NANOSECONDS = 60, 250


class Trial:
    """The routine in the slot does the timing, in `words`."""

    def __init__(self) -> None:
        self.words = bytearray(_WORDS.size)
        self.reset()

    def reset(self) -> None:
        self.words[:] = bytes(_WORDS.size)
        self._rounds, self._native, self._bytecode = 0, math.inf, math.inf

    @property
    def is_over(self) -> bool:
        return self._rounds >= _ROUNDS

    def step(self, calls: int, seconds: float) -> None:
        """Take note of a round that has ended, and start the next. The figures are those of native calls."""
        words = dict(zip(Word, _WORDS.unpack(self.words), strict=True))
        if words[Word.CALLS_TO_TIME] > 0:
            return
        if words[Word.NATIVE_CALLS] and words[Word.BYTECODE_CALLS]:
            self._native = min(self._native, words[Word.NATIVE_TIME] / words[Word.NATIVE_CALLS])
            self._bytecode = min(self._bytecode, words[Word.BYTECODE_TIME] / words[Word.BYTECODE_CALLS])
            self._rounds += 1
        is_due = not self.is_over and calls > _LEAST_CALLS and seconds < calls * _LONG_CALL_SECONDS
        fresh = {Word.DEADLINE: words[Word.DEADLINE], Word.CALLS_TO_TIME: _CALLS * is_due}
        _WORDS.pack_into(self.words, 0, *(fresh.get(word, 0) for word in Word))

    def is_lost(self, through_sites: bool) -> bool:
        unseen = _SLOT_NANOSECONDS + _SITE_NANOSECONDS * through_sites
        return self.is_over and self._native + unseen > self._bytecode
