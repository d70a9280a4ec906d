"""Writes nodes in lanes. Control flow becomes masks, and a lane that leaves the iteration is lost."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass

from ...ir import op as ops
from ...ir import types
from ...ir.graph import VARIES, Node, Value
from ...ops import generic, iteration
from .. import objects
from ..builder import BIT, BYTE, I64, PTR, Reg
from ..values import Merge, Native, payload_types
from .gang import Gang, UnsuitedError
from .plan import Plan, counting_test, is_array, jumps_out_of, reads_memory, root_of, work_of
from .spread import Variable, spread

#: An arm with less work than this is quicker to run than to jump over.
_WORK_WORTH_SKIPPING = 8
#: A smaller modulus is for telling cases apart, not for joining the ends of an axis.
_LEAST_PERIOD = 16
#: No object lies below this address.
_MARKS = 4096


class RefusedError(Exception):
    def __init__(self, node: Node) -> None:
        self.node = node


@dataclass
class Junction:
    """The lanes that have jumped to a node's results or to a loop's head, and what they brought."""

    lanes: Variable
    merges: list[Merge]


class Writer:
    def __init__(self, gang: Gang, plan: Plan) -> None:
        self._gang, self._plan = gang, plan
        self._junctions: dict[tuple[Node, bool], Junction] = {}
        #: For the test of an inner loop, where that loop ends.
        self._ends: dict[Value, str] = {}
        #: A serial value is not at hand. Its number here, in place of an object's address, stands for it.
        self.marks: dict[Value, int] = {}
        #: The serial values of globals that may be unbound. Only scalar code can then assign them.
        self.overwritten: set[Value] = set()
        self._indices = {
            v
            for node in plan.body.walk()
            if node.op in (generic.GETITEM, generic.SETITEM)
            for v in node.inputs[1 + (node.op is generic.SETITEM) :]
        }

    def native(self, value: Value) -> Native:
        gang = self._gang
        if value.constant is not VARIES:
            return objects.constant_of(gang, value)
        if value not in self._plan.serial:
            return gang.natives[value]
        mark = gang.word(self.marks.setdefault(value, len(self.marks) + 1)).cast("inttoptr", PTR)
        payloads = {atom: tuple(map(gang.zero, payload_types(atom))) for atom in value.type}
        return Native(value.type, payloads, mark, gang.zero(BYTE) if len(value.type) > 1 else None)

    def is_inherited(self, native: Native) -> Reg:
        return (native.ref.cast("ptrtoint", I64) - 1).compare("ult", _MARKS)

    def _begin(self, position: Reg) -> None:
        gang = self._gang
        gang.restart()
        gang.b.call("llvm.assume", "void", position.compare("ult", 2**62), traits="willreturn")
        gang.natives[self._plan.counter] = gang.make(
            types.INT, gang.uniform(position).with_step(gang.word(1))
        )

    def write(self, nodes: list[Node], position: Reg) -> None:
        """`position` is the first lane's."""
        self._begin(position)
        for node in nodes:
            try:
                self._block([node])
            except UnsuitedError as error:
                raise RefusedError(node) from error
        self._gang.settle_flags()

    def write_iteration(self, position: Reg) -> list[Native]:
        """Gives what it passes to the next."""
        plan = self._plan
        self._begin(position)
        junction = self._junction(plan.loop, plan.body.params, head=True)
        try:
            self._block(plan.free)
        except UnsuitedError as error:
            raise RefusedError(plan.loop) from error
        self._gang.settle_flags()
        return [merge.get() for merge in junction.merges]

    def _block(self, nodes: list[Node]) -> None:
        gang = self._gang
        with ExitStack() as narrowings:
            for node in nodes:
                gang.node = node
                if node.op in ops.TERMINATORS:
                    self._jump(node)
                elif not node.blocks:
                    self._simple(node)
                elif (remaining := self._structured(node)) is not None:
                    narrowings.enter_context(gang.where(remaining, skips=gang.branches))

    def _simple(self, node: Node) -> None:
        gang = self._gang
        if node.op in (ops.CHECKPOINT, ops.CONST) or node in self._plan.reads:
            return
        if node.op is ops.SET_PLACE:
            if node.attrs["_place"].is_new:
                self.overwritten |= self._plan.inherited(node.inputs[0])
                gang.exit_if(self.native(node.inputs[0]).ref.eq(gang.object(types.UNBOUND_VALUE)))
        elif node.op.ignores_types or not node.forms:
            for value in node.outputs:
                gang.natives[value] = Native(value.type, {value.type[0]: ()}, gang.null)
        else:
            operands = [self._read(value) for value in node.inputs]
            gang.memory.root = next((root_of(value) for value in node.inputs if is_array(value)), None)
            results = self._wrapped_around(node, operands) or gang.dispatch(
                node.forms, operands, [value.type for value in node.outputs]
            )
            for value, result in zip(node.outputs, results, strict=False):
                gang.natives[value] = result.widened(value.type)

    def _read(self, value: Value) -> Native:
        native = self.native(value)
        if self._plan.inherited(value):
            self._gang.exit_if(self.is_inherited(native))
        return native

    def _wrapped_around(self, node: Node, operands: list[Native]) -> list[Native] | None:
        """`(j + 1) % n` as an index is `j + 1`, but in the few lanes at the end."""
        is_integer = all(operand.type == (types.INT,) for operand in operands)
        if (
            node.op is not generic.MOD
            or not is_integer
            or node.output not in self._indices
            or self._gang.branches
        ):
            return None
        index, period = operands
        if spread(index.value).step is None or (
            period.constant is not VARIES and period.constant < _LEAST_PERIOD
        ):
            return None
        self._gang.exit_if(period.value <= 0)
        return [self._gang.make(types.INT, self._gang.position_in(index.value, period.value))]

    def _junction(self, node: Node, values: list[Value], head: bool = False) -> Junction:
        junction = Junction(self._gang.variable(BIT), [Merge(self._gang, value.type) for value in values])
        self._junctions[node, head] = junction
        return junction

    def _jump(self, node: Node) -> None:
        gang = self._gang
        gang.settle_flags()
        if (
            node.target is None
            or (junction := self._junctions.get((node.target, node.op is ops.CONTINUE))) is None
        ):
            gang.lose(gang.mask)
            return
        natives = [self.native(value) for value in node.inputs]
        is_sole = node.op is ops.CONTINUE and len(_repeats(node.target)) == 1
        junction.lanes.overwrite(junction.lanes.load(BIT) | gang.mask)
        # A blend would lengthen the chain from one trip to the next, and idle lanes may hold anything.
        with gang.masked(gang.everyone if is_sole else gang.mask):
            for merge, native in zip(junction.merges, natives, strict=True):
                merge.put(native)

    def _structured(self, node: Node) -> Reg | None:
        """Gives the lanes that go on after it, unless all do."""
        gang = self._gang
        gang.settle_flags()
        after = self._junction(node, node.outputs)
        if node.op is ops.LOOP:
            self._loop(node)
        elif node.op is ops.SCOPE:
            self._block(node.blocks[0].nodes)
        elif node.inputs[0] in self._ends and spread(self.native(node.inputs[0]).value).is_uniform:
            with gang.where(~self.native(node.inputs[0]).value, skips=True):
                self._block(node.blocks[1].nodes)
                gang.b.jump(self._ends[node.inputs[0]])
            return None
        else:
            condition = self.native(node.inputs[0]).value
            for arm, taken in zip(node.blocks, (condition, ~condition), strict=True):
                is_dear = sum(map(work_of, arm.nodes)) > _WORK_WORTH_SKIPPING or any(
                    map(reads_memory, arm.walk())
                )
                with gang.where(taken, skips=gang.branches and (is_dear or any(n.blocks for n in arm.nodes))):
                    self._block(arm.nodes)
        gang.natives.update(zip(node.outputs, (merge.get() for merge in after.merges), strict=True))
        return after.lanes.load(BIT) if self._jumps_out(node) else None

    def _jumps_out(self, node: Node) -> bool:
        """Whether some lanes may leave it without being lost."""
        return any((jump.target, jump.op is ops.CONTINUE) in self._junctions for jump in jumps_out_of(node))

    def _loop(self, loop: Node) -> None:
        gang, b, body, test = self._gang, self._gang.b, loop.blocks[0], counting_test(loop)
        assert gang.budget is not None
        head, start, end = self._junction(loop, body.params, head=True), b.label(), b.label()
        with gang.masked(gang.everyone):
            for merge, value in zip(head.merges, loop.inputs, strict=True):
                merge.put(self.native(value))
        head.lanes.overwrite(gang.mask)
        trips = b.variable(I64, 0)
        is_counted = test is not None and loop.inputs[body.params.index(test.inputs[0])].constant == 0
        breaks = [node for node in body.walk() if node.op is ops.BREAK and node.target is loop]
        # Whether all lanes make the same number of trips.
        is_level = (
            test
            and is_counted
            and len(breaks) == 1
            and not self._jumps_out(loop)
            and self._is_uniform(test.inputs[1], test.inputs[0])
        )
        b.start(start)
        mask = gang.mask if is_level else spread(head.lanes.load(BIT) & ~gang.lost)
        if not is_level:
            b.jump_if(~gang.any(mask), end)
        head.lanes.overwrite(gang.zero(BIT))
        gang.natives.update(
            zip(body.params, (merge.get(complete=False) for merge in head.merges), strict=True)
        )
        if test and is_counted:
            gang.natives[test.inputs[0]] = gang.make(types.INT, gang.uniform(trips.load(I64)))
            self._ends[test.output] = end
        gang.budget.charge(sum(1 for _ in body.walk()))
        gang.budget.check(gang.abandon)
        with gang.masked(mask):
            self._block(body.nodes)
        trips.store(trips.load(I64).op("add nsw", 1))
        b.jump(start, as_written=True)
        b.start(end)

    def _is_uniform(self, length: Value, position: Value) -> bool:
        if length is position or length.constant is not VARIES:
            return True
        if length in self._gang.natives:
            native = self._gang.natives[length]
            parts = native.shape if is_array(length) else native.parts if native.tag is None else None
            return parts is not None and all(spread(part).is_uniform for part in parts)
        node = length.node
        return (
            node is not None
            and node.op in iteration.COUNTED
            and all(self._is_uniform(v, position) for v in node.inputs)
        )


def _repeats(loop: Node) -> list[Node]:
    return [node for node in loop.blocks[0].walk() if node.op is ops.CONTINUE and node.target is loop]
