"""Writes the function that computes one block of a kernel.

Inline terms share a loop over vectors. NumPy's own loops come between such stages, with buffers on the stack.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, starmap
from typing import NamedTuple

from ...ir.types import Number
from ...ops import inner_loops
from .. import float_status, objects
from ..builder import BIT, F64, I64, PTR, Builder, Module, Reg
from ..layout import WORD
from ..ndarrays import Parts
from . import driver, elementary, job
from .lanes import Lanewise
from .terms import Apply, Call, Computed, Load, Masked, Scalar, Term, can_fail, operands_of, walk

#: A vector is one register with AVX-512 and two with AVX2.
_VECTOR_BYTES, _MAX_LANES = 64, 16
#: Between buffers. Some of NumPy's loops change routine when two operands nearly touch.
_GAP = 128
#: Rows that are folded in registers between two stores. More would be too many streams for the prefetcher.
_BAND = 16


class Step(enum.Enum):
    """How an operand moves along the innermost axis."""

    NONE = enum.auto()
    UNIT = enum.auto()
    BACK = enum.auto()
    ANY = enum.auto()


class Order(enum.Enum):
    #: No output is read, so an element may be computed twice.
    FREE = enum.auto()
    #: An element reads only its own place in the output, and is computed once.
    ONCE = enum.auto()
    #: An element may read those before it.
    SERIAL = enum.auto()
    #: As `ONCE`, where every row has the same place in the only output.
    DOWN = enum.auto()


class Watch(enum.Enum):
    """What the status tells of the first output."""

    NOTHING = enum.auto()
    #: Whether an element was -0.0.
    ZEROS = enum.auto()
    #: Whether an element was infinite or NaN.
    FINITE = enum.auto()
    #: That, and the faults of its last operation alone.
    FAULTS = enum.auto()


class Plan(NamedTuple):
    #: Output `n` is operand `n`.
    outputs: Sequence[Term]
    operands: dict[Load, int]
    steps: Sequence[Step]
    numbers: Sequence[Scalar]
    order: Order
    watch: Watch


class _Place(NamedTuple):
    address: Reg
    row_stride: Reg
    step: Step = Step.UNIT
    stride: Reg | None = None


_Writes = Sequence[tuple[Term, _Place]]


class _Nest(NamedTuple):
    """What one loop nest reads, computes and writes: over a block, or along one row of it."""

    needed: list[Term]
    numbers: dict[Term, Parts]
    reads: dict[Term, _Place]
    writes: _Writes
    watch: Watch

    @contextmanager
    def rows(self, b: Builder, count: Reg) -> Iterator[_Nest]:
        places = dict.fromkeys([*self.reads.values(), *(place for _, place in self.writes)])
        cursors = {place: b.variable(PTR, place.address) for place in places}
        with _loop(b, 0, count):
            now = {place: place._replace(address=cursor.load(PTR)) for place, cursor in cursors.items()}
            reads = {term: now[place] for term, place in self.reads.items()}
            writes = [(term, now[place]) for term, place in self.writes]
            yield self._replace(numbers=self.numbers | _repeated(reads), reads=reads, writes=writes)
            for place, cursor in cursors.items():
                cursor.store(now[place].address.offset(place.row_stride))

    def numbers_in(self, lanes: Lanewise) -> dict[Term, Parts]:
        return {term: lanes.splat(parts) for term, parts in self.numbers.items()}

    def compute(self, lanes: Lanewise, column: Reg, known: dict[Term, Parts]) -> list[Parts]:
        values = _elements(lanes, column, self.needed, self.reads, known)
        root = self.writes[-1][0]
        if self.watch is Watch.FAULTS:
            _report_faults(lanes, *(values[term][0] for term in (root, *operands_of(root))))
        elif self.watch is Watch.FINITE:
            lanes.report_if_not_finite(values[root][0], job.SAW_NOT_FINITE)
        elif self.watch is Watch.ZEROS:
            (value,) = values[root]
            bits = value.cast("bitcast", f"i{value.bits}")
            lanes.report(bits.eq(1 << value.bits - 1), job.SAW_NEGATIVE_ZERO)
        return [values[term] for term, _ in self.writes]

    def sweep(self, lanes: Lanewise, start: Reg | int, stop: Reg, width: int) -> None:
        numbers = self.numbers_in(lanes)
        with _loop(stop.builder, start, stop, width) as column:
            _store(lanes, column, self.writes, self.compute(lanes, column, numbers))

    def sweep_masked(self, lanes: Lanewise, start: Reg | int, stop: Reg, width: int) -> None:
        """It skips a vector with no chosen lane. In any other, the unchosen lanes repeat a chosen one."""
        b, known, ((root, target),) = stop.builder, self.numbers_in(lanes), self.writes
        mask, value, stores = operands_of(root)
        deciding, computing = ([x for x in walk([term]) if x in self.needed] for term in (mask, value))
        loads = [term for term in computing if term in self.reads and term not in known]
        with _loop(b, start, stop, width) as column:
            (chosen,) = _elements(lanes, column, deciding, self.reads, known)[mask]
            with b.when((bits := lanes.bits_of(chosen)).ne(0)):
                given = _elements(lanes, column, loads, self.reads, known)
                for load in loads if width > 1 and can_fail(value) else ():
                    first = column + b.intrinsic("cttz", bits, b.constant(BIT, True)).resize(I64)
                    number = objects.load_number(_address(load, self.reads[load], first), load.element)
                    given[load] = tuple(map(chosen.select, given[load], lanes.splat(number)))
                parts = _elements(lanes, column, computing, self.reads, given)[value]
                with b.when(self.numbers[stores][0]):
                    lanes.store(_address(root, target, column), parts, target.stride, chosen)


def write_tile(module: Module, plan: Plan) -> str:
    """Gives the function's name. Kernels with the same text share one."""
    b = Builder(module, "kernel", I64, [PTR, PTR, I64, I64], "strictfp")
    _Writer(b, plan).write()
    b.close()
    return module.last_function_as_kernel()


