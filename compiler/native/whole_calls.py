"""Turns the graph of a whole function into an LLVM module.

The region gives the function's result, or None with a report of exits, or the list of reports itself if an
input has another type. A recursive one is a second function that takes and gives unboxed values. An exit
from that unwinds every native frame, and each adds its own report.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import op as ops
from ..ir import types
from ..ir.graph import Graph, Node, Value, ingredients, may_be_object
from ..ir.types import ANY, Type
from ..ops.self_calls import SELF_CALL, carries_object
from ..reasons import NumPyErrors, Reason
from . import functools_layout, gil, layout, objects, runtime, thread_limits
from .boundary import Boundary, Host
from .builder import BIT, BYTE, F64, I64, PTR, Builder, Module, Reg
from .emit import FUEL, REGION, Emit
from .layout import WORD
from .ownership import Ownership
from .region import Translation, Translator, weight_of
from .runtime import Argument
from .spill import Spill, either_words
from .unlocking import call_if_loose
from .values import Native, payload_types

#: What a recursive call gives in place of the fuel that is left: it has exited, it could not start, or it
#: has returned after running Python code.
_UNWOUND, _REFUSED, _DISTURBED = (types.INT64_MIN + n for n in range(3))
#: The region's own activation has no slots, and keeps the C stack's floor in their place.
_FLOOR = runtime.SLOTS
_GIL_RECORD = _FLOOR + WORD


def translate_call(graph: Graph, host: Host, numpy_errors: NumPyErrors, tally: bytearray) -> Translation:
    """A recursion adds the fuel that it uses to the third word of `tally`."""
    layout.check_python()
    call = next((node for node in graph.body.walk() if node.op is SELF_CALL), None)
    ownership = Ownership(graph)
    if call is None:
        e = Emit(Module(drafts=True), numpy_errors, ownership)
        return _Call(graph, ownership, _CallBoundary(e, graph, ownership, host)).translate()
    convention = _Convention(graph, call.output.type)
    e = Emit(Module(drafts=True), numpy_errors, ownership, convention.header)
    boundary = _RecursiveBoundary(e, graph, ownership, host, convention)
    translation = _RecursiveCall(graph, ownership, boundary).translate()
    is_cached = any(node.op is SELF_CALL and "cached" in node.attrs for node in graph.body.walk())
    _write_entry(translation.module, convention, tally, is_cached)
    return translation


def _refuse(b: Builder, activation: Reg) -> None:
    b.end(f"ret {objects.incref(runtime.argument(activation, Argument.REPORT))}")


class _CallBoundary(Boundary):
    def refuse(self) -> None:
        _refuse(self.e, self.e.activation)


class _Call(Translator):
    def write(self, node: Node) -> None:
        if node.op is ops.RETURN and node.target is None:
            self._return(node)
        else:
            super().write(node)

    def _dying(self, node: Node) -> list[Value]:
        """What a return lets go of, in CPython's order: an object dies with its last variable."""
        assert node.origin is not None
        context, lowered = node.origin
        variables = layout.in_clearing_order(lowered.locals)
        order = {v: n for n, v in enumerate(ingredients(context.values[value] for value in variables))}
        return sorted(self.ownership.releases[node], key=lambda value: order.get(value, -1))

    def _return(self, node: Node) -> None:
        e = self.e
        result = e.box(e.natives[node.inputs[0]])
        if self.graph.written:
            with e.when(
                self.boundary.published(e.landing.checkpoint).call("run", e.activation).eq(0), rarely=True
            ):
                objects.decref(result)
                e.end(f"ret {runtime.call('leave', e.activation, e.null, e.null)}")
        for value in self._dying(node):
            e.call("Py_DecRef", "void", e.slot(value).load(PTR))
        self._release_others()
        e.end(f"ret {result}")

    def _release_others(self) -> None:
        e = self.e
        for index in range(len(e.slots), e.slot_count):
            ref = e.activation.load(PTR, runtime.SLOTS + index * WORD)
            with e.when(ref.ne(0)):
                e.call("Py_DecRef", "void", ref)


def _registers(type_: Type) -> list[str]:
    payloads = [part for atom in type_ for part in payload_types(atom)]
    return [PTR] * carries_object(type_) + [BYTE] * (len(type_) > 1) + payloads


def _flattened(value: Native) -> list[Reg]:
    payloads = [part for atom in value.type for part in value.payloads[atom]]
    return [value.ref] * carries_object(value.type) + ([value.tag] if value.tag else []) + payloads


