"""Starts kernels from a region: describes the work in a job, runs a driver, and checks the status."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...ir.graph import Node
from ...ir.op import CALL_WEIGHT
from ...ir.types import NUMPY_NUMBERS
from ...reasons import NumPyErrors, Reason
from .. import float_status, objects
from ..builder import BIT, I64, PTR, Reg
from ..emit import Emit
from ..layout import WORD
from ..ndarrays import Stride, known, packed_strides, size_of
from . import driver, folds, leaves, overwrite, trailing
from . import job as fields
from .job import Trait
from .overwrite import Way
from .terms import (
    Apply,
    Axis,
    Call,
    Expression,
    Imitation,
    Load,
    Masked,
    Scalar,
    Term,
    can_fail,
    can_refuse,
    operands_of,
    shows_flags,
    walk,
)
from .tiles import Order, Plan, Step, Watch, write_tile

#: In additions, the work of an array access and of each kind of term.
_ACCESS_WEIGHT, _WEIGHTS = 2, {Apply: 1, Imitation: 8, Call: CALL_WEIGHT}


class _Job(NamedTuple):
    address: Reg
    size: int
    operands: list[Load]


def store(
    e: Emit,
    shape: Sequence[Reg],
    outputs: Sequence[tuple[Load, Term]],
    order: Order = Order.FREE,
    transposed: bool = False,
    blamed: Node | None = None,
) -> None:
    """Compute each term into its target. If one fails, the region is left with the targets partly written."""
    failures = _failures(e) if any(can_fail(term) for _, term in outputs) else 0
    job = _describe(e, shape, outputs, order, transposed, failures, _watch_for(shape, outputs, failures))
    status = driver.run(e, job.address)
    if failures:
        _check(e, status, blamed, failures)


def overwrite_with(e: Emit, shape: Sequence[Reg], target: Load, term: Term, transposed: bool) -> None:
    """Store a term that may read its target. If it fails, the region is left for NumPy to do it again."""
    is_watched = _may_leave(e, term)
    outputs, failures = [(target, term)], _failures(e) if is_watched else 0
    way = _way_to_overwrite(e.node, target, term) if is_watched else Way.PLAIN
    if way is Way.BACKED_UP:
        # The routine fills in the backup's address and strides.
        unit = e.constant(I64, target.element.itemsize)
        outputs.append((Load(target.element, e.null, (Axis(unit),) * len(shape)), target))
    is_free = isinstance(term, Load | Scalar) or (is_watched and way is Way.PLAIN)
    watch = Watch.FAULTS if way is Way.UPDATE else _watch_for(shape, outputs, failures)
    order = Order.FREE if is_free else Order.ONCE
    _overwrite(e, _describe(e, shape, outputs, order, transposed, failures, watch), failures, way)


def overwrite_all(
    e: Emit, shape: Sequence[Reg], outputs: Sequence[tuple[Load, Term]], transposed: bool
) -> None:
    """Store terms that may read any of their targets. If one fails, the targets are left spoilt."""
    failures = _failures(e) if any(_may_leave(e, term) for _, term in outputs) else 0
    job = _describe(e, shape, outputs, Order.ONCE, transposed, failures, Watch.NOTHING)
    _check(e, trailing.run(e, job.address, _itemsizes(e, job), len(outputs), job.size), None, failures)


def overwrite_where(
    e: Emit, shape: Sequence[Reg], target: Load, mask: Term, term: Term, transposed: bool
) -> None:
    """The same where a mask holds. A backup would cost all elements, so what could fail is rehearsed."""

    def outputs(stores: bool) -> list[tuple[Load, Term]]:
        switch = Scalar(mask.element, (e.constant(BIT, stores),))
        return [(target, Masked(term.element, (mask, term, switch)))]

    if _may_leave(e, mask) or _may_leave(e, term):
        store(e, shape, outputs(False), Order.FREE, transposed)
    _overwrite(e, _describe(e, shape, outputs(True), Order.ONCE, transposed, 0, Watch.NOTHING), 0, Way.MASKED)


def _may_leave(e: Emit, term: Term) -> bool:
    return can_refuse(term) or (can_fail(term) and e.numpy_errors is not NumPyErrors.IGNORED)


def _itemsizes(e: Emit, job: _Job) -> Reg:
    sizes = e.workspace("itemsizes", len(job.operands) // WORD + 1)
    listed = ", ".join(f"i8 {operand.element.itemsize}" for operand in job.operands)
    sizes.store(Reg(e, f"[{len(job.operands)} x i8]", f"[{listed}]"))
    return sizes


def _overwrite(e: Emit, job: _Job, failures: int, way: Way) -> None:
    details = _itemsizes(e, job), e.constant(I64, failures), e.constant(I64, way)
    scratch = e.spares, objects.dtype_object(e, NUMPY_NUMBERS["u8"])
    status = overwrite.run(e, overwrite.Request(job.address, *details, *scratch))
    if way is Way.UPDATE:
        with e.when((status & failures).ne(0) & (status & fields.UPDATED).ne(0), rarely=True):
            e.exit_with(Reason.UPDATED, status.op("lshr", fields.FAULT_SHIFT))
    _check(e, status, None, failures)


def _way_to_overwrite(store: Node, target: Load, term: Term) -> Way:
    # An interrupt may come first, so what is left must be right. A formula that refuses gives no true value.
    if can_refuse(term):
        return Way.BACKED_UP
    if "_is_update" in store.attrs and isinstance(term, Apply) and len(term.operands) == 2:
        old, change = operands_of(term)
        others = (_key(load) for load in walk([change]) if isinstance(load, Load))
        # NumPy counts this cast as part of the update, and it hides a signalling NaN.
        is_widened = isinstance(change, Apply) and any(
            x.element.kind == "f" and x.element is not change.element for x in change.operands
        )
        if isinstance(old, Load) and _key(old) == _key(target) not in others and not is_widened:
            return Way.UPDATE
    return Way.PLAIN if "_needs_no_backup" in store.attrs else Way.BACKED_UP


def _watch_for(shape: Sequence[Reg], outputs: Sequence[tuple[Load, Term]], failures: int) -> Watch:
    """A line is often so short that testing its elements costs less than reading the flags."""
    first, *others = (term for _, term in outputs)
    is_line = sum(known(extent) != 1 for extent in shape) == 1
    suits = is_line and failures & float_status.ERRORS and not any(map(can_fail, others))
    return Watch.FINITE if suits and shows_flags(first) else Watch.NOTHING


def _key(load: Load) -> str:
    return " ".join(map(str, (load.element, load.data, *(x for axis in load.axes for x in axis))))


def fold_rows(
    e: Emit, rows: Expression, length: Reg, fold: folds.Fold, results: Reg, zeros: bool = False
) -> Reg:
    """Fold every `length` elements, of which there must be some. If `zeros`, gives whether one was -0.0."""
    job, source = _describe_rows(e, rows, Watch.ZEROS if zeros else Watch.NOTHING)
    status = folds.run(e, job, fold, rows.term.element, length, results, source)
    _check(e, status, None, _failures(e))
    return (status & fields.SAW_NEGATIVE_ZERO).ne(0)


def sum_whole(e: Emit, rows: Expression, size: Reg, fold: folds.Fold, result: Reg) -> None:
    """The same for one sum by `leaves`, of a term that `shows_flags`. A finite one has raised none."""
    job, source = _describe_rows(e, rows, Watch.NOTHING)
    total = leaves.short_sum(e, rows.term.element, job, source, size)
    with e.when(is_in_doubt := total.is_not_finite()):
        _check(e, folds.run(e, job, fold, rows.term.element, size, result, source), None, _failures(e))
    with e.when(~is_in_doubt):
        result.store(total)


def _describe_rows(e: Emit, rows: Expression, watch: Watch) -> tuple[Reg, Reg]:
    """A job that computes them into a buffer, and where they lie if it need not."""
    term = rows.term.current
    strides = packed_strides(rows.shape, term.element.itemsize)
    buffer = Load(term.element, e.null, tuple(Axis(stride, expects_unit=True) for stride in strides))
    job = _describe(e, rows.shape, [(buffer, term)], Order.FREE, False, _failures(e), watch).address
    if watch is Watch.NOTHING and isinstance(term, Load):
        return job, _packed_data(e, term, rows.shape, strides)
    return job, e.null


def _packed_data(e: Emit, load: Load, shape: Sequence[Reg], strides: Sequence[Reg]) -> Reg:
    """Its elements, if they lie as NumPy's routines want them; otherwise null."""
    fits = (load.data.cast("ptrtoint", I64) & min(load.element.itemsize, WORD) - 1).eq(0)
    for axis, extent, wanted in zip(load.padded(len(shape)), shape, strides, strict=True):
        if axis.shift is not None:
            return e.null
        fits &= extent.eq(1) if axis.stride is None else axis.stride.eq(wanted)
    return fits.select(load.data, e.null)


