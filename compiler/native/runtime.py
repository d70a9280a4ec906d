"""The native routines that all regions share. They box what an exit or a crossing hands over.

A region spills raw words and names a *program*, which says what the words mean. That keeps each
exit down to a few stores, and finishes before any Python code, so any signal handler, can run.
"""

from __future__ import annotations

import ctypes
import enum
import time
from collections.abc import Callable

from ..ir.types import UNBOUND_VALUE
from . import layout, objects
from .builder import BIT, F64, I32, I64, PTR, Builder, Module, Reg
from .layout import WORD

SECONDS_BETWEEN_SAFEPOINTS = 0.004
#: What native code goes by. It is lowered while the background thread keeps needing the GIL.
SAFEPOINT_PAUSE = ctypes.c_double(SECONDS_BETWEEN_SAFEPOINTS)


class Argument(enum.IntEnum):
    """What a region is called with."""

    CHANNEL = 0  # The list from which stand-in frames take their operands.
    RECORDS = 1  # The list on which they leave extra results.
    REPORT = 2  # An exit appends its number and the state.
    INPUTS = 3  # The values of the graph's parameters.
    WATCH = 4  # Rows of (holder, key, expected object), the written places first.
    OBJECTS = 5  # A tuple of `Module.objects`.
    SAFEPOINT = 6  # Called every few milliseconds; a true result makes the region exit.


#: A region's activation record. Each slot is null or owns one reference.
ARGUMENTS, DEADLINE, SLOT_COUNT, SLOTS = (n * WORD for n in range(4))


class Step(enum.IntEnum):
    """A program is its stack depth, then (step, operand) pairs."""

    CONSTANT = 0  # Push objects[operand].
    INPUT = 1  # Push inputs[operand].
    OBJECT = 2  # Push the object in the next word.
    STEAL = 3  # Push the reference that a slot owns, and empty the slot.
    NUMBER = 4  # Push the next word as an instance of objects[operand].
    OPTIONAL = 5  # The next words are an object or else null, then bits as for NUMBER.
    EITHER = 6  # The next words are an object or else null, then a class and two words of bits.
    TUPLE = 7  # Replace that many items with a tuple of them.
    CALL = 8  # Replace a function and that many arguments with the result.
    PUBLISH = 9  # Pop into the place of that watch row.
    SEND = 10  # Pop onto the list that is that argument.
    RELEASE = 11  # Empty a slot.
    ARRAY = 12  # Fail unless the next words still describe an array of that rank.
    WATCH = 13  # Fail unless every watch row holds.
    SAFEPOINT = 14  # Call the safepoint; fail if it objects or raises.
    KEEP = 15  # Put the top item in a slot too.
    RECALL = 16  # Push what a slot holds.
    END = 17  # Return the top item, or True if there is none; null after a failure.


def call(name: str, *arguments: Reg) -> Reg:
    _, result, _ = _ROUTINES[name]
    return arguments[0].builder.call(f"cellgraph.{name}", result, *arguments, traits="noinline")


def argument(activation: Reg, which: Reg | int) -> Reg:
    return activation.load(PTR, ARGUMENTS).load(PTR, which * WORD)


def build() -> Module:
    module = Module(effort=0)
    module.exports = EXPORTS
    for name, (write, result, parameters) in _ROUTINES.items():
        module.define(f"cellgraph.{name}", result, parameters, write)
    return module


def _incref(ref: Reg) -> Reg:
    ref.builder.call("Py_IncRef", "void", ref)
    return ref


def _decref(ref: Reg) -> None:
    ref.builder.call("Py_DecRef", "void", ref)


def _box(b: Builder, cls: Reg, low: Reg, high: Reg) -> None:
    with b.when(cls.eq(b.object(int))):
        b.end(f"ret {b.call('PyLong_FromLongLong', PTR, low)}")
    with b.when(cls.eq(b.object(float))):
        b.end(f"ret {b.call('PyFloat_FromDouble', PTR, low.cast('bitcast', F64))}")
    made = b.call(cls.load(PTR, layout.TYPE_ALLOCATE), PTR, cls, b.constant(I64, 0))
    with b.when(made.ne(0)):
        made.store(low, layout.PAYLOAD)
        with b.when(cls.load(I64, layout.TYPE_BASIC_SIZE) > layout.PAYLOAD + WORD):
            made.store(high, layout.PAYLOAD + WORD)
    b.end(f"ret {made}")


def _watched(b: Builder, row: Reg) -> None:
    """What a watch row's holder has now: under a name, at an offset, or in a context variable."""
    holder, key = row.load(PTR), row.load(PTR, WORD)
    found, done = b.variable(PTR), b.label()
    with b.when(objects.class_of(key).eq(b.object(str))):
        found.store(b.call("PyDict_GetItem", PTR, holder, key))
        b.jump(done)
    with b.when(key.eq(b.object(None))):
        b.call("PyContextVar_Get", I32, holder, b.null, found)
        _decref(found.load(PTR))
        b.jump(done)
    found.store(holder.load(PTR, b.call("PyLong_AsLongLong", I64, key)))
    b.start(done)
    value = found.load(PTR)
    b.end(f"ret {value.eq(0).select(b.object(UNBOUND_VALUE), value)}")