def _gathered(b: Builder, type_: Type, registers: Iterator[Reg]) -> Native:
    ref = next(registers) if carries_object(type_) else b.object(None) if type_ == (types.NONE,) else b.null
    tag = next(registers) if len(type_) > 1 else None
    return Native(
        type_, {atom: tuple(next(registers) for _ in payload_types(atom)) for atom in type_}, ref, tag
    )


class _Convention:
    """A call takes the region's activation, the frames that it may add, fuel, and borrowed arguments.

    It gives what is left of the fuel, and a new reference if its result has an object.
    """

    def __init__(self, graph: Graph, result: Type) -> None:
        self.parameters = [place.value.type for place in graph.places if place.kind == "argument"]
        self.result, self._fields = result, [I64, *_registers(result)]
        self._record = f"{{{', '.join(self._fields)}}}"
        registers = [register for type_ in self.parameters for register in _registers(type_)]
        self.header = "call", f"internal {self._record}", [PTR, I64, I64, *registers]

    def call(self, shared: Reg, room: Reg, fuel: Reg, arguments: list[Native]) -> tuple[Reg, Native]:
        b, registers = shared.builder, [register for value in arguments for register in _flattened(value)]
        record = b.call(Reg(b, PTR, "@call"), self._record, shared, room, fuel, *registers)
        fuel, *rest = (b.compute(kind, f"extractvalue {record}, {n}") for n, kind in enumerate(self._fields))
        return fuel, _gathered(b, self.result, iter(rest))

    def give(self, fuel: Reg, result: Native | None = None) -> None:
        b = fuel.builder
        record = Reg(b, self._record, "undef")
        for position, field in enumerate([fuel, *(_flattened(result) if result else ())]):
            record = b.compute(self._record, f"insertvalue {record}, {field}, {position}")
        b.end(f"ret {record}")


class _RecursiveBoundary(Boundary):
    def __init__(
        self, e: Emit, graph: Graph, ownership: Ownership, host: Host, convention: _Convention
    ) -> None:
        super().__init__(e, graph, ownership, host)
        self.convention = convention
        self.shared, self.room = e.arguments[:2]
        #: Whether Python code has run in this call, and in the one that it made last.
        self.disturbed, self.just_disturbed = e.variable(BIT, 0), e.variable(BIT, 0)

    @property
    def clock(self) -> Reg:
        return self.shared

    def enter(self) -> None:
        e, mismatch, matched = self.e, self.e.label(), self.e.label()
        self.start_activation(self.shared.load(PTR, runtime.ARGUMENTS))
        e.fuel.store(e.arguments[2])
        e.unlocking.begin_recursion(self._graph.body, self.shared.offset(_GIL_RECORD))
        registers, inputs = iter(e.arguments[3:]), runtime.argument(e.activation, Argument.INPUTS)
        for position, place in enumerate(self._graph.places):
            value = place.value
            if place.kind == "argument":
                e.natives[value] = _gathered(e, value.type, registers)
                continue
            e.inputs[value], ref = position, objects.list_item(inputs, position).load(PTR)
            is_settled = (
                place.expected is not None and len(value.type) == 1 and not payload_types(value.type[0])
            )
            e.natives[value] = (
                Native(value.type, {value.type[0]: ()}, ref)
                if is_settled
                else objects.unbox(ref, value.type, mismatch)
            )
        e.jump(matched)
        e.start(mismatch)
        self.convention.give(e.constant(I64, _REFUSED))
        e.start(matched)
        for value in filter(e.slots.__contains__, self._graph.params):
            e.slot(value).store(e.retained(e.natives[value]))

    def depart(self, outcome: Reg) -> None:
        self.e.call("Py_DecRef", "void", outcome)
        self.convention.give(self.e.constant(I64, _UNWOUND))

    def verify(self, spill: Spill) -> None:
        self.disturbed.store(self.e.constant(BIT, 1))
        super().verify(spill)

    def recheck(self, node: Node) -> None:
        with self.e.when(self.just_disturbed.load(BIT), rarely=True):
            super().recheck(node)


