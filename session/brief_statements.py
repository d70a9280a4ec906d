"""Tells from its text that a top-level statement will be over too soon to compile, so it is not instrumented.

Instrumenting takes as long as thousands of simple iterations. A wrong guess here costs only speed.
"""

from __future__ import annotations

import ast
import builtins
import dis
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from ..compiler.ir.types import Number, atom_of
from .foresight import MAKERS, array_class

#: Iterations times bytes of bytecode. That is some 2 ms on numbers, and 20 ms on small arrays.
_MAX_WORK = 500_000
_MAX_ELEMENTS = 64
_REPEATS = frozenset(
    code
    for name, code in dis.opmap.items()
    if name in ("GET_ITER", "MAKE_FUNCTION", "IMPORT_NAME") or "BACKWARD" in name
)
_SIMPLE = (type(None), int, str, BuiltinFunctionType)
_LIBRARIES = ("math", "cmath", "random", "numpy", "matplotlib.pyplot")


def _trip_count(loop: ast.For, namespace: dict[str, Any]) -> int | None:
    match loop.iter:
        case ast.Call(ast.Name("range"), [*bounds], []) if "range" not in namespace:
            given: list[Any] = [
                namespace.get(bound.id) if isinstance(bound, ast.Name) else getattr(bound, "value", None)
                for bound in bounds
            ]
            if 0 < len(given) < 3 and all(type(bound) is int for bound in given):
                return given[-1] - given[0] * (len(given) - 1)
    return None


def _is_simple(thing: Any) -> bool:
    cls = type(thing)
    if cls is ModuleType:
        return vars(thing).get("__name__") in _LIBRARIES
    if cls is array_class():
        return bool(thing.size < _MAX_ELEMENTS and not thing.dtype.hasobject)
    return any(cls is simple for simple in _SIMPLE) or isinstance(atom_of(thing, 0), Number)


def _size(code: CodeType, namespace: dict[str, Any], allowed: float, callers: tuple[CodeType, ...]) -> float:
    """Bytes of bytecode with that of its callees, or more than `allowed` if that cannot be bounded."""
    size = len(code.co_code) if MAKERS.isdisjoint(code.co_names) else allowed + 1
    for name in code.co_names:
        thing = namespace.get(name)
        if size > allowed or _is_simple(thing):
            continue
        if type(thing) is not FunctionType or thing.__globals__ is not namespace:
            return allowed + 1
        inner = thing.__code__
        is_straight = _REPEATS.isdisjoint(inner.co_code[::2]) and inner not in callers
        if not is_straight or thing.__closure__ or thing.__kwdefaults__:
            return allowed + 1
        if not all(map(_is_simple, thing.__defaults__ or ())):
            return allowed + 1
        size += _size(inner, namespace, allowed - size, (*callers, inner))
    return size


def is_brief_loop(tree: ast.mod, code: CodeType, namespace: dict[str, Any]) -> bool:
    loop = tree.body[0] if isinstance(tree, ast.Module) and len(tree.body) == 1 else None
    if not isinstance(loop, ast.For) or (count := _trip_count(loop, namespace)) is None:
        return False
    # Its own `GET_ITER` and backward jump.
    if sum(map(_REPEATS.__contains__, code.co_code[::2])) > 2 or vars(builtins).get("range") is not range:
        return False
    allowed = _MAX_WORK / max(count, 200)
    return _size(code, namespace, allowed, ()) <= allowed


def has_only_simple_names(tree: ast.mod, code: CodeType, namespace: dict[str, Any], ours: set[str]) -> bool:
    """For one statement with no loop. `ours` has the names of the functions and methods of cells."""
    body = getattr(tree, "body", None)
    is_lone = type(body) is not list or (len(body) == 1 and not hasattr(body[0], "body"))
    if not is_lone or not _REPEATS.isdisjoint(code.co_code[::2]) or not ours.isdisjoint(code.co_names):
        return False
    return all(map(_is_simple, map(namespace.get, code.co_names)))
