"""NumPy's functions that are no faster natively, called without a crossing.

Each is spelled out as calls of NumPy's C functions, which on these operands run no Python code and never
warn. The result's type is an expectation, and is checked as the result is read.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Build, Effect, Op, Rule
from ...ir.types import FLOAT64, Array, Atom, Number, Type
from ...native import ndarrays, objects
from ...native.builder import PTR, Reg
from ...native.emit import Emit
from ...native.ndarrays import as_seen
from ...native.values import Native
from .. import c_calls, derivatives, library
from ..derivatives import Adjoints, Argument, NoRule
from .displays import display_of, promoted, type_of
from .gather_plans import INTP
from .gathers import TAKE
from .interpolation import INTERP
from .operands import like_type
from .options import axis_of, is_index
from .reshaping import FLATTEN, RAVEL, RESHAPE, wanted_shape
from .spellings import function_and_method, overload_each

_CORE = sys.modules["numpy._core._multiarray_umath"]
_NDARRAY = _CORE.ndarray
_SORT_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")
_MODES = ("full", "same", "valid")
_TRAITS: dict[str, Any] = {"captures": True, "whole_array": True}
#: What a call counts towards the next safepoint: in itself, and for each element that it sees.
_CALL_WORK, _ELEMENT_WORK = 200, 8


def _elements(*atoms: Atom) -> list[Number]:
    return [number for atom in atoms if isinstance(number := getattr(atom, "element", atom), Number)]


def _cast_quietly(*atoms: Atom, kinds: str = "biufc") -> bool:
    """Widening single precision warns about a signalling NaN."""
    numbers = set(_elements(*atoms))
    plain = len(numbers) == 1 or not any(number.name in ("f32", "c64") for number in numbers)
    return plain and all(number.kind in kinds for number in numbers)


def _common(*atoms: Atom) -> Number:
    first, *rest = _elements(*atoms)
    return functools.reduce(promoted, rest, promoted(None, first))


def _vector(element: Number) -> Type:
    return (types.array(element, [None]),)


def _shaped_like(element: Number, model: Atom) -> Type:
    return (types.array(element, model.shape) if isinstance(model, Array) else element,)


def spend_on(e: Emit, *natives: Native) -> None:
    for native in natives:
        if isinstance(native.atom, Array):
            e.spend(ndarrays.size_of(native.shape) * _ELEMENT_WORK + _CALL_WORK)


def as_arguments(e: Emit, operands: Sequence[Native]) -> list[Native | Value]:
    """The node's operands, for a `Build`."""
    pairs = zip(operands, e.node.inputs, strict=True)
    return [native if isinstance(native.atom, Array) else value for native, value in pairs]


def _result_of(e: Emit, recipe: Build, *operands: Native) -> Native:
    return result_from(e, c_calls.call_recipe(e, recipe), *operands)


def result_from(e: Emit, ref: Reg, *operands: Native) -> Native:
    """Read a new reference as the node's result."""
    if isinstance(e.result, Number):
        result = e.make(e.result, *c_calls.number_from(e, ref, e.result))
    else:
        result = e.unbox(e.own(ref))
    spend_on(e, *operands, result)
    return result


def _calls(
    ops: Sequence[Op], parameters: str, function: Callable[..., Any], samples: str = ""
) -> Callable[[Rule], Rule]:
    """Gives the ops a form that passes their operands to a C function. Decorates its type rule."""

    def emit(e: Emit, *operands: Native) -> Native:
        return _result_of(e, Build(function, as_arguments(e, operands)), *operands)

    def register(rule: Rule) -> Rule:
        schema = f"{parameters} -> result"
        overload_each(ops, schema, rule=rule, effect=Effect.READS, samples=samples, cost=300, **_TRAITS)(emit)
        return rule

    return register


@_calls(RESHAPE, "array, *any", _NDARRAY.reshape)
def _reshaped_type(node: Node, array: Array, *_: Atom) -> Type | None:
    """What the views leave over, where NumPy decides between a view and a copy."""
    if (shape := wanted_shape(node)) is None:
        return None
    extents = [extent if extent and extent > 0 else None for extent in shape]
    return (as_seen(node, array.but(shape=extents, dense=False, transposed=False, packed=len(shape) == 1)),)


@_calls(RAVEL, "array, str", _NDARRAY.ravel, "(arange(6).reshape(2, 3).T,)")
@_calls([FLATTEN], "array, str", _NDARRAY.flatten)
def _flat_type(node: Node, array: Array, order: Atom) -> Type | None:
    if node.inputs[1].constant not in ("C", "F", "A", "K"):
        return None
    return (types.array(array.element, [array.tiny_size], writeable=array.writeable or node.op is FLATTEN),)


@_calls(TAKE, "array, array|index, None", _NDARRAY.take, "(arange(6).reshape(2, 3), arange(2))")
def _taken_type(node: Node, array: Array, indices: Atom, axis: Atom) -> Type | None:
    return _shaped_like(array.element, indices) if _cast_quietly(indices, kinds="iu") else None


