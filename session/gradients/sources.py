"""The definitions of the functions that gradients look into, and the compiling of those that they write."""

from __future__ import annotations

import ast
import copy
import dataclasses
import itertools
import linecache
import sys
import weakref
from functools import partial
from types import FunctionType
from typing import Any

from ...compiler.fronts import behind
from ...compiler.gradients import adjoints, rules
from ...compiler.gradients.lines import with_plain_names
from ...compiler.ops import library
from ...compiler.parsing import parse
from .. import dataclass_source, detached, file_source, scripts
from ..codegen import quietly
from ..definition import Definition
from ..session import SESSIONS, Session
from ..user_files import is_users_function, is_users_module

_OWN = __name__.partition(".")[0]
#: These are differentiated by their source, as are the private functions that they call.
_OPEN_NUMPY = frozenset(
    """atleast_1d atleast_2d atleast_3d average trapezoid gradient kron dstack matrix_power
    multi_dot unstack""".split()  # noqa: SIM905
)
_OPEN_FUNCTIONS = (copy.copy, copy.deepcopy, dataclasses.replace)
_OPEN_MODULES = frozenset(
    f"{_OWN}.{name}"
    for name in (
        "compiler.gradients.adjoints",
        "compiler.gradients.definitions",
        "compiler.gradients.inlined",
        "session.gradients.backward",
    )
)
#: The words of written code that are no variables of a flat graph.
_WORDS = "forward backward gradient check bind call otherwise function arguments keywords inputs unit element"
_serials = itertools.count(1)


def is_users_code(function: FunctionType) -> bool:
    """Whether it comes from a cell or from the user's own files."""
    filename = function.__code__.co_filename
    is_cell = filename.startswith("<") and not filename.startswith(("<frozen", "<string>"))
    return is_cell or is_users_function(function) or function.__globals__.get("__name__") == "__main__"


def is_users_class(cls: type) -> bool:
    name = cls.__module__
    return name == "__main__" or (module := sys.modules.get(name)) is None or is_users_module(module)


def _is_open(function: FunctionType) -> bool:
    home, name = function.__globals__.get("__name__", ""), function.__code__.co_name
    if (
        home in _OPEN_MODULES
        or function in _OPEN_FUNCTIONS
        or dataclass_source.is_generated(function.__code__)
    ):
        return True
    if library.true_name(function):
        return name in _OPEN_NUMPY or name.startswith("_multi_dot")
    return home in ("copy", "dataclasses") and name.startswith("_")


def session_of(function: Any) -> Session:
    """The one that will compile the sweeps of `function`."""
    function = behind(function)
    namespace = getattr(getattr(function, "__func__", function), "__globals__", None)
    if namespace is None and type(getattr(type(function), "__call__", None)) is FunctionType:  # noqa: B004
        namespace = type(function).__call__.__globals__
    own = next((session for session in list(SESSIONS) if session.namespace is namespace), None)
    return own or scripts.current_session()


def definition_of(function: FunctionType, session: Session) -> Definition | None:
    """None for a library's function, and where the source is lost."""
    code, found = function.__code__, session.differentiated
    if (known := session.module.definition_of(function)) is None and id(code) not in found:
        known = session.module.find(function)
        if known is None and (is_users_code(function) or _is_open(function)):
            tree = file_source.tree_of(code)
            made = Definition(session, code, tree, function.__globals__) if tree else None
            found[id(code)] = weakref.ref(code, partial(found.pop, id(code))), made
    known = known or found.get(id(code), (None, None))[1]
    return known if known is not None and known.scope.function is not None else None


def compile_source(text: str, filename: str, namespace: dict[str, Any]) -> ast.Module:
    """Run text that defines functions. Tracebacks can show it."""
    detached.show_in_tracebacks(text, filename)
    with quietly():
        tree = parse(text, filename)
        exec(compile(tree, filename, "exec", dont_inherit=True), namespace)
    return tree


def define(session: Session, name: str, text: str, constants: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Give the session some sweeps and what goes with them. Returns their final text, and the functions."""
    namespace = {**rules.RULE_GLOBALS, **constants, "ZERO": adjoints.ZERO, "ONE": adjoints.ONE}
    namespace["__name__"] = f"{rules.__package__}.sweeps"
    text = with_plain_names(text, [*namespace, *_WORDS.split()])
    filename = f"<{name} {next(_serials)}>"
    tree = compile_source(text, filename, namespace)
    functions = {node.name: namespace[node.name] for node in tree.body if isinstance(node, ast.FunctionDef)}
    for function in functions.values():
        # Compiling the guards would cost more than one call of the host for all of them.
        if function.__name__ != "check":
            session.module.add_guests(function.__code__, tree, namespace, name)
    # Any frame of theirs keeps them all alive, through their globals.
    weakref.finalize(next(iter(functions.values())), linecache.cache.pop, filename, None)
    return text, functions
