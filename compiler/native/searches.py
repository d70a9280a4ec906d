"""Lets `d[k] = d.get(k, 0) + 1` and its like hash the key and probe the table once.

A result is reused only further along the same path, and only if nothing on the way could have changed
a dict, freed one or let another thread run.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..ir.graph import Node
from .builder import Reg


class Search(NamedTuple):
    table: Reg
    #: Of the key's value, or null.
    address: Reg
    #: A node that writes, but not where this is what was found.
    outlasts: Node | None = None


class Searches:
    def __init__(self) -> None:
        #: By the registers that hold their keys.
        self.latest: dict[Hashable, Search] = {}
        self._times_forgotten = 0

    def forget(self, writer: Node | None = None) -> None:
        self._times_forgotten += 1
        self.latest = {key: s for key, s in self.latest.items() if writer and s.outlasts is writer}

    @contextmanager
    def on_one_path(self) -> Iterator[None]:
        """What is found in the block is unknown after it, and what is forgotten stays so."""
        earlier, times = dict(self.latest), self._times_forgotten
        yield
        self.latest = earlier if times == self._times_forgotten else {}
