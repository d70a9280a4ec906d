"""Which parts of a counted loop do not depend on its earlier iterations, and whether lanes would repay."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ...ir import op as ops
from ...ir import types
from ...ir.graph import VARIES, Block, Node, Value, ingredients, may_be_object
from ...ir.op import Effect
from ...ir.types import Array, Instance, Number
from ...ops import generic, instances, iteration
from ...passes.checkpoints import writes_through
from ...reasons import Reason
from ..ownership import Ownership
from ..subscripts import shifts_between
from .attributes import steady_reads

_MAX_NODES = 600
#: In additions. A stretch that is worth less would not repay passing its results through memory.
_LEAST_WORK, _WORK_PER_RESULT = 10, 2
_SUPPOSED_TRIPS = 50
_SLOW_OPS = frozenset(("truediv", "floordiv", "mod", "pow", "itruediv", "ifloordiv", "imod", "ipow", "sqrt"))
_FREE_OPS = frozenset(
    ("getattr", "bound", "index", "truth", "at", "extent", "len", "length", "complex", "float")
)
_LIBRARY_WORK = 12
#: Instances that native code may write into, and that share no memory with an array.
_SELF_CONTAINED = (
    "builtins.list",
    "builtins.dict",
    "builtins.set",
    "builtins.tuple",
    "builtins.str",
    "collections.",
    "random.",
    "_random.",
    "numpy.random.",
)


@dataclass
class Stretch:
    """Consecutive nodes of the loop's body, and those of their results that are needed afterwards."""

    nodes: list[Node]
    results: list[Value]


def counting_test(loop: Node) -> Node | None:
    """The node that compares its counter with its length, if the next node then leaves it."""
    for test, branch in itertools.pairwise(loop.blocks[0].nodes):
        if test.op is iteration.BEFORE and test.inputs[0].node is loop:
            is_plain = branch.op is ops.IF and branch.inputs == test.outputs and not branch.outputs
            return test if is_plain and [node.op for node in branch.blocks[0].nodes] == [ops.YIELD] else None
    return None


def inside(node: Node) -> Iterator[Node]:
    return Block([], [node]).walk()


def jumps_out_of(node: Node) -> list[Node]:
    parts = set(inside(node))
    return [part for part in inside(node) if part.target is not None and part.target not in parts]


def _leaves(node: Node) -> bool:
    """Whether it may jump out of the iteration."""
    return bool(jumps_out_of(node)) or any(part.op is ops.EXIT for part in inside(node))


def _mostly_leaves(node: Node) -> bool:
    """Going by the profile. Lanes that leave are wasted."""
    if node.origin is None or (profile := node.origin.context.profile) is None:
        return False
    jumps = [jump.origin for jump in jumps_out_of(node) if jump.origin]
    left = sum(at.context.profile.counts.get(at.node, 0) for at in jumps if at.context.profile)
    return 2 * left > profile.counts.get(node.origin.node, 0) > 0


def defined_by(nodes: list[Node]) -> set[Value]:
    every = Block([], nodes).walk()
    return {v for node in every for v in (*node.outputs, *(p for block in node.blocks for p in block.params))}


def operands_of(node: Node) -> list[Value]:
    return [] if node.op is ops.CHECKPOINT else [v for v in node.inputs if v.constant is VARIES]


def is_array(value: Value) -> bool:
    return any(isinstance(atom, Array) for atom in value.type)


def root_of(array: Value) -> Value:
    """The array that a row or a slice was taken from."""
    node = array.node
    is_view = node is not None and node.op in (generic.GETITEM, iteration.AT) and node.build is not None
    return root_of(node.inputs[0]) if node and is_view and is_array(node.inputs[0]) else array


def reads_memory(node: Node) -> bool:
    return node.effect is Effect.READS and any(map(is_array, node.inputs))


def work_of(node: Node) -> int:
    """Roughly, in additions."""
    inner = sum(work_of(part) for block in node.blocks for part in block.nodes)
    if node.op is ops.LOOP:
        length = (test := counting_test(node)) and test.inputs[1].constant
        return inner * (min(length, _SUPPOSED_TRIPS) if type(length) is int else _SUPPOSED_TRIPS)
    name = node.op.name.rpartition(".")[2]
    if not node.forms or node.build is not None or name in _FREE_OPS:
        return inner
    return 4 if name in _SLOW_OPS else _LIBRARY_WORK if calls_library(node) else 1


def calls_library(node: Node) -> bool:
    family, _, name = node.op.name.rpartition(".")
    cheap = ("sqrt", "fabs", "absolute", "floor", "ceil", "minimum", "maximum", "isnan", "sign", "square")
    return family in ("math", "numpy") and name not in cheap


