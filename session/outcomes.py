"""The interpreter's frames, and the ways in which running a graph can end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..compiler.ir.context import Manner, Profile
from ..compiler.ir.graph import Node, Value
from ..compiler.ops import iteration
from ..compiler.ops.frame import Ending
from . import frames
from .generator_errors import as_cpython_raises
from .plans import LinkedBody
from .stand_ins import CHANNEL


@dataclass(slots=True)
class Frame:
    body: LinkedBody
    node: Node
    values: dict[Value, Any]
    profile: Profile | None
    manner: Manner = Manner.CALL
    #: While it waits for a miss that native code began: the cached function and its arguments.
    miss: list[Any] | None = None
    #: A node just ahead that native code has already done, and its faults.
    update: tuple[Node, int] | None = None

    @classmethod
    def at_start(cls, body: LinkedBody, arguments: list[Any], profile: Profile | None) -> Frame:
        graph = body.graph
        return cls(body, graph.body.nodes[0], dict(zip(graph.params, arguments, strict=True)), profile)

    @property
    def cursor(self) -> list[Any]:
        """At the head of a `for` loop, its iterator and position."""
        return [self.values[value] for value in self.node.inputs] if self.node.op is iteration.STEP else []

    def at_head(self) -> Outcome:
        return Outcome(Ending.CONTINUE, [self.values[value] for value in self.node.locals] + self.cursor)


@dataclass(slots=True)
class Outcome:
    """How the outermost graph stopped. `CONTINUE` means that it is back at the head of its loop."""

    ending: Ending
    #: The frame's variables; at the loop's head, all the arguments with which to enter it again.
    arguments: list[Any]
    result: Any = None


class HostError(Exception):
    """Carries an exception that has passed through stand-ins, and the variables that it left."""

    def __init__(self, error: BaseException, variables: list[Any] | None) -> None:
        self.error, self.variables = error, variables


def host_failure(error: BaseException, body: LinkedBody, depths: tuple[int, int]) -> HostError:
    """Clean up after a stand-in raised, given the lengths of the channel's lists beforehand."""
    scope, (stack, records) = body.graph.scope, depths
    variables = frames.variables_at_failure(error, scope)
    if variables is None and scope.function is not None and len(CHANNEL.stack) > stack:
        variables = list(CHANNEL.stack[-1])
    del CHANNEL.stack[stack:], CHANNEL.records[records:]
    frames.remove_own_frames(error)
    return HostError(as_cpython_raises(error), variables)
