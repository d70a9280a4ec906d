"""Folds an expression along some axes, in the order in which NumPy would.

Along the innermost axes of an array NumPy sums pairwise. Along any other it adds one row after another.
"""

from __future__ import annotations

import ctypes
import enum
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...ir.types import INT64, INT64_MAX, Array, Number
from ...native import layout, objects
from ...native.builder import BIT, I64, Reg
from ...native.emit import Emit
from ...native.fusion import folds, kernels, leaves
from ...native.fusion.backlog import Backlog
from ...native.fusion.terms import Axis, Expression, Load, Scalar, Term, shows_flags
from ...native.fusion.tiles import Order
from ...native.ndarrays import indices, known, packed_strides, size_of
from ...reasons import USUAL_BUFFER
from .. import inner_loops
from ..inner_loops import Signature
from ..probes import scattered
from . import formulas, operands
from .formulas import apply, named

POSITIONS = {"argmin": "minimum", "argmax": "maximum"}
_MOST_FOLDED_TWICE = 8192
_EXTREMES = ("minimum", "maximum")
#: Up to this many elements are folded in straight-line code, as an elementwise op on slices.
_MAX_UNROLLED = 8
#: Longer than NumPy's buffer, and not halved evenly.
_PROBE_LENGTH = 20_011
#: Two orders of adding give the same sum about as often as not.
_PROBE_ROWS = 24


class Way(enum.Enum):
    UNROLLED = enum.auto()
    ROWS = enum.auto()
    COLUMNS = enum.auto()


class Folding(NamedTuple):
    """`name` is a ufunc's, or one of `POSITIONS`. `element` is the type that is folded."""

    name: str
    element: Number
    array: Array
    axes: Sequence[int]

    @property
    def result(self) -> Number:
        return INT64 if self.name in POSITIONS else self.element

    @property
    def length(self) -> int | None:
        """How many elements make one result, if that is known."""
        return math.prod(self.array.shape[axis] or 0 for axis in self.axes) or None

    @property
    def order(self) -> list[int]:
        """The axes, outermost first, in the order in which they are visited."""
        every = list(range(self.array.rank))
        if self.name in POSITIONS:
            return sorted(every, key=self.axes.__contains__)
        return every[::-1] if self.array.transposed else every

    @property
    def pattern(self) -> list[bool]:
        """For each of those that may be long, whether it is folded."""
        return [axis in self.axes for axis in self.order if self.array.shape[axis] != 1]

    @property
    def is_innermost(self) -> bool:
        return self.pattern == sorted(self.pattern)

    @property
    def way(self) -> Way | None:
        """None if NumPy is left to do it."""
        runs = "".join(".x"[folded] for folded in self.pattern).replace(".", " ").split()
        signature = self.signature
        if signature is None or signature.result is not self.element or len(runs) > 1:
            return None
        if self.name == "add" and self.element.kind in "fc" and not chunk_of_sums(self.element):
            return None
        inline = formulas.inline(signature) is not None
        if inline and self.length and (self.length <= _MAX_UNROLLED or self.array.tiny_size):
            return Way.UNROLLED
        if self.name in POSITIONS:
            return Way.ROWS if _position_routine(self.name, self.element) else None
        if self.is_innermost:
            return Way.ROWS if inner_loops.find(signature) else None
        return Way.COLUMNS if inline else None

    @property
    def signature(self) -> Signature | None:
        name = POSITIONS.get(self.name, self.name)
        return (
            None
            if self.element.kind == "c" and name != "add"
            else formulas.resolve(name, self.element, self.element)
        )


