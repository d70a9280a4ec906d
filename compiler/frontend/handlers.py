"""Lowering of `try` and `with`.

Each is an `if` with two arms. One is the whole statement as an opaque node. The other is what happens when
nothing fails, and its nodes name that opaque node as their *cover*. If one of them fails, the interpreter
has CPython run the statement's own clauses, and carries on from the opaque node.
"""

from __future__ import annotations

import ast
import dis
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from ..ir.graph import Cover, SourceRange, Value
from ..ops import protection
from .expressions import ExpressionLowering
from .scope import escapes, in_frame, needs_real_frame


class _CleanUp(NamedTuple):
    """A `finally` clause, or the call of an `__exit__`."""

    #: The loops around its statement, and the cover in force there.
    depth: int
    cover: Cover | None
    lower: Callable[[], Any]


class HandlerLowering(ExpressionLowering):
    _loops: list[Any]
    _clean_ups: tuple[_CleanUp, ...] = ()

    def statements(self, trees: list[ast.stmt]) -> None:
        raise NotImplementedError

    def _assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def _opaque(self, tree: ast.stmt) -> None:
        raise NotImplementedError

    def _do_try(self, tree: ast.Try) -> None:
        if not _can_be_opened(tree):
            return self._opaque(tree)
        if tree.handlers and tree.finalbody:
            inner = ast.copy_location(ast.Try(tree.body, tree.handlers, tree.orelse, []), tree)
            tree = ast.copy_location(ast.Try([inner], [], [], tree.finalbody), tree)

        def usual(cover: Cover) -> None:
            with self._covered(cover, tree, lambda: self.statements(tree.finalbody)):
                self.statements(tree.body)
            self.statements(tree.orelse)

        return self._either(tree, bool(tree.finalbody), usual)

    def _do_with(self, tree: ast.With) -> None:
        if not _can_be_opened(tree):
            return self._opaque(tree)
        item, *others = tree.items
        body: list[ast.stmt] = [ast.copy_location(ast.With(others, tree.body), tree)] if others else tree.body
        at = item.context_expr if _is_reported_at_manager() else tree

        def usual(cover: Cover) -> None:
            manager = self.expression(item.context_expr)
            enter, leave = (
                self.value(protection.METHOD, [manager], at, name=name, _statement=cover.statement)
                for name in ("__enter__", "__exit__")
            )
            entered = self.call(enter, [], at)

            def call_exit() -> None:
                self.call(leave, [self.constant(None, at)] * 3, at)

            with self._covered(cover._replace(exit=(leave,)), tree, call_exit):
                if item.optional_vars:
                    self._assign(item.optional_vars, entered)
                self.statements(body)

        return self._either(tree, len(tree.items), usual)

    def _either(self, tree: ast.stmt, part: int, usual: Callable[[Cover], None]) -> None:
        """`part` tells apart the statements that one of the user's has been split into."""
        statement, covers = (SourceRange.of(tree), part), []

        def whole() -> None:
            self._opaque(tree)
            covers.append(Cover(self.block.nodes[0], statement))

        choice = self.value(protection.IS_WHOLE, (), tree, _statement=statement)
        self.branch(choice, tree, whole, lambda: usual(covers[0]))

    @contextmanager
    def _covered(self, cover: Cover, at: ast.stmt, clean_up: Callable[[], Any]) -> Iterator[None]:
        outer = self.cover, self._clean_ups
        self._clean_ups += (_CleanUp(len(self._loops), self.cover, clean_up),)
        self.cover = cover
        self.constant(None, at)
        yield
        self._clean_up(at)
        self.cover, self._clean_ups = outer

    def _clean_up(self, at: Any) -> None:
        *others, last = self._clean_ups
        if not self.ended:
            # What the clauses would need is alive at each covered node, and so after each but this.
            self.constant(None, at)
        self.cover, self._clean_ups = last.cover, tuple(others)
        if not self.ended:
            last.lower()

    @contextmanager
    def _leaving(self, depth: int, at: Any) -> Iterator[None]:
        """For a jump out of all that lies inside `depth` loops. The block may end before the jump."""
        inside = self.cover, self._clean_ups
        while self._clean_ups and self._clean_ups[-1].depth >= depth:
            self._clean_up(at)
        yield
        self.cover, self._clean_ups = inside


def _can_be_opened(tree: ast.Try | ast.With) -> bool:
    if needs_real_frame([tree], in_function=False):
        return False
    if isinstance(tree, ast.Try):
        # Native code takes a signal at a loop's head, which may be outside the statement that waits for it.
        caught = (node for handler in tree.handlers if handler.type for node in ast.walk(handler.type))
        if any(isinstance(node, ast.Name) and node.id == "KeyboardInterrupt" for node in caught):
            return False
        if not tree.finalbody:
            return True
        if escapes(tree.finalbody):
            return False
    # The rest of a loop may be left to bytecode, whose `return` would skip the cleaning up.
    loops = [node for node in in_frame([tree]) if isinstance(node, ast.For | ast.While)]
    return ast.Return not in escapes(loops)


@cache
def _is_reported_at_manager() -> bool:
    """Earlier versions report the calls of `__enter__` and `__exit__` at the whole statement."""
    steps = dis.get_instructions(compile("with (\n a): pass", "", "exec"))
    return any(
        step.positions and step.positions.lineno == 2 for step in steps if step.opname == "BEFORE_WITH"
    )
