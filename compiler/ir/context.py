"""What ties an optimised graph to the running program: frames, places and profiles."""

from __future__ import annotations

import enum
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .graph import Graph, Node, Origin, Value
from .liveness import Liveness
from .op import LOOP, RETURN
from .types import Type

_REMEMBERED_PROFILES = 64
#: A power of two, so that counts which added up still do.
_BORROWED_SHARE = 2.0**-10
#: Each costs a compilation.
_MAX_FORMER_SPREADS = 4


class Body:
    """A lowered graph. It never changes, since exits name its nodes."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        #: The nodes that were seen to make an infinite or NaN NumPy scalar of finite ones, on any path.
        self.warned: set[Node] = set()
        #: What was seen of it, along each path of calls.
        self.profiles: list[weakref.ref[Profile]] = []

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.graph)

    @cached_property
    def successors(self) -> dict[Node, Node]:
        blocks = self.graph.body.with_inner_blocks()
        return {
            node: after for block in blocks for node, after in zip(block.nodes, block.nodes[1:], strict=False)
        }

    @cached_property
    def returns(self) -> frozenset[Node]:
        return frozenset(node for node in self.graph.body.walk() if node.op is RETURN)

    @cached_property
    def has_loops(self) -> bool:
        """If it is also recursive, inlining its first level would gain little and double its code."""
        return any(node.op is LOOP or "_comprehension" in node.attrs for node in self.graph.body.walk())

    @cached_property
    def order(self) -> dict[Value, int]:
        values = list(self.graph.params)
        for node in self.graph.body.walk():
            values += node.outputs
            values += (param for block in node.blocks for param in block.params)
        return {value: position for position, value in enumerate(values)}


@dataclass(eq=False)
class Profile:
    """What the interpreter saw in one body, when called along one path."""

    counts: dict[Node, float] = field(default_factory=dict)
    types: dict[Value, Type] = field(default_factory=dict)
    callees: dict[tuple[Node, Body], Profile] = field(default_factory=dict)
    #: For each loop, the iterations that ran as bytecode and so are missing from `counts`.
    skipped: dict[Node, float] = field(default_factory=dict)
    #: Nodes whose native form did not hold, and why.
    generic: dict[Node, str] = field(default_factory=dict)
    #: The time that nodes took in their stand-ins, over all of their `counts`.
    seconds: dict[Node, float] = field(default_factory=dict)
    #: For each call, attribute and operator, how often each `protocols.Receiver` decided it.
    receivers: dict[Node, dict[Any, float]] = field(default_factory=dict)
    #: For each call and each partial's receiver there, the types of what the partial held.
    held: dict[tuple[Node, Any], list[Type]] = field(default_factory=dict)
    #: For each call with stars, the types of its operands written out, by `stars.Spread.shape` or None.
    spreads: dict[Node, dict[Any, list[Type]]] = field(default_factory=dict)
    #: The shapes that have been taken out of `spreads`.
    former_spreads: dict[Node, list[Any]] = field(default_factory=dict)
    #: The comprehensions whose operands were not what their functions take.
    unsuited: set[Node] = field(default_factory=set)
    #: The nodes that were given an array in place of a list or a tuple.
    converting: set[Node] = field(default_factory=set)
    #: The subscripts that met a `defaultdict` whose factory is a Python function.
    with_factories: set[Node] = field(default_factory=set)
    #: The calls that reached a function which was already under way.
    recursions: set[tuple[Node, Body]] = field(default_factory=set)
    #: Shared by a region's profile and those of all its callees. For each function, what all such calls did.
    family: dict[Body, Profile] = field(default_factory=dict)
    #: Shared likewise. What each cell among a body's parameters held when a call began, by its name.
    contents: dict[str, dict[Body, Type]] = field(default_factory=dict)
    #: Shared likewise. The addresses of the generators that the host stepped, because they were no machines.
    ordinary: set[int] = field(default_factory=set)
    is_of_subroutine: bool = False

    def has_run(self, node: Node) -> bool:
        return node in self.counts

    def _relative(self, body: Body) -> Profile:
        """A new profile of `body`, in the same family."""
        made = Profile(family=self.family, contents=self.contents, ordinary=self.ordinary)
        body.profiles = [*body.profiles[-_REMEMBERED_PROFILES:], weakref.ref(made)]
        return made

    def callee(self, call: Node, body: Body) -> Profile:
        if (found := self.callees.get((call, body))) is None:
            found = self.callees[call, body] = self._relative(body)
        return found

    def subroutine(self, call: Node, body: Body) -> Profile:
        self.recursions.add((call, body))
        if (found := self.family.get(body)) is None:
            found = self.family[body] = self._relative(body)
            found.is_of_subroutine = True
        return found

    def borrow_from(self, other: Profile) -> None:
        """Take the nodes that only the other saw to have run here too, though very rarely."""
        for node in other.counts.keys() - self.counts.keys():
            self.counts[node] = other.counts[node] * _BORROWED_SHARE
            self.types |= {value: other.types[value] for value in node.outputs if value in other.types}
            if seen := other.receivers.get(node):
                self.receivers[node] = {key: count * _BORROWED_SHARE for key, count in seen.copy().items()}
            if node in other.spreads:
                self.spreads[node] = dict(other.spreads[node])

    def adopt_new_spread(self, call: Node) -> bool:
        """If its stars have taken a shape that they never had, as in a later cell, expect only that."""
        shapes, former = [*self.spreads.get(call, ())], self.former_spreads.get(call, [])
        if len(shapes) != 2 or shapes[1] in (None, *former) or len(former) >= _MAX_FORMER_SPREADS:
            return False
        self.former_spreads[call] = [*former, shapes[0]]
        self.spreads[call].pop(shapes[0], None)
        return True


class Manner(enum.Enum):
    """How a function was reached, and so what becomes of its result.

    In all but `CALL` the caller holds the node's operands until the function has returned.
    """

    CALL = enum.auto()
    IMPLICIT = enum.auto()
    #: The result is the function's first argument.
    INITIALISER = enum.auto()
    #: These must not give `NotImplemented`, must give a bool, and must give a size.
    OPERATOR = enum.auto()
    TRUTH = enum.auto()
    LENGTH = enum.auto()


@dataclass(eq=False)
class Context:
    """One frame that native code stands for: the region's own, or an inlined call."""

    body: Body
    caller: Origin | None = None
    #: None where nothing has run, as when a graph is only being shown.
    profile: Profile | None = None
    #: From the lowered graph's values to the optimised graph's.
    values: dict[Value, Value] = field(default_factory=dict)
    manner: Manner = Manner.CALL

    def callers(self) -> Iterator[Origin]:
        """The calls that led here, innermost first."""
        call = self.caller
        while call is not None:
            yield call
            call = call.context.caller


