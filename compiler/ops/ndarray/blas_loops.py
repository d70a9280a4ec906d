"""Borrows the routines through which NumPy reaches BLAS and LAPACK, so that results have their bits."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from ...ir.types import Number
from ...native import float_status, layout, objects
from ...native.builder import BIT, I32, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.ndarrays import Parts, aligned_bytes, known
from ...native.routines import module_of
from ...native.values import Native
from ...reasons import NumPyErrors, Reason
from .. import inner_loops
from ..probes import scrambled

#: From this many multiplications, other threads may run meanwhile.
_LONG = 1 << 16
#: Under this many, a call is cheap to repeat. None writes over its operands.
_HASTY = 1 << 12
_DOT = ctypes.PYFUNCTYPE(None, *[ctypes.c_ssize_t] * 7)
_PROBE_EXTENT = 19
_NO_MEMORY = 2
_CORE, _LINALG = "numpy._core._multiarray_umath", "numpy.linalg._umath_linalg"


class _Gufunc(NamedTuple):
    module: str
    #: The axes of each operand and of the result, by their place in `dimensions`.
    axes: list[tuple[int, ...]]
    #: Whether its result is real even for complex operands.
    is_real: bool = False


_GUFUNCS = {
    "matmul": _Gufunc(_CORE, [(0, 1), (1, 2), (0, 2)]),
    "vecdot": _Gufunc(_CORE, [(0,), (0,), ()]),
    "inv": _Gufunc(_LINALG, [(0, 0), (0, 0)]),
    "cholesky_lo": _Gufunc(_LINALG, [(0, 0), (0, 0)]),
    "cholesky_up": _Gufunc(_LINALG, [(0, 0), (0, 0)]),
    "det": _Gufunc(_LINALG, [(0, 0), ()]),
    "eigvalsh_lo": _Gufunc(_LINALG, [(0, 0), (0,)], is_real=True),
    "solve": _Gufunc(_LINALG, [(0, 0), (0, 1), (0, 1)]),
    "solve1": _Gufunc(_LINALG, [(0, 0), (0,), (0,)]),
}


class Strided(NamedTuple):
    """Memory, as a borrowed routine sees it."""

    data: Reg
    shape: Sequence[Reg]
    strides: Sequence[Reg]

    @classmethod
    def of(cls, array: Native) -> Strided:
        return cls(array.value, array.shape, array.strides)


def _samples(element: Number, shapes: Sequence[tuple[int, ...]]) -> Iterator[Any]:
    """Arrays whose products round. A square one is safe to factorise."""
    size = _PROBE_EXTENT**2
    for shape, (real, imaginary) in zip(shapes, scrambled(size * 6).reshape(3, 2, size), strict=False):
        numbers = (
            real % 5
            if element.kind in "biu"
            else real / 5e8 + (imaginary / 5e8 * 1j if element.kind == "c" else 0)
        )
        sample = numbers.reshape(_PROBE_EXTENT, -1) + sys.modules["numpy"].eye(_PROBE_EXTENT) * 50
        yield sample[(*map(slice, shape), *[0] * (2 - len(shape)))].astype(element.char, order="C")


def _core_function(name: str) -> Any:
    return vars(sys.modules[_CORE])[name]


def _run(loop: inner_loops.Loop, extents: Sequence[int], arrays: Sequence[Any]) -> bytes:
    def row(*words: int) -> Any:
        return (ctypes.c_ssize_t * len(words))(*words)

    steps = [0] * len(arrays) + [stride for array in arrays for stride in array.strides]
    addresses = [layout.word_at(id(array) + layout.ARRAY_DATA) for array in arrays]
    inner_loops.LOOP_FUNCTION(loop.address)(row(*addresses), row(1, *extents), row(*steps), loop.data)
    return bytes(arrays[-1].tobytes())


@cache
def gufunc_loop(name: str, element: Number) -> inner_loops.Loop | None:
    """The loop on this type, if calling it directly agrees with calling the generalised ufunc."""
    module, axes, is_real = _GUFUNCS[name]
    function: Any = getattr(sys.modules.get(module), name, None)
    if type(function) is not type(_core_function("add")):
        return None
    layout.check_numpy()
    result_char = element.char.lower() if is_real else element.char
    loop = inner_loops.look_up(function, f"{element.char * (len(axes) - 1)}->{result_char}")
    if loop is None:
        return None
    extents = [_PROBE_EXTENT, 7, 5][: max(itertools.chain(*axes)) + 1]
    *operands, result = _samples(element, [tuple(extents[axis] for axis in own) for own in axes])
    result = sys.modules["numpy"].array(result.real, result_char)
    with sys.modules["numpy"].errstate(all="ignore"):
        return loop if _run(loop, extents, [*operands, result]) == function(*operands).tobytes() else None


@cache
def dot_goes_as_matmul(element: Number) -> bool:
    """Whether `np.dot` makes the same calls to BLAS as `matmul` does, on operands with no gaps."""
    if (loop := gufunc_loop("matmul", element)) is None:
        return False
    numpy, dot = sys.modules["numpy"], _core_function("dot")
    first, second = _samples(element, [(_PROBE_EXTENT, _PROBE_EXTENT)] * 2)
    lefts, rights = (first, first.T, first[:1]), (second, second.T, first.T, second[:, :1])
    with numpy.errstate(all="ignore"):
        for left, right in itertools.product(lefts, rights):
            theirs = dot(left, right)
            result = ~theirs if element.kind == "b" else theirs * 0
            if _run(loop, (*left.shape, right.shape[1]), [left, right, result]) != theirs.tobytes():
                return False
    return True


@cache
def dot_function(element: Number) -> int | None:
    """The dtype's inner product, if calling it directly agrees with `np.dot` and `np.matmul` on vectors."""
    if not float_status.ERRORS:
        return None
    layout.check_numpy()
    numpy = sys.modules["numpy"]
    address = layout.dtype_function(numpy.dtype(element.char), "dot")
    first, second = _samples(element, [(_PROBE_EXTENT, _PROBE_EXTENT)] * 2)
    result = numpy.zeros(1, element.char)
    with numpy.errstate(all="ignore"):
        for left, right in ((first[0], second[1]), (first[:, 2], second[3]), (first[4, 5:8], second[9, :3])):
            x, y, out = (layout.word_at(id(array) + layout.ARRAY_DATA) for array in (left, right, result))
            _DOT(address)(x, left.strides[0], y, right.strides[0], out, len(left), 0)
            if any(_core_function(name)(left, right) != result[0] for name in ("dot", "matmul")):
                return None
        return address if element.kind != "c" or _multiplies_plainly(first[1], second[2]) else None


