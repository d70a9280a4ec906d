"""`sum`, `min`, `max`, `any` and `all` of containers but arrays, and `math`'s `dist`, `fsum` and `prod`."""

from __future__ import annotations

import sys
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Op
from ...ir.types import FLOAT, FLOAT64, INT, INT64, Array, Atom, Number, Type
from ...native import layout, objects
from ...native.builder import BIT, F64, I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Merge, Native
from ...reasons import Reason
from .. import library
from ..builtin_functions import ALL, ANY, MAX, MIN, SUM
from ..c_calls import call_object, original
from ..numbers import as_exact_float, as_index, checked
from . import order, plain, rows
from .forms import SCANS, gives, gives_item, is_any

_B8 = types.NUMPY_NUMBERS["b8"]
_COMPENSATES = sys.version_info >= (3, 12)
_MAX_LISTED = 64
_TRAITS: dict[str, Any] = {"hands_over": True, "cost": 150, **SCANS}
_ROWS = "([2, 1, 2.0],), ((0.5, nan, 0.1),), ([],), ({3: 0},), ([f64(1), 0],), (range(4),)"


def _sum_type(node: Node, source: Atom, start: Atom) -> Type | None:
    seen = None if isinstance(source, Array) else gives_item(node)
    return (
        seen
        if seen and original(SUM) and start is not types.BOOL and (FLOAT64 not in seen or INT64 not in seen)
        else None
    )


def _sum_of_ints(e: Emit, row: rows.Row, start: Native, otherwise: str) -> Native:
    """Items of one digit cannot overflow a word, however many fit in memory."""
    total = e.variable(I64, 0)
    with rows.each(e, row) as item:
        total.store(total.load(I64) + plain.small_int(item, otherwise))
    result, overflow = e.overflowing("sadd", total.load(I64), as_index(e, start))
    e.jump_if(overflow, otherwise)
    return e.make(INT, result)


def _sum_of_floats(e: Emit, row: rows.Row, otherwise: str) -> Native:
    """Starting at zero. From 3.12 the error of each addition is carried along, and added at the end."""
    e.jump_if(row.size.eq(0), otherwise)
    total, error = e.variable(F64, 0.0), e.variable(F64, 0.0)
    with rows.each(e, row) as item:
        e.jump_if(~is_any(item, float), otherwise)
        before, term = total.load(F64), item.load(F64, layout.PAYLOAD)
        total.store(after := before + term)
        if _COMPENSATES:
            lost = (abs(before) >= abs(term)).select(before - after + term, term - after + before)
            error.store(error.load(F64) + lost)
    result = total.load(F64) + error.load(F64)
    e.jump_if(result.is_not_finite(), otherwise)
    return e.make(FLOAT, result)


def _sum_of_numpy(e: Emit, row: rows.Row, start: Native, atom: Number, otherwise: str) -> Native:
    """Once the total is NumPy's, each item is simply added to it."""
    firsts = (atom,) if atom is FLOAT64 else (atom, _B8)
    e.jump_if(row.size.eq(0), otherwise)
    e.jump_if(~is_any(row.first.load(PTR), *(first.cls for first in firsts)), otherwise)
    machine, convert = (F64, as_exact_float) if atom is FLOAT64 else (I64, as_index)
    total = e.variable(machine, convert(e, start))
    with rows.each(e, row) as item:
        added = e.label()
        for kind in (*firsts, INT, FLOAT) if atom is FLOAT64 else (*firsts, INT):
            term = convert(e, objects.unbox(item, (kind,), other := e.label()))
            total.store(
                total.load(F64) + term if atom is FLOAT64 else checked(e, "sadd", total.load(I64), term)
            )
            e.jump(added)
            e.start(other)
        e.jump(e.exit_label(Reason.TYPE))
        e.start(added)
    if atom is FLOAT64:
        e.exit_if(total.load(F64).is_not_finite(), Reason.WARNING)
    return e.make(atom, total.load(machine))


