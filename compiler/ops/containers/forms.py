"""What the forms of containers share: their schemas' words, their traits and their results."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ...ir import types
from ...ir.op import PATTERNS, Effect
from ...ir.types import Atom, Instance, Type
from ...native import objects
from ...native.builder import Reg
from ...native.emit import Emit
from ...native.values import Native
from ..c_calls import unless_failed

_MAPPING: dict[Any, Any] = {}
KEYS, VALUES, ITEMS = type(_MAPPING.keys()), type(_MAPPING.values()), type(_MAPPING.items())


def _is_instance(cls: type, atom: Atom) -> bool:
    return isinstance(atom, Instance) and atom.cls is cls


# A name alone would also match a notebook's own class called `Counter`.
_NAMED: list[type] = [dict, defaultdict, Counter, set, frozenset, deque, range, slice, str, bytes, bytearray]
PATTERNS.update({cls.__name__: partial(_is_instance, cls) for cls in (*_NAMED, KEYS, VALUES, ITEMS)})

READS: dict[str, Any] = {"effect": Effect.READS, "captures": True}
WRITES: dict[str, Any] = {"effect": Effect.WRITES, "captures": True}


def gives(cls: type) -> Callable[..., Type]:
    """The type rule of a form whose result has this class."""
    return lambda *_: (types.instance(cls),)


def made(e: Emit, allocate: Callable[[], Reg]) -> Native:
    """Own the result of a C call that has no other effect. It is known to have the result's class."""
    return Native(e.results[0], {e.result: ()}, e.own(unless_failed(e, e.without_collection(allocate))))


def succeeded(e: Emit, status: Reg) -> None:
    """After a C call that gives a negative status only if memory ran out, and then has changed nothing."""
    e.allocated((status < 0).select(e.null, e.object(None)))


def require_quiet_drop(e: Emit, ref: Reg) -> None:
    """Before giving up one reference to an object."""
    with e.when(objects.is_last_reference(ref)), e.when(~objects.dies_quietly(ref)):
        e.exit_if(~e.frees_quietly(ref))


def is_any(ref: Reg, *classes: type) -> Reg:
    cls = objects.class_of(ref)
    found, *others = (cls.eq(ref.builder.object(one)) for one in classes)
    for other in others:
        found |= other
    return found
