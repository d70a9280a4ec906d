"""Pickles a `jit` function for another process, with the syntax of all that it reaches.

A worker unpickles a function again for every task, and each copy must have values of its own. Native code is
tied to one dictionary of globals, but to no cell. So the globals travel as closure cells, and all the copies
share their code, and with it their regions. cloudpickle does the rest.
"""

from __future__ import annotations

import ast
import builtins
import io
import pickle
import sys
import threading
import weakref
from collections.abc import Callable
from functools import WRAPPER_ASSIGNMENTS, lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from ..compiler.fronts import behind
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import library
from ..compiler.passes.link import contents_of
from . import detached, frames, scripts, tasks
from .codegen import descendants
from .definition import Definition
from .jitted import Jitted

_LABELS = ("__module__", "__name__", "__qualname__", "__doc__")
#: Code that names these could tell a cell from a global.
_INTROSPECTIVE = frozenset({"globals", "locals", "vars", "dir", "eval", "exec"})
_opening = threading.RLock()


class Shipped(Jitted):
    """It is opened when it is first used, so a scheduler in between only passes its bytes on."""

    def __init__(self, parcel: bytes, strict: bool, labels: dict[str, Any]) -> None:
        self._start(strict)
        vars(self).update(labels, _parcel=parcel)

    def __getattr__(self, name: str) -> Any:
        if name not in ("function", "__wrapped__"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        with _opening:
            if "_parcel" in vars(self):
                self.function = behind(pickle.loads(self._parcel))
                del self._parcel
        return self.function

    @property
    def __call__(self) -> Callable[..., Any]:
        return self._unlocked_call

    def _unlocked_call(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            with tasks.unlocking():
                return self._watched_call(*arguments, **keywords)
        except BaseException as error:
            frames.remove_outer_own_frames(error)
            raise


def reduce(jitted: Jitted) -> tuple[Any, ...]:
    labels = {name: getattr(jitted, name) for name in _LABELS}
    return Shipped, (vars(jitted).get("_parcel") or _pack(jitted), jitted.strict, labels)


def _pack(jitted: Jitted) -> bytes:
    scripts.session_for(jitted.function)
    pickler = _Pickler(parcel := io.BytesIO(), with_syntax=True)
    pickler.dump(jitted)
    if not pickler.stored.isdisjoint(pickler.uncelled):
        # A cell and a global of one name would part ways. This is right, but its functions stay in bytecode.
        _Pickler(parcel := io.BytesIO(), with_syntax=False).dump(jitted)
    return parcel.getvalue()


class _Plan(NamedTuple):
    """What is worked out once for a definition."""

    names: dict[str, bool]
    attributes: frozenset[str]
    can_take_cells: bool
    #: The pickled syntax, for each choice of the names that are cells.
    recipes: dict[tuple[str, ...], bytes]


_plans: weakref.WeakKeyDictionary[Definition, _Plan] = weakref.WeakKeyDictionary()


def _plan_of(definition: Definition, code: CodeType) -> _Plan:
    if definition not in _plans:
        uses, nodes = list(detached.global_uses(code)), list(ast.walk(definition.scope.function))  # type: ignore[arg-type]
        names = dict(sorted(uses))
        declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        is_plain = not any(isinstance(node, ast.ClassDef) for node in nodes)
        is_plain &= declared.isdisjoint(detached.local_names(code)) and _INTROSPECTIVE.isdisjoint(names)
        attributes = frozenset(name for inner in descendants([code]) for name in inner.co_names)
        _plans[definition] = _Plan(names, attributes, is_plain, {})
    return _plans[definition]


class _ToNonlocal(ast.NodeTransformer):
    def __init__(self, cells: tuple[str, ...]) -> None:
        self._cells = cells

    def visit_Global(self, node: ast.Global) -> list[ast.stmt]:
        kinds = ((ast.Nonlocal if name in self._cells else ast.Global)([name]) for name in node.names)
        return [ast.copy_location(statement, node) for statement in kinds]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, with_syntax: bool) -> None:
        super().__init__(file)
        self._with_syntax = with_syntax
        self._cells: dict[tuple[int, str], CellType] = {}
        #: The globals that some function rebinds, and those that some function does not get as a cell.
        self.stored, self.uncelled = set[tuple[int, str]](), set[tuple[int, str]]()

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is CellType:
            contents = contents_of(thing)
            return _new_cell, (), None if contents is UNBOUND_VALUE else [contents], None, None, _fill_cell
        if issubclass(type(thing), Jitted):
            return self._front(thing)
        found = super().reducer_override(thing)
        if type(thing) is not FunctionType or found is NotImplemented or not self._with_syntax:
            return found
        definition = scripts.owner_of(thing).module.find(thing)
        if definition and definition.scope.function and _plan_of(definition, thing.__code__).can_take_cells:
            return self._function(thing, definition)
        for name, is_stored in detached.global_uses(thing.__code__):
            self._note(thing, name, is_stored, is_cell=False)
        return found

    def _front(self, jitted: Jitted) -> Any:
        module = sys.modules.get(jitted.__module__) if jitted.__module__ != "__main__" else None
        name = jitted.__qualname__  # type: ignore[attr-defined]
        by_value = jitted.__module__ in cloudpickle.list_registry_pickle_by_value()
        if module and vars(module).get(name) is jitted and not by_value:
            return getattr, (module, name)
        return _new_front, (), (jitted.function, jitted.strict), None, None, _fill_front

    def _note(self, function: FunctionType, name: str, is_stored: bool, is_cell: bool) -> None:
        key = id(function.__globals__), name
        self.stored.update([key] * is_stored)
        self.uncelled.update([key] * (not is_cell))

    def _function(self, function: FunctionType, definition: Definition) -> tuple[Any, ...]:
        code, namespace = function.__code__, function.__globals__
        plan, fixed = _plan_of(definition, code), {"__name__": namespace.get("__name__")}
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for name, is_stored in plan.names.items():
            value = namespace.get(name, UNBOUND_VALUE)
            if _is_same_in_every_copy(value):
                fixed[name] = value
            elif name not in fixed and (name in namespace or name not in vars(builtins)):
                cell = CellType() if value is UNBOUND_VALUE else CellType(value)
                cells[name] = self._cells.setdefault((id(namespace), name), cell)
            self._note(function, name, is_stored, name in cells)
        if (free := tuple(cells)) not in plan.recipes:
            scope = definition.scope
            tree = _ToNonlocal(free).visit(detached.stripped(scope.function))  # type: ignore[arg-type]
            details = tree, free, code.co_filename, code.co_qualname, scope.future
            plan.recipes[free] = pickle.dumps((definition.cell, details))
        names = (*WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__", "__dict__")
        state = {name: getattr(function, name) for name in names if hasattr(function, name)}
        arguments = plan.recipes[free], tuple(fixed.items()), cells, _submodules(fixed, plan.attributes)
        return _new_function, arguments, state, None, None, _fill_function


def _is_same_in_every_copy(thing: Any) -> bool:
    """These stay globals, so that they are linked wherever the function is inlined."""
    if type(thing) is ModuleType:
        by_value = cloudpickle.list_registry_pickle_by_value()
        return sys.modules.get(thing.__name__) is thing and thing.__name__.partition(".")[0] not in by_value
    return library.true_name(thing) is not None


def _submodules(fixed: dict[str, Any], attributes: frozenset[str]) -> list[ModuleType]:
    """After `import scipy.linalg`, the worker must import more than the global that the code names."""
    found = [thing for thing in fixed.values() if type(thing) is ModuleType]
    for module in found:  # It grows as this goes.
        inner = (sys.modules.get(f"{module.__name__}.{name}") for name in sorted(attributes))
        found += [other for other in inner if type(other) is ModuleType and other not in found]
    return found


@lru_cache(maxsize=1024)
def _compiled(recipe: bytes, fixed: tuple[tuple[str, Any], ...]) -> tuple[CodeType, dict[str, Any]]:
    cell, details = pickle.loads(recipe)
    (code, tree), namespace = detached.compile_alone(*details), dict(fixed, __builtins__=builtins)
    scripts.current_session().module.add_functions(code, tree, namespace, cell)
    return code, namespace


def _new_function(recipe: bytes, fixed: Any, cells: dict[str, CellType], _: list[ModuleType]) -> FunctionType:
    code, namespace = _compiled(recipe, fixed)
    return FunctionType(code, namespace, closure=tuple(map(cells.__getitem__, code.co_freevars)))


def _fill_function(function: FunctionType, state: dict[str, Any]) -> None:
    for name, value in state.items():
        setattr(function, name, value)


def _new_cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, contents: list[Any]) -> None:
    (cell.cell_contents,) = contents


def _new_front() -> Jitted:
    return Jitted.__new__(Jitted)


def _fill_front(jitted: Jitted, state: tuple[FunctionType, bool]) -> None:
    Jitted.__init__(jitted, *state)