def _multiplies_plainly(xs: Any, ys: Any) -> bool:
    """Whether `np.dot` rounds both halves of a single complex product. A C compiler may have fused them."""
    theirs = sys.modules["numpy"].array(list(map(_core_function("dot"), xs[:, None], ys[:, None])))
    real, imaginary = xs.real * ys.real - xs.imag * ys.imag, xs.real * ys.imag + xs.imag * ys.real
    return bool((theirs.real == real).all() and (theirs.imag == imaginary).all())


def _flags_of(b: Builder, routine: Reg, work: Reg, arguments: Sequence[Reg]) -> Reg:
    """Call it, and give whether it raised an error flag."""

    def run() -> Reg:
        b.call(routine, "void", *arguments)
        return float_status.read(b)

    return float_status.watching(b, work < _HASTY, lambda: float_status.clear(b), run).ne(0)


def _watched(name: str, parameters: Sequence[str]) -> Callable[..., Reg]:
    """Gives `call(routine, work, *arguments)`, which is 1 if it raised an error flag, or `_NO_MEMORY`."""

    def write(b: Builder) -> None:
        routine, work, *arguments = b.arguments
        thread = b.variable(PTR, b.null)
        with b.when(work >= _LONG):
            thread.store(b.call("PyEval_SaveThread", PTR))
        raised = _flags_of(b, routine, work, arguments)
        with b.when(thread.load(PTR).ne(0)):
            b.call("PyEval_RestoreThread", "void", thread.load(PTR))
        # A loop that runs out of memory sets an exception. NumPy's own call will meet the same.
        with b.when(b.call("PyErr_Occurred", PTR).ne(0), rarely=True):
            b.call("PyErr_Clear", "void")
            b.end(f"ret {b.constant(I32, _NO_MEMORY)}")
        b.end(f"ret {raised.resize(I32)}")

    build = partial(module_of, name, I32, [PTR, I64, *parameters], write)
    return lambda *arguments: arguments[0].builder.call_shared(build, name, I32, *arguments)


