"""One integer from a range, or one item of a sequence, drawn by a NumPy generator."""

from __future__ import annotations

import ctypes
from typing import Any

from ..ir.graph import Node
from ..ir.op import Effect
from ..ir.types import FLOAT, FLOAT64, INT, INT64, NONE, Array, Atom, Instance, Number, Type
from ..native import layout, objects
from ..native.builder import BIT, I64, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import library
from .numbers import as_float, as_index
from .random_streams import LEGACY, MODERN, NativeStream, agrees, is_legacy

RANDINT = library.function(f"{LEGACY}.randint", "self, /, low, high=None, size=None, dtype=...")
INTEGERS = library.function(
    f"{MODERN}.integers", "self, /, low, high=None, size=None, dtype='int64', endpoint=False"
)
CHOICES = [
    library.function(f"{owner}.choice", "self, /, a, size=None, replace=True, p=None")
    for owner in (LEGACY, MODERN)
]
#: Each width of range takes its own path through NumPy.
_RANGES = ((0, 1), (-3, 7), (0, 2**32), (5, 3 * 2**30), (-9, 2**40))
_DRAWING: dict[str, Any] = {"effect": Effect.WRITES, "captures": True}


def _masked(stream: Any, low: Any, high: Any) -> Any:
    return low + stream.up_to(high - low - 1, masked=True)


def _unmasked(stream: Any, low: Any, high: Any) -> Any:
    return low + stream.up_to(high - low - 1, masked=False)


def _masked_position(stream: Any, count: Any) -> Any:
    return stream.up_to(count - 1, masked=True)


def _unmasked_position(stream: Any, count: Any) -> Any:
    return stream.up_to(count - 1, masked=False)


def _randint_type(node: Node, generator: Instance, *_: Atom) -> Type | None:
    # Its bounds must fit a C long.
    wide = ctypes.sizeof(ctypes.c_long) == 8
    return (INT,) if wide and agrees(generator.cls, "randint", _masked, int, *_RANGES) else None


def _integers_type(node: Node, generator: Instance, *_: Atom) -> Type | None:
    if type(dtype := node.inputs[4].constant) is not str or dtype != "int64":
        return None
    return (INT64,) if agrees(generator.cls, "integers", _unmasked, INT64.cls, *_RANGES) else None


def bounds(e: Emit, low: Native, high: Native) -> tuple[Reg, Reg]:
    first = as_index(e, low)
    return (e.constant(I64, 0), first) if high.atom is NONE else (first, as_index(e, high))


@RANDINT.overload("RandomState, index, index|None, None -> int", rule=_randint_type, cost=2000, **_DRAWING)
def _randint(e: Emit, generator: Native, low: Native, high: Native, size: Native) -> Any:
    start, stop = bounds(e, low, high)
    e.exit_if(start >= stop)
    return _masked(NativeStream(e, generator), start, stop)


@INTEGERS.overload(
    "Generator, index, index|None, None, any, bool -> i64", rule=_integers_type, cost=1800, **_DRAWING
)
def _integers(
    e: Emit, generator: Native, low: Native, high: Native, size: Native, dtype: Native, endpoint: Native
) -> Any:
    start, stop = bounds(e, low, high)
    e.exit_if(endpoint.value.select(start > stop, start >= stop))
    return _unmasked(NativeStream(e, generator), start, stop + endpoint.value.resize(I64))


def _position_formula(cls: type) -> Any:
    return _masked_position if is_legacy(cls) else _unmasked_position


def draws_positions_alike(cls: type) -> bool:
    return agrees(cls, "choice", _position_formula(cls), int, (1,), (7,), (1000,))


def _choice_type(node: Node, generator: Instance, population: Atom, *_: Atom) -> Type | None:
    if node.inputs[3].constant is False:  # Without replacement, NumPy shuffles.
        return None
    if not draws_positions_alike(generator.cls):
        return None
    if isinstance(population, Array):
        return (population.element,) if population.rank == 1 else None
    if isinstance(population, Number):
        return (INT,)
    # NumPy makes an array of a sequence, so the result's type depends on all the items.
    return node.output.hint if node.output.hint in ((INT64,), (FLOAT64,)) else None


def draw_position(e: Emit, generator: Native, count: Reg, replace: Native) -> Any:
    e.exit_if((count <= 0) | ~replace.value)
    return _position_formula(generator.atom.cls)(NativeStream(e, generator), count)


def _from_range(e: Emit, generator: Native, count: Native, size: Native, replace: Native, p: Native) -> Any:
    return draw_position(e, generator, as_index(e, count), replace)


def _from_array(
    e: Emit, generator: Native, array: Native, size: Native, replace: Native, p: Native
) -> tuple[Reg, ...]:
    position = draw_position(e, generator, array.shape[0], replace)
    return objects.load_number(array.value.offset(position * array.strides[0]), e.result)


def _from_sequence(
    e: Emit, generator: Native, items: Native, size: Native, replace: Native, p: Native
) -> Reg:
    first = objects.sequence_item(items, 0)
    allowed = (INT, INT64) if e.result is INT64 else (INT, FLOAT, FLOAT64)

    def item_at(position: Reg) -> Native:
        return e.unbox(first.load(PTR, position * layout.WORD), allowed)

    count, has_float = objects.size_of(items.ref), e.variable(BIT, 0)
    with e.count(count) as position:
        has_float.store(has_float.load(BIT) | ~item_at(position).holds(INT))
    if e.result is FLOAT64:
        e.exit_if(~has_float.load(BIT), Reason.TYPE)
    # Every item has been read once, so this cannot leave the region.
    item = item_at(draw_position(e, generator, count, replace))
    values = [as_float(x) if e.result is FLOAT64 else x.value for x in map(item.narrowed, allowed)]
    chosen = values[0]
    for atom, value in zip(allowed[1:], values[1:], strict=True):
        chosen = item.holds(atom).select(value, chosen)
    return chosen


for _op in CHOICES:
    for _population, _draw in (
        ("index", _from_range),
        ("array", _from_array),
        ("list|tuple", _from_sequence),
    ):
        _schema = f"RandomState|Generator, {_population}, None, bool, None -> item"
        _op.overload(_schema, rule=_choice_type, cost=6000, **_DRAWING)(_draw)
