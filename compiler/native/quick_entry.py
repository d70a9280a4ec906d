"""The native routine in a function's vectorcall slot, which enters a region without running any Python.

It tries each of a definition's plans (`plans.py`), and asks the session about any call that none takes.
"""

from __future__ import annotations

import enum
import sys
from typing import Any

from . import gil, layout, objects, runtime, thread_limits
from .builder import BIT, I32, I64, PTR, Builder, Module, Reg
from .layout import WORD
from .plans import Head, Plan, follow, item_of, part_of, tuple_of
from .runtime import Argument

ENTER = "cellgraph.enter"
#: Each call through the slot holds C stack and counts towards CPython's own limit on C calls.
_MAX_NESTING = 100
_NANOSECONDS = 10**9
_TOOLS = 6
_EQUAL = 2  # `Py_EQ`
#: Timed calls change sides after this many, and end early once those in bytecode have taken this long.
_TURN, _MOST_TIMED_NANOSECONDS = 16, 10**6


class Shared(enum.IntEnum):
    """The items of `SHARED`."""

    DOORS = 0  # From the address of a code object to a weak reference to its door.
    CHANNEL = 1
    COUNTERS = 2
    TIDY = 3  # Takes the session's frames out of an exception.


SHARED: list[Any] = [{}, None, None, None]


class Door(enum.IntEnum):
    """The items of the list that stands for one definition."""

    NAMESPACE = 0
    PLANS = 1  # A tuple.
    WORDS = 2  # A bytearray, laid out as `Word` says.
    ATTEND = 3  # (function, arguments, keywords, is deep) -> a function to call instead, or an answer.
    FINISH = 4  # (region, reports, watch, error, lengths of the channel's lists) -> an answer.
    SAFEPOINT = 5


class Word(enum.IntEnum):
    """Times are in nanoseconds."""

    DEADLINE = 0  # From then on the session wants to see a call.
    CALLS_TO_TIME = 1  # So many more run natively and as bytecode by turns.
    NATIVE_CALLS = 2
    NATIVE_TIME = 3
    BYTECODE_CALLS = 4
    BYTECODE_TIME = 5


def build() -> Module:
    module = Module(effort=1, drafts=True)
    module.exports = [ENTER]
    for name, write, result, parameters in (
        ("follow", follow, BIT, [PTR, PTR, PTR, PTR, PTR]),
        ("answer", _answer, PTR, [PTR]),
        ("attempt", _attempt, PTR, [PTR, PTR, PTR, PTR, I64]),
        ("serve", _serve, PTR, [PTR, PTR, PTR, I64, PTR]),
        ("time_call", _time_call, PTR, [PTR, PTR, PTR, I64, PTR]),
    ):
        module.define(name, f"internal {result}", parameters, write)
    module.functions.append("@nesting = internal global i64 0")
    module.define(ENTER, PTR, [PTR, PTR, I64, PTR], _enter)
    return module


def _words(door: Reg) -> Reg:
    return item_of(door, Door.WORDS).load(PTR, layout.BYTE_ARRAY_DATA)


def _release(*refs: Reg) -> None:
    for ref in refs:
        ref.builder.call("Py_DecRef", "void", ref)


def _invoke(function: Reg, *arguments: Reg) -> Reg:
    b = function.builder
    vector, count = b.row_of(arguments), b.constant(I64, len(arguments))
    return b.call("PyObject_Vectorcall", PTR, function, vector, count, b.null)


def _take_error(b: Builder) -> Reg:
    """A new reference to the exception that is set, which is cleared."""
    parts = kind, error, traceback = [b.variable(PTR) for _ in range(3)]
    b.call("PyErr_Fetch", "void", *parts)
    b.call("PyErr_NormalizeException", "void", *parts)
    with b.when(traceback.load(PTR).ne(0)):
        b.call("PyException_SetTraceback", I32, error.load(PTR), traceback.load(PTR))
    _release(kind.load(PTR), traceback.load(PTR))
    return error.load(PTR)


def _raise(error: Reg) -> None:
    """Give up the reference by raising it as it is, with no new context."""
    b = error.builder
    traceback = b.call("PyException_GetTraceback", PTR, error)
    b.call("PyErr_Restore", "void", objects.incref(objects.class_of(error)), error, traceback)
    b.end("ret ptr null")


def _answer(b: Builder, answer: Reg) -> None:
    """The session gives a result in a tuple, or the user's exception as a value. A signal may raise."""
    with b.when(answer.eq(0)):
        error = _take_error(b)
        _release(_invoke(item_of(b.object(SHARED), Shared.TIDY), error))
        _raise(error)
    with b.when(objects.class_of(answer).ne(b.object(tuple))):
        _raise(answer)
    result = objects.incref(part_of(answer, 0))
    _release(answer)
    b.end(f"ret {result}")


