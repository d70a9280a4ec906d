"""Finds the comprehensions, and the calls of consumers, that can be written as functions of loops."""

from __future__ import annotations

import ast
import dis
import inspect
import itertools
import re
from types import CodeType, FunctionType, GeneratorType
from typing import Any, cast

from . import consumers, means
from .comprehensions import Comprehension, meaning_of, own_parts, placed, targets_of
from .consumers import Helpers
from .scope import Scope, has_star, in_frame, needs_real_frame, statements_of

_TAKING_KEYWORD: dict[str, list[Any]] = {"default": [min, max], "start": [sum]}
_NATIVE_ITERATORS = (
    zip,
    enumerate,
    reversed,
    itertools.combinations,
    itertools.permutations,
    itertools.product,
)
#: A call with no arguments but an iterator, whose result is returned.
_CALL_AND_RETURN = re.compile(
    re.escape(bytes([dis.opmap["CALL"]])) + b"\0+" + re.escape(bytes([dis.opmap["RETURN_VALUE"]]))
)
#: These builtins have native forms. Any other would make each key a crossing.
_NATIVE_KEYS = (abs, len, sum, min, max)


def comprehension_at(tree: ast.AST, scope: Scope) -> Comprehension | None:
    if tree not in scope.comprehensions:
        scope.comprehensions[tree] = _recognise(tree, scope)
    found: Comprehension | None = scope.comprehensions[tree]
    return found


def generator_at(tree: ast.GeneratorExp, scope: Scope) -> Comprehension | None:
    """For one whose consumer is not written around it."""
    if (key := tree.generators[0]) not in scope.comprehensions:
        found = Comprehension(tree, tree, scope, None)
        is_possible = _can_be_a_function(found) and set(found.captured) <= set(scope.cells)
        scope.comprehensions[key] = found if is_possible else None
    known: Comprehension | None = scope.comprehensions[key]
    return known


def spread_at(starred: ast.Starred, call: ast.Call, scope: Scope) -> ast.expr:
    """What to spread for a call's last argument: for a lazy one, a `list(...)` that graphs can inline."""
    if starred not in scope.comprehensions:
        gathering = placed("H.list(0)", call, ".", outside=False)[0].value
        gathering.args = [starred.value]
        found = comprehension_at(gathering, scope)
        is_lazy = found and not found.only_builtins and not isinstance(starred.value, ast.Name)
        scope.comprehensions[starred] = found if is_lazy else None
    known: Comprehension | None = scope.comprehensions[starred]
    return starred.value if known is None else cast("ast.expr", known.tree)


def _is_at_hand(tree: ast.expr) -> bool:
    """Whether evaluating it does nothing, so that it may come before the start of a loop."""
    is_display = isinstance(tree, ast.List | ast.Tuple) and all(map(_is_at_hand, tree.elts))
    is_signed = isinstance(tree, ast.UnaryOp) and type(getattr(tree.operand, "value", "")) is int
    return is_display or is_signed or isinstance(tree, ast.Constant | ast.Name)


def _consumer_of(call: ast.AST, scope: Scope) -> tuple[Any] | None:
    """The consumer, in a tuple. That holds None for `"".join`, where there is nothing to look up."""
    match call:
        case ast.Call(ast.Attribute(ast.Constant(str()), "join"), [ast.GeneratorExp()], []):
            return (None,)
        case ast.Call(callee, [ast.GeneratorExp()], []) if means.is_mean(meant := meaning_of(callee, scope)):
            Helpers.mean = Helpers.mean or meant
            return (meant,) if meant is Helpers.mean else None
        case ast.Call(callee, [ast.GeneratorExp() | ast.Call() | ast.Name() as items], []):
            meant, candidates = meaning_of(callee, scope), list(consumers.STEPS)
            if (meant is next and type(items) is not ast.GeneratorExp) or (
                meant is dict and not _gives_pairs(items, scope)
            ):
                return None
        case ast.Call(callee, [ast.GeneratorExp(), option], []) if _is_at_hand(option):
            meant, candidates = meaning_of(callee, scope), [next, sum]
        case ast.Call(callee, [ast.GeneratorExp()], [ast.keyword(str(name), option)]) if _is_at_hand(option):
            meant, candidates = meaning_of(callee, scope), _TAKING_KEYWORD.get(name, [])
        case _:
            return None
    return next(((known,) for known in candidates if known is meant and known in consumers.STEPS), None)


def _gives_pairs(items: ast.expr, scope: Scope) -> bool:
    match items:
        case ast.GeneratorExp(ast.Tuple(parts)):
            return len(parts) == 2 and not has_star(parts)
        case ast.Call(callee, parts) if not has_star(parts):
            return meaning_of(callee, scope) is enumerate or (
                meaning_of(callee, scope) is zip and len(parts) == 2
            )
    return False


