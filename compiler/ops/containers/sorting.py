"""Sorts by numbers, or by the floats that tuples start with, without CPython's comparisons.

A stable sort by a total order has only one result, so any algorithm gives CPython's.
"""

from __future__ import annotations

from ...native import layout, objects
from ...native.builder import BIT, F64, I64, PTR, Builder, Reg
from ...native.layout import WORD
from ...native.routines import Routines
from . import plain
from .forms import is_any

#: A key as a float, and then its item.
_RECORD = 2 * WORD
_LEAST_ITEMS, _EXACT = 8, 2**53

_routines = Routines("sorting")


def _float_of(ref: Reg, otherwise: str) -> Reg:
    ref.builder.jump_if(~plain.is_float(ref), otherwise)
    value = ref.load(F64, layout.PAYLOAD)
    ref.builder.jump_if(value.is_nan(), otherwise)
    return value


def _key_of(ref: Reg, are_tuples: Reg, otherwise: str) -> Reg:
    b = ref.builder
    key, done = b.variable(F64), b.label()
    with b.when(are_tuples):
        b.jump_if(~is_any(ref, tuple), otherwise)
        b.jump_if(objects.size_of(ref).eq(0), otherwise)
        key.store(_float_of(objects.tuple_item(ref, 0).load(PTR), otherwise))
        b.jump(done)
    key.store(_float_of(ref, other := b.label()))
    b.jump(done)
    b.start(other)
    whole = plain.whole_number(ref, otherwise)
    b.jump_if((whole + _EXACT).compare("ugt", 2 * _EXACT), otherwise)
    key.store(whole.cast("sitofp", F64))
    b.start(done)
    return key.load(F64)


def _merge(source: Reg, target: Reg, start: Reg, middle: Reg, end: Reg) -> None:
    """The three offsets are in bytes."""
    b = source.builder
    left, right, out = b.variable(I64, start), b.variable(I64, middle), b.variable(I64, start)
    with b.repeat() as done:
        one, two, at = left.load(I64), right.load(I64), out.load(I64)
        b.jump_if((one >= middle) | (two >= end), done)
        step = (source.load(F64, two) < source.load(F64, one)).resize(I64) * _RECORD
        taken = step.ne(0).select(two, one, unpredictable=True)
        for part in (0, WORD):
            target.store(source.load(I64, taken + part), at + part)
        left.store(one + _RECORD - step)
        right.store(two + step)
        out.store(at + _RECORD)
    is_left = left.load(I64) < middle
    first = is_left.select(left.load(I64), right.load(I64))
    with b.count(end - out.load(I64), WORD) as offset:
        target.store(source.load(I64, first + offset), out.load(I64) + offset)


def _sorted_records(records: Reg, size: Reg) -> Reg:
    """There is room for as many again after them."""
    b = records.builder
    source, target = b.variable(PTR, records), b.variable(PTR, records.offset(size))
    width = b.variable(I64, _RECORD)
    with b.repeat() as done:
        run, before, after, start = width.load(I64), source.load(PTR), target.load(PTR), b.variable(I64, 0)
        b.jump_if(run >= size, done)
        with b.repeat() as passed:
            b.jump_if((at := start.load(I64)) >= size, passed)
            middle, end = (b.intrinsic("smin", at + run * n, size) for n in (1, 2))
            _merge(before, after, at, middle, end)
            start.store(end)
        source.store(after)
        target.store(before)
        width.store(run * 2)
    return source.load(PTR)


@_routines.define(PTR, PTR, I64, I64, result=BIT)
def sort_by_numbers(b: Builder, items: Reg, keys: Reg, count: Reg, backwards: Reg) -> None:
    """Returns whether it could. If not, the items are as they were. `keys` may be the items."""
    with b.when(count < _LEAST_ITEMS):
        b.end("ret i1 false")
    size, failed, are_tuples = count * _RECORD, b.label(), is_any(keys.load(PTR), tuple)
    records, descents = b.call("PyMem_Malloc", PTR, size * 2), b.variable(I64, 0)
    b.jump_if(records.eq(0), failed)
    last = b.variable(F64, 0.0)
    with b.count(count) as position:
        key = _key_of(keys.load(PTR, position * WORD), are_tuples, failed)
        key = backwards.ne(0).select(-key, key)
        descents.store(descents.load(I64) + (key < last.load(F64)).resize(I64))
        last.store(key)
        records.store(key, position * _RECORD)
        records.store(items.load(PTR, position * WORD), position * _RECORD + WORD)
    # CPython takes long runs, rising or falling, as they are.
    b.jump_if(
        b.intrinsic("smin", descents.load(I64), count - descents.load(I64)) < count.op("lshr", 5), failed
    )
    ordered = _sorted_records(records, size)
    with b.when(are_tuples), b.count(size - _RECORD, _RECORD) as offset:
        b.jump_if(ordered.load(F64, offset).eq(ordered.load(F64, offset + _RECORD)), failed)
    with b.count(count) as position:
        items.store(ordered.load(PTR, position * _RECORD + WORD), position * WORD)
    b.call("PyMem_Free", "void", records)
    b.end("ret i1 true")
    b.start(failed)
    b.call("PyMem_Free", "void", records)
    b.end("ret i1 false")