class _Writer:
    def __init__(self, b: Builder, plan: Plan) -> None:
        self._b, self._plan, self._terms = b, plan, walk(plan.outputs)
        self._job, self._addresses, self._rows, self._columns = b.arguments
        self._status = b.variable(I64, 0)
        self._buffers: dict[Term, _Place] = {}
        widest = max(term.element.itemsize // (1 + (term.element.kind == "c")) for term in self._terms)
        self._width = 1 if plan.order is Order.SERIAL else min(_VECTOR_BYTES // widest, _MAX_LANES)

    def write(self) -> None:
        stages = self._stages()
        for stage in range(max(stages.values(), default=0)):
            calls = [term for term in stages if isinstance(term, Call) and stages[term] == stage + 1]
            wanted = [x for call in calls for x in operands_of(call) if not isinstance(x, Scalar)]
            wanted += [
                operand
                for term in stages
                for operand in operands_of(term)
                if isinstance(operand, Apply) and stages[operand] == stage < stages[term]
            ]
            wanted += [x for x in self._plan.outputs if isinstance(x, Apply) and stages[x] == stage]
            fresh = {term: self._buffer(term.element) for term in wanted if term not in self._buffers}
            self._sweep(list(fresh.items()), last=False)
            self._buffers |= fresh
            for call in calls:
                self._call(call)
        self._sweep([(term, self._operand(n)) for n, term in enumerate(self._plan.outputs)], last=True)
        self._b.end(f"ret {self._status.load(I64)}")

    def _stages(self) -> dict[Term, int]:
        """A call comes just before its stage, as early as it can. Other terms come as late as they can."""
        earliest: dict[Term, int] = {}
        for term in self._terms:
            earliest[term] = max((earliest[x] for x in operands_of(term)), default=0) + isinstance(term, Call)
        last, stages = max(earliest.values()), dict[Term, int]()
        for term in reversed(self._terms):
            if isinstance(term, Computed):
                stages[term] = earliest[term] if isinstance(term, Call) else stages.get(term, last)
                for operand in operands_of(term):
                    if isinstance(operand, Computed):
                        needed = stages[term] - isinstance(term, Call)
                        stages[operand] = min(stages.get(operand, last), needed)
        return {term: stages[term] for term in self._terms if term in stages}

    def _buffer(self, element: Number) -> _Place:
        vectors = (job.BUFFERED_BLOCK * element.itemsize + _GAP) // _VECTOR_BYTES
        return _Place(
            self._b.variable(f"<{_VECTOR_BYTES} x i8>", count=vectors), self._columns * element.itemsize
        )

    def _operand(self, n: int) -> _Place:
        strides, step = driver.stride_of(self._job, n, 0), self._plan.steps[n]
        stride = strides.load(I64) if step in (Step.BACK, Step.ANY) else None
        return _Place(self._addresses.load(PTR, n * WORD), strides.load(I64, WORD), step, stride)

    def _number(self, term: Scalar) -> Reg:
        return self._job.offset(job.number_offset(len(self._plan.steps), self._plan.numbers.index(term)))

    def _call(self, call: Call) -> None:
        b = self._b
        self._buffers[call] = self._buffer(call.element)
        arguments = [
            (self._number(x), 0) if isinstance(x, Scalar) else (self._buffers[x].address, x.element.itemsize)
            for x in (*operands_of(call), call)
        ]
        # Some loops clear the flags.
        self._status.store(self._status.load(I64) | float_status.read(b))
        quicker = elementary.quicker_loop(b, call)
        inner_loops.invoke(b, call.signature, arguments, self._rows * self._columns, quicker)

    def _sweep(self, stores: list[tuple[Term, _Place]], last: bool) -> None:
        """One loop nest, which computes each of these terms into its place."""
        if not stores:
            return
        b, width, columns = self._b, self._width, self._columns
        needed = self._needed([term for term, _ in stores])
        sources = {term: self._buffers[term] for term in needed if term in self._buffers}
        operand = cache(self._operand)
        sources |= {x: operand(self._plan.operands[x]) for x in needed if isinstance(x, Load)}
        numbers: dict[Term, Parts] = {
            x: objects.load_number(self._number(x), x.element) for x in needed if isinstance(x, Scalar)
        }
        if last and self._plan.order is Order.DOWN:
            self._fold_down(stores, needed, numbers, sources)
            return
        # The last vector of a row overlaps the one before it. If that would read what was just stored,
        # each vector's stores wait until the next one is loaded.
        is_masked = isinstance(stores[0][0], Masked)
        is_free = not is_masked and (not last or self._plan.order is Order.FREE)
        waits = not is_masked and not is_free and all(place.step is Step.UNIT for _, place in stores)
        wide, narrow = (Lanewise(b, n, self._status, job.REFUSED) for n in (width, 1))
        # The first output comes last, since a backup may have been sent to the same place.
        nest = _Nest(needed, numbers, sources, stores[::-1], self._plan.watch if last else Watch.NOTHING)
        if width > 1 and (is_free or waits):
            with b.when(columns >= width), nest.rows(b, self._rows) as row:
                (self._staggered if waits else self._overlapped)(wide, row)
            with b.when(columns < width), nest.rows(b, self._rows) as row:
                row.sweep(narrow, 0, columns, 1)
            return
        whole = columns & -width if width > 1 else 0
        with nest.rows(b, self._rows) as row:
            sweep = row.sweep_masked if is_masked else row.sweep
            if isinstance(whole, Reg):
                sweep(wide, 0, whole, width)
            sweep(narrow, whole, columns, 1)

    def _fold_down(
        self, stores: _Writes, needed: list[Term], numbers: dict[Term, Parts], sources: dict[Term, _Place]
    ) -> None:
        """Its first operand is the running result, which stays in registers along a band of rows."""
        b, ((root, target),), whole = self._b, stores, self._columns & -self._width
        running = next(operands_of(root))
        sources = {term: place for term, place in sources.items() if term is not running}
        with _loop(b, 0, self._rows, _BAND) as top:
            bottom = b.intrinsic("smin", top + _BAND, self._rows)
            for width, start, stop in ((self._width, b.constant(I64, 0), whole), (1, whole, self._columns)):
                lanes = Lanewise(b, width, self._status, job.REFUSED)
                with _loop(b, start, stop, width) as column:
                    first = lanes.load(_address(root, target, column), root.element, target.stride)
                    held = [(b.variable(lanes.spelled(part.type), part), part.type) for part in first]
                    with _loop(b, top, bottom) as row:
                        reads = {term: _in_row(place, row) for term, place in sources.items()}
                        known = {x: lanes.splat(parts) for x, parts in (numbers | _repeated(reads)).items()}
                        known[running] = tuple(starmap(lanes.recall, held))
                        values = _elements(lanes, column, needed, reads, known)
                        for (variable, _), part in zip(held, values[root], strict=True):
                            variable.store(part)
                    _store(lanes, column, stores, [tuple(starmap(lanes.recall, held))])

    @contextmanager
    def _overlapping_vectors(self, term: Term, target: _Place) -> Iterator[Reg]:
        """In a long row, all but the first and last are aligned. A store across two cache lines is slow."""
        b, width, last = self._b, self._width, self._columns - self._width
        second = b.constant(I64, width)
        if target.step is Step.UNIT:
            past = target.address.cast("ptrtoint", I64).op("udiv", term.element.itemsize) & width - 1
            second -= (self._columns >= job.ALIGNED_ROW).select(past, 0)
        position, coming, head, done = b.variable(I64, 0), b.variable(I64, second), b.label(), b.label()
        b.start(head)
        yield (at := position.load(I64))
        b.jump_if(at >= last, done)
        position.store(b.intrinsic("smin", following := coming.load(I64), last))
        coming.store(following.op("add nsw", width))
        b.jump(head, as_written=True)
        b.start(done)

    def _overlapped(self, lanes: Lanewise, row: _Nest) -> None:
        numbers = row.numbers_in(lanes)
        with self._overlapping_vectors(*row.writes[-1]) as at:
            _store(lanes, at, row.writes, row.compute(lanes, at, numbers))

    def _staggered(self, lanes: Lanewise, row: _Nest) -> None:
        b, held_at, numbers = self._b, self._b.variable(I64, -1), row.numbers_in(lanes)
        with self._overlapping_vectors(*row.writes[-1]) as at:
            values = row.compute(lanes, at, numbers)
            held = [[(b.variable(lanes.spelled(part.type)), part.type) for part in parts] for parts in values]

            def store_held() -> None:
                _store(lanes, held_at.load(I64), row.writes, [tuple(starmap(lanes.recall, x)) for x in held])

            with b.when(held_at.load(I64) >= 0):
                store_held()
            for (variable, _), part in zip(chain(*held), chain(*values), strict=True):
                variable.store(part)
            held_at.store(at)
        store_held()

    def _needed(self, roots: list[Term]) -> list[Term]:
        wanted = set(roots)
        for term in reversed(self._terms):
            if term in wanted and term not in self._buffers:
                wanted.update(operands_of(term))
        return [term for term in self._terms if term in wanted]


def _report_faults(lanes: Lanewise, result: Reg, left: Reg, right: Reg) -> None:
    """Of one of the four operations. The processor's flags are also those of all that came before it."""

    def signals(number: Reg) -> Reg:
        quiet_bit = 1 << (51 if number.type == F64 else 22)
        return number.is_nan() & (number.cast("bitcast", f"i{number.bits}") & quiet_bit).eq(0)

    with lanes.if_any_not_finite(result):
        is_new_infinity = (
            ~result.is_nan() & result.is_not_finite() & ~(left.is_not_finite() | right.is_not_finite())
        )
        is_new_nan = result.is_nan() & ~(left.is_nan() | right.is_nan())
        faults = {
            job.Fault.OVERFLOW: is_new_infinity & right.ne(0),
            job.Fault.DIVISION: is_new_infinity & right.eq(0),
            job.Fault.INVALID: is_new_nan | signals(left) | signals(right),
        }
        lanes.report(result.is_not_finite(), job.SAW_NOT_FINITE)
        for fault, condition in faults.items():
            lanes.report(condition, int(fault) << job.FAULT_SHIFT)


def _address(term: Term, place: _Place, column: Reg) -> Reg:
    return place.address.offset(column * (place.stride or term.element.itemsize))


def _repeated(reads: dict[Term, _Place]) -> dict[Term, Parts]:
    """The operands that have one number for a whole row."""
    return {x: objects.load_number(at.address, x.element) for x, at in reads.items() if at.step is Step.NONE}


def _elements(
    lanes: Lanewise, column: Reg, needed: list[Term], reads: dict[Term, _Place], known: dict[Term, Parts]
) -> dict[Term, Parts]:
    values, loaded = dict(known), dict[_Place, Parts]()
    for term in (term for term in needed if term not in known):
        if (place := reads.get(term)) is None:
            assert isinstance(term, Apply)
            values[term] = term.formula(lanes, *(values[operand] for operand in operands_of(term)))
            continue
        if place not in loaded:
            address = _address(term, place, column)
            loaded[place] = (
                lanes.load_backwards(address, term.element)
                if place.step is Step.BACK
                else lanes.load(address, term.element, place.stride)
            )
        values[term] = loaded[place]
    return values


def _store(lanes: Lanewise, column: Reg, writes: _Writes, values: Sequence[Parts]) -> None:
    for (term, place), parts in zip(writes, values, strict=True):
        lanes.store(_address(term, place, column), parts, place.stride)


def _in_row(place: _Place, row: Reg) -> _Place:
    return place._replace(address=place.address.offset(row * place.row_stride))


@contextmanager
def _loop(b: Builder, start: Reg | int, stop: Reg, step: int = 1) -> Iterator[Reg]:
    """A loop that LLVM neither unrolls nor vectorises, which would only cost compile time."""
    counter, head, done = b.variable(I64, start), b.label(), b.label()
    b.start(head)
    index = counter.load(I64)
    b.jump_if(index >= stop, done)
    yield index
    counter.store(index.op("add nsw", step))
    b.jump(head, as_written=True)
    b.start(done)
