"""What a trace consists of. Its code is Python text in which each value is a mark, to be named at the end."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

#: `repr` never writes these characters, so no literal can pass for a mark.
_MARK = re.compile("\1[0-9]+\2")
marks_in: Callable[[str], list[str]] = _MARK.findall


def substituted(code: str, replacement: Callable[[str], str]) -> str:
    return _MARK.sub(lambda found: replacement(found[0]), code)


@dataclass(frozen=True)
class Step:
    """`result = value`, `target = value`, `target += value`, or `result = target; result += value`."""

    value: str
    result: str = ""
    target: str = ""
    symbol: str = ""
    #: The arrays that it changes.
    writes: tuple[str, ...] = ()
    #: Whether its result is the first of them.
    gives_written: bool = False
    #: For one that computes all of such an array anew, the same as an expression.
    fresh: str = ""
    #: Whether that expression has the array's shape and layout too.
    replaces: bool = False
    #: It is a guard, which fails with this message if `value` is true, or else does not raise `raises`.
    failure: str = ""
    raises: str = ""
    #: It only takes something apart, so it may go if nothing uses it.
    is_optional: bool = False
    #: The arguments of `np.errstate` that it ran under.
    errors: str = ""

    @property
    def operands(self) -> list[str]:
        """In the order that Python evaluates them."""
        code = self.target + self.value if self.symbol else self.value + self.target
        return marks_in(code + self.raises)

    def with_operands(self, replacement: Callable[[str], str]) -> Step:
        value, target = (substituted(code, replacement) for code in (self.value, self.target))
        return replace(self, value=value, target=target)


@dataclass
class Trace:
    parameters: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    #: For a value, the variable that held it.
    names: dict[str, str] = field(default_factory=dict)
    #: For a view, or a tuple of them, the values that own the memory.
    owners: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _numbers: itertools.count[int] = field(default_factory=itertools.count)

    def new_mark(self, name: str = "") -> str:
        mark = f"\1{next(self._numbers)}\2"
        if name:
            self.names[mark] = name
        return mark

    def uses(self) -> Counter[str]:
        return Counter(mark for step in self.steps for mark in step.operands)


def drop_unused(trace: Trace) -> None:
    used, kept = set[str](), []
    for step in reversed(trace.steps):
        if step.result in used or not step.is_optional:
            used.update(step.operands)
            kept.append(step)
    trace.steps = kept[::-1]


def join_updates(trace: Trace) -> None:
    """Python performs `a[i] += x` as a load, an update and a store. This makes them one step again."""
    uses, loads = trace.uses(), dict[str, int]()
    steps: list[Step | None] = []
    for step in trace.steps:
        update = steps[-1] if steps else None
        if update and update.symbol and update.result and step.target and not step.symbol:
            position = loads.get(update.target)
            load = None if position is None else steps[position]
            is_private = all(uses[x] == 1 and x not in trace.names for x in (update.target, update.result))
            if load and is_private and (load.value, update.result) == (step.target, step.value):
                steps[position] = steps[-1] = None  # type: ignore[index]
                step = replace(step, value=update.value, symbol=update.symbol, errors=update.errors)
        if (step.writes or step.target) and not (step.symbol and step.result):
            loads.clear()  # A load may not move past this.
        elif step.writes:
            loads = {step.target: loads[step.target]} if step.target in loads else {}
        elif step.result and not step.symbol:
            loads[step.result] = len(steps)
        steps.append(step)
    trace.steps = [step for step in steps if step]
