"""Constants and attributes as text, and back again. Reading never runs any of the text."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from typing import Any

from .types import UNBOUND_VALUE

#: Decimal conversion of longer integers is slow, and CPython may refuse it.
_MAX_DECIMAL_BITS = 1024
_NAMED = {"unbound": UNBOUND_VALUE, "nan": math.nan, "inf": math.inf}
_BUILT: dict[str, Callable[..., Any]] = {"complex": complex, "slice": slice, "range": range}


def _by_class(thing: Any) -> str:
    return f"<{(thing if type(thing) is type else type(thing)).__name__}>"


def write_literal(thing: Any, other: Callable[[Any], str] = _by_class) -> str:
    """`other` spells whatever has no literal. No `__repr__` of the user's is called."""

    def several(*items: Any) -> str:
        return ", ".join(write_literal(item, other) for item in items)

    cls = type(thing)
    if thing is ...:
        return "..."
    if cls is int and thing.bit_length() > _MAX_DECIMAL_BITS:
        return hex(thing)
    if thing is None or thing is UNBOUND_VALUE or cls in (bool, int, float, str, bytes):
        return repr(thing)
    if cls is complex:
        imaginary = repr(thing.real) == "0.0" and repr(thing.imag)[0].isdigit()
        return repr(thing) if imaginary else f"complex({several(thing.real, thing.imag)})"
    if cls is tuple:
        return f"({several(*thing)}{',' * (len(thing) == 1)})"
    if cls is slice or cls is range:
        return f"{cls.__name__}({several(thing.start, thing.stop, thing.step)})"
    return other(thing)


def read_literal(tree: ast.expr, held: Sequence[Any] = ()) -> Any:
    """The inverse of `write_literal`. `held(n, ...)` stands for item `n` of `held`."""
    match tree:
        case ast.Constant():
            return tree.value
        case ast.Name(id=name) if name in _NAMED:
            return _NAMED[name]
        case ast.UnaryOp(op=ast.USub()):
            return -read_literal(tree.operand, held)
        case ast.Tuple():
            return tuple(read_literal(item, held) for item in tree.elts)
        case ast.Call(func=ast.Name(id="held"), args=[ast.Constant(value=int(position)), *_]):
            return held[position]
        case ast.Call(func=ast.Name(id=name)) if name in _BUILT:
            return _BUILT[name](*(read_literal(item, held) for item in tree.args))
    raise ValueError(f"not a literal: {ast.unparse(tree)}")
