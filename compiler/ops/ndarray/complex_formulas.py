"""NumPy's products, quotients and moduli of complex arrays, in real arithmetic that fuses with the rest.

How they round depends on NumPy's build and on the CPU. So a formula is first run on samples, and is used
only if it gives NumPy's bits. Each raises at least the flags that NumPy's loop would on an element.
"""

from __future__ import annotations

import ctypes
import math
import operator
import sys
from functools import cache, partial
from typing import Any

from ...ir.types import Number
from ...native.builder import Reg
from ...native.fusion.terms import Formula
from ...native.ndarrays import Parts
from .. import inner_loops
from ..inner_loops import Signature
from ..numbers import c_function
from ..probes import have_same_bits, scattered

_EDGES = (0.0, -0.0, 1.5, -1e-40, 3e38, math.inf, -math.inf, math.nan)
#: Enough for a fused and a plain modulus to differ on a dozen.
_ORDINARY_SAMPLES = 400


def _times(e: Any, x: Reg, y: Reg) -> Any:
    return e.check_flags(x * y, x, y, spreads=(x, y))


def _over(e: Any, x: Reg, y: Reg) -> Any:
    return e.check_flags(x / y, x, y, spreads=(x,))


def _times_plus(e: Any, x: Reg, y: Reg, z: Reg, is_fused: bool) -> Any:
    if is_fused:
        return e.check_flags(e.intrinsic("fma", x, y, z), x, y, z, spreads=(x, y, z))
    product = _times(e, x, y)
    return e.check_flags(product + z, product, z, spreads=(product, z))


def _product(e: Any, left: Parts, right: Parts, is_fused: bool) -> Parts:
    (a, b), (c, d) = left, right
    return _times_plus(e, a, c, _times(e, -b, d), is_fused), _times_plus(e, a, d, _times(e, b, c), is_fused)


def _quotient(e: Any, left: Parts, right: Parts, is_fused: bool) -> Parts:
    """Smith's method. Where the imaginary part is the larger, both numbers are first turned by -i."""
    (a, b), (c, d) = left, right
    is_wide, is_zero, is_nan = abs(c) >= abs(d), c.eq(0) & d.eq(0), c.is_nan() | d.is_nan()
    large, small = is_wide.select(c, d), is_wide.select(d, c)
    # NumPy's comparison of a NaN is an invalid operation, and so is the 0 / 0 that stands for it here.
    ratio = _over(e, is_nan.select(0, small), is_nan.select(0, is_zero.select(1, large)))
    norm = is_zero.select(0, _times_plus(e, small, ratio, large, is_fused))
    scale = _over(e, e.constant(norm.type, 1), norm)
    real = _times_plus(e, is_wide.select(b, a), ratio, is_wide.select(a, b), is_fused)
    imaginary = _times_plus(e, is_wide.select(-a, b), ratio, is_wide.select(b, -a), is_fused)
    return _times(e, is_zero.select(a, real), scale), _times(e, is_zero.select(b, imaginary), scale)


def _modulus(e: Any, number: Parts, is_fused: bool) -> Parts:
    x, y = map(abs, number)
    is_wide, is_infinite = x >= y, x.eq(math.inf) | y.eq(math.inf)
    large = is_infinite.select(math.inf, is_wide.select(x, y))
    # Nothing before the last product can raise a flag.
    ratio = is_infinite.select(0, is_wide.select(y, x)) / large.eq(0).select(1, large)
    square = e.intrinsic("fma", ratio, ratio, e.constant(x.type, 1)) if is_fused else ratio * ratio + 1
    return (_times(e, e.intrinsic("sqrt", square), large),)


_FORMULAS: dict[str, Any] = {"multiply": _product, "divide": _quotient, "absolute": _modulus}


@cache
def imitation(signature: Signature) -> Formula | None:
    """For a loop that `works_on_blocks`."""
    element, general = signature.operands[0], _FORMULAS.get(signature.name)
    if general is None or element.kind != "c":
        return None
    numpy, operands = sys.modules["numpy"], _samples(element, len(signature.operands))
    with numpy.errstate(all="ignore"):
        theirs = inner_loops.ufunc(signature.name)(*operands)
        for is_fused in (False, True):
            formula = partial(general, is_fused=is_fused)
            ours = formula(_OnSamples, *((_Sample(x.real), _Sample(x.imag)) for x in operands))
            if all(map(have_same_bits, (part.values for part in ours), (theirs.real, theirs.imag))):
                return formula
    return None


def _samples(element: Number, arity: int) -> list[Any]:
    """Some pairs of the edge cases, and then ordinary numbers."""
    numpy = sys.modules["numpy"]
    edges = numpy.array([complex(x, y) for x in _EDGES for y in _EDGES], element.char)
    reals = scattered(2 * _ORDINARY_SAMPLES, 1.7) - 0.8
    ordinary = (reals[::2] + 1j * reals[::-2] / 1.3).astype(element.char)
    pairs = (edges.repeat(3), numpy.tile(edges, 3)), (ordinary, numpy.roll(ordinary, 7) * 1.1)
    return [numpy.concatenate(parts) for parts in zip(*pairs, strict=True)][:arity]


class _Sample:
    """Stands in for a register, with all of the samples at once."""

    def __init__(self, values: Any) -> None:
        self.values, self.type = values, values.dtype.type

    def eq(self, other: float) -> _Sample:
        return _Sample(self.values == other)

    def is_nan(self) -> _Sample:
        return _Sample(self.values != self.values)

    def select(self, chosen: Any, otherwise: Any) -> _Sample:
        return _apply(sys.modules["numpy"].where, self, chosen, otherwise)


def _apply(function: Any, *operands: Any) -> _Sample:
    return _Sample(function(*(getattr(operand, "values", operand) for operand in operands)))


def _method(function: Any) -> Any:
    return lambda *operands: _apply(function, *operands)


for _name in ("add", "mul", "truediv", "neg", "abs", "ge", "and", "or"):
    setattr(_Sample, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))


class _OnSamples:
    """Stands in for an `Emit`."""

    @staticmethod
    def check_flags(result: _Sample, *operands: _Sample, spreads: Any) -> _Sample:
        return result

    @staticmethod
    def constant(type_: Any, value: float) -> _Sample:
        return _Sample(type_(value))

    @staticmethod
    def intrinsic(name: str, *operands: _Sample) -> _Sample:
        numpy, type_ = sys.modules["numpy"], operands[0].type
        if name != "fma":
            return _apply(getattr(numpy, name), *operands)
        real, suffix = (ctypes.c_float, "f") if type_ is numpy.float32 else (ctypes.c_double, "")
        routine = ctypes.PYFUNCTYPE(real, real, real, real)(c_function(f"fma{suffix}"))
        return _Sample(_apply(numpy.frompyfunc(routine, 3, 1), *operands).values.astype(type_))
