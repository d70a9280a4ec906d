"""`np.select`, whose conditions and choices are listed in the call."""

from __future__ import annotations

from typing import Any

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import FLOAT, FLOAT64, INT, INT64, Array, Atom, Type
from ...native.emit import Emit
from ...native.values import Native
from .. import library
from . import displays, formulas, operands

_MOST_CASES = 16
#: With narrower choices, NumPy's versions differ on what a Python number may be cast to.
_CHOICES = frozenset({INT, INT64, FLOAT, FLOAT64})


def _listed(node: Node, operand: Value) -> list[Any]:
    display = displays.display_of(node, operand)
    return display.items if display and len(display.shape) == 1 else []


def _cases(node: Node) -> tuple[list[Any], list[Any]]:
    """The conditions, and the choices with the default last."""
    conditions, choices, default = node.inputs
    return _listed(node, conditions), [*_listed(node, choices), default]


def _selected_type(node: Node, *_: Atom) -> Type | None:
    conditions, choices = _cases(node)
    if not 0 < len(conditions) == len(choices) - 1 <= _MOST_CASES:
        return None
    if any(len(displays.type_of(item)) != 1 for item in conditions + choices):
        return None
    tests, results = ([displays.type_of(item)[0] for item in items] for items in (conditions, choices))
    if not all(isinstance(atom, Array) and atom.element is formulas.BOOL for atom in tests):
        return None
    elements = {atom.element if isinstance(atom, Array) else atom for atom in results}
    if not elements <= _CHOICES or (shape := operands.broadcast_shape(tests + results)) is None:
        return None
    return (types.array(INT64 if elements <= {INT, INT64} else FLOAT64, shape),)


@library.function("numpy.select", "condlist, choicelist, default=0").overload(
    "list|tuple, list|tuple, array|number -> array",
    rule=_selected_type,
    allocates=True,
    effect=Effect.READS,
    cost=12_000,
)
def _select(e: Emit, *_: Native) -> Native:
    (conditions, choices), element = _cases(e.node), e.result.element
    items = conditions + choices
    natives = [displays.native_of(e, item) for item in items]
    terms, shape = operands.broadcast(e, items, natives, [element] * len(items))
    *earlier, chosen = (formulas.cast(term, element) for term in terms[len(conditions) :])
    for condition, choice in reversed(list(zip(terms[: len(conditions)], earlier, strict=True))):
        chosen = formulas.select(condition, choice, chosen)
    result = operands.result(e, chosen, shape)
    # The lists' items are no operands of this node, so nothing would keep them for a later kernel.
    e.catch_up()
    return result
