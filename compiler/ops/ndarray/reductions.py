"""Sums, extremes, means and their kin, whole or along axes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect, Op
from ...ir.types import FLOAT64, INT64, Array, Atom, Number, Type
from ...native.builder import F64, I64, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.terms import Expression, Load, Scalar, Term
from ...native.fusion.tiles import Order
from ...native.fusion.unrolled import evaluate
from ...native.layout import WORD
from ...native.ndarrays import drop_scratch, is_packed, new_array, scratch_array, size_of
from ...native.values import Native
from ...reasons import USUAL_BUFFER
from .. import derivatives, library, signatures
from ..derivatives import Adjoints, Argument
from ..numbers import EXACT_IN_FLOAT
from . import folding, formulas, operands, options
from .folding import Folding, Way
from .formulas import BOOL, cast, named

_TYPED = "axis=None, dtype=None, out=None"
#: For each function: its ufunc, and its parameters after the array.
_FUNCTIONS = {
    "sum": ("add", f"{_TYPED}, keepdims=False"),
    "prod": ("multiply", f"{_TYPED}, keepdims=False"),
    "mean": ("add", f"{_TYPED}, keepdims=False"),
    "var": ("add", f"{_TYPED}, ddof=0, keepdims=False"),
    "std": ("add", f"{_TYPED}, ddof=0, keepdims=False"),
    "min": ("minimum", "axis=None, out=None, keepdims=False"),
    "max": ("maximum", "axis=None, out=None, keepdims=False"),
    "any": ("logical_or", "axis=None, out=None, *, keepdims=False"),
    "all": ("logical_and", "axis=None, out=None, *, keepdims=False"),
    "argmin": ("argmin", "axis=None, out=None, *, keepdims=False"),
    "argmax": ("argmax", "axis=None, out=None, *, keepdims=False"),
}
_ALIASES = {"min": ["amin"], "max": ["amax"]}
BY_UFUNC = {_FUNCTIONS[name][0]: name for name in ("sum", "prod", "min", "max", "any", "all")}
_AVERAGES = ("mean", "var", "std")
SAMPLES = "(arange(50.0) / 7,), (arange(6).reshape(2, 3).T,)"


def _touch_methods() -> None:
    """Each imports its helper at first use, which fails in a function whose globals lack `__builtins__`.

    A native run is no such use, though it would have been one on the stock kernel.
    """
    for name in ("sum", "prod", "mean", "var", "std", "min", "max", "any", "all"):
        getattr(sys.modules["numpy"].ndarray, name)(sys.modules["numpy"].ones(1))


_touch_methods()


class Request(NamedTuple):
    function: str
    folding: Folding
    keeps_axes: bool = False
    ddof: int = 0

    @property
    def result(self) -> Atom:
        array, axes = self.folding.array, self.folding.axes
        shape = [1 if n in axes else x for n, x in enumerate(array.shape) if self.keeps_axes or n not in axes]
        return types.array(self.folding.result, shape) if shape else self.folding.result

    @property
    def rounds(self) -> bool:
        """Whether the order of the operand's elements can show in the result."""
        return self.folding.name in ("add", "multiply") and self.folding.array.element.kind in "fc"

    @property
    def must_be_packed(self) -> bool:
        return self._gaps_matter and not self.is_of_window

    @property
    def is_of_window(self) -> bool:
        """Whether it sums all of an array with gaps, which must then fit in the buffer."""
        array = self.folding.array
        is_whole = self._gaps_matter and all(self.folding.pattern) and not array.transposed
        return is_whole and not array.packed and folding.sums_window_in_one_piece(array.shape, array.element)

    @property
    def may_overflow_buffer(self) -> bool:
        return self.is_of_window and not self.folding.length

    @property
    def _gaps_matter(self) -> bool:
        """NumPy sums an array with gaps through a buffer, in pieces that vary with its version."""
        how = self.folding
        return self.rounds and how.name == "add" and how.is_innermost and sum(how.pattern) > 1


def accumulator(function: str, element: Number) -> Number:
    if function in ("any", "all"):
        return BOOL
    if element.kind in "fc" or function not in ("sum", "prod", *_AVERAGES):
        return element
    return FLOAT64 if function in _AVERAGES else types.NUMPY_NUMBERS["u64"] if element.kind == "u" else INT64


def request(
    function: str, array: Array, axes: Sequence[int], keeps_axes: bool = False, ddof: int = 0
) -> Request | None:
    """None if NumPy is left to do it."""
    how = Folding(_FUNCTIONS[function][0], accumulator(function, array.element), array, sorted(axes))
    asked = Request(function, how, keeps_axes, ddof)
    if how.way is None or (function in ("var", "std") and array.element.kind == "c"):
        return None
    # The result of a transposed array is in Fortran order, unless it has one axis at most.
    if array.transposed and (1 in array.shape or getattr(asked.result, "rank", 0) > 1):
        return None
    if array.transposed and function in ("var", "std") and len(axes) < array.rank:
        return None
    return None if asked.must_be_packed and not array.packed else asked