@cache
def chunk_of_sums(element: Number) -> int:
    """The `Fold.chunk` with which `folds` gives NumPy's sums, which must start from zero. 0 if none does."""
    numpy, mask = sys.modules["numpy"], -4 if element.kind == "c" else -8
    rows, total = _probe_numbers(_PROBE_LENGTH + 3 * _PROBE_ROWS, element), inner_loops.ufunc("add").reduce
    rows = numpy.lib.stride_tricks.sliding_window_view(rows, _PROBE_LENGTH)[::3]

    def halved(part: Any) -> Any:
        half = part.shape[1] // 2 & mask
        return total(part, 1) if part.shape[1] < 2000 else halved(part[:, :half]) + halved(part[:, half:])

    def agrees(part: Any, chunk: int) -> bool:
        sums: Any = sum(halved(part[:, n : n + chunk]) for n in range(0, part.shape[1], chunk))
        expected = list(sums)
        return expected == list(map(total, part)) and expected[:2] == list(total(part[:2].copy(), 1))

    with numpy.errstate():
        numpy.setbufsize(USUAL_BUFFER)
        if numpy.signbit(total(-0.0 * abs(rows[0, :3])).real):
            return 0
        fitting = (n for n in (INT64_MAX, USUAL_BUFFER) if agrees(rows, n) and agrees(rows[:, ::2], n))
        return next(fitting, 0)


@cache
def sums_window_in_one_piece(extents: tuple[int | None, ...], element: Number) -> bool:
    """Whether an array with gaps, on any of its axes, has its copy's sum as long as it fits in the buffer."""
    total, spare = inner_loops.ufunc("add").reduce, USUAL_BUFFER // math.prod(filter(None, extents))
    if not spare:
        return False
    shape = [extent or int(spare ** (1 / extents.count(None))) for extent in extents]
    with sys.modules["numpy"].errstate():
        sys.modules["numpy"].setbufsize(USUAL_BUFFER)
        for gaps in itertools.product((0, 1), repeat=len(shape) - 1):
            room = [_PROBE_ROWS, shape[0], *map(operator.add, shape[1:], gaps)]
            windows = _probe_numbers(math.prod(room), element).reshape(room)[(..., *map(slice, shape))]
            if any(total(window, None) != total(window.copy(), None) for window in windows):
                return False
    return True


@cache
def _leaves_sum_as_expected(element: Number) -> bool:
    """Whether short sums go as `leaves` does them."""

    def pairwise(row: Any) -> Any:
        if len(row) > leaves.LEAF:
            half = len(row) // 2 & -leaves.LANES
            return pairwise(row[:half]) + pairwise(row[half:])
        whole = len(row) & -leaves.LANES
        running = functools.reduce(operator.add, row[:whole].reshape(-1, leaves.LANES, *row.shape[1:]))
        while len(running) > 1:
            running = running[::2] + running[1::2]
        return functools.reduce(operator.add, row[whole:], running[0])

    rows = _probe_numbers(16 * 261, element).reshape(16, -1)
    return bool((pairwise(rows.T) == inner_loops.ufunc("add").reduce(rows, 1)).all())


def _probe_numbers(count: int, element: Number) -> Any:
    units = scattered(count)
    return ((units - 0.5) * 1e6**units).astype(element.char)


@cache
def _position_routine(name: str, element: Number) -> int:
    """The dtype's own `argmin` or `argmax`; 0 if calling it disagrees with NumPy."""
    numpy = sys.modules["numpy"]
    probe, found = numpy.array([1, 0, 0, 2, 1]).astype(element.char), ctypes.c_ssize_t()
    if not (address := layout.dtype_function(probe.dtype, name)):
        return 0
    routine = ctypes.PYFUNCTYPE(
        ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p
    )
    routine(address)(probe.ctypes.data, len(probe), ctypes.byref(found), None)
    return address if found.value == getattr(probe, name)() else 0


def _identity(e: Emit, name: str, element: Number) -> Scalar:
    if name not in _EXTREMES:
        return operands.number(e, element, name in ("multiply", "logical_and"))
    signed = element.kind == "i"
    low, high = (
        (-math.inf, math.inf)
        if element.kind == "f"
        else (-signed << element.bits - 1, (1 << element.bits - signed) - 1)
    )
    return operands.number(e, element, high if name == "minimum" else low)


def count_of(given: Expression, axes: Sequence[int]) -> Reg:
    return size_of([given.shape[axis] for axis in axes])


