"""Sees the functions that a notebook hands to a library, where the sampler alone would not do.

A closure that is made afresh for each call dies too soon for the sampler to redirect it. A solver that often
lets go of the GIL is always sampled doing so, and never in its callback. And before 3.12 some solvers would
call a function past its slot.
"""

from __future__ import annotations

import ast
import weakref
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from .call_site import CallSite
from .redirection import members
from .solvers import follow, is_plain_caller

if TYPE_CHECKING:
    from .definition import Definition
    from .session import Session

#: After this many functions in a row that nothing wants, it stops listening; or this many, for one sample.
_UNWANTED, _FOR_A_SAMPLE = 1000, 8
#: The file and last line of a call of a solver.
Call = tuple[str, int]
#: It gives its second argument back without running any Python.
_IGNORE = dict[Any, Any]().get


def fresh_function_names(definition: Definition) -> set[str]:
    """The names that its own code binds to new functions."""
    names = {code.co_name for code in definition.scope.children}
    for node in ast.walk(definition.scope.function or definition.statement) if "<lambda>" in names else ():
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return names


class Handovers:
    """Instrumented code passes a function that leaves it through `note(call, function)`, which gives it back.

    `call` is None unless the function goes to a solver.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.note: Callable[..., Any] = _IGNORE
        self._credit = 0
        self._handed: dict[Call, weakref.ref[FunctionType]] = {}

    def begin_cell(self) -> None:
        self._handed.clear()
        self.note, self._credit = self._offer, _FOR_A_SAMPLE

    def listen(self) -> None:
        """Called when the sampler meets a new function object of a definition that is armed."""
        self.note, self._credit = self._offer, _UNWANTED
        for site in members(self._session.sleepers):
            if isinstance(site, CallSite):
                site.wake()

    def handed_at(self, call: Call) -> FunctionType | None:
        """For the sampler, which has found a library at work under that call."""
        self.note, self._credit = self._offer, max(self._credit, _FOR_A_SAMPLE)
        reference = self._handed.get(call)
        return None if reference is None else reference()

    def lend(self, root: Any, attributes: tuple[str, ...], call: Call, callback: Any) -> Any:
        """What to give a callee that may be a plain caller. A `partial` uses the slot, and adds no frame."""
        function = callback.__func__ if type(callback) is MethodType else callback
        self._offer(call, callback)
        if not is_plain_caller(follow(root, attributes)) or type(function) is not FunctionType:
            return callback
        self._session.loops_watched += 1
        return partial(callback)

    def _offer(self, call: Call | None, callback: Any) -> Any:
        session = self._session
        function: Any = callback.func if type(callback) is partial else callback
        function = function.__func__ if type(function) is MethodType else function
        if call is not None and type(function) is FunctionType:
            self._handed[call] = weakref.ref(function)
        definition = session.module.definition_of(function) if type(function) is FunctionType else None
        if (spot := definition and definition.known_calls) and spot.is_armed and not spot.off:
            # To the sites that lead here this is as good as a loop, so they stay on.
            session.loops_watched += 1
            self._credit = _UNWANTED
            spot.offer(function)
        else:
            self._credit -= 1
            if self._credit <= 0:
                self.note = _IGNORE
        return callback
