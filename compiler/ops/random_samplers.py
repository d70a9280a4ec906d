"""Scalar draws from the distributions of NumPy's `RandomState` and `Generator`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import FLOAT, INT, Atom, Instance, Number, Type
from ..native import layout, objects
from ..native.builder import F64, I64, Reg
from ..native.emit import Emit
from ..native.values import Native, machine_type
from . import derivatives, library
from .c_calls import vectorcall
from .derivatives import Adjoints, Argument
from .numbers import as_float, as_index
from .random_gamma import legacy_exponential
from .random_streams import LEGACY, MODERN, Formula, NativeStream, agrees

REAL_NUMBER = "int|float|index|f32|f64"


class Parameter(NamedTuple):
    """`allows` may be stricter than NumPy, since the interpreter draws for whatever it turns down."""

    allows: Callable[[Reg], Reg] | None
    examples: tuple[float, float]
    atom: Number = FLOAT


def _has_plus_sign(x: Reg) -> Reg:
    """NumPy takes -0.0 for negative."""
    return x.cast("bitcast", I64) >= 0


REAL = Parameter(None, (0.3, -1.7))
SCALE = Parameter(_has_plus_sign, (0.7, 13.1))
POSITIVE = Parameter(lambda x: x > 0, (0.7, 13.1))
ABOVE_ONE = Parameter(lambda x: x > 1, (1.7, 3.1))
RATE = Parameter(lambda x: _has_plus_sign(x) & (x < 1e9), (0.7, 130.1))
CHANCE = Parameter(lambda x: (x >= 0) & (x <= 1), (0.1, 0.7))
SOME_CHANCE = Parameter(lambda x: (x > 0) & (x <= 1), (0.1, 0.7))
UNSURE_CHANCE = Parameter(lambda x: (x >= 0) & (x < 1), (0.1, 0.7))
COUNT = Parameter(lambda n: n >= 0, (9, 400), INT)


class Sampler(NamedTuple):
    op: Op
    name: str
    parameters: tuple[Parameter, ...]
    formula: Formula | None
    result: Number
    #: What the parameters must satisfy jointly.
    together: Callable[..., Reg] | None

    @property
    def examples(self) -> list[tuple[float, ...]]:
        return [tuple(parameter.examples[n] for parameter in self.parameters) for n in range(2)]

    def read(self, e: Emit, operands: Sequence[Native]) -> list[Reg]:
        pairs = zip(self.parameters, operands, strict=False)
        return [as_index(e, x) if parameter.atom is INT else as_float(x) for parameter, x in pairs]

    def check(self, e: Emit, values: Sequence[Reg]) -> None:
        for parameter, value in zip(self.parameters, values, strict=True):
            if parameter.allows:
                e.exit_if(~parameter.allows(value))
        if self.together:
            e.exit_if(~self.together(*values))


#: Every distribution's method. `ndarray.random_draws` adds the forms that give arrays.
SAMPLERS: list[Sampler] = []


def _call_method(e: Emit, method: Any, generator: Native, parameters: list[Native]) -> Reg:
    """NumPy checks a scalar's parameters before it draws, so the interpreter can repeat a failed call."""
    boxes = [e.box(parameter) for parameter in parameters]
    drawn = vectorcall(e, method, [generator.ref, *boxes])
    for ref in boxes:
        e.call("Py_DecRef", "void", ref)
    e.allocated(drawn)
    value = drawn.load(F64, layout.PAYLOAD) if e.result is FLOAT else e.call("PyLong_AsLongLong", I64, drawn)
    objects.decref(drawn)
    return value


