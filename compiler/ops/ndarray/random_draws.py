"""Arrays of draws from NumPy's generators. Each is the scalar draw, repeated in C order."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import FLOAT64, INT, INT64, NONE, Array, Atom, Instance, Number, Type
from ...native import layout, objects
from ...native.builder import BIT, F64, I64, PTR, Reg
from ...native.emit import Emit
from ...native.ndarrays import address_of, checked_shape, new_array, size_of
from ...native.values import Native
from .. import mersenne
from ..c_calls import call_object
from ..random_integers import INTEGERS, RANDINT, bounds
from ..random_samplers import REAL_NUMBER, SAMPLERS, Sampler
from ..random_streams import NativeStream, ScratchStream, agrees, draws_alike, is_legacy
from . import random_normals, random_units
from .constructors import fresh_type
from .options import dtype_of, extents_of, read_shape, shape_of
from .walks import each_index

GENERATOR = "RandomState|Generator"
#: The work of a draw, in additions.
DRAW_WORK = 16
_CHECKED = 5
_FROM_UNITS: dict[str, Callable[..., Any]] = dict.fromkeys(("rand", "random", "random_sample"), lambda u: u)
_FROM_UNITS["uniform"] = lambda unit, low, high: low + (high - low) * unit


def _size_operands(node: Node, sampler: Sampler) -> list[Value]:
    """`size`, or the dimensions of `rand` and `randn`."""
    return [value for value in node.inputs[1 + len(sampler.parameters) :] if value.type != (NONE,)]


def _drawn_shape(node: Node, sampler: Sampler, arrays: Sequence[Array]) -> Sequence[int | None] | None:
    sizes = _size_operands(node, sampler)
    if not sizes:
        return max((array.shape for array in arrays), key=len, default=None)
    if "size" in sampler.op.parameters:
        return shape_of(node, sizes[0])
    return extents_of(node.inputs[1:])


def _read_drawn_shape(e: Emit, sampler: Sampler, arrays: Sequence[Native]) -> Sequence[Reg]:
    if sizes := _size_operands(e.node, sampler):
        return [extent for size in sizes for extent in read_shape(e, size)]
    return max((array.shape for array in arrays), key=len)


@cache
def _repeats_formula(cls: type, sampler: Sampler) -> bool:
    """Whether the method fills an array as the formula would, with numbers and with arrays for parameters."""
    formula, examples = sampler.formula, sampler.examples
    if formula is None or not agrees(cls, sampler.name, formula, sampler.result.cls, *examples):
        return False
    rows = [examples[0]] * _CHECKED + examples * bool(sampler.parameters)

    def theirs(generator: Any) -> list[Any]:
        method = getattr(generator, sampler.name)
        arrays = [method(*examples[0], _CHECKED)]
        arrays += [method(*zip(*examples, strict=True))] if sampler.parameters else []
        return [x for array in arrays if array.dtype.char == _element(sampler).char for x in array.tolist()]

    return draws_alike(cls, theirs, lambda stream: [formula(stream, *row) for row in rows])


def _element(sampler: Sampler) -> Number:
    return INT64 if sampler.result is INT else FLOAT64


def _array_type(sampler: Sampler, node: Node, generator: Instance, *operands: Atom) -> Type | None:
    pairs = [
        (p, atom) for p, atom in zip(sampler.parameters, operands, strict=False) if isinstance(atom, Array)
    ]
    shape = _drawn_shape(node, sampler, [atom for _, atom in pairs])
    if shape is None or not _repeats_formula(generator.cls, sampler):
        return None
    for parameter, array in pairs:
        if array.rank > len(shape) or array.element.kind not in ("i" if parameter.atom is INT else "iuf"):
            return None
    return fresh_type(node, _element(sampler), shape)


def _draw_array(sampler: Sampler, e: Emit, generator: Native, *operands: Native) -> Native:
    given = operands[: len(sampler.parameters)]
    arrays = [operand for operand in given if isinstance(operand.atom, Array)]
    shape, formula = _read_drawn_shape(e, sampler, arrays), sampler.formula
    assert formula is not None
    for array in arrays:
        for extent, wanted in zip(array.shape[::-1], shape[::-1], strict=False):
            e.exit_if(extent.ne(wanted))

    def values_at(index: Sequence[Reg]) -> list[Reg]:
        return sampler.read(e, [_parameter_at(e, operand, index) for operand in given])

    # NumPy checks the parameters even if it has nothing to draw.
    checked = shape[len(shape) - max((array.atom.rank for array in arrays), default=0) :]
    if arrays:
        e.exit_if(size_of(checked).eq(0))
    with each_index(e, checked) as index:
        sampler.check(e, values_at(index))
    stream, result = NativeStream(e, generator), new_array(e, shape)
    count = size_of(result.shape)
    rescale = None if result.atom.tiny_size else _fill_with_noise(e, sampler, generator, stream, result)

    def draw_at(target: Reg, values: Sequence[Reg]) -> None:
        target.store(formula(stream, *values) if rescale is None else rescale(target.load(F64), *values))

    if arrays:
        with each_index(e, result.shape) as index:
            draw_at(address_of(result, index), values_at(index))
    elif rescale is None or given:
        values = values_at(())
        with e.count(count) as position:
            draw_at(result.value.offset(position * layout.WORD), values)
    e.spend(count * DRAW_WORK)
    return result


def _fill_with_noise(
    e: Emit, sampler: Sampler, generator: Native, stream: NativeStream, out: Native
) -> Callable[..., Any] | None:
    """Where standard draws can be made in bulk, makes them, and gives what turns one into the sampler's."""
    cls, count = generator.atom.cls, size_of(out.shape)
    if (rescale := random_normals.rescaling(cls, sampler)) is not None:
        random_normals.fill(e, generator, stream, out.value, count)
    elif is_legacy(cls) and sampler.name in _FROM_UNITS and mersenne.numpys_is_known():
        random_units.fill_units(e, stream.bits, out.value, count)
        return _FROM_UNITS[sampler.name]
    return rescale