class Plan:
    def __init__(
        self, loop: Node, test: Node, ownership: Ownership, refused: set[Node], stores: bool
    ) -> None:
        """`refused` nodes stay scalar. With `stores`, whole iterations of a flat loop are to run in lanes."""
        self.loop, self.test, self._ownership, self.stores = loop, test, ownership, stores
        self.body, self.counter = loop.blocks[0], test.inputs[0]
        self.own = defined_by(self.body.nodes) | set(self.body.params)
        self.reads = steady_reads(loop, self.own)
        #: What those give. To lanes, these come from outside the loop.
        self.steady = defined_by(self.reads)
        self.own -= self.steady
        #: The values that only scalar code has.
        self.serial = set(self.body.params) - {self.counter}
        #: For a value in lanes, the values from elsewhere that it may be the very same object as.
        self.sources: dict[Value, set[Value]] = {}
        self._moving = {self.counter}
        #: The nodes of the body that can run in lanes, apart from its test.
        self.free: list[Node] = []
        start = self.body.nodes.index(test)
        self._nodes = self.body.nodes[:start] + self.body.nodes[start + 2 :]
        self._start = start
        self._classify(refused)

    @cached_property
    def _written(self) -> set[Value] | None:
        """None if the loop could write to any array."""
        written = set[Value]()
        for node in self.body.walk():
            if node.host or node.effect < Effect.WRITES or (node.build and not node.forms):
                continue  # Whatever was read ahead is dropped after a crossing.
            if node.op is instances.SET_FIELD:
                continue
            if not node.forms or node.effect is Effect.ANYTHING:
                return None
            for value in node.inputs[1:2] if node.op in (generic.SETITEM, generic.SETATTR) else node.inputs:
                root = root_of(value)
                if is_array(value) and root not in self.own and len(root.type) == 1 and _is_in_memory(root):
                    written.add(root)
                elif (is_array(value) and not _is_new(root)) or (
                    node.op is not generic.SETATTR and not all(map(_is_self_contained, value.type))
                ):
                    return None
        return written

    @property
    def written(self) -> set[Value]:
        return self._written or set()

    def inherited(self, value: Value) -> set[Value]:
        """The serial values that it may stand for."""
        return {value} if value in self.serial else self.sources.get(value, set()) & self.serial

    def _classify(self, refused: set[Node]) -> None:
        for node in self._nodes:
            if node not in refused and all(map(self._is_suited, inside(node))) and self._is_independent(node):
                self.free.append(node)
                if any(v in self._moving for part in inside(node) for v in operands_of(part)):
                    self._moving |= defined_by([node])
            elif self.stores:
                return
            else:
                self.serial |= set(node.outputs) - self.steady

    def _is_independent(self, node: Node) -> bool:
        self._trace(node)
        readers = (part for part in inside(node) if part.op is ops.IF or _computes(part))
        read = (value for part in readers if part not in self.reads for value in part.inputs)
        return all(map(self._can_be_read, read))

    def _trace(self, node: Node) -> None:
        made = defined_by([node])
        flows = [pair for pair in Block([], [node]).flows() if pair[1] in made]
        borrowers = [
            part for part in inside(node) if any(form.overload.borrows for form in part.forms.values())
        ]
        flows += [
            (operand, result) for part in borrowers for operand in part.inputs for result in part.outputs
        ]
        is_growing = True
        while is_growing:
            is_growing = False
            for source, target in flows:
                is_foreign = source in self.serial or (source not in self.own and source.constant is VARIES)
                found = {source} if is_foreign else self.sources.get(source, set())
                found = found - self.serial if target.node in borrowers else found
                is_growing |= not found <= self.sources.setdefault(target, set())
                self.sources[target] |= found

    def _is_suited(self, node: Node) -> bool:
        if node.op is ops.CHECKPOINT:
            return self.steady.issuperset(self._ownership.releases[node])
        if node in self.reads:
            return True
        if node.op is ops.SET_PLACE:
            return not writes_through(node) and not any(map(may_be_object, node.inputs))
        made = [*node.outputs, *(param for block in node.blocks for param in block.params)]
        if node.host or any(may_be_object(value) or value in self._ownership.slots for value in made):
            return False
        if node.blocks or node.op in ops.TERMINATORS or node.op is ops.CONST:
            return True
        if not _computes(node):
            return node.build is not None and not any(map(is_array, node.outputs))
        if node.op is iteration.MARK or node.is_whole_array:
            return False
        if node.effect > Effect.READS:
            return self.stores and node.op is generic.SETITEM and isinstance(node.inputs[0].type[0], Number)
        arrays = [root_of(value) for value in node.inputs if is_array(value)]
        if any(root in self.own or not _is_in_memory(root) for root in arrays):
            return False
        if node.effect is Effect.READS:
            return bool(arrays) and (
                self.stores or (self._written is not None and self._written.isdisjoint(arrays))
            )
        return True

    def _can_be_read(self, value: Value) -> bool:
        if value in self.serial or (may_be_object(value) and not (is_array(value) and len(value.type) == 1)):
            return False
        if not self.inherited(value):
            return True
        # A loop's target, say, is an earlier iteration's only if that loop was empty. Such lanes are lost.
        node = value.node
        return (
            node is not None
            and value in node.outputs
            and (node.op is ops.LOOP or types.UNBOUND in value.type)
        )

    def may_stop_early(self) -> bool:
        nodes = set(Block([], self._nodes).walk())
        return any(
            node.attrs["reason"] == Reason.FINISHED.name
            if node.op is ops.EXIT
            else node.target not in nodes and (node.op, node.target) != (ops.CONTINUE, self.loop)
            for node in nodes
            if node.op in ops.TERMINATORS and node.op is not ops.UNREACHABLE
        )

    def is_a_map(self) -> bool:
        """Whether whole iterations, stores and all, can run in lanes."""
        nodes = list(self.body.walk())
        stores = [node for node in nodes if node.op is generic.SETITEM]
        if not stores or len(self.free) < len(self._nodes) or len(nodes) > _MAX_NODES:
            return False
        if any(node.effect is not Effect.NONE for node in self._nodes[1 : self._start]):
            return False
        for jump in (node for node in nodes if node.op is ops.CONTINUE):
            for value, param in zip(jump.inputs, self.body.params, strict=True):
                if param in self._ownership.slots or may_be_object(param) or self.inherited(value) - {param}:
                    return False
        accesses = [node for node in nodes if node.op is generic.GETITEM or node in stores]
        return (
            not any(map(calls_library, nodes))
            and all(root_of(store.inputs[1]) not in self.own for store in stores)
            and not any(self._is_recurrence(store, other) for store in stores for other in accesses)
        )

    def _is_recurrence(self, store: Node, other: Node) -> bool:
        """Whether the two plainly meet in nearby iterations. Other clashes are found as the loop runs."""
        shifted = [base for base, shift in shifts_between(store, other) or () if shift]
        return bool(shifted) and self._moving.issuperset(shifted)

    def stretches(self) -> list[Stretch]:
        """Those that repay being computed ahead."""
        runs: list[list[Node]] = [[]]
        for node in self._nodes[self._start : -1]:
            is_turning = _leaves(node) and self._work(runs[-1]) > _SUPPOSED_TRIPS
            if node in self.free and not is_turning and not _mostly_leaves(node):
                runs[-1].append(node)
            else:
                runs.append([])
                if _leaves(node):
                    break  # The rest may be for few iterations.
        found = [stretch for run in runs if (stretch := self._trimmed(run))]
        return found if sum(1 for node in self.needed(found) for _ in inside(node)) <= _MAX_NODES else []

    def _work(self, nodes: list[Node]) -> int:
        return sum(work_of(node) for node in nodes if self._moving.intersection(node.outputs))

    def _trimmed(self, run: list[Node]) -> Stretch | None:
        busy = [position for position, node in enumerate(run) if self._work([node])]
        nodes = run[busy[0] : busy[-1] + 1] if busy else []
        later = self.body.nodes[self.body.nodes.index(nodes[-1]) + 1 :] if nodes else []
        made, releases = defined_by(nodes), self._ownership.releases
        if not later or not all(made.issuperset(releases.get(part, ())) for part in Block([], nodes).walk()):
            return None
        live = set(self._ownership.liveness.before[later[0]])
        for checkpoint in [node for node in nodes if node.op is ops.CHECKPOINT][-1:]:
            live |= self._ownership.liveness.before[checkpoint]
        results = [v for node in nodes for v in node.outputs if v in live and v.constant is VARIES]
        results = [v for v in results if is_array(v) or not v.is_virtual]
        if self.steady.intersection(ingredients(results)) & made:
            return self._trimmed(nodes[:-1])  # Only scalar code can take the references.
        return (
            Stretch(nodes, results)
            if self._work(nodes) >= _LEAST_WORK + _WORK_PER_RESULT * len(results)
            else None
        )

    def needed(self, stretches: list[Stretch]) -> list[Node]:
        """Their nodes, and the earlier ones that they depend on."""
        chosen, wanted = {node for stretch in stretches for node in stretch.nodes}, set[Value]()
        for node in reversed(self.free):
            if node in chosen or wanted.intersection(node.outputs):
                chosen.add(node)
                wanted.update(value for part in inside(node) for value in self.used_by(part, node))
        return [node for node in self.free if node in chosen]

    def used_by(self, part: Node, node: Node) -> list[Value]:
        """A jump out of `node` loses its lanes, so it needs nothing."""
        is_idle = part in self.reads or (part.target and part.target not in set(inside(node)))
        return [] if is_idle else operands_of(part)


def _computes(node: Node) -> bool:
    return bool(node.forms) and not node.op.ignores_types


def _is_in_memory(array: Value) -> bool:
    """An array on the stack is better off in registers."""
    return (
        array.node is None
        or array.node.build is None
        or not any(form.overload.allocates or form.overload.fuses for form in array.node.forms.values())
    )


def _is_new(array: Value) -> bool:
    return (
        array.node is not None
        and bool(array.node.forms)
        and all(
            form.overload.allocates and form.overload.returns is None for form in array.node.forms.values()
        )
    )


def _is_self_contained(atom: types.Atom) -> bool:
    if not isinstance(atom, Instance):
        return atom is not types.ANY
    return f"{atom.cls.__module__}.{atom.cls.__name__}".startswith(_SELF_CONTAINED)
