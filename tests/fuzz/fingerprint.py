"""Describes a namespace to the last bit: values, types, layouts, and which objects are the same."""

import hashlib
import random
from collections import deque
from types import CellType, FunctionType, GeneratorType, ModuleType

import numpy as np

_MAX_LISTED, _MAX_DEPTH = 160, 100


def _contents(array):
    """All NaNs count as one."""
    if array.size <= _MAX_LISTED or type(array) is not np.ndarray or array.dtype.kind not in "biufc":
        return repr(array.tolist())
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    with np.errstate(all="ignore"):
        plain = [np.where(part != part, np.nan, part) if part.dtype.kind == "f" else part for part in parts]
    return hashlib.sha1(b"".join(part.tobytes() for part in plain)).hexdigest()


class Fingerprint:
    def __init__(self):
        self._numbers, self._held, self._depth = {}, [], 0

    def of(self, thing):
        """What lies very deep, as after many rounds of `o = [a, o]`, is not looked at."""
        self._depth += 1
        described = self._described(thing) if self._depth < _MAX_DEPTH else "..."
        self._depth -= 1
        return described

    def _described(self, thing):
        name = type(thing).__qualname__
        if thing is None or isinstance(thing, int | float | complex | str | np.generic | range):
            return f"{name} {thing!r}"
        if isinstance(thing, tuple):
            return [name, *map(self.of, thing)]
        if isinstance(thing, ModuleType | type):
            return name
        if id(thing) in self._numbers:
            return f"same as {self._numbers[id(thing)]}"
        self._numbers[id(thing)] = len(self._held)
        self._held.append(thing)
        return [name, *self._parts(thing)]

    def _parts(self, thing):
        if isinstance(thing, np.ndarray):
            # An axis of one element may have any stride.
            strides = [
                stride for stride, extent in zip(thing.strides, thing.shape, strict=True) if extent > 1
            ]
            layout = thing.dtype.str, thing.shape, strides, thing.flags.writeable
            return [repr(layout), _contents(thing), self.of(thing.base)]
        if isinstance(thing, dict):
            return [self.of(pair) for pair in thing.items()]
        if isinstance(thing, list | set | frozenset | deque):
            return map(self.of, thing)
        if isinstance(thing, FunctionType):
            return [thing.__qualname__, self.of(thing.__defaults__), self.of(thing.__closure__)]
        if isinstance(thing, CellType):
            return [self.of(thing.cell_contents)] if thing != CellType() else []
        if isinstance(thing, GeneratorType):
            return [thing.__qualname__]
        if isinstance(thing, np.random.Generator):
            return [repr(thing.bit_generator.state)]
        if hasattr(type(thing), "cache_info"):
            return [repr(thing.cache_info())]
        slots = [(name, getattr(thing, name)) for name in getattr(type(thing), "__slots__", ())]
        return map(self.of, [*getattr(thing, "__dict__", {}).items(), *slots])


def state_of(namespace):
    fingerprint = Fingerprint()
    names = [(name, fingerprint.of(thing)) for name, thing in namespace.items() if name[:2] != "__"]
    words, legacy = random.getstate(), np.random.get_state()
    streams = hash(words[1]), words[2], hash(legacy[1].tobytes()), legacy[2:]
    return [f"{name} = {found}" for name, found in names] + [f"random streams {streams}"]
