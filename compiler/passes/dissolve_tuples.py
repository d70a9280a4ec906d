"""Reads a tuple's items from where the tuple was made, so that most tuples are never built."""

from __future__ import annotations

from ..ir.graph import Graph, Node, Value
from ..ir.op import LOOP
from ..ir.types import Array, Tuple
from ..ops import arrays, builtin_functions, generic, iteration


def dissolve_tuples(graph: Graph) -> bool:
    """Returns whether anything changed. Types are stale if so."""
    users, jumps = graph.body.users(), graph.body.jumps()
    changed = False

    def visit(node: Node) -> list[Node] | None:
        nonlocal changed
        if node.blocks:
            replacement = _split_results(node, jumps.get(node, []), users)
        else:
            replacement = _expand(node, users) or _spread_index(node) or _read_items(node, users)
        changed |= replacement is not None
        return replacement

    graph.body.rewrite(visit)
    return changed


def _split_results(node: Node, jumps: list[Node], users: dict[Value, list[Node]]) -> list[Node] | None:
    """Where every path gives a new tuple of one length, pass its items and make the tuple after."""
    if node.op is LOOP or not node.outputs or not jumps:
        return None
    made = [jump.inputs[0].made_by(generic.TUPLE) for jump in jumps]
    tuples = [
        tuple_
        for tuple_ in made
        if tuple_ and not tuple_.output.name and len(users.get(tuple_.output, ())) <= 1
    ]
    if len(tuples) < len(jumps) or len({len(tuple_.inputs) for tuple_ in tuples}) > 1:
        return None
    for jump, tuple_ in zip(jumps, tuples, strict=True):
        jump.inputs = jump.inputs[1:] + tuple_.inputs
    whole = node.outputs.pop(0)
    rebuilt = node.derive(generic.TUPLE, [node.add_output() for _ in tuples[0].inputs], _resumable=False)
    rebuilt.output.name, whole.replacement = whole.name, rebuilt.output
    return [node, rebuilt]


def _expand(node: Node, users: dict[Value, list[Node]]) -> list[Node] | None:
    pieces = node.op.expand(node)
    for result in node.outputs if pieces else ():
        users[result.current] = users.get(result, [])
    return pieces


def _spread_index(node: Node) -> list[Node] | None:
    """`array[pair]` is `array[pair[0], pair[1]]`."""
    if node.op not in (generic.GETITEM, generic.SETITEM) or node.attrs["as_tuple"]:
        return None
    container, index = node.inputs[-2:]
    (atom, *others), made = index.type or (None,), index.made_by(generic.TUPLE)
    if others or not isinstance(atom, Tuple) or not atom.items or not container.type:
        return None
    if not all(isinstance(atom, Array) for atom in container.type):
        return None
    positions = [] if made else [node.derive_constant(n) for n in range(len(atom.items))]
    items = [node.derive(iteration.AT, [index, position.output]) for position in positions]
    node.inputs[-1:], node.attrs["as_tuple"] = made.inputs if made else [x.output for x in items], True
    return [*positions, *items, node]


def _read_items(node: Node, users: dict[Value, list[Node]]) -> list[Node] | None:
    if (
        node.op not in (generic.UNPACK, generic.GETITEM)
        or "starred" in node.attrs
        or node.attrs.get("as_tuple")
    ):
        return None
    whole, extents = node.inputs[0], []
    unshared = not whole.name and users.get(whole) == [node]
    if made := whole.made_by(generic.TUPLE) or (whole.made_by(generic.LIST) if unshared else None):
        items = made.inputs
    elif (division := whole.made_by(builtin_functions.DIVMOD)) and division.forms:
        extents = [node.derive(op, division.inputs) for op in builtin_functions.DIVMOD_ITEMS]
        items = [half.output for half in extents]
    elif (lookup := whole.made_by(generic.GETATTR)) and lookup.attrs["name"] == "shape":
        atom, *others = lookup.inputs[0].type or (None,)
        if others or not isinstance(atom, Array):
            return None
        extents = [node.derive(arrays.EXTENT, lookup.inputs, axis=axis) for axis in range(atom.rank)]
        items = [extent.output for extent in extents]
    else:
        return None
    if node.op is generic.GETITEM:
        index = node.inputs[1].constant
        items = [items[index]] if type(index) is int and -len(items) <= index < len(items) else []
    if len(items) != len(node.outputs):
        return None
    for item in items:
        # A list display with no name is taken to be unchanged, but this one can be reached by the tuple's.
        if item.made_by(generic.LIST) or item.made_by(generic.TUPLE):
            item.name = item.name or whole.name
    node.forward(*items)
    return extents
