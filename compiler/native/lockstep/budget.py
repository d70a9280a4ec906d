"""Bounds the work and the time of one batch. An iteration that the loop never reaches may be endless."""

from __future__ import annotations

from .. import gil
from ..builder import I64, Builder, Reg, least
from ..layout import WORD

#: What the tasks of a batch share: the work that is left, in nodes for all lanes, and the deadline.
WORDS = 2
_LEFT, _DEADLINE = 0, WORD
#: No signal gets in during a batch.
_NANOSECONDS = 20_000_000
#: A task takes this much work at a time, and then looks at the clock.
_PORTION = 1 << 14


def grant(shared: Reg, work: Reg) -> None:
    shared.store(work, _LEFT)
    shared.store(gil.nanoseconds(shared.builder) + _NANOSECONDS, _DEADLINE)


def left_over(shared: Reg) -> Reg:
    return shared.load(I64, _LEFT)


class Budget:
    """One task's."""

    def __init__(self, b: Builder, shared: Reg) -> None:
        self._b, self._shared = b, shared
        self._taken = b.variable(I64, least(self._update("add", b.constant(I64, 0)), _PORTION))
        self._left = b.variable(I64, self._taken.load(I64))

    def _update(self, operation: str, amount: Reg) -> Reg:
        return self._b.compute(I64, f"atomicrmw {operation} {self._shared}, {amount} monotonic")

    def charge(self, work: int) -> None:
        self._left.store(self._left.load(I64) - work)

    def check(self, exhausted: str) -> None:
        b = self._b
        with b.when(self._left.load(I64) < 0, rarely=True):
            with b.when(gil.nanoseconds(b) > self._shared.load(I64, _DEADLINE)):
                self._update("min", b.constant(I64, 0))
            portion = least(self.settle(), _PORTION)
            self._taken.store(portion)
            self._left.store(portion)
            b.jump_if(portion < 0, exhausted)

    def settle(self) -> Reg:
        """Gives what the batch has left."""
        used = self._taken.load(I64) - self._left.load(I64)
        return self._update("sub", used) - used
