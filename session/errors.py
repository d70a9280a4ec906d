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


class NotDifferentiableError(Exception):
    """A gradient needs the derivative of something that has none.

    `op` names that, `cell` (a cell or a file) and `line` say where it ran, and `reason` says what is missing.
    """

    __module__ = "cellgraph"

    def __init__(self, op: str, cell: str, line: int, reason: str) -> None:
        super().__init__(op, cell, line, reason)
        self.op, self.cell, self.line, self.reason = op, cell, line, reason

    def __str__(self) -> str:
        return f"{self.op} ({self.cell}, line {self.line}) {self.reason}"


class ArchiveError(Exception):
    """Something cannot be saved, an archive cannot be loaded, or its code tried what it may not."""

    __module__ = "cellgraph"