class FrameState(NamedTuple):
    """One interpreter frame to rebuild. In a caller, `origin` is the call that is under way."""

    origin: Origin
    #: Each live value of the lowered graph, and its position in the checkpoint's state.
    values: tuple[tuple[Value, int], ...]


class Pinned(NamedTuple):
    """The one value that a region accepts at some place: an axis, a flag or a dtype."""

    value: Any

    def admits(self, thing: Any) -> bool:
        return thing is self.value or (is_plain_option(thing) and repr(thing) == repr(self.value))


class Satisfying(NamedTuple):
    """What a region accepts at a place where it relies on the kind of object, and not on which it is."""

    tests: tuple[Callable[[Any], bool], ...]

    def admits(self, thing: Any) -> bool:
        return all(test(thing) for test in self.tests)


def is_plain_option(thing: Any) -> bool:
    if type(thing) is tuple:
        return all(type(item) is int for item in thing)
    return thing is None or type(thing) in (bool, int, str) or (type(thing) is float and math.isinf(thing))


@dataclass(eq=False)
class Place:
    """Where a region reads one of its parameters on entry.

    | kind | parent | key |
    |---|---|---|
    | argument | | position among the lowered graph's parameters |
    | global | | name |
    | attribute | a module | name |
    | contents | a cell | |
    | closure | a function | position |
    | default | a function | position from the end, or name if it is keyword-only |
    | receiver | a bound method | |
    | item | a tuple | position |
    | class | | a weak reference to it |
    | member | a class | name, and how many classes of its MRO to skip |
    | part | a property or another wrapper of a function | attribute name |
    """

    kind: str
    parent: Place | None
    key: Any
    name: str
    value: Value
    #: What the region takes the object for: a `Body`, an `Op`, a loop's shape, a test or `ModuleType`.
    expected: Any = None
    #: Whether the region rebinds it, and so takes over the reference.
    rebound: bool = False
    #: Whether it is a global that did not exist yet.
    is_new: bool = False
    #: For a global, the dictionary that holds it.
    namespace: dict[str, Any] = field(default_factory=dict, repr=False)
