"""Converts a sequence that NumPy would convert, as in `v + [dx, dy]`, `np.cumsum(rates)` or `a[range(n), b]`.

NumPy treats it exactly as it does `np.asarray` of it. An operator is NumPy's only beside its own objects.
"""

from __future__ import annotations

from itertools import product
from typing import Any

from ..ir import types
from ..ir.graph import Graph, Node, Value
from ..ir.op import OPS
from ..ir.types import Array, Tuple, Type
from ..ops import generic, iteration
from ..protocols import BINARY
from .examples import example_of
from .link import Links

_SAMPLED = 64
_BOOL8 = types.NUMPY_NUMBERS["b8"]
#: The usual items of a list that becomes an array of each dtype, narrowest first.
_ITEMS = {
    _BOOL8: {types.BOOL, _BOOL8},
    types.INT64: {types.INT, types.INT64},
    types.FLOAT64: {types.INT, types.INT64, types.FLOAT, types.FLOAT64},
}
#: Functions that make an array of their first operand, or of their first two, before they look at it.
_OF_ONE = """all any argsort clip count_nonzero cumprod cumsum diag diff flatnonzero linalg.det linalg.inv
linalg.norm median nanmean nansum nonzero roll round sort trace unique"""
_OF_TWO = "allclose array_equal cross dot inner isclose linalg.solve matmul outer searchsorted vdot"
_CONVERTED = {f"numpy.{name}": n for n, names in enumerate((_OF_ONE, _OF_TWO), 1) for name in names.split()}
#: Their results say nothing of their operands' dtype, which is most likely this.
_LIKELY = dict.fromkeys(("numpy.argsort", "numpy.searchsorted"), types.FLOAT64) | dict.fromkeys(
    ("numpy.all", "numpy.any", "numpy.count_nonzero", "numpy.flatnonzero", "numpy.nonzero"), _BOOL8
)


def convert_sequence_operands(graph: Graph, links: Links) -> bool:
    """Returns whether it changed the graph, which must then be typed again."""

    def convert(node: Node) -> list[Node] | None:
        if not node.host or node.origin is None or not (positions := _sequences_of(node)):
            return None
        (context, lowered), made = node.origin, dict[int, Node]()
        if lowered in links.vetoed or node.origin.must_stay_generic:
            return None
        none = node.derive_constant(None)
        for position in positions:
            made[position] = conversion = _conversion(node.inputs[position], node, none.output, links)
            atoms = tuple(x.type[0] for x in conversion.inputs)
            if (form := conversion.op.select(conversion, atoms)) is None:
                return None
            conversion.output.type = form.results[0]
        original = node.inputs
        node.inputs = [made[n].output if n in made else x for n, x in enumerate(original)]
        if not all(node.op.select(node, atoms) for atoms in product(*(x.type for x in node.inputs))):
            node.inputs = original
            return None
        if node.op in BINARY:
            node.attrs["_array_at"] = 1 - positions[0]
        if context.profile is not None:
            context.profile.converting.add(lowered)
        return [none, *made.values(), node]

    return "numpy.asarray" in OPS and graph.body.rewrite(convert)


def _conversion(sequence: Value, user: Node, none: Value, links: Links) -> Node:
    assert user.origin is not None
    if counted := sequence.made_by(iteration.RANGE):
        return user.derive(
            OPS["numpy.arange"], [*counted.inputs, none, none, none][:4], _counts=user.origin.node
        )
    conversion = user.derive(OPS["numpy.asarray"], [sequence, none], _counts=user.origin.node)
    conversion.output.hint = _expected(sequence, user, links)
    return conversion


def _is_plain_range(value: Value) -> bool:
    counted = value.made_by(iteration.RANGE)
    return counted is not None and all(x.type in ((types.INT,), (types.INT64,)) for x in counted.inputs)


def _sequences_of(node: Node) -> list[int]:
    kinds = [value.type for value in node.inputs]
    if node.op in (generic.GETITEM, generic.SETITEM):
        indexed = int(node.op is generic.SETITEM)  # What is stored comes first.
        is_of_array = all(kinds) and all(isinstance(atom, Array) for atom in kinds[indexed])
        return [n for n in range(indexed + 1, len(kinds)) if is_of_array and _is_plain_range(node.inputs[n])]
    found = [n for n, kind in enumerate(kinds) if len(kind) == 1 and types.is_list_or_tuple(kind[0])]
    if not found or not all(kinds):
        return []
    if node.op in BINARY:
        is_beside_array = len(found) == 1 and all(is_numpys(node, atom) for atom in kinds[1 - found[0]])
        return found if is_beside_array and not (node.op in generic.PLAIN and found == [0]) else []
    if node.op.name == "numpy.where":
        return found
    if node.op.name in _CONVERTED:
        return [n for n in found if n < _CONVERTED[node.op.name]]
    # A ufunc's last parameter is `out`.
    is_ufunc = node.op.name.startswith("numpy.") and node.op.parameters.endswith("/, out=...")
    return found if is_ufunc and len(kinds) <= node.op.parameters.count("x") else []


def is_numpys(node: Node, atom: Any) -> bool:
    """Whether the operator is NumPy's, given this beside a sequence. A scalar would repeat one under `*`."""
    return isinstance(atom, Array) or (node.op in generic.COMPARISONS and atom is types.FLOAT64)


def _expected(operand: Value, user: Node, links: Links) -> Type:
    """For a row of like numbers. The conversion checks each."""
    (atom,) = operand.type
    if isinstance(atom, Tuple):
        return _vector(types.union(*atom.items), len(atom.items))
    items, display = example_of(operand, links), operand.made_by(generic.LIST)
    # A display may have changed since it was made. An operator's result is the better guide.
    if display and display.inputs and user.op.name in _CONVERTED:
        atoms, length = types.union(*(item.type for item in display.inputs)), len(display.inputs)
    elif (type(items) is list or type(items) is tuple) and (sample := items[:_SAMPLED]):
        atoms, length = tuple({types.atom_of(item, 0) for item in sample}), len(sample)
    else:
        return _guessed(user)
    is_steady = any(isinstance(seen, Array) and seen.shape[-1] == length for seen in user.output.hint)
    return _vector(atoms, length if is_steady else None)


def _vector(atoms: Type, length: int | None) -> Type:
    fitting = (element for element, usual in _ITEMS.items() if atoms and set(atoms) <= usual)
    return next(((types.array(element, [length]),) for element in fitting), ())


def _guessed(user: Node) -> Type:
    """For a list of which nothing is known, from what its user gave. Floats are the likeliest."""
    if (name := user.op.name) in _CONVERTED:
        is_whole = {getattr(seen, "element", seen) for seen in user.output.hint} == {types.INT64}
        element = _LIKELY.get(name, types.INT64 if is_whole else types.FLOAT64)
        return (types.array(element, [3 if name == "numpy.cross" else None]),)
    seen = next((atom for atom in user.output.hint if isinstance(atom, Array)), None)
    is_likely = seen and seen.rank == 1 and seen.element.kind in "fb"
    return (types.array(types.FLOAT64, seen.shape),) if seen and is_likely else ()
