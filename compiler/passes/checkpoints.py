"""Places the points from which the interpreter can take over.

A guard leaves at the latest checkpoint, and the interpreter repeats what was done since. So one is
needed after every effect, at every loop head and crossing, and wherever an object may die.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..ir import op as ops
from ..ir.context import FrameState, Manner
from ..ir.graph import Block, Graph, Node, Origin, Value, ingredients, may_be_object
from ..ir.op import Effect
from ..ir.types import ANY, Array, is_object
from ..ops.self_calls import SELF_CALL
from ..ops.wrappers import REMEMBER

#: The checkpoint in force, and the objects whose death would call for another.
_State = tuple[Node, set[Value]]


def writes_through(store: Node) -> bool:
    """A number can wait to be stored, and so can an array. Another object's lifetime would show it."""
    return not _only_arrays_die(store, store.inputs)


def _only_arrays_die(node: Node, values: Iterable[Value]) -> bool:
    """Whether a guard at `node` can make sure that no one would see these values die late."""
    objects = [atom for value in values for atom in value.type if is_object(atom)]
    assert node.origin is not None
    return not objects or (not node.origin.must_stay_generic and all(isinstance(x, Array) for x in objects))


def _only_ends_frame(store: Node, node: Node, following: Node) -> bool:
    """The `None` after a function's last store. A checkpoint there would need its arrays to be made."""
    if node.op is not ops.CONST or node.origin is None or not store.is_whole_array or store.host:
        return False
    if following.origin is None or not following.attrs.get("_resumable", True):
        return False
    context, lowered = node.origin
    successor = context.body.successors.get(lowered)
    if successor is None or successor.op is not ops.RETURN:
        return False
    return _only_arrays_die(
        node, (context.values[value].current for value in _live_values(node.origin)[-1][1])
    )


def place_checkpoints(graph: Graph) -> None:
    _Placer(graph).block(graph.body, None)
    graph.body.rewrite()


def _live_values(origin: Origin) -> list[tuple[Origin, frozenset[Value]]]:
    """Each frame, outermost first, with its live values in the lowered graph."""
    frames = [(origin, origin.context.body.liveness.before[origin.node])]
    for call in origin.context.callers():
        waiting = call.context.body.liveness.after[call.node].difference(call.node.outputs)
        held = () if frames[-1][0].context.manner is Manner.CALL else call.node.inputs
        frames.append((call, waiting.union(call.node.locals, held)))
    return frames[::-1]


def live_values(origin: Origin) -> list[Value]:
    return [at.context.values[value] for at, live in _live_values(origin) for value in live]


