"""Reads annotations and type comments, for a function that has not run. They are never evaluated.

A hint gives an example of an argument. It shapes only previews: real regions are made for real values.
"""

from __future__ import annotations

import ast
import collections
import inspect
import sys
import textwrap
from types import FunctionType
from typing import Any

from ..compiler.frontend.scope import Function, all_arguments
from ..compiler.ir import types
from ..compiler.passes.link import UNKNOWN
from .codegen import quietly

_SCALARS = {"bool": True, "int": 1, "float": 1.0, "complex": 1j, "str": "a", "bytes": b"a", "none": None}
_COLLECTIONS: dict[str, Any] = {"list": list, "sequence": list, "set": set, "deque": collections.deque}
#: An array's type has its short extents, about which a hint says nothing.
_LONG = 64


def hinted_arguments(function: FunctionType, tree: Function) -> dict[str, Any]:
    written = {arg.arg: arg.annotation for arg in all_arguments(tree.args) if arg.annotation}
    starred = {arg.arg for arg in (tree.args.vararg, tree.args.kwarg) if arg}
    hints = (_type_comments(function) | written).items()
    examples = {name: _example(hint, _rank_of(name, tree)) for name, hint in hints if name not in starred}
    return {name: example for name, example in examples.items() if example is not UNKNOWN}


def _type_comments(function: FunctionType) -> dict[str, ast.expr]:
    try:
        with quietly():
            source = textwrap.dedent(inspect.getsource(function.__code__))
            tree = ast.parse(source, type_comments=True).body[0]
            if not isinstance(tree, ast.FunctionDef):
                return {}
            signature: Any = ast.parse(tree.type_comment or "() -> None", mode="func_type")
    except (OSError, SyntaxError, IndexError):
        return {}
    parameters = sorted(all_arguments(tree.args), key=lambda arg: (arg.lineno, arg.col_offset))
    # A method's comment may leave out the receiver.
    hints = {arg.arg: hint for arg, hint in zip(parameters[::-1], signature.argtypes[::-1], strict=False)}
    return hints | {arg.arg: ast.Constant(arg.type_comment) for arg in parameters if arg.type_comment}


def _rank_of(name: str, tree: Function) -> int:
    """NumPy's own annotations seldom give a rank, so it is taken from how the function indexes the array."""
    uses = (node for node in ast.walk(tree) if isinstance(node, ast.Subscript))
    indices = [node.slice for node in uses if getattr(node.value, "id", "") == name]
    return max((len(index.elts) for index in indices if isinstance(index, ast.Tuple)), default=1)


def _example(hint: ast.expr, rank: int = 1) -> Any:
    match hint:
        case ast.Constant(str(text)):
            try:
                with quietly():
                    return _example(ast.parse(text.strip(), mode="eval").body, rank)
            except (SyntaxError, ValueError):
                return UNKNOWN
        case ast.Constant(None):
            return None
        case ast.BinOp(left, ast.BitOr(), right):
            return _of_form("union", [left, right], rank)
        case ast.Subscript(head, inside):
            return _of_form(_word(head), inside.elts if isinstance(inside, ast.Tuple) else [inside], rank)
    return _SCALARS[_word(hint)] if _word(hint) in _SCALARS else _of_form(_word(hint), [], rank)


def _word(hint: ast.expr) -> str:
    return str(getattr(hint, "attr", getattr(hint, "id", ""))).lower()


def _of_form(word: str, inside: list[ast.expr], rank: int) -> Any:
    if word in ("array", "ndarray"):
        return _array(inside, rank)
    if (dtype := _dtype(word)) is not None:
        return dtype.type(1)
    parts = [_example(part, rank) for part in inside]
    if word in ("optional", "union", "annotated"):
        return next((part for part in parts if part is not None), UNKNOWN)
    known = all(part is not UNKNOWN for part in parts)
    try:
        if word == "tuple":
            return tuple(parts) if parts and known else UNKNOWN
        if word == "dict":
            return dict([parts] if len(parts) == 2 and known else ())
        return _COLLECTIONS[word](parts[:1] * known) if word in _COLLECTIONS else UNKNOWN
    except TypeError:
        return UNKNOWN  # It asks for keys that cannot be hashed.


def _dtype(word: str) -> Any:
    if (numpy := sys.modules.get("numpy")) is None:
        return None
    if word in types.NUMPY_NUMBERS:
        return numpy.dtype(types.NUMPY_NUMBERS[word].char)
    dtype = numpy.dtype(word) if word in numpy.sctypeDict else None
    return dtype if dtype is not None and dtype.char in types.BY_CHAR else None


def _array(inside: list[ast.expr], rank: int) -> Any:
    if (numpy := sys.modules.get("numpy")) is None:
        return UNKNOWN
    match inside:
        case [_, ast.Constant(int(given))]:
            rank = given
        case [_, ast.Subscript(slice=element)]:
            inside = [element]
    dtype = _dtype(_word(inside[0]) if inside else "f64")
    if dtype is None or not 1 <= rank <= 3:
        return UNKNOWN
    return numpy.empty((_LONG,) * rank, dtype)
