"""The call by which a region runs a recursive function: itself again, or one of its subroutines."""

from __future__ import annotations

from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import Type

#: The operands are the function's parameters, then the cells of its closure. `_body` is a subroutine's.
SELF_CALL = Op("call.self", effect=Effect.WRITES)
SELF_CALL.ignores_types = True


def carries_object(type_: Type) -> bool:
    """Whether a value takes its object through a call. The identity of an integer is not worth a register."""
    return type_ not in ((types.INT,), (types.BOOL,), (types.NONE,))


def _result(node: Node, *_: Any) -> Type | None:
    return node.attrs["_result"] or None


@SELF_CALL.overload("*any -> result", rule=_result, effect=Effect.WRITES, captures=True, cost=50)
def _written_by_the_translator(*_: Any) -> None:
    """Only the translator of a whole call knows how it passes values."""
