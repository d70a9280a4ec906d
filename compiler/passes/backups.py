"""Marks the stores that need keep no backup of their targets, which nothing since the checkpoint has read.

While a warning can neither raise nor call back, the interpreter is sure to finish a store that native code
began, and overwrites whatever that left. An *update*, such as `u += dt * v`, cannot be done twice. There the
interpreter computes the right side again, for its warnings, and then only reports those of the update.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ..ir.graph import Graph, Node, Origin, Value, owner_of
from ..ir.op import CHECKPOINT, RETURN, TERMINATORS, Effect
from ..ir.types import Array
from ..ops import generic
from .fuse import all_stretches, is_elementwise

_UPDATES = (generic.ADD, generic.SUB, generic.MUL, generic.TRUEDIV)
_COPIES = ("numpy.copy", "numpy.ndarray.copy")
#: After a function's last update come at most its store, `None` and the return.
_NODES_BEFORE_RETURN = 3


def ask_for_checkpoints(graph: Graph) -> None:
    """Where one would put the reads of a target behind it, and would end no fusion."""
    for stretch in all_stretches(graph):
        if stretch and (start := _start_of_update(stretch) or _node_after_copy(stretch)):
            start.attrs["_precise"] = True


def drop_backups(graph: Graph, warnings_are_inert: bool) -> bool:
    """Whether it relied on that. The graph must then be left whenever the handling of warnings changes."""
    is_closed = not (graph.is_call or graph.subroutines or any(node.host for node in graph.walk_all()))
    may_rely, has_relied = warnings_are_inert and is_closed, False
    for block in graph.body.with_inner_blocks():
        checkpoint, since = None, list[Node]()
        for node in block.nodes:
            if node.op is CHECKPOINT:
                checkpoint, since = node, []
                continue
            if checkpoint is not None and (_is_overwrite(node) or _is_update(node)):
                terms = [term for term in since if term.is_fused]
                is_useful = _leads_straight_to(checkpoint, node) if _is_update(node) else bool(terms)
                if is_useful and (may_rely or not terms) and _leaves_target_unread(node, terms, since):
                    node.attrs["_is_update" if _is_update(node) else "_needs_no_backup"] = True
                    has_relied |= bool(terms)
            since += [node, *(inner for arm in node.blocks for inner in arm.walk())]
    return has_relied


def _is_overwrite(node: Node) -> bool:
    return node.op is generic.SETITEM and node.overload is not None and node.overload.fuses


def _is_update(node: Node) -> bool:
    if generic.PLAIN.get(node.op) not in _UPDATES or node.overload is None:
        return False
    target = node.inputs[0].type[0]
    return isinstance(target, Array) and target.element.kind == "f" and not target.tiny_size


def _target_of(store: Node) -> Value:
    return owner_of(store.inputs[1 if store.op is generic.SETITEM else 0])


def _mentions(nodes: Iterable[Node], owner: Value) -> bool:
    return any(owner_of(value) is owner for node in nodes for value in node.inputs)


def _leaves_target_unread(store: Node, terms: Sequence[Node], earlier: Sequence[Node]) -> bool:
    """Other names for the target's memory are found at run time, and cost a copy."""
    is_operand = _is_update(store) and owner_of(store.inputs[1]) is _target_of(store)
    if (is_operand or _mentions(terms, _target_of(store))) and not _updates_line_of_matrix(store):
        return False
    return all(node in terms or _reads_no_array(node) for node in earlier)


def _updates_line_of_matrix(store: Node) -> bool:
    """What it reads of the same matrix is nearly always another row or column."""
    if not _is_update(store):
        return False
    line, matrix = (getattr(value.type[0], "rank", 0) for value in (store.inputs[0], _target_of(store)))
    return line == 1 < matrix


def _reads_no_array(node: Node) -> bool:
    if node.blocks or node.op is CHECKPOINT or node.op in TERMINATORS:
        return True
    if node.effect < Effect.READS:
        return not node.is_whole_array
    is_lookup = node.op in (generic.GETITEM, generic.GETATTR)
    return is_lookup and not any(isinstance(atom, Array) for value in node.inputs for atom in value.type)


def _onward(origin: Origin) -> Iterator[Node]:
    """A lowered node, and the rest of its block."""
    node: Node | None = origin.node
    while node is not None:
        yield node
        node = origin.context.body.successors.get(node)


def _leads_straight_to(checkpoint: Node, update: Node) -> bool:
    """Were a call or a branch on the way, the interpreter might leave the update to bytecode."""
    assert update.origin is not None
    context, lowered = update.origin
    return any(at.context is context and lowered in _onward(at) for at, _ in checkpoint.attrs["_frames"])


def _start_of_update(stretch: list[Node]) -> Node | None:
    """The update itself, or where the part of its right side that fuses with it begins."""
    *earlier, update = stretch
    if not _is_update(update) or update.origin is None:
        return None
    target, maker = _target_of(update), update.inputs[1].current.node
    if target.node in earlier and is_elementwise(target.node):
        return None
    own = [node for node in earlier if _is_in_statement(node, update.origin)]
    # A function that ends here need never make the arrays that its variables would hold.
    is_last = RETURN in [node.op for node in _onward(update.origin)][: 1 + _NODES_BEFORE_RETURN]
    if is_last and any(map(is_elementwise, earlier[: len(earlier) - len(own)])):
        return None
    if maker not in own or not is_elementwise(maker):
        return update if not any(map(is_elementwise, own)) and _leaves_target_unread(update, (), ()) else None
    own = _after_last_read(own)
    terms = list(filter(is_elementwise, own))
    return next(filter(_can_resume, own), None) if _leaves_target_unread(update, terms, own) else None


def _after_last_read(nodes: list[Node]) -> list[Node]:
    """Those after the element in `a[i] -= a[i, k] * a[k]`, or after a sum, unless that would part a term."""
    reads = [n for n, node in enumerate(nodes) if not is_elementwise(node) and not _reads_no_array(node)]
    rest = nodes[reads[-1] + 1 :] if reads else nodes
    makers = {value.current.node for node in rest for value in node.inputs}
    is_whole = not any(is_elementwise(node) for node in makers.intersection(nodes).difference(rest) if node)
    return rest if is_whole and any(map(is_elementwise, rest)) else nodes


def _is_in_statement(node: Node, statement: Origin) -> bool:
    whole = statement.node.range
    places = (node.origin, *node.origin.context.callers()) if node.origin else ()
    ranges = [at.node.range for at in places if at.context is statement.context]
    return any(part and whole and whole[:2] <= part[:2] and part[2:] <= whole[2:] for part in ranges)


def is_copy(node: Node) -> bool:
    """Of an array that is not tiny."""
    if node.op.name not in _COPIES or node.overload is None:
        return False
    return not any(atom.tiny_size for atom in node.output.type if isinstance(atom, Array))


def _node_after_copy(stretch: list[Node]) -> Node | None:
    """`old = u.copy()`, and then a store into `u`."""
    store, found = stretch[-1], None
    for position, node in enumerate(stretch if _is_overwrite(store) else ()):
        if is_copy(node) and node.output.name:
            found = next(filter(_can_resume, stretch[position + 1 :]), None)
    return found


def _can_resume(node: Node) -> bool:
    return node.origin is not None and bool(node.attrs.get("_resumable", True))
