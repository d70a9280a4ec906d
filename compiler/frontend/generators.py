"""Writes a generator function as a *machine*, whose whole state is in cells.

A real generator and a function that takes one step are made from the same statements and share those
cells. So a loop can inline the step, and anything else can still use the generator, in any order.
"""

from __future__ import annotations

import ast
import copy
from dataclasses import replace
from types import CodeType
from typing import Any

from ..ops.generators import DOT, STATE
from ..parsing import parse
from .comprehensions import OUTSIDE, SOURCE
from .consumers import HELPERS
from .scope import Scope, in_frame, loops_over_set_display, needs_real_frame, statements_of

#: During a step, the yield that it is on its way back to, or 0.
_GOAL, _ITEM = f"{DOT}goal", f"{DOT}item"
#: `STATE` is 0 at the start, the number of a yield, or -1 while it runs and once it is over.
_BEGIN = f"{_GOAL} = {STATE}\n{STATE} = -1\nif {_GOAL} < 0: return {{done}}"
_RETURNING = "{item} = 0\n{state} = {number}\nreturn {item}"
_YIELDING = (
    "{item} = [0]\n{state} = {number}\nyield {item}.pop()\n"
    "if {state} != {number}: raise H.Moved\n{goal} = {number}\n{state} = -1"
)
_PASSING_ON = (
    "if {goal} == 0 or {goal} == {number}:\n"
    " for {item} in {name}:\n  {state} = {number}\n  return {item}\n {goal} = 0\n {name} = None"
)
_DELEGATING = (
    "if {goal} == 0 or {goal} == {number}:\n"
    " {item} = {name}\n {state} = {number}\n yield from {item}\n"
    " if {state} != {number} or {item} is not {name}: raise H.Moved\n"
    " {state} = -1\n {goal} = 0\n {item} = {name} = None"
)


class UnsuitableError(Exception):
    pass


class NewGenerator(ast.expr):
    """Stands for the real generator over a machine's cells."""

    machine: Machine


def _placed(source: str, at: Any) -> list[Any]:
    trees = parse(source).body
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "H":
            node.value = ast.copy_location(ast.Constant(HELPERS), at)
        ast.copy_location(node, at)
    return trees


def _yields_in(trees: list[Any]) -> list[Any]:
    return [node for node in in_frame(trees) if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await)]


