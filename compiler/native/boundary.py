"""The edges of a region: entry, crossings to the host, safepoints and exits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from ..ir import types
from ..ir.graph import Graph, Node, Origin, Value, ingredients, may_be_object
from ..ir.op import NARROW, Build
from ..ops.refinement import REFINE
from ..passes.checkpoints import writes_through
from ..passes.failures import on_failure
from ..reasons import Reason
from . import forcing, lifetimes, namespace_stores, objects, runtime
from .builder import BIT, F64, I32, I64, PTR, Reg
from .emit import EXIT_BITS, Emit, Exit, Landing
from .layout import WORD
from .ownership import Ownership
from .runtime import Argument, Step
from .spill import Spill
from .values import Native


class Crossing(NamedTuple):
    """How to run one node on the host."""

    #: What goes on the channel, and last the function to call: values, `Build`s or plain objects.
    items: list[Any]
    #: The results that are not the function's own come from a record.
    has_record: bool
    returns_first: bool


class Host(Protocol):
    def __call__(self, origin: Origin, /) -> Crossing: ...


def _lenders(value: Value) -> Iterator[Value]:
    """The same object under wider types. What a crossing has just given is still held as it came."""
    while (node := value.current.node) is not None and node.op in (NARROW, REFINE):
        value = node.inputs[0].current
        yield value


class Boundary:
    def __init__(self, e: Emit, graph: Graph, ownership: Ownership, host: Host) -> None:
        self.e, self._graph, self._ownership, self._host = e, graph, ownership, host
        self._natives = e.natives
        self.landings: list[Landing] = []
        self._raised = e.label()
        #: All the functions of a region number their exits in one list.
        self.exits: list[Exit] = []
        #: Whether a safepoint leaves for better code. A loop does so only at its head.
        self.gives_way = graph.is_call
        #: Each writes code that drops something which Python code could have made stale.
        self.forgetters: list[Callable[[], None]] = []

    def checkpoint(self, node: Node) -> None:
        e = self.e
        e.landing = Landing(node, e.label())
        self.landings.append(e.landing)
        self._release(node)

    @property
    def clock(self) -> Reg:
        """The activation that has the time of the next safepoint."""
        return self.e.activation

    def refuse(self) -> None:
        """Return at once, because an input has another type."""
        self.e.end(f"ret {objects.incref(self.e.object(False))}")

    def depart(self, outcome: Reg) -> None:
        """Return, given what the runtime's `leave` gave."""
        self.e.end(f"ret {outcome}")

    def before_python(self) -> None:
        """A signal handler, another thread or a finalizer is about to run."""

    def safepoint(self) -> None:
        with self.e.when(runtime.call("due", self.clock) | forcing.is_on(), rarely=True):
            if self.gives_way:
                self.e.exit_if_superseded()
            self.before_python()
            spill = self.published(self.e.landing.checkpoint)
            spill.step(Step.SAFEPOINT)
            self.verify(spill)

    def write_exits(self) -> list[Exit]:
        e, exits = self.e, self.exits
        e.start(self._raised)
        self.depart(runtime.call("leave", e.activation, e.null, e.null))
        e.unlocking.begin_exits()
        for landing in self.landings:
            self._land(landing, exits)
        return exits

    def start_activation(self, arguments: Reg) -> None:
        e = self.e
        e.activation.store(arguments, runtime.ARGUMENTS)
        e.activation.store(e.constant(I64, e.slot_count), runtime.SLOT_COUNT)
        for index in range(e.slot_count):
            e.activation.store(e.null, runtime.SLOTS + index * WORD)

    def enter(self) -> None:
        """Unbox the inputs, or refuse them."""
        e, mismatch, matched = self.e, self.e.label(), self.e.label()
        self.start_activation(e.arguments[1])
        e.activation.store(e.constant(F64, 0), runtime.DEADLINE)
        inputs = runtime.argument(e.activation, Argument.INPUTS)
        for position, value in enumerate(self._graph.params):
            ref = objects.list_item(inputs, position).load(PTR)
            self._natives[value] = objects.unbox(ref, value.type, mismatch)
            if value.type == (types.KEPT,):
                self._check_replaceable(ref, mismatch)
        e.jump(matched)
        e.start(mismatch)
        self.refuse()
        e.start(matched)
        for position, value in enumerate(self._graph.params):
            if value in self._ownership.pinned:
                e.inputs[value] = position
            else:
                e.slot(value).store(self._natives[value].ref)
                objects.list_item(inputs, position).store(objects.incref(e.object(None)))

    def _check_replaceable(self, ref: Reg, mismatch: str) -> None:
        """It will live until the region ends, so no one must be able to see it die."""
        e = self.e
        with e.when(~objects.dies_quietly(ref) & ref.ne(e.object(types.UNBOUND_VALUE)), rarely=True):
            if not e.recycles or any(node.host for node in self._graph.body.walk()):
                e.jump(mismatch)
                return
            # This is the result of the cell's last run.
            e.jump_if(objects.class_of(ref).ne(objects.array_class(e)), mismatch)
            e.jump_if(objects.has_watchers(ref) | ~e.frees_quietly(ref), mismatch)

    def _release(self, checkpoint: Node) -> None:
        """Empty the dead slots. A death that could run a finalizer is treated like a crossing."""
        e, dead = self.e, self._ownership.releases[checkpoint]
        noisy = e.variable(BIT, 0) if any(map(may_be_object, dead)) else None
        for value in dead:
            ref, onward = e.slot(value).load(PTR), e.label()
            e.jump_if(ref.eq(0), onward)
            if noisy is not None and may_be_object(value):
                with e.when(objects.is_last_reference(ref)):
                    if any(isinstance(atom, types.Array) for atom in value.type):
                        # This needs no GIL.
                        e.slot(value).store(e.null)
                        e.jump_if_recycled(ref, value.type, onward)
                        e.slot(value).store(ref)
                    noisy.store(noisy.load(BIT) | self._bury(e.slot(value)))
                    e.jump(onward)
                objects.adjust_count(ref, -1)
            else:
                objects.decref(ref)
            e.slot(value).store(e.null)
            e.start(onward)
        if noisy is not None:
            with e.when(noisy.load(BIT), rarely=True):
                self.before_python()
                spill = self.published(checkpoint)
                for value in dead:
                    spill.step(Step.RELEASE, e.slots[value])
                self.verify(spill)

    def _bury(self, slot: Reg) -> Reg:
        """Empty a slot that has the last reference, or else give true. One function keeps the code short."""
        e, name = self.e, f"bury.{self.e.name}"
        if (b := e.module.local(name, BIT, PTR, PTR, PTR)) is not None:
            held, activation, classes = b.arguments
            ref, kept = held.load(PTR), b.label()
            e.jump_if_kept(ref, kept, activation, classes)
            with b.when(~lifetimes.frees_quietly(b, ref, objects.array_class(b)), rarely=True):
                b.end("ret i1 true")
            b.call("Py_DecRef", "void", ref)
            b.start(kept)
            held.store(b.null)
            b.end("ret i1 false")
            b.close()
        return e.call(name, BIT, slot, e.activation, e.husk_classes)

    def published(self, checkpoint: Node) -> Spill:
        spill = self.e.spill()
        for slot in self.e.husks.slots:
            spill.step(Step.RELEASE, slot)
        for row, value in enumerate(checkpoint.inputs[: len(self._graph.written)]):
            spill.push(value)
            spill.step(Step.PUBLISH, row)
        return spill

    def verify(self, spill: Spill) -> None:
        """Python code has run, so check what it could have changed."""
        e = self.e
        for forget in self.forgetters:
            forget()
        spill.step(Step.WATCH)
        live = self._ownership.liveness.before[e.landing.checkpoint]
        for value, native in self._natives.items():
            if value in live:
                spill.check_array(native)
        e.exit_if(spill.call("run", e.activation).eq(0), Reason.CHANGED)

    def recheck(self, node: Node) -> None:
        self.verify(self.e.spill())

    def forget(self, node: Node) -> None:
        e, value = self.e, self._natives[node.inputs[0]]
        for atom in value.type:
            if isinstance(atom, types.Array):
                with e.when(value.holds(atom)):
                    e.exit_if(objects.has_watchers(value.ref))

    def set_place(self, node: Node) -> None:
        e, place, (old, new) = self.e, node.attrs["_place"], node.inputs
        if not writes_through(node) and old is not new:
            self.forget(node)
        if writes_through(node):
            needed = e.constant(BIT, True)
        elif place.is_new and {types.KEPT, types.UNBOUND} & set(old.type):
            # A namespace keeps its names in the order in which they were first stored.
            needed = self._natives[old].ref.eq(e.object(types.UNBOUND_VALUE))
        else:
            return
        e.catch_up()
        if place.kind == "global" and may_be_object(new) and all(map(types.is_object, new.type)):
            self._store_global(self._graph.written.index(place), self._natives[new].ref, needed)
            return
        with e.when(needed, rarely=not writes_through(node)):
            spill = e.spill()
            spill.push(new)
            spill.step(Step.PUBLISH, self._graph.written.index(place))
            e.allocated(spill.call("run", e.activation))

    def _store_global(self, index: int, ref: Reg, needed: Reg) -> None:
        """This is too common to go through the runtime."""
        e = self.e
        row = objects.list_item(runtime.argument(e.activation, Argument.WATCH), 3 * index)
        with e.when(needed & ref.ne(row.load(PTR, 2 * WORD)) & ref.ne(e.object(types.UNBOUND_VALUE))):
            e.allocated(namespace_stores.store(row, ref).select(ref, e.null))

    def cross(self, node: Node) -> None:
        assert node.origin is not None
        e, crossing = self.e, self._host(node.origin)
        spill = self.published(e.landing.checkpoint)
        # Handing over the only reference lets it die when it would in CPython, and lets NumPy reuse it.
        mentions = list(ingredients(crossing.items))
        needed, raised = set(self._ownership.liveness.after[node]), self._raised
        if handled := on_failure(e.landing.checkpoint, len(self._graph.written)):
            needed.update(ingredients(handled.inputs))
            raised = e.label()
            self.landings.append(Landing(handled, e.label(), {(node.origin, Reason.HANDLED): raised}))
        dying = set(mentions) - needed
        dying |= {lender for value in dying for lender in _lenders(value)} - needed
        sole = (v for v in dying if mentions.count(v) == 1 and all(map(types.is_object, v.type)))
        spill.stolen = {value: e.slots[value] for value in sole if value in e.slots}
        # One that is named twice, is only lent, or may be no object, is let go once the stand-in has it.
        shared = [e.slots[v] for v in dying - spill.stolen.keys() if v in e.slots and may_be_object(v)]
        for item in crossing.items[:-1]:
            spill.push(item)
            spill.step(Step.SEND, Argument.CHANNEL)
        spill.push(crossing.items[-1])
        for slot in sorted(shared):
            spill.step(Step.RELEASE, slot)
        result = spill.call("cross", e.activation)
        e.jump_if(result.eq(0), raised, rarely=True)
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

    def _land(self, landing: Landing, exits: list[Exit]) -> None:
        if not landing.approaches:
            return
        e, checkpoint = self.e, landing.checkpoint
        number = e.variable(I64)
        for (origin, reason), label in landing.approaches.items():
            e.start(label)
            own, detail = e.constant(I64, len(exits)), landing.details.get(label)
            number.store(own if detail is None else own | detail.load(I64).op("shl", EXIT_BITS))
            exits.append(Exit(checkpoint, origin, reason))
            e.jump(landing.label)
        e.start(landing.label)
        later = {value: self._natives[value] for value in landing.natives}
        self._natives.update(landing.natives)
        spill = self.published(checkpoint)
        state = checkpoint.inputs[len(self._graph.written) :]
        spill.push(Build(None, [e.make(types.INT, number.load(I64)), *state]))
        spill.step(Step.SEND, Argument.REPORT)
        self.depart(spill.call("leave", e.activation))
        self._natives.update(later)
