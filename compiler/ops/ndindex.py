"""Recognises `np.ndindex`, which is written in Python, and reads its recipe."""

from __future__ import annotations

import gc
import math
import sys
from itertools import product
from types import FunctionType
from typing import Any

from ..ir import types

_HOME = "numpy.lib._index_tricks_impl"
#: These make the class what it is.
METHODS = ("__init__", "__iter__", "__next__")


def is_own_method(name: str, method: Any) -> bool:
    is_at_home = type(method) is FunctionType and method.__globals__.get("__name__") == _HOME
    return is_at_home and method.__code__.co_qualname == f"ndindex.{name}"


def is_intact(cls: Any) -> bool:
    """Whether it is that class, and has not been patched."""
    if type(cls) is not type or cls.__name__ != "ndindex":
        return False
    return all(is_own_method(name, vars(cls).get(name)) for name in METHODS)


def recipe_of(iterator: Any) -> tuple[Any, ...] | None:
    """For an unused one. An older NumPy makes it of an `nditer`, which does not show that."""
    held = [vars(iterator).get("_iter")]
    if type(held[0]) is not product or sys.getrefcount(held[0]) > 3:
        return None
    # A `product` refers to its latest item too, once it has one.
    pools, *started = (part for part in gc.get_referents(held[0]) if part is not product)
    if started or not 1 <= len(pools) <= types.MAX_TUPLE or math.prod(map(len, pools)) >= 2**62:
        return None
    return ("product", *(("range", 0, 1, len(pool)) for pool in pools))
