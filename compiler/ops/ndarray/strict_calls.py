"""NumPy's C functions that can warn, called without a crossing, for the cases that have no kernel.

They run in an error state that raises. The error is dropped, and the interpreter repeats the call in the
user's own state. The result's type is an expectation, and is checked as the result is read.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import types
from ...ir.graph import VARIES, Node, Value
from ...ir.op import OPS, Build, Effect, Op
from ...ir.types import Array, Atom, Number, Type
from ...native.builder import I32, PTR, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.terms import Expression, Load, Scalar
from ...native.fusion.tiles import Order
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import as_seen, size_of
from ...native.values import Merge, Native
from .. import c_calls, generic, inner_loops, library
from . import grids, products, reductions, running  # noqa: F401 - Their own forms come first.
from .calls import as_arguments, result_from
from .options import axes_of, dtype_of, ufunc_of

_CORE = sys.modules["numpy._core._multiarray_umath"]
#: It keeps the rest of the current state, whose buffer size can show in a sum.
_STRICT_STATE = functools.partial(_CORE._make_extobj, divide="raise", over="raise", invalid="raise")
#: Given a node and its operands, the call to make; or None.
Speller = Callable[[Node, Sequence[Any]], "Build | None"]


def _call(e: Emit, recipe: Build, *operands: Native) -> Native:
    e.settle_flags()
    state = c_calls.call_object(e, _STRICT_STATE, collects=True)
    variable = e.object(_CORE._extobj_contextvar)
    token = e.without_collection(lambda: e.call("PyContextVar_Set", PTR, variable, state))
    e.call("Py_DecRef", "void", state)
    e.allocated(token)
    spill = e.spill()
    spill.push(recipe)

    def call_and_restore() -> Any:
        ref = spill.call("run", e.activation)
        e.call("PyContextVar_Reset", I32, variable, token)
        return ref

    ref = e.without_collection(call_and_restore)
    e.call("Py_DecRef", "void", token)
    return result_from(e, c_calls.unless_failed(e, ref), *operands)


def _example(value: Value, atom: Atom) -> Any:
    if not isinstance(atom, Array):
        return value.constant
    shape = [1 if extent == 1 else 2 for extent in atom.shape]
    return _CORE.zeros(shape, atom.element.char, "F" if atom.transposed else "C")


def _expected_type(node: Node, spell: Speller, atoms: Sequence[Atom]) -> Type | None:
    """The call is tried on small arrays of the same kind."""
    examples = list(map(_example, node.inputs, atoms))
    if any(example is VARIES for example in examples) or (recipe := spell(node, examples)) is None:
        return None
    try:
        with sys.modules["numpy"].errstate(all="ignore"):
            atom = types.atom_of(recipe.function(*recipe.arguments))  # type: ignore[misc]
    except (ValueError, TypeError, IndexError):
        return None
    if isinstance(atom, Array):
        return (as_seen(node, atom.but(shape=[1 if extent == 1 else None for extent in atom.shape])),)
    return (atom,) if isinstance(atom, Number) else None


def _define(
    op: Op,
    parameters: str,
    spell: Speller,
    cost: int,
    finish: Callable[[Emit, Native, Native], Native] | None = None,
    reduction: str = "",
) -> None:
    def rule(node: Node, *atoms: Atom) -> Type | None:
        return _expected_type(node, spell, atoms)

    @op.overload(
        f"{parameters} -> result", rule=rule, effect=Effect.READS, captures=True, whole_array=True, cost=cost
    )
    def emit(e: Emit, *operands: Native) -> Native:
        asked = reductions.request_of(e.node, reduction, operands[0].atom) if reduction else None
        if asked and asked.is_of_window and e.results[0] == (asked.folding.result,):
            return _reduced_if_small(e, asked, operands[0], lambda: by_numpy(e, *operands))
        return by_numpy(e, *operands)

    def by_numpy(e: Emit, *operands: Native) -> Native:
        recipe = spell(e.node, as_arguments(e, operands))
        assert recipe is not None
        result = _call(e, recipe, *operands)
        return finish(e, operands[0], result) if finish else result


def _reduced_if_small(
    e: Emit, asked: reductions.Request, window: Native, otherwise: Callable[[], Native]
) -> Native:
    """The size of a window is seldom in its type."""
    result, suits = (
        Merge(e, e.results[0]),
        functools.reduce(Reg.__and__, reductions.conditions(asked, window)),
    )
    e.catch_up()
    with e.when(suits):
        result.put(e.make(e.result, *reductions.reduced(e, asked, Expression(Load.of(window), window.shape))))
    with e.when(~suits):
        result.put(otherwise())
    return result.get()


def _as_it_is(function: Callable[..., Any]) -> Speller:
    return lambda node, operands: Build(function, list(operands))


def _atom(array: Any) -> Any:
    return array.atom if isinstance(array, Native) else types.atom_of(array)


def _reduction(node: Node, ufunc: str, array: Any, dtype: Any = None) -> Build | None:
    given, atom = reductions.arguments(node), _atom(array)
    axis, keepdims = given["axis"].constant, given["keepdims"].constant
    if given["out"].constant is not None or type(keepdims) is not bool or axis is VARIES:
        return None
    if "dtype" in given and given["dtype"].constant is not None:
        # Dropping an imaginary part warns in any error state.
        if (element := dtype_of(given["dtype"])) is None or atom.element.kind == "c":
            return None
        dtype = element.cls
    return Build(inner_loops.ufunc(ufunc).reduce, [array, axis, dtype, None, keepdims])


def _mean_sum(node: Node, operands: Sequence[Any]) -> Build | None:
    given, atom = reductions.arguments(node), _atom(operands[0])
    has_axes = given["axis"].constant is None or axes_of(given["axis"], atom.rank)
    plain = atom.element.kind == "f" and given["dtype"].constant is None and has_axes
    return _reduction(node, "add", operands[0]) if plain else None


def _averaged(e: Emit, array: Native, total: Native) -> Native:
    axes = axes_of(reductions.arguments(e.node)["axis"], array.atom.rank) or range(array.atom.rank)
    count = size_of([array.shape[axis] for axis in axes])
    e.exit_if(count.eq(0))
    if isinstance(total.atom, Number):
        return e.make(
            total.atom, *evaluate(e, reductions.divided(Scalar(total.atom, total.parts), count), ())[0]
        )
    place = Load.of(total)
    kernels.store(
        e, total.shape, [(place, reductions.divided(place, count))], Order.ONCE, total.atom.transposed
    )
    return total


def _function_reduction(ufunc: str) -> Speller:
    dtype = bool if ufunc.startswith("logical") else None
    return lambda node, operands: _reduction(node, ufunc, operands[0], dtype)


for _ufunc, _function in reductions.BY_UFUNC.items():
    for _op in reductions.SPELLINGS[_function]:
        _define(_op, "array, *any", _function_reduction(_ufunc), 1000, reduction=_function)
for _op in reductions.SPELLINGS["mean"]:
    _define(_op, "array, *any", _mean_sum, 3000, _averaged, "mean")


def _ufunc_reduction(node: Node, operands: Sequence[Any]) -> Build | None:
    return _reduction(node, name, operands[1]) if (name := ufunc_of(node.inputs[0])) else None


def _ufunc_method(method: str) -> Speller:
    def spell(node: Node, operands: Sequence[Any]) -> Build | None:
        name = ufunc_of(node.inputs[0])
        return Build(getattr(inner_loops.ufunc(name), method), list(operands[1:])) if name else None

    return spell


_define(reductions.REDUCE, "any, array, *any", _ufunc_reduction, 300)
_define(running.ACCUMULATE, "any, array, int", _ufunc_method("accumulate"), 300)
_define(OPS["numpy.ufunc.outer"], "any, array, array", _ufunc_method("outer"), 300)
for _op in (generic.MATMUL, OPS["numpy.matmul"]):
    _define(_op, "array, array", _as_it_is(_CORE.matmul), 100)
for _op in (OPS["numpy.dot"], OPS["numpy.ndarray.dot"]):
    _define(_op, "array, array", _as_it_is(_CORE.ndarray.dot), 200)
_define(
    library.function("numpy.einsum", "subscripts, /, *operands"),
    "str, *array",
    lambda node, operands: Build(_CORE.c_einsum, list(operands)) if operands[1:] else None,
    700,
)