def _count_entry(b: Builder, tally: Reg, earlier: Reg, started: Reg) -> None:
    """Its time replaces that of the entries which its crossings led to."""
    tally.store(tally.load(I64) + 1)
    tally.store(earlier + (gil.nanoseconds(b) - started), WORD)
    counters, name = item_of(b.object(SHARED), Shared.COUNTERS), b.object(sys.intern("native_entries"))
    total = b.call("PyNumber_Add", PTR, b.call("PyDict_GetItem", PTR, counters, name), b.object(1))
    with b.when(total.ne(0)):
        b.call("PyDict_SetItem", I32, counters, name, total)
        _release(total)


def _attempt(b: Builder, door: Reg, plan: Reg, function: Reg, arguments: Reg, started: Reg) -> None:
    """Run the call by one plan. Gives the plan itself, borrowed, if that misses."""
    head = part_of(plan, Plan.PROGRAM).offset(layout.BYTES_DATA)
    given, lengths = b.variable(PTR, count=len(Argument)), [b.variable(I64, 0), b.variable(I64, 0)]
    outcome, done = b.variable(PTR, b.null), b.label()
    owned = range(Argument.WATCH + 1)
    for position in owned:
        given.store(b.null, position * WORD)

    def own(position: int, ref: Reg) -> Reg:
        given.store(ref, position * WORD)
        b.jump_if(ref.eq(0), done, rarely=True)
        return ref

    with b.when(head.load(I64, Head.CROSSES * WORD).ne(0)):
        channel = item_of(b.object(SHARED), Shared.CHANNEL)
        for position, name in ((Argument.CHANNEL, "stack"), (Argument.RECORDS, "records")):
            items = own(position, b.call("PyObject_GetAttr", PTR, channel, b.object(sys.intern(name))))
            lengths[position].store(objects.size_of(items))
    reports = own(Argument.REPORT, b.call("PyList_New", PTR, b.constant(I64, 0)))
    inputs = own(Argument.INPUTS, b.call("PyList_New", PTR, head.load(I64, Head.INPUTS * WORD)))
    watch = own(Argument.WATCH, b.call("PyList_New", PTR, head.load(I64, Head.WATCH * WORD)))
    given.store(part_of(plan, Plan.OBJECTS), Argument.OBJECTS * WORD)
    given.store(item_of(door, Door.SAFEPOINT), Argument.SAFEPOINT * WORD)
    outcome.store(plan)
    b.jump_if(~b.call("follow", BIT, plan, function, arguments, inputs, watch), done)
    region = b.call("PyCFunction_GetFunction", PTR, part_of(plan, Plan.FUNCTION))
    tally = part_of(plan, Plan.TALLY).load(PTR, layout.BYTE_ARRAY_DATA)
    earlier = tally.load(I64, WORD)
    result = b.call(region, PTR, b.null, given, b.constant(I64, len(Argument)))
    with b.when(result.eq(reports)):
        _release(result)
        b.jump(done)
    with b.when(result.eq(0), rarely=True):
        # It goes last in a list, from which a handler can take the only reference.
        b.call("PyList_Append", I32, watch, error := _take_error(b))
        _release(error)
    _count_entry(b, tally, earlier, started)
    outcome.store(result)
    b.jump_if(result.ne(0) & objects.size_of(reports).eq(0), done)
    given.store(b.null, Argument.INPUTS * WORD)
    _release(result, inputs)
    sizes = [b.call("PyLong_FromLongLong", PTR, length.load(I64)) for length in lengths]
    finish = item_of(door, Door.FINISH)
    answer = _invoke(finish, part_of(plan, Plan.REGION), reports, watch, *sizes)
    _release(*sizes)
    outcome.store(b.call("answer", PTR, answer))
    b.start(done)
    _release(*(given.load(PTR, position * WORD) for position in owned))
    b.end(f"ret {outcome.load(PTR)}")


def _jump_if_traced(b: Builder, label: str) -> None:
    probes: list[tuple[Any, ...]] = [(sys.gettrace,), (sys.getprofile,)]
    if (monitoring := getattr(sys, "monitoring", None)) is not None:
        probes += [(monitoring.get_tool, tool) for tool in range(_TOOLS)]
    for function, *arguments in probes:
        # These take one argument or none, and cannot fail.
        code = b.call("PyCFunction_GetFunction", PTR, b.object(function))
        found = b.call(
            code, PTR, b.object(sys), *([b.object(argument) for argument in arguments] or [b.null])
        )
        objects.decref(found)
        b.jump_if(found.ne(b.object(None)), label)