class _Machine:
    """Writes the interpreter of programs, one method for each step."""

    def __init__(self, b: Builder, activation: Reg, program: Reg, words: Reg) -> None:
        self.b, self.activation = b, activation
        self.bottom = b.compute(PTR, f"alloca ptr, {program.load(I64)}")
        self.top, self.words = b.variable(PTR, self.bottom), b.variable(PTR, words)
        self.failed = b.variable(BIT, 0)
        self.made, self.push_made = b.variable(PTR), b.label()

    def advance(self, pointer: Reg, count: Reg | int) -> Reg:
        address = pointer.load(PTR)
        pointer.store(address.offset(count * WORD))
        return address

    def pop(self, count: Reg | int = 1) -> Reg:
        self.advance(self.top, -count)
        return self.top.load(PTR)

    def push(self, ref: Reg) -> None:
        self.made.store(ref)
        self.b.jump(self.push_made)

    def fail_if(self, condition: Reg) -> None:
        self.failed.store(self.failed.load(BIT) | condition)

    def take_from_slot(self, index: Reg) -> Reg:
        address = self.activation.offset(index * WORD + SLOTS)
        ref = address.load(PTR)
        address.store(self.b.null)
        return ref

    def table(self, index: Reg) -> Reg:
        return objects.tuple_item(argument(self.activation, Argument.OBJECTS), index).load(PTR)

    def row(self, index: Reg) -> Reg:
        return objects.list_item(argument(self.activation, Argument.WATCH), index)

    def constant(self, index: Reg) -> None:
        self.push(_incref(self.table(index)))

    def input(self, index: Reg) -> None:
        self.push(_incref(objects.list_item(argument(self.activation, Argument.INPUTS), index).load(PTR)))

    def object(self, _: Reg) -> None:
        self.push(_incref(self.advance(self.words, 1).load(PTR)))

    def steal(self, index: Reg) -> None:
        self.push(self.take_from_slot(index))

    def number(self, index: Reg) -> None:
        bits = self.advance(self.words, 1).load(I64)
        self.push(call("box", self.table(index), bits, bits))

    def optional(self, index: Reg) -> None:
        ref = self.advance(self.words, 1).load(PTR)
        with self.b.when(ref.ne(0)):
            self.advance(self.words, 1)
            self.push(_incref(ref))
        self.number(index)

    def either(self, _: Reg) -> None:
        words = self.advance(self.words, 4)
        with self.b.when(words.load(PTR).ne(0)):
            self.push(_incref(words.load(PTR)))
        self.push(call("box", words.load(PTR, WORD), words.load(I64, 2 * WORD), words.load(I64, 3 * WORD)))

    def tuple(self, count: Reg) -> None:
        items, made = self.pop(count), self.b.call("PyTuple_New", PTR, count)
        with self.b.when(made.ne(0)), self.b.count(count) as index:
            objects.tuple_item(made, index).store(items.load(PTR, index * WORD))
        self.push(made)

    def call(self, count: Reg) -> None:
        items = self.pop(count + 1)
        made = self.b.call(
            "PyObject_Vectorcall", PTR, items.load(PTR), items.offset(WORD), count, self.b.null
        )
        with self.b.count(count + 1) as index:
            _decref(items.load(PTR, index * WORD))
        self.push(made)

    def publish(self, index: Reg) -> None:
        b, row, value = self.b, self.row(index * 3), self.pop().load(PTR)
        holder, key, expected = (row.load(PTR, n * WORD) for n in range(3))
        unused = b.variable(PTR, value)
        # What the host wrote during a crossing is newer than the region's own copy.
        is_news = value.ne(expected) & value.ne(b.object(UNBOUND_VALUE))
        with b.when(is_news & ~self.failed.load(BIT)), b.when(call("watched", row).eq(expected)):
            named = objects.class_of(key).eq(b.object(str))
            with b.when(named):
                self.fail_if(b.call("PyDict_SetItem", I32, holder, key, value).ne(0))
            with b.when(~named):
                b.call("PyCell_Set", I32, holder, value)
            row.store(value, 2 * WORD)
            unused.store(expected)
        _decref(unused.load(PTR))

    def send(self, which: Reg) -> None:
        value = self.pop().load(PTR)
        self.fail_if(self.b.call("PyList_Append", I32, argument(self.activation, which), value).ne(0))
        _decref(value)

    def release(self, index: Reg) -> None:
        _decref(self.take_from_slot(index))

    def array(self, rank: Reg) -> None:
        b, words = self.b, self.advance(self.words, rank * 2 + 3)
        ref, kind = words.load(PTR), words.load(I32, WORD)
        with b.when(ref.ne(0)):
            now = objects.array_kind(ref) & (kind | ~objects.WRITEABLE_KIND)
            self.fail_if(now.ne(kind) | ref.load(PTR, layout.ARRAY_DATA).ne(words.load(PTR, 2 * WORD)))
            with b.when(now.eq(kind)), b.count(rank) as axis:
                for field, start in ((layout.ARRAY_SHAPE, axis + 3), (layout.ARRAY_STRIDES, axis + rank + 3)):
                    self.fail_if(
                        ref.load(PTR, field).load(I64, axis * WORD).ne(words.load(I64, start * WORD))
                    )

    def watch(self, _: Reg) -> None:
        with self.b.count(objects.size_of(argument(self.activation, Argument.WATCH)), 3) as index:
            row = self.row(index)
            self.fail_if(call("watched", row).ne(row.load(PTR, 2 * WORD)))

    def safepoint(self, _: Reg) -> None:
        verdict = self.b.call("PyObject_CallNoArgs", PTR, argument(self.activation, Argument.SAFEPOINT))
        self.fail_if(verdict.ne(self.b.object(False)))
        _decref(verdict)

    def keep(self, index: Reg) -> None:
        self.activation.store(_incref(self.top.load(PTR).load(PTR, -WORD)), index * WORD + SLOTS)

    def recall(self, index: Reg) -> None:
        self.push(_incref(self.activation.load(PTR, index * WORD + SLOTS)))

    def end(self, _: Reg) -> None:
        b = self.b
        empty = self.top.load(PTR).eq(self.bottom)
        with b.when(empty):
            b.end(f"ret {self.failed.load(BIT).select(b.null, b.object(True))}")
        with b.when(self.failed.load(BIT)):
            _decref(self.bottom.load(PTR))
            b.end("ret ptr null")
        b.end(f"ret {self.bottom.load(PTR)}")


