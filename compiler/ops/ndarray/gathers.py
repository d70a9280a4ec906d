"""Reads and stores through masks, index arrays and lists of indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from ...ir import types
from ...ir.graph import Node, Value, is_written_in
from ...ir.op import Effect, Op, Rule
from ...ir.types import Array, Atom, Number, Type
from ...native import ndarrays, objects
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.terms import Load, Scalar
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import overlap
from ...native.values import Native
from ...native.views import new_view
from .. import derivatives, generic
from ..derivatives import Adjoints, Argument
from ..numbers import converted
from . import formulas, operands
from .gather_plans import Plan, key_of, plan_for, plan_of
from .operands import element_of
from .options import axis_of
from .selections import OFFSETS, Selection, broadcast_strides, expect_c_order
from .slices import Slice
from .spellings import function_and_method, overload_each

#: The scratch array that is the base of a view, or a value after its cast.
_BASE = OFFSETS + 1


def _with_and_without_lists(
    ops: Sequence[Op], schema: str, plan: Callable[..., Plan | None], rule: Rule, **traits: Any
) -> Callable[[Any], Any]:
    """Adds a form twice, since only one that reads a real list needs its operands' objects."""

    def rule_for(lists: bool) -> Rule:
        def checked(node: Node, *atoms: Atom) -> Type | list[Type] | None:
            found = plan(node, *atoms)
            return rule(node, found, *atoms) if found and found.reads_list == lists else None

        return checked

    def register(emit: Any) -> Any:
        overload_each(ops, schema, rule=rule_for(False), **traits)(emit)
        return overload_each(ops, schema, rule=rule_for(True), captures=True, **traits | {"samples": ""})(
            emit
        )

    return register


def _read_plan(node: Node, array: Array, *_: Atom) -> Plan | None:
    """None too where the result's layout is unlikely to be C order."""
    plan = plan_of(node, array, node.inputs[1:])
    if plan is None or (not plan.by_mask and any(key.atom.transposed for key in plan.keys)):
        return None
    kept = [step for step in plan.steps if step is None or isinstance(step, Slice)]
    early_new_axis = any(
        kept[first] is None and kept[second] is not None for first, second in pairwise(plan.others)
    )
    return None if early_new_axis or (array.transposed and len(plan.others) > 1) else plan


def _select_for_reading(e: Emit, array: Native) -> Selection:
    plan = _read_plan(e.node, array.atom)
    assert plan is not None
    selection = Selection(e, array, plan)
    for outer, inner in pairwise(selection.row_strides):
        e.exit_if(abs(outer) < abs(inner))
    for key in () if plan.by_mask else selection.keys:
        expect_c_order(e, key)
    return selection


def _whole_mask(node: Node) -> Value | None:
    """A subscript's mask, if it chooses single elements and not rows."""
    array, *indices = node.inputs[node.op is generic.SETITEM :]
    (atom,) = array.type
    assert isinstance(atom, Array)
    plan = plan_of(node, atom, indices)
    if plan is None or not plan.by_mask or plan.others or plan.view.tiny_size:
        return None
    return next((index for index in indices if isinstance(index.type[0], Array)), None)


def _gathered_type(node: Node, plan: Plan, array: Array, *_: Atom) -> Type | None:
    return None if plan.place else (types.array(array.element, plan.shape),)


@_with_and_without_lists(
    [generic.GETITEM],
    "array, *any -> array",
    plan=_read_plan,
    rule=_gathered_type,
    effect=Effect.READS,
    allocates=True,
    mask=_whole_mask,
    samples="(arange(6.0), arange(6) > 3), (arange(6).reshape(3, 2), arange(-3, 2)), (arange(3), arange(4))",
    cost=600,
)
def _gather(e: Emit, array: Native, *_: Native) -> Native:
    if e.node.is_fused:
        # Only a masked store will use it. To the ops between, it is as long as it could be.
        plan = _read_plan(e.node, array.atom)
        assert plan is not None
        selection = Selection(e, array, plan, counts_mask=False)
        return operands.result(e, Load.of(selection.view), selection.shape)
    selection = _select_for_reading(e, array)
    result = ndarrays.new_array(e, selection.shape)
    selection.move(result.value, result.strides, stores=False)
    return result


def _moved_type(node: Node, plan: Plan, array: Array, *_: Atom) -> Type | None:
    shape = [plan.shape[axis] for axis in plan.order]
    flipped = len(shape) == 2
    return (
        types.array(array.element, shape, dense=False, transposed=flipped and 1 not in shape, packed=flipped),
    )


@_with_and_without_lists(
    [generic.GETITEM],
    "array, *any -> view",
    plan=_read_plan,
    rule=_moved_type,
    effect=Effect.READS,
    whole_array=True,
    cost=1200,
)
def _gather_and_move_axes(e: Emit, array: Native, *_: Native) -> Native:
    """`a[:, idx]` is a transposed view of the array that NumPy gathers into."""
    selection = _select_for_reading(e, array)
    atom = types.array(array.atom.element, [None] * e.result.rank, dense=False)
    base = ndarrays.scratch_array(e, atom, selection.shape, _BASE)
    selection.move(base.value, base.strides, stores=False)
    shape, strides = ([row[axis] for axis in selection.plan.order] for row in (base.shape, base.strides))
    result = ndarrays.view(e, base.value, shape, strides)
    result.ref = e.own(new_view(e, base, result))
    ndarrays.drop_scratch(e, _BASE)
    return result


TAKE = function_and_method("take", "indices, axis=None")


