"""Puts off elementwise work until memory is about to change, so that several results share a kernel."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...ir.graph import Node, Value
from ..builder import Reg
from ..emit import Emit
from ..ndarrays import known
from ..values import Native
from . import kernels
from .terms import Expression, Load, Term, walk

#: A kernel takes no more results once it has this many terms.
_MAX_TERMS = 200


class _Pending(NamedTuple):
    array: Native
    term: Term
    node: Node


class Backlog:
    """It lasts from one checkpoint, branch or crossing to the next."""

    def __init__(self, e: Emit) -> None:
        self._e = e
        #: The arrays that will never exist.
        self.fused: dict[Value, Expression] = {}
        self._pending: dict[Value | None, _Pending] = {}
        #: In a sprint: the stores that wait to share a kernel with a later one.
        self._stores: list[tuple[Native, Term]] = []
        #: For an extent, another that has been checked to equal it.
        self._equals: dict[str, Reg] = {}
        self._checked: set[tuple[str, ...]] = set()
        self._trimmed: dict[tuple[str, int], Reg] = {}
        #: A stencil names one view several times. Given the same registers, a kernel reads it once.
        self.views: dict[Hashable, Native] = {}

    @classmethod
    def of(cls, e: Emit) -> Backlog:
        if not isinstance(e.backlog, cls):
            e.backlog = cls(e)
        return e.backlog

    def holds(self, value: Value) -> bool:
        return value in self._pending

    def term_of(self, value: Value) -> Term | None:
        return self._pending[value].term if value in self._pending else None

    def is_needed_for(self, term: Term) -> bool:
        return not {pending.term for pending in self._pending.values()}.isdisjoint(walk([term]))

    def add(self, value: Value | None, array: Native, term: Term) -> None:
        """Have `term` computed into a new array. None stands for the scratch array."""
        self._pending[value] = _Pending(array, term, self._e.node)
        if len(walk(pending.term for pending in self._pending.values())) > _MAX_TERMS:
            self.compute()

    def add_store(self, target: Native, term: Term) -> None:
        """Until `store_all`, nothing may read the target."""
        self._stores.append((target, term))

    def store_all(self) -> None:
        stores, self._stores = self._stores, []
        first = stores[0][0]
        for target, _ in stores[1:]:
            for extents in zip(first.shape, target.shape, strict=True):
                self.equate(*extents)
        outputs = [(Load.of(target), term.current) for target, term in stores]
        kernels.overwrite_all(self._e, first.shape, outputs, first.atom.transposed)

    def equate(self, first: Reg, second: Reg) -> Reg:
        """Leave the region unless two extents are the same."""
        first, second = self._canonical(first), self._canonical(second)
        if first.name == second.name:
            return first
        self._e.exit_if(first.ne(second))
        first, second = (first, second) if known(second) is None else (second, first)
        if known(second) is None:
            self._equals[second.name] = first
        return first

    def trimmed(self, extent: Reg, count: int) -> Reg:
        """An extent less some elements. Equal ones share a register, and so need no check."""
        key = extent.name, count
        if key not in self._trimmed:
            self._trimmed[key] = self._e.intrinsic("smax", extent - count, self._e.constant(extent.type, 0))
        return self._trimmed[key]

    def is_first_check(self, what: str, array: Native) -> bool:
        """Whether no array of this shape and these strides has had the check yet."""
        key, count = (
            (what, *self._key(array.shape), *(stride.name for stride in array.strides)),
            len(self._checked),
        )
        self._checked.add(key)
        return len(self._checked) > count

    def _canonical(self, extent: Reg) -> Reg:
        while extent.name in self._equals:
            extent = self._equals[extent.name]
        return extent

    def _key(self, shape: Sequence[Reg]) -> tuple[str, ...]:
        return tuple(self._canonical(extent).name for extent in shape)

    def compute(self) -> None:
        groups: dict[tuple[bool, tuple[str, ...]], list[_Pending]] = {}
        for pending in self._pending.values():
            groups.setdefault((pending.array.atom.transposed, self._key(pending.array.shape)), []).append(
                pending
            )
        self._pending = {}
        for (transposed, _), group in groups.items():
            outputs, last = [(Load.of(pending.array), pending.term) for pending in group], group[-1]
            kernels.store(self._e, last.array.shape, outputs, transposed=transposed, blamed=last.node)
            for target, term in outputs:
                term.stored = term.stored or target
