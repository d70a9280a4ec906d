"""Casts and ufuncs as terms: inline where the result is exactly rounded, else by NumPy's own loop."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...ir import types
from ...ir.op import CALL_WEIGHT
from ...ir.types import FLOAT64, Number
from ...native.builder import F32, F64, Reg
from ...native.emit import Emit
from ...native.fusion.terms import Apply, Call, Formula, Imitation, Term
from ...native.ndarrays import Parts
from ...native.values import machine_type
from .. import inner_loops, ufuncs
from ..inner_loops import Signature
from . import remainders
from .complex_formulas import imitation

BOOL = types.NUMPY_NUMBERS["b8"]
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
#: These can raise a floating-point flag; a rounding only at a signalling NaN.
_FLAGGING = frozenset({"add", "subtract", "multiply", "divide", "sqrt", "square", "reciprocal", *_ROUNDINGS})
#: As in `Apply`. An infinite divisor gives zero.
_SPREADING = dict.fromkeys(["add", "subtract", "multiply"], 2)
_SPREADING |= dict.fromkeys(["divide", "sqrt", "square", "negative", "absolute", "fabs", *_ROUNDINGS], 1)
#: In additions.
_WEIGHTS = {"divide": 4, "reciprocal": 4, "sqrt": 6, "remainder": 8, "floor_divide": 8}
_COMPLEX_WEIGHTS = {"multiply": 4, "divide": 14, "absolute": 12}


class Recipe(NamedTuple):
    """How an op makes its term from its operands' terms."""

    element: Number
    #: What each operand that is a Python number becomes.
    weak_as: Sequence[Number]
    build: Callable[[Emit, Sequence[Term]], Term]
    weight: int


def apply(element: Number, formula: Callable[..., Reg], *operands: Term, can_refuse: bool = False) -> Term:
    """A term from a formula on real numbers."""
    return Apply(
        element, operands, lambda e, *given: (formula(e, *(x for (x,) in given)),), can_refuse=can_refuse
    )


def select(condition: Term, chosen: Term, otherwise: Term) -> Term:
    def formula(e: Any, bit: Parts, first: Parts, second: Parts) -> Parts:
        return tuple(map(bit[0].select, first, second))

    return Apply(chosen.element, (condition, chosen, otherwise), formula)


def can_cast(source: Number, target: Number) -> bool:
    """Dropping an imaginary part always warns."""
    return source.kind != "c" or target.kind in "cb"


def cast(term: Term, target: Number) -> Term:
    """As `astype` does."""
    source, type_ = term.element, machine_type(target)
    if source is target:
        return term
    resizes = source.kind in "fc" and {machine_type(source), type_} == {F64, F32}
    narrows = resizes and type_ == F32
    truncates = source.kind == "f" and target.kind in "iu"

    def formula(e: Any, parts: Parts) -> Parts:
        if target.kind == "b":
            return (parts[0].ne(0) | parts[-1].ne(0) if source.kind == "c" else parts[0].ne(0),)
        if target.kind in "iu":
            return (
                _truncated(e, parts[0], target) if truncates else parts[0].resize(type_, source.kind == "i"),
            )
        if source.kind in "fc":
            made = [
                e.check_flags(x.resize(type_), x, spreads=(x,)) if narrows else x.resize(type_) for x in parts
            ]
        elif source.kind == "b":
            made = [parts[0].select(e.constant(type_, 1), 0)]
        else:
            made = [parts[0].cast("sitofp" if source.kind == "i" else "uitofp", type_)]
        return (*made, e.constant(type_, 0)) if target.kind == "c" and len(made) == 1 else tuple(made)

    return Apply(
        target, (term,), formula, can_flag=resizes, can_refuse=truncates, spreading=source.kind == "f"
    )


def _truncated(e: Any, value: Reg, target: Number) -> Reg:
    """What a float that does not fit becomes depends on the instruction, so NumPy is left to do it."""
    limit = 2.0 ** (target.bits - (target.kind == "i" or target.bits == 64))
    fits = (value < limit) & (value > (-limit if target.kind == "i" else -1))
    e.exit_if(~fits)
    return (
        fits.select(value, 0).cast("fptosi", "i64" if limit > 2**31 else "i32").resize(machine_type(target))
    )


@cache
def _ties_go_right(name: str, element: Number) -> bool:
    """Whether `maximum` or `minimum` always picks the second of two zeros, as x86's instructions do."""
    numpy = sys.modules["numpy"]
    zeros = numpy.array([0.0, -0.0] * 43, element.char)
    pairs = [(zeros[:-1], zeros[1:]), (zeros[:-1:3], zeros[1::3]), (zeros[:1], zeros[1:2]), (zeros, zeros[1])]
    pairs += [(zeros[1], zeros), (zeros[::-1], zeros)]
    function = inner_loops.ufunc(name)
    return all((numpy.signbit(function(x, y)) == numpy.signbit(y)).all() for x, y in pairs)


