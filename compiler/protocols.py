"""Python's rules for reaching a user's function from a call, an attribute or an operator.

The interpreter applies them to live objects, and round 2 to the classes that the interpreter saw.
Nothing here runs the user's code.
"""

from __future__ import annotations

import abc
import ast
import collections
import enum
import gc
import sys
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace, WrapperDescriptorType
from typing import Any, NamedTuple

from .frontend.scope import bound_names, in_frame, statements_of
from .ir.context import Body, Manner
from .ir.op import Op
from .ir.types import IMMUTABLE_CLASS, UNBOUND_VALUE, Number, atom_of, tracked_classes
from .native import functools_layout
from .ops import generic, iteration

_MAX_HELD = 16
_LOOKING_AT_FIRST = (isinstance, sum, min, max, list, tuple, sorted)
_PYTHON_NUMBERS = (bool, int, float, complex)
SEQUENCES = (list, tuple, str, bytes, bytearray, collections.deque)
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_UNARY = {generic.NEG: "__neg__", generic.POS: "__pos__", generic.INVERT: "__invert__"}
#: For each op that asks one operand alone: its position, the method, and what becomes of the result.
SINGLE: dict[Op, tuple[int, str, Manner]] = {
    **{op: (0, name, Manner.IMPLICIT) for op, name in _UNARY.items()},
    generic.GETITEM: (0, "__getitem__", Manner.IMPLICIT),
    generic.SETITEM: (1, "__setitem__", Manner.IMPLICIT),
    generic.TRUTH: (0, "__bool__", Manner.TRUTH),
    generic.IN: (1, "__contains__", Manner.TRUTH),
}
BUILTINS = {len: ("__len__", Manner.LENGTH), abs: ("__abs__", Manner.IMPLICIT)}
BINARY = frozenset({*generic.PLAIN, *generic.PLAIN.values(), *generic.COMPARISONS})
_POSITIONS = {generic.GETATTR: 0, generic.SETATTR: 1, generic.UNPACK: 0, iteration.ITER: 0} | {
    o: r[0] for o, r in SINGLE.items()
}
DISPATCHING = frozenset({generic.CALL, *BINARY, *_POSITIONS})


class Role(enum.Enum):
    #: An operand is an instance of the class.
    INSTANCE = enum.auto()
    #: The operand is the class itself.
    CLASS = enum.auto()
    #: The callee is a function with this code, or a bound method of one.
    FUNCTION = enum.auto()
    METHOD = enum.auto()
    #: The callee is a `functools.partial` of one of those, or has a cache.
    PARTIAL = enum.auto()
    CACHE = enum.auto()


class Receiver(NamedTuple):
    """What decided where one run of a node went."""

    role: Role
    position: int
    #: A code object, a weak reference to a class or a cache, or a partial's `Held` and its own receiver.
    target: Any


class Held(NamedTuple):
    """How many arguments a partial holds, and which keywords."""

    count: int  # type: ignore[assignment]
    names: tuple[str, ...]

    def merged(
        self, parts: Sequence[Any], given: Sequence[Any], keywords: Sequence[str]
    ) -> tuple[list[Any], tuple[str, ...]]:
        """The operands and keywords that its function gets."""
        split = len(given) - len(keywords)
        named = dict(zip((*self.names, *keywords), (*parts[self.count :], *given[split:]), strict=True))
        return [*parts[: self.count], *given[:split], *named.values()], tuple(named)


def parts_of(thing: partial[Any]) -> list[Any]:
    return [*thing.args, *thing.keywords.values()]


def held_by(thing: Any) -> Held | None:
    if type(thing) is not partial or not functools_layout.is_known():
        return None
    has_gaps = functools_layout.PLACEHOLDER and any(x is functools_layout.PLACEHOLDER for x in thing.args)
    if has_gaps or len(parts_of(thing)) > _MAX_HELD or {*map(type, thing.keywords)} - {str}:
        return None
    return Held(len(thing.args), tuple(map(sys.intern, thing.keywords)))


def _is_plain_key(thing: Any, depth: int = 3) -> bool:
    """Whether native code can look it up. Anything else would leave the region each time."""
    if type(thing) is tuple:
        return depth > 0 and all(_is_plain_key(item, depth - 1) for item in thing[:_MAX_HELD])
    atom = atom_of(thing)
    is_number = isinstance(atom, Number) and (not atom.char or atom.kind in "biu" or atom.name == "f64")
    by_identity = all(member(type(thing), name) is vars(object)[name] for name in ("__eq__", "__hash__"))
    return is_number or by_identity or thing is None or any(type(thing) is cls for cls in (int, str, bytes))


def _wrapped_receiver(callee: Any, arguments: Sequence[Any]) -> Receiver | None:
    if held := held_by(callee):
        inner = receiver_of(generic.CALL, [callee.func])
        is_function = inner is not None and inner.role in (Role.FUNCTION, Role.METHOD)
        return Receiver(Role.PARTIAL, 0, (held, inner)) if is_function else None
    if type(callee) is partial or not functools_layout.is_known() or functools_layout.is_typed(callee):
        return None
    return Receiver(Role.CACHE, 0, weakref.ref(callee)) if _is_plain_key(tuple(arguments)) else None


