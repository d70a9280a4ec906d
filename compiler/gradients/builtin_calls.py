"""Flattens the calls of builtins, and of the NumPy functions that take or give more than arrays."""

from __future__ import annotations

import operator
import time
from dataclasses import replace

import numpy as np

from ..ops import generic
from .abstract import (
    NONE,
    Abstract,
    Const,
    Function,
    Items,
    Method,
    Series,
    Super,
    constant,
    is_list,
    is_real_list,
)
from .calls import Calls
from .flat import BOOL, INT, Kind, Role, Unsupported, Var
from .inference import literal, variables_in


class BuiltinCalls(Calls):
    """Each method stands for the function that its name gives. None leaves it to the general way."""

    def _call_len(self, value: Abstract, /) -> Abstract:
        if method := self.special(value, "__len__"):
            return self.call(method, [], {})
        if isinstance(value, Const):
            return self._folded(len, [value])
        return None if isinstance(value, Series) and value.is_iterator else self.series(value).length

    def _call_abs(self, value: Abstract, /) -> Abstract:
        return (method := self.special(value, "__abs__")) and self.call(method, [], {})

    def _call_float(self, value: Abstract, /) -> Abstract:
        return self._folded(float, [value]) if isinstance(value, Const) else None

    def _call_int(self, value: Abstract, /) -> Abstract:
        return self._folded(int, [value]) if isinstance(value, Const) else None

    def _call_bool(self, value: Abstract, /) -> Abstract:
        return self.truth(value) if not isinstance(value, Var) else None

    def _call__operator_index(self, value: Abstract, /) -> Abstract:
        return self.add(Role.COMPUTE, f"{self.inputs.named(operator.index)}({self.text(value)})", INT)

    def _call_range(self, *bounds: Abstract) -> Abstract:
        return self.range(*bounds)

    def _call_slice(self, *bounds: Abstract) -> Abstract:
        return Items((NONE, *bounds, NONE) if len(bounds) == 1 else (*bounds, NONE)[:3], slice)

    def _call_iter(self, items: Abstract, /) -> Abstract:
        return replace(self.iterable(items), is_iterator=True, is_spent=False)

    def _call_enumerate(self, iterable: Abstract, start: Abstract = Const(0)) -> Abstract:  # noqa: B008
        inner = self._call_iter(iterable)
        return replace(inner, item=lambda n: Items((self.integer(generic.ADD, start, n), inner.item(n))))

    def _call_reversed(self, items: Abstract, /) -> Abstract:
        inner = self.series(items)
        last = self.integer(generic.SUB, inner.length, Const(1))
        return replace(inner, item=lambda n: inner.item(self.integer(generic.SUB, last, n)), is_iterator=True)

    def _call_zip(self, *iterables: Abstract, strict: Abstract = NONE) -> Abstract:
        parts = list(map(self.iterable, iterables))
        lengths = Items(tuple(part.length for part in parts))
        if self.known(strict) and len(set(self.known(lengths))) > 1:
            raise Unsupported("it zips things of different lengths")
        is_known = not any(variables_in(lengths))
        length = (
            Const(min(literal(lengths), default=0)) if is_known else self.cheap(f"min({self.text(lengths)})")
        )
        lists = [held for part in parts for held in part.lists]
        is_mixed = any(part.is_mixed for part in parts)
        return Series(length, lambda n: Items(tuple(part.item(n) for part in parts)), is_mixed, lists, True)

    def _call_time_time(self) -> Abstract:
        return self.add(Role.EFFECT, f"{self.inputs.named(time.time)}()", Kind.of(0.0))

    def _call_time_perf_counter(self) -> Abstract:
        return self.add(Role.EFFECT, f"{self.inputs.named(time.perf_counter)}()", Kind.of(0.0))

    def _call_tuple(self, items: Abstract = Items(()), /) -> Abstract:  # noqa: B008
        return Items(tuple(self.spread(self.iterable(items))))

    def _call_list(self, items: Abstract = Items(()), /) -> Abstract:  # noqa: B008
        is_dissolved = isinstance(items, Items) or (is_list(items) and not is_real_list(self.items_of(items)))
        return self.new_list(self.spread(items)) if is_dissolved else None

    def _call_dict(self, **items: Abstract) -> Abstract:
        return self.make(dict, items)

    def _call_isinstance(self, value: Abstract, classes: Abstract, /) -> Abstract:
        answers = {issubclass(cls, self.known(classes)) for cls in self.classes_of(value)}
        if len(answers) == 1:
            return Const(answers.pop())
        return self.add(Role.COMPUTE, f"isinstance({value}, {self.text(classes)})", BOOL)

    def _call_type(self, value: Abstract, /) -> Abstract:
        cls, *others = self.classes_of(value)
        return self.cheap(f"type({value})", Kind.of(type)) if others else Const(cls)

    def _call_issubclass(self, cls: Abstract, classes: Abstract, /) -> Abstract:
        if isinstance(cls, Var):
            return self.add(Role.COMPUTE, f"issubclass({cls}, {self.text(classes)})", BOOL)
        return self._folded(issubclass, [cls, classes])

    def _call_callable(self, value: Abstract, /) -> Abstract:
        return Const(True) if isinstance(value, Function | Method) else self._folded(callable, [value])

    def _call_getattr(self, holder: Abstract, name: Abstract, /) -> Abstract:
        return self.attribute(holder, self.key(name))

    def _call_super(self, cls: Abstract, receiver: Abstract, /) -> Abstract:
        return Super(self.known(cls), receiver) if self._is_instance(receiver) else None

    def _call_print(self, *values: Abstract, **options: Abstract) -> Abstract:
        given = [
            *(self.text(self.shown(x)) for x in values),
            *(f"{k}={self.text(x)}" for k, x in options.items()),
        ]
        return self.add(Role.EFFECT, f"print({', '.join(given)})") or NONE

    def _call_numpy_array(self, items: Abstract, /, dtype: Abstract = None) -> Abstract:
        return self.as_array(items, dtype) if is_list(items) or isinstance(items, Items) else None

    _call_numpy_asarray = _call_numpy_array

    def _call_numpy_stack(self, parts: Abstract, /, axis: Abstract = Const(0)) -> Abstract:  # noqa: B008
        if not is_real_list(parts):
            return None
        moved = self.apply("numpy.moveaxis", np.moveaxis, [array := self.as_array(parts), Const(0), axis], {})
        return self.apply("numpy.ndarray.copy", "copy", [moved], {}) if self.known(axis) else array

    def _call_numpy_vstack(self, parts: Abstract, /) -> Abstract:
        if not is_real_list(parts):
            return None
        return self.as_array(parts) if len(parts.kind.shape) == 2 else self._call_numpy_concatenate(parts)

    def _call_numpy_concatenate(self, parts: Abstract, /) -> Abstract:
        if not is_real_list(parts) or len(parts.kind.shape) < 2:
            return None
        return self.apply(
            "numpy.reshape", np.reshape, [self.as_array(parts), constant((-1, *parts.kind.shape[2:]))], {}
        )

    def _call_numpy_shape(self, array: Abstract, /) -> Abstract:
        return self._measure(array, "shape")

    def _call_numpy_ndim(self, array: Abstract, /) -> Abstract:
        return self._measure(array, "ndim")

    def _call_numpy_size(self, array: Abstract, /) -> Abstract:
        return self._measure(array, "size")

    def _call_numpy_add_at(self, array: Abstract, index: Abstract, value: Abstract, /) -> Abstract:
        self.scatter(array, index, value)
        return NONE
