"""The adjoints of one backward sweep. Those of an array and its views share memory as they do."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import memory
from .tape import RECORDING


class Shadows:
    def __init__(self) -> None:
        self.numbers: dict[int, Any] = {}
        self._buffers: dict[int, Any] = {}

    def has(self, array: Any) -> bool:
        return id(memory.root_of(array)) in self._buffers

    def _buffer(self, root: Any) -> Any:
        if id(root) not in self._buffers:
            size = root.size if root.flags.forc else memory.extent_of(root)[1] // root.itemsize
            self._buffers[id(root)] = np.zeros(size)
        return self._buffers[id(root)]

    def of(self, array: Any) -> Any:
        root = memory.root_of(array)
        return memory.laid_over(self._buffer(root), array, root)

    def overlapping(self, array: Any) -> tuple[Any, Any] | None:
        """For a view that shows an element twice: the whole buffer, and each element's place in it."""
        if not memory.overlaps_itself(array):
            return None
        buffer = self._buffer(root := memory.root_of(array))
        return buffer, memory.laid_over(np.arange(buffer.size), array, root)

    def release(self, array: Any) -> None:
        """Nothing earlier refers to memory that was new with this array."""
        if (root := memory.root_of(array)).size == array.size:
            del self._buffers[id(root)]

    def is_needed(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            g = self.of(value) if self.has(value) else None
        else:
            g = self.numbers.get(id(value))
        # An adjoint of zero may still have a derivative.
        return g is not None and (bool(np.any(g)) or any(tape.has(g) for tape in RECORDING.tapes))
