"""The copy of the user's world that a trace runs in.

NumPy's protocols miss `np.zeros`, `np.array([x, y])`, `math.sin` and every random draw. So each function of
the user's runs as a copy whose globals give a *mirror* of whatever is looked up: a tracer for an array, a
recorder for a library, and a copy for a function, a class or a container. Nothing real is patched.
"""

from __future__ import annotations

import abc
import builtins
import copy
import dis
import enum
import functools
import itertools
import os
import random
import sys
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from ...compiler.ir.types import IMMUTABLE_CLASS
from ..codegen import descendants
from ..jitted import Jitted
from .recorders import ClassRecorder, Recorder, recording_builtins
from .recording import Recording
from .spelling import drained, is_a, is_sequence, leaves, real, rebuilt, tracers_in
from .tracer import NUMBERS, SETTLED, STREAMS, Source, Tracer, call, is_random

#: The rest of the standard library only passes tracers around, and runs as it is.
_COMPUTING = frozenset({"math", "cmath", "random", "_random", "statistics"})
_MAPPINGS = (dict, OrderedDict, defaultdict, Counter)
_MARKERS = (object, abc.ABC, typing.Generic)
_UNRECORDED = (
    BaseException,
    enum.Enum,
    tuple,
    np.ndarray,
    np.generic,
    np.dtype,
    np.ufunc,
    np.errstate,
    np.finfo,
    np.iinfo,
    np.ndindex,
)
_CACHED = type(functools.cache(len))


def contents(thing: Any) -> dict[Any, Any]:
    """A container's items, or an object's attributes."""
    if type(thing) in _MAPPINGS:
        return dict(thing)
    if type(thing) in (list, deque):
        return dict(enumerate(thing))
    slots = (
        x for base in type(thing).__mro__ for x, y in vars(base).items() if type(y) is MemberDescriptorType
    )
    found = {name: getattr(thing, name) for name in slots if name[:2] != "__" and hasattr(thing, name)}
    return found | getattr(thing, "__dict__", {})


def _tested_by_identity(code: CodeType) -> Iterator[type]:
    for inner in descendants([code]):
        for operand, step in itertools.pairwise(dis.get_instructions(inner)):
            if step.opname == "IS_OP":
                yield type(operand.argval) if operand.opname == "LOAD_CONST" else object


def _package(thing: Any) -> str:
    """Of a module, a function, a class or an instance."""
    if type(thing) is FunctionType or type(thing) is ModuleType:
        name = (vars(thing) if type(thing) is ModuleType else thing.__globals__).get("__name__")
    else:
        name = getattr(thing, "__module__", None) or type(getattr(thing, "__self__", thing)).__module__
    cls = thing if is_a(thing, type) else type(thing)
    if name == "builtins" and not cls.__flags__ & IMMUTABLE_CLASS:
        return ""  # `exec` made the class, in globals with no name.
    return name.partition(".")[0] if type(name) is str else ""


