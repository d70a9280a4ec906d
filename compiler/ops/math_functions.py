"""The `math` and `cmath` modules: libm where CPython calls libm, and otherwise CPython's own function."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..ir.op import Effect, Op
from ..ir.types import BOOL, COMPLEX, FLOAT, INT
from ..native.builder import I64, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import derivatives, library
from .big_integers import may_outgrow
from .c_calls import through_c
from .derivatives import Adjoints, Argument
from .estimates import power
from .numbers import REAL, WHOLE, as_exact_float, as_float, as_index, libm, truncated

_ONE = """(0.7,), (1.9,), (-0.3,), (0.0,), (-0.0,), (-1.0,), (1.0,), (800.0,), (-800.0,),
(5e-324,), (1e300,), (inf,), (-inf,), (nan,)"""
_TWO = """(0.7, 1.9), (-7.5, 2.0), (-8.0, 0.5), (0.0, -1.0), (-0.0, -0.0), (2.0, 0.0), (2.0, 1.0), (8.0, 2.0),
(1e300, 1e300), (inf, 2.0), (2.0, -inf), (-inf, inf), (nan, 0.0), (1.0, nan), (inf, nan)"""
_WHOLES = "(12, 8), (0, 0), (0, -5), (-12, 18), (70, 35), (-2**63, 0), (-2**63, 6), (i8(-128), u64(96))"
_COMPLEXES = "(0.3 + 0.7j,), (0j,), (1 + 0j,), (800 + 1j,), (complex(inf, nan),)"


def _function(name: str, parameters: str = "x, /") -> Op:
    return library.function(f"math.{name}", parameters)


def _unless_error(e: Emit, result: Reg, *operands: Reg) -> Reg:
    """CPython raises for a NaN that no operand was, and for an infinity from finite operands."""
    with e.when(result.is_not_finite(), rarely=True):
        inherited = [result.is_nan().select(x.is_nan(), x.is_not_finite()) for x in operands]
        e.exit_if(~(inherited[0] | inherited[-1]))
    return result


def _from_libm(name: str) -> None:
    @_function(name).overload(f"{REAL} -> float", samples=_ONE, cost=45)
    def emit(e: Emit, number: Native) -> Reg:
        x = as_float(number)
        return _unless_error(e, libm(e, name, x), x)


def _exact(name: str, result: str, formula: Callable[[Reg], Reg]) -> None:
    @_function(name).overload(f"{REAL} -> {result}", effect=Effect.NONE, samples=_ONE, cost=35)
    def emit(e: Emit, number: Native) -> Reg:
        return formula(as_float(number))


def _to_whole(name: str, operand: str) -> None:
    @_function(name).overload(f"{operand} -> int", samples=_ONE, cost=45)
    def emit(e: Emit, number: Native) -> Reg:
        if number.atom in (BOOL, INT):
            return as_index(e, number)
        return truncated(e, e.intrinsic(name, as_exact_float(e, number)))


_CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
for _name in (*_CIRCULAR, "exp", "exp2", "expm1", "log2", "log10", "log1p", "cbrt", "erf", "erfc"):
    _from_libm(_name)
_exact("fabs", "float", abs)
_exact("degrees", "float", lambda x: x * (180 / math.pi))
_exact("radians", "float", lambda x: x * (math.pi / 180))
_exact("isnan", "bool", Reg.is_nan)
_exact("isinf", "bool", lambda x: abs(x).eq(math.inf))
_exact("isfinite", "bool", lambda x: ~x.is_not_finite())
_to_whole("floor", REAL)
_to_whole("ceil", REAL)
# The other NumPy scalars have no `__trunc__`.
_to_whole("trunc", "int|float|f64")


@_function("sqrt").overload(f"{REAL} -> float", samples=_ONE, cost=35)
def _sqrt(e: Emit, number: Native) -> Reg:
    x = as_float(number)
    e.exit_if(x < 0)
    return e.intrinsic("sqrt", x)


LOG = _function("log", "x, base=..., /")


@LOG.overload(f"{REAL} -> float", samples=_ONE, cost=80)
def _log(e: Emit, number: Native) -> Reg:
    x = as_float(number)
    e.exit_if(x <= 0)
    return libm(e, "log", x)


@LOG.overload(f"{REAL}, {REAL} -> float", samples=_TWO, cost=120)
def _log_to_base(e: Emit, number: Native, base: Native) -> Reg:
    divisor = _log(e, base)
    e.exit_if(divisor.eq(0))
    return _log(e, number) / divisor


@_function("pow", "x, y, /").overload(f"{REAL}, {REAL} -> float", samples=_TWO, cost=60)
def _pow(e: Emit, base: Native, exponent: Native) -> Reg:
    x, y = as_float(base), as_float(exponent)
    return _unless_error(e, power(e, x, y, exponent.constant), x, y)


@_function("fmod", "x, y, /").overload(f"{REAL}, {REAL} -> float", samples=_TWO, cost=55)
def _fmod(e: Emit, left: Native, right: Native) -> Reg:
    x, y = as_float(left), as_float(right)
    return _unless_error(e, libm(e, "fmod", x, y), x, y)


@_function("atan2", "y, x, /").overload(f"{REAL}, {REAL} -> float", effect=Effect.NONE, samples=_TWO, cost=60)
def _atan2(e: Emit, y: Native, x: Native) -> Reg:
    return libm(e, "atan2", as_float(y), as_float(x))


@_function("copysign", "x, y, /").overload(
    f"{REAL}, {REAL} -> float", effect=Effect.NONE, samples=_TWO, cost=40
)
def _copysign(e: Emit, number: Native, sign: Native) -> Reg:
    return e.intrinsic("copysign", as_float(number), as_float(sign))


@_function("gcd", "*integers").overload(f"*{WHOLE} -> int", samples=f"{_WHOLES}, (-4,), (12, 18, 8)", cost=60)
def _gcd(e: Emit, *numbers: Native) -> Reg:
    larger, smaller = e.variable(I64, 0), e.variable(I64)
    for value in [as_index(e, number) for number in numbers]:
        smaller.store(abs(value))
        with e.repeat() as done:
            divisor = smaller.load(I64)
            e.jump_if(divisor.eq(0), done)
            smaller.store(larger.load(I64).op("urem", divisor))
            larger.store(divisor)
    e.exit_if(larger.load(I64) < 0, Reason.OVERFLOW)
    return larger.load(I64)


@_function("isqrt").overload(
    f"{WHOLE} -> int", samples="(17,), (0,), (-1,), (2**63 - 1,), (3037000499**2 - 1,), (u8(255),)", cost=60
)
def _isqrt(e: Emit, number: Native) -> Reg:
    value = as_index(e, number)
    e.exit_if(value < 0)
    # Rounding can only carry the root of a 63-bit number up to the next integer.
    root = e.intrinsic("sqrt", as_float(number)).cast("fptosi", I64)
    return (root * root > value).select(root - 1, root)


for _name in ("gamma", "lgamma", "ulp"):
    through_c(_function(_name), REAL, FLOAT, _ONE)
for _name in ("remainder", "nextafter"):
    through_c(_function(_name, "x, y, /"), f"{REAL}, {REAL}", FLOAT, _TWO)
for _name in ("comb", "perm"):
    may_outgrow(_function(_name, "n, k, /"), f"{WHOLE}, {WHOLE}", "(12, 8), (3, 5), (70, 35), (-1, 2)")
through_c(_function("hypot", "*coordinates"), f"*{REAL}", FLOAT, f"{_TWO}, (1, 2.5, 3)")
through_c(_function("isclose", "a, b"), f"{REAL}, {REAL}", BOOL, _TWO)
through_c(_function("ldexp", "x, i, /"), f"{REAL}, int", FLOAT, "(0.7, 3), (1.0, 2000), (1.0, -2000)")
through_c(_function("fma", "x, y, z, /"), f"{REAL}, {REAL}, {REAL}", FLOAT, "(0.1, 10, -1), (inf, 0, 1)")
may_outgrow(_function("factorial"), WHOLE, "(5,), (0,), (20,), (21,), (-1,), (u8(4),)")
through_c(_function("lcm", "*integers"), f"*{WHOLE}", INT, _WHOLES)

_CMATH = {
    COMPLEX: (*_CIRCULAR, "exp", "log", "log10", "sqrt"),
    FLOAT: ("phase",),
    BOOL: ("isnan", "isinf", "isfinite"),
}
for _result, _names in _CMATH.items():
    for _name in _names:
        through_c(library.function(f"cmath.{_name}", "z, /"), "number", _result, _COMPLEXES)
through_c(library.function("cmath.rect", "r, phi, /"), f"{REAL}, {REAL}", COMPLEX, _TWO)


derivatives.each(
    "math",
    **derivatives.analytic("math", "a"),
    erf=f"g * {2 / math.sqrt(math.pi)!r} * math.exp(-x * x)",
    erfc=f"g * {-2 / math.sqrt(math.pi)!r} * math.exp(-x * x)",
    pow=derivatives.POWER,
    remainder=derivatives.TRUNCATED_REMAINDER,
    fma=("g * y", "g * x", "g"),
)
derivatives.flat("floor ceil trunc isnan isinf isfinite isclose ulp", "math")


@derivatives.rule(LOG, is_elementwise=True)
def _log_terms(g: Argument, out: Argument, x: Argument, base: Argument | None = None) -> Adjoints:
    if base is None:
        return f"{g} / {x}"
    return f"{g} / ({x} * math.log({base}))", f"-{g} * {out} / ({base} * math.log({base}))"


@derivatives.rule("math.hypot", is_elementwise=True)
def _hypot_terms(g: Argument, out: Argument, *coordinates: Argument) -> Adjoints:
    return tuple(f"{g} * {x} / ({out} + ({out} == 0))" for x in coordinates)
