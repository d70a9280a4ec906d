"""The session's account of its own time, and of the drafts that it is waiting for."""

import time

#: The share of running time that may go on work that did not repay.
_WASTE_SHARE = 0.05
_CARRIED_WASTE_SECONDS = 0.005
_SECONDS_BETWEEN_YIELDS = 0.4e-3


class Ledger:
    def __init__(self) -> None:
        #: Time in native code or in the compiler. An enclosing loop could gain nothing on it.
        self.managed = 0.0
        #: Time that watched loops have taken, and time spent on regions that were refused or dropped.
        self.observed = self.wasted = 0.0
        #: The drafts that have been asked for, and those that LLVM has finished with.
        self.ordered = self.delivered = 0
        #: The loops that are being profiled for a long run.
        self.promising = 0
        self._gave_way = 0.0

    @property
    def is_waiting(self) -> bool:
        return self.delivered < self.ordered

    def give_way(self) -> None:
        """LLVM's thread needs the GIL for a moment between its steps. Short loops would yield too often."""
        if self.is_waiting and time.perf_counter() - self._gave_way > _SECONDS_BETWEEN_YIELDS:
            time.sleep(0)
            self._gave_way = time.perf_counter()

    def begin_cell(self) -> None:
        """One cell's bad luck must not keep the next from a try of its own, once that has run a while."""
        self.ordered = self.delivered  # A forked child has lost the jobs that were waiting.
        self.wasted = min(self.wasted, _WASTE_SHARE * self.observed + _CARRIED_WASTE_SECONDS)

    def can_afford(self, seconds_ahead: float) -> bool:
        return self.wasted <= _WASTE_SHARE * (self.observed + seconds_ahead)

    def clock(self) -> float:
        return time.perf_counter() - self.managed
