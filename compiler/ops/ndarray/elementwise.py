"""Operators and ufuncs on arrays: into a new array, in place, or with `out=`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import CALL_WEIGHT, OPS, Effect, Op
from ...ir.types import Array, Atom, Number, Type
from ...native.builder import BIT, F64
from ...native.emit import Emit
from ...native.fusion.terms import Call, Expression, Imitation, Load, Term
from ...native.ndarrays import size_of
from ...native.values import Native
from ...reasons import NumPyErrors
from .. import derivatives, generic, library, ufuncs
from ..derivatives import Adjoints, Argument
from ..inner_loops import Signature
from . import formulas, operands, powers, reuse, stores
from .formulas import Recipe
from .operands import element_of, long_axes

_OPERATORS = {
    generic.ADD: "add", generic.SUB: "subtract", generic.MUL: "multiply", generic.TRUEDIV: "divide",
    generic.FLOORDIV: "floor_divide", generic.MOD: "remainder", generic.POW: "power",
    generic.AND: "bitwise_and", generic.OR: "bitwise_or", generic.XOR: "bitwise_xor",
    generic.LSHIFT: "left_shift", generic.RSHIFT: "right_shift",
    generic.LT: "less", generic.LE: "less_equal", generic.GT: "greater", generic.GE: "greater_equal",
    generic.EQ: "equal", generic.NE: "not_equal",
}  # fmt: skip
_UNARY_OPERATORS = {
    generic.NEG: "negative",
    generic.POS: "positive",
    generic.INVERT: "invert",
    OPS["abs"]: "absolute",
}
#: These loops take another route for an operand with no stride, so it matters which operands NumPy repeats.
_SEES_REPEATS = ("power", "clip")
#: Past this stride, as below zero, NumPy's vector routines give way to scalar ones that round differently.
_MAX_VECTOR_STRIDE = 1 << 20
_COST = 600
#: Powers of ten up to this one are exact in any float.
MAX_DECIMALS = 8
#: By the bits of a complex number. Two parts below this have a finite sum.
_HALF_RANGES = {64: 2.0**126, 128: 2.0**1022}


#: Given the node and its inputs' atoms, without `out`.
Chooser = Callable[[Node, Sequence[Atom]], "Recipe | None"]


def by_ufunc(name: str, atoms: Sequence[Atom]) -> Recipe | None:
    signature = formulas.resolve(name, *map(element_of, atoms))
    return signature and Recipe(
        signature.result,
        signature.operands,
        lambda e, terms: formulas.ufunc(signature, terms),
        formulas.weight(signature),
    )


def _chooser(name: str, is_operator: bool) -> Chooser:
    def choose(node: Node, atoms: Sequence[Atom]) -> Recipe | None:
        if name == "power" and isinstance(atoms[1], Number):
            return powers.route(element_of(atoms[0]), atoms[1], node.inputs[1].constant, is_operator)
        return by_ufunc(name, atoms)

    return choose


def _suits_loops(recipe: Recipe, name: str, atoms: Sequence[Atom]) -> bool:
    """Whether the operands broadcast, and without any repeat that a borrowed loop would notice."""
    shape = operands.broadcast_shape(atoms)
    if shape is None or name not in _SEES_REPEATS or recipe.weight < CALL_WEIGHT:
        return shape is not None
    long = len(shape) - shape.count(1)
    return all(not isinstance(atom, Array) or len(long_axes(atom)) == long > 0 for atom in atoms[1:])


def computed(e: Emit, recipe: Recipe, natives: Sequence[Native], onto: Native | None = None) -> Expression:
    values = [
        value for value, native in zip(e.node.inputs, natives, strict=False) if native.atom is not types.NONE
    ]
    natives = [native for native in natives if native.atom is not types.NONE]
    terms, shape = operands.broadcast(e, values, natives, recipe.weak_as, onto)
    is_product = onto is None and generic.PLAIN.get(e.node.op, e.node.op) is generic.MUL
    is_complex_product = is_product and recipe.element.kind == "c"
    ordered = reuse.in_numpys_order(e, terms, natives, shape, recipe.element) if is_complex_product else terms
    term = recipe.build(e, ordered)
    if isinstance(term, Call | Imitation):
        in_memory = [
            native if isinstance(operand, Load) and operands.is_in_memory(e, value) else None
            for operand, value, native in zip(terms, values, natives, strict=True)
        ]
        _check_route(e, term.signature, [*in_memory, onto])
        if term.signature.name in _SEES_REPEATS and any(isinstance(x.atom, Array) for x in natives[1:]):
            e.exit_if(size_of(shape).eq(1))
    if isinstance(term, Imitation) and term.signature.name == "multiply":
        _exit_if_padding_could_warn(e, natives, term.element)
    return Expression(term, shape)


def _exit_if_padding_could_warn(e: Emit, factors: Sequence[Native], element: Number) -> None:
    """NumPy fills its last vector with `1 + 1j`, and multiplies that by a scalar too."""
    for factor in factors if e.numpy_errors is not NumPyErrors.IGNORED else ():
        if isinstance(factor.atom, Number) and factor.atom.kind == "c":
            for part in factor.parts:
                e.exit_if(abs(part).resize(F64) > _HALF_RANGES[element.bits])


def _check_route(e: Emit, signature: Signature, arrays: Sequence[Native | None]) -> None:
    """Leave the region if strides would make NumPy's loop take another route than it does on a buffer."""
    unusual = e.constant(BIT, False)
    for position, array in enumerate(arrays if signature.operands[0].kind in "fc" else ()):
        if array is None:
            continue
        lowest = int(position > 0 and signature.name in _SEES_REPEATS)
        # NumPy passes a vector's stride as it is, even with one element.
        axes = [0] if array.atom.rank == 1 else long_axes(array.atom)
        for axis in axes:
            unusual |= (array.strides[axis] < lowest) & (array.shape[axis] > 0)
        for axis in axes[:1] if array.atom.transposed else axes[-1:]:
            unusual |= array.strides[axis] > _MAX_VECTOR_STRIDE
    e.exit_if(unusual)


