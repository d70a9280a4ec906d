"""Lowering of statements, and of whole functions, cells and loops."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..ir import inspection
from ..ir.graph import Block, Graph, Node, SourceRange, Value
from ..ir.op import BREAK, CONTINUE, FINISH, LOOP, RETURN, UNREACHABLE, Op
from ..ir.types import UNBOUND_VALUE
from ..ops import frame, generic, iteration
from .expressions import at_attribute
from .patterns import PatternLowering, can_lower
from .scope import Loop, Scope, bound_names, escapes, loops_over_set_display, statements_of, unbound_names


def lower_function(scope: Scope) -> Graph:
    """The parameters are the function's own, then the cells of its closure."""
    function = scope.function
    assert function is not None
    lowering = Lowering(scope)
    given = {name: Value(name=name) for name in scope.given or (*scope.parameters, *scope.free)}
    lowering.block.params = list(given.values())
    lowering.assigned = set(scope.given[: scope.passed] or given)
    variables = {}
    for name in scope.variables:
        value = given.get(name) or lowering.constant(UNBOUND_VALUE, function)
        variables[name] = (
            lowering.value(frame.NEW_CELL, [value], function) if name in scope.own_cells else value
        )
    lowering.variables = variables
    return lowering.finish(scope.qualname, statements_of(function), function)


def lower_body(scope: Scope, statements: list[ast.stmt]) -> Graph:
    """A cell, or a function body in a frame that exists already. The parameters are its variables."""
    lowering = Lowering(scope)
    lowering.take_variables()
    return lowering.finish(scope.qualname, statements, SourceRange(1, 0, 1, 0))


def lower_stretch(scope: Scope, statements: list[ast.stmt], forgotten: Iterable[str] = ()) -> Graph:
    """Simple statements in a frame that exists already. It returns the value of the last, if that has one.

    The variables `forgotten` end as None, so that what they held need never be made. The last node
    but one is that constant, and has the variables as they were.
    """
    lowering, last = Lowering(scope), statements[-1]
    lowering.take_variables()
    value = last.value if isinstance(last, ast.Expr | ast.Return) else None
    lowering.statements(statements[:-1] if isinstance(last, ast.Expr | ast.Return) else statements)
    result = lowering.expression(value) if value else None
    nothing = lowering.constant(None, last)
    for name in sorted(forgotten):
        lowering.store(name, nothing, last)
    lowering.jump(RETURN, [result or nothing], last)
    return lowering.finish(f"{scope.qualname}:{statements[0].lineno}", [], last)


def lower_loop(scope: Scope, tree: Loop) -> Graph:
    """One loop, entered at its head and without its `else`.

    The parameters are the frame's variables and then, for a `for`, its iterator and position.
    """
    lowering = Lowering(scope)
    lowering.take_variables()
    cursor = [Value(name="source"), Value(name="position")] if isinstance(tree, ast.For) else []
    lowering.block.params += cursor
    loop = lowering.loop(tree, cursor, with_flag=True)
    if not lowering.ended:
        lowering.jump(FINISH, loop.outputs[-1:], tree)
    graph = Graph(f"{scope.qualname}:{tree.lineno}", lowering.block, scope, loop)
    inspection.inspect(graph)
    return graph


class _OpenLoop(NamedTuple):
    node: Node
    carried: list[str]
    #: The position of the next item, for a `for`.
    position: list[Value]
    with_flag: bool


