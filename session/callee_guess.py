"""Guesses whether a call can reach the user's own function, and so needs a site. A miss costs only speed."""

from __future__ import annotations

import ast
import builtins
from types import MethodType, ModuleType

from ..compiler.frontend.scope import Scope
from .definition import Definition
from .foresight import makes_array
from .module import SessionModule
from .user_files import has_users_method, is_users_module


def may_call_users(caller: Definition, tree: ast.Call) -> bool:
    """It also tells a callee if the call makes arrays for it."""
    callee, scope, module = tree.func, caller.scope, caller.session.module
    if isinstance(callee, ast.Attribute):
        return caller.is_script or _may_be_users(module, scope, callee)
    if not isinstance(callee, ast.Name) or callee.id in scope.variables:
        return True
    current = scope.namespace.get(callee.id, vars(builtins).get(callee.id))
    if any(map(makes_array, tree.args)) and (found := module.find(current)):
        found.expect_arrays()
    definition = module.definition_of(current)
    # A function's copy outlives this binding, but a top-level statement is about to run.
    is_about_to_run = scope.function is None and not caller.is_script
    if is_about_to_run and definition is not None and not definition.may_hold_work:
        return False
    is_users = definition or module.is_unread(current) or type(current) is MethodType
    return current is None or bool(is_users)


def _may_be_users(module: SessionModule, scope: Scope, callee: ast.Attribute) -> bool:
    name, owner = callee.attr, scope.namespace.get(getattr(callee.value, "id", ""))
    if type(owner) is ModuleType:
        return is_users_module(owner) or module.is_unread(vars(owner).get(name))
    module.files.refresh()
    return name in module.function_names or name in module.files or has_users_method(owner, name)
