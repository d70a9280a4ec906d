"""The session's side of generators that run as machines, and turning a running generator into one."""

from __future__ import annotations

import gc
import itertools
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
        machine, code, parts = self.machine, running.gi_code, gc.get_referents(running)
        function = next((part for part in parts if getattr(part, "__code__", None) is code), None)
        if type(function) is not FunctionType or code.co_cellvars:
            return None
        state: dict[str, Any] = {generators.STATE: 0}
        if running.gi_suspended:
            line, end_line, column, end = next(
                itertools.islice(code.co_positions(), running.gi_frame.f_lasti // 2, None)
            )
            places = [SourceRange.of(found) for found in machine.yields]
            if (at := (line, column, end_line, end)) not in places:
                return None
            names = machine.iterators[machine.yields[places.index(at)]]
            # The frame's stack comes last, and at a yield it has only the iterators of the loops around it.
            stack = [part for part in parts if part is not None][::-1][: len(names)][::-1]
            if not all(hasattr(type(part), "__next__") for part in stack):
                return None
            state = dict(zip(names, stack, strict=True)) | {generators.STATE: places.index(at) + 1}
        state |= zip(code.co_varnames, frames.read_variables(running.gi_frame, code.co_varnames), strict=True)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(
            cells.get(name)
            or (CellType() if state.get(name, UNBOUND_VALUE) is UNBOUND_VALUE else CellType(state[name]))
            for name in machine.code.co_freevars
        )
        running.close()
        defaults = (None,) * machine.code.co_argcount or None
        return FunctionType(machine.code, function.__globals__, None, defaults, closure)()


def with_machine(source: Any, module: SessionModule) -> Any:
    """A loop's source, with a generator that only the loop has made into a machine if it can be."""
    if type(source) is not iteration.Parked:
        return source
    running = iteration.generator_in(source)
    if type(running) is not GeneratorType or running.gi_frame is None or generators.machine_function(running):
        return source
    known = module.generator_definition(running)
    if not known or not known.machine or (made := known.machine.generator_from(running)) is None:
        return source
    leaf = ("generator", made)
    return iteration.Parked((*source[:2], leaf) if source[0] == "enumerate" else leaf)
