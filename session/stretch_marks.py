"""Finds the runs of statements that may work on large arrays, and marks them in an instrumented copy.

Statements inside loops are never marked: a hot loop gets a region of its own, and a cold one would
only be slowed.
"""

from __future__ import annotations

import ast
import itertools
import operator
import sys
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from ..compiler.frontend.scope import needs_real_frame, statements_of
from ..compiler.ir.graph import SourceRange
from . import tiering
from .codegen import Splicer, raising_as_returning, statements
from .foresight import largest_array, paths_in
from .instrument import Instrumenter, changed
from .stretch_site import StretchSite
from .survey import Survey
from .user_files import is_users_function, is_users_module

if TYPE_CHECKING:
    from .definition import Definition
    from .session import Session

_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)
_BLOCKS = (ast.If, ast.With, ast.Try, ast.TryStar, ast.ExceptHandler, ast.Match, ast.match_case)
#: A top-level statement is marked if fusion could save this long, which is many times the cost of marking.
_WORTH_MARKING_SECONDS = 0.003


def top_level_statements(tree: Any) -> list[ast.stmt]:
    return [ast.copy_location(ast.Expr(tree.body), tree.body)] if type(tree) is ast.Expression else tree.body


def is_worth_marking(session: Session, tree: ast.mod) -> bool:
    """For top-level code that is about to run, so that the namespace can decide."""
    trees, namespace = top_level_statements(tree), session.namespace
    if not any(isinstance(statement, _SIMPLE + _BLOCKS) for statement in trees):
        return False
    is_lone = len(trees) == 1 and isinstance(trees[0], _SIMPLE)
    if not is_lone:
        # In `single` mode every expression statement displays its value, which graphs do not model.
        return type(tree) is ast.Module
    if largest_array(list(paths_in(trees[0])), {}, namespace) < tiering.least_elements(session.mode):
        return False
    forecast = Survey(namespace, session.module.scope_of).forecast(trees, {})
    return forecast.is_promising(session.mode) and (
        session.mode != "auto" or forecast.seconds > _WORTH_MARKING_SECONDS
    )


