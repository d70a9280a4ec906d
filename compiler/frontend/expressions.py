"""Lowering of expressions, in the order that CPython evaluates them."""

from __future__ import annotations
import __future__

import ast
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from ..ir.graph import Node, SourceRange, Value
from ..ops import frame, generators, generic
from .builder import GraphBuilder
from .consumers import HELPERS, Helpers
from .generators import NewGenerator
from .recognition import comprehension_at, generator_at, spread_at
from .scope import bound_names, has_star, is_code_of, unbound_names

#: CPython's bound on the operands of one display.
_MAX_ON_STACK = 30
_DEFERS_ANNOTATIONS = __future__.annotations.compiler_flag


def _is_closed(tree: ast.expr) -> bool:
    """Whether CPython might fold it to a constant."""
    return not any(isinstance(node, ast.Name) and node.id != "__debug__" for node in ast.walk(tree))


def is_built_at_once(tree: ast.Dict | ast.Set) -> bool:
    """Whether the display is as if all its items were evaluated first, and then added in order.

    A long one is built as it goes. A set of constants is copied from a frozen one, whose order may differ.
    """
    if isinstance(tree, ast.Set):
        return len(tree.elts) <= _MAX_ON_STACK and not has_star(tree.elts) and not _is_closed(tree)
    literal = all(isinstance(key, ast.Constant) for key in tree.keys)
    return None not in tree.keys and len(tree.keys) <= (_MAX_ON_STACK if literal else _MAX_ON_STACK // 2)


def at_attribute(tree: ast.expr, attribute: ast.expr) -> SourceRange:
    """CPython reports an attribute, and a call of one, at the line of its name."""
    at = SourceRange.of(tree)
    if isinstance(attribute, ast.Attribute) and (name := SourceRange.of(attribute)).end_line != at.line:
        return at._replace(line=name.end_line, column=max(name.end_column - len(attribute.attr), 0))
    return at


def _annotations_of(tree: ast.Lambda | ast.FunctionDef) -> dict[str, ast.expr]:
    given = tree.args
    arguments = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    found = {arg.arg: arg.annotation for arg in arguments if arg} | {"return": getattr(tree, "returns", None)}
    return {name: note for name, note in found.items() if note}


def _mark_iterated(value: Value, consumers: tuple[Value, ...]) -> None:
    """Tell each call in a nest of them which callees its result passes on its way to a loop."""
    if (call := value.made_by(generic.CALL)) and not value.name:
        call.attrs["_consumers"] = consumers
        for operand in call.inputs[1:]:
            _mark_iterated(operand, (*consumers, call.inputs[0]))


def _hands_on_truth(operand: ast.expr, tester: ast.BoolOp) -> bool:
    """Whether CPython asks a false `a` only once in `(a and b) or c`. 3.11 does so within a line."""
    while isinstance(operand, ast.IfExp):
        operand = operand.orelse
    if not isinstance(operand, ast.BoolOp):
        return False
    return operand.lineno == tester.lineno if sys.version_info < (3, 12) else sys.version_info >= (3, 14)


class ExpressionLowering(GraphBuilder):
    def expression(self, tree: ast.expr) -> Value:
        lower: Callable[[Any], Value | None] | None = getattr(
            self, f"_lower_{type(tree).__name__.lower()}", None
        )
        value = lower(tree) if lower else None
        return value or self.opaque(tree).output

    def opaque(self, tree: ast.expr | ast.stmt, jumps: bool = False, operands: Sequence[Value] = ()) -> Node:
        """One host node. It gives its value, how it ended if it can jump, and the locals it may rebind."""
        bound = bound_names([tree])
        rebinds = tuple(name for name in bound if name in self.scope.plain)
        mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}.union(rebinds)
        reads = [value for name, value in self.variables.items() if name in mentioned]
        text = ast.unparse(tree).strip()
        first_line, *rest = text.splitlines()
        node = self.add(
            frame.OPAQUE, [*operands, *reads], tree, 1 + jumps, source=first_line + (" ..." if rest else "")
        )
        node.attrs |= {"_tree": tree, "_text": text, "_jumps": jumps, "_rebinds": rebinds, "_binds": bound}
        self.variables.update({name: node.add_output(name) for name in rebinds})
        self.assigned -= unbound_names([tree])
        return node

    def _comprehension(self, tree: Any) -> Value | None:
        """It is opaque until its function of loops is inlined, but for what this frame evaluates."""
        found = (generator_at if type(tree) is ast.GeneratorExp else comprehension_at)(tree, self.scope)
        if found is None:
            return None
        items = found.passed(found.operands)[0]
        operands = [(self.iterated if part is items else self.expression)(part) for part in found.operands]
        node = self.opaque(tree, operands=operands)
        node.attrs["_comprehension"] = found
        return node.output

    _lower_listcomp = _lower_setcomp = _lower_dictcomp = _lower_generatorexp = _comprehension

    def _lower_newgenerator(self, tree: NewGenerator) -> Value:
        code = tree.machine.code
        cells = [self.variables[name] for name in code.co_freevars]
        return self.value(generators.NEW, cells, tree, _code=code, _namespace=self.scope.namespace)

    def condition(self, tree: ast.expr, statement: Any) -> Value:
        """Lower `tree` to a bool, testing each operand's truth once."""
        match tree:
            case ast.UnaryOp(op=ast.Not()):
                return self.value(generic.NOT, [self.condition(tree.operand, statement)], tree)
            case ast.BoolOp(values=[first, *rest]):
                tail = rest[0] if len(rest) == 1 else ast.copy_location(ast.BoolOp(tree.op, rest), tree)
                conjunction = isinstance(tree.op, ast.And)
                arms = [lambda: self.condition(tail, statement), lambda: self.constant(not conjunction, tree)]
                return self.choose(self.condition(first, statement), tree, *arms[:: 1 if conjunction else -1])
            case ast.IfExp(test, body, orelse):
                then, otherwise = (partial(self.condition, arm, statement) for arm in (body, orelse))
                return self.choose(self.condition(test, statement), tree, then, otherwise)
            case ast.Compare():
                return self._chain(tree, self.expression(tree.left), 0, as_bool=True)
        # Before 3.12 a failing truth test is reported at the statement.
        return self.truth(self.expression(tree), tree if sys.version_info >= (3, 12) else statement)

    def truth(self, value: Value, at: Any) -> Value:
        if value.node is not None and value.node.op in generic.GIVES_BOOL:
            return value
        return self.value(generic.TRUTH, [value], at)

    def _collection(self, tree: ast.expr) -> Value:
        """Lower what a `for` or an `in` looks through. As in CPython, a list display there is a tuple."""
        if isinstance(tree, ast.List):
            tree = ast.copy_location(ast.Tuple(tree.elts, ast.Load()), tree)
        return self.expression(tree)

    def _searched(self, tree: ast.expr) -> Value:
        """Lower what only an `in` is given. That cannot see a set's order, so the set may be a constant."""
        if isinstance(tree, ast.Set) and _is_closed(tree):
            with suppress(ValueError, TypeError):
                return self.constant(frozenset(ast.literal_eval(tree)), tree)
        return self._collection(tree)

    def iterated(self, tree: ast.expr) -> Value:
        """Lower what only a loop is given."""
        value = self._collection(tree)
        _mark_iterated(value, ())
        return value

    def subscript(self, tree: ast.Subscript) -> tuple[list[Value], bool]:
        """The container and its indices, and whether the indices form a tuple."""
        container = self.expression(tree.value)
        if isinstance(tree.slice, ast.Tuple) and tree.slice.elts and not has_star(tree.slice.elts):
            return [container, *map(self.expression, tree.slice.elts)], True
        return [container, self.expression(tree.slice)], False

    def _lower_constant(self, tree: ast.Constant) -> Value:
        return self.constant(tree.value, tree)

    def _lower_name(self, tree: ast.Name) -> Value:
        return self.constant(__debug__, tree) if tree.id == "__debug__" else self.load(tree.id, tree)

    def _lower_namedexpr(self, tree: ast.NamedExpr) -> Value:
        value = self.expression(tree.value)
        self.store(tree.target.id, value, tree.target)
        return value

    def _lower_binop(self, tree: ast.BinOp) -> Value:
        operands = [self.expression(tree.left), self.expression(tree.right)]
        return self.value(generic.BY_SYNTAX[type(tree.op)], operands, tree)

    def _lower_unaryop(self, tree: ast.UnaryOp) -> Value:
        if isinstance(tree.op, ast.Not):
            return self.value(generic.NOT, [self.truth(self.expression(tree.operand), tree)], tree)
        return self.value(generic.BY_SYNTAX[type(tree.op)], [self.expression(tree.operand)], tree)

    def _lower_boolop(self, tree: ast.BoolOp, position: int = 0) -> Value:
        if position + 1 == len(tree.values):
            return self.expression(tree.values[position])
        value, truth = self._with_truth(tree.values[position], tree)
        arms = [lambda: self._lower_boolop(tree, position + 1), lambda: value]
        return self.choose(truth, tree, *arms[:: 1 if isinstance(tree.op, ast.And) else -1])

    def _with_truth(self, tree: ast.expr, tester: ast.BoolOp) -> Sequence[Value]:
        """An operand of `and` or `or`, and its truth."""
        if not _hands_on_truth(tree, tester):
            value = self.expression(tree)
            return value, self.truth(value, tester)
        if isinstance(tree, ast.BoolOp):
            return self._boolop_with_truth(tree, tester)
        assert isinstance(tree, ast.IfExp)
        return self.branch(
            self.condition(tree.test, tree),
            tree,
            lambda: (value := self.expression(tree.body), self.truth(value, tester)),
            lambda: self._with_truth(tree.orelse, tester),
        )

    def _boolop_with_truth(self, tree: ast.BoolOp, tester: ast.BoolOp, position: int = 0) -> Sequence[Value]:
        if position + 1 == len(tree.values):
            return self._with_truth(tree.values[position], tester)
        value, truth = self._with_truth(tree.values[position], tree)
        conjunction = isinstance(tree.op, ast.And)
        arms = [
            lambda: self._boolop_with_truth(tree, tester, position + 1),
            lambda: (value, self.constant(not conjunction, tree)),
        ]
        return self.branch(truth, tree, *arms[:: 1 if conjunction else -1])

    def _lower_compare(self, tree: ast.Compare) -> Value:
        return self._chain(tree, self.expression(tree.left), 0, as_bool=False)

    def _chain(self, tree: ast.Compare, left: Value, position: int, as_bool: bool) -> Value:
        searched = isinstance(tree.ops[position], ast.In | ast.NotIn) and position + 1 == len(tree.ops)
        right = (self._searched if searched else self.expression)(tree.comparators[position])
        outcome = self.value(generic.BY_SYNTAX[type(tree.ops[position])], [left, right], tree)
        if position + 1 == len(tree.ops):
            return self.truth(outcome, tree) if as_bool else outcome
        return self.choose(
            self.truth(outcome, tree),
            tree,
            lambda: self._chain(tree, right, position + 1, as_bool),
            lambda: self.constant(False, tree) if as_bool else outcome,
        )

    def _lower_ifexp(self, tree: ast.IfExp) -> Value:
        test = self.condition(tree.test, tree)
        return self.choose(
            test, tree, lambda: self.expression(tree.body), lambda: self.expression(tree.orelse)
        )

    def _lower_attribute(self, tree: ast.Attribute) -> Value:
        if isinstance(tree.value, ast.Constant) and tree.value.value == HELPERS:
            return self.constant(getattr(Helpers, tree.attr), tree)
        return self.value(
            generic.GETATTR, [self.expression(tree.value)], at_attribute(tree, tree), name=tree.attr
        )

    def _lower_subscript(self, tree: ast.Subscript) -> Value:
        operands, as_tuple = self.subscript(tree)
        return self.value(generic.GETITEM, operands, tree, as_tuple=as_tuple)

    def _lower_slice(self, tree: ast.Slice) -> Value:
        parts = (tree.lower, tree.upper, tree.step)
        bounds = [self.constant(None, tree) if part is None else self.expression(part) for part in parts]
        return self.value(generic.SLICE, bounds, tree)

    def _lower_tuple(self, tree: ast.Tuple | ast.List) -> Value:
        if has_star(tree.elts):
            items = self._spread_list(tree)
            return (
                items if isinstance(tree, ast.List) else self.call(self.constant(tuple, tree), [items], tree)
            )
        op = generic.TUPLE if isinstance(tree, ast.Tuple) else generic.LIST
        return self.value(op, list(map(self.expression, tree.elts)), tree)

    _lower_list = _lower_tuple

    def call(self, callee: Value, operands: list[Value], at: ast.AST) -> Value:
        return self.value(generic.CALL, [callee, *operands], at, keywords=())

    def _spread_list(self, tree: ast.Tuple | ast.List) -> Value:
        """Each starred operand is listed before the next is evaluated."""
        whole = None
        for item in tree.elts:
            if isinstance(item, ast.Starred):
                part = self.value(generic.LISTED, [self.expression(item.value)], tree)
                whole = part if whole is None else self.value(generic.IN_PLACE[ast.Add], [whole, part], tree)
            elif whole is None:
                whole = self.value(generic.LIST, [self.expression(item)], tree)
            else:
                self._call_method(whole, "append", item, tree)
        assert whole is not None
        return whole

    def _call_method(self, container: Value, name: str, operand: ast.expr, at: ast.expr) -> None:
        given = self.expression(operand)
        self.call(self.value(generic.GETATTR, [container], at, name=name), [given], at)

    def _spread_set(self, tree: ast.Set) -> Value:
        first = next(n for n, item in enumerate(tree.elts) if isinstance(item, ast.Starred))
        leading = list(map(self.expression, tree.elts[:first]))
        made = (
            self.value(generic.SET, leading, tree) if first else self.call(self.constant(set, tree), [], tree)
        )
        for item in tree.elts[first:]:
            name, operand = ("update", item.value) if isinstance(item, ast.Starred) else ("add", item)
            self._call_method(made, name, operand, tree)
        return made

    def _lower_set(self, tree: ast.Set) -> Value | None:
        if has_star(tree.elts) and len(tree.elts) <= _MAX_ON_STACK:
            return self._spread_set(tree)
        if not is_built_at_once(tree):
            return None
        return self.value(generic.SET, list(map(self.expression, tree.elts)), tree)

    def _lower_dict(self, tree: ast.Dict) -> Value | None:
        if not is_built_at_once(tree):
            return None
        parts = [part for pair in zip(tree.keys, tree.values, strict=True) for part in pair if part]
        return self.value(generic.DICT, list(map(self.expression, parts)), tree)

    def _lower_call(self, tree: ast.Call) -> Value | None:
        if len(tree.args) in (1, 2) and (consumed := self._comprehension(tree)):
            return consumed
        first = next((n for n, arg in enumerate(tree.args) if isinstance(arg, ast.Starred)), len(tree.args))
        marks = [generic.ITEMS if isinstance(a, ast.Starred) else generic.UNNAMED for a in tree.args[first:]]
        keywords = (*marks, *(keyword.arg or generic.NAMED for keyword in tree.keywords))
        parts = [arg.value if isinstance(arg, ast.Starred) else arg for arg in tree.args]
        parts += [keyword.value for keyword in tree.keywords]
        if not self._can_spread_last(tree, parts[first:], keywords):
            return None
        if tree.args and isinstance(tree.args[-1], ast.Starred) and not tree.keywords:
            parts[-1] = spread_at(tree.args[-1], tree, self.scope)
        operands = [self.expression(part) for part in (tree.func, *parts)]
        if operands[0].constant is Helpers.iter:
            _mark_iterated(operands[1], ())
        return self.value(generic.CALL, operands, at_attribute(tree, tree.func), keywords=keywords)

    def _can_spread_last(self, call: ast.Call, parts: list[ast.expr], marks: Sequence[str]) -> bool:
        """CPython spreads each operand before it evaluates the next, except for a lone `*`."""
        spread = (generic.NAMED,) if len(call.args) == 1 else (generic.NAMED, generic.ITEMS)
        first = next((n for n, mark in enumerate(marks) if mark in spread), len(marks))
        return all(
            isinstance(part, ast.Constant) or (isinstance(part, ast.Name) and part.id in self.assigned)
            for part in parts[first + 1 :]
        )

    def _lower_joinedstr(self, tree: ast.JoinedStr) -> Value:
        return self.value(generic.JOIN, list(map(self.expression, tree.values)), tree)

    def _lower_formattedvalue(self, tree: ast.FormattedValue) -> Value:
        operands = [self.expression(part) for part in (tree.value, tree.format_spec) if part is not None]
        conversion = chr(tree.conversion) if tree.conversion > 0 else ""
        return self.value(generic.FORMAT, operands, tree, conversion=conversion)

    def _lower_lambda(self, tree: ast.Lambda) -> Value | None:
        code = self.code_of(tree)
        return None if code is None else self.function(tree, code, ast.unparse(tree))

    def code_of(self, tree: ast.Lambda | ast.FunctionDef) -> CodeType | None:
        """None unless its code, defaults, closure and evaluated annotations are all that it is made of."""
        codes = [code for code in self.scope.children if is_code_of(code, tree)]
        is_deferred = self.scope.future & _DEFERS_ANNOTATIONS or sys.version_info >= (3, 14)
        notes = _annotations_of(tree).values()
        if notes and (is_deferred or tree.args.posonlyargs or has_star([*notes])):
            return None
        is_plain = not (any(tree.args.kw_defaults) or getattr(tree, "type_params", None))
        return codes[0] if is_plain and len(codes) == 1 else None

    def function(self, tree: ast.Lambda | ast.FunctionDef, code: CodeType, source: str) -> Value:
        defaults = list(map(self.expression, tree.args.defaults))
        cells = [self.variables[name] for name in code.co_freevars]
        attrs = {"_code": code, "_namespace": self.scope.namespace, "defaults": len(defaults)}
        notes = [
            (self.constant(name, tree), self.expression(note)) for name, note in _annotations_of(tree).items()
        ]
        made = self.value(frame.FUNCTION, defaults + cells, tree, source=source, **attrs)
        if notes:
            table = self.value(generic.DICT, [part for pair in notes for part in pair], tree)
            self.add(generic.SETATTR, [table, made], tree, 0, name="__annotations__")
        return made