def _failures(e: Emit) -> int:
    return fields.REFUSED | (0 if e.numpy_errors is NumPyErrors.IGNORED else float_status.ERRORS)


def _check(e: Emit, status: Reg, blamed: Node | None, failures: int) -> None:
    e.jump_if((status & (failures | fields.REFUSED)).ne(0), e.exit_label(Reason.WARNING, blamed), rarely=True)


def _describe(
    e: Emit,
    shape: Sequence[Reg],
    outputs: Sequence[tuple[Load, Term]],
    order: Order,
    transposed: bool,
    failures: int,
    watch: Watch,
) -> _Job:
    roots = [term.current for _, term in outputs]
    terms, long = walk(roots), [n for n, extent in enumerate(shape) if known(extent) != 1] or [0]
    inner_first = long if transposed else long[::-1]
    extents = [shape[n] for n in inner_first] + [e.constant(I64, 1)] * (len(long) == 1)
    operands, positions, seen = [target for target, _ in outputs], dict[Load, int](), dict[str, int]()
    for term in terms:
        if isinstance(term, Load):
            positions[term] = seen.setdefault(_key(term), len(operands))
            operands += [term] * (positions[term] == len(operands))
    numbers = [term for term in terms if isinstance(term, Scalar)]
    size = fields.number_offset(len(operands), len(numbers))
    job = e.workspace("job", size // WORD)
    steps, rolls = [], []
    for n, operand in enumerate(operands):
        axes = [operand.padded(len(shape))[axis] for axis in inner_first] + [Axis()] * (len(long) == 1)
        record = fields.OPERANDS + n * fields.OPERAND_BYTES
        job.store(operand.data, record + fields.DATA)
        for position, axis in enumerate(axes):
            job.store(axis.stride or e.constant(I64, 0), record + fields.STRIDES + position * WORD)
            rolls += [e.constant(I64, n), e.constant(I64, position), axis.shift] if axis.shift else []
        steps.append(_step(e, axes[0], extents[0], operand.element.itemsize))
    for n, number in enumerate(numbers):
        objects.store_number(job.offset(fields.number_offset(len(operands), n)), number.parts)
    tile = write_tile(e.module, Plan(roots, positions, steps, numbers, order, watch))
    calls = any(isinstance(term, Call) for term in terms)
    weight = _ACCESS_WEIGHT * len(operands) + sum(_WEIGHTS.get(type(term), 0) for term in terms)
    header = (
        fields.BUFFERED_BLOCK if calls else fields.PLAIN_BLOCK,
        0 if order is Order.SERIAL else weight,
        _traits(roots[0], order, failures, watch),
        len(extents),
        len(operands),
        len(rolls) * WORD // fields.ROLL_BYTES,
    )
    job.store(
        Reg(e, f"<{len(header)} x i64>", f"<{', '.join(f'i64 {n}' for n in header)}>"), fields.LIMIT, WORD
    )
    job.store(Reg(e, PTR, f"@{tile}"), fields.TILE)
    for n, extent in enumerate(extents):
        driver.extent_of(job, n).store(extent)
    if rolls:
        job.store(e.row_of(rolls), fields.ROLLS)
    e.spend(size_of(extents))
    return _Job(job, size, operands)


def _traits(root: Term, order: Order, failures: int, watch: Watch) -> int:
    if not failures & float_status.ERRORS:
        return int(Trait.UNWATCHED)
    is_candid = watch in (Watch.FINITE, Watch.FAULTS) and shows_flags(root)
    return Trait.REPEATABLE * (order is Order.FREE) | Trait.CANDID * is_candid


def _step(e: Emit, axis: Axis, extent: Reg, itemsize: int) -> Step:
    if axis.stride is None:
        return Step.NONE
    if isinstance(axis.stride, Stride) and axis.stride.if_filled == -itemsize:
        return Step.BACK
    if known(axis.stride) is None and axis.expects_unit:
        e.exit_if(axis.stride.ne(itemsize) & (extent > 1))
        return Step.UNIT
    return Step.UNIT if known(axis.stride) == itemsize else Step.ANY