def arguments(node: Node) -> dict[str, Value]:
    return dict(zip(signatures.parameter_names(node.op), node.inputs, strict=True))


def request_of(node: Node, function: str, array: Array) -> Request | None:
    given = {name: value.constant for name, value in arguments(node).items()}
    if given.get("dtype") is not None or given["out"] is not None or type(given["keepdims"]) is not bool:
        return None
    if type(ddof := given.get("ddof", 0)) is not int or not 0 <= ddof < 2**31:
        return None
    if function in folding.POSITIONS and type(given["axis"]) is tuple:
        return None
    axes = (
        range(array.rank) if given["axis"] is None else options.axes_of(arguments(node)["axis"], array.rank)
    )
    asked = request(function, array, axes, given["keepdims"], ddof) if axes else None
    # Code that is compiled before it has run is there for its large arrays.
    return None if asked and asked.may_overflow_buffer and not node.output.hint else asked


def check_operand(e: Emit, asked: Request, value: Value, array: Native) -> None:
    if operands.is_in_memory(e, value):
        for condition in conditions(asked, array):
            e.exit_if(~condition)


def conditions(asked: Request, array: Native) -> Iterator[Reg]:
    """Those on which NumPy would go through the operand in the order that its type says."""
    if asked.rounds or getattr(asked.result, "rank", 0) > 1 or asked.function in ("var", "std"):
        yield operands.is_ordered(array)
    if asked.must_be_packed:
        yield is_packed(array, array.atom.transposed)
    if asked.may_overflow_buffer:
        yield size_of(array.shape) <= USUAL_BUFFER
    if asked.rounds and (asked.folding.way is Way.ROWS or sum(asked.folding.pattern) > 1):
        bits = array.value.cast("ptrtoint", I64)
        for stride in array.strides:
            bits |= stride
        yield (bits & min(array.atom.element.itemsize, WORD) - 1).eq(0)


