"""Sends a function's callers to native code through its vectorcall slot. Nothing else about it changes."""

from __future__ import annotations

import ctypes
import sys
import weakref
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

from ..compiler.native import jit, layout, quick_entry
from ..compiler.native.quick_entry import SHARED, Shared
from . import frames
from .background import BACKGROUND
from .counters import COUNTERS
from .stand_ins import CHANNEL

#: Before 3.12 a plain call in bytecode does not look at the slot.
REACHES_BYTECODE = sys.version_info >= (3, 12)
#: The functions whose slots are set, by address.
REDIRECTED: dict[int, weakref.ref[FunctionType]] = {}


class Door(list[Any]):
    """What the routine in the slot knows of one definition. `quick_entry.Door` names the items."""

    __slots__ = ("__weakref__",)

    def open_for(self, code: CodeType) -> None:
        doors, address = SHARED[Shared.DOORS], id(code)

        def close(_: object) -> None:
            if doors.get(address) is own:
                del doors[address]

        # The address may be used again once the code has died, even if the door has not.
        doors[address] = own = weakref.ref(self, close)
        self.append(weakref.ref(code, partial(doors.pop, address)))


def _tidy(error: BaseException) -> None:
    if not frames.is_own_fault(error):
        frames.keep_users_frames(error, {})


#: The addresses of the routine: its draft, and then the polished one.
_routines: list[int] = []


def load(draft: bool = True) -> None:
    if len(_routines) < 2 - draft:
        SHARED[Shared.CHANNEL :] = CHANNEL, COUNTERS, _tidy
        _routines.append(jit.shared_address(quick_entry.build, quick_entry.ENTER, draft))


def is_loaded() -> bool:
    return bool(_routines)


def polish() -> None:
    """A function moves over to the polished routine when it is next redirected."""
    if len(_routines) == 1:
        BACKGROUND.submit(partial(load, draft=False), urgent=False)


@cache
def _slot_setter() -> Any:
    return ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.c_size_t)(
        ("PyFunction_SetVectorcall", ctypes.pythonapi)
    )


def _set_slot(function: FunctionType, address: int) -> None:
    if REACHES_BYTECODE:
        # This also makes call sites forget the function.
        _slot_setter()(function, address)
    else:
        ctypes.c_size_t.from_address(id(function) + layout.vectorcall_offset()).value = address


def _slot(function: FunctionType) -> int:
    return layout.word_at(id(function) + layout.vectorcall_offset())


def redirect(function: FunctionType) -> None:
    """A slot that someone else has set is left alone."""
    if (slot := _slot(function)) == layout.stock_vectorcall() or slot in _routines[:-1]:
        address = id(function)
        REDIRECTED[address] = weakref.ref(function, partial(REDIRECTED.pop, address))
        _set_slot(function, _routines[-1])


def restore(function: FunctionType) -> None:
    if REDIRECTED.pop(id(function), None) is not None and _slot(function) in _routines:
        _set_slot(function, layout.stock_vectorcall())


def through_slot(callee: Any) -> Any:
    """What bytecode must call in order to reach the slot. A `partial` costs no level of recursion."""
    return callee if REACHES_BYTECODE else partial(callee)


def members(things: weakref.WeakSet[Any]) -> list[Any]:
    """Another thread may be adding to the set."""
    return [thing for reference in list(things.data) if (thing := reference()) is not None]  # type: ignore[attr-defined]
