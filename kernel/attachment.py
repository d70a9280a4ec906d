"""Attaches a session to an IPython shell, and takes it off again."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from traitlets import Enum, Int, Unicode, default, observe
from traitlets.config import Configurable

from ..compiler.native import disk_cache, pool
from ..session.journal import TIMEIT_FILE
from ..session.modes import MODES, mode_from_environment
from ..session.session import Session
from .cells import CellLog, is_inside_another_cell
from .interrupts import InterruptRelay
from .magics import CellGraphMagics
from .scripts import Scripts

#: `%timeit` compiles its parts under these names only to check their syntax.
_SYNTAX_CHECKS = frozenset(("<magic-timeit-setup>", "<magic-timeit-stmt>"))


def tasks_module() -> Any:
    """None until something has been forked."""
    return sys.modules.get(f"{Session.__module__.rpartition('.')[0]}.tasks")


def _stop_tasks_if_interrupted(result: ExecutionResult | None) -> None:
    if result and isinstance(result.error_in_exec, KeyboardInterrupt) and (tasks := tasks_module()):
        tasks.interrupt_all()


class CellGraph(Configurable):
    """The compiler's settings."""

    mode = Enum(
        MODES,
        help="auto: compile where it repays. eager: compile whatever can be. "
        "interpret: run graphs node by node. off: run stock Python. The default is $CELLGRAPH_MODE, or auto.",
    ).tag(config=True)
    threads = Int(
        min=1,
        max=pool.MAX_THREADS,
        allow_none=True,
        help="How many threads may work on one large array operation. "
        "The default, which None restores, is $CELLGRAPH_THREADS, or the CPUs that the process may use.",
    ).tag(config=True)
    cache_dir = Unicode(
        None,
        allow_none=True,
        help="Where native code is kept between sessions. "
        "The default, which None restores, is $CELLGRAPH_CACHE_DIR, or the platform's cache folder.",
    ).tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        self.session = Session(shell.user_global_ns)
        #: In the cellgraph kernel, where `%load_ext` does nothing and so leaves nothing to undo.
        self.is_built_in = False
        self._complaints: list[str] = []
        super().__init__(parent=shell)
        self.shell, self.session.mode = shell, self.mode
        pool.set_threads(self.threads)
        disk_cache.set_folder(self.cache_dir)
        self._cells = CellLog(shell, self.session)
        self._scripts, self._relay = Scripts(shell, self.session), InterruptRelay()
        self.session.describe_cell = lambda filename: self._cells.name
        debugger = getattr(getattr(shell, "kernel", None), "debugger", None)
        if debugger is not None:
            self.session.is_debugging = lambda: debugger.is_started

    @property
    def is_attached(self) -> bool:
        return self.session.has_shell

    @default("mode")
    def _mode_from_environment(self) -> str:
        mode, fault = mode_from_environment()
        if fault:
            self._complaints.append(f"{fault}; using {mode}")
        return mode

    @observe("mode")
    def _change_mode(self, change: Any) -> None:
        self.session.mode = change["new"]
        self.session.begin_cell()

    @default("threads")
    def _threads_from_environment(self) -> int | None:
        try:
            return pool.threads_from_environment()
        except ValueError as error:
            self._complaints.append(f"{error}; using the available CPUs")
            return None

    @observe("threads")
    def _change_threads(self, change: Any) -> None:
        pool.set_threads(change["new"])

    @observe("cache_dir")
    def _change_cache(self, change: Any) -> None:
        disk_cache.set_folder(change["new"])

    def complain(self) -> None:
        """Once, and inside a cell: what a kernel prints as it starts reaches only the server's log."""
        while self._complaints:
            print(f"cellgraph: {self._complaints.pop(0)}", file=sys.stderr)

    def attach(self) -> None:
        """Hook the shell's compiler, which cells, `%time` and `%timeit` all call with their final trees."""
        compiler, scripts, session, cells = self.shell.compile, self._scripts, self.session, self._cells
        with_timed_copy = self._with_timed_copy
        self._stock_class = stock = type(compiler)

        class Compiler(stock):  # type: ignore[valid-type, misc]
            def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> CodeType:
                try:
                    if type(source) is bytes and scripts.namespace is not None:
                        return scripts.prepare(compile(source, filename, symbol, dont_inherit=True), source)
                    code = super().__call__(source, filename, symbol, **options)
                except Exception as error:
                    # `%time` shows the whole traceback. A bare `raise` does not put this frame back in it.
                    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                    raise
                if not isinstance(source, ast.mod) or filename in _SYNTAX_CHECKS:
                    return code
                code = session.prepare(code, source, symbol, self.flags & ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                cells.record(code, source)
                return with_timed_copy(code) if filename == TIMEIT_FILE else code

        compiler.__class__ = Compiler
        scripts.attach()
        self._relay.attach()
        self.session.module.files.refresh()
        for event, callback in self._callbacks():
            self.shell.events.register(event, callback)
        self._magics = CellGraphMagics(self.shell, self.session, self._cells)
        self.shell.register_magics(self._magics)
        self.shell.configurables.append(self)  # type: ignore[arg-type]
        self.session.mode, self.session.has_shell = self.mode, True

    def detach(self) -> None:
        self.session.mode, self.session.has_shell = "off", False
        self.shell.compile.__class__ = self._stock_class
        self._scripts.detach()
        self._relay.detach()
        for event, callback in self._callbacks():
            self.shell.events.unregister(event, callback)
        self._magics.unregister()
        self.shell.configurables.remove(self)  # type: ignore[arg-type]

    def _callbacks(self) -> list[tuple[str, Callable[..., None]]]:
        return [
            ("pre_execute", self._begin_request),
            ("pre_run_cell", self._begin_cell),
            ("post_run_cell", _stop_tasks_if_interrupted),
            ("post_execute", self._end_request),
        ]

    def _begin_request(self) -> None:
        if not is_inside_another_cell():
            self._relay.begin_cell()
            self.session.begin_cell()
        self._cells.begin_request()

    def _end_request(self) -> None:
        if not is_inside_another_cell():
            self._relay.end_cell()
            self.session.end_cell()

    def _begin_cell(self, info: ExecutionInfo) -> None:
        self._cells.begin_cell(info)
        self.complain()

    def _with_timed_copy(self, code: CodeType) -> CodeType:
        """`%timeit` defines a function and calls it from a library, so it is given the copy outright."""

        def copied(const: Any) -> Any:
            definition = self.session.module.definition_of(const) if self.session.is_active else None
            return (definition and self.session.copy_of(definition)) or const

        return code.replace(co_consts=tuple(map(copied, code.co_consts)))


#: These outlast `%unload_ext`, so that after `%reload_ext` the functions of earlier cells still compile.
_SETTINGS: dict[InteractiveShell, CellGraph] = {}


def current_session() -> Session | None:
    shell = get_ipython()
    settings = _SETTINGS.get(shell) if shell else None
    return settings.session if settings and settings.is_attached else None


def load(shell: InteractiveShell) -> CellGraph:
    if (settings := _SETTINGS.get(shell)) is None:
        settings = _SETTINGS[shell] = CellGraph(shell)
    if not settings.is_attached:
        settings.attach()
    return settings


def unload(shell: InteractiveShell) -> None:
    if (settings := _SETTINGS.get(shell)) and settings.is_attached and not settings.is_built_in:
        settings.detach()
