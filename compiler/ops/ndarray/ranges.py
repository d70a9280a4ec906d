"""Evenly spaced numbers, rounded as `arange` and `linspace` round them."""

from __future__ import annotations

import sys
from functools import cache

from ...ir import types
from ...ir.graph import Node
from ...ir.types import FLOAT64, INT64, NONE, Atom, Number, Type
from ...native.builder import F64, I64, Reg
from ...native.emit import Emit
from ...native.ndarrays import address_of, new_array
from ...native.values import Native
from .. import c_calls, derivatives, library
from ..derivatives import Adjoints, Argument
from ..numbers import as_float, as_index
from .constructors import fresh_type
from .options import dtype_of, known_extent

ARANGE = library.function("numpy.arange", "start, /, stop=None, step=None, dtype=None")
LINSPACE = library.function("numpy.linspace", "start, stop, num=50, endpoint=True")
_REAL = "int|i64|float|f64"
#: Up to here, the sum of two integers is exact as a float, and nothing overflows.
_LARGEST_WHOLE, _LARGEST_REAL = 2.0**51, 1e150


def _moderate(e: Emit, number: Native) -> Reg:
    value = as_float(number)
    e.exit_if(abs(value).compare("ugt", _LARGEST_REAL if number.atom.kind == "f" else _LARGEST_WHOLE))
    return value


@cache
def _rounds_each_step() -> bool:
    """A build of NumPy may fuse the multiplication and the addition in its `arange`."""
    arange = sys.modules["numpy._core._multiarray_umath"].arange
    return all(x == 0.3 + i * (0.3 + 0.1 - 0.3) for i, x in enumerate(arange(0.3, 9, 0.1).tolist()))


def _arange_type(node: Node, start: Atom, stop: Atom, step: Atom, dtype: Atom) -> Type | None:
    given = [atom for atom in (start, stop, step) if isinstance(atom, Number)]
    natural = FLOAT64 if any(atom.kind == "f" for atom in given) else INT64
    element = dtype_of(node.inputs[3], natural)
    if types.BOOL in given or element not in (natural, FLOAT64) or not _rounds_each_step():
        return None
    length = known_extent(node.inputs[0]) if len(given) == 1 else None
    return fresh_type(node, element, [length and max(length, 0)])


@ARANGE.overload(
    f"{_REAL}, {_REAL}|None, {_REAL}|None, any -> array",
    rule=_arange_type,
    allocates=True,
    samples="""(3,), (-2,), (50,), (7, -9, -2), (1, 2, 0), (0.3, 9.0, 0.1), (-0.0, 1.0, 0.5), (1.0, 1.3, 0.1),
    (0.0, nan, 1.0), (2**62, 2**62 + 3, 1)""",
    cost=450,
)
def _arange(e: Emit, first: Native, second: Native, spacing: Native, dtype: Native) -> Native:
    start, stop = e.constant(F64, 0), _moderate(e, first)
    if second.atom is not NONE:
        start, stop = stop, _moderate(e, second)
    step = e.constant(F64, 1) if spacing.atom is NONE else _moderate(e, spacing)
    steps = (stop - start) / step
    e.exit_if(abs(steps).compare("ugt", _LARGEST_WHOLE) | (steps.eq(0) & stop.ne(start)))
    length = e.intrinsic("smax", e.intrinsic("ceil", steps).cast("fptosi", I64), e.constant(I64, 0))
    array = new_array(e, [length])
    following, is_whole = start + step, array.atom.element is INT64
    with e.count(array.shape[0]) as i:
        if is_whole:
            value = start.cast("fptosi", I64) + i * step.cast("fptosi", I64)
        else:
            value = start + i.cast("sitofp", F64) * (following - start)
        address_of(array, [i]).store(value)
    for position, value in enumerate(() if is_whole else (start, following)):
        with e.when(array.shape[0] > position):
            address_of(array, [position]).store(value)
    e.spend(length)
    return array


def _linspace_type(node: Node, start: Atom, stop: Atom, *_: Atom) -> Type | None:
    if types.BOOL in (start, stop) or c_calls.original(LINSPACE) is None:
        return None
    return fresh_type(node, FLOAT64, [known_extent(node.inputs[2])])


def linspace_is_a_view(node: Node) -> bool:
    linspace = c_calls.original(LINSPACE)
    assert linspace is not None
    return linspace(0, 1, 2).base is not None


@LINSPACE.overload(
    f"{_REAL}, {_REAL}, index, bool -> array",
    rule=_linspace_type,
    allocates=True,
    hides_base=linspace_is_a_view,
    samples="(0, 1), (0.1, -7.3, 3, True), (0.1, 0.1, 30, False), (-0.0, 0.7, 30, False), (0, inf)",
    cost=5000,
)
def _linspace(e: Emit, first: Native, last: Native, number: Native, endpoint: Native) -> Native:
    start, stop, length = _moderate(e, first), _moderate(e, last), as_index(e, number)
    step = (stop - start) / (length - endpoint.value.resize(I64)).cast("sitofp", F64)
    e.exit_if((length < 2) | (step.eq(0) & stop.ne(start)))
    array = new_array(e, [length])
    with e.count(array.shape[0]) as i:
        address_of(array, [i]).store(i.cast("sitofp", F64) * step + start)
    with e.when(endpoint.value):
        address_of(array, [array.shape[0] - 1]).store(stop)
    e.spend(length)
    return array


@derivatives.rule(ARANGE, arrays=0)
def _arange_terms(g: Argument, out: Argument, start: Argument, stop: Argument, *_: Argument) -> Adjoints:
    first = derivatives.FLAT if stop.constant is None else f"np.sum({g})"
    return first, derivatives.FLAT, f"{g} @ np.arange({out.extent(0)})"


@derivatives.rule(LINSPACE, arrays=2)
def _linspace_terms(
    g: Argument, out: Argument, start: Argument, stop: Argument, *options: Argument
) -> Adjoints:
    share = f"np.linspace(0.0, 1.0, {options[0]}, {options[1]})" + f"[:{', None' * (out.ndim - 1)}]"
    terms = f"{g} * (1 - {share})", f"{g} * {share}"
    return tuple(map(derivatives.summed_to, terms, [out.shape] * 2, (start, stop)))
