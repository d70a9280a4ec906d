"""Reads a display's items where it was made, so that most tuples and some lists and dicts are never built."""

from __future__ import annotations

from ..ir.graph import Graph, Node, Value, ingredients
from ..ir.op import LOOP
from ..ir.types import MAX_TUPLE, Array, Tuple, union
from ..ops import arrays, builtin_functions, frame, generic, iteration
from .escape import shown_to_host

_READERS = (generic.UNPACK, generic.TRUTH, builtin_functions.LEN, iteration.LENGTH, iteration.AT)


def dissolve_tuples(graph: Graph) -> bool:
    """Returns whether anything changed. Types are stale if so."""
    users, jumps = graph.body.users(), graph.body.jumps()
    if changed := _read_records(graph, users):
        users = graph.body.users()
    changed |= _freeze_lists(graph, users)

    def visit(node: Node) -> list[Node] | None:
        if node.blocks:
            return _split_results(node, jumps.get(node, []), users)
        return (
            _expand(node, users)
            or _spread_index(node)
            or _spread_choices(node, users)
            or _transpose(node, users)
            or _read_items(node, users)
        )

    return graph.body.rewrite(visit) or changed


def _only_reads(user: Node) -> bool:
    if user.op is generic.GETITEM:
        return not user.attrs["as_tuple"] and type(user.inputs[1].constant) is int and bool(user.forms)
    # The iterator of a counted loop is only described.
    return user.op is frame.VIRTUAL or (user.op in _READERS and bool(user.forms))


def _display(whole: Value, user: Node, users: dict[Value, list[Node]]) -> Node | None:
    """The display that made it, if it is a tuple, or a list that only `user` can reach."""
    unshared = not whole.name and users.get(whole) == [user]
    return whole.made_by(generic.TUPLE) or (whole.made_by(generic.LIST) if unshared else None)


def _reads_field(user: Node, record: Value, keys: list[str]) -> bool:
    if user.op is not generic.GETITEM or user.attrs["as_tuple"] or user.inputs[0] is not record:
        return False
    return type(key := user.inputs[1].constant) is str and key in keys


def _read_records(graph: Graph, users: dict[Value, list[Node]]) -> bool:
    """A dict display with literal keys, which is only asked for those, gives its values directly."""
    nodes, read = list(graph.body.walk()), set[Node]()
    for node in nodes:
        if node.op is not generic.DICT or not node.forms or "_frozen" in node.attrs:
            continue
        record, keys = node.output, [key.constant for key in node.inputs[::2]]
        readers = users.get(record, [])
        if any(type(key) is not str for key in keys) or not all(
            _reads_field(x, record, keys) for x in readers
        ):
            continue
        if record in ingredients(shown_to_host(nodes)):
            continue
        fields, node.attrs["_frozen"] = dict(zip(keys, node.inputs[1::2], strict=True)), True
        for reader in readers:
            # As with a tuple's items, a display among them can now be reached by a name.
            field = fields[reader.inputs[1].constant]
            field.name = field.name or record.name or "item"
            reader.forward(field)
        read.update([node, *readers])
    graph.body.rewrite(lambda node: [] if node in read and node.op is generic.GETITEM else None)
    return bool(read)


def _freeze_lists(graph: Graph, users: dict[Value, list[Node]]) -> bool:
    """Where nothing can change a list display, its readers are given a tuple of the same items."""
    nodes, twins = list(graph.body.walk()), dict[Node, list[Node]]()
    shown: set[Value] | None = None
    for node in nodes:
        readers = users.get(node.output, []) if node.op is generic.LIST and node.forms else []
        if all(user.op is frame.VIRTUAL for user in readers) or not all(map(_only_reads, readers)):
            continue
        shown = set(ingredients(shown_to_host(nodes))) if shown is None else shown
        if node.output in shown:
            continue
        twin = node.derive(generic.TUPLE, node.inputs, _resumable=False)
        twin.output.name, node.attrs["_frozen"] = node.output.name, True
        twins[node] = [twin, node]
        for reader in readers:
            if reader.op is not frame.VIRTUAL:
                reader.inputs[0] = twin.output
    return graph.body.rewrite(twins.get)


def _spread_choices(node: Node, users: dict[Value, list[Node]]) -> list[Node] | None:
    """`min([a, b])` is `min(a, b)`."""
    if node.op not in (builtin_functions.MIN, builtin_functions.MAX) or len(node.inputs) != 1:
        return None
    made = _display(node.inputs[0], node, users)
    if made is None or not 2 <= len(made.inputs) <= MAX_TUPLE or any(len(v.type) != 1 for v in made.inputs):
        return None
    if node.op.select(node, tuple(item.type[0] for item in made.inputs)) is None:
        return None
    node.inputs = list(made.inputs)
    return [node]


def _transpose(node: Node, users: dict[Value, list[Node]]) -> list[Node] | None:
    """`for x, y in ((a, b), (c, d))` takes `x` from `(a, c)` and `y` from `(b, d)`."""
    table = node.inputs[0].made_by(generic.TUPLE) if node.op is iteration.AT else None
    if table is None or [user.op for user in users.get(node.output, ())] != [generic.UNPACK]:
        return None
    rows = [row for item in table.inputs if (row := item.made_by(generic.TUPLE))]
    if len(rows) < len(table.inputs) or len({len(row.inputs) for row in rows}) != 1:
        return None
    pieces, seen = [], [atom for atom in node.output.hint if isinstance(atom, Tuple)]
    for position, column in enumerate(zip(*(row.inputs for row in rows), strict=True)):
        pieces.append(node.derive(generic.TUPLE, column, _resumable=False))
        pieces.append(node.derive(iteration.AT, [pieces[-1].output, node.inputs[1]], **node.attrs))
        pieces[-1].output.hint = union(*(atom.items[position] for atom in seen if position < len(atom.items)))
    pieces.append(node.derive(generic.TUPLE, [item.output for item in pieces[1::2]], _resumable=False))
    node.forward(pieces[-1].output)
    return pieces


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
    whole, pieces = node.inputs[0], []
    if made := _display(whole, node, users):
        items = made.inputs
    elif (division := whole.made_by(builtin_functions.DIVMOD)) and division.forms:
        pieces = [node.derive(op, division.inputs) for op in builtin_functions.DIVMOD_ITEMS]
        items = [half.output for half in pieces]
    elif (lookup := whole.made_by(generic.GETATTR)) and lookup.attrs["name"] == "shape":
        atom, *others = lookup.inputs[0].type or (None,)
        if others or not isinstance(atom, Array):
            return None
        pieces = [node.derive(arrays.EXTENT, lookup.inputs, axis=axis) for axis in range(atom.rank)]
        items = [extent.output for extent in pieces]
    else:
        return None
    if node.op is generic.GETITEM:
        index = node.inputs[1].constant
        items = [items[index]] if type(index) is int and -len(items) <= index < len(items) else []
    if len(items) != len(node.outputs):
        return None
    for item in items:
        # A display with no name and one user is taken to be unshared, and `users` does not have the new ones.
        if item.made_by(generic.LIST) or item.made_by(generic.TUPLE):
            item.name = item.name or whole.name
    node.forward(*items)
    return pieces
