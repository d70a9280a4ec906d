"""Sees the functions that a notebook hands to a library, where the sampler alone would not do.

A closure that is made afresh for each call dies too soon for the sampler to redirect it. And before 3.12
some solvers would call a function past its slot.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from .call_site import CallSite
from .redirection import members
from .solvers import is_solver

if TYPE_CHECKING:
    from .module import Definition
    from .session import Session

#: After this many functions in a row that nothing wants, it stops listening.
_UNWANTED = 1000
#: It gives its second argument back without running any Python.
_IGNORE = dict[None, Any]().get


def fresh_function_names(definition: Definition) -> set[str]:
    """The names that its own code binds to new functions."""
    names = {code.co_name for code in definition.scope.children}
    for node in ast.walk(definition.scope.function or definition.statement) if "<lambda>" in names else ():
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return names


class Handovers:
    """Instrumented code passes each new function that leaves it through `note(None, function)`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.note: Callable[..., Any] = _IGNORE
        self._credit = 0

    def listen(self) -> None:
        """Called when the sampler meets a new function object of a definition that is armed."""
        self.note, self._credit = self._offer, _UNWANTED
        for site in members(self._session.sleepers):
            if isinstance(site, CallSite):
                site.wake()

    def lend(self, root: Any, path: tuple[str, ...], callback: Any) -> Any:
        """What to give the callee at `path` from `root`. A `partial` uses the slot, and adds no frame."""
        for name in path:
            root = vars(root).get(name) if type(root) is ModuleType else None
        function = callback.__func__ if type(callback) is MethodType else callback
        if not is_solver(root) or type(function) is not FunctionType:
            return callback
        self._session.loops_watched += 1
        self._offer(None, function)
        return partial(callback)

    def _offer(self, _: None, function: Any) -> Any:
        session = self._session
        definition = session.module.definition_of(function)
        if (spot := definition and definition.known_calls) and spot.is_armed and not spot.off:
            # To the sites that lead here this is as good as a loop, so they stay on.
            session.loops_watched += 1
            self._credit = _UNWANTED
            spot.offer(function)
        else:
            self._credit -= 1
            if self._credit <= 0:
                self.note = _IGNORE
        return function
