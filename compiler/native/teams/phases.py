"""What a sprint can leave undone, since nothing resumes within it and only its last iteration is seen.

A *phase* is a run of nodes during which memory does not change: its stores wait until its end, and share
one kernel. An array that only one phase reads need not exist, even if a variable names it.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator

from ...ir.graph import VARIES, Block, Node, Value, owner_of
from ...ir.op import Build, Effect, fused
from ...ir.types import Array
from ...ops import frame, generic
from ...ops.refinement import REFINE
from ...passes.backups import is_copy
from ...passes.fuse import fusible, is_elementwise
from ..lockstep.plan import is_array
from .footprints import DependenceError, arrays_in, is_measure, makes_arrays
from .outline import BOOKKEEPING, Outline, target_position


def _is_view(node: Node) -> bool:
    return bool(node.overload and node.overload.rebuild and node.inputs) and is_array(node.output)


def _gives_term(node: Node | None) -> bool:
    return node is not None and (node.is_fused or is_elementwise(node))


def _target_type(store: Node) -> Array | None:
    from ...ops.ndarray import stores  # It is loaded by now, and slow to load.

    atom = stores.target_type(store)
    return None if atom is None or atom.tiny_size else atom


def _changes_memory(node: Node) -> bool:
    from ...ops.ndarray import stores

    is_idle = node.op is generic.SETITEM and node.is_whole_array and stores.puts_back_a_view(node)
    return bool(node.forms) and node.effect >= Effect.WRITES and not is_idle


def _subscripts(store: Node) -> list[object]:
    """Those of its target as far as they are constant, with `VARIES` for each number that is not."""
    if store.op is generic.SETITEM:
        indices = store.inputs[2:]
    else:
        view = store.inputs[0].made_by(generic.GETITEM)
        indices = view.inputs[1:] if view else []
    slices = (index.made_by(generic.SLICE) for index in indices)
    parts = (run.inputs if run else [index] for index, run in zip(indices, slices, strict=True))
    return [part.constant for index in parts for part in index]


def _are_alike(first: Node, second: Node) -> bool:
    """Whether both are stores, whose targets will probably turn out to have one shape."""
    own, other = (_target_type(node) if _changes_memory(node) else None for node in (first, second))
    if own is None or other is None or (own.shape, own.transposed) != (other.shape, other.transposed):
        return False
    return _subscripts(first) == _subscripts(second)


def _reads_elements(node: Node) -> bool:
    return bool(node.forms) and node.effect < Effect.WRITES and not _is_view(node) and not is_measure(node)


def _computes(store: Node) -> bool:
    return store.op is not generic.SETITEM or _gives_term(store.inputs[0].node)


class Phases:
    def __init__(self, outline: Outline) -> None:
        self._steady, self._users = outline.steady, outline.users()
        #: The arrays from outside the loop that it stores into, and the pairs that must share no memory.
        self.written, self.apart = list[Value](), list[tuple[Value, Value]]()
        #: What to write in place of some nodes; and the copies for which their sources can stand.
        self.variants, self.needless_copies = dict[Node, Node](), set[Node]()
        self.is_promising = False
        for block in Block([], outline.nodes).with_inner_blocks():
            for phase in self._phases(block):
                self._simplify(phase)

    @property
    def values(self) -> Iterator[Value]:
        """All that checking them takes."""
        yield from self.written
        yield from (value for pair in self.apart for value in pair)

    def _root(self, array: Value) -> Value | None:
        """The array from outside that it lies in, or None if the iteration has made it."""
        root = owner_of(array)
        if self._steady.has(root) and len(root.type) == 1:
            return self._steady.first_like(root)
        if (maker := root.node) and maker.op in (frame.BOUND, REFINE):
            return self._root(maker.inputs[0])
        if maker is None or self._steady.has(root) or not maker.forms or not makes_arrays(maker):
            raise DependenceError
        return None

    def _target(self, store: Node) -> Value | None:
        return self._root(store.inputs[target_position(store)])

    def _phases(self, block: Block) -> list[list[Node]]:
        stretches: list[list[Node]] = [[]]
        for node in block.nodes:
            if node.op not in BOOKKEEPING and node not in self._steady.nodes:
                stretches[-1].append(node)
                stretches += [[]] * bool(node.blocks or _changes_memory(node))
        phases: list[list[Node]] = []
        for stretch in filter(None, stretches):
            if _changes_memory(stretch[-1]) and (root := self._target(stretch[-1])):
                self.written += [root] * (root not in self.written)
            if not (phases and self._join(phases[-1], stretch)):
                phases.append(stretch)
        return phases

    def _join(self, phase: list[Node], stretch: list[Node]) -> bool:
        """Add the stretch to the phase, if they share a term and can end in one kernel."""
        if not _are_alike(phase[-1], stretch[-1]):
            return False
        readers = [node for node in stretch[:-1] if _reads_elements(node)] + stretch[-1:]
        read = [array for node in readers for array in arrays_in(node.inputs)]
        if not any(
            maker in phase and _gives_term(maker) for maker in (owner_of(array).node for array in read)
        ):
            return False
        try:
            roots = [root for root in dict.fromkeys(map(self._root, read)) if root]
        except DependenceError:
            return False
        targets = [self._target(store) for store in phase if _changes_memory(store)]
        if None in targets or not self._target(stretch[-1]) or any(root in targets for root in roots):
            return False
        self.apart += itertools.product(filter(None, targets), roots)
        phase += stretch
        return True

    def _variant(self, node: Node) -> Node:
        variant = self.variants.setdefault(node, copy.copy(node))
        variant.attrs = dict(variant.attrs)
        return variant

    def _simplify(self, phase: list[Node]) -> None:
        for node in fusible(phase, self._users):
            self._variant(node).build, self.is_promising = Build(fused, node.inputs), True
        for node in phase:
            is_made = is_copy(node) and node.build is None and node not in self.variants
            is_whole = (
                is_made and node.inputs[0].type == node.output.type and self._steady.has(node.inputs[0])
            )
            if is_whole and self._only_lends(node.output, phase):
                self.needless_copies.add(node)
                self.is_promising = True
        stores = [node for node in phase if _changes_memory(node)]
        atom = _target_type(stores[-1]) if stores else None
        if atom is None or (len(stores) == 1 and atom.rank == 1 and not _computes(stores[0])):
            return  # Copying or filling a line is as quick as it can be.
        for store in stores:
            self._variant(store).attrs["_in_phase"] = True
            has_backup = store.attrs.keys().isdisjoint(("_is_update", "_needs_no_backup"))
            self.is_promising |= has_backup and _computes(store) and VARIES not in _subscripts(store)
        self._variant(stores[-1]).attrs["_ends_phase"] = True

    def _only_lends(self, array: Value, phase: list[Node]) -> bool:
        """Whether it is read only for its elements, and only in the phase."""

        def only_reads(user: Node) -> bool:
            if (form := user.overload) is None or user not in phase:
                return False
            if user.op is generic.GETITEM and _is_view(user):
                return self._only_lends(user.output, phase)
            is_target = form.stores_into is not None and user.inputs[form.stores_into] is array
            return not is_target and (form.fuses or _gives_term(user) or user.op is generic.GETITEM)

        return all(map(only_reads, self._users.get(array, [])))
