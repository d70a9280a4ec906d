"""Generators that are machines (see `frontend/generators.py`): making one, and reaching its cells."""

from __future__ import annotations

import ctypes
import operator
from itertools import islice, repeat, takewhile
from types import FunctionType, GeneratorType
from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Build, Effect, Op
from ..native import layout, objects
from ..native.builder import BYTE, PTR
from ..native.emit import Emit
from ..native.generator_layout import offsets
from ..native.values import Native
from ..reasons import Reason
from . import library
from .frame import made_on_demand
from .references import as_result

#: A letter that looks like a dot, so that the names made with it are none of the user's.
DOT = "\u1427"
STATE = f"{DOT}state"

#: The operands are the cells of its code's closure.
NEW = Op("generator.new", effect=Effect.NONE)
NEW.ignores_types = True
#: Leaves the region unless its operand is a generator.
CHECKED = Op("generator.require", effect=Effect.EXITS)
#: The function of a generator that has the code `_code` and can be resumed. Anything else leaves the region.
FUNCTION_OF = Op("generator.function", effect=Effect.READS)
#: (iterator, position, what the step gave, generator): stands for a `step` whose generator was inlined.
STEPPED = Op("generator.stepped", effect=Effect.NONE)
#: What a step gave, given that it was not the end.
YIELDED = Op("generator.item", effect=Effect.NONE)


class _Stepper(map):  # type: ignore[type-arg]
    """Steps the user's iterator without a frame between, and hands on `send`, `throw` and `close`."""

    __slots__ = ("iterator",)
    iterator: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.iterator, name)


def resumable(iterator: Any) -> Any:
    """A machine starts a new loop over it at each step, which must not call the user's `__iter__` again."""
    if type(iterator) is _Stepper or vars(type)["__flags__"].__get__(type(iterator)) & types.IMMUTABLE_CLASS:
        return iterator
    stepper = _Stepper(_NEXT, repeat(iterator))
    stepper.iterator = iterator
    return stepper


_NEXT = next
RESUMABLE = library.function("cellgraph.resumable", "iterator, /")
library.adopt(resumable, RESUMABLE)


def _same_if_builtin(node: Node, atom: types.Instance) -> types.Type | None:
    return (atom,) if atom.cls.__flags__ & types.IMMUTABLE_CLASS else None


@RESUMABLE.overload(
    "instance -> same", rule=_same_if_builtin, effect=Effect.NONE, borrows=True, captures=True, cost=0
)
def _as_it_is(e: Emit, iterator: Native) -> Native:
    return iterator


def is_lazy(callee: Any) -> bool:
    """Whether it only wraps the iterators that it is given."""
    return any(callee is known for known in (map, filter, zip, enumerate, iter, islice, takewhile))


def machine_function(thing: Any) -> Any:
    """For a machine that can be resumed, the function whose closure has its cells; otherwise None."""
    if type(thing) is not GeneratorType or STATE not in thing.gi_code.co_freevars or not (at := offsets()):
        return None
    can_resume = ctypes.c_int8.from_address(id(thing) + at.state).value < 0
    return ctypes.py_object.from_address(id(thing) + at.function).value if can_resume else None


def mark_started(generator: Any) -> Any:
    """Once a machine has been stepped from outside, its generator must accept a value that is sent."""
    at = offsets()
    assert at is not None
    state = ctypes.c_int8.from_address(id(generator) + at.state)
    if state.value == at.new:
        state.value = at.stepped
    return generator


def recipe(node: Node, cells: list[Any]) -> Build:
    code = node.attrs["_code"]
    parts = [code, node.attrs["_namespace"], None, (None,) * code.co_argcount or None, Build(None, cells)]
    return Build(operator.call, [Build(FunctionType, parts)])


NEW.overload(
    "*any -> generator",
    rule=lambda *_: (types.instance(GeneratorType),),
    rebuild=lambda node: recipe(node, node.inputs),
    effect=Effect.NONE,
    cost=0,
)(made_on_demand)


@CHECKED.overload("unknown|instance -> None", captures=True, cost=0)
def _checked(e: Emit, thing: Native) -> None:
    e.exit_if(objects.class_of(thing.ref).ne(e.object(GeneratorType)), Reason.TYPE)


@FUNCTION_OF.overload(
    "unknown|instance -> function",
    rule=lambda *_: (types.instance(FunctionType),),
    effect=Effect.READS,
    borrows=True,
    captures=True,
    cost=40,
)
def _function_of(e: Emit, generator: Native) -> Native:
    at = offsets()
    assert at is not None
    e.exit_if(objects.class_of(generator.ref).ne(e.object(GeneratorType)))
    e.exit_if(generator.ref.load(BYTE, at.state) >= 0)
    function = generator.ref.load(PTR, at.function)
    e.exit_if(function.load(PTR, layout.FUNCTION_CODE).ne(e.object(e.node.attrs["_code"])), Reason.UNUSUAL)
    # As `mark_started` does. It is no effect to be undone, since the step follows whichever tier takes it.
    state = generator.ref.load(BYTE, at.state)
    generator.ref.store(state.eq(at.new).select(e.constant(BYTE, at.stepped), state), at.state)
    return as_result(e, function)


@YIELDED.overload(
    "any -> same",
    rule=lambda node, atom: (
        None if atom is types.DONE else (node.output.hint if atom is types.ANY else ()) or (atom,)
    ),
    borrows=True,
    captures=True,
    cost=0,
)
def _yielded(e: Emit, item: Native) -> Native:
    return e.unbox(item.ref) if item.atom is types.ANY else item
