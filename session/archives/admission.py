"""Decides whether a function may be in an archive, and guards what only a run can decide.

Saving and loading apply the same rules. Code can get hold of an object in three ways. A global must be a
value of the archive or an admitted builtin. A module can only be the start of a path, which is resolved here.
An attribute must have an admitted name, or else its holder is tested to be no library's object.
"""

from __future__ import annotations

import ast
import string
import sys
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any, NoReturn

from ...compiler.frontend.scope import Function
from .. import detached
from ..user_files import is_users_module
from . import guards, vocabulary

MAX_DEPTH = 100

_SYNTAX = """FunctionDef Lambda arguments arg Return Delete Assign AugAssign AnnAssign For While If With
withitem Raise Try ExceptHandler Assert Global Nonlocal Expr Pass Break Continue BoolOp NamedExpr BinOp
UnaryOp IfExp Dict Set ListComp SetComp DictComp GeneratorExp comprehension Yield YieldFrom Compare Call
keyword FormattedValue JoinedStr Constant Attribute Subscript Starred Name List Tuple Slice"""
_NODES = (
    *(getattr(ast, name) for name in _SYNTAX.split()),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)
_WORDS = {"Import": "an import", "ImportFrom": "an import", "ClassDef": "a class statement"}


class Refusal(Exception):
    def __init__(self, reason: str, line: int) -> None:
        self.reason, self.line = reason, line


def _refuse(reason: str, node: ast.AST) -> NoReturn:
    raise Refusal(reason, getattr(node, "lineno", 1))


def check_syntax(function: Function) -> None:
    pending: list[tuple[ast.AST, ast.AST, int]] = [(function, function, 0)]
    while pending:
        node, located, depth = pending.pop()
        located, kind = node if hasattr(node, "lineno") else located, type(node).__name__
        if not isinstance(node, _NODES) or getattr(node, "is_async", False):
            _refuse(f"{_WORDS.get(kind, f'the syntax {kind}')} is not admitted in an archive", located)
        if depth > MAX_DEPTH:
            _refuse(f"its syntax is nested more than {MAX_DEPTH} deep", located)
        pending += [(child, located, depth + 1) for child in ast.iter_child_nodes(node)]


def _names_of(node: ast.AST) -> list[str]:
    """The variables that it reads, binds or declares."""
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names
    field = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name", ast.ExceptHandler: "name"}.get(
        type(node)
    )
    return [name] if field and (name := getattr(node, field)) else []


def _has_plain_fields(template: str) -> bool:
    """Whether `str.format` would read no attribute and no item."""
    try:
        fields = [(name, spec) for _, name, spec, _ in string.Formatter().parse(template) if name is not None]
    except ValueError:
        return False
    return not any(mark in name or "{" in (spec or "") for name, spec in fields for mark in ".[")


