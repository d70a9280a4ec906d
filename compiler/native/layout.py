"""The facts about CPython's and NumPy's basic structs that cellgraph relies on, checked at first use.

Containers, instances, generators, `functools` and random generators each have a `*_layout` of their own.
"""

from __future__ import annotations

import builtins
import ctypes
import operator
import sys
import sysconfig
import weakref
from collections.abc import Iterator, Sequence
from functools import cache
from types import FunctionType
from typing import Any

WORD = 8
TYPE, SIZE = 8, 16
#: Where a float, a complex or a NumPy scalar keeps its bits.
PAYLOAD = 16
LIST_ITEMS, LIST_CAPACITY = 24, 32
TUPLE_ITEMS = tuple.__basicsize__
CELL_CONTENTS = ENUMERATE_COUNT = 16
MODULE_DICTIONARY, REFERENT, METHOD_RECEIVER = 16, 16, 24
BYTE_ARRAY_DATA = 40
FUNCTION_NAMESPACES = FUNCTION_GLOBALS, FUNCTION_BUILTINS = 16, 24
FUNCTION_CLOSURE, _TYPE_VECTORCALL_OFFSET = 72, 56
#: In the interpreter's record of a frame. Before 3.12 a flag there says that C called it.
_FRAME_FUNCTION, _FRAME_IS_ENTRY = 16 if sys.version_info >= (3, 12) else 0, 68
FUNCTION_CODE, FUNCTION_DEFAULTS, FUNCTION_KEYWORD_DEFAULTS = 48, 56, 64
TYPE_BASIC_SIZE, TYPE_FLAGS, TYPE_NEXT, TYPE_ALLOCATE = 32, 168, 224, 304
TYPE_DESTROY, TYPE_TRAVERSE, TYPE_WEAK_REFERENCES, TYPE_BASE = 48, 184, 208, 256
TYPE_DELETE, TYPE_FINALIZE = 376, 392
BYTES_DATA = bytes.__basicsize__ - 1
HEAP_TYPE, COLLECTED = 1 << 9, 1 << 14
STRING_CLASS = 1 << 28
#: From 3.12, a count whose low half is negative marks an immortal object.
HAS_IMMORTALS = sys.version_info >= (3, 12)
INT_DIGITS = 24
#: From 3.12, the size field of an int holds `digits << 3 | sign`; before, the signed number of digits.
INT_HAS_TAG = sys.version_info >= (3, 12)
FRAME_DATA = 24
#: From 3.14, a tuple in which a frame keeps alive whatever was overwritten through `f_locals`.
FRAME_OVERWRITTEN = 64 if sys.version_info >= (3, 14) else None
#: In the thread state. Before 3.13 it points to a record on the C stack, which holds the field.
_FRAME_IS_ON_C_STACK = sys.version_info < (3, 13)
_CURRENT_FRAME = 56 if _FRAME_IS_ON_C_STACK else 72
_CURRENT_FRAME_IN_CFRAME = 0 if sys.version_info >= (3, 12) else 8

ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_DTYPE, ARRAY_FLAGS = 16, 24, 32, 40, 56, 64
ARRAY_BASE, ARRAY_WEAK_REFERENCES = 48, 72
DTYPE_CHAR, DTYPE_BYTE_ORDER, DTYPE_FLAGS = 25, 26, 32
DTYPE_HAS_OBJECTS = 0x1
#: Writing is allowed when, of these flags, only the first is set. The second asks for a warning.
ARRAY_WRITEABLE, ARRAY_WRITE_FLAGS = 0x400, 0x80000400
#: The flags of a new array: C order, owns its data, aligned, writeable. Fortran order may come with them.
ARRAY_AS_NEW, ARRAY_FORTRAN, ARRAY_OWNS_DATA = 0x505, 0x2, 0x4
#: Positions in NumPy's table of C functions, which are fixed for all of NumPy 2.
_NUMPY_API = {
    "PyArray_NewFromDescr": 94,
    "PyArray_SetBaseObject": 282,
    "PyArray_Zeros": 183,
    "PyArray_Empty": 184,
    "_PyDataType_GetArrFuncs": 365,
}