def _exactly_summable(e: Emit, term: Term, count: Reg) -> Term:
    """Integers as floats. NumPy sums them in pieces, which cannot show while no sum is rounded."""
    if term.element.kind == "b":
        return cast(term, FLOAT64)

    def formula(e: Any, x: Reg, limit: Reg) -> Reg:
        e.exit_if(abs(x) >= limit)
        return x

    limit = e.constant(F64, EXACT_IN_FLOAT // 2) / (count + 1).cast("sitofp", F64)
    return formulas.apply(FLOAT64, formula, cast(term, FLOAT64), Scalar(FLOAT64, (limit,)), can_refuse=True)


def divided(total: Term, count: Reg) -> Term:
    """The count is an `intp`, so even a sum of `float32` is divided as a double."""
    return cast(named("divide", total, Scalar(FLOAT64, (count.cast("sitofp", F64),))), total.element)


def reduced(e: Emit, asked: Request, given: Expression, finish: Callable[[Term], Term] | None = None) -> Any:
    """The node's result. `finish` is an elementwise op to apply to it."""
    how, made = asked.folding, list[Native]()

    def own_memory(shape: list[Reg]) -> Reg:
        made.append(new_array(e, [x for n, x in enumerate(shape) if asked.keeps_axes or n not in how.axes]))
        return made[0].value

    def scratch(shape: list[Reg]) -> Reg:
        return scratch_array(e, types.array(how.element, [None] * len(shape)), shape, 1).value

    if asked.function not in _AVERAGES:
        folded = folding.fold(e, how, given, own_memory)
        term = folded.term
    else:
        count = folding.count_of(given, how.axes)
        e.exit_if(count <= asked.ddof)
        summed = given if asked.rounds else given._replace(term=_exactly_summable(e, given.term, count))
        folded = folding.fold(e, how, summed, own_memory if asked.function == "mean" else scratch)
        term = divided(folded.term, count)
        if asked.function != "mean":
            deviation = named("subtract", given.term, _settled(e, folded, term))
            folded = folding.fold(e, how, given._replace(term=named("square", deviation)), own_memory)
            drop_scratch(e, 1)
            term = divided(folded.term, count - asked.ddof)
            term = named("sqrt", term) if asked.function == "std" else term
    term = finish(term) if finish else term
    if made:
        if term is not folded.term:
            assert isinstance(folded.term, Load)
            kernels.store(e, folded.shape, [(folded.term, term)], Order.ONCE)
        return made[0]
    kept = [n for n in range(len(given.shape)) if asked.keeps_axes or n not in how.axes]
    if not kept:
        return evaluate(e, term, [1] * len(given.shape))[0]
    return operands.result(e, *Expression(term, folded.shape).permuted(kept))


def _settled(e: Emit, folded: Expression, mean: Term) -> Term:
    """A mean that is computed once, rather than for each deviation from it."""
    if isinstance(folded.term, Load):
        kernels.store(e, folded.shape, [(folded.term, mean)], Order.ONCE)
        return folded.term
    if all(extent.name == "1" for extent in folded.shape):
        return Scalar(mean.element, evaluate(e, mean, [1] * len(folded.shape))[0])
    return mean


def _define(op: Op, function: str = "") -> None:
    """With no function it is a ufunc's `reduce`, whose first operand is the ufunc."""
    position = int(not function)

    def request_for(node: Node, atoms: Sequence[Any]) -> Request | None:
        name = function or BY_UFUNC.get(options.ufunc_of(node.inputs[0]))
        asked = request_of(node, name, atoms[position]) if name else None
        # `strict_calls` has a form that leaves a large window to NumPy without an exit.
        return None if asked and asked.may_overflow_buffer and name not in ("var", "std") else asked

    def rule(node: Node, *atoms: Atom) -> Type | None:
        asked = request_for(node, atoms)
        return asked and (asked.result,)

    def weight(node: Node) -> int | None:
        asked = request_for(node, operands.atoms_of(node))
        return 3 * (asked.folding.length or 0) if asked and asked.folding.way is Way.UNROLLED else None

    cost = {"mean": 3500, "var": 12000, "std": 13000}.get(function, 1500) + 1000 * (op.name.count(".") == 1)

    @op.overload(
        f"{'any, ' * position}array, *any -> array|numpy",
        rule=rule,
        allocates=True,
        fuses=True,
        weight=weight,
        effect=Effect.READS,
        cost=cost,
        samples=SAMPLES * bool(function),
    )
    def emit(e: Emit, *natives: Native) -> Any:
        asked = request_for(e.node, [native.atom for native in natives])
        assert asked is not None
        value, array = e.node.inputs[position], natives[position]
        check_operand(e, asked, value, array)
        return reduced(e, asked, operands.expression(e, value, array))


SPELLINGS = {
    function: [
        library.function(f"numpy.ndarray.{function}", f"self, {parameters}"),
        *(
            library.function(f"numpy.{name}", f"a, {parameters}")
            for name in (function, *_ALIASES.get(function, ()))
        ),
    ]
    for function, (_, parameters) in _FUNCTIONS.items()
}
for _function, _ops in SPELLINGS.items():
    for _op in _ops:
        _define(_op, _function)
REDUCE = library.function(
    "numpy.ufunc.reduce", "self, array, /, axis=0, dtype=None, out=None, keepdims=False"
)
_define(REDUCE)


def with_methods(names: str) -> str:
    return " ".join(f"numpy.{name} numpy.ndarray.{name}" for name in names.split())


derivatives.flat(with_methods("any all argmin argmax"))


def _spread(share: str, g: Argument, a: Argument) -> str:
    return (
        share if not a.ndim else f"np.zeros({a.dims}) + {share}" if g.ndim else f"np.full({a.dims}, {share})"
    )


@derivatives.rule(with_methods("sum"))
def _sum_term(g: Argument, out: Argument, a: Argument, axis: Argument, *_: Argument) -> Adjoints:
    return _spread(derivatives.with_axes(g, a, axis), g, a)


@derivatives.rule(with_methods("mean"))
def _mean_term(g: Argument, out: Argument, a: Argument, axis: Argument, *_: Argument) -> Adjoints:
    return _spread(f"{derivatives.with_axes(g, a, axis)} / {a.size(a.axes(axis))}", g, a)


@derivatives.rule(with_methods("prod"))
def _product_term(g: Argument, out: Argument, a: Argument, axis: Argument, *_: Argument) -> Adjoints:
    return f"{derivatives.with_axes(g, a, axis)} * adjoint.product_of_others({a}, {a.axes(axis)})"


@derivatives.rule(with_methods("max min") + " numpy.amax numpy.amin")
def _extreme_term(g: Argument, out: Argument, a: Argument, axis: Argument, *_: Argument) -> Adjoints:
    """Ties share alike."""
    wins = f"({a} == {derivatives.with_axes(out, a, axis)})"
    count = f"np.sum({wins}, axis={axis}, keepdims={bool(g.ndim)})"
    return f"{derivatives.with_axes(g, a, axis)} / {count} * {wins}"


@derivatives.rule(with_methods("var"))
def _variance_term(g: Argument, out: Argument, a: Argument, axis: Argument, *options: Argument) -> Adjoints:
    deviation = f"({a} - np.mean({a}, axis={axis}, keepdims=True))"
    return f"{derivatives.with_axes(g, a, axis)} * 2 / ({a.size(a.axes(axis))} - {options[2]}) * {deviation}"


@derivatives.rule(with_methods("std"))
def _deviation_term(g: Argument, out: Argument, a: Argument, axis: Argument, *options: Argument) -> Adjoints:
    return _variance_term(g._replace(text=f"({g} / (2 * {out} + ({out} == 0)))"), out, a, axis, *options)
