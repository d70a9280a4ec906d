"""Makes a new instance and its first attributes one node, and reads attributes from that node.

An instance that is then used for nothing else is never made. Repeated tests of a class are dropped too.
"""

from __future__ import annotations

from ..ir.graph import Block, Graph, Node, Value
from ..ir.op import LOOP, PLACE_READ, SET_PLACE, Effect
from ..native.instance_layout import is_all_of
from ..ops import callees, generic
from ..ops.instances import AS_TUPLE, FIELD, HAS_INSTANCES_OF, IS_OF_CLASS, MAKE, NO_FIELD, REQUIRE, SET_FIELD
from ..ops.scalar_classes import ISINSTANCE

_READERS = (IS_OF_CLASS, FIELD, NO_FIELD, AS_TUPLE, callees.GOES_FIRST, callees.AS_ANSWER, callees.SUPER)


def dissolve_objects(graph: Graph) -> bool:
    """Returns whether types are stale."""
    if not any(node.op in (IS_OF_CLASS, MAKE) for node in graph.body.walk()):
        return False
    dissolver = _Dissolver(graph.body)
    dissolver.block(graph.body, {}, set())
    graph.body.rewrite()
    return dissolver.changed


def _may_write(node: Node) -> bool:
    return bool(node.host) or node.effect >= Effect.WRITES or "_exit" in node.attrs


class _Dissolver:
    def __init__(self, body: Block) -> None:
        self._users, self.changed = body.users(), False
        self._folded: set[Node] = set()

    def block(self, block: Block, classes: dict[Value, Value], intact: set[Value]) -> None:
        """`classes` has the objects whose class is known, and `intact` those that are still as made."""
        kept: list[Node] = []
        #: The instance that is being initialised, with nothing between that an exit could not repeat.
        opened: list[Node] = []
        for node in block.nodes:
            node.inputs = [value.current for value in node.inputs]
            if node.op is SET_FIELD and self._fold(node, opened, kept):
                continue
            if (replacement := self._simplify(node, classes, intact)) is not None:
                kept += replacement
                self.changed = True
                continue
            kept.append(node)
            opened = [made for made in opened if made.output not in node.inputs or self._is_idle(node)]
            inside = [inner for arm in node.blocks for inner in arm.walk()]
            if node.op is LOOP:
                self._forget(inside, classes, intact)
            for arm in node.blocks:
                self.block(arm, dict(classes), set(intact))
            self._forget([node, *inside], classes, intact)
            if node.blocks or _may_write(node) or node.op is SET_PLACE:
                opened = []
            if node.op is MAKE:
                classes[node.output] = node.inputs[0]
                intact.add(node.output)
                opened += [node] if not node.attrs.get("as_tuple") else []
            elif node.op is REQUIRE and (test := node.inputs[0].made_by(IS_OF_CLASS)):
                classes[test.inputs[0]] = test.inputs[1]
        block.nodes = kept

    def _is_idle(self, node: Node) -> bool:
        """A bound method that only an exit needs."""
        return node.op in (callees.BIND, callees.SUPER) and not self._users.get(node.output)

    def _is_private(self, value: Value) -> bool:
        made = value.made_by(MAKE)
        users = (user for user in self._users.get(value, ()) if user not in self._folded)
        return bool(made and made.attrs.get("as_tuple")) or all(
            user.op in _READERS or (user.op is ISINSTANCE and user.forms) or self._is_idle(user)
            for user in users
        )

    def _forget(self, nodes: list[Node], classes: dict[Value, Value], intact: set[Value]) -> None:
        if any(map(_may_write, nodes)):
            intact &= {value for value in intact if self._is_private(value)}
        if any(node.host for node in nodes):
            for value in classes.keys() - intact:
                del classes[value]

    def _fold(self, store: Node, opened: list[Node], kept: list[Node]) -> bool:
        (value, thing), storage = store.inputs, store.attrs["_storage"]
        made = thing.made_by(MAKE)
        if made not in opened or value is thing or store.attrs["name"] in made.attrs["names"]:
            return False
        start = kept.index(made)
        if (storage.in_dictionary and storage.position is None) or any(
            thing in n.inputs for n in kept[start:]
        ):
            return False
        # The object comes into being here, and an exit before that repeats the whole construction.
        kept[start] = made.derive(PLACE_READ, (), 0, _resumable=made.attrs.get("_resumable", True))
        for between in (*kept[start + 1 :], made):
            between.attrs["_resumable"] = False
        made.inputs.append(value)
        made.attrs["names"] += (store.attrs["name"],)
        made.attrs["_storages"] = [*made.attrs["_storages"], storage]
        made.attrs["_reusable"] = is_all_of(made.attrs["_class"](), made.attrs["_storages"])
        kept.append(made)
        opened[:] = [other for other in opened if other.output is not value]
        self._folded.add(store)
        self._users.setdefault(value, []).append(made)
        self.changed = True
        return True

    def _simplify(self, node: Node, classes: dict[Value, Value], intact: set[Value]) -> list[Node] | None:
        first = node.inputs[0] if node.inputs else None
        if node.op is REQUIRE and first is not None and first.constant is True:
            return [node.derive(PLACE_READ, (), 0, _resumable=node.attrs.get("_resumable", True))]
        if node.op is IS_OF_CLASS and first in classes:
            constant = node.derive_constant(classes[first] is node.inputs[1])
            node.forward(constant.output)
            return [constant]
        if node.op is callees.GOES_FIRST and classes.get(node.inputs[0]) is node.inputs[1]:
            return []
        if node.op is ISINSTANCE and node.forms and first in intact:
            node.op, node.inputs[0] = HAS_INSTANCES_OF, classes[first]
            return [node]
        if first is None or (made := first.made_by(MAKE)) is None:
            return None
        if node.op is callees.AS_ANSWER:
            return []
        if first not in intact:
            return None
        fields = dict(zip(made.attrs["names"], made.inputs[1:], strict=True))
        if node.op is NO_FIELD and node.attrs["name"] not in fields:
            return []
        if node.op is AS_TUPLE:
            display = node.derive(generic.TUPLE, made.inputs[1:])
            node.forward(display.output)
            return [display]
        offsets = {s.offset: v for s, v in zip(made.attrs["_storages"], made.inputs[1:], strict=True)}
        if node.op is FIELD and made.attrs.get("as_tuple"):
            fields = (
                {node.attrs["name"]: offsets[o]} if (o := node.attrs["_storage"].offset) in offsets else {}
            )
        if node.op is FIELD and (found := fields.get(node.attrs["name"])) is not None:
            self._users.setdefault(found, []).extend(self._users.get(node.output, ()))
            node.forward(found)
            return []
        return None
