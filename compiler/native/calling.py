"""How one native function of a region calls a recursive one: itself again, or a subroutine.

They pass unboxed values. An exit unwinds every native frame, and each adds its own report.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import types
from ..ir.context import Body
from ..ir.graph import Graph, Node
from ..ir.types import ANY, Type
from ..ops.self_calls import SELF_CALL, carries_object
from ..reasons import Reason
from . import functools_layout, gil, objects, runtime, thread_limits
from .boundary import Boundary, Host
from .builder import BIT, BYTE, F64, I64, PTR, Builder, Reg
from .emit import FILTER_WORDS, Emit
from .layout import WORD
from .ownership import Ownership
from .region import Translator, weight_of
from .unlocking import call_if_loose
from .values import Native, payload_types

#: What a recursive call gives in place of the fuel that is left: it has exited, it could not start, or it
#: has returned after running Python code.
UNWOUND, REFUSED, DISTURBED = (types.INT64_MIN + n for n in range(3))
#: The record that all calls share starts as an activation does. In place of slots it has the C stack's floor,
#: the arguments of the runtime's `run` that write back the outermost function's globals, and `Emit.holders`.
FLOOR = runtime.SLOTS
WRITE_BACK = FLOOR + WORD
HOLDERS = WRITE_BACK + 3 * WORD
GIL_RECORD = HOLDERS + FILTER_WORDS * WORD


def new_shared_record(b: Builder) -> Reg:
    shared = b.variable(I64, count=GIL_RECORD // WORD + gil.RECORD_WORDS)
    gil.start_record(shared.offset(GIL_RECORD))
    shared.store(b.arguments[1], runtime.ARGUMENTS)
    shared.store(b.constant(F64, 0), runtime.DEADLINE)
    shared.store(thread_limits.stack_floor(b), FLOOR)
    b.fill_bytes(shared.offset(HOLDERS), b.constant(BYTE, -1), b.constant(I64, FILTER_WORDS * WORD))
    return shared


def _registers(type_: Type) -> list[str]:
    payloads = [part for atom in type_ for part in payload_types(atom)]
    return [PTR] * carries_object(type_) + [BYTE] * (len(type_) > 1) + payloads


def _flattened(value: Native) -> list[Reg]:
    payloads = [part for atom in value.type for part in value.payloads[atom]]
    return [value.ref] * carries_object(value.type) + ([value.tag] if value.tag else []) + payloads


def gathered(b: Builder, type_: Type, registers: Iterator[Reg]) -> Native:
    ref = next(registers) if carries_object(type_) else b.object(None) if type_ == (types.NONE,) else b.null
    tag = next(registers) if len(type_) > 1 else None
    return Native(
        type_, {atom: tuple(next(registers) for _ in payload_types(atom)) for atom in type_}, ref, tag
    )


class Convention:
    """A call takes the shared record, the frames that it may add, fuel, and borrowed arguments.

    It gives what is left of the fuel, and a new reference if its result has an object.
    """

    def __init__(self, graph: Graph, result: Type, name: str) -> None:
        self.parameters = [place.value.type for place in graph.places if place.kind == "argument"]
        self.result, self._fields = result, [I64, *_registers(result)]
        self._record = f"{{{', '.join(self._fields)}}}"
        registers = [register for type_ in self.parameters for register in _registers(type_)]
        self.weight = weight_of(graph.body)
        self.header = name, f"internal {self._record}", [PTR, I64, I64, *registers]

    def call(self, shared: Reg, room: Reg, fuel: Reg, arguments: list[Native]) -> tuple[Reg, Native]:
        b, registers = shared.builder, [register for value in arguments for register in _flattened(value)]
        record = b.call(Reg(b, PTR, f"@{self.header[0]}"), self._record, shared, room, fuel, *registers)
        fuel, *rest = (b.compute(kind, f"extractvalue {record}, {n}") for n, kind in enumerate(self._fields))
        return fuel, gathered(b, self.result, iter(rest))

    def give(self, fuel: Reg, result: Native | None = None) -> None:
        b = fuel.builder
        record = Reg(b, self._record, "undef")
        for position, field in enumerate([fuel, *(_flattened(result) if result else ())]):
            record = b.compute(self._record, f"insertvalue {record}, {field}, {position}")
        b.end(f"ret {record}")


#: By subroutine; under None, that of the region's own function if it calls itself.
Conventions = dict[Body | None, Convention]


def conventions_of(graph: Graph) -> Conventions:
    results = {node.attrs.get("_body"): node.output.type for node in graph.walk_all() if node.op is SELF_CALL}
    return {
        body: Convention(graph if body is None else graph.subroutines[body], result, f"call.{number}")
        for number, (body, result) in enumerate(results.items())
    }


class CallingBoundary(Boundary):
    """That of the outermost function, which has the shared record if it makes calls."""

    shared: Reg

    def __init__(
        self, e: Emit, graph: Graph, ownership: Ownership, host: Host, conventions: Conventions
    ) -> None:
        super().__init__(e, graph, ownership, host)
        self.conventions = conventions
        #: The convention by which this function is called, if it is recursive.
        self.convention: Convention | None = None
        #: Whether Python code has run in the call that it made last.
        self.just_disturbed = e.variable(BIT, 0)

    @property
    def clock(self) -> Reg:
        return self.shared if self.conventions else super().clock

    @property
    def room(self) -> Reg:
        """The frames that calls may add. A crossing may have changed the limit."""
        return thread_limits.calls_to_spare(self.e) - 1

    @property
    def has_write_back(self) -> bool:
        return bool(self._graph.written or self.e.husks.slots)

    def enter(self) -> None:
        if self.conventions:
            self.shared = new_shared_record(self.e)
            self.e.holders = self.shared.offset(HOLDERS)
        super().enter()

    def before_call(self) -> None:
        """Leave the callee the means to write this function's globals back, should Python code run."""
        if self.has_write_back:
            program = self.published(self.e.landing.checkpoint).program
            for position, word in enumerate((self.e.activation, *program)):
                self.shared.store(word, WRITE_BACK + position * WORD)

    def recheck(self, node: Node) -> None:
        if "_if_disturbed" not in node.attrs:
            return super().recheck(node)
        with self.e.when(self.just_disturbed.load(BIT), rarely=True):
            return super().recheck(node)