def fold(e: Emit, folding: Folding, given: Expression, memory: Callable[[list[Reg]], Reg]) -> Expression:
    """The result, with extent 1 along the folded axes. `memory` gives room for one of a shape, in C order."""
    given = given._replace(term=formulas.cast(given.term, folding.element))
    kept = [axis for axis in range(len(given.shape)) if axis not in folding.axes]
    shape = [extent if axis in kept else e.constant(I64, 1) for axis, extent in enumerate(given.shape)]
    if folding.name == "add" and folding.element.kind in "fc" and not folding.is_innermost:
        # With one column left, the folded axis is the innermost after all.
        long = [axis for axis in folding.axes if folding.array.shape[axis] != 1]
        after = folding.order[max(map(folding.order.index, long)) + 1 :]
        if (folding.length or _MAX_UNROLLED) * (1 + (folding.element.kind == "c")) >= _MAX_UNROLLED:
            e.exit_if(count_of(given, after).eq(1))
    if folding.way is Way.UNROLLED:
        term = _unrolled(e, folding, given)
        if kept:
            back = [kept.index(axis) if axis in kept else None for axis in range(len(shape))]
            term = Expression(term, tuple(given.shape[axis] for axis in kept)).permuted(back).term
        return Expression(term, tuple(shape))
    if Backlog.of(e).is_needed_for(given.term):
        e.catch_up()
    count = count_of(given, folding.axes)
    if kept or folding.name in (*_EXTREMES, *POSITIONS):
        e.exit_if(count.eq(0))
    initial = _identity(e, folding.name, folding.result)
    data = memory(shape) if kept else e.variable(I64, count=2)
    strides = packed_strides(shape, folding.result.itemsize)
    axes = (Axis(stride, axis == kept[-1]) if axis in kept else Axis() for axis, stride in enumerate(strides))
    results = Expression(Load(folding.result, data, tuple(axes)), tuple(shape))
    if not kept:
        objects.store_number(data, initial.parts)
    if folding.way is Way.ROWS:
        _fold_rows(e, folding, given.permuted(folding.order), count, initial, data, whole=not kept)
    else:
        _fold_columns(e, folding, given.permuted(folding.order), initial, results.permuted(folding.order))
    return (
        results
        if kept
        else Expression(Scalar(folding.result, objects.load_number(data, folding.result)), results.shape)
    )


def _fold_rows(
    e: Emit, folding: Folding, rows: Expression, count: Reg, initial: Scalar, data: Reg, whole: bool
) -> None:
    name, element, signature = folding.name, folding.element, folding.signature
    assert signature is not None
    sums_in_leaves = name == "add" and element.kind == "f" and _leaves_sum_as_expected(element)
    if name in POSITIONS and element.kind == "f":
        how = folds.Fold(folds.Kind.POSITION, leaves.finder(e, name, element), e.null, initial.parts)
    elif name in POSITIONS:
        routine = e.symbol(f"dtype.{name}.{element}", _position_routine(name, element))
        how = folds.Fold(folds.Kind.POSITION, routine, e.null, initial.parts)
    elif sums_in_leaves:
        how = folds.Fold(folds.Kind.TREE, leaves.adder(e, element), e.null, initial.parts)
    else:
        kind = folds.Kind.CHAIN if name == "multiply" and element.kind == "f" else folds.Kind.TREE
        how = folds.Fold(kind, *inner_loops.symbols(e, signature), initial.parts)
    if name == "add" and element.kind in "fc":
        how = how._replace(chunk=chunk_of_sums(element))
    if whole and sums_in_leaves and shows_flags(rows.term):
        kernels.sum_whole(e, rows, count, how, data)
        return
    # Which of two zeros is the extreme depends on how the elements fall into vectors.
    zeros = name in _EXTREMES and element.kind == "f"
    if not zeros or not isinstance(rows.term.current, Load):
        doubtful = kernels.fold_rows(e, rows, count, how, data, zeros)
        if zeros:
            with e.when(doubtful, rarely=True):
                e.exit_if(_has_zero(e, data, element, size_of(rows.shape).op("udiv", count)))
        return
    # Looking for one would take a copy, which few results make necessary. Long rows then go to NumPy.
    kernels.fold_rows(e, rows, count, how, data)
    with e.when(_has_zero(e, data, element, size_of(rows.shape).op("udiv", count))):
        e.exit_if(count > _MOST_FOLDED_TWICE)
        e.exit_if(kernels.fold_rows(e, rows, count, how, data, zeros))


