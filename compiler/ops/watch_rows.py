"""The rows by which a form relies on a class that is written in Python, and so can be patched."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from typing import Any

from ..ir.types import UNBOUND_VALUE
from ..native import layout

#: A holder, a key or offset in it, and the object that must be there.
Row = tuple[Any, Any, Any]


def class_dictionary(cls: type) -> dict[str, Any]:
    """Native code needs the real dictionary that is behind a class's read-only view."""
    members: dict[str, Any] = gc.get_referents(vars(cls))[0]
    return members


def all_hold(rows: Iterable[Row]) -> bool:
    return all(
        holder.get(key, UNBOUND_VALUE) is expected
        if type(holder) is dict
        else layout.word_at(id(holder) + key) == id(expected)
        for holder, key, expected in rows
    )