class _Placer:
    def __init__(self, graph: Graph) -> None:
        self._pinned = {place.value for place in graph.places if not place.rebound}
        self._fuses = any(node.is_whole_array for node in graph.body.walk())
        #: For each structured node, the state on each path out of it.
        self._leaving: dict[Node, list[_State | None]] = {}

    def _is_mortal(self, value: Value) -> bool:
        return may_be_object(value) and value not in self._pinned

    def _checkpoint(
        self, origin: Origin, places: tuple[Value, ...], raw: dict[Value, Value] | None = None
    ) -> Node:
        positions: dict[Value, int] = {}
        frames = []
        for at, live in _live_values(origin):
            pairs = []
            for lowered in sorted(live, key=at.context.body.order.__getitem__):
                value = at.context.values[lowered].current
                pairs.append((lowered, positions.setdefault((raw or {}).get(value, value), len(positions))))
            frames.append(FrameState(at, tuple(pairs)))
        node = Node(
            ops.CHECKPOINT,
            [*(value.current for value in places), *positions],
            origin.node.range,
            0,
            _frames=frames,
        )
        node.origin = origin
        return node

    def _dead(self, node: Node, mortal: set[Value]) -> set[Value]:
        assert node.origin is not None
        return mortal and mortal.difference(ingredients([*live_values(node.origin), *node.places]))

    def block(self, block: Block, state: _State | None) -> None:
        placed: list[Node] = []

        def use(checkpoint: Node) -> _State:
            placed.append(checkpoint)
            return checkpoint, set(filter(self._is_mortal, ingredients(checkpoint.inputs)))

        for node, following in zip(block.nodes, [*block.nodes[1:], None], strict=False):
            if node.op is ops.CHECKPOINT:
                state = use(node)
                continue
            if state is None and placed and following and _only_ends_frame(placed[-1], node, following):
                placed.append(node)
                continue
            if node.origin is not None and node.attrs.get("_resumable", True):
                precise = node.host or node.attrs.get("_precise")
                stale = state is None or (precise and state[0].origin != node.origin)
                dead = set() if stale or state is None else self._dead(node, state[1])
                if state is None or stale or (dead and not (self._fuses and _only_arrays_die(node, dead))):
                    state = use(self._checkpoint(node.origin, node.places))
                elif dead:
                    # A checkpoint would end the fusion. The arrays made since the last one need no guard.
                    seen = [value for value in ingredients(state[0].inputs) if value in dead]
                    placed += [node.derive(ops.FORGET, [value], 0) for value in dict.fromkeys(seen)]
                    state = state[0], state[1] - dead
            placed.append(node)
            if node.host:
                checkpoint, *guards = self._after_crossing(node)
                state = use(checkpoint)
                placed += guards
                raw = {guard.inputs[0]: guard.output for guard in guards[1:]}
                state = (
                    checkpoint,
                    set(filter(self._is_mortal, (raw.get(value, value) for value in state[1]))),
                )
            elif node.op is SELF_CALL and "cached" in node.attrs:
                pass  # The call is not over until its result is in the cache.
            elif node.op in (SELF_CALL, REMEMBER):
                state = use(self._after_self_call(node if node.op is SELF_CALL else placed[-2]))
                placed.append(node.derive(ops.RECHECK, (), 0, _if_disturbed=True))
            elif node.blocks:
                state = self._structured(node, state)
            elif node.target is not None and node.op is not ops.CONTINUE:
                self._leaving[node.target].append(state)
            elif node.effect >= Effect.WRITES or (node.op is ops.SET_PLACE and writes_through(node)):
                state = None
            elif state is not None and any(not form.overload.borrows for form in node.forms.values()):
                state = state[0], state[1].union(filter(self._is_mortal, node.outputs))
        block.nodes = placed

    def _structured(self, node: Node, state: _State | None) -> _State | None:
        assert node.origin is not None
        self._leaving[node] = []
        if node.op is ops.LOOP:
            head = Origin(node.origin.context, node.origin.node.blocks[0].nodes[0])
            node.blocks[0].nodes.insert(0, self._checkpoint(head, node.attrs["_places"]))
        for block in node.blocks:
            self.block(block, state)
        is_unchanged = all(path == state for path in self._leaving[node])
        return state if is_unchanged and not any(map(self._is_mortal, node.outputs)) else None

    def _after_self_call(self, node: Node) -> Node:
        """A safepoint or a finalizer may have run Python code in a deeper call, so a recheck follows."""
        assert node.origin is not None
        context, lowered = node.origin
        result = {context.values[lowered.output].current: node.output}
        return self._checkpoint(Origin(context, context.body.successors[lowered]), node.places, result)

    def _after_crossing(self, node: Node) -> list[Node]:
        """The host gives objects of any type, and may have changed anything. Both are checked at once."""
        assert node.origin is not None
        context, lowered = node.origin
        guards, raw = [node.derive(ops.RECHECK, (), 0)], {}
        for position, value in enumerate(node.outputs):
            is_merged = context.values[lowered.outputs[position]].current is not value
            if lowered.outputs[position] not in context.body.liveness.after[lowered] and not is_merged:
                value.type = (ANY,)
            elif value.type != (ANY,):
                raw[value] = node.outputs[position] = Value(node)
                guards.append(node.derive(ops.NARROW, [raw[value]], 0))
                guards[-1].outputs, value.node = [value], guards[-1]
            # In one arm of a node that was split, the result is not yet the merged one.
            raw[context.values[lowered.outputs[position]].current] = node.outputs[position]
        return [
            self._checkpoint(Origin(context, context.body.successors[lowered]), node.places, raw),
            *guards,
        ]
