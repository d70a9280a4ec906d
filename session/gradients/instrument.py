"""Rewrites a private copy of a function so that `taped` performs whatever may compute with a float.

The values stay the user's own objects, so control flow, containers and generators need no rewriting.
"""

from __future__ import annotations

import ast
import copy
from types import CodeType
from typing import Any

from ...compiler.frontend.scope import statements_of
from ...compiler.ops import generic
from ..codegen import Splicer, bare_parameters
from ..definition import Definition

#: The shape of a target list: None for a name, "*" for a starred one, or a tuple of patterns.
Pattern = Any


def taped_code(definition: Definition, runtime: Any) -> CodeType:
    scope, splicer = definition.scope, Splicer()
    assert scope.function is not None
    rewriter = _Rewriter(ast.literal_eval(splicer.token(runtime)))
    body = [rewriter.visit(statement) for statement in copy.deepcopy(statements_of(scope.function))]
    body = ast.fix_missing_locations(ast.Module(body, [])).body
    return splicer.compile_function(scope, bare_parameters(scope.function.args), body, scope.free)


def _pattern(target: ast.expr | None) -> Pattern:
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(_pattern, target.elts))
    return "*" if isinstance(target, ast.Starred) else None


class _Rewriter(ast.NodeTransformer):
    def __init__(self, token: str) -> None:
        self._token = token

    def _runtime(self, name: str, at: Any, *arguments: Any) -> Any:
        """A call of the runtime, or with no arguments its attribute."""
        found: ast.expr = ast.Attribute(ast.Constant(self._token), name, ast.Load())
        given = [x if isinstance(x, ast.AST) else ast.Constant(x) for x in arguments]
        return ast.copy_location(ast.Call(found, given, []) if given else found, at)  # type: ignore[arg-type]

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        name = generic.BY_SYNTAX[type(node.op)].name
        return self._runtime("binary", node, name, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        return self._runtime("unary", node, generic.BY_SYNTAX[type(node.op)].name, self.visit(node.operand))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        old, name = ast.Name(node.target.id, ast.Load()), generic.IN_PLACE[type(node.op)].name
        new = self._runtime("in_place", node, name, ast.copy_location(old, node.target), node.value)
        return ast.copy_location(ast.Assign([node.target], new), node)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        node.func = self._runtime("link", node.func, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return self._runtime("attribute", node, node.value, node.attr)
        if isinstance(node.ctx, ast.Store):
            node.value = self._runtime("Target", node.value, node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            index = ast.Subscript(self._runtime("index", node), node.slice, ast.Load())
            return self._runtime("item", node, node.value, ast.copy_location(index, node))
        if isinstance(node.ctx, ast.Store):
            node.value = self._runtime("Target", node.value, node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if any(map(_pattern, node.targets)):
            node.value = self._runtime("for_each", node.value, node.value, tuple(map(_pattern, node.targets)))
            node.targets = [ast.copy_location(ast.Tuple(node.targets, ast.Store()), node)]
        return node

    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        node.iter = self._runtime("iterate", node.iter, node.iter, _pattern(node.target))
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: Any) -> Any:
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            node.value = self._runtime("iterate", node.value, node.value)
        return node

    visit_YieldFrom = visit_Starred  # noqa: N815

    def visit_withitem(self, node: ast.withitem) -> Any:
        self.generic_visit(node)
        at = node.context_expr
        node.context_expr = self._runtime("Manager", at, at, _pattern(node.optional_vars))
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        node.subject = self._runtime("matched", node.subject, self.visit(node.subject))
        for case in node.cases:
            case.guard, case.body = case.guard and self.visit(case.guard), list(map(self.visit, case.body))
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return self._runtime("joined", node, ast.Tuple(list(map(self.visit, node.values)), ast.Load()))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        spec = self.visit(node.format_spec) if node.format_spec else ""
        return self._runtime("formatted", node, self.visit(node.value), node.conversion, spec)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is not None:
            node.target, node.value = self.visit(node.target), self.visit(node.value)
        return node

    def visit_Lambda(self, node: Any) -> Any:
        """An inner function keeps its code, and is rewritten if it is called."""
        defaults = node.args
        defaults.defaults = list(map(self.visit, defaults.defaults))
        defaults.kw_defaults = [value and self.visit(value) for value in defaults.kw_defaults]
        if hasattr(node, "decorator_list"):
            node.decorator_list = [self._runtime("link", x, self.visit(x)) for x in node.decorator_list]
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda  # noqa: N815
