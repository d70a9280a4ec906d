"""NumPy's ufuncs on scalars: inline where the result is exactly rounded, else by the ufunc's own loop."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from ..ir.graph import Node
from ..ir.op import Op
from ..ir.types import Number, Type
from ..native.builder import BIT, Reg
from ..native.emit import Emit
from ..native.values import Native
from . import derivatives, generic, inner_loops, library
from .inner_loops import Signature
from .numbers import arithmetic, converted, integer_power
from .numpy_scalars import result_of

_UNARY = """absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_count cbrt ceil conjugate cos cosh
deg2rad degrees exp exp2 expm1 fabs floor invert isfinite isinf isnan log log10 log1p log2 logical_not
negative positive rad2deg radians reciprocal rint sign signbit sin sinh spacing sqrt square tan tanh trunc"""
_BINARY = """add arctan2 bitwise_and bitwise_or bitwise_xor copysign divide equal float_power floor_divide
fmax fmin fmod gcd greater greater_equal heaviside hypot lcm left_shift less less_equal logaddexp
logaddexp2 logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal power remainder
right_shift subtract"""
_ONE = """(0.7,), (1.9,), (-2.5,), (0.0,), (-0.0,), (1e300,), (inf,), (-inf,), (nan,), (3,),
(-2**63,)"""
_TWO = """(0.7, 1.9), (-7.5, 2.0), (0.0, -0.0), (-0.0, 0.0), (1e308, -1e308), (inf, inf), (nan, 1.0),
(1.0, nan), (i8(7), 2), (i8(100), 100), (i8(7), 0), (i8(-128), -1), (i8(1), 300)"""

#: Each ufunc's op, and how many inputs it has.
ARITIES: dict[Op, int] = {}
#: Formulas on operands of the loop's types, by the ufunc's name and the operands' kind.
_INLINE: dict[tuple[str, str], Callable[..., Reg]] = {}


def _inline(names: str, kinds: str, formula: Callable[..., Reg]) -> None:
    _INLINE.update({(name, kind): formula for name in names.split() for kind in kinds})


def _ring_operation(name: str, apply: Callable[[Reg, Reg], Reg]) -> None:
    # Unlike the operators on scalars, the ufuncs wrap integers in silence.
    _inline(name, "iu", lambda e, x, y: apply(x, y))
    _inline(name, "f", lambda e, x, y: e.check_flags(apply(x, y), x, y, spreads=(x, y)))


def _intrinsic(name: str, kinds: str, intrinsic: str) -> None:
    _inline(name, kinds, lambda e, *operands: e.intrinsic(intrinsic, *operands))


def _comparison(name: str, op: Op) -> None:
    _inline(name, "if", lambda e, x, y: generic.COMPARISONS[op](x, y))


def _float_extreme(name: str, beats: Callable[[Reg, Reg], Reg]) -> None:
    def formula(e: Emit, x: Reg, y: Reg) -> Reg:
        result = e.variable(x.type, beats(x, y).select(x, y))
        # Which of two zeros wins depends on the instructions that the loop was built with.
        with e.when(x.compare("uno", y) | x.eq(0) & y.eq(0), rarely=True):
            result.store(inner_loops.call(e, Signature(name, (e.result,) * 2, e.result), [(x,), (y,)])[0])
        return result.load(x.type)

    _inline(name, "f", formula)


for _name, _apply in (("add", operator.add), ("subtract", operator.sub), ("multiply", operator.mul)):
    _ring_operation(_name, _apply)
for _name in ("floor", "ceil", "trunc", "rint", "fabs", "copysign"):
    _intrinsic(_name, "f", _name)
for _name, _op in (("less", generic.LT), ("less_equal", generic.LE), ("equal", generic.EQ)):
    _comparison(_name, _op)
for _name, _op in (("greater", generic.GT), ("greater_equal", generic.GE), ("not_equal", generic.NE)):
    _comparison(_name, _op)
for _name, _apply in (("maximum", operator.gt), ("minimum", operator.lt)):
    _float_extreme(_name, _apply)
    _intrinsic(_name, "i", f"s{_name[:3]}")
    _intrinsic(_name, "u", f"u{_name[:3]}")
_inline("sqrt", "f", lambda e, x: e.check_flags(e.intrinsic("sqrt", x), x, spreads=(x,)))
_inline("divide", "f", lambda e, x, y: e.check_flags(x / y, x, y, spreads=(x,)))
_inline("square", "iu", lambda e, x: x * x)
_inline("square", "f", lambda e, x: e.check_flags(x * x, x, spreads=(x,)))
_inline("reciprocal", "f", lambda e, x: e.check_flags(e.constant(x.type, 1) / x, x))
_inline("power", "i", lambda e, x, y: integer_power(e, x, y, e.node.inputs[1].constant))
_inline("power", "u", lambda e, x, y: integer_power(e, x, y, e.node.inputs[1].constant, "umul"))
_inline("negative", "iuf", lambda e, x: -x)
_inline("positive conjugate", "iuf", lambda e, x: x)
_inline("floor ceil trunc", "biu", lambda e, x: x)
_inline("absolute", "bu", lambda e, x: x)
_inline("absolute", "i", lambda e, x: abs(x))
_inline("absolute", "f", lambda e, x: abs(x))
_inline("sign", "i", lambda e, x: (x > 0).resize(x.type) - (x < 0).resize(x.type))
_inline("sign", "f", lambda e, x: (x > 0).select(1, (x < 0).select(-1, x.eq(0).select(0, x))))
_inline("isnan", "f", lambda e, x: x.is_nan())
_inline("isinf", "f", lambda e, x: abs(x).eq(math.inf))
_inline("isfinite", "f", lambda e, x: ~x.is_not_finite())
_inline("isnan isinf", "biu", lambda e, x: e.constant(BIT, False))
_inline("isfinite", "biu", lambda e, x: e.constant(BIT, True))
_inline("invert", "biu", lambda e, x: ~x)
_inline("bitwise_and", "biu", lambda e, x, y: x & y)
_inline("bitwise_or", "biu", lambda e, x, y: x | y)
_inline("bitwise_xor", "biu", lambda e, x, y: x ^ y)
_inline("logical_not", "biuf", lambda e, x: x.eq(0))
_inline("logical_and", "biuf", lambda e, x, y: x.ne(0) & y.ne(0))
_inline("logical_or", "biuf", lambda e, x, y: x.ne(0) | y.ne(0))
_inline("logical_xor", "biuf", lambda e, x, y: x.ne(0) ^ y.ne(0))


def inline_formula(signature: Signature) -> Callable[..., Reg] | None:
    first, last = signature.operands[0], signature.operands[-1]
    return _INLINE.get((signature.name, first.kind)) if first is last else None


def result_type(name: str, *atoms: Number) -> Type | None:
    if (signature := inner_loops.resolve(name, *atoms)) is None:
        return None
    needs_loop = inline_formula(signature) is None or name in ("maximum", "minimum")
    return None if needs_loop and inner_loops.find(signature) is None else (signature.result,)


def apply(e: Emit, name: str, *operands: Native) -> Any:
    """Write a ufunc on scalars for which `result_type` has an answer."""
    signature = inner_loops.resolve(name, *(operand.atom for operand in operands))
    assert signature is not None
    cast = [converted(e, x, atom) for x, atom in zip(operands, signature.operands, strict=True)]
    if (formula := inline_formula(signature)) is None:
        return inner_loops.call(e, signature, cast)
    return formula(e, *(parts[0] for parts in cast))


def _define(name: str, arity: int, samples: str) -> None:
    def rule(node: Node, *atoms: Number) -> Type | None:
        return result_type(name, *atoms)

    op = library.function(f"numpy.{name}", "x, /, out=..." if arity == 1 else "x1, x2, /, out=...")
    ARITIES[op] = arity

    @op.overload(f"{', '.join(['number'] * arity)} -> numpy", rule=rule, samples=samples, cost=arity * 350)
    def emit(e: Emit, *operands: Native) -> Any:
        return apply(e, name, *operands)


for _name in _UNARY.split():
    _define(_name, 1, _ONE)
for _name in _BINARY.split():
    _define(_name, 2, _TWO)
_define("ldexp", 2, "(0.7, i32(3)), (1.0, i32(2000))")


def _operator_by_ufunc(op: Op, name: str, samples: str) -> None:
    """What the scalars' own arithmetic leaves: NumPy hands it to the ufunc, or to the same routine."""

    def rule(node: Node, *atoms: Number) -> Type | None:
        result = result_of(op, *atoms)
        return (result,) if result and result_type(name, *atoms) == (result,) else None

    @arithmetic(op, "number, number -> numpy", rule=rule, samples=samples, cost=700)
    def emit(e: Emit, *operands: Native) -> Any:
        return apply(e, name, *operands)