@SUM.overload(f"{rows.ITERABLE}, int|float -> total", rule=rows.of_rows(_sum_type), **_TRAITS)
def _sum(e: Emit, source: Native, start: Native) -> Native:
    (type_,) = e.results
    result, answered, done = Merge(e, type_), e.variable(BIT, True), e.label()
    quick = [atom for atom in (INT, INT64) if start.atom is not FLOAT] + [FLOAT64]
    quick += [FLOAT] if type(start.constant) in (int, float) and repr(start.constant) in ("0", "0.0") else []
    with rows.row_of(e, source) as row:
        for atom in filter(type_.__contains__, quick):
            otherwise = e.label()
            if atom is INT:
                result.put(_sum_of_ints(e, row, start, otherwise))
            elif atom is FLOAT:
                result.put(_sum_of_floats(e, row, otherwise))
            else:
                result.put(_sum_of_numpy(e, row, start, atom, otherwise))
            e.jump(done)
            e.start(otherwise)
        with rows.each(e, row) as item:
            e.exit_if(~is_any(item, int, float, bool, complex))
        answered.store(e.constant(BIT, False))
        e.start(done)
    with e.when(~answered.load(BIT)):
        result.put(e.unbox(e.own(call_object(e, original(SUM), source, start, collects=True))))
    return result.get()


def _extreme_type(node: Node, source: Atom) -> Type | None:
    return None if source is types.tuple_of(()) or isinstance(source, Array) else gives_item(node)


def _extreme(op: Op, comparison: int) -> None:
    @op.overload(f"{rows.ITERABLE} -> item", rule=rows.of_rows(_extreme_type), samples=_ROWS, **_TRAITS)
    def emit(e: Emit, source: Native) -> Native:
        with rows.row_of(e, source) as row:
            position = order.extreme(e, *row, e.constant(I64, comparison))
            e.exit_if(position.eq(plain.UNSURE))
            item = objects.incref(row.address(position).load(PTR))
        return e.unbox(e.own(item))


_extreme(MIN, plain.LESS)
_extreme(MAX, plain.GREATER)


def _measure(name: str, parameters: str, samples: str) -> None:
    op = library.function(f"math.{name}", parameters)

    def rule(node: Node, *_: Atom) -> Type | None:
        return gives_item(node) if original(op) else None

    @op.overload("*list|tuple -> number", rule=rule, samples=samples, **_TRAITS)
    def emit(e: Emit, *sequences: Native) -> Native:
        for sequence in sequences:
            with rows.row_of(e, sequence) as row, rows.each(e, row) as item:
                e.exit_if(~is_any(item, int, float))
        return e.unbox(e.own(call_object(e, original(op), *sequences, collects=True)))


_measure("dist", "p, q, /", "((0, 1.5), [3, 0.1]), ((1,), (1, 2))")
_measure("fsum", "iterable, /", "([0.1] * 10,), ([inf, -inf],)")
_measure("prod", "iterable, /", "([2, 3],), ((0.1, 3),)")


def _quantifier(op: Op, decisive: bool) -> None:
    @op.overload(
        "list|tuple|set|dict_values|deque -> bool",
        rule=gives(bool),
        hands_over=True,
        samples="([0, 0.0, ''],), ((1, None),), ([],), ([b8(1), [0]],)",
        cost=70,
        **SCANS,
    )
    def emit(e: Emit, source: Native) -> Reg:
        result, done = e.variable(BIT, decisive), e.label()
        if not types.is_list_or_tuple(source.atom):
            # Listing a long one first would lose the gain of stopping early.
            e.exit_if(e.call("PyObject_Size", I64, source.ref) > _MAX_LISTED)
        with rows.row_of(e, source, spends=False) as row:
            with rows.each(e, row) as item:
                e.spend(e.constant(I64, 2))
                e.jump_if(item.eq(e.object(decisive)), done)
                with e.when(item.ne(e.object(not decisive))):
                    with e.when(~is_any(item, int, float, str, list, tuple, set, dict, type(None))):
                        e.exit_if(~plain.is_numeric(plain.kind_of(e, item)))
                    e.jump_if(e.call("PyObject_IsTrue", I32, item).eq(int(decisive)), done)
            result.store(e.constant(BIT, not decisive))
            e.start(done)
        return result.load(BIT)


_quantifier(ANY, decisive=True)
_quantifier(ALL, decisive=False)
