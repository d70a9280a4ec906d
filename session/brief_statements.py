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
_STRAIGHT = bytes(code for code in range(256) if code not in _REPEATS)
_MOVE_NAMES = (
    "CACHE",
    "RESUME",
    "NOP",
    "LOAD_CONST",
    "LOAD_NAME",
    "STORE_NAME",
    "RETURN_VALUE",
    "RETURN_CONST",
)
_MOVES = bytes(code for name, code in dis.opmap.items() if name in _MOVE_NAMES)
#: The addresses of classes that never die. Those of other numbers are added as they are met.
_SIMPLE = set(map(id, (type(None), bool, int, float, str, BuiltinFunctionType)))
_LIBRARIES = ("math", "cmath", "random", "numpy", "matplotlib.pyplot")


def _trip_count(items: ast.expr, namespace: dict[str, Any]) -> int | None:
    if type(items) is not ast.Call or getattr(items.func, "id", "") != "range" or items.keywords:
        return None
    if "range" in namespace or vars(builtins).get("range") is not range or not 0 < len(items.args) < 3:
        return None
    count = 0
    for bound in items.args:
        value = namespace.get(bound.id) if type(bound) is ast.Name else getattr(bound, "value", None)
        if type(value) is not int:
            return None
        count = value - count  # The stop, less any start.
    return count


def _is_simple(thing: Any) -> bool:
    cls = type(thing)
    if id(cls) in _SIMPLE:
        return True
    if cls is ModuleType:
        return vars(thing).get("__name__") in _LIBRARIES
    if cls is array_class():
        return bool(thing.size < _MAX_ELEMENTS and not thing.dtype.hasobject)
    if cls is FunctionType or not isinstance(atom_of(thing, 0), Number):
        return False
    _SIMPLE.add(id(cls))
    return True


def _size(code: CodeType, namespace: dict[str, Any], allowed: float, callers: tuple[CodeType, ...]) -> float:
    """Bytes of bytecode with that of its callees, or more than `allowed` if that cannot be bounded."""
    size = len(code.co_code) if MAKERS.isdisjoint(code.co_names) else allowed + 1
    for name in code.co_names:
        thing = namespace.get(name)
        if id(type(thing)) in _SIMPLE or (type(thing) is not FunctionType and _is_simple(thing)):
            continue
        if size > allowed or type(thing) is not FunctionType or thing.__globals__ is not namespace:
            return allowed + 1
        inner = thing.__code__
        is_straight = not inner.co_code[::2].translate(None, _STRAIGHT) and inner not in callers
        if not is_straight or thing.__closure__ or thing.__kwdefaults__:
            return allowed + 1
        if thing.__defaults__ and not all(map(_is_simple, thing.__defaults__)):
            return allowed + 1
        size += _size(inner, namespace, allowed - size, (*callers, inner))
    return size


def _is_brief_loop(loop: ast.For, code: CodeType, namespace: dict[str, Any]) -> bool:
    count = _trip_count(loop.iter, namespace)
    # Two are its own `GET_ITER` and backward jump.
    if count is None or len(code.co_code[::2].translate(None, _STRAIGHT)) > 2:
        return False
    allowed = _MAX_WORK / max(count, 200)
    return _size(code, namespace, allowed, ()) <= allowed


def is_brief(tree: ast.mod, code: CodeType, namespace: dict[str, Any], ours: set[str]) -> bool:
    """`ours` has the names of the functions and methods of cells."""
    if type(body := getattr(tree, "body", None)) is list:
        if len(body) != 1:
            return False
        if type(body[0]) is ast.For and type(tree) is ast.Module:
            return _is_brief_loop(body[0], code, namespace)
        if "body" in body[0]._fields:
            return False
    if not (steps := code.co_code[::2].translate(None, _MOVES)):
        return True
    if steps.translate(None, _STRAIGHT) or not ours.isdisjoint(code.co_names):
        return False
    return all(map(_is_simple, map(namespace.get, code.co_names)))
