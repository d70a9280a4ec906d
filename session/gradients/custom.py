"""Calls of a function to which the user has given a derivative."""

from __future__ import annotations

from typing import Any

from ...compiler.gradients.parts import is_parameter
from . import backward, opaque, recorder
from .tape import recording


def call(callee: Any, pullback: Any, /, *arguments: Any, **keywords: Any) -> Any:
    name = getattr(callee, "__name__", type(callee).__name__)
    others = [*(x for x in arguments if not is_parameter(x)), *keywords.values()]
    if recorder.affected(list(opaque.reach(callee, *others).values())):
        reason = "has a derivative only by the floats and arrays that it is given by position"
        return opaque.call(name, reason, callee, *arguments, **keywords)
    if not (tapes := recorder.affected(arguments)):
        return callee(*arguments, **keywords)
    before = [
        (recorder.kept(tape, arguments), recorder.kept(tape, tuple(keywords.values()))) for tape in tapes
    ]
    with recording(()):
        result = callee(*arguments, **keywords)
    outs = result if type(result) is tuple else (result,)
    # It may have handed back one of its arguments.
    outs = tuple(backward.fresh(out) if is_parameter(out) else out for out in outs)
    result = outs if type(result) is tuple else outs[0]
    for tape, (given, named) in zip(tapes, before, strict=True):
        error = tape.blame(name)
        if not all(map(recorder.is_same, given, arguments)):
            tape.refusal = backward.because(
                error, "changes an argument, which its derivative cannot describe"
            )
        if not all(is_parameter(out) or isinstance(out, opaque.INERT) for out in outs):
            tape.refusal = backward.because(
                error, "has a derivative only if it gives floats or arrays of them"
            )
        wanted = [(position, x) for position, x in enumerate(arguments) if tape.has(x)]
        for out in filter(is_parameter, outs):
            tape.hold(out)
        details = pullback, recorder.kept(tape, result), given, dict(zip(keywords, named, strict=True))
        tape.entries.append(
            (backward.by_pullback, outs[0], outs[1:], backward.by_users_rule, *details, wanted, error)
        )
    return result
