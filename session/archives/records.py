"""What the writer and the reader must agree on: inline values, keys, and the options of dataclasses."""

import math
from typing import Any

import numpy as np

from ...compiler.ir.types import INT64_MAX

#: The classes whose values may stand in the manifest itself, with no record of their own.
INLINE = (type(None), bool, int, float, str)
DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
FIELD_OPTIONS = ("init", "repr", "hash", "compare", "kw_only")

_MAX_KEY = 1000


def is_inline(thing: Any) -> bool:
    cls = type(thing)
    is_number = (cls is int and abs(thing) <= INT64_MAX) or (cls is float and math.isfinite(thing))
    return is_number or thing is None or cls is bool or cls is str


def key_size(key: Any) -> int:
    """What hashing and comparing it costs. Raises `ValueError` if that could run archived code."""
    size, pending = 0, [key]
    while pending and size <= _MAX_KEY:
        cls: Any = type(part := pending.pop())
        size += 1 + (len(part) // 256 if cls is str else part.bit_length() // 256 if cls is int else 0)
        if cls is frozenset or (cls.__hash__ is tuple.__hash__ and cls.__eq__ is tuple.__eq__):
            size += len(items := list((frozenset if cls is frozenset else tuple).__iter__(part))) // 8
            pending += items
        elif cls not in (*INLINE, complex) and not issubclass(cls, np.number | np.bool | np.str_):
            raise ValueError(f"a key may be a number, a string or a tuple of them, but not a {cls.__name__}")
    if size > _MAX_KEY:
        raise ValueError(f"a key may not have more than {_MAX_KEY:,} parts")
    return size
