"""Which cell is running, and what the last one consisted of."""

from __future__ import annotations

import ast
import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from ..session.region import Region
from ..session.session import Session

#: These only ask about other code, or compile their own, which is recorded in their place.
_UNRECORDED_MAGICS = ("graph", "time", "timeit", "capture")


@dataclass
class Cell:
    name: str
    #: Each region's entries when the cell began, which tell afterwards what ran in it.
    entries_before: dict[Region, int]
    pieces: list[tuple[CodeType, ast.mod]] = field(default_factory=list)


class CellLog:
    """A cell is known by its prompt number.

    A client that keeps no history, such as nbval, never advances that. Its cells are counted instead,
    which gives them the numbers that they would have had.
    """

    def __init__(self, shell: InteractiveShell, session: Session) -> None:
        self._shell, self._session = shell, session
        self._number = shell.execution_count - 1
        #: The latest cell that did more than ask for a graph.
        self.last: Cell | None = None
        self._is_silent, self._is_new = False, True

    @property
    def name(self) -> str:
        return f"cell {self._number}"

    def begin_request(self) -> None:
        self._is_silent = True

    def begin_cell(self, info: ExecutionInfo) -> None:
        """Follows `begin_request`, unless the request is silent."""
        self._is_silent = False
        if not is_inside_another_cell():
            self._number = self._shell.execution_count - 1 if info.store_history else self._number + 1
            self._is_new = True

    def record(self, code: CodeType, tree: ast.mod) -> None:
        if self._is_silent or _is_unrecorded_magic(tree):
            return
        if self._is_new or self.last is None:
            entries = {region: region.entries for spot in self._session.examined for region in spot.regions}
            self.last, self._is_new = Cell(self.name, entries), False
        self.last.pieces.append((code, tree))


def is_inside_another_cell() -> bool:
    """As under `%%capture`. The stack knows, whereas the shell's events do not always come in pairs."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not InteractiveShell.run_code.__code__:
        frame = frame.f_back
    return frame is not None


def _is_unrecorded_magic(tree: ast.mod) -> bool:
    match getattr(tree, "body", None):
        case [
            ast.Expr(
                ast.Call(ast.Attribute(attr="run_line_magic" | "run_cell_magic"), [ast.Constant(name), *_])
            )
        ]:
            return name in _UNRECORDED_MAGICS
    return False
