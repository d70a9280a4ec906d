"""Maps object code into this process, and gives all of its memory back when it is dropped."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

#: LLVM keeps some 12 kB for each library until its linker goes, so a linker serves only so many.
_LIBRARIES_PER_LINKER = 32


class Library:
    """Its code is mapped for as long as it lives."""

    def __init__(self, tracker: Any, mapped: set[int], number: int) -> None:
        self._tracker, self._mapped, self._number = tracker, mapped, number
        mapped.add(number)

    def __getitem__(self, name: str) -> int:
        return self._tracker[name]

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            self._tracker.close()
            self._mapped.discard(self._number)


class Linkers:
    def __init__(self, llvm: Any, machine: Any) -> None:
        self._llvm, self._machine, self._numbers = llvm, machine, itertools.count()
        #: Each with the libraries that need it. The collector must not free one before those.
        self._linkers: list[tuple[Any, set[int]]] = []

    def link(self, images: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]) -> Library:
        builder = self._llvm.JITLibraryBuilder().add_current_process()
        for image in images:
            builder.add_object_img(image)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        if (number := next(self._numbers)) % _LIBRARIES_PER_LINKER == 0:
            fresh = self._llvm.create_lljit_compiler(
                self._machine, suppress_errors=True, use_jit_link=sys.platform == "linux"
            )
            self._linkers = [*(pair for pair in self._linkers if pair[1]), (fresh, set())]
        linker, mapped = self._linkers[-1]
        return Library(builder.link(linker, f"cellgraph{number}"), mapped, number)
