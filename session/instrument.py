"""Rewrites a private copy of the user's code so that the session hears of its loops and calls.

A loop keeps its body and gets no new variables. Only its iterable is wrapped, and an `else` clause
acts on whatever a region did to end it.
"""

from __future__ import annotations

import ast
import operator
from typing import Any, Literal, Protocol

from ..compiler.frontend.comprehensions import Comprehension
from ..compiler.frontend.expressions import at_attribute
from ..compiler.frontend.recognition import comprehension_at
from ..compiler.frontend.scope import COMPREHENSIONS, Loop, Scope, escapes
from ..compiler.ir.graph import SourceRange
from .codegen import Splicer, expression, statements
from .solvers import SolversArgument, solvers_argument

_OTHER_FRAMES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LEAVES = (ast.Name, ast.Constant, ast.expr_context, ast.operator, ast.cmpop)
#: How a site hears of an exception. Tracebacks show a frame's `f_lineno`, which `with` leaves at the line
#: that failed. `try` moves it but is free, so it serves where a clause of the user's will run anyway.
#: None leaves it to the guard of an enclosing loop.
Guarding = Literal["with", "try"] | None


class Sites(Protocol):
    @property
    def scope(self) -> Scope: ...

    def loop_site(self, tree: Loop) -> object | None: ...

    def call_site(self, tree: ast.Call) -> object | None: ...

    def comprehension_site(self, comprehension: Comprehension) -> object | None: ...

    @property
    def handovers(self) -> object: ...

    def is_new_function(self, value: ast.expr | None) -> bool: ...


def changed(node: Any, **fields: Any) -> Any:
    copy = ast.AST.__new__(type(node))
    vars(copy).update(vars(node), **fields)
    return copy


def _is_path(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Name) or (isinstance(tree, ast.Attribute) and _is_path(tree.value))


def _guarding_in(node: ast.AST, field: str, around: Guarding) -> Guarding:
    """A traceback must be mended before any clause of the user's can see it."""
    if isinstance(node, ast.Try | ast.TryStar):
        return "try" if field == "body" else "with"
    return "with" if isinstance(node, ast.With | ast.AsyncWith) else around


