"""What a test of a value's class proves, and the op that gives the value its narrower type."""

from __future__ import annotations

import sys
from typing import NamedTuple

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import ANY, Array, Atom, Instance, Number, Type
from ..native import objects
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from .singletons import class_of

#: Its operand, without the atoms that the tests in `_facts` rule out.
REFINE = Op("refine", effect=Effect.NONE)

#: An object of any other class may claim another `__class__`.
_HONEST = (int, str, list, tuple, dict, set)
_USUAL = (types.BOOL, types.INT, types.FLOAT, types.COMPLEX, *map(types.instance, _HONEST[1:]))


class Fact(NamedTuple):
    """A value is, or is not, an instance of one of some builtin classes."""

    classes: tuple[type, ...]
    holds: bool = True
    is_exact: bool = False
    #: It may be of one of the user's classes instead.
    is_partial: bool = False

    def verdict(self, atom: Atom) -> bool | None:
        """Whether it is true of an atom, if the atom says."""
        is_honest = isinstance(atom, Number | Array) or (isinstance(atom, Instance) and atom.cls in _HONEST)
        cls = class_of(atom)
        if cls is None or not (is_honest or atom is types.NONE or self.classes == (type(None),)):
            return None
        return (cls in self.classes if self.is_exact else issubclass(cls, self.classes)) == self.holds


def narrowed(atom: Atom, facts: list[Fact]) -> Type:
    """For `Any`, the usual types that fit. A guard has to check those."""
    if atom is not ANY:
        return (atom,) if all(fact.verdict(atom) is not False for fact in facts) else ()
    if not any(fact.holds and not fact.is_partial for fact in facts):
        return (ANY,)
    usual = (*_USUAL, types.FLOAT64) if hasattr(sys.modules.get("numpy"), "dtype") else _USUAL
    return types.union(*(narrowed(one, facts) for one in usual)) or (ANY,)


def _refined_type(node: Node, atom: Atom) -> Type | None:
    return narrowed(atom, node.attrs["_facts"]) or None


@REFINE.overload("unknown -> narrower", rule=_refined_type, borrows=True, captures=True, cost=0)
def _checked(e: Emit, thing: Native) -> Native:
    return objects.unbox(thing.ref, e.results[0], e.exit_label(Reason.UNUSUAL))


@REFINE.overload("any -> same", rule=_refined_type, effect=Effect.NONE, borrows=True, captures=True, cost=0)
def _proved(e: Emit, thing: Native) -> Native:
    return thing