class Admission(ast.NodeTransformer):
    """It changes `function`, which has been stripped. Raises `Refusal`."""

    def __init__(self, function: Function, free: Sequence[str], namespace: dict[str, Any]) -> None:
        check_syntax(function)
        self._function, self._free, self._namespace = function, free, namespace
        #: The globals that it needs, of its own namespace or the user's modules, each with its first line.
        self.needs: dict[tuple[int, str], tuple[dict[str, Any], int]] = {}
        #: The methods that it calls behind a guard, each with its first line.
        self.guarded_calls: dict[str, int] = {}
        plain, _ = detached.compile_alone(function, free, "<archive>", "checked")
        uses = list(detached.global_uses(plain))
        self._globals, self._stored = {name for name, _ in uses}, {name for name, stores in uses if stores}
        self._locals, self._tested = detached.local_names(plain), set[ast.AST]()
        self._has_fixed_receiver, self._uses_receiver = self._is_receiver_fixed(), False
        self._check_names()
        self.generic_visit(function)
        if self._uses_receiver and isinstance(function, ast.FunctionDef):
            at = function.body[position := int(ast.get_docstring(function) is not None)]
            check = self._guarded(ast.copy_location(ast.Name("self", ast.Load()), at), guards.OF_OBJECT)
            function.body.insert(position, ast.copy_location(ast.Expr(check), at))

    def compile(self, filename: str, qualname: str) -> tuple[CodeType, ast.Module]:
        code, tree = detached.compile_alone(self._function, self._free, filename, qualname)
        used = {name for name, _ in detached.global_uses(code)}
        if used - {guards.OF_OBJECT, guards.OF_CLASS} - self._globals:
            _refuse("it uses a global that was not checked", self._function)
        return code, tree

    def _is_receiver_fixed(self) -> bool:
        """Whether `self` is a parameter that nothing rebinds, so that one test on entry serves."""
        function = self._function
        first = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)][:1]
        mentions = (node for node in ast.walk(function) if "self" in _names_of(node))
        bindings = sum(not isinstance(getattr(node, "ctx", None), ast.Load) for node in mentions)
        return isinstance(function, ast.FunctionDef) and first == ["self"] and bindings == 1

    def _check_names(self) -> None:
        for node in ast.walk(self._function):
            context = getattr(node, "ctx", None)
            for name in _names_of(node):
                is_method = node is self._function and isinstance(node, ast.FunctionDef)
                is_own_class = name == "__class__" and isinstance(context, ast.Load) and name in self._free
                if name.startswith("__") and name.endswith("__") and not is_method and not is_own_class:
                    _refuse(f"the name {name} is not admitted in an archive", node)
                if name not in self._globals or is_method:
                    continue
                # Without its global, a name would fall through to the builtins.
                if name in self._stored and (
                    isinstance(context, ast.Del) or isinstance(node, ast.ExceptHandler)
                ):
                    _refuse(f"it deletes the global {name}", node)
                if name in self._stored and type(self._namespace.get(name, sys)) is ModuleType:
                    _refuse(f"it assigns the global {name}, which is a module or has no value yet", node)
                if name in self._namespace:
                    self._need(self._namespace, name, node)

    def _need(self, namespace: dict[str, Any], name: str, node: Any) -> None:
        earlier = self.needs.get((id(namespace), name), (None, node.lineno))[1]
        self.needs[id(namespace), name] = namespace, min(earlier, node.lineno)

    def _is_builtin(self, node: ast.AST, name: str) -> bool:
        is_global = name in self._globals and name not in self._locals
        return isinstance(node, ast.Name) and node.id == name and is_global and name not in self._namespace

    def _check_library(self, path: str, node: ast.AST) -> None:
        if node in self._tested and path in vocabulary.ONLY_TO_TEST:
            return
        try:
            found = vocabulary.look_up(path)
        except LookupError as error:
            _refuse(str(error), node)
        if getattr(found, "__globals__", {}).get("__name__") == "__main__":
            _refuse(f"{path} has been replaced by a function of your own", node)

    def _module_at(self, node: ast.AST) -> ModuleType | None:
        """The module that a name or a path stands for."""
        found = None
        if isinstance(node, ast.Name) and node.id in self._globals:
            found = self._namespace.get(node.id)
            if type(found) is ModuleType and node.id in self._locals:
                _refuse(f"{node.id} is both a module and a variable in it", node)
        elif isinstance(node, ast.Attribute) and (outer := self._module_at(node.value)) is not None:
            path = f"{outer.__name__}.{node.attr}"
            if _is_own(outer):
                if node.attr not in vars(outer) or vocabulary.is_special(node.attr):
                    _refuse(f"the module has no {node.attr} that can be saved", node)
                self._need(vars(outer), node.attr, node)
                found = vars(outer)[node.attr]
            elif path in vocabulary.LIBRARY:
                found = getattr(outer, node.attr)
            else:
                self._check_library(path, node)
        return found if type(found) is ModuleType else None

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if self._module_at(node) is not None:
            _refuse(f"it uses the module {node.id} as a value", node)
        if node.id in self._globals and node.id not in self._namespace:
            if node.id not in vars(sys.modules["builtins"]):
                _refuse(f"the global {node.id} is not defined", node)
            self._check_library(f"builtins.{node.id}", node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_plain = not node.keywords and not any(isinstance(part, ast.Starred) for part in node.args)
        if is_plain and len(node.args) == 2 and self._is_builtin(node.func, "isinstance"):
            classes = node.args[1]
            self._tested.update(classes.elts if isinstance(classes, ast.Tuple) else [classes])
        if is_plain and len(node.args) == 1 and self._is_builtin(node.func, "str"):
            self._tested.add(node.func)  # With a second argument it would import a codec.
        callee = node.func
        self.generic_visit(node)
        if isinstance(callee, ast.Attribute) and guards.is_guard(callee.value):
            self.guarded_calls.setdefault(callee.attr, callee.lineno)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name, holder, reads = node.attr, node.value, isinstance(node.ctx, ast.Load)
        if self._module_at(holder) is not None:
            if not reads or self._module_at(node) is not None:
                _refuse(f"it assigns {ast.unparse(node)}, or uses that module as a value", node)
            return node
        match holder if reads and name == "__name__" else None:
            # The class itself is not handed out.
            case ast.Attribute(thing, "__class__"):
                holder.value = self.visit(thing)  # type: ignore[attr-defined]
                return node
            case ast.Call(callee, [thing], []) if self._is_builtin(callee, "type") and not isinstance(
                thing, ast.Starred
            ):
                holder.args = [self.visit(thing)]  # type: ignore[attr-defined]
                return node
        if vocabulary.is_special(name) and not (reads and name in vocabulary.SPECIAL_METHODS):
            _refuse(f"the attribute {name} is not admitted in an archive", node)
        match holder:
            case ast.Call(callee, [start, thing], []) if reads and self._is_builtin(callee, "super"):
                if isinstance(start, ast.Starred) or isinstance(thing, ast.Starred):
                    _refuse("super needs two plain arguments", node)
                holder.args = [self.visit(start), self._own(thing)]
            case ast.Constant(str(template)) if reads and name == "format":
                if not _has_plain_fields(template):
                    _refuse("a field of str.format may not name an attribute or an item", node)
            case _ if vocabulary.is_special(name):
                node.value = self._guarded(self.visit(holder), guards.OF_CLASS)
            case _ if reads and name in vocabulary.ATTRIBUTES:
                node.value = self.visit(holder)
            case _:
                node.value = self._own(holder)
        return node

    def _own(self, holder: ast.expr) -> ast.expr:
        if self._has_fixed_receiver and isinstance(holder, ast.Name) and holder.id == "self":
            self._uses_receiver = True
            return holder
        return self._guarded(self.visit(holder), guards.OF_OBJECT)

    def _guarded(self, holder: ast.expr, guard: str) -> ast.expr:
        name = ast.copy_location(ast.Name(guard, ast.Load()), holder)
        return ast.copy_location(ast.Call(name, [holder], []), holder)


def _is_own(module: ModuleType) -> bool:
    """Whether it is the user's, and so goes into the archive as far as it is used."""
    return module.__name__ == guards.HOME or (
        module.__name__ not in vocabulary.LIBRARY and is_users_module(module)
    )
