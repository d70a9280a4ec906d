"""Which cell is running, and what the last one consisted of."""

from __future__ import annotations

import ast
import linecache
import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from ..session.journal import FORGOTTEN, TIMEIT_FILE, WRAPPING_MAGICS, CellRun, Quotation
from ..session.session import Session

_TIMED_FILES = ("<timed ", TIMEIT_FILE)
_MAGIC_METHODS = frozenset(("run_line_magic", "run_cell_magic"))


@dataclass
class Cell:
    name: str
    run: CellRun
    pieces: list[tuple[CodeType, ast.mod]] = field(default_factory=list)


class CellLog:
    """A cell is known by its prompt number.

    A client that keeps no history, such as nbval, never advances that. Its cells are counted instead,
    which gives them the numbers that they would have had.
    """

    def __init__(self, shell: InteractiveShell, session: Session) -> None:
        self._shell, self._session = shell, session
        self._number = shell.execution_count - 1
        #: The latest cell that did more than ask about others.
        self.last: Cell | None = None
        self._is_silent, self._is_new = False, True
        #: The statement under way, if it is one of `WRAPPING_MAGICS`: its file, and its call.
        self._magic: tuple[str, ast.Call] | None = None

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
        journal = self._session.journal
        if not code.co_filename.startswith(_TIMED_FILES):
            call = None if _MAGIC_METHODS.isdisjoint(code.co_names) else _wrapping_magic(tree)
            self._magic = (code.co_filename, call) if call else None
            if call:
                return
        elif self._magic is not None:
            known = journal.run.statements[-1].definition
            journal.quotations[known.statement if known else tree] = _quotation(*self._magic)
        statements = journal.run.statements
        if self._is_silent or (statements and statements[-1] is FORGOTTEN):
            return
        if self._is_new or self.last is None:
            self.last, self._is_new = Cell(self.name, journal.run), False
        self.last.pieces.append((code, tree))


def is_inside_another_cell() -> bool:
    """As under `%%capture`. The stack knows, whereas the shell's events do not always come in pairs."""
    frame: FrameType | None = sys._getframe()
    run_code = InteractiveShell.run_code.__code__
    while frame is not None and frame.f_code is not run_code:
        frame = frame.f_back
    return frame is not None


def _wrapping_magic(tree: ast.mod) -> ast.Call | None:
    match getattr(tree, "body", None):
        case [ast.Expr(ast.Call(ast.Attribute(attr=method), [ast.Constant(name), *_]) as call)]:
            return call if method in _MAGIC_METHODS and name in WRAPPING_MAGICS else None
    return None


def _quotation(filename: str, call: ast.Call) -> Quotation:
    match call.args:
        case [ast.Constant(str(name)), ast.Constant(str(line)), ast.Constant(str(body))]:
            lines = body.splitlines()
            blank = next((n for n, text in enumerate(lines) if text.strip()), 0)  # IPython drops these.
            return Quotation([f"%%{name} {line}".strip(), *lines], 1 + blank)
    return Quotation(linecache.getlines(filename), call.lineno - 1)
