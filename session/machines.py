"""The session's side of generators that run as machines, and turning a running generator into one."""

from __future__ import annotations

import gc
import itertools
import sys
from types import CellType, FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any

from ..compiler.frontend.generators import Machine
from ..compiler.frontend.lower import lower_function
from ..compiler.ir.graph import SourceRange
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import generators, iteration
from . import frames
from .plans import LinkedBody
from .stand_ins import whole_generator

if TYPE_CHECKING:
    from .module import Definition, SessionModule


class LinkedMachine:
    def __init__(self, machine: Machine, step: Definition) -> None:
        self.machine, self.step = machine, step
        machine.code = whole_generator(step, machine.real_statements())
        step.code = lambda: machine.code  # type: ignore[assignment]
        self.maker = LinkedBody(lower_function(machine.maker), step)

    def generator_from(self, running: Any) -> Any:
        """A machine in the state of a new or suspended generator, which it closes. None if unclear."""
        code, machine = running.gi_code, self.machine
        function = next((p for p in gc.get_referents(running) if getattr(p, "__code__", None) is code), None)
        if type(function) is not FunctionType or code.co_cellvars or not (state := self._place_of(running)):
            return None
        state |= zip(code.co_varnames, frames.read_variables(running.gi_frame, code.co_varnames), strict=True)
        self._convert_sources(state)
        running.close()
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(
            cells.get(name)
            or (CellType() if state.get(name, UNBOUND_VALUE) is UNBOUND_VALUE else CellType(state[name]))
            for name in machine.code.co_freevars
        )
        defaults = (None,) * machine.code.co_argcount or None
        return FunctionType(machine.code, function.__globals__, None, defaults, closure)()

    def _place_of(self, running: Any) -> dict[str, Any] | None:
        """The yield that it is at, and the iterators of the loops around that."""
        if not running.gi_suspended:
            return {generators.STATE: 0}
        positions, yields = running.gi_code.co_positions(), self.machine.yields
        line, end_line, column, end = next(itertools.islice(positions, running.gi_frame.f_lasti // 2, None))
        places = [SourceRange.of(found) for found in yields]
        if (at := (line, column, end_line, end)) not in places:
            return None
        names = self.machine.iterators[yields[places.index(at)]]
        # The frame's stack comes last, and at a yield it has only those iterators.
        stack = [part for part in gc.get_referents(running) if part is not None][::-1][: len(names)][::-1]
        if not all(hasattr(type(part), "__next__") for part in stack):
            return None
        return dict(zip(names, stack, strict=True)) | {generators.STATE: places.index(at) + 1}

    def _convert_sources(self, state: dict[str, Any]) -> None:
        """The earlier stages of a pipeline become machines too, where nothing else has them."""
        for name in [name for name in state if type(state[name]) is GeneratorType]:
            holders = [other for other in state if state[other] is state[name]]
            # Each holder has one reference here and one in the frame.
            is_private = sys.getrefcount(state[name]) == 2 * len(holders) + 1
            if is_private and (made := _as_machine(state[name], self.step.session.module)):
                state.update(dict.fromkeys(holders, made))


def _as_machine(running: Any, module: SessionModule) -> Any:
    known = module.generator_definition(running) if type(running) is GeneratorType else None
    return known.machine.generator_from(running) if known and known.machine else None


def with_machine(source: Any, module: SessionModule) -> Any:
    """A loop's source, with a generator that only the loop has made into a machine if it can be."""
    if type(source) is not iteration.Parked or not (
        made := _as_machine(iteration.generator_in(source), module)
    ):
        return source
    leaf = ("generator", made)
    return iteration.Parked((*source[:2], leaf) if source[0] == "enumerate" else leaf)
