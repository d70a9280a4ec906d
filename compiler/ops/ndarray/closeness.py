"""Tests of equality: `np.isclose` and `np.allclose` on doubles, `np.array_equal`, and `in`."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect, Op
from ...ir.types import FLOAT64, Array, Atom, Type
from ...native import objects
from ...native.builder import BIT, Reg
from ...native.emit import Emit
from ...native.fusion.terms import Scalar, Term
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import size_of
from ...native.values import Native
from .. import derivatives, generic, library
from . import elementwise, operands, reductions
from .formulas import BOOL, Recipe, named
from .walks import runs

ISCLOSE, ALLCLOSE = (
    library.function(f"numpy.{name}", "a, b, rtol=1e-05, atol=1e-08") for name in ("isclose", "allclose")
)
_OPERANDS = "array|float|f64, array|float|f64|int, float|f64|int, float|f64|int"
_SAMPLES = "(arange(50.0), arange(50) + 1e-4), (arange(3.0), 1), (numpy.array([inf, 1, nan]), 1e300)"


def _is_close(e: Emit, terms: Sequence[Term]) -> Term:
    x, y, relative, absolute = terms
    for tolerance in (relative, absolute):
        assert isinstance(tolerance, Scalar)
        # Newer versions warn of it.
        e.exit_if(tolerance.parts[0].is_not_finite())
    allowed = named("add", absolute, named("multiply", relative, named("absolute", y)))
    near = named("less_equal", named("absolute", named("subtract", x, y)), allowed)
    return named("logical_or", named("logical_and", near, named("isfinite", y)), named("equal", x, y))


_RECIPE = Recipe(BOOL, [FLOAT64] * 4, _is_close, 8)


def _choose(node: Node, atoms: Sequence[Atom]) -> Recipe | None:
    arrays = [atom for atom in atoms if isinstance(atom, Array)]
    return _RECIPE if all(array.element is FLOAT64 and not array.transposed for array in arrays) else None


elementwise.define_new(
    ISCLOSE, _OPERANDS, "isclose", _choose, 4, _SAMPLES, 15_000, hides_base=lambda node: True
)


def _request(node: Node, atoms: Sequence[Atom]) -> reductions.Request | None:
    verdicts = operands.broadcast_type(BOOL, atoms) if _choose(node, atoms) else None
    return reductions.request("all", verdicts, range(verdicts.rank)) if verdicts else None


def _verdict_type(node: Node, *atoms: Atom) -> Type | None:
    return _request(node, atoms) and (types.BOOL,)


@ALLCLOSE.overload(
    f"{_OPERANDS} -> bool", rule=_verdict_type, fuses=True, effect=Effect.READS, samples=_SAMPLES, cost=18_000
)
def _all_close(e: Emit, *natives: Native) -> tuple[Reg, ...]:
    asked = _request(e.node, [native.atom for native in natives])
    assert asked is not None
    return reductions.reduced(e, asked, elementwise.computed(e, _RECIPE, natives))


def _on_numbers(op: Op, result: str) -> None:
    @op.overload(
        f"{_OPERANDS.replace('array|', '')} -> {result}",
        samples="(1.0, 1.000001), (1.0, 1.1), (1e-9, 0), (nan, nan), (inf, inf), (1e308, -1e308)",
        cost=10_000,
    )
    def emit(e: Emit, *natives: Native) -> tuple[Reg, ...]:
        pairs = zip(e.node.inputs, natives, strict=True)
        terms = [operands.expression(e, value, native, FLOAT64).term for value, native in pairs]
        return evaluate(e, _is_close(e, terms), ())[0]


_on_numbers(ISCLOSE, "b8")
_on_numbers(ALLCLOSE, "bool")


def _comparable(node: Node, first: Array, second: Array) -> Type | None:
    alike = first.element is second.element and first.rank == second.rank
    return (types.BOOL,) if alike and first.element.kind != "c" else None


@library.function("numpy.array_equal", "a1, a2").overload(
    "array, array -> bool",
    rule=_comparable,
    effect=Effect.READS,
    whole_array=True,
    samples="(arange(3.0), arange(3.0)), (arange(3.0), -arange(3.0))",
    cost=1500,
)
def _array_equal(e: Emit, first: Native, second: Native) -> Reg:
    equal, element = e.variable(BIT, True), first.atom.element
    e.settle_flags()
    for extent, other in zip(first.shape, second.shape, strict=True):
        equal.store(equal.load(BIT) & extent.eq(other))
    with (
        e.when(equal.load(BIT)),
        runs(e, first.shape, first.strides, second.strides) as run,
        e.count(run.length) as n,
    ):
        (left,), (right,) = (
            objects.load_number(array.value.offset(offset + n * step), element)
            for array, offset, step in zip((first, second), run.offsets, run.steps, strict=True)
        )
        equal.store(equal.load(BIT) & left.eq(right))
    e.spend(size_of(first.shape))
    return equal.load(BIT)


def _membership(op: Op, is_negated: bool) -> None:
    """NumPy's `x in a` is `(a == x).any()`."""

    def search(node: Node, number: Atom, array: Array) -> tuple[Recipe, reductions.Request] | None:
        verdicts = operands.broadcast_type(BOOL, [array])
        recipe = elementwise.by_ufunc("equal", (number, array))
        asked = verdicts and reductions.request("any", verdicts, range(array.rank))
        return (recipe, asked) if recipe and asked else None

    @op.overload(
        "number, array -> bool",
        rule=lambda node, *atoms: search(node, *atoms) and (types.BOOL,),
        fuses=True,
        effect=Effect.READS,
        samples="(2, arange(3.0)), (0.5, arange(50)), (nan, numpy.array([nan])), (1, arange(3, dtype=u8))",
        cost=2500,
    )
    def emit(e: Emit, number: Native, array: Native) -> Reg:
        found = search(e.node, number.atom, array.atom)
        assert found is not None
        recipe, asked = found
        is_there: Reg = reductions.reduced(e, asked, elementwise.computed(e, recipe, (number, array)))[0]
        return ~is_there if is_negated else is_there


_membership(generic.IN, is_negated=False)
_membership(generic.NOT_IN, is_negated=True)


derivatives.flat("isclose allclose array_equal", "numpy")