class Mirrors:
    def __init__(self, recording: Recording, root: Any) -> None:
        self.recording, self._made = recording, dict[int, tuple[Any, Any]]()
        #: The user has asked for this package to be looked into, wherever it is installed.
        self._opened = _package(getattr(root, "__func__", root))
        #: For all that the run could change: its name, a way to read it, and what that gave at first.
        self._watched: list[tuple[str, Callable[[], dict[Any, Any]], dict[Any, Any]]] = []
        self._builtins = recording_builtins(recording, self)
        self._first: dict[int, dict[Any, Any]] = {}
        recording.is_changed = self._is_changed

    def is_users(self, thing: Any) -> bool:
        package = _package(thing)
        if package in ("numpy", "cellgraph") or (
            package in sys.stdlib_module_names and package != "__main__"
        ):
            return False
        folders = (getattr(sys.modules.get(package), "__file__", None) or "").split(os.sep)
        return package in (self._opened, "__main__") or not {"site-packages", "dist-packages"} & {*folders}

    def _is_plain_class(self, cls: type) -> bool:
        bases = [base for base in cls.__mro__ if base not in _MARKERS]
        if type(cls) not in (type, abc.ABCMeta) or not bases or not all(map(self.is_users, bases)):
            return False
        # An extension's class may name a module that has no file.
        return WrapperDescriptorType not in (type(x) for base in bases for x in vars(base).values())

    def has_contents(self, thing: Any) -> bool:
        return type(thing) in (list, deque, SimpleNamespace, *_MAPPINGS) or self._is_plain_class(type(thing))

    def is_traced(self, thing: Any) -> bool:
        """Whether it is an array, a generator of random numbers, or a library's object such as a table."""
        if is_a(thing, SETTLED) or self.has_contents(thing) or is_sequence(thing) or self._is_callee(thing):
            return False
        return is_a(thing, STREAMS) or _package(type(thing)) not in sys.stdlib_module_names

    def _is_callee(self, thing: Any) -> bool:
        has_name = type(getattr(thing, "__name__", None)) is str if callable(thing) else False
        return has_name or type(thing) is ModuleType

    def of(self, thing: Any, name: str = "") -> Any:
        """What the run gets in place of something from outside, which it found under `name`."""
        if type(thing) is Tracer:
            return thing if thing._recording is self.recording else self.of(thing._value, name)
        if (
            type(thing) in (*NUMBERS, str)
            or not self.recording.is_open
            or id(thing) in self.recording.originals
        ):
            return thing
        if id(thing) not in self._made:
            self._made[id(thing)] = self._new(thing, name), thing
        return self._made[id(thing)][0]

    def _note(self, mirror: Any, thing: Any) -> Any:
        """Before it is filled, since its parts may lead back to it."""
        self._made[id(thing)] = self.recording.originals[id(mirror)] = mirror, thing
        return mirror

    def _new(self, thing: Any, name: str) -> Any:
        cls, recording = type(thing), self.recording
        if cls is FunctionType and self.is_users(thing):
            return self._function(thing)
        if issubclass(cls, type) and issubclass(thing, tuple) and self.is_users(thing):
            return self._named_tuple(thing)
        if issubclass(cls, type):
            return self._class(thing) if self._is_plain_class(thing) else self._library_class(thing)
        if cls is not list and is_sequence(thing):
            return rebuilt(self.of(cls), [self.of(part, name) for part in thing])
        if self.has_contents(thing):
            mirror = self._note(self.empty_like(thing), thing)
            self.fill(
                mirror,
                {key: self.of(x, key if type(key) is str else name) for key, x in contents(thing).items()},
            )
            self._watch(name or f"a {cls.__name__}", partial(contents, mirror))
            return mirror
        if (wrapper := self._wrapper(thing, name)) is not None:
            return wrapper
        if self.is_traced(thing):
            source = Source.SHAPES if is_a(thing, NUMBERS) else Source.DATA
            return Tracer(recording, thing, recording.constant(thing, name), source)
        package = _package(thing)
        if self._is_callee(thing) and (package in _COMPUTING or package not in sys.stdlib_module_names):
            recording.constant(thing, name or thing.__name__)
            return self._note(Recorder(thing, self), thing)
        return self._builtins.get(id(thing), thing)

    def _wrapper(self, thing: Any, name: str) -> Any:
        cls = type(thing)
        if cls is _CACHED or issubclass(cls, Jitted):  # A cache would keep tracers, and hide its function.
            return self.of(thing.__wrapped__)
        if cls is partial:
            keywords = {key: self.of(x, key) for key, x in thing.keywords.items()}
            return self._note(partial(self.of(thing.func), *map(self.of, thing.args), **keywords), thing)
        if cls is staticmethod or cls is classmethod:
            return cls(self.of(thing.__func__))
        if cls is property:
            return property(*map(self.of, (thing.fget, thing.fset, thing.fdel)))
        if cls is functools.cached_property:
            return property(self.of(thing.func))
        receiver = getattr(thing, "__self__", None) if callable(thing) else None
        if (
            cls is MethodType
            and type(function := self.of(thing.__func__)) is FunctionType
            and function is not thing.__func__
        ):
            return self._note(MethodType(function, self.of(receiver, "self")), thing)
        is_shared = is_a(receiver, STREAMS) and any(
            receiver is x.random.__self__ for x in (np.random, random)
        )
        if (
            receiver is not None
            and not is_shared
            and (self.is_traced(receiver) or self.has_contents(receiver))
        ):
            return getattr(self.of(receiver, name), thing.__name__)
        return None

    def empty_like(self, thing: Any) -> Any:
        if self._is_plain_class(type(thing)):
            return object.__new__(self.of(type(thing)))
        mirror = copy.copy(thing)
        if type(thing) is defaultdict:
            mirror.default_factory = self.of(thing.default_factory)
        return mirror

    def fill(self, mirror: Any, parts: dict[Any, Any]) -> None:
        target: Any = mirror if is_a(mirror, list | deque | dict) else vars(mirror)
        for key, part in parts.items():
            target[key] = part
        self._first[id(mirror)] = parts

    def _is_changed(self, mirror: Any) -> bool:
        reached, seen = [mirror], set[int]()
        for thing in reached:  # It grows as this goes.
            if id(thing) in self._first and id(thing) not in seen:
                seen.add(id(thing))
                if differences(self._first[id(thing)], parts := contents(thing)):
                    return True
                reached += parts.values()
            elif is_a(thing, tuple):
                reached += thing
        return False

    def _function(self, function: FunctionType) -> FunctionType:
        code, originals = function.__code__, function.__closure__ or ()
        self.recording.identities.update(_tested_by_identity(code))
        new = [cell for cell in originals if id(cell) not in self._made]
        cells = tuple(self._made.setdefault(id(cell), (CellType(), cell))[0] for cell in originals)
        namespace = self.globals_for(function.__globals__)
        mirror = self._note(FunctionType(code, namespace, function.__name__, None, cells), function)
        for name, cell, original in zip(code.co_freevars, cells, originals, strict=True):
            if any(original is x for x in new):
                with suppress(ValueError):  # It is empty.
                    cell.cell_contents = self.of(original.cell_contents, name)
                    self._watch(name, lambda cell=cell: {"": cell.cell_contents})  # type: ignore[misc]
        names = code.co_varnames[: code.co_argcount][::-1]
        mirror.__defaults__ = tuple(map(self.of, (function.__defaults__ or ())[::-1], names))[::-1] or None
        mirror.__kwdefaults__ = {key: self.of(x, key) for key, x in (function.__kwdefaults__ or {}).items()}
        vars(mirror).update({key: self.of(x, key) for key, x in vars(function).items()})
        return mirror

    def globals_for(self, namespace: dict[str, Any]) -> _Globals:
        if -id(namespace) not in self._made:
            self._made[-id(namespace)] = (mirror := _Globals(namespace, self)), namespace
            self._watched.append(("", mirror.copy, mirror.given))
        return self._made[-id(namespace)][0]

    def _class(self, cls: type) -> type:
        bases = tuple(self.of(base) for base in cls.__bases__ if base not in _MARKERS)
        if id(cls) in self._made:  # A base has led back to it.
            return self._made[id(cls)][0]
        mirror = self._note(type(cls.__name__, bases, {"__qualname__": cls.__qualname__}), cls)
        for name, member in vars(cls).items():
            is_layout = type(member) in (MemberDescriptorType, GetSetDescriptorType)
            if not is_layout and name not in ("__slots__", "__init_subclass__", "__abstractmethods__"):
                is_about = name.startswith("__") and not callable(member)
                setattr(mirror, name, member if is_about else self.of(member, name))
        self._watch(cls.__name__, lambda: dict(vars(mirror)))
        return mirror

    def _named_tuple(self, cls: type) -> type:
        mirror = self._note(type(cls.__name__, (cls,), {"__slots__": ()}), cls)
        for base in cls.__mro__[-3::-1]:
            for name, member in vars(base).items():
                if type(member) in (FunctionType, property, classmethod):
                    setattr(mirror, name, self.of(member))
        return mirror

    def _library_class(self, cls: type) -> type:
        """One that may take or make data records its calls. `type` must give those mirrors."""
        is_number = cls in (bool, int, float, complex) or (
            cls in np.sctypeDict.values() and issubclass(cls, NUMBERS)
        )
        is_installed = _package(cls) not in sys.stdlib_module_names and not issubclass(cls, _UNRECORDED)
        if self.is_users(cls) or not (is_number or is_installed or cls in (type, random.Random)):
            return cls
        # By `dtype` NumPy knows what is meant.
        members = {"_thing": cls, "_mirrors": self} | ({"dtype": np.dtype(cls)} if is_number else {})
        return self._note(ClassRecorder(cls.__name__, (), members), cls)

    def call(self, function: Any, arguments: Any, keywords: Any) -> Any:
        """A call that uses no data and makes nothing to trace is left out, and its result is a constant."""
        recording, steps = self.recording, self.recording.trace.steps
        arguments = drained(arguments)
        if tracers_in(recording, [arguments, keywords]) or is_random(function):
            return call(recording, function, *arguments, **keywords)
        if recording.has_text and function in (int, float, complex) and str in map(type, arguments):
            recording.refuse("it reads a number from text that may have been made from the data")
        if _package(function) in (*_COMPUTING, "builtins", "cellgraph"):
            return self.of(function(*real(recording, arguments), **real(recording, keywords)))
        count, found = len(steps), call(recording, function, *arguments, **keywords)
        values = real(recording, found)
        if found is not None and not any(map(self.is_traced, leaves(values))):
            del steps[count:]
            return self.of(values)
        return found

    def _watch(self, name: str, read: Callable[[], dict[Any, Any]]) -> None:
        self._watched.append((name, read, read()))

    def changes(self) -> list[str]:
        """The names of what the run has rebound or changed outside itself, arrays apart."""
        found: list[str] = []
        for name, read, before in self._watched:
            changed = differences(before, read())
            found += changed if not name else [name] * bool(changed)
        return list(dict.fromkeys(found))


