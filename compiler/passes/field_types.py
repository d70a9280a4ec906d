"""What a profile saw in each attribute of each class, wherever that was read or written."""

from __future__ import annotations

from typing import Any

from ..ir import types
from ..ir.context import Profile
from ..ir.graph import VARIES
from ..ir.types import Type
from ..ops import generic
from ..protocols import Role


def field_types(root: Profile | None) -> dict[tuple[Any, str], Type]:
    """By a weak reference to the class, and the attribute's name."""
    found: dict[tuple[Any, str], Type] = {}
    pending = [root, *root.family.values()] if root else []
    while pending:
        profile = pending.pop()
        pending += list(profile.callees.values())
        for node, receivers in list(profile.receivers.items()):
            if node.op is not generic.GETATTR and node.op is not generic.SETATTR:
                continue
            value = node.output if node.op is generic.GETATTR else node.inputs[0]
            seen = (
                profile.types.get(value, ()) if value.constant is VARIES else (types.atom_of(value.constant),)
            )
            for key in [(r.target, node.attrs["name"]) for r in list(receivers) if r.role is Role.INSTANCE]:
                found[key] = types.union(found.get(key, ()), seen)
    return found
