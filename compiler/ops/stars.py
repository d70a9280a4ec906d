"""Calls with star arguments. Among a call's `keywords`, `*` and `**` mark the operands that are spread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Build, Effect, Op
from ..native import container_layout as tables
from ..native.builder import I64
from ..native.emit import Emit
from ..native.values import Native
from .frame import made_on_demand
from .generic import GETATTR, ITEMS, NAMED, UNNAMED

MAX_SPREAD = 16
#: Leaves the region unless its operand is a dict of `size` items.
SIZED = Op("star.require_size", effect=Effect.READS)
#: The dict of a `**` parameter that its function only passes on, from a value for each of `names`.
COLLECTED = Op("star.collect", effect=Effect.NONE)
COLLECTED.ignores_types = True
#: `members.union(*others)`, however many those are.
UNION_OF_ALL = Op("star.union", syntax="{0}.union(*{1})")


class Spread(NamedTuple):
    """A call written out."""

    operands: list[Any]
    keywords: tuple[str, ...]
    #: For each `*` operand its length, and for each `**` operand its keys.
    shape: tuple[int | tuple[str, ...], ...]


def has_stars(keywords: Sequence[str]) -> bool:
    return ITEMS in keywords or NAMED in keywords


def is_union_of_all(call: Node) -> bool:
    lookup = call.inputs[0].made_by(GETATTR)
    is_starred = len(call.inputs) == 2 and call.attrs["keywords"] == (ITEMS,)
    return is_starred and lookup is not None and lookup.attrs["name"] == "union"


def spread(operands: Sequence[Any], marks: Sequence[str]) -> Spread | None:
    """None if spreading would run Python code or fail."""
    first = len(operands) - len(marks)
    given, keywords, shape = list(operands[:first]), list[str](), list[Any]()
    for mark, operand in zip(marks, operands[first:], strict=True):
        if mark == ITEMS:
            if not _is_short_sequence(operand):
                return None
            shape.append(len(operand))
            given += [*operand]
        elif mark == NAMED:
            if type(operand) is not dict or len(operand) > MAX_SPREAD or {*map(type, operand)} - {str}:
                return None
            shape.append(tuple(operand))
            keywords += operand
            given += operand.values()
        else:
            keywords += [mark] * (mark != UNNAMED)
            given.append(operand)
    return Spread(given, tuple(keywords), tuple(shape)) if len(set(keywords)) == len(keywords) else None


def _is_short_sequence(thing: Any) -> bool:
    atom = types.atom_of(thing, 0)
    is_plain = (
        type(thing) is tuple or type(thing) is list or (isinstance(atom, types.Array) and atom.rank > 0)
    )
    return is_plain and len(thing) <= MAX_SPREAD


@SIZED.overload("dict -> ", rule=lambda *_: [] if tables.is_known() else None, effect=Effect.READS, cost=5)
def _require_size(e: Emit, mapping: Native) -> None:
    e.exit_if(mapping.ref.load(I64, tables.DICT_USED).ne(e.node.attrs["size"]))


def _recipe(node: Node) -> Build:
    pairs = zip(node.attrs["names"], node.inputs, strict=True)
    return Build(dict, [Build(None, [Build(None, pair) for pair in pairs])])


COLLECTED.overload(
    "*any -> dict", rule=lambda *_: (types.instance(dict),), rebuild=_recipe, effect=Effect.NONE, cost=60
)(made_on_demand)