def differences(before: dict[Any, Any], after: dict[Any, Any]) -> list[Any]:
    """An array that was updated in place is still the same."""

    def is_same(old: Any, new: Any) -> bool:
        is_array = type(old) is Tracer is type(new) and is_a(old._value, np.ndarray)
        return old is new or (is_array and old._value is new._value and old._owners() == new._owners())

    return [
        key
        for key in before | after
        if key not in before or key not in after or not is_same(before[key], after[key])
    ]


class _Globals(dict[str, Any]):
    """It is its own builtins too, because `eval` and a class's body ask only those for a missing name."""

    def __init__(self, namespace: dict[str, Any], mirrors: Mirrors) -> None:
        self._namespace, self._mirrors = namespace, mirrors
        #: What it has handed out, as against what the run has assigned.
        self.given: dict[str, Any] = {x: namespace[x] for x in ("__name__", "__package__") if x in namespace}
        self.given |= {"__builtins__": self, "__import__": mirrors.of(__import__), "__warningregistry__": {}}
        super().__init__(self.given)

    def __missing__(self, name: str) -> Any:
        if name in self._namespace:
            found = self._mirrors.of(self._namespace[name], name)
        else:
            found = self._mirrors.of(vars(builtins)[name])
        self[name] = self.given[name] = found
        return found
