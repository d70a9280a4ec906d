"""Forecasts NumPy's time for some statements, by following shapes through them and the cells' functions.

It reads the syntax because lowering costs too much for code that may have nothing to gain. It runs no
user code, and a wrong forecast costs only time.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from ..compiler.frontend.scope import Scope, statements_of
from ..compiler.ops import library
from ..compiler.passes.link import UNKNOWN, contents_of
from . import tiering
from .foresight import attribute_of, item_of

#: Expressions that one survey looks at, which bounds its time.
_PATIENCE = 1500
_VIEWS = frozenset(("ravel", "reshape", "squeeze", "swapaxes", "transpose", "view"))
_REDUCTIONS = frozenset(("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"))


class Forecast(NamedTuple):
    #: How many statements, from the first, may be worth one region.
    statements: int = 0
    #: Their operations on whole arrays, and NumPy's time for those.
    passes: int = 0
    seconds: float = 0.0
    #: Their expressions, which are about as many as a graph's nodes.
    size: int = 0

    def is_promising(self, mode: str, share_saved: float = 1.0) -> bool:
        if mode != "auto":
            return self.passes > 0
        return self.passes > 1 and share_saved * self.seconds > 1.5 * tiering.ENTRY_SECONDS


class _NotStraight(Exception):
    """A loop or a recursion. Those need a profile, and get regions of their own."""


class Survey:
    def __init__(self, namespace: dict[str, Any], scope_of: Callable[[Any], Scope | None]) -> None:
        self._namespace, self._scope_of, self._numpy = namespace, scope_of, sys.modules["numpy"]
        self._dispatcher = sys.modules["numpy._core._multiarray_umath"]._ArrayFunctionDispatcher
        self._passes, self._seconds = 0, 0.0
        self._steps, self._calls_host = 0, False
        self._open: list[Scope] = []

    def forecast(self, trees: Sequence[ast.stmt], variables: dict[str, Any]) -> Forecast:
        """It stops at a call on the host, after which a new stretch can start from real values."""
        found = Forecast()
        for position, tree in enumerate(trees):
            try:
                self._block([tree], variables)
            except (_NotStraight, RecursionError):
                break
            if not self._passes or (self._calls_host and position):
                break
            if self._passes > found.passes or isinstance(tree, ast.Return):
                found = Forecast(position + 1, self._passes, self._seconds, self._steps)
            if self._calls_host:
                break
        return found

    def _block(self, trees: Sequence[ast.stmt], variables: dict[str, Any]) -> Any:
        result = UNKNOWN
        for tree in trees:
            match tree:
                case ast.Assign():
                    value = self._value(tree.value, variables)
                    for target in tree.targets:
                        self._bind(target, value, variables)
                case ast.AnnAssign(value=ast.expr() as given):
                    self._bind(tree.target, self._value(given, variables), variables)
                case ast.AugAssign():
                    self._combine([self._value(part, variables) for part in (tree.target, tree.value)])
                case ast.Expr():
                    self._value(tree.value, variables)
                case ast.Return(value=ast.expr() as given):
                    result = self._value(given, variables)
                case ast.If():
                    # Neither arm need run, so the host calls in them decide nothing.
                    before = self._calls_host
                    arms = [self._block(arm, variables) for arm in (tree.body, tree.orelse)]
                    result = next((arm for arm in arms if arm is not UNKNOWN), result)
                    self._calls_host = before
                case ast.For() | ast.While():
                    raise _NotStraight
        return result

    def _bind(self, target: ast.expr, value: Any, variables: dict[str, Any]) -> None:
        if isinstance(target, ast.Name):
            variables[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for position, part in enumerate(target.elts):
                self._bind(part, item_of(value, position), variables)
        elif isinstance(target, ast.Subscript) and self._is_array(value):
            self._combine([value])

    def _value(self, tree: ast.expr | None, variables: dict[str, Any]) -> Any:
        """The object itself if it exists already, an array of the same shape, or `UNKNOWN`."""
        self._steps += 1
        if self._steps > _PATIENCE:
            raise _NotStraight
        match tree:
            case None:
                return None
            case ast.Constant():
                return tree.value
            case ast.Name(name):
                if name in variables:
                    return variables[name]
                namespace = self._open[-1].namespace if self._open else self._namespace
                return namespace.get(name, vars(builtins).get(name, UNKNOWN))
            case ast.Attribute():
                return attribute_of(self._value(tree.value, variables), tree.attr)
            case ast.Subscript():
                return self._subscript(self._value(tree.value, variables), self._value(tree.slice, variables))
            case ast.Slice():
                bounds = (self._value(part, variables) for part in (tree.lower, tree.upper, tree.step))
                return slice(*(bound if type(bound) is int else None for bound in bounds))
            case ast.Tuple() | ast.List():
                return tuple(self._value(item, variables) for item in tree.elts)
            case ast.BinOp():
                operands = [self._value(tree.left, variables), self._value(tree.right, variables)]
                return self._product(*operands) if type(tree.op) is ast.MatMult else self._combine(operands)
            case ast.UnaryOp():
                operand = self._value(tree.operand, variables)
                negated = type(operand) is int and type(tree.op) is ast.USub
                return -operand if negated else self._combine([operand])
            case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
                return UNKNOWN
            case ast.Compare():
                return self._combine(
                    [self._value(part, variables) for part in (tree.left, *tree.comparators)]
                )
            case ast.IfExp():
                arms = [self._value(arm, variables) for arm in (tree.body, tree.orelse)]
                return next(filter(self._is_array, arms), UNKNOWN)
            case ast.Call():
                return self._call(tree, variables)
        return UNKNOWN

    def _is_array(self, thing: Any) -> bool:
        return type(thing) is self._numpy.ndarray

    def _is_numpys(self, callee: Any) -> bool:
        """The registry knows which have native forms, but its array ops are slow to load."""
        if type(callee) is FunctionType:
            return str(callee.__globals__.get("__name__")).startswith("numpy.")
        return type(callee) is self._numpy.ufunc or type(callee) is self._dispatcher or callee is abs

    def _shaped(self, shape: tuple[int, ...]) -> Any:
        """An array whose elements take no room."""
        return self._numpy.empty(shape, []) if shape else UNKNOWN

    def _combine(self, operands: list[Any]) -> Any:
        if not (arrays := list(filter(self._is_array, operands))):
            return UNKNOWN
        try:
            result = self._shaped(self._numpy.broadcast(*arrays).shape) if arrays[1:] else arrays[0]
        except (ValueError, RuntimeError):
            result = arrays[0]
        self._passes += 1
        self._seconds += tiering.pass_seconds(getattr(result, "size", 0))
        return result

    def _product(self, left: Any, right: Any) -> Any:
        if not self._is_array(left) or not self._is_array(right):
            return UNKNOWN
        return self._shaped(left.shape[:-1] + right.shape[1:][-1:])

    def _subscript(self, container: Any, index: Any) -> Any:
        if not self._is_array(container):
            return item_of(container, index)
        parts = index if type(index) is tuple else (index,)
        if selectors := list(filter(self._is_array, parts)):
            return selectors[0] if selectors[0].size < container.size else container
        basic = [part if part is None or part is ... or type(part) is slice else 0 for part in parts]
        if any(type(part) is slice and not _has_plain_bounds(part) for part in basic):
            return container
        try:
            return self._shaped(self._numpy.empty(container.shape, [])[tuple(basic)].shape)
        except (IndexError, ValueError):
            return UNKNOWN

    def _call(self, tree: ast.Call, variables: dict[str, Any]) -> Any:
        name, owner = "", UNKNOWN
        if isinstance(tree.func, ast.Attribute):
            name, owner = tree.func.attr, self._value(tree.func.value, variables)
        callee = attribute_of(owner, name) if name else self._value(tree.func, variables)
        arguments = [self._value(argument, variables) for argument in tree.args]
        keywords = {keyword.arg or "": self._value(keyword.value, variables) for keyword in tree.keywords}
        if type(callee) is FunctionType and (scope := self._scope_of(callee)):
            return self._enter(scope, callee, arguments, keywords)
        if callee is len:
            return UNKNOWN
        if self._is_array(owner):
            arguments = [owner, *arguments]
        elif not self._is_numpys(callee):
            self._calls_host |= callee is not UNKNOWN and library.identify(callee) is None
            return UNKNOWN
        if name in _VIEWS:
            return next(filter(self._is_array, arguments), UNKNOWN)
        result = self._combine([*arguments, *keywords.values()])
        return UNKNOWN if name in _REDUCTIONS and len(arguments) + len(keywords) == 1 else result

    def _enter(
        self, scope: Scope, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        if scope in self._open:
            raise _NotStraight
        assert scope.function is not None
        variables = dict.fromkeys(scope.variables, UNKNOWN)
        variables.update(zip(scope.free, map(contents_of, function.__closure__ or ()), strict=True))
        variables.update(zip(scope.parameters, arguments, strict=False), **keywords)
        self._open.append(scope)
        result = self._block(statements_of(scope.function), variables)
        self._open.pop()
        return result


def _has_plain_bounds(part: slice) -> bool:
    return all(bound is None or type(bound) is int for bound in (part.start, part.stop, part.step))
