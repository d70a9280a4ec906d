"""How a loop's batches would run: side by side in a team, or one after another in a sprint."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ...ir import types
from ...ir.graph import VARIES, Value, ingredients
from ..lockstep.plan import is_array
from .footprints import DependenceError, Footprints
from .outline import Outline, with_sources
from .phases import Phases
from .tail import Tail


@dataclass
class Plan:
    outline: Outline
    #: What its iterations do to arrays.
    memory: Footprints | Phases
    #: The variables that a batch takes from the region and hands back. No iteration reads the others.
    carried: list[Value]
    #: For a team: the work on those, which is done in order.
    tail: Tail | None = None

    @property
    def is_sprint(self) -> bool:
        return isinstance(self.memory, Phases)

    @property
    def unread(self) -> list[Value]:
        return [variable for variable in self.outline.variables if variable not in self.carried]

    @property
    def inputs(self) -> list[Value]:
        """The values that are the same in every iteration."""
        steady = self.outline.steady
        named = [
            v for node in self.outline.walk() if node not in steady.nodes for v in ingredients(node.inputs)
        ]
        wanted = dict.fromkeys([*named, *self.memory.values])
        return [value for value in wanted if value.constant is VARIES and steady.has(value)]


def team_for(outline: Outline) -> Plan | None:
    try:
        tail, footprints = Tail(outline), Footprints(outline)
    except DependenceError:
        return None
    return _checked(Plan(outline, footprints, tail.carried, tail), [*footprints.written, *tail.carried])


def sprint_for(outline: Outline) -> Plan | None:
    if not any(node.is_bulky for node in outline.walk()):
        return None
    try:
        phases = Phases(outline)
    except DependenceError:
        return None
    carried = [v for v in outline.variables if v in outline.read or _may_keep_its_number(v, outline)]
    return _checked(Plan(outline, phases, carried), phases.written if phases.is_promising else ())


def _may_keep_its_number(variable: Value, outline: Outline) -> bool:
    """Whether an iteration may leave it alone, so that doing the last one again would not set it."""
    flows = outline.flows()
    ends = {source for source, target in flows if target is variable}
    return (
        not is_array(variable) and types.NONE not in variable.type and variable in with_sources(ends, flows)
    )


def _checked(plan: Plan, results: Iterable[Value]) -> Plan | None:
    """An unread variable is set by doing iterations again, which could not copy it from another."""
    variables, flows = plan.outline.variables, plan.outline.flows()
    is_copied = any(with_sources({v}, flows).intersection(variables) - {v, *plan.carried} for v in variables)
    return plan if any(results) and not is_copied and not any(map(is_array, plan.carried)) else None
