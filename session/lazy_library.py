"""The lazy builtins written as generators, so that a loop can inline them with the generators under them.

This is never imported: `lazy_calls.py` compiles it as if it were a cell. Each public function does what the
builtin of its name does, and leaves to that builtin any arguments that it does not cover.
"""

from builtins import filter, int, iter, map, next, type  # noqa: UP029 - The notebook may patch these.
from collections.abc import Iterator
from itertools import islice, takewhile
from types import FunctionType, GeneratorType
from typing import Any


def next_1(items: Any) -> Any:
    if type(items) is GeneratorType:
        for item in items:
            return item
    return next(items)


def next_2(items: Any, default: Any) -> Any:
    if type(items) is not GeneratorType:
        return next(items, default)
    for item in items:
        return item
    return default


def map_2(function: Any, items: Any) -> Any:
    return _map(function, iter(items)) if type(function) is FunctionType else map(function, items)


def filter_2(test: Any, items: Any) -> Any:
    return _filter(test, iter(items)) if type(test) is FunctionType else filter(test, items)


def takewhile_2(test: Any, items: Any) -> Any:
    return _takewhile(test, iter(items)) if type(test) is FunctionType else takewhile(test, items)


def islice_2(items: Any, stop: Any) -> Any:
    return _islice(iter(items), stop) if type(stop) is int and 0 <= stop < 2**62 else islice(items, stop)


def zip_2(first: Any, second: Any) -> Any:
    return _zip(iter(first), iter(second))


def _map(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        try:
            item = function(item)
        except StopIteration:
            return
        yield item


def _filter(test: Any, items: Any) -> Iterator[Any]:
    for item in items:
        try:
            if not test(item):
                continue
        except StopIteration:
            return
        yield item


def _takewhile(test: Any, items: Any) -> Iterator[Any]:
    for item in items:
        try:
            if not test(item):
                return
        except StopIteration:
            return
        yield item


def _islice(items: Any, left: int) -> Iterator[Any]:
    if left > 0:
        for item in items:
            yield item
            left -= 1
            if left == 0:
                return


def _zip(first: Any, second: Any) -> Iterator[Any]:
    for one in first:
        for other in second:  # noqa: B007 - It is used below.
            break
        else:
            return
        yield one, other
