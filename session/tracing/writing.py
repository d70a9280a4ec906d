"""Writes a trace as the function that a person would have written.

A value with no variable and one use goes inside that use, and a variable is used again once its value is
dead. So temporaries die early and fuse, and an unrolled loop has no more variables than its source had.
"""

from __future__ import annotations

import ast
import builtins
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ...compiler.parsing import parse
from ..archives.vocabulary import is_plain_name
from .steps import Step, Trace, marks_in, substituted

#: An expression is cut when its code is this long, which also bounds its nesting.
_MAX_EXPRESSION = 160


def function_text(trace: Trace, name: str, numpy: str, error: str) -> tuple[str, dict[str, Any]]:
    """With its globals. The last step is the result. `numpy` and `error` mark NumPy and `ValueError`."""
    steps = _nested(trace)
    used = {mark for step in steps for mark in step.operands}
    used |= {numpy for step in steps if step.errors} | {error for step in steps if step.failure}
    constants = {mark: thing for mark, thing in trace.constants.items() if mark in used}
    variables = _Variables(trace, steps, constants)
    lines = [f"def {name}({', '.join(map(variables.name_of, trace.parameters))}):"]
    for errors, group in itertools.groupby(steps, lambda step: step.errors):
        lines += [f" with {variables.name_of(numpy)}.errstate({errors}):"] if errors else []
        for step in group:
            found = _lines(step, variables, error, is_last=step is steps[-1])
            lines += [" " * (1 + bool(errors)) + line for line in found]
    namespace = {variables.name_of(mark): thing for mark, thing in constants.items()}
    own = {key: thing for key, thing in namespace.items() if vars(builtins).get(key, namespace) is not thing}
    return ast.unparse(parse("\n".join(lines))) + "\n", own


def _nested(trace: Trace) -> list[Step]:
    """Only the latest steps go inside the next, and in their order, so everything runs when it did."""
    uses, steps = trace.uses(), list[Step]()
    for step in trace.steps:
        inside: dict[str, str] = {}
        for mark in reversed(step.operands):
            last = steps[-1] if steps else None
            if last and last.result == mark and uses[mark] == 1 and mark not in trace.names:
                is_expression = not (last.writes or last.symbol) and len(last.value) < _MAX_EXPRESSION
                if is_expression and last.errors == step.errors and not step.raises:
                    inside[mark] = f"({steps.pop().value})"
        steps.append(step.with_operands(lambda mark: inside.get(mark, mark)))  # noqa: B023
    return steps


def _lines(step: Step, variables: _Variables, error: str, is_last: bool) -> Iterator[str]:
    value, target, raises = (
        substituted(x, variables.name_of) for x in (step.value, step.target, step.raises)
    )
    if step.symbol and step.result:
        result = variables.take_over(step) or variables.define(step.result)
        yield from [f"{result} = {target}"] * (result != target)
        yield f"{result} {step.symbol}= {value}"
        variables.release([*step.operands, step.result], besides=step.result)
        return
    variables.release(step.operands)
    if step.failure:
        fail = f"raise {variables.name_of(error)}({step.failure!r})"
        attempt = [f"try: {value}", f"except {raises}: pass", f"else: {fail}"]
        yield from attempt if raises else [f"if {value}: {fail}"]
    elif step.target:
        yield f"{target} {step.symbol}= {value}"
    elif variables.is_used(step.result):
        yield f"{variables.define(step.result)} = {value}"
    else:
        yield f"return {value}" if is_last else value


class _Variables:
    def __init__(self, trace: Trace, steps: list[Step], constants: dict[str, Any]) -> None:
        self._wanted, self._constants = trace.names, constants
        self._left = Counter(mark for step in steps for mark in step.operands)
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        #: By the name that is wanted: how many variables have been made for it, and those that are free.
        self._made, self._free = Counter[str](), defaultdict[str, list[tuple[int, str]]](list)
        self._origins: dict[str, tuple[str, int]] = {}
        for mark in (*trace.parameters, *constants):
            self.define(mark)

    def name_of(self, mark: str) -> str:
        return self._names[mark]

    def is_used(self, mark: str) -> bool:
        return self._left[mark] > 0

    def _stem(self, mark: str) -> str:
        wanted = self._wanted.get(mark, "")
        is_usable = is_plain_name(wanted) and not wanted.startswith("__")
        return wanted if is_usable else "constant" if mark in self._constants else "t"

    def define(self, mark: str) -> str:
        if free := self._free[stem := self._stem(mark)]:
            name = heapq.heappop(free)[1]
        else:
            while (name := f"{stem}_{self._made[stem]}" if self._made[stem] else stem) in self._taken:
                self._made[stem] += 1
            self._taken.add(name)
            self._origins[name] = stem, self._made[stem]
        self._names[mark] = name
        return name

    def take_over(self, step: Step) -> str:
        """The variable of a value that dies in an update, if it suits the result."""
        old, new = step.target, step.result
        if marks_in(old) != [old] or old in self._constants or self._left[old] > step.operands.count(old):
            return ""
        if new in self._wanted and self._stem(old) != self._stem(new):
            return ""
        self._left[old] = 0
        return self._names.setdefault(new, self._names[old])

    def release(self, marks: Iterable[str], besides: str = "") -> None:
        """After a use of each, but for `besides`, which has only been defined."""
        for mark in marks:
            self._left[mark] -= mark != besides
            if self._left[mark] == 0 and mark not in self._constants:
                stem, number = self._origins[self._names[mark]]
                heapq.heappush(self._free[stem], (number, self._names[mark]))
