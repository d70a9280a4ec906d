"""Recognises a call that hands a function to a solver: a library's Python function that takes one first."""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from .user_files import is_users_function

#: What SciPy and its kin call that parameter.
_PARAMETERS = ("fun", "func", "f", "function", "fn")
#: These would call it past its vectorcall slot. They neither look at it nor hand it back.
_PLAIN_CALLERS = (
    {}
    if sys.version_info >= (3, 12)
    else {"solve_ivp": "scipy.integrate._ivp.ivp", "solve_bvp": "scipy.integrate._bvp"}
)
#: The position of `method`, which may be the user's own class of solver. That could look.
_METHOD = 3


class SolversArgument(NamedTuple):
    function: ast.expr
    #: If the callee looks like a plain caller: its name and attributes. `Handovers.lend` makes sure.
    path: tuple[str, ...]


def follow(thing: Any, attributes: Sequence[str]) -> Any:
    for name in attributes:
        thing = vars(thing).get(name) if type(thing) is ModuleType else None
    return thing


def is_plain_caller(thing: Any) -> bool:
    if type(thing) is not FunctionType or (module := _PLAIN_CALLERS.get(thing.__code__.co_name)) is None:
        return False
    return thing.__globals__.get("__name__") == module


def names_a_plain_caller(code: CodeType) -> bool:
    return not _PLAIN_CALLERS.keys().isdisjoint(code.co_names)


def _first_parameter(callee: Any, namespace: dict[str, Any]) -> str:
    if type(callee) is not FunctionType or callee.__globals__ is namespace or is_users_function(callee):
        return ""
    wrapped = vars(callee).get("__wrapped__")
    code = (wrapped if type(wrapped) is FunctionType else callee).__code__
    return code.co_varnames[0] if code.co_argcount else ""


def solvers_argument(call: ast.Call, namespace: dict[str, Any]) -> SolversArgument | None:
    root, path = call.func, list[str]()
    while isinstance(root, ast.Attribute):
        path, root = [root.attr, *path], root.value
    if not isinstance(root, ast.Name):
        return None
    callee, path = follow(namespace.get(root.id), path), [root.id, *path]
    is_plain = path[-1] in _PLAIN_CALLERS or is_plain_caller(callee)
    if (parameter := "fun" if is_plain else _first_parameter(callee, namespace)) not in _PARAMETERS:
        return None
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    function = call.args[0] if call.args else named.get(parameter)
    if function is None or isinstance(function, ast.Starred):
        return None
    has_stars = None in named or any(isinstance(argument, ast.Starred) for argument in call.args)
    methods = [*call.args[_METHOD : _METHOD + 1], *filter(None, [named.get("method")])]
    is_stock = not has_stars and all(isinstance(method, ast.Constant) for method in methods)
    return SolversArgument(function, tuple(path) if is_plain and is_stock else ())
