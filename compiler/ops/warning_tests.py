"""Asks whether NumPy would warn about an op on numbers, without leaving the region."""

from __future__ import annotations

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Form, Op
from ..ir.types import Atom, Number, Type
from ..native.builder import BIT, Reg
from ..native.emit import Emit
from ..native.values import Native

#: Whether the native form of the op `_asked` would give up on these operands.
WOULD_WARN = Op("would_warn", effect=Effect.NONE)


def _form(node: Node, atoms: tuple[Atom, ...]) -> Form | None:
    numbers = all(isinstance(atom, Number) for atom in atoms)
    form = node.attrs["_asked"].select(node, atoms) if numbers else None
    return form if form and form.overload.effect <= Effect.EXITS else None


def _can_ask(node: Node, *atoms: Atom) -> Type | None:
    return (types.BOOL,) if _form(node, atoms) else None


@WOULD_WARN.overload("*number -> bool", rule=_can_ask, effect=Effect.NONE, cost=0)
def _would_warn(e: Emit, *operands: Native) -> Reg:
    atoms, gave_up = tuple(operand.atom for operand in operands), e.variable(BIT, True)
    form = _form(e.node, atoms)
    assert form is not None
    with e.catching_exits():
        e.dispatch({atoms: form}, operands, form.results)
        gave_up.store(e.constant(BIT, False))
    return gave_up.load(BIT)


@WOULD_WARN.overload("*any -> bool", effect=Effect.NONE, decide=lambda *_: False, cost=0)
def _not_asked(e: Emit, *operands: Native) -> Reg:
    return e.constant(BIT, False)
