"""Takes short arrays and tuples apart, so that what is made of their items is a display of known length."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..ir import types
from ..ir.graph import Node, Value
from ..ir.op import Op
from ..ir.types import MAX_TUPLE, Array, Atom, Number, Tuple, Type
from ..native import objects
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import builtin_functions, generic, iteration
from .arrays import EXPECT_ROWS

#: Its operand as the sized tuple `_atom`. Leaves the region if it has another length.
_SIZED = Op("tuple.expect_length")


@_SIZED.overload(
    "tuple -> sized_tuple", rule=lambda node, _: (node.attrs["_atom"],), borrows=True, captures=True, cost=0
)
def _expect_length(e: Emit, whole: Native) -> Native:
    return objects.unbox(whole.ref, e.results[0], e.exit_label(Reason.UNUSUAL))


class _Pieces:
    """The nodes that stand in for one. None has an effect, so an exit at any of them repeats the whole."""

    def __init__(self, whole: Node) -> None:
        self._whole, self.nodes = whole, list[Node]()

    def add(self, op: Op, inputs: Iterable[Value], outputs: int = 1, **attrs: Any) -> Node:
        return self._append(self._whole.derive(op, inputs, outputs, **attrs))

    def _append(self, node: Node) -> Node:
        node.attrs["_resumable"] = self._whole.attrs.get("_resumable", True)
        self.nodes.append(node)
        return node

    def _items(self, sequence: Value, count: int) -> list[Value]:
        positions = [self._append(self._whole.derive_constant(n)).output for n in range(count)]
        return [self.add(iteration.AT, [sequence, position]).output for position in positions]

    def rows(self, array: Value, count: int) -> list[Value]:
        self.add(EXPECT_ROWS, [array], 0, count=count)
        return self._items(array, count)

    def sized(self, value: Value, atom: Tuple) -> Value:
        result = self.add(_SIZED, [value], _atom=atom).output
        result.type = (atom,)
        return result

    def items(self, value: Value, atom: Tuple) -> list[Value]:
        made = value.made_by(generic.TUPLE)
        return made.inputs if made else self._items(self.sized(value, atom), len(atom.items))

    def giving(self, *results: Value) -> list[Node]:
        self._whole.forward(*results)
        return self.nodes


def _only(type_: Type) -> Atom | None:
    return type_[0] if len(type_) == 1 else None


def _short_length(vector: Value) -> int:
    """0 unless its type shows that."""
    atom = _only(vector.type)
    length = atom.shape[0] if isinstance(atom, Array) and atom.rank == 1 else None
    return length if length and length <= MAX_TUPLE else 0


def _of_numbers(type_: Type) -> Tuple | None:
    atom = _only(type_)
    items = types.union(*atom.items) if isinstance(atom, Tuple) else ()
    return atom if isinstance(atom, Tuple) and items and all(isinstance(x, Number) for x in items) else None


def _has_failed(node: Node) -> bool:
    return node.origin is None or node.origin.must_stay_generic


def _as_rows(unpack: Node) -> list[Node] | None:
    """`x, v = state` is a node for each row, so that each gets an object only if it needs one."""
    atom = _only(unpack.inputs[0].type)
    if not isinstance(atom, Array) or atom.rank == 1:
        return None
    pieces = _Pieces(unpack)
    rows = pieces.rows(unpack.inputs[0], len(unpack.outputs))
    for row, old in zip(rows, unpack.outputs, strict=True):
        row.type, row.hint = old.type, old.hint
    return pieces.giving(*rows)


def _with_star(unpack: Node) -> list[Node] | None:
    """`first, *rest = vector`"""
    length, named = _short_length(unpack.inputs[0]), len(unpack.outputs) - 1
    if length <= named or _has_failed(unpack):
        return None
    pieces, start = _Pieces(unpack), unpack.attrs["starred"] - 1
    items, stop = pieces.rows(unpack.inputs[0], length), start + length - named
    return pieces.giving(*items[:start], pieces.add(generic.LIST, items[start:stop]).output, *items[stop:])


def _converted(call: Node) -> list[Node] | None:
    """`tuple(vector)`"""
    if not call.inputs or not (length := _short_length(call.inputs[0])) or _has_failed(call):
        return None
    pieces = _Pieces(call)
    return pieces.giving(pieces.add(generic.TUPLE, pieces.rows(call.inputs[0], length)).output)


def _concatenated(node: Node) -> list[Node] | None:
    """`state + (action,)`. Neither is empty, for then CPython would give the other itself."""
    left, right = node.inputs
    if not (first := _of_numbers(left.type)) or not (second := _of_numbers(right.type)):
        return None
    if len(first.items) + len(second.items) > MAX_TUPLE or _has_failed(node):
        return None
    pieces = _Pieces(node)
    items = [*pieces.items(left, first), *pieces.items(right, second)]
    return pieces.giving(pieces.add(generic.TUPLE, items).output)


def _with_sized_index(node: Node) -> list[Node] | None:
    """An array's subscript whose type has no length, as in `grid[tuple(a_list)]`, is given the one seen."""
    if not node.host or node.attrs["as_tuple"] or node.inputs[-1].type != (types.instance(tuple),):
        return None
    array, index = node.inputs[-2:]
    if not isinstance(_only(array.type), Array) or not (seen := _of_numbers(index.hint)) or _has_failed(node):
        return None
    pieces = _Pieces(node)
    node.inputs[-1] = pieces.sized(index, seen)
    return [*pieces.nodes, node]


generic.UNPACK.expand = lambda node: _with_star(node) if "starred" in node.attrs else _as_rows(node)
builtin_functions.TUPLE.expand = _converted
generic.ADD.expand = _concatenated
generic.GETITEM.expand = generic.SETITEM.expand = _with_sized_index
