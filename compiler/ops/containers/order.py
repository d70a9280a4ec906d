"""Orders and searches plain objects."""

from __future__ import annotations

from collections.abc import Callable

from ...native import layout, objects
from ...native.builder import F64, I64, PTR, Builder, Reg
from ...native.layout import WORD
from ...native.routines import Routines
from . import plain
from .forms import is_any
from .plain import UNSURE, Kind, give, give_if

#: Added to a verdict that Python would have given as NumPy's bool.
BY_NUMPY = 2
ABSENT = -2

_routines = Routines("order")


def _holds(left: Reg, right: Reg, comparison: Reg) -> Reg:
    below = (left < right) & (comparison <= plain.AT_MOST)
    above = (left > right) & (comparison >= plain.GREATER)
    return below | above | left.eq(right) & (comparison.eq(plain.AT_MOST) | comparison.eq(plain.AT_LEAST))


@_routines.define(PTR, PTR, I64, I64, result=I64)
def ordered(b: Builder, left: Reg, right: Reg, comparison: Reg, depth: Reg) -> None:
    """Whether `<`, `<=`, `>` or `>=` holds: 0 or 1, perhaps with `BY_NUMPY`, or else `UNSURE`."""
    give(b, _holds(plain.small_int(left, other := b.label()), plain.small_int(right, other), comparison))
    b.start(other)
    with b.when(is_any(left, float) & is_any(right, float)):
        give(b, _holds(left.load(F64, layout.PAYLOAD), right.load(F64, layout.PAYLOAD), comparison))
    first, second = plain.kind_of(b, left), plain.kind_of(b, right)
    by_numpy = first.eq(Kind.NUMPY) | second.eq(Kind.NUMPY)
    texts = first.eq(Kind.STRING) & second.eq(Kind.STRING)
    with b.when(texts | plain.is_numeric(first) & plain.is_numeric(second)):
        # NumPy orders complex numbers, and may warn as it does.
        give_if(is_any(left, complex) | is_any(right, complex), UNSURE)
        give(b, plain.ask_python(b, left, right, comparison).resize(I64) + by_numpy.select(BY_NUMPY, 0))
    give_if(first.ne(second) | ~plain.is_sequence(first) | (depth > plain.MAX_DEPTH), UNSURE)
    sizes = objects.size_of(left), objects.size_of(right)
    rows = plain.items_of(left, first), plain.items_of(right, first)
    with b.count(b.intrinsic("smin", *sizes)) as position:
        items = [row.load(PTR, position * WORD) for row in rows]
        same = plain.equal(b, *items, depth + 1)
        give_if(same.eq(UNSURE), UNSURE)
        with b.when(same.eq(0)):
            give(b, ordered(b, *items, comparison, depth + 1))
    give(b, _holds(*sizes, comparison))


@_routines.define(PTR, PTR, I64, I64, result=I64)
def _alike(b: Builder, model: Reg, item: Reg, allows_numpy: Reg, depth: Reg) -> None:
    """Any two items that are like one model can be compared without Python code, if perhaps with an error."""
    first, second = plain.kind_of(b, model), plain.kind_of(b, item)
    give_if(second.eq(Kind.OTHER) | second.eq(Kind.NUMPY) & allows_numpy.eq(0) | is_any(item, complex), 0)
    give_if(plain.is_numeric(first) & plain.is_numeric(second), 1)
    give_if(first.ne(second) | (depth > plain.MAX_DEPTH), 0)
    give_if(~plain.is_sequence(first), 1)
    models, items = plain.items_of(model, first), plain.items_of(item, first)
    with b.count(objects.size_of(item)) as position:
        # Past the model's end a part has nothing to be like, so it must be harmless beside anything.
        inside = position < objects.size_of(model)
        guide, part = (
            inside.select(models, items).load(PTR, position * WORD),
            items.load(PTR, position * WORD),
        )
        give_if(_alike(b, guide, part, inside.select(allows_numpy, 0), depth + 1).eq(0), 0)
    give(b, 1)


@_routines.define(PTR, I64, result=I64)
def is_sortable(b: Builder, first: Reg, count: Reg) -> None:
    with b.count(count) as position:
        model, item = first.load(PTR), first.load(PTR, position * WORD)
        with b.when(~is_any(item, int, float, str) | objects.class_of(item).ne(objects.class_of(model))):
            give_if(_alike(b, model, item, b.constant(I64, 1), b.constant(I64, 0)).eq(0), 0)
    give(b, 1)


@_routines.define(PTR, I64, I64, result=I64)
def extreme(b: Builder, first: Reg, count: Reg, comparison: Reg) -> None:
    """The position of what `min` or `max` gives, or `UNSURE`."""
    give_if(count.eq(0), UNSURE)
    best = b.variable(I64, 0)
    with b.count(count - 1) as before:
        item, champion = (first.load(PTR, position * WORD) for position in (before + 1, best.load(I64)))
        verdict = ordered(b, item, champion, comparison, b.constant(I64, 0))
        give_if(verdict.eq(UNSURE), UNSURE)
        best.store((verdict & 1).ne(0).select(before + 1, best.load(I64)))
    give(b, best.load(I64))


@_routines.define(PTR, I64, PTR, I64, result=I64)
def search(b: Builder, first: Reg, count: Reg, wanted: Reg, counts: Reg) -> None:
    """The first position of an equal item, or `ABSENT`. If it `counts`, their number. Or else `UNSURE`."""
    found = b.variable(I64, 0)

    def scan(compare: Callable[[Reg], Reg]) -> None:
        with b.count(count) as position:
            verdict = compare(first.load(PTR, position * WORD))
            with b.when(verdict.ne(0)):
                give_if(verdict.eq(UNSURE), UNSURE)
                give_if(counts.eq(0), position)
                found.store(found.load(I64) + 1)
        give(b, counts.eq(0).select(ABSENT, found.load(I64)))

    def equals_anything(item: Reg) -> Reg:
        return plain.equal(b, item, wanted, b.constant(I64, 0))

    def equals_number(item: Reg) -> Reg:
        verdict, done = b.variable(I64), b.label()
        verdict.store(plain.small_int(item, unusual := b.label()).eq(number).resize(I64))
        b.jump(done)
        b.start(unusual)
        verdict.store(equals_anything(item))
        b.start(done)
        return verdict.load(I64)

    number = plain.small_int(wanted, other := b.label())
    scan(equals_number)
    b.start(other)
    scan(equals_anything)
