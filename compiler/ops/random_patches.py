"""Whether a method of `random.Random` is still the standard library's, with all that it looks up.

The class and its module are ordinary Python objects, so a notebook can patch any part of them.
"""

from __future__ import annotations

import builtins
import itertools
import math
import random
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from ..ir.types import UNBOUND_VALUE
from ..native import layout
from .watch_rows import Row, all_hold, class_dictionary

TWO_PI, NORMAL_RATIO = 2.0 * math.pi, 4 * math.exp(-0.5) / math.sqrt(2.0)
_CONSTANTS = {"TWOPI": TWO_PI, "NV_MAGICCONST": NORMAL_RATIO, "_ONE": 1}
_FUNCTIONS = {f"_{name}": f"math.{name}" for name in ("log", "sqrt", "cos", "sin")}
_FUNCTIONS |= {"_index": "_operator.index", "len": "builtins.len"}
_FUNCTIONS |= {"_floor": "math.floor", "_ceil": "math.ceil", "_isfinite": "math.isfinite"}
_FUNCTIONS |= {"_bisect": "_bisect.bisect_right", "isinstance": "builtins.isinstance"}
_CLASSES = {"range": range, "reversed": reversed, "list": list, "set": set, "_Sequence": Sequence}
_CLASSES |= {"_repeat": itertools.repeat, "_accumulate": itertools.accumulate}
_KEYWORD_DEFAULTS = {"sample": {"counts": None}, "choices": {"cum_weights": None, "k": 1}}
_DEFAULTS: dict[str, Any] = {"choices": (None,)}
_DEFAULTS |= {"gauss": (0.0, 1.0), "normalvariate": (0.0, 1.0), "expovariate": (1.0,), "randrange": (None, 1)}
_METHODS = ("random", "getrandbits", "_randbelow", "randrange")
_CLASS = random.Random
_found: dict[str, list[Row]] = {}


class _PatchedError(Exception):
    pass


def _expect(fact: bool) -> None:
    if not fact:
        raise _PatchedError


def _look_up(name: str, namespaces: list[dict[str, Any]], rows: list[Row]) -> Any:
    for namespace in namespaces:
        rows.append((namespace, name, namespace.get(name, UNBOUND_VALUE)))
        if name in namespace:
            break
    return rows[-1][2]


def _attribute(name: str, rows: list[Row]) -> Any:
    return _look_up(name, [class_dictionary(cls) for cls in _CLASS.__mro__[:-1]], rows)


def _global(name: str, rows: list[Row]) -> None:
    found = _look_up(name, [vars(random), vars(builtins)], rows)
    if name in _CONSTANTS:
        _expect(type(found) is type(_CONSTANTS[name]) and found == _CONSTANTS[name])
    elif name in _CLASSES:
        _expect(found is _CLASSES[name])
    else:
        _expect(type(found) is BuiltinFunctionType and type(found.__self__) is ModuleType)
        _expect(f"{found.__self__.__name__}.{found.__name__}" == _FUNCTIONS[name])


def _method(name: str, rows: list[Row]) -> None:
    method = _attribute(name, rows)
    if type(method) is MethodDescriptorType:
        _expect(method.__objclass__ is _CLASS.__base__ and method.__name__ == name)
        return
    _expect(type(method) is FunctionType and method.__globals__ is vars(random))
    code, defaults = method.__code__, method.__defaults__
    own_name = "_randbelow_with_getrandbits" if name == "_randbelow" else name
    _expect(code.co_qualname == f"Random.{own_name}" and code.co_filename == random.__file__)
    _expect(repr(defaults) == repr(_DEFAULTS.get(name)) or (name, defaults) == ("expovariate", None))
    rows.append((method, layout.FUNCTION_CODE, code))
    if defaults:
        rows.append((method, layout.FUNCTION_DEFAULTS, defaults))
    if name in _KEYWORD_DEFAULTS:
        named = method.__kwdefaults__
        _expect(repr(named) == repr(_KEYWORD_DEFAULTS[name]))
        rows += [
            (method, layout.FUNCTION_KEYWORD_DEFAULTS, named),
            *((named, *pair) for pair in named.items()),
        ]
    for used in code.co_names:
        if used in _METHODS:
            _method(used, rows)
        elif used in _CONSTANTS or used in _FUNCTIONS or used in _CLASSES:
            _global(used, rows)
        elif used == "gauss_next":
            _expect(_attribute(used, rows) is _attribute("__setattr__", rows) is UNBOUND_VALUE)


def is_unpatched(name: str) -> bool:
    if name not in _found:
        rows: list[Row] = []
        try:
            _method(name, rows)
            lookup = _attribute("__getattribute__", rows)
            _expect(lookup is UNBOUND_VALUE or getattr(lookup, "__objclass__", None) is _CLASS.__base__)
        except _PatchedError:
            return False
        _found[name] = rows
    return all_hold(_found[name])


def watch_rows(name: str) -> list[Row]:
    """What must stay as it is for the method to stay unpatched."""
    return _found[name]
