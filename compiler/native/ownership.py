"""Decides which values own a reference, and where each gives it up.

References are settled only at checkpoints. Between two of them nothing is freed, so an exit can
replay from the first, and a value that lives only there can be borrowed.
"""

from __future__ import annotations

from ..ir.graph import VARIES, Block, Graph, Node, Value, ingredients, may_be_object
from ..ir.liveness import Liveness
from ..ir.op import CHECKPOINT, CONTINUE, LOOP, NARROW, RETURN, on_stack, with_fields
from ..ops.self_calls import SELF_CALL, carries_object
from .husks import Husks
from .layout import in_clearing_order

_ONE_OF_A_KIND = (on_stack, with_fields)


def is_fresh(node: Node) -> bool:
    """Whether the node's results are new references, where they are objects."""
    return bool(node.host or node.forms) and not any(form.overload.borrows for form in node.forms.values())


def is_made_once(node: Node) -> bool:
    """Whether all who share its virtual result must be given one object, which its recipe makes."""
    return "_frozen" in node.attrs or "_is_one_object" in node.attrs


def _variables_at_returns(graph: Graph) -> list[dict[Value, tuple[int, int]]]:
    """For each inlined call, innermost first, the position of each value's last variable."""
    contexts = dict.fromkeys(node.origin.context for node in graph.body.walk() if node.origin)
    inlined = sorted((c for c in contexts if c.caller), key=lambda context: -len(list(context.callers())))
    found: list[dict[Value, tuple[int, int]]] = []
    for context in inlined:
        ranks: dict[Value, tuple[int, int]] = {}
        found.append(ranks)
        for node in (node for node in context.body.graph.body.walk() if node in context.body.returns):
            for position, variable in enumerate(in_clearing_order(node.locals)):
                held = ingredients([context.values[variable]]) if variable in context.values else ()
                ranks.update((value, (position, n)) for n, value in enumerate(held))
    return found


class Ownership:
    def __init__(self, graph: Graph) -> None:
        self.liveness = Liveness(graph, lambda node: ingredients(node.inputs))
        #: Parameters that the caller keeps alive.
        self.pinned = {
            place.value for place in graph.places if not (place.rebound and may_be_object(place.value))
        }
        self.slots = {value: index for index, value in enumerate(self._owners(graph))}
        tiny = [
            node.output
            for node in graph.body.walk()
            if node.build and (node.build.function in _ONE_OF_A_KIND or is_made_once(node))
        ]
        #: Further slots, for the objects that an exit makes of arrays on the stack and of instances.
        self.homes = {value: index for index, value in enumerate(tiny, len(self.slots))}
        self.husks = Husks(graph, len(self.slots) + len(self.homes))
        #: Whether the region makes arrays, and so can reuse those that die.
        self.recycles = any(node.is_whole_array for node in graph.body.walk())
        self.releases: dict[Node, list[Value]] = {}
        self._arriving: dict[tuple[Node, bool], set[Value]] = {}
        self._returning = _variables_at_returns(graph)
        self._place_releases(graph.body, {value for value in graph.params if value in self.slots})

    def _owners(self, graph: Graph) -> list[Value]:
        owners = dict.fromkeys(value for value in graph.params if value not in self.pinned)
        on_heap, flows = set(owners), list(graph.body.flows())
        # While a bulky node runs, another thread could free whatever is only borrowed.
        pauses = (node for node in graph.body.walk() if node.op is CHECKPOINT or node.is_bulky)
        held = set().union(*map(self.liveness.before.__getitem__, pauses))
        for node in graph.body.walk():
            borrows = node.op is NARROW or any(form.overload.borrows for form in node.forms.values())
            for value in node.outputs if not node.blocks and node.build is None else ():
                taken = any(form.overload.hands_over for form in node.forms.values())
                taken |= node.op is SELF_CALL and carries_object(value.type)
                if (may_be_object(value) or taken) and is_fresh(node):
                    owners[value] = None
                    on_heap.add(value)
                elif borrows and value.constant is VARIES:
                    if (
                        node.op is NARROW
                        or any(map(may_be_object, ingredients(node.inputs)))
                        or not node.inputs
                    ):
                        on_heap.add(value)
                    else:
                        flows += [(operand, value) for operand in ingredients(node.inputs)]
        # A number that is boxed on its way into `Any` is a new object too.
        on_heap.update(
            target for source, target in flows if may_be_object(target) and source.type != target.type
        )
        while grown := [target for source, target in flows if source in on_heap and target not in on_heap]:
            on_heap.update(grown)
        for node in graph.body.walk():
            for value in (*(param for block in node.blocks for param in block.params), *node.outputs):
                if value in on_heap and (node.blocks or value in held):
                    owners[value] = None
        return list(owners)

    def _place_releases(self, block: Block, filled: set[Value]) -> None:
        """Follow the slots that may be full, and empty the dead ones at each checkpoint."""
        filled = filled | set(filter(self.slots.__contains__, block.params))
        for node in block.nodes:
            if node.op is CHECKPOINT:
                filled = self._release(node, filled)
            elif node.target is not None:
                self._arriving.setdefault((node.target, node.op is CONTINUE), set()).update(filled)
            elif node.op is RETURN:
                self.releases[node] = sorted(filled, key=self.slots.__getitem__)
            elif node.blocks:
                for inner in node.blocks:
                    self._place_releases(inner, filled)
                if node.op is LOOP:
                    self._release(node.blocks[0].nodes[0], self._arriving.get((node, True), set()))
                filled = self._arriving.get((node, False), set())
            filled = filled | set(filter(self.slots.__contains__, node.outputs))

    def _release(self, checkpoint: Node, filled: set[Value]) -> set[Value]:
        dead = filled - self.liveness.before[checkpoint]
        self.releases[checkpoint] = self._in_order(dead.union(self.releases.get(checkpoint, ())))
        return filled - dead

    def _in_order(self, dead: set[Value]) -> list[Value]:
        """Oldest first, except that an inlined frame lets go of its variables in their own order."""
        order = sorted(dead, key=self.slots.__getitem__)
        for ranks in self._returning if len(dead) > 1 else ():
            own = iter(sorted(dead & ranks.keys(), key=ranks.__getitem__))
            order = [next(own) if value in ranks else value for value in order]
        return order
