"""`concatenate`, the stacking functions, `r_` and `c_`, on arrays that are listed where they are joined."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...ir import types
from ...ir.graph import Node, Value
from ...ir.op import Effect
from ...ir.types import Array, Atom, Number, Type
from ...native.builder import I64, Reg
from ...native.emit import Emit
from ...native.fusion import kernels
from ...native.fusion.backlog import Backlog
from ...native.fusion.terms import Expression, Load
from ...native.fusion.unrolled import evaluate
from ...native.ndarrays import (
    address_of,
    indices,
    known,
    new_array,
    plus,
    stack_array,
    store_elements,
    tiny_result,
)
from ...native.values import Native
from .. import derivatives, generic, library
from ..derivatives import Adjoints, Argument, NoRule
from ..numbers import converted
from . import displays, formulas, operands, options

_MAX_PARTS = 16


class Join(NamedTuple):
    #: One part's axes in the result, with None for a new one.
    axes: Sequence[int | None]
    along: int


#: From a part's rank and the call's node. None if it would fail.
Arrange = Callable[[int, Node], "Join | None"]


def _concatenate(rank: int, node: Node) -> Join | None:
    axis = options.axis_of(node.inputs[1], rank)
    return None if axis is None else Join(range(rank), axis)


def _stack(rank: int, node: Node) -> Join | None:
    axis = options.axis_of(node.inputs[1], rank + 1)
    return (
        None
        if axis is None or rank == types.MAX_RANK
        else Join([*range(axis), None, *range(axis, rank)], axis)
    )


_ARRANGEMENTS: dict[str, tuple[str, Arrange]] = {
    "concatenate": ("arrays, /, axis=0", _concatenate),
    "stack": ("arrays, axis=0", _stack),
    "vstack": ("tup", lambda rank, node: Join([None, 0] if rank == 1 else range(rank), 0)),
    "hstack": ("tup", lambda rank, node: Join(range(rank), int(rank > 1))),
    "column_stack": ("tup", lambda rank, node: Join([0, None] if rank == 1 else range(rank), 1)),
}


def _parts(node: Node) -> Sequence[Value]:
    display = displays.display_of(node, node.inputs[0])
    return display.items if display and len(display.shape) == 1 and not node.inputs[0].name else []


def _plan(node: Node, arrange: Arrange) -> tuple[list[Join], Array] | None:
    atoms = _atoms_of(_parts(node))
    plain = atoms and all(isinstance(atom, Array) for atom in atoms)
    return _plan_for(node, arrange, atoms) if plain else None


def _atoms_of(parts: Sequence[Value]) -> list[Any]:
    atoms = [atom for part in parts for atom in displays.type_of(part)]
    return atoms if len(atoms) == len(parts) <= _MAX_PARTS else []


def _plan_for(node: Node, arrange: Arrange, atoms: Sequence[Array]) -> tuple[list[Join], Array] | None:
    joins = [join for atom in atoms if not atom.transposed and (join := arrange(atom.rank, node))]
    if len(joins) < len(atoms) or len({(len(join.axes), join.along) for join in joins}) > 1:
        return None
    shape: list[int | None] = []
    for position, axes in enumerate(zip(*(join.axes for join in joins), strict=True)):
        extents = [1 if axis is None else atom.shape[axis] for atom, axis in zip(atoms, axes, strict=True)]
        if position == joins[0].along:
            shape.append(None if None in extents else sum(extents))
        elif len(certain := set(extents) - {None}) > 1:
            return None
        else:
            shape.append(certain.pop() if certain else None)
    return joins, types.array(_common_element([atom.element for atom in atoms]), shape)


def _common_element(elements: Sequence[Number]) -> Number:
    """All count at once: in pairs, `i16`, `u16` and `f32` would widen to `f64`. A Python number gives way."""
    examples = (number.char or number.cls(0) for number in elements)
    return types.BY_CHAR[sys.modules["numpy"].result_type(*examples).char]


def _define(name: str, parameters: str, arrange: Arrange) -> None:
    def rule(node: Node, *_: Atom) -> Type | None:
        plan = _plan(node, arrange)
        return plan and (plan[1],)

    cost = 800 if name == "concatenate" else 3000

    @library.function(f"numpy.{name}", parameters).overload(
        "list|tuple, *int -> array", rule=rule, allocates=True, effect=Effect.READS, cost=cost
    )
    def emit(e: Emit, *_: Native) -> Native:
        plan, arrays = _plan(e.node, arrange), [displays.native_of(e, part) for part in _parts(e.node)]
        assert plan is not None
        return _joined(e, arrays, plan[0])


def _joined(e: Emit, arrays: Sequence[Native], joins: Sequence[Join]) -> Native:
    along, element = joins[0].along, e.result.element
    for array in arrays:
        e.exit_if(~operands.is_ordered(array, strictly=True))
    parts = [
        Expression(formulas.cast(Load.of(x), element), x.shape).permuted(join.axes)
        for x, join in zip(arrays, joins, strict=True)
    ]
    shape = [
        functools.reduce(plus if axis == along else Backlog.of(e).equate, extents)
        for axis, extents in enumerate(zip(*(part.shape for part in parts), strict=True))
    ]
    return _unrolled(e, parts, along) if e.result.tiny_size else _copied(e, parts, along, shape)


def _unrolled(e: Emit, parts: Sequence[Expression], along: int) -> Native:
    numbers, start = {}, 0
    for part in parts:
        shape = list(e.result.shape)
        shape[along] = known(part.shape[along])
        for index, number in zip(indices(shape), evaluate(e, part.term, shape), strict=True):
            numbers[(*index[:along], start + index[along], *index[along + 1 :])] = number
        start += shape[along]
    return tiny_result(e, [numbers[index] for index in indices(e.result.shape)])


def _copied(e: Emit, parts: Sequence[Expression], along: int, shape: Sequence[Reg]) -> Native:
    result, start = new_array(e, shape), e.constant(I64, 0)
    for part in parts:
        place = Load(result.atom.element, address_of(result, [*[0] * along, start]), Load.of(result).axes)
        # A part with one column is written at the stride of the rows.
        place.axes = tuple(axis._replace(expects_unit=False) for axis in place.axes)
        kernels.store(e, part.shape, [(place, part.term)])
        start = plus(start, part.shape[along])
    return result


for _name, (_parameters, _arrange) in _ARRANGEMENTS.items():
    _define(_name, _parameters, _arrange)


_JOINERS: dict[str, Arrange] = {
    "r_": lambda rank, node: Join(range(rank), 0),
    "c_": lambda rank, node: Join([0, None] if rank == 1 else range(rank), max(rank - 1, 1)),
}


def _joiner_plan(node: Node) -> tuple[list[Join], Array] | None:
    """A number counts as a vector of one element, and a Python number gives way to the arrays' dtype."""
    name, atoms = library.joiner_name(node.inputs[0].constant), _atoms_of(node.inputs[1:])
    plain = atoms and all(isinstance(atom, Array | Number) for atom in atoms)
    if not name or not node.attrs["as_tuple"] or not plain:
        return None
    element = _common_element(list(map(operands.element_of, atoms)))
    arrays = [x.but(element=element) if isinstance(x, Array) else types.array(element, [1]) for x in atoms]
    return _plan_for(node, _JOINERS[name], arrays)


