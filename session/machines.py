"""The session's side of generators that run as machines, and turning a running generator into one."""

from __future__ import annotations

import ast
import builtins
import copy
import gc
import sys
import weakref
from collections.abc import Iterable
from dataclasses import replace
from types import CellType, FrameType, FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any, cast

from ..compiler.frontend.comprehensions import SOURCE
from ..compiler.frontend.generators import Machine
from ..compiler.frontend.lower import lower_function
from ..compiler.frontend.scope import Loop, Scope, statements_of
from ..compiler.ir.graph import SourceRange
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import generators, recipes
from ..compiler.ops.frame import BOUND
from ..compiler.passes.link import contents_of
from . import frames, lazy_calls
from .plans import LinkedBody
from .stand_ins import whole_generator

if TYPE_CHECKING:
    from .definition import Definition
    from .module import SessionModule

_MAX_STAGES = 64
_BUILTIN_NAMES = {name for holder in (builtins, list, set, dict, str) for name in dir(holder)}


class _WithoutYields(ast.NodeTransformer):
    def visit_Yield(self, node: ast.Yield | ast.YieldFrom) -> Any:
        return node.value or ast.copy_location(ast.Constant(None), node)

    visit_YieldFrom = visit_Yield  # noqa: N815


def may_read_unbound(scope: Scope) -> bool:
    """A machine's variables are free, so reading one that has no value would give another error."""
    if scope.function is None or scope.filename == lazy_calls.FILENAME:
        return False
    plain = replace(scope, function=_WithoutYields().visit(copy.deepcopy(scope.function)), comprehensions={})
    return any(node.op is BOUND for node in lower_function(plain).body.walk())


def is_light_recursion(scope: Scope) -> bool:
    """Whether a generator calls itself, and does too little between those calls to repay making machines.

    A search does enough, since it tests many candidates with a function, a comprehension or an inner loop.
    """
    nodes = (
        [node for tree in statements_of(scope.function) for node in ast.walk(tree)] if scope.function else []
    )
    if scope.name not in _callees(nodes):
        return False
    tests = [node.test for node in nodes if isinstance(node, ast.If)]
    tests += [
        test
        for node in nodes
        if isinstance(node, ast.GeneratorExp)
        for clause in node.generators
        for test in clause.ifs
    ]
    testing = [node for test in tests for node in ast.walk(test)]
    loops = (node for node in nodes if isinstance(node, Loop))
    return (
        _callees(testing) <= _BUILTIN_NAMES
        and not any(isinstance(node, ast.comprehension) for node in testing)
        and all(any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(loop)) for loop in loops)
    )


def _callees(nodes: list[ast.AST]) -> set[str]:
    callees = (node.func for node in nodes if isinstance(node, ast.Call))
    return {getattr(callee, "id", getattr(callee, "attr", "")) for callee in callees}


class LinkedMachine:
    def __init__(self, machine: Machine, step: Definition, maker: Definition) -> None:
        self.machine, self.step = machine, step
        machine.code = whole_generator(step, machine.real_statements())
        step.code = lambda: machine.code  # type: ignore[assignment]
        self.maker = LinkedBody(lower_function(machine.maker), maker)

    def generator_from(self, running: Any) -> Any:
        """A machine in the state of a new or suspended generator, which it closes. None if unclear."""
        code, machine = running.gi_code, self.machine
        function = next((p for p in gc.get_referents(running) if getattr(p, "__code__", None) is code), None)
        if type(function) is not FunctionType or not (state := self._place_of(running)):
            return None
        if (cells := _own_cells(running)) is None:
            return None
        plain = [name for name in code.co_varnames if name not in cells]
        names = [SOURCE if name == ".0" else name for name in plain]
        state |= zip(names, frames.read_variables(running.gi_frame, plain), strict=True)
        if (
            delegate := next((name for name in state if state[name] is running.gi_yieldfrom), "")
        ) and hasattr(state[delegate], "close"):
            # Closing this one closes that one, so that must be replaced.
            self._convert_sources(state, [delegate])
            if state[delegate] is running.gi_yieldfrom:
                return None
        self._convert_sources(state, state)
        running.close()
        state |= {name: generators.resumable(state[name]) for name in state if name[0] == generators.DOT}
        cells |= dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(
            cells.get(name)
            or (CellType() if state.get(name, UNBOUND_VALUE) is UNBOUND_VALUE else CellType(state[name]))
            for name in machine.code.co_freevars
        )
        defaults = (None,) * machine.code.co_argcount or None
        made = FunctionType(machine.code, function.__globals__, None, defaults, closure)()
        made.__name__, made.__qualname__ = running.__name__, running.__qualname__
        return generators.mark_started(made) if state[generators.STATE] else made

    def _place_of(self, running: Any) -> dict[str, Any] | None:
        """The yield that it is at, and the iterators of the loops around that."""
        if not running.gi_suspended:
            return {generators.STATE: 0}
        yields = self.machine.yields
        line, end_line, column, end = frames.position_of(running.gi_code, running.gi_frame.f_lasti)
        places = [SourceRange.of(found) for found in yields]
        if (at := places[0] if len(places) == 1 else (line, column, end_line, end)) not in places:
            return None
        names = self.machine.iterators[yields[places.index(at)]]
        # The frame's stack comes last, and at a yield it has only those iterators.
        stack = [part for part in gc.get_referents(running) if part is not None][::-1][: len(names)][::-1]
        if not all(hasattr(type(part), "__next__") for part in stack):
            return None
        return dict(zip(names, stack, strict=True)) | {generators.STATE: places.index(at) + 1}

    def _convert_sources(self, state: dict[str, Any], names: Iterable[str]) -> None:
        """The earlier stages of a pipeline become machines too, where nothing else has them."""
        for name in names:
            holders = [other for other in state if state[other] is state[name]]
            # Each holder has one reference here and one in the frame.
            hidden = all(other[0] == generators.DOT for other in holders)
            if made := replacement([state[name]], 2 * len(holders), hidden, self.step.session.module):
                state.update(dict.fromkeys(holders, made))


