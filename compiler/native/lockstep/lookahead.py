"""Computes the costly, independent stretches of coming iterations in a batch: in lanes, and on the pool.

A batch has no effects. The loop itself stays scalar and in order, and takes a stretch's results from the
batch if they are there. So stores, sums, draws and errors all happen as they would have.
"""

from __future__ import annotations

from ...ir import op as ops
from ...ir import types
from ...ir.graph import Value
from ...ir.types import Number
from .. import pool, processor
from ..builder import BIT, BYTE, I64, PTR, Builder, Refinement, Reg, least, most
from ..emit import Emit
from ..layout import WORD
from ..ndarrays import are_apart, span
from ..values import Native, choose
from . import budget, tally
from .attributes import having_read
from .gang import Gang
from .job import Job, converted, inputs_of
from .plan import Plan, Stretch, inside, work_of
from .spread import spread
from .writer import Writer

#: Inner loops are chains of dependent operations, which two vectors side by side keep busier. Where
#: masks are vectors too, more than one of each would not fit the registers.
_WIDTH, _LOOPING_WIDTH, _NARROW_WIDTH = 8, 16, 4
_BATCH_BYTES, _MAX_BATCH = 96_000, 4096
#: In nodes, each for all lanes. A batch aims at about 0.3 ms.
_BATCH_WORK, _MAX_WORK = 1 << 19, 1 << 25
#: A loop that may stop early risks this, and twice the work of the batches that it has got past.
_LEAST_STAKE = 2048
#: Some 4 µs, below which a task does not repay another thread.
_TASK_WORK = 8000
_MAX_TASKS = 32
#: Iterations left to scalar code after a batch of which little was used, doubling each time.
_LEAST_PAUSE, _MAX_PAUSE = 64, 1 << 24

# The job. A batch covers `_COUNT` positions from `_BASE`, and the next is considered at `_NEXT`.
_FIELDS = 11 + budget.WORDS
_BASE, _COUNT, _NEXT, _BATCH, _TASK_SIZE = range(0, 5 * WORD, WORD)
_FRESH, _USED, _PAUSE, _SKIP, _STEP_WORK, _EARNED, _BUDGET = range(5 * WORD, 12 * WORD, WORD)