_MIXED = "(f64(0.7), 1 - 3j), (i64(3), 0.5j), (f64(1e200), 1e200j), (f32(2), 0j)"
_operator_by_ufunc(generic.POW, "power", f"(i64(3), 0.7), (i64(-3), 0.5), (0.0, i8(-1)), {_MIXED}")
_operator_by_ufunc(generic.MUL, "multiply", _MIXED)
_operator_by_ufunc(generic.TRUEDIV, "divide", _MIXED)
_operator_by_ufunc(generic.EQ, "equal", "(c128(2), 2), (c128(1j), c64(2j))")
_operator_by_ufunc(generic.NE, "not_equal", "(c128(2), 2), (c128(1j), c64(2j))")


# A tie gives half to each side.
_LARGER, _SMALLER = "g * ((x > y) + 0.5 * (x == y))", "g * ((x < y) + 0.5 * (x == y))"
_CHOSEN = ("g * (out == x)", "g * (out != x)")
derivatives.each(
    "numpy",
    **derivatives.analytic("np", "arc"),
    add=derivatives.SUM,
    subtract=derivatives.DIFFERENCE,
    multiply=derivatives.PRODUCT,
    divide=derivatives.QUOTIENT,
    power=derivatives.POWER,
    float_power=derivatives.POWER,
    remainder=derivatives.REMAINDER,
    negative="-g",
    positive="g",
    conjugate="g",
    absolute=derivatives.MAGNITUDE,
    square="g * (2 * x)",
    reciprocal="-g * out * out",
    deg2rad=f"g * {math.radians(1)!r}",
    rad2deg=f"g * {math.degrees(1)!r}",
    hypot=("g * x / (out + (out == 0))", "g * y / (out + (out == 0))"),
    logaddexp=("g * np.exp(x - out)", "g * np.exp(y - out)"),
    logaddexp2=("g * np.exp2(x - out)", "g * np.exp2(y - out)"),
    maximum=(_LARGER, _SMALLER),
    minimum=(_SMALLER, _LARGER),
    fmax=_CHOSEN,
    fmin=_CHOSEN,
    heaviside=(derivatives.FLAT, "g * (x == 0)"),
)
derivatives.flat(
    """ceil floor rint trunc sign signbit spacing floor_divide isfinite isinf isnan equal not_equal greater
    greater_equal less less_equal logical_and logical_or logical_xor logical_not""",
    "numpy",
)
