"""Identity, truth, and the methods of builtin classes: what an operand's class alone can settle."""

from __future__ import annotations

import sys
from functools import partial
from types import MethodDescriptorType
from typing import Any

from ..ir import types
from ..ir.graph import VARIES, Node
from ..ir.op import Build, Effect, Op
from ..ir.types import ANY, BOOL, NONE, Array, Atom, Instance, Number, Type
from ..native import objects
from ..native.builder import BIT, Reg
from ..native.emit import Emit
from ..native.values import Native
from . import generic, library
from .frame import made_on_demand
from .numbers import is_nonzero


def class_of(atom: Atom) -> type | None:
    if isinstance(atom, Array):
        found: type = sys.modules["numpy"].ndarray
        return found
    return type(None) if atom is NONE else atom.cls if isinstance(atom, Number | Instance) else None


def _known_identity(node: Node, left: Atom, right: Atom) -> bool | None:
    if node.inputs[0] is node.inputs[1] or (left is NONE and right is NONE):
        return True
    lookup = node.inputs[0].made_by(generic.GETATTR)
    if right is NONE and lookup and lookup.overload and lookup.overload.rule is _method_type:
        return False
    first, second = (value.constant for value in node.inputs)
    if first is not VARIES and second is not VARIES and _has_identity(left) and _has_identity(right):
        return first is second
    return False if ANY not in (left, right) and class_of(left) is not class_of(right) else None


def _has_identity(atom: Atom) -> bool:
    return not isinstance(atom, Number) or atom.kind == "b"


def _decided_identity(same: bool, node: Node, left: Atom, right: Atom) -> bool | None:
    known = _known_identity(node, left, right)
    return None if known is None else known == same


def _identity(op: Op, same: bool) -> None:
    decide = partial(_decided_identity, same)

    def rule(node: Node, left: Atom, right: Atom) -> Type | None:
        # Whether two numbers are one object is CPython's to say.
        answerable = decide(node, left, right) is not None or (_has_identity(left) and _has_identity(right))
        return (BOOL,) if answerable else None

    samples = "(None, None), (0, None), ([], None), (True, True), (True, b8(True)), ([], [])"

    @op.overload(
        "any, any -> bool",
        rule=rule,
        decide=decide,
        effect=Effect.NONE,
        captures=True,
        samples=samples,
        cost=5,
    )
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        if (known := decide(e.node, left.atom, right.atom)) is not None:
            return e.constant(BIT, known)
        first, second = (
            objects.bool_object(x.atom, x.value) if isinstance(x.atom, Number) else x.ref
            for x in (left, right)
        )
        return first.eq(second) if same else first.ne(second)


_identity(generic.IS, True)
_identity(generic.IS_NOT, False)


@generic.TRUTH.overload(
    "number -> bool",
    effect=Effect.NONE,
    speculable=True,
    samples="(0,), (nan,), (-0.0,), (1j,), (u8(2),)",
    cost=3,
)
def _number_truth(e: Emit, number: Native) -> Reg:
    return is_nonzero(number)


@generic.TRUTH.overload("None -> bool", effect=Effect.NONE, decide=lambda *_: False, cost=3)
def _none_truth(e: Emit, none: Native) -> Reg:
    return e.constant(BIT, False)


@generic.TRUTH.overload("function -> bool", effect=Effect.NONE, decide=lambda *_: True, cost=3)
def _function_truth(e: Emit, function: Native) -> Reg:
    return e.constant(BIT, True)


TYPE = library.function("type", "object, /")
_CLASS = types.instance(type)


@TYPE.overload(
    "any -> class",
    rule=lambda node, atom: (_CLASS,) if type(class_of(atom)) is type else generic.expected(node),
    decide=lambda node, atom: _fixed_class(atom),
    effect=Effect.READS,
    borrows=True,
    captures=True,
    cost=25,
)
def _type(e: Emit, thing: Native) -> Native:
    known = _fixed_class(thing.atom)
    return e.unbox(objects.class_of(thing.ref) if known is None else e.object(known))


def _fixed_class(atom: Atom) -> type | None:
    """An instance of a mutable class can be given another."""
    cls = class_of(atom)
    return cls if cls is not None and cls.__flags__ & types.IMMUTABLE_CLASS else None


def _class_equality(op: Op, same: bool) -> None:
    @op.overload(
        "instance, instance -> bool",
        rule=lambda node, *atoms: (BOOL,) if set(atoms) == {_CLASS} else None,
        decide=partial(_decided_identity, same),
        effect=Effect.NONE,
        captures=True,
        samples="(int, int), (int, bool)",
    )
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        return left.ref.eq(right.ref) if same else left.ref.ne(right.ref)


_class_equality(generic.EQ, True)
_class_equality(generic.NE, False)


def _method_type(node: Node, atom: Atom) -> Type | None:
    """A lookup cannot fail or run code where the class is fixed and instances have no dictionary."""
    cls, name = class_of(atom), node.attrs["name"]
    if cls is None:
        return None
    found: Any = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    compiled = type(found) is MethodDescriptorType or type(found).__name__ == "cython_function_or_method"
    fixed = compiled and not cls.__dictoffset__ and not issubclass(cls, type)
    called_at_once = node.output.name[:1] in ("", ".")
    return (ANY,) if fixed or (called_at_once and library.method(cls, name)) else None


generic.GETATTR.overload(
    "any -> method",
    rule=_method_type,
    rebuild=lambda node: Build(getattr, [node.inputs[0], node.attrs["name"]]),
    effect=Effect.NONE,
    cost=0,
)(made_on_demand)
