"""The mirrors of libraries and builtins. They record a call, and do not look inside it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from .recording import Recording
from .spelling import drained, is_a, leaves, real, tracers_in
from .tracer import NUMBERS, Tracer, call

if TYPE_CHECKING:
    from .mirrors import Mirrors


class Recorder:
    """A module, or a function whose inside is not traced."""

    _thing: Any
    _mirrors: Mirrors

    def __init__(self, thing: Any, mirrors: Mirrors) -> None:
        vars(self).update(_thing=thing, _mirrors=mirrors)

    def __getattr__(self, name: str) -> Any:
        thing, mirrors = self._thing, self._mirrors
        if type(thing) is ModuleType and name in vars(thing) and mirrors.is_users(thing):
            return mirrors.globals_for(vars(thing))[name]
        return mirrors.of(getattr(thing, name), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if type(self._thing) is not ModuleType or not self._mirrors.is_users(self._thing):
            self._mirrors.recording.refuse(f"it assigns a library's attribute {name}")
        self._mirrors.globals_for(vars(self._thing))[name] = value

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._mirrors.call(self._thing, arguments, keywords)


class ClassRecorder(type):
    _thing: type
    _mirrors: Mirrors

    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        if cls._thing is type and len(arguments) == 1:
            (thing,) = arguments
            return cls._mirrors.of(thing._assume_class() if type(thing) is Tracer else type(thing))
        if cls._thing is type:
            return type(*arguments, **keywords)
        return cls._mirrors.call(cls._thing, arguments, keywords)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return cls._mirrors.of(getattr(cls._thing, name), name)

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, cls._thing)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other._thing if type(other) is ClassRecorder else other, cls._thing)

    def __eq__(cls, other: Any) -> bool:
        return cls is other or cls._thing is other

    def __hash__(cls) -> int:
        return hash(cls._thing)


def recording_builtins(recording: Recording, mirrors: Mirrors) -> dict[int, Any]:
    """By address, those that would see a tracer for what it is, or would branch where one step can serve."""

    def asking(function: Any) -> Callable[..., Any]:
        def ask(thing: Any, /, *more: Any) -> Any:
            if type(thing) is Tracer:
                thing._assume_class()
            return function(thing._value if type(thing) is Tracer else thing, *more)

        return ask

    def reducing(function: Any) -> Callable[..., Any]:
        def reduce(*arguments: Any, **keywords: Any) -> Any:
            given = drained(arguments)
            parts = [real(recording, x) for x in leaves(given[0] if len(given) == 1 else given)]
            is_whole = len(given) == 1 and type(given[0]) is Tracer and np.ndim(parts[0]) == 1
            is_numeric = is_whole or all(is_a(x, NUMBERS) for x in parts)
            is_recorded = is_numeric and tracers_in(recording, given) and keywords.keys() <= {"reverse"}
            return (partial(call, recording, function) if is_recorded else function)(*given, **keywords)

        return reduce

    def on_tracer(function: Any) -> Callable[..., Any]:
        return lambda x, /: call(recording, function, x) if type(x) is Tracer else function(x)

    return {
        **{id(f): asking(f) for f in (isinstance, hasattr, callable)},
        **{id(f): reducing(f) for f in (min, max, sum, sorted)},
        **{id(f): on_tracer(f) for f in (len, any, all)},
        id(__import__): lambda *given, **named: mirrors.of(__import__(*given, **named)),
    }
