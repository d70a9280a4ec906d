"""`%explain`, `%graph` and `%%graph`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)
from IPython.display import display

from ..session.session import Session
from .cells import Cell, CellLog
from .options import Completer, Request, parse

if TYPE_CHECKING:
    from ..session.views.markup import Shown


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    from ..session.views.requests import CannotShow

    try:
        yield
    except CannotShow as error:
        raise UsageError(str(error)) from None


@magics_class
class CellGraphMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell, session: Session, cells: CellLog) -> None:
        super().__init__(shell)
        self._session, self._cells = session, cells
        self._matcher = Completer(session).matcher
        shell.Completer.custom_matchers.append(self._matcher)

    @no_var_expand
    @needs_local_scope
    @line_magic
    def explain(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        """Say where the time went, what ran as native code, and why the rest did not.

        Usage::

          %explain        the last cell
          %explain NAME   a function or method, over all the cells that have run it

        The costliest finding comes first. Then each line of the source is marked::

          native    it ran as machine code
          fused     and its operations on whole arrays share one pass over the data
          inlined   and a function that it calls was compiled into it
          host      Python ran it, or a part of it
        """
        from ..session.explain import explanation, rendering
        from ..session.views import requests

        session = self._session
        if not line.strip():
            display(rendering.render(explanation.explain_cell(session, self._last.name, self._last.run)))
            return
        with _as_usage_errors():
            if line.strip().startswith("-") or isinstance(
                tree := requests.parse_request(session, line), ast.Call
            ):
                raise UsageError("%explain takes only the name of a function, as in %explain f")
            definition = session.module.definition_of(requests.find_function(session, tree, local_ns)[0])
        if definition is None:
            raise UsageError(
                f"{line.strip()} is a gradient; use %graph, or %explain after a cell that calls it"
            )
        if definition.scope.function is None:
            raise UsageError(f"{line.strip()} cannot be shown: {definition.obstacle}")
        display(rendering.render(explanation.explain_function(session, definition)))

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def graph(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> None:
        """Show what the compiler makes of some code.

        Usage::

          %graph [OPTIONS]           the last cell
          %graph [OPTIONS] NAME      a function or method: f, Cls.m, obj.m
          %graph [OPTIONS] f(x, 3)   f for these arguments; they are evaluated, but f is not called
          %%graph [OPTIONS]          run this cell as usual, then show it
          %graph --list [--svg]      every function from a cell that can still be called

        Options::

          --stage STAGE   show this stage
          --svg           draw lowered, round1 or round2; with --list, draw who calls whom
          --diff A B      show what changed from stage A to stage B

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
        from ..session.views import dataflow, stages

        request = parse(line)
        with _as_usage_errors():
            for stage in request.stages:
                stages.check_stage(stage)
            if request.wants_picture and request.stages[0] not in dataflow.DRAWN_STAGES:
                raise UsageError(f"--svg draws only {', '.join(dataflow.DRAWN_STAGES)}")
            if cell is not None and (request.target or request.wants_list):
                raise UsageError("%%graph takes only --stage, --svg and --diff")
            if cell is None or self._run(cell):
                display(self._view(request, local_ns))

    def _view(self, request: Request, variables: dict[str, Any] | None) -> Shown:
        from ..session.views import dataflow, functions, listings, stages

        session = self._session
        if request.wants_list:
            return functions.module_view(session, request.wants_picture)
        if request.target:
            at = partial(
                stages.function_sections, session, *stages.find_call(session, request.target, variables)
            )
        else:
            at = partial(stages.cell_sections, session, self._last.name, self._last.pieces, self._last.run)
        if len(request.stages) == 2:
            return listings.difference_of(*map(at, request.stages))
        return (dataflow.picture_of if request.wants_picture else listings.listing_of)(at(*request.stages))

    @property
    def _last(self) -> Cell:
        if self._cells.last is None:
            raise UsageError("no cell has run yet")
        return self._cells.last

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
        self.shell.Completer.custom_matchers.remove(self._matcher)
        manager.registry.pop(type(self).__name__, None)
        self.shell.configurables.remove(self)  # type: ignore[arg-type]