_call_loop = _watched("cellgraph.gufunc", [PTR] * 4)
_call_dot = _watched("cellgraph.dot", [PTR, I64, PTR, I64, PTR, I64, PTR])


def _leave_on(e: Emit, outcome: Reg, flags_matter: bool) -> None:
    e.exit_if(outcome.ne(0) if flags_matter else outcome.eq(_NO_MEMORY), Reason.WARNING)


def call_gufunc(
    e: Emit, name: str, element: Number, arrays: Sequence[Strided], work: Reg, raises: bool = False
) -> None:
    """Run the loop on its operands and result. `raises`: NumPy makes an exception of a flag, in any state."""
    loop = gufunc_loop(name, element)
    assert loop is not None
    extents: dict[int, Reg] = {}
    for array, axes in zip(arrays, _GUFUNCS[name].axes, strict=True):
        extents = dict(zip(axes, array.shape, strict=True)) | extents
    steps = [e.constant(I64, 0)] * len(arrays)
    steps += (
        stride_for_loop(*pair) for array in arrays for pair in zip(array.shape, array.strides, strict=True)
    )
    dimensions = [e.constant(I64, 1), *(extents[axis] for axis in sorted(extents))]
    rows = map(e.row_of, ([array.data for array in arrays], dimensions, steps))
    symbol = f"gufunc.{name}.{element}"
    data = e.symbol(f"{symbol}.data", loop.data) if loop.data else e.null
    routine = e.symbol(symbol, loop.address)
    if e.makes_objects:
        outcome = _call_loop(routine, work, *rows, data)
    else:
        # A team has no GIL to let go of. It leaves long calls to the region, and to BLAS's own threads.
        e.exit_if(work >= _LONG)
        outcome = _flags_of(e, routine, work, [*rows, data]).resize(I32)
    _leave_on(e, outcome, raises or e.numpy_errors is not NumPyErrors.IGNORED)
    if known(work) is None or int(work.name) >= _LONG:
        e.spend(work)


def stride_for_loop(extent: Reg, stride: Reg) -> Reg:
    """A generalised ufunc passes zero along an axis of one element, and its loops notice."""
    if known(extent) is None:
        return extent.eq(1).select(0, stride)
    return extent.builder.constant(I64, 0) if known(extent) == 1 else stride


def call_dot(e: Emit, element: Number, left: Strided, right: Strided) -> Parts:
    """The inner product of two vectors. A short one with a finite result costs only the call."""
    address, length, result = dot_function(element), left.shape[0], aligned_bytes(e, element.itemsize)
    assert address is not None
    routine, done = e.symbol(f"dot.{element}", address), e.label()
    arguments = left.data, left.strides[0], right.data, right.strides[0], result, length, e.null
    checked = element.kind in "fc" and e.numpy_errors is not NumPyErrors.IGNORED
    with e.when(length < _LONG):
        e.call(routine, "void", *arguments)
        suspect = e.constant(BIT, False)
        for part in objects.load_number(result, element) if checked else ():
            suspect |= part.is_not_finite()
        e.jump_if(~suspect, done)
    _leave_on(e, _call_dot(routine, length, *arguments), checked)
    e.start(done)
    e.spend(length)
    return objects.load_number(result, element)
