"""What the interpreter writes into a profile of the values that it meets."""

from __future__ import annotations

from types import CellType, GeneratorType
from typing import Any

from ..compiler import protocols
from ..compiler.ir import op as ops
from ..compiler.ir import types
from ..compiler.ir.context import Profile
from ..compiler.ir.graph import Value
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import generators, generic, iteration, stars
from ..compiler.passes.link import contents_of
from ..compiler.passes.wrapped_calls import hints_of
from .outcomes import Frame
from .plans import LinkedBody

_TAKING = (generic.CALL, generic.GETITEM)


def _note(profile: Profile, values: dict[Value, Any], chosen: list[Value]) -> None:
    for value in chosen:
        profile.types[value] = types.join(profile.types.get(value, ()), (types.atom_of(values[value]),))


def note_types(frame: Frame) -> None:
    assert frame.profile is not None
    if not frame.node.blocks and frame.node.op not in (ops.CONST, iteration.STEP):
        _note(frame.profile, frame.values, frame.node.outputs)


def note_unseen(frame: Frame) -> None:
    """Native code may have got a result, by an op with an effect, that the interpreter never gets itself."""
    if (profile := frame.profile) is not None:
        unseen = (value for value in frame.values if value not in profile.types)
        results = [value for value in unseen if value.node is not None and value.node.op in _TAKING]
        _note(profile, frame.values, results)


def note_ordinary(frame: Frame, thing: Any) -> None:
    if frame.profile is not None and type(thing) is GeneratorType and not generators.machine_function(thing):
        frame.profile.ordinary.add(id(thing))


def note_entry(profile: Profile, body: LinkedBody, values: dict[Value, Any]) -> None:
    """The arguments of a call, and what the cells among them hold."""
    _note(profile, values, body.graph.params)
    for value, cell in values.items():
        thing = contents_of(cell) if type(cell) is CellType else None
        if thing is not None and thing is not UNBOUND_VALUE:
            held = profile.contents.setdefault(value.name, {})
            held[body] = types.join(held.get(body, ()), (types.atom_of(thing),))


def note_spread(frame: Frame, spread: stars.Spread | None) -> stars.Spread | None:
    if frame.profile is not None:
        seen, shape = frame.profile.spreads.setdefault(frame.node, {}), spread and spread.shape
        found = [(types.atom_of(operand),) for operand in spread.operands] if spread else []
        seen[shape] = list(map(types.join, seen.get(shape, found), found))
    return spread


def note_receiver(frame: Frame, profile: Profile) -> None:
    node = frame.node
    operands = [frame.values[value] for value in node.inputs]
    if node.op is generic.GETITEM and protocols.has_python_factory(operands[0]):
        profile.with_factories.add(node)
    if receiver := protocols.receiver_of(node.op, operands):
        seen = profile.receivers.setdefault(node, {})
        seen[receiver] = seen.pop(receiver, 0) + 1
        if receiver.role is protocols.Role.PARTIAL:
            found = hints_of(frame.values[node.inputs[0]])
            profile.held[node, receiver] = list(
                map(types.join, profile.held.get((node, receiver), found), found)
            )
