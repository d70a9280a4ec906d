"""`RandomState`'s gamma sampler, which NumPy does not export: natively, and in Python to check it by.

Shapes above one use Marsaglia and Tsang's method, and those below one a rejection from a power law.
"""

from __future__ import annotations

from typing import Any

from ..native.builder import F64, Builder, Reg


def legacy_exponential(stream: Any) -> Any:
    return -stream.math("log", -stream.uniform() + 1.0)


def _is_squeezed(unit: Any, normal: Any) -> Any:
    return unit < -(normal * normal * 0.0331 * (normal * normal)) + 1.0


def _is_accepted(stream: Any, unit: Any, normal: Any, cube: Any, base: Any) -> Any:
    return stream.math("log", unit) < normal * 0.5 * normal + base * (-cube + 1.0 + stream.math("log", cube))


def plain_gamma(stream: Any, shape: float) -> Any:
    while shape < 1:
        unit, bound = stream.uniform(), legacy_exponential(stream)
        extra = 0.0 if unit <= 1 - shape else -stream.math("log", (1 - unit) / shape)
        drawn = (unit if unit <= 1 - shape else 1 - shape + shape * extra) ** (1 / shape)
        if drawn <= bound + extra:
            return drawn
    base = shape - 1 / 3
    spread = 1 / stream.math("sqrt", 9 * base)
    while True:
        normal = stream.polar_normal()
        if (root := 1 + spread * normal) > 0:
            cube, unit = root * root * root, stream.uniform()
            if _is_squeezed(unit, normal) or _is_accepted(stream, unit, normal, cube, base):
                return base * cube


def native_gamma(b: Builder, stream: Any, shape: Reg) -> Reg:
    result, one, done = b.variable(F64, 0), b.constant(F64, 1), b.label()
    b.jump_if(shape.eq(0), done)
    with b.when(shape.eq(1)):
        result.store(legacy_exponential(stream))
        b.jump(done)
    with b.when(shape < 1):
        b.start(again := b.label())
        unit, bound = stream.uniform(), legacy_exponential(stream)
        is_low = unit <= one - shape
        extra = is_low.select(0, -stream.math("log", (one - unit) / shape))
        result.store(stream.math("pow", is_low.select(unit, one - shape + shape * extra), one / shape))
        b.branch(result.load(F64) <= bound + extra, done, again)
    base = shape - 1 / 3
    spread = one / b.intrinsic("sqrt", base * 9)
    b.start(again := b.label())
    normal = stream.polar_normal()
    root = one + spread * normal
    b.jump_if(root <= 0, again)
    cube, unit = root * root * root, stream.uniform()
    result.store(base * cube)
    b.jump_if(_is_squeezed(unit, normal), done)
    b.branch(_is_accepted(stream, unit, normal, cube, base), done, again)
    b.start(done)
    return result.load(F64)
