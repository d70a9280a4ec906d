"""An array to the power of one number. NumPy's short cuts for some exponents vary with its version."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ...ir.graph import VARIES
from ...ir.op import CALL_WEIGHT
from ...ir.types import Number
from ...native.emit import Emit
from ...native.fusion.terms import Call, Scalar, Term
from .. import inner_loops
from ..inner_loops import Signature
from ..probes import have_same_bits, scattered
from . import formulas
from .formulas import Recipe

_SHORT_CUTS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive", 0: "power"}
#: `pow` and a plain product differ on about one number in a thousand.
_PROBES = 20_000
_MAX_MULTIPLIED = 16


@cache
def _bases(element: Number) -> Any:
    numpy = sys.modules["numpy"]
    if element.kind not in "fc":
        return numpy.arange(-3, 100).astype(element.char)
    reals = scattered(_PROBES, 7)
    reals[:5] = -0.0, numpy.inf, -numpy.inf, numpy.nan, -1.5
    bases = reals.astype(element.char)
    if element.kind == "c":
        bases = bases[:500]
        bases.imag = reals[-500:] - 3
        edges = (0.0, -0.0, 1.5, numpy.inf, -numpy.inf, numpy.nan)
        bases[-(len(edges) ** 2) :] = [complex(x, y) for x in edges for y in edges]
    return bases


@cache
def _agrees(name: str, value: Any, element: Number, exponent: Number, is_operator: bool) -> bool:
    """Whether the power is this ufunc of the bases, to the bit."""
    numpy, bases, power = sys.modules["numpy"], _bases(element), exponent.cls(value)
    try:
        with numpy.errstate(all="ignore"):
            theirs = (operator.pow if is_operator else inner_loops.ufunc("power"))(bases, power)
            ours = inner_loops.ufunc(name)(bases, *{"power": [power], "multiply": [bases]}.get(name, ()))
    except (TypeError, ValueError, OverflowError):
        return False
    return ours.dtype == theirs.dtype and have_same_bits(*(x.view(x.real.dtype) for x in (ours, theirs)))


def route(element: Number, exponent: Number, constant: Any, is_operator: bool) -> Recipe | None:
    """`constant` is the exponent's value, if that is known."""
    if exponent.kind == "b" or (whole := inner_loops.resolve("power", element, exponent)) is None:
        return None
    agrees = partial(_agrees, element=element, exponent=exponent, is_operator=is_operator)
    name = _SHORT_CUTS.get(constant, "power")
    if name != "power" and (short := formulas.resolve(name, element)) and agrees(name, constant):
        return _of_base(short, whole)
    # The loop for complex squares rounds a lone number differently, so it is not borrowed.
    product = formulas.resolve("multiply", element, element) if name == "square" else None
    if product and element.kind == "c" and agrees("multiply", constant):
        return _of_base(product, whole)
    if whole.result.kind in "iu":
        if type(constant) is not int or not 1 <= constant <= _MAX_MULTIPLIED or element is not whole.result:
            return None
        return Recipe(element, whole.operands, lambda e, terms: _multiplied(terms[0], constant), constant)
    if formulas.resolve("power", element, exponent) is None:
        return None
    possible = [x for x in _SHORT_CUTS if constant in (VARIES, x) and _holds(exponent, x)]
    unlike = [x for x in possible if is_operator and not agrees("power", x)]
    return None if unlike and constant is not VARIES else _by_loop(whole, constant, unlike)


def _of_base(short: Signature, whole: Signature) -> Recipe:
    """A ufunc whose every operand is the base."""

    def build(e: Emit, terms: Sequence[Term]) -> Term:
        return formulas.ufunc(short, [terms[0]] * len(short.operands))

    return Recipe(short.result, whole.operands, build, formulas.weight(short))


def _by_loop(whole: Signature, constant: Any, unlike: Sequence[float]) -> Recipe:
    """It leaves the region for the exponents on which the operator is `unlike` the loop."""

    def build(e: Emit, terms: Sequence[Term]) -> Term:
        assert isinstance(terms[1], Scalar)
        for value in unlike:
            e.exit_if(terms[1].parts[0].eq(value))
        term = formulas.ufunc(whole, terms)
        return replace(term, exponent=constant) if isinstance(term, Call) else term

    return Recipe(whole.result, whole.operands, build, CALL_WEIGHT)


def _holds(atom: Number, value: float) -> bool:
    return atom.kind in "fc" or (value == int(value) and (atom.kind == "i" or value >= 0))


def _multiplied(base: Term, exponent: int) -> Term:
    if exponent == 1:
        return base
    square = formulas.named("square", _multiplied(base, exponent // 2))
    return formulas.named("multiply", square, base) if exponent % 2 else square