def _take_plan(node: Node, array: Array, *_: Atom) -> Plan | None:
    key, axis = key_of(node, node.inputs[1]), axis_of(node.inputs[2], array.rank)
    if node.inputs[2].constant is None and array.rank == 1:
        axis = 0
    if key is None or key.is_mask or axis is None:
        return None
    return plan_for(array, [*[Slice()] * axis, key])


def _taken_type(node: Node, plan: Plan, array: Array, *_: Atom) -> Type | None:
    return (types.array(array.element, [plan.shape[axis] for axis in plan.order]),)


@_with_and_without_lists(
    TAKE,
    "array, any, int|None -> array",
    plan=_take_plan,
    rule=_taken_type,
    effect=Effect.READS,
    allocates=True,
    samples="(arange(6.0), arange(-2, 3)), (arange(2), arange(3))",
    cost=600,
)
def _take(e: Emit, array: Native, *_: Native) -> Native:
    plan = _take_plan(e.node, array.atom)
    assert plan is not None
    selection = Selection(e, array, plan)
    result = ndarrays.new_array(e, [selection.shape[axis] for axis in plan.order])
    selection.move(result.value, _in_selection_order(plan, result.strides), stores=False)
    return result


def _in_selection_order(plan: Plan, strides: Sequence[Reg]) -> list[Reg]:
    return [strides[plan.order.index(axis)] for axis in range(len(strides))]


def _store_plan(node: Node, value: Atom, array: Array, *_: Atom) -> Plan | None:
    return plan_of(node, array, node.inputs[2:])


def _storable(node: Node, plan: Plan, value: Array | Number, array: Array, *_: Atom) -> list[Type] | None:
    drops_a_part = element_of(value).kind == "c" != array.element.kind
    fits = not isinstance(value, Array) or value.rank <= len(plan.shape)
    return [] if fits and array.writeable and len(plan.key_shape) <= 2 and not drops_a_part else None


def _stores_a_new_array(node: Node) -> bool:
    """Whether the value is made for this store, so that it cannot overlap the target."""
    made = node.inputs[0].node
    return bool(made and made.overload and made.overload.allocates and is_written_in(node, made))


def _cast_copy(e: Emit, value: Native, element: Number) -> Native:
    copy = ndarrays.scratch_array(e, types.array(element, value.atom.shape), value.shape, _BASE)
    term = formulas.cast(Load.of(value), element)
    if copy.atom.tiny_size:
        return ndarrays.store_elements(e, copy, evaluate(e, term, copy.atom.shape))
    kernels.store(e, copy.shape, [(Load.of(copy), term)])
    return copy


@_with_and_without_lists(
    [generic.SETITEM],
    "number|array, array, *any -> ",
    plan=_store_plan,
    rule=_storable,
    effect=Effect.WRITES,
    whole_array=True,
    mask=_whole_mask,
    cost=600,
)
def _scatter(e: Emit, value: Native, array: Native, *_: Native) -> None:
    plan = plan_of(e.node, array.atom, e.node.inputs[2:])
    assert plan is not None
    if "_is_masked" in e.node.attrs:
        return _store_in_place(e, value, Selection(e, array, plan, counts_mask=False))
    is_array = isinstance(value.atom, Array)
    spans_keys = is_array and value.atom.rank >= len(plan.shape) - plan.place
    selection = Selection(e, array, plan, counts_mask=spans_keys)
    _expect_plain_order(e, selection, array)
    casts = is_array and value.atom.element is not array.atom.element
    if is_array:
        if not _stores_a_new_array(e.node):
            e.exit_if(overlap(value, array))
        value = _cast_copy(e, value, array.atom.element) if casts else value
        spread = broadcast_strides(e, value, [selection.shape[axis] for axis in plan.order])
        source, strides = value.value, _in_selection_order(plan, spread)
    else:
        source, strides = e.variable(I64, count=2), [e.constant(I64, 0)] * len(plan.shape)
        objects.store_number(source, converted(e, value, array.atom.element))
    e.settle_flags()
    selection.move(source, strides, stores=True)
    if casts:
        ndarrays.drop_scratch(e, _BASE)
    return None


def _store_in_place(e: Emit, value: Native, selection: Selection) -> None:
    view, index, element = selection.view, _whole_mask(e.node), selection.view.atom.element
    assert index is not None
    if isinstance(value.atom, Array):
        term = formulas.cast(operands.expression(e, e.node.inputs[0], value).term, element)
    else:
        term = Scalar(element, converted(e, value, element))
    if operands.is_in_memory(e, index) and index is not e.node.inputs[1]:
        # NumPy reads such a mask as it stores.
        e.exit_if(overlap(selection.keys[0], view))
    mask = operands.expression(e, index, selection.keys[0]).term
    e.settle_flags()
    kernels.overwrite_where(e, view.shape, Load.of(view), mask, term, view.atom.transposed)


def _expect_plain_order(e: Emit, selection: Selection, array: Native) -> None:
    """Leave the region where the order of the stores could matter, and NumPy's is not C order."""
    plan = selection.plan
    for key in selection.keys:
        if key.atom.element is array.atom.element or not plan.is_tiny:
            e.exit_if(overlap(key, array))
        if not plan.by_mask and (len(plan.keys) > 1 or key.atom.rank > 1):
            expect_c_order(e, key)
            for stride in key.strides:
                e.exit_if(stride < 0)


@derivatives.rule(TAKE, arrays=2)
def _take_term(g: Argument, out: Argument, a: Argument, indices: Argument, axis: Argument) -> Adjoints:
    return derivatives.moved(g, a, f"np.take({{}}, {indices}, {axis})")
