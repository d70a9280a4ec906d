"""The one test that only a `match` statement makes."""

from __future__ import annotations

from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import Atom, Instance
from ..native import layout, objects
from ..native.builder import BIT, I64, Reg
from ..native.emit import Emit
from ..native.values import Native

_SEQUENCE_FLAG = 1 << 5


def is_sequence(thing: Any) -> bool:
    """Whether a sequence pattern may match it."""
    return bool(vars(type)["__flags__"].__get__(type(thing)) & _SEQUENCE_FLAG)


IS_SEQUENCE = Op("py.is_sequence", is_sequence, "ir.is_sequence({0})", Effect.READS)


def _verdict(node: Node, atom: Atom) -> bool | None:
    """Only the class of what may be the user's own object can still be registered as a sequence."""
    if isinstance(atom, Instance) and atom.cls.__flags__ & types.IMMUTABLE_CLASS:
        return bool(atom.cls.__flags__ & _SEQUENCE_FLAG)
    return None if isinstance(atom, Instance) or atom is types.ANY else False


@IS_SEQUENCE.overload("any -> bool", decide=_verdict, effect=Effect.READS, captures=True, cost=5)
def _is_sequence(e: Emit, thing: Native) -> Reg:
    if (known := _verdict(e.node, thing.atom)) is not None:
        return e.constant(BIT, known)
    return (objects.class_of(thing.ref).load(I64, layout.TYPE_FLAGS) & _SEQUENCE_FLAG).ne(0)
