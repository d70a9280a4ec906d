"""One `choice` from a range or from a sequence of strings. NumPy's array of them is never made."""

from __future__ import annotations

import sys

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import FLOAT64, INT64, NONE, Atom, Instance, Type
from ...native import container_layout, objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from ...reasons import Reason
from ..c_calls import call_object
from ..containers import plain, ranges, rows
from ..random_integers import CHOICES, draw_position, draws_positions_alike
from ..random_streams import NativeStream
from ..references import owned
from . import random_picks
from .random_choices import read_weights
from .random_draws import GENERATOR
from .vectors import vector_type, workspace

#: The scratch slot for the running sums of the weights.
_SUMS = 2


def _item_type(node: Node, generator: Instance, population: Instance, *options: Atom) -> Type | None:
    if options[2] is NONE:
        restated = draws_positions_alike(generator.cls)
    else:
        readable = vector_type(node, node.inputs[4], FLOAT64) is not None
        restated = readable and random_picks.picks_weighted_alike(generator.cls, True)
    if not restated or node.inputs[3].constant is not True or not container_layout.is_known():
        return None
    if population.cls is range:
        return (INT64,)
    text = (types.instance(sys.modules["numpy"].str_),)
    return text if node.output.hint == text else None


def _position(e: Emit, generator: Native, count: Reg, replace: Native, p: Native) -> Reg:
    if p.atom is NONE:
        return draw_position(e, generator, count, replace)
    one, position = e.constant(I64, 1), e.variable(I64)
    weights, sums = read_weights(e, count, one), workspace(e, FLOAT64, count, _SUMS).value
    bits = NativeStream(e, generator).bits
    e.settle_flags()
    random_picks.pick_weighted(e, bits, position, one, count, sums, weights.value, weights.strides[0])
    return position.load(I64)


def _from_range(e: Emit, generator: Native, span: Native, _: Native, replace: Native, p: Native) -> Reg:
    return ranges.item(e, span, _position(e, generator, ranges.length_with_last_item(e, span), replace, p))


def _from_strings(e: Emit, generator: Native, items: Native, _: Native, replace: Native, p: Native) -> Native:
    row = rows.of_sequence(items)
    with rows.each(e, row) as item:
        e.exit_if(~plain.is_text(item), Reason.TYPE)
        # An array of strings drops the NULs at their ends.
        with e.when((length := objects.size_of(item)) > 0):
            e.exit_if(e.call("PyUnicode_ReadChar", I32, item, length - 1).eq(0))
    e.spend(row.size * 4)
    chosen = row.address(_position(e, generator, row.size, replace, p)).load(PTR)
    made = call_object(e, e.result.cls, Native((types.STR,), {types.STR: ()}, chosen))
    return owned(e, made)


for _choice in CHOICES:
    for _population, _draw in (("range", _from_range), ("list|tuple", _from_strings)):
        _choice.overload(
            f"{GENERATOR}, {_population}, None, bool, None|array|list|tuple -> item",
            rule=_item_type,
            effect=Effect.WRITES,
            captures=True,
            whole_array=True,
            cost=8000,
        )(_draw)
