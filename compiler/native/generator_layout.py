"""Where a generator keeps its function and its state, found by watching one."""

from __future__ import annotations

import ctypes
from functools import cache
from types import GeneratorType
from typing import Any, NamedTuple

from . import layout


class _Offsets(NamedTuple):
    function: int
    #: Of a byte that is negative while the generator is new or suspended.
    state: int
    #: That byte's value until it starts.
    new: int

    @property
    def stepped(self) -> int:
        """For a machine that was stepped only from outside. To CPython it is neither new nor over."""
        return self.new - 1


@cache
def offsets() -> _Offsets | None:
    def probe() -> Any:
        yield snapshot()

    def snapshot() -> list[int]:
        return list((ctypes.c_int8 * GeneratorType.__basicsize__).from_address(id(generator)))

    generator = probe()
    words = range(0, GeneratorType.__basicsize__ + 8 * layout.WORD, layout.WORD)
    # The frame ends the object, and its function comes within the first few words.
    function = next((at for at in words if layout.word_at(id(generator) + at) == id(probe)), None)
    history = [snapshot(), next(generator), snapshot(), generator.close() or snapshot()]
    found = [at for at, (a, b, c, d) in enumerate(zip(*history, strict=True)) if -4 < a < c < 0 == b < d < 8]
    return _Offsets(function, found[0], history[0][found[0]]) if function and len(found) == 1 else None