class UnsupportedError(Exception):
    """Something about this machine or build, and no fault of the compiler's."""


class UnknownLayoutError(UnsupportedError):
    """This build lays its objects out in a way that cellgraph does not know."""


_field_at = ctypes.c_size_t.from_address


def type_slot(cls: type, slot: int) -> int:
    """What `PyType_GetSlot` gives."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_int)
    return int(signature(("PyType_GetSlot", ctypes.pythonapi))(cls, slot))


def word_at(address: int) -> int:
    return _field_at(address).value


def require(what: str, *facts: bool) -> None:
    if not all(facts):
        raise UnknownLayoutError(f"this build's {what} has a layout that cellgraph does not know")


#: Not all that native code relies on can be checked as it runs, so a newer one must be read and tested first.
NEWEST_PYTHON = (3, 14)


def is_supported_build() -> bool:
    plain = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    return (
        plain and sys.platform != "win32" and sys.byteorder == "little" and object.__basicsize__ == 2 * WORD
    )


@cache
def check_python() -> None:
    if not is_supported_build():
        raise UnknownLayoutError("only 64-bit, little-endian CPython with the GIL, outside Windows, is known")
    if sys.version_info[:2] > NEWEST_PYTHON:
        raise UnknownLayoutError("this release of cellgraph knows Python up to {}.{}".format(*NEWEST_PYTHON))
    marker = weakref.ref(int)
    items, row = [marker, None], (marker, None)

    def function(first: Any = marker, *, second: Any = None) -> Any:
        return marker

    assert function.__closure__ is not None
    require("list", word_at(id(items) + SIZE) == 2, word_at(word_at(id(items) + LIST_ITEMS)) == id(marker))
    require("list", word_at(id(items) + TYPE) == id(list), word_at(id(items) + LIST_CAPACITY) >= 2)
    require("tuple", word_at(id(row) + TUPLE_ITEMS) == id(marker))
    require("cell", word_at(id(function.__closure__[0]) + CELL_CONTENTS) == id(marker))
    require(
        "function",
        word_at(id(function) + FUNCTION_CODE) == id(function.__code__),
        word_at(id(function) + FUNCTION_DEFAULTS) == id(function.__defaults__),
        word_at(id(function) + FUNCTION_KEYWORD_DEFAULTS) == id(function.__kwdefaults__),
    )
    real, pair, small = 1.5, 1.5 + 2.5j, -1000
    require("float", ctypes.c_double.from_address(id(real) + PAYLOAD).value == real)
    require("complex", ctypes.c_double.from_address(id(pair) + PAYLOAD + WORD).value == pair.imag)
    require(
        "int",
        ctypes.c_ssize_t.from_address(id(small) + SIZE).value == (1 << 3 | 2 if INT_HAS_TAG else -1),
        ctypes.c_uint32.from_address(id(small) + INT_DIGITS).value == -small,
        sys.int_info.sizeof_digit == 4,
    )
    require(
        "type",
        word_at(id(list) + TYPE_BASIC_SIZE) == list.__basicsize__,
        word_at(id(list) + TYPE_FLAGS) & 0xFFFFFFFF == list.__flags__,
        word_at(id(enumerate) + TYPE_NEXT) == type_slot(enumerate, 63),
        word_at(id(list) + TYPE_ALLOCATE) == type_slot(list, 47),
    )
    counting = enumerate("", 12345)
    require("enumerate", word_at(id(counting) + ENUMERATE_COUNT) == 12345)
    mortal = type("Mortal", (list,), {"__del__": id})
    slots = {TYPE_BASE: 48, TYPE_DESTROY: 52, TYPE_DELETE: 53, TYPE_TRAVERSE: 71, TYPE_FINALIZE: 80}
    require("type", *(word_at(id(mortal) + at) == type_slot(mortal, slot) for at, slot in slots.items()))
    require("type", word_at(id(set) + TYPE_WEAK_REFERENCES) == set.__weakrefoffset__)


@cache
def check_numpy() -> None:
    numpy = sys.modules["numpy"]
    grid, scalar = numpy.zeros((3, 5), ">i2"), numpy.float32(1.5)
    address, dtype = id(grid), id(grid.dtype)
    require(
        "ndarray",
        word_at(address + ARRAY_DATA) == grid.ctypes.data,
        ctypes.c_int.from_address(address + ARRAY_RANK).value == 2,
        word_at(address + ARRAY_DTYPE) == dtype,
        ctypes.c_int.from_address(address + ARRAY_FLAGS).value == grid.flags.num,
    )
    require(
        "ndarray",
        word_at(word_at(address + ARRAY_SHAPE)) == 3,
        word_at(word_at(address + ARRAY_STRIDES)) == 10,
    )
    require("dtype", ctypes.string_at(dtype + DTYPE_CHAR, 2) == b"h>")
    view, holds_objects = grid[0], numpy.dtype(object)
    require(
        "ndarray",
        word_at(id(view) + ARRAY_BASE) == address,
        numpy.ndarray.__weakrefoffset__ == ARRAY_WEAK_REFERENCES,
    )
    require("ndarray", grid.flags.num == ARRAY_AS_NEW)
    require("dtype", word_at(id(holds_objects) + DTYPE_FLAGS) == holds_objects.flags)
    require("NumPy scalar", ctypes.c_float.from_address(id(scalar) + PAYLOAD).value == 1.5)


def numpy_api(name: str) -> int:
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = unwrap(sys.modules["numpy._core._multiarray_umath"]._ARRAY_API, None)
    require("NumPy API", ctypes.PYFUNCTYPE(ctypes.c_uint)(word_at(table))() >> 24 == 2)
    return word_at(table + _NUMPY_API[name] * WORD)


#: Positions in a dtype's table of functions, which starts with 21 casts.
_DTYPE_FUNCTIONS = {"argmax": 26, "dot": 27, "argmin": 46}


def dtype_function(dtype: Any, name: str) -> int:
    table = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object)(numpy_api("_PyDataType_GetArrFuncs"))(dtype)
    return word_at(table + _DTYPE_FUNCTIONS[name] * WORD)


#: A ufunc's inner loops and their data, both indexed as `ufunc.types`.
UFUNC_LOOPS, UFUNC_DATA = 32, 40
_UFUNC_INPUTS, _UFUNC_LOOP_COUNT, _UFUNC_NAME = 16, 48, 56


@cache
def check_ufunc() -> None:
    ufunc = sys.modules["numpy._core._multiarray_umath"].hypot
    require(
        "ufunc",
        ctypes.c_int.from_address(id(ufunc) + _UFUNC_INPUTS).value == ufunc.nin,
        ctypes.c_int.from_address(id(ufunc) + _UFUNC_LOOP_COUNT).value == ufunc.ntypes,
    )
    require("ufunc", ctypes.string_at(word_at(id(ufunc) + _UFUNC_NAME)) == b"hypot")


thread_state = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThreadState_Get", ctypes.pythonapi))


def in_clearing_order(variables: Sequence[Any]) -> Sequence[Any]:
    """As a frame that ends lets go of them."""
    return variables[::-1] if sys.version_info >= (3, 14) else variables


def frame_data(frame: Any) -> int:
    """The address of the interpreter's own record of a frame."""
    return 0 if frame is None else word_at(id(frame) + FRAME_DATA)


