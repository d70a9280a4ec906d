"""Plans, and the native routine that follows one.

A *plan* says how to read a region's inputs and watch rows for one shape of call. It holds no user object,
and a step that finds something unexpected only makes the plan miss.
"""

from __future__ import annotations

import enum

from . import layout, objects, runtime
from .builder import I64, PTR, Builder, Reg
from .layout import WORD


class Plan(enum.IntEnum):
    """The items of a plan, which is a tuple."""

    PROGRAM = 0  # Bytes: the words of `Head`, then three for each step.
    TABLE = 1
    KEYWORDS = 2
    REGION = 3
    FUNCTION = 4
    OBJECTS = 5
    TALLY = 6  # A bytearray that starts with entries and nanoseconds.


class Head(enum.IntEnum):
    POSITIONALS = 0
    INPUTS = 1
    WATCH = 2
    CROSSES = 3


class Step(enum.IntEnum):
    """Each has two operands, and works on one borrowed object."""

    ARGUMENT = 0
    CALLEE = 1
    INPUT = 2
    CONSTANT = 3  # table[first]
    REFERENT = 4  # What the weak reference table[first] refers to.
    FIELD = 5  # The object at that offset.
    ITEM = 6  # Of a tuple; from the end if negative.
    WATCH = 7  # Make it the holder of the row at `second`, with the key table[first], and read that.
    IS = 8  # Miss unless it is table[first].
    IS_REFERENT = 9
    HAS_CLASS = 10
    SHARES = 11  # Miss unless its being inputs[first] is as `second` says.
    STORE = 12  # Put it among the inputs.
    STORE_REST = 13  # Put there a tuple of the positional arguments from `second` on.
    ENTRY = 14  # Of a dict, under table[first].
    END = 15


def item_of(items: Reg, index: Reg | int) -> Reg:
    """Of a list; borrowed."""
    return objects.list_item(items, index).load(PTR)


def part_of(parts: Reg, index: Reg | int) -> Reg:
    """Of a tuple; borrowed."""
    return objects.tuple_item(parts, index).load(PTR)


def tuple_of(items: Reg, count: Reg) -> Reg:
    b = items.builder
    made = b.call("PyTuple_New", PTR, count)
    with b.when(made.ne(0)), b.count(count) as index:
        objects.tuple_item(made, index).store(objects.incref(items.load(PTR, index * WORD)))
    return made


class _Follower:
    """Writes the interpreter of plans, one method for each step."""

    def __init__(self, b: Builder, plan: Reg, function: Reg, arguments: Reg, inputs: Reg, watch: Reg) -> None:
        self.b, self.function, self.arguments, self.inputs, self.rows = b, function, arguments, inputs, watch
        self.program, self.objects = (
            part_of(plan, Plan.PROGRAM).offset(layout.BYTES_DATA),
            part_of(plan, Plan.TABLE),
        )
        self.held, self.miss = b.variable(PTR, b.null), b.label()

    @property
    def thing(self) -> Reg:
        return self.held.load(PTR)

    def argument(self, position: Reg, _: Reg) -> None:
        self.held.store(self.arguments.load(PTR, position * WORD))

    def callee(self, *_: Reg) -> None:
        self.held.store(self.function)

    def input(self, position: Reg, _: Reg) -> None:
        self.held.store(item_of(self.inputs, position))

    def constant(self, index: Reg, _: Reg) -> None:
        self.held.store(part_of(self.objects, index))

    def referent(self, index: Reg, _: Reg) -> None:
        self.held.store(part_of(self.objects, index).load(PTR, layout.REFERENT))
        self.b.jump_if(self.thing.eq(self.b.object(None)), self.miss)

    def field(self, offset: Reg, _: Reg) -> None:
        self.held.store(self.thing.load(PTR, offset))
        self.b.jump_if(self.thing.eq(0), self.miss)

    def item(self, position: Reg, _: Reg) -> None:
        self.b.jump_if(objects.class_of(self.thing).ne(self.b.object(tuple)), self.miss)
        size = objects.size_of(self.thing)
        index = (position < 0).select(position + size, position)
        self.b.jump_if(index.compare("uge", size), self.miss)
        self.held.store(part_of(self.thing, index))

    def entry(self, key: Reg, _: Reg) -> None:
        self.held.store(self.b.call("PyDict_GetItem", PTR, self.thing, part_of(self.objects, key)))
        self.b.jump_if(self.thing.eq(0), self.miss)

    def watch(self, key: Reg, start: Reg) -> None:
        row = objects.list_item(self.rows, start)
        row.store(objects.incref(self.thing))
        row.store(objects.incref(part_of(self.objects, key)), WORD)
        self.held.store(runtime.call("watched", row))
        row.store(objects.incref(self.thing), 2 * WORD)

    def is_(self, index: Reg, _: Reg) -> None:
        self.b.jump_if(self.thing.ne(part_of(self.objects, index)), self.miss)

    def is_referent(self, index: Reg, _: Reg) -> None:
        referent = part_of(self.objects, index).load(PTR, layout.REFERENT)
        self.b.jump_if(self.thing.ne(referent) | referent.eq(self.b.object(None)), self.miss)

    def has_class(self, index: Reg, _: Reg) -> None:
        self.b.jump_if(objects.class_of(self.thing).ne(part_of(self.objects, index)), self.miss)

    def shares(self, position: Reg, expected: Reg) -> None:
        self.b.jump_if(self.thing.eq(item_of(self.inputs, position)) ^ expected.ne(0), self.miss)

    def store(self, position: Reg, _: Reg) -> None:
        objects.list_item(self.inputs, position).store(objects.incref(self.thing))

    def store_rest(self, position: Reg, start: Reg) -> None:
        count = self.program.load(I64, Head.POSITIONALS * WORD) - start
        self.held.store(tuple_of(self.arguments.offset(start * WORD), count))
        with self.b.when(self.thing.eq(0)):
            self.b.call("PyErr_Clear", "void")
            self.b.jump(self.miss)
        objects.list_item(self.inputs, position).store(self.thing)

    def end(self, *_: Reg) -> None:
        self.b.end("ret i1 true")


def follow(b: Builder, *details: Reg) -> None:
    """Write the routine, which takes what `_Follower` does and gives false if the plan misses."""
    follower = _Follower(b, *details)
    cursor, fetch = b.variable(PTR, follower.program.offset(len(Head) * WORD)), b.label()
    b.start(fetch)
    step, labels = cursor.load(PTR), [b.label() for _ in Step]
    operands = step.load(I64, WORD), step.load(I64, 2 * WORD)
    cursor.store(step.offset(3 * WORD))
    b.switch(step.load(I64), labels)
    for kind, label in zip(Step, labels, strict=True):
        b.start(label)
        getattr(follower, "is_" if kind is Step.IS else kind.name.lower())(*operands)
        b.jump(fetch)
    b.start(follower.miss)
    b.end("ret i1 false")
