"""Whether `Counter` is still the standard library's. It is a Python class, so a notebook can patch it."""

from __future__ import annotations

import builtins
import collections
from collections import Counter
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import Any

from ...ir.types import UNBOUND_VALUE
from ...native import container_layout as tables
from ...native import layout, objects
from ...native.builder import I64, PTR
from ...native.emit import Emit
from ...native.values import Native
from ..watch_rows import Row, all_hold, class_dictionary

_MEMBERS = class_dictionary(Counter)
_OWN = ("__missing__", "__init__", "__delitem__", "update", "most_common", "total")
_BUILTINS = ("isinstance", "sorted", "sum", "super")
_rows: dict[tuple[str, ...], list[Row]] = {}


def _is_original(method: Any, name: str) -> bool:
    if name not in _OWN:
        return method is UNBOUND_VALUE
    code = method.__code__ if type(method) is FunctionType else None
    return code is not None and (code.co_filename, code.co_qualname) == (
        collections.__file__,
        f"Counter.{name}",
    )


def _is_unpatched(names: tuple[str, ...]) -> bool:
    if names not in _rows:
        found = [(_MEMBERS, name, _MEMBERS.get(name, UNBOUND_VALUE)) for name in names]
        if Counter.__bases__ != (dict,) or not all(_is_original(method, name) for _, name, method in found):
            return False
        codes = [(f, layout.FUNCTION_CODE, f.__code__) for *_, f in found if type(f) is FunctionType]
        used = {name for *_, code in codes for name in code.co_names}.intersection(_BUILTINS)
        called = [(vars(builtins), name, vars(builtins).get(name, UNBOUND_VALUE)) for name in sorted(used)]
        if not all(type(f) in (type, BuiltinFunctionType) and f.__name__ == name for _, name, f in called):
            return False
        _rows[names] = [*found, *codes, *called, (Counter, tables.TYPE_MRO, Counter.__mro__)]
    return all_hold(_rows[names])


def relying_on(*names: str) -> dict[str, Any]:
    """The traits of a form that needs these methods to be what the standard library gives it."""
    names += ("__getattribute__",)
    return {"assumes": partial(_is_unpatched, names), "watches": lambda: _rows[names]}


def require_plain_instance(e: Emit, counter: Native, calls_method: bool) -> None:
    """It can be given another class, or an attribute that hides a method."""
    e.exit_if(objects.class_of(counter.ref).ne(e.object(Counter)))
    if calls_method:
        field = e.call("_PyObject_GetDictPtr", PTR, counter.ref)
        e.exit_if(field.eq(0))
        with e.when(field.load(PTR).ne(0)):
            e.exit_if(field.load(PTR).load(I64, tables.DICT_USED).ne(0))