class Caller(Translator):
    boundary: CallingBoundary

    def write(self, node: Node) -> None:
        if node.op is SELF_CALL:
            self._call(node)
        else:
            super().write(node)

    def _converted(self, value: Native, type_: Type) -> Native:
        """The value as a member of `type_`. As `Any` it may need boxing first."""
        if type_ == (ANY,):
            return value
        return self.e.unbox(value.ref, type_) if value.type == (ANY,) else value.widened(type_)

    def _call(self, node: Node) -> None:
        assert node.origin is not None
        e, boundary = self.e, self.boundary
        convention = boundary.conventions[node.attrs.get("_body")]
        levels = (node.origin, *node.origin.context.callers())
        room = boundary.room - sum(1 + level.context.body.graph.scope.consumer_frames for level in levels)
        room -= functools_layout.cost_of_a_level()[0] if "cached" in node.attrs else 0
        is_low = e.activation.cast("ptrtoint", I64).compare("ult", boundary.shared.load(I64, FLOOR))
        e.exit_if((room < 0) | is_low, Reason.DEEP)
        self.burn(convention.weight // 2)
        arguments = list(map(self._converted, map(e.natives.__getitem__, node.inputs), convention.parameters))
        if "_body" not in node.attrs:
            self._check_arguments(node, arguments)
        boxed = [n for n, type_ in enumerate(convention.parameters) if arguments[n].type != type_]
        for position in boxed:
            arguments[position] = Native((ANY,), {ANY: ()}, e.box(arguments[position]))
        boundary.before_call()
        fuel, result = convention.call(boundary.shared, room, e.fuel.load(I64), arguments)
        if convention is not boundary.convention:
            call_if_loose(boundary.shared.offset(GIL_RECORD), gil.Routine.HOLD)
        for position in boxed:
            objects.decref(arguments[position].ref)
        e.fuel.store(fuel)
        boundary.just_disturbed.store(fuel <= DISTURBED)
        with e.when(fuel <= DISTURBED, rarely=True):
            # These are no guards for a test to force: a call that has returned must not be repeated.
            e.jump_if(fuel.eq(UNWOUND), e.exit_label(Reason.WAITING))
            e.jump_if(fuel.eq(REFUSED), e.exit_label(Reason.TYPE))
            e.fuel.store(e.constant(I64, 0))
        if node.output in e.slots:
            e.own(result.ref)
        e.natives[node.output] = result

    def _check_arguments(self, node: Node, arguments: list[Native]) -> None:
        """Where the graph was linked through an argument, a deeper call must be given the same object."""
        e, places = self.e, self.graph.places
        for place, operand, value in zip(places, node.inputs, arguments, strict=False):
            is_linked = place.expected is not None or any(other.parent is place for other in places)
            if is_linked and operand is not place.value:
                own = e.natives[place.value]
                if carries_object(own.type):
                    e.exit_if(value.ref.ne(own.ref) | own.ref.eq(0))
                elif own.parts:
                    e.exit_if(value.value.ne(own.value))
