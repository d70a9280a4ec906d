"""Lets `a[m] = f(b[m], c[m])` run where its arrays lie, with nothing gathered or scattered.

The selections and the ops on them are fused into the store, whose kernel passes over the unchosen elements.
"""

from __future__ import annotations

from functools import cache

from ..ir.graph import VARIES, Graph, Node, Value, owner_of
from ..ir.op import CALL_WEIGHT, Build, Overload, fused
from ..ir.types import Array
from ..ops import generic
from .fuse import MAX_TERMS, all_stretches, is_elementwise, users_of
from .temporaries import may_swap

#: In additions. A store that could fail makes two passes, and computes its mask in each.
_MAX_MASK_WEIGHT = 8


def update_selections_afresh(graph: Graph) -> None:
    """In `a[m] += x` nothing else has the selection, so the sum may be a new array, which can fuse."""
    for node in filter(_updates_own_selection, graph.body.walk()):
        selection, plain, (atoms,) = node.inputs[0], generic.PLAIN[node.op], node.forms
        form = plain.select(node, atoms)
        if form is None or form.results != [selection.type] or not _is_inline(node, form.overload):
            continue
        # Some of NumPy's complex loops round differently in place.
        is_complex = any(isinstance(atom, Array) and atom.element.kind == "c" for atom in selection.type)
        if not is_complex or plain in (generic.ADD, generic.SUB):
            node.op, node.forms = plain, {atoms: form}


def _updates_own_selection(node: Node) -> bool:
    """As written, so that no variable holds the selection, even one that only an exit would read."""
    if node.op not in generic.PLAIN or node.overload is None or node.origin is None:
        return False
    maker, (context, lowered) = node.inputs[0].node, node.origin
    if maker is None or _mask_of(maker) is None or lowered.inputs[0] in lowered.locals:
        return False
    return lowered.op is node.op and maker.origin == (context, lowered.inputs[0].node)


def fuse_masked_stores(graph: Graph) -> None:
    if not any(map(_is_masked_store, graph.body.walk())):
        return
    users = users_of(graph)
    for stretch in all_stretches(graph):
        if stretch and _is_masked_store(stretch[-1]):
            _Store(stretch, users).fuse()


def _mask_of(node: Node | None) -> Value | None:
    return node.overload.mask(node) if node and node.overload else None


def _is_masked_store(node: Node) -> bool:
    return node.op is generic.SETITEM and _mask_of(node) is not None


def _arrays(values: list[Value]) -> list[Value]:
    return [value for value in values if any(isinstance(atom, Array) for atom in value.type)]


def _is_inline(node: Node, form: Overload | None) -> bool:
    """NumPy's own loops would have to be given the unchosen elements too."""
    return form is not None and form.is_pointwise and (form.weight(node) or 0) < CALL_WEIGHT


class _Store:
    def __init__(self, stretch: list[Node], users: dict[Value, list[Node]]) -> None:
        *earlier, self._node = stretch
        self._earlier, self._users = set(earlier), users
        self._value, self._target, *self._indices = self._node.inputs
        self._are_equal = cache(self._compare)

    def fuse(self) -> None:
        nodes = self._expression()
        if nodes is None:
            return
        members = {*nodes, self._node}
        for node in nodes:
            node.build, node.attrs["_is_under_mask"] = Build(fused, node.inputs), True
        self._node.attrs["_is_masked"] = True
        indexed = {self._target, *(node.inputs[0] for node in nodes if _mask_of(node))}
        for mask in {mask for mask in map(_mask_of, members) if mask} - indexed:
            if mask.node and members.issuperset(self._users[mask]) and self._can_fuse_mask(mask.node):
                mask.node.build = Build(fused, mask.node.inputs)

    def _expression(self) -> list[Node] | None:
        """The nodes that make the value. None unless they serve only that, and start from selections."""
        values = _arrays([self._value])
        for value in values:
            node = value.node
            if node not in self._earlier or len(values) > MAX_TERMS:
                return None
            if mask := _mask_of(node):
                if not self._are_equal(mask, _mask_of(self._node)) or not self._is_apart_or_in_place(node):
                    return None
            elif _is_inline(node, node.overload) and not may_swap(node):
                values += [
                    operand for operand in dict.fromkeys(_arrays(node.inputs)) if operand not in values
                ]
            else:
                return None
        nodes = [value.node for value in values if value.node]
        members = {*nodes, self._node}
        is_private = all(members.issuperset(self._users[value]) for value in values)
        # A selection of booleans could itself be the mask, or the array that is indexed.
        indexed = (node.inputs[node is self._node :] for node in members if _mask_of(node))
        return nodes if is_private and all(map(set(values).isdisjoint, indexed)) else None

    def _compare(self, first: Value, second: Value | None) -> bool:
        """Whether they are equal, as the two masks are in `a[a < 0] = -a[a < 0]`."""
        if first is second or second is None:
            return first is second
        if first.constant is not VARIES:
            return first.constant is second.constant
        one, other = first.node, second.node
        if one not in self._earlier or other not in self._earlier or (form := one.overload) is None:
            return False
        if form is not other.overload or len(one.inputs) != len(other.inputs):
            return False
        is_view = one.op is generic.GETITEM and form.rebuild is not None
        is_pure = form.is_pointwise or is_view or one.op is generic.SLICE
        return is_pure and all(map(self._are_equal, one.inputs, other.inputs))

    def _is_apart_or_in_place(self, selection: Node) -> bool:
        """Another part of the target's memory must be read before anything is stored."""
        source, *indices = selection.inputs
        if owner_of(source) is not owner_of(self._target):
            return True
        is_alike = len(indices) == len(self._indices) and all(map(self._are_equal, indices, self._indices))
        return is_alike and self._are_equal(source, self._target)

    def _can_fuse_mask(self, mask: Node) -> bool:
        if mask not in self._earlier or not is_elementwise(mask):
            return False
        nodes = _fused_into(mask)
        weight = sum(node.overload.weight(node) or 0 for node in nodes if node.overload)
        read = (value for node in nodes for value in _arrays(node.inputs))
        own = [value for value in read if owner_of(value) is owner_of(self._target)]
        is_pointwise = all(node.overload and node.overload.is_pointwise for node in nodes)
        is_in_place = len(self._indices) == 1 and all(self._are_equal(value, self._target) for value in own)
        return weight <= _MAX_MASK_WEIGHT and (not own or (is_pointwise and is_in_place))


def _fused_into(root: Node) -> list[Node]:
    nodes = [root]
    for node in nodes:
        made = dict.fromkeys(value.node for value in node.inputs)
        nodes += [x for x in made if x and x.is_fused and x not in nodes]
    return nodes
