"""An innermost loop whose iterations run in lanes, stores and all, for as long as no lane is lost."""

from __future__ import annotations

from ...ir import types
from ...ir.graph import Value
from ..builder import BIT, I64, PTR, Builder, Refinement, Reg
from ..emit import Emit
from ..values import Merge, Native, choose
from . import tally
from .attributes import having_read
from .gang import Gang
from .job import Job, converted, inputs_of
from .plan import Plan
from .spread import spread
from .writer import Writer

WIDTH = 8
#: Iterations between two polls.
_RUN = 16_384
#: After each try in a row that gets nowhere, scalar code does so many times more iterations.
_BACKING_OFF = 8


class Sweep:
    """Its function takes a job and two positions, and gives the position that it reached; in a draft, -1."""

    def __init__(self, e: Emit, plan: Plan) -> None:
        self._e, self.plan, self._job = e, plan, Job(0)
        #: For each variable that the loop assigns: where the job says whether it did, and has its value.
        self._assigned: dict[Value, tuple[int, Native, dict[str, int]]] = {}
        self._name = f"lockstep.{len(e.module.refinements)}"
        self._write(Refinement(e.module, self._name, I64, [PTR, I64, I64], "ret i64 -1"))
        self._address, self._scalar_run = self._job.allocate(e), e.variable(I64, 0)

    def _write(self, b: Builder) -> None:
        plan, (job, start, stop) = self.plan, b.arguments
        gang = Gang(b, WIDTH, self._e.numpy_errors, branches=False)
        writer = Writer(gang, plan)
        self._job.receive(gang, job, self._e.natives, inputs_of(plan, plan.free, passes_on=True))
        carried = [param for param in plan.body.params if param is not plan.counter]
        latest = {param: (Merge(gang, param.type), gang.variable(BIT)) for param in carried}
        position, head = b.variable(I64, start), b.label()
        last = start.op("add nsw", self._prove(gang, writer, start, stop - start) - WIDTH)
        b.start(head)
        first = position.load(I64)
        b.jump_if(first > last, gang.abandon)
        passed = dict(zip(plan.body.params, writer.write_iteration(first), strict=True))
        b.jump_if(gang.any(gang.lost), gang.abandon, rarely=True)
        gang.memory.commit()
        for param, (merge, lanes) in latest.items():
            own = ~writer.is_inherited(passed[param]) if param in writer.marks else gang.everyone
            with gang.where(gang.uniform(gang.any(own)), skips=True), gang.masked(gang.everyone):
                merge.put(passed[param])
                lanes.overwrite(own)
        position.store(first.op("add nsw", WIDTH))
        b.jump(head, as_written=True)
        b.start(gang.abandon)
        for param, (merge, lanes) in latest.items():
            self._hand_back(gang, job, param, merge.get(), gang.bits(lanes.load(BIT)).resize(I64))
        tally.add(b, position.load(I64) - start)
        b.end(f"ret {position.load(I64)}")
        b.close()
        self._overwritten = writer.overwritten

    def _prove(self, gang: Gang, writer: Writer, start: Reg, wanted: Reg) -> Reg:
        """For how many iterations the guards that are the same in all lanes hold, and no accesses clash.

        That takes a rehearsal of the first vector, of which LLVM keeps only the scalar part.
        """
        gang.horizon = gang.uniform(wanted)
        writer.write_iteration(start)
        count = gang.b.variable(I64, gang.horizon)
        with gang.b.when(~gang.memory.independence(gang.horizon), rarely=True):
            gang.exit_if((gang.horizon < WIDTH) | ~gang.memory.independence(gang.word(WIDTH)))
            count.store(gang.word(WIDTH))
        gang.end_rehearsal()
        return count.load(I64)

    def _hand_back(self, gang: Gang, job: Reg, param: Value, latest: Native, lanes: Reg) -> None:
        """The variable's value in the last lane that assigned it."""
        b, offsets, flag = gang.b, dict[str, int](), self._job.add_word()
        job.store(lanes.ne(0), flag)
        lane = b.constant(I64, 63) - b.intrinsic("ctlz", lanes | 1, b.constant(BIT, True))

        def store(reg: Reg) -> Reg:
            offsets[reg.name] = self._job.add_word()
            job.store(spread(reg).in_lane(gang.uniform(lane)), offsets[reg.name])
            return reg

        self._assigned[param] = flag, converted(latest, store), offsets

    def advance(self, merges: list[Merge], length: Reg, strip: int) -> Reg:
        """At the loop's head. Gives the position up to which scalar code is to run before it comes back."""
        e, plan, job = self._e, self.plan, self._address
        now = dict(zip(plan.body.params, (merge.get(complete=False) for merge in merges), strict=True))
        start = now[plan.counter].value
        limit = e.variable(I64, start.op("add nsw", strip))
        with e.when(length - start >= WIDTH):
            stop, reached = e.intrinsic("smin", length, start.op("add nsw", _RUN)), e.variable(I64, start)
            is_ready = e.constant(BIT, True)
            for value in self._overwritten:
                is_ready &= now[value].ref.ne(e.object(types.UNBOUND_VALUE))
            with e.when(is_ready), having_read(e, plan.reads):
                self._job.send(job, e.natives)
                reached.store(e.call(self._name, I64, job, start, stop))
            position = reached.load(I64)
            with e.when(position > start):
                self._scalar_run.store(e.constant(I64, 0))
                for param, merge in zip(plan.body.params, merges, strict=True):
                    merge.put(
                        e.make(types.INT, position)
                        if param is plan.counter
                        else self._latest(param, now[param])
                    )
            with e.when((position >= 0) & (length - position >= WIDTH)):
                run = e.intrinsic(
                    "smin", self._scalar_run.load(I64) * _BACKING_OFF + 1, e.constant(I64, strip)
                )
                self._scalar_run.store(run)
                limit.store(position + (position > start).select(0, run))
            with e.when((position >= 0) & (length - position < WIDTH)):
                limit.store(length)
        return limit.load(I64)

    def _latest(self, param: Value, before: Native) -> Native:
        flag, model, offsets = self._assigned[param]
        job, e = self._address, self._e
        after = converted(
            model, lambda reg: e.null if reg.name == "null" else job.load(reg.type, offsets[reg.name])
        )
        return choose(job.load(BIT, flag), after, before)
