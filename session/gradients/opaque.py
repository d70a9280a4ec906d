"""Calls that a tape cannot see into. What they make of its values is refused if its adjoint is needed."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...compiler.gradients.flat import STREAMS
from ...compiler.gradients.parts import is_parameter
from ..codegen import descendants
from ..errors import NotDifferentiableError
from ..user_files import is_users_module
from . import backward, memory
from .sources import is_users_class, is_users_code
from .structure import is_plain_class
from .tape import Tape, recording, tapes_with

#: These can hold no float, or change only by steps.
INERT = (int, type(None), range, slice, type(...), np.integer, np.bool_, np.dtype, np.ufunc)
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
#: How far a library's object is looked into. What it was handed under a tape has been noted already.
_LIBRARY_DEPTH = 4
_UNLIMITED = 1 << 30


def _is_transparent(thing: Any) -> bool:
    """Whether all that it holds can be found, so that it need not be distrusted as a whole."""
    kinds = (*_CONTAINERS, *STREAMS, FunctionType, MethodType, BuiltinFunctionType, type, ModuleType)
    return isinstance(thing, kinds) or is_plain_class(type(thing))


def _inside(thing: Any) -> Iterable[Any]:
    if isinstance(thing, np.ndarray):
        return thing.ravel().tolist() if thing.dtype.kind == "O" else ()
    if type(thing) is FunctionType:
        names = {name for code in descendants([thing.__code__]) for name in code.co_names}
        named = map(thing.__globals__.get, names) if is_users_code(thing) else ()
        return [*named, thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
    if isinstance(thing, type):
        return [*vars(thing).values(), *thing.__bases__] if is_users_class(thing) else ()
    if isinstance(thing, ModuleType):
        return [x for name, x in vars(thing).items() if name[:2] != "__"] if is_users_module(thing) else ()
    if type(thing) is np.nditer:
        try:
            return thing.operands
        except ValueError:  # It has been closed.
            return ()
    if type(thing) is np.broadcast:
        return thing.iters
    return [thing.base] if type(thing) is np.flatiter else gc.get_referents(thing)


def _data_inside(thing: Any) -> Iterable[Any]:
    if type(thing) is FunctionType:
        return thing.__closure__ or ()
    return () if isinstance(thing, type | ModuleType) else _inside(thing)


def reach(*roots: Any, inside: Callable[[Any], Iterable[Any]] = _inside) -> dict[int, Any]:
    """All that a call with these operands could read."""
    found: dict[int, Any] = {}
    pending = [(root, _UNLIMITED) for root in roots]
    while pending:
        thing, depth = pending.pop()
        if isinstance(thing, INERT) or id(thing) in found:
            continue
        found[id(thing)] = thing
        if type(thing) is FunctionType and is_users_code(thing):
            depth = _UNLIMITED
        elif not isinstance(thing, float | str) and not _is_transparent(thing):
            is_iterator = type(thing).__module__ in ("builtins", "itertools", "functools")
            depth = depth if is_iterator else min(depth, _LIBRARY_DEPTH)
        if depth and type(thing) is not float:
            pending += [(part, depth - 1) for part in inside(thing)]
    return found


def distrust(tape: Tape, thing: Any, error: NotDifferentiableError) -> None:
    if is_parameter(thing) and (type(thing) is not np.ndarray or memory.is_on_grid(thing)):
        tape.add(backward.by_refusing, thing, error)
    elif not _is_harmless(thing):
        tape.lose(thing, error)


def _is_harmless(thing: Any) -> bool:
    if isinstance(thing, np.ndarray):
        return thing.dtype.kind in "biu"
    if isinstance(thing, str):
        # These are shared, and spell no finite number.
        return len(thing) < 2 or thing.isidentifier()
    return isinstance(thing, INERT) or _is_transparent(thing)


def call(name: str, reason: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    operands = (function, *arguments, *keywords.values())
    before = reach(*operands)
    tapes = tapes_with(before.values())
    if not tapes:
        return function(*arguments, **keywords)
    arrays = [(x, x.copy()) for x in before.values() if isinstance(x, np.ndarray) and x.flags.writeable]
    result = None
    try:
        with recording(()):
            result = function(*arguments, **keywords)
    finally:
        made = [x for address, x in reach(result, *operands).items() if address not in before]
        # A library's object may have kept what it was given.
        given = (getattr(function, "__self__", None), *operands[1:])
        kept = [
            x for x in given if not isinstance(x, float | complex | str | bytes | np.ndarray | np.generic)
        ]
        changed = [x for x, old in arrays if x.tobytes() != old.tobytes()]
        for tape in tapes:
            error = next(filter(None, map(tape.loss_of, before.values())), None) or tape.blame(name, reason)
            fresh = [x for x in made if not _is_view_of(x, before)]
            for thing in (*changed, *kept, *fresh, *_recalled(result, operands, before, tape)):
                distrust(tape, thing, error)
    return result


def _recalled(result: Any, operands: tuple[Any, ...], before: dict[int, Any], tape: Tape) -> list[Any]:
    """What the callee had in store, as a cache has, and may have chosen by a parameter's value."""
    function, *arguments = operands
    old = [x for x in reach(result, inside=_data_inside).values() if id(x) in before and not tape.has(x)]
    if not old or tape.loss_of(function):
        return old
    given = reach(*arguments, inside=_data_inside)
    own = reach(function.__self__, inside=_data_inside) if type(function) is MethodType else {}
    return [x for x in old if id(x) not in given] if any(map(tape.has, (given | own).values())) else []


def _is_view_of(thing: Any, before: dict[int, Any]) -> bool:
    """Whether it is just a view of an operand, and so needs no derivative."""
    if type(thing) is not np.ndarray or thing.base is None or not memory.is_on_grid(thing):
        return False
    root = memory.root_of(thing)
    return any(type(x) is np.ndarray and memory.root_of(x) is root for x in before.values())