def _sampler(
    owner: str,
    name: str,
    signature: str,
    parameters: tuple[Parameter, ...],
    formula: Formula | None,
    result: Number = FLOAT,
    together: Callable[..., Reg] | None = None,
    cost: int = 0,
) -> None:
    """Define a method's op. Without a formula that agrees with it, native code calls the method itself."""
    op = library.function(f"{owner}.{name}", f"self, /, {signature}")
    SAMPLERS.append(sampler := Sampler(op, name, parameters, formula, result, together))
    examples = sampler.examples

    def rule(node: Node, generator: Instance, *_: Atom) -> Type | None:
        return (result,) if agrees(generator.cls, name, None, result.cls, *examples) else None

    def draw(e: Emit, generator: Native, *operands: Native) -> Any:
        sampler.check(e, values := sampler.read(e, operands))
        cls, stream = generator.atom.cls, NativeStream(e, generator)
        if formula and agrees(cls, name, formula, result.cls, *examples):
            return formula(stream, *values)
        natives = [e.make(parameter.atom, value) for parameter, value in zip(parameters, values, strict=True)]
        return _call_method(e, getattr(cls, name), generator, natives)

    patterns = [owner.rpartition(".")[2], *("index" if x.atom is INT else REAL_NUMBER for x in parameters)]
    patterns += ["None"] * ("size" in signature)
    op.overload(
        f"{', '.join(patterns)} -> {result}",
        rule=rule,
        effect=Effect.WRITES,
        captures=True,
        # Calling the method saves only CPython's part of the call.
        cost=(cost or 300 + 150 * len(parameters)) if formula else 50,
    )(draw)


def _exported(name: str, result: Number) -> Formula:
    return lambda stream, *parameters: stream.sampler(name, machine_type(result), *parameters)


def _unit(stream: Any) -> Any:
    return stream.uniform()


def _uniform(stream: Any, low: Any, high: Any) -> Any:
    return low + (high - low) * stream.uniform()


def _legacy_standard_normal(stream: Any) -> Any:
    return stream.polar_normal()


