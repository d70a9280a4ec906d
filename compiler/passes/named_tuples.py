"""Recognises the methods that `namedtuple` writes, by their code."""

from __future__ import annotations

from collections import namedtuple
from types import FunctionType
from typing import Any

_Probe = namedtuple("_Probe", "field")
FIELD_DESCRIPTOR = type(vars(_Probe)["field"])


def fields_of_new(new: Any) -> tuple[str, ...]:
    """The fields, if this is a `__new__` that `namedtuple` wrote."""
    function = new.__func__ if type(new) is staticmethod else None
    if type(function) is not FunctionType or function.__globals__.get("_tuple_new") is not tuple.__new__:
        return ()
    is_generated = function.__code__.co_filename == "<string>" and not function.__globals__["__builtins__"]
    return function.__code__.co_varnames[1:] if is_generated else ()


def _closed_over(function: Any, model: FunctionType, name: str) -> Any:
    if type(function) is not FunctionType or function.__code__ is not model.__code__:
        return None
    return (function.__closure__ or ())[model.__code__.co_freevars.index(name)].cell_contents


def fields_of_replace(replace: Any) -> tuple[str, ...]:
    """The fields, if this is a `_replace` that `namedtuple` wrote."""
    return _closed_over(replace, vars(_Probe)["_replace"], "field_names") or ()


def is_make_for(count: int, make: Any) -> bool:
    function = make.__func__ if type(make) is classmethod else None
    return bool(_closed_over(function, vars(_Probe)["_make"].__func__, "num_fields") == count)
