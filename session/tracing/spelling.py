"""What the run hands to an operation, as the real thing and as code."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from .recording import Marked, Recording


def is_a(thing: Any, classes: Any) -> bool:
    """`isinstance` would ask a tracer for its class, and so leave a guard."""
    return issubclass(type(thing), classes)


def rebuilt(cls: Any, items: Iterable[Any]) -> Any:
    return list(items) if cls is list else tuple.__new__(cls, items)


def is_sequence(thing: Any) -> bool:
    return type(thing) in (list, tuple) or (is_a(thing, tuple) and hasattr(thing, "_fields"))


def leaves(thing: Any) -> Iterator[Any]:
    if type(thing) is slice:
        thing = [thing.start, thing.stop, thing.step]
    if type(thing) is dict or is_sequence(thing):
        for part in thing.values() if type(thing) is dict else thing:
            yield from leaves(part)
    else:
        yield thing


def drained(arguments: Iterable[Any]) -> list[Any]:
    """With each iterator run out into a list, so that the tracers in it can be seen."""
    return [list(x) if is_a(x, Iterator) else x for x in arguments]


def tracers_in(recording: Recording, thing: Any) -> list[Any]:
    return [x for x in leaves(thing) if is_a(x, Marked) and x._recording is recording]


def real(recording: Recording, thing: Any) -> Any:
    if is_a(thing, Marked):
        return thing._value
    if is_sequence(thing):
        return rebuilt(real(recording, type(thing)), [real(recording, part) for part in thing])
    if type(thing) is dict:
        return {key: real(recording, part) for key, part in thing.items()}
    if type(thing) is slice:
        return slice(*real(recording, [thing.start, thing.stop, thing.step]))
    original = recording.originals.get(id(thing), (None, thing))[1]
    return original._value if is_a(original, Marked) else original


def spell(recording: Recording, thing: Any, inner: Callable[[Any], str] | None = None) -> str:
    """Code that gives it. `inner` spells its parts."""
    cls, part = type(thing), inner or partial(spell, recording)
    if issubclass(cls, Marked):
        return thing._mark if thing._recording is recording else part(thing._value)
    if cls in (type(None), bool, str, bytes) or (cls in (int, float) and abs(thing) < 1e300):
        return f"({thing!r})"
    if thing is ...:
        return "..."
    if is_sequence(thing):
        items = "".join(f"{part(item)}, " for item in thing)
        return (
            f"[{items}]"
            if cls is list
            else f"{'' if cls is tuple else recording.reference(real(recording, cls))}({items})"
        )
    if cls is dict:
        return f"{{{', '.join(f'{part(key)}: {part(item)}' for key, item in thing.items())}}}"
    if cls is slice or cls is range:
        return f"{recording.reference(cls)}{part((thing.start, thing.stop, thing.step))}"
    if cls is np.ndarray:  # Code that the trace cannot see made it, and may yet change it.
        return f"{recording.constant(thing.copy('K'))}.copy('K')"
    if id(thing) in recording.originals:
        if recording.is_changed(thing):
            recording.refuse(f"it has changed a {cls.__name__}, and then hands that on whole")
        original = recording.originals[id(thing)][1]
        return original._mark if is_a(original, Marked) else recording.reference(original)
    if cls is FunctionType and type(thing.__globals__) is not dict:
        recording.refuse(f"it hands {thing.__name__}, which it has just made, to code that is not traced")
    if id(cls) in recording.originals or is_a(thing, set | dict | list | deque | SimpleNamespace | partial):
        recording.refuse(f"a trace cannot rebuild a {cls.__name__}; use tuples, lists and dicts")
    return recording.reference(thing)


def subscript(recording: Recording, key: Any) -> str:
    def one(part: Any) -> str:
        if type(part) is not slice:
            return spell(recording, part)
        bounds = ["" if x is None else spell(recording, x) for x in (part.start, part.stop, part.step)]
        return ":".join(bounds).removesuffix(":")

    return "".join(f"{one(part)}, " for part in key) if type(key) is tuple and key else one(key)