def _extreme(beats: Callable[[Reg, Reg], Reg]) -> Callable[..., Reg]:
    return lambda e, x, y: (beats(x, y) | x.is_nan()).select(x, y)


def _shift(instruction: str) -> Callable[..., Reg]:
    def formula(e: Any, x: Reg, count: Reg) -> Reg:
        beyond = x.op("ashr", x.bits - 1) if instruction == "ashr" else 0
        return count.compare("ult", x.bits).select(x.op(instruction, count), beyond)

    return formula


def _unsigned(predicate: str) -> Callable[..., Reg]:
    return lambda e, x, y: x.compare(predicate, y)


_PREDICATES = {
    "less": "ult", "less_equal": "ule", "greater": "ugt", "greater_equal": "uge",
    "equal": "eq", "not_equal": "ne",
}  # fmt: skip
#: What differs from the formulas for scalars, or is missing from them. None stands for NumPy's loop.
_ON_ARRAYS: dict[tuple[str, str], Callable[..., Reg] | None] = {
    **{(name, kind): _unsigned(predicate) for name, predicate in _PREDICATES.items() for kind in "bu"},
    **dict.fromkeys([("add", "b"), ("maximum", "b")], lambda e, x, y: x | y),
    **dict.fromkeys([("multiply", "b"), ("minimum", "b")], lambda e, x, y: x & y),
    **dict.fromkeys([("left_shift", "i"), ("left_shift", "u")], _shift("shl")),
    ("right_shift", "i"): _shift("ashr"),
    ("right_shift", "u"): _shift("lshr"),
    ("maximum", "f"): _extreme(operator.gt),
    ("minimum", "f"): _extreme(operator.lt),
    ("clip", "i"): lambda e, x, low, high: e.intrinsic("smin", e.intrinsic("smax", x, low), high),
    ("clip", "u"): lambda e, x, low, high: e.intrinsic("umin", e.intrinsic("umax", x, low), high),
    ("power", "i"): None,
    ("power", "u"): None,
    **remainders.FORMULAS,
}


def _each_half(name: str) -> Formula:
    real = ufuncs.inline_formula(Signature(name, (FLOAT64,), FLOAT64))
    assert real is not None
    return lambda e, *operands: tuple(real(e, *halves) for halves in zip(*operands, strict=True))


_ON_COMPLEX: dict[str, Formula] = {
    name: _each_half(name) for name in ("add", "subtract", "negative", "positive")
}
_ON_COMPLEX["conjugate"] = lambda e, z: (z[0], -z[1])


@cache
def inline(signature: Signature) -> Formula | None:
    name, element = signature.name, signature.operands[0]
    if any(other is not element for other in signature.operands):
        return None
    if element.kind == "c":
        return _ON_COMPLEX.get(name)
    if name in ("maximum", "minimum") and element.kind == "f" and not _ties_go_right(name, element):
        return None
    real = _ON_ARRAYS.get((name, element.kind), ufuncs.inline_formula(signature))
    return real and (lambda e, *operands: (real(e, *(x for (x,) in operands)),))


@cache
def resolve(name: str, *atoms: Number) -> Signature | None:
    """How NumPy runs a ufunc on arrays of these types or on these Python numbers, if a term can do so too."""
    signature = inner_loops.resolve(name, *atoms)
    if signature is None and {atom.kind for atom in atoms} <= set("iu") and name in _PREDICATES:
        # NumPy compares with a Python int of any size. One that does not fit leaves the region.
        element = next(atom for atom in atoms if atom.char)
        signature = inner_loops.resolve(name, *(atom if atom.char else element for atom in atoms))
    if signature is None or inline(signature) is not None:
        return signature
    # The loop for a power of integers can raise an exception.
    raises = name == "power" and signature.result.kind in "iu"
    return signature if not raises and inner_loops.works_on_blocks(signature) else None


def ufunc(signature: Signature, operands: Sequence[Term]) -> Term:
    cast_operands = tuple(map(cast, operands, signature.operands))
    if (formula := inline(signature)) is None:
        if formula := imitation(signature):
            return Imitation(signature.result, cast_operands, formula, can_flag=True, signature=signature)
        return Call(signature.result, cast_operands, signature)
    name, kind = signature.name, signature.result.kind
    can_flag, can_refuse = name in _FLAGGING and kind in "fc", (name, kind) in remainders.FORMULAS
    return Apply(signature.result, cast_operands, formula, can_flag, can_refuse, _SPREADING.get(name, 0))


def named(name: str, *operands: Term) -> Term:
    """A ufunc that `resolve` accepts for the operands' types."""
    signature = resolve(name, *(operand.element for operand in operands))
    assert signature is not None
    return ufunc(signature, operands)


def weight(signature: Signature) -> int:
    if inline(signature) is not None:
        return _WEIGHTS.get(signature.name, 1)
    return _COMPLEX_WEIGHTS[signature.name] if imitation(signature) else CALL_WEIGHT
