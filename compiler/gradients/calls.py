"""Flattens calls: of functions, methods, classes and libraries."""

from __future__ import annotations

import random
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import protocols
from ..ops import generic
from . import rules
from .abstract import (
    NONE,
    UNBOUND,
    Abstract,
    Builtin,
    Const,
    Function,
    Items,
    Method,
    Thing,
    View,
    constant,
)
from .definitions import DEFINITIONS
from .flat import STREAMS, Kind, Role, Unsupported, Var
from .inlined import INLINED, extended
from .inputs import STREAM_MAKERS
from .objects import Keywords, Objects

#: Methods of a random generator that change an operand, or give one of its items.
_NO_DRAWS = frozenset({"shuffle", "permuted", "choices", "sample", "spawn", "seed", "setstate", "set_state"})
_OF_STRINGS = ("startswith", "endswith", "lower")
_PURE = frozenset({"numpy.median", "numpy.percentile", "numpy.quantile", "numpy.logspace", "numpy.geomspace"})


class Calls(Objects):
    def inline(self, function: Function, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        raise NotImplementedError

    def call(self, callee: Abstract, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if isinstance(callee, Function):
            return self.inline(callee, arguments, keywords)
        if isinstance(callee, Method):
            return self.call(callee.function, [callee.receiver, *arguments], keywords)
        arguments = list(map(self.usable, arguments))
        if isinstance(callee, Builtin):
            return self._method(callee.name, callee.receiver, arguments, keywords)
        if isinstance(callee, Const):
            return self._known_callee(callee.value, arguments, keywords)
        if isinstance(callee, Thing) and callee.cls is partial and callee.path:
            parts = (
                self.inputs.read(f"{callee.path}.{name}", getattr(callee.real, name), name, callee.argument)
                for name in ("func", "args", "keywords")
            )
            function, first, named = parts
            return self.call(
                function,
                [*first.items, *arguments],
                {k: self.held(named, k) for k in self.keys(named)} | keywords,
            )
        if method := self.special(callee, "__call__"):
            return self.call(method, arguments, keywords)
        raise Unsupported("it calls something that graphs cannot see into")

    def _known_callee(self, callee: Any, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if (intrinsic := self.world.intrinsic(callee)) is not None:
            return intrinsic(self, arguments, keywords)
        if callee is object.__init__:
            return NONE
        if isinstance(callee, type) and (self.world.is_plain_class(callee) or hasattr(callee, "_fields")):
            return self._construct(callee, arguments, keywords)
        if any(callee is maker for maker in STREAM_MAKERS) and not keywords:
            kind = Kind.of(callee(0))
            return self.add(
                Role.EFFECT, f"{self.inputs.named(callee)}{self.text(Items(tuple(arguments)))}", kind
            )
        if isinstance(callee, type) and issubclass(callee, BaseException) and not keywords:
            text = f"{self.inputs.named(callee)}{self.text(self.sequence(Items(tuple(arguments))))}"
            return self.add(Role.COMPUTE, text, Kind(frozenset({callee})))
        name = rules.name_of(callee)[0]
        op = rules.OPERATORS.get(callee) if name.startswith("_operator.") else None
        if op is not None and op not in generic.GIVES_BOOL and not keywords:
            return self.operator(op, arguments)
        builtin: Any = getattr(self, f"_call_{name.replace('.', '_')}", None)
        count = 1 + len(arguments) + len(keywords)
        fits = builtin is not None and rules.accepts(builtin.__func__, count, tuple(keywords))
        if fits and (result := builtin(*arguments, **keywords)) is not None:
            return result
        return self._library(name, callee, arguments, keywords)

    def _library(self, name: str, callee: Any, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if (definition := DEFINITIONS.get(name) or INLINED.get(name)) is not None:
            return self.call(self.accessor(definition), arguments, keywords)
        if name.startswith("adjoint.") and not rules.rule_for(name):
            return self.call(self.accessor(callee), arguments, keywords)
        if rules.rule_for(name) or name in _PURE or name.startswith("math.") or type(callee) is np.ufunc:
            return self.apply(name, callee, arguments, keywords)
        raise Unsupported(f"it calls {name or getattr(callee, '__name__', 'something')}")

    def _construct(self, cls: Any, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if issubclass(cls, tuple):
            return _named_tuple(cls, arguments, keywords)
        if cls is SimpleNamespace and not arguments:
            return self.make(cls, keywords)
        if not protocols.is_ordinary_to_make(cls) or self.inputs.member(cls, "__del__") is not UNBOUND:
            raise Unsupported(f"it makes a {cls.__name__}")
        thing = self.make(cls, {})
        if initialiser := self.special(thing, "__init__"):
            self.call(initialiser, arguments, keywords)
        elif arguments or keywords:
            raise Unsupported(f"it makes a {cls.__name__}")
        return thing

    def _method(
        self, name: str, receiver: Abstract, arguments: list[Abstract], keywords: Keywords
    ) -> Abstract:
        if self.is_numeric(receiver):
            return self._library(f"numpy.ndarray.{name}", name, [receiver, *arguments], keywords)
        (cls, *_) = self.classes_of(receiver)
        if (
            cls in STREAMS
            and name not in _NO_DRAWS
            and "out" not in keywords
            and (cls, name) != (random.Random, "choice")
        ):
            owner = "random.Random" if cls is random.Random else f"{cls.__module__}.{cls.__qualname__}"
            return self.apply(f"{owner}.{name}", name, [receiver, *arguments], keywords)
        if cls in STREAMS and name == "seed" and not keywords:
            return self.add(Role.EFFECT, f"{receiver}.seed{self.text(Items(tuple(arguments)))}") or NONE
        match cls.__name__, name, arguments, len(keywords):
            case "list", "append", [item], 0:
                return self.append(receiver, item)
            case "list", "extend", [items], 0 if items is not receiver:
                return self.call(self.accessor(extended), [receiver, items], {})
            case "list", "copy", [], 0:
                return self.item(receiver, constant(slice(None)))
            case "dict", "keys" | "values" | "items", [], 0:
                return View(name, receiver)
            case "dict", "get", [key, *default], 0:
                found = self.held(receiver, self.key(key))
                if isinstance(found, Var) and found.kind.optional:
                    raise Unsupported("a key may be missing")
                return found if found is not UNBOUND else [*default, NONE][0]
            case "str", _, _, 0 if isinstance(receiver, Const) and name in _OF_STRINGS:
                return self._folded(getattr(receiver.value, name), list(map(self.sequence, arguments)))
        raise Unsupported(f"it calls {cls.__name__}.{name}")


def _named_tuple(cls: Any, arguments: list[Abstract], keywords: Keywords) -> Items:
    is_generated = cls.__new__.__code__.co_filename == "<string>" and cls.__init__ is object.__init__
    defaults = {name: Const(x) for name, x in cls._field_defaults.items() if type(x) in (int, float)}
    given = dict(zip(cls._fields, arguments, strict=False)) | keywords
    fields = defaults | given
    if not is_generated or len(given) != len(arguments) + len(keywords) or fields.keys() != set(cls._fields):
        raise Unsupported("it makes an unusual named tuple")
    return Items(tuple(fields[name] for name in cls._fields), cls)
