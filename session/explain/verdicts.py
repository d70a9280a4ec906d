"""Why a loop, a function or a statement ran as bytecode."""

from __future__ import annotations

import ast
import enum
import inspect
from typing import Any, NamedTuple

from ...compiler.frontend.scope import Loop, loops_over_set_display, needs_real_frame
from ...compiler.ir.graph import Node, SourceRange
from .. import limits, tiering
from ..definition import Definition
from ..hot_spot import HotSpot
from ..session import Session
from ..verdicts import FAILED, OUT_OF_REACH, SUSPENDS, TOO_LITTLE, TOO_SHORT, UNSETTLED
from .habits import costliest_step, measured_seconds, slow_habits
from .passages import Passage, Passages, origin_of
from .wording import Cause, host_cause, recompile_cause, stale_cause

_NO_FASTER = "its time goes inside operations that compiling would not speed up"
#: By the first words of a verdict.
ADVICE = {
    TOO_SHORT: "It becomes native if a loop around it does.",
    "it yields or awaits": "Move the work between two yields into a plain function.",
    SUSPENDS: "Move the work between two yields into a plain function.",
    "it uses its own frame": "Move the loop into a function that does not.",
    "it starts a debugger": "Remove that call when you have finished with it.",
    limits.TOO_LONG: "Split it into several loops or functions.",
    limits.TOO_MANY_VARIABLES: "Split it into several functions.",
    OUT_OF_REACH: "Python 3.12 and later do not have this limit.",
    FAILED: 'This is a bug in cellgraph. `cellgraph.report()["errors"]` has the details.',
}


class Weight(enum.IntEnum):
    """Of the verdicts on the places around a sample, the heaviest is given."""

    UNKNOWN = 0
    TOO_SHORT = 1
    #: The session decided about it, or could not.
    DECIDED = 2


class Verdict(NamedTuple):
    cause: Cause
    weight: Weight = Weight.DECIDED
    #: The host nodes that the decision rested on, costliest first.
    obstacles: tuple[tuple[Node, Cause], ...] = ()


def _plain(text: str, weight: Weight = Weight.DECIDED) -> Verdict:
    advice = next((advice for start, advice in ADVICE.items() if text.startswith(start)), "")
    return Verdict(Cause(text, advice), weight)


def loop_verdict(session: Session, passages: Passages, passage: Passage, loop: Any) -> Verdict:
    """`loop` may be a comprehension."""
    if (site := passage.site_of(loop)) is not None:
        return spot_verdict(session, passages, site)
    if passage.function is not None and passage.definition is not None and passage.definition.obstacle:
        verdict = function_verdict(session, passages, passage)
        text = f"`{passage.name}` is left to Python, as {verdict.cause.text}"
        return verdict._replace(cause=verdict.cause._replace(text=text))
    if not isinstance(loop, Loop):
        if SourceRange.of(loop) in passage.comprehensions:
            return _plain(
                "it had too few items, or items from something whose length is not known", Weight.TOO_SHORT
            )
        return Verdict(
            Cause("this kind of comprehension is not compiled", "A `for` loop in its place may be."),
            Weight.TOO_SHORT,
        )
    if obstacle := needs_real_frame([loop], passage.function is not None):
        return _plain(obstacle)
    if loops_over_set_display(loop):
        return Verdict(Cause("it loops over a set display", "Loop over a tuple."))
    if any(isinstance(node, ast.ClassDef) for node in passage.around(SourceRange.of(loop))):
        return Verdict(Cause("it is in the body of a class", "Move it into a function."))
    if passage.function is None:
        if passage.definition is not None and isinstance(passage.definition.statement, ast.Interactive):
            return _plain("IPython is set to display the value of each expression in it")
        if passage.is_brief:
            return _plain("it had not run for long enough to repay compiling", Weight.TOO_SHORT)
        return _plain("it was not watched", Weight.UNKNOWN)
    calls = function_verdict(session, passages, passage)
    return (
        calls
        if calls.weight
        else _plain("no call of its function was seen from a watched cell", Weight.UNKNOWN)
    )


