"""An array to the power of one number. NumPy's short cuts for some exponents vary with its version."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from ...ir.graph import VARIES
from ...ir.op import CALL_WEIGHT
from ...ir.types import Number
from ...native.emit import Emit
from ...native.fusion.terms import Call, Scalar, Term
from .. import inner_loops
from . import formulas

_SHORT_CUTS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive", 0: "power"}
#: `pow` and a plain product differ on about one number in a thousand.
_PROBES = 20_000
_MAX_MULTIPLIED = 16

Route = tuple[Number, Sequence[Number], Callable[[Emit, Sequence[Term]], Term], int]


@cache
def _bases(element: Number) -> Any:
    numpy = sys.modules["numpy"]
    if element.kind not in "fc":
        return numpy.arange(-3, 100).astype(element.char)
    reals = numpy.arange(_PROBES) * 0.6180339887498949 % 7
    reals[:5] = -0.0, numpy.inf, -numpy.inf, numpy.nan, -1.5
    bases = reals.astype(element.char)
    if element.kind == "c":
        bases = bases[:500]
        bases.imag = reals[-500:] - 3
        edges = (0.0, -0.0, 1.5, numpy.inf, -numpy.inf, numpy.nan)
        bases[-(len(edges) ** 2) :] = [complex(x, y) for x in edges for y in edges]
    return bases


@cache
def _agrees(name: str, element: Number, exponent: Number, value: Any, is_operator: bool) -> bool:
    """Whether the power is this ufunc of the bases, to the bit."""
    numpy, bases, power = sys.modules["numpy"], _bases(element), exponent.cls(value)
    try:
        with numpy.errstate(all="ignore"):
            theirs = (operator.pow if is_operator else inner_loops.ufunc("power"))(bases, power)
            ours = inner_loops.ufunc(name)(bases, *{"power": [power], "multiply": [bases]}.get(name, ()))
    except (TypeError, ValueError, OverflowError):
        return False
    if ours.dtype != theirs.dtype:
        return False
    ours, theirs = (result.view(result.real.dtype) for result in (ours, theirs))
    both_nan = (ours != ours) & (theirs != theirs)
    return ours[~both_nan].tobytes() == theirs[~both_nan].tobytes()


def route(element: Number, exponent: Number, constant: Any, is_operator: bool) -> Route | None:
    if exponent.kind == "b" or (whole := inner_loops.resolve("power", element, exponent)) is None:
        return None
    name = _SHORT_CUTS.get(constant, "power") if constant is not VARIES else "power"
    short = formulas.resolve(name, element) if name != "power" else None
    if short and _agrees(name, element, exponent, constant, is_operator):
        return short.result, whole.operands, lambda e, x: formulas.ufunc(short, x[:1]), formulas.weight(short)
    # The loop for complex squares rounds a lone number differently, so it is not borrowed.
    product = formulas.resolve("multiply", element, element) if name == "square" else None
    if product and element.kind == "c" and _agrees("multiply", element, exponent, constant, is_operator):
        weight = formulas.weight(product)
        return element, whole.operands, lambda e, x: formulas.ufunc(product, [x[0]] * 2), weight
    if whole.result.kind in "iu":
        if type(constant) is not int or not 1 <= constant <= _MAX_MULTIPLIED or element is not whole.result:
            return None
        return element, whole.operands, lambda e, terms: _multiplied(terms[0], constant), constant
    if formulas.resolve("power", element, exponent) is None:
        return None
    possible = [x for x in _SHORT_CUTS if constant in (VARIES, x) and _holds(exponent, x)]
    unlike = [x for x in possible if is_operator and not _agrees("power", element, exponent, x, True)]
    if unlike and constant is not VARIES:
        return None

    def build(e: Emit, terms: Sequence[Term]) -> Term:
        assert isinstance(terms[1], Scalar)
        for value in unlike:
            e.exit_if(terms[1].parts[0].eq(value))
        term = formulas.ufunc(whole, terms)
        return replace(term, exponent=constant) if isinstance(term, Call) else term

    return whole.result, whole.operands, build, CALL_WEIGHT


def _holds(atom: Number, value: float) -> bool:
    return atom.kind in "fc" or (value == int(value) and (atom.kind == "i" or value >= 0))


def _multiplied(base: Term, exponent: int) -> Term:
    if exponent == 1:
        return base
    square = formulas.named("square", _multiplied(base, exponent // 2))
    return formulas.named("multiply", square, base) if exponent % 2 else square