def _legacy_normal(stream: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * stream.polar_normal()


#: `RandomState` is frozen at older algorithms, which NumPy does not export.
_LEGACY_FORMULAS: dict[str, Formula] = {
    "standard_normal": _legacy_standard_normal,
    "normal": _legacy_normal,
    "lognormal": lambda stream, mean, sigma: stream.math("exp", _legacy_normal(stream, mean, sigma)),
    "standard_exponential": legacy_exponential,
    "exponential": lambda stream, scale: scale * legacy_exponential(stream),
    "standard_gamma": lambda stream, shape: stream.legacy_gamma(shape),
    "gamma": lambda stream, shape, scale: scale * stream.legacy_gamma(shape),
    "chisquare": lambda stream, degrees: stream.legacy_gamma(degrees / 2.0) * 2.0,
}
_SAME_IN_BOTH = ("laplace", "gumbel", "logistic", "poisson", "triangular")


def _distribution(
    name: str,
    signature: str,
    *parameters: Parameter,
    result: Number = FLOAT,
    together: Callable[..., Reg] | None = None,
) -> None:
    signature, exported = f"{signature}, size=None".removeprefix(", "), _exported(name, result)
    legacy = exported if name in _SAME_IN_BOTH else _LEGACY_FORMULAS.get(name)
    _sampler(LEGACY, name, signature, parameters, legacy, result, together)
    _sampler(MODERN, name, signature, parameters, exported, result, together)


def _is_triangle(left: Reg, mode: Reg, right: Reg) -> Reg:
    return (left <= mode) & (mode <= right) & (left < right)


def _is_finite_span(low: Reg, high: Reg) -> Reg:
    return abs(high - low) < math.inf


def _is_forward_span(low: Reg, high: Reg) -> Reg:
    return _is_finite_span(low, high) & _has_plus_sign(high - low)


_sampler(LEGACY, "rand", "*dimensions", (), _unit)
_sampler(LEGACY, "randn", "*dimensions", (), _legacy_standard_normal)
_sampler(LEGACY, "random", "size=None", (), _unit)
_sampler(LEGACY, "random_sample", "size=None", (), _unit)
_sampler(MODERN, "random", "size=None", (), _unit)

_LOW, _MIDDLE, _HIGH = (Parameter(None, (x, 3 * x)) for x in (-0.3, 0.1, 1.7))
for _owner, _span in ((LEGACY, _is_finite_span), (MODERN, _is_forward_span)):
    _sampler(_owner, "uniform", "low=0.0, high=1.0, size=None", (_LOW, _HIGH), _uniform, FLOAT, _span, 1200)
    _sampler(_owner, "negative_binomial", "n, p, size=None", (POSITIVE, SOME_CHANCE), None, INT)
    _sampler(_owner, "hypergeometric", "ngood, nbad, nsample, size=None", (COUNT,) * 3, None, INT)
_sampler(LEGACY, "binomial", "n, p, size=None", (COUNT, CHANCE), None, INT)
_sampler(MODERN, "binomial", "n, p, size=None", (COUNT, CHANCE), lambda s, n, p: s.binomial(n, p), INT)

_distribution("standard_normal", "")
_distribution("standard_exponential", "")
_distribution("standard_cauchy", "")
_distribution("standard_gamma", "shape", SCALE)
_distribution("standard_t", "df", POSITIVE)
_distribution("normal", "loc=0.0, scale=1.0", REAL, SCALE)
_distribution("laplace", "loc=0.0, scale=1.0", REAL, SCALE)
_distribution("gumbel", "loc=0.0, scale=1.0", REAL, SCALE)
_distribution("logistic", "loc=0.0, scale=1.0", REAL, SCALE)
_distribution("lognormal", "mean=0.0, sigma=1.0", REAL, SCALE)
_distribution("exponential", "scale=1.0", SCALE)
_distribution("rayleigh", "scale=1.0", SCALE)
_distribution("gamma", "shape, scale=1.0", SCALE, SCALE)
_distribution("beta", "a, b", POSITIVE, POSITIVE)
_distribution("chisquare", "df", POSITIVE)
_distribution("noncentral_chisquare", "df, nonc", POSITIVE, SCALE)
_distribution("f", "dfnum, dfden", POSITIVE, POSITIVE)
_distribution("noncentral_f", "dfnum, dfden, nonc", POSITIVE, POSITIVE, SCALE)
_distribution("vonmises", "mu, kappa", REAL, SCALE)
_distribution("pareto", "a", POSITIVE)
_distribution("weibull", "a", SCALE)
_distribution("power", "a", POSITIVE)
_distribution("wald", "mean, scale", POSITIVE, POSITIVE)
_distribution("triangular", "left, mode, right", _LOW, _MIDDLE, _HIGH, together=_is_triangle)
_distribution("poisson", "lam=1.0", RATE, result=INT)
_distribution("geometric", "p", SOME_CHANCE, result=INT)
_distribution("logseries", "p", UNSURE_CHANCE, result=INT)
_distribution("zipf", "a", ABOVE_ONE, result=INT)


# A draw is a smooth function of its parameters and of the noise, which is held fixed.


def _draw_terms(name: str, *terms: str) -> None:
    @derivatives.rule(f"{LEGACY}.{name} {MODERN}.{name}", arrays=1 + len(terms))
    def write(g: Argument, out: Argument, generator: Argument, *given: Argument) -> Adjoints:
        texts = [term.format(*given, g=g, out=out) for term in terms]
        return None, *map(derivatives.summed_to, texts, [out.shape] * len(terms), given)


_draw_terms("normal", "{g}", "{g} * ({out} - {0}) / {1}")
_draw_terms("lognormal", "{g} * {out}", "{g} * {out} * (np.log({out}) - {0}) / {1}")
_draw_terms("uniform", "{g} * ({1} - {out}) / ({1} - {0})", "{g} * ({out} - {0}) / ({1} - {0})")
_draw_terms("exponential", "{g} * {out} / {0}")
