"""What a call reads from outside. Each read becomes a line that repeats it, and a guard on what it gives."""

from __future__ import annotations

import builtins
import math
import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, UnionType
from typing import Any, Protocol

import numpy as np

from ..frontend.scope import Scope
from ..fronts import is_front
from ..ir.graph import Graph
from ..ir.types import UNBOUND_VALUE
from ..ops import derivatives
from ..passes.link import contents_of
from ..protocols import member
from . import rules
from .abstract import KEYS, UNBOUND, Abstract, Builtin, Const, Function, Items, Method, Thing, constant
from .flat import STREAMS, Flat, Kind, Unsupported, Var, list_of, substitute
from .parts import Part, slot_names

STREAM_MAKERS = (np.random.default_rng, np.random.RandomState, random.Random)
#: A longer list from outside is looped over, and its items must be alike.
MAX_ITEMS = 32
_MAX_LINES = 6000
#: An integer or an extent that has had this many values is no longer taken for a constant.
_VALUES_BEFORE_WIDENING = 3


class World(Protocol):
    """What flattening asks of the session."""

    def graph_of(self, function: FunctionType) -> Graph | None: ...

    def lowered(self, scope: Scope) -> Graph:
        """A comprehension's function. It is the same graph each time."""

    def children_of(self, thing: Any) -> dict[Any, Any] | None: ...

    def is_plain_class(self, cls: type) -> bool: ...

    def part_of(self, argument: int, container: Any) -> Part | None: ...

    def is_gradient(self, thing: Any) -> bool:
        """If so it has a `primal`, and a `transformation` that is an intrinsic."""

    def intrinsic(self, callee: Any) -> Callable[..., Abstract] | None:
        """For cellgraph's own functions. It is given the flattener, the arguments and the keywords."""


def is_like(thing: Any, kind: Kind) -> bool:
    """A guard. A list is like a kind if all its items are."""
    if type(thing) not in kind.classes:
        return False
    if type(thing) is np.ndarray:
        return bool(thing.dtype == kind.dtype) and thing.shape == kind.shape
    if type(thing) is tuple:
        return len(thing) == len(kind.items) and all(map(is_like, thing, kind.items))
    if type(thing) is list and not kind.items[0].shape and np.ndarray not in kind.items[0].classes:
        return set(map(type, thing)) <= kind.items[0].classes
    return type(thing) is not list or all(is_like(item, kind.items[0]) for item in thing)


def _table_of(thing: Thing) -> str:
    """An expression for the dict that has its items or attributes, if there is one."""
    if thing.cls is dict:
        return thing.path
    return f"{thing.path}.__dict__" if hasattr(thing.real, "__dict__") else ""