class Lookahead:
    def __init__(self, e: Emit, plan: Plan, slot: int) -> None:
        """The batch is a `bytes` in the activation's `slot`. In a recursion it would fill the stack."""
        self._e, self.plan, self.stretches, self._job = e, plan, plan.stretches(), Job(_FIELDS)
        self._nodes, self._slot = plan.needed(self.stretches), slot
        parts = [part for node in self._nodes for part in inside(node)]
        self.has_loops = any(part.op is ops.LOOP for part in parts)
        looping = _LOOPING_WIDTH if processor.has_mask_registers() else _NARROW_WIDTH
        self._width, self._work = looping if self.has_loops else _WIDTH, sum(map(work_of, self._nodes))
        #: For each result, its registers in lanes; and for each of those, where the job has a column of them.
        self._results: dict[Value, Native] = {}
        self._columns: dict[str, int] = {}
        self._name = f"lockstep.{len(e.module.refinements)}"
        task = Refinement(e.module, f"{self._name}.task", I64, [PTR, I64], "ret i64 0")
        refill = Refinement(e.module, self._name, "void", [PTR, I64, I64, BIT], "ret void")
        task.is_urgent = refill.is_urgent = self.has_loops
        self._write_task(task)
        self._write_refill(refill)
        self._address = self._job.allocate(e)
        self._address.store(e.constant(I64, 0), _EARNED)
        self._base, self._end, self._next = (e.variable(I64, 0) for _ in range(3))
        #: Whether a batch may have taken long since the last look at the clock.
        self._owes_poll = e.variable_from_start(1, zeroed=1)

    def _write_task(self, b: Builder) -> None:
        plan, width, (job, task) = self.plan, self._width, b.arguments
        gang = Gang(b, width, self._e.numpy_errors, branches=True)
        gang.budget = budget.Budget(b, job.offset(_BUDGET)) if self.has_loops else None
        writer = self._writer = Writer(gang, plan)
        self._job.receive(gang, job, self._e.natives, inputs_of(plan, self._nodes, passes_on=False))
        size, base, batch = job.load(I64, _TASK_SIZE), job.load(I64, _BASE), job.load(PTR, _BATCH)
        computed = b.variable(I64, 0)
        slot, stop = (
            b.variable(I64, task * size),
            b.intrinsic("smin", (task + 1) * size, job.load(I64, _COUNT)),
        )
        head, onward, done = b.label(), b.label(), b.label()
        b.start(head)
        first = slot.load(I64)
        b.jump_if(first >= stop, done)
        writer.write(self._nodes, base + first)
        self._store_results(gang, batch, first)
        computed.store(computed.load(I64) + b.intrinsic("ctpop", gang.bits(~gang.lost).resize(I64)))
        b.jump(onward)
        b.start(gang.abandon)
        batch.store(spread(gang.zero(BYTE)).vector, first, align=1)
        b.start(onward)
        slot.store(first + width)
        b.jump(head, as_written=True)
        b.start(done)
        if gang.budget:
            gang.budget.settle()
        tally.add(b, computed.load(I64))
        b.end("ret i64 0")
        b.close()
        self._arrays = list(dict.fromkeys(access.root for access in gang.memory.accesses))

    def _store_results(self, gang: Gang, batch: Reg, slot: Reg) -> None:
        """The batch has a byte for each iteration, which says whether it is there, and then the columns."""
        columns: dict[str, Reg] = {}

        def noted(reg: Reg) -> Reg:
            is_literal = not reg.name.startswith("%") and not spread(reg).is_vector
            return reg if is_literal else columns.setdefault(_key(reg), reg)

        for value in (value for stretch in self.stretches for value in stretch.results):
            native = gang.natives[value]
            if not self.plan.sources.get(value) and all(isinstance(atom, Number) for atom in value.type):
                native = Native(native.type, native.payloads, gang.null, native.tag)
            self._results[value] = converted(native, noted)
        row = 1 + sum(_size(reg) for reg in columns.values())
        self._capacity = max(min(_BATCH_BYTES // row, _MAX_BATCH) // 64, 1) * 64
        self._bytes = self._capacity
        batch.store(spread((~gang.lost).resize(BYTE)).vector, slot, align=1)
        for key, reg in columns.items():
            self._columns[key], self._bytes = self._bytes, self._bytes + self._capacity * _size(reg)
            vector = spread(reg.resize(BYTE) if reg.type == BIT else reg).vector
            batch.offset(self._columns[key]).store(vector, slot * _size(reg), align=1)

    def _write_refill(self, b: Builder) -> None:
        width, (job, position, length, may_share) = self._width, b.arguments

        def wait(iterations: Reg) -> None:
            job.store(position + iterations, _NEXT)
            b.end("ret void")

        left = length - position
        _review_last_batch(job)
        with b.when((skip := job.load(I64, _SKIP)) > 0):
            job.store(skip - least(skip, left), _SKIP)
            wait(skip)
        with b.when(left < (3 if self.has_loops else width // 2)):
            wait(left)
        step_work = job.load(I64, _STEP_WORK) if self.has_loops else b.constant(I64, self._work)
        steps, stake = _usual_steps(step_work), b.constant(I64, _MAX_WORK)
        if self.plan.may_stop_early():
            stake = least(job.load(I64, _EARNED) * 2 + _LEAST_STAKE, stake)
            with b.when(position < width):
                wait(b.constant(I64, width) - position)
            steps = least(steps, position.op("udiv", width))
        # The last few iterations share a vector with some that are over.
        steps = most(least(least(steps, self._capacity // width), left.op("udiv", width)), 1)
        base, count = least(position, length - width), steps * width
        for field, word in ((_BASE, base), (_COUNT, count), (_FRESH, least(count, left))):
            job.store(word, field)
        tasks = most(least(least((steps * step_work).op("udiv", _TASK_WORK), steps), _MAX_TASKS), 1)
        self._run_batch(job, steps, may_share.select(tasks, 1), stake)
        wait(base + count - position)
        b.close()

    def _run_batch(self, job: Reg, steps: Reg, tasks: Reg, stake: Reg) -> None:
        """A step is one vector of iterations. The `stake` bounds the work of inner loops."""
        b, task_steps = job.builder, (steps + tasks - 1).op("udiv", tasks)
        job.store(task_steps * self._width, _TASK_SIZE)
        if self.has_loops:
            budget.grant(job.offset(_BUDGET), stake)
        task = Reg(b, PTR, f"@{self._name}.task")
        with b.when(tasks.eq(1)):
            b.call(task, I64, job, b.constant(I64, 0))
        with b.when(tasks.ne(1)):
            pool.run_briefly(b, task, job, (steps + task_steps - 1).op("udiv", task_steps))
        if self.has_loops:
            work = stake - budget.left_over(job.offset(_BUDGET))
            job.store(work.op("udiv", steps) + 1, _STEP_WORK)
            job.store(job.load(I64, _EARNED) + work, _EARNED)

    def forget(self) -> None:
        """Python code has run, and may have changed what the batch read."""
        if self._arrays or self.plan.reads:
            self._end.store(self._e.constant(I64, 0))

    def at_head(self, position: Reg, length: Reg, head: str) -> None:
        """Start a batch if the last is used up. Before that it may go back to `head`, to poll."""
        e, job = self._e, self._address
        with e.when(
            (position >= self._next.load(I64)) & (position < length) & (length >= self._width), rarely=True
        ):
            if self.has_loops:
                with e.when(self._owes_poll.load(I64).ne(0)):
                    self._owes_poll.store(e.constant(I64, 0))
                    e.fuel.store(e.constant(I64, 0))
                    e.jump(head)
            self._next.store(length)
            job.store(length, _NEXT)
            with having_read(e, self.plan.reads):
                self._refill(position, length)

    def _refill(self, position: Reg, length: Reg) -> None:
        e, job = self._e, self._address
        is_safe = e.constant(BIT, True)
        for read in self._arrays:
            for written in sorted(self.plan.written, key=list(e.natives).index):
                is_safe &= are_apart(span(e.natives[read]), span(e.natives[written]))
        with e.when(is_safe):
            with e.when(job.load(PTR, _BATCH).eq(0)):
                job.store(e.lasting_bytes(self._slot, self._bytes), _BATCH)
            self._job.send(job, e.natives)
            e.call(self._name, "void", job, position, length, ~e.unlocking.is_loose)
            base, count = job.load(I64, _BASE), job.load(I64, _COUNT)
            self._base.store(base)
            self._end.store(count.eq(0).select(0, base + count))
            self._next.store(job.load(I64, _NEXT))
            self._owes_poll.store(count)

    def fetch(self, stretch: Stretch, otherwise: str) -> list[Native]:
        """The stretch's results in this iteration, or a jump if the batch does not have them."""
        e, job = self._e, self._address
        position = e.natives[self.plan.counter].value
        e.jump_if(position >= self._end.load(I64), otherwise)
        slot, batch = position - self._base.load(I64), job.load(PTR, _BATCH)
        e.jump_if(batch.load(BYTE, slot).eq(0), otherwise)
        for value in self._writer.marks:
            if value in self._writer.overwritten and value in e.natives:
                e.jump_if(e.natives[value].ref.eq(e.object(types.UNBOUND_VALUE)), otherwise)
        if stretch is self.stretches[0]:
            job.store(job.load(I64, _USED) + 1, _USED)

        def fetched(reg: Reg) -> Reg:
            if (column := self._columns.get(_key(reg))) is None:
                return Reg(e, reg.type, reg.name)
            word = batch.offset(column).load(BYTE if reg.type == BIT else reg.type, slot * _size(reg))
            return word.ne(0) if reg.type == BIT else word

        return [self._resolved(value, converted(self._results[value], fetched)) for value in stretch.results]

    def _resolved(self, value: Value, native: Native) -> Native:
        """Put the serial value in place of its mark."""
        marks, address = self._writer.marks, native.ref.cast("ptrtoint", I64)
        for source in (source for source in marks if source in self.plan.inherited(value)):
            native = choose(address.eq(marks[source]), self._e.natives[source], native).widened(value.type)
        return native


def _review_last_batch(job: Reg) -> None:
    """Drop it, and pause if little of it was used."""
    b, fresh, used = job.builder, job.load(I64, _FRESH), job.load(I64, _USED)
    with b.when(fresh > 0):
        longer = least(most(job.load(I64, _PAUSE) * 2, _LEAST_PAUSE), _MAX_PAUSE)
        pause = (used * 2 < fresh).select(longer, 0)
        job.store(pause, _PAUSE)
        job.store(pause, _SKIP)
    for field in (_COUNT, _USED, _FRESH):
        job.store(b.constant(I64, 0), field)


def _usual_steps(step_work: Reg) -> Reg:
    """How many vectors make a batch. Just one, until the work of one is known."""
    b = step_work.builder
    usual, longest = (
        b.constant(I64, work).op("udiv", step_work | 1) for work in (_BATCH_WORK, _MAX_WORK // 4)
    )
    return step_work.eq(0).select(1, most(usual, least(longest, _MAX_TASKS)))


def _key(reg: Reg) -> str:
    return f"{reg} {spread(reg).step}"


def _size(reg: Reg) -> int:
    return max(reg.bits // 8, 1)