def _parameter_at(e: Emit, operand: Native, index: Sequence[Reg]) -> Native:
    if not isinstance(atom := operand.atom, Array):
        return operand
    return e.make(atom.element, *objects.load_number(address_of(operand, index[-atom.rank :]), atom.element))


def _called_type(sampler: Sampler, node: Node, generator: Instance, *operands: Atom) -> Type | None:
    if not agrees(generator.cls, sampler.name, None, sampler.result.cls, *sampler.examples):
        return None
    return fresh_type(node, _element(sampler), _drawn_shape(node, sampler, ()))


def _call_method(sampler: Sampler, e: Emit, generator: Native, *operands: Native) -> Native:
    """NumPy checks and allocates before it draws, so the interpreter can repeat a failed call."""
    sampler.check(e, sampler.read(e, operands))
    shape = checked_shape(e, e.result, _read_drawn_shape(e, sampler, ()))
    NativeStream(e, generator)  # Leaves the region if the generator is in use.
    drawn = e.own(call_object(e, getattr(generator.atom.cls, sampler.name), generator, *operands))
    strides = drawn.load(PTR, layout.ARRAY_STRIDES)
    steps = (strides.load(I64, axis * layout.WORD) for axis in range(len(shape)))
    result = e.make(e.result, drawn.load(PTR, layout.ARRAY_DATA), *shape, *steps)
    result.ref = drawn
    e.spend(size_of(shape) * DRAW_WORK)
    return result


for _sampler in SAMPLERS:
    _numbers = ["index" if parameter.atom is INT else REAL_NUMBER for parameter in _sampler.parameters]
    _sampler.op.overload(
        f"{', '.join([GENERATOR, *(f'{x}|array' for x in _numbers)])}, *any -> array",
        rule=partial(_array_type, _sampler),
        allocates=True,
        effect=Effect.WRITES,
        cost=600 + 300 * len(_numbers),
    )(partial(_draw_array, _sampler))
    _sampler.op.overload(
        f"{', '.join([GENERATOR, *_numbers])}, *any -> array",
        rule=partial(_called_type, _sampler),
        whole_array=True,
        captures=True,
        effect=Effect.WRITES,
        cost=50,
    )(partial(_call_method, _sampler))


def _fill_name(element: Number) -> str:
    return "bounded_bool_fill" if element.kind == "b" else f"bounded_uint{element.bits}_fill"


@cache
def fills_integers(cls: type, element: Number) -> bool:
    """Whether NumPy's exported loop is the one that the method uses. Narrow draws share a word in it."""
    high = 2 if element.kind == "b" else 101

    def theirs(generator: Any) -> Any:
        method = generator.randint if is_legacy(cls) else generator.integers
        return method(0, high, _CHECKED, element.char).tolist()

    def ours(stream: ScratchStream) -> Any:
        out = sys.modules["numpy._core._multiarray_umath"].zeros(_CHECKED, element.char)
        stream.sampler(
            _fill_name(element), "void", 0, high - 1, _CHECKED, int(is_legacy(cls)), out.ctypes.data
        )
        return out.tolist()

    return draws_alike(cls, theirs, ours)


def fill_integers(e: Emit, stream: NativeStream, cls: type, out: Native, low: Reg, most: Reg) -> None:
    """Fill a new array with integers from `low` to `low + most`."""
    element, count = out.atom.element, size_of(out.shape)
    offset = low & ((1 << element.bits) - 1)
    masked = e.constant(I64, is_legacy(cls))
    stream.sampler(_fill_name(element), "void", offset, most, count, masked, out.value)
    e.spend(count * DRAW_WORK)


def _integers_type(node: Node, generator: Instance, *_: Atom) -> Type | None:
    element = dtype_of(node.inputs[4]) if len(node.inputs) > 4 else INT64
    if element is None or element.kind not in "biu" or not fills_integers(generator.cls, element):
        return None
    return fresh_type(node, element, shape_of(node, node.inputs[3]))


_INTEGERS: dict[str, Any] = {"rule": _integers_type, "allocates": True, "effect": Effect.WRITES, "cost": 5000}


@RANDINT.overload("RandomState, index, index|None, *any -> array", **_INTEGERS)
@INTEGERS.overload("Generator, index, index|None, any, any, bool -> array", **_INTEGERS)
def _integers(e: Emit, generator: Native, low: Native, high: Native, *options: Native) -> Native:
    (start, stop), element = bounds(e, low, high), e.result.element
    is_open = ~options[-1].value if e.node.op is INTEGERS else e.constant(BIT, True)
    last, signed = stop - is_open.resize(I64), element.kind == "i"
    e.exit_if((start > stop) | (is_open & start.eq(stop)))
    e.exit_if(start < (-(1 << element.bits - 1) if signed else 0))
    e.exit_if(last > min((1 << element.bits - signed) - 1, types.INT64_MAX))
    stream, result = NativeStream(e, generator), new_array(e, read_shape(e, e.node.inputs[3]))
    fill_integers(e, stream, generator.atom.cls, result, start, last - start)
    return result
