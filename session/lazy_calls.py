"""When `map`, `filter`, `zip`, `islice`, `takewhile` and `next` give way to `lazy_library.py`.

But for `next`, that is only where a loop is all that will ever see the result.
"""

from __future__ import annotations

import ast
import ctypes
import gc
from collections.abc import Sequence
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from ..compiler.ops.generators import is_lazy, machine_function
from ..compiler.parsing import parse

FILENAME = "<lazy builtins>"


@cache
def library() -> tuple[CodeType, ast.Module, dict[str, Any]]:
    tree = parse(Path(__file__).with_name("lazy_library.py").read_text(encoding="utf-8"))
    code, namespace = compile(tree, FILENAME, "exec", dont_inherit=True), {"__name__": "builtins"}
    exec(code, namespace)
    return code, tree, namespace


def restatement(operands: Sequence[Any], consumers: Sequence[Any] | None) -> Any:
    """The function to run in place of a call, if one would let more be inlined.

    `consumers` are the callees that its result passes on its way to a loop, or None if it goes elsewhere.
    """
    callee, *arguments = operands
    if callee is not next and (consumers is None or not all(map(is_lazy, (callee, *consumers)))):
        return None
    calls = callee in (map, filter, takewhile) and [*map(type, arguments[:1])] == [FunctionType]
    if calls or any(map(machine_function, arguments)):
        return library()[2].get(f"{callee.__name__}_{len(arguments)}")
    return None


def _counts_of(sliced: Any) -> tuple[int, ...]:
    """The next position to give, the stop, the step and the position reached."""
    return tuple((ctypes.c_ssize_t * 4).from_address(id(sliced) + object.__basicsize__ + 8))


def taken_apart(thing: Any) -> tuple[Any, list[Any]] | None:
    """For a lazy builtin that is under way: a generator function that would carry on, and its arguments."""
    cls = type(thing)
    if cls is islice and _counts_of(islice((), 2, 7, 3)) == (2, 7, 3, 0):
        following, stop, step, reached = _counts_of(thing)
        parts = [part for part in gc.get_referents(thing) if part is not islice] + [stop - reached]
        parts = parts if stop >= 0 and step == 1 and following == reached else []
    elif cls is map or cls is filter or cls is zip:
        _, arguments, *is_strict = thing.__reduce__()
        parts = (
            list(arguments) if not is_strict and (cls is zip or type(arguments[0]) is FunctionType) else []
        )
    else:
        return None
    return (library()[2][f"_{cls.__name__}"], parts) if len(parts) == 2 else None
