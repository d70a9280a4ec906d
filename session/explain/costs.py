"""Charges each sampled stack to a library call, a crossing, or some code that ran as bytecode."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...compiler.ir.graph import Node, SourceRange
from ..journal import Statement
from ..session import Session
from ..stacks import Stack, Stop
from .charge import Charge
from .libraries import in_compiled_library, in_library
from .passages import Passage, Passages, contains, origin_of, quote
from .verdicts import Verdict, function_verdict, loop_verdict
from .wording import NO_FORM, NO_SOURCE, Cause, host_cause

_TAPING = Cause(
    "a gradient was taken on a tape, in Python, since its function could not be transformed",
    "`%graph` with the call of the gradient says what is in the way.",
)


class _Place(NamedTuple):
    passage: Passage
    line: int
    subject: str
    verdict: Verdict


def _subject(loop: ast.AST) -> str:
    return "the loop" if isinstance(loop, ast.stmt) else quote(loop)


class Auditor:
    def __init__(
        self, session: Session, passages: Passages, statements: Sequence[Statement], crossings: list[Node]
    ) -> None:
        self._session, self._passages, self._statements = session, passages, statements
        self._crossings = crossings
        self._verdicts: dict[Any, Verdict] = {}

    def frames(self, stack: Stack) -> list[tuple[Passage, Stop]]:
        """Those whose source is known, innermost first."""
        found = ((self._passages.of_stop(stop, stack.statements), stop) for stop in stack.stops)
        return [(passage, stop) for passage, stop in found if passage is not None]

    def charge(self, stack: Stack, hindrance: str) -> Charge | None:
        """None if the time was the session's or the shell's."""
        if stack.is_managed and not stack.module:
            return None
        frames = self.frames(stack)
        latest = (
            self._statements[stack.statements - 1] if 0 < stack.statements <= len(self._statements) else None
        )
        is_between = stack.function.endswith(("run_code", "_magic")) or not (frames or stack.module)
        if latest is not None and is_between and not stack.is_managed:
            # One long operator holds the GIL to the end of its statement, so the sample came just after.
            passage = self._passages.of_statement(latest)
            if passage.trees and not (frames and frames[0][0] is passage):
                return self._outside_loops(passage, passage.trees[-1], hindrance)
        if not frames or (stack.function.endswith("_magic") and frames[0][0].is_wrapper):
            return None
        if frames[-1][0].magic in ("prun", "lprun", "debug"):
            hindrance = f"nothing is compiled under `%{frames[-1][0].magic}`"
        crossings = [self._crossing_at(passage, stop.at) for passage, stop in frames if stop.is_stand_in]
        (passage, stop), top = frames[0], stack.stops[0]
        if stack.is_taping:
            charge: Charge | None = Charge("host", passage, stop.at.line, _TAPING)
        elif stack.module:
            charge = in_library(passage, stop, stack.module, stack.function)
        elif top is not stop:
            text = f"`{top.qualname}` ran in Python: cellgraph had not read its source"
            charge = Charge("host", passage, stop.at.line, Cause(text, NO_SOURCE))
        else:
            charge = in_compiled_library(frames) or self._in_bytecode(frames, hindrance)
        if charge is not None and charge.kind == "library" and stop.is_stand_in and crossings[0]:
            # Where the user can make it native, that is the better advice.
            why = host_cause(crossings[0], self._passages)
            if why.advice not in ("", NO_FORM):
                charge = charge._replace(cause=Cause(f"{charge.cause.text}: {why.text}", why.advice))
        return charge._replace(is_inside=any(crossings)) if charge else None

    def _in_bytecode(self, frames: list[tuple[Passage, Stop]], hindrance: str) -> Charge | None:
        """The innermost place that the session decided about is the cause, or else the best that is known."""
        found = list(self._places(frames))
        if not found:
            passage, stop = frames[0]
            statement = next(node for node in passage.around(stop.at) if isinstance(node, ast.stmt))
            return None if stop.is_stand_in else self._outside_loops(passage, statement, hindrance)
        passage, line, subject, verdict = max(found, key=lambda place: place.verdict.weight)
        cause = Cause(hindrance) if hindrance else verdict.cause
        text = f"{subject} ran in Python: {cause.text}" if subject else cause.text
        return Charge("host", passage, line, cause._replace(text=text), False, verdict.obstacles, cause.text)

    def _places(self, frames: list[tuple[Passage, Stop]]) -> Iterator[_Place]:
        """From the innermost outwards, as far as one region could have reached."""
        watched, has_cause = {passage for passage, stop in frames if stop.is_watched}, False
        for passage, stop in frames:
            crossing = self._crossing_at(passage, stop.at) if stop.is_stand_in else None
            places = [
                _Place(passage, loop.lineno, _subject(loop), self._once(loop_verdict, passage, loop))
                for loop in passage.loops_around(stop.at)
                if crossing is None or SourceRange.of(loop)[:2] > origin_of(crossing).node.range[:2]
                # A loop's own record says nothing of calls that never reached the copy with its site in it.
                if passage in watched or passage.function is None or not passage.is_watchable(loop)
            ]
            if crossing is not None:
                text, advice, _ = host_cause(crossing, self._passages)
                verdict = Verdict(Cause(f"native code waited for Python: {text}", advice))
                places.append(_Place(passage, crossing.range.line, "", verdict))
            elif passage.function is not None and not stop.is_stand_in:
                verdict = self._once(function_verdict, passage)
                places.append(_Place(passage, passage.function.lineno, f"`{passage.name}`", verdict))
            refused = (node for place in places for node, _ in place.verdict.obstacles)
            if has_cause and (crossing or any(node.range == stop.at for node in refused)):
                return  # This call was not inlined, so the callee stands on its own.
            yield from places
            if crossing is not None:
                return
            has_cause |= any(place.verdict.weight for place in places)

    def _once(self, judge: Callable[..., Verdict], *subject: Any) -> Verdict:
        if subject not in self._verdicts:
            self._verdicts[subject] = judge(self._session, self._passages, *subject)
        return self._verdicts[subject]

    def _crossing_at(self, passage: Passage, at: SourceRange) -> Node | None:
        own = [node for node in self._crossings if self._passages.of_node(node) is passage]
        around = (node for node in own if contains(node.range, at))
        return min(around, key=lambda node: node.range != at, default=None)

    def _outside_loops(self, passage: Passage, statement: ast.stmt, hindrance: str) -> Charge | None:
        if any(map(passage.is_loop, ast.walk(statement))):
            return None  # The session was setting that loop up.
        text = f"{quote(statement)} ran in Python: {hindrance or 'it is outside any loop'}"
        return Charge("host", passage, statement.lineno, Cause(text))
