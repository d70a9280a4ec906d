"""Marks the arrays that need never exist, because the kernels that use them can compute them.

Between two checkpoints memory does not change, and an exit repeats everything. So an elementwise op
there may be put off until its last use, unless an exit at a later checkpoint would need its result.
"""

from __future__ import annotations

from ..ir.graph import Block, Graph, Node, Value, ingredients
from ..ir.op import CHECKPOINT, Build, Effect, fused
from ..ir.types import Array

#: The most arrays and operators in one fused expression. Past it, registers and compile time run out.
MAX_TERMS = 160


def fuse(graph: Graph) -> None:
    if any(node.is_whole_array for node in graph.body.walk()):
        users = users_of(graph)
        for stretch in all_stretches(graph):
            for node in fusible(stretch, users):
                node.build = Build(fused, node.inputs)


def users_of(graph: Graph) -> dict[Value, list[Node]]:
    users: dict[Value, list[Node]] = {}
    for node in graph.body.walk():
        # A checkpoint also needs whatever a virtual object is made from.
        for value in ingredients(node.inputs) if node.op is CHECKPOINT else node.inputs:
            users.setdefault(value, []).append(node)
    return users


def all_stretches(graph: Graph) -> list[list[Node]]:
    return [stretch for block in graph.body.with_inner_blocks() for stretch in _stretches_of(block)]


def _stretches_of(block: Block) -> list[list[Node]]:
    stretches: list[list[Node]] = [[]]
    for node in block.nodes:
        stretches[-1].append(node)
        if node.op is CHECKPOINT or node.host or node.blocks or node.effect >= Effect.WRITES:
            stretches.append([])
    return stretches


def fusible(stretch: list[Node], users: dict[Value, list[Node]]) -> list[Node]:
    """Those of its nodes that are not fused yet, and can be."""
    members = {node for node in stretch if node.overload and node.overload.fuses}
    positions = ((node, node.overload.stores_into) for node in members if node.overload)
    targets = {node.inputs[position] for node, position in positions if position is not None}
    terms: dict[Value, set[Value]] = {}
    for node in stretch:
        if not (node.is_fused or is_elementwise(node)) or node.output in targets:
            continue
        uses = users.get(node.output, [])
        own = {node.output}.union(*(terms.get(value, {value}) for value in node.inputs))
        makers = [value.node for value in own if value is node.output or value in terms]
        is_private = bool(uses) and members.issuperset(uses)
        if node.is_fused or (is_private and len(own) < MAX_TERMS and _is_worth_fusing(node, makers, uses)):
            terms[node.output] = own
    return [node for node in stretch if node.build is None and not terms.keys().isdisjoint(node.outputs)]


def is_elementwise(node: Node) -> bool:
    atom = node.output.type[0] if len(node.outputs) == 1 else None
    return isinstance(atom, Array) and not atom.tiny_size and node.build is None and _gives_term(node)


def _is_worth_fusing(node: Node, makers: list[Node | None], uses: list[Node]) -> bool:
    """A kernel repeats its terms along the axes that they lack, and each kernel has its own copy of them."""
    weight = sum(made.overload.weight(made) or 0 for made in makers if made and made.overload)
    if weight <= 2:
        return True
    atom = node.output.type[0]
    assert isinstance(atom, Array)
    for use in uses:
        for other in (atom for value in (*use.inputs, *use.outputs) for atom in value.type):
            if isinstance(other, Array) and _long_axes(other) > _long_axes(atom):
                return False
    return weight <= 8 or len(set(uses)) == 1 or all(map(_gives_term, uses))


def _gives_term(node: Node) -> bool:
    return node.overload is not None and node.overload.weight(node) is not None


def _long_axes(atom: Array) -> int:
    return sum(extent != 1 for extent in atom.shape)