def define_new(
    op: Op,
    schema: str,
    name: str,
    choose: Chooser,
    arity: int,
    samples: str = "",
    cost: int = _COST,
    **traits: Any,
) -> None:
    """Give an op a form whose first `arity` operands are broadcast into a new array."""

    def rule(node: Node, *atoms: Atom) -> Type | None:
        given = [atom for atom in atoms[:arity] if atom is not types.NONE]
        if (
            not any(isinstance(atom, Array) for atom in given)
            or (recipe := choose(node, atoms[:arity])) is None
        ):
            return None
        atom = operands.broadcast_type(recipe.element, given)
        return (atom,) if atom and _suits_loops(recipe, name, given) else None

    def weight(node: Node) -> int | None:
        recipe = choose(node, operands.atoms_of(node)[:arity])
        return recipe and recipe.weight

    @op.overload(
        f"{schema} -> array",
        rule=rule,
        allocates=True,
        fuses=True,
        weight=weight,
        is_pointwise=True,
        samples=samples,
        cost=cost,
        effect=Effect.READS,
        **traits,
    )
    def emit(e: Emit, *natives: Native) -> Native:
        recipe = choose(e.node, [native.atom for native in natives[:arity]])
        assert recipe is not None
        term, shape = computed(e, recipe, natives[:arity])
        operands.check_orders(e, e.node.inputs[:arity], natives[:arity], shape)
        return operands.result(e, term, shape)


@cache
def _keeps_kind(source: Number, target: Number) -> bool:
    return bool(sys.modules["numpy"].can_cast(source.char, target.char, "same_kind"))


def _define_into(op: Op, schema: str, name: str, choose: Chooser, arity: int, target: int) -> None:
    """Give an op a form that stores its result in one of its operands."""

    def rule(node: Node, *atoms: Atom) -> Type | None:
        array, recipe = atoms[target], choose(node, atoms[:arity])
        assert isinstance(array, Array)
        if recipe is None or not _keeps_kind(recipe.element, array.element):
            return None
        if not any(isinstance(atom, Array) for atom in atoms[:arity]) or not stores.fits(array, atoms):
            return None
        return (array,) if _suits_loops(recipe, name, atoms) else None

    @op.overload(
        f"{schema} -> array",
        rule=rule,
        fuses=True,
        returns=target,
        stores_into=target,
        borrows=True,
        effect=Effect.WRITES,
        cost=_COST,
    )
    def emit(e: Emit, *natives: Native) -> Native:
        recipe, array = choose(e.node, [native.atom for native in natives[:arity]]), natives[target]
        assert recipe is not None
        term = computed(e, recipe, natives[:arity], array).term
        if isinstance(term, Call | Imitation):
            stores.exit_if_partly_overlapping(e, array, term)
            if term.signature.operands[0].kind in "fc":
                # NumPy passes one element with no stride, and in place its loops take that for an overlap.
                e.exit_if(size_of(array.shape).eq(1))
        stores.store(e, array, term, e.node.inputs[target])
        return array


_ANY = "array|number"
_ONE = "(arange(1.0, 50) / 64,), (arange(3) + 1,), (arange(6).reshape(2, 3).T > 2,)"
_TWO = """(arange(1.0, 50) / 7, 1.5), (arange(1, 7).reshape(2, 3), arange(1, 4)),
(3, arange(1, 50, dtype=i8) // 20 + 1)"""

for _op, _name in _OPERATORS.items():
    define_new(_op, f"{_ANY}, {_ANY}", _name, _chooser(_name, True), 2, _TWO)
for _op in generic.IN_PLACE.values():
    if _name := _OPERATORS.get(generic.PLAIN[_op], ""):
        _define_into(_op, f"array, {_ANY}", _name, _chooser(_name, True), 2, 0)
        define_new(_op, "number, array", _name, _chooser(_name, True), 2)
for _op, _name in _UNARY_OPERATORS.items():
    define_new(_op, "array", _name, _chooser(_name, True), 1, _ONE)