def _is_plain_sort(node: Node) -> bool:
    return is_index(node.inputs[1]) and node.inputs[2].constant in _SORT_KINDS


@_calls(
    function_and_method("argsort", "axis=-1, kind=None"),
    "array, any, any",
    _NDARRAY.argsort,
    "(-arange(3.0),)",
)
def _ranks_type(node: Node, array: Array, axis: Atom, kind: Atom) -> Type | None:
    if axis is types.NONE and node.inputs[2].constant in _SORT_KINDS:
        return _vector(INTP)
    return _shaped_like(INTP, array) if _is_plain_sort(node) else None


@_calls(
    function_and_method("searchsorted", "v, side='left'", "v, /, side='left'"),
    "array, array|number, str",
    _NDARRAY.searchsorted,
    "(arange(3.0), 1.5), (arange(3.0), arange(3.0))",
)
def _insertion_type(node: Node, array: Array, values: Atom, side: Atom) -> Type | None:
    plain = _cast_quietly(array, values) and node.inputs[2].constant in ("left", "right")
    return _shaped_like(INTP, values) if plain else None


@_calls(
    function_and_method("repeat", "repeats, axis=None", "repeats, /, axis=None"),
    "array, array|index, int|None",
    _NDARRAY.repeat,
    "(arange(3.0), 2), (arange(3.0), -1)",
)
def _repeated_type(node: Node, array: Array, repeats: Atom, axis: Atom) -> Type | None:
    along = axis_of(node.inputs[2], array.rank)
    if not _cast_quietly(repeats, kinds="iu") or (along is None and axis is not types.NONE):
        return None
    shape = [None if n == along else extent for n, extent in enumerate(array.shape)]
    return _vector(array.element) if along is None else (types.array(array.element, shape),)


@_calls(
    [library.function("numpy.bincount", "x, /, weights=None, minlength=0")],
    "array, array|None, index",
    _CORE.bincount,
    "(arange(3) % 2,), (arange(-1, 2),)",
)
def _counts_type(node: Node, array: Array, weights: Atom, length: Atom) -> Type | None:
    plain = array.element.kind in "iu" and _cast_quietly(array, weights, kinds="biuf")
    return _vector(INTP if weights is types.NONE else FLOAT64) if plain else None


@_calls(
    [INTERP],
    "array|number, array, array, number|None, number|None",
    _CORE.interp,
    "(arange(4) / 2, arange(3.0), arange(3) * 2)",
)
def _interpolated_type(node: Node, *atoms: Atom) -> Type | None:
    return _shaped_like(FLOAT64, atoms[0]) if _cast_quietly(*atoms, FLOAT64, kinds="iuf") else None


@_calls(
    [library.function("numpy.correlate", "a, v, mode='valid'")],
    "array, array, str",
    _CORE.correlate2,
    "(arange(3.0), arange(3.0))",
)
def _correlation_type(node: Node, first: Array, second: Array, mode: Atom) -> Type | None:
    plain = first.rank == second.rank == 1 and _cast_quietly(first, second)
    return _vector(_common(first, second)) if plain and node.inputs[2].constant in _MODES else None


@library.function("numpy.convolve", "a, v, mode='full'").overload(
    "array, array, str -> array",
    rule=_correlation_type,
    effect=Effect.READS,
    samples="(arange(3.0), arange(3.0))",
    cost=800,
    **_TRAITS,
)
def _convolve(e: Emit, first: Native, second: Native, mode: Native) -> Native:
    e.exit_if(first.shape[0].eq(0) | second.shape[0].eq(0))
    swapped = second.shape[0] > first.shape[0]
    longer, shorter = (
        Native((types.ANY,), {types.ANY: ()}, swapped.select(one.ref, other.ref))
        for one, other in ((second, first), (first, second))
    )
    kernel = Build(operator.getitem, [shorter, slice(None, None, -1)])
    return _result_of(e, Build(_CORE.correlate, [longer, kernel, mode.constant]), first, second)


# NumPy multiplies the length by the repetitions in their own type, so a narrow one could wrap.
@library.function("numpy.tile", "A, reps").overload(
    "array, int|i64 -> array",
    rule=lambda node, array, reps: _vector(array.element) if array.rank == 1 else None,
    effect=Effect.READS,
    samples="(arange(3.0), 2), (arange(3.0), 1), (arange(3.0), -1)",
    cost=2000,
    **_TRAITS,
)
def _tile(e: Emit, array: Native, reps: Native) -> Native:
    """One repetition is a plain copy. More are a view of an array that has a row for each."""
    e.exit_if(array.shape[0].eq(0) | reps.value.eq(0))
    made, once = e.variable(PTR), reps.value.eq(1)
    with e.when(once):
        made.store(c_calls.call_recipe(e, Build(_NDARRAY.copy, [array])))
    with e.when(~once):
        rows = Build(_NDARRAY.repeat, [Build(_NDARRAY.reshape, [array, 1, -1]), reps, 0])
        made.store(c_calls.call_recipe(e, Build(_NDARRAY.reshape, [rows, -1])))
    return result_from(e, made.load(PTR))