def _has_zero(e: Emit, data: Reg, element: Number, count: Reg) -> Reg:
    found = e.variable(BIT, False)
    with e.count(count) as n:
        found.store(
            found.load(BIT) | objects.load_number(data.offset(n * element.itemsize), element)[0].eq(0)
        )
    return found.load(BIT)


def _fold_columns(e: Emit, folding: Folding, rows: Expression, initial: Scalar, results: Expression) -> None:
    running = results.term
    assert isinstance(running, Load)
    kernels.store(e, results.shape, [(running, initial)])
    long = [axis for axis, extent in zip(running.axes, rows.shape, strict=True) if known(extent) != 1]
    is_banded = len(long) > 1 and long[-1].stride is not None and long[-2].stride is None
    term = named(folding.name, running, rows.term)
    kernels.store(e, rows.shape, [(running, term)], Order.DOWN if is_banded else Order.ONCE)


def _unrolled(e: Emit, folding: Folding, given: Expression) -> Term:
    name, axes = folding.name, [axis for axis in folding.order if axis in folding.axes]
    every = indices(folding.array.shape[axis] for axis in axes)
    terms = [given.at(dict(zip(axes, index, strict=True))).term for index in every]
    if name in POSITIONS:
        return _position(e, name, terms)
    if name == "add" and folding.element.kind in "fc":
        total = _pairwise(terms) if folding.is_innermost else functools.reduce(_add, terms)
        return _add(_identity(e, name, folding.element), total)
    if name in _EXTREMES and folding.element.kind == "f":
        return functools.reduce(
            lambda x, y: named(name, apply(x.element, _unless_zeros_differ, x, y, can_refuse=True), y), terms
        )
    return functools.reduce(lambda x, y: named(name, x, y), terms)


def _add(first: Term, second: Term) -> Term:
    return named("add", first, second)


def _pairwise(terms: list[Term]) -> Term:
    """For up to 128 real numbers: eight running sums, joined as a tree, and then what is left over."""
    lanes = 4 if terms[0].element.kind == "c" else 8
    whole = len(terms) // lanes * lanes
    running = [functools.reduce(_add, terms[lane:whole:lanes]) for lane in range(lanes)] if whole else []
    while len(running) > 1:
        running = list(map(_add, running[::2], running[1::2]))
    return functools.reduce(_add, running + terms[whole:])


def _unless_zeros_differ(e: Any, x: Reg, y: Reg) -> Reg:
    e.exit_if(x.eq(y) & x.cast("bitcast", f"i{x.bits}").ne(y.cast("bitcast", f"i{x.bits}")))
    return x


def _position(e: Emit, name: str, terms: list[Term]) -> Term:
    """The first extreme, or the first NaN."""
    best: Term = terms[0]
    position: Term = operands.number(e, INT64, 0)
    for n, term in enumerate(terms[1:], 1):
        wins = named("less" if name == "argmin" else "greater", term, best)
        if term.element.kind == "f":
            wins = apply(formulas.BOOL, lambda e, won, x, y: won | x.is_nan() & ~y.is_nan(), wins, term, best)
        best, position = (
            formulas.select(wins, term, best),
            formulas.select(wins, operands.number(e, INT64, n), position),
        )
    # The last comparison keeps every element, and so its warnings, in the term.
    return (
        position
        if len(terms) > 1
        else apply(INT64, lambda e, n, _: n, position, formulas.cast(best, formulas.BOOL))
    )