for _op, _arity in ufuncs.ARITIES.items():
    _name, _schema = _op.name.removeprefix("numpy."), ", ".join([_ANY] * _arity)
    define_new(_op, _schema, _name, _chooser(_name, False), _arity)
    _define_into(_op, f"{_schema}, array", _name, _chooser(_name, False), _arity, _arity)


@cache
def _type_of_where(first: Number, second: Number) -> Number | None:
    return types.BY_CHAR.get(sys.modules["numpy"].where([True], first.cls(0), second.cls(0)).dtype.char)


def _where(node: Node, atoms: Sequence[Atom]) -> Recipe | None:
    if (element := _type_of_where(*map(element_of, atoms[1:]))) is None:
        return None
    wanted = (formulas.BOOL, element, element)
    return Recipe(element, wanted, lambda e, terms: formulas.select(*map(formulas.cast, terms, wanted)), 1)


WHERE = library.function("numpy.where", "condition, x=..., y=..., /")
define_new(WHERE, f"{_ANY}, {_ANY}, {_ANY}", "where", _where, 3, "(arange(50) > 9, 1, arange(50.0))", 1200)


def may_drop_upper_bound(node: Node, atoms: Sequence[Atom], result: Number) -> bool:
    """NumPy ignores a Python int that no integer of the dtype exceeds, though a wider lower bound may."""
    own, high = element_of(atoms[0]), node.inputs[2].constant
    if (
        own.kind not in "iu"
        or atoms[2] is not types.INT
        or (result.kind, result.bits) == (own.kind, own.bits)
    ):
        return False
    return type(high) is not int or high >= 2 ** (own.bits - (own.kind == "i")) - 1


def _clip(node: Node, atoms: Sequence[Atom]) -> Recipe | None:
    """A missing bound makes it `minimum` or `maximum`."""
    present = [n for n, atom in enumerate(atoms) if atom is not types.NONE]
    name = {(0, 1, 2): "clip", (0, 1): "maximum", (0, 2): "minimum"}.get(tuple(present))
    recipe = by_ufunc(name, [atoms[n] for n in present]) if name else None
    return None if recipe is None or may_drop_upper_bound(node, atoms, recipe.element) else recipe


CLIP = library.function("numpy.clip", "a, a_min, a_max")
for _op in (CLIP, library.function("numpy.ndarray.clip", "self, min=None, max=None")):
    define_new(
        _op,
        f"array, {_ANY}|None, {_ANY}|None",
        "clip",
        _clip,
        3,
        "(arange(50.0), 3, 9.5), (arange(3), None, 1)",
        3000,
    )


def _round(node: Node, atoms: Sequence[Atom]) -> Recipe | None:
    """NumPy scales by an exact power of ten, rounds, and scales back."""
    element, decimals = element_of(atoms[0]), node.inputs[1].constant
    if element.kind != "f" or type(decimals) is not int or abs(decimals) > MAX_DECIMALS:
        return None

    def build(e: Emit, terms: Sequence[Term]) -> Term:
        if not decimals:
            return formulas.named("rint", terms[0])
        scale = operands.number(e, element, 10.0 ** abs(decimals))
        there, back = ("multiply", "divide")[:: 1 if decimals > 0 else -1]
        return formulas.named(back, formulas.named("rint", formulas.named(there, terms[0], scale)), scale)

    # With decimals the result is in Fortran order only if the operand is packed that way.
    plain = not decimals or not getattr(atoms[0], "transposed", False)
    return Recipe(element, [element], build, 6 if decimals else 1) if plain else None


for _name in ("round", "around", "ndarray.round"):
    _op = library.function(f"numpy.{_name}", f"{'self' if '.' in _name else 'a'}, decimals=0")
    define_new(_op, "array, int", "round", _round, 1, cost=1500)
for _name in ("conj", "conjugate"):
    # On real numbers the method gives the array itself.
    define_new(
        library.function(f"numpy.ndarray.{_name}", "self, /"),
        "array",
        "conjugate",
        lambda node, atoms: by_ufunc("conjugate", atoms) if element_of(atoms[0]).kind == "c" else None,
        1,
        "(arange(50) * 1j,)",
    )


derivatives.elementwise(WHERE, derivatives.FLAT, "np.where(x, g, 0.0)", "np.where(x, 0.0, g)")
derivatives.flat("round around ndarray.round", "numpy")


@derivatives.rule("numpy.clip numpy.ndarray.clip", arrays=3, is_elementwise=True)
def _clip_terms(g: Argument, out: Argument, a: Argument, low: Argument, high: Argument) -> Adjoints:
    terms = (
        f"{g} * ({out} == {a})",
        f"{g} * (({out} != {a}) & ({out} != {high}))"
        if high.constant is not None
        else f"{g} * ({out} != {a})",
        f"{g} * (({out} != {a}) & ({out} == {high}))",
    )
    return tuple(map(derivatives.summed_to, terms, [out.shape] * 3, (a, low, high)))