class _RecursiveCall(_Call):
    boundary: _RecursiveBoundary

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
        e, boundary, convention = self.e, self.boundary, self.boundary.convention
        room = boundary.room - (1 + sum(1 for _ in node.origin.context.callers()))
        room -= functools_layout.cost_of_a_level()[0] if "cached" in node.attrs else 0
        is_low = e.activation.cast("ptrtoint", I64).compare("ult", boundary.shared.load(I64, _FLOOR))
        e.exit_if((room < 0) | is_low, Reason.DEEP)
        self.burn(weight_of(self.graph.body) // 2)
        arguments = list(map(self._converted, map(e.natives.__getitem__, node.inputs), convention.parameters))
        self._check_arguments(node, arguments)
        boxed = [n for n, type_ in enumerate(convention.parameters) if arguments[n].type != type_]
        for position in boxed:
            arguments[position] = Native((ANY,), {ANY: ()}, e.box(arguments[position]))
        fuel, result = convention.call(boundary.shared, room, e.fuel.load(I64), arguments)
        for position in boxed:
            objects.decref(arguments[position].ref)
        e.fuel.store(fuel)
        boundary.just_disturbed.store(fuel <= _DISTURBED)
        with e.when(fuel <= _DISTURBED, rarely=True):
            e.exit_if(fuel.eq(_UNWOUND), Reason.WAITING)
            e.exit_if(fuel.eq(_REFUSED), Reason.TYPE)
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

    def _return(self, node: Node) -> None:
        e, boundary, type_ = self.e, self.boundary, self.boundary.convention.result
        result = self._converted(e.natives[node.inputs[0]], type_)
        if result.type != type_:
            result = Native(type_, {ANY: ()}, e.box(result))
        elif carries_object(type_):
            e.retained(result)
        for value in self._dying(node):
            ref = e.slot(value).load(PTR)
            with e.when(ref.ne(0)):
                if may_be_object(value):
                    with e.when(objects.is_last_reference(ref)), e.when(~e.frees_quietly(ref), rarely=True):
                        boundary.disturbed.store(e.constant(BIT, 1))
                objects.decref(ref)
        self._release_others()
        boundary.convention.give(boundary.disturbed.load(BIT).select(_DISTURBED, e.fuel.load(I64)), result)


def _write_entry(module: Module, convention: _Convention, tally: bytearray, is_cached: bool) -> None:
    """The region of a recursive function, which makes its outermost call."""
    e = Builder(module, *REGION)
    shared, mismatch, failed = (
        e.variable(I64, count=_GIL_RECORD // WORD + gil.RECORD_WORDS),
        e.label(),
        e.label(),
    )
    gil.start_record(shared.offset(_GIL_RECORD))
    shared.store(e.arguments[1], runtime.ARGUMENTS)
    shared.store(e.constant(F64, 0), runtime.DEADLINE)
    shared.store(thread_limits.stack_floor(e), _FLOOR)
    inputs = runtime.argument(shared, Argument.INPUTS)
    arguments = [
        objects.unbox(objects.list_item(inputs, position).load(PTR), type_, mismatch)
        for position, type_ in enumerate(convention.parameters)
    ]
    room = thread_limits.calls_to_spare(e) - 1
    if is_cached and (cost := functools_layout.cost_of_a_level()[1]):
        in_c = thread_limits.calls_to_spare(e, functools_layout.C_CALLS_AFTER)
        room = e.intrinsic("smin", room, in_c.op("sdiv", cost) - thread_limits.HEADROOM)
    fuel, result = convention.call(shared, room, e.constant(I64, FUEL), arguments)
    call_if_loose(shared.offset(_GIL_RECORD), gil.Routine.HOLD)
    e.jump_if(fuel.eq(_REFUSED), mismatch)
    used = e.object(tally).load(PTR, layout.BYTE_ARRAY_DATA).offset(2 * WORD)
    used.store(used.load(I64) + FUEL - e.intrinsic("smax", fuel, e.constant(I64, 0)))
    with e.when(fuel.eq(_UNWOUND)):
        e.jump_if(e.call("PyErr_Occurred", PTR).ne(0), failed)
        e.end(f"ret {objects.incref(e.object(None))}")
    if carries_object(result.type):
        with e.when(result.ref.ne(0)):
            e.end(f"ret {result.ref}")
    ref, *recipe = either_words(result)
    with e.when(ref.ne(0)):
        e.end(f"ret {objects.incref(ref)}")
    e.end(f"ret {runtime.call('box', *recipe)}")
    e.start(failed)
    e.end("ret ptr null")
    e.start(mismatch)
    _refuse(e, shared)
    e.close()
