"""How an op states its derivative. The rules themselves stand with their ops.

A rule writes, for each operand, the expression that takes the result's adjoint `g` back to that operand. It
is plain NumPy, so it is lowered, compiled and differentiated as the user's code is. It may use `np`, `math`
and `adjoint`, which is `gradients/adjoints.py`.
"""

from __future__ import annotations

import math
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ..ir.graph import VARIES
from ..ir.op import Op
from ..ir.types import Shape

#: What a rule gives for an operand: an expression, `FLAT`, None if it has no derivative, or a list of those.
Adjoints = Any
Write = TypeVar("Write", bound=Callable[..., Adjoints])
#: The result does not change with small changes of this operand.
FLAT = ""


class NoRule(Exception):
    """The rule does not cover these arguments. The message completes "it has no derivative ..."."""


class Argument(NamedTuple):
    """What a rule knows of a value. In a format string it is the expression for that value."""

    text: str
    #: An extent is None if only the running program knows it.
    shape: Shape = ()
    constant: Any = VARIES

    def __format__(self, _: str) -> str:
        return self.text

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def value(self) -> Any:
        if self.constant is VARIES:
            raise NoRule("for an option that varies")
        return self.constant

    def extent(self, axis: int) -> str:
        known = self.shape[axis]
        return f"{self.text}_shape[{axis % self.ndim}]" if known is None else str(known)

    @property
    def dims(self) -> str:
        return f"{self.text}_shape" if None in self.shape else str(self.shape)

    def size(self, axes: Iterable[int]) -> str:
        extents = [self.extent(axis) for axis in axes]
        if all(map(str.isdigit, extents)):
            return str(math.prod(map(int, extents)))
        return f"({' * '.join(extents)})"

    def axes(self, axis: Argument) -> tuple[int, ...]:
        """The axes that an option names, counted from the front."""
        chosen = range(self.ndim) if axis.value is None else axis.value
        return tuple(
            sorted(n % self.ndim for n in ([chosen] if isinstance(chosen, int) else chosen) if self.ndim)
        )


@dataclass(eq=False, slots=True)
class Derivative:
    name: str
    #: `write(g, out, *operands)`, in the order of the op's parameters. None if all are flat.
    write: Callable[..., Adjoints] | None
    #: As `Op.parameters`, for a function that has no op.
    parameters: str = ""
    #: How many leading operands are read as arrays, so that a list there stands for one.
    arrays: int = 1
    is_elementwise: bool = False
    #: The result may share the first operand's memory.
    may_alias: bool = False


#: By the name of the op or library function.
DERIVATIVES: dict[str, Derivative] = {}
_PULLBACKS: weakref.WeakKeyDictionary[Any, Callable[..., Any]] = weakref.WeakKeyDictionary()
#: Rows of this length are added to each other in half the time of a pairwise sum.
_LONG_ROW = 32
_WORDS = re.compile(r"(?<![.\w])(g|out|x|y|z)\b")

Names = str | Op | Sequence[Op]


def _names(ops: Names) -> list[str]:
    if isinstance(ops, str):
        return ops.split()
    return [ops.name] if isinstance(ops, Op) else [op.name for op in ops]


def rule(ops: Names, parameters: str = "", **traits: Any) -> Callable[[Write], Write]:
    """The decorated function gives the first operand's term, or a tuple with one for each leading operand."""

    def register(write: Write) -> Write:
        for name in _names(ops):
            DERIVATIVES[name] = Derivative(name, write, parameters, **traits)
        return write

    return register


def elementwise(ops: Names, *terms: str | Callable[..., str] | None, parameters: str = "") -> None:
    """One term for each operand, in `g`, `out` and the operands `x`, `y` and `z`. Broadcasting is undone."""

    def write(g: Argument, out: Argument, *operands: Argument) -> Adjoints:
        if len(operands) != len(terms):
            raise NoRule("for these arguments")
        meant = dict(zip(("g", "out", "x", "y", "z"), (g, out, *operands), strict=False))
        chosen = [term(*operands) if callable(term) else term for term in terms]
        texts = [term and _WORDS.sub(lambda word: meant[word[0]].text, term) for term in chosen]
        is_alone = sum(operand.ndim > 0 for operand in operands) == 1
        return tuple(
            text if not text or (is_alone and operand.ndim) else summed_to(text, out.shape, operand)
            for text, operand in zip(texts, operands, strict=True)
        )

    rule(ops, parameters, arrays=len(terms), is_elementwise=True)(write)


def each(module: str, **terms: str | tuple[Any, ...]) -> None:
    """Elementwise rules for several functions of one module."""
    for name, given in terms.items():
        elementwise(f"{module}.{name}", *(given if isinstance(given, tuple) else (given,)))


def flat(names: str, module: str = "") -> None:
    """These change nothing, and their results are steps or do not depend on the numbers at all."""
    for name in names.split():
        name = f"{module}.{name}" if module else name
        DERIVATIVES[name] = Derivative(name, None)


def summed_to(text: str, shape: Shape, operand: Argument) -> str:
    """An expression of `shape`, summed over the axes along which `operand` was broadcast to that."""
    if not operand.ndim:
        if len(shape) > 1 and (shape[-1] or 0) >= _LONG_ROW:
            text = f"np.sum({text}, axis=0)"
        return f"np.sum({text})" if shape else text
    if None in operand.shape:
        return f"adjoint.summed_to({text}, {operand.dims})"
    added = len(shape) - operand.ndim
    stretched = tuple(n for n, extent in enumerate(operand.shape) if extent == 1 != shape[added + n])
    for axes, keeps in ((tuple(range(added)), ""), (stretched, ", keepdims=True")):
        text = f"np.sum({text}, axis={axes[0] if len(axes) == 1 else axes}{keeps})" if axes else text
    return text


