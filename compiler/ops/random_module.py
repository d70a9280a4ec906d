"""The standard library's `random`, whose functions are the methods of one `random.Random`."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import FLOAT, FLOAT64, INT, NONE, Array, Atom, Instance, Type
from ..native import objects
from ..native.builder import I64, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import derivatives, library
from .derivatives import Adjoints, Argument
from .numbers import as_exact_float, as_index, checked
from .random_patches import is_unpatched, watch_rows
from .random_streams import Formula
from .random_twister import NativeTwister, agrees
from .sequences import any_item_type

_CLASS = random.Random
types.tracked_classes.add(_CLASS)

_REAL = "int|float|f64"
#: Arithmetic on a draw and on operands below this size cannot overflow.
_MODERATE = 1e150


def _method(name: str, signature: str = "") -> Op:
    return library.function(f"random.Random.{name}", f"self, /, {signature}")


def draws(
    op: Op,
    operands: str,
    result: Callable[..., Type | None],
    formula: Formula,
    *examples: tuple[Any, ...],
    **traits: Any,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add a form that is chosen only if the method is unpatched and agrees with the formula."""
    name = op.name.rpartition(".")[2]

    def rule(node: Node, twister: Instance, *atoms: Atom) -> Type | None:
        usable = twister.cls is _CLASS and is_unpatched(name) and agrees(_CLASS, name, formula, *examples)
        return result(node, *atoms) if usable else None

    return op.overload(
        f"Random, {operands} -> drawn",
        rule=rule,
        effect=Effect.WRITES,
        captures=True,
        assumes=partial(is_unpatched, name),
        watches=partial(watch_rows, name),
        **traits,
    )


def _real_type(node: Node, *atoms: Atom) -> Type:
    return (FLOAT64 if FLOAT64 in atoms else FLOAT,)


def _int_type(*_: Any) -> Type:
    return (INT,)


def _continuous(name: str, signature: str, formula: Formula, cost: int, divides: bool = False) -> None:
    example = (0.3, 1.7)[: len(signature.split())]

    @draws(_method(name, signature), f"{_REAL}, " * len(example), _real_type, formula, example, cost=cost)
    def draw(e: Emit, twister: Native, *operands: Native) -> Any:
        values = [as_exact_float(e, operand) for operand in operands]
        for value in values:
            # Python would raise, or NumPy warn, only after the draw.
            if divides:
                e.exit_if(~(abs(value) > 1 / _MODERATE))
            if e.result is FLOAT64:
                e.exit_if(~(abs(value) < _MODERATE))
        return formula(NativeTwister(e, twister), *values)


_continuous("random", "", lambda stream: stream.uniform(), 40)
_continuous("uniform", "a, b", lambda stream, a, b: a + (b - a) * stream.uniform(), 130)
_continuous("gauss", "mu=0.0, sigma=1.0", lambda stream, mu, sigma: mu + stream.paired_normal() * sigma, 330)
_continuous(
    "normalvariate", "mu=0.0, sigma=1.0", lambda stream, mu, sigma: mu + stream.ratio_normal() * sigma, 450
)
_continuous(
    "expovariate",
    "lambd=1.0" if sys.version_info >= (3, 12) else "lambd",
    lambda stream, rate: -stream.math("log", -stream.uniform() + 1.0) / rate,
    200,
    divides=True,
)


_GET_BITS = library.function("random.Random.getrandbits", "self, k, /")


@draws(_GET_BITS, "int", _int_type, lambda stream, k: stream.bits(k), (1,), (32,), (45,), cost=50)
def _getrandbits(e: Emit, twister: Native, k: Native) -> Reg:
    count = as_index(e, k)
    e.exit_if((count < 1) | (count > 63))
    return NativeTwister(e, twister).bits(count)


def _between(stream: Any, first: Any, last: Any) -> Any:
    return first + stream.below(last - first + 1)


@draws(_method("randint", "a, b"), "int|i64, int|i64", _int_type, _between, (1, 6), (-3, 2**40), cost=400)
def _randint(e: Emit, twister: Native, a: Native, b: Native) -> Any:
    first, last = as_index(e, a), as_index(e, b)
    e.exit_if(checked(e, "ssub", checked(e, "sadd", last, e.constant(I64, 1)), first) <= 0)
    return _between(NativeTwister(e, twister), first, last)


def _from_range(stream: Any, *bounds: int) -> int:
    choices = range(*bounds)
    return choices[int(stream.below(len(choices)))]


@draws(
    _method("randrange", "start, stop=None, step=1"),
    "index, index|None, index",
    _int_type,
    _from_range,
    *((8,), (-3, 2**40), (2, 90, 7), (5, -9, -2)),
    cost=330,
)
def _randrange(e: Emit, twister: Native, start: Native, stop: Native, step: Native) -> Reg:
    first, stride = as_index(e, start), as_index(e, step)
    if stop.atom is NONE:
        e.exit_if(stride.ne(1) | (step.atom is not INT))
        first, width = e.constant(I64, 0), first
    else:
        width = checked(e, "ssub", as_index(e, stop), first)
    e.exit_if(stride.eq(0) | (stride > 0).select(width <= 0, width >= 0) | width.eq(types.INT64_MIN))
    count = (width - (stride > 0).select(1, -1)).op("sdiv", stride) + 1
    return first + stride * NativeTwister(e, twister).below(count)


CHOICE = _method("choice", "seq")


def from_sequence(stream: Any, items: Any) -> Any:
    return items[stream.below(len(items))]


@draws(CHOICE, "list|tuple", any_item_type, from_sequence, ("abcde",), ("abcd",), borrows=True, cost=280)
def _choose_item(e: Emit, twister: Native, sequence: Native) -> Native:
    return choose_item(e, twister, sequence, lambda n: objects.sequence_item(sequence, n).load(PTR))


def choose_item(e: Emit, twister: Native, sequence: Native, item_at: Callable[[Reg], Reg]) -> Native:
    count = objects.size_of(sequence.ref)
    # Only a draw of one word can be put back.
    e.exit_if(count.eq(0) | (count >= 2**32))
    stream, mismatch, done = NativeTwister(e, twister), e.label(), e.label()
    item = objects.unbox(item_at(stream.below(count)), e.results[0], mismatch)
    e.jump(done)
    e.start(mismatch)
    stream.put_back()
    e.jump(e.exit_label(Reason.TYPE))
    e.start(done)
    return item


def _element_type(node: Node, array: Array) -> Type | None:
    # The first releases of Python 3.11 test the truth of the array, which raises.
    return (array.element,) if array.rank == 1 and sys.version_info >= (3, 11, 2) else None


@draws(CHOICE, "array", _element_type, from_sequence, ("abcde",), ("abcd",), cost=350)
def _choose_element(e: Emit, twister: Native, array: Native) -> tuple[Reg, ...]:
    e.exit_if(array.shape[0].eq(0))
    position = NativeTwister(e, twister).below(array.shape[0])
    return objects.load_number(array.value.offset(position * array.strides[0]), e.result)


@derivatives.rule("random.Random.gauss random.Random.normalvariate")
def _normal_terms(
    g: Argument, out: Argument, generator: Argument, mean: Argument, spread: Argument
) -> Adjoints:
    return None, g.text, f"{g} * ({out} - {mean}) / {spread}"


@derivatives.rule("random.Random.uniform")
def _uniform_terms(
    g: Argument, out: Argument, generator: Argument, low: Argument, high: Argument
) -> Adjoints:
    return None, f"{g} * ({high} - {out}) / ({high} - {low})", f"{g} * ({out} - {low}) / ({high} - {low})"