def _own_cells(running: Any) -> dict[str, CellType] | None:
    """The very cells, since closures may share them. None if a variable holds one as its value."""
    code = running.gi_code
    names = [name for name in dict.fromkeys(code.co_varnames + code.co_cellvars) if name in code.co_cellvars]
    found = [part for part in gc.get_referents(running) if type(part) is CellType] if names else []
    return (
        dict(zip(names, found, strict=False))
        if not names or len(found) == len(names) + len(code.co_freevars)
        else None
    )


def replacement(holder: list[Any], others: int, is_hidden: bool, module: SessionModule) -> Any:
    """A machine to carry on for an iterator that has just `others` references beside the holder's.

    A lazy builtin is replaced only if it `is_hidden` from the user, who could tell by its class.
    """
    if sys.getrefcount(holder[0]) != others + 2 or weakref.getweakrefcount(holder[0]):
        return None
    if frames.is_near_recursion_limit():
        return None  # Each level of a recursive generator takes several calls here.
    if generators.machine_function(holder[0]):
        return _rewound(holder[0], module)
    if type(holder[0]) is GeneratorType:
        known = module.generator_definition(holder[0])
        return (
            known.machine.generator_from(holder[0])
            if known and known.machine and known.has_machines
            else None
        )
    if not is_hidden or not (found := lazy_calls.taken_apart(holder[0])):
        return None
    (function, parts), definition = found, module.find(found[0])
    if definition is None or definition.machine is None or not definition.has_machines:
        return None
    for n in range(len(parts)):
        parts[n] = replacement([parts[n]], 2, True, module) or parts[n]
    if not any(type(part) is FunctionType or generators.machine_function(part) for part in parts):
        return None
    return definition.machine.generator_from(function(*parts))


def _rewound(machine: Any, module: SessionModule) -> Any:
    """For a machine that bytecode has stepped, one that has no frame to close. Native code can free that."""
    if not machine.gi_suspended:
        return None
    _convert_stages(machine, module)
    function, delegate = generators.machine_function(machine), machine.gi_yieldfrom
    if hasattr(delegate, "close") and any(contents_of(cell) is delegate for cell in function.__closure__):
        return None
    made = function()
    made.__name__, made.__qualname__ = machine.__name__, machine.__qualname__
    machine.close()
    return generators.mark_started(made)


def _convert_stages(generator: Any, module: SessionModule, depth: int = _MAX_STAGES) -> None:
    """While bytecode stepped a machine, the generators that it started were ordinary ones."""
    cells = getattr(generators.machine_function(generator), "__closure__", ()) if depth else ()
    for cell in cells:
        if type((holder := [contents_of(cell)])[0]) is GeneratorType:
            sharing = [other for other in cells if contents_of(other) is holder[0]]
            # A frame that is in a `yield from` has it in a variable and on its stack.
            others = len(sharing) + 2 * (generator.gi_yieldfrom is holder[0])
            made = replacement(holder, others, False, module)
            for other in sharing if made else ():
                other.cell_contents = made
            _convert_stages(cell.cell_contents, module, depth - 1)


def renew(source: Any, module: SessionModule) -> None:
    """At the head of a loop, some of whose last iteration may have run as bytecode."""
    if type(source) is recipes.Parked:
        _convert_stages(recipes.generator_in(source), module)


def reaches_generator(thing: Any, module: SessionModule) -> bool:
    """Whether a loop over it would step one of the user's generators, or call their function."""
    if type(thing) is GeneratorType:
        return module.generator_definition(thing) is not None
    if type(thing) is enumerate:
        return reaches_generator(cast("Any", thing).__reduce__()[1][0], module)
    parts = (lazy_calls.taken_apart(thing) or (None, []))[1]
    return any(module.definition_of(part) or reaches_generator(part, module) for part in parts)


def with_machine(holder: list[Any], module: SessionModule) -> Any:
    """A loop's source, as a machine if it can be one and only the loop has it."""
    if type(holder[0]) is not recipes.Parked:
        made = replacement(holder, 0, True, module) or holder[0]
        return recipes.Parked(("generator", made)) if generators.machine_function(made) else made
    source = holder[0]
    if not recipes.generator_in(source):
        return source
    # Once it has been stepped, the recipe keeps an iterator too.
    source.forget_iterator()
    _convert_stages(recipes.generator_in(source), module)
    leaf = ("generator", replacement([recipes.generator_in(source)], 1, True, module))
    return recipes.Parked((*source[:2], leaf) if source[0] == "enumerate" else leaf) if leaf[1] else source


def convert_variables(
    frame: FrameType, scope: Scope, names: list[str], holder: list[Any], module: SessionModule
) -> None:
    """Give these variables machines for the generators that only they, and the loop's source, have."""
    for name in () if module.takes_addresses else names:
        is_local = name in scope.plain
        thing = frames.read_variables(frame, [name]) if is_local else [scope.namespace.get(name)]
        if type(thing[0]) is not GeneratorType or name in scope.cells or frames.may_be_lent(thing[0], frame):
            continue
        is_source = thing[0] is holder[0]
        if made := replacement(thing, 1 + is_source, False, module):
            holder[0] = made if is_source else holder[0]
            if is_local:
                frames.write_variables(frame, {name: made})
            else:
                scope.namespace[name] = made
