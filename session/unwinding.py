"""Takes an error from a stand-in to the `try` or `with` that covers it, in whichever frame that is."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ..compiler.frontend.scope import Scope
from ..compiler.ir.context import Body, Profile
from ..compiler.ir.graph import Node, SourceRange
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import protection
from ..compiler.reasons import Reason
from . import frames
from .generator_errors import as_cpython_raises
from .outcomes import Frame
from .stand_ins import CHANNEL

if TYPE_CHECKING:
    from .hot_spot import HotSpot

#: Clauses that ran this often in a profile are hot. Once may have been only the first iteration.
_OFTEN = 2


class Unwound(Exception):
    """The innermost frame is now at a node that runs the covering statement's clauses."""


class _Entered:
    """A manager with another's `__exit__`. Using it adds no frame."""

    __slots__ = ("__exit__",)
    __enter__ = bool

    def __init__(self, method: Any) -> None:
        self.__exit__ = method


def unwind(error: BaseException, stack: list[Frame], depths: tuple[int, ...]) -> bool:
    """After a stand-in raised, given the lengths of the channel's lists beforehand.

    Returns False, having done nothing, if no statement covers the error.
    """
    level = next((n for n in reversed(range(len(stack))) if stack[n].node.cover), None)
    if level is None:
        return False
    frame, scopes = stack[level], [outer.body.graph.scope for outer in stack[: level + 1]]
    # A replica's stand-in takes the place of its caller's.
    scopes = [scope for scope, inner in itertools.pairwise(scopes) if not inner.is_replica] + scopes[-1:]
    frames.remove_own_frames(error)
    entries = list(_of_stand_ins(error.__traceback__, scopes))
    variables = _variables(entries, scopes, CHANNEL.stack[depths[0] :])
    if variables is None:
        # C code replaced the error, and its traceback with it, as it left the stand-in.
        variables = [frame.values.get(v, UNBOUND_VALUE) for v in frame.node.locals[: len(scopes[-1].plain)]]
    at = _position(entries[-1]) if len(entries) == len(scopes) else None
    del CHANNEL.stack[depths[0] :], CHANNEL.records[depths[1] :]
    # The frame that runs the clauses takes their place, and the variables must live only there.
    frames.set_traceback(error, entries[-1].tb_next if entries else error.__traceback__)
    for entry in entries:
        entry.tb_frame.clear()
    abandoned = [(inner.body, inner.values) for inner in reversed(stack[level:])]
    del stack[level + 1 :]
    frame.update = None
    _move_to_clauses(frame, variables, at or frame.node.range, as_cpython_raises(error))
    for body, values in abandoned:
        # CPython empties its stack from the top.
        for value in sorted(values, key=lambda value: body.order.get(value, 0), reverse=True):
            del values[value]
    return True


def _of_stand_ins(entry: TracebackType | None, scopes: list[Scope]) -> Iterator[TracebackType]:
    """A signal may have come before all of them had started."""
    for scope in scopes:
        code = entry and entry.tb_frame.f_code
        if not entry or not code or (code.co_filename, code.co_qualname) != (scope.filename, scope.qualname):
            return
        yield entry
        entry = entry.tb_next


def _variables(entries: list[TracebackType], scopes: list[Scope], untaken: list[Any]) -> list[Any] | None:
    """The plain variables of the last scope. They are in its stand-in, or else still on the channel."""
    if scopes[-1].function is None:
        return []
    started = list(filter(frames.had_started, entries))
    if len(started) == len(scopes):
        return frames.read_variables(started[-1].tb_frame, scopes[-1].plain)
    waiting = sum(scope.function is not None for scope in scopes[len(started) :])
    rows = [item for item in reversed(untaken) if type(item) is tuple]
    return list(rows[waiting - 1][: len(scopes[-1].plain)]) if len(rows) >= waiting else None


def _position(entry: TracebackType) -> SourceRange | None:
    line, end_line, column, end_column = frames.position_of(entry.tb_frame.f_code, entry.tb_lasti)
    return SourceRange(line, column or 0, end_line or line, end_column or 0) if line else None


def _move_to_clauses(frame: Frame, variables: list[Any], at: SourceRange, error: BaseException) -> None:
    cover, values = frame.node.cover, frame.values
    assert cover is not None
    node = frame.body.at_clauses(cover, at)
    given = [*variables, *(values[cell] for cell in cover.node.locals[len(variables) :])]
    given += [*(_Entered(values[method]) for method in cover.exit), partial(frames.reraise, error)]
    kept = {value: values[value] for value in frame.body.liveness.needed_after(cover.node)}
    frame.node, frame.values = node, kept | dict(zip((*node.locals, *node.inputs), given, strict=True))
    if frame.profile is not None:
        frame.profile.counts[cover.node] = frame.profile.counts.get(cover.node, 0) + 1


def must_profile_again(spot: HotSpot, profile: Profile) -> bool:
    """For a spot with no region: leave whole the statements that would keep making one exit."""
    disturbed = set()
    for region in spot.retired[-1:]:
        # An `__enter__` may change what the region relies on, such as NumPy's error state.
        for left in (left for left in list(region.exits) if left.reason is Reason.CHANGED):
            for (context, node), _ in () if region.changed_names else left.checkpoint.attrs["_frames"]:
                cover = context.body.successors.get(node, node).cover
                disturbed |= {cover.node} if cover and cover.exit else set()
    profiles = [(spot.body, profile), *profile.family.items()]
    return any([_has_news(body, known, disturbed) for body, known in profiles])  # noqa: C419 - All must learn.


def _has_news(body: Body, profile: Profile, disturbed: set[Node]) -> bool:
    has_news, whole = False, body.graph.scope.whole
    for choice in [node for node in list(profile.counts) if node.op is protection.IS_WHOLE]:
        opaque, statement = body.successors[choice].blocks[0].nodes[0], choice.attrs["_statement"]
        runs = profile.counts.get(opaque, 0)
        if statement in whole:
            has_news |= not runs
        elif runs >= _OFTEN or opaque in disturbed:
            whole.add(statement)
            has_news = True
    inner = [_has_news(callee, known, disturbed) for (_, callee), known in list(profile.callees.items())]
    return has_news or any(inner)
