"""Writes code for a thread that may not touch Python. Where a region would exit, it gives up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ...ir.graph import Node, Value
from ...ir.types import Array
from ...reasons import Reason
from ..builder import BIT, BYTE, I64, PTR, Builder, Module, Reg
from ..emit import Emit, Header, Landing
from ..layout import WORD
from ..lockstep.gang import Natives, UnsuitedError
from ..ndarrays import size_of
from ..unlocking import WITHOUT_PYTHON, Unlocking
from ..values import Native
from .team import Team

#: The functions that it may call, by the start of their names.
_ALLOWED = (
    *WITHOUT_PYTHON,
    *("dot.", "gufunc.", "dtype.", "cellgraph.share_gather", "cellgraph.count.", "cellgraph.outside"),
    *("cellgraph.pool.", "malloc", "free", "clock_gettime"),
)
#: In a team, a larger array would be better served by threads of its own. A sprint has too few iterations.
_MOST_ELEMENTS = 1 << 26


class _Locked(Unlocking):
    def begin_loop(self, loop: Node) -> None:
        """The caller keeps the GIL, so that the objects which the members read stay as they are."""


class Member(Emit):
    """It counts no references, and its arrays have no objects."""

    makes_objects = False

    def __init__(self, module: Module, team: Team, header: Header) -> None:
        super().__init__(module, team.numpy_errors, team.ownership, header)
        self.natives, self.unlocking = Natives(self), _Locked(self)
        self.slots, self.slot_count, self.recycles = {}, 0, False
        self.natives.update(team.job.received(self.arguments[0]))
        self.abandon, self.landing = self.label(), Landing(team.plan.outline.loop, "")
        self._buffers: list[Reg] = []

    def exit_label(self, reason: Reason, node: Node | None = None) -> str:
        return self._catch or self.abandon

    def exit_with(self, reason: Reason, detail: Reg) -> None:
        self.jump(self.abandon)

    def exit_if_forced(self) -> None:
        """The count of guards is not shared between threads."""

    def _give_up(self) -> None:
        self.jump(self.abandon)
        self.start(self.label())

    def call(self, callee: str | Reg, result: str, *arguments: Reg, **details: Any) -> Reg:
        name = callee if isinstance(callee, str) else callee.name[1:]
        if not name.startswith(_ALLOWED):
            self._give_up()
        return Builder.call(self, callee, result, *arguments, **details)

    def call_unlocked(self, pointer: Reg, result: str, *arguments: Reg) -> NoReturn:
        raise UnsuitedError("a call with effects")

    def before_counting(self, ref: Reg) -> None:
        self._give_up()

    def slot(self, value: Value) -> NoReturn:
        raise UnsuitedError("an object of its own")

    def spill(self) -> NoReturn:
        raise UnsuitedError("a recipe")

    @property
    def spares(self) -> Reg:
        return self.null

    def add_slot(self) -> int:
        return 0

    def lasting_bytes(self, slot: int, size: int) -> Reg:
        return self._buffer(self.constant(I64, size))

    def array_memory(
        self, atom: Array, shape: Sequence[Reg], slot: Callable[[], Reg], zeroed: bool
    ) -> tuple[Reg, Reg]:
        for position, extent in enumerate(shape, 1):
            self.exit_if(extent.compare("ugt", _MOST_ELEMENTS) | (size_of(shape[:position]) > _MOST_ELEMENTS))
        size = size_of(shape) * atom.element.itemsize
        data = self._buffer(size)
        if zeroed:
            self.fill_bytes(data, self.constant(BYTE, 0), size)
        return self.null, data

    def _buffer(self, size: Reg) -> Reg:
        """The same memory each time that this code runs, as long as it is large enough."""
        self._buffers.append(held := self.variable_from_start(2, zeroed=2))
        with self.when(size >= held.load(I64, WORD), rarely=True):
            self.call("free", "void", held.load(PTR))
            held.store(room := size + size.op("lshr", 2) + WORD, WORD)
            held.store(self.call("malloc", PTR, room))
            self.jump_if(held.load(PTR).eq(0), self.abandon)
        return held.load(PTR)

    def has_borrowed(self, carried: dict[Value, Native], given: dict[Value, Native]) -> Reg:
        """Whether a variable has come to hold an object, to which the region would have no reference."""
        found = self.constant(BIT, False)
        for variable, native in carried.items():
            found |= native.ref.ne(0) & native.ref.ne(given[variable].ref)
        return found

    def free_buffers(self) -> None:
        for held in self._buffers:
            self.call("free", "void", held.load(PTR))