def _run(b: Builder, activation: Reg, program: Reg, words: Reg) -> None:
    machine = _Machine(b, activation, program, words)
    cursor, fetch = b.variable(PTR, program.offset(WORD)), b.label()
    b.start(fetch)
    step = machine.advance(cursor, 2)
    operand, labels = step.load(I64, WORD), [b.label() for _ in Step]
    b.switch(step.load(I64), labels)
    for kind, label in zip(Step, labels, strict=True):
        b.start(label)
        getattr(machine, kind.name.lower())(operand)
        b.jump(fetch)
    b.start(machine.push_made)
    with b.when(machine.made.load(PTR).eq(0), rarely=True):
        # The error stays set, and None keeps the stack in shape until it is reported.
        machine.failed.store(b.constant(BIT, 1))
        machine.made.store(_incref(b.object(None)))
    machine.advance(machine.top, 1).store(machine.made.load(PTR))
    b.jump(fetch)


def _cross(b: Builder, activation: Reg, program: Reg, words: Reg) -> None:
    """Call the stand-in that the program leaves."""
    function = call("run", activation, program, words)
    with b.when(function.eq(0)):
        b.end("ret ptr null")
    result = b.call("PyObject_CallNoArgs", PTR, function)
    _decref(function)
    b.end(f"ret {result}")


def _leave(b: Builder, activation: Reg, program: Reg, words: Reg) -> None:
    """Run the program, if any, and give up every reference. Returns None, or null if an error is set."""
    error = [b.variable(PTR) for _ in range(3)]
    b.call("PyErr_Fetch", "void", *error)
    with b.when(program.ne(0)):
        call("run", activation, program, words)
    with b.count(activation.load(I64, SLOT_COUNT)) as index:
        _decref(activation.load(PTR, index * WORD + SLOTS))
    with b.when(error[0].load(PTR).ne(0)):
        b.call("PyErr_Restore", "void", *(part.load(PTR) for part in error))
    with b.when(b.call("PyErr_Occurred", PTR).ne(0)):
        b.end("ret ptr null")
    b.end(f"ret {_incref(b.object(None))}")


def _due(b: Builder, activation: Reg) -> None:
    """Whether it is time for a safepoint."""
    reading = b.call("PyObject_CallNoArgs", PTR, b.object(time.perf_counter))
    with b.when(reading.eq(0)):
        b.call("PyErr_Clear", "void")
        b.end("ret i1 true")
    now, deadline = reading.load(F64, layout.PAYLOAD), activation.load(F64, DEADLINE)
    _decref(reading)
    with b.when(now < deadline):
        b.end("ret i1 false")
    pause = b.symbol("safepoint_pause", ctypes.addressof(SAFEPOINT_PAUSE)).load(F64)
    activation.store(now + pause, DEADLINE)
    b.end(f"ret {deadline.ne(0)}")


#: Each calls only those before it.
_ROUTINES: dict[str, tuple[Callable[..., None], str, list[str]]] = {
    "box": (_box, PTR, [PTR, I64, I64]),
    "watched": (_watched, PTR, [PTR]),
    "run": (_run, PTR, [PTR, PTR, PTR]),
    "cross": (_cross, PTR, [PTR, PTR, PTR]),
    "leave": (_leave, PTR, [PTR, PTR, PTR]),
    "due": (_due, BIT, [PTR]),
}
EXPORTS = [f"cellgraph.{name}" for name in _ROUTINES]
