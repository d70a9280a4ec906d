"""Marks the stores that need keep no backup of their targets.

While a warning can neither raise nor call back, the interpreter is sure to finish a store that native code
began. It overwrites whatever that left, provided that nothing since the checkpoint has read the target.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..ir.graph import Graph, Node, owner_of
from ..ir.op import CHECKPOINT, TERMINATORS, Effect, fused
from ..ir.types import Array
from ..ops import generic


def drop_backups(graph: Graph) -> bool:
    """Whether it marked any. The graph must be left whenever the handling of warnings changes."""
    nodes = list(graph.walk_all())
    if graph.is_call or graph.subroutines or any(node.host for node in nodes):
        return False
    marked = False
    for block in (graph.body, *(block for node in nodes for block in node.blocks)):
        since: list[Node] | None = None
        for node in block.nodes:
            if node.op is CHECKPOINT:
                since = []
            elif since is not None:
                if _only_overwrites(node, since):
                    node.attrs["_needs_no_backup"] = marked = True
                since += [node, *(inner for arm in node.blocks for inner in arm.walk())]
    return marked


def _only_overwrites(store: Node, earlier: Sequence[Node]) -> bool:
    if store.op is not generic.SETITEM or store.overload is None or not store.overload.fuses:
        return False
    terms = [node for node in earlier if node.build is not None and node.build.function is fused]
    # Other names for the target's memory are found at run time, and cost a copy.
    reads_target = owner_of(store.inputs[1]) in {owner_of(value) for node in terms for value in node.inputs}
    return (
        bool(terms) and not reads_target and all(node in terms or _reads_no_array(node) for node in earlier)
    )


def _reads_no_array(node: Node) -> bool:
    if node.blocks or node.op is CHECKPOINT or node.op in TERMINATORS:
        return True
    if node.effect < Effect.READS:
        return not node.is_whole_array
    is_lookup = node.op in (generic.GETITEM, generic.GETATTR)
    return is_lookup and not any(isinstance(atom, Array) for value in node.inputs for atom in value.type)