class StretchMarker:
    """Works on what the instrumenter made, which has one statement for each of the original's."""

    def __init__(self, definition: Definition, instrumenter: Instrumenter, splicer: Splicer) -> None:
        self._definition, self._instrumenter, self._splicer = definition, instrumenter, splicer
        self._session, self._scope = definition.session, definition.scope

    def top_level(self, rewritten: Any, mode: str, flags: int) -> CodeType:
        original: Any = self._definition.statement
        if mode != "eval":
            body = self._block(original.body, rewritten.body, shown=mode == "single")
            return self._splicer.compile(changed(rewritten, body=body), self._scope, mode, flags)
        # The marks are statements, which an expression cannot have. A module cannot return, so it raises.
        trees, at = top_level_statements(original), SourceRange.of(original.body)
        body = [ast.copy_location(ast.Raise(rewritten.body, None), rewritten.body)]
        if self._is_simple(trees[0]) and self._starts(trees):
            site = self._site(trees, [0], gives_value=True)
            attempt = statements(f"if {site}.open and {site}.done(0): raise {site}.take()", at)
            body.insert(0, self._instrumenter.guarded(attempt, site, at, "try"))
        return raising_as_returning(self._splicer.compile(ast.Module(body, []), self._scope, "exec", flags))

    def function(self, rewritten: list[ast.stmt]) -> list[ast.stmt]:
        assert self._scope.function is not None
        originals = statements_of(self._scope.function)
        if not self._definition.is_timeit:
            return self._block(originals, rewritten)
        position, loop = next((n, tree) for n, tree in enumerate(originals) if isinstance(tree, ast.For))
        repeated: Any = rewritten[position]
        if (body := self._block(loop.body, repeated.body)) is repeated.body:
            return rewritten
        return [*rewritten[:position], changed(repeated, body=body), *rewritten[position + 1 :]]

    def _block(self, originals: list[Any], rewritten: list[Any], shown: bool = False) -> list[Any]:
        """`rewritten` itself if nothing in it is marked. `shown` means that expressions are displayed."""
        marked: list[Any] = []
        pairs = zip(originals, rewritten, strict=True)
        for simple, group in itertools.groupby(pairs, lambda pair: self._is_simple(pair[0])):
            trees, copies = map(list, zip(*group, strict=True))
            marked += self._run(trees, copies, shown) if simple else map(self._compound, trees, copies)
        unchanged = len(marked) == len(rewritten) and all(map(operator.is_, marked, rewritten))
        return rewritten if unchanged else marked

    def _is_simple(self, tree: ast.AST) -> bool:
        # A function with such a statement has no copy at all.
        in_function = self._scope.function is not None
        return isinstance(tree, _SIMPLE) and (in_function or not needs_real_frame([tree], in_function))

    def _compound(self, original: Any, rewritten: Any) -> Any:
        if not isinstance(original, _BLOCKS):
            return rewritten
        fields = {
            name: new
            for name in ("body", "orelse", "finalbody", "handlers", "cases")
            if (old := getattr(rewritten, name, None))
            and (new := self._block(getattr(original, name), old)) is not old
        }
        return changed(rewritten, **fields) if fields else rewritten

    def _operations(self, tree: ast.AST) -> int:
        """Roughly how many of its operations could be on whole arrays."""
        if isinstance(tree, ast.Name | ast.Constant | ast.Lambda | ast.JoinedStr | ast.Slice):
            return 0
        if hasattr(tree, "generators"):
            return 0
        inside = sum(map(self._operations, ast.iter_child_nodes(tree)))
        match tree:
            case ast.BinOp() | ast.AugAssign() | ast.Compare() | ast.UnaryOp(ast.Invert()):
                return inside + 1
            case ast.Call(func=ast.Name(name), args=[_, *_]) if self._may_be_ours(name):
                return inside + 2
            case ast.Call(func=ast.Name(name)) if self._scope.function is None and self._may_be_ours(name):
                return inside + 2
            case ast.Call(func=ast.Attribute(ast.Name(name)), args=[_, *_]) if is_users_module(
                self._scope.namespace.get(name)
            ):
                return inside + 2
            case ast.Call(args=[first, *_]) if not isinstance(first, ast.Constant):
                return inside + (inside > 0 or self._is_numpys(tree.func))
            case ast.Call():
                return inside + (inside > 0)
        return inside

    def _is_numpys(self, callee: ast.expr) -> bool:
        path = next(paths_in(callee), None)
        root = self._scope.namespace.get(path[0]) if path else None
        return root is sys.modules["numpy"] or type(root) is sys.modules["numpy"].ufunc

    def _may_be_ours(self, name: str) -> bool:
        thing = self._scope.namespace.get(name)
        is_ours = type(thing) is FunctionType and thing.__globals__ is self._scope.namespace
        return is_ours or is_users_function(thing) or name in self._scope.variables

    def _starts(self, trees: list[ast.stmt]) -> list[int]:
        counts, least = list(map(self._operations, trees)), 2 if self._session.mode == "auto" else 1
        return [n for n, count in enumerate(counts) if count and sum(counts[n:]) >= least]

    def _run(self, trees: list[ast.stmt], copies: list[ast.stmt], shown: bool) -> list[ast.stmt]:
        end = next((n + 1 for n, tree in enumerate(trees) if isinstance(tree, ast.Return)), len(trees))
        if not (starts := self._starts(trees[:end])):
            return copies
        first, last = starts[0], trees[end - 1]
        returns, marked = isinstance(last, ast.Return), []
        gives_value = returns or (shown and isinstance(last, ast.Expr))
        site = self._site(trees[first:end], [n - first for n in starts], gives_value)
        for position in range(first, end):
            cells = f", {self._instrumenter.cells}" if position in starts and self._scope.cells else ""
            (test,) = statements(
                f"if not ({site}.open and {site}.done({position - first}{cells})): pass",
                SourceRange.of(trees[position]),
            )
            test.body = [copies[position]]
            marked.append(test)
        at = SourceRange.of(last)
        marked += statements(f"if {site}.open and {site}.has_ended(): {'return ' * returns}{site}.take()", at)
        # Entering `with` would show in the time that `%timeit` reports.
        guarded = self._instrumenter.guarded(
            marked, site, at, "try" if self._definition.is_timeit else "with"
        )
        return [*copies[:first], guarded, *copies[end:]]

    def _site(self, trees: list[ast.stmt], starts: list[int], gives_value: bool) -> str:
        sites, key = self._definition.sites, (getattr(trees[0], "value", None) or trees[0], *starts)
        if key not in sites:
            sites[key] = StretchSite(self._definition, trees, starts, gives_value)
        return self._splicer.token(sites[key])