class Inputs:
    def __init__(self, flat: Flat, world: World, seen: dict[Any, set[Any]] | None) -> None:
        """`seen` has the values that earlier calls had, by where they were read. None keeps all constant."""
        self._flat, self._world, self._seen = flat, world, seen
        #: Assignments, and the conditions under which the flat graph does not apply.
        self.lines: list[tuple[str, str]] = []
        self.reals: dict[Var, Any] = {}
        self.leaves: dict[Part, Var] = {}
        self.written: set[Thing] = set()
        self.is_widened = False
        self._read: dict[str, Abstract] = {}
        self._spelled: dict[str, str] = {}
        self._by_address: dict[tuple[int | None, int], Any] = {}
        self._handles: dict[Thing, Var] = {}

    def named(self, thing: Any) -> str:
        """An expression for an object that the generated code may keep."""
        if thing is None or thing is ... or type(thing) in (bool, int):
            return "..." if thing is ... else f"({thing})" if thing and thing < 0 else str(thing)
        if type(thing) is float and math.isfinite(thing):
            return f"({thing!r})" if math.copysign(1, thing) < 0 else repr(thing)
        if type(thing) is str and thing.isascii() and "__" not in thing and thing.isprintable():
            return repr(thing)
        name = str(getattr(thing, "__name__", "")) if callable(thing) or type(thing) is ModuleType else ""
        for prefix, home in (("", builtins), ("np.", np), ("math.", math), ("np.linalg.", np.linalg)):
            if vars(home).get(name) is thing:
                return prefix + name
        constants = self._flat.constants
        known = next((key for key, other in constants.items() if other is thing), f"CONSTANT{len(constants)}")
        constants[known] = thing
        return known

    def refuse_if(self, condition: str) -> None:
        if len(self.lines) > _MAX_LINES:
            raise Unsupported("it reads too many things")
        if ("", condition) not in self.lines[-40:]:
            self.lines.append(("", condition))

    def read(
        self, text: str, real: Any, stem: str, argument: int | None = None, part: Part | None = None
    ) -> Abstract:
        if text not in self._read:
            var = self._flat.new(stem, Kind(frozenset({type(real)})), self._flat.body)
            self.lines.append((var.name, text))
            # Unlike the names, this is the same for each flattening.
            self._spelled[var.name] = substitute(text, self._spelled)
            self._read[text] = self._classify(var, real, argument, part)
        return self._read[text]

    def _varies(self, var: Var, key: Any, value: Any) -> bool:
        if self._seen is None:
            return False
        values = self._seen.setdefault((self._spelled[var.name], key), set())
        if len(values) < _VALUES_BEFORE_WIDENING:
            values.add(value)
        self.is_widened |= len(values) == _VALUES_BEFORE_WIDENING
        return len(values) == _VALUES_BEFORE_WIDENING

    def _input(self, var: Var, real: Any) -> Var:
        self.reals[var] = real
        self._flat.inputs.append(var)
        return var

    def _pinned(self, var: Var, real: Any) -> Const:
        self.refuse_if(f"{var} is not {self.named(real)}")
        return Const(real)

    def _classify(self, var: Var, real: Any, argument: int | None, part: Part | None) -> Abstract:
        cls = type(real)
        if real is UNBOUND_VALUE:
            raise Unsupported("it reads a name that has no value")
        if derivatives.pullback_of(real) is not None:
            raise Unsupported("it calls a function that has a derivative of its own")
        is_unique = real is None or real is ... or real is np.random.default_rng
        if is_unique or cls is bool or isinstance(real, type | ModuleType | np.dtype):
            return self._pinned(var, real)
        if cls in (MethodType, BuiltinFunctionType) and type(real.__self__) in STREAMS:
            self.refuse_if(f"type({var}) is not {self.named(cls)} or {var}.__name__ != {real.__name__!r}")
            return Builtin(real.__name__, self.read(f"{var}.__self__", real.__self__, "stream"))
        name, receiver = rules.name_of(real)
        if self._world.intrinsic(real) or (name and not receiver and cls is not MethodType):
            if cls is not BuiltinFunctionType or type(real.__self__) is ModuleType:
                return self._pinned(var, real)
            self.refuse_if(f"{var} != {self.named(real)}")
            return Const(real)
        self.refuse_if(f"type({var}) is not {self.named(cls)}")
        if var.kind.is_number or cls in STREAMS:
            return self._numeric(var, real, part)
        if cls in (str, range, slice, UnionType):
            if cls is str and self._varies(var, "", real):
                return self._input(var, real)
            self.refuse_if(f"{var} != {self.named(real)}")
            return constant(real)
        if isinstance(real, tuple) and (len(real) <= MAX_ITEMS or part):
            self.refuse_if(f"len({var}) != {len(real)}")
            return Items(tuple(self._child(var.name, real, n, argument, part) for n in range(len(real))), cls)
        if cls is FunctionType:
            return self._function(var, real, argument)
        if cls is MethodType:
            parts = (
                self.read(f"{var}.{name}", getattr(real, name), name, argument)
                for name in ("__func__", "__self__")
            )
            return Method(*parts)
        if self._world.is_gradient(real):
            self.refuse_if(f"{var}.transformation != {self.named(real.transformation)}")
            return Method(
                Const(real.transformation), self.read(f"{var}.primal", real.primal, "primal", argument)
            )
        if is_front(real):
            return self.read(f"{var}.function", real.function, "function", argument)
        return self._thing(var, real, argument, part)

    def _numeric(self, var: Var, real: Any, part: Part | None) -> Abstract:
        is_parameter = part is not None and part.holds_parameters
        if type(real) is np.ndarray:
            if real.dtype.kind not in "biufc" or not real.dtype.isnative:
                raise Unsupported(f"it reads an array of {real.dtype}")
            if not is_parameter and (known := self._by_address.setdefault((None, id(real)), var)) is not var:
                self.refuse_if(f"{var} is not {known}")
                return known
            shape = tuple(None if self._varies(var, axis, n) else n for axis, n in enumerate(real.shape))
            tests = [f"{var}.shape[{axis}] != {n}" for axis, n in enumerate(shape) if n is not None]
            self.refuse_if(
                " or ".join(
                    [f"{var}.dtype != {self.named(real.dtype)}", f"{var}.ndim != {real.ndim}", *tests]
                )
            )
            var.kind = Kind(var.kind.classes, real.dtype, shape)
        elif type(real) is int and not self._varies(var, "", real):
            self.refuse_if(f"{var} != {real}")
            return Const(real)
        if part and is_parameter:
            self._flat.parameters.append(var)
            self.leaves[part] = var
        return self._input(var, real)

    def _function(self, var: Var, real: FunctionType, argument: int | None) -> Function:
        self.refuse_if(f"{var}.__code__ is not {self.named(real.__code__)}")
        self.refuse_if(f"{var}.__globals__ is not {self.named(real.__globals__)}")
        if (graph := self._world.graph_of(real)) is None:
            return Const(real)  # type: ignore[return-value]

        def default(key: Any) -> Abstract:
            name = "__defaults__" if isinstance(key, int) else "__kwdefaults__"
            try:
                return self.read(f"{var}.{name}[{key!r}]", getattr(real, name)[key], "default", argument)
            except (LookupError, TypeError):
                return None

        def cells() -> list[Abstract]:
            closure = enumerate(real.__closure__ or ())
            return [self.read(f"{var}.__closure__[{n}]", cell, "cell", argument) for n, cell in closure]

        return Function(graph, default, cells)

    def _thing(self, var: Var, real: Any, argument: int | None, part: Part | None) -> Thing:
        thing = Thing(type(real), real=real, path=var.name, argument=argument)
        if (known := self._by_address.setdefault((argument, id(real)), thing)) is not thing:
            self.refuse_if(f"{var} is not {known.path}")
            return known
        thing.part = part or (None if argument is None else self._world.part_of(argument, real))
        self._handles[thing] = var
        return thing

    def namespace(self, real: dict[str, Any]) -> Thing:
        return self._by_address.setdefault((None, id(real)), Thing(dict, real=real, path=self.named(real)))

    def handle(self, thing: Thing) -> str:
        """An expression for it in the flat graph."""
        if (var := self._handles.get(thing)) is not None and var not in self.reals:
            self._input(var, thing.real)
        return thing.path

    def _child(self, path: str, real: Any, key: Any, argument: int | None, part: Part | None) -> Abstract:
        if isinstance(real, list | tuple | dict):
            text, value = f"{path}[{self.named(key)}]", real[key]
        elif type(real) is CellType:
            text, value = f"{path}.cell_contents", contents_of(real)
        else:
            text = (
                f"{path}.{key}"
                if key.isidentifier() and "__" not in key[1:-2]
                else f"getattr({path}, {self.named(key)})"
            )
            value = object.__getattribute__(real, key)
        inner = part.children.get(key) if part and part.children else None
        return self.read(text, value, key if type(key) is str else path, argument, inner)

    def slot(self, thing: Thing, key: Any) -> Abstract:
        """What a thing from outside holds when the call starts."""
        real = thing.real
        if type(real) is CellType:
            return self._child(thing.path, real, key, thing.argument, None)
        if thing.cls not in (list, dict) and not self._world.is_plain_class(thing.cls):
            raise Unsupported(f"it looks into a {thing.cls.__name__}")
        if key is KEYS and thing.cls is list:
            return self._items(thing)
        keys = real if thing.cls is dict else self._world.children_of(real) or {}
        if key is KEYS:
            return self._keys(thing, tuple(keys))
        if (
            key in ("inf", "pi", "e")
            and (real is vars(np) or real is vars(math))
            and type(real.get(key)) is float
        ):
            self.refuse_if(f"{thing.path}[{key!r}] != {self.named(real[key])}")
            return Const(real[key])
        if key in keys:
            return self._child(thing.path, real, key, thing.argument, thing.part)
        if table := _table_of(thing):
            self.refuse_if(f"{self.named(key)} in {table}")
        return UNBOUND

    def _keys(self, thing: Thing, keys: tuple[Any, ...]) -> Const:
        if not all(type(name) in (str, int) for name in keys):
            raise Unsupported("a dict has keys that are no strings or integers")
        in_table = keys if thing.cls is dict else tuple(getattr(thing.real, "__dict__", ()))
        if table := _table_of(thing):
            self.refuse_if(f"tuple({table}) != {self.named(in_table)}")
        if keys != in_table and any(name not in keys for name in slot_names(thing.cls)):
            raise Unsupported("an object has a slot with no value")
        return Const(keys)

    def _items(self, thing: Thing) -> Abstract:
        real, var = thing.real, self._handles[thing]
        if thing in self.written:
            raise Unsupported("it reads a list from outside that it also changes")
        if len(real) > MAX_ITEMS and not (thing.part and thing.part.holds_parameters):
            if not var.kind.items:
                var.kind = list_of(Kind.of(real[0]))
                if thing.part or not is_like(real, var.kind):
                    raise Unsupported("it reads a long list of things that are not alike")
                if not all(kind.is_numeric for kind in var.kind.items[0].items or var.kind.items):
                    raise Unsupported("it reads a long list of objects")
                self.refuse_if(f"not {self.named(is_like)}({var}, {self.named(var.kind)})")
                self.handle(thing)
            return var
        self.refuse_if(f"len({var}) != {len(real)}")
        self._read[f"len({var})"] = None
        return Items(
            tuple(self._child(var.name, real, n, thing.argument, thing.part) for n in range(len(real)))
        )

    def will_write(self, thing: Thing) -> None:
        if thing.cls is list and (f"len({thing.path})" in self._read or self._handles[thing].kind.items):
            raise Unsupported("it changes a list from outside that it also reads")
        self.written.add(thing)

    def member(self, cls: type, name: str) -> Any:
        """What a class has under a name, for as long as that stays so."""
        found, holder = member(cls, name), self.named(cls)
        if not name.isidentifier():
            raise Unsupported("an attribute has an odd name")
        if found is UNBOUND_VALUE:
            self.refuse_if(f"hasattr({holder}, {self.named(name)})" if not hasattr(cls, name) else "False")
            return UNBOUND
        if type(found) is property:
            self.refuse_if(f"{holder}.{name} is not {self.named(found)}")
            return found
        is_plain = member(type(found), "__get__") is UNBOUND_VALUE or is_front(found)
        if is_plain or type(found) in (FunctionType, staticmethod, classmethod):
            value = self.read(
                f"getattr({holder}, {self.named(name)})" if "__" in name[1:-2] else f"{holder}.{name}",
                getattr(cls, name),
                name,
            )
            return partial(Method, value) if type(found) is FunctionType or is_front(found) else value
        self.refuse_if(f"{holder}.{name} is not {self.named(found)}")
        return found

    def keep_apart(self, written_arrays: list[Var]) -> None:
        """What the call changes must have no second name. Nor may two parts of an argument become one."""
        by_class = defaultdict(list)
        for thing in self._by_address.values():
            if isinstance(thing, Thing):
                by_class[thing.cls].append(thing)
        for things in by_class.values():
            for one in self.written.intersection(things):
                for other in things:
                    if other is not one:
                        self._differ(f"{one.path} is {other.path}", one.real is other.real)
            for argument in {thing.argument for thing in things} - {None}:
                if len(paths := [thing.path for thing in things if thing.argument == argument]) == 2:
                    self.refuse_if(" is ".join(paths))
                elif len(paths) > 2:
                    self.refuse_if(f"len({{{', '.join(f'id({path})' for path in paths)}}}) != {len(paths)}")
        for array in written_arrays:
            for var, real in self.reals.items():
                if var is not array and var.kind.is_array:
                    self._differ(
                        f"np.may_share_memory({array}, {var})", np.may_share_memory(self.reals[array], real)
                    )
                elif var.kind.is_list and any(kind.shape for kind in var.kind.items):
                    raise Unsupported("it changes an array that a list from outside may hold")

    def _differ(self, condition: str, holds: bool) -> None:
        if holds:
            self.refuse_if(f"not ({condition})")
            raise Unsupported("it changes something that it reaches by two names")
        self.refuse_if(condition)