class Machine:
    """Raises `UnsuitableError` unless each yield is a statement, with only `if` and loops around it."""

    def __init__(self, original: Scope) -> None:
        assert original.function is not None
        self._statements = statements_of(original.function)
        self.yields = _yields_in(self._statements)
        #: For each yield, the cells of the iterators around it, outermost first.
        self.iterators: dict[ast.expr, list[str]] = {}
        self._loops: dict[ast.stmt, str] = {}
        self._plain = original.plain
        function: Any = copy.copy(original.function)
        function.body = self._body(is_real=False)
        if needs_real_frame(function.body, in_function=True) or not isinstance(function, ast.FunctionDef):
            raise UnsuitableError
        own = (*original.plain, *original.own_cells, STATE, *self._loops.values())
        #: That of the function that takes one step, and that of the function that makes the generator.
        self.step = replace(
            original, function=function, comprehensions={}, plain=(_GOAL, _ITEM), own_cells=()
        )
        self.step.free = self.step.given = (*own, *original.free)
        making: Any = copy.copy(function)
        making.body = _placed(f"{STATE} = 0\nreturn 0", function)
        if SOURCE in own:
            # CPython does this in the frame around the expression.
            line, (start, end) = function.lineno, OUTSIDE
            outside = ast.Pass(lineno=line, end_lineno=line, col_offset=start, end_col_offset=end)
            making.body[:0] = _placed(f"{SOURCE} = H.iter({SOURCE})", outside)
        making.body[-1].value = ast.copy_location(NewGenerator(), function)
        making.body[-1].value.machine = self
        self.maker = replace(original, function=making, comprehensions={}, plain=(), own_cells=own)
        #: The real generator's, which the session compiles from `real_statements`.
        self.code: CodeType

    def real_statements(self) -> list[ast.stmt]:
        """If native code has moved the state on, they start again from the top."""
        (loop,) = _placed("while True:\n try: pass\n except H.Moved: pass", self._statements[0])
        loop.body[0].body = self._body(is_real=True)
        return [loop]

    def _body(self, is_real: bool) -> list[ast.stmt]:
        self._is_real, first, last = is_real, self._statements[0], self._statements[-1]
        begin = _placed(_BEGIN.format(done="" if is_real else "H.DONE"), first)
        return begin + self._block(self._statements, []) + self.ending(last)

    def ending(self, at: ast.stmt) -> list[ast.stmt]:
        """A generator's variables die when it ends."""
        cleared = "".join(f"{name} = None\n" for name in (*self._loops.values(), *self._plain))
        return _placed("return" if self._is_real else f"{cleared}return H.DONE", at)

    def _block(self, statements: list[ast.stmt], around: list[str]) -> list[ast.stmt]:
        made: list[Any] = []
        is_open = False
        for statement in statements:
            if _yields_in([statement]):
                made, is_open = made + self._with_yields(statement, around), False
                continue
            if not is_open:
                made, is_open = made + _placed(f"if {_GOAL} == 0: pass", statement), True
            if _returns(statement):
                made[-1].body += _Endings(self).visit(ast.Module([copy.deepcopy(statement)], [])).body
            else:
                made[-1].body.append(statement)
        return made

    def _test(self, condition: ast.expr | None, statements: list[ast.stmt], at: ast.stmt) -> ast.expr:
        """Whether to enter them: to get back to one of their yields, or as the user's test says."""
        numbers = [self.yields.index(found) + 1 for found in _yields_in(statements)]
        resuming = f"{numbers[0]} <= {_GOAL} <= {numbers[-1]}" if numbers else "False"
        test = _placed(f"{resuming} or ({_GOAL} == 0 and True)", at)[0].value
        if condition is not None:
            if _yields_in([condition]):
                raise UnsuitableError
            test.values[1].values[1] = condition
        return test

    def _with_yields(self, statement: ast.stmt, around: list[str]) -> list[ast.stmt]:
        match statement:
            case ast.Expr(ast.Yield(value) as found) if not _yields_in([value] if value else []):
                self.iterators[found], number = around, self.yields.index(found) + 1
                names = {"item": _ITEM, "state": STATE, "goal": _GOAL, "number": number}
                made = _placed(f"if {_GOAL} == 0: pass\nif {_GOAL} == {number}: {_GOAL} = 0", statement)
                made[0].body = _placed(
                    (_YIELDING if self._is_real else _RETURNING).format(**names), statement
                )
                value = value or ast.copy_location(ast.Constant(None), statement)
                if self._is_real:
                    made[0].body[0].value.elts = [value]
                else:
                    made[0].body[0].value = value
                return made
            case ast.Expr(ast.YieldFrom(items) as found) if not _yields_in([items]):
                name = self._loops.setdefault(statement, f"{DOT}{len(self._loops)}")
                self.iterators[found], number = [*around, name], self.yields.index(found) + 1
                names = {"item": _ITEM, "state": STATE, "goal": _GOAL, "number": number, "name": name}
                source = (_DELEGATING if self._is_real else _PASSING_ON).format(**names)
                made = _placed(f"if {_GOAL} == 0: {name} = H.resumable(H.iter(0))\n{source}", found)
                made[0].body[0].value.args[0].args = [items]
                return made
            case ast.If(test, body, orelse):
                branch = ast.If(self._test(test, body, statement), self._block(body, around), [])
                if orelse:
                    other = ast.If(self._test(None, orelse, statement), self._block(orelse, around), [])
                    branch.orelse = [ast.copy_location(other, statement)]
                return [ast.copy_location(branch, statement)]
            case ast.While(test, body, []):
                loop = ast.While(self._test(test, body, statement), self._block(body, around), [])
                return [ast.copy_location(loop, statement)]
            case ast.For(target, items, body, []) if not _yields_in([target, items]):
                if loops_over_set_display(statement):
                    raise UnsuitableError
                name = self._loops.setdefault(statement, f"{DOT}{len(self._loops)}")
                start, repeat, finish = _placed(
                    f"if {_GOAL} == 0: {name} = H.resumable(H.iter(0))\n"
                    f"while 0:\n if {_GOAL} == 0:\n  for _ in {name}: break\n  else: break\n"
                    f"if {_GOAL} == 0: {name} = None",
                    items,
                )
                start.body[0].value.args[0].args, repeat.test = [items], self._test(None, body, statement)
                repeat.body[0].body[0].target = target
                repeat.body += self._block(body, [*around, name])
                return [start, repeat, finish]
        raise UnsuitableError


def _returns(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in in_frame([statement]))


class _Endings(ast.NodeTransformer):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def visit_Return(self, node: ast.Return) -> Any:
        if node.value is not None:
            raise UnsuitableError
        return self._machine.ending(node)

    def visit_With(self, node: ast.With | ast.Try | ast.TryStar) -> Any:
        """An ending lets go of the variables, so nothing may be left to run after it."""
        if getattr(node, "finalbody", True) and _returns(node):
            raise UnsuitableError
        return self.generic_visit(node)

    visit_Try = visit_TryStar = visit_With  # noqa: N815

    def visit_FunctionDef(self, node: ast.AST) -> Any:
        return node

    visit_AsyncFunctionDef = visit_FunctionDef  # noqa: N815
