"""Charges each sampled stack to a library call, a crossing, or some code that ran as bytecode.

A sample lands where CPython next lets another thread in: after a call, or at the end of an iteration. So a
brief call gets the time of the operators before it, and is charged to its loop instead.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ...compiler.frontend.comprehensions import OUTSIDE
from ...compiler.ir.graph import Node, SourceRange
from ...compiler.passes.link import UNKNOWN
from ...compiler.passes.pipeline import Program
from ..journal import Statement
from ..report import contexts_of
from ..session import Session
from ..stacks import Stack, Stop
from .passages import Passage, Passages, quote
from .verdicts import Verdict, function_verdict, loop_verdict, measured_seconds
from .wording import NO_FORM, Cause, host_cause, origin_of

#: No call in an iteration this short can be told from the code around it.
_BRIEF_ITERATION_SECONDS = 100e-6
_BRIEF_LIBRARIES = frozenset({"math", "cmath", "operator", "random"})
_BRIEF_CALLEES = frozenset(
    {
        "abs",
        "add",
        "append",
        "float",
        "get",
        "int",
        "isinstance",
        "len",
        "max",
        "min",
        "pop",
        "range",
        "round",
    }
)
_OPERATORS = ("BINARY_", "COMPARE_OP", "CONTAINS_OP", "STORE_SUBSCR", "STORE_SLICE", "UNARY_")
_LIBRARY_ADVICE = "cellgraph does not compile libraries. Fewer calls, or calls on less data, are what helps."
_ADVICE_IN_LOOPS = {
    "pandas": "Take the columns out first, as with `df[name].to_numpy()`. A loop over arrays can be native.",
    "fractions": "Floats, and integers within 64 bits, are native.",
    "decimal": "Floats, and integers within 64 bits, are native.",
}
_BLAS_OPS = ("matmul", "dot", "inner")
_WAITING = frozenset({"sleep", "input", "wait", "acquire", "select"})


class Charge(NamedTuple):
    #: "library", or "host" for the user's own code in bytecode.
    kind: str
    passage: Passage
    line: int
    cause: Cause
    #: Whether the session was waiting for it, so that it is part of a region's measured time.
    is_inside: bool = False
    obstacles: tuple[tuple[Node, Cause], ...] = ()
    #: For the user's own code, the part of the cause that says why.
    verdict: str = ""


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
        if stack.is_managed:
            return None
        frames = self.frames(stack)
        latest = (
            self._statements[stack.statements - 1] if 0 < stack.statements <= len(self._statements) else None
        )
        if latest is not None and stack.function.endswith(("run_code", "run_line_magic", "run_cell_magic")):
            # One long operator holds the GIL to the end of its statement, so the sample came just after.
            passage = self._passages.of_statement(latest)
            if passage.trees and not (frames and frames[0][0] is passage):
                return self._outside_loops(passage, passage.trees[-1], hindrance)
        if not frames or (stack.function.endswith("_magic") and frames[0][0].is_wrapper):
            return None
        crossings = [self._crossing_at(passage, stop.at) for passage, stop in frames if stop.is_stand_in]
        (passage, stop), top = frames[0], stack.stops[0]
        if stack.module:
            charge: Charge | None = _in_library(passage, stop, stack.module, stack.function)
        elif top is not stop:
            text = (
                f"`{top.qualname}` ran in Python: cellgraph did not compile the cell or file that defines it"
            )
            charge = Charge("host", passage, stop.at.line, Cause(text))
        else:
            charge = _in_compiled_library(frames) or self._in_bytecode(frames, hindrance)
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
        passage, line, subject, verdict = max(found, key=lambda place: place[3].weight)
        cause = Cause(hindrance) if hindrance else verdict.cause
        text = f"{subject} ran in Python: {cause.text}" if subject else cause.text
        return Charge("host", passage, line, cause._replace(text=text), False, verdict.obstacles, cause.text)

    def _places(self, frames: list[tuple[Passage, Stop]]) -> Iterator[tuple[Passage, int, str, Verdict]]:
        passages = self._passages
        for passage, stop in frames:
            crossing = self._crossing_at(passage, stop.at) if stop.is_stand_in else None
            for loop in passage.loops_around(stop.at):
                if crossing is None or SourceRange.of(loop)[:2] > origin_of(crossing).node.range[:2]:
                    subject = "the loop" if isinstance(loop, ast.stmt) else quote(loop)
                    yield passage, loop.lineno, subject, self._once(loop_verdict, passage, loop)
            if crossing is not None:
                text, advice, _ = host_cause(crossing, passages)
                yield (
                    passage,
                    crossing.range.line,
                    "",
                    Verdict(Cause(f"native code waited for Python: {text}", advice), 2),
                )
                return
            if passage.function is not None and not stop.is_stand_in:
                yield (
                    passage,
                    passage.function.lineno,
                    f"`{passage.name}`",
                    self._once(function_verdict, passage),
                )

    def _once(self, judge: Callable[..., Verdict], *subject: Any) -> Verdict:
        if subject not in self._verdicts:
            self._verdicts[subject] = judge(self._session, self._passages, *subject)
        return self._verdicts[subject]

    def _crossing_at(self, passage: Passage, at: SourceRange) -> Node | None:
        own = [node for node in self._crossings if self._passages.of_origin(origin_of(node)) is passage]
        around = (node for node in own if node.range[:2] <= at[:2] and at[2:] <= node.range[2:])
        return min(around, key=lambda node: node.range != at, default=None)

    def _outside_loops(self, passage: Passage, statement: ast.stmt, hindrance: str) -> Charge | None:
        if any(map(passage.is_loop, ast.walk(statement))):
            return None  # The session was setting that loop up.
        text = f"{quote(statement)} ran in Python: {hindrance or 'it is outside any loop'}"
        return Charge("host", passage, statement.lineno, Cause(text))


def borrowed_routines(program: Program, passages: Passages) -> Iterator[tuple[Charge, float]]:
    """The products that native code leaves to BLAS, each with its share of the profiled iteration."""
    profiles = [context.profile for context in contexts_of(program) if context.profile]
    in_all = sum(sum(profile.seconds.values()) for profile in profiles)
    for node in program.graph.body.walk():
        if node.host or not node.is_bulky or not any(word in node.op.name for word in _BLAS_OPS):
            continue
        context, lowered = origin_of(node)
        runs = context.profile.counts.get(lowered, 0) if context.profile else 0
        if runs and measured_seconds(node) > runs * _BRIEF_ITERATION_SECONDS:
            passage = passages.of_origin(origin_of(node))
            text = f"{passage.quote(lowered.range)} ran inside BLAS, which native code calls too"
            charge = Charge("library", passage, lowered.range.line, Cause(text, _LIBRARY_ADVICE), True)
            yield charge, measured_seconds(node) / in_all


def _in_library(passage: Passage, stop: Stop, module: str, function: str) -> Charge:
    package, source, advice = module.partition(".")[0], passage.quote(stop.at), _LIBRARY_ADVICE
    if passage.loops_around(stop.at) or isinstance(passage.at(stop.at), ast.For):
        advice = _ADVICE_IN_LOOPS.get(package, advice)
    text = f"{source} ran inside the library {package}"
    if package in ("importlib", "_frozen_importlib"):
        text, advice = f"{source} was importing", ""
    elif module.endswith("displayhook"):
        text, advice = f"the result of {source} was being displayed", ""
    elif module == "ipykernel.iostream":
        text, advice = f"{source} was sending output to the notebook", "Print less often."
    elif function.rpartition(".")[2] in _WAITING:
        text, advice = f"{source} was waiting", ""
    return Charge("library", passage, stop.at.line, Cause(text, advice))


def _in_compiled_library(frames: list[tuple[Passage, Stop]]) -> Charge | None:
    """For a stack with no library's frame on it."""
    passage, stop = frames[0]
    tree = passage.at(stop.at)
    # CPython never stops at an operator by itself, so this one had let go of the GIL.
    if stop.instruction.startswith(_OPERATORS):
        text = f"{quote(tree)} ran inside a library's own compiled code"
        return Charge("library", passage, stop.at.line, Cause(text, _LIBRARY_ADVICE))
    if "CALL" not in stop.instruction or not isinstance(tree, ast.Call):
        return None
    callee, name = passage.value_of(tree.func), getattr(tree.func, "attr", getattr(tree.func, "id", ""))
    if passage.definition and passage.definition.session.module.definition_of(callee):
        return None
    module = _library_of(passage, tree.func, callee)
    sites = (passage.site_of(loop) for passage, stop in frames for loop in passage.loops_around(stop.at))
    iteration = next(
        (site.seconds_per_iteration for site in sites if site and site.seconds_per_iteration), None
    )
    repeats = len(frames) > 1 or bool(passage.loops_around(stop.at))
    if name == "sorted" and (stop.at.column, stop.at.end_column) == OUTSIDE:
        iteration, repeats = None, False  # It sorts what a compiled comprehension has gathered.
    if (iteration or 1) < _BRIEF_ITERATION_SECONDS or (
        repeats and (module in _BRIEF_LIBRARIES or name in _BRIEF_CALLEES)
    ):
        return None
    if name in _WAITING or module not in ("", "builtins"):
        return _in_library(passage, stop, module, name)
    inside = "Python's own built-in code" if module else "compiled code that is not cellgraph's"
    return Charge(
        "library", passage, stop.at.line, Cause(f"{quote(tree)} ran inside {inside}", _LIBRARY_ADVICE)
    )


def _library_of(passage: Passage, path: ast.expr, callee: Any) -> str:
    owner = passage.value_of(path.value) if isinstance(path, ast.Attribute) else UNKNOWN
    if type(owner) is ModuleType:
        return owner.__name__
    if type(callee) in (BuiltinFunctionType, FunctionType, MethodType, type):
        return callee.__module__ or ""
    return next((type(thing).__module__ for thing in (callee, owner) if thing is not UNKNOWN), "")
