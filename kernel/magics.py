"""`%graph` and `%%graph`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, needs_local_scope, no_var_expand

from ..session.session import Session
from .cells import CellLog

# Options come before or after the code. A shell-like parser would take the quotes out of a call.
_OPTION = r"--(?P<name>[a-z]+)(?:(?:=|(?<=--stage)\s+)(?P<value>[\w-]*))?"
_OPTION_AT_AN_END = (rf"^{_OPTION}(?:\s+|$)", rf"\s+{_OPTION}$")


class _Request(NamedTuple):
    target: str
    stage: str
    wants_list: bool


def _parse(line: str) -> _Request:
    line, options = line.strip(), {}
    for pattern in _OPTION_AT_AN_END:
        while found := re.search(pattern, line):
            options[found["name"]] = found["value"] or ""
            line = line[: found.start()] + line[found.end() :]
    unknown = [f"--{name}" for name in options if name not in ("stage", "list")]
    if unknown or line.startswith("-"):
        raise UsageError(f"unknown option {(unknown or line.split())[0]}; choose from --stage, --list")
    if "list" in options and (line or "stage" in options):
        raise UsageError("--list takes no name, call or stage")
    return _Request(line, options.get("stage", "round2"), "list" in options)


@magics_class
class CellGraphMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell, session: Session, cells: CellLog) -> None:
        super().__init__(shell)
        self._session, self._cells = session, cells

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def graph(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> None:
        """Show what the compiler makes of some code.

        Usage::

          %graph [--stage STAGE]           the last cell
          %graph [--stage STAGE] NAME      a function or method: f, Cls.m, obj.m
          %graph [--stage STAGE] f(x, 3)   f for these arguments; they are evaluated, but f is not called
          %%graph [--stage STAGE]          run this cell as usual, then show it
          %graph --list                    every function from a cell that can still be called

        Stages::

          lowered   the graph as it comes from the source
          round1    with calls inside the cell inlined; a call to another cell is still a name
          round2    linked across cells and split between native code and the host (the default)
          python    the lowered graph, as Python
          llvm      the optimised LLVM IR of round2
          asm       its machine code

        Where loops have been compiled, round2, llvm and asm show those very regions, marked "as compiled".
        Otherwise, and always for a call, they show "a preview" of the whole: a real region is usually one
        loop of it, and also knows the types and branches that were seen as it ran.
        """
        from ..session import views

        request = _parse(line)
        try:
            views.check_stage(request.stage)
            if cell is not None:
                if request.target or request.wants_list:
                    raise UsageError("%%graph takes only --stage")
                if not self._run(cell):
                    return
            if request.wants_list:
                print(views.show_module(self._session))
            elif request.target:
                print(views.show_function(self._session, request.target, request.stage, local_ns))
            elif (last := self._cells.last) is None:
                raise UsageError("no cell has run yet")
            else:
                print(views.show_cell(self._session, last.name, last.pieces, last.run, request.stage))
        except views.CannotShow as error:
            raise UsageError(str(error)) from None

    def _run(self, cell: str) -> bool:
        outer = self.shell.displayhook.exec_result
        result = self.shell.run_cell(cell)
        if outer is not None:
            # The traceback has been shown already, but "Run All" must stop here too.
            outer.error_in_exec = result.error_before_exec or result.error_in_exec
        return result.success

    def unregister(self) -> None:
        manager = self.shell.magics_manager
        for kind, own in self.magics.items():
            for name, method in own.items():
                if manager.magics[kind].get(name) == method:
                    del manager.magics[kind][name]
        manager.registry.pop(type(self).__name__, None)
        self.shell.configurables.remove(self)  # type: ignore[arg-type]