def current_frame_field() -> ctypes.c_size_t:
    """The field that names the frame to which a new call is linked. Valid until the caller returns."""
    address = thread_state() + _CURRENT_FRAME
    if _FRAME_IS_ON_C_STACK:
        address = _field_at(address).value + _CURRENT_FRAME_IN_CFRAME
    return _field_at(address)


@cache
def remaining_calls_offset() -> int:
    """The thread state has the count just before its copy of the recursion limit."""
    fields, limit = (ctypes.c_int * 16).from_address(thread_state()), sys.getrecursionlimit()
    found = [n for n in range(6, 15) if fields[n + 1] == limit and (lambda n: fields[n])(n) < fields[n]]
    require("thread state", len(found) == 1)
    return found[0] * ctypes.sizeof(ctypes.c_int)


def remaining_calls_field() -> ctypes.c_int:
    """How much deeper this thread may call before it meets the recursion limit."""
    return ctypes.c_int.from_address(thread_state() + remaining_calls_offset())


def calls_remaining() -> int:
    return ctypes.c_int.from_address(thread_state() + remaining_calls_offset()).value


def vectorcall_offset() -> int:
    return word_at(id(FunctionType) + _TYPE_VECTORCALL_OFFSET)


@cache
def stock_vectorcall() -> int:
    """What a new function has in its vectorcall slot."""
    return word_at(id(stock_vectorcall.__wrapped__) + vectorcall_offset())


