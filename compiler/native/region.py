"""Turns a partitioned graph into an LLVM module: control flow, checkpoints and crossings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..ir import op as ops
from ..ir import types
from ..ir.graph import VARIES, Block, Graph, Node, Origin, Value
from ..ir.op import Build, Effect
from ..ops import iteration
from ..passes.checkpoints import writes_through
from ..reasons import NumPyErrors, Reason
from . import layout, objects, runtime
from .builder import F64, I32, I64, PTR, Module, Reg
from .emit import Emit, Exit, Landing
from .ownership import Ownership, ingredients, is_fresh, may_be_object
from .runtime import Argument, Step
from .spill import Spill
from .values import Merge, Native, choose

#: Nodes run between two looks at the clock: about 0.1 ms of arithmetic.
_FUEL = 200_000
_CROSSING_WEIGHT = 500
#: Iterations of an innermost counted loop between two polls.
_STRIP = 2048
_MAX_SPECULATED = 6


class Crossing(NamedTuple):
    """How to run one node on the host."""

    #: What goes on the channel, and last the function to call: values, `Build`s or plain objects.
    items: list[Any]
    #: The results that are not the function's own come from a record.
    has_record: bool
    returns_first: bool


class Host(Protocol):
    def __call__(self, origin: Origin, /) -> Crossing: ...


class Translation(NamedTuple):
    module: Module
    exits: list[Exit]


def translate(graph: Graph, host: Host, numpy_errors: NumPyErrors) -> Translation:
    layout.check_python()
    return _Translator(graph, host, numpy_errors).translate()


@dataclass
class _Junction:
    """Where jumps to one structured node's results, or to a loop's head, arrive."""

    label: str
    merges: list[Merge]
    reached: bool = False


@dataclass
class _Strip:
    """A loop that polls once a strip, so that its own body has no call in it."""

    start: Reg
    restart: str
    weight: int


class _Translator:
    def __init__(self, graph: Graph, host: Host, numpy_errors: NumPyErrors) -> None:
        self._graph, self._host = graph, host
        self._ownership = Ownership(graph)
        self.e = Emit(Module(), numpy_errors, self._ownership.slots)
        self._natives = self.e.natives
        self._landings: list[Landing] = []
        self._junctions: dict[tuple[Node, bool], _Junction] = {}
        self._strips: dict[Node, _Strip] = {}
        self._polls: dict[Node, int] = {}
        self._fuel = self.e.variable(I64, _FUEL)
        self._raised = self.e.label()

    def translate(self) -> Translation:
        e = self.e
        self._enter()
        self._block(self._graph.body)
        e.start(self._raised)
        e.end(f"ret {runtime.call('leave', e.activation, e.null, e.null)}")
        exits: list[Exit] = []
        for landing in self._landings:
            self._land(landing, exits)
        e.close()
        return Translation(e.module, exits)

    def _enter(self) -> None:
        """Unbox the inputs, or return False if one has another type."""
        e, mismatch = self.e, self.e.label()
        e.activation.store(e.arguments[1], runtime.ARGUMENTS)
        e.activation.store(e.constant(F64, 0), runtime.DEADLINE)
        e.activation.store(e.constant(I64, len(e.slots)), runtime.SLOT_COUNT)
        for value in e.slots:
            e.slot(value).store(e.null)
        inputs = runtime.argument(e.activation, Argument.INPUTS)
        for position, value in enumerate(self._graph.params):
            ref = objects.list_item(inputs, position).load(PTR)
            self._natives[value] = objects.unbox(ref, value.type, mismatch)
            if value.type == (types.KEPT,):
                replaceable = objects.dies_quietly(ref) | ref.eq(e.object(types.UNBOUND_VALUE))
                e.jump_if(~replaceable, mismatch, rarely=True)
        with e.when(e.constant("i1", 0)):
            e.start(mismatch)
            e.end(f"ret {objects.incref(e.object(False))}")
        for position, value in enumerate(self._graph.params):
            if value in self._ownership.pinned:
                e.inputs[value] = position
            else:
                e.slot(value).store(self._natives[value].ref)
                objects.list_item(inputs, position).store(objects.incref(e.object(None)))

    def _block(self, block: Block) -> None:
        e = self.e
        for node in block.nodes:
            e.node = node
            if node.host or node.blocks or node.op in ops.TERMINATORS or node.effect >= Effect.WRITES:
                e.settle_flags()
            if node.host:
                self._cross(node)
            else:
                _WRITERS.get(node.op, _Translator._native)(self, node)
            if not e.reachable:
                break

    def _constant(self, node: Node) -> None:
        self._natives[node.output] = objects.constant(self.e, node.output.constant, node.output.type[0])

    def _native(self, node: Node) -> None:
        e = self.e
        if not node.forms:
            assert node.build is not None, f"{node.op} has no native form"
            self._natives[node.output] = Native(node.output.type, {node.output.type[0]: ()}, e.null)
            return
        form = next(iter(node.forms.values()))
        operands = [self._natives[value] for value in node.inputs]
        if node.op.ignores_types:
            operands = [Native((types.ANY,), {}, e.null)] * len(operands)
        results = e.dispatch(node.forms, operands, [value.type for value in node.outputs])
        rebuild = form.overload.rebuild
        if rebuild is not None and node.build is None:
            results[0].ref = e.build(rebuild(node))
        for value, result in zip(node.outputs, results, strict=False):
            self._define(value, result.widened(value.type), borrowed=not is_fresh(node))

    def _define(self, value: Value, native: Native, borrowed: bool) -> None:
        self._natives[value] = native
        if borrowed and value in self.e.slots:
            self.e.slot(value).store(self._retained(native))

    def _retained(self, native: Native) -> Reg:
        if native.ref.name != "null":
            with self.e.when(native.ref.ne(0)):
                objects.incref(native.ref)
        return native.ref

    def _narrow(self, node: Node) -> None:
        self._define(
            node.output, self.e.unbox(self._natives[node.inputs[0]].ref, node.output.type), borrowed=True
        )

    def _junction(self, node: Node, values: list[Value], head: bool = False) -> _Junction:
        junction = _Junction(self.e.label(), [Merge(self.e, value.type) for value in values])
        return self._junctions.setdefault((node, head), junction)

    def _arrive(self, junction: _Junction, values: list[Value]) -> None:
        if junction.reached:
            self.e.start(junction.label)
            self._natives.update(zip(values, (merge.get() for merge in junction.merges), strict=True))

    def _jump(self, node: Node) -> None:
        assert node.target is not None
        self._pass(node.inputs, node.receivers, self._junctions[node.target, node.op is ops.CONTINUE])

    def _pass(self, values: list[Value], receivers: list[Value], junction: _Junction) -> None:
        e = self.e
        owned = []
        for value, receiver, merge in zip(values, receivers, junction.merges, strict=True):
            native = self._natives[value]
            if receiver.type == (types.ANY,) != native.type:
                native = Native(receiver.type, {types.ANY: ()}, e.box(native))
                owned.append((receiver, native.ref))
            elif receiver in e.slots and value is not receiver:
                owned.append((receiver, self._retained(native)))
            merge.put(native)
        for receiver, ref in owned:
            # Only a loop's parameter can still be full, and then with a number or a value passed on.
            old = e.slot(receiver).load(PTR)
            e.slot(receiver).store(ref)
            if e.node.op is ops.CONTINUE:
                with e.when(old.ne(0)):
                    objects.decref(old)
        junction.reached = True
        e.jump(junction.label)

    def _if(self, node: Node) -> None:
        e, condition = self.e, self._natives[node.inputs[0]].value
        if self._is_worth_speculating(node):
            return self._speculate(node, condition)
        junction, labels, landing = self._junction(node, node.outputs), [e.label(), e.label()], e.landing
        e.branch(condition, *labels)
        for label, arm in zip(labels, node.blocks, strict=True):
            e.start(label)
            e.landing = landing
            self._block(arm)
        e.landing = landing
        return self._arrive(junction, node.outputs)

    def _is_worth_speculating(self, node: Node) -> bool:
        """Guards stop LLVM from making a short, erratic branch into a select, so that is done here."""
        work = [inner for arm in node.blocks for inner in arm.nodes[:-1] if inner.op is not ops.CONST]
        return (
            node.attrs.get("_erratic", False)
            and 0 < len(work) <= _MAX_SPECULATED
            and all(arm.nodes[-1].op is ops.YIELD for arm in node.blocks)
            and all(len(inner.forms) == 1 for inner in work)
            and all(form.overload.speculable for inner in work for form in inner.forms.values())
            and not any(value in self.e.slots or may_be_object(value) for value in node.outputs)
        )

    def _speculate(self, node: Node, condition: Reg) -> None:
        for arm, taken in zip(node.blocks, (condition, ~condition), strict=True):
            self.e.taken = taken
            self._block(Block([], arm.nodes[:-1]))
        self.e.taken = None
        for value, *options in zip(node.outputs, *(arm.nodes[-1].inputs for arm in node.blocks), strict=True):
            first, second = (self._natives[option] for option in options)
            self._natives[value] = choose(condition, first, second, unpredictable=True).widened(value.type)

    def _scope(self, node: Node) -> None:
        junction, landing = self._junction(node, node.outputs), self.e.landing
        self._block(node.blocks[0])
        self.e.landing = landing
        self._arrive(junction, node.outputs)

    def _loop(self, node: Node) -> None:
        e, body = self.e, node.blocks[0]
        head, after = self._junction(node, body.params, head=True), self._junction(node, node.outputs)
        weight = sum(_CROSSING_WEIGHT if inner.host else 1 for inner in body.walk())
        test = _counting_test(node)
        if test is None:
            self._polls[body.nodes[0]] = weight
        elif not _is_short(test):
            repeat, head.label = head.label, e.label()
            self._pass(node.inputs, body.params, head)
            e.start(head.label)
            start = head.merges[body.params.index(test.inputs[0])].get().value
            self._strips[test] = _Strip(start, head.label, weight)
            head.label = repeat
        if not head.reached:
            self._pass(node.inputs, body.params, head)
        e.start(head.label)
        self._natives.update(
            zip(body.params, (merge.get(complete=False) for merge in head.merges), strict=True)
        )
        self._block(body)
        self._arrive(after, node.outputs)

    def _before(self, node: Node) -> None:
        if (strip := self._strips.get(node)) is None:
            return self._native(node)
        e = self.e
        position, length = (self._natives[value].value for value in node.inputs)
        inside = position < e.intrinsic("smin", length, strip.start.op("add nsw", _STRIP))
        with e.when(~inside):
            fuel = self._fuel.load(I64) - (position - strip.start) * strip.weight
            self._fuel.store(fuel)
            with e.when(position < length, rarely=True):
                self._poll(fuel)
                e.jump(strip.restart)
        self._natives[node.output] = e.make(types.BOOL, inside)
        return None

    def _checkpoint(self, node: Node) -> None:
        e = self.e
        e.settle_flags()
        e.landing = Landing(node, e.label())
        self._landings.append(e.landing)
        self._release(node)
        if node in self._polls:
            fuel = self._fuel.load(I64) - self._polls[node]
            self._fuel.store(fuel)
            self._poll(fuel)

    def _poll(self, fuel: Reg) -> None:
        e = self.e
        with e.when(fuel < 0, rarely=True):
            self._fuel.store(e.constant(I64, _FUEL))
            with e.when(runtime.call("due", e.activation), rarely=True):
                spill = self._published(e.landing.checkpoint)
                spill.step(Step.SAFEPOINT)
                self._verify(spill)

    def _release(self, checkpoint: Node) -> None:
        """Empty the dead slots. A death that could run a finalizer is treated like a crossing."""
        e, dead = self.e, self._ownership.releases[checkpoint]
        noisy = e.variable("i1", 0) if any(map(may_be_object, dead)) else None
        for value in dead:
            ref, onward = e.slot(value).load(PTR), e.label()
            e.jump_if(ref.eq(0), onward)
            if noisy is not None and may_be_object(value):
                with e.when(objects.is_last_reference(ref)), e.when(~objects.dies_quietly(ref)):
                    noisy.store(e.constant("i1", 1))
                    e.jump(onward)
            e.slot(value).store(e.null)
            objects.decref(ref)
            e.start(onward)
        if noisy is not None:
            with e.when(noisy.load("i1"), rarely=True):
                spill = self._published(checkpoint)
                for value in dead:
                    spill.step(Step.RELEASE, e.slots[value])
                self._verify(spill)

    def _published(self, checkpoint: Node) -> Spill:
        spill = self.e.spill()
        for row, value in enumerate(checkpoint.inputs[: len(self._graph.written)]):
            spill.push(value)
            spill.step(Step.PUBLISH, row)
        return spill

    def _verify(self, spill: Spill) -> None:
        """Python code has run, so check what it could have changed."""
        e = self.e
        spill.step(Step.WATCH)
        live = self._ownership.liveness.before[e.landing.checkpoint]
        for value, native in self._natives.items():
            if value in live:
                spill.check_array(native)
        e.exit_if(spill.call("run", e.activation).eq(0), Reason.CHANGED)

    def _recheck(self, node: Node) -> None:
        self._verify(self.e.spill())

    def _set_place(self, node: Node) -> None:
        if writes_through(node):
            self.e.settle_flags()
            spill = self.e.spill()
            spill.push(node.inputs[1])
            spill.step(Step.PUBLISH, self._graph.written.index(node.attrs["_place"]))
            self.e.allocated(spill.call("run", self.e.activation))

    def _cross(self, node: Node) -> None:
        assert node.origin is not None
        e, crossing = self.e, self._host(node.origin)
        spill = self._published(e.landing.checkpoint)
        # Handing over the only reference lets it die when it would in CPython, and lets NumPy reuse it.
        mentions = list(ingredients(crossing.items))
        dying = set(mentions) - self._ownership.liveness.after[node]
        spill.stolen = {
            v: e.slots[v] for v in dying if v in e.slots and _is_only_object(v) and mentions.count(v) == 1
        }
        for item in crossing.items[:-1]:
            spill.push(item)
            spill.step(Step.SEND, Argument.CHANNEL)
        spill.push(crossing.items[-1])
        result = spill.call("cross", e.activation)
        e.jump_if(result.eq(0), self._raised, rarely=True)
        refs = [result] if crossing.returns_first and node.outputs else []
        if not refs:
            objects.decref(result)
        if crossing.has_record:
            records = runtime.argument(e.activation, Argument.RECORDS)
            last = objects.size_of(records) - 1
            record = objects.list_item(records, last).load(PTR)
            refs += [
                objects.incref(objects.list_item(record, n).load(PTR))
                for n in range(len(node.outputs) - len(refs))
            ]
            e.call("PyList_SetSlice", I32, records, last, last + 1, e.null)
        for value, ref in zip(node.outputs, refs, strict=True):
            e.slot(value).store(ref)
            self._natives[value] = Native(value.type, {types.ANY: ()}, ref)

    def _exit(self, node: Node) -> None:
        self.e.jump(self.e.exit_label(Reason[node.attrs["reason"]]))

    def _unreachable(self, node: Node) -> None:
        self.e.end("unreachable")

    def _land(self, landing: Landing, exits: list[Exit]) -> None:
        if not landing.approaches:
            return
        e, checkpoint = self.e, landing.checkpoint
        number = e.variable(I64)
        for (origin, reason), label in landing.approaches.items():
            e.start(label)
            number.store(e.constant(I64, len(exits)))
            exits.append(Exit(checkpoint, origin, reason))
            e.jump(landing.label)
        e.start(landing.label)
        spill = self._published(checkpoint)
        state = checkpoint.inputs[len(self._graph.written) :]
        spill.push(Build(None, [e.make(types.INT, number.load(I64)), *state]))
        spill.step(Step.SEND, Argument.REPORT)
        e.end(f"ret {spill.call('leave', e.activation)}")


def _is_only_object(value: Value) -> bool:
    return all(map(types.is_object, value.type))


def _counting_test(loop: Node) -> Node | None:
    """The test of an innermost counted loop that has no other way out."""
    nodes = list(loop.blocks[0].walk())
    ways_out = sum(
        node.target is not None and node.op is not ops.CONTINUE and node.target not in nodes for node in nodes
    )
    if ways_out > 1 or any(node.op is ops.LOOP or node.host for node in nodes):
        return None
    return next(
        (
            node
            for node in loop.blocks[0].nodes
            if node.op is iteration.BEFORE and node.inputs[0].node is loop
        ),
        None,
    )


def _is_short(test: Node) -> bool:
    length = test.inputs[1].constant
    return length is not VARIES and bool(length <= 16)


_WRITERS = {
    ops.CONST: _Translator._constant,
    ops.IF: _Translator._if,
    ops.LOOP: _Translator._loop,
    ops.SCOPE: _Translator._scope,
    ops.CHECKPOINT: _Translator._checkpoint,
    ops.RECHECK: _Translator._recheck,
    ops.NARROW: _Translator._narrow,
    ops.SET_PLACE: _Translator._set_place,
    ops.EXIT: _Translator._exit,
    ops.UNREACHABLE: _Translator._unreachable,
    iteration.BEFORE: _Translator._before,
    **dict.fromkeys((ops.YIELD, ops.CONTINUE, ops.BREAK, ops.RETURN), _Translator._jump),
}
