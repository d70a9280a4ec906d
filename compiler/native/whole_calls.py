"""Turns the graph of a whole function, or of a loop that has subroutines, into an LLVM module.

A function's region gives its result, or None with a report of exits, or the list of reports itself if an
input has another type. Each recursive function is a further one in the module (see `calling.py`).
"""

from __future__ import annotations

from ..ir import op as ops
from ..ir.context import Body
from ..ir.graph import Graph, Node, Value, ingredients, may_be_object
from ..ir.types import ANY
from ..ops.self_calls import SELF_CALL, carries_object
from ..reasons import NumPyErrors
from . import calling, functools_layout, gil, layout, objects, runtime, thread_limits
from .boundary import Host
from .builder import BIT, I64, PTR, Builder, Module, Reg
from .calling import DISTURBED, GIL_RECORD, REFUSED, UNWOUND, Caller, CallingBoundary, Convention
from .emit import FUEL, REGION, Emit
from .layout import WORD
from .ownership import Ownership
from .region import Translation
from .runtime import Argument
from .spill import Spill, either_words
from .unlocking import call_if_loose
from .values import Native, payload_types


def translate_with_calls(
    graph: Graph, host: Host, numpy_errors: NumPyErrors, tally: bytearray | None = None
) -> Translation:
    """A function that calls itself adds the fuel that it uses to the third word of `tally`."""
    layout.check_python()
    module, conventions, ownership = Module(drafts=True), calling.conventions_of(graph), Ownership(graph)
    outermost: CallingBoundary
    if (own := conventions.get(None)) is not None:
        e = Emit(module, numpy_errors, ownership, own.header)
        outermost = _RecursiveBoundary(e, graph, ownership, host, conventions)
        translation = _RecursiveCall(graph, ownership, outermost).translate()
        is_cached = any(node.op is SELF_CALL and "cached" in node.attrs for node in graph.body.walk())
        assert tally is not None
        _write_entry(module, own, tally, is_cached)
    else:
        edges, translator = (_CallBoundary, _Call) if graph.is_call else (CallingBoundary, Caller)
        outermost = edges(Emit(module, numpy_errors, ownership), graph, ownership, host, conventions)
        translation = translator(graph, ownership, outermost).translate()
    for body, called in graph.subroutines.items():
        ownership = Ownership(called)
        e = Emit(module, numpy_errors, ownership, conventions[body].header)
        boundary = _RecursiveBoundary(e, called, ownership, host, conventions)
        boundary.serve(body, graph, outermost)
        _RecursiveCall(called, ownership, boundary).translate()
    return translation


def _refuse(b: Builder, activation: Reg) -> None:
    b.end(f"ret {objects.incref(runtime.argument(activation, Argument.REPORT))}")


class _CallBoundary(CallingBoundary):
    def refuse(self) -> None:
        _refuse(self.e, self.e.activation)


class _Call(Caller):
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


class _RecursiveBoundary(CallingBoundary):
    convention: Convention

    def __init__(
        self, e: Emit, graph: Graph, ownership: Ownership, host: Host, conventions: calling.Conventions
    ) -> None:
        super().__init__(e, graph, ownership, host, conventions)
        self.shared, self._region, self._writes_back = e.arguments[0], graph, False
        self._subroutine: Body | None = None
        #: Whether Python code has run in this call.
        self.disturbed = e.variable(BIT, 0)

    def serve(self, subroutine: Body, region: Graph, outermost: CallingBoundary) -> None:
        self._subroutine, self._region, self._writes_back = subroutine, region, outermost.has_write_back
        self.exits, self.gives_way = outermost.exits, outermost.gives_way

    @property
    def room(self) -> Reg:
        return self.e.arguments[1]

    def before_python(self) -> None:
        if self._writes_back:
            details = (self.shared.load(PTR, calling.WRITE_BACK + n * WORD) for n in range(3))
            with self.e.when(runtime.call("run", *details).eq(0), rarely=True):
                self.e.call("PyErr_Clear", "void")  # Out of memory. The next exit will try again.

    def enter(self) -> None:
        e, mismatch, matched = self.e, self.e.label(), self.e.label()
        self.start_activation(self.shared.load(PTR, runtime.ARGUMENTS))
        e.fuel.store(e.arguments[2])
        self.convention, e.holders = self.conventions[self._subroutine], self.shared.offset(calling.HOLDERS)
        e.unlocking.begin_recursion(self._graph.body, self.shared.offset(GIL_RECORD), self._subroutine)
        registers, inputs = iter(e.arguments[3:]), runtime.argument(e.activation, Argument.INPUTS)
        for place in self._graph.places:
            value = place.value
            if place.kind == "argument":
                e.natives[value] = calling.gathered(e, value.type, registers)
                continue
            position = e.inputs[value] = self._region.places.index(place)
            ref = objects.list_item(inputs, position).load(PTR)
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
        self.convention.give(e.constant(I64, REFUSED))
        e.start(matched)
        for value in filter(e.slots.__contains__, self._graph.params):
            e.slot(value).store(e.retained(e.natives[value]))

    def depart(self, outcome: Reg) -> None:
        self.e.call("Py_DecRef", "void", outcome)
        self.convention.give(self.e.constant(I64, UNWOUND))

    def verify(self, spill: Spill) -> None:
        self.disturbed.store(self.e.constant(BIT, 1))
        super().verify(spill)


class _RecursiveCall(_Call):
    boundary: _RecursiveBoundary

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
                        boundary.before_python()
                        boundary.disturbed.store(e.constant(BIT, 1))
                objects.decref(ref)
        self._release_others()
        boundary.convention.give(boundary.disturbed.load(BIT).select(DISTURBED, e.fuel.load(I64)), result)


def _write_entry(module: Module, convention: Convention, tally: bytearray, is_cached: bool) -> None:
    """The region of a recursive function, which makes its outermost call."""
    e = Builder(module, *REGION)
    shared, mismatch, failed = calling.new_shared_record(e), e.label(), e.label()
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
    call_if_loose(shared.offset(GIL_RECORD), gil.Routine.HOLD)
    e.jump_if(fuel.eq(REFUSED), mismatch)
    used = e.object(tally).load(PTR, layout.BYTE_ARRAY_DATA).offset(2 * WORD)
    used.store(used.load(I64) + FUEL - e.intrinsic("smax", fuel, e.constant(I64, 0)))
    with e.when(fuel.eq(UNWOUND)):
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