def _makes_generators(callee: Any) -> bool:
    """A guess, for a function that returns a generator expression."""
    if type(callee) is not FunctionType:
        return False
    code = callee.__code__
    has_one = any(type(const) is CodeType and const.co_name == "<genexpr>" for const in code.co_consts)
    return inspect.isgeneratorfunction(callee) or (has_one and bool(_CALL_AND_RETURN.search(code.co_code)))


def _holds_generator(name: ast.Name, scope: Scope) -> bool:
    """A guess, by what the name has now or is assigned in this function."""
    nodes = in_frame(statements_of(scope.function)) if scope.function else ()
    values = [n.value for n in nodes if type(n) is ast.Assign and getattr(n.targets[0], "id", "") == name.id]
    return type(meaning_of(name, scope)) is GeneratorType or any(
        type(value) is ast.GeneratorExp
        or (type(value) is ast.Call and _makes_generators(meaning_of(value.func, scope)))
        for value in values
    )


def _over_call(tree: ast.Call, scope: Scope, consumer: Any) -> Comprehension | None:
    """A consumer of a call that makes an iterator. On CPython no frame is between the two."""
    source: Any = tree.args[0]
    callee, items, adapter = meaning_of(source.func, scope), source, None
    wraps = any(callee is known for known in _NATIVE_ITERATORS)
    if callee is map or callee is filter:
        if len(source.args) != 2 or source.keywords or has_star(source.args):
            return None
        (function, items), adapter = source.args, callee
        if isinstance(function, ast.Constant) and function.value is None:
            return None
    elif not wraps and not _makes_generators(callee):
        return None
    return Comprehension(tree, _over(items, tree), scope, consumer, adapter, only_builtins=wraps)


def _over(items: ast.expr, call: ast.Call) -> Any:
    inner = placed("(_6 for _6 in 0)", call, ".", outside=True)[0].value
    inner.generators[0].iter = items
    return inner


def _by_key(call: ast.Call, scope: Scope) -> Comprehension | None:
    """`min`, `max` or `sorted` with a `key`, and perhaps a literal `reverse`."""
    meant, options = meaning_of(call.func, scope), {keyword.arg: keyword.value for keyword in call.keywords}
    key, backwards = options.pop("key", None), options.pop("reverse", None) if meant is sorted else None
    if options or len(call.args) != 1 or not any(meant is known for known in consumers.BY_KEY):
        return None
    if backwards is not None and type(getattr(backwards, "value", None)) is not bool:
        return None
    if isinstance(call.args[0], ast.Starred | ast.GeneratorExp | ast.Set):
        return None
    match key:
        case ast.Name():
            # A function that is handed to `sorted` by name is compiled on its own, as any callback is.
            named = meaning_of(key, scope)
            is_users = type(named) in (FunctionType, type(None)) and meant is not sorted
            is_foreign = not is_users and not any(named is known for known in _NATIVE_KEYS)
        case ast.Attribute(owner):
            is_foreign = issubclass(type(meaning_of(owner, scope)), type)
        case _:
            is_foreign = not isinstance(key, ast.Lambda)
    if is_foreign:
        return None
    return Comprehension(call, _over(call.args[0], call), scope, meant, only_builtins=True, option=key)


def _recognise(tree: Any, scope: Scope) -> Comprehension | None:
    consumer = (None,) if type(tree) in consumers.DISPLAYS else _consumer_of(tree, scope)
    if consumer is None:
        return _by_key(tree, scope) if isinstance(tree, ast.Call) and tree.keywords else None
    inner = tree.args[0] if isinstance(tree, ast.Call) else tree
    if isinstance(inner, ast.Call):
        return _over_call(tree, scope, *consumer)
    if isinstance(inner, ast.Name):
        return (
            Comprehension(tree, _over(inner, tree), scope, *consumer)
            if _holds_generator(inner, scope)
            else None
        )
    options = [*tree.args[1:], *(named.value for named in tree.keywords)] if inner is not tree else []
    found = Comprehension(tree, inner, scope, consumer[0], option=next(iter(options), None))
    return found if _can_be_a_function(found) else None


def _can_be_a_function(found: Comprehension) -> bool:
    scope = found.outer
    parts, targets = list(own_parts(found.inner)), targets_of(found.inner)
    consumed = {node.args[0] for node in parts if _consumer_of(node, scope)}  # type: ignore[attr-defined]
    for node in parts:
        if isinstance(node, ast.NamedExpr) or getattr(node, "id", "") in ("super", "__class__"):
            return False
        # These could outlive the comprehension, and share its variables.
        if isinstance(node, ast.Lambda | ast.GeneratorExp) and node not in consumed:
            names = {getattr(part, "id", getattr(part, "arg", "")) for part in ast.walk(node)}
            if not targets.isdisjoint(names):
                return False
    unordered = any(isinstance(clause.iter, ast.Set) for clause in found.inner.generators)
    return not unordered and not needs_real_frame([found.inner], in_function=True)
