"""Native code that asks how much deeper the running thread may call."""

from __future__ import annotations

import ctypes
import threading
from typing import Any

from . import layout
from .builder import I32, I64, PTR, Builder, Reg
from .layout import WORD
from .routines import Routines

#: Native code leaves this many calls of the recursion limit to bytecode, which meets it in the user's frames.
HEADROOM = 48
#: Where the C library cannot tell the size of a stack, this much is taken to be left.
_ASSUMED_STACK = 1 << 17
_MAX_RESERVE = 1 << 21
#: A thread with less runs no native code.
_LEAST_STACK = 1 << 19
#: The thread state that last asked, and its stack's low end, size and floor.
_known = (ctypes.c_size_t * 4)()
_C_LIBRARY: Any = ctypes.CDLL(None)


class _Thread(threading.local):
    """`threading.stack_size` can leave less room than LLVM or a kernel's buffers take."""

    def __init__(self) -> None:
        attributes, low, size = (ctypes.c_size_t * 32)(), ctypes.c_void_p(), ctypes.c_size_t(_LEAST_STACK)
        ask, own = getattr(_C_LIBRARY, "pthread_getattr_np", None), ctypes.c_size_t(threading.get_ident())
        if threading.get_ident() != threading.main_thread().ident and ask and not ask(own, attributes):
            _C_LIBRARY.pthread_attr_getstack(attributes, ctypes.byref(low), ctypes.byref(size))
            _C_LIBRARY.pthread_attr_destroy(attributes)
        self.has_small_stack = size.value < _LEAST_STACK


THREAD = _Thread()


def calls_to_spare(b: Builder, further: int = 0) -> Reg:
    """How many frames native code may stand for. Negative near the recursion limit.

    `further` is the distance to another of the thread's counts.
    """
    state = b.call("PyThreadState_Get", PTR)
    return state.load(I32, layout.remaining_calls_offset() + further).resize(I64, signed=True) - HEADROOM


@Routines("limits").define(result=I64)
def stack_floor(b: Builder) -> None:
    """The address below which native code leaves the C stack to others."""
    attributes = b.variable(I64, count=32)
    here, state = attributes.cast("ptrtoint", I64), b.call("PyThreadState_Get", PTR)
    if hasattr(_C_LIBRARY, "pthread_getattr_np"):
        known = b.symbol("known_stack", ctypes.addressof(_known))
        inside = (here - known.load(I64, WORD)).compare("ult", known.load(I64, 2 * WORD))
        with b.when(known.load(PTR).ne(state) | ~inside):
            known.store(b.null)
            with b.when(b.call("pthread_getattr_np", I32, b.call("pthread_self", I64), attributes).eq(0)):
                b.call("pthread_attr_getstack", I32, attributes, known.offset(WORD), known.offset(2 * WORD))
                b.call("pthread_attr_destroy", I32, attributes)
                reserve = b.intrinsic(
                    "umin", known.load(I64, 2 * WORD).op("lshr", 1), b.constant(I64, _MAX_RESERVE)
                )
                reserve = b.intrinsic("umax", reserve, b.constant(I64, _LEAST_STACK // 2))
                known.store(known.load(I64, WORD) + reserve, 3 * WORD)
                known.store(state)
        inside = (here - known.load(I64, WORD)).compare("ult", known.load(I64, 2 * WORD))
        with b.when(known.load(PTR).eq(state) & inside):
            b.end(f"ret {known.load(I64, 3 * WORD)}")
    b.end(f"ret {here - _ASSUMED_STACK}")