class Instrumenter:
    """Never changes the trees that it is given, since graphs are lowered from them."""

    def __init__(self, sites: Sites, splicer: Splicer, loops: bool = True) -> None:
        self._sites, self._splicer, self._loops = sites, splicer, loops
        cells = sites.scope.cells
        #: Hands the frame's cells to a site.
        self.cells = f"lambda: ({', '.join(cells)},)" if cells else "None"
        #: Expressions that have been evaluated already, and what to put in their place.
        self.given: dict[ast.AST, ast.expr] = {}
        self._in_comprehension = False
        #: What it made of each call. Only that can change with the bindings.
        self._calls: list[tuple[ast.Call, object, SolversArgument | None]] = []

    @property
    def would_do_the_same(self) -> bool:
        return all((site, solver) == self._ask_about(call) for call, site, solver in self._calls)

    def _ask_about(self, call: ast.Call) -> tuple[object, SolversArgument | None]:
        return self._sites.call_site(call), solvers_argument(call, self._sites.scope.namespace)

    def rewrite(self, node: Any, guarding: Guarding = "with") -> Any:
        """The node itself if nothing in it is of interest."""
        if isinstance(node, list):
            items = [self.rewrite(item, guarding) for item in node]
            return node if all(map(operator.is_, items, node)) else items
        if not isinstance(node, ast.AST) or isinstance(node, _OTHER_FRAMES + _LEAVES):
            return self.given.get(node, node) if isinstance(node, ast.AST) else node
        if node in self.given:
            return self.given[node]
        if isinstance(node, (*COMPREHENSIONS, ast.Call)) and not self._in_comprehension:
            found = comprehension_at(node, self._sites.scope)
            if (found and (found.calls_a_key or not found.only_builtins)) or not isinstance(node, ast.Call):
                return self._comprehension(node, found)
        loop = isinstance(node, ast.For | ast.While) and self._loops and self._sites.loop_site(node)
        fields = {}
        for name, old in ast.iter_fields(node):
            inner = None if loop else _guarding_in(node, name, guarding)
            if name != "annotation" and (new := self.rewrite(old, inner)) is not old:
                fields[name] = new
        result: Any = changed(node, **fields) if fields else node
        if isinstance(node, ast.Call):
            self._calls.append((node, *self._ask_about(node)))
            site, result = self._calls[-1][1], self._handing_over(result)
            return self._call(result, self._splicer.token(site)) if site else result
        if isinstance(node, ast.Return) and self._sites.is_new_function(result.value):
            result = changed(result, value=self._through_handovers(result.value))
        return self.loop(result, self._splicer.token(loop), guarding) if loop else result

    def _comprehension(self, tree: Any, found: Comprehension | None) -> Any:
        """Its clauses run in a frame that has no scope here, so only it can be handed to a site."""
        parts = found.operands if found else [tree.generators[0].iter]
        operands, outer = self.rewrite(parts), self.given

        def with_operands(given: list[ast.expr]) -> Any:
            self.given, self._in_comprehension = outer | dict(zip(parts, given, strict=True)), True
            try:
                return self.rewrite(tree)
            finally:
                self.given, self._in_comprehension = outer, False

        if not found or not (site := self._sites.comprehension_site(found)):
            return with_operands(operands)
        token, at = self._splicer.token(site), SourceRange.of(tree)
        choice = expression(
            f"({token}.result() if {token}.ran({self.cells}) else 0) if {token}.on else 0", at
        )
        taken = [expression(f"{token}.channel.stack.pop()", SourceRange.of(part)) for part in parts]
        asking = choice.body
        # CPython would put the call at the last line of its callee.
        asking.body.func = expression(f"{token}.result", SourceRange(at.line, 0, at.line, 0))
        asking.test.args += operands
        asking.orelse, choice.orelse = with_operands(taken), with_operands(operands)
        for line in range(at.line + 1, at.end_line + 1) if found.is_replica else ():
            # The frame must be at the line that failed.
            source = f"{token}.result() if {token}.failed_at({line}) else 0"
            asking.body, other = expression(source, SourceRange(line, 0, line, 0)), asking.body
            asking.body.orelse = other
        return choice

    def _through_handovers(self, value: ast.expr, opening: str = "note(None") -> ast.expr:
        site = self._splicer.token(self._sites.handovers)
        wrapper = expression(f"{site}.{opening}, 0)", SourceRange.of(value))
        wrapper.args[-1] = value
        return wrapper

    def _handing_over(self, call: ast.Call) -> ast.Call:
        scope = self._sites.scope
        solver = solvers_argument(call, scope.namespace)
        if not solver and not scope.children:
            return call

        def handed(value: ast.expr) -> ast.expr:
            if solver and value is solver.function:
                path, where = solver.path, (scope.filename, call.end_lineno)
                opening = f"lend({path[0]}, {path[1:]}, {where}" if path else f"note({where}"
                return self._through_handovers(value, opening)
            return self._through_handovers(value) if self._sites.is_new_function(value) else value

        before = [*call.args, *(keyword.value for keyword in call.keywords)]
        if (after := list(map(handed, before))) == before:
            return call
        keywords = map(lambda old, new: changed(old, value=new), call.keywords, after[len(call.args) :])
        return changed(call, args=after[: len(call.args)], keywords=list(keywords))

    def _call(self, call: ast.Call, site: str) -> ast.expr:
        choice = expression(f"{site}.link(0) if {site}.on else 0", SourceRange.of(call.func))
        choice.body.args, choice.orelse = [call.func], call.func
        at = at_attribute(call, call.func)
        linked = changed(call, func=choice.body, lineno=at.line, col_offset=at.column)
        arguments = (*call.args, *(keyword.value for keyword in call.keywords))
        if not _is_path(call.func):
            return linked
        if all(isinstance(argument, ast.Constant) or _is_path(argument) for argument in arguments):
            # Repeating the whole call keeps CPython's quick way of calling a method.
            choice.body, choice.orelse = linked, call
            return choice
        linked.func = choice
        return linked

    def loop(self, loop: Loop, site: str, guarding: Guarding, iterable: ast.expr | None = None) -> ast.stmt:
        at = SourceRange.of(loop)
        # Or else the jump back may have no line, and IPython cannot show an interrupt that lands on it.
        last = at if hasattr(loop.body[-1], "body") else SourceRange.of(loop.body[-1])
        loop = changed(loop, body=loop.body + statements("pass", last))
        if isinstance(loop, ast.For):
            repeated = changed(loop, iter=iterable or self._watched(loop.iter, site))
            after: list[ast.stmt] = []
            repeated.orelse = self._ending(loop, site, at)
            if loop.orelse:
                repeated.orelse += statements(f"if not ({site}.pending and {site}.broke()): pass", at)
                repeated.orelse[-1].body = loop.orelse
        else:
            leave = f"{site}.complete(); break" if loop.orelse else "break"
            ticks = f"{site}.ticks if {site}.off else {site}.watch({site}.ticks, {self.cells})"
            (repeated,) = statements(f"for () in {ticks}:\n if 0: pass\n else: {leave}", at)
            repeated.body[0].test = loop.test
            repeated.body, repeated.orelse = repeated.body + loop.body, self._ending(loop, site, at)
            after = statements(f"if {site}.pending and {site}.completed(): pass", at) if loop.orelse else []
            for test in after:
                test.body = loop.orelse  # type: ignore[attr-defined]
        return self.guarded([repeated, *after], site, at, guarding)

    def guarded(
        self, body: list[ast.stmt], site: str, at: SourceRange, guarding: Guarding = "with"
    ) -> ast.stmt:
        if guarding is None and len(body) == 1:
            return body[0]
        source = {
            "with": f"with {site}.guard: pass",
            "try": f"try: pass\nexcept: {site}.guard.repair(); raise",
            None: "if 1: pass",
        }
        (guard,) = statements(source[guarding], at)
        guard.body = body
        return guard

    def _watched(self, iterable: ast.expr, site: str) -> ast.expr:
        choice: ast.IfExp = expression(
            f"0 if {site}.off else {site}.watch(0, {self.cells})", SourceRange.of(iterable)
        )
        choice.body = choice.orelse.args[0] = iterable  # type: ignore[attr-defined]
        repeatable = not any(isinstance(node, (ast.Lambda, *COMPREHENSIONS)) for node in ast.walk(iterable))
        return choice if repeatable else choice.orelse

    def _ending(self, loop: Loop, site: str, at: SourceRange) -> list[Any]:
        returns = ast.Return in escapes(loop.body) and self._sites.scope.function is not None
        return statements(
            f"if {site}.pending and {site}.returned(): {f'return {site}.take()' if returns else 'pass'}", at
        )