def _sorted_type(node: Node, array: Array, *_: Atom) -> Type | None:
    atom = like_type(array.element, array)
    return (atom,) if atom and _is_plain_sort(node) else None


def _sort_itself(e: Emit, array: Native, axis: Native, kind: Native) -> None:
    objects.decref(c_calls.call_recipe(e, Build(_NDARRAY.sort, [array, axis, kind.constant])))
    spend_on(e, array)


@library.function("numpy.sort", "a, axis=-1, kind=None").overload(
    "array, any, any -> array",
    rule=_sorted_type,
    effect=Effect.READS,
    samples="(-arange(3.0),)",
    cost=700,
    **_TRAITS,
)
def _sort(e: Emit, array: Native, axis: Native, kind: Native) -> Native:
    result = _result_of(e, Build(_NDARRAY.copy, [array, "K"]))
    _sort_itself(e, result, axis, kind)
    return result


library.function("numpy.ndarray.sort", "self, axis=-1, kind=None").overload(
    "array, any, any -> None",
    rule=lambda node, array, *_: (types.NONE,) if array.writeable and _is_plain_sort(node) else None,
    effect=Effect.WRITES,
    samples="(-arange(3.0),)",
    cost=60,
    **_TRAITS,
)(_sort_itself)


def _appended_type(node: Node, array: Array, values: Atom) -> Type | None:
    display = display_of(node, node.inputs[1])
    atoms = [array, *(atom for item in (display.items if display else ()) for atom in type_of(item))]
    known = display and all(isinstance(atom, Array | Number) for atom in atoms)
    return _vector(_common(*atoms)) if known and _cast_quietly(*atoms) else None


@library.function("numpy.append", "arr, values").overload(
    "array, array|number|list|tuple -> array",
    rule=_appended_type,
    effect=Effect.READS,
    samples="(arange(3.0), 2), (arange(6).reshape(2, 3), arange(2))",
    cost=1200,
    **_TRAITS,
)
def _append(e: Emit, *operands: Native) -> Native:
    vectors = [Build(_NDARRAY.ravel, [Build(_CORE.asarray, [operand])]) for operand in operands]
    return _result_of(e, Build(_CORE.concatenate, [Build(None, vectors)]))


derivatives.flat("argsort ndarray.argsort searchsorted ndarray.searchsorted", "numpy")


@derivatives.rule("numpy.repeat numpy.ndarray.repeat")
def _repeat_term(g: Argument, out: Argument, a: Argument, repeats: Argument, axis: Argument) -> Adjoints:
    return derivatives.moved(g, a, f"np.repeat({{}}, {repeats}, {axis})")


@derivatives.rule("numpy.tile")
def _tile_term(g: Argument, out: Argument, a: Argument, reps: Argument) -> Adjoints:
    return derivatives.moved(g, a, f"np.tile({{}}, {reps})")


@derivatives.rule("numpy.sort")
def _sort_term(g: Argument, out: Argument, a: Argument, axis: Argument, kind: Argument) -> Adjoints:
    return derivatives.moved(g, a, f"np.take_along_axis({{}}, np.argsort({a}, {axis}, 'stable'), {axis})")


@derivatives.rule("numpy.bincount", arrays=2)
def _bincount_terms(g: Argument, out: Argument, bins: Argument, *_: Argument) -> Adjoints:
    return None, f"{g}[{bins}]"


@derivatives.rule("numpy.interp", arrays=3)
def _interp_terms(
    g: Argument, out: Argument, x: Argument, xp: Argument, fp: Argument, *ends: Argument
) -> Adjoints:
    if any(end.value is not None for end in ends):
        raise NoRule("with left or right")
    return tuple(f"adjoint.interpolated({g}, {x}, {xp}, {fp}, {n})" for n in range(3))


@derivatives.rule("numpy.convolve", arrays=2)
def _convolve_terms(g: Argument, out: Argument, a: Argument, v: Argument, mode: Argument) -> Adjoints:
    full = f"adjoint.as_full({g}, {a.extent(0)} + {v.extent(0)} - 1, False)"
    return f"np.correlate({full}, {v}, 'valid')", f"np.correlate({full}, {a}, 'valid')"


@derivatives.rule("numpy.correlate", arrays=2)
def _correlate_terms(g: Argument, out: Argument, a: Argument, v: Argument, mode: Argument) -> Adjoints:
    full = f"adjoint.as_full({g}, {a.extent(0)} + {v.extent(0)} - 1, {a.extent(0)} < {v.extent(0)})"
    return f"np.convolve({full}, {v}, 'valid')", f"np.correlate({full}, {a}, 'valid')[::-1]"
