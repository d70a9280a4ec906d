"""The state of one run: its steps so far, the variables that hold its values, and what it assumes."""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from .. import frames
from ..archives import vocabulary
from .steps import Step, Trace

MAX_STEPS = 50_000
_ALIASES = {"numpy": "np"}


class Marked:
    """A real value, and its mark in a recording."""

    __slots__ = ("_mark", "_recording", "_value")
    _recording: Recording
    _value: Any
    _mark: str


class Recording:
    def __init__(self, name: str, base: FrameType) -> None:
        self.name, self.trace, self.is_open = name, Trace(), True
        #: For each thing that stands in for one from outside, by address: the stand-in and the original.
        self.originals: dict[int, tuple[Any, Any]] = {}
        #: The values that the run has stored data in.
        self.written: set[str] = set()
        #: Whether data has been turned into text, which the trace cannot follow.
        self.has_text = False
        #: What the user's code tests with `is`, which no tracer can answer: `bool`, or `object` for any.
        self.identities: set[type] = set()
        #: Kept, because the user's code or NumPy may catch it.
        self.refusal: Exception | None = None
        self._base, self._frames = base, list[FrameType]()
        self._errors, self._marks = dict(np.geterr()), dict[Any, str]()
        self._assumed, self._warnings = set[str](), dict[tuple[str, str, int], None]()
        #: Tells whether the run has changed a mirror, or anything in it.
        self.is_changed: Callable[[Any], bool] = lambda _: False

    def add(self, step: Step) -> None:
        if len(self.trace.steps) >= MAX_STEPS:
            self.refuse(
                f"it is past {MAX_STEPS:,} steps; trace the body of its loop, and call that in a loop"
            )
        self.look_at_variables()
        if (errors := np.geterr()) != self._errors:
            changed = (f"{kind}={way!r}" for kind, way in errors.items() if way != self._errors[kind])
            step = replace(step, errors=", ".join(changed))
        self.trace.steps.append(step)

    def look_at_variables(self) -> None:
        """A frame that has returned since the last look still has the variables that it ended with."""
        earlier, self._frames, frame = self._frames, [], sys._getframe().f_back
        while frame is not None and frame is not self._base:
            self._frames += [] if frames.is_ours(frame) else [frame]
            frame = frame.f_back
        for frame in dict.fromkeys([*earlier[::-1], *self._frames[::-1]]):
            for name, thing in frame.f_locals.items():
                if issubclass(type(thing), Marked) and thing._recording is self:
                    self.trace.names.setdefault(thing._mark, name)

    def close(self) -> None:
        self.is_open, self._frames = False, []
        self.originals.clear()
        del self._base, self.is_changed

    def _users_frame(self) -> FrameType | None:
        """One with mirrored globals comes first, so that no library is blamed."""
        self.look_at_variables()
        mirrored = [frame for frame in self._frames if type(frame.f_globals) is not dict]
        return next(iter(mirrored or self._frames), None)

    def _place(self) -> str:
        frame = self._users_frame()
        return f" ({frame.f_code.co_name}, line {frame.f_lineno})" if frame else ""

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or TypeError(f"cannot trace {self.name}{self._place()}: {reason}")
        raise self.refusal

    def warn(self, message: str) -> None:
        """Once for each line."""
        frame = self._users_frame() or self._base.f_back or self._base
        self._warnings[message, frame.f_code.co_filename, frame.f_lineno] = None

    def give_warnings(self) -> None:
        """After the run, which could have caught or filtered them."""
        for message, filename, line in self._warnings:
            warnings.warn_explicit(message, RuntimeWarning, filename, line)

    def guard(self, failure: str, what: str, *, by_data: bool = False, raises: str = "") -> None:
        """The traced function raises where `failure` is true. `what` completes "another"."""
        if by_data:
            self.warn(
                f"the data decides a {what} here; the trace of {self.name} keeps this run's, "
                "and raises ValueError for another"
            )
        message = f"{self.name} was traced for another {what}{self._place()}"
        self.add(Step(failure, failure=message, raises=raises))

    def assume(self, failure: str, what: str, *, by_data: bool = False) -> None:
        """A guard of something that cannot change, so that one test serves."""
        if failure not in self._assumed:
            self._assumed.add(failure)
            self.guard(failure, what, by_data=by_data)

    def constant(self, thing: Any, name: str = "") -> str:
        is_number = issubclass(type(thing), float | complex | np.number | np.bool)
        key = (type(thing), np.asarray(thing).tobytes()) if is_number else id(thing)
        if key not in self._marks:
            self._marks[key] = self.trace.new_mark(name)
            self.trace.constants[self._marks[key]] = thing
        return self._marks[key]

    def reference(self, thing: Any) -> str:
        """Code for a function, a class or any other object from outside."""
        if path := vocabulary.path_of(thing) or ("numpy.ndarray" if thing is np.ndarray else None):
            package, _, rest = path.partition(".")
            if package == "builtins":
                return self.constant(thing, rest)
            return f"{self.constant(importlib.import_module(package), _ALIASES.get(package, package))}.{rest}"
        name = getattr(thing, "__name__", "") if callable(thing) else ""
        if type(getattr(thing, "__self__", None)) is np.ufunc:
            return f"{self.reference(thing.__self__)}.{name}"
        return self.constant(thing, name)
