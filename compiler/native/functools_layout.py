"""Where `functools.partial` and the wrapper of `lru_cache` keep their parts, checked at first use."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

from .layout import WORD, remaining_calls_field, word_at

PARTIAL_FUNCTION, PARTIAL_ARGUMENTS, PARTIAL_KEYWORDS = 16, 24, 32
#: From 3.14 this holds a place among a partial's arguments.
PLACEHOLDER = getattr(functools, "Placeholder", None)

CacheWrapper: Any = type(functools.cache(id))
#: A bounded cache maps each key to a link of a ring, newest last. The wrapper is the ring's root.
LINK_PREVIOUS, LINK_NEXT, LINK_RESULT = 16, 24, 48
TYPED, TABLE, HITS, FUNCTION, LIMIT, MISSES = range(64, 112, WORD)
UNBOUNDED = -1
#: These versions count calls through C against a limit of their own, two fields after Python's.
C_CALLS_AFTER = 8 if (3, 12) <= sys.version_info < (3, 14) else 0


def _number(wrapper: Any, offset: int) -> ctypes.c_ssize_t:
    return ctypes.c_ssize_t.from_address(id(wrapper) + offset)


def is_cache(thing: Any) -> bool:
    return type(thing) is CacheWrapper and is_known()


def function_of(wrapper: Any) -> Any:
    """What it really calls, whatever has become of `__wrapped__`."""
    return ctypes.py_object.from_address(id(wrapper) + FUNCTION).value


def is_typed(wrapper: Any) -> bool:
    return bool(ctypes.c_int.from_address(id(wrapper) + TYPED).value)


def limit_of(wrapper: Any) -> int:
    return _number(wrapper, LIMIT).value


def share_of_misses(wrapper: Any) -> float:
    hits, misses = (_number(wrapper, offset).value for offset in (HITS, MISSES))
    return misses / max(hits + misses, 1)


def count_miss(wrapper: Any) -> None:
    _number(wrapper, MISSES).value += 1


def remember(wrapper: Any, arguments: tuple[Any, ...], result: Any) -> None:
    """What an unbounded cache does when its function has returned."""
    is_own_key = len(arguments) == 1 and (type(arguments[0]) is int or type(arguments[0]) is str)
    table: Any = ctypes.py_object.from_address(id(wrapper) + TABLE).value
    table[arguments[0] if is_own_key else arguments] = result


def c_calls_field() -> ctypes.c_int:
    """How much deeper this thread may call through C. A dummy where that is not counted."""
    address = ctypes.addressof(remaining_calls_field()) + C_CALLS_AFTER
    return ctypes.c_int.from_address(address) if C_CALLS_AFTER else ctypes.c_int()


@functools.cache
def cost_of_a_level() -> tuple[int, int]:
    """What a call through a cache takes, beyond a plain one, from Python's limit and from C's."""
    python, c = remaining_calls_field(), c_calls_field()

    def remaining() -> tuple[int, int]:
        return python.value, c.value

    plain, cached = remaining(), functools.cache(remaining)()
    return plain[0] - cached[0], plain[1] - cached[1]


def _partial_agrees() -> bool:
    probe = functools.partial(print, None, end="")
    parts = {PARTIAL_FUNCTION: probe.func, PARTIAL_ARGUMENTS: probe.args, PARTIAL_KEYWORDS: probe.keywords}
    return all(word_at(id(probe) + offset) == id(part) for offset, part in parts.items())


def _cache_agrees() -> bool:
    if type(CacheWrapper) is not type or CacheWrapper.__basicsize__ < MISSES + WORD:
        return False
    free: Any
    bounded, free = functools.lru_cache(7, typed=True)(str), functools.cache(str)
    first, second, *_ = map(bounded, (10, 20, 20, 20, 20))
    numbers = [_number(bounded, offset).value for offset in (HITS, MISSES, LIMIT, FUNCTION)]
    if numbers != [3, 2, 7, id(str)] or limit_of(free) != UNBOUNDED or is_typed(free) >= is_typed(bounded):
        return False
    oldest, newest = word_at(id(bounded) + LINK_NEXT), word_at(id(bounded) + LINK_PREVIOUS)
    links = [word_at(link + LINK_RESULT) for link in (oldest, newest)]
    if links != [id(first), id(second)] or word_at(oldest + LINK_NEXT) != newest:
        return False
    keys: list[Any] = [(1,), ("a",), (1.5,), (True, 2), ()]
    for key in keys:
        remember(free, key, key)
    return [free(*key) for key in keys] == keys and min(cost_of_a_level()) >= 0


@functools.cache
def is_known() -> bool:
    """If not, calls of these stay on the host."""
    return _partial_agrees() and _cache_agrees()