class Lowering(PatternLowering):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._loops: list[_OpenLoop] = []

    def take_variables(self) -> None:
        self.variables = {name: Value(name=name) for name in self.scope.variables}
        self.block.params = list(self.variables.values())

    def finish(self, name: str, statements: list[ast.stmt], at: Any) -> Graph:
        self.statements(statements)
        if not self.ended:
            at = statements[-1] if statements else at
            self.jump(RETURN, [self.constant(None, at)], at)
        graph = Graph(name, self.block, self.scope)
        inspection.inspect(graph)
        return graph

    def statements(self, trees: list[ast.stmt]) -> None:
        for tree in trees:
            if self.ended:
                break
            lower: Callable[[Any], None] = getattr(self, f"_do_{type(tree).__name__.lower()}", self._opaque)
            lower(tree)

    def _opaque(self, tree: ast.stmt) -> None:
        # CPython rejects a stray jump only when it reaches it, so that is left inside the node.
        ways = {
            ast.Break: (frame.Ending.BREAK, self._loops),
            ast.Continue: (frame.Ending.CONTINUE, self._loops),
            ast.Return: (frame.Ending.RETURN, self.scope.function),
        }
        found = escapes([tree])
        endings = [ending for kind, (ending, allowed) in ways.items() if kind in found and allowed]
        node = self.opaque(tree, jumps=bool(endings))
        leave = {
            frame.Ending.BREAK: lambda: self._leave(BREAK, tree),
            frame.Ending.CONTINUE: lambda: self._leave(CONTINUE, tree),
            frame.Ending.RETURN: lambda: self._return(node.output, tree),
        }
        for ending in endings:
            taken = self.value(frame.ENDED_BY, [node.outputs[1]], tree, ending=int(ending))
            self.branch(taken, tree, leave[ending], lambda: None)

    def _do_pass(self, tree: ast.stmt) -> None:
        pass

    _do_global = _do_nonlocal = _do_pass

    def _do_expr(self, tree: ast.Expr) -> None:
        self.expression(tree.value)

    def _do_assign(self, tree: ast.Assign) -> None:
        value = self.expression(tree.value)
        for target in tree.targets:
            self._assign(target, value)
        if len(tree.targets) > 1 and value.made_by(generic.LIST):
            # A later target could change it through an earlier one, so `is_written_in` must not hold.
            value.name = value.name or "items"

    def _do_delete(self, tree: ast.Delete) -> None:
        if not all(
            isinstance(t, ast.Subscript) or getattr(t, "id", "") in self.scope.plain for t in tree.targets
        ):
            self._opaque(tree)
            return
        for target in tree.targets:
            if isinstance(target, ast.Subscript):
                operands, as_tuple = self.subscript(target)
                self.add(generic.DELITEM, operands, target, 0, as_tuple=as_tuple)
            elif isinstance(target, ast.Name):
                self.load(target.id, target)
                self.variables[target.id] = self.constant(UNBOUND_VALUE, target)
                self.assigned = self.assigned - {target.id}

    def _do_annassign(self, tree: ast.AnnAssign) -> None:
        # Only a function's plain names have annotations that are never evaluated.
        if self.scope.function is None or not isinstance(tree.target, ast.Name):
            self._opaque(tree)
        elif tree.value is not None:
            self._assign(tree.target, self.expression(tree.value))

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name():
                self.store(target.id, value, target)
            case ast.Attribute():
                operands = [value, self.expression(target.value)]
                self.add(generic.SETATTR, operands, at_attribute(target, target), 0, name=target.attr)
            case ast.Subscript():
                operands, as_tuple = self.subscript(target)
                self.add(generic.SETITEM, [value, *operands], target, 0, as_tuple=as_tuple)
            case ast.Tuple() | ast.List():
                stars = [n for n, item in enumerate(target.elts) if isinstance(item, ast.Starred)]
                attrs = {"starred": stars[0] + 1} if stars else {}
                parts = self.add(generic.UNPACK, [value], target, len(target.elts), **attrs).outputs
                for item, part in zip(target.elts, parts, strict=True):
                    self._assign(item.value if isinstance(item, ast.Starred) else item, part)

    def _do_augassign(self, tree: ast.AugAssign) -> None:
        def updated(old: Value) -> Value:
            return self.value(generic.IN_PLACE[type(tree.op)], [old, self.expression(tree.value)], tree)

        match target := tree.target:
            case ast.Name():
                self.store(target.id, updated(self.load(target.id, target)), target)
            case ast.Attribute():
                owner, at = self.expression(target.value), at_attribute(target, target)
                new = updated(self.value(generic.GETATTR, [owner], at, name=target.attr))
                self.add(generic.SETATTR, [new, owner], at, 0, name=target.attr)
            case ast.Subscript():
                operands, as_tuple = self.subscript(target)
                new = updated(self.value(generic.GETITEM, operands, target, as_tuple=as_tuple))
                self.add(generic.SETITEM, [new, *operands], target, 0, as_tuple=as_tuple)

    def _do_functiondef(self, tree: ast.FunctionDef) -> None:
        if self.scope.function is None or (code := self.code_of(tree)) is None or tree.name.startswith("__"):
            self._opaque(tree)
            return
        decorators = [(self.expression(decorator), decorator) for decorator in tree.decorator_list]
        value = self.function(tree, code, f"def {tree.name}({ast.unparse(tree.args)}): ...")
        for decorator, at in reversed(decorators):
            value = self.call(decorator, [value], at)
        self.store(tree.name, value, tree)

    def _do_if(self, tree: ast.If) -> None:
        test = self.condition(tree.test, tree)
        self.branch(test, tree, lambda: self.statements(tree.body), lambda: self.statements(tree.orelse))

    def _do_match(self, tree: ast.Match) -> None:
        if can_lower(tree):
            self.cases(self.expression(tree.subject), tree.cases, self.statements)
        else:
            self._opaque(tree)

    def _do_return(self, tree: ast.Return) -> None:
        if self.scope.function is None:
            self._opaque(tree)
        else:
            self._return(self.expression(tree.value) if tree.value else self.constant(None, tree), tree)

    def _return(self, value: Value, at: ast.stmt) -> None:
        with self._leaving(0, at):
            if not self.ended:
                self.jump(RETURN, [value], at)

    def _do_raise(self, tree: ast.Raise) -> None:
        self._fail(generic.RAISE, [part for part in (tree.exc, tree.cause) if part], tree)

    def _do_assert(self, tree: ast.Assert) -> None:
        if __debug__:
            message = [tree.msg] if tree.msg else []
            test = self.condition(tree.test, tree)
            self.branch(test, tree, lambda: None, lambda: self._fail(generic.FAIL_ASSERT, message, tree.test))

    def _fail(self, op: Op, parts: list[ast.expr], at: Any) -> None:
        self.add(op, list(map(self.expression, parts)), at, 0)
        self.jump(UNREACHABLE, (), at)

    def _do_break(self, tree: ast.Break | ast.Continue) -> None:
        if self._loops:
            self._leave(BREAK if isinstance(tree, ast.Break) else CONTINUE, tree)
        else:
            self._opaque(tree)

    _do_continue = _do_break

    def _leave(self, op: Op, at: Any, completed: bool = False) -> None:
        with self._leaving(len(self._loops), at):
            if not self.ended:
                self._leave_loop(op, at, completed)

    def _leave_loop(self, op: Op, at: Any, completed: bool) -> None:
        loop = self._loops[-1]
        values = [self.variables[name] for name in loop.carried]
        if op is CONTINUE:
            values += loop.position
        elif loop.with_flag:
            values.append(self.constant(completed, at))
        self.jump(op, values, at, loop.node)

    def _do_for(self, tree: Loop) -> None:
        if loops_over_set_display(tree):
            self._opaque(tree)
            return
        cursor = []
        if isinstance(tree, ast.For):
            cursor = [
                self.value(iteration.ITER, [self.iterated(tree.iter)], tree.iter),
                self.constant(0, tree),
            ]
        loop = self.loop(tree, cursor, with_flag=bool(tree.orelse))
        if tree.orelse and not self.ended:
            self.branch(loop.outputs[-1], tree, lambda: self.statements(tree.orelse), lambda: None)

    _do_while = _do_for

    def loop(self, tree: Loop, cursor: list[Value], with_flag: bool) -> Node:
        """It carries the locals that it assigns, then any position. It gives those locals, then any flag."""
        repeated = [tree.target if isinstance(tree, ast.For) else tree.test, *tree.body]
        carried = [name for name in bound_names(repeated) if name in self.scope.plain]
        node = self.add(LOOP, [*(self.variables[name] for name in carried), *cursor[1:]], tree, 0)
        node.attrs = {"_tree": tree, "_carried": carried, "_source": cursor[0] if cursor else None}
        outer, variables, assigned = self.block, self.variables, self.assigned - unbound_names(repeated)
        self.block = Block([Value(node, name) for name in carried + ["position"] * bool(cursor)])
        node.blocks.append(self.block)
        self.variables = variables | dict(zip(carried, self.block.params, strict=False))
        self.assigned = set(assigned)
        self._loops.append(_OpenLoop(node, carried, [], with_flag))
        self._iteration(tree, cursor)
        self._loops.pop()
        self.block, self.assigned = outer, assigned
        self.variables = variables | {name: node.add_output(name) for name in carried}
        if with_flag:
            node.add_output("completed")
        return node

    def _iteration(self, tree: Loop, cursor: list[Value]) -> None:
        def stop() -> None:
            self._leave(BREAK, tree, completed=True)

        if isinstance(tree, ast.For):
            position = self.block.params[-1]
            step = self.value(iteration.STEP, [cursor[0], position], tree.iter)
            self.branch(self.value(iteration.MORE, [step], tree.iter), tree, lambda: None, stop)
            item, following = self.add(
                iteration.ITEM, [step, position], tree.iter, 2, _keeps=cursor[:1]
            ).outputs
            self._loops[-1].position.append(following)
            self._assign(tree.target, item)
        elif not (isinstance(tree.test, ast.Constant) and tree.test.value):
            self.branch(self.condition(tree.test, tree), tree, lambda: None, stop)
        self.statements(tree.body)
        if not self.ended:
            self._leave(CONTINUE, tree)