def is_user_class(cls: Any) -> bool:
    """Whether its instances may have attributes and methods that graphs can see into."""
    if type(cls) is not type and type(cls) is not abc.ABCMeta and type(cls) is not enum.EnumType:
        return False
    if cls in tracked_classes:
        return False
    return cls is SimpleNamespace or not (cls.__flags__ & IMMUTABLE_CLASS or issubclass(cls, type))


def own_dictionary(cls: type) -> dict[str, Any]:
    found: dict[str, Any] = gc.get_referents(type.__dict__["__dict__"].__get__(cls))[0]
    return found


def bases_of(cls: type) -> tuple[type, ...]:
    found: tuple[type, ...] = type.__dict__["__mro__"].__get__(cls)
    return found


def member(cls: type, name: str) -> Any:
    """What the class or its bases have under `name`, with no descriptor applied."""
    for base in bases_of(cls):
        if name in (members := own_dictionary(base)):
            return members[name]
    return UNBOUND_VALUE


def is_default_hook(found: Any) -> bool:
    """Whether a `__getattribute__` or `__setattr__` is the ordinary one."""
    owners = (object, FunctionType, tuple, list, dict, set, SimpleNamespace)
    return type(found) is WrapperDescriptorType and any(found.__objclass__ is cls for cls in owners)


def is_ordinary_to_make(cls: type) -> bool:
    plain = member(type(cls), "__call__") is vars(type)["__call__"]
    return plain and not cls.__flags__ & 1 << 20  # That flag marks an abstract class.


def position_asked(op: Op) -> int:
    """The operand whose class has the first say."""
    return _POSITIONS.get(op, 0)


def has_python_factory(table: Any) -> bool:
    return type(table) is defaultdict and type(table.default_factory) is FunctionType


def receiver_of(op: Op, operands: Sequence[Any]) -> Receiver | None:
    position = position_asked(op)
    if op is generic.CALL:
        callee = operands[0]
        if type(callee) is FunctionType:
            return Receiver(Role.FUNCTION, 0, callee.__code__)
        if type(callee) is MethodType and type(callee.__func__) is FunctionType:
            return Receiver(Role.METHOD, 0, callee.__func__.__code__)
        if type(callee) is partial or type(callee) is functools_layout.CacheWrapper:
            return _wrapped_receiver(callee, operands[1:])
        if (callee is super and len(operands) == 3) or (is_asking_builtin(callee) and len(operands) == 2):
            position = -1
        elif len(operands) > 1 and any(callee is builtin for builtin in _LOOKING_AT_FIRST):
            position = 1
    elif op in BINARY and is_python_number(operands[0]):
        position = 1
    thing = operands[position]
    if is_user_class(type(thing)) or (
        type(thing) is FunctionType and op in (generic.GETATTR, generic.SETATTR)
    ):
        return Receiver(Role.INSTANCE, position, weakref.ref(type(thing)))
    if (
        op in (generic.CALL, generic.GETATTR, generic.SETATTR)
        and position == position_asked(op)
        and is_user_class(thing)
    ):
        return Receiver(Role.CLASS, position, weakref.ref(thing))
    return None


def is_asking_builtin(callee: Any) -> bool:
    return any(callee is builtin for builtin in BUILTINS)


def is_python_number(thing: Any) -> bool:
    """Their operators decline any instance of the user's that is not itself a number."""
    return any(type(thing) is cls for cls in _PYTHON_NUMBERS)


def operator_methods(op: Op) -> Iterator[tuple[int, str]]:
    """The operand and method that a binary operator tries, in order, unless the right is of a subclass."""
    name = generic.PLAIN.get(op, op).name.removeprefix("py.")
    if op in generic.PLAIN:
        yield 0, f"__i{name}__"
    yield 0, f"__{name}__"
    yield 1, f"__{_MIRRORS.get(name, 'r' + name)}__"


def goes_first(op: Op, cls: type, right: type) -> bool:
    """Whether the left operand's method is asked first, and only methods after it."""
    repeats = generic.PLAIN.get(op, op) is generic.MUL and issubclass(right, SEQUENCES)
    return right is cls or not (repeats or any(base is cls for base in bases_of(right)))


def may_reflect(cls: type) -> bool:
    return not issubclass(cls, _PYTHON_NUMBERS)


def suits(body: Body, manner: Manner) -> bool:
    """Whether a graph can do what Python does after the call."""
    if manner is not Manner.INITIALISER:
        return True
    scope = body.graph.scope
    statements, first = statements_of(scope.function), scope.parameters[:1]
    positional = scope.function.args.posonlyargs or scope.function.args.args
    returns = any(isinstance(node, ast.Return) and node.value for node in in_frame(statements))
    return (
        bool(positional)
        and first[0] in scope.plain
        and first[0] not in bound_names(statements)
        and not returns
    )
