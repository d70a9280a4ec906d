"""Attaches a session to an IPython shell, and takes it off again."""

from __future__ import annotations

import ast
import os
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets import Enum, default, observe
from traitlets.config import Configurable

from ..session.session import MODES, Session

_TIMEIT = "<magic-timeit>"


class CellGraph(Configurable):
    """The compiler's settings."""

    mode = Enum(
        MODES,
        help="auto: compile where it repays. eager: compile whatever can be. "
        "interpret: run graphs node by node. off: run stock Python.",
    ).tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        self.session = Session(shell.user_global_ns)
        super().__init__(parent=shell)
        self.shell, self.session.mode = shell, self.mode
        self.session.describe_cell = self._describe_cell
        #: The statements and file name of the latest cell that was not only a question to cellgraph.
        self.last_cell: tuple[str, str] | None = None

    @default("mode")
    def _mode_from_environment(self) -> str:
        return os.environ.get("CELLGRAPH_MODE") or "auto"

    @observe("mode")
    def _change_mode(self, change: Any) -> None:
        self.session.mode = change["new"]
        self.session.begin_cell()

    def attach(self) -> None:
        """Hook the shell's compiler, which cells, `%time` and `%timeit` all call once their trees are final."""
        compiler, settings = self.shell.compile, self
        self._stock_class = stock = type(compiler)

        class Compiler(stock):  # type: ignore[valid-type, misc]
            def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> CodeType:
                code = super().__call__(source, filename, symbol, **options)
                return (
                    settings._prepare(code, source, symbol, self.flags)
                    if isinstance(source, ast.mod)
                    else code
                )

        compiler.__class__ = Compiler
        self.shell.events.register("pre_execute", self.session.begin_cell)
        self.shell.configurables.append(self)

    def detach(self) -> None:
        self.session.mode = "off"
        self.shell.compile.__class__ = self._stock_class
        self.shell.events.unregister("pre_execute", self.session.begin_cell)
        self.shell.configurables.remove(self)

    def _prepare(self, code: CodeType, tree: ast.mod, mode: str, flags: int) -> CodeType:
        if code.co_filename.startswith("<magic-timeit-"):
            return code  # Compiled only to check the syntax.
        prepared = self.session.prepare(code, tree, mode, flags & ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        return self._with_timed_copy(prepared) if code.co_filename == _TIMEIT else prepared

    def _with_timed_copy(self, code: CodeType) -> CodeType:
        """`%timeit` defines a function and calls it from a library, so it is given the copy outright."""

        def copied(const: Any) -> Any:
            definition = self.session.module.definition_of(const) if self.session.is_active else None
            return (definition and self.session.copy_of(definition)) or const

        return code.replace(co_consts=tuple(map(copied, code.co_consts)))

    def _describe_cell(self, filename: str) -> str:
        number = self.shell.compile._filename_map.get(filename)
        return filename if number is None else f"cell {number}"


def attached(shell: InteractiveShell | None) -> CellGraph | None:
    return next((item for item in getattr(shell, "configurables", ()) if isinstance(item, CellGraph)), None)


def load(shell: InteractiveShell) -> CellGraph:
    if (settings := attached(shell)) is None:
        settings = CellGraph(shell)
        settings.attach()
    return settings


def unload(shell: InteractiveShell) -> None:
    if (settings := attached(shell)) is not None:
        settings.detach()
