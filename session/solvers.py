"""The library functions that, before 3.12, would call what they are handed past its vectorcall slot."""

from __future__ import annotations

import ast
import sys
from types import CodeType, FunctionType
from typing import Any, NamedTuple

#: These make plain calls of their first parameter, `fun`, and neither look at it nor hand it back.
_SOLVERS = (
    {}
    if sys.version_info >= (3, 12)
    else {"solve_ivp": "scipy.integrate._ivp.ivp", "solve_bvp": "scipy.integrate._bvp"}
)
#: The position of `method`, which may be the user's own class of solver. That could look.
_METHOD = 3


def is_solver(thing: Any) -> bool:
    if type(thing) is not FunctionType or (module := _SOLVERS.get(thing.__code__.co_name)) is None:
        return False
    return thing.__globals__.get("__name__") == module


def names_a_solver(code: CodeType) -> bool:
    return not _SOLVERS.keys().isdisjoint(code.co_names)


class SolversArgument(NamedTuple):
    function: ast.expr
    #: The callee, as a name and its attributes.
    root: str
    path: tuple[str, ...]


def solvers_argument(call: ast.Call, namespace: dict[str, Any]) -> SolversArgument | None:
    """None unless the callee looks like one of the solvers. `Handovers.lend` makes sure."""
    root, path = call.func, list[str]()
    while isinstance(root, ast.Attribute):
        path, root = [root.attr, *path], root.value
    if not _SOLVERS or not isinstance(root, ast.Name):
        return None
    if [root.id, *path][-1] not in _SOLVERS and not is_solver(namespace.get(root.id)):
        return None
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    if None in named or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    methods = [*call.args[_METHOD : _METHOD + 1], *filter(None, [named.get("method")])]
    function = call.args[0] if call.args else named.get("fun")
    is_stock = all(isinstance(method, ast.Constant) for method in methods)
    return SolversArgument(function, root.id, tuple(path)) if function and is_stock else None
