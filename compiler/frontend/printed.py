"""Lowers the text that `printer.py` writes. Ordinary syntax goes through the ordinary front end."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Iterable, Sequence
from typing import Any

from ..ir.graph import Block, Graph, Node, SourceRange, Value
from ..ir.literals import read_literal
from ..ir.op import OPS, RETURN, SCOPE, Op
from ..ir.types import UNBOUND_VALUE
from ..parsing import parse
from .lower import Lowering
from .scope import Scope
from .spelling import NAMED_BY_OPERAND, gives_bool

_NOWHERE = SourceRange(1, 0, 1, 0)


def lower_printed(text: str, held: Sequence[Any] = ()) -> Graph:
    """The graph has no types, source ranges or frame snapshots, so it can be compared but not run."""
    function = parse(text).body[0]
    assert isinstance(function, ast.FunctionDef)
    parameters = [argument.arg for argument in function.args.args]
    names = dict.fromkeys([*parameters, *_local_names(function.body, set())])
    lowering = _PrintedLowering(
        Scope(function.name, function.name, function=function, plain=tuple(names)), held
    )
    lowering.block.params = [Value(name=name) for name in parameters]
    lowering.variables = dict.fromkeys(names, lowering.constant(UNBOUND_VALUE, function))
    lowering.variables.update(zip(parameters, lowering.block.params, strict=True))
    lowering.statements(function.body)
    return Graph(function.name, lowering.block, lowering.scope)


def _local_names(statements: list[ast.stmt], declared: set[str]) -> Iterable[str]:
    for statement in statements:
        match statement:
            case ast.Global():
                declared.update(statement.names)
            case ast.Assign(targets=[target]):
                items = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
                bare = (item.value if isinstance(item, ast.Starred) else item for item in items)
                yield from (
                    item.id for item in bare if isinstance(item, ast.Name) and item.id not in declared
                )
            case ast.If():
                yield from _local_names(statement.body + statement.orelse, declared)
            case ast.While() | ast.FunctionDef():
                yield from _local_names(statement.body, declared)


def _intrinsic(tree: ast.expr) -> str:
    """For a call such as `ir.global_.load(...)`, the name of the op; otherwise nothing."""
    if not isinstance(tree, ast.Call):
        return ""
    parts, owner = [], tree.func
    while isinstance(owner, ast.Attribute):
        word = owner.attr.removesuffix("_")
        parts.append(word if keyword.iskeyword(word) else owner.attr)
        owner = owner.value
    return ".".join(reversed(parts)) if isinstance(owner, ast.Name) and owner.id == "ir" else ""


class _PrintedLowering(Lowering):
    def __init__(self, scope: Scope, held: Sequence[Any]) -> None:
        super().__init__(scope)
        self._held = held
        self._nested: dict[str, ast.FunctionDef] = {}
        self._returns_to: Node | None = None

    def add(self, op: Op, inputs: Iterable[Value], at: Any, outputs: int = 1, /, **attrs: Any) -> Node:
        self.block.nodes.append(Node(op, inputs, _NOWHERE, outputs, **attrs))
        return self.block.nodes[-1]

    def load(self, name: str, at: Any) -> Value:
        """The text spells out each check for an unbound variable."""
        return self.variables.get(name) or super().load(name, at)

    def truth(self, value: Value, at: Any) -> Value:
        return value if gives_bool(value) else super().truth(value, at)

    def condition(self, tree: ast.expr, statement: Any) -> Value:
        if isinstance(tree, ast.Call) and _intrinsic(tree) == "known_bool":
            return self.expression(tree.args[0])
        return super().condition(tree, statement)

    def _lower_unaryop(self, tree: ast.UnaryOp) -> Value:
        return self.condition(tree, tree) if isinstance(tree.op, ast.Not) else super()._lower_unaryop(tree)

    def _lower_call(self, tree: ast.Call) -> Value | None:
        if _intrinsic(tree) == "const":
            return self.constant(read_literal(tree.args[0], self._held), tree)
        node = self._special(tree, 1)
        return node.output if node else super()._lower_call(tree)

    def _special(self, tree: ast.expr, outputs: int) -> Node | None:
        """Lower a call on `ir` or of a nested function. Its context says how many results it has."""
        if not isinstance(tree, ast.Call):
            return None
        if isinstance(tree.func, ast.Name) and tree.func.id in self._nested:
            return self._scope(self._nested.pop(tree.func.id), outputs)
        if not (name := _intrinsic(tree)):
            return None
        attrs = {str(named.arg): read_literal(named.value, self._held) for named in tree.keywords}
        if OPS[name] in NAMED_BY_OPERAND and isinstance(tree.args[0], ast.Name):
            attrs.setdefault("name", tree.args[0].id)
        return self.add(OPS[name], list(map(self.expression, tree.args)), tree, outputs, **attrs)

    def _do_expr(self, tree: ast.Expr) -> None:
        if not self._special(tree.value, 0):
            super()._do_expr(tree)

    def _do_assign(self, tree: ast.Assign) -> None:
        (target,) = tree.targets
        if isinstance(target, ast.Tuple) and isinstance(tree.value, ast.Tuple):
            values = list(map(self.expression, tree.value.elts))
        elif isinstance(target, ast.Tuple) and (node := self._special(tree.value, len(target.elts))):
            values = node.outputs
        else:
            self._assign(target, self.expression(tree.value))
            return
        for item, value in zip(target.elts, values, strict=True):
            self._assign(item, value)

    def _do_functiondef(self, tree: ast.FunctionDef) -> None:
        self._nested[tree.name] = tree

    def _scope(self, tree: ast.FunctionDef, outputs: int) -> Node:
        node = self.add(SCOPE, (), tree, outputs)
        outer = self.block, self.variables, self._returns_to
        self.block, self.variables, self._returns_to = Block(), dict(self.variables), node
        node.blocks.append(self.block)
        self.statements(tree.body)
        self.block, self.variables, self._returns_to = outer
        return node

    def _do_return(self, tree: ast.Return) -> None:
        if (scope := self._returns_to) is None:
            super()._do_return(tree)
            return
        parts = [tree.value] if tree.value else []
        if isinstance(tree.value, ast.Tuple) and len(scope.outputs) > 1:
            parts = tree.value.elts
        self.jump(RETURN, list(map(self.expression, parts)), tree, scope)