def _serve(b: Builder, door: Reg, function: Reg, arguments: Reg, flagged: Reg, keywords: Reg) -> None:
    count, now, ask = flagged & (2**63 - 1), gil.nanoseconds(b), b.label()
    names = keywords.eq(0).select(b.object(()), keywords)
    here = b.variable(I64).cast("ptrtoint", I64)
    is_nested = Reg(b, PTR, "@nesting").load(I64) > _MAX_NESTING
    is_deep = is_nested | here.compare("ult", thread_limits.stack_floor(b))
    deadline = _words(door).offset(Word.DEADLINE * WORD)
    with b.when(now > deadline.load(I64)):
        # A caller in C may run no bytecode for a long time, and signals and other threads must get in.
        deadline.store(now + int(runtime.SECONDS_BETWEEN_SAFEPOINTS * _NANOSECONDS))
        b.jump(ask)
    b.jump_if(is_deep, ask)
    _jump_if_traced(b, ask)
    plans = objects.incref(item_of(door, Door.PLANS))
    with b.count(objects.size_of(plans)) as index:
        plan = part_of(plans, index)
        positionals = part_of(plan, Plan.PROGRAM).load(I64, layout.BYTES_DATA + Head.POSITIONALS * WORD)
        with b.when(positionals.eq(count)):
            expected, equal = part_of(plan, Plan.KEYWORDS), b.constant(I32, _EQUAL)
            with b.when(b.call("PyObject_RichCompareBool", I32, names, expected, equal) > 0):
                result = b.call("attempt", PTR, door, plan, function, arguments, now)
                with b.when(result.ne(plan)):
                    _release(plans)
                    b.end(f"ret {result}")
    _release(plans)
    b.start(ask)
    operands = tuple_of(arguments, count + objects.size_of(names))
    with b.when(operands.eq(0)):
        b.end("ret ptr null")
    depth = is_deep.select(b.object(True), b.object(False))
    answer = _invoke(item_of(door, Door.ATTEND), function, operands, names, depth)
    _release(operands)
    with b.when(answer.ne(0)), b.when(objects.class_of(answer).eq(objects.class_of(function))):
        result = _as_bytecode(answer, arguments, flagged, keywords)
        _release(answer)
        b.end(f"ret {result}")
    b.end(f"ret {b.call('answer', PTR, answer)}")


def _as_bytecode(function: Reg, *details: Reg) -> Reg:
    b = function.builder
    return b.call(b.symbol("run_bytecode", layout.stock_vectorcall()), PTR, function, *details)


def _time_call(b: Builder, door: Reg, function: Reg, *details: Reg) -> None:
    words = _words(door)

    def add(word: Word, amount: Reg | int) -> Reg:
        total = words.load(I64, word * WORD) + amount
        words.store(total, word * WORD)
        return total

    is_native, started = (add(Word.CALLS_TO_TIME, -1) & _TURN).ne(0), gil.nanoseconds(b)
    with b.when(is_native):
        result = b.call("serve", PTR, door, function, *details)
        add(Word.NATIVE_TIME, gil.nanoseconds(b) - started)
        add(Word.NATIVE_CALLS, 1)
        b.end(f"ret {result}")
    result = _as_bytecode(function, *details)
    with b.when(add(Word.BYTECODE_TIME, gil.nanoseconds(b) - started) > _MOST_TIMED_NANOSECONDS):
        words.store(b.constant(I64, 0), Word.CALLS_TO_TIME * WORD)
    add(Word.BYTECODE_CALLS, 1)
    b.end(f"ret {result}")


def _enter(b: Builder, function: Reg, *details: Reg) -> None:
    stock, nesting = b.label(), Reg(b, PTR, "@nesting")
    b.jump_if(thread_limits.calls_to_spare(b) < 1, stock)
    key = b.call("PyLong_FromVoidPtr", PTR, function.load(PTR, layout.FUNCTION_CODE))
    with b.when(key.eq(0)):
        b.end("ret ptr null")
    reference = b.call("PyDict_GetItem", PTR, item_of(b.object(SHARED), Shared.DOORS), key)
    _release(key)
    b.jump_if(reference.eq(0), stock)
    door = reference.load(PTR, layout.REFERENT)
    b.jump_if(door.eq(b.object(None)), stock)
    b.jump_if(door.load(I64).eq(0), stock)
    b.jump_if(item_of(door, Door.NAMESPACE).ne(function.load(PTR, layout.FUNCTION_GLOBALS)), stock)
    objects.incref(door)
    nesting.store(nesting.load(I64) + 1)
    words = _words(door)
    is_timed = words.load(I64, Word.CALLS_TO_TIME * WORD) > 0
    routine = is_timed.select(Reg(b, PTR, "@time_call"), Reg(b, PTR, "@serve"))
    result = b.call(routine, PTR, door, function, *details)
    nesting.store(nesting.load(I64) - 1)
    _release(door)
    b.end(f"ret {result}")
    b.start(stock)
    b.end(f"ret {_as_bytecode(function, *details)}")
