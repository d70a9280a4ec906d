"""The public function."""

from __future__ import annotations

import builtins
import inspect
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from .. import detached, frames
from ..archives.vocabulary import is_plain_name
from ..jitted import Jitted
from .arguments import Arguments
from .mirrors import Mirrors
from .out_of_place import rewrite_out_of_place
from .recording import Recording
from .steps import drop_unused, join_updates
from .writing import function_text


class Traced(Jitted):
    def __str__(self) -> str:
        return inspect.getsource(self.function).rstrip()


def trace(f: Callable[..., Any], /, *example_args: Any, out_of_place: bool = False) -> Callable[..., Any]:
    """Run `f(*example_args)` once, and give a `jit` function that repeats its work on numbers and arrays.

    `f` needs no source. The result prints as Python, and compiles, differentiates and saves as any other.
    Loops are unrolled. Where the data decided a branch there is a `RuntimeWarning` now, and a `ValueError`
    for data that would decide otherwise. With `out_of_place`, it leaves its arguments as they were.
    """
    if not callable(f):
        raise TypeError(f"trace takes a function and example arguments, not {type(f).__name__!r}")
    name = getattr(f, "__name__", type(f).__name__)
    name = name if is_plain_name(name) else "traced"
    recording = Recording(name, sys._getframe())
    try:
        _run(recording, f, example_args, out_of_place)
        numpy, error = recording.constant(np, "np"), recording.reference(ValueError)
    except BaseException as failure:
        shown = recording.refusal if recording.refusal and isinstance(failure, Exception) else failure
        frames.remove_own_frames(shown)
        if shown is failure:
            raise
        raise shown from None
    finally:
        recording.close()
    recording.give_warnings()
    drop_unused(recorded := recording.trace)
    join_updates(recorded)
    if out_of_place:
        rewrite_out_of_place(recorded)
    return Traced(_function(name, *function_text(recorded, name, numpy, error)))


def _run(recording: Recording, f: Any, examples: Sequence[Any], out_of_place: bool) -> None:
    mirrors = Mirrors(recording, f)
    arguments = Arguments(recording, mirrors, are_changed=not out_of_place)
    given = list(map(arguments.parameter, examples, _parameter_names(f, len(examples))))
    result = mirrors.of(f)(*given)
    if recording.refusal:
        raise recording.refusal
    arguments.finish(result)
    if changed := mirrors.changes():
        recording.warn(f"{recording.name} changes {', '.join(changed)}, which its trace does not")


def _parameter_names(f: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return [*names, *["x"] * count][:count]


def _function(name: str, text: str, constants: dict[str, Any]) -> FunctionType:
    code = detached.compile_offered(text, f"trace of {name}", "a trace")
    return FunctionType(code, {"__name__": "cellgraph_trace", "__builtins__": builtins, **constants})
