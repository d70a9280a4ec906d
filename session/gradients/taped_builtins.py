"""What a tape calls in place of the builtins that iterate, look something up or call back."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ...compiler.ops import derivatives
from . import opaque, recorder
from .tape import NO_RULE, RECORDING
from .taped import (
    SAFE_ITERABLES,
    STAND_INS,
    attribute,
    item,
    iterate,
    link,
    looked_up,
    set_attribute,
    set_item,
    users_method,
)

#: These only pass objects on, once the arguments at these positions are iterated under the tapes.
_ITERATING = {
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "sorted", "enumerate", "iter", "next"), slice(1)),
    **dict.fromkeys(("collections.deque", "list.extend", "collections.deque.extend"), slice(1)),
    **{
        f"itertools.{name}": slice(1)
        for name in ("islice", "cycle", "pairwise", "combinations", "permutations")
    },
    **dict.fromkeys(("zip", "itertools.chain", "itertools.product", "itertools.zip_longest"), slice(None)),
    **dict.fromkeys(("map", "filter"), slice(1, None)),
    "_functools.reduce": slice(1, 2),
}
_CALLING = ("map", "filter", "_functools.reduce")


def _iterating(name: str, callee: Any, /, *arguments: Any, **keywords: Any) -> Any:
    given = list(arguments)
    given[_ITERATING[name]] = map(iterate, given[_ITERATING[name]])
    if name in _CALLING and given and given[0] is not None:
        given[0] = partial(_call, given[0])
    if name == "iter" and len(given) == 2:
        given[0] = partial(_call, arguments[0])
    return callee(*given, **keywords)


def _call(callee: Any, /, *arguments: Any) -> Any:
    return link(callee)(*arguments)


def _as_integer_ratio(callee: Any, *given: Any) -> Any:
    """Unlike other integers these hold all of the float, and a tape cannot follow them."""
    for tape in recorder.affected(given or [callee.__self__]):
        tape.refuse("float.as_integer_ratio")
    return callee(*given)


def _extreme(callee: Any, *arguments: Any, **keywords: Any) -> Any:
    return (
        callee(iterate(arguments[0]), **keywords) if len(arguments) == 1 else callee(*arguments, **keywords)
    )


def _reversed(callee: Any, things: Any) -> Any:
    if type(things) is np.ndarray:
        return iter(iterate(things[::-1]))
    if isinstance(things, SAFE_ITERABLES) or type(things).__module__ == "builtins":
        return callee(things)
    method = users_method(things, "__reversed__")
    return method() if method else map(partial(item, things), range(len(things) - 1, -1, -1))


def _getattr(callee: Any, holder: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(holder, name)
    except AttributeError:
        if not default:
            raise
    return default[0]


def _accumulate(callee: Any, iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return callee(iterate(iterable), partial(_call, func or operator.add), initial=initial)


def _conversion(special: str, callee: Any, *arguments: Any) -> Any:
    if len(arguments) == 1 and (method := users_method(arguments[0], special)) is not None:
        return method()
    if arguments and isinstance(arguments[0], str):
        return opaque.call(callee.__name__, NO_RULE, callee, *arguments)
    return recorder.apply(derivatives.DERIVATIVES[callee.__name__], callee, (), *arguments)


def _get(callee: Any, *arguments: Any) -> Any:
    found, key = callee(*arguments), arguments[not hasattr(callee, "__self__")]
    return looked_up(found) if recorder.affected([key]) and found is not arguments[-1] else found


def _evaluate(callee: Any, *arguments: Any, **keywords: Any) -> Any:
    tape = RECORDING.tapes[-1]
    tape.refusal = tape.blame(callee.__name__, "has no derivative; define a function instead")
    raise tape.refusal


STAND_INS |= {
    **{name: partial(_iterating, name) for name in _ITERATING},
    "min": _extreme,
    "max": _extreme,
    "reversed": _reversed,
    "getattr": _getattr,
    "setattr": lambda callee, *arguments: set_attribute(*arguments),
    "abs": partial(_conversion, "__abs__"),
    "float": partial(_conversion, "__float__"),
    **dict.fromkeys(("dict.get", "dict.pop", "dict.setdefault"), _get),
    **dict.fromkeys(("float.as_integer_ratio", "numpy.ndarray.as_integer_ratio"), _as_integer_ratio),
    "eval": _evaluate,
    "exec": _evaluate,
    "itertools.accumulate": _accumulate,
    "_operator.getitem": lambda callee, *arguments: item(*arguments),
    "_operator.setitem": lambda callee, *arguments: set_item(*arguments),
    "numpy.add.at": lambda callee, *arguments: recorder.scatter(*arguments),
}