def moved(g: Argument, operand: Argument, call: str) -> str:
    """For a function that only picks elements, or fills with zeros. `call` has `{}` for the operand."""
    picked = call.replace("{}", f"adjoint.labels({operand.dims})")
    return f"adjoint.scattered({g}, {picked}, {operand.dims})"


def with_axes(reduced: Argument, whole: Argument, axis: Argument) -> str:
    """A reduction's result, with what it needs to broadcast against the reduction's operand."""
    axes = whole.axes(axis)
    if reduced.ndim in (0, whole.ndim) or axes == tuple(range(len(axes))):
        return reduced.text
    return f"{reduced}[{', '.join('None' if n in axes else ':' for n in range(whole.ndim))}]"


def transposed(matrices: Argument) -> str:
    return f"{matrices}.T" if matrices.ndim == 2 else f"np.swapaxes({matrices}, -1, -2)"


def contracted(g: Argument, a: Argument, b: Argument, left: list[int], right: list[int]) -> tuple[str, str]:
    """The terms for a product that sums over these pairs of axes."""
    first, second = list("abcdefghijklm"[: a.ndim]), list("nopqrstuvwxyz"[: b.ndim])
    for one, other in zip(left, right, strict=True):
        second[other] = first[one]
    kept = "".join(letter for letter in first + second if (letter in first) != (letter in second))
    of_a, of_b = "".join(first), "".join(second)
    return f"np.einsum('{kept},{of_b}->{of_a}', {g}, {b})", f"np.einsum('{kept},{of_a}->{of_b}', {g}, {a})"


def by_base(base: Argument, exponent: Argument) -> str:
    """The term for the base of a power."""
    if type(exponent.constant) not in (int, float):
        return "g * y * x ** (y - 1.0 + ((x == 0) & (y == 0)))"
    known = {0: FLAT, 1: "g", 2: "g * (2 * x)"}
    return known.get(exponent.constant, f"g * y * x ** {exponent.constant - 1!r}")


def by_divisor(dividend: Argument, divisor: Argument) -> str:
    """The term for a divisor. A reciprocal of an array, as in a sigmoid, then needs nothing but itself."""
    is_reciprocal = type(dividend.constant) in (int, float) and dividend.constant == 1
    return "-g * out * out" if is_reciprocal and divisor.ndim else "-g * out / y"


#: Terms that the operators, `math` and NumPy share.
SUM, DIFFERENCE, PRODUCT = ("g", "g"), ("g", "-g"), ("g * y", "g * x")
QUOTIENT = ("g / y", by_divisor)
POWER = (by_base, "g * out * np.log(x + (x == 0))")
REMAINDER, TRUNCATED_REMAINDER = ("g", "-g * (x // y)"), ("g", "-g * np.rint((x - out) / y)")
MAGNITUDE = "g * np.sign(x)"


def analytic(module: str, inverse: str) -> dict[str, Any]:
    """The functions that `math` and NumPy both have. `inverse` is the prefix of the inverse functions."""
    m = module
    return {
        "sin": f"g * {m}.cos(x)",
        "cos": f"-g * {m}.sin(x)",
        "tan": "g * (1 + out * out)",
        "sinh": f"g * {m}.cosh(x)",
        "cosh": f"g * {m}.sinh(x)",
        "tanh": "g * (1 - out * out)",
        f"{inverse}sin": f"g / {m}.sqrt((1 - x) * (1 + x))",
        f"{inverse}cos": f"-g / {m}.sqrt((1 - x) * (1 + x))",
        f"{inverse}tan": "g / (1 + x * x)",
        f"{inverse}sinh": f"g / {m}.hypot(x, 1.0)",
        f"{inverse}cosh": f"g / {m}.sqrt((x - 1) * (x + 1))",
        f"{inverse}tanh": "g / ((1 - x) * (1 + x))",
        f"{inverse}tan2": ("g * y / (x * x + y * y)", "-g * x / (x * x + y * y)"),
        "exp": "g * out",
        "exp2": f"g * out * {math.log(2)!r}",
        "expm1": "g * (out + 1)",
        "log": "g / x",
        "log2": f"g / (x * {math.log(2)!r})",
        "log10": f"g / (x * {math.log(10)!r})",
        "log1p": "g / (1 + x)",
        "sqrt": "g / (2 * out)",
        "cbrt": "g / (3 * out * out)",
        "fabs": MAGNITUDE,
        "degrees": f"g * {math.degrees(1)!r}",
        "radians": f"g * {math.radians(1)!r}",
        "fmod": TRUNCATED_REMAINDER,
        "copysign": (f"g * np.sign(x) * {m}.copysign(1.0, y)", FLAT),
        "ldexp": ("g * 2.0 ** y", FLAT),
    }


def set_pullback(function: Callable[..., Any], pullback: Callable[..., Any]) -> None:
    """Give a user's function its own derivative, which gradients then use instead of its body.

    `pullback(g, result, *arguments, **keywords)` gives the gradient for each positional argument: a tuple, or
    the gradient itself if there is one argument. None there says that the argument has no derivative.
    """
    _PULLBACKS[function] = pullback


def pullback_of(function: Any) -> Callable[..., Any] | None:
    try:
        return _PULLBACKS.get(function)
    except TypeError:
        return None  # It cannot be hashed or weakly referred to, so it was never registered.
