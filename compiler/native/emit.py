"""What an op's native form is written against: its guards, objects and slots."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CellType
from typing import Any, NamedTuple, Protocol

from ..ir import types
from ..ir.graph import VARIES, Node, Origin, Value
from ..ir.op import Build, Form
from ..ir.types import Array, Atom, Number, Type
from ..reasons import NumPyErrors, Reason
from . import forcing, layout, lifetimes, objects, runtime, spares
from .builder import BYTE, I32, I64, PTR, Module, Reg
from .code_generator import SUPERSEDED
from .forms import FormWriter
from .layout import CELL_CONTENTS, WORD
from .ownership import Ownership
from .searches import Searches
from .spill import Spill, either_words
from .unlocking import Unlocking
from .values import Merge, Native

_MAKERS: dict[Type, str] = {(types.INT,): "PyLong_FromLongLong", (types.FLOAT,): "PyFloat_FromDouble"}


#: Nodes run between two looks at the clock: about 0.1 ms of arithmetic.
FUEL = 200_000
FILTER_WORDS = 16

#: A function's name, result and parameters. A region's are those of a builtin.
Header = tuple[str, str, Sequence[str]]
REGION: Header = "region", PTR, (PTR, PTR, I64)


#: The bits of an exit's number. Above them lies its detail.
EXIT_BITS = 32


class Backlog(Protocol):
    """The new arrays whose elements have yet to be computed."""

    def holds(self, value: Value) -> bool: ...

    def compute(self) -> None: ...


class Forwarder(Protocol):
    """The elements that the present loop keeps in registers."""

    def load(self, node: Node, address: Reg, element: Number) -> tuple[Reg, ...]: ...

    def note_store(self, node: Node, address: Reg, parts: tuple[Reg, ...]) -> None: ...


class Exit(NamedTuple):
    checkpoint: Node
    #: The node whose guard failed.
    origin: Origin
    reason: Reason


@dataclass
class Landing:
    """The block, shared by the guards that follow a checkpoint, that leaves the region there."""

    checkpoint: Node
    label: str
    #: For each way of leaving, the block that records its number.
    approaches: dict[tuple[Origin, Reason], str] = field(default_factory=dict)
    #: The values that had other registers here than they have later on.
    natives: dict[Value, Native] = field(default_factory=dict)
    #: For some approaches, the variable with a number that goes above the exit's own.
    details: dict[str, Reg] = field(default_factory=dict)


class Emit(FormWriter):
    """Writes one region's function."""

    landing: Landing
    #: If not, a view or a new array is only memory, even where the graph would have its object.
    makes_objects = True

    def __init__(
        self, module: Module, numpy_errors: NumPyErrors, ownership: Ownership, header: Header = REGION
    ) -> None:
        super().__init__(module, *header)
        self.name = header[0]
        self.numpy_errors = numpy_errors
        self.natives: dict[Value, Native] = {}
        self.slots, self._homes, self.recycles = ownership.slots, ownership.homes, ownership.recycles
        self.husks, self._first_spare = ownership.husks, ownership.husks.slots.stop
        self.slot_count = self._first_spare + (spares.SPARES + spares.SCRATCH) * self.recycles
        self.inputs: dict[Value, int] = {}
        self._liveness = ownership.liveness
        self.activation = Reg(self, PTR, "%activation")
        #: What is left of the work that may be done before the next look at the clock.
        self.fuel = self.variable(I64, FUEL)
        #: For each kind of husk, its class, once an instance of that has been made.
        self.husk_classes = self.row_of([self.constant(I64, 0)] * max(len(self.husks.kinds), 1))
        #: A filter on the addresses of the dicts that hold places. At first it lets all through.
        self.holders = self.row_of([self.constant(I64, -1)] * FILTER_WORDS)
        self._words = Reg(self, PTR, "%words")
        self._spills: list[Spill] = []
        #: While an arm runs whether or not it is taken: whether it is taken.
        self.taken: Reg | None = None
        self._unchecked = {}
        self._catch: str | None = None
        #: The elements of tiny arrays as they were last stored, until memory may have changed.
        self.remembered: dict[tuple[str, ...], list[tuple[Reg, ...]]] = {}
        self.searches = Searches()
        self.backlog: Backlog | None = None
        self._workspaces: dict[str, int] = {}
        self.unlocking = Unlocking(self)
        self.forwarding: Forwarder | None = None

    def load_element(self, address: Reg, element: Number) -> tuple[Reg, ...]:
        if self.forwarding is None:
            return super().load_element(address, element)
        return self.forwarding.load(self.node, address, element)

    def store_element(self, address: Reg, parts: tuple[Reg, ...]) -> None:
        super().store_element(address, parts)
        if self.forwarding is not None:
            self.forwarding.note_store(self.node, address, parts)

    def call(self, callee: str | Reg, result: str, *arguments: Reg, **details: Any) -> Reg:
        self.unlocking.before_call(callee if isinstance(callee, str) else callee.name[1:])
        return super().call(callee, result, *arguments, **details)

    def before_counting(self, ref: Reg) -> None:
        self.unlocking.before_counting(ref)

    def workspace(self, name: str, words: int) -> Reg:
        """Stack memory that all who ask for this name share."""
        self._workspaces[name] = max(self._workspaces.get(name, 0), words)
        return Reg(self, PTR, f"%{name}")

    def add_slot(self) -> int:
        """Before the region starts: the offset of a reference that it gives up when it ends."""
        self.slot_count += 1
        return runtime.SLOTS + (self.slot_count - 1) * WORD

    def lasting_bytes(self, slot: int, size: int) -> Reg:
        """Memory that such a slot comes to own."""
        made = self.call("PyBytes_FromStringAndSize", PTR, self.null, self.constant(I64, size))
        self.activation.store(self.allocated(made), slot)
        return made.offset(layout.BYTES_DATA)

    def array_memory(
        self, atom: Array, shape: Sequence[Reg], slot: Callable[[], Reg], zeroed: bool
    ) -> tuple[Reg, Reg]:
        """A new array's object, which the empty slot comes to own, and its elements."""
        layout.check_numpy()
        dtype, itemsize = objects.dtype_object(self, atom.element), atom.element.itemsize
        ref = self.allocated(spares.allocate(self.spares, dtype, itemsize, shape, atom.transposed, zeroed))
        slot().store(ref)
        return ref, ref.load(PTR, layout.ARRAY_DATA)

    def close(self) -> None:
        self._allocations.insert(
            0, f"  %activation = alloca i64, i32 {runtime.SLOTS // WORD + self.slot_count}"
        )
        self._allocations += [
            f"  %{name} = alloca i64, i32 {n}, align 64" for name, n in self._workspaces.items()
        ]
        self._allocations.append(
            f"  %words = alloca i64, i32 {max((spill.word_count for spill in self._spills), default=0)}"
        )
        super().close()

    def exit_label(self, reason: Reason, node: Node | None = None) -> str:
        if self._catch is not None:
            return self._catch
        origin = (node or self.node).origin
        assert origin is not None
        return self.landing.approaches.setdefault((origin, reason), self.label())

    def exit_if(self, condition: Reg, reason: Reason = Reason.UNUSUAL) -> None:
        """Leave the region. The interpreter then does this op, and raises or warns as CPython does."""
        self.exit_if_forced()
        self.jump_if(
            condition if self.taken is None else condition & self.taken, self.exit_label(reason), rarely=True
        )

    def exit_with(self, reason: Reason, detail: Reg) -> None:
        label = self.exit_label(reason)
        self.landing.details.setdefault(label, self.variable(I64)).store(detail)
        self.jump(label)

    @contextmanager
    def catching_exits(self) -> Iterator[None]:
        """A guard that fails in the block only skips the rest of it."""
        self._catch = end = self.label()
        with self._on_one_path():
            yield
        self._catch = None
        self.start(end)

    def exit_if_forced(self) -> None:
        if forcing.is_on():
            self.jump_if(forcing.is_due(self), self.exit_label(Reason.FORCED))

    def exit_if_superseded(self) -> None:
        self.exit_if(Reg(self, PTR, f"@{SUPERSEDED}").load(BYTE).ne(0), Reason.SUPERSEDED)

    def settle_flags(self) -> None:
        """Make the checks that were put off, before a result can be stored or can steer a branch."""
        for result, node in self._unchecked.values():
            self.jump_if(result.is_not_finite(), self.exit_label(Reason.NOT_FINITE, node), rarely=True)
        self._unchecked.clear()

    def catch_up(self) -> None:
        """Do all that was put off. Every path must pass here, so never call it under a condition."""
        if self.backlog is not None:
            self.backlog.compute()
        self.settle_flags()

    def spend(self, work: Reg) -> None:
        """Count the elements of a large array towards the next safepoint."""
        self.fuel.store(self.fuel.load(I64) - work)

    @contextmanager
    def when(self, condition: Reg, rarely: bool = False) -> Iterator[None]:
        with super().when(condition, rarely), self._on_one_path():
            yield

    @contextmanager
    def _on_one_path(self) -> Iterator[None]:
        outer, self._unchecked, earlier = self._unchecked, {}, dict(self.remembered)
        with self.searches.on_one_path():
            yield
        if self.reachable:
            self.settle_flags()
        self._unchecked = outer
        self.remembered = {key: held for key, held in earlier.items() if self.remembered.get(key) is held}

    def unbox(self, ref: Reg, type_: Type | None = None) -> Native:
        """Read an object as the result's type, or leave the region."""
        return objects.unbox(ref, type_ or self.results[0], self.exit_label(Reason.TYPE))

    def box(self, value: Native) -> Reg:
        """A new reference to the value as an object."""
        if value.constant is not VARIES:
            return objects.incref(self.object(value.constant))
        ref, *recipe = either_words(value)
        if recipe[0].name == "null":
            return objects.incref(ref)
        if ref.name == "null":
            return self._new_number(value, recipe)
        made = self.variable(PTR, ref)
        with self.when(ref.ne(0)):
            objects.incref(ref)
        with self.when(ref.eq(0)):
            made.store(self._new_number(value, recipe))
        return made.load(PTR)

    def _new_number(self, value: Native, recipe: list[Reg]) -> Reg:
        def new() -> Reg:
            maker = _MAKERS.get(value.type)
            made = self.call(maker, PTR, value.value) if maker else runtime.call("box", *recipe)
            return self.allocated(made)

        if value.type != (types.INT,) or (shared := objects.shared_int(value.value)) is None:
            return new()
        is_shared, ref = shared
        boxed = self.variable(PTR, ref)
        with self.when(is_shared):
            objects.incref(ref)
        with self.when(~is_shared):
            boxed.store(new())
        return boxed.load(PTR)

    def allocated(self, ref: Reg) -> Reg:
        """Leave the region if a call that has no other effect failed. The interpreter repeats it."""
        with self.when(ref.eq(0), rarely=True):
            self.call("PyErr_Clear", "void")
            self.jump(self.exit_label(Reason.UNUSUAL))
        return ref

    def frees_quietly(self, ref: Reg) -> Reg:
        """Whether dropping the last reference to the object is sure to run no Python code."""
        return lifetimes.frees_quietly(self, ref, objects.array_class(self))

    def is_last_use(self, value: Value) -> bool:
        """Whether it has a slot, and neither a later node nor a later checkpoint needs it."""
        return value in self.slots and value not in self._liveness.after[self.node]

    def slot(self, value: Value) -> Reg:
        return self.activation.offset(runtime.SLOTS + self.slots[value] * WORD)

    @property
    def spares(self) -> Reg:
        """The slots of the dead arrays that wait to be reused, then those of the scratch arrays."""
        return self._spares_in(self.activation)

    def _spares_in(self, activation: Reg) -> Reg:
        return activation.offset(runtime.SLOTS + self._first_spare * WORD)

    def jump_if_recycled(self, ref: Reg, type_: Type, label: str) -> None:
        """Give up a reference to an array, instance or set by keeping it for reuse, if it is the last."""
        if self.may_recycle(type_):
            with self.when(objects.is_last_reference(ref)):
                self.jump_if_kept(ref, label, self.activation, self.husk_classes)

    def may_recycle(self, type_: Type) -> bool:
        has_arrays = self.recycles and any(isinstance(atom, types.Array) for atom in type_)
        return has_arrays or self.husks.may_keep(type_)

    def jump_if_kept(self, last: Reg, label: str, activation: Reg, husk_classes: Reg) -> None:
        if self.recycles:
            last.builder.jump_if(spares.recycle(self._spares_in(activation), last), label)
        if self.husks.slots:
            last.builder.jump_if(self.husks.keep(last, activation, husk_classes), label)

    def retained(self, value: Native) -> Reg:
        """A new reference to the value's object, or null if it has none."""
        if value.ref.name != "null":
            with self.when(value.ref.ne(0)):
                objects.incref(value.ref)
        return value.ref

    def own(self, ref: Reg) -> Reg:
        """Take over a new reference, which is this node's result."""
        self.slot(self.node.output).store(ref)
        return ref

    def spill(self) -> Spill:
        self._spills.append(Spill(self, self._words, self.natives.__getitem__, self.inputs, self._homes))
        return self._spills[-1]

    def build(self, recipe: Build) -> Reg:
        """Make this node's result. Displays are common enough to be worth their own code."""
        is_list = recipe.function is list
        function, items = recipe.arguments[0] if is_list else recipe
        if function is None and len(items) <= types.MAX_TUPLE:
            count = self.constant(I64, len(items))
            made = self.new_container(
                lambda: self.call("PyList_New" if is_list else "PyTuple_New", PTR, count)
            )
            for position, item in enumerate(items):
                ref = self.box(self.natives[item.current])
                (objects.list_item if is_list else objects.tuple_item)(made, position).store(ref)
            return made
        if function is CellType:
            cell = self.new_container(lambda: self.call("PyCell_New", PTR, self.null))
            for item in items:
                cell.store(self.box(self.natives[item.current]), CELL_CONTENTS)
            return cell
        spill = self.spill()
        spill.push(recipe)
        return self.new_container(lambda: spill.call("run", self.activation))

    def new_container(self, allocate: Callable[[], Reg]) -> Reg:
        """Own what `allocate` gives."""
        return self.own(self.allocated(self.without_collection(allocate)))

    def without_collection(self, allocate: Callable[[], Reg]) -> Reg:
        """Before 3.12 making a container could start a collection, and so run finalizers."""
        if sys.version_info >= (3, 12):
            return allocate()
        was_enabled = self.call("PyGC_Disable", I32)
        made = allocate()
        with self.when(was_enabled.ne(0)):
            self.call("PyGC_Enable", I32)
        return made

    def _dispatch_unions(
        self, forms: dict[tuple[Atom, ...], Form], operands: Sequence[Native], results: list[Type]
    ) -> list[Native]:
        merges, done = [Merge(self, type_) for type_ in results], self.label()
        backlog, self.backlog = self.backlog, None
        for chosen in self._cases(operands):
            if (form := forms.get(tuple(operand.atom for operand in chosen))) is None:
                self.jump(self.exit_label(Reason.UNUSUAL))
                continue
            with self._on_one_path():
                for merge, value in zip(merges, self.write_form(form, chosen), strict=False):
                    merge.put(value)
                self.catch_up()
            self.backlog = None
            self.jump(done)
        self.start(done)
        self.backlog = backlog
        return [merge.get() for merge in merges]

    def _cases(self, operands: Sequence[Native]) -> Iterator[list[Native]]:
        """Start a block for each combination of atoms, and give the operands as they are in it."""
        if not operands:
            yield []
            return
        first, *rest = operands
        if first.tag is None:
            yield from ([first, *others] for others in self._cases(rest))
            return
        labels = [self.label() for _ in first.type]
        self.switch(first.tag, labels)
        for atom, label in zip(first.type, labels, strict=True):
            self.start(label)
            yield from ([first.narrowed(atom), *others] for others in self._cases(rest))
