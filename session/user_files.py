"""Which functions come from the user's own files, and which of those may run long. It opens no file."""

from __future__ import annotations

import dis
import os
import sys
import time
import weakref
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..compiler.passes.link import contents_of

_PACKAGE = sys.modules[__name__.partition(".")[0]]
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_LOOPS = frozenset(
    code for name, code in dis.opmap.items() if "BACKWARD" in name and "NO_INTERRUPT" not in name
)
#: The search for a loop looks at this many functions at most.
_REACH = 60
#: What one cell may spend on functions that are not known to be hot: this much, and a share of its time.
_ALLOWANCE_SECONDS, _ALLOWANCE_SHARE = 0.02, 0.03
_offered: set[str] = set()


@lru_cache(maxsize=4096)
def _is_users_folder(folder: str) -> bool:
    return not (folder + os.sep).startswith(_STANDARD_LIBRARY) and _INSTALLED.isdisjoint(folder.split(os.sep))


def _package(namespace: dict[str, Any]) -> str:
    name = namespace.get("__name__")
    return name.partition(".")[0] if type(name) is str else ""


def count_as_users(function: FunctionType) -> None:
    """The user has handed it to cellgraph, so its package is theirs wherever it is installed."""
    package = _package(function.__globals__)
    if not is_users_function(function) and package not in (
        "",
        "numpy",
        _PACKAGE.__name__,
        *sys.stdlib_module_names,
    ):
        _offered.add(package)


def is_users_file(path: Any, namespace: dict[str, Any]) -> bool:
    if _offered and _package(namespace) in _offered:
        return True
    if (
        type(path) is not str
        or path[-3:].lower() != ".py"
        or not _is_users_folder(path.rpartition(os.sep)[0])
    ):
        return False
    return _package(namespace) != _PACKAGE.__name__


def is_users_function(thing: Any) -> bool:
    return type(thing) is FunctionType and is_users_file(thing.__code__.co_filename, thing.__globals__)


def is_users_module(thing: Any) -> bool:
    return type(thing) is ModuleType and is_users_file(vars(thing).get("__file__"), vars(thing))


def has_loop(code: CodeType) -> bool:
    return not _LOOPS.isdisjoint(code.co_code[::2])


def function_in(member: Any) -> Any:
    """For a member of a class, which may be a static method or a class method."""
    return member.__func__ if type(member) is staticmethod or type(member) is classmethod else member


def has_users_method(thing: Any, name: str) -> bool:
    cls = thing if issubclass(type(thing), type) else type(thing)
    bases = vars(type)["__mro__"].__get__(cls)
    return any(is_users_function(function_in(_members(base).get(name))) for base in bases)


_members = vars(type)["__dict__"].__get__


class UserFiles:
    """An index of the functions and methods in the user's modules. A gap in it costs only speed."""

    def __init__(self) -> None:
        self._modules_seen: set[str] = set()
        #: The user's modules by name, each with its spec, which a reload replaces.
        self._specs: dict[str, Any] = {}
        self._by_name: dict[str, weakref.WeakSet[FunctionType]] = {}
        self.begin_cell()

    def begin_cell(self) -> None:
        self._began, self._short = time.perf_counter(), set[int]()
        #: The time that this cell has spent on reading functions and copying them.
        self.spent = 0.0

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def refresh(self) -> None:
        if len(sys.modules) != len(self._modules_seen):
            modules = sys.modules.copy()
            new = modules.keys() - self._modules_seen
            self._specs |= {name: self for name in new if is_users_module(modules[name])}
            self._modules_seen = set(modules)
        for name, spec in list(self._specs.items()):
            module = sys.modules.get(name)
            if type(module) is ModuleType and vars(module).get("__spec__") is not spec:
                self._specs[name] = vars(module).get("__spec__")
                self._index(vars(module))

    def _index(self, namespace: dict[str, Any]) -> None:
        members, home = list(namespace.items()), namespace.get("__name__")
        for name, thing in members:  # It grows as this goes.
            if is_users_function(function := function_in(thing)):
                self._by_name.setdefault(name, weakref.WeakSet()).add(function)
            elif issubclass(type(thing), type) and _members(thing).get("__module__") is home:
                members += [item for item in _members(thing).items() if not issubclass(type(item[1]), type)]

    def is_worth_reading(self, function: FunctionType) -> bool:
        """For a call in cold code."""
        if id(function.__code__) in self._short:
            return False
        if not self._may_run_long(function):
            self._short.add(id(function.__code__))
            return False
        return self.spent < _ALLOWANCE_SECONDS + _ALLOWANCE_SHARE * (time.perf_counter() - self._began)

    def _may_run_long(self, function: FunctionType) -> bool:
        """Whether it has a loop, or names or encloses a function that leads to one."""
        self.refresh()
        functions, seen = [function], set[str]()
        for current in functions:  # It grows as this goes.
            codes = [current.__code__]
            for code in codes:
                if has_loop(code):
                    return True
                codes += [const for const in code.co_consts if type(const) is CodeType]
            names = {name for code in codes for name in code.co_names} - seen
            seen |= names
            near: list[Any] = [
                *map(contents_of, current.__closure__ or ()),
                *map(current.__globals__.get, names),
            ]
            near += [method for name in names for method in self._by_name.get(name, ())]
            if len(functions) < _REACH:
                functions += dict.fromkeys(filter(is_users_function, near))
        return False
