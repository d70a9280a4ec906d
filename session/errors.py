"""The exceptions that `cellgraph` makes public."""

from __future__ import annotations


class CompileError(Exception):
    """A loop of a function under `jit(strict=True)` needs CPython.

    `function`, `cell` (a cell or a file) and `line` say where, and `reason` says why.
    """

    __module__ = "cellgraph"

    def __init__(self, function: str, cell: str, line: int, reason: str) -> None:
        super().__init__(function, cell, line, reason)
        self.function, self.cell, self.line, self.reason = function, cell, line, reason

    def __str__(self) -> str:
        return f"{self.function} ({self.cell}, line {self.line}) must stay on the host: {self.reason}"