@generic.GETITEM.overload(
    "any, *array|number -> array",
    rule=lambda node, *_: (plan := _joiner_plan(node)) and (plan[1],),
    allocates=True,
    effect=Effect.READS,
    cost=8000,
)
def _by_joiner(e: Emit, _: Native, *parts: Native) -> Native:
    plan, one = _joiner_plan(e.node), types.array(e.result.element, [1])
    assert plan is not None
    arrays = [
        x
        if isinstance(x.atom, Array)
        else store_elements(e, stack_array(e, one), [converted(e, x, one.element)])
        for x in parts
    ]
    return _joined(e, arrays, plan[0])


def _pieces(g: Argument, parts: Sequence[Argument], axis: int) -> list[str]:
    """A part of lower rank than the result is one slice along the axis."""
    terms, start = [], "0"
    for part in parts:
        length = part.extent(axis) if part.ndim == g.ndim else "1"
        stop = str(int(start) + int(length)) if (start + length).isdigit() else f"{start} + {length}"
        piece = f"{g}[{':, ' * axis}{f'{start}:{stop}' if part.ndim == g.ndim else start}]"
        terms.append(piece if part.ndim >= g.ndim - 1 else f"{piece}[0]")
        start = stop
    return terms


def _joining(name: str, along: Callable[..., int]) -> None:
    @derivatives.rule(f"numpy.{name}", arrays=0)
    def write(g: Argument, out: Argument, parts: Any, *options: Argument) -> Adjoints:
        if not isinstance(parts, list) or any(option.value is None for option in options):
            raise NoRule("except on a list of arrays, along an axis")
        return _pieces(g, parts, along(out.ndim, *(option.value for option in options)) % out.ndim)


_joining("concatenate", lambda rank, axis: axis)
_joining("stack", lambda rank, axis: axis)
_joining("vstack", lambda rank: 0)
_joining("hstack", lambda rank: min(rank - 1, 1))
_joining("column_stack", lambda rank: 1)
