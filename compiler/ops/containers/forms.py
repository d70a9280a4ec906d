"""What the forms of containers share: their schemas' words, their traits and their results."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import PATTERNS, Effect, Op
from ...ir.types import Atom, Instance, Type
from ...native import container_layout, lifetimes, objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import library
from ..c_calls import unless_failed
from ..generic import expected
from ..references import owned

_MAPPING: dict[Any, Any] = {}
KEYS, VALUES, ITEMS = type(_MAPPING.keys()), type(_MAPPING.values()), type(_MAPPING.items())


def _is_instance(cls: type, atom: Atom) -> bool:
    return isinstance(atom, Instance) and atom.cls is cls


# A name alone would also match a notebook's own class called `Counter`.
_NAMED: list[type] = [dict, defaultdict, Counter, set, frozenset, deque, range, slice, str, bytes, bytearray]
PATTERNS.update({cls.__name__: partial(_is_instance, cls) for cls in (*_NAMED, KEYS, VALUES, ITEMS)})

READS: dict[str, Any] = {"effect": Effect.READS, "captures": True}
WRITES: dict[str, Any] = {"effect": Effect.WRITES, "captures": True}
SCANS: dict[str, Any] = {**READS, "lengthy": True}
REARRANGES: dict[str, Any] = {**WRITES, "lengthy": True}


def gives(cls: type) -> Callable[..., Type | None]:
    """The type rule of a form whose result has this class."""
    atom = {bool: types.BOOL, int: types.INT, type(None): types.NONE}.get(cls) or types.instance(cls)
    return lambda node, *_: (
        (atom,) if container_layout.is_known() and not node.attrs.get("as_tuple") else None
    )


gives_none = gives(type(None))


def gives_nothing(node: Node, *_: Atom) -> list[Type] | None:
    """The type rule of a statement with one index."""
    return [] if container_layout.is_known() and not node.attrs["as_tuple"] else None


def gives_item(node: Node, *_: Atom) -> Type | None:
    return expected(node) if container_layout.is_known() and not node.attrs.get("as_tuple") else None


def method(cls: type, name: str, parameters: str = "") -> Op:
    owner = f"{cls.__module__}.{cls.__name__}".removeprefix("builtins.")
    return library.function(f"{owner}.{name}", f"self, {parameters}, /" if parameters else "self, /")


def made(e: Emit, allocate: Callable[[], Reg]) -> Native:
    """Own the result of a C call that has no other effect. It is known to have the result's class."""
    return owned(e, unless_failed(e, e.without_collection(allocate)))


def succeeded(e: Emit, status: Reg) -> None:
    """After a C call that gives a negative status only if memory ran out, and then has changed nothing."""
    e.allocated((status < 0).select(e.null, e.object(None)))


def require_quiet_drop(e: Emit, ref: Reg) -> None:
    """Before giving up one reference to an object."""
    with e.when(objects.is_last_reference(ref)), e.when(~objects.dies_quietly(ref)):
        e.exit_if(~e.frees_quietly(ref))


def require_quiet_drops(e: Emit, first: Reg, count: Reg, step: Reg | None = None) -> None:
    """Before giving up the references in a row of words."""
    stride = e.constant(I64, 1) if step is None else step
    e.exit_if(~lifetimes.drops_quietly(e, first, count, stride, objects.array_class(e)))


def taken(e: Emit, ref: Reg) -> Native:
    """The result of a form that `hands_over` an item. Call it before the item leaves its container."""
    return e.unbox(e.own(objects.incref(ref)))


def is_any(ref: Reg, *classes: type) -> Reg:
    cls = objects.class_of(ref)
    found, *others = (cls.eq(ref.builder.object(one)) for one in classes)
    for other in others:
        found |= other
    return found