class _Record(ctypes.Structure):
    _fields_ = (
        ("_", ctypes.c_char * _FRAME_FUNCTION),
        ("function", ctypes.c_size_t),
        ("__", ctypes.c_char * (_FRAME_IS_ENTRY - _FRAME_FUNCTION - WORD)),
        ("is_entry", ctypes.c_bool),
    )


_record_at = ctypes.POINTER(_Record).from_address
_object_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_size_t)(("Py_NewRef", ctypes.pythonapi))


def _fields_of(frames: list[Any], name: str) -> Iterator[Any]:
    """A record moves when its call ends, so these iterators run no bytecode."""
    records = map(_record_at, map(FRAME_DATA.__add__, map(id, frames)))
    return map(operator.attrgetter(f"contents.{name}"), records)


def functions_of(frames: list[Any]) -> Iterator[Any]:
    """What frames of any thread are running. From 3.14 the field's low bits are flags."""
    addresses = (map((-WORD).__and__, _fields_of(frames, "function")) for _ in range(2))
    return map(_object_at, map({0: id(None)}.get, *addresses))


def entry_flags(frames: list[Any]) -> Iterator[bool]:
    """Before 3.12, whether C called each."""
    return _fields_of(frames, "is_entry")


@cache
def check_calls() -> None:
    shared, words = [None], bytearray(WORD)

    def probe() -> Any:
        return shared and word_at(frame_data(sys._getframe()) + _FRAME_FUNCTION) & -WORD

    namespaces = [word_at(id(probe) + offset) for offset in FUNCTION_NAMESPACES]
    require("function", namespaces == [id(globals()), id(vars(builtins))], probe() == id(probe))
    require("function", word_at(id(probe) + FUNCTION_CLOSURE) == id(probe.__closure__))
    require("function", FUNCTION_CLOSURE < vectorcall_offset() < FunctionType.__basicsize__)
    require("module", word_at(id(sys) + MODULE_DICTIONARY) == id(vars(sys)))
    reference = weakref.ref(probe)
    require("weak reference", word_at(id(reference) + REFERENT) == id(probe))
    require(
        "bytearray",
        word_at(id(words) + BYTE_ARRAY_DATA) == ctypes.addressof(ctypes.c_char.from_buffer(words)),
    )


_decref = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("Py_DecRef", ctypes.pythonapi))


def forget_overwritten(frame: Any) -> None:
    """Safe at a loop's head, where the frame's stack borrows no reference from a variable that it assigns."""
    if FRAME_OVERWRITTEN is not None:
        field = ctypes.c_size_t.from_address(id(frame) + FRAME_OVERWRITTEN)
        kept, field.value = field.value, 0
        _decref(kept)


@cache
def check_frames() -> None:
    check_python()
    check_calls()
    require("thread state", current_frame_field().value == frame_data(sys._getframe()))
    remaining_calls_offset()
    if FRAME_OVERWRITTEN is not None:
        probe = [None]
        address = id(probe)
        sys._getframe().f_locals["probe"] = None
        kept = word_at(id(sys._getframe()) + FRAME_OVERWRITTEN)
        require("frame", kept != 0 and word_at(kept + TUPLE_ITEMS) == address)
