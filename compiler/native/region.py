"""Turns a partitioned graph into an LLVM module: its control flow, and when it polls."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ..ir import op as ops
from ..ir import types
from ..ir.graph import VARIES, Block, Graph, Node, Value, ingredients, may_be_object
from ..ir.op import Effect
from ..ops import iteration
from ..ops.self_calls import SELF_CALL
from ..reasons import NumPyErrors, Reason
from . import forcing, layout, objects
from .boundary import Boundary, Host
from .builder import I64, PTR, Module, Reg
from .emit import FUEL, Emit, Exit
from .forwarding import Forwarding
from .lockstep.choice import Lockstep
from .lockstep.lookahead import Lookahead
from .lockstep.plan import Stretch
from .lockstep.sweep import Sweep
from .ownership import Ownership, is_fresh
from .teams.choice import plans_for
from .teams.team import Team, is_redoing
from .values import Merge, Native, choose

_CROSSING_WEIGHT = 500
#: Iterations of an innermost counted loop between two polls.
_STRIP = 2048
_MAX_SPECULATED = 6
_DISTURBING = (ops.LOOP, ops.SET_PLACE, iteration.BEFORE, SELF_CALL)


class Translation(NamedTuple):
    module: Module
    exits: list[Exit]
    teams: list[Team]


def translate(graph: Graph, host: Host, numpy_errors: NumPyErrors) -> Translation:
    layout.check_python()
    ownership = Ownership(graph)
    e = Emit(Module(drafts=True), numpy_errors, ownership)
    return Translator(graph, ownership, Boundary(e, graph, ownership, host)).translate()


def weight_of(block: Block) -> int:
    """The fuel that one pass through it may take."""
    return sum(
        _CROSSING_WEIGHT if node.host or node.is_bulky else 1 + 30 * node.is_whole_array
        for node in block.walk()
    )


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
    limit: Reg
    restart: str
    weight: int


class Translator:
    def __init__(
        self, graph: Graph, ownership: Ownership, boundary: Boundary, forms_teams: bool = True
    ) -> None:
        self.graph, self.ownership, self.boundary, self.e = graph, ownership, boundary, boundary.e
        self._natives = self.e.natives
        self._junctions: dict[tuple[Node, bool], _Junction] = {}
        self._strips: dict[Node, _Strip] = {}
        self._polls: dict[Node, int] = {}
        self._lockstep = Lockstep(self.e, graph, ownership)
        #: By the tests of their loops, and by the first nodes of their stretches.
        self._lookaheads: dict[Node, Lookahead] = {}
        self._stretches: dict[Node, tuple[Lookahead, Stretch]] = {}
        self._team_plans = plans_for(graph, self._lockstep, weight_of) if forms_teams else {}
        #: By the tests of their loops.
        self._teams: dict[Node, Team] = {}

    def translate(self) -> Translation:
        self.boundary.enter()
        self._block(self.graph.body)
        exits = self.boundary.write_exits()
        self.e.close()
        return Translation(self.e.module, exits, list(self._teams.values()))

    def _block(self, block: Block) -> None:
        with self.e.searches.on_one_path():
            self._nodes(block.nodes)

    def _nodes(self, nodes: list[Node]) -> None:
        e, done = self.e, list[Node]()
        for node in nodes:
            e.node = node
            if node in self._stretches:
                done = self._stretch(*self._stretches.pop(node))
            if node in done:
                continue
            writes = node.effect >= Effect.WRITES
            if not (node.overload and node.overload.fuses) and (writes or self._reads_backlog(node)):
                e.catch_up()
            if self._divides(node):
                self._settle()
            e.unlocking.before_node(node)
            if self._disturbs_tables(node):
                e.searches.forget()
            self.write(node)
            if writes:
                e.remembered.clear()
                e.searches.forget(node)
            if not e.reachable:
                break

    def _divides(self, node: Node) -> bool:
        """Whether no work may be put off past it."""
        return bool(node.host or node.blocks) or node.op in ops.TERMINATORS or node.op is ops.CHECKPOINT

    def _disturbs_tables(self, node: Node) -> bool:
        """Whether, besides any write of its own, it may free a dict or let other code change one."""
        if node.op is ops.CHECKPOINT:
            return node in self._polls or any(map(may_be_object, self.ownership.releases[node]))
        return bool(node.host) or node.is_whole_array or node.op in _DISTURBING

    def _stretch(self, lookahead: Lookahead, stretch: Stretch) -> list[Node]:
        """Take its results from the batch, or else compute them."""
        e, scalar, joined, backlog = self.e, self.e.label(), self.e.label(), self.e.backlog
        self._settle()
        e.searches.forget()
        merges, landing, known = (
            [Merge(e, v.type) for v in stretch.results],
            e.landing,
            len(self.boundary.landings),
        )
        for merge, native in zip(merges, lookahead.fetch(stretch, scalar), strict=True):
            merge.put(native)
        e.jump(joined)
        e.start(scalar)
        self._block(Block([], stretch.nodes))
        self._settle()
        computed = {value: self._natives[value] for value in stretch.results}
        for merge, native in zip(merges, computed.values(), strict=True):
            merge.put(native)
        for inner in self.boundary.landings[known:]:
            inner.natives |= computed
        e.start(joined)
        self._natives.update(zip(stretch.results, (merge.get() for merge in merges), strict=True))
        # A branch's result may be a constant, which no batch holds.
        for value in (value for node in stretch.nodes if node.blocks for value in node.outputs):
            if value.constant is not VARIES:
                self._natives[value] = objects.constant_of(e, value)
        e.landing = landing
        for checkpoint in [node for node in stretch.nodes if node.op is ops.CHECKPOINT][-1:]:
            self.boundary.checkpoint(checkpoint)
        if not any(map(self._divides, stretch.nodes)):
            e.backlog = backlog  # It may lie in the middle of a fused expression.
        return stretch.nodes

    def _settle(self) -> None:
        self.e.catch_up()
        self.e.remembered.clear()
        self.e.backlog = None

    def write(self, node: Node) -> None:
        if node.host:
            self.boundary.cross(node)
        else:
            _WRITERS.get(node.op, Translator._native)(self, node)

    def _reads_backlog(self, node: Node) -> bool:
        backlog = self.e.backlog
        if backlog is None or node.op is ops.SET_PLACE or (node.op.ignores_types and node.build):
            return False
        return any(map(backlog.holds, ingredients(node.inputs)))

    def _constant(self, node: Node) -> None:
        self._natives[node.output] = objects.constant_of(self.e, node.output)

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
        if rebuild is not None and node.build is None and e.makes_objects and results[0].ref.name == "null":
            results[0].ref = e.build(rebuild(node))
        for value, result in zip(node.outputs, results, strict=False):
            self._define(value, result.widened(value.type), borrowed=not is_fresh(node))

    def _define(self, value: Value, native: Native, borrowed: bool) -> None:
        self._natives[value] = native
        if borrowed and value in self.e.slots:
            self.e.slot(value).store(self.e.retained(native))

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
                owned.append((receiver, self.e.retained(native)))
            merge.put(native)
        for receiver, ref in owned:
            # Only a loop's parameter can still be full, and then with a number or a value passed on.
            old = e.slot(receiver).load(PTR)
            e.slot(receiver).store(ref)
            if e.node.op is ops.CONTINUE:
                done = e.label()
                e.jump_if(old.eq(0), done)
                e.jump_if_recycled(old, receiver.type, done)
                objects.decref(old)
                e.start(done)
        junction.reached = True
        e.jump(junction.label)

    def _if(self, node: Node) -> None:
        e, condition = self.e, self._natives[node.inputs[0]].value
        if e.taken is not None or self._is_worth_speculating(node):
            return self._speculate(node, condition)
        junction, labels, landing = self._junction(node, node.outputs), [e.label(), e.label()], e.landing
        chain = node.inputs[0].made_by(ops.IF)
        e.branch(condition, labels[0], labels[1], whole=bool(chain and self._is_worth_speculating(chain)))
        for label, arm in zip(labels, node.blocks, strict=True):
            e.start(label)
            e.landing = landing
            self._block(arm)
        e.landing = landing
        return self._arrive(junction, node.outputs)

    def _is_worth_speculating(self, node: Node) -> bool:
        """Guards stop LLVM from making a short, erratic branch into a select, so that is done here."""
        if not node.attrs.get("_erratic", False):
            return False
        inside = [inner for arm in node.blocks for inner in arm.walk()]
        branches = [node, *(inner for inner in inside if inner.op is ops.IF)]
        work = [inner for inner in inside if inner.op not in (ops.CONST, ops.YIELD, ops.IF)]
        results = [value for branch in branches for value in branch.outputs]
        return (
            0 < len(work) <= _MAX_SPECULATED
            and all(arm.nodes[-1].target is branch for branch in branches for arm in branch.blocks)
            and all(inner.overload for inner in work)
            and all(form.overload.speculable for inner in work for form in inner.forms.values())
            and not any(value in self.e.slots or may_be_object(value) for value in results)
        )

    def _speculate(self, node: Node, condition: Reg) -> None:
        outer = self.e.taken
        for arm, taken in zip(node.blocks, (condition, ~condition), strict=True):
            self.e.taken = taken if outer is None else taken & outer
            self._block(Block([], arm.nodes[:-1]))
        self.e.taken = outer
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
        weight, test, helper = weight_of(body), _counting_test(node), self._lockstep.write(node)
        forgetters = self.boundary.forgetters
        e.forwarding = forwarding = Forwarding(e, node)
        self.boundary.forgetters = [*forgetters, forwarding.forget]
        if isinstance(helper, Lookahead):
            self._lookaheads[helper.plan.test], test = helper, None
            self._stretches |= {stretch.nodes[0]: (helper, stretch) for stretch in helper.stretches}
            self.boundary.forgetters.append(helper.forget)
        if isinstance(helper, Sweep):
            test = helper.plan.test
        if plan := self._team_plans.get(node):
            self._teams[plan.outline.test], test = Team(e, self.graph, self.ownership, plan), None
        if test is None:
            self._polls[body.nodes[0]] = weight
        elif not _is_short(test):
            repeat, head.label = head.label, e.label()
            self._pass(node.inputs, body.params, head)
            e.start(head.label)
            start = head.merges[body.params.index(test.inputs[0])].get().value
            limit = (
                self._sweep(helper, head, forwarding)
                if isinstance(helper, Sweep)
                else start.op("add nsw", _STRIP)
            )
            self._strips[test] = _Strip(start, limit, head.label, weight)
            head.label = repeat
        if not head.reached:
            self._pass(node.inputs, body.params, head)
        e.start(head.label)
        self._natives.update(
            zip(body.params, (merge.get(complete=False) for merge in head.merges), strict=True)
        )
        e.unlocking.begin_loop(node)
        self._block(body)
        e.unlocking.end_loop(node)
        e.forwarding, self.boundary.forgetters = None, forgetters
        self._arrive(after, node.outputs)

    def _sweep(self, sweep: Sweep, head: _Junction, forwarding: Forwarding) -> Reg:
        body, test = sweep.plan.body, sweep.plan.test
        self._natives.update(zip(body.params, (m.get(complete=False) for m in head.merges), strict=True))
        self._block(Block([], body.nodes[1 : body.nodes.index(test)]))
        forwarding.forget()
        return sweep.advance(head.merges, self._natives[test.inputs[1]].value, _STRIP)

    def _before(self, node: Node) -> None:
        e = self.e
        position, length = (self._natives[value].value for value in node.inputs)
        if team := self._teams.get(node):
            team.at_head(e, position, length, partial(self._go_to, team.plan.outline.loop))
        if lookahead := self._lookaheads.get(node):
            lookahead.at_head(position, length, self._junctions[lookahead.plan.loop, True].label)
        if (strip := self._strips.get(node)) is None:
            return self._native(node)
        inside = position < e.intrinsic("smin", length, strip.limit)
        with e.when(~inside):
            fuel = self.e.fuel.load(I64) - (position - strip.start) * strip.weight
            self.e.fuel.store(fuel)
            with e.when(position < length, rarely=True):
                self._poll(fuel)
                e.jump(strip.restart)
        self._natives[node.output] = e.make(types.BOOL, inside)
        return None

    def _go_to(self, loop: Node, changed: dict[Value, Native]) -> None:
        for forget in self.boundary.forgetters:
            forget()
        head = self._junctions[loop, True]
        for param, native in changed.items():
            head.merges[loop.blocks[0].params.index(param)].put(native)
        self.e.jump(head.label)

    def _checkpoint(self, node: Node) -> None:
        self.boundary.checkpoint(node)
        if (root := self.graph.loop) is not None and node is root.blocks[0].nodes[0]:
            with self.e.when(~is_redoing(self.e)) if root in self._team_plans else nullcontext():
                self.e.exit_if_superseded()
        if node in self._polls:
            self.burn(self._polls[node])

    def burn(self, weight: int) -> None:
        fuel = self.e.fuel.load(I64) - weight
        self.e.fuel.store(fuel)
        self._poll(fuel)

    def _poll(self, fuel: Reg) -> None:
        e = self.e
        with e.when(forcing.is_due(e) if forcing.is_on() else fuel < 0, rarely=True):
            self.e.fuel.store(e.constant(I64, FUEL))
            e.unlocking.poll(self.boundary.safepoint, lambda value: self._natives[value].ref)

    def _exit(self, node: Node) -> None:
        self.e.jump(self.e.exit_label(Reason[node.attrs["reason"]]))

    def _unreachable(self, node: Node) -> None:
        self.e.end("unreachable")


def _counting_test(loop: Node) -> Node | None:
    """The test of an innermost counted loop that has no other way out."""
    nodes = list(loop.blocks[0].walk())
    ways_out = sum(
        node.target is not None and node.op is not ops.CONTINUE and node.target not in nodes for node in nodes
    )
    if any(form.overload.lengthy for node in nodes for form in node.forms.values()):
        return None
    if ways_out > 1 or any(node.op in (ops.LOOP, SELF_CALL) or node.host or node.is_bulky for node in nodes):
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


_WRITERS: dict[ops.Op, Callable[[Translator, Node], None]] = {
    ops.CONST: Translator._constant,
    ops.IF: Translator._if,
    ops.LOOP: Translator._loop,
    ops.SCOPE: Translator._scope,
    ops.CHECKPOINT: lambda self, node: self._checkpoint(node),
    ops.RECHECK: lambda self, node: self.boundary.recheck(node),
    ops.FORGET: lambda self, node: self.boundary.forget(node),
    ops.NARROW: Translator._narrow,
    ops.SET_PLACE: lambda self, node: self.boundary.set_place(node),
    ops.EXIT: Translator._exit,
    ops.UNREACHABLE: Translator._unreachable,
    iteration.BEFORE: Translator._before,
    **dict.fromkeys((ops.YIELD, ops.CONTINUE, ops.BREAK, ops.RETURN), Translator._jump),
}
