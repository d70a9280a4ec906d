"""Whether anyone else could be writing into an array. If so, putting a backup back could undo their stores.

A footprint may hold more than its iteration stores, and the GIL stops neither another process nor a thread
that is inside NumPy.
"""

from __future__ import annotations

import _thread
import ctypes
import sys
import threading
from types import FrameType

from .. import layout, own_threads
from ..builder import BIT, I32, I64, PTR, Builder, Reg
from ..objects import array_class, class_of
from ..routines import routine

#: The threads that begin in these modules run none of the user's code, subshells apart.
BYSTANDERS = {
    f"ipykernel.{name}" for name in ("heartbeat", "iostream", "parentpoller", "shellchannel", "thread")
}
BYSTANDERS |= {"IPython.core.history", "tqdm._monitor"}
_WRAPPERS = ("threading", "decorator")
_bystanders = ctypes.c_int64()


def _starter_of(frame: FrameType | None) -> str:
    """The module whose code the thread began with."""
    starter = ""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        starter, frame = starter if module in _WRAPPERS else module, frame.f_back
    return starter


def count_bystanders() -> None:
    """One that starts afterwards is taken for the user's until the next count."""
    workers = {thread.ident for thread in threading.enumerate() if "Subshell" in type(thread).__name__}
    workers.add(threading.main_thread().ident)
    others = (frame for ident, frame in sys._current_frames().items() if ident not in workers)
    _bystanders.value = sum(_starter_of(frame) in BYSTANDERS for frame in others)


def is_only_thread(b: Builder) -> Reg:
    """Of the user's. A thread is counted before it runs, and could not start while the GIL is held."""
    count = b.call("PyObject_CallNoArgs", PTR, b.object(_thread._count))
    started = b.call("PyLong_AsLongLong", I64, count)
    b.call("Py_DecRef", "void", count)
    bystanders = b.symbol("team.bystanders", ctypes.addressof(_bystanders)).load(I64)
    return started <= bystanders + b.object(own_threads.HARMLESS).load(I64, layout.SIZE)


@routine(PTR, result=BIT)
def has_numpys_memory(b: Builder, array: Reg) -> None:
    """A mapped file or any other buffer may be shared."""
    holder = b.variable(PTR, array)
    with b.repeat() as foreign:
        b.jump_if((ref := holder.load(PTR)).eq(0), foreign)
        b.jump_if(class_of(ref).ne(array_class(b)), foreign)
        with b.when((ref.load(I32, layout.ARRAY_FLAGS) & layout.ARRAY_OWNS_DATA).ne(0)):
            b.end(f"ret {b.constant(BIT, True)}")
        holder.store(ref.load(PTR, layout.ARRAY_BASE))
    b.end(f"ret {b.constant(BIT, False)}")
