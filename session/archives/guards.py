"""The checks that the loader writes into archived code, where only a run can tell whose attribute it is."""

from __future__ import annotations

import ast
import sys
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

from ...compiler.ir.types import IMMUTABLE_CLASS
from ...compiler.protocols import bases_of
from .. import detached
from ..errors import ArchiveError
from ..user_files import is_users_module

#: The `__name__` of archived globals, and so the module of archived classes. An archive cannot choose it.
HOME = "cellgraph_archive"
#: What the guards are called among those globals. An archive's own text cannot use such names.
OF_OBJECT, OF_CLASS = "__own__", "__own_class__"
_LIBRARIES = sys.stdlib_module_names | {"numpy", "cellgraph"}

# Graphs inline this, and then it is one test of a class, or nothing.
_SOURCE = """
def own(thing):
    if not isinstance(thing, Archived) and not isinstance(thing, SimpleNamespace):
        require_users(thing if isinstance(thing, type) else type(thing))
    return thing
"""


class Archived:
    """A base of every class that came from an archive."""

    __slots__ = ()


def is_archived(function: Any) -> bool:
    return type(function) is FunctionType and function.__globals__.get("__name__") == HOME


def is_users_class(cls: type) -> bool:
    """NumPy may be installed in a folder of the user's, so that alone does not decide."""
    home = cls.__module__
    if cls.__flags__ & IMMUTABLE_CLASS or home.partition(".")[0] in _LIBRARIES:
        return False
    return home in ("__main__", HOME) or is_users_module(sys.modules.get(home))


def require_users(cls: type) -> None:
    """Archived code can meet an object of the caller's own class only by being given it."""
    bases = [base for base in bases_of(cls) if base not in (object, tuple)]
    if not issubclass(cls, Archived) and not (bases and all(map(is_users_class, bases))):
        raise ArchiveError(f"archived code may not use that attribute of a library's {cls.__name__!r}")


def own_class(thing: Any) -> Any:
    if not issubclass(type(thing), type) or not issubclass(thing, Archived):
        raise ArchiveError("archived code may name a special method only on one of its own classes")
    return thing


@cache
def own() -> FunctionType:
    code = detached.compile_offered(_SOURCE, "archive guard", "an archive's guard")
    names = {"Archived": Archived, "SimpleNamespace": SimpleNamespace, "require_users": require_users}
    return FunctionType(code, {"__name__": HOME, **names})


class _Remover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if is_guard(node.value) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self.visit(node.args[0]) if is_guard(node) else self.generic_visit(node)


def is_guard(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in (OF_OBJECT, OF_CLASS)


def remove(function: ast.AST) -> None:
    """For saving what was loaded."""
    _Remover().visit(function)