def function_verdict(session: Session, passages: Passages, passage: Passage) -> Verdict:
    assert passage.definition is not None
    if _is_steppable(passage.definition):
        text = "it is a generator, which is compiled only as part of a loop that consumes it"
        advice = "Consume it in a `for` loop or a comprehension."
        if session.module.drives_generators:
            text, advice = "it is a generator, and some code here sends to generators or inspects them", ""
        if passage.definition.is_light_recursion:
            text = "it is a generator that calls itself, and does little between those calls"
            advice = "A recursion that returns its results, or appends them to a list, can be native."
        return Verdict(Cause(text, advice), Weight.TOO_SHORT)
    if passage.definition.obstacle:
        return _plain(passage.definition.obstacle)
    if passage.definition.is_too_long:
        return _plain(limits.TOO_LONG)
    if (spot := passage.definition.known_calls) is None:
        return _plain(
            "it is compiled only as part of a hot loop, or once its own calls prove costly", Weight.UNKNOWN
        )
    return spot_verdict(session, passages, spot)


def _is_steppable(definition: Definition) -> bool:
    """Unless the session has tried to make a machine of it, and could not."""
    code = definition.code()
    return bool(code and code.co_flags & inspect.CO_GENERATOR and vars(definition).get("machine", True))


def spot_verdict(session: Session, passages: Passages, spot: HotSpot) -> Verdict:
    if session.mode == "interpret":
        return _plain("the mode is interpret")
    if spot.verdict == TOO_LITTLE and spot.considered is not None:
        return _refusal(passages, spot)
    again = [attempt for attempt in spot.attempts if attempt.succeeded and attempt.earlier]
    if spot.verdict == UNSETTLED and again:
        text, advice, _ = recompile_cause(again[-1], passages)
        return Verdict(Cause(f"it had to be compiled again too often, last because {text}", advice))
    if spot.verdict:
        weight = Weight.TOO_SHORT if spot.verdict == TOO_SHORT else Weight.DECIDED
        return _plain(spot.verdict, weight)._replace(obstacles=_obstacles(passages, spot))
    if spot.regions:
        return _plain(_despite_regions(session, spot))
    if spot.held_back:
        return _plain(spot.held_back)
    if getattr(spot, "is_armed", False):
        return _plain("its calls had been noticed, but its native code was not ready", Weight.TOO_SHORT)
    if spot.kind == "loop" and not spot.runs:
        return _plain("it was not seen to run for long", Weight.UNKNOWN)
    return _plain("it had not run for long enough to repay compiling", Weight.TOO_SHORT)


def _despite_regions(session: Session, spot: HotSpot) -> str:
    newest = spot.regions[0]
    if stale := stale_cause(newest.program, session.module):
        return f"its native code is out of date ({stale}), and it has not run long enough since to repay more"
    if not newest.entries:
        return "its native code was not ready in time"
    text = "it had no native code yet for these values"
    return f"{text}, or the run was too short to enter it" if spot.kind == "loop" else text


def _refusal(passages: Passages, spot: HotSpot) -> Verdict:
    assert spot.considered is not None
    if obstacles := _obstacles(passages, spot):
        return Verdict(Cause(TOO_LITTLE, obstacles[0][1].advice), obstacles=obstacles)
    if habits := tuple(slow_habits(spot.considered, passages)):
        return Verdict(Cause(_NO_FASTER, habits[0][1].advice), obstacles=habits)
    if spot.kind == "loop" and tiering.share_saved(spot.considered, spot.seconds_per_iteration) > 0.5:
        return _plain("too little of it was left to repay compiling")
    if spot.kind == "function":
        return _plain("each call does too little to repay entering native code")
    if (step := costliest_step(spot.considered)) is None:
        return _plain(_NO_FASTER)
    source = passages.of_node(step).quote(origin_of(step).node.range)
    return Verdict(
        Cause(_NO_FASTER), obstacles=((step, Cause(f"{source} took longest when it was profiled")),)
    )


def _obstacles(passages: Passages, spot: HotSpot) -> tuple[tuple[Node, Cause], ...]:
    if spot.considered is None:
        return ()
    nodes = [node for node in spot.considered.graph.body.walk() if node.host and node.origin]
    found = [(node, host_cause(node, passages)) for node in nodes]
    return tuple(sorted(found, key=lambda pair: (pair[1].is_secondary, -measured_seconds(pair[0]))))
