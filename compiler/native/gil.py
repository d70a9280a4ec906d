"""The routines by which native code lets go of the GIL and takes it back. `unlocking.py` says when.

Only a thread that has set `MAY_LET_GO` ever does. Regions call these through a table that is empty until
`load`, so no one else pays for compiling them.
"""

from __future__ import annotations

import ctypes
import enum
import sys
import time
from contextvars import ContextVar
from functools import cache

from . import layout, objects
from .builder import BIT, I32, I64, PTR, Builder, Module, Reg
from .layout import WORD

MAY_LET_GO = ContextVar("may_let_go", default=False)

#: A run's record. `THREAD` is the saved thread state, or null while the GIL is held.
THREAD, _NOT_BEFORE, _SINCE, _LOCK, _ARRAY_CLASS, _KNOWN, _PRIVATE = range(0, 7 * WORD, WORD)
_MAX_PRIVATE = 24
RECORD_WORDS = _PRIVATE // WORD + _MAX_PRIVATE

#: In nanoseconds. Signals, interrupts and rebound globals are seen after a spell without the GIL.
_SPELL = 8_000_000
#: A spell that was this short, or ended in a wait this long, did not repay. So the GIL is kept for a while.
_SHORT_SPELL, _LONG_WAIT, _PAUSE = 30_000, 1_000_000, 10_000_000
_CURRENT = "PyThreadState_GetUnchecked" if sys.version_info >= (3, 13) else "_PyThreadState_UncheckedGet"


class Routine(enum.IntEnum):
    LET_GO = 0  # (record, a generator's lock or null, `ndarray` or null)
    HOLD = 1  # (record)
    POLL = 2  # (record); holds once the spell is over.
    COUNT = 3  # (record, object); holds unless no other thread can reach the object.


_table = (ctypes.c_void_p * len(Routine))()


def address(b: Builder, routine: Routine) -> Reg:
    """Null until `load` has run."""
    return b.symbol("gil.table", ctypes.addressof(_table)).load(PTR, routine * WORD)


def start_record(record: Reg) -> None:
    record.store(record.builder.null, THREAD)
    record.store(record.builder.constant(I64, 0), _NOT_BEFORE)


def regain(b: Builder) -> None:
    """Make sure of the GIL, where there is no record. The region finds out at its next poll."""
    with b.when(address(b, Routine.LET_GO).ne(0)):
        own = b.call("PyGILState_GetThisThreadState", PTR)
        with b.when(b.call(_CURRENT, PTR).ne(own)):
            b.call("PyEval_RestoreThread", "void", own)


@cache
def load() -> None:
    from . import jit

    for routine in reversed(Routine):
        _table[routine] = jit.shared_address(_build, _name(routine), draft=False)


def _name(routine: Routine) -> str:
    return f"cellgraph.gil.{routine.name.lower()}"


def _build() -> Module:
    module = Module(effort=1)
    module.exports = list(map(_name, Routine))
    module.define(_name(Routine.LET_GO), "void", [PTR, PTR, PTR], _let_go)
    module.define(_name(Routine.HOLD), "void", [PTR], _hold)
    module.define(_name(Routine.POLL), "void", [PTR], _poll)
    module.define(_name(Routine.COUNT), "void", [PTR, PTR], _count)
    return module


def nanoseconds(b: Builder) -> Reg:
    reading = b.variable(I64, count=2)
    b.call("clock_gettime", I32, b.constant(I32, time.CLOCK_MONOTONIC), reading)
    return reading.load(I64) * 10**9 + reading.load(I64, WORD)


def _return_if(condition: Reg) -> None:
    with condition.builder.when(condition):
        condition.builder.end("ret void")


def _call_method(b: Builder, lock: Reg, name: str, *arguments: object) -> Reg:
    """Whether it gave True. A lock's methods run no Python code."""
    vector = b.row_of([lock, *map(b.object, arguments)])
    count = b.constant(I64, 1 + len(arguments))
    result = b.call("PyObject_VectorcallMethod", PTR, b.object(sys.intern(name)), vector, count, b.null)
    with b.when(result.eq(0)):
        b.call("PyErr_Clear", "void")
    b.call("Py_DecRef", "void", result)
    return result.eq(b.object(True))


def _let_go(b: Builder, record: Reg, lock: Reg, array_class: Reg) -> None:
    found = b.variable(PTR, b.null)
    b.call("PyContextVar_Get", I32, b.object(MAY_LET_GO), b.null, found)
    b.call("Py_DecRef", "void", found.load(PTR))
    _return_if(found.load(PTR).ne(b.object(True)))
    now = nanoseconds(b)
    _return_if(now < record.load(I64, _NOT_BEFORE))
    with b.when(lock.ne(0)):
        _return_if(~_call_method(b, lock, "acquire", False))
        objects.incref(lock)
    for offset, value in ((_SINCE, now), (_LOCK, lock), (_ARRAY_CLASS, array_class)):
        record.store(value, offset)
    record.store(b.constant(I64, 0), _KNOWN)
    record.store(b.call("PyEval_SaveThread", PTR), THREAD)


def _hold(b: Builder, record: Reg) -> None:
    asked = nanoseconds(b)
    regain(b)
    record.store(b.null, THREAD)
    now, spell, lock = nanoseconds(b), asked - record.load(I64, _SINCE), record.load(PTR, _LOCK)
    with b.when((spell < _SHORT_SPELL) | ((now - asked > _LONG_WAIT) & (spell < now - asked))):
        record.store(now + _PAUSE, _NOT_BEFORE)
    with b.when(lock.ne(0)):
        _call_method(b, lock, "release")
        b.call("Py_DecRef", "void", lock)


def _poll(b: Builder, record: Reg) -> None:
    was_regained = b.call(_CURRENT, PTR).eq(record.load(PTR, THREAD))
    with b.when(was_regained | (nanoseconds(b) - record.load(I64, _SINCE) > _SPELL)):
        b.call(_name(Routine.HOLD), "void", record)


def _count(b: Builder, record: Reg, ref: Reg) -> None:
    """An object that had no reference but the region's stays its own, since nothing escapes in a spell."""
    known = record.load(I64, _KNOWN)
    with b.count(known) as position:
        _return_if(record.load(PTR, position * WORD + _PRIVATE).eq(ref))
    cls = objects.class_of(ref)
    is_plain = b.variable(BIT, cls.eq(b.object(float)) | cls.eq(b.object(int)))
    with b.when(cls.eq(record.load(PTR, _ARRAY_CLASS))):
        is_plain.store(ref.load(PTR, layout.ARRAY_WEAK_REFERENCES).eq(0))
    with b.when(is_plain.load(BIT) & objects.is_last_reference(ref) & (known < _MAX_PRIVATE)):
        record.store(ref, known * WORD + _PRIVATE)
        record.store(known + 1, _KNOWN)
        b.end("ret void")
    b.call(_name(Routine.HOLD), "void", record)
